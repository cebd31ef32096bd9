package scrub_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/inject"
	"github.com/brock/brock/internal/store"
	"github.com/brock/brock/internal/testkit"
)

// secret is in all that gets deleted, and in nothing else.
const secret = "sesame"

func open(t *testing.T, dir string, hooks inject.Hooks) *testkit.Store {
	t.Helper()
	s := &testkit.Store{TB: t, Ctx: t.Context(), Path: dir, Hooks: hooks}
	s.Opts = brock.Options{MaintenanceInterval: brock.Unlimited, Logger: slog.New(slog.DiscardHandler)}
	s.Open()
	t.Cleanup(func() { _ = s.Close() }) // some tests have stopped the Log
	return s
}

// filesWithSecret searches a directory as grep would.
func filesWithSecret(s *testkit.Store) (names []string) {
	testkit.Check(s.TB, filepath.WalkDir(s.Path, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		if bytes.Contains(data, []byte(secret)) {
			names = append(names, entry.Name())
		}
		return err
	}))
	return names
}

// contentsOf gives all that a scrub must leave as it is.
func contentsOf(s *testkit.Store) map[string]any {
	contents := map[string]any{}
	for _, name := range s.TopicNames() {
		topic := s.MustTopic(name)
		contents[name] = s.RecordsOf(name)
		contents[name+" scheduled"] = testkit.Collect(s.TB, topic.Scheduled(s.Ctx))
		contents[name+" bytes"] = topic.Stats().RetainedBytes
	}
	return contents
}

func wantContents(s *testkit.Store, want map[string]any) {
	s.TB.Helper()
	testkit.Check(s.TB, s.Verify(s.Ctx))
	testkit.WantEqual(s.TB, "the rest is as it was", reflect.DeepEqual(contentsOf(s), want), true)
}

// wantScrubs checks that the secret is on disk, that a scrub removes it, and that nothing else changes.
func wantScrubs(s *testkit.Store) {
	s.TB.Helper()
	testkit.Must(s.Reap(s.Ctx))
	contents := contentsOf(s)
	testkit.WantEqual(s.TB, "a reap leaves the secret", len(filesWithSecret(s)) > 0, true)
	testkit.Check(s.TB, s.Scrub(s.Ctx))
	testkit.WantList(s.TB, "files with the secret", filesWithSecret(s))
	s.Reopen() // so that nothing is read from a cache
	wantContents(s, contents)
}

var worker = brock.SubscriptionConfig{Topic: "orders", Name: "worker", Start: brock.Earliest}

func checkpoint(s *testkit.Store) { testkit.Check(s.TB, s.Verify(s.Ctx)) }

// consume acks a subscription's next messages, and returns the last payload.
func consume(s *testkit.Store, cfg brock.SubscriptionConfig, count int) (last string) {
	sub := s.MustSubscribe(cfg)
	for range count {
		d := testkit.Must(sub.Receive(s.Ctx))
		last = string(d.Payload)
		testkit.Check(s.TB, sub.Ack(s.Ctx, d))
	}
	testkit.Check(s.TB, sub.Close())
	return last
}

// trimBesideLiveMessages leaves a chunk whose front has been trimmed.
func trimBesideLiveMessages(s *testkit.Store) {
	s.Publish("orders", secret, secret, "kept", "kept too")
	checkpoint(s)
	consume(s, worker, 2)
}

func deleteTopic(s *testkit.Store) {
	sub := s.MustSubscribe(brock.SubscriptionConfig{Topic: secret, Name: secret})
	m := brock.Message{Key: secret, Payload: []byte{0}, Properties: map[string]string{secret: secret}, Schema: `{"type":"int","doc":"` + secret + `"}`}
	testkit.Must(s.MustTopic(secret).Publish(s.Ctx, m))
	testkit.Check(s.TB, sub.Nack(s.Ctx, testkit.Must(sub.Receive(s.Ctx)), errors.New(secret)))
	testkit.Check(s.TB, sub.Close())
	checkpoint(s)
	testkit.Check(s.TB, s.DeleteTopic(s.Ctx, secret))
	testkit.Check(s.TB, s.DeleteTopic(s.Ctx, secret+"-"+secret+"-DLQ"))
}

