package cursor

import "time"

// Timeouts say how long an attempt may take. The root package documents AckTimeout and MaxAttemptTime.
type Timeouts struct {
	Ack        time.Duration // none if it is not positive
	MaxAttempt time.Duration // 0 allows no extension, and a negative one any number
}

// Extendable reports whether the ack timeout may be started again.
func (t Timeouts) Extendable() bool { return t.MaxAttempt != 0 }

// Limit returns the time that no extension takes an attempt past, or zero for none.
func (t Timeouts) Limit(began time.Time) time.Time {
	if t.MaxAttempt <= 0 {
		return time.Time{}
	}
	return began.Add(t.MaxAttempt)
}

// Deadline returns when an attempt times out if its ack timeout last started at extended, or zero for never.
func (t Timeouts) Deadline(began, extended time.Time) time.Time {
	limit := t.Limit(began)
	if t.Ack <= 0 {
		return limit
	}
	deadline := extended.Add(t.Ack)
	if !limit.IsZero() && limit.Before(deadline) {
		return limit
	}
	return deadline
}
