package promise_test

// The files named flow-* in testdata were written once, by fillFlow, and must never be written again.
// They are written and checked on a fake clock, so that what waits in them can be seen to come on time.

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/format"
	"github.com/brock/brock/internal/inject"
	"github.com/brock/brock/internal/state"
	"github.com/brock/brock/internal/store"
	"github.com/brock/brock/internal/testkit"
)

var flowFixtures = flag.String("write-flow-fixtures", "", "write a new format's flow fixtures to this directory, which must not exist")

var (
	flowFixture = fixture{format: 2, prefix: "flow-"}
	flowStart   = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC) // where every fake clock begins

	flowDefault = brock.TopicConfig{DedupWindow: 7 * time.Hour, Retention: brock.Retention{KeepAckedFor: century}}
	limited     = brock.SubscriptionConfig{
		Topic: "public/default/work", Name: "limited", Mode: brock.Shared, Start: brock.Earliest, Workers: 1,
		AckTimeout: time.Minute, DrainTimeout: time.Second, MaxAttemptTime: 3 * time.Minute,
		Rate: brock.Rate{N: 100, Per: time.Second}, KeyRate: brock.Rate{N: 20, Per: time.Minute},
		Retry:      brock.Retry{MaxAttempts: 5, Backoff: time.Hour, MaxBackoff: time.Hour, Jitter: 0.25, MaxElapsed: century},
		DeadLetter: brock.DeadLetter{Drop: true},
	}
	snoozing = brock.SubscriptionConfig{Topic: "work", Name: "snoozing", Start: brock.Earliest}
	paused   = brock.SubscriptionConfig{Topic: "work", Name: "paused", Start: brock.Earliest}

	morning = brock.Message{
		Key: "k", Payload: []byte("morning"), Properties: map[string]string{"p": "v"},
		Schedule: &brock.Schedule{Name: "morning", Cron: "CRON_TZ=UTC 0 9 * * *", At: flowStart.Add(24 * time.Hour)},
	}
)

func dueAt(hour int, name, payload string) brock.Message {
	return brock.Message{Payload: []byte(payload), Schedule: &brock.Schedule{Name: name, At: flowStart.Add(time.Duration(hour) * time.Hour)}}
}

// fillFlow leaves a run and an inbox, names in a layer and in memory, a pause, a snooze and a batch limit.
func fillFlow(s *testkit.Store) {
	later := s.MustTopic("later")
	must(later.Publish(s.Ctx, dueAt(5, "moved", "old"), dueAt(3, "", "unnamed"), dueAt(4, "cancelled", "x"), dueAt(2, "layered", "x"), morning, dueAt(0, "past", "past")))
	synctest.Wait()
	must(later.Publish(s.Ctx, dueAt(6, "moved", "new"), dueAt(7, "resident", "x"), dueAt(3, "", "second")))
	must(later.Unschedule(s.Ctx, "cancelled"))

	s.Publish("work", "a", "b", "c", "d")
	sub := s.MustSubscribe(snoozing)
	must(0, sub.Nack(s.Ctx, must(sub.Receive(s.Ctx)), brock.Snooze(2*time.Hour)))
	must(0, s.MustSubscribe(paused).Close())
	must(0, s.MustTopic("work").Pause(s.Ctx, paused.Name))
	batchesOf(s, time.Second, errors.New("declined"))
}

// batchesOf handles the batches of the subscription "limited" for a while, and returns their sizes.
func batchesOf(s *testkit.Store, d time.Duration, result error) (sizes []int) {
	ctx, stop := context.WithTimeout(s.Ctx, d)
	defer stop()
	must(0, s.MustSubscribe(limited).RunBatch(ctx, brock.Batch{Size: 4, Wait: time.Millisecond}, func(_ context.Context, ds []*brock.Delivery) error {
		sizes = append(sizes, len(ds))
		return result
	}))
	return sizes
}

func TestWriteFlowFixtures(t *testing.T) {
	if *flowFixtures == "" {
		t.Skip("only for a new format, with -write-flow-fixtures")
	}
	must(0, os.Mkdir(*flowFixtures, 0o750))
	path := func(name string) string { return filepath.Join(*flowFixtures, flowFixture.prefix+name) }
	synctest.Test(t, func(t *testing.T) {
		s := &testkit.Store{TB: t, Ctx: t.Context(), Path: t.TempDir(), Opts: options, Hooks: inject.Hooks{SortSchedulesAt: 6, SpillKeysAt: 5}}
		s.Opts.DefaultTopic = flowDefault
		s.Open()
		storeLargeSnapshot(s.Ctx, s.Log)
		fillFlow(s)
		synctest.Wait()
		pack(testkit.ImageOf(t, s.Path).Without("BALLAST").Write(t), path("killed.tar.gz"))
		writeGzip(path("backup.gz"), func(w io.Writer) error { return s.Backup(s.Ctx, w) })
		must(0, s.Close())
		pack(s.Path, path("closed.tar.gz"))
	})
}

// wantFlowWhole opens a store that fillFlow wrote, and checks all of it. It changes the store.
func wantFlowWhole(t *testing.T, dir string) {
	t.Helper()
	testkit.WantList(t, "features", labelOf(t, dir).Features, format.Schedules)
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Minute) // to be past the time at which it was written
		s := &testkit.Store{TB: t, Ctx: t.Context(), Path: dir, Opts: options}
		s.Opts.ReadOnly = true // a Log that writes stores its own default
		s.Open()
		defer func() { testkit.Check(t, s.Close()) }()
		inherited := must(s.LookupTopic(s.Ctx, "work")).Config()
		inherited.Partitions = 0
		testkit.WantEqual(t, "the default config", inherited, flowDefault)
		testkit.Check(t, s.Verify(s.Ctx))

		s.Opts.ReadOnly = false
		s.Opts.DefaultTopic = flowDefault
		s.Reopen()
		checkScheduled(s)
		checkFlow(s)
		checkReleased(s)
	})
}

