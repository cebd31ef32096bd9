package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"strings"
	"time"

	"github.com/brock/brock/internal/fault"
)

// Handler is the user's function, behind the root package's types.
type Handler func(ctx context.Context, r Record, d *Delivery) error

var errDrainTimeout = errors.New("brock: the handler outlasted DrainTimeout")

// A run is one call of Run.
type run struct {
	c       *Consumer
	handler Handler

	caller     context.Context // as given to Run; it ends a moment before taking does
	taking     context.Context // ends when no more is to be taken
	stopTaking context.CancelFunc
	handling   context.Context // ends when running handlers are to give up

	current []*Delivery // per worker, while its handler runs
	busy    int
	workers int
	err     error
	overdue []string // names the handlers that outlasted the drain; set before drained is closed

	finished chan struct{} // no worker is left
	drained  chan struct{} // they finished, or the drain timed out
	returned chan struct{}
}

// Run calls the handler for each message until ctx ends or the consumer or the engine closes.
func (c *Consumer) Run(ctx context.Context, h Handler) error {
	e := c.s.e
	r := &run{
		c: c, handler: h, caller: ctx, workers: c.config.Workers, current: make([]*Delivery, c.config.Workers),
		finished: make(chan struct{}), drained: make(chan struct{}), returned: make(chan struct{}),
	}
	if err := r.register(ctx); err != nil {
		return err
	}
	defer close(r.returned)

	var cancelHandlers context.CancelCauseFunc
	r.taking, r.stopTaking = context.WithCancel(ctx)
	r.handling, cancelHandlers = context.WithCancelCause(context.WithoutCancel(ctx))
	defer cancelHandlers(nil)
	// Not an errgroup: waiting for one cannot be given up, and a handler may never return.
	for worker := range c.config.Workers {
		go r.work(worker, nil, nil)
	}

	select {
	case <-r.taking.Done():
	case <-c.halt:
	}
	r.stopTaking()
	if !r.drain() {
		cancelHandlers(errDrainTimeout)
	}
	close(r.drained)
	select {
	case <-r.finished:
	case <-e.abandon:
	}
	return r.conclude()
}

// register takes the lock.
func (r *run) register(ctx context.Context) error {
	c := r.c
	c.s.e.mu.Lock()
	defer c.s.e.unlock()
	if c.halted || ctx == nil {
		return c.stopped(ctx)
	}
	if c.run != nil {
		return fault.New(fault.ErrBusy, "Run is already running on this consumer of %s; use Workers for more handlers", describe(c.s.Subscription))
	}
	c.run, c.s.e.runs[r] = r, struct{}{}
	return nil
}

// drain runs without the lock, and reports whether the handlers finished in time.
func (r *run) drain() bool {
	var timeout <-chan time.Time
	if d := r.c.config.DrainTimeout; d > 0 {
		timer := time.NewTimer(d)
		defer timer.Stop()
		timeout = timer.C
	}
	select {
	case <-r.finished:
		return true
	case <-timeout:
	}

	s := r.c.s
	s.e.mu.Lock()
	defer s.e.unlock()
	var ids []string
	for _, d := range r.current {
		if d != nil {
			ids = append(ids, fmt.Sprintf("%d:%d", d.lease.Partition, d.lease.Record.Seq))
			s.cursor.Spare(&d.lease) // stopping is never a failed attempt, however long it takes
		}
	}
	if len(ids) > 0 {
		r.overdue = []string{fmt.Sprintf("%s, message %s", describe(s.Subscription), strings.Join(ids, ", "))}
	}
	return false
}

// conclude takes the lock, and waits for the run's acks so that a clean stop repeats nothing.
func (r *run) conclude() error {
	e := r.c.s.e
	e.mu.Lock()
	delete(e.runs, r)
	if r.busy > 0 {
		e.unlock()
		return fault.New(fault.ErrClosed, "the log closed with handlers of %s still running", describe(r.c.s.Subscription))
	}
	r.c.run = nil
	failure := r.err
	if err := e.commit(context.Background()); err != nil {
		return err
	}
	return failure
}

