package proxy

import (
	"cmp"
	"context"
	"maps"
	"time"

	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/dispatch"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/limit"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
)

// grace is added to the timeouts of an Attended client. Its messages spend some time on their way and behind each
// other, and it reports a timeout itself. So the proxy's own timeout is only for a handler that never returns.
const grace = 2 * time.Second

// lookEvery is how often a drain looks at the leases of a Polled client.
const lookEvery = 20 * time.Millisecond

// A Consumer is the proxy of one consumer in another process.
type Consumer struct {
	registry *Registry
	inner    *dispatch.Consumer
	sub      *state.Subscription
	client   Client
	since    time.Time

	// The lock guards the rest.
	lent       map[Ticket]*dispatch.Delivery
	lastTicket Ticket
	lentBytes  int  // of a Polled client's live leases, or more
	storing    int  // reports that have been accepted, and not yet stored
	isWorking  bool // it owes inner an EndWork, which keeps it attached and keeps a Seek away
	settled    commit.Signal
	closed     bool
}

// A Ticket names one attempt among those of a Consumer. It counts from 1.
type Ticket uint64

// A Loan is a message on its way to a client.
type Loan struct {
	Ticket    Ticket
	Partition int
	// Record's body is shared, and must not be changed.
	Record   record.Record
	Attempt  int
	Redriven bool
	// Chain is the same, and not 0, for those loans of one Take that must stay in order.
	Chain int
}

// Topic returns the subscription's topic.
func (c *Consumer) Topic() *state.Topic { return c.sub.Topic }

// Config returns the consumer's config with its defaults.
func (c *Consumer) Config() state.SubscriptionConfig { return c.inner.Config() }

// Take waits for one message, and adds those that are ready, up to that credit. Nobody else
// gets a message of their partitions or keys, where the mode keeps those in order, until they are settled.
func (c *Consumer) Take(ctx context.Context, credit int) ([]Loan, error) {
	if credit < 1 || credit > limit.Credit {
		return nil, fault.New(fault.ErrInvalid, "%d messages were asked for at once; ask for 1 to %d", credit, limit.Credit)
	}
	tx := c.registry.db.Lock()
	defer tx.Unlock()
	for {
		loans, err := c.gather(ctx, tx, credit)
		if len(loans) > 0 || err != nil {
			return loans, err
		}
	}
}

// gather returns no loans if the subscription has been paused while they waited. It may let go of the lock.
func (c *Consumer) gather(ctx context.Context, tx *commit.Tx, credit int) (loans []Loan, _ error) {
	if err := c.makeRoom(tx, credit); err != nil {
		return nil, err
	}
	gathered, err := c.inner.Gather(ctx, tx, &dispatch.Request{Delivery: new(dispatch.Delivery)}, dispatch.BatchRules{
		Size:         credit,
		Bytes:        limit.CreditBytes,
		Unattended:   c.client.Style == Polled,
		MustRunAlone: func(pos cursor.Pos) bool { return c.client.Style == Attended && c.registry.suspects.has(c.sub, pos) },
	})
	if err != nil {
		return nil, err
	}
	if c.client.Style == Attended {
		c.registry.suspects.awaitTurn(ctx, tx, c, gathered[0])
	}

	// Other requests of the same client may have taken the room meanwhile.
	err = cmp.Or(c.makeRoom(tx, len(gathered)), c.inner.CheckTaking(ctx, tx))
	if err == nil && !c.inner.Paused(tx) {
		loans = c.lend(tx, gathered)
	} else {
		c.release(tx, gathered...)
	}
	if c.isWorking {
		c.inner.EndWork(tx) // one is enough
	}
	c.isWorking = true
	c.restIfSettled(tx)
	return loans, err
}

