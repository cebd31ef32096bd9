// Package throttle holds deliveries to a subscription's Rate and KeyRate. Callers pass in the time, and do the locking.
//
// A bucket of tokens is one number: the time at which it will be full again. A limiter of golang.org/x/time/rate
// would take ten times the memory for each key, and with a small burst it loses all the time by which a timer is late.
package throttle

import (
	"time"

	"github.com/brock/brock/internal/cursor"
)

const (
	// longestPer keeps the sums of times from overflowing.
	longestPer = 100 * 365 * 24 * time.Hour
	// lateness is how late a token may be taken without putting off the next.
	lateness = 5 * time.Millisecond
)

// A pace is the arithmetic of one rate. Its times count from start.
type pace struct {
	start         time.Time
	per, perToken time.Duration
	burst         int
}

func newPace(r cursor.Rate, now time.Time) pace {
	per := min(r.Per, longestPer)
	// It starts in the past, so that a bucket at 0 has been full for longer than any timer is late.
	return pace{start: now.Add(-2 * lateness), per: per, perToken: per / time.Duration(r.N), burst: r.N}
}

// wait returns how long it is until a bucket has a token.
func (p *pace) wait(fullAt, now time.Duration) time.Duration {
	return max(fullAt-now-time.Duration(p.burst-1)*p.perToken, 0)
}

// take returns a bucket with one token less.
func (p *pace) take(fullAt, now time.Duration) time.Duration {
	if now-fullAt > lateness {
		fullAt = now
	}
	return fullAt + p.perToken
}

// A Bucket holds the tokens of one rate. Nil has a token at all times.
type Bucket struct {
	pace
	fullAt time.Duration
}

// NewBucket returns a full bucket, or nil for a rate that limits nothing.
func NewBucket(r cursor.Rate, now time.Time) *Bucket {
	if !r.Limits() {
		return nil
	}
	return &Bucket{pace: newPace(r, now)}
}

// Wait returns how long it is until there is a token.
func (b *Bucket) Wait(now time.Time) time.Duration {
	if b == nil {
		return 0
	}
	return b.wait(b.fullAt, now.Sub(b.start))
}

// Take takes a token, for which Wait has just returned 0.
func (b *Bucket) Take(now time.Time) {
	if b != nil {
		b.fullAt = b.take(b.fullAt, now.Sub(b.start))
	}
}
