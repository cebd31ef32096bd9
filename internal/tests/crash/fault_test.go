package crash_test

// Every write, sync and store step of a fixed workload fails in turn.

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/brock/brock"
	storage "github.com/brock/brock/internal/store"
	"github.com/brock/brock/internal/testkit"
)

var outages = []outage{failsOnce, keepsFailing, powerCut}

// fixedWorkload makes every kind of commit, some of them while a checkpoint is under way.
var fixedWorkload = []func(*world){
	(*world).createTopics, (*world).publishJobs, (*world).publishJobs,
	func(w *world) { w.consumeAs("s", brock.Shared, brock.Earliest, func(i int) int { return i % 5 }) },
	(*world).publishPages, (*world).redrive, (*world).compact, (*world).reap, (*world).seek, (*world).publishJobs,
}

// atEveryCall runs a test for N = 1, 2, ... until it reports that there was no Nth call to fail.
// Under -short it takes every thirteenth N.
func atEveryCall(t *testing.T, noSync bool, test func(w *world, n int) (struck bool)) {
	t.Helper()
	t.Parallel()
	stride, runs := testkit.Size(1, 13), 0
	for struck := true; struck && !t.Failed(); runs++ {
		n := 1 + runs*stride
		inWorld(t, 1, noSync, func(w *world) {
			w.note("failing call %d", n)
			struck = test(w, n)
		})
	}
	t.Logf("%d fault points", runs-1)
	if runs == 1 && !t.Failed() {
		t.Error("no call was made to fail")
	}
}

// crashAndCheck ends a run that the disk may have cut short, and checks what a reopen finds.
func (w *world) crashAndCheck(n int) (struck bool) {
	w.random = rand.New(rand.NewPCG(uint64(n), 1)) // the same work, but another loss each time
	w.stop()
	struck = w.disk.failed()
	if w.disk.plan.outage != powerCut {
		w.settle()
	}
	w.recoverAndCompare()
	w.perform((*world).createTopics, (*world).publishJobs)
	w.stop()
	return struck
}

// The calls include those of the first Open, and of Close.
func TestFaultAtEveryCallLosesNothingConfirmed(t *testing.T) {
	t.Parallel()
	run := func(name string, noSync bool, kind func(diskCall) bool, outage outage) {
		t.Run(fmt.Sprint(name, " ", outage), func(t *testing.T) {
			atEveryCall(t, noSync, func(w *world, n int) bool {
				w.disk.arm(faultPlan{kind, n, outage})
				if w.start() {
					w.perform(fixedWorkload...)
				}
				return w.crashAndCheck(n)
			})
		})
	}
	for _, outage := range testkit.Variants(t, outages) {
		run("journal", false, journalCall, outage)
		run("store", false, storeCall, outage)
	}
	if !testing.Short() {
		run("NoSync", true, anyCall, powerCut)
	}
}

// schedulingWorkload has sorts, merges, layers of names and releases, as long as the world's hooks make those small.
var schedulingWorkload = []func(*world){
	(*world).createTopics, (*world).schedule, (*world).publishAcross,
	func(w *world) {
		w.consumeAs("s", brock.Shared, brock.Earliest, func(i int) int { return fateSnooze + i%2 })
	},
	(*world).schedule, (*world).scheduleAgain, (*world).passTheHour, (*world).unschedule, (*world).publishAsync, (*world).passTheHour,
}

func TestFaultAtEveryCallLosesAndRepeatsNoScheduledMessage(t *testing.T) {
	testkit.SkipIfShort(t, "opens a store twice for each of many faults")
	atEveryCall(t, false, func(w *world, n int) bool {
		w.Hooks.SortSchedulesAt = 4
		w.Hooks.SpillKeysAt = 6
		w.start()
		w.disk.arm(faultPlan{anyCall, n, outages[n%len(outages)]})
		w.perform(schedulingWorkload...)
		return w.crashAndCheck(n)
	})
}

func TestFaultAtEveryStepOfBypassingTheJournalLosesNothingConfirmed(t *testing.T) {
	atEveryCall(t, false, func(w *world, n int) bool {
		w.Hooks.BypassAt = 500
		w.start()
		w.disk.arm(faultPlan{storeCall, n, outages[n%len(outages)]})
		w.perform(fixedWorkload[:5]...)
		return w.crashAndCheck(n)
	})
}

// With a large state, checkpoints store only changes, and folds make the snapshots beside them.
func TestFaultAtEveryStepOfFoldingLosesNothingConfirmed(t *testing.T) {
	testkit.SkipIfShort(t, "must fail every step to be sure of striking a fold")
	foldsStruck := 0
	atEveryCall(t, false, func(w *world, n int) bool {
		w.Hooks.AlwaysFold = true
		w.disk.arm(faultPlan{storeCall, n, powerCut})
		if w.start() {
			w.perform(fixedWorkload...)
		}
		if w.disk.failed() && w.disk.struck == diskCall(storage.StepFold) {
			foldsStruck++
		}
		return w.crashAndCheck(n)
	})
	if foldsStruck == 0 {
		t.Error("no fault struck a fold")
	}
}

func TestFaultAtEveryCallOfRecoveryLosesNothingConfirmed(t *testing.T) {
	t.Parallel()
	// What the first crash leaves: chunks with no root, or a root with no witness.
	for _, step := range []storage.Step{storage.StepRoot, storage.StepWitness} {
		for _, outage := range testkit.Variants(t, outages) {
			t.Run(fmt.Sprint("crash before ", step, " then ", outage), func(t *testing.T) {
				atEveryCall(t, false, func(w *world, n int) bool {
					w.start()
					w.disk.arm(faultPlan{stepCall(step), 2, powerCut})
					w.perform(fixedWorkload...)
					w.stop()
					testkit.WantEqual(w.TB, "first crash", w.disk.struck, diskCall(step))

					w.disk.arm(faultPlan{anyCall, n, outage})
					if w.start() {
						w.disk.arm(faultPlan{})
					}
					return w.crashAndCheck(n)
				})
			})
		}
	}
}

// Merging and rewriting need more garbage than the fixed workload makes.
func TestFaultWhileReclaimingSpaceLosesNothingConfirmed(t *testing.T) {
	testkit.SkipIfShort(t, "writes 16 MiB for each fault")
	atEveryCall(t, false, func(w *world, n int) bool {
		w.start()
		w.perform(fixedWorkload...)
		big := brock.Message{Payload: make([]byte, 4<<20+1000)}
		testkit.Must(w.MustTopic("bulk").Publish(w.Ctx, big, big, big, big))
		w.pause(time.Second)
		testkit.Check(w.TB, w.DeleteTopic(w.Ctx, "bulk"))
		w.disk.arm(faultPlan{stepCall(storage.StepMerge, storage.StepRewrite), n, powerCut})
		w.reap()
		return w.crashAndCheck(n)
	})
}
