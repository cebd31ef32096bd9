package proxy

// A message that keeps killing its worker has to end as a dead letter, and those that were beside it must not.
//
// When a connection is lost, the messages that its client held become suspects. They come back at once, at no cost in
// attempts, and are lent out one at a time. After a second death, a process gets them in turns, which double in length with each death.
// A death is a strike against a suspect only if no other has been in that process at the same time.
//
// None of this is stored. A restart of the server only makes the search start again.

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"time"

	"github.com/brock/brock/internal/attempt"
	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/dispatch"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/state"
)

const (
	// firstTurn is how long other suspects wait for one that has seen two deaths.
	firstTurn = 1500 * time.Millisecond
	// longTurn is the wait for another suspect above which it is logged.
	longTurn = 5 * time.Second
	// mostDoublings keeps a turn under two hours.
	mostDoublings = 12
	// strikesToConvict is high enough that a few kills from outside do not make a dead letter of a long job.
	strikesToConvict = 5
)

// A history is what is held against one message.
type history struct{ deaths, strikes int }

// A process is the suspects that one client is handling.
type process struct {
	running  map[*dispatch.Delivery]bool
	crowded  bool // there have been several at once
	turnEnds time.Time
	emptied  commit.Signal
}

type suspects struct {
	histories map[*state.Subscription]map[cursor.Pos]history
	processes map[string]*process // those that have a suspect running
}

func newSuspects() suspects {
	return suspects{map[*state.Subscription]map[cursor.Pos]history{}, map[string]*process{}}
}

func (s *suspects) has(sub *state.Subscription, pos cursor.Pos) bool {
	return s.histories[sub][pos].deaths > 0
}

// awaitTurn comes before a message is lent out. If that is a suspect, it may let go of the lock until ctx ends.
func (s *suspects) awaitTurn(ctx context.Context, tx *commit.Tx, c *Consumer, d *dispatch.Delivery) {
	deaths := s.histories[c.sub][d.Lease(tx).Pos].deaths
	if deaths == 0 {
		return
	}
	takesTurns := deaths > 1
	p := s.processes[c.client.Process]
	for takesTurns && p != nil && time.Now().Before(p.turnEnds) && ctx.Err() == nil {
		if wait := time.Until(p.turnEnds); wait > longTurn {
			tx.Note(slog.LevelWarn, "brock: a remote consumer waits while its process handles a message that is suspected of killing it",
				"topic", c.sub.Topic.Name, "subscription", c.sub.Name, "address", c.client.Address, "atMost", wait.Round(time.Second))
		}
		untilTurnEnds, cancel := context.WithDeadline(ctx, p.turnEnds)
		tx.Await(untilTurnEnds, &p.emptied)
		cancel()
		p = s.processes[c.client.Process]
	}
	if p == nil {
		p = &process{running: map[*dispatch.Delivery]bool{}}
		s.processes[c.client.Process] = p
	}
	p.running[d] = true
	p.crowded = p.crowded || len(p.running) > 1 && ctx.Err() == nil
	if takesTurns {
		p.turnEnds = time.Now().Add(firstTurn << min(deaths-2, mostDoublings))
	}
}

// endTurn follows the leaving of any message from a client.
func (s *suspects) endTurn(tx *commit.Tx, c *Consumer, d *dispatch.Delivery) {
	p := s.processes[c.client.Process]
	if p == nil {
		return
	}
	delete(p.running, d)
	if len(p.running) == 0 {
		delete(s.processes, c.client.Process)
		p.emptied.Broadcast(tx)
	}
}

// clear follows the return of a message's handler, with or without an error.
func (s *suspects) clear(tx *commit.Tx, c *Consumer, d *dispatch.Delivery) {
	s.endTurn(tx, c, d)
	s.forget(c.sub, d.Lease(tx).Pos)
}

func (s *suspects) forget(sub *state.Subscription, pos cursor.Pos) {
	if histories := s.histories[sub]; histories != nil {
		delete(histories, pos)
		if len(histories) == 0 {
			delete(s.histories, sub)
		}
	}
}

// accuse follows the loss of the client that held a message. It dead-letters one that is guilty, and may then let go of the lock.
func (s *suspects) accuse(tx *commit.Tx, c *Consumer, d *dispatch.Delivery) {
	pos := d.Lease(tx).Pos
	h := s.histories[c.sub][pos]
	h.deaths++
	if p := s.processes[c.client.Process]; p != nil && p.running[d] && !p.crowded {
		h.strikes++
	}
	if s.histories[c.sub] == nil {
		s.histories[c.sub] = map[cursor.Pos]history{}
	}
	s.histories[c.sub][pos] = h

	allowed := c.Config().Retry.MaxAttempts
	attempts := d.Attempt() - 1 + h.strikes
	if h.strikes < strikesToConvict || allowed == fault.Unlimited || attempts < allowed {
		return
	}
	verdict := attempt.Hopeless(fmt.Errorf("its worker died or was cut off %d times while this message was being handled", h.deaths))
	// If there is no room for the letter now, the next death brings the same verdict.
	if tx.AdmitBytes(context.Background(), d.FailureBytes(tx, verdict)) == nil {
		d.Lease(tx).Attempt = attempts
		d.Fail(tx, verdict)
		s.forget(c.sub, pos)
	}
}

// Abandon is Close for an Attended client that has gone without a word.
func (c *Consumer) Abandon(cause error) {
	defer c.Close()
	s := &c.registry.suspects
	tx := c.registry.db.Lock()
	defer tx.Unlock()
	if len(c.lent) == 0 || tx.Closed() {
		return
	}
	tx.Note(slog.LevelWarn, "brock: a worker has been lost, so the messages that it held come again",
		"topic", c.sub.Topic.Name, "subscription", c.sub.Name, "address", c.client.Address, "messages", len(c.lent), "cause", cause)
	maps.DeleteFunc(s.histories, func(sub *state.Subscription, _ map[cursor.Pos]history) bool {
		return tx.State().Ledger(sub.ID) == nil // the subscription has been deleted
	})
	for _, d := range commit.Paced(tx, maps.All(c.lent)) {
		if d.Lease(tx).Live() {
			s.accuse(tx, c, d)
		}
	}
}

// Suspects counts those of a subscription. It forgets the ones that another kind of consumer has acked, and may let go of the lock.
func (r *Registry) Suspects(tx *commit.Tx, sub *state.Subscription) int64 {
	for pos := range commit.Paced(tx, maps.All(r.suspects.histories[sub])) {
		if sub.IsAcked(pos) {
			r.suspects.forget(sub, pos)
		}
	}
	return int64(len(r.suspects.histories[sub]))
}
