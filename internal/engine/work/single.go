package work

import (
	"context"
	"time"

	"github.com/brock/brock/internal/attempt"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/dispatch"
	"github.com/brock/brock/internal/engine/ingest"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/runner"
)

// Handler is the user's function, behind the root package's types.
type Handler func(ctx context.Context, handle dispatch.Handle, extender attempt.Extender) ([]ingest.Emission, error)

// A task is one attempt at one message.
type task struct {
	db     *commit.DB
	handle dispatch.Handle
	ctx    attempt.Context
}

func (t *task) Extend() error {
	if err := t.ctx.Extend(); err != nil {
		return err
	}
	tx := t.db.Lock()
	defer tx.Unlock()
	return t.handle.Delivery(tx).ExtendLocked(tx)
}

// A leasedTask is a task whose message is in no bundle. It is one allocation.
type leasedTask struct {
	task
	delivery dispatch.Delivery
	terms    attempt.Terms
}

// A singleWorker is the runner.Source of one goroutine of Run.
type singleWorker struct {
	*seat
	handler Handler
	current *task
	terms   *attempt.Terms // of the tasks since the last trip through the lock
	started int            // how many those are
	delay   time.Duration  // from the start of the first of those to that of the current one
	unused  []task         // for the next messages of the bundle
}

// Handle calls the handler, and encodes what it emitted before the lock is taken.
func (w *singleWorker) Handle(ctx context.Context) error {
	w.pass.Begin()
	emissions, err := w.handler(ctx, w.current.handle, w.current)
	if err == nil && len(emissions) > 0 {
		w.successes.add(nil, emissions) // a message of a bundle has no Delivery until finish
		w.successes.stage(w.run)
	}
	return err
}

// Next goes on with the bundle if it can. Otherwise it settles the last task
// and takes the next, in one hold of the lock unless it has to wait or yield.
func (w *singleWorker) Next(last runner.Result) *attempt.Context {
	onlyAck := w.needsOnlyAck(last)
	if w.bundle != nil && onlyAck && !w.run.Stopping() {
		if delay, ok := w.bundle.Start(w.started); ok {
			w.timings.Add(delay - w.delay)
			return w.beginInBundle(delay)
		}
	}
	if w.current != nil {
		w.pass.End()
		took := time.Since(w.terms.Began)
		w.pace.note(w.started, took)
		w.timings.Add(took - w.delay)
	}
	if !onlyAck {
		w.pace.breakStreak()
	}

	next := new(leasedTask)
	tx := w.run.pool.db.Lock()
	defer tx.Unlock()
	var now time.Time
	if w.current != nil {
		now = w.finish(tx, last)
	}
	return w.take(tx, next, now)
}

// needsOnlyAck reports whether the last task has succeeded and emitted nothing.
func (w *singleWorker) needsOnlyAck(last runner.Result) bool {
	return last.Outcome == runner.Succeeded && w.successes.none()
}

// take lets go of the lock until it has begun a task, or the run stops. now may be zero.
func (w *singleWorker) take(tx *commit.Tx, next *leasedTask, now time.Time) *attempt.Context {
	w.started = 0
	for !w.run.Stopping() {
		r := w.request(tx, &next.delivery, w.pace.bundleSize())
		if err := w.run.consumer.Take(w.run.Taking, tx, &r, now); err != nil {
			w.run.abort(tx, err)
			return nil
		}
		if r.Bundle != nil {
			w.enterBundle(tx, r.Bundle)
			w.terms = new(w.run.Terms(r.Bundle.Taken()))
			return w.beginInBundle(0)
		}
		if w.enter(tx, &next.delivery) {
			w.handling = append(w.handling, &next.delivery)
			next.terms = w.run.Terms(next.delivery.Lease(tx).Began)
			w.terms = &next.terms
			return w.begin(&next.task, next.delivery.Handle(), 0)
		}
		next.delivery.Release(tx)
		w.run.consumer.EndWork(tx)
		next = new(leasedTask)
		now = time.Time{}
	}
	w.run.consumer.WakeOthers(tx)
	return nil
}

// beginInBundle begins the task of the bundle's next message.
func (w *singleWorker) beginInBundle(delay time.Duration) *attempt.Context {
	if len(w.unused) == 0 {
		w.unused = make([]task, min(w.bundle.Len()-w.started, record.MessagesPerBlock))
	}
	t := &w.unused[0]
	w.unused = w.unused[1:]
	w.pass.MoveOn(w.bundle.Pos(w.started))
	return w.begin(t, w.bundle.Handle(w.started), delay)
}

func (w *singleWorker) begin(t *task, handle dispatch.Handle, delay time.Duration) *attempt.Context {
	t.db = w.run.pool.db
	t.handle = handle
	t.ctx.Begin(w.terms, delay)
	w.current = t
	w.delay = delay
	w.started++
	return &t.ctx
}

// finish records how a handler ended. It may let go of the lock. If it has
// read the clock since it last did, it returns the time, and otherwise zero.
func (w *singleWorker) finish(tx *commit.Tx, result runner.Result) (now time.Time) {
	if w.bundle != nil {
		w.unbundle(tx, w.needsOnlyAck(result))
		w.unused = nil
	}
	d := w.handling[0]
	w.current = nil
	w.terms = nil
	w.leave(tx, result)
	switch {
	case tx.Closed() || result.Outcome == runner.Interrupted:
		// The message stays unacked, for the next consumer.
	case result.Outcome == runner.Failed:
		w.fail(tx, d, result.Failure)
	case w.successes.none():
		now = time.Now()
		d.Ack(tx, now)
	default:
		w.successes.acks[0].Delivery = d
		w.storeSuccesses(tx)
	}
	w.successes.reset()
	d.Release(tx)
	w.run.consumer.EndWork(tx)
	return now
}
