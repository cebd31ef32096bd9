package cursor

// A retry that holds up no other message leaves the cursor while it waits. All that is left of it is
// one bit on a shelf, since Failures has its count and its time. A shelf waits as one item, for its earliest retry.

import (
	"iter"
	"math/bits"
	"time"
)

const (
	shelfSeqs = 512
	// shortWait is the wait below which a retry stays an item, since Failures has no finer times.
	shortWait = time.Millisecond
	// crowded is the number of items at which even such a retry is shelved.
	crowded = 4096
)

// A shelf has the waiting retries among shelfSeqs sequences of a lane.
type shelf struct {
	item // its position is the first of those sequences, and its retry is no later than any on the shelf
	held shelfBits
}

type shelfBits [shelfSeqs / 64]uint64

func (b *shelfBits) set(seq uint64)      { b[seq%shelfSeqs/64] |= 1 << (seq % 64) }
func (b *shelfBits) clear(seq uint64)    { b[seq%shelfSeqs/64] &^= 1 << (seq % 64) }
func (b *shelfBits) has(seq uint64) bool { return b[seq%shelfSeqs/64]&(1<<(seq%64)) != 0 }

// all yields the sequences of a shelf that starts at first.
func (b *shelfBits) all(first uint64) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		for i, word := range b {
			for ; word != 0; word &= word - 1 {
				if !yield(first + uint64(64*i+bits.TrailingZeros64(word))) {
					return
				}
			}
		}
	}
}

func shelfOf(pos Pos) Pos { return Pos{Lane: pos.Lane, Seq: pos.Seq - pos.Seq%shelfSeqs} }

// mayShelve reports whether a message that has failed is to leave the cursor.
func (c *Cursor) mayShelve(it *item) bool {
	if it.grouped && c.policy.retryBlocks || it.throttled {
		return false
	}
	return it.retryAt.Sub(c.now) >= shortWait || c.items.len-c.InFlight() > crowded
}

// shelve notes a retry that is not an item.
func (c *Cursor) shelve(pos Pos, retryAt time.Time) {
	if retryAt.Before(c.now) {
		retryAt = c.now // which also keeps the zero time, that Alarm uses for none, out of the retries
	}
	s := c.shelves[shelfOf(pos)]
	if s == nil {
		s = &shelf{item: item{pos: shelfOf(pos), retryAt: retryAt, waiting: true, isShelf: true}}
		c.shelves[s.pos] = s
		c.retries.push(&s.item)
	}
	s.held.set(pos.Seq)
	if s.waiting && retryAt.Before(s.retryAt) {
		c.retries.remove(&s.item)
		s.retryAt = retryAt
		c.retries.push(&s.item)
	}
}

// ShelveWaiting takes in the retries that wait from a position on, without their messages being read. It stops at the first unacked
// message that has to be offered, or after a shelf's worth. It returns the sequence that it has come to.
func (c *Cursor) ShelveWaiting(from Pos, acked *Ranges) uint64 {
	if c.policy.retryBlocks || c.failures.Len() == 0 {
		return from.Seq
	}
	now := c.clock.Stored(c.now).UnixMilli()
	pos, left := from, shelfSeqs
	for f := range c.failures.from(from) {
		if f.seq > pos.Seq {
			pos.Seq = acked.NextMissing(pos.Seq)
		}
		if f.seq != pos.Seq || f.due() <= now || left == 0 {
			break
		}
		c.shelve(pos, c.clock.Live(time.UnixMilli(f.due())))
		pos.Seq++
		left--
	}
	return pos.Seq
}

// unshelve makes items of the retries that are due on the shelf that the sweep has come to. The rest wait on.
func (c *Cursor) unshelve(s *shelf) {
	c.sweep.reach(&s.item, c.now)
	c.dropShelf(s)
	now := c.clock.Stored(c.now).UnixMilli()
	unknown := s.held
	var firstDue int64
	s.held = shelfBits{}
	for f := range c.failures.from(s.pos) {
		if f.seq >= s.pos.Seq+shelfSeqs {
			break
		}
		if !unknown.has(f.seq) {
			continue
		}
		unknown.clear(f.seq)
		if f.due() <= now {
			c.addToRound(Pos{Lane: s.pos.Lane, Seq: f.seq}, f.count)
			continue
		}
		s.held.set(f.seq)
		if firstDue == 0 || f.due() < firstDue {
			firstDue = f.due()
		}
	}
	// A message whose record has gone has nothing to wait for, and must not be lost.
	for seq := range unknown.all(s.pos.Seq) {
		c.addToRound(Pos{Lane: s.pos.Lane, Seq: seq}, 0)
	}
	if s.held != (shelfBits{}) {
		s.waiting = true
		s.retryAt = c.clock.Live(time.UnixMilli(firstDue))
		c.shelves[s.pos] = s
		c.retries.push(&s.item)
	}
}

func (c *Cursor) addToRound(pos Pos, failures int) {
	it := c.newItem(item{pos: pos, failures: failures, again: true, keyUnknown: !c.policy.retryBlocks && c.policy.byKey})
	it.ticket = c.sweep.round
	c.sweep.push(it)
}

// forgetShelved takes a message off its shelf, if it is on one.
func (c *Cursor) forgetShelved(pos Pos) {
	s := c.shelves[shelfOf(pos)]
	if s == nil {
		return
	}
	s.held.clear(pos.Seq)
	if s.held == (shelfBits{}) {
		c.dropShelf(s)
	}
}

func (c *Cursor) dropShelf(s *shelf) {
	c.retries.remove(&s.item)
	c.sweep.remove(&s.item)
	delete(c.shelves, s.pos)
}
