package session

import (
	"context"
	"time"

	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/reader"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
	"github.com/brock/brock/internal/timing"
)

// activity is the part of a Session that retention and the statistics ask about.
type activity struct {
	activeAt time.Time // when it last settled a message, or had none to settle
	idleAt   time.Time // the time up to which state.Subscription.Idle counts
	counters Counters
	oldest   map[int]oldestUnacked // by lane, as it was when last asked
}

type oldestUnacked struct {
	seq       uint64
	published time.Time
	clock     *record.Clock // the ledger's then; a correction replaces it
}

// Counters is what a subscription has done since Open. The root package documents the fields.
type Counters struct {
	Delivered, Retries int64
	HandlerTime        timing.Histogram
}

// Counters returns them as they are now.
func (s *Session) Counters(*commit.Tx) Counters { return s.activity.counters }

// NoteAttached follows the arrival of a consumer.
func (s *Session) NoteAttached(tx *commit.Tx, cfg state.SubscriptionConfig) {
	now := time.Now()
	s.storeIdle(tx, 0, now)
	s.mendRetries(tx)
	s.followClock(tx, now)
	s.rates.follow(&s.sub.Config, now)
	s.warnOfIdleWorkers(tx, cfg)
	s.remindOfPause(tx)
	s.reportGap(tx)
}

// NoteDetached follows the leaving of the last consumer.
func (s *Session) NoteDetached(tx *commit.Tx) {
	s.activity.idleAt = time.Now()
	s.StoreFailure(tx)
}

// NoteArrival comes just before new messages become visible.
func (s *Session) NoteArrival(tx *commit.Tx) {
	// Its wait begins with these messages, however long ago it last had any.
	if s.caughtUp(tx) || s.sub.Config.Mode == cursor.Shared && s.hasOnlyRetries(tx) {
		s.activity.activeAt = time.Now()
	}
}

// NoteDeliveries follows the handing out of that many messages.
func (s *Session) NoteDeliveries(tx *commit.Tx, count int) {
	s.activity.counters.Delivered += int64(count)
	s.reportGap(tx)
}

// HandlerTime returns the histogram of the subscription's handlers, for the caller to add to.
func (s *Session) HandlerTime(*commit.Tx) *timing.Histogram { return &s.activity.counters.HandlerTime }

// WaitingSince returns the time since which the subscription has had messages ready, has held
// none and has settled none. busy says whether its consumers hold any now.
//
// Retention calls a subscription stalled by this, and may then trim what it has not acked.
// So whatever holds a message back on purpose, as a retry does, must be an excuse here.
func (s *Session) WaitingSince(tx *commit.Tx, busy bool, now time.Time) time.Time {
	if busy || s.caughtUp(tx) {
		s.activity.activeAt = now
	}
	since := later(s.activity.activeAt, s.HeldUntil(tx, now))
	// In Shared a retry holds up no other message, so it is an excuse only if there is nothing else.
	if s.sub.Config.Mode == cursor.Shared && !s.hasOnlyRetries(tx) {
		return since
	}
	return later(since, s.lastRetry(now))
}

// caughtUp reports whether the subscription has acked every visible message.
func (s *Session) caughtUp(tx *commit.Tx) bool {
	for i := range s.sub.Lanes {
		if s.sub.Lanes[i].Acked.Len() < tx.Visible(s.sub.Ledger(i)) {
			return false
		}
	}
	return true
}

// hasOnlyRetries reports whether every visible message that the subscription has not acked has failed.
func (s *Session) hasOnlyRetries(tx *commit.Tx) bool {
	unfailed := -int64(s.sub.Attempts.Len())
	for i := range s.sub.Lanes {
		unfailed += max(int64(tx.Visible(s.sub.Ledger(i))-s.sub.Lanes[i].Acked.Len()), 0)
	}
	return unfailed <= 0
}

// IdleFor returns how long a subscription with no consumer has had none, while the store was open and nothing was held back on purpose.
func (s *Session) IdleFor(tx *commit.Tx, now time.Time) time.Duration {
	if held := s.HeldUntil(tx, now); !held.Before(s.activity.idleAt) {
		return max(now.Sub(held), 0)
	}
	return s.sub.Idle + now.Sub(s.activity.idleAt)
}

// StoreIdleTime writes IdleFor, so that the next Open goes on from there.
func (s *Session) StoreIdleTime(tx *commit.Tx, now time.Time) {
	s.storeIdle(tx, s.IdleFor(tx, now), now)
}

func (s *Session) storeIdle(tx *commit.Tx, idle time.Duration, now time.Time) {
	if s.sub.Idle != idle {
		s.Write(tx, &state.Idle{Sub: s.sub.ID, For: idle})
	}
	s.activity.idleAt = now
}

// OldestUnacked returns the publish time of a lane's first unacked message, or zero if that cannot
// be read. It may let go of the lock, but reads nothing while that message stays the same.
func (s *Session) OldestUnacked(tx *commit.Tx, r *reader.Reader, lane int) time.Time {
	l := s.sub.Ledger(lane)
	seq := s.sub.Lanes[lane].Acked.NextMissing(1)
	if seq == l.Head {
		return time.Unix(0, l.LastTime).UTC()
	}
	if known := s.activity.oldest[lane]; known.seq == seq && known.clock == l.Clock {
		return known.published
	}
	place := reader.Place{Ledger: l, Seq: seq, Compacted: s.sub.Config.ReadCompacted}
	m, found, err := r.First(context.Background(), tx, place, tx.Visible(l))
	if err != nil || !found {
		return time.Time{}
	}
	if s.activity.oldest == nil {
		s.activity.oldest = map[int]oldestUnacked{}
	}
	s.activity.oldest[lane] = oldestUnacked{seq, m.PublishTime(), l.Clock}
	return m.PublishTime()
}
