package server

// These are the requests of a consumer that is attached.

import (
	"cmp"
	"context"
	"time"

	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/gateway"
	"github.com/brock/brock/internal/engine/reader"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/pulsar/mapping"
	"github.com/brock/brock/internal/pulsar/protocol"
)

func (c *conn) withConsumer(id uint64, f func(*consumer) error) error {
	if found := c.consumers[id]; found != nil {
		return f(found)
	}
	return errNoConsumer
}

func (c *conn) flow(r *protocol.Flow) {
	if of := c.consumers[r.Consumer]; of != nil {
		of.member.Allow(r.Permits)
	}
}

func (c *conn) ack(ctx context.Context, r *protocol.Ack) {
	var durable *commit.Receipt
	err := c.withConsumer(r.Consumer, func(of *consumer) (err error) {
		if err = of.ack(r); err == nil && r.Request != nil {
			durable, err = of.member.Receipt(ctx)
		}
		return err
	})
	failure := c.failure(err, protocol.NotAllowed)
	switch {
	case r.Request != nil:
		c.replies.addAfter(durable, protocol.Acked(r.Consumer, *r.Request, failure))
	case fault.IsAny(err, fault.ErrInvalid):
		_ = c.caller.Refuse(gateway.Malformed, err) // the client has not asked, so only the log can tell
	}
}

func (c *consumer) ack(r *protocol.Ack) error {
	l := c.member.Partition()
	switch {
	case r.InTransaction:
		return mapping.LeftOut("transactions")
	case r.Unreadable:
		return fault.New(fault.ErrInvalid, "a client could not read a message of %s, which stays unacked so that it is not lost", l)
	case r.Cumulative && len(r.IDs) != 1:
		return fault.New(fault.ErrInvalid, "a cumulative ack names one message, and not %d", len(r.IDs))
	}
	seqs, refusal := seqsOf(l, r.IDs)
	if r.Cumulative && len(seqs) > 0 {
		return c.member.AckThrough(seqs[0])
	}
	return cmp.Or(c.member.Ack(seqs), refusal)
}

// redeliver has no answer. Whatever fails it has ended the consumer, whose messages all come again.
func (c *conn) redeliver(r *protocol.Redeliver) {
	_ = c.withConsumer(r.Consumer, func(of *consumer) error {
		if len(r.IDs) == 0 {
			return of.member.RepeatAll(r.Epoch)
		}
		seqs, _ := seqsOf(of.member.Partition(), r.IDs) // the others were never this consumer's
		return of.member.Repeat(seqs)
	})
}

// seek answers only after the client has been told that its consumer is closed, which is the order that clients count on.
func (c *conn) seek(ctx context.Context, r *protocol.Seek) {
	err := c.withConsumer(r.Consumer, func(of *consumer) (err error) {
		to := reader.Position{Time: time.UnixMilli(max(r.Milliseconds, 0))}
		if r.ID != nil {
			to, err = seekTarget(of.member.Partition(), *r.ID)
		}
		if err == nil {
			err = of.member.Seek(ctx, to)
		}
		if err == nil {
			<-of.done
		}
		return err
	})
	c.replies.add(protocol.Done(r.Request, c.failure(err, protocol.ConsumerBusy)))
}

// getLastID may have to read all of a compacted topic, so the connection's other requests go on meanwhile.
func (c *conn) getLastID(ctx context.Context, r *protocol.GetLastID) {
	of := c.consumers[r.Consumer]
	if of == nil {
		c.replies.add(protocol.Done(r.Request, c.failure(errNoConsumer, protocol.ConsumerBusy)))
		return
	}
	c.searches <- struct{}{}
	c.workers.Go(func() {
		defer func() { <-c.searches }()
		last, ackedThrough, err := of.member.Ends(ctx)
		if err != nil {
			c.replies.add(protocol.Done(r.Request, c.failure(err, protocol.ConsumerBusy)))
			return
		}
		l := of.member.Partition()
		lastID := idOf(l, last)
		if last == 0 {
			lastID.Entry = -1
		}
		c.replies.add(protocol.LastID(r.Request, lastID, idOf(l, ackedThrough)))
	})
}
