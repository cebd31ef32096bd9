package proxy

// A Polled client settles each message with a request of its own, which is durable when it is answered.
// A ticket is kept after its attempt has ended, so that a late ack counts and a repeated one is harmless.

import (
	"context"
	"maps"

	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/dispatch"
	"github.com/brock/brock/internal/engine/ingest"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/limit"
)

// makeRoom refuses that many more leases if they would pass a limit. It may let go of the lock.
func (c *Consumer) makeRoom(tx *commit.Tx, more int) error {
	hasTooMany := func() bool { return len(c.lent)+more > limit.PolledLeases }
	isFull := func() bool { return c.client.Style == Polled && (hasTooMany() || c.lentBytes >= limit.PolledBytes) }
	if !isFull() {
		return nil
	}
	// It forgets the older half first, so that a recent ack can still be repeated.
	var forgetThrough Ticket
	if hasTooMany() {
		forgetThrough = c.lastTicket - limit.PolledLeases/2
	}
	live := c.sweep(tx, forgetThrough)
	if hasTooMany() {
		live = c.sweep(tx, c.lastTicket)
	}
	if !isFull() {
		return nil
	}
	return fault.New(fault.ErrBusy, "this consumer has %d messages unsettled, and the limit is %d of them or %d MiB; ack or nack them first",
		live, limit.PolledLeases, limit.PolledBytes>>20)
}

// sweep counts the attempts that are under way, and their bytes. It forgets the others up to a ticket. It may let go of the lock.
func (c *Consumer) sweep(tx *commit.Tx, forgetThrough Ticket) (live int) {
	before, bytes := c.lentBytes, 0
	for ticket, d := range commit.Paced(tx, maps.All(c.lent)) {
		switch lease := d.Lease(tx); {
		case lease.Live():
			live++
			bytes += len(lease.Record.Body)
		case ticket <= forgetThrough:
			delete(c.lent, ticket)
		}
	}
	c.lentBytes = bytes + max(c.lentBytes-before, 0) // more may have been lent meanwhile
	return live
}

// Holds reports whether an attempt is under way.
func (c *Consumer) Holds() bool {
	tx := c.registry.db.Lock()
	defer tx.Unlock()
	return c.sweep(tx, 0) > 0
}

var errOvertaken = fault.New(fault.ErrNotFound, "the emits have not been stored, as the message was already done: another attempt has acked it, or it has become a dead letter")

// Ack durably marks messages as done. The emissions belong to the first, and are stored once. They are refused if something else has finished that message.
func (c *Consumer) Ack(ctx context.Context, tickets []Ticket, emissions []ingest.Emission) error {
	if err := c.client.Vet(emissions); err != nil {
		return err
	}
	handles, err := c.handlesOf(ctx, tickets...)
	if err != nil {
		return err
	}
	claims := make([]dispatch.Claim, len(handles))
	for i, handle := range handles {
		claims[i].Handle = handle
	}
	claims[0].Emissions = emissions
	if err := c.inner.Ack(ctx, claims); err != nil || len(emissions) == 0 {
		return err
	}
	tx := c.registry.db.Lock()
	defer tx.Unlock()
	if !handles[0].Delivery(tx).HasEmitted(tx) {
		return errOvertaken
	}
	return nil
}

// Nack durably fails an attempt as a handler's error would, unless the attempt is over.
func (c *Consumer) Nack(ctx context.Context, ticket Ticket, cause error) error {
	handles, err := c.handlesOf(ctx, ticket)
	if err != nil {
		return err
	}
	return c.inner.Nack(ctx, handles[0], cause)
}

// GiveBack is for loans that never reached the client.
func (c *Consumer) GiveBack(loans []Loan) {
	tx := c.registry.db.Lock()
	defer tx.Unlock()
	for _, loan := range loans {
		if d := c.lent[loan.Ticket]; d != nil {
			delete(c.lent, loan.Ticket)
			c.release(tx, d)
		}
	}
}

func (c *Consumer) handlesOf(ctx context.Context, tickets ...Ticket) (handles []dispatch.Handle, err error) {
	err = c.registry.db.View(ctx, func(tx *commit.Tx) error {
		for _, ticket := range tickets {
			d, err := c.find(tx, ticket)
			if err != nil {
				return err
			}
			handles = append(handles, d.Handle())
		}
		return nil
	})
	return handles, err
}
