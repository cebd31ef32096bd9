package testkit

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing/synctest"
	"time"

	"github.com/brock/brock"
)

// ErrDeclined is the error of a handler that fails.
var ErrDeclined = errors.New("card declined")

// A Runner is a Run in the background that notes each call of its handler.
type Runner struct {
	cancel context.CancelFunc
	Done   <-chan error

	mu    sync.Mutex
	calls []string
}

// StartRun starts a Run in the background. It needs a bubble.
func (s *Store) StartRun(sub brock.Subscriber, h brock.Handler) *Runner {
	ctx, cancel := context.WithCancel(s.Ctx)
	r := &Runner{cancel: cancel}
	start := time.Now()
	r.Done = InBackground(func() error {
		return sub.Run(ctx, func(ctx context.Context, d *brock.Delivery) error {
			r.mu.Lock()
			r.calls = append(r.calls, fmt.Sprintf("%s at %v", AttemptLabel(d), time.Since(start)))
			r.mu.Unlock()
			return h(ctx, d)
		})
	})
	return r
}

// Seen returns the calls so far, each as "a#2 at 500ms", timed from the start of the Run.
func (r *Runner) Seen() []string {
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	return append([]string(nil), r.calls...)
}

// Stop cancels the Run's context and returns what the Run returned.
func (r *Runner) Stop() error {
	r.cancel()
	return <-r.Done
}

// AlwaysAck is a handler that succeeds at once.
func AlwaysAck(context.Context, *brock.Delivery) error { return nil }

// AlwaysFail is a handler that fails at once.
func AlwaysFail(context.Context, *brock.Delivery) error { return ErrDeclined }

// UntilCancelled is a handler that blocks until its context ends.
func UntilCancelled(ctx context.Context, _ *brock.Delivery) error {
	<-ctx.Done()
	return ctx.Err()
}

// AckAfter returns a handler that takes that long, whatever its context says.
func AckAfter(d time.Duration) brock.Handler {
	return func(context.Context, *brock.Delivery) error {
		time.Sleep(d)
		return nil
	}
}
