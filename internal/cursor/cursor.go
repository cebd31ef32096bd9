// Package cursor decides which message a subscription hands out next, and to
// whom. It is pure: callers pass in the messages and the time.
//
// One mechanism serves every mode. Messages that must stay in order form a
// group, and only the first of a group can be handed out. A mode is a policy
// that says what the groups are.
//
// A Cursor knows only the messages that have been offered and are not yet
// acked. What must survive a restart is kept elsewhere, in Ranges and Failures.
//
// A message that is in flight or next in its group is an item. One that is held back
// takes a byte or less, in its key's line or on a shelf, so millions of them stop no other.
package cursor

import (
	"cmp"
	"slices"
	"time"

	"github.com/brock/brock/internal/limit"
)

// Pos is a message's place in a subscription. The lanes are the topic's
// partitions, and then one for redriven messages.
type Pos struct {
	Lane int
	Seq  uint64
}

// Compare orders positions by lane, and then by sequence.
func (p Pos) Compare(other Pos) int {
	return cmp.Or(cmp.Compare(p.Lane, other.Lane), cmp.Compare(p.Seq, other.Seq))
}

func (p Pos) before(other Pos) bool { return p.Compare(other) < 0 }

// Consumer identifies an attached consumer.
type Consumer int

// A Taker asks for a message.
type Taker struct {
	Consumer Consumer
	// Worker is set for a worker of Run, and not for Receive. A worker takes a message only
	// when no other of its group is out, and keeps the group until Release, even past a timeout.
	Worker bool
	// Unattended is set for a Worker that may never be heard from again. It keeps a group only until the attempt ends.
	Unattended bool
	// Role is set for a worker of RunBatch.
	Role Role
}

// An item is an offered message. It is leased, waiting for its retry, queued
// behind others of its group, or ready.
type item struct {
	pos      Pos
	failures int
	retryAt  time.Time
	lease    *Lease

	groupID uint64
	order   uint64 // of offering, which is the order within a group
	ticket  uint64 // of becoming ready

	place      int // in Cursor.ready, following, sweep or retries
	groupPlace int // in group.queue

	waiting    bool
	throttled  bool // it waits for its key's rate, and not for a retry
	grouped    bool
	again      bool // the feed has gone past it, so it has to be read again
	keyUnknown bool // it comes from a shelf, and needs Claim
	isShelf    bool // it stands for a shelf, and not for a message
}

func placeOf(it *item) *int { return &it.place }

// Config is what a Cursor is made from.
type Config struct {
	Mode Mode
	// LockKeys keeps each key to one consumer at a time in every mode.
	LockKeys bool
	// ThrottleKeys allows Throttle in every mode.
	ThrottleKeys bool
	Timeouts     Timeouts
	// Failures are the subscription's. The cursor only reads them, so its caller records each failure there before Fail.
	Failures *Failures
	// Clock reads the times in Failures.
	Clock *Clock
}

// Cursor is the live state of one subscription.
type Cursor struct {
	policy    policy
	timeouts  Timeouts
	failures  *Failures
	clock     *Clock
	consumers []Consumer // in order of joining
	counter   uint64
	now       time.Time // the last that it was told

	items      index
	keys       map[uint64]*group // those that have messages or leases
	partitions []*group          // kept, as there are few
	shelves    map[Pos]*shelf
	heldBack   int64 // the messages in all lines
	overdue    int64 // the leases that have timed out and are not released

	ready     heap[*item] // for any taker
	following heap[*item] // behind leases of their partition: for takers that are not workers
	sweep     sweep       // for any taker, and to be read again
	sweptLast bool        // so it is the turn of a message that is not in the sweep
	hand      hand
	retries   heap[*item]
	leases    heap[*Lease]

	dueThrough       time.Time // retries up to this time are to be made ready
	retriesHeldUntil time.Time // dueThrough stands still until then

	spareItems  pool[item]
	spareGroups pool[group]
}

// New returns a cursor with no messages.
func New(cfg Config) *Cursor {
	byTicket := heap[*item]{place: placeOf, less: func(a, b *item) bool { return a.ticket < b.ticket }}
	return &Cursor{
		policy:    policyOf(cfg),
		timeouts:  cfg.Timeouts,
		failures:  cfg.Failures,
		clock:     cfg.Clock,
		keys:      map[uint64]*group{},
		shelves:   map[Pos]*shelf{},
		ready:     byTicket,
		following: byTicket,
		hand:      hand{following: byTicket},
		sweep:     newSweep(),
		retries:   heap[*item]{place: placeOf, less: func(a, b *item) bool { return a.retryAt.Before(b.retryAt) }},
		leases: heap[*Lease]{
			place: func(l *Lease) *int { return &l.place },
			less: func(a, b *Lease) bool {
				return !a.Deadline.IsZero() && (b.Deadline.IsZero() || a.Deadline.Before(b.Deadline))
			},
		},
	}
}