func compactAway(s *testkit.Store) {
	pages := s.CompactedPages(time.Hour)
	testkit.Must(pages.Publish(s.Ctx, brock.Message{Key: "a", Payload: []byte(secret)}, brock.Message{Key: "b", Payload: []byte("kept")}))
	testkit.Must(pages.Compact(s.Ctx))
	testkit.Must(pages.Publish(s.Ctx, brock.Message{Key: "a", Payload: []byte("new")}, brock.Message{Key: "c", Payload: []byte(secret)}, brock.Message{Key: "c"}))
	testkit.Must(pages.Compact(s.Ctx))
}

// unschedule leaves cancelled messages among pending ones, in the inbox and in any runs.
func unschedule(s *testkit.Store) {
	later := s.MustTopic("later")
	var cancelled []string
	for i := range 45 {
		m := brock.Message{Payload: []byte("kept"), Schedule: &brock.Schedule{Name: fmt.Sprint("kept", i), At: time.Now().Add(time.Duration(100-i) * time.Hour)}}
		if i%7 == 2 {
			m.Payload, m.Schedule.Name = []byte(secret), fmt.Sprint(secret, i)
			cancelled = append(cancelled, m.Schedule.Name)
		}
		testkit.Must(later.Publish(s.Ctx, m))
	}
	checkpoint(s)
	testkit.WantEqual(s.TB, "cancelled", testkit.Must(later.Unschedule(s.Ctx, cancelled...)), len(cancelled))
}

func redriveAndDiscard(s *testkit.Store) {
	cfg := brock.SubscriptionConfig{Topic: "jobs", Name: "runner", Mode: brock.Shared}
	sub, jobs := s.MustSubscribe(cfg), s.MustTopic("jobs")
	s.Publish("jobs", secret, secret, "kept")
	for range 3 {
		testkit.Check(s.TB, sub.Nack(s.Ctx, testkit.Must(sub.Receive(s.Ctx)), brock.Permanent(testkit.ErrDeclined)))
	}
	testkit.Check(s.TB, sub.Close())
	letters := testkit.Collect(s.TB, jobs.DeadLetters(s.Ctx, cfg.Name))
	testkit.Must(jobs.Discard(s.Ctx, cfg.Name, letters[0].ID))
	testkit.Must(jobs.Redrive(s.Ctx, cfg.Name, letters[1].ID, letters[2].ID))
	checkpoint(s)
	testkit.WantEqual(s.TB, "redriven", consume(s, cfg, 1), secret)
}

func deleteInEveryWay(s *testkit.Store) {
	for _, way := range []func(*testkit.Store){trimBesideLiveMessages, compactAway, unschedule, redriveAndDiscard, deleteTopic} {
		way(s)
	}
}

func TestScrubLeavesNothingThatWasDeleted(t *testing.T) {
	t.Parallel()
	for name, hooks := range map[string]inject.Hooks{
		"a small state":                {},
		"a large state, with runs":     {AlwaysFold: true, SortSchedulesAt: 10, SpillKeysAt: 5},
		"frames that bypass, often":    {BypassAt: 1, CheckpointAt: 100},
		"more runs than a merge takes": {SortSchedulesAt: 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := open(t, t.TempDir(), hooks)
			deleteInEveryWay(s)
			wantScrubs(s)

			// The chunk that was cut still gives the right sizes for the next trim.
			testkit.WantEqual(t, "the next message", consume(s, worker, 1), "kept")
			s.WantReap(1, 0)
			s.Publish("same-size", "kept too")
			testkit.WantEqual(t, "bytes", s.MustTopic("orders").Stats().RetainedBytes, s.MustTopic("same-size").Stats().RetainedBytes)
		})
	}
}

