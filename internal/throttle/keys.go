package throttle

import (
	"time"

	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/limit"
)

// KeyBuckets holds a bucket for each recent key, by its hash. A key that it lacks has a full one.
//
// A bucket that is used enters the young generation. When that has lasted Per, or is crowded, it becomes the old one.
type KeyBuckets struct {
	pace
	young, old map[uint64]time.Duration
	youngSince time.Duration
}

// NewKeyBuckets returns full buckets, or nil for a rate that limits nothing.
func NewKeyBuckets(r cursor.Rate, now time.Time) *KeyBuckets {
	if !r.Limits() {
		return nil
	}
	return &KeyBuckets{pace: newPace(r, now)}
}

// Wait returns how long it is until a key has a token.
func (k *KeyBuckets) Wait(key uint64, at time.Time) time.Duration {
	now, fullAt := at.Sub(k.start), k.fullAt(key)
	wait := k.wait(fullAt, now)
	if wait > 0 {
		k.set(key, fullAt, now) // a key that is waiting is the last that should be forgotten
	}
	return wait
}

// Take takes a token, for which Wait has just returned 0.
func (k *KeyBuckets) Take(key uint64, at time.Time) {
	now := at.Sub(k.start)
	k.set(key, k.take(k.fullAt(key), now), now)
}

func (k *KeyBuckets) fullAt(key uint64) time.Duration { return max(k.young[key], k.old[key]) }

func (k *KeyBuckets) set(key uint64, fullAt, now time.Duration) {
	if k.young == nil || now-k.youngSince >= k.per || len(k.young) >= limit.RatedKeys {
		k.old = k.young
		k.young = map[uint64]time.Duration{}
		k.youngSince = now
	}
	k.young[key] = fullAt
}
