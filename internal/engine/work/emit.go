package work

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/dispatch"
	"github.com/brock/brock/internal/engine/ingest"
	"github.com/brock/brock/internal/fault"
)

// successes is the messages that one call of a handler has finished and what they emitted, on their way to being stored together.
type successes struct {
	acks    []dispatch.Handled
	outputs ingest.Outputs
	err     error // from staging
}

func (s *successes) none() bool { return len(s.acks) == 0 }

func (s *successes) add(d *dispatch.Delivery, emissions []ingest.Emission) {
	s.acks = append(s.acks, dispatch.Handled{Delivery: d, Emissions: emissions})
}

func (s *successes) reset() {
	if !s.none() || !s.outputs.Empty() {
		s.outputs.Free()
		clear(s.acks)
		*s = successes{acks: s.acks[:0]}
	}
}

// stage encodes the emissions, anew if it has before. It is called without the lock.
func (s *successes) stage(r *run) {
	s.outputs.Free()
	s.outputs, s.err = r.pool.intake.Stage(r.Handling, r.sub.Topic, dispatch.EmissionsOf(s.acks))
}

// dropDone leaves out the messages that another attempt has acked, and reports whether that has changed the emissions.
func (s *successes) dropDone(tx *commit.Tx) (changed bool) {
	s.acks = slices.DeleteFunc(s.acks, func(h dispatch.Handled) bool {
		done := !h.Delivery.AwaitsAck(tx)
		changed = changed || done && len(h.Emissions) > 0
		return done
	})
	return changed
}

// store writes the outputs with the acks. While a target has no room it lets go of the lock and
// waits, so that the handler need not be called again. It returns an error only if they can
// never be stored. If the run stops first, it leaves the messages unacked.
func (s *successes) store(tx *commit.Tx, r *run) error {
	for _, h := range s.acks {
		h.Delivery.StopTimeout(tx) // the handler has done its part
	}
	blocked := len(s.acks)
	r.consumer.CountBlocked(tx, blocked)
	defer r.consumer.CountBlocked(tx, -blocked)
	// Acks alone need no admission, so they go on through a full disk.
	for s.outputs.Empty() && !tx.Closed() || r.admit(tx, s.outputs.Bytes()) {
		now := time.Now()
		stopping := r.Stopping()
		err := ingest.ErrStale
		if !s.dropDone(tx) {
			err = s.check(tx, now)
		}
		switch {
		case err == nil:
			s.write(tx, now)
			return nil
		case errors.Is(err, ingest.ErrStale):
			tx.Unlocked(func() { s.stage(r) })
		case errors.Is(err, ingest.ErrTargetUnreadable):
			r.abort(tx, err) // as for a message that cannot be read, and these stay unacked
			return nil
		case !ingest.WorthWaiting(err):
			return err
		case stopping && !s.mayFinishInDrain(tx, r):
			return nil
		default:
			r.consumer.WarnBlocked(tx, err, now)
			for _, h := range s.acks {
				h.Delivery.Revive(tx) // if the handler was late, its message is kept from being retried meanwhile
			}
			s.awaitRoom(tx, r, stopping)
		}
	}
	return nil
}

// write writes the outputs and the acks in one hold of the lock, so a crash keeps both or neither.
func (s *successes) write(tx *commit.Tx, now time.Time) {
	s.outputs.Write(tx, now)
	for _, h := range s.acks {
		h.Delivery.Ack(tx, now)
	}
	if !s.outputs.Empty() {
		tx.Hurry()
	}
}

// check says why the outputs cannot be written now, if so.
func (s *successes) check(tx *commit.Tx, now time.Time) error {
	if s.err != nil && !s.diskFull() {
		return s.err
	}
	if err := s.outputs.Check(tx, now); err != nil {
		return err
	}
	return s.err
}

func (s *successes) diskFull() bool { return errors.Is(s.err, fault.ErrDiskFull) }

// mayFinishInDrain reports whether a run that is stopping should still wait for
// room. It does only within its drain, and only for a target that is being worked on.
func (s *successes) mayFinishInDrain(tx *commit.Tx, r *run) bool {
	if r.Handling.Err() != nil {
		return false
	}
	for target := range s.outputs.Targets(tx) {
		if r.pool.dispatcher.BeingConsumed(tx, target) {
			return true
		}
	}
	return false
}

// awaitRoom lets go of the lock until there may be room, or the run moves on to its drain or past it.
func (s *successes) awaitRoom(tx *commit.Tx, r *run, stopping bool) {
	ctx := r.Taking
	if stopping {
		ctx = r.Handling
	}
	if !s.diskFull() {
		r.pool.intake.AwaitRoom(ctx, tx)
		return
	}
	// Nothing announces free space, and it is staging that looks at the disk.
	ctx, cancel := context.WithTimeout(ctx, commit.SpaceRetry)
	defer cancel()
	r.pool.intake.AwaitRoom(ctx, tx)
	tx.Unlocked(func() { s.stage(r) })
}