func TestScrubFindsWhatACrashHasLeftUncommitted(t *testing.T) {
	t.Parallel()
	s := open(t, t.TempDir(), inject.Hooks{})
	s.Publish("orders", strings.Repeat("kept", 100_000))
	s.Reopen()
	s.Publish("orders", "in the journal")
	image := testkit.ImageOf(t, s.Path).Without("BALLAST")
	// Badger has no count of waste for bytes that it knows nothing of.
	log, _ := image.InValueLog(t, "keptkept")
	torn := append(bytes.Clone(image[log].Data), make([]byte, int(image[log].Size)-len(image[log].Data))...)
	torn = append(torn, secret...)
	wantScrubs(open(t, image.With(log, testkit.StoredFile{Data: torn, Size: int64(len(torn))}).Write(t), inject.Hooks{}))
}

func TestScrubRewritesOnlyTheLogsThatNeedIt(t *testing.T) {
	t.Parallel()
	var rewrites atomic.Int64
	s := open(t, t.TempDir(), inject.Hooks{StoreStep: func(step store.Step) error {
		if step == store.StepRewrite {
			rewrites.Add(1)
		}
		return nil
	}})
	trimBesideLiveMessages(s)
	for range 120 {
		s.Publish("orders", strings.Repeat("kept", 256<<10))
	}
	var last brock.Progress
	testkit.Check(t, s.Scrub(brock.WithProgress(s.Ctx, func(p brock.Progress) { last = p })))
	testkit.WantList(t, "files with the secret", filesWithSecret(s))
	testkit.WantEqual(t, "the progress covers the store", last.Done == last.Total && last.Total > 120<<20, true)

	first := rewrites.Swap(0)
	testkit.Check(t, s.Scrub(s.Ctx))
	if second := rewrites.Load(); first < 4 || second > 2 {
		t.Errorf("the first scrub rewrote %d logs, and the second %d", first, second)
	}
	testkit.WantEqual(t, "messages", len(s.RecordsOf("orders")), 122)
}

func TestScrubBesideTraffic(t *testing.T) {
	t.Parallel()
	s := open(t, t.TempDir(), inject.Hooks{CheckpointAt: 16 << 10, SortSchedulesAt: 10})
	sub := s.MustSubscribe(brock.SubscriptionConfig{Topic: "busy", Name: "reader"})
	ctx, stop := context.WithCancel(s.Ctx)
	var traffic sync.WaitGroup
	var published, received int
	traffic.Go(func() {
		for ; ctx.Err() == nil; published++ {
			s.Publish("busy", fmt.Sprint(published, strings.Repeat(" ", 1000)))
		}
		s.Publish("busy", "end")
	})
	traffic.Go(func() {
		for ; ; received++ {
			d := testkit.Must(sub.Receive(s.Ctx))
			if string(d.Payload) == "end" {
				return
			}
			testkit.WantEqual(t, "the message", strings.TrimSpace(string(d.Payload)), fmt.Sprint(received))
			testkit.Check(t, sub.Ack(s.Ctx, d))
		}
	})
	traffic.Go(func() {
		for ctx.Err() == nil {
			testkit.Must(s.Reap(s.Ctx))
		}
	})
	deleteInEveryWay(s)
	var scrubs sync.WaitGroup
	for range 2 {
		scrubs.Go(func() { testkit.Check(t, s.Scrub(s.Ctx)) })
	}
	scrubs.Wait()
	stop()
	traffic.Wait()
	testkit.WantEqual(t, "received", received, published)
	testkit.WantList(t, "files with the secret", filesWithSecret(s))
	testkit.Check(t, s.Verify(s.Ctx))
}

