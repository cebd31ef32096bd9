package crash_test

// A world keeps a real Log and the model in step across faults, and compares them.

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/testkit"
	"github.com/brock/brock/replica"
)

type world struct {
	*testkit.Store
	random *rand.Rand
	disk   *simDisk
	trace  []string
	serial int

	// possible holds what a reopen may find, oldest first. Those before the one at
	// confirmed are still possible only under NoSync, and one after it was cut off.
	possible  []model
	confirmed int
	// inDoubt says that the Log has been opened, and has not yet been compared with those.
	inDoubt bool
	// replicator is set while the disk may be lost. Only what a Sync has confirmed is then certain.
	replicator *replica.Replicator
}

// inWorld runs a test in a bubble, on a store that has not been opened yet.
func inWorld(t *testing.T, seed uint64, noSync bool, test func(*world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &world{
			Store: &testkit.Store{TB: t, Ctx: t.Context(), Path: filepath.Join(t.TempDir(), "data"), Opts: brock.Options{
				NoSync: noSync, MaintenanceInterval: brock.Unlimited, Logger: slog.New(slog.DiscardHandler),
			}},
			random:   rand.New(rand.NewPCG(seed, 0)),
			disk:     &simDisk{stepTime: 1_300_001}, // never ends at the same instant as an operation's wait
			possible: []model{newModel()},
		}
		if seed%4 == 1 {
			w.Opts.Keys = testkit.Keys(1)
		}
		w.Hooks = w.disk.hooks(4000)
		defer func() {
			if w.Log != nil {
				_ = w.Close() // only a test that has failed leaves it open
			}
			if t.Failed() {
				t.Logf("seed %d, NoSync %t, after:\n%s", seed, noSync, strings.Join(w.trace, "\n"))
			}
		}()
		test(w)
	})
}

func (w *world) note(format string, args ...any) {
	w.trace = append(w.trace, fmt.Sprintf(format, args...))
}

func (w *world) model() model { return w.possible[w.confirmed] }

// ok reports whether a call succeeded. Only the simulated disk may make it fail.
func (w *world) ok(err error) bool {
	w.TB.Helper()
	if err != nil {
		w.note("  failed: %v", err)
		testkit.WantError(w.TB, err, errSimulated)
	}
	return err == nil
}

// commit makes the same change to the model as a call that returned err has made,
// or may have. A call that commits in stages passes each state that it can leave.
func (w *world) commit(err error, changes ...func(model)) bool {
	w.TB.Helper()
	for _, change := range changes {
		next := w.model().clone()
		change(next)
		w.possible = append(w.possible, next)
	}
	if !w.ok(err) {
		return false
	}
	w.confirmed = len(w.possible) - 1
	if !w.Opts.NoSync && w.replicator == nil {
		w.settle()
	}
	return true
}

// settle rules out the loss of anything confirmed so far.
func (w *world) settle() {
	if w.replicator != nil {
		w.note("sync the replica")
		testkit.Check(w.TB, w.replicator.Sync(w.Ctx))
	}
	w.possible, w.confirmed = w.possible[w.confirmed:], 0
}

// awaitSync makes all that has been confirmed durable, even under NoSync, and reports whether the disk let it.
func (w *world) awaitSync() bool {
	if w.Opts.NoSync {
		w.pause(time.Second)
	}
	if w.disk.failed() {
		return false
	}
	w.settle()
	return true
}

