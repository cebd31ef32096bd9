package remote

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/attempt"
	"github.com/brock/brock/internal/bridge"
	"github.com/brock/brock/internal/broker"
	"github.com/brock/brock/internal/engine/ingest"
	"github.com/brock/brock/internal/engine/proxy"
	"github.com/brock/brock/internal/runner"
	"github.com/brock/brock/internal/wire"
)

var allowExtend = bridge.AllowExtend.(func(*brock.Delivery, attempt.Extender))

// extendEvery is how often the server is told of a handler that keeps extending. The server's timeouts have more grace than that.
const extendEvery = 500 * time.Millisecond

// A worker is the runner.Source of one goroutine of Run.
type worker struct {
	run     *broker.Run
	handler brock.Handler
	index   int

	attachment *attachment
	// handling ends with the Run's, or with the attachment, whose leases are then over.
	handling     context.Context
	stopHandling func()

	portion *portion // nil until the attachment has sent one
	current *task
}

// A task keeps all that a handler is given together, so that it costs one allocation.
type task struct {
	terms    attempt.Terms
	ctx      attempt.Context
	delivery brock.Delivery

	link       *link
	loan       *proxy.Loan
	coming     int
	lastExtend atomic.Int64 // the time since the attempt began
}

// Extend has no need to wait for the server, as the attempt's own time is kept here.
func (t *task) Extend() error {
	if err := t.ctx.Extend(); err != nil {
		return err
	}
	if age := time.Since(t.terms.Began); age-time.Duration(t.lastExtend.Load()) >= extendEvery {
		t.lastExtend.Store(int64(age))
		t.link.Send(&wire.Extend{Ticket: t.loan.Ticket})
	}
	return nil
}

func newWorker(r *broker.Run, h brock.Handler, index int, a *attachment) *worker {
	w := &worker{run: r, handler: h, index: index}
	w.moveTo(a)
	return w
}

func (w *worker) moveTo(a *attachment) {
	handling, cancel := context.WithCancelCause(w.run.Handling)
	ignoreLoss := context.AfterFunc(a.Context(), func() {
		cancel(fmt.Errorf("brock: the connection to the server was lost: %w", context.Cause(a.Context())))
	})
	w.attachment, w.handling, w.portion = a, handling, nil
	w.stopHandling = func() {
		ignoreLoss()
		cancel(nil)
	}
}

func (w *worker) Handle(ctx context.Context) error {
	t := w.current
	d := &t.delivery
	if err := w.portion.decoder.decode(&d.Record, t.loan.Partition, &t.loan.Record, t.coming); err != nil {
		return err
	}
	t.loan.Record.Body = nil // or a delivery that is kept would keep its whole portion
	if err := w.handler(ctx, d); err != nil {
		return err
	}
	return d.Failure()
}

func (w *worker) Next(last runner.Result) *attempt.Context {
	if w.current != nil {
		w.conclude(last)
	}
	for {
		if w.portion != nil && !w.run.Stopping() && w.handling.Err() == nil {
			if loan, coming := w.portion.next(); loan != nil {
				return w.begin(loan, coming)
			}
		}
		if !w.exchange() {
			w.stopHandling()
			return nil
		}
	}
}

func (w *worker) begin(loan *proxy.Loan, coming int) *attempt.Context {
	t := &task{link: w.attachment.link, loan: loan, coming: coming}
	t.delivery.Attempt, t.delivery.Redriven = loan.Attempt, loan.Redriven
	t.terms = w.run.Terms(time.Now())
	t.terms.Parent = w.handling
	t.ctx.Begin(&t.terms, 0)
	allowExtend(&t.delivery, t)
	w.current = t
	return &t.ctx
}

// conclude notes how the current task has ended.
func (w *worker) conclude(result runner.Result) {
	t := w.current
	w.current = nil
	if result.Panic != "" {
		w.run.Logger.Error("brock: a handler panicked", "topic", w.run.Topic, "subscription", w.run.Name, "cause", result.Panic)
	}
	outcome := proxy.Outcome{Ticket: t.loan.Ticket, Took: time.Since(t.terms.Began)}
	emittedBytes := 0
	switch result.Outcome {
	case runner.Interrupted:
		outcome.Verdict = proxy.Returned
	case runner.Failed:
		outcome.Verdict, outcome.Failure = proxy.Failed, result.Failure
	case runner.Succeeded:
		outcome.Verdict = proxy.Done
		emittedBytes = addEmissions(&outcome, t.delivery.Emitted())
	}
	w.portion.finish(t.loan, outcome, emittedBytes)
}

// addEmissions returns what they take in a report. It fails the outcome instead if they are too large to send.
func addEmissions(outcome *proxy.Outcome, emitted []brock.Emission) (bytes int) {
	if len(emitted) == 0 {
		return 0
	}
	emissions := make([]ingest.Emission, len(emitted))
	for i := range emitted {
		emissions[i] = ingest.Emission{Topic: emitted[i].Topic, Message: incoming(&emitted[i].Message)}
	}
	bytes, err := wire.MeasureEmissions(emissions)
	if err != nil {
		outcome.Verdict, outcome.Failure = proxy.Failed, attempt.Hopeless(fmt.Errorf("%w (in Emit)", err))
		return 0
	}
	outcome.Emissions = emissions
	return bytes
}

// exchange reports the last portion, and waits for the next, which may be nil. It returns false when the worker is to end.
func (w *worker) exchange() bool {
	a, last := w.attachment, w.portion
	w.portion = nil
	isStopping := w.run.Stopping()
	switch {
	case last != nil && isStopping:
		last.close(0)
	case last != nil:
		last.close(last.nextCredit())
	case !isStopping:
		a.Send(&wire.Report{Worker: w.index, Credit: 1})
	}
	if isStopping {
		return false
	}

	// The server answers every credit, also after a Stop. So this need not watch the Run, and no message is left in the inbox.
	select {
	case w.portion = <-a.inboxes[w.index]:
		w.portion.begin()
		return true
	case <-a.Context().Done():
	}
	select {
	case <-a.replaced:
		w.stopHandling()
		w.moveTo(a.next)
	case <-w.run.Taking.Done():
	}
	return true
}
