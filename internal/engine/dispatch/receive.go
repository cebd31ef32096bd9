package dispatch

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/brock/brock/internal/attempt"
	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/ingest"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/limit"
)

// Receive waits for one message, and adds those that are ready, up to count of them and about limit.CommitBytes.
func (c *Consumer) Receive(ctx context.Context, count int) ([]*Delivery, error) {
	if count < 1 {
		return nil, fault.New(fault.ErrInvalid, "the limit of a batch is %d; use 1 or more", count)
	}
	r := Request{Delivery: new(Delivery), taker: cursor.Taker{Consumer: c.id}}

	tx := c.dispatcher.db.Lock()
	defer tx.Unlock()
	if err := c.hub.next(ctx, tx, c, &r, time.Time{}); err != nil {
		return nil, err
	}
	batch := []*Delivery{r.Delivery}
	size := len(r.Delivery.stored.Body)
	for len(batch) < count && size < limit.CommitBytes {
		r.Delivery = new(Delivery)
		// An error is left for the next call to meet, since these messages are leased already.
		if took, _ := c.hub.poll(ctx, tx, c, &r, time.Time{}); !took {
			break
		}
		batch = append(batch, r.Delivery)
		size += len(r.Delivery.stored.Body)
	}
	c.hub.wake(tx) // another taker may have stood back while this one fetched
	return batch, nil
}

// Handled is a delivery to ack, and what it emitted.
type Handled struct {
	Delivery  *Delivery
	Emissions []ingest.Emission
}

// A Claim is Handled as a user gives it.
type Claim struct {
	Handle    Handle
	Emissions []ingest.Emission
}

// EmissionsOf returns all that some deliveries have emitted, in order.
func EmissionsOf(handled []Handled) (emissions []ingest.Emission) {
	if len(handled) == 1 {
		return handled[0].Emissions
	}
	for _, h := range handled {
		emissions = append(emissions, h.Emissions...)
	}
	return emissions
}

// Ack durably marks messages as done, and stores the emissions of those that were not already.
//
// Emissions are encoded without the lock, for the deliveries that count at first.
// If one of those is acked meanwhile, or a schema is added, it is all done again.
func (c *Consumer) Ack(ctx context.Context, claims []Claim) error {
	for {
		var unacked []Handled
		err := c.dispatcher.db.View(ctx, func(tx *commit.Tx) (err error) {
			unacked, err = c.unacked(tx, claims)
			return err
		})
		if err == nil {
			err = c.commitAcks(ctx, unacked)
		}
		if !errors.Is(err, ingest.ErrStale) {
			return err
		}
	}
}

// unacked returns the first delivery of each message that is still to be acked.
func (c *Consumer) unacked(tx *commit.Tx, claims []Claim) (unacked []Handled, err error) {
	seen := map[cursor.Pos]bool{}
	for _, claim := range claims {
		h := Handled{claim.Handle.Delivery(tx), claim.Emissions}
		if err := c.checkOwn(tx, h.Delivery); err != nil {
			return nil, err
		}
		pos := h.Delivery.lease.Pos
		if h.Delivery.AwaitsAck(tx) && !seen[pos] {
			seen[pos] = true
			unacked = append(unacked, h)
		}
	}
	return unacked, nil
}

func (c *Consumer) commitAcks(ctx context.Context, handled []Handled) error {
	outs, err := c.dispatcher.intake.Stage(ctx, c.Session().Subscription().Topic, EmissionsOf(handled))
	defer outs.Free()
	if err != nil {
		return err
	}
	return c.dispatcher.db.UpdateBytes(ctx, outs.Bytes(), func(tx *commit.Tx) error {
		if err := c.checkAttached(tx); err != nil {
			return err
		}
		// The message of a delivery from an earlier hub may lie in a bundle now, where the cursor could not take it back.
		if slices.ContainsFunc(handled, func(h Handled) bool { return h.Delivery.grantor != c.leases }) {
			c.hub.dissolveAll(tx)
		}
		ackedMeanwhile := func(h Handled) bool { return !h.Delivery.AwaitsAck(tx) }
		if !outs.Empty() && slices.ContainsFunc(handled, ackedMeanwhile) {
			return ingest.ErrStale
		}
		now := time.Now()
		if err := outs.Check(tx, now); err != nil {
			return err
		}
		// The outputs and the acks are written in one hold of the lock, so a crash keeps both or neither.
		outs.Write(tx, now)
		for _, h := range handled {
			// A delivery may be from an earlier hub, and it is this one's cursor that has the message now.
			if h.Delivery.AwaitsAck(tx) {
				h.Delivery.timeIfReceived(tx, now)
				h.Delivery.emitted = len(h.Emissions) > 0
				c.leases.ack(tx, &h.Delivery.lease, now)
			}
		}
		c.hub.wake(tx)
		return nil
	})
}

// Nack durably records a failed attempt, unless the attempt is already over.
func (c *Consumer) Nack(ctx context.Context, handle Handle, cause error) error {
	failure := attempt.Failure{Cause: "nacked with no cause"}
	if cause != nil {
		failure = attempt.FailureOf(cause)
	}
	var d *Delivery
	var size int
	err := c.dispatcher.db.View(ctx, func(tx *commit.Tx) error {
		d = handle.Delivery(tx)
		if err := c.checkOwn(tx, d); err != nil {
			return err
		}
		size = c.leases.failureBytes(tx, &d.lease, failure.Advice)
		return nil
	})
	if err != nil {
		return err
	}
	return c.dispatcher.db.UpdateBytes(ctx, size, func(tx *commit.Tx) error {
		if err := c.checkOwn(tx, d); err != nil {
			return err
		}
		if d.grantor == c.leases && d.lease.Live() {
			d.timeIfReceived(tx, time.Now())
			d.Fail(tx, failure)
			c.hub.wake(tx)
		}
		return nil
	})
}

func (c *Consumer) checkOwn(tx *commit.Tx, d *Delivery) error {
	if err := c.checkAttached(tx); err != nil {
		return err
	}
	if d == nil || d.grantor.session != c.Session() {
		return fault.New(fault.ErrInvalid, "the delivery did not come from %s", c.Session().Subscription())
	}
	return nil
}
