package cursor

// A Role says how a worker takes messages for a batch.
type Role int

const (
	// Single takes a message that is handled alone.
	Single Role = iota
	// Opener takes the first message of a batch, which opens the hand.
	Opener
	// Gatherer takes a further message into the open hand.
	Gatherer
)

// The hand holds the groups of the batch that is being gathered. Its gatherer, and nobody else, may take what
// follows its own leases, so that a batch can have many messages of a group. One hand is open at a time.
type hand struct {
	groups    []*group
	following heap[*item] // the next message of each of the groups
	swept     bool        // the batch began with a message of the sweep
}

// addToHand notes a lease that is for a batch, as its group comes to be held.
func (c *Cursor) addToHand(l *Lease, g *group) {
	if g.inHand == 0 {
		c.hand.groups = append(c.hand.groups, g)
		g.inHand = len(c.hand.groups)
	}
	if c.policy.retryBlocks {
		l.Chain = g.inHand
	}
}

// CloseHand follows the gathering of a batch. It comes before any of the batch's leases is released.
func (c *Cursor) CloseHand() {
	for _, g := range c.hand.groups {
		c.change(g, func() { g.inHand = 0 })
	}
	clear(c.hand.groups)
	c.hand.groups = c.hand.groups[:0]
	c.sweptLast = c.hand.swept // whole batches take turns
}
