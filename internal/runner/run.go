// Package runner calls handlers, for the Log and for the brokers alike.
//
// It owns all that a user sees of a Run whatever the back end: the workers, panics, late
// failures, the drain, and telling a failure from the echo of a stop. A back end adds a
// [Source] for each worker, which says where messages come from and how they are settled.
package runner

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/brock/brock/internal/attempt"
	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/fault"
)

var errDrainTimeout = errors.New("brock: the handler outlasted DrainTimeout")

// Config configures a Run. The root package documents the timeouts.
type Config struct {
	Timeouts     cursor.Timeouts
	DrainTimeout time.Duration
	// Overdue, if set, is called when the drain times out, just before Handling ends.
	Overdue func()
}

// A Run is one call of a subscriber's Run method. It takes messages, then drains, and then ends.
type Run struct {
	// Taking ends when no more handlers are to be started, which begins the drain.
	Taking context.Context
	// Handling ends when running handlers are to give up: DrainTimeout later, or at End.
	Handling context.Context

	config       Config
	caller       context.Context
	ignoreCaller func() bool
	stopTaking   context.CancelFunc
	stopHandling context.CancelCauseFunc
	drained      chan struct{}

	// unfinished counts the workers, and one more until Wait is called, so that it reaches 0 only once.
	unfinished atomic.Int64
	finished   chan struct{}
}

// Start returns a Run with no workers, which stops taking when ctx ends. Call End when done with it.
func Start(ctx context.Context, config Config) *Run {
	r := &Run{config: config, caller: ctx, drained: make(chan struct{}), finished: make(chan struct{})}
	r.unfinished.Store(1)
	// Cancelling a child of ctx would call the methods of ctx, which are the user's code.
	// Stop is called under a back end's lock, so neither context is such a child.
	values := context.WithoutCancel(ctx)
	r.Taking, r.stopTaking = context.WithCancel(values)
	r.Handling, r.stopHandling = context.WithCancelCause(values)
	r.ignoreCaller = context.AfterFunc(ctx, r.Stop)
	context.AfterFunc(r.Taking, r.drain)
	return r
}

// Terms returns those of the attempts that begin from that time on.
func (r *Run) Terms(began time.Time) attempt.Terms {
	return attempt.Terms{Parent: r.Handling, Timeouts: r.config.Timeouts, Began: began}
}

// Stop begins the drain. It does not block, and may be called again.
func (r *Run) Stop() { r.stopTaking() }

// Stopping reports whether the drain has begun.
func (r *Run) Stopping() bool {
	// The caller's context ends a moment before Taking does. A handler may
	// have seen that already, and no new message must start after it.
	if r.caller.Err() != nil {
		r.Stop()
	}
	return r.Taking.Err() != nil
}

// drain cancels the handlers that outlast the timeout.
func (r *Run) drain() {
	defer close(r.drained)
	if r.config.DrainTimeout == fault.Unlimited {
		return
	}
	timeout := time.NewTimer(r.config.DrainTimeout)
	defer timeout.Stop()
	select {
	case <-r.Handling.Done():
	case <-timeout.C:
		if r.config.Overdue != nil {
			r.config.Overdue()
		}
		r.stopHandling(errDrainTimeout)
	}
}

// Wait returns when every worker has ended. Call it once, after the last Go. A handler may
// never return, so Wait also gives up when abandon, which may be nil, is closed.
func (r *Run) Wait(abandon <-chan struct{}) {
	r.finishOne()
	select {
	case <-r.finished:
	case <-abandon:
	}
}

func (r *Run) finishOne() {
	if r.unfinished.Add(-1) == 0 {
		close(r.finished)
	}
}

// End ends both contexts. Once it returns, Overdue is not running and will not be called.
func (r *Run) End() {
	r.ignoreCaller()
	r.stopHandling(nil)
	r.stopTaking()
	<-r.drained
}

// AlreadyRunning returns the error for a second Run on one consumer of the named subscription.
func AlreadyRunning(subscription string) error {
	return fault.New(fault.ErrBusy, "Run is already running on this consumer of %s; use Workers for more handlers", subscription)
}
