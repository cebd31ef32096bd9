package attempt

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"time"
	"unicode/utf8"

	"github.com/brock/brock/internal/cursor"
)

const maxCauseBytes = 4 << 10

// A Failure is all that brock keeps of a failed attempt. An error's methods are the
// user's code, so an error is turned into this before any lock is taken.
type Failure struct {
	Cause  string
	Advice cursor.Advice
}

// FailureOf returns the failure that an error stands for.
func FailureOf(err error) Failure {
	return Failure{causeOf(err), cursor.AdviceOf(err)}
}

// Checked returns a failure that has come from another process as FailureOf would have made it.
func (f Failure) Checked() Failure { return FailureOf(cursor.Advise(errors.New(f.Cause), f.Advice)) }

// Hopeless is FailureOf for an error that another attempt would only meet again.
func Hopeless(err error) Failure {
	return Failure{causeOf(err), cursor.Advice{Permanent: true}}
}

// TimedOut returns the failure of an attempt that outlasted its timeouts.
func TimedOut(t cursor.Timeouts) Failure {
	switch {
	case t.MaxAttempt <= 0:
		return Failure{Cause: fmt.Sprintf("ack timeout: not acked within %v", t.Ack)}
	case t.Ack <= 0 || t.MaxAttempt <= t.Ack:
		return Failure{Cause: fmt.Sprintf("ack timeout: not acked within the MaxAttemptTime of %v", t.MaxAttempt)}
	}
	return Failure{Cause: fmt.Sprintf("ack timeout: not acked or extended within %v, or not acked within the MaxAttemptTime of %v", t.Ack, t.MaxAttempt)}
}

// Next applies the whole retry policy to an attempt, counted from 1, that has ended that long after the
// message's first delivery. It returns the delay before the next attempt, if there is to be another.
func Next(policy cursor.Retry, attempt int, elapsed time.Duration, advice cursor.Advice) (delay time.Duration, again bool) {
	if policy.MaxElapsed > 0 && elapsed >= policy.MaxElapsed && !advice.Snooze {
		return 0, false
	}
	delay, again = policy.Next(attempt, advice)
	// A delay that the handler gave is never shortened, since it is mostly what a server has asked for.
	if policy.Jitter > 0 && !advice.HasDelay {
		delay -= time.Duration(float64(delay) * min(policy.Jitter, 1) * rand.Float64())
	}
	return delay, again
}

// causeOf returns an error's text, cut between two characters if it is long.
func causeOf(err error) string {
	cause := fmt.Sprint(err) // survives an Error method that panics
	if len(cause) <= maxCauseBytes {
		return cause
	}
	end := maxCauseBytes
	for end > maxCauseBytes-utf8.UTFMax && !utf8.RuneStart(cause[end]) {
		end--
	}
	return cause[:end]
}
