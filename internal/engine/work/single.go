package work

import (
	"context"
	"time"

	"github.com/brock/brock/internal/attempt"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/dispatch"
	"github.com/brock/brock/internal/engine/ingest"
	"github.com/brock/brock/internal/runner"
)

// Handler is the user's function, behind the root package's types.
type Handler func(ctx context.Context, d *dispatch.Delivery, extender attempt.Extender) ([]ingest.Emission, error)

// tasksPerBlock tasks share one allocation. A Delivery that a handler keeps holds its whole block, so blocks are small.
const tasksPerBlock = 8

// A task is one attempt at one message.
type task struct {
	delivery dispatch.Delivery
	ctx      attempt.Context
}

func (t *task) Extend() error {
	if err := t.ctx.Extend(); err != nil {
		return err
	}
	return t.delivery.Extend()
}

// A singleWorker is the runner.Source of one goroutine of Run.
type singleWorker struct {
	*seat
	handler Handler
	current *task
	unused  []task
}

func (w *singleWorker) newTask() *task {
	if len(w.unused) == 0 {
		w.unused = make([]task, tasksPerBlock)
	}
	t := &w.unused[0]
	w.unused = w.unused[1:]
	return t
}

// Handle calls the handler, and encodes what it emitted before the lock is taken.
func (w *singleWorker) Handle(ctx context.Context) error {
	w.pass.Begin()
	defer w.pass.End()
	emissions, err := w.handler(ctx, &w.current.delivery, w.current)
	if err == nil && len(emissions) > 0 {
		w.successes.add(&w.current.delivery, emissions)
		w.successes.stage(w.run)
	}
	return err
}

// Next settles the last task and takes the next, in one hold of the lock unless it has to wait or yield.
func (w *singleWorker) Next(last runner.Result) *attempt.Context {
	next := w.newTask()
	tx := w.run.pool.db.Lock()
	defer tx.Unlock()
	var now time.Time
	if w.current != nil {
		now = w.finish(tx, last)
	}
	for !w.run.Stopping() {
		if err := w.run.consumer.Take(w.run.Taking, tx, &next.delivery, now); err != nil {
			w.run.abort(tx, err)
			return nil
		}
		if w.enter(tx, &next.delivery) {
			w.current = next
			w.handling = append(w.handling, &next.delivery)
			next.ctx.Begin(w.run.Handling, w.run.timeouts, next.delivery.Lease(tx).Began)
			return &next.ctx
		}
		next.delivery.Release(tx)
		w.run.consumer.EndWork(tx)
		next = w.newTask()
		now = time.Time{}
	}
	w.run.consumer.WakeOthers(tx)
	return nil
}

// finish records how a handler ended. It may let go of the lock. If it has
// read the clock since it last did, it returns the time, and otherwise zero.
func (w *singleWorker) finish(tx *commit.Tx, result runner.Result) (now time.Time) {
	d := &w.current.delivery
	w.current = nil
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
		w.storeSuccesses(tx)
	}
	w.successes.reset()
	d.Release(tx)
	w.run.consumer.EndWork(tx)
	return now
}
