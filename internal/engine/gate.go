package engine

import (
	"context"
	"errors"
	"time"
)

// gatePatience is how long the gate waits for a handler, which may be stuck, or waiting for one that is held back.
const gatePatience = time.Minute

// A gate lets any number of handlers run, or one suspect.
type gate struct {
	suspect *Delivery // the one that is running
	others  int       // handlers that are running
	queued  int       // suspects that wait
	waived  bool      // the suspect is taking too long to hold the others back
	round   int       // goes up when the gate gives up on those that are running
	moved   signal
}

func (g *gate) admits(d *Delivery) bool {
	if d.suspect {
		return g.suspect == nil && g.others == 0
	}
	return g.waived || g.suspect == nil && g.queued == 0
}

func (g *gate) enter(d *Delivery) {
	if d.round = g.round; d.suspect {
		g.suspect = d
	} else {
		g.others++
	}
}

func (g *gate) leave(d *Delivery) {
	if g.suspect == d {
		g.suspect, g.waived = nil, false
	} else if !d.suspect && d.round == g.round {
		g.others--
	}
	g.moved.broadcast()
}

// losePatience makes way for a delivery. A suspect never joins another whose attempt
// is still stored, since a crash would then count against both.
func (g *gate) losePatience(d *Delivery) {
	switch {
	case !d.suspect:
		g.waived = g.suspect != nil
	case g.suspect == nil || !g.suspect.lease.Live():
		g.suspect, g.waived, g.others, g.round = nil, false, 0, g.round+1
	}
	g.moved.broadcast()
}

// awaitGate lets go of the lock until it has entered the gate, unless the run stops first.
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
	for since := time.Now(); !g.admits(d) && !r.stopping(); {
		patience, cancel := context.WithDeadline(r.taking, since.Add(gatePatience))
		if e.await(patience, &g.moved); errors.Is(patience.Err(), context.DeadlineExceeded) && !r.stopping() {
			g.losePatience(d)
			since = time.Now()
		}
		cancel()
	}
	if r.stopping() {
		return false
	}
	g.enter(d)
	return true
}
