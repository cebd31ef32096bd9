package jetstream

import (
	"context"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/broker"
	"github.com/brock/brock/internal/cursor"
)

// A worker is the broker.Queue of one of a Run's goroutines. It keeps the count of a message's
// attempts and the mark of its key, and reads only those fields of a held message that never change.
type worker struct {
	name     string // unique among all processes
	sub      *subscriber
	run      *broker.Run
	jobs     <-chan *held
	outcomes chan<- outcome

	current *held
	job     broker.Job
	count   count
	// releaseKey lets other workers have the current message's key.
	releaseKey func()
}

func (w *worker) Record() brock.Record {
	h := w.current
	return brock.Record{Message: decode(h.packet), Topic: w.run.Topic, ID: brock.ID{Seq: h.seq}, PublishTime: h.published}
}

func (w *worker) Exchange(last broker.Settlement) (broker.Job, bool) {
	if w.current != nil {
		w.report(last)
	}
	for w.current = range w.jobs {
		settlement, settled := w.prepare()
		if !settled {
			return w.job, true
		}
		w.handBack(settlement)
	}
	return broker.Job{}, false
}

// waitForKey spaces the deliveries of a message whose key is with another worker. None of them is an attempt.
var waitForKey = cursor.Retry{MaxAttempts: brock.Unlimited, Backoff: 20 * time.Millisecond, MaxBackoff: ackWait}

// prepare gets the current message ready for the handler, or else says how to settle it unseen.
func (w *worker) prepare() (settlement broker.Settlement, settled bool) {
	standing := w.takeKey()
	if standing == keyBusy && !w.run.Stopping() {
		delay, _ := waitForKey.Next(int(w.current.deliveries), cursor.Advice{})
		return broker.Settlement{Verdict: broker.Unfinished, Delay: delay}, true
	}
	w.count = count{sub: w.sub, of: w.current}
	w.job = broker.Job{Attempt: 1, Handling: w.run.Handling}
	if w.current.deliveries > 1 {
		failures, firstDelivery, err := w.count.load(w.run.Taking)
		w.job.Attempt += failures
		w.job.FirstDelivery = firstDelivery
		w.warnUncounted(w.run.Taking, err)
	}
	if standing == outdated {
		w.count.forget(w.run.Handling)
		return broker.Settlement{Verdict: broker.Done}, true
	}
	return broker.Settlement{Verdict: broker.Unfinished}, w.run.Stopping()
}

// takeKey applies SkipOutdated. A message whose mark is out of reach waits, since it may be outdated.
func (w *worker) takeKey() standing {
	if !w.run.SkipOutdated {
		return granted
	}
	r := w.Record()
	if r.Key == "" {
		return granted
	}
	claim := w.sub.newClaim(&r, w.name)
	standing, err := claim.take(w.run.Taking)
	if err != nil {
		if !w.run.Stopping() && !w.sub.marksFailing.Swap(true) {
			w.run.Logger.Warn("brock: a subscription cannot keep the marks of SkipOutdated, so its messages wait", "topic", w.run.Topic, "subscription", w.run.Name, "reason", err)
		}
		return keyBusy
	}
	if standing == granted {
		w.sub.marksFailing.Store(false)
		w.releaseKey = claim.hold()
	}
	return standing
}

// report gives the current message back to the loop. The count is stored first, so that a redelivery finds it.
func (w *worker) report(o broker.Settlement) {
	switch o.Verdict {
	case broker.Retry:
		w.warnUncounted(w.run.Handling, w.count.save(w.run.Handling, o.Failures, o.FirstDelivery))
	case broker.Done:
		w.count.forget(w.run.Handling)
	}
	w.handBack(o)
}

func (w *worker) handBack(o broker.Settlement) {
	if w.releaseKey != nil {
		w.releaseKey()
		w.releaseKey = nil
	}
	w.outcomes <- outcome{w.current, o}
	w.current = nil
	w.count = count{}
}

// warnUncounted is all that follows from a count that cannot be kept, since an attempt too many loses nothing.
func (w *worker) warnUncounted(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil {
		w.run.Logger.Warn("brock: cannot count a message's attempts, so it may get more than MaxAttempts or MaxElapsed allow", "topic", w.run.Topic, "subscription", w.run.Name, "error", err)
	}
}
