package work

// These steps put each handler through the procedure that package blame describes.

import (
	"time"

	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/dispatch"
)

// enter reports whether a delivery's handler may be called, which Pass.Leave must then follow. It may let go of the lock.
func (s *seat) enter(tx *commit.Tx, d *dispatch.Delivery) bool {
	lease := d.Lease(tx)
	if s.pass.TryEnter(tx, lease.Pos) {
		return true
	}

	// It may have to wait, and its timeout must not start before its handler does.
	d.StopTimeout(tx)
	if s.convict(tx, d) || !s.pass.Enter(s.run.Taking, tx) {
		return false
	}
	if !lease.Live() || !s.mayStart(tx) {
		s.pass.Leave(tx)
		return false
	}
	d.RestartTimeout(tx, time.Now())
	return true
}

// convict dead-letters a suspect if it is guilty, and reports whether it is. It may let go of the lock.
func (s *seat) convict(tx *commit.Tx, d *dispatch.Delivery) bool {
	failure, strikes, guilty := s.pass.Verdict(tx, d.Attempt()-1)
	if !guilty || !s.run.admit(tx, len(d.Lease(tx).Record.Body)) {
		return guilty
	}
	d.Lease(tx).Attempt += strikes
	d.FailUntried(tx, failure)
	// The evidence stays until the letter is durable, or another crash would start the search again.
	tx.Sync()
	if !d.AwaitsAck(tx) {
		s.pass.Dismiss(tx)
	}
	return true
}