// pause lets the fake clock, and with it a checkpoint, move on.
func (w *world) pause(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// start opens the Log, and reports whether the disk let it.
func (w *world) start() bool {
	w.TB.Helper()
	w.note("open")
	log, err := testkit.OpenWithHooks(w.Path, w.Opts, w.Hooks)
	w.Log = log
	w.inDoubt = len(w.possible) > 1 || w.model().hasSchedules()
	// Schedules are released and sorted from the moment that Open returns, so a failure may be theirs.
	if err == nil && w.disk.failed() && !slices.ContainsFunc(w.possible, model.hasSchedules) {
		w.TB.Fatalf("Open hid a failed %s", w.disk.struck)
	}
	return w.ok(err)
}

// stop closes the Log. If the disk has failed, it checks that the Log said so and left the disk alone.
func (w *world) stop() {
	w.TB.Helper()
	if w.Log != nil {
		w.pause(0)
		if w.disk.failed() {
			w.checkStopped()
		}
		w.note("close")
		err := w.Close()
		w.Log = nil
		if w.ok(err) == w.disk.failed() {
			w.TB.Fatalf("Close returned %v, and the call that failed is %q", err, w.disk.struck)
		}
	}
	if len(w.disk.retried) > 0 {
		w.TB.Fatalf("after a failed %s came %q", w.disk.struck, w.disk.retried)
	}
	if w.disk.failed() && w.disk.plan.outage == powerCut {
		w.note("power cut at a %s", w.disk.struck)
		testkit.Check(w.TB, w.disk.losePower(w.random))
	} else if !w.disk.failed() {
		w.settle()
	}
}

func (w *world) checkStopped() {
	w.TB.Helper()
	testkit.WantError(w.TB, w.Stats().Err, errSimulated)
	testkit.WantError(w.TB, testkit.ErrorOf(w.ConfigureTopic(w.Ctx, "late", brock.TopicConfig{})), errSimulated)
	testkit.WantError(w.TB, testkit.ErrorOf(w.Reap(w.Ctx)), errSimulated)
	for name, parts := range w.model().topics {
		topic, err := w.LookupTopic(w.Ctx, name)
		if !w.ok(err) {
			continue
		}
		testkit.WantError(w.TB, testkit.ErrorOf(topic.Publish(w.Ctx, brock.Message{})), errSimulated)
		for r, err := range topic.Read(w.Ctx, brock.ReadOptions{}) {
			if w.ok(err) && !w.inDoubt && r.ID.Seq > parts[r.ID.Partition].head() {
				w.TB.Fatalf("%v of %s can be read, though its commit failed", r.ID, name)
			}
		}
	}
}

// recoverAndCompare opens the Log on a healthy disk, and goes on from the state that it holds.
func (w *world) recoverAndCompare() {
	w.TB.Helper()
	w.disk.arm(faultPlan{})
	w.start()
	w.pause(releaseTime)
	w.compare()
	w.awaitSync()
}

// compare fails the test unless the Log is in one of the possible states, and has released what is due in that.
func (w *world) compare() {
	w.TB.Helper()
	got := w.observe()
	for _, m := range slices.Backward(w.possible) {
		m = m.clone()
		m.release(modelTopics...)
		if got.same(m.facts()) {
			w.possible, w.confirmed, w.inDoubt = []model{m}, 0, false
			return
		}
	}
	last := w.model().clone()
	last.release(modelTopics...)
	want := last.facts()
	w.TB.Fatalf("the Log is in none of the %d possible states. Against the last confirmed one, it lacks\n%s\nand has\n%s",
		len(w.possible), strings.Join(want.without(got), "\n"), strings.Join(got.without(want), "\n"))
}

func (w *world) observe() (f facts) {
	w.TB.Helper()
	for _, name := range modelTopics {
		topic, err := w.LookupTopic(w.Ctx, name)
		if errors.Is(err, brock.ErrNotFound) {
			continue
		}
		testkit.Check(w.TB, err)
		stats := topic.Stats()
		f.addTopic(name, stats.Heads, stats.Horizons, stats.Trimmed.Acked+stats.Trimmed.Compacted)
		f.addScheduled(name, stats.Scheduled, testkit.Collect(w.TB, topic.Scheduled(w.Ctx)))
		f.addRead(name, false, testkit.Collect(w.TB, topic.Read(w.Ctx, brock.ReadOptions{})))
		if name == pagesTopic {
			f.addRead(name, true, testkit.Collect(w.TB, topic.Read(w.Ctx, brock.ReadOptions{Compacted: true})))
		}
		for _, s := range stats.Subscriptions {
			f.addSub(s.Name, s.Backlog, s.DeadLettered, int64(w.MustTopic(s.Config.DeadLetter.Topic).Stats().Heads[0]))
			for _, letter := range testkit.Collect(w.TB, topic.DeadLetters(w.Ctx, s.Name)) {
				f.addLetter(s.Name, letter.ID.Seq, brock.Record{Message: letter.Message, ID: letter.OriginID}, letter.Attempts)
			}
			f.addFlow(s.Name, s.Paused, s.Snoozed)
			for _, d := range w.readyIn(topic, s) {
				f.addRecord("unacked by "+s.Name, d.Record, d.Attempt)
			}
		}
	}
	return f
}

// readyIn returns all that a subscription has to deliver, and lifts its pause for as long as that takes.
func (w *world) readyIn(topic *brock.Topic, s brock.SubscriptionStats) []*brock.Delivery {
	sub := w.MustSubscribe(modelSubscription(s.Name, brock.Shared, brock.Latest))
	defer func() { testkit.Check(w.TB, sub.Close()) }()
	if s.Paused {
		testkit.WantList(w.TB, "deliveries during a pause", testkit.Must(w.receive(sub, 1)))
		testkit.Check(w.TB, topic.Resume(w.Ctx, s.Name))
		defer func() { testkit.Check(w.TB, topic.Pause(w.Ctx, s.Name)) }()
	}
	return testkit.Must(w.receive(sub, 10_000))
}

func modelSubscription(name string, mode brock.Mode, start brock.Start) brock.SubscriptionConfig {
	return brock.SubscriptionConfig{
		Topic: jobsTopic, Name: name, Mode: mode, Start: start,
		Retry: brock.Retry{MaxAttempts: modelMaxAttempts, Backoff: time.Microsecond},
	}
}

// receive waits out any backoff, and takes what is ready then.
func (w *world) receive(sub *brock.Subscription, limit int) ([]*brock.Delivery, error) {
	w.pause(2 * time.Millisecond) // a stored delay and its end are each rounded up to a millisecond
	ctx, cancel := context.WithTimeout(w.Ctx, 10*time.Microsecond)
	defer cancel()
	ds, err := sub.ReceiveBatch(ctx, limit)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, nil
	}
	return ds, err
}
