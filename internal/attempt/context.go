// Package attempt is what one call of a handler has in common on the Log and on the brokers.
package attempt

import (
	"context"
	"errors"
	"sync"
	"time"
)

// The causes with which a handler's context ends.
var (
	errAckTimeout   = errors.New("brock: the handler outlasted AckTimeout")
	ErrDrainTimeout = errors.New("brock: the handler outlasted DrainTimeout")
)

// Context is a handler's context. It acts as context.WithDeadline does,
// but makes that context and its timer only if the handler looks, which would
// otherwise cost more than the rest of a delivery.
type Context struct {
	parent   context.Context
	deadline time.Time // zero for none

	mu     sync.Mutex
	made   context.Context
	cancel context.CancelFunc
	ended  bool
}

// Begin readies a zero Context.
func (c *Context) Begin(parent context.Context, deadline time.Time) {
	c.parent, c.deadline = parent, deadline
}

// Deadline is that of the ack timeout.
func (c *Context) Deadline() (time.Time, bool) { return c.deadline, !c.deadline.IsZero() }

// Done closes at the deadline, with the parent, or at End.
func (c *Context) Done() <-chan struct{} { return c.context().Done() }

// Err says which.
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
	if c.deadline.IsZero() {
		c.made, c.cancel = context.WithCancel(c.parent)
	} else {
		c.made, c.cancel = context.WithDeadlineCause(c.parent, c.deadline, errAckTimeout)
	}
	if c.ended {
		c.cancel()
	}
	return c.made
}

// End cancels the context, as the handler has returned.
func (c *Context) End() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended = true; c.cancel != nil {
		c.cancel()
	}
}
