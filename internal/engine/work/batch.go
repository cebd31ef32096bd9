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

// BatchHandler is the user's function, behind the root package's types. It returns
// a report for each delivery, or none if they would all be empty. It must not keep the list of handles.
type BatchHandler func(ctx context.Context, handles []dispatch.Handle, extender attempt.Extender) ([]Report, error)

// A Report is what a handler has done with one delivery of a batch.
type Report struct {
	Failure   error
	Emissions []ingest.Emission
}

// A batch is one attempt at several messages.
type batch struct {
	db       *commit.DB
	attempt  *dispatch.BatchAttempt
	terms    attempt.Terms
	ctx      attempt.Context
	gathered []*dispatch.Delivery // all that have to be released
	members  []member             // those of them that the handler gets; a bundle has none until it is dissolved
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
	handles []dispatch.Handle // of the current batch
}

// Handle calls the handler. Before the lock is taken, it works out which messages can be acked, and encodes what those emitted.
func (w *batchWorker) Handle(ctx context.Context) error {
	b := w.current
	if w.bundle != nil {
		w.listBundle()
	}
	w.pass.Begin()
	reports, err := w.handler(ctx, w.handles, b)
	if len(reports) == 0 && w.bundle != nil {
		return err
	}
	if len(reports) == 0 {
		reports = make([]Report, len(w.handles))
	}
	if w.bundle != nil {
		tx := b.db.Lock()
		w.unbundleBatch(tx, false)
		tx.Unlock()
	}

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

// listBundle does what begin does for each member of a gathered batch. It needs no lock.
func (w *batchWorker) listBundle() {
	for i := range w.bundle.Len() {
		w.handles = append(w.handles, w.bundle.Handle(i))
		if i > 0 {
			w.pass.AddInnocent(w.bundle.Pos(i))
		}
	}
}

// unbundleBatch makes the current batch one that could have been gathered.
func (w *batchWorker) unbundleBatch(tx *commit.Tx, onlyAcks bool) {
	w.unbundle(tx, onlyAcks)
	b := w.current
	b.gathered = slices.Clone(w.handling)
	for _, d := range b.gathered {
		b.members = append(b.members, member{delivery: d})
	}
}

// Next settles the last batch and gathers the next.
func (w *batchWorker) Next(last runner.Result) *attempt.Context {
	if w.current != nil {
		w.pass.End()
		took := time.Since(w.current.terms.Began)
		w.pace.note(len(w.handles), took)
		w.timings.Add(took)
		clear(w.handles)
		w.handles = w.handles[:0]
	}
	tx := w.run.pool.db.Lock()
	defer tx.Unlock()
	if w.current != nil {
		w.finish(tx, last)
	}
	for !w.run.Stopping() {
		r := w.request(tx, new(dispatch.Delivery), w.rules.Size)
		gathered, err := w.run.consumer.Gather(w.run.Taking, tx, &r, w.rules)
		if err != nil {
			w.run.abort(tx, err)
			return nil
		}
		if r.Bundle != nil {
			w.enterBundle(tx, r.Bundle)
			w.beginAttempt(&batch{attempt: r.Bundle.Batch()}, r.Bundle.Taken())
			return &w.current.ctx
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
	b := &batch{gathered: gathered, members: make([]member, 0, len(gathered))}
	for i, d := range gathered {
		if !isLive(d) {
			continue
		}
		if i != first {
			w.pass.Add(tx, d.Lease(tx).Pos)
		}
		b.members = append(b.members, member{delivery: d})
		w.handling = append(w.handling, d)
		w.handles = append(w.handles, d.Handle())
	}
	now := time.Now()
	b.attempt = w.run.consumer.BeginBatch(tx, w.handling, now)
	w.beginAttempt(b, now)
	return true
}

func (w *batchWorker) beginAttempt(b *batch, now time.Time) {
	b.db = w.run.pool.db
	b.terms = w.run.Terms(now)
	b.ctx.Begin(&b.terms, 0)
	w.current = b
}

// finishBundle acks the batch of a bundle that has succeeded whole, or failing that, readies it to be settled one by one.
func (w *batchWorker) finishBundle(tx *commit.Tx, whole runner.Result) {
	succeeded := whole.Outcome == runner.Succeeded
	if succeeded {
		w.bundle.AckAll(tx)
	}
	w.unbundleBatch(tx, succeeded)
	if succeeded {
		// There are members only if the bundle was dissolved before it could be acked.
		for _, m := range w.current.members {
			w.successes.add(m.delivery, nil)
		}
	}
}

// finish records how a handler ended. It may let go of the lock.
func (w *batchWorker) finish(tx *commit.Tx, whole runner.Result) {
	if w.bundle != nil {
		w.finishBundle(tx, whole)
	}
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
