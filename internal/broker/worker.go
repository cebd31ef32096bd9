package broker

import (
	"context"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/attempt"
	"github.com/brock/brock/internal/bridge"
	"github.com/brock/brock/internal/runner"
)

var allowExtend = bridge.AllowExtend.(func(*brock.Delivery, attempt.Extender))

// A Queue is a back end's side of one worker. Its methods are called one at a time.
type Queue interface {
	// Exchange settles the current message, if there is one, and waits for another
	// to become the current one. It reports false when the worker is to end.
	Exchange(last Settlement) (Job, bool)
	// Record decodes the current message. The handler may change what it is given,
	// so a dead letter is made from a second call.
	Record() brock.Record
}

// A Job describes the attempt at a Queue's current message.
type Job struct {
	// Attempt counts from 1.
	Attempt int
	// FirstDelivery is that of the message's last Settlement. It is zero if the back end knows of none.
	FirstDelivery time.Time
	// Handling ends when the handler is to give up. It is the Run's, or ends sooner.
	Handling context.Context
}

// A Verdict tells a back end how to settle a message.
type Verdict int

const (
	// Unfinished says to leave it for the next consumer. The Run is stopping, which is no failed attempt.
	Unfinished Verdict = iota
	// Done says to ack it: its emits, or its dead letter, have been confirmed.
	Done
	// Retry says to deliver it again after a delay.
	Retry
)

// A Settlement says what is to become of a message after its attempt.
type Settlement struct {
	Verdict Verdict
	Delay   time.Duration // before a Retry

	// The back end keeps these two with a Retry, to make the message's next Job from them.

	// Failures counts the attempts that are used up. A snooze does not add to it.
	Failures int
	// FirstDelivery is the time from which Retry.MaxElapsed counts.
	FirstDelivery time.Time
}

// Go starts a worker.
func (r *Run) Go(q Queue) { r.Run.Go(&worker{run: r, queue: q}) }

// A worker is the runner.Source over a Queue.
type worker struct {
	run     *Run
	queue   Queue
	job     Job
	current *task
}

// A task keeps all that a handler is given together, so that it costs one allocation.
type task struct {
	terms    attempt.Terms
	ctx      attempt.Context
	delivery brock.Delivery
}

func (w *worker) Handle(ctx context.Context) error {
	d := &w.current.delivery
	if err := w.run.handler(ctx, d); err != nil {
		return err
	}
	return d.Failure()
}

func (w *worker) Next(last runner.Result) *attempt.Context {
	var settlement Settlement
	if w.current != nil {
		settlement = w.conclude(last)
		w.current = nil
	}
	job, ok := w.queue.Exchange(settlement)
	if !ok {
		return nil
	}
	now := time.Now()
	if job.FirstDelivery.IsZero() {
		job.FirstDelivery = now
	}
	w.job = job
	w.current = &task{delivery: brock.Delivery{Record: w.queue.Record(), Attempt: job.Attempt}}
	w.current.terms = attempt.Terms{Parent: job.Handling, Timeouts: w.run.timeouts(), Began: now}
	w.current.ctx.Begin(&w.current.terms, 0)
	allowExtend(&w.current.delivery, &w.current.ctx)
	return &w.current.ctx
}

// conclude stores what has to be stored before the current message is settled, and says how to settle it.
func (w *worker) conclude(result runner.Result) Settlement {
	c := w.run.Consumer
	if result.Panic != "" {
		c.Logger.Error("brock: a handler panicked", "topic", c.Topic, "subscription", c.Name, "cause", result.Panic)
	}
	switch result.Outcome {
	case runner.Interrupted:
		return Settlement{Verdict: Unfinished}
	case runner.Failed:
		return c.fail(w.job, w.queue.Record(), result.Failure)
	}
	switch err := c.emit(w.job.Handling, w.current.delivery.Emitted()); {
	case err == nil:
		return Settlement{Verdict: Done}
	case refusal(err):
		return c.fail(w.job, w.queue.Record(), attempt.Hopeless(err))
	}
	return Settlement{Verdict: Unfinished}
}
