package cursor

import (
	"time"

	"github.com/brock/brock/internal/fault"
)

// Rate is a limit on deliveries. The root package documents the fields.
type Rate struct {
	N   int
	Per time.Duration
}

// Limits reports whether the rate is set.
func (r Rate) Limits() bool { return r.N > 0 && r.Per > 0 }

// Check refuses a rate that makes no sense, by the name of its field.
func (r Rate) Check(field string) error {
	switch {
	case r.N < 0:
		return fault.New(fault.ErrInvalid, "%s.N is %d; use a positive number, or 0 for no limit", field, r.N)
	case r.Per < 0 || r.Per == 0 && r.N > 0:
		return fault.New(fault.ErrInvalid, "%s.Per is %v; use a positive duration", field, r.Per)
	}
	return nil
}

// Throttle has a candidate that has a key wait until a time, at no cost in attempts. It keeps its place in its group.
func (c *Cursor) Throttle(pos Pos, until time.Time) {
	it := c.items.get(pos)
	c.noteTurn(it)
	c.change(c.group(it.groupID), func() { it.waiting = true })
	it.throttled = true
	it.again = true
	it.retryAt = until
	c.retries.push(it)
}
