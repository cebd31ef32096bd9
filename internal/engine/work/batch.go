package work

import (
	"context"
	"slices"
	"time"

	"github.com/brock/brock/internal/attempt"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/dispatch"
	"github.com/brock/brock/internal/engine/ingest"
	"github.com/brock/brock/internal/runner"
)

const defaultBatchSize = 100

// BatchHandler is the user's function, behind the root package's types. Unless it fails, it returns a report for each delivery.
type BatchHandler func(ctx context.Context, ds []*dispatch.Delivery, extender attempt.Extender) ([]Report, error)

// A Report is what a handler has done with one delivery of a batch.
type Report struct {
	Failure   error
	Emissions []ingest.Emission
}

// A batch is one attempt at several messages.
type batch struct {
	db       *commit.DB
	attempt  *dispatch.BatchAttempt
	ctx      attempt.Context
	gathered []*dispatch.Delivery // all that have to be released
	members  []member             // those of them that the handler gets
}

func (b *batch) Extend() error {
	tx := b.db.Lock()
	defer tx.Unlock()
	if err := b.ctx.Extend(); err != nil {
		return err
	}
	b.attempt.Extend(tx)
	return nil
}

type member struct {
	delivery *dispatch.Delivery
	own      runner.Result // what the handler has said of this one alone
	follows  bool          // an earlier member that it must not overtake has failed
}

// A batchWorker is the runner.Source of one goroutine of RunBatch.
type batchWorker struct {
	*seat
	handler BatchHandler
	rules   dispatch.BatchRules
	current *batch
}

// Handle calls the handler. Before the lock is taken, it works out which messages can be acked, and encodes what those emitted.
func (w *batchWorker) Handle(ctx context.Context) error {
	w.pass.Begin()
	defer w.pass.End()
	b := w.current
	reports, err := w.handler(ctx, w.handling, b)

	broken := map[int]bool{} // the chains in which a member has failed
	for i, report := range reports {
		m := &b.members[i]
		chain := m.delivery.Chain()
		switch {
		case broken[chain]:
			m.follows = true
		case report.Failure != nil:
			m.own = w.run.Judge(&b.ctx, report.Failure)
			broken[chain] = chain != 0
		case err == nil:
			w.successes.add(m.delivery, report.Emissions)
		}
	}
	if err == nil {
		w.successes.stage(w.run)
	}
	return err
}

// Next settles the last batch and gathers the next.
func (w *batchWorker) Next(last runner.Result) *attempt.Context {
	tx := w.run.pool.db.Lock()
	defer tx.Unlock()
	if w.current != nil {
		w.finish(tx, last)
	}
	for !w.run.Stopping() {
		gathered, err := w.run.consumer.Gather(w.run.Taking, tx, w.rules)
		if err != nil {
			w.run.abort(tx, err)
			return nil
		}
		if w.begin(tx, gathered) {
			return &w.current.ctx
		}
		w.release(tx, gathered)
	}
	w.run.consumer.WakeOthers(tx)
	return nil
}

// begin makes a batch the current one, and reports false if its handler is not to be called. It may let go of the lock.
func (w *batchWorker) begin(tx *commit.Tx, gathered []*dispatch.Delivery) bool {
	// A message may have been acked by an earlier attempt, or trimmed, since it was taken.
	isLive := func(d *dispatch.Delivery) bool { return d.Lease(tx).Live() }
	first := slices.IndexFunc(gathered, isLive)
	if first < 0 || !w.mayStart(tx) || !w.enter(tx, gathered[first]) {
		return false
	}
	b := &batch{db: w.run.pool.db, gathered: gathered, members: make([]member, 0, len(gathered))}
	for i, d := range gathered {
		if !isLive(d) {
			continue
		}
		if i != first {
			w.pass.Add(tx, d.Lease(tx).Pos)
		}
		b.members = append(b.members, member{delivery: d})
		w.handling = append(w.handling, d)
	}
	now := time.Now()
	b.attempt = w.run.consumer.BeginBatch(tx, w.handling, now)
	b.ctx.Begin(w.run.Handling, w.run.timeouts, now)
	w.current = b
	return true
}

// finish records how a handler ended. It may let go of the lock.
func (w *batchWorker) finish(tx *commit.Tx, whole runner.Result) {
	b := w.current
	w.current = nil
	w.leave(tx, whole)
	switch {
	case whole.Outcome == runner.Succeeded:
		b.attempt.Succeeded(tx)
	case whole.Outcome == runner.Failed && !whole.Failure.Advice.Snooze:
		b.attempt.Failed(tx)
	}
	for _, m := range b.members {
		m.delivery.StopTimeout(tx) // settling may have to wait, and the handler has done its part
	}
	for _, m := range b.members {
		if !tx.Closed() {
			w.settleIfFailed(tx, m, whole)
		}
	}
	if whole.Outcome == runner.Succeeded && !tx.Closed() && !w.successes.none() {
		w.storeSuccesses(tx)
	}
	w.successes.reset()
	w.release(tx, b.gathered)
}

// settleIfFailed may let go of the lock. A message that it neither fails nor leaves to be acked comes again, at no cost in attempts.
func (w *batchWorker) settleIfFailed(tx *commit.Tx, m member, whole runner.Result) {
	switch {
	case m.follows || m.own.Outcome == runner.Interrupted:
		m.delivery.Release(tx) // now, so that it does not count as in flight while emits wait for room
	case m.own.Outcome == runner.Failed:
		if !m.own.Late {
			m.delivery.SingleOut(tx)
		}
		w.fail(tx, m.delivery, m.own.Failure)
	case whole.Outcome == runner.Failed:
		w.fail(tx, m.delivery, whole.Failure)
	}
}

func (w *batchWorker) release(tx *commit.Tx, gathered []*dispatch.Delivery) {
	for _, d := range gathered {
		d.Release(tx)
	}
	w.run.consumer.EndWork(tx)
}
