package cursor

// These methods choose the message that goes out next.

import "github.com/brock/brock/internal/limit"

// A Candidate is a message that can be taken.
type Candidate struct {
	Pos Pos
	// Again says that it is a retry or was held back. It may have been acked meanwhile, and it needs Claim before Take.
	Again bool
	// OutOfTurn says that a new message would go first, if one were offered.
	OutOfTurn bool
}

// Next returns the message that is to be taken next. New messages take turns with those
// of the sweep, so that neither kind can starve the other. It may bring Alarm forward.
func (c *Cursor) Next(t Taker) (next Candidate, ok bool) {
	if !c.Serves(t.Consumer) || c.InFlight() >= limit.Unacked {
		return Candidate{}, false
	}
	sweptLast := c.sweptLast
	if t.Role == Gatherer {
		// A batch keeps to its own groups, which leaves the others to other workers.
		if it := c.hand.following.top(); it != nil {
			return Candidate{Pos: it.pos, Again: it.again}, true
		}
		// It also prefers its own kind, so that new messages seldom share the fate of those that have failed.
		sweptLast = !c.hand.swept
	}
	it := c.ready.top()
	if f := c.following.top(); f != nil && !t.Worker && (it == nil || f.ticket < it.ticket) {
		it = f
	}
	if it == nil || !sweptLast {
		if swept := c.firstOfSweep(); swept != nil {
			return Candidate{Pos: swept.pos, Again: true, OutOfTurn: sweptLast}, true
		}
	}
	if it == nil {
		return Candidate{}, false
	}
	return Candidate{Pos: it.pos}, true
}

func (c *Cursor) firstOfSweep() *item {
	for {
		it := c.sweep.top()
		if it == nil || !it.isShelf {
			return it
		}
		c.unshelve(c.shelves[it.pos])
	}
}

// noteTurn comes before a message is taken, or is done with in some other way.
func (c *Cursor) noteTurn(it *item) {
	c.sweptLast = it == c.sweep.top()
	if c.sweptLast {
		c.sweep.reach(it, c.now)
	}
}

// Claim tells the cursor the route of a message that has been read again, since a shelf keeps none.
// It reports false if the message's key is busy, and it is now held back.
func (c *Cursor) Claim(pos Pos, route Route) bool {
	it := c.items.get(pos)
	if !it.keyUnknown {
		return true
	}
	it.keyUnknown = false
	it.groupID, it.grouped = c.policy.groupOf(route)
	if !it.grouped {
		return true
	}
	if c.holdBack(pos, it.groupID) {
		c.noteTurn(it)
		c.sweep.remove(it)
		c.dropItem(it)
		return false
	}
	c.group(it.groupID).queue.push(it) // as the first of a free key, it keeps its place in the sweep
	return true
}
