// This program is the frame for the examples of the docs. TestDocsExamples replaces
// each line of the form "// example PAGE: TEXT" with that page's example that has the text.
package main

import (
	"context"
	"fmt"
	"os"
	"reflect"
	"strings"
	"time"

	"github.com/brock/brock"
)

func main() {
	for _, example := range []func(context.Context, *brock.Log){
		typedMessages, typedFlow, renaming, marshalers, severalFiles,
		compaction, delivery, acrossTopics, withoutWaiting, durability, retention, updatedTopic,
		adminHandler, tracedHandler, mesh, triggerCalls, relayed, encryption, replication, remoteWorker, pulsarServer,
	} {
		store := must(brock.Open(must(os.MkdirTemp(".", "")), brock.Options{NoSync: true}))
		// The timeout only ends an example that would otherwise wait for ever.
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
		example(ctx, store)
		check(ctx.Err())
		cancel()
		check(store.Close())
	}
	fmt.Println("every example did what its page says")
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[V any](v V, err error) V {
	check(err)
	return v
}

func wantEqual[V any](got, want V) {
	if !reflect.DeepEqual(got, want) {
		panic(fmt.Sprintf("got %+v, want %+v", got, want))
	}
}

func wantText(got, part string) {
	if !strings.Contains(got, part) {
		panic(fmt.Sprintf("got %q, want %q in it", got, part))
	}
}

func stored(store *brock.Log, topic string) []brock.Record {
	ctx := context.Background()
	return must(must(store.Topic(ctx, topic)).Peek(ctx, 10))
}

// subscribe makes a subscription that starts at a topic's first message.
func subscribe(ctx context.Context, store *brock.Log, topic, name string) *brock.Subscription {
	return must(store.Subscribe(ctx, brock.SubscriptionConfig{Topic: topic, Name: name, Start: brock.Earliest}))
}

// untilMessage returns a context that ends when a topic has a message, and so stops an example's Run.
func untilMessage(ctx context.Context, store *brock.Log, topic string) context.Context {
	watcher := subscribe(ctx, store, topic, "watcher")
	ctx, stop := context.WithCancel(ctx)
	go func() {
		must(watcher.Receive(ctx))
		stop()
	}()
	return ctx
}
