package brock_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/testkit"
)

// fingerprint describes everything under dir, so that any change to it shows.
func fingerprint(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	testkit.Check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info := testkit.Must(os.Stat(path))
		files[path] = info.Mode().String()
		if !entry.IsDir() {
			files[path] += fmt.Sprintf(" %v %x", info.ModTime(), sha256.Sum256(testkit.Must(os.ReadFile(path))))
		}
		return nil
	}))
	return files
}

func TestOpenRefusesBadOptionsAndCreatesNothing(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for field, opts := range map[string]brock.Options{
		"Tenant":          {Tenant: "a/b"},
		"MaxMessageBytes": {MaxMessageBytes: -2},
	} {
		testkit.WantError(t, testkit.ErrorOf(brock.Open(filepath.Join(dir, "data"), opts)), brock.ErrInvalid, field)
	}
	testkit.WantError(t, testkit.ErrorOf(brock.Open("", brock.Options{})), brock.ErrInvalid, "directory")
	testkit.WantList(t, "files", testkit.Must(os.ReadDir(dir)))
}

func TestOpenLeavesAForeignFolderUntouched(t *testing.T) {
	t.Parallel()
	for _, file := range []string{"notes.txt", "FORMAT", "badger/MANIFEST", "journal-0"} {
		dir := t.TempDir()
		path := filepath.Join(dir, file)
		testkit.Check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		testkit.Check(t, os.WriteFile(path, []byte("someone else's"), 0o644))
		before := fingerprint(t, dir)

		testkit.WantError(t, testkit.ErrorOf(brock.Open(dir, brock.Options{})), brock.ErrInvalid, dir, "not a brock store")
		testkit.WantError(t, testkit.ErrorOf(brock.Open(path, brock.Options{})), brock.ErrInvalid, path, "not a directory")
		testkit.WantEqual(t, "the folder with "+file, fingerprint(t, dir), before)
	}
}

func TestOpenLeavesAnUnknownFormatUntouched(t *testing.T) {
	t.Parallel()
	s := testkit.OpenStore(t, brock.Options{})
	s.Publish("orders", "a")
	testkit.Check(t, s.Close())
	path := filepath.Join(s.Path, "FORMAT")
	original := testkit.Must(os.ReadFile(path))
	testkit.Check(t, os.WriteFile(path, []byte("brock format 999\n"), 0o600))
	before := fingerprint(t, s.Path)

	testkit.WantError(t, testkit.ErrorOf(brock.Open(s.Path, s.Opts)), brock.ErrInvalid, "format 999")
	testkit.WantEqual(t, "the store", fingerprint(t, s.Path), before)

	testkit.Check(t, os.WriteFile(path, original, 0o600))
	s.Open()
	testkit.WantList(t, "messages", testkit.PayloadsOf(s.RecordsOf("orders")), "a")
}

func TestSecondOpenIsLockedOutAndHarmsNothing(t *testing.T) {
	t.Parallel()
	s := testkit.OpenStore(t, brock.Options{})
	s.Publish("orders", "a")
	for range 2 { // a refused Open must not release the lock
		testkit.WantError(t, testkit.ErrorOf(brock.Open(s.Path, s.Opts)), brock.ErrLocked, s.Path)
	}
	s.Publish("orders", "b")
	s.Reopen()
	testkit.WantList(t, "messages", testkit.PayloadsOf(s.RecordsOf("orders")), "a", "b")
}

func TestFilesArePrivateToTheirOwner(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no permission bits")
	}
	t.Parallel()
	s := testkit.OpenStore(t, brock.Options{})
	wantPrivate := func(when string) {
		testkit.Check(t, filepath.Walk(s.Path, func(path string, info fs.FileInfo, err error) error {
			if err == nil && info.Mode().Perm()&0o077 != 0 {
				t.Errorf("%s: %s has mode %v", when, path, info.Mode())
			}
			return err
		}))
	}
	s.Publish("orders", "a")
	wantPrivate("open")
	s.Reopen()
	testkit.Check(t, s.Close())
	wantPrivate("closed")
}

