package attempt

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/brock/brock/internal/cursor"
)

var errAckTimeout = errors.New("brock: the handler outlasted AckTimeout")

// A watch keeps the time of one attempt. It makes a context and its timer only if the handler looks at them.
type watch struct {
	parent    context.Context
	deadline  time.Time  // zero for none
	extension *extension // nil unless the attempt can be extended

	mu     sync.Mutex
	made   context.Context
	cancel context.CancelFunc
	ended  bool
}

// An extension is an ack timeout that can be started again. A context's deadline must never
// move, so that is the end of MaxAttemptTime, and the timeout cancels it sooner. watch.mu guards it.
type extension struct {
	timeouts cursor.Timeouts
	began    time.Time
	expires  time.Time // zero for never

	// These are nil until the handler looks.
	timer  *time.Timer
	cancel context.CancelCauseFunc
}

func newWatch(parent context.Context, timeouts cursor.Timeouts, began time.Time) *watch {
	w := &watch{parent: parent, deadline: timeouts.Deadline(began, began)}
	if timeouts.Extendable() {
		w.extension = &extension{timeouts: timeouts, began: began, expires: w.deadline}
		w.deadline = timeouts.Limit(began)
	}
	return w
}

func (w *watch) isLate() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.isLateAt(time.Now())
}

func (w *watch) isLateAt(now time.Time) bool {
	expires := w.deadline
	if w.extension != nil {
		expires = w.extension.expires
	}
	return !expires.IsZero() && !now.Before(expires)
}

func (w *watch) extend() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	x, now := w.extension, time.Now()
	switch {
	case x == nil:
		return ErrNotExtendable
	case w.ended || w.isLateAt(now) || w.parent.Err() != nil:
		return ErrEnded
	}
	x.expires = x.timeouts.Deadline(x.began, now)
	return nil
}

func (w *watch) context() context.Context {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.made != nil {
		return w.made
	}
	parent := w.parent
	if w.extension != nil && !w.ended {
		parent = w.followExtension()
	}
	if w.deadline.IsZero() {
		w.made, w.cancel = context.WithCancel(parent)
	} else {
		w.made, w.cancel = context.WithDeadlineCause(parent, w.deadline, errAckTimeout)
	}
	if w.ended {
		w.cancel()
	}
	return w.made
}

// followExtension returns a context that ends when the ack timeout runs out before the deadline.
func (w *watch) followExtension() context.Context {
	x := w.extension
	if x.expires.Equal(w.deadline) {
		return w.parent
	}
	watched, cancel := context.WithCancelCause(w.parent)
	x.cancel = cancel
	x.timer = time.AfterFunc(time.Until(x.expires), func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		switch {
		case w.ended || x.expires.Equal(w.deadline):
		case w.isLateAt(time.Now()):
			cancel(errAckTimeout)
		default:
			x.timer.Reset(time.Until(x.expires))
		}
	})
	if w.isLateAt(time.Now()) {
		cancel(errAckTimeout) // a handler that looks late must not have to wait for the timer
	}
	return watched
}

// end may be called again.
func (w *watch) end() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ended = true
	if w.cancel != nil {
		w.cancel()
	}
	if x := w.extension; x != nil && x.timer != nil {
		x.timer.Stop()
		x.cancel(nil)
	}
}
