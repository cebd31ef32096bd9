// Package attempt has the two ends of one call of a handler: the context that it gets, and what is kept of its failure.
package attempt

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/fault"
)

// The reasons for which an Extender refuses.
var (
	ErrNotExtendable = fault.New(fault.ErrInvalid, "Extend needs a subscription that has a MaxAttemptTime")
	ErrEnded         = fault.New(fault.ErrClosed, "the attempt has ended, so it cannot be extended")
)

// An Extender starts an attempt's ack timeout again. Any goroutine may call it.
type Extender interface{ Extend() error }

// Terms are what attempts run under. Those that begin one after another may share them, and nobody changes them.
type Terms struct {
	Parent   context.Context
	Timeouts cursor.Timeouts
	// Began is when the first of the attempts did.
	Began time.Time
}

// Context is a handler's context. It acts as context.WithDeadline does, but works
// nothing out until someone asks, since that would cost more than the rest of a delivery.
type Context struct {
	terms *Terms
	delay time.Duration
	watch atomic.Pointer[watch] // nil until someone asks
	ended atomic.Bool
}

// Begin readies a zero Context for an attempt that began that long after terms.Began.
func (c *Context) Begin(terms *Terms, delay time.Duration) {
	c.terms = terms
	c.delay = delay
}

// CalledOff reports whether the parent has ended, which tells the handler to give up through no fault of its own.
func (c *Context) CalledOff() bool { return c.terms.Parent.Err() != nil }

// Late reports whether the attempt has timed out.
func (c *Context) Late() bool { return c.watched().isLate() }

// Extend starts the ack timeout again.
func (c *Context) Extend() error { return c.watched().extend() }

// Deadline is that of MaxAttemptTime, or without one, of the ack timeout.
func (c *Context) Deadline() (time.Time, bool) {
	deadline := c.watched().deadline
	return deadline, !deadline.IsZero()
}

// Done closes when the attempt times out, with the parent, or at End.
func (c *Context) Done() <-chan struct{} { return c.watched().context().Done() }

// Err says why Done was closed.
func (c *Context) Err() error { return c.watched().context().Err() }

// Value is the parent's.
func (c *Context) Value(key any) any { return c.watched().context().Value(key) }

// String keeps a handler that prints its context from reading the fields.
func (c *Context) String() string { return "brock attempt" }

// End cancels the context, as the handler has returned.
func (c *Context) End() {
	c.ended.Store(true)
	if w := c.watch.Load(); w != nil {
		w.end()
	}
}

func (c *Context) watched() *watch {
	if c.watch.Load() == nil {
		c.watch.CompareAndSwap(nil, newWatch(c.terms.Parent, c.terms.Timeouts, c.terms.Began.Add(c.delay)))
	}
	w := c.watch.Load()
	if c.ended.Load() {
		w.end() // End may have come before there was a watch
	}
	return w
}