// everyCall returns a valid use of each method that takes a context, bar Run.
func everyCall(s *testkit.Store) map[string]func(context.Context) error {
	s.Publish("orders", "a", "b")
	topic, sub := s.MustTopic("orders"), s.MustSubscribe(testkit.BillingConfig(brock.Shared))
	testkit.Check(s.TB, s.MustSubscribe(brock.SubscriptionConfig{Topic: "orders", Name: "idle"}).Close())
	s.MustTopic("spare")
	d, id := testkit.Must(sub.Receive(s.Ctx)), brock.ID{Seq: 1}
	return map[string]func(context.Context) error{
		"Topic":       func(ctx context.Context) error { return testkit.ErrorOf(s.Topic(ctx, "new")) },
		"LookupTopic": func(ctx context.Context) error { return testkit.ErrorOf(s.LookupTopic(ctx, "orders")) },
		"ConfigureTopic": func(ctx context.Context) error {
			return testkit.ErrorOf(s.ConfigureTopic(ctx, "new", brock.TopicConfig{}))
		},
		"DeleteTopic": func(ctx context.Context) error { return s.DeleteTopic(ctx, "spare") },
		"Subscribe": func(ctx context.Context) error {
			return testkit.ErrorOf(s.Subscribe(ctx, testkit.BillingConfig(brock.Shared)))
		},
		"Publish":            func(ctx context.Context) error { return testkit.ErrorOf(topic.Publish(ctx, brock.Message{})) },
		"Peek":               func(ctx context.Context) error { return testkit.ErrorOf(topic.Peek(ctx, 1)) },
		"Read":               func(ctx context.Context) error { return testkit.LastError(topic.Read(ctx, brock.ReadOptions{})) },
		"Seek":               func(ctx context.Context) error { return topic.Seek(ctx, "idle", brock.Position{}) },
		"DeleteSubscription": func(ctx context.Context) error { return topic.DeleteSubscription(ctx, "idle") },
		"DeadLetters":        func(ctx context.Context) error { return testkit.LastError(topic.DeadLetters(ctx, "billing")) },
		"Redrive":            func(ctx context.Context) error { return testkit.ErrorOf(topic.Redrive(ctx, "billing", id)) },
		"RedriveAll":         func(ctx context.Context) error { return testkit.ErrorOf(topic.RedriveAll(ctx, "billing")) },
		"Discard":            func(ctx context.Context) error { return testkit.ErrorOf(topic.Discard(ctx, "billing", id)) },
		"Receive":            func(ctx context.Context) error { return testkit.ErrorOf(sub.Receive(ctx)) },
		"Ack":                func(ctx context.Context) error { return sub.Ack(ctx, d) },
		"Nack":               func(ctx context.Context) error { return sub.Nack(ctx, d, testkit.ErrDeclined) },
	}
}

func TestEveryCallAfterCloseIsErrClosed(t *testing.T) {
	t.Parallel()
	s := testkit.OpenStore(t, brock.Options{})
	calls := everyCall(s)
	sub := s.MustSubscribe(testkit.BillingConfig(brock.Shared))
	calls["Run"] = func(ctx context.Context) error { return sub.Run(ctx, testkit.AlwaysAck) }
	calls["Stats"] = func(context.Context) error { return s.Stats().Err }
	testkit.Check(t, s.Stats().Err)
	testkit.Check(t, s.Close())

	for name, call := range calls {
		t.Run(name, func(t *testing.T) { testkit.WantError(t, call(s.Ctx), brock.ErrClosed, "log") })
	}
	testkit.Check(t, s.Close())
	testkit.Check(t, sub.Close())
}

func TestCallWithAnEndedOrNilContextChangesNothing(t *testing.T) {
	t.Parallel()
	s := testkit.OpenStore(t, brock.Options{})
	calls := everyCall(s)
	before := s.OwnStats()
	ended, cancel := context.WithCancel(s.Ctx)
	cancel()

	for name, call := range calls {
		t.Run(name, func(t *testing.T) {
			testkit.WantError(t, call(ended), context.Canceled)
			testkit.WantError(t, call(nil), brock.ErrInvalid, "context")
		})
	}
	testkit.WantEqual(t, "stats", s.OwnStats(), before)
}

func TestCloseWakesBlockedReceivers(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		sub := s.MustSubscribe(testkit.BillingConfig(brock.Shared))
		receive := func() error { return testkit.ErrorOf(sub.Receive(s.Ctx)) }
		first, second := testkit.InBackground(receive), testkit.InBackground(receive)
		testkit.Check(t, s.Close())
		testkit.WantError(t, <-first, brock.ErrClosed)
		testkit.WantError(t, <-second, brock.ErrClosed)
	})
}

