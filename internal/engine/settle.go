package engine

import (
	"context"
	"log/slog"
	"time"

	"github.com/brock/brock/internal/attempt"
	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/state"
)

// awaitsAck reports whether acking a delivery would change anything.
func (s *subscription) awaitsAck(d *Delivery) bool {
	return d.seeks == s.Seeks && !s.IsAcked(d.lease.Pos)
}

// ackLease marks a message that was handed out as done, unless it is already.
func (s *subscription) ackLease(l *cursor.Lease, now time.Time) {
	if l.Key != "" && s.Config.SkipOutdated && !s.IsAcked(l.Pos) {
		s.storeMark(l)
	}
	s.ack(l.Pos, now)
}

func (s *subscription) ack(pos cursor.Pos, now time.Time) {
	if !s.IsAcked(pos) {
		s.writeAck(pos, 0)
		s.Active = now
	}
	s.cursor.Ack(pos)
	delete(s.cleared, pos)
}

func (s *subscription) writeAck(pos cursor.Pos, before uint64) {
	s.ackEntry = state.Ack{Sub: s.ID, Pos: pos, Before: before}
	s.e.writeFor(&s.Config, &s.ackEntry)
	if s.e.room.awaited() {
		s.e.hurry()
	} else if !s.Config.NonDurable {
		s.e.linger.after(lingerFor)
	}
}

// A failure is what the engine needs of a user's error, taken out before the
// lock is, since the error's methods are the user's code.
type failure struct {
	cause  string
	advice cursor.Advice
}

func failureOf(err error) failure {
	if err == nil {
		return failure{cause: "nacked with no cause"}
	}
	return failure{attempt.Cause(err), cursor.AdviceOf(err)}
}

func (s *subscription) timedOut() failure {
	return failure{cause: attempt.TimedOut(s.Config.On(s.Topic).AckTimeout)}
}

// fail ends a live attempt with a retry or a dead letter.
func (s *subscription) fail(l *cursor.Lease, f failure, now time.Time) {
	defer s.e.hurry()
	s.Active, s.LastFailure = now, f.cause
	retry := s.Config.On(s.Topic).Retry
	delay, again := retry.Next(l.Attempt, f.advice)
	if !again {
		err := s.deadLetter(l, f.cause, now)
		if err == nil {
			return
		}
		s.e.note(slog.LevelError, "brock: cannot dead-letter a message, so it will be retried",
			"topic", s.Topic.Name, "subscription", s.Name, "error", err)
		delay = max(retry.MaxBackoff, retry.Backoff)
	}
	s.Retries++
	attempts := cursor.Attempts{Count: l.Attempt, RetryAt: now.Add(delay)}
	s.e.writeFor(&s.Config, &state.Fail{Sub: s.ID, Pos: l.Pos, Attempts: attempts})
	s.cursor.Fail(l, attempts.RetryAt, now)
	s.alarm.by(s.cursor.Alarm())
}

// expire fails the attempts that have timed out and readies the retries that are
// due. It may let go of the lock.
func (s *subscription) expire() {
	for s.cursor.Expired(time.Now()) != nil {
		// Each may be a dead letter, and together they could overrun the journal.
		if err := s.e.admit(context.Background()); err != nil {
			if s.e.err == nil && s.e.phase != closed {
				s.alarm.after(spaceRetry)
			}
			return
		}
		now := time.Now()
		if l := s.cursor.Expired(now); l != nil {
			s.fail(l, s.timedOut(), now)
		}
	}
	if len(s.consumers) > 0 {
		s.cursor.Advance(time.Now())
		s.alarm.by(s.cursor.Alarm())
		s.wake()
	}
}
