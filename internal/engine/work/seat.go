package work

import (
	"log/slog"

	"github.com/brock/brock/internal/attempt"
	"github.com/brock/brock/internal/engine/blame"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/dispatch"
	"github.com/brock/brock/internal/runner"
	"github.com/brock/brock/internal/timing"
)

// A seat is what the two kinds of worker share: one goroutine's place in a run.
type seat struct {
	run  *run
	pass *blame.Pass

	// The messages that are with the handler are in one of these. Only the worker changes them, under the lock.
	handling []*dispatch.Delivery
	bundle   *dispatch.Bundle

	successes successes // of the last call
	pace      pace
	spare     dispatch.SpareList
	timings   timing.Histogram // of the calls since the last trip through the lock
}

// request returns a request for a message, or for a bundle of up to that many.
func (s *seat) request(tx *commit.Tx, d *dispatch.Delivery, most int) dispatch.Request {
	if !s.pass.IsFree(tx) {
		most = 0
	}
	return dispatch.Request{Delivery: d, Most: most, Quick: s.pace.isQuick(), Spare: s.spare}
}

// enterBundle is enter for a bundle, which never has to wait.
func (s *seat) enterBundle(tx *commit.Tx, b *dispatch.Bundle) {
	s.bundle = b
	s.pass.TryEnter(tx, b.Pos(0))
}

// running returns the messages that are with the handler. Any goroutine may call it.
func (s *seat) running(tx *commit.Tx) []*dispatch.Delivery {
	if s.bundle != nil {
		return s.bundle.Dissolve(tx)
	}
	return s.handling
}

// unbundle has the worker go on as if it had leased the messages that are with its handler.
// With only acks to write, it takes the rest itself. Anything more may have to wait, so it wakes others for the rest.
func (s *seat) unbundle(tx *commit.Tx, onlyAcks bool) {
	s.handling = append(s.handling, s.bundle.Dissolve(tx)...)
	s.spare = s.bundle.Free(tx)
	s.bundle = nil
	if !onlyAcks {
		s.run.consumer.WakeOthers(tx)
	}
}

// mayStart reports whether a handler may be called with messages that have been taken.
func (s *seat) mayStart(tx *commit.Tx) bool {
	return !s.run.Stopping() && !s.run.consumer.Paused(tx)
}

// leave follows a handler's return.
func (s *seat) leave(tx *commit.Tx, result runner.Result) {
	if result.Panic != "" {
		id := s.handling[0].ID()
		tx.Note(slog.LevelError, "brock: a handler panicked", "topic", s.run.sub.Topic.Name, "subscription", s.run.sub.Name,
			"partition", id.Partition, "seq", id.Seq, "cause", result.Panic)
	}
	clear(s.handling)
	s.handling = s.handling[:0]
	s.pass.Leave(tx)
	s.run.consumer.Session().HandlerTime(tx).Absorb(&s.timings)
}

// fail may let go of the lock.
func (s *seat) fail(tx *commit.Tx, d *dispatch.Delivery, f attempt.Failure) {
	if s.run.admit(tx, d.FailureBytes(tx, f)) {
		d.Fail(tx, f)
	}
}

// storeSuccesses acks the messages in s.successes with what they emitted, or fails them if that can never be stored. It may let go of the lock.
func (s *seat) storeSuccesses(tx *commit.Tx) {
	if err := s.successes.store(tx, s.run); err != nil {
		for _, h := range s.successes.acks {
			s.fail(tx, h.Delivery, attempt.Hopeless(err))
		}
	}
}
