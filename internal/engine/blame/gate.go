package blame

import (
	"context"
	"slices"
	"time"

	"github.com/brock/brock/internal/engine/commit"
)

const (
	// holdFor is how long suspects may hold other handlers back, counted from when the first handler wants to start.
	// It is all that a subscription can lose to the suspects of another, unless one of its own waits long.
	holdFor = 1500 * time.Millisecond
	// grace is how long the gate waits for the suspect that is to go first, whose Run may not have
	// started yet. It is also how long a turn waits for the handlers that are running already.
	grace = 250 * time.Millisecond
)

// A gate lets suspects take turns. During the hold it keeps all other handlers from running beside them.
type gate struct {
	active   bool      // some suspect has to take a turn, or had to
	opened   time.Time // when the first handler came
	holdOver bool
	first    *suspect // who is to have the first turn, until someone has had it

	holder    *Pass // whose turn it is
	turnBegan time.Time
	turns     uint32     // how many have been given
	queue     []*suspect // those who wait for one, in the order of their claims
	running   int        // how many handlers have been let in, and have not left
	changed   commit.Signal
}

// expect announces a suspect that has to take a turn. The first to be announced gets the first turn.
func (g *gate) expect(s *suspect) {
	if !g.active {
		g.active = true
		g.first = s
	}
}

func (g *gate) stopExpecting(tx *commit.Tx, s *suspect) {
	if g.first == s {
		g.first = nil
		g.changed.Broadcast(tx)
	}
}

func (g *gate) mayHold() bool { return g.active && !g.holdOver }

// tryEnter lets a handler in if nothing could make it wait, and reports whether it did.
func (g *gate) tryEnter(p *Pass) bool {
	if p.takesTurn() || g.mayHold() {
		return false
	}
	g.running++
	return true
}

// enter lets go of the lock until it has let a handler in. It reports false if ctx ends first.
func (g *gate) enter(ctx context.Context, tx *commit.Tx, p *Pass) bool {
	if g.opened.IsZero() {
		g.opened = time.Now()
	}
	if p.takesTurn() {
		g.awaitTurn(ctx, tx, p)
	} else {
		g.await(ctx, tx, g.heldUntil)
		g.holdOver = !time.Now().Before(g.holdEnd())
	}
	g.running++
	if ctx.Err() != nil {
		g.leave(tx, p)
		return false
	}
	return true
}

func (g *gate) holdEnd() time.Time { return g.opened.Add(holdFor) }

// heldUntil returns the time until which a handler that takes no turn has to wait, as things stand.
func (g *gate) heldUntil() time.Time {
	switch {
	case g.holder != nil && g.holder.suspect.entry.isSlow():
		return time.Time{}
	case g.holder != nil:
		return g.holdEnd()
	case g.first != nil && g.first.entry.isSlow():
		return time.Time{}
	case len(g.queue) > 0:
		return g.holdEnd()
	case g.first != nil:
		return g.opened.Add(grace)
	}
	return time.Time{}
}

// queuedUntil returns the time until which a suspect has to wait for its turn, as things stand.
func (g *gate) queuedUntil(s *suspect) time.Time {
	switch {
	case g.holder == nil && g.first != nil && g.first != s:
		return g.opened.Add(grace)
	case g.holder == nil && g.first == nil && g.queue[0] != s:
		return time.Now().Add(grace) // the one ahead is awake, and says when it has taken its turn
	case g.holder == nil:
		return time.Time{}
	case g.mustOutwait(s):
		return g.turnBegan.Add(s.entry.patience())
	}
	return g.holdEnd()
}

// mustOutwait reports whether a suspect waits for the holder even after the hold.
func (g *gate) mustOutwait(s *suspect) bool {
	return s.entry.waitsLong() || s.sub == g.holder.suspect.sub
}

// awaitTurn lets go of the lock until a suspect has its turn, or may run without one, or ctx ends.
func (g *gate) awaitTurn(ctx context.Context, tx *commit.Tx, p *Pass) {
	place, _ := slices.BinarySearchFunc(g.queue, p.suspect, compareClaims)
	g.queue = slices.Insert(g.queue, place, p.suspect)
	g.await(ctx, tx, func() time.Time { return g.queuedUntil(p.suspect) })
	place = slices.Index(g.queue, p.suspect)
	g.queue = slices.Delete(g.queue, place, place+1)
	g.changed.Broadcast(tx) // the rest of the queue, and those who were held for it, look again
	if ctx.Err() != nil || g.holder != nil && !g.mustOutwait(p.suspect) {
		return
	}
	g.first = nil
	g.holder = p
	g.turnBegan = time.Now()
	g.turns++
	p.turn = g.turns
	if p.suspect.entry.isSlow() {
		return
	}

	patientUntil := time.Now().Add(min(grace, time.Until(g.holdEnd())))
	g.await(ctx, tx, func() time.Time {
		if g.running == 0 {
			return time.Time{}
		}
		return patientUntil
	})
}

// await lets go of the lock until the time that until returns has come, or ctx ends. It asks again after each change.
func (g *gate) await(ctx context.Context, tx *commit.Tx, until func() time.Time) {
	for ctx.Err() == nil {
		deadline := until()
		if !time.Now().Before(deadline) {
			return
		}
		bounded, cancel := context.WithDeadline(ctx, deadline)
		tx.Await(bounded, &g.changed)
		cancel()
	}
}

// leave is for a handler that was let in.
func (g *gate) leave(tx *commit.Tx, p *Pass) {
	g.running--
	if g.holder == p {
		g.holder = nil
	}
	if p.takesTurn() || g.running == 0 {
		g.changed.Broadcast(tx)
	}
}
