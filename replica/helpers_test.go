package replica_test

import (
	"context"
	"log/slog"
	"reflect"
	"testing"
	"testing/synctest"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/inject"
	"github.com/brock/brock/internal/testkit"
	"github.com/brock/brock/replica"
)

// inBubble runs a parallel test on a fake clock, with a new store and an empty target.
func inBubble(t *testing.T, test func(testkit.Bubble, *testkit.Store, *testkit.MemoryTarget)) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(testkit.Bubble{T: t}, open(t, t.TempDir(), nil), testkit.NewMemoryTarget()) })
}

// open makes layers of keys and sorted runs from few messages.
func open(tb testing.TB, dir string, keys *brock.Keys) *testkit.Store {
	tb.Helper()
	s := &testkit.Store{TB: tb, Ctx: tb.Context(), Path: dir, Hooks: inject.Hooks{SpillKeysAt: 4, SortSchedulesAt: 4}}
	s.Opts = brock.Options{Keys: keys, MaintenanceInterval: brock.Unlimited, Logger: slog.New(slog.DiscardHandler)}
	s.Open()
	tb.Cleanup(func() { testkit.Check(tb, s.Close()) })
	return s
}

// A running is a Replicator whose Run has been called.
type running struct {
	*replica.Replicator
	store  *testkit.Store
	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

func start(s *testkit.Store, cfg replica.Config) *running {
	ctx, cancel := context.WithCancel(s.Ctx)
	r := &running{Replicator: testkit.Must(replica.New(ctx, s.Log, cfg)), store: s, cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(r.done)
		r.err = r.Run(ctx)
	}()
	s.TB.Cleanup(func() { _ = r.stop() }) // a test that cares has looked
	return r
}

// startSynced also waits for the first snapshot.
func startSynced(s *testkit.Store, to replica.Target) *running {
	r := start(s, replica.Config{To: to})
	r.sync()
	return r
}

func (r *running) sync() {
	r.store.TB.Helper()
	testkit.Check(r.store.TB, r.Sync(r.store.Ctx))
}

func (r *running) publish(payloads ...string) {
	r.store.Publish("orders", payloads...)
	r.sync()
}

func (r *running) wait() error {
	<-r.done
	return r.err
}

func (r *running) stop() error {
	r.cancel()
	return r.wait()
}

// restored returns the open store that a restore makes, which has been verified.
func restored(tb testing.TB, from replica.Target, opts replica.RestoreOptions) (*testkit.Store, replica.RestoreReport) {
	tb.Helper()
	dir := tb.TempDir()
	report, err := replica.Restore(tb.Context(), from, dir, opts)
	testkit.Check(tb, err)
	s := open(tb, dir, opts.Keys)
	testkit.Check(tb, s.Verify(s.Ctx))
	return s, report
}

func wantOrders(tb testing.TB, from replica.Target, opts replica.RestoreOptions, want ...string) replica.RestoreReport {
	tb.Helper()
	s, report := restored(tb, from, opts)
	testkit.WantList(tb, "orders", testkit.PayloadsOf(s.RecordsOf("orders")), want...)
	testkit.Check(tb, s.Close())
	return report
}

var latest replica.RestoreOptions

// topicContents is what can be seen of a topic without changing it.
type topicContents struct {
	Records, Compacted []brock.Record
	Scheduled          []brock.ScheduledMessage
	Bytes              int64
	Backlogs           map[string]int64
	Letters            map[string][]brock.DeadRecord
}

func contentsOf(s *testkit.Store) map[string]topicContents {
	contents := map[string]topicContents{}
	for _, stats := range s.Stats().Topics {
		topic := s.MustTopic(stats.Name)
		c := topicContents{Records: s.RecordsOf(stats.Name), Bytes: stats.RetainedBytes, Backlogs: map[string]int64{}, Letters: map[string][]brock.DeadRecord{}}
		c.Scheduled = testkit.Collect(s.TB, topic.Scheduled(s.Ctx))
		if topic.Config().Compaction.Enabled {
			c.Compacted = s.CompactedRecords(stats.Name)
		}
		for _, sub := range stats.Subscriptions {
			c.Backlogs[sub.Name] = sub.Backlog
			c.Letters[sub.Name] = testkit.Collect(s.TB, topic.DeadLetters(s.Ctx, sub.Name))
		}
		contents[stats.Name] = c
	}
	return contents
}

func wantSame(got, want *testkit.Store) {
	got.TB.Helper()
	testkit.WantList(got.TB, "topics", got.TopicNames(), want.TopicNames()...)
	gotContents := contentsOf(got)
	for name, contents := range contentsOf(want) {
		testkit.WantEqual(got.TB, name+" is the same", reflect.DeepEqual(gotContents[name], contents), true)
	}
}
