package broker

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/runner"
)

// A Consumer gives a back end's subscriber the life cycle of a [brock.Subscription]: one
// Run at a time, a drain, and a Close that a handler may call. Fill in the exported fields.
type Consumer struct {
	Config
	Tenant string
	Logger *slog.Logger
	// Supported returns an error for a message with a field that the broker cannot honour.
	Supported func(*brock.Message) error
	// Publish stores emits and dead letters in a topic, given by its full name. It may be called again after any error.
	Publish func(ctx context.Context, topic string, msgs []brock.Message, deadLetter bool) error
	// Detach releases what the subscriber holds. It is called once: after Close, when no Run is left or CloseAll has given up on it.
	Detach func() error

	mu     sync.Mutex
	run    *Run
	closed bool

	detachOnce sync.Once
	detachErr  error
}

// A Run is one call of [Consumer.Serve].
type Run struct {
	*Consumer
	*runner.Run

	handler  brock.Handler
	returned chan struct{}
}

// Serve is a subscriber's Run. It calls loop, which starts workers, feeds them until
// Taking ends, and returns when they have ended and it has settled their messages.
func (c *Consumer) Serve(ctx context.Context, h brock.Handler, loop func(*Run) error) error {
	if h == nil || ctx == nil {
		return fault.New(fault.ErrInvalid, "the Handler or the context is nil")
	}
	r := &Run{Consumer: c, handler: h, returned: make(chan struct{})}
	r.Run = runner.Start(ctx, runner.Config{Timeouts: c.timeouts(), DrainTimeout: c.DrainTimeout})
	defer r.End()
	if err := c.begin(r); err != nil {
		return err
	}
	defer c.end(r)
	return loop(r)
}

func (c *Consumer) begin(r *Run) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.closed:
		return fault.New(fault.ErrClosed, "this consumer of %s has been closed", &c.Config)
	case c.run != nil:
		return runner.AlreadyRunning(c.String())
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
	if err := c.detach(); err != nil {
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
		r.Stop()
	case !again:
		return c.detach()
	}
	return nil
}

func (c *Consumer) detach() error {
	c.detachOnce.Do(func() { c.detachErr = c.Detach() })
	return c.detachErr
}

// CloseAll is for a client that is closing. It drains its consumers side by side, and detaches them.
func CloseAll(consumers []*Consumer) error {
	errs := make([]error, len(consumers))
	var closing sync.WaitGroup
	for i, c := range consumers {
		closing.Go(func() {
			_ = c.Close() // detach repeats its error
			errs[i] = errors.Join(c.awaitRun(), c.detach())
		})
	}
	closing.Wait()
	return errors.Join(errs...)
}

// settleTimeout is how long after its drain a Run may take to settle its messages and detach.
const settleTimeout = 10 * time.Second

// awaitRun follows Close. It gives up on handlers that ignore the end of the drain.
func (c *Consumer) awaitRun() error {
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
