package brock

import (
	"fmt"
	"time"

	attempts "github.com/brock/brock/internal/attempt"
	"github.com/brock/brock/internal/cursor"
)

// Retry says how often and when a failed message is delivered again.
// Attempt counts and retry times survive restarts.
type Retry struct {
	// MaxAttempts is the number of deliveries in all, and may be [Unlimited]. The
	// default is 4, which is 3 redeliveries; on a dead-letter topic it is Unlimited.
	MaxAttempts int
	// Backoff is the delay after the first failure. It doubles after each later
	// one. The default is 500 ms.
	Backoff time.Duration
	// MaxBackoff caps the doubling, and may be [Unlimited]. The default is one
	// minute, or Backoff if that is longer.
	MaxBackoff time.Duration
	// Jitter shortens each backoff by a random part of up to this, from 0 to 1, so that messages which
	// failed together do not come back together. A delay from [RetryAfter] or [Snooze] is never shortened.
	Jitter float64
	// MaxElapsed dead-letters a message at its first failure this long after its first delivery, even if it has
	// attempts left. Set MaxAttempts to [Unlimited] to go by time alone. By default there is no such limit.
	MaxElapsed time.Duration
}

// Next applies the policy to the error of an attempt, counted from 1. It returns
// the delay before the next attempt, or false if there is none: err is nil or
// [Permanent], or the attempts are used up. It knows nothing of the time, so it leaves MaxElapsed out.
func (r Retry) Next(attempt int, err error) (delay time.Duration, again bool) {
	if err == nil {
		return 0, false
	}
	return attempts.Next(cursor.Retry(r), attempt, 0, cursor.AdviceOf(err))
}

// Permanent marks an error as one that no retry will cure, so that the message
// is dead-lettered at once. The result wraps err, and is nil if err is.
func Permanent(err error) error { return cursor.Advise(err, cursor.Advice{Permanent: true}) }

// RetryAfter gives an error a delay to use in place of the backoff. The attempt
// still counts. The result wraps err, and is nil if err is.
func RetryAfter(err error, d time.Duration) error {
	return cursor.Advise(err, cursor.Advice{HasDelay: true, Delay: d})
}

// Snooze returns an error for a handler or for Nack that brings the message back after d, and uses up no attempt.
// The message keeps its place in an ordered mode, as a retry does, and its time survives restarts.
func Snooze(d time.Duration) error {
	return cursor.Advise(fmt.Errorf("brock: snoozed for %v", d), cursor.Advice{Snooze: true, HasDelay: true, Delay: d})
}
