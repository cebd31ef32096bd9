package brock_test

// What happens while a sync is under way, or has yet to start.

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/brock/brock"
	storage "github.com/brock/brock/internal/store"
)

func TestNobodySeesAMessageBeforeItsSync(t *testing.T) {
	t.Parallel()
	for name, plan := range map[string]faultPlan{"sync succeeds": {}, "sync fails": {journalCall, 2, failsOnce}} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 1, false, func(w *world) {
				w.disk.syncTime = time.Second
				w.start()
				topic := must(w.ConfigureTopic(w.ctx, "orders", brock.TopicConfig{Retention: brock.Retention{KeepAckedFor: brock.Unlimited}}))
				table := must(topic.Table(w.ctx))
				run := w.startRun(w.subscribe(billingConfig(brock.Shared)), alwaysAck)
				wantSeen := func(when string, n int) {
					w.pause(0)
					wantEqual(w.tb, when+": Run, Table, Read and Peek",
						[]int{len(run.seen()), table.Len(), len(collect(w.tb, topic.Read(w.ctx, brock.ReadOptions{}))), len(must(topic.Peek(w.ctx, 5)))},
						[]int{n, n, n, n})
				}

				w.pause(2 * time.Second) // for what starting a Run writes
				w.disk.arm(plan)
				published := inBackground(func() error {
					return errorOf(topic.Publish(w.ctx, brock.Message{Key: "k", Payload: []byte("v")}))
				})
				wantSeen("during the sync", 0)
				wantEqual(w.tb, "publishes confirmed during the sync", len(published), 0)
				if plan.kind == nil {
					check(w.tb, <-published)
					wantSeen("after the sync", 1)
					check(w.tb, run.stop())
				} else {
					wantError(w.tb, <-published, errSimulated)
					wantError(w.tb, <-run.done, errSimulated)
					wantSeen("after the failure", 0)
					wantEqual(w.tb, "call that failed", w.disk.struck, journalSync)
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
		for nth := 1; nth <= 3; nth++ {
			t.Run(fmt.Sprint(step, " ", nth), func(t *testing.T) {
				t.Parallel()
				inWorld(t, uint64(nth), false, func(w *world) {
					w.disk.syncTime = time.Millisecond
					w.start()
					sub := w.subscribe(trafficSubscription)
					topic := w.topic("t")
					w.disk.arm(faultPlan{stepCall(step), nth, powerCut})
					confirmed := w.trafficUntilFailure(topic, sub)
					w.stop()
					w.disk.arm(faultPlan{})
					w.start()
					checkTraffic(w.store, confirmed)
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
	publish := func() error { return publishTraffic(w.ctx, topic, report) }
	ack := func() error { return ackTraffic(w.ctx, sub, report) }
	var ends []<-chan error
	for _, work := range []func() error{ack, publish, publish, publish} {
		ends = append(ends, inBackground(work))
	}
	for _, end := range ends {
		wantError(w.tb, <-end, errSimulated)
	}
	return confirmed
}

func TestNoSyncSyncsWithinASecond(t *testing.T) {
	t.Parallel()
	// A steady stream of commits must not put the sync off.
	for name, later := range map[string]int{"idle": 0, "busy": 9} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 1, true, func(w *world) {
				w.hooks.CheckpointAt = 1 << 30
				w.start()
				for round := range 3 {
					w.publish("orders", "early")
					written := time.Now()
					w.disk.arm(faultPlan{func(c diskCall) bool { return c == journalSync }, 1000, failsOnce})
					for range later {
						w.pause(100 * time.Millisecond)
						w.publish("orders", "later")
					}
					w.pause(time.Until(written.Add(time.Second)))
					if syncs := 1000 - w.disk.plan.nth; syncs < 1 || syncs > 3 {
						w.tb.Errorf("round %d: %d syncs in the second after a publish", round, syncs)
					}
				}
				w.stop()
			})
		})
	}
}
