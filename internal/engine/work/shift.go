package work

import (
	"log/slog"

	"github.com/brock/brock/internal/attempt"
	"github.com/brock/brock/internal/engine/blame"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/dispatch"
	"github.com/brock/brock/internal/runner"
)

// A shift is what the two kinds of worker share: one goroutine's place in a run.
type shift struct {
	run  *run
	pass *blame.Pass

	// handling is the messages that are with the handler. Only the worker changes it, under the lock.
	handling []*dispatch.Delivery
	emitted  emitted // by the last handler
}

// mayStart reports whether a handler may be called with messages that have been taken.
func (s *shift) mayStart(tx *commit.Tx) bool {
	return !s.run.Stopping() && !s.run.consumer.Paused(tx)
}

// extend starts the ack timeout of the running handler again, if ctx is still that handler's.
func (s *shift) extend(ctx *attempt.Context) error {
	tx := s.run.pool.db.Lock()
	defer tx.Unlock()
	// This fails once the handler has returned, so handling cannot be a later handler's.
	if err := ctx.Extend(); err != nil {
		return err
	}
	extended := attempt.ErrEnded
	for _, d := range s.handling {
		if d.CheckExtendable(tx) == nil {
			d.ExtendTimeout(tx)
			extended = nil
		}
	}
	return extended
}

// leave follows a handler's return.
func (s *shift) leave(tx *commit.Tx, result runner.Result) {
	if result.Panic != "" {
		id := s.handling[0].ID()
		tx.Note(slog.LevelError, "brock: a handler panicked", "topic", s.run.sub.Topic.Name, "subscription", s.run.sub.Name,
			"partition", id.Partition, "seq", id.Seq, "cause", result.Panic)
	}
	clear(s.handling)
	s.handling = s.handling[:0]
	s.pass.Leave(tx)
}

// fail may let go of the lock.
func (s *shift) fail(tx *commit.Tx, d *dispatch.Delivery, f attempt.Failure) {
	if s.run.admit(tx, d.FailureBytes(tx, f)) {
		d.Fail(tx, f)
	}
}

// storeEmitted acks the messages in s.emitted with what they emitted, or fails them if that can never be stored. It may let go of the lock.
func (s *shift) storeEmitted(tx *commit.Tx) {
	if err := s.emitted.store(tx, s.run); err != nil {
		for _, h := range s.emitted.acks {
			s.fail(tx, h.Delivery, attempt.Hopeless(err))
		}
	}
}