func checkScheduled(s *testkit.Store) {
	later := s.MustTopic("later")
	testkit.WantEqual(s.TB, "cancelled", must(later.Unschedule(s.Ctx, "layered", "resident", "cancelled", "past")), 2)
	listed := testkit.Collect(s.TB, later.Scheduled(s.Ctx))
	var labels []string
	for _, m := range listed {
		labels = append(labels, fmt.Sprintf("%s at %v", m.Payload, m.Next.Sub(flowStart)))
	}
	testkit.WantList(s.TB, "scheduled", labels, "unnamed at 3h0m0s", "second at 3h0m0s", "new at 6h0m0s", "morning at 33h0m0s")
	testkit.WantEqual(s.TB, "the cron", listed[len(listed)-1].Message, morning)
}

func checkFlow(s *testkit.Store) {
	work, stats := s.MustTopic("work"), map[string]brock.SubscriptionStats{}
	for _, sub := range work.Stats().Subscriptions {
		stats[sub.Name] = sub
	}
	testkit.WantEqual(s.TB, "the config with limits", stats[limited.Name].Config, limited)
	testkit.WantEqual(s.TB, "snoozed", stats[snoozing.Name].Snoozed, 1)

	sub := s.MustSubscribe(paused)
	s.WantReady(sub)
	testkit.Check(s.TB, work.Resume(s.Ctx, paused.Name))
	s.WantReady(sub, "a#1", "b#1", "c#1", "d#1")
	testkit.Check(s.TB, sub.Close())

	d := must(s.MustSubscribe(snoozing).Receive(s.Ctx))
	testkit.WantEqual(s.TB, "the end of the snooze", fmt.Sprint(testkit.AttemptLabel(d), " at ", time.Since(flowStart).Truncate(time.Second)), "a#1 at 2h0m0s")
	testkit.WantList(s.TB, "batches after one of four failed", batchesOf(s, time.Second, nil), 2, 2)
}

func checkReleased(s *testkit.Store) {
	time.Sleep(time.Until(flowStart.Add(60 * time.Hour)))
	var labels []string
	for _, r := range s.RecordsOf("later") {
		labels = append(labels, fmt.Sprintf("%s at %v", r.Payload, r.PublishTime.Sub(flowStart)))
	}
	testkit.WantList(s.TB, "released", labels,
		"past at 0s", "unnamed at 3h0m0s", "second at 3h0m0s", "new at 6h0m0s", "morning at 33h0m0s", "morning at 57h0m0s")
}

func TestStoredSchedulesAndFlowOpenAndSalvageWhole(t *testing.T) {
	t.Parallel()
	flowFixture.forEachStore(t, func(t *testing.T, files testkit.DirImage) {
		t.Helper()
		dir, salvaged := files.Write(t), t.TempDir()
		testkit.WantEqual(t, "the report", must(brock.Salvage(t.Context(), dir, salvaged)), brock.SalvageReport{})
		wantFlowWhole(t, salvaged)
		wantFlowWhole(t, dir)
	})
}

func TestTheFlowFixtureHasEveryPartOfATimetable(t *testing.T) {
	t.Parallel()
	wreck := must(store.Scavenge(t.Context(), filepath.Join(flowFixture.store("closed").Write(t), "badger"), nil, func(int64) {}))
	stored := state.New()
	must(wreck.Load(wreck.Checkpoints()[0], stored.Load))
	later := stored.Topics["public/default/later"]
	inbox, names := later.Timetable.Inbox, stored.KeySet(later.ScheduleNames())
	testkit.WantList(t, "runs, messages in the inbox, layers of names, and names in memory",
		[]int{len(later.Timetable.Runs), int(inbox.Head - inbox.Floor), len(names.Layers), names.ResidentKeys()}, 1, 3, 1, 2)
}

func TestStoredSchedulesAndFlowRestoreWhole(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	testkit.Check(t, brock.Restore(t.Context(), flowFixture.backup(), dir))
	wantFlowWhole(t, dir)
}

func TestLabelsListSchedulesFromTheirFirstUse(t *testing.T) {
	testkit.ByHand(t, func(t testkit.Bubble, s *testkit.Store) {
		wantListed := func(when string, want ...format.Feature) {
			var backup bytes.Buffer
			testkit.Check(t, s.Backup(s.Ctx, &backup))
			testkit.WantList(t, "the store's features "+when, labelOf(t.T, s.Path).Features, want...)
			label := format.Label{}.With(want...).Text(format.BackupTitle)
			testkit.WantEqual(t, "the backup has them too "+when, strings.HasPrefix(backup.String(), label), true)
		}
		orders := s.MustTopic("orders")
		duplicate := dueAt(1, "", "duplicate")
		duplicate.DedupKey = "k"
		must(orders.Publish(s.Ctx, brock.Message{DedupKey: "k"}, duplicate))
		testkit.WantError(t, testkit.ErrorOf(orders.Publish(s.Ctx, dueAt(1, "", "x"), brock.Message{Schedule: &brock.Schedule{Cron: "?"}})), brock.ErrInvalid)
		must(orders.Unschedule(s.Ctx, "unknown"))
		testkit.WantList(t, "scheduled", testkit.Collect(t, orders.Scheduled(s.Ctx)))
		wantListed("after calls that schedule nothing")

		must(orders.Publish(s.Ctx, dueAt(1, "", "first")))
		wantListed("after the first use", format.Schedules)
		testkit.Check(t, s.DeleteTopic(s.Ctx, "orders"))
		s.Reopen()
		wantListed("when none is left", format.Schedules)
	})
}
