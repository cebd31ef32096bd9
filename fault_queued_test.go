package brock_test

import (
	"testing"
	"time"

	storage "github.com/brock/brock/internal/store"
)

// After a failed write the store's next sync may report a success that is false.
func TestQueuedCheckpointIsNotStoredAfterTheStoreFails(t *testing.T) {
	t.Parallel()
	inWorld(t, 1, false, func(w *world) {
		w.hooks.CheckpointAt = 1
		w.start()
		w.perform((*world).createTopics, (*world).publishPages)
		w.pause(time.Second)
		w.disk.arm(faultPlan{stepCall(storage.StepPut), 1, failsOnce})
		compacted := inBackground(func() error { return errorOf(w.topic(pagesTopic).Compact(w.ctx)) })
		w.publishJobs() // cuts a checkpoint, which waits behind the put
		wantError(w.tb, <-compacted, errSimulated)
		w.pause(time.Second)
		wantList(w.tb, "store steps after the failure", w.disk.retried)
		w.stop()
	})
}
