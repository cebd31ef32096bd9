package broker

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/attempt"
	"github.com/brock/brock/internal/fault"
)

// A Consumer gives a back end's subscriber the life cycle of a [brock.Subscription]: one
// Run at a time, a drain, and a Close that a handler may call. Fill in the exported fields.
type Consumer struct {
	Config
	Tenant string
	Logger *slog.Logger
	// Publish stores emits and dead letters in a topic, given by its full name. It may be called again after any error.
	Publish func(ctx context.Context, topic string, msgs []brock.Message, deadLetter bool) error
	// Detach is called once, after Close, when no Run is left. It releases what the subscriber holds.
	Detach func() error

	mu     sync.Mutex
	run    *Run
	closed bool
}

// A Run is one call of [Consumer.Run].
type Run struct {
	*Consumer
	// Taking ends when no more handlers are to be started.
	Taking context.Context
	// Handling ends DrainTimeout later, when running handlers are to give up.
	Handling context.Context

	handler    brock.Handler
	caller     context.Context
	stopTaking context.CancelCauseFunc
	returned   chan struct{}
}

// Run calls loop, which takes messages until Taking ends and returns when its handlers have, and it has settled them.
func (c *Consumer) Run(ctx context.Context, h brock.Handler, loop func(*Run) error) error {
	if h == nil || ctx == nil {
		return fault.New(fault.ErrInvalid, "the Handler or the context is nil")
	}
	r := &Run{Consumer: c, handler: h, caller: ctx, returned: make(chan struct{})}
	var cancelHandlers context.CancelCauseFunc
	r.Handling, cancelHandlers = context.WithCancelCause(context.WithoutCancel(ctx))
	defer cancelHandlers(nil)
	r.Taking, r.stopTaking = context.WithCancelCause(ctx)
	defer r.stopTaking(nil)
	if err := c.begin(r); err != nil {
		return err
	}
	defer c.end(r)
	if c.DrainTimeout > 0 {
		context.AfterFunc(r.Taking, func() {
			select {
			case <-time.After(c.DrainTimeout):
				cancelHandlers(attempt.ErrDrainTimeout)
			case <-r.Handling.Done():
			}
		})
	}
	return loop(r)
}

// Stop starts the drain, for a loop that has failed.
func (r *Run) Stop() { r.stopTaking(nil) }

func (c *Consumer) begin(r *Run) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.closed:
		return fault.New(fault.ErrClosed, "this consumer of %s has been closed", &c.Config)
	case c.run != nil:
		return fault.New(fault.ErrBusy, "Run is already running on this consumer of %s; use Workers for more handlers", &c.Config)
	}
	c.run = r
	return nil
}

func (c *Consumer) end(r *Run) {
	defer close(r.returned)
	c.mu.Lock()
	closed := c.closed
	if !closed {
		c.run = nil
	}
	c.mu.Unlock()
	if !closed {
		return
	}
	if err := c.Detach(); err != nil {
		c.Logger.Warn("brock: a consumer did not detach cleanly", "topic", c.Topic, "subscription", c.Name, "error", err)
	}
}

// Close detaches now, or starts the drain of a Run and leaves that to it. It may be called again.
func (c *Consumer) Close() error {
	c.mu.Lock()
	r, again := c.run, c.closed
	c.closed = true
	c.mu.Unlock()
	switch {
	case r != nil:
		r.stopTaking(fault.ErrClosed)
	case !again:
		return c.Detach()
	}
	return nil
}

// settleTimeout is how long after its drain a Run may take to settle its messages and detach.
const settleTimeout = 10 * time.Second

// Wait follows Close, for a client that is closing. It gives up on handlers that ignore the end of the drain.
func (c *Consumer) Wait() error {
	c.mu.Lock()
	r := c.run
	c.mu.Unlock()
	if r == nil {
		return nil
	}
	<-r.Handling.Done() // which the end of the Run also brings
	select {
	case <-r.returned:
		return nil
	case <-time.After(settleTimeout):
		return fault.New(fault.ErrClosed, "the client closed with handlers of %s still running", &c.Config)
	}
}
