package throttle

import (
	"time"

	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/limit"
)

// KeyBuckets holds a bucket for each recent key, by its hash.
//
// A bucket is one number, the time at which it will be full again, where a rate.Limiter would take ten times the memory.
// A bucket that is used enters the young generation. When that has lasted Per, or is crowded, it becomes the old one.
type KeyBuckets struct {
	per, perToken time.Duration
	burst         int

	start      time.Time // the other times count from this
	young, old map[uint64]time.Duration
	youngSince time.Duration
}

// NewKeyBuckets returns full buckets, or nil for a rate that limits nothing.
func NewKeyBuckets(r cursor.Rate, now time.Time) *KeyBuckets {
	if !r.Limits() {
		return nil
	}
	per := min(r.Per, longestPer)
	return &KeyBuckets{per: per, perToken: per / time.Duration(r.N), burst: r.N, start: now}
}

// longestPer keeps the sums of times from overflowing.
const longestPer = 100 * 365 * 24 * time.Hour

// Wait returns how long it is until a key has a token.
func (k *KeyBuckets) Wait(key uint64, at time.Time) time.Duration {
	now := at.Sub(k.start)
	fullAt := k.fullAt(key, now)
	wait := fullAt - now - time.Duration(k.burst-1)*k.perToken
	if wait <= 0 {
		return 0
	}
	k.set(key, fullAt, now) // a key that is waiting is the last that should be forgotten
	return wait
}

// Take takes a token, for which Wait has just returned 0.
func (k *KeyBuckets) Take(key uint64, at time.Time) {
	now := at.Sub(k.start)
	k.set(key, k.fullAt(key, now)+k.perToken, now)
}

func (k *KeyBuckets) fullAt(key uint64, now time.Duration) time.Duration {
	return max(k.young[key], k.old[key], now)
}

func (k *KeyBuckets) set(key uint64, fullAt, now time.Duration) {
	if k.young == nil || now-k.youngSince >= k.per || len(k.young) >= limit.RatedKeys {
		k.old = k.young
		k.young = map[uint64]time.Duration{}
		k.youngSince = now
	}
	k.young[key] = fullAt
}
