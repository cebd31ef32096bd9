package session

import (
	"log/slog"
	"time"

	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/state"
	"github.com/brock/brock/internal/throttle"
)

// A pause, a rate and a snooze hold messages back on purpose. So the time that they take is neither a stall nor idleness.

// rates holds the subscription's tokens. They outlast its consumers, so that attaching again gives no new burst.
type rates struct {
	rate, keyRate cursor.Rate // those that the buckets were made for
	bucket        *throttle.Bucket
	keyBuckets    *throttle.KeyBuckets
	until         time.Time // the latest time that a message has been told to wait for
}

// follow replaces the buckets whose rate has changed.
func (r *rates) follow(cfg *state.SubscriptionConfig, now time.Time) {
	if r.rate != cfg.Rate {
		r.rate = cfg.Rate
		r.bucket = throttle.NewBucket(cfg.Rate, now)
		r.until = time.Time{}
	}
	if r.keyRate != cfg.KeyRate {
		r.keyRate = cfg.KeyRate
		r.keyBuckets = throttle.NewKeyBuckets(cfg.KeyRate, now)
		r.until = time.Time{}
	}
}

// RateWait returns how long a message that is ready has to wait for Rate.
func (s *Session) RateWait(tx *commit.Tx, now time.Time) time.Duration {
	return s.noteWait(tx, "Rate", s.rates.bucket.Wait(now), now)
}

// KeyRateWait returns how long a message that is ready has to wait for KeyRate. A key of 0 is not limited.
func (s *Session) KeyRateWait(tx *commit.Tx, key uint64, now time.Time) time.Duration {
	if key == 0 {
		return 0
	}
	return s.noteWait(tx, "KeyRate", s.rates.keyBuckets.Wait(key, now), now)
}

// TakeTokens follows waits of 0.
func (s *Session) TakeTokens(_ *commit.Tx, key uint64, now time.Time) {
	s.rates.bucket.Take(now)
	if key != 0 {
		s.rates.keyBuckets.Take(key, now)
	}
}

func (s *Session) noteWait(tx *commit.Tx, field string, wait time.Duration, now time.Time) time.Duration {
	if wait == 0 {
		return 0
	}
	if !s.warned.rate {
		s.warned.rate = true
		tx.Note(slog.LevelInfo, "brock: a subscription has reached its rate, so messages wait", "topic", s.sub.Topic.Name, "subscription", s.sub.Name, "limit", field)
	}
	s.rates.until = later(s.rates.until, now.Add(wait))
	return wait
}

// NoteBrake says that no batch will be opened until a time, because batches keep failing.
func (s *Session) NoteBrake(_ *commit.Tx, until time.Time) {
	s.rates.until = later(s.rates.until, until)
}

// Throttled reports whether messages wait for a token, or for the end of a brake.
func (s *Session) Throttled(_ *commit.Tx, now time.Time) bool { return s.rates.until.After(now) }

// SetPaused pauses or resumes the subscription.
func (s *Session) SetPaused(tx *commit.Tx, paused bool) {
	if s.sub.Paused == paused {
		return
	}
	now := time.Now()
	s.Write(tx, &state.Pause{Sub: s.sub.ID, Paused: paused})
	s.warned.pause = paused
	s.activity.activeAt = now
	s.storeIdle(tx, 0, now)
	text := "brock: a subscription is resumed"
	if paused {
		text = "brock: a subscription is paused"
	}
	tx.Note(slog.LevelInfo, text, "topic", s.sub.Topic.Name, "subscription", s.sub.Name)
}

// HeldUntil returns the time up to which messages are held back on purpose, as far as is known now. It may be zero.
func (s *Session) HeldUntil(tx *commit.Tx, now time.Time) time.Time {
	if s.sub.Paused {
		return now
	}
	_, lastSnooze := s.Snoozes(tx, now)
	return later(s.rates.until, lastSnooze)
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
