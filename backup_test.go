package brock_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"github.com/brock/brock"
)

func (s *store) backup() []byte {
	s.tb.Helper()
	var out bytes.Buffer
	check(s.tb, s.Backup(s.ctx, &out))
	return out.Bytes()
}

func restored(tb testing.TB, backup []byte) *store {
	tb.Helper()
	dir := filepath.Join(tb.TempDir(), "restored")
	check(tb, brock.Restore(tb.Context(), bytes.NewReader(backup), dir))
	s := must(openAt(tb, dir))
	check(tb, s.Verify(s.ctx))
	return s
}

func wantEntries(tb testing.TB, dir string, want ...string) {
	tb.Helper()
	var names []string
	for _, entry := range must(os.ReadDir(dir)) {
		names = append(names, entry.Name())
	}
	wantList(tb, "entries", names, want...)
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestBackupKeepsEverything(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		check(t, s.ConfigureNamespace(s.ctx, "other", brock.TopicConfig{DedupWindow: time.Hour}))
		keyed := must(s.ConfigureTopic(s.ctx, "keyed", brock.TopicConfig{Partitions: 2, Compaction: compactionOn}))
		for _, key := range []string{"a", "b", "a"} {
			must(keyed.Publish(s.ctx, brock.Message{Key: key, Payload: []byte(key), Properties: map[string]string{"p": key}}))
		}
		must(keyed.Compact(s.ctx))
		must(s.topic("typed").RegisterSchema(s.ctx, `"int"`))
		once := brock.Message{Payload: []byte("once"), DedupKey: "k"}
		first := must(s.topic("deduped").Publish(s.ctx, once))

		cfg := billingConfig(brock.Shared)
		cfg.Retry.Backoff = time.Minute
		sub := s.subscribe(cfg)
		s.publish("orders", "open", "acked", "failed", "dead", "redriven")
		ds := s.takeReady(sub, 5)
		check(t, sub.Ack(s.ctx, ds[1]))
		check(t, sub.Nack(s.ctx, ds[2], errDeclined))
		must(s.Reap(s.ctx))
		check(t, s.Verify(s.ctx)) // so that part is checkpointed, and part is not
		check(t, sub.Nack(s.ctx, ds[3], brock.Permanent(errDeclined)))
		check(t, sub.Nack(s.ctx, ds[4], brock.Permanent(errDeclined)))
		check(t, sub.Close())
		must(s.topic("orders").Redrive(s.ctx, "billing", s.wantLetters("billing", "dead", "redriven")[1].ID))

		r := restored(t, s.backup())
		s.reopen() // since some statistics count from Open
		wantEqual(t, "stats", r.Stats().Topics, s.Stats().Topics)
		wantEqual(t, "namespaces", r.Namespaces(), s.Namespaces())
		for _, topic := range s.topicNames() {
			wantEqual(t, "config", r.topic(topic).Config(), s.topic(topic).Config())
			wantEqual(t, "schemas", must(r.topic(topic).Schemas(r.ctx)), must(s.topic(topic).Schemas(s.ctx)))
			wantEqual(t, "messages", byID(r.recordsOf(topic)), byID(s.recordsOf(topic)))
		}
		wantEqual(t, "a duplicate's ID", must(r.topic("deduped").Publish(r.ctx, once)), first)
		wantEqual(t, "letters", r.wantLetters("billing", "dead"), s.wantLetters("billing", "dead"))
		sub = r.subscribe(cfg)
		ds = r.takeReady(sub, 9)
		wantList(t, "ready", sortedAttemptLabels(ds), "open#1", "redriven#1")
		check(t, sub.Ack(r.ctx, ds...))
		time.Sleep(2 * time.Minute)
		r.wantReady(sub, "failed#2")
	})
}

// Each commit publishes a pair of messages, or acks one and emits its copy.
func TestBackupIsOfOneCommit(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{NoSync: true, MaintenanceInterval: brock.Unlimited})
	keyed := must(s.ConfigureTopic(s.ctx, "keyed", brock.TopicConfig{Compaction: compactionOn}))
	sub := s.subscribe(billingConfig(brock.Exclusive))
	steps := []func(){
		func() { s.publish("orders", "left", "right") },
		func() {
			d := must(sub.Receive(s.ctx))
			d.Emit("keyed", brock.Message{Key: fmt.Sprint(d.ID.Seq % 3), Payload: fmt.Append(nil, d.ID.Seq)})
			check(t, sub.Ack(s.ctx, d))
		},
		func() {
			must(keyed.Compact(s.ctx))
			must(s.Reap(s.ctx))
		},
	}
	for range 3 {
		steps[0]()
		steps[1]()
	}
	steps[2]()

	var wg sync.WaitGroup
	var backups [][]byte
	for range 4 {
		for _, step := range steps[:2] {
			wg.Go(func() {
				for range 20 {
					step()
				}
			})
		}
		wg.Go(steps[2])
		// Before any chunk is written, all that the backup needs is replaced and freed.
		var out bytes.Buffer
		err := s.Backup(s.ctx, writerFunc(func(p []byte) (int, error) {
			if out.Len() == 0 {
				wg.Wait()
				steps[2]()
				check(t, s.Verify(s.ctx))
			}
			return out.Write(p)
		}))
		check(t, err)
		backups = append(backups, out.Bytes())
	}
	for _, backup := range backups {
		r := restored(t, backup)
		orders := r.topic("orders").Stats()
		acked := orders.Heads[0] - uint64(orders.Subscriptions[0].Backlog)
		wantEqual(t, "unpaired messages", orders.Heads[0]%2, 0)
		wantEqual(t, "emitted", r.topic("keyed").Stats().Heads[0], acked)
		wantEqual(t, "orders", int64(len(r.recordsOf("orders"))), orders.Retained)
		payloads := payloadsOf(r.recordsOf("keyed"))
		wantList(t, "the latest copies", payloads[len(payloads)-3:], fmt.Sprint(acked-2), fmt.Sprint(acked-1), fmt.Sprint(acked))
	}
}

