package cursor

// A message that nothing holds up may be handed out without being offered, which spares the cursor all work for it.
// The caller then keeps its partition's later messages from the cursor, wherever they could overtake it.

import "time"

// KeepsOrder reports whether some messages must wait for earlier ones of their partition.
func (c *Cursor) KeepsOrder() bool { return c.policy.retryBlocks }

// HasBusyKeys reports whether KeyIsBusy is true of any key.
func (c *Cursor) HasBusyKeys() bool { return len(c.keys) > 0 }

// KeyIsBusy reports whether a message with that key would be held back if it were offered.
func (c *Cursor) KeyIsBusy(key uint64) bool { return c.keys[key] != nil }

// Adopt leases a message that a worker has had since began, although it was never offered. It has had no failures.
func (c *Cursor) Adopt(l *Lease, pos Pos, route Route, t Taker, began time.Time) {
	adopted := item{pos: pos, lease: l}
	adopted.groupID, adopted.grouped = c.policy.groupOf(route)
	it := c.newItem(adopted)
	l.Pos = pos
	l.Attempt = 1
	l.Began = began
	l.Deadline = c.timeouts.Deadline(began, began)
	l.taker = t
	l.item = it
	c.leases.push(l)
	if !it.grouped {
		return
	}
	g := c.group(it.groupID)
	l.group = g
	l.Chain = int(it.groupID<<1 | 1) // the last bit keeps partition 0 from meaning no chain
	c.change(g, func() { g.out, g.byWorker = g.out+1, true })
}
