package engine

import (
	"context"
	"time"

	"github.com/brock/brock/internal/fault"
)

// Receive waits for one message, and adds those that are ready, up to limit of them and about 32 MiB.
func (c *Consumer) Receive(ctx context.Context, limit int) ([]*Delivery, error) {
	if limit < 1 {
		return nil, fault.New(fault.ErrInvalid, "the limit of a batch is %d; use 1 or more", limit)
	}
	c.s.e.mu.Lock()
	defer c.s.e.unlock()
	d, err := c.next(ctx, false)
	if err != nil {
		return nil, err
	}
	var ds []*Delivery
	for size := 0; d != nil; {
		ds = append(ds, d)
		if size += len(d.raw.Body); len(ds) == limit || size >= maxBatchBytes {
			break
		}
		d, _ = c.poll(ctx, false) // the next call reports an error
	}
	c.s.wake() // another taker may have stood back while this one fetched
	return ds, nil
}

// Ack durably marks messages as done.
func (c *Consumer) Ack(ctx context.Context, ds []*Delivery) error {
	return c.settle(ctx, ds, func(d *Delivery) { c.s.ack(d.lease.Pos) })
}

// Nack durably records a failed attempt, unless the attempt is already over.
func (c *Consumer) Nack(ctx context.Context, d *Delivery, cause error) error {
	f := failureOf(cause)
	return c.settle(ctx, []*Delivery{d}, func(d *Delivery) {
		if d.live == c.s && d.lease.Live() {
			c.s.fail(&d.lease, f, time.Now())
		}
	})
}

func (c *Consumer) settle(ctx context.Context, ds []*Delivery, each func(*Delivery)) error {
	s := c.s
	return s.e.update(ctx, func() error {
		if c.detached {
			return c.errClosed()
		}
		for _, d := range ds {
			if d == nil || d.sub != s.Subscription {
				return fault.New(fault.ErrInvalid, "the delivery did not come from %s", describe(s.Subscription))
			}
		}
		for _, d := range ds {
			if d.seeks == s.Seeks {
				each(d)
			}
		}
		s.wake()
		return nil
	})
}
