package crash_test

// What happens while a sync is under way, or has yet to start.

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/brock/brock"
	storage "github.com/brock/brock/internal/store"
	"github.com/brock/brock/internal/testkit"
)

func TestNobodySeesAMessageBeforeItsSync(t *testing.T) {
	t.Parallel()
	for name, plan := range map[string]faultPlan{"sync succeeds": {}, "sync fails": {journalCall, 2, failsOnce}} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 1, false, func(w *world) {
				w.disk.syncTime = time.Second
				w.start()
				topic := testkit.Must(w.ConfigureTopic(w.Ctx, "orders", brock.TopicConfig{Retention: brock.Retention{KeepAckedFor: brock.Unlimited}}))
				table := testkit.Must(topic.Table(w.Ctx))
				run := w.StartRun(w.MustSubscribe(testkit.BillingConfig(brock.Shared)), testkit.AlwaysAck)
				wantSeen := func(when string, n int) {
					w.pause(0)
					testkit.WantEqual(w.TB, when+": Run, Table, Read and Peek",
						[]int{len(run.Seen()), table.Len(), len(testkit.Collect(w.TB, topic.Read(w.Ctx, brock.ReadOptions{}))), len(testkit.Must(topic.Peek(w.Ctx, 5)))},
						[]int{n, n, n, n})
				}

				w.pause(2 * time.Second) // for what starting a Run writes
				w.disk.arm(plan)
				published := testkit.InBackground(func() error {
					return testkit.ErrorOf(topic.Publish(w.Ctx, brock.Message{Key: "k", Payload: []byte("v")}))
				})
				wantSeen("during the sync", 0)
				testkit.WantEqual(w.TB, "publishes confirmed during the sync", len(published), 0)
				if plan.kind == nil {
					testkit.Check(w.TB, <-published)
					wantSeen("after the sync", 1)
					testkit.Check(w.TB, run.Stop())
				} else {
					testkit.WantError(w.TB, <-published, errSimulated)
					testkit.WantError(w.TB, <-run.Done, errSimulated)
					wantSeen("after the failure", 0)
					testkit.WantEqual(w.TB, "call that failed", w.disk.struck, journalSync)
				}
				w.stop()
			})
		})
	}
}

// The state runs ahead of the journal by the open frame, and a checkpoint must not.
func TestPowerCutAtEachCheckpointStageWithCommitsInFlight(t *testing.T) {
	t.Parallel()
	for _, step := range []storage.Step{storage.StepData, storage.StepRoot, storage.StepWitness, storage.StepDelete} {
		for nth := 1; nth <= testkit.Size(3, 1); nth++ {
			t.Run(fmt.Sprint(step, " ", nth), func(t *testing.T) {
				t.Parallel()
				inWorld(t, uint64(nth), false, func(w *world) {
					w.disk.syncTime = time.Millisecond
					w.start()
					sub := w.MustSubscribe(trafficSubscription)
					topic := w.MustTopic("t")
					w.disk.arm(faultPlan{stepCall(step), nth, powerCut})
					confirmed := w.trafficUntilFailure(topic, sub)
					w.stop()
					w.disk.arm(faultPlan{})
					w.start()
					checkTraffic(w.Store, confirmed)
					w.stop()
				})
			})
		}
	}
}

// trafficUntilFailure has publishers and a consumer overlap, and returns what was confirmed to them.
func (w *world) trafficUntilFailure(topic *brock.Topic, sub *brock.Subscription) (confirmed []string) {
	var mu sync.Mutex
	report := func(words ...any) {
		mu.Lock()
		defer mu.Unlock()
		confirmed = append(confirmed, fmt.Sprintln(words...))
	}
	publish := func() error { return publishTraffic(w.Ctx, topic, report) }
	ack := func() error { return ackTraffic(w.Ctx, sub, report) }
	var ends []<-chan error
	for _, work := range []func() error{ack, publish, publish, publish} {
		ends = append(ends, testkit.InBackground(work))
	}
	for _, end := range ends {
		testkit.WantError(w.TB, <-end, errSimulated)
	}
	return confirmed
}

