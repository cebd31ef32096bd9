package cursor

// A group is messages that must stay in order: those of a partition, or those of a key.
type group struct {
	key      uint64      // 0 for a partition
	queue    heap[*item] // of those not leased
	line     *line       // of a key's messages that are held back, or nil
	out      int         // leases that hold the group
	inHand   int         // its place in the open hand, from 1, or 0
	byWorker bool        // a worker holds it, so nobody else may take from it
}

// enqueue puts an item that is not leased where it belongs.
func (c *Cursor) enqueue(it *item, waiting bool) {
	it.waiting = waiting
	if waiting {
		c.retries.push(it)
	}
	switch {
	case c.inGroup(it):
		g := c.group(it.groupID)
		c.change(g, func() { g.queue.push(it) })
	case !waiting:
		c.makeReady(c.readyHeap(it), it)
	}
}

// dequeue undoes enqueue.
func (c *Cursor) dequeue(it *item) {
	c.retries.remove(it)
	c.readyHeap(it).remove(it)
	if c.inGroup(it) {
		g := c.group(it.groupID)
		c.change(g, func() { g.queue.remove(it) })
	}
	it.throttled = false
}

// endWait follows the coming due of a retry.
func (c *Cursor) endWait(it *item) {
	c.retries.remove(it)
	switch {
	case it.isShelf:
		it.waiting = false
		c.sweep.add(it, c.now)
	case c.inGroup(it):
		c.change(c.group(it.groupID), func() { it.waiting = false })
		it.throttled = false
	default:
		c.enqueue(it, false)
	}
}

// holdBack puts a message at the end of its key's line. It reports false instead if the key is free, or the groups are not keys.
func (c *Cursor) holdBack(pos Pos, key uint64) bool {
	g := c.keys[key]
	if g == nil {
		return false
	}
	if g.line == nil {
		g.line = new(line)
	}
	g.line.push(pos)
	c.heldBack++
	return true
}

// callNext makes an item of the first message in a key's line.
func (c *Cursor) callNext(g *group) {
	it := c.newItem(item{pos: g.line.pop(), groupID: g.key, grouped: true, again: true})
	c.heldBack--
	if g.line.isEmpty() {
		g.line = nil
	}
	c.recall(it)
	// Where retries hold up nothing, a message joins a line only when it is due.
	c.enqueue(it, c.policy.retryBlocks && it.retryAt.After(c.now))
}

func (c *Cursor) inGroup(it *item) bool {
	return it.grouped && (!it.waiting || it.throttled || c.policy.retryBlocks)
}

func (c *Cursor) group(id uint64) *group {
	if c.policy.byPartition {
		for uint64(len(c.partitions)) <= id {
			c.partitions = append(c.partitions, c.newGroup(0))
		}
		return c.partitions[id]
	}
	g := c.keys[id]
	if g == nil {
		g = c.newGroup(id)
		c.keys[id] = g
	}
	return g
}

func (c *Cursor) newGroup(key uint64) *group {
	g := c.spareGroups.get()
	g.key = key
	g.queue.less = func(a, b *item) bool { return a.order < b.order }
	g.queue.place = func(it *item) *int { return &it.groupPlace }
	return g
}

// change edits a group and then restores the rule that gives every mode its
// order: of a group's items only the first can be ready, and only if it is not
// waiting and the leases that are out allow it.
func (c *Cursor) change(g *group, edit func()) {
	first, was := g.queue.top(), c.heapFor(g)
	edit()
	if now := c.heapFor(g); g.queue.top() != first || now != was {
		if was != nil {
			was.remove(first)
		}
		if now != nil {
			c.makeReady(now, g.queue.top())
		}
	}
	if g.key != 0 && g.out == 0 && g.queue.top() == nil && g.line == nil {
		delete(c.keys, g.key)
		c.spareGroups.put(g)
		return
	}
	c.callIfDue(g)
}

// callIfDue calls the next of a key's line, if someone could take it.
func (c *Cursor) callIfDue(g *group) {
	if g.line != nil && g.queue.top() == nil && (g.out == 0 || g.inHand > 0) {
		c.callNext(g)
	}
}

// heapFor returns the heap that holds a group's first item, or nil if none may take it.
func (c *Cursor) heapFor(g *group) *heap[*item] {
	switch first := g.queue.top(); {
	case first == nil || first.waiting:
		return nil
	case g.out == 0:
		return c.readyHeap(first)
	case g.inHand > 0:
		return &c.hand.following
	case c.policy.byPartition && !g.byWorker:
		return &c.following
	}
	return nil
}

// readyHeap returns the heap that holds an item while any taker may have it.
func (c *Cursor) readyHeap(it *item) *heap[*item] {
	if it.again {
		return &c.sweep.heap
	}
	return &c.ready
}

func (c *Cursor) makeReady(h *heap[*item], it *item) {
	if h == &c.sweep.heap {
		c.sweep.add(it, c.now)
		return
	}
	it.ticket = c.next()
	h.push(it)
}
