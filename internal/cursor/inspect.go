package cursor

// These tell an operator what holds a subscription up. They change nothing.

import (
	"iter"
	"time"
)

// KeyHolders yields each message that is in flight or next in its group, with how many are held back behind its key.
// It yields those with none too, so that the caller can pace itself. The cursor may be changed between two steps.
func (c *Cursor) KeyHolders() iter.Seq2[Pos, int64] {
	return func(yield func(Pos, int64) bool) {
		for it := range c.items.all() {
			if c.heldBack == 0 || !yield(it.pos, c.HeldBehind(it.pos)) {
				return
			}
		}
	}
}

// HeldBehind returns how many messages are held back behind the key of one that is in flight or next.
func (c *Cursor) HeldBehind(pos Pos) int64 {
	it := c.items.get(pos)
	if it == nil || !c.inGroup(it) {
		return 0
	}
	if g := c.keys[it.groupID]; g != nil && g.line != nil {
		return g.line.len
	}
	return 0
}

// InFlightSince returns when a message's attempt began, or zero if it has none.
func (c *Cursor) InFlightSince(pos Pos) time.Time {
	if it := c.items.get(pos); it != nil && it.lease != nil {
		return it.lease.Began
	}
	return time.Time{}
}
