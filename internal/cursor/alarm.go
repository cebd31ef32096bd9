package cursor

// These methods bring the cursor the time: retries come due, and leases expire.

import "time"

// retriesPerAdvance bounds the time that Advance takes. If more are due, Alarm says so.
const retriesPerAdvance = 1024

// Advance tells the cursor the time, and makes the retries that are due ready.
func (c *Cursor) Advance(now time.Time) {
	c.now = now
	if c.retries.top() == nil {
		return
	}
	if !now.Before(c.retriesHeldUntil) {
		c.dueThrough = now
	}
	for range retriesPerAdvance {
		it := c.retries.top()
		if it == nil || it.retryAt.After(c.dueThrough) {
			return
		}
		c.endWait(it)
	}
}

// Expired returns a live lease that is past its deadline, or nil. The caller fails or acks it.
func (c *Cursor) Expired(now time.Time) *Lease {
	for {
		l := c.leases.top()
		if l == nil || l.Deadline.IsZero() || l.Deadline.After(now) {
			return nil
		}
		if l.Extended == nil || !c.timeouts.Deadline(l.Began, *l.Extended).After(now) {
			return l
		}
		c.Extend(l, *l.Extended)
	}
}

// Alarm returns when Advance or Expired next has work, or the zero time.
func (c *Cursor) Alarm() (at time.Time) {
	if l := c.leases.top(); l != nil {
		at = l.Deadline
	}
	it := c.retries.top()
	if it == nil {
		return at
	}
	retryAt := it.retryAt
	if retryAt.After(c.dueThrough) && retryAt.Before(c.retriesHeldUntil) {
		retryAt = c.retriesHeldUntil
	}
	if at.IsZero() || retryAt.Before(at) {
		return retryAt
	}
	return at
}