func TestCloseDrainsRunsAndAcceptsTheirWrites(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		s.Publish("orders", "a", "b")
		invoices := s.MustTopic("invoices")
		r := s.StartRun(s.MustSubscribe(testkit.BillingConfig(brock.Exclusive)), func(ctx context.Context, d *brock.Delivery) error {
			time.Sleep(time.Second)
			return testkit.ErrorOf(invoices.Publish(ctx, d.Message))
		})
		concurrent := testkit.InBackground(s.Close)
		s.Reopen()
		testkit.Check(t, <-concurrent)
		testkit.Check(t, <-r.Done)

		testkit.WantList(t, "invoices", testkit.PayloadsOf(s.RecordsOf("invoices")), "a")
		s.WantReady(s.MustSubscribe(testkit.BillingConfig(brock.Exclusive)), "b#1")
	})
}

func TestCloseAbandonsAndNamesHandlersThatOutlastTheDrain(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		s.Publish("orders", "a")
		release, ctxErr := make(chan struct{}), make(chan error)
		r := s.StartRun(s.MustSubscribe(testkit.BillingConfig(brock.Shared)), func(ctx context.Context, _ *brock.Delivery) error {
			<-release
			ctxErr <- ctx.Err()
			return nil
		})
		start := time.Now()
		err := s.Close()
		testkit.WantEqual(t, "time in Close", time.Since(start), 30*time.Second)
		if err == nil || !strings.Contains(err.Error(), "billing on topic public/default/orders") {
			t.Errorf("Close returned %v, which does not name the handler", err)
		}
		testkit.WantEqual(t, "second Close", s.Close(), err)
		testkit.WantError(t, <-r.Done, brock.ErrClosed, "billing")

		s.Open()
		close(release)
		testkit.WantError(t, <-ctxErr, context.Canceled)
		s.WantReady(s.MustSubscribe(testkit.BillingConfig(brock.Shared)), "a#1")
	})
}

func TestCloseKeepsExactlyThePublishesThatSucceeded(t *testing.T) {
	t.Parallel()
	for _, noSync := range []bool{false, true} {
		s := testkit.OpenStore(t, brock.Options{NoSync: noSync})
		s.MustSubscribe(testkit.BillingConfig(brock.Shared))
		topic := s.MustTopic("orders")
		const publishers = 8
		var confirmed atomic.Int64
		underWay, stopped := make(chan struct{}), make(chan error, publishers)
		for range publishers {
			go func() {
				for {
					if _, err := topic.Publish(s.Ctx, brock.Message{}); err != nil {
						stopped <- err
						return
					}
					if confirmed.Add(1) == 50 {
						close(underWay)
					}
				}
			}()
		}
		<-underWay
		s.Reopen()
		for range publishers {
			testkit.WantError(t, <-stopped, brock.ErrClosed)
		}
		testkit.WantEqual(t, "retained", s.MustTopic("orders").Stats().Retained, confirmed.Load())
	}
}

// goroutinesInBubble counts those that share the caller's bubble, so parallel tests do not disturb it.
func goroutinesInBubble() int {
	synctest.Wait()
	buf := make([]byte, 16<<20)
	stacks := string(buf[:runtime.Stack(buf, true)]) // the caller's is first
	return strings.Count(stacks, regexp.MustCompile(`synctest bubble \d+\]`).FindString(stacks))
}

func TestCloseLeavesNoGoroutine(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		before := goroutinesInBubble()
		s := testkit.OpenStore(t, brock.Options{NoSync: true})
		s.Publish("orders", "held", "failing")
		cfg := testkit.BillingConfig(brock.Shared)
		cfg.Workers = 4
		testkit.Must(s.MustSubscribe(cfg).Receive(s.Ctx))
		r := s.StartRun(s.MustSubscribe(cfg), testkit.AlwaysFail)
		testkit.WantError(t, testkit.ErrorOf(brock.Open(s.Path, s.Opts)), brock.ErrLocked)

		testkit.Check(t, s.Close())
		testkit.Check(t, <-r.Done)
		testkit.WantEqual(t, "goroutines", goroutinesInBubble(), before)
	})
}

func TestOpenLeavesAForeignCheckpointFileUntouched(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	path := filepath.Join(dir, "CHECKPOINT")
	testkit.Check(t, os.WriteFile(path, []byte("someone else's progress, step 1200\n"), 0o644))
	log, err := brock.Open(dir, brock.Options{})
	if err == nil {
		testkit.Check(t, log.Close())
	}
	testkit.WantEqual(t, "file kept", string(testkit.Must(os.ReadFile(path))) == "someone else's progress, step 1200\n", true)
	testkit.WantError(t, err, brock.ErrInvalid, "CHECKPOINT")
}

