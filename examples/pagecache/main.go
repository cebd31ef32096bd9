// Pagecache keeps the latest version of each page, whatever order the edits
// arrive in, and then builds a new replica from the compacted topic.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/brock/brock"
)

func main() {
	dir, err := os.MkdirTemp("", "brock-pagecache-")
	if err == nil {
		err = errors.Join(run(context.Background(), dir), os.RemoveAll(dir))
	}
	if err != nil {
		log.Fatal(err)
	}
}

// edit is a version of a page at an hour of the day. No text deletes the page.
func edit(path string, hour int, text string) brock.Message {
	m := brock.Message{Key: path, EventTime: time.Date(2026, 1, 1, hour, 0, 0, 0, time.UTC)}
	if text != "" {
		m.Payload = []byte(text)
	}
	return m
}

func run(ctx context.Context, dir string) (err error) {
	store, err := brock.Open(dir, brock.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	pages, err := store.ConfigureTopic(ctx, "pages", brock.TopicConfig{Compaction: brock.Compaction{Enabled: true}})
	if err != nil {
		return err
	}
	cache, err := pages.Table(ctx)
	if err != nil {
		return err
	}

	fmt.Println("== six edits: one for /home arrives late, and /sale is deleted")
	_, err = pages.Publish(ctx,
		edit("/home", 9, "Welcome"), edit("/sale", 9, "Half price"), edit("/about", 10, "Our story"),
		edit("/home", 12, "Welcome back"), edit("/home", 11, "Stale draft"), edit("/sale", 13, ""))
	if err != nil {
		return err
	}
	if err := show(ctx, cache); err != nil {
		return err
	}

	result, err := pages.Compact(ctx)
	if err != nil {
		return err
	}
	if _, err := store.Reap(ctx); err != nil {
		return err
	}
	fmt.Printf("== compaction kept %d of %d\n", result.Kept, result.Scanned)

	fmt.Println("== an edit from before the deletion arrives, and /sale stays deleted")
	if _, err := pages.Publish(ctx, edit("/sale", 12, "Last chance"), edit("/news", 14, "We moved")); err != nil {
		return err
	}
	if err := show(ctx, cache); err != nil {
		return err
	}
	return rebuild(ctx, store)
}

func show(ctx context.Context, cache *brock.Table) error {
	if err := cache.Sync(ctx); err != nil {
		return err
	}
	for path, page := range cache.All() {
		fmt.Printf("cache %s: %s\n", path, page.Payload)
	}
	return nil
}

func rebuild(ctx context.Context, store *brock.Log) error {
	fmt.Println("== a new replica reads the compacted topic")
	replica, err := store.Subscribe(ctx, brock.SubscriptionConfig{Topic: "pages", Name: "replica-2", Start: brock.Earliest, ReadCompacted: true})
	if err != nil {
		return err
	}
	return replica.Run(ctx, func(_ context.Context, d *brock.Delivery) error {
		fmt.Printf("replica %s: %s (message %d)\n", d.Key, d.Payload, d.ID.Seq)
		if d.Key == "/news" {
			return replica.Close()
		}
		return nil
	})
}
