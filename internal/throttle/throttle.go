// Package throttle holds deliveries to a subscription's Rate and KeyRate. Callers pass in the time, and do the locking.
package throttle

import (
	"math"
	"time"

	"golang.org/x/time/rate"

	"github.com/brock/brock/internal/cursor"
)

// A Bucket holds the tokens of one rate. Nil has a token at all times.
type Bucket struct{ limiter *rate.Limiter }

// NewBucket returns a full bucket, or nil for a rate that limits nothing.
func NewBucket(r cursor.Rate) *Bucket {
	if !r.Limits() {
		return nil
	}
	perSecond := float64(r.N) / r.Per.Seconds()
	return &Bucket{rate.NewLimiter(rate.Limit(perSecond), r.N)}
}

// Wait returns how long it is until there is a token.
func (b *Bucket) Wait(now time.Time) time.Duration {
	if b == nil {
		return 0
	}
	lacking := max(1-b.limiter.TokensAt(now), 0)
	nanoseconds := lacking / float64(b.limiter.Limit()) * float64(time.Second)
	return time.Duration(min(math.Round(nanoseconds), math.MaxInt64/2))
}

// Take takes a token, for which Wait has just returned 0.
func (b *Bucket) Take(now time.Time) {
	if b != nil {
		b.limiter.ReserveN(now, 1) // unlike AllowN, this cannot refuse over a rounding error
	}
}
