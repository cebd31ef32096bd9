package engine

// Finding the message that kills the process.
//
// Storing an attempt before each handler call would cost a sync per message. So
// Run stores only how far it may reach, in blocks, ahead of need. A message that
// was within reach at two crashes, and is still unacked, is a suspect.
//
// A suspect runs alone: its attempt is stored first, and no other handler of any
// Run goes on meanwhile. If the process dies then, the attempt stands.

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/state"
)

const (
	minBlock, maxBlock = 16, 1 << 16
	// killsToConvict is more than one, since a kill from outside can catch a healthy message running alone.
	killsToConvict = 2
	// gatePatience is how long the gate waits for a handler, which may be stuck, or waiting for one that is held back.
	gatePatience = time.Minute
)

// reach is a lane's side of state.Lane.Reach.
type reach struct {
	durable uint64
	frame   *frame // in which a further one is on its way
	block   uint64
	renewed time.Time
}

// inReach reports whether a message is durably within reach, and extends that before it runs out.
func (s *subscription) inReach(pos cursor.Pos) bool {
	if s.Config.NonDurable {
		return true
	}
	r, stored := &s.lanes[pos.Lane].reach, s.Lanes[pos.Lane].Reach
	if r.frame != nil && r.frame.finished {
		r.durable, r.frame = stored, nil
	}
	if pos.Seq+r.block/2 > stored || r.block == 0 {
		// The block follows the rate: enough to outlast a sync, and few suspects when handlers are slow.
		now := time.Now()
		if gap := now.Sub(r.renewed); gap < 50*time.Millisecond {
			r.block *= 2
		} else if gap > time.Second {
			r.block /= 2
		}
		r.block, r.renewed, r.frame = min(max(r.block, minBlock), maxBlock), now, s.e.open
		s.e.write(&state.Reach{Sub: s.ID, Pos: cursor.Pos{Lane: pos.Lane, Seq: max(stored, pos.Seq+r.block)}})
		s.e.linger.after(lingerFor)
	}
	return pos.Seq <= r.durable
}

// A gate lets any number of handlers run, or one suspect.
type gate struct {
	running int
	alone   bool // a suspect is running
	queued  int  // suspects that wait
	round   int  // goes up when the gate gives up on those that are running
	moved   signal
}

func (g *gate) admits(suspect bool) bool {
	return !g.alone && (suspect && g.running == 0 || !suspect && g.queued == 0)
}

func (g *gate) enter(d *Delivery) {
	g.running++
	g.alone, d.round = d.suspect, g.round
}

func (g *gate) leave(d *Delivery) {
	if d.round == g.round {
		g.running--
		g.alone = false
		g.moved.broadcast()
	}
}

// begin reports whether a delivery's handler may be called, which end must then follow. It may let go of the lock.
func (r *run) begin(d *Delivery) bool {
	s, e, l := r.c.s, r.c.s.e, &d.lease
	reached := s.inReach(l.Pos)
	if d.suspect = l.Pos.Seq <= s.Lanes[l.Pos.Lane].Suspect; reached && !d.suspect && e.gate.admits(false) {
		e.gate.enter(d)
		return true
	}

	s.cursor.Spare(l) // its timeout must not start before its handler does
	if d.suspect && s.convict(l) {
		return false
	}
	if !reached {
		e.sync()
	}
	if !r.awaitGate(d) {
		return false
	}
	if d.suspect && l.Live() {
		before := s.Attempts[l.Pos]
		e.write(&state.Fail{Sub: s.ID, Pos: l.Pos, Attempts: cursor.Attempts{Count: l.Attempt, Kills: before.Kills + 1}})
		e.sync()
	}
	if !l.Live() || r.stopping() {
		r.end(d)
		return false
	}
	s.cursor.Restart(l, time.Now())
	s.alarm.by(s.cursor.Alarm())
	return true
}

// awaitGate enters the gate, unless the run stops first.
func (r *run) awaitGate(d *Delivery) bool {
	e := r.c.s.e
	g := &e.gate
	if d.suspect {
		g.queued++
		defer func() {
			g.queued--
			g.moved.broadcast()
		}()
	}
	for !g.admits(d.suspect) && !r.stopping() {
		patience, cancel := context.WithTimeout(r.taking, gatePatience)
		round := g.round
		if e.await(patience, &g.moved); errors.Is(patience.Err(), context.DeadlineExceeded) && !r.stopping() && g.round == round {
			g.running, g.alone, g.round = 0, false, round+1
			g.moved.broadcast()
		}
		cancel()
	}
	if r.stopping() {
		return false
	}
	g.enter(d)
	return true
}

// end follows a handler's return. It may let go of the lock.
func (r *run) end(d *Delivery) {
	if s := r.c.s; s.acquit(d) {
		s.e.sync() // before any other handler gets the chance to crash
	}
	r.c.s.e.gate.leave(d)
}

// acquit takes back the attempt that was stored ahead of a suspect's handler, and reports whether there was one.
func (s *subscription) acquit(d *Delivery) bool {
	pos := d.lease.Pos
	if !d.suspect || s.e.phase == closed || s.Attempts[pos].Kills == 0 || s.Attempts[pos].Count != d.lease.Attempt || s.e.state.Log(s.ID) == nil {
		return false
	}
	s.e.write(&state.Fail{Sub: s.ID, Pos: pos, Attempts: cursor.Attempts{Count: d.lease.Attempt - 1}})
	return true
}

// convict dead-letters a suspect that has used up its attempts by killing the process. It may let go of the lock.
func (s *subscription) convict(l *cursor.Lease) bool {
	before, limit := s.Attempts[l.Pos], s.Config.On(s.Topic).Retry.MaxAttempts
	if before.Kills < killsToConvict || limit < 0 || before.Count < limit {
		return false
	}
	if s.e.admit(context.Background()) == nil && l.Live() {
		l.Attempt = before.Count
		cause := fmt.Sprintf("the process died %d times while this message alone was being handled", before.Kills)
		s.fail(l, failure{cause, cursor.Advice{Permanent: true}}, time.Now())
	}
	return true
}
