package engine

import (
	"context"
	"errors"
	"sync"
	"time"
)

var errAckTimeout = errors.New("brock: the handler outlasted AckTimeout")

// attemptContext is a handler's context. It acts as context.WithDeadline does,
// but makes that context and its timer only if the handler looks, which would
// otherwise cost more than the rest of a delivery.
type attemptContext struct {
	parent   context.Context
	deadline time.Time // zero for none

	mu     sync.Mutex
	made   context.Context
	cancel context.CancelFunc
	ended  bool
}

func (c *attemptContext) Deadline() (time.Time, bool) { return c.deadline, !c.deadline.IsZero() }
func (c *attemptContext) Done() <-chan struct{}       { return c.context().Done() }
func (c *attemptContext) Err() error                  { return c.context().Err() }
func (c *attemptContext) Value(key any) any           { return c.context().Value(key) }

// String keeps a handler that prints its context from reading the fields.
func (c *attemptContext) String() string { return "brock.attemptContext" }

func (c *attemptContext) context() context.Context {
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

// end cancels the context, as the handler has returned.
func (c *attemptContext) end() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended = true; c.cancel != nil {
		c.cancel()
	}
}
