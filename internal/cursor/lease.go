package cursor

import (
	"time"

	"github.com/brock/brock/internal/compact"
	"github.com/brock/brock/internal/record"
)

// A Lease is one attempt at one message.
type Lease struct {
	Pos       Pos
	Attempt   int // from 1
	Began     time.Time
	Deadline  time.Time     // zero for none
	Grace     time.Duration // is added to each deadline, for a handler in another process that keeps the time itself
	Partition int
	Record    record.Record // kept until released, so that a timeout can dead-letter without reading
	// Key and Version are the mark that an ack stores, under SkipOutdated.
	Key     string
	Version compact.Version

	// BatchSize is how many messages share the attempt's fate. It is 0 outside a batch, and for a member that has failed on its own.
	BatchSize int
	// Extended, in a batch, is when the ack timeout last started. Deadline catches up with it when it has passed.
	Extended *time.Time
	// Chain is the same, and not 0, for the leases of a batch that must stay in order.
	Chain int

	taker  Taker
	item   *item  // nil once the attempt has ended
	group  *group // nil once released
	place  int    // in Cursor.leases
	failed bool   // the attempt has failed, and Release has yet to see whether its retry can be shelved
	// overdue says that the attempt has timed out under a handler that has yet to return.
	overdue bool
}

// Live reports whether the attempt can still fail: it has not been acked, failed or released.
func (l *Lease) Live() bool { return l.item != nil }

// ByWorker reports whether a worker has taken it that will say when its handler returns.
func (l *Lease) ByWorker() bool { return l.taker.Worker && !l.taker.Unattended }

// Take leases the message that Next returned, filling in l. A lease for a batch has no deadline until RestartTimeout.
func (c *Cursor) Take(l *Lease, pos Pos, t Taker, now time.Time) {
	it := c.items.get(pos)
	c.noteTurn(it)
	l.Pos, l.Attempt, l.taker, l.item = pos, it.failures+1, t, it
	switch t.Role {
	case Single:
		l.Began = now
		l.Deadline = c.timeouts.Deadline(now, now)
	case Opener:
		c.hand.swept = c.sweptLast
	}
	if it.grouped && !c.policy.sharesKeys {
		g := c.group(it.groupID)
		l.group = g
		c.change(g, func() {
			g.queue.remove(it)
			g.out, g.byWorker = g.out+1, t.Worker
			if t.Role != Single && !c.policy.oneInBatch {
				c.addToHand(l, g)
			}
		})
	} else {
		c.dequeue(it)
	}
	it.lease = l
	c.leases.push(l)
}

// Ack forgets a message, whatever its state. But one that is in a line stays there, and comes up as a Candidate in its turn.
func (c *Cursor) Ack(pos Pos) {
	it := c.items.get(pos)
	if it == nil {
		c.forgetShelved(pos)
		return
	}
	if l := it.lease; l != nil {
		c.end(l)
		c.releaseUnlessWorker(l)
	} else {
		c.noteTurn(it)
		c.dequeue(it)
	}
	c.dropItem(it)
}

// AckThrough is Ack for each lane's messages up to its floor. Lanes past the floors are left alone.
func (c *Cursor) AckThrough(floors []uint64) {
	isBelow := func(lane int, seq uint64) bool { return lane < len(floors) && seq <= floors[lane] }
	// An ack can bring the next of a line in, so the items are listed first.
	var acked []Pos
	for it := range c.items.all() {
		if isBelow(it.pos.Lane, it.pos.Seq) {
			acked = append(acked, it.pos)
		}
	}
	for _, pos := range acked {
		c.Ack(pos)
	}
	for first, s := range c.shelves {
		if isBelow(first.Lane, first.Seq+shelfSeqs-1) {
			c.dropShelf(s)
		}
	}
}

// Fail ends a live attempt and schedules the next. The message has now had that many failures.
func (c *Cursor) Fail(l *Lease, failures int, retryAt, now time.Time) {
	c.now = now
	it := c.end(l)
	it.failures, it.retryAt, it.again = failures, retryAt, true
	c.enqueue(it, retryAt.After(now))
	l.failed = true
	c.releaseUnlessWorker(l)
}

// Release lets go of a lease's group. If the attempt is still live, it ends without counting.
func (c *Cursor) Release(l *Lease) {
	if l.Live() {
		c.enqueue(c.end(l), false)
	} else if l.failed {
		c.shelveIfAble(l.Pos) // no sooner, since a worker may want it back with Revive
	}
	l.failed = false
	c.setOverdue(l, false)
	l.Record.Body = nil
	if g := l.group; g != nil {
		l.group = nil
		c.change(g, func() { g.out, g.byWorker = g.out-1, false })
	}
}

func (c *Cursor) shelveIfAble(pos Pos) {
	it := c.items.get(pos)
	if it != nil && it.lease == nil && c.mayShelve(it) {
		c.dequeue(it)
		c.shelve(pos, it.retryAt)
		c.dropItem(it)
	}
}

// StopTimeout takes the deadline off a lease.
func (c *Cursor) StopTimeout(l *Lease) {
	if l.Live() {
		c.leases.remove(l)
		l.Deadline = time.Time{}
		c.leases.push(l)
	}
}

// RestartTimeout has the attempt of a live lease begin now.
func (c *Cursor) RestartTimeout(l *Lease, now time.Time) {
	l.Began = now
	c.Extend(l, now)
}

// Extend starts the ack timeout of a live lease again.
func (c *Cursor) Extend(l *Lease, now time.Time) {
	c.leases.remove(l)
	l.Deadline = c.timeouts.Deadline(l.Began, now)
	if !l.Deadline.IsZero() {
		l.Deadline = l.Deadline.Add(l.Grace)
	}
	c.leases.push(l)
}

// Revive gives a worker's lease that has timed out its message back, with no
// deadline, unless the message is done or with another attempt.
func (c *Cursor) Revive(l *Lease) {
	c.setOverdue(l, false)
	if it := c.items.get(l.Pos); it != nil && it.lease == nil {
		c.dequeue(it)
		l.item, l.Deadline, it.lease = it, time.Time{}, l
		c.leases.push(l)
	}
}

// NoteTimeout comes before an attempt that has expired is ended.
func (c *Cursor) NoteTimeout(l *Lease) { c.setOverdue(l, l.ByWorker()) }

func (c *Cursor) setOverdue(l *Lease, overdue bool) {
	switch {
	case overdue && !l.overdue:
		c.overdue++
	case !overdue && l.overdue:
		c.overdue--
	}
	l.overdue = overdue
}

func (c *Cursor) end(l *Lease) *item {
	it := l.item
	l.item, it.lease = nil, nil
	c.leases.remove(l)
	return it
}

func (c *Cursor) releaseUnlessWorker(l *Lease) {
	if !l.ByWorker() {
		c.Release(l)
	}
}