func TestRestoreRefusesDamage(t *testing.T) {
	t.Parallel()
	s := openStore(t, manualUpkeep)
	s.publish("orders", "one", "two")
	s.publish("other", "three")
	backup, parent := s.backup(), t.TempDir()
	streams := [][]byte{append(slices.Clone(backup), 0), slices.Concat(backup, backup), backup[:len(backup)-1], backup[:len(backup)-9]}
	for at := 0; at < len(backup); at += 19 { // internal/archive tries every byte
		flipped := slices.Clone(backup)
		flipped[at] ^= 1
		streams = append(streams, flipped, backup[:at])
	}
	for i, stream := range streams {
		dir := []string{parent, filepath.Join(parent, "new"), filepath.Join(parent, "new", "and", "deep")}[i%3]
		wantError(t, brock.Restore(s.ctx, bytes.NewReader(stream), dir), brock.ErrCorrupt, "backup")
		wantEntries(t, parent)
	}
	// A decompressor reports a bad checksum in place of the end of its stream.
	for _, size := range []int{40, len(backup)} {
		failing := io.MultiReader(bytes.NewReader(backup[:size]), iotest.ErrReader(errDeclined))
		wantError(t, brock.Restore(s.ctx, failing, parent), errDeclined)
		wantEntries(t, parent)
	}
	wantError(t, s.Backup(s.ctx, writerFunc(func([]byte) (int, error) { return 0, errDeclined })), errDeclined)
}

func TestRestoreAndSalvageRefuseBadTargets(t *testing.T) {
	t.Parallel()
	s := openStore(t, manualUpkeep)
	s.publish("orders", "one")
	backup, taken := s.backup(), t.TempDir()
	wantError(t, errorOf(brock.Salvage(s.ctx, s.dir, taken)), brock.ErrLocked)
	wantError(t, errorOf(brock.Salvage(s.ctx, t.TempDir(), taken)), brock.ErrInvalid)
	check(t, s.Close())
	check(t, os.WriteFile(filepath.Join(taken, "mine"), []byte("mine"), 0o600))
	before := imageOf(t, s.dir)
	for _, dir := range []string{"", taken, filepath.Join(taken, "mine"), s.dir} {
		wantError(t, brock.Restore(s.ctx, bytes.NewReader(backup), dir), brock.ErrInvalid)
		wantError(t, errorOf(brock.Salvage(s.ctx, s.dir, dir)), brock.ErrInvalid)
	}
	wantError(t, errorOf(brock.Salvage(s.ctx, s.dir, filepath.Join(s.dir, "badger", "new"))), brock.ErrInvalid, "inside")
	wantEntries(t, taken, "mine")
	wantEqual(t, "the store", imageOf(t, s.dir), before)
}

func TestLongOperationsReportProgressAndStop(t *testing.T) {
	t.Parallel()
	s := openStore(t, manualUpkeep)
	keyed := must(s.ConfigureTopic(s.ctx, "keyed", brock.TopicConfig{Compaction: compactionOn}))
	for i := range 12 {
		must(keyed.Publish(s.ctx, brock.Message{Key: fmt.Sprint(i), Payload: []byte(strings.Repeat("x", 200<<10))}))
	}
	s.reopen()
	backup, closed := s.backup(), imageOf(t, s.dir).write(t)
	for name, run := range map[string]func(ctx context.Context, dir string) error{
		"Verify":  func(ctx context.Context, _ string) error { return s.Verify(ctx) },
		"Backup":  func(ctx context.Context, _ string) error { return s.Backup(ctx, io.Discard) },
		"Compact": func(ctx context.Context, _ string) error { return errorOf(s.topic("keyed").Compact(ctx)) },
		"Restore": func(ctx context.Context, dir string) error { return brock.Restore(ctx, bytes.NewReader(backup), dir) },
		"Salvage": func(ctx context.Context, dir string) error { return errorOf(brock.Salvage(ctx, closed, dir)) },
	} {
		dir := t.TempDir()
		ctx, cancel := context.WithCancel(s.ctx)
		if err := run(brock.WithProgress(ctx, func(brock.Progress) { cancel() }), dir); !errors.Is(err, context.Canceled) {
			t.Errorf("%s, cancelled at its first report: %v", name, err)
		}
		cancel()
		wantEntries(t, dir)

		var last brock.Progress
		reports := 0
		check(t, run(brock.WithProgress(s.ctx, func(p brock.Progress) {
			if p.Done < last.Done || p.Done > p.Total {
				t.Errorf("%s reported %+v after %+v", name, p, last)
			}
			last = p
			reports++
		}), dir))
		if reports < 3 || last.Done != last.Total || last.Done < 2e6 {
			t.Errorf("%s made %d reports, ending with %+v", name, reports, last)
		}
	}
	wantEqual(t, "messages", len(s.recordsOf("keyed")), 12)
}

func TestCancelledRestoreOfAnEmptyStore(t *testing.T) {
	t.Parallel()
	backup, dir := openStore(t, manualUpkeep).backup(), t.TempDir()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	wantError(t, brock.Restore(ctx, bytes.NewReader(backup), dir), context.Canceled)
	wantEntries(t, dir)
	wantList(t, "topics", restored(t, backup).topicNames())
}