// work is a worker's goroutine. It starts by settling d, if it replaces a worker that ended.
func (r *run) work(worker int, d *Delivery, result error) {
	inHandler := false
	defer func() {
		if inHandler {
			go r.work(worker, d, errors.New("the handler called runtime.Goexit"))
		}
	}()
	for {
		if d = r.exchange(worker, d, result); d == nil {
			return
		}
		inHandler = true
		result = r.call(d)
		inHandler = false
	}
}

// call runs the handler, without the lock.
func (r *run) call(d *Delivery) (err error) {
	defer func() {
		d.ctx.end()
		if p := recover(); p != nil {
			err = &panicError{fmt.Sprint(p), string(debug.Stack())}
		}
	}()
	record, err := d.Record()
	if err != nil {
		return err
	}
	return r.handler(&d.ctx, record, d)
}

type panicError struct{ value, stack string }

func (e *panicError) Error() string { return "panic: " + e.value + "\n\n" + e.stack }

// exchange takes the lock, settles a worker's last delivery, and waits for its next.
// It returns nil when the worker is to end.
func (r *run) exchange(worker int, last *Delivery, result error) *Delivery {
	c, e := r.c, r.c.s.e
	var o outcome
	if result != nil {
		o = r.outcomeOf(result)
	}
	e.mu.Lock()
	defer e.unlock()
	if last != nil {
		r.settle(last, o)
		r.current[worker] = nil
		r.busy--
		c.detachIfIdle()
	}

	if r.caller.Err() != nil {
		r.stopTaking()
	}
	d, err := c.next(r.taking, true)
	if err == nil {
		d.ctx.parent, d.ctx.deadline = r.handling, d.lease.Deadline
		r.current[worker] = d
		r.busy++
		return d
	}
	if r.taking.Err() == nil && !c.halted {
		r.err = err
		r.stopTaking()
	}
	if r.workers--; r.workers == 0 {
		close(r.finished)
	}
	return nil
}

// An outcome is how a handler ended. The zero outcome is success.
type outcome struct {
	failed      bool
	failure     failure
	interrupted bool // the error is only the echo of a stop
	panicked    *panicError
}

// outcomeOf runs without the lock.
func (r *run) outcomeOf(err error) (o outcome) {
	o = outcome{failed: true, failure: failureOf(err), interrupted: r.handling.Err() != nil}
	defer func() { _ = recover() }() // a nil pointer's Unwrap may panic
	o.panicked, _ = errors.AsType[*panicError](err)
	if r.stopping() {
		for _, echo := range []error{context.Canceled, fault.ErrClosed, r.caller.Err(), context.Cause(r.caller)} {
			o.interrupted = o.interrupted || errors.Is(err, echo)
		}
	}
	return o
}

// stopping needs no lock.
func (r *run) stopping() bool {
	select {
	case <-r.c.halt:
		return true
	default:
		return r.caller.Err() != nil || r.taking.Err() != nil
	}
}

// settle records how a handler ended. It may let go of the lock.
func (r *run) settle(d *Delivery, o outcome) {
	s, e := r.c.s, r.c.s.e
	defer s.cursor.Release(&d.lease)
	if o.panicked != nil {
		e.note(slog.LevelError, "brock: a handler panicked", "topic", s.Topic.Name, "subscription", s.Name,
			"partition", d.lease.Partition, "seq", d.lease.Record.Seq, "panic", o.panicked.value, "stack", o.panicked.stack)
	}
	switch {
	case e.phase == closed || o.interrupted:
	case !o.failed:
		s.ack(d.lease.Pos)
	case e.admit(context.Background()) == nil && d.lease.Live():
		now := time.Now()
		if deadline := d.lease.Deadline; !deadline.IsZero() && !now.Before(deadline) {
			o.failure = s.timedOut()
		}
		s.fail(&d.lease, o.failure, now)
	}
}