// Reset forgets every message, and keeps the consumers. No lease may be unreleased.
func (c *Cursor) Reset(cfg Config) {
	consumers, counter := c.consumers, c.counter
	*c = *New(cfg)
	c.consumers, c.counter = consumers, counter
}

// Join attaches a consumer.
func (c *Cursor) Join() Consumer {
	id := Consumer(c.next())
	c.consumers = append(c.consumers, id)
	return id
}

// Leave detaches a consumer and frees its messages, counting no attempt.
func (c *Cursor) Leave(id Consumer) {
	c.consumers = slices.DeleteFunc(c.consumers, func(other Consumer) bool { return other == id })
	for _, l := range slices.Clone(c.leases.elems) {
		if l.taker.Consumer == id {
			c.Release(l)
		}
	}
}

// ByKey reports whether Offer needs a message's key.
func (c *Cursor) ByKey() bool { return c.policy.byKey }

// Timeouts returns those of its leases.
func (c *Cursor) Timeouts() Timeouts { return c.timeouts }

// Serves reports whether a consumer may be given messages.
func (c *Cursor) Serves(id Consumer) bool { return !c.policy.oneActive || c.consumers[0] == id }

// Full reports whether the cursor is at a limit, and so wants no more messages.
func (c *Cursor) Full() bool {
	if c.policy.byPartition {
		return c.items.len >= limit.Unacked
	}
	return c.InFlight() >= limit.Unacked || c.items.len >= limit.BusyKeys
}

// Wants reports whether offering the next message of a lane could give the taker work.
func (c *Cursor) Wants(lane int, t Taker) bool {
	if c.Full() {
		return false
	}
	if lane >= len(c.partitions) {
		return true
	}
	g := c.partitions[lane]
	mayFollow := !g.byWorker && !t.Worker || g.inHand > 0 && t.Role == Gatherer
	return g.queue.top() == nil && (g.out == 0 || mayFollow)
}

// Offer adds a message. Each lane's messages are offered once, in order.
func (c *Cursor) Offer(pos Pos, route Route) {
	offered := item{pos: pos}
	offered.groupID, offered.grouped = c.policy.groupOf(route)
	c.recall(&offered)
	waiting := offered.retryAt.After(c.now)
	holdsUpOthers := offered.grouped && c.policy.retryBlocks
	if waiting && !holdsUpOthers {
		c.shelve(pos, offered.retryAt)
		return
	}
	if offered.grouped && c.holdBack(pos, offered.groupID) {
		c.callIfDue(c.keys[offered.groupID])
		return
	}
	offered.again = waiting
	c.enqueue(c.newItem(offered), waiting)
}

// recall fills in what Failures has on a message.
func (c *Cursor) recall(it *item) {
	if c.failures.Len() > 0 {
		attempts := c.failures.Get(it.pos)
		it.failures = attempts.Count
		it.retryAt = c.clock.Live(attempts.RetryAt)
	}
}

func (c *Cursor) newItem(fields item) *item {
	it := c.spareItems.get()
	*it = fields
	it.order = c.next()
	c.items.add(it)
	return it
}

func (c *Cursor) dropItem(it *item) {
	c.items.remove(it)
	c.spareItems.put(it)
}

// InFlight returns the number of live leases.
func (c *Cursor) InFlight() int { return len(c.leases.elems) }

// Overdue returns the number of attempts that have timed out under a handler that is still running.
func (c *Cursor) Overdue() int64 { return c.overdue }

// HeldBack returns the number of messages that wait behind another with their key.
func (c *Cursor) HeldBack() int64 { return c.heldBack }

// Shrink gives back the room that a cursor with no messages keeps from busier times.
func (c *Cursor) Shrink() {
	if c.items.len > 0 || len(c.keys) > 0 || len(c.shelves) > 0 {
		return
	}
	c.items, c.keys, c.shelves = index{}, map[uint64]*group{}, map[Pos]*shelf{}
	c.ready.elems, c.following.elems, c.sweep.elems, c.retries.elems, c.leases.elems = nil, nil, nil, nil, nil
	c.spareItems, c.spareGroups = nil, nil
}

func (c *Cursor) next() uint64 {
	c.counter++
	return c.counter
}
