package commit

import (
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
)

// In a burst, a scheduled message soon moves from its inbox to a sorted run. If it does so before
// its checkpoint, the store takes it once and not twice. So checkpoints wait for sorts, as far as back-pressure allows.

// An inboxTally is what the checkpointer knows of the inboxes of timetables.
type inboxTally struct {
	pending int  // their part of the pending bytes
	sorting bool // a sort is under way, and began with allowance to spare
}

func (t *inboxTally) count(add *state.Append) {
	t.pending += int(add.Bytes) + record.Overhead*len(add.Bodies)
}

// hasEnough reports whether enough is pending for a checkpoint.
func (c *checkpointer) hasEnough() bool {
	return c.pending-c.inboxes.pending >= c.threshold || c.isAtAllowance() && !c.inboxes.sorting
}

// isAtAllowance scales the allowance with the threshold, which tests lower.
func (c *checkpointer) isAtAllowance() bool {
	return int64(c.pending)*defaultCheckpointAt >= int64(c.threshold)*sharedAllowance
}

// BeginSort puts off the checkpoints that only scheduled messages make due, until EndSort.
// Until then the caller must wait neither for admission nor for a checkpoint. One sort runs at a time.
func (tx *Tx) BeginSort() { tx.checkpoints.inboxes.sorting = !tx.checkpoints.isAtAllowance() }

// EndSort follows BeginSort.
func (tx *Tx) EndSort() {
	tx.checkpoints.inboxes.sorting = false
	tx.pipeline.wake()
}
