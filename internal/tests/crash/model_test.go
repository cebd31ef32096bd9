package crash_test

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/brock/brock/internal/testkit"
)

var (
	seeds         = flag.Int("seeds", 40, "how many seeds the model test runs")
	reapsPerScrub = flag.Int("reaps-per-scrub", 40, "how rare scrubs are in the model test")
	firstSeed     = flag.Uint64("first-seed", 1, "the model test's first seed")
)

// modelMix lists each operation as often as it is likely.
var modelMix = []func(*world){
	(*world).publishJobs, (*world).publishJobs, (*world).publishJobs, (*world).publishPages, (*world).publishPages,
	(*world).consume, (*world).consume, (*world).consume, (*world).consume, (*world).consume,
	(*world).redrive, (*world).redrive, (*world).discard, (*world).seek, (*world).compact, (*world).reap, (*world).idle,
	(*world).schedule, (*world).schedule, (*world).schedule, (*world).scheduleAgain, (*world).unschedule, (*world).passTheHour,
	(*world).publishAcross, (*world).publishAsync, (*world).pauseOrResume, (*world).seekWhilePaused,
}

// To repeat a failure: go test ./internal/tests/crash -run TestModel -seeds 1 -first-seed N.
func TestModelAgreesWithLogAcrossCrashes(t *testing.T) {
	t.Parallel()
	count := uint64(testkit.FlagSize("seeds", *seeds, 2))
	for seed := *firstSeed; seed < *firstSeed+count; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			inWorld(t, seed, seed%3 == 0, func(w *world) {
				w.Hooks.CheckpointAt = []int{1, 2000, 10_000, 1 << 20}[w.random.IntN(4)]
				w.Hooks.BypassAt = []int{0, 1, 0, 300, 0}[seed%5]
				w.Hooks.AlwaysFold = seed%4 == 1
				w.Hooks.SpillKeysAt = int(seed / 3 % 3) // zero leaves them all in memory
				w.Hooks.SortSchedulesAt = []int{0, 1, 3, 8}[w.random.IntN(4)]
				w.start()
				if w.random.IntN(2) == 0 {
					w.addBallast()
				}
				backupIn := w.random.IntN(3)
				for life := range 3 {
					w.liveOneLife(life == backupIn)
					w.recoverAndCompare()
				}
				w.stop()
			})
		})
	}
}

// liveOneLife works on an open Log until a crash or a Close. Sometimes the next Open crashes too.
func (w *world) liveOneLife(backsUp bool) {
	plan := faultPlan{anyCall, 1 + w.random.IntN(300), powerCut}
	switch w.random.IntN(6) {
	case 0:
		plan = faultPlan{}
	case 1:
		plan.kind, plan.nth = storeCall, 1+w.random.IntN(60)
	case 2:
		plan.outage = failsOnce // leaves unsynced writes for the next Open, as a killed process does
	}
	w.disk.arm(plan)
	w.perform((*world).createTopics)
	for step := range 60 {
		w.perform(modelMix[w.random.IntN(len(modelMix))])
		if backsUp && step == 10 {
			w.perform((*world).backUp)
		}
	}
	if !w.disk.failed() && plan.kind != nil {
		plan.nth = 1 + w.random.IntN(4)
		w.disk.arm(plan)
	}
	w.stop()

	if w.random.IntN(3) == 0 {
		reopening := hourFromNow(1 + w.random.IntN(4)).Add(time.Second)
		w.note("stay closed until %v", reopening.UTC())
		w.pause(time.Until(reopening))
	}
	if w.random.IntN(4) == 0 {
		w.disk.arm(faultPlan{anyCall, 1 + w.random.IntN(7), powerCut})
		w.start()
		w.stop()
	} else if plan.outage == failsOnce {
		w.settle()
	}
}