// racingCalls adds to everyCall those that block, hold something open, or cannot fail.
func racingCalls(s *testkit.Store) map[string]func(context.Context) error {
	calls := everyCall(s)
	pages := testkit.Must(s.ConfigureTopic(s.Ctx, "pages", brock.TopicConfig{Compaction: brock.Compaction{Enabled: true}}))
	typed, table := s.MustTopic("typed"), testkit.Must(pages.Table(s.Ctx))
	running := s.MustSubscribe(brock.SubscriptionConfig{Topic: "orders", Name: "running", Mode: brock.Shared, Workers: 2})
	batching := s.MustSubscribe(brock.SubscriptionConfig{Topic: "orders", Name: "batching"})
	page := brock.Message{Key: "k", Payload: make([]byte, 2000)}

	maps.Copy(calls, map[string]func(context.Context) error{
		"Publish pages":      func(ctx context.Context) error { return testkit.ErrorOf(pages.Publish(ctx, page)) },
		"Compact":            func(ctx context.Context) error { return testkit.ErrorOf(pages.Compact(ctx)) },
		"Reap":               func(ctx context.Context) error { return testkit.ErrorOf(s.Reap(ctx)) },
		"ConfigureNamespace": func(ctx context.Context) error { return s.ConfigureNamespace(ctx, "other", brock.TopicConfig{}) },
		"RegisterSchema":     func(ctx context.Context) error { return testkit.ErrorOf(typed.RegisterSchema(ctx, `"string"`)) },
		"Schemas":            func(ctx context.Context) error { return testkit.ErrorOf(typed.Schemas(ctx)) },
		"ReceiveBatch":       func(ctx context.Context) error { return testkit.ErrorOf(batching.ReceiveBatch(ctx, 10)) },
		"Verify":             s.Verify,
		"Backup":             func(ctx context.Context) error { return s.Backup(ctx, io.Discard) },
		"Table.Sync":         table.Sync,
		"Table.Watch":        func(ctx context.Context) error { return testkit.LastError(table.Watch(ctx)) },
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
			return errors.Join(testkit.ErrorOf(p.Publish(ctx, page)), p.Close())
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
	dir = testkit.Must(filepath.EvalSymlinks(dir))
	for _, fd := range testkit.Must(filepath.Glob("/proc/self/fd/*")) {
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
	for round := range testkit.Size(12, 2) {
		t.Run(fmt.Sprint(round), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				before := goroutinesInBubble()
				s := testkit.OpenStore(t, brock.Options{NoSync: round%2 == 1})
				if round%4 >= 2 {
					s.Hooks.CheckpointAt = 1
					s.Reopen()
				}
				if runtime.GOOS == "linux" && len(descriptorsUnder(s.Path)) == 0 {
					t.Fatal("an open store shows no descriptors, so a leak would not show either")
				}

				var callers sync.WaitGroup
				published := make(chan struct{}, round)
				for name, call := range racingCalls(s) {
					callers.Go(func() {
						for {
							err := call(s.Ctx)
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
				testkit.Check(t, errors.Join(s.Close(), <-second))
				testkit.WantList(t, "descriptors", descriptorsUnder(s.Path))
				callers.Wait()
				testkit.WantEqual(t, "goroutines", goroutinesInBubble(), before)

				s.Open()
				if head := s.MustTopic("orders").Stats().Heads[0]; head < uint64(2+round) {
					t.Errorf("the head is %d after %d confirmed publishes", head, 2+round)
				}
			})
		})
	}
}

func TestStatsDescribeEveryTopicAndSubscription(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		s.Publish("orders", "acked", "dead", "retrying", "held", "new")
		s.MustTopic("archive")
		sub := s.MustSubscribe(testkit.BillingConfig(brock.Shared))
		ds := testkit.Must(sub.ReceiveBatch(s.Ctx, 4))
		testkit.Check(t, sub.Ack(s.Ctx, ds[0]))
		testkit.Check(t, sub.Nack(s.Ctx, ds[1], brock.Permanent(testkit.ErrDeclined)))
		testkit.Check(t, sub.Nack(s.Ctx, ds[2], testkit.ErrDeclined))

		want := brock.SubscriptionStats{
			Name: "billing", Consumers: 1, Backlog: 3, InFlight: 1, DeadLettered: 1,
			OldestUnacked: time.Now().UTC(), Failing: 1, DeadLetters: 1, Delivered: 4, Retries: 1,
			LastFailure: "card declined", LastFailureAt: time.Now().UTC(), LastFailureID: brock.ID{Seq: 3},
			HandlerTime: sub.Stats().HandlerTime,
			Config: brock.SubscriptionConfig{
				Topic: "public/default/orders", Name: "billing", Mode: brock.Shared, Start: brock.Earliest,
				Workers: 1, AckTimeout: time.Minute, DrainTimeout: 30 * time.Second,
				Retry:      brock.Retry{MaxAttempts: 4, Backoff: 500 * time.Millisecond, MaxBackoff: time.Minute},
				DeadLetter: brock.DeadLetter{Topic: "public/default/orders-billing-DLQ"},
			},
		}
		testkit.WantEqual(t, "subscription", sub.Stats(), want)
		testkit.WantEqual(t, "timed attempts", want.HandlerTime.Histogram().Count, 3)

		s.Reopen()
		want.Consumers, want.InFlight, want.Delivered, want.Retries, want.HandlerTime = 0, 0, 0, 0, brock.Timings{}
		testkit.WantList(t, "topics", s.TopicNames(), "public/default/archive", "public/default/orders", "public/default/orders-billing-DLQ")
		orders := s.Stats().Topics[1]
		testkit.WantList(t, "heads", orders.Heads, 5)
		testkit.WantList(t, "subscriptions", orders.Subscriptions, want)
	})
}

func TestStatsFollowTheOldestUnackedMessage(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		s.Partitioned("orders", 2)
		start := time.Now().UTC()
		for _, payload := range []string{"0", "1", "2", "3", "4"} {
			s.Publish("orders", payload)
			time.Sleep(time.Second)
		}
		s.Reopen() // so that the times have to come from the store
		sub := s.MustSubscribe(testkit.BillingConfig(brock.Shared))
		byPayload := map[byte]*brock.Delivery{}
		for _, d := range testkit.Must(sub.ReceiveBatch(s.Ctx, 5)) {
			byPayload[d.Payload[0]-'0'] = d
		}
		for _, step := range []struct{ ack, oldest byte }{{2, 0}, {0, 1}, {1, 3}, {3, 4}} {
			testkit.Check(t, sub.Ack(s.Ctx, byPayload[step.ack]))
			testkit.WantEqual(t, "oldest", sub.Stats().OldestUnacked, start.Add(time.Duration(step.oldest)*time.Second))
		}
		testkit.Check(t, sub.Ack(s.Ctx, byPayload[4]))
		testkit.WantEqual(t, "oldest of none", sub.Stats().OldestUnacked, time.Time{})
	})
}

