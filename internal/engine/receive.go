package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/fault"
)

// Receive waits for one message, and adds those that are ready, up to limit of them and about 32 MiB.
func (c *Consumer) Receive(ctx context.Context, limit int) ([]*Delivery, error) {
	if limit < 1 {
		return nil, fault.New(fault.ErrInvalid, "the limit of a batch is %d; use 1 or more", limit)
	}
	c.s.e.mu.Lock()
	defer c.s.e.unlock()
	d, err := c.next(ctx, false, time.Time{})
	if err != nil {
		return nil, err
	}
	var ds []*Delivery
	for size := 0; d != nil; {
		ds = append(ds, d)
		if size += len(d.raw.Body); len(ds) == limit || size >= maxBatchBytes {
			break
		}
		d, _ = c.poll(ctx, false, time.Time{}) // the next call reports an error
	}
	c.s.wake() // another taker may have stood back while this one fetched
	return ds, nil
}

// Handled is a delivery to ack, and what it emitted.
type Handled struct {
	Delivery  *Delivery
	Emissions []Emission
}

// Ack durably marks messages as done, and stores the emissions of those that were not already.
func (c *Consumer) Ack(ctx context.Context, handled []Handled) error {
	s := c.s
	for {
		// Outputs are encoded without the lock, for the deliveries that count at
		// first. Should one of those be acked meanwhile, or a schema be added, it is all done again.
		var fresh []Handled
		err := s.e.view(ctx, func() (err error) {
			fresh, err = c.unacked(handled)
			return err
		})
		if err == nil {
			err = c.ackFresh(ctx, fresh)
		}
		if !errors.Is(err, errStale) {
			return err
		}
	}
}

// unacked returns the first delivery of each message that is still to be acked.
func (c *Consumer) unacked(handled []Handled) (fresh []Handled, err error) {
	seen := map[cursor.Pos]bool{}
	for _, h := range handled {
		if err := c.checkOwn(h.Delivery); err != nil {
			return nil, err
		}
		if pos := h.Delivery.lease.Pos; c.s.awaitsAck(h.Delivery) && !seen[pos] {
			seen[pos], fresh = true, append(fresh, h)
		}
	}
	return fresh, nil
}

func (c *Consumer) ackFresh(ctx context.Context, fresh []Handled) error {
	s := c.s
	var emissions []Emission
	for _, h := range fresh {
		emissions = append(emissions, h.Emissions...)
	}
	outs, err := s.e.stage(s.Topic, emissions)
	defer outs.free()
	if err != nil {
		return err
	}
	return s.e.update(ctx, func() error {
		if c.detached {
			return c.errClosed()
		}
		if len(outs) > 0 && slices.ContainsFunc(fresh, func(h Handled) bool { return !s.awaitsAck(h.Delivery) }) {
			return errStale
		}
		now := time.Now()
		if err := s.e.checkOutputs(s.Topic, outs, now); err != nil {
			return err
		}
		s.e.writeOutputs(outs, now)
		for _, h := range fresh {
			s.ackLease(&h.Delivery.lease, now)
		}
		s.wake()
		return nil
	})
}

// Nack durably records a failed attempt, unless the attempt is already over.
func (c *Consumer) Nack(ctx context.Context, d *Delivery, cause error) error {
	s, f := c.s, failureOf(cause)
	return s.e.update(ctx, func() error {
		if err := c.checkOwn(d); err != nil {
			return err
		}
		if d.live == s && d.lease.Live() {
			s.fail(&d.lease, f, time.Now())
			s.wake()
		}
		return nil
	})
}

func (c *Consumer) checkOwn(d *Delivery) error {
	switch {
	case c.detached:
		return c.errClosed()
	case d == nil || d.sub != c.s.Subscription:
		return fault.New(fault.ErrInvalid, "the delivery did not come from %s", describe(c.s.Subscription))
	}
	return nil
}
