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

// makeRoom forgets the attempts that have ended if that many more would pass the limit. It may let go of the lock.
func (c *Consumer) makeRoom(tx *commit.Tx, more int) error {
	fits := func() bool { return c.style != Polled || len(c.lent)+more <= limit.PolledLeases }
	if fits() {
		return nil
	}
	for ticket, d := range commit.Paced(tx, maps.All(c.lent)) {
		if !d.Lease(tx).Live() {
			delete(c.lent, ticket)
		}
	}
	if fits() {
		return nil
	}
	return fault.New(fault.ErrBusy, "this consumer has %d messages unsettled, and the limit is %d; ack or nack them first", len(c.lent), limit.PolledLeases)
}

// Holds reports whether an attempt is under way.
func (c *Consumer) Holds() bool {
	tx := c.registry.db.Lock()
	defer tx.Unlock()
	for _, d := range commit.Paced(tx, maps.All(c.lent)) {
		if d.Lease(tx).Live() {
			return true
		}
	}
	return false
}

// Ack durably marks messages as done. The emissions belong to the first, and are stored unless that has been acked before.
func (c *Consumer) Ack(ctx context.Context, tickets []Ticket, emissions []ingest.Emission) error {
	handles, err := c.handlesOf(ctx, tickets...)
	if err != nil {
		return err
	}
	claims := make([]dispatch.Claim, len(handles))
	for i, handle := range handles {
		claims[i] = dispatch.Claim{Handle: handle, Emissions: emissions}
		emissions = nil
	}
	return c.inner.Ack(ctx, claims)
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
