package server

import (
	"context"
	"math"
	"time"

	"github.com/brock/brock/internal/access"
	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/engine/dispatch"
	"github.com/brock/brock/internal/engine/fanout"
	"github.com/brock/brock/internal/engine/reader"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/pulsar/mapping"
	"github.com/brock/brock/internal/pulsar/protocol"
	"github.com/brock/brock/internal/state"
)

// mostHashRanges bounds those of one consumer.
const mostHashRanges = 256

var modes = map[protocol.SubscriptionType]cursor.Mode{
	protocol.Exclusive: cursor.Exclusive, protocol.Shared: cursor.Shared, protocol.Failover: cursor.Failover, protocol.KeyShared: cursor.KeyShared,
}

func (c *conn) subscribe(ctx context.Context, r *protocol.Subscribe) {
	earlier := c.dropConsumer(r.Consumer)
	member, err := c.join(ctx, r, earlier)
	c.replies.add(protocol.Done(r.Request, c.failure(err, protocol.ConsumerBusy)))
	if err != nil {
		return
	}
	joined := &consumer{conn: c, id: r.Consumer, member: member, wantsEpoch: r.Epoch != nil, done: make(chan struct{})}
	c.consumers[r.Consumer] = joined
	c.workers.Go(joined.deliver)
}

// join is given the consumer that had the same ID before, or nil.
func (c *conn) join(ctx context.Context, r *protocol.Subscribe, earlier *consumer) (*fanout.Member, error) {
	request, err := c.requestOf(r)
	if err != nil {
		return nil, err
	}
	l, err := c.openPartition(ctx, access.Consume, r.Topic, !r.MustExist)
	if err != nil {
		return nil, err
	}
	if err := mapping.CheckConsumerSchema(ctx, c.caller, l.Topic, &r.Schema); err != nil {
		return nil, err
	}
	request.From = startOf(l, r, earlier)
	if err := c.caller.AddHandle(); err != nil {
		return nil, err
	}
	member, err := c.caller.Join(ctx, l, request)
	if err != nil {
		c.caller.DropHandle()
	}
	return member, err
}

func (c *conn) requestOf(r *protocol.Subscribe) (request fanout.Request, err error) {
	mode, isKnown := modes[r.Type]
	switch {
	case !isKnown:
		return request, mapping.LeftOut("that type of subscription")
	case r.Replicated:
		return request, mapping.LeftOut("geo-replication, and so replicated subscriptions")
	case len(r.HashRanges) > 0 && mode != cursor.KeyShared:
		return request, mapping.LeftOut("hash ranges outside Key_Shared")
	case len(r.HashRanges) > mostHashRanges:
		return request, fault.New(fault.ErrTooLarge, "a consumer may have %d hash ranges", mostHashRanges)
	}
	request = fanout.Request{
		Subscription: r.Subscription, Priority: r.Priority, Window: &c.window, Probe: c.probe,
		Terms: dispatch.Terms{Mode: mode, NonDurable: r.NonDurable, ReadCompacted: r.ReadCompacted},
	}
	if r.Earliest {
		request.Start = state.Earliest
	}
	if r.Epoch != nil {
		request.Epoch = *r.Epoch
	}
	for _, hashes := range r.HashRanges {
		request.Ranges = append(request.Ranges, fanout.HashRange(hashes))
	}
	request.Peer, err = c.peerOf(r.Name, r.Metadata)
	return request, err
}

// startOf returns where a subscription starts if it is not durable.
func startOf(l *state.Ledger, r *protocol.Subscribe, earlier *consumer) reader.Position {
	switch {
	case earlier != nil && earlier.soughtSeq > 0 && earlier.member.Partition() == l:
		return reader.Position{Seq: earlier.soughtSeq} // after a seek by time, the client still names where it was before
	case r.RollbackSeconds > 0:
		return reader.Position{Time: time.Now().Add(-time.Duration(min(r.RollbackSeconds, math.MaxInt32)) * time.Second)}
	case r.Start != nil:
		return readerStart(l, *r.Start)
	case r.Earliest:
		return oldest
	}
	return newest
}

// dropConsumer closes and forgets one, and returns it, or nil if there is none.
func (c *conn) dropConsumer(id uint64) *consumer {
	dropped := c.consumers[id]
	if dropped == nil {
		return nil
	}
	delete(c.consumers, id)
	c.caller.DropHandle()
	dropped.member.Leave()
	<-dropped.done
	return dropped
}

// closeConsumer answers when the consumer's acks are durable.
func (c *conn) closeConsumer(ctx context.Context, r *protocol.CloseConsumer) {
	dropped := c.dropConsumer(r.Consumer)
	if dropped == nil {
		c.replies.add(protocol.Done(r.Request, nil))
		return
	}
	durable, _ := dropped.member.Receipt(ctx) // it is closed all the same, and acks that are lost only repeat their messages
	c.replies.addAfter(durable, protocol.Done(r.Request, nil))
}

func (c *conn) unsubscribe(ctx context.Context, r *protocol.Unsubscribe) {
	err := c.withConsumer(r.Consumer, func(of *consumer) error { return of.member.Unsubscribe(ctx, r.Force) })
	if err == nil {
		c.dropConsumer(r.Consumer)
	}
	c.replies.add(protocol.Done(r.Request, c.failure(err, protocol.ConsumerBusy)))
}
