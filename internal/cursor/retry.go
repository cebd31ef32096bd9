package cursor

import (
	"cmp"
	"errors"
	"math"
	"time"

	"github.com/brock/brock/internal/fault"
)

// Retry is the retry policy. The root package documents the fields.
type Retry struct {
	MaxAttempts int
	Backoff     time.Duration
	MaxBackoff  time.Duration
	Jitter      float64
	MaxElapsed  time.Duration
}

// Check refuses a policy that makes no sense.
func (r Retry) Check() error {
	if r.MaxBackoff > 0 && r.Backoff > r.MaxBackoff {
		return fault.New(fault.ErrInvalid, "Retry.Backoff (%v) is above Retry.MaxBackoff (%v)", r.Backoff, r.MaxBackoff)
	}
	if isFraction := 0 <= r.Jitter && r.Jitter <= 1; !isFraction {
		return fault.New(fault.ErrInvalid, "Retry.Jitter is %v; use 0 to 1", r.Jitter)
	}
	return cmp.Or(
		fault.CheckLimit("Retry.MaxElapsed", r.MaxElapsed),
		fault.CheckLimit("Retry.MaxAttempts", r.MaxAttempts),
		fault.CheckFinite("Retry.Backoff", r.Backoff),
		fault.CheckLimit("Retry.MaxBackoff", r.MaxBackoff),
	)
}

// WithDefaults fills in the zero fields.
func (r Retry) WithDefaults() Retry {
	r.MaxAttempts = cmp.Or(r.MaxAttempts, 4)
	r.MaxBackoff = cmp.Or(r.MaxBackoff, max(time.Minute, r.Backoff))
	r.Backoff = cmp.Or(r.Backoff, 500*time.Millisecond)
	if r.MaxBackoff > 0 {
		r.Backoff = min(r.Backoff, r.MaxBackoff)
	}
	return r
}

// Next returns the delay before the attempt after this failed one, if there is to be another.
// It leaves Jitter and MaxElapsed to attempt.Next, as they need chance and the time.
func (r Retry) Next(attempt int, advice Advice) (delay time.Duration, again bool) {
	r = r.WithDefaults()
	usedUp := r.MaxAttempts > 0 && attempt >= r.MaxAttempts
	if advice.Permanent || usedUp && !advice.Snooze {
		return 0, false
	}
	if advice.HasDelay {
		return max(advice.Delay, 0), true
	}
	limit := r.MaxBackoff
	if limit < 0 {
		limit = math.MaxInt64
	}
	if doublings := max(attempt, 1) - 1; r.Backoff <= limit>>doublings {
		return max(r.Backoff, 0) << doublings, true
	}
	return limit, true
}

// Advice is what an error says about its retry.
type Advice struct {
	Permanent bool
	Snooze    bool // the attempt has not failed, and does not count
	HasDelay  bool
	Delay     time.Duration
}

type advisedError struct {
	error
	Advice
}

func (e *advisedError) Unwrap() error { return e.error }

var errPermanent = errors.New("permanent")

func (e *advisedError) Is(target error) bool { return target == errPermanent && e.Permanent }

// Advise attaches advice to an error, leaving its text and its chain as they are. Nil stays nil.
func Advise(err error, advice Advice) error {
	if err == nil {
		return nil
	}
	return &advisedError{err, advice}
}

// AdviceOf returns the outermost advice in an error's tree, made permanent if any of it is.
func AdviceOf(err error) (advice Advice) {
	defer func() { _ = recover() }() // a nil pointer's Unwrap may panic, and then has no advice
	if e, ok := errors.AsType[*advisedError](err); ok {
		advice = e.Advice
		advice.Permanent = errors.Is(err, errPermanent)
		advice.Snooze = advice.Snooze && !advice.Permanent
	}
	return advice
}
