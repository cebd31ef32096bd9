// Package attempt has the two ends of one call of a handler: the context that it gets, and what is kept of its failure.
package attempt

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/fault"
)

var errAckTimeout = errors.New("brock: the handler outlasted AckTimeout")

// The reasons for which an Extender refuses.
var (
	ErrNotExtendable = fault.New(fault.ErrInvalid, "Extend needs a subscription that has a MaxAttemptTime")
	ErrEnded         = fault.New(fault.ErrClosed, "the attempt has ended, so it cannot be extended")
)

// An Extender starts an attempt's ack timeout again. Any goroutine may call it.
type Extender interface{ Extend() error }

// Context is a handler's context. It acts as context.WithDeadline does,
// but makes that context and its timer only if the handler looks, which would
// otherwise cost more than the rest of a delivery.
type Context struct {
	parent    context.Context
	deadline  time.Time  // zero for none
	extension *extension // nil unless the attempt can be extended

	mu     sync.Mutex
	made   context.Context
	cancel context.CancelFunc
	ended  bool
}

// An extension is an ack timeout that can be started again. A context's deadline must never
// move, so that is the end of MaxAttemptTime, and the timeout cancels it sooner. Context.mu guards it.
type extension struct {
	timeouts cursor.Timeouts
	began    time.Time
	expires  time.Time // zero for never

	// These are nil until the handler looks.
	timer  *time.Timer
	cancel context.CancelCauseFunc
}

// Begin readies a zero Context for an attempt that began at that time.
func (c *Context) Begin(parent context.Context, timeouts cursor.Timeouts, began time.Time) {
	c.parent = parent
	c.deadline = timeouts.Deadline(began, began)
	if timeouts.Extendable() {
		c.extension = &extension{timeouts: timeouts, began: began, expires: c.deadline}
		c.deadline = timeouts.Limit(began)
	}
}

// CalledOff reports whether the parent has ended, which tells the handler to give up through no fault of its own.
func (c *Context) CalledOff() bool { return c.parent.Err() != nil }

// Late reports whether the attempt has timed out.
func (c *Context) Late() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.isLateAt(time.Now())
}

func (c *Context) isLateAt(now time.Time) bool {
	expires := c.deadline
	if c.extension != nil {
		expires = c.extension.expires
	}
	return !expires.IsZero() && !now.Before(expires)
}

// Extend starts the ack timeout again.
func (c *Context) Extend() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	x, now := c.extension, time.Now()
	switch {
	case x == nil:
		return ErrNotExtendable
	case c.ended || c.isLateAt(now) || c.CalledOff():
		return ErrEnded
	}
	x.expires = x.timeouts.Deadline(x.began, now)
	return nil
}

// Deadline is that of MaxAttemptTime, or without one, of the ack timeout.
func (c *Context) Deadline() (time.Time, bool) { return c.deadline, !c.deadline.IsZero() }

// Done closes when the attempt times out, with the parent, or at End.
func (c *Context) Done() <-chan struct{} { return c.context().Done() }

// Err says why Done was closed.
func (c *Context) Err() error { return c.context().Err() }

// Value is the parent's.
func (c *Context) Value(key any) any { return c.context().Value(key) }

// String keeps a handler that prints its context from reading the fields.
func (c *Context) String() string { return "brock attempt" }

func (c *Context) context() context.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.made != nil {
		return c.made
	}
	parent := c.parent
	if c.extension != nil && !c.ended {
		parent = c.watchExtension()
	}
	if c.deadline.IsZero() {
		c.made, c.cancel = context.WithCancel(parent)
	} else {
		c.made, c.cancel = context.WithDeadlineCause(parent, c.deadline, errAckTimeout)
	}
	if c.ended {
		c.cancel()
	}
	return c.made
}

// watchExtension returns a context that ends when the ack timeout runs out before the deadline.
func (c *Context) watchExtension() context.Context {
	x := c.extension
	if x.expires.Equal(c.deadline) {
		return c.parent
	}
	watched, cancel := context.WithCancelCause(c.parent)
	x.cancel = cancel
	x.timer = time.AfterFunc(time.Until(x.expires), func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		switch {
		case c.ended || x.expires.Equal(c.deadline):
		case c.isLateAt(time.Now()):
			cancel(errAckTimeout)
		default:
			x.timer.Reset(time.Until(x.expires))
		}
	})
	if c.isLateAt(time.Now()) {
		cancel(errAckTimeout) // a handler that looks late must not have to wait for the timer
	}
	return watched
}

// End cancels the context, as the handler has returned.
func (c *Context) End() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ended = true
	if c.cancel != nil {
		c.cancel()
	}
	if x := c.extension; x != nil && x.timer != nil {
		x.timer.Stop()
		x.cancel(nil)
	}
}
