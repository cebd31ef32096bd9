package session

import (
	"log/slog"
	"time"

	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/state"
)

// retryTimes keeps a subscription's retries on the monotonic clock from Open to Close, with or without consumers.
type retryTimes struct {
	clock   cursor.Clock
	since   time.Time // when the session began
	checked bool      // the times that were stored before then have been checked
}

func newRetryTimes(since time.Time) retryTimes {
	return retryTimes{clock: cursor.NewClock(since), since: since}
}

// Clock returns what reads the times of the subscription's stored attempts.
func (s *Session) Clock(*commit.Tx) *cursor.Clock { return &s.retryTimes.clock }

// StoreRetry records an attempt that is followed by another after a.Delay. It works out a.RetryAt.
func (s *Session) StoreRetry(tx *commit.Tx, pos cursor.Pos, a cursor.Attempts, now time.Time) {
	s.followClock(tx, now)
	if !a.Snoozed {
		s.activity.counters.Retries++
	}
	switch {
	case a.Delay > 0:
		// With whole milliseconds, messages that fail together are stored with the same start, which packs better.
		a.Delay = max(a.Delay, (a.Delay + time.Millisecond - 1).Truncate(time.Millisecond))
		a.RetryAt = s.retryTimes.clock.Stored(now).Add(a.Delay)
	case s.sub.Config.Retry.MaxElapsed > 0:
		// The age counts back from the start of a wait, so there has to be one. This one has just ended.
		a.Delay = time.Millisecond
		a.RetryAt = s.retryTimes.clock.Stored(now).Truncate(time.Millisecond)
		a.Age -= a.Delay
	}
	s.Write(tx, &state.Fail{Sub: s.sub.ID, Pos: pos, Attempts: a})
}

// Elapsed returns how long ago a lease's message was first delivered. It is 0 without Retry.MaxElapsed, as nothing is stored then.
func (s *Session) Elapsed(_ *commit.Tx, l *cursor.Lease, now time.Time) time.Duration {
	if s.sub.Config.Retry.MaxElapsed <= 0 {
		return 0
	}
	earlier := s.sub.Attempts.Get(l.Pos)
	if earlier.RetryAt.IsZero() {
		return now.Sub(l.Began)
	}
	lastFailed := s.retryTimes.clock.Live(earlier.RetryAt).Add(-earlier.Delay)
	return earlier.Age + now.Sub(lastFailed)
}

// followClock moves the stored times along with a wall clock that has been set, so that they mean the same after a restart.
func (s *Session) followClock(tx *commit.Tx, now time.Time) {
	shift := s.retryTimes.clock.Follow(now, now.Round(0))
	if shift != 0 && s.sub.Attempts.Len() > 0 {
		s.Write(tx, &state.Retime{Sub: s.sub.ID, Shift: shift})
	}
}

// mendRetries comes before a cursor reads the stored times. An attempt that seems to have
// failed after Open was stored by a clock that was ahead, so its wait counts from Open.
func (s *Session) mendRetries(tx *commit.Tx) {
	if s.retryTimes.checked {
		return
	}
	s.retryTimes.checked = true
	opened := s.retryTimes.clock.Stored(s.retryTimes.since)
	if s.sub.Attempts.FailedAfter(opened.Add(cursor.ClockTolerance)) {
		tx.Note(slog.LevelWarn, "brock: retries were stored by a clock that was ahead, so their delays count from when the store was opened",
			"topic", s.sub.Topic.Name, "subscription", s.sub.Name)
		s.Write(tx, &state.Retime{Sub: s.sub.ID, FailedBy: opened})
	}
}

// lastRetry returns a time by which all of the subscription's retries are due, or zero if it has none.
func (s *Session) lastRetry(now time.Time) time.Time {
	return s.retryTimes.clock.Live(s.sub.Attempts.LastDue(s.retryTimes.failedBy(now)))
}

// Snoozes counts the messages whose last delivery ended in a snooze, and returns a time by which all of them are due.
func (s *Session) Snoozes(_ *commit.Tx, now time.Time) (count int, lastDue time.Time) {
	count, lastDue = s.sub.Attempts.Snoozes(s.retryTimes.failedBy(now))
	return count, s.retryTimes.clock.Live(lastDue)
}

// failedBy returns a stored time after which no attempt can have ended.
func (times *retryTimes) failedBy(now time.Time) time.Time {
	if !times.checked {
		now = times.since
	}
	return times.clock.Stored(now).Add(cursor.ClockTolerance)
}
