package brock_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/brock/brock"
)

// fingerprint describes everything under dir, so that any change to it shows.
func fingerprint(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info := must(os.Stat(path))
		files[path] = info.Mode().String()
		if !entry.IsDir() {
			files[path] += fmt.Sprintf(" %v %x", info.ModTime(), sha256.Sum256(must(os.ReadFile(path))))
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
		wantError(t, errorOf(brock.Open(filepath.Join(dir, "data"), opts)), brock.ErrInvalid, field)
	}
	wantError(t, errorOf(brock.Open("", brock.Options{})), brock.ErrInvalid, "directory")
	wantList(t, "files", must(os.ReadDir(dir)))
}

func TestOpenLeavesAForeignFolderUntouched(t *testing.T) {
	t.Parallel()
	for _, file := range []string{"notes.txt", "FORMAT", "badger/MANIFEST", "journal-0"} {
		dir := t.TempDir()
		path := filepath.Join(dir, file)
		check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		check(t, os.WriteFile(path, []byte("someone else's"), 0o644))
		before := fingerprint(t, dir)

		wantError(t, errorOf(brock.Open(dir, brock.Options{})), brock.ErrInvalid, dir, "not a brock store")
		wantError(t, errorOf(brock.Open(path, brock.Options{})), brock.ErrInvalid, path, "not a directory")
		wantEqual(t, "the folder with "+file, fingerprint(t, dir), before)
	}
}

func TestOpenLeavesAnUnknownFormatUntouched(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{})
	s.publish("orders", "a")
	check(t, s.Close())
	path := filepath.Join(s.dir, "FORMAT")
	original := must(os.ReadFile(path))
	check(t, os.WriteFile(path, []byte("brock format 999\n"), 0o600))
	before := fingerprint(t, s.dir)

	wantError(t, errorOf(brock.Open(s.dir, s.opts)), brock.ErrInvalid, "format 999")
	wantEqual(t, "the store", fingerprint(t, s.dir), before)

	check(t, os.WriteFile(path, original, 0o600))
	s.open()
	wantList(t, "messages", payloadsOf(s.recordsOf("orders")), "a")
}

func TestSecondOpenIsLockedOutAndHarmsNothing(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{})
	s.publish("orders", "a")
	for range 2 { // a refused Open must not release the lock
		wantError(t, errorOf(brock.Open(s.dir, s.opts)), brock.ErrLocked, s.dir)
	}
	s.publish("orders", "b")
	s.reopen()
	wantList(t, "messages", payloadsOf(s.recordsOf("orders")), "a", "b")
}

func TestFilesArePrivateToTheirOwner(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no permission bits")
	}
	t.Parallel()
	s := openStore(t, brock.Options{})
	wantPrivate := func(when string) {
		check(t, filepath.Walk(s.dir, func(path string, info fs.FileInfo, err error) error {
			if err == nil && info.Mode().Perm()&0o077 != 0 {
				t.Errorf("%s: %s has mode %v", when, path, info.Mode())
			}
			return err
		}))
	}
	s.publish("orders", "a")
	wantPrivate("open")
	s.reopen()
	check(t, s.Close())
	wantPrivate("closed")
}

// everyCall returns a valid use of each method that takes a context, bar Run.
func everyCall(s *store) map[string]func(context.Context) error {
	s.publish("orders", "a", "b")
	topic, sub := s.topic("orders"), s.subscribe(billingConfig(brock.Shared))
	check(s.tb, s.subscribe(brock.SubscriptionConfig{Topic: "orders", Name: "idle"}).Close())
	s.topic("spare")
	d, id := must(sub.Receive(s.ctx)), brock.ID{Seq: 1}
	return map[string]func(context.Context) error{
		"Topic":              func(ctx context.Context) error { return errorOf(s.Topic(ctx, "new")) },
		"LookupTopic":        func(ctx context.Context) error { return errorOf(s.LookupTopic(ctx, "orders")) },
		"ConfigureTopic":     func(ctx context.Context) error { return errorOf(s.ConfigureTopic(ctx, "new", brock.TopicConfig{})) },
		"DeleteTopic":        func(ctx context.Context) error { return s.DeleteTopic(ctx, "spare") },
		"Subscribe":          func(ctx context.Context) error { return errorOf(s.Subscribe(ctx, billingConfig(brock.Shared))) },
		"Publish":            func(ctx context.Context) error { return errorOf(topic.Publish(ctx, brock.Message{})) },
		"Peek":               func(ctx context.Context) error { return errorOf(topic.Peek(ctx, 1)) },
		"Read":               func(ctx context.Context) error { return lastError(topic.Read(ctx, brock.ReadOptions{})) },
		"Seek":               func(ctx context.Context) error { return topic.Seek(ctx, "idle", brock.Position{}) },
		"DeleteSubscription": func(ctx context.Context) error { return topic.DeleteSubscription(ctx, "idle") },
		"DeadLetters":        func(ctx context.Context) error { return lastError(topic.DeadLetters(ctx, "billing")) },
		"Redrive":            func(ctx context.Context) error { return errorOf(topic.Redrive(ctx, "billing", id)) },
		"RedriveAll":         func(ctx context.Context) error { return errorOf(topic.RedriveAll(ctx, "billing")) },
		"Discard":            func(ctx context.Context) error { return errorOf(topic.Discard(ctx, "billing", id)) },
		"Receive":            func(ctx context.Context) error { return errorOf(sub.Receive(ctx)) },
		"Ack":                func(ctx context.Context) error { return sub.Ack(ctx, d) },
		"Nack":               func(ctx context.Context) error { return sub.Nack(ctx, d, errDeclined) },
	}
}

