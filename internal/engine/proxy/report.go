package proxy

// An Attended client reports what its handlers have done, many at a time, and is not answered.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/brock/brock/internal/attempt"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/dispatch"
	"github.com/brock/brock/internal/engine/ingest"
	"github.com/brock/brock/internal/fault"
)

// A Verdict says how an attempt has ended.
type Verdict int

const (
	// Returned gives the message back at no cost in attempts. Its handler was not called, or was interrupted.
	Returned Verdict = iota
	// Done acks it.
	Done
	// Failed leads to a retry or a dead letter.
	Failed
)

// An Outcome is what a client has done with one loan.
type Outcome struct {
	Ticket  Ticket
	Verdict Verdict
	// Took is the handler's time.
	Took      time.Duration
	Failure   attempt.Failure   // if it has Failed
	Emissions []ingest.Emission // if it is Done
}

// A Report is some outcomes that have been accepted. Call its Store or its Drop.
type Report struct {
	// Tickets counts those that were known.
	Tickets int
	// Refusal is why the last emissions that could never be stored have made a dead letter, if any have.
	Refusal error

	consumer *Consumer
	all      []*dispatch.Delivery
	done     []dispatch.Handled
	failed   []failedDelivery
}

type failedDelivery struct {
	*dispatch.Delivery
	failure attempt.Failure
}

// Accept stops the timeouts of some attempts, since their handlers have done their part. It passes over unknown tickets, and does not wait.
func (c *Consumer) Accept(outcomes []Outcome) *Report {
	r := &Report{consumer: c, all: make([]*dispatch.Delivery, 0, len(outcomes)), done: make([]dispatch.Handled, 0, len(outcomes))}
	for i := range outcomes {
		r.vet(&outcomes[i])
	}
	tx := c.registry.db.Lock()
	defer tx.Unlock()
	c.storing++
	for i := range outcomes {
		outcome := &outcomes[i]
		d := c.lent[outcome.Ticket]
		if d == nil {
			continue
		}
		delete(c.lent, outcome.Ticket)
		r.Tickets++
		if outcome.Verdict == Returned {
			c.release(tx, d)
			continue
		}
		d.StopTimeout(tx)
		c.registry.suspects.clear(tx, c, d)
		c.inner.Session().HandlerTime(tx).Add(outcome.Took)
		r.all = append(r.all, d)
		if outcome.Verdict == Done {
			r.done = append(r.done, dispatch.Handled{Delivery: d, Emissions: outcome.Emissions})
		} else {
			r.failed = append(r.failed, failedDelivery{d, outcome.Failure})
		}
	}
	return r
}

// vet fails a delivery that has emitted where its client may not publish, as one is failed whose emits can never be stored.
func (r *Report) vet(outcome *Outcome) {
	if outcome.Verdict == Failed {
		outcome.Failure = outcome.Failure.Checked()
	}
	if err := r.consumer.client.Vet(outcome.Emissions); err != nil {
		r.Refusal = fmt.Errorf("%w (in Emit)", err)
		outcome.Verdict, outcome.Failure = Failed, attempt.Hopeless(r.Refusal)
	}
}

// Store writes the outcomes, with each ack in the same commit as its emissions. Emissions that can never be stored make
// their message a dead letter. While a target has no room it waits, until patience ends. It then returns that context's
// error, and the rest of the messages come again.
func (r *Report) Store(patience context.Context) error {
	defer r.Drop()
	for _, f := range r.failed {
		if err := r.consumer.fail(patience, f.Delivery, f.failure); err != nil {
			return err
		}
	}
	return r.ack(patience, r.done)
}

// Drop ends a report. The messages that it has not stored come again, at no cost in attempts.
func (r *Report) Drop() {
	c := r.consumer
	tx := c.registry.db.Lock()
	defer tx.Unlock()
	c.release(tx, r.all...)
	c.storing--
	c.restIfSettled(tx)
}

// fail waits out a full disk, since a dead letter needs room.
func (c *Consumer) fail(patience context.Context, d *dispatch.Delivery, f attempt.Failure) error {
	tx := c.registry.db.Lock()
	defer tx.Unlock()
	for {
		err := tx.AdmitBytes(context.Background(), d.FailureBytes(tx, f))
		switch {
		case err == nil:
			d.Fail(tx, f)
			return nil
		case !errors.Is(err, fault.ErrDiskFull) || tx.Err() != nil:
			return err
		case patience.Err() != nil:
			return patience.Err()
		}
		tx.AwaitCheckpoint(patience)
	}
}

// ack stores all of them in one commit if it can. Otherwise it halves them, to find the one that has to wait or to fail.
func (r *Report) ack(patience context.Context, done []dispatch.Handled) error {
	c := r.consumer
	for {
		err := c.tryAck(done)
		mayPass := ingest.WorthWaiting(err)
		switch {
		case !mayPass && !isRefusal(err):
			return err
		case len(done) > 1:
			half := len(done) / 2
			if err := r.ack(patience, done[:half]); err != nil {
				return err
			}
			done = done[half:]
		case !mayPass:
			r.Refusal = err
			return c.fail(patience, done[0].Delivery, attempt.Hopeless(err))
		case patience.Err() != nil:
			return patience.Err()
		default:
			c.awaitRoom(patience, done[0].Delivery, err)
		}
	}
}

// isRefusal reports whether an error is the fault of what was emitted, and not of the store.
func isRefusal(err error) bool {
	return !errors.Is(err, ingest.ErrTargetUnreadable) &&
		fault.IsAny(err, fault.ErrInvalid, fault.ErrTooLarge, fault.ErrSchema, fault.ErrNotFound, fault.ErrBacklogFull)
}

func (c *Consumer) tryAck(done []dispatch.Handled) error {
	if slices.ContainsFunc(done, func(h dispatch.Handled) bool { return len(h.Emissions) > 0 }) {
		claims := make([]dispatch.Claim, len(done))
		for i, h := range done {
			claims[i] = dispatch.Claim{Handle: h.Delivery.Handle(), Emissions: h.Emissions}
		}
		return c.inner.Ack(context.Background(), claims)
	}
	// Acks alone need no admission and wait for no sync, as in a Run of the Log's own.
	return c.registry.db.View(context.Background(), func(tx *commit.Tx) error {
		now := time.Now()
		for _, h := range done {
			h.Delivery.Ack(tx, now)
		}
		return tx.Err()
	})
}

// awaitRoom returns when it is worth trying again.
func (c *Consumer) awaitRoom(patience context.Context, d *dispatch.Delivery, reason error) {
	// Nothing announces free space on the disk, and room may have come since the refusal.
	ctx, cancel := context.WithTimeout(patience, commit.SpaceRetry)
	defer cancel()
	tx := c.registry.db.Lock()
	defer tx.Unlock()
	c.inner.WarnBlocked(tx, reason, time.Now())
	d.Revive(tx) // if the handler was late, its message is kept from being retried meanwhile
	c.inner.CountBlocked(tx, 1)
	c.registry.intake.AwaitRoom(ctx, tx)
	c.inner.CountBlocked(tx, -1)
}