func TestStatsSayWhyASubscriptionIsBehind(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		testkit.Must(s.ConfigureTopic(s.Ctx, "orders", brock.TopicConfig{Retention: brock.Retention{StalledAfter: time.Second}}))
		target := testkit.Must(s.ConfigureTopic(s.Ctx, "invoices", brock.TopicConfig{Retention: brock.Retention{OrphanCap: 2}}))
		sub := s.MustSubscribe(testkit.BillingConfig(brock.Exclusive))
		s.Publish("orders", "a", "b", "c")
		testkit.WantEqual(t, "room", [2]int64{s.MustTopic("orders").Stats().Room, target.Stats().Room}, [2]int64{brock.Unlimited, 2})
		testkit.WantEqual(t, "stalled at once", sub.Stats().Stalled, false)
		time.Sleep(time.Second)
		testkit.WantEqual(t, "stalled", sub.Stats().Stalled, true)

		s.StartRun(sub, func(_ context.Context, d *brock.Delivery) error {
			d.Emit("invoices", d.Message)
			return nil
		})
		time.Sleep(2 * time.Second)
		synctest.Wait()
		testkit.WantEqual(t, "blocked", sub.Stats().Blocked, 1)
		testkit.WantEqual(t, "stalled while blocked", sub.Stats().Stalled, false)
		testkit.WantEqual(t, "room left", target.Stats().Room, 0)
		testkit.WantEqual(t, "dead-letter topic", s.MustTopic("orders-billing-DLQ").Stats().HoldsDeadLetters, true)
	})
}

func TestStatsCountCommits(t *testing.T) {
	t.Parallel()
	s := testkit.OpenStore(t, brock.Options{})
	s.MustTopic("orders")
	before := s.Stats().Commits
	for range 5 {
		s.Publish("orders", "a")
	}
	after := s.Stats().Commits
	testkit.WantEqual(t, "commits", after.Count-before.Count, 5)
	if last := after.Buckets[len(after.Buckets)-1]; after.Sum <= before.Sum || last.Count == 0 || last.Count > after.Count {
		t.Errorf("the histogram does not add up: %+v", after)
	}
	testkit.WantEqual(t, "directory", s.Dir(), s.Path)
	testkit.WantEqual(t, "tenant", s.Options().Tenant, "public")
}
