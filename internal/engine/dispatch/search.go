package dispatch

import (
	"context"
	"log/slog"
	"runtime"
	"time"

	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/feed"
	"github.com/brock/brock/internal/limit"
	"github.com/brock/brock/internal/state"
)

const (
	// stepsPerHold bounds the messages that a taker passes over in one hold of the lock.
	stepsPerHold = 512
	// stepsPerTurn bounds how far the feed looks for a new message while a retry or a held-back one is ready.
	stepsPerTurn = 256
)

// A search finds the next message for the takers of one hub. It has the feed read until the cursor has one.
type search struct {
	sub    *state.Subscription
	cursor *cursor.Cursor
	feed   *feed.Feed
	leases *leases
	batch  *gathering // the one that is being gathered, or nil
	// tryBundle is the hub's.
	tryBundle func(tx *commit.Tx, r *Request, lane int, now time.Time) feed.Missing

	steps      int  // that the feed has made since a message was last ready
	warnedFull bool // the cursor has been at a limit, and that has been logged
}

// mayFind reports whether take might lease a message.
func (s *search) mayFind(tx *commit.Tx, t cursor.Taker) bool {
	_, ready := s.cursor.Next(t)
	s.leases.setAlarm(tx)
	if ready {
		return true
	}
	_, wanted := s.feed.WantedLane(tx, t)
	return wanted
}

// take answers the request, or returns what has to be fetched first, or finds that none is ready.
func (s *search) take(tx *commit.Tx, r *Request, now time.Time) (took bool, missing feed.Missing, err error) {
	t := r.taker
	mayBundle := r.Most > 1
	s.cursor.Advance(now)
	var m feed.Message // the last one offered, which is mostly the one to take
	for range stepsPerHold {
		next, ready := s.cursor.Next(t)
		lane, reads := s.laneToRead(tx, t, next, ready)
		switch {
		case reads && !ready && mayBundle:
			mayBundle = false
			missing = s.tryBundle(tx, r, lane, now)
			took = r.Bundle != nil
		case reads:
			s.steps++
			missing, err = s.feed.Advance(tx, lane, &m)
		case ready && s.awaitsToken(tx, now):
			return false, nil, nil
		case ready && t.Role == cursor.Gatherer && !s.batch.admits(s.sub, next.Pos):
			return false, nil, errDoesNotFit
		case ready:
			took, missing, err = s.try(tx, next, &m, t, r.Delivery, now)
		default:
			s.warnIfFull(tx)
			return false, nil, nil
		}
		if took || missing != nil || err != nil {
			return took, missing, err
		}
	}
	return false, breather{}, nil
}

// awaitsToken reports whether Rate holds up a message that is ready. If so, the alarm rings when that is over.
func (s *search) awaitsToken(tx *commit.Tx, now time.Time) bool {
	wait := s.leases.session.RateWait(tx, now)
	if wait > 0 {
		s.leases.alarm.By(tx, now.Add(wait))
	}
	return wait > 0
}

// ratedKey returns the key by which KeyRate limits a message, or 0 if it does not.
func (s *search) ratedKey(m *feed.Message) uint64 {
	if !s.sub.Config.KeyRate.Limits() {
		return 0
	}
	return s.feed.KeyHash(m)
}

// laneToRead returns a lane that is to be read before the candidate, if there is one, is taken.
func (s *search) laneToRead(tx *commit.Tx, t cursor.Taker, next cursor.Candidate, ready bool) (lane int, reads bool) {
	if ready && (!next.OutOfTurn || s.steps >= stepsPerTurn) {
		return 0, false
	}
	return s.feed.WantedLane(tx, t)
}

// try leases a candidate into d, unless something is missing for that, or the message turns out not to be for delivery now.
func (s *search) try(tx *commit.Tx, next cursor.Candidate, m *feed.Message, t cursor.Taker, d *Delivery, now time.Time) (bool, feed.Missing, error) {
	acked := next.Again && s.sub.IsAcked(next.Pos)
	if !acked && m.Pos != next.Pos {
		missing, err := s.feed.Reload(tx, next.Pos, m)
		if missing != nil && !s.sub.Attempts.Get(next.Pos).IsZero() {
			missing = retryRead{missing, s.cursor}
		}
		if missing != nil || err != nil {
			return false, missing, err
		}
	}
	s.steps = 0
	if !acked && m.Pos == next.Pos {
		if next.Again && !s.cursor.Claim(next.Pos, s.feed.Route(m)) {
			return false, nil, nil
		}
		if t.Role == cursor.Gatherer && s.batch.hasVersionOf(m) {
			return false, nil, errDoesNotFit
		}
		key := s.ratedKey(m)
		if wait := s.leases.session.KeyRateWait(tx, key, now); wait > 0 {
			s.cursor.Throttle(next.Pos, now.Add(wait))
			return false, nil, nil
		}
		// Such leases can be many and far apart, and each would keep its whole chunk in memory.
		copyBody := !t.Worker || t.Unattended || t.Role != cursor.Single && next.Again
		granted, bucket := s.leases.grant(tx, m, t, d, copyBody, now)
		if bucket != nil {
			return false, bucket, nil
		}
		if granted {
			s.leases.session.TakeTokens(tx, key, now)
			return true, nil, nil
		}
	}
	s.leases.ackPosition(tx, next.Pos, now) // it is done or outdated, or has left the ledger since it was offered
	return false, nil, nil
}

func (s *search) warnIfFull(tx *commit.Tx) {
	if s.warnedFull || !s.cursor.Full() {
		return
	}
	s.warnedFull = true
	tx.Note(slog.LevelWarn, "brock: a subscription reads no further until a message is settled: too many are in flight, or too many keys wait for a retry",
		"topic", s.sub.Topic.Name, "subscription", s.sub.Name,
		"inFlight", s.cursor.InFlight(), "maxInFlight", limit.Unacked, "failing", s.sub.Attempts.Len(), "maxKeys", limit.BusyKeys)
}

// A retryRead is the chunk of a retry. The cursor is told how long it takes, so that such reads leave time for other work.
type retryRead struct {
	chunk  feed.Missing
	cursor *cursor.Cursor
}

func (r retryRead) Fetch(tx *commit.Tx) error {
	start := time.Now()
	err := r.chunk.Fetch(tx)
	r.cursor.NoteRetryRead(start, time.Now())
	return err
}

// A breather is what a taker lacks after many steps: it lets others have the lock, and checkpoints catch up.
type breather struct{}

func (breather) Fetch(tx *commit.Tx) error {
	tx.Unlocked(runtime.Gosched)
	_ = tx.Admit(context.Background()) // acks go on through a full disk, and the taker learns of a stop when it looks again
	return nil
}
