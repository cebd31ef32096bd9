package crash_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/brock/brock/internal/testkit"
	"github.com/brock/brock/replica"
)

// Each life ends with the loss of the disk. The restored store must be in a state that the
// model has had since the last Sync, and the next life goes on from that.
func TestModelAgreesWithAReplicaAcrossLostDisks(t *testing.T) {
	t.Parallel()
	count := uint64(testkit.FlagSize("seeds", *seeds, 2)+1) / 2
	for seed := *firstSeed; seed < *firstSeed+count; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			inWorld(t, seed, seed%3 == 0, func(w *world) {
				w.Hooks.CheckpointAt = []int{1, 2000, 1 << 20}[w.random.IntN(3)]
				w.Hooks.BypassAt = []int{0, 1, 0, 300, 0}[seed%5]
				w.Hooks.AlwaysFold = seed%4 == 1
				w.Hooks.SpillKeysAt = int(seed / 3 % 3)
				w.Hooks.SortSchedulesAt = []int{0, 1, 3, 8}[w.random.IntN(4)]
				target := testkit.NewMemoryTarget()
				w.start()
				for range 3 {
					target = w.liveReplicated(target)
					w.Path = filepath.Join(w.TB.TempDir(), "data")
					report := testkit.Must(replica.Restore(w.Ctx, target, w.Path, replica.RestoreOptions{Keys: w.Opts.Keys, IfMissing: true}))
					w.note("restored: %+v", report)
					w.recoverAndCompare()
				}
				w.stop()
			})
		})
	}
}

// liveReplicated works on the Log, closes it, and returns the target as it was at a moment before that.
func (w *world) liveReplicated(target *testkit.MemoryTarget) (survivor *testkit.MemoryTarget) {
	cfg := replica.Config{To: target, Interval: 3 * time.Millisecond, Keep: []time.Duration{0, 20 * time.Minute}[w.random.IntN(2)], QueueBytes: []int64{0, 8000}[w.random.IntN(2)]}
	w.replicator = testkit.Must(replica.New(w.Ctx, w.Log, cfg))
	var background sync.WaitGroup
	target.SetUpload(unreliable(w.random.Uint64(), &background))
	ctx, stop := context.WithCancel(w.Ctx)
	defer background.Wait()
	defer stop()
	replicator := w.replicator
	background.Go(func() { _ = replicator.Run(ctx) }) // it ends short, and Sync would give any other error

	w.settle() // the state that the life starts with may be in no replica yet
	w.perform((*world).createTopics)
	for range 20 + w.random.IntN(40) {
		w.perform(modelMix[w.random.IntN(len(modelMix))])
		if w.random.IntN(15) == 0 {
			w.settle()
		}
	}
	survivor = target.Clone()
	testkit.Check(w.TB, replica.Verify(w.Ctx, survivor, w.Opts.Keys))
	testkit.Check(w.TB, w.Close())
	w.Log, w.replicator = nil, nil
	return survivor
}

// unreliable makes uploads that fail, are slow, get through without a reply, or arrive long after they have failed.
func unreliable(seed uint64, late *sync.WaitGroup) testkit.Upload {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(seed, 1))
	return func(_ context.Context, _ string, store func() error) error {
		mu.Lock()
		fate, delay := random.IntN(16), time.Duration(random.IntN(300_000))*time.Microsecond
		mu.Unlock()
		switch fate {
		case 0:
			return testkit.ErrOutage
		case 1:
			_ = store() // the reply is lost
			return testkit.ErrOutage
		case 2:
			late.Go(func() {
				time.Sleep(delay)
				_ = store() // nobody is listening
			})
			return testkit.ErrOutage
		case 3:
			time.Sleep(delay)
		}
		return store()
	}
}