func TestNoSyncSyncsWithinASecond(t *testing.T) {
	t.Parallel()
	// A steady stream of commits must not put the sync off.
	for name, later := range map[string]int{"idle": 0, "busy": 9} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 1, true, func(w *world) {
				w.Hooks.CheckpointAt = 1 << 30
				w.start()
				for round := range 3 {
					w.Publish("orders", "early")
					written := time.Now()
					w.disk.arm(faultPlan{func(c diskCall) bool { return c == journalSync }, 1000, failsOnce})
					for range later {
						w.pause(100 * time.Millisecond)
						w.Publish("orders", "later")
					}
					w.pause(time.Until(written.Add(time.Second)))
					if syncs := 1000 - w.disk.plan.nth; syncs < 1 || syncs > 3 {
						w.TB.Errorf("round %d: %d syncs in the second after a publish", round, syncs)
					}
				}
				w.stop()
			})
		})
	}
}

// The call works out the cron's first turn, and then waits for a slow sort until that turn has fired.
func TestACronThatIsPublishedAgainAcrossItsTurnFiresItOnce(t *testing.T) {
	t.Parallel()
	inWorld(t, 1, false, func(w *world) {
		w.Hooks.SortSchedulesAt = 1
		w.disk.stepTime = time.Minute
		w.start()
		topic := w.MustTopic("orders")
		hourly := brock.Message{Schedule: &brock.Schedule{Name: "report", Cron: "@hourly"}}
		testkit.Must(topic.Publish(w.Ctx, hourly))
		turn := hourFromNow(1)
		w.pause(time.Until(turn) - time.Second)

		distant := brock.Message{Schedule: &brock.Schedule{At: hourFromNow(100)}}
		testkit.Must(topic.Publish(w.Ctx, slices.Repeat([]brock.Message{distant}, 10)...))
		testkit.Must(topic.Publish(w.Ctx, hourly))
		if !time.Now().After(turn) {
			w.TB.Fatal("the call did not wait")
		}
		w.pause(time.Minute)
		testkit.WantEqual(w.TB, "turns", len(w.RecordsOf("orders")), 1)
		w.stop()
	})
}

// A list is read in parts, and between them its messages move from the inbox to a run, and from there to another.
func TestAListHasEachMessageOnceWhileTheyAreSortedAndMerged(t *testing.T) {
	testkit.SkipIfShort(t, "needs more messages than a list reads at once")
	testkit.ByHand(t, func(t testkit.Bubble, s *testkit.Store) {
		s.Hooks.SortSchedulesAt = 2000
		s.Reopen()
		topic := s.MustTopic("orders")
		const count = 5000
		schedule := func(prefix string) (names []string) {
			var msgs []brock.Message
			for _, i := range rand.New(rand.NewPCG(1, 4)).Perm(count) {
				names = append(names, fmt.Sprint(prefix, i))
				due := hourFromNow(1).Add(time.Duration(i) * time.Second)
				msgs = append(msgs, brock.Message{Schedule: &brock.Schedule{Name: names[len(names)-1], At: due}})
			}
			testkit.Must(topic.Publish(s.Ctx, msgs...))
			synctest.Wait()
			return names
		}
		schedule("kept ")

		listed := 0
		for m, err := range topic.Scheduled(s.Ctx) {
			testkit.Check(t, err)
			if m.Schedule.Name != fmt.Sprint("kept ", listed) {
				t.Fatalf("message %d is %s", listed, m.Schedule.Name)
			}
			if listed%1500 == 0 {
				// Once most of what the runs hold has ended, they are merged.
				testkit.Must(topic.Unschedule(s.Ctx, slices.Concat(schedule("one "), schedule("other "))...))
				synctest.Wait()
			}
			listed++
		}
		testkit.WantEqual(t, "messages listed", listed, count)
		s.WantWarnings()
	})
}