func TestScrubWaitsForABackupThatNeedsTheData(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := open(t, t.TempDir(), inject.Hooks{})
		s.Publish("orders", strings.Repeat("first", 400_000))
		trimBesideLiveMessages(s)
		consume(s, worker, 1)
		before := contentsOf(s)
		backup, out := io.Pipe()
		go func() { _ = out.CloseWithError(s.Backup(s.Ctx, out)) }() // it never fails
		synctest.Wait()

		impatient, cancel := context.WithTimeout(s.Ctx, time.Minute)
		defer cancel()
		testkit.WantError(t, s.Scrub(impatient), context.DeadlineExceeded)
		testkit.Check(t, s.Stats().UpkeepPostponed)

		scrubbed := testkit.InBackground(func() error { return s.Scrub(s.Ctx) })
		time.Sleep(time.Minute)
		testkit.WantEqual(t, "the stats tell of the wait", strings.Contains(fmt.Sprint(s.Stats().UpkeepPostponed), "a scrub is waiting for a backup"), true)
		restored := t.TempDir()
		testkit.Check(t, brock.Restore(s.Ctx, backup, restored))
		testkit.Check(t, <-scrubbed)
		testkit.WantList(t, "files with the secret", filesWithSecret(s))
		wantContents(open(t, restored, inject.Hooks{}), before)
	})
}

func TestScrubMayFailAtAnyStep(t *testing.T) {
	t.Parallel()
	source := open(t, t.TempDir(), inject.Hooks{})
	deleteInEveryWay(source)
	testkit.Must(source.Reap(source.Ctx))
	contents := contentsOf(source)
	testkit.Check(t, source.Close())
	image := testkit.ImageOf(t, source.Path).Without("BALLAST")
	for _, failing := range testkit.Variants(t, []store.Step{store.StepRewrite, store.StepPut, store.StepRoot, store.StepFold, store.StepMerged}) {
		t.Run(string(failing), func(t *testing.T) {
			t.Parallel()
			var armed atomic.Bool
			injected := errors.New("injected")
			s := open(t, image.Write(t), inject.Hooks{AlwaysFold: true, StoreStep: func(step store.Step) error {
				if step == failing && armed.CompareAndSwap(true, false) {
					return injected
				}
				return nil
			}})
			armed.Store(true)
			testkit.WantError(t, s.Scrub(s.Ctx), injected)
			_ = s.Close() // it has the same error
			s.Open()
			wantContents(s, contents)
			testkit.Check(t, s.Scrub(s.Ctx))
			testkit.WantList(t, "files with the secret", filesWithSecret(s))
		})
	}
}

func TestScrubOnAFullDiskStopsNothing(t *testing.T) {
	t.Parallel()
	var free atomic.Int64
	free.Store(1 << 40)
	s := open(t, t.TempDir(), inject.Hooks{FreeSpace: func(string) (int64, error) { return free.Load(), nil }})
	trimBesideLiveMessages(s)
	free.Store(20 << 20)
	testkit.WantError(t, s.Scrub(s.Ctx), brock.ErrDiskFull)
	testkit.Check(t, s.Err())
	free.Store(1 << 40)
	wantScrubs(s)
}

func TestScrubNamesADamagedChunkAndErasesTheRest(t *testing.T) {
	t.Parallel()
	source := open(t, t.TempDir(), inject.Hooks{})
	source.Publish("orders", "trimmed", "damaged")
	consume(source, worker, 1)
	deleteTopic(source)
	source.WantReap(1, 0)
	testkit.Check(t, source.Close())
	image := testkit.ImageOf(t, source.Path)
	s := open(t, image.Flipped(image.InValueLog(t, "damaged")).Write(t), inject.Hooks{})
	testkit.WantError(t, s.Scrub(s.Ctx), brock.ErrCorrupt, "topic public/default/orders, partition 0")
	testkit.WantList(t, "files with the secret", filesWithSecret(s))
}

func TestScrubNeedsAWriter(t *testing.T) {
	t.Parallel()
	s := open(t, t.TempDir(), inject.Hooks{})
	s.Opts.ReadOnly = true
	s.Reopen()
	testkit.WantError(t, s.Scrub(s.Ctx), brock.ErrReadOnly)
	testkit.Check(t, s.Close())
	testkit.WantError(t, s.Scrub(s.Ctx), brock.ErrClosed)
}