func TestEveryCallAfterCloseIsErrClosed(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{})
	calls := everyCall(s)
	sub := s.subscribe(billingConfig(brock.Shared))
	calls["Run"] = func(ctx context.Context) error { return sub.Run(ctx, alwaysAck) }
	calls["Stats"] = func(context.Context) error { return s.Stats().Err }
	check(t, s.Stats().Err)
	check(t, s.Close())

	for name, call := range calls {
		t.Run(name, func(t *testing.T) { wantError(t, call(s.ctx), brock.ErrClosed, "log") })
	}
	check(t, s.Close())
	check(t, sub.Close())
}

func TestCallWithAnEndedOrNilContextChangesNothing(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{})
	calls := everyCall(s)
	before := s.Stats()
	ended, cancel := context.WithCancel(s.ctx)
	cancel()

	for name, call := range calls {
		t.Run(name, func(t *testing.T) {
			wantError(t, call(ended), context.Canceled)
			wantError(t, call(nil), brock.ErrInvalid, "context")
		})
	}
	wantEqual(t, "stats", s.Stats(), before)
}

func TestCloseWakesBlockedReceivers(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		sub := s.subscribe(billingConfig(brock.Shared))
		receive := func() error { return errorOf(sub.Receive(s.ctx)) }
		first, second := inBackground(receive), inBackground(receive)
		check(t, s.Close())
		wantError(t, <-first, brock.ErrClosed)
		wantError(t, <-second, brock.ErrClosed)
	})
}

func TestCloseDrainsRunsAndAcceptsTheirWrites(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		s.publish("orders", "a", "b")
		invoices := s.topic("invoices")
		r := s.startRun(s.subscribe(billingConfig(brock.Exclusive)), func(ctx context.Context, d *brock.Delivery) error {
			time.Sleep(time.Second)
			return errorOf(invoices.Publish(ctx, d.Message))
		})
		concurrent := inBackground(s.Close)
		s.reopen()
		check(t, <-concurrent)
		check(t, <-r.done)

		wantList(t, "invoices", payloadsOf(s.recordsOf("invoices")), "a")
		s.wantReady(s.subscribe(billingConfig(brock.Exclusive)), "b#1")
	})
}

func TestCloseAbandonsAndNamesHandlersThatOutlastTheDrain(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		s.publish("orders", "a")
		release, ctxErr := make(chan struct{}), make(chan error)
		r := s.startRun(s.subscribe(billingConfig(brock.Shared)), func(ctx context.Context, _ *brock.Delivery) error {
			<-release
			ctxErr <- ctx.Err()
			return nil
		})
		start := time.Now()
		err := s.Close()
		wantEqual(t, "time in Close", time.Since(start), 30*time.Second)
		if err == nil || !strings.Contains(err.Error(), "billing on topic public/default/orders") {
			t.Errorf("Close returned %v, which does not name the handler", err)
		}
		wantEqual(t, "second Close", s.Close(), err)
		wantError(t, <-r.done, brock.ErrClosed, "billing")

		s.open()
		close(release)
		wantError(t, <-ctxErr, context.Canceled)
		s.wantReady(s.subscribe(billingConfig(brock.Shared)), "a#1")
	})
}

func TestCloseKeepsExactlyThePublishesThatSucceeded(t *testing.T) {
	t.Parallel()
	for _, noSync := range []bool{false, true} {
		s := openStore(t, brock.Options{NoSync: noSync})
		s.subscribe(billingConfig(brock.Shared))
		topic := s.topic("orders")
		const publishers = 8
		var confirmed atomic.Int64
		underWay, stopped := make(chan struct{}), make(chan error, publishers)
		for range publishers {
			go func() {
				for {
					if _, err := topic.Publish(s.ctx, brock.Message{}); err != nil {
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
		s.reopen()
		for range publishers {
			wantError(t, <-stopped, brock.ErrClosed)
		}
		wantEqual(t, "retained", s.topic("orders").Stats().Retained, confirmed.Load())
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
		s := openStore(t, brock.Options{NoSync: true})
		s.publish("orders", "held", "failing")
		cfg := billingConfig(brock.Shared)
		cfg.Workers = 4
		must(s.subscribe(cfg).Receive(s.ctx))
		r := s.startRun(s.subscribe(cfg), alwaysFail)
		wantError(t, errorOf(brock.Open(s.dir, s.opts)), brock.ErrLocked)

		check(t, s.Close())
		check(t, <-r.done)
		wantEqual(t, "goroutines", goroutinesInBubble(), before)
	})
}

func TestOpenLeavesAForeignCheckpointFileUntouched(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	path := filepath.Join(dir, "CHECKPOINT")
	check(t, os.WriteFile(path, []byte("someone else's progress, step 1200\n"), 0o644))
	log, err := brock.Open(dir, brock.Options{})
	if err == nil {
		check(t, log.Close())
	}
	wantEqual(t, "file kept", string(must(os.ReadFile(path))) == "someone else's progress, step 1200\n", true)
	wantError(t, err, brock.ErrInvalid, "CHECKPOINT")
}