// lend starts the attempts.
func (c *Consumer) lend(tx *commit.Tx, deliveries []*dispatch.Delivery) []Loan {
	now := time.Now()
	loans := make([]Loan, len(deliveries))
	for i, d := range deliveries {
		if c.client.Style == Attended {
			d.Lease(tx).Grace = grace
		}
		if d.Lease(tx).Live() { // an earlier attempt may have acked it while the lock was let go
			d.RestartTimeout(tx, now)
		}
		c.lastTicket++
		c.lent[c.lastTicket] = d
		loans[i] = Loan{
			Ticket: c.lastTicket, Partition: d.ID().Partition, Record: d.Encoded(),
			Attempt: d.Attempt(), Redriven: d.Redriven(), Chain: d.Chain(),
		}
		c.lentBytes += len(loans[i].Record.Body)
	}
	return loans
}

// release gives messages back, at no cost in attempts if those have not ended.
func (c *Consumer) release(tx *commit.Tx, deliveries ...*dispatch.Delivery) {
	for _, d := range deliveries {
		c.registry.suspects.endTurn(tx, c, d)
		d.Release(tx)
	}
	c.inner.WakeOthers(tx)
}

// isSettled reports whether no handler is known to be running, and no report waits.
func (c *Consumer) isSettled(*commit.Tx) bool {
	return c.client.Style != Attended || len(c.lent) == 0 && c.storing == 0
}

func (c *Consumer) restIfSettled(tx *commit.Tx) {
	if !c.isSettled(tx) {
		return
	}
	if c.isWorking {
		c.isWorking = false
		c.inner.EndWork(tx)
	}
	c.settled.Broadcast(tx)
}

// Extend starts the ack timeout of an attempt again, and returns when that now ends, or zero for never.
func (c *Consumer) Extend(ctx context.Context, ticket Ticket) (deadline time.Time, err error) {
	err = c.registry.db.View(ctx, func(tx *commit.Tx) error {
		d, err := c.find(tx, ticket)
		if err != nil {
			return err
		}
		err = d.ExtendLocked(tx)
		deadline = d.Lease(tx).Deadline.UTC()
		return err
	})
	return deadline, err
}

func (c *Consumer) find(_ *commit.Tx, ticket Ticket) (*dispatch.Delivery, error) {
	if d := c.lent[ticket]; d != nil {
		return d, nil
	}
	return nil, ErrNoLease
}

// ErrNoLease is for a ticket that has been forgotten, or was never given out.
var ErrNoLease = fault.New(fault.ErrNotFound, "the lease is unknown, or ended long ago; its message comes again unless it has been acked")

// Sync waits until all that has been settled is durable.
func (c *Consumer) Sync(ctx context.Context) error {
	return c.registry.db.Update(ctx, func(*commit.Tx) error { return nil })
}

// DrainTime returns how long a server that is stopping should wait for the client's handlers.
func (c *Consumer) DrainTime() time.Duration {
	if timeout := c.Config().DrainTimeout; timeout != fault.Unlimited {
		return min(timeout, longestDrain)
	}
	return longestDrain
}

// Drain takes no more messages, and waits that long for the client to settle those that it has.
func (c *Consumer) Drain(patience time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	tx := c.registry.db.Lock()
	defer tx.Unlock()
	c.inner.StopTaking(tx)
	for !c.isSettled(tx) && ctx.Err() == nil && tx.Err() == nil {
		tx.Await(ctx, &c.settled)
	}
	// Nothing announces the end of a script's last lease, which may be a timeout.
	for c.client.Style == Polled && c.sweep(tx, 0) > 0 && ctx.Err() == nil && tx.Err() == nil {
		tx.Unlocked(func() { time.Sleep(lookEvery) })
	}
}

// Close detaches the consumer, and gives back what its client holds at no cost in attempts. It may be called again.
func (c *Consumer) Close() {
	c.inner.Close()
	tx := c.registry.db.Lock()
	defer tx.Unlock()
	if c.closed {
		return
	}
	c.closed = true
	for ticket, d := range commit.Paced(tx, maps.All(c.lent)) {
		delete(c.lent, ticket)
		c.release(tx, d)
	}
	c.restIfSettled(tx)
	c.registry.remove(tx, c)
}
