package brock_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/brock/brock"
)

// racingCalls adds to everyCall those that block, hold something open, or cannot fail.
func racingCalls(s *store) map[string]func(context.Context) error {
	calls := everyCall(s)
	pages := must(s.ConfigureTopic(s.ctx, "pages", brock.TopicConfig{Compaction: brock.Compaction{Enabled: true}}))
	typed, table := s.topic("typed"), must(pages.Table(s.ctx))
	running := s.subscribe(brock.SubscriptionConfig{Topic: "orders", Name: "running", Mode: brock.Shared, Workers: 2})
	batching := s.subscribe(brock.SubscriptionConfig{Topic: "orders", Name: "batching"})
	page := brock.Message{Key: "k", Payload: make([]byte, 2000)}

	maps.Copy(calls, map[string]func(context.Context) error{
		"Publish pages":      func(ctx context.Context) error { return errorOf(pages.Publish(ctx, page)) },
		"Compact":            func(ctx context.Context) error { return errorOf(pages.Compact(ctx)) },
		"Reap":               func(ctx context.Context) error { return errorOf(s.Reap(ctx)) },
		"ConfigureNamespace": func(ctx context.Context) error { return s.ConfigureNamespace(ctx, "other", brock.TopicConfig{}) },
		"RegisterSchema":     func(ctx context.Context) error { return errorOf(typed.RegisterSchema(ctx, `"string"`)) },
		"Schemas":            func(ctx context.Context) error { return errorOf(typed.Schemas(ctx)) },
		"ReceiveBatch":       func(ctx context.Context) error { return errorOf(batching.ReceiveBatch(ctx, 10)) },
		"Verify":             s.Verify,
		"Backup":             func(ctx context.Context) error { return s.Backup(ctx, io.Discard) },
		"Table.Sync":         table.Sync,
		"Table.Watch":        func(ctx context.Context) error { return lastError(table.Watch(ctx)) },
		"Run": func(ctx context.Context) error {
			return running.Run(ctx, func(_ context.Context, d *brock.Delivery) error {
				d.Emit("pages", page)
				return nil
			})
		},
		"Subscription.Close": func(ctx context.Context) error {
			sub, err := s.Subscribe(ctx, brock.SubscriptionConfig{Topic: "pages", Name: "brief", NonDurable: true})
			if err != nil {
				return err
			}
			return sub.Close()
		},
		"Producer": func(ctx context.Context) error {
			p, err := pages.Producer(ctx, brock.ProducerConfig{Name: "p"})
			if err != nil {
				return err
			}
			return errors.Join(errorOf(p.Publish(ctx, page)), p.Close())
		},
		"Table": func(ctx context.Context) error {
			v, err := pages.Table(ctx)
			if err != nil {
				return err
			}
			return v.Close()
		},
		"getters": func(context.Context) error {
			_, _, _, _, _ = pages.Name(), pages.Config(), pages.Stats(), running.Stats(), s.Namespaces()
			_, _ = table.Get("k")
			_, _ = table.Len(), maps.Collect(table.All())
			return s.Stats().Err
		},
	})
	return calls
}

// descriptorsUnder lists the process's open and mapped files in a directory, on systems that have /proc.
func descriptorsUnder(dir string) (open []string) {
	dir = must(filepath.EvalSymlinks(dir))
	for _, fd := range must(filepath.Glob("/proc/self/fd/*")) {
		if target, _ := os.Readlink(fd); strings.HasPrefix(target, dir) { // it may have closed since
			open = append(open, target)
		}
	}
	mapped, _ := os.ReadFile("/proc/self/maps")
	for line := range strings.Lines(string(mapped)) {
		if strings.Contains(line, dir) {
			open = append(open, line)
		}
	}
	return open
}

func TestCloseRacesWithEveryCall(t *testing.T) {
	t.Parallel()
	for round := range 12 {
		t.Run(fmt.Sprint(round), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				before := goroutinesInBubble()
				s := openStore(t, brock.Options{NoSync: round%2 == 1})
				if round%4 >= 2 {
					s.hooks.CheckpointAt = 1
					s.reopen()
				}
				if runtime.GOOS == "linux" && len(descriptorsUnder(s.dir)) == 0 {
					t.Fatal("an open store shows no descriptors, so a leak would not show either")
				}

				var callers sync.WaitGroup
				published := make(chan struct{}, round)
				for name, call := range racingCalls(s) {
					callers.Go(func() {
						for {
							err := call(s.ctx)
							if errors.Is(err, brock.ErrClosed) {
								return
							}
							if err != nil && (!strings.HasPrefix(name, "Delete") && name != "Seek" || !errors.Is(err, brock.ErrNotFound)) {
								t.Errorf("%s: %v", name, err)
							}
							if name == "Publish" && len(published) < round {
								published <- struct{}{}
							}
							runtime.Gosched()
						}
					})
				}
				for range round {
					<-published
				}
				second := make(chan error)
				go func() { second <- s.Close() }()
				check(t, errors.Join(s.Close(), <-second))
				wantList(t, "descriptors", descriptorsUnder(s.dir))
				callers.Wait()
				wantEqual(t, "goroutines", goroutinesInBubble(), before)

				s.open()
				if head := s.topic("orders").Stats().Heads[0]; head < uint64(2+round) {
					t.Errorf("the head is %d after %d confirmed publishes", head, 2+round)
				}
			})
		})
	}
}
