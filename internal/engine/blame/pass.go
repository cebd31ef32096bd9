package blame

import (
	"context"
	"fmt"
	"time"

	"github.com/brock/brock/internal/attempt"
	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/state"
)

// A Pass takes one worker's messages through the inquiry, one message or batch at a time. For each, the worker calls
// TryEnter and, if that fails, Verdict and Enter. Once it is in, it calls Begin and End around the handler, and then Leave.
type Pass struct {
	inquiry *Inquiry
	sub     *state.Subscription
	slots   slots

	running  entry
	suspect  *suspect // nil for any other message
	turn     uint32   // 0 for none
	returned bool     // the handler was called, and the process has survived it

	// These are the rest of a batch, none of which takes turns.
	others        []entry
	otherSuspects []*suspect
}

// NewPass returns the pass of a worker of sub. Call it without the lock, and Free when the worker has ended.
func (q *Inquiry) NewPass(sub *state.Subscription, cfg state.SubscriptionConfig) *Pass {
	p := &Pass{inquiry: q, sub: sub, running: entry{message: message{sub: sub.ID}}}
	// A subscription that is not durable does not outlive the process, so there is nothing to record.
	if !cfg.NonDurable {
		p.slots.file = &q.file
	}
	p.slots.first = p.slots.take(1)[0]
	return p
}

// Absolve says that the running handler is not to be blamed for a death. Call it without the lock, from any goroutine.
func (p *Pass) Absolve() { p.slots.clear() }

// Free gives back what the pass holds. Call it without the lock.
func (p *Pass) Free() { p.slots.free() }

// MustRunAlone reports whether a message takes turns, and so cannot be in a batch with others. Call it under the lock.
func (p *Pass) MustRunAlone(pos cursor.Pos) bool {
	s := p.inquiry.bySub[p.sub][pos]
	return s != nil && s.entry.takesTurns()
}

// Add adds another message to the batch of a handler that has been let in.
func (p *Pass) Add(_ *commit.Tx, pos cursor.Pos) {
	p.AddInnocent(pos)
	if s := p.inquiry.bySub[p.sub][pos]; s != nil {
		p.otherSuspects = append(p.otherSuspects, s)
	}
}

// AddInnocent is Add for a pass that IsFree. It needs no lock.
func (p *Pass) AddInnocent(pos cursor.Pos) {
	last := &p.running
	if len(p.others) > 0 {
		last = &p.others[len(p.others)-1]
	}
	if pos.Lane == last.pos.Lane && pos.Seq == last.pos.Seq+last.following+1 {
		last.following++
	} else {
		p.others = append(p.others, entry{message: message{sub: p.sub.ID, pos: pos}})
	}
}

// IsFree reports whether the subscription has no suspects, and TryEnter will succeed. Once that is so, it stays so.
func (p *Pass) IsFree(*commit.Tx) bool {
	return !p.inquiry.gate.mayHold() && len(p.inquiry.bySub[p.sub]) == 0
}

// MoveOn has a pass that IsFree, and has been let in, go on to another message. It needs no lock.
func (p *Pass) MoveOn(pos cursor.Pos) { p.running.pos = pos }

func (p *Pass) takesTurn() bool { return p.suspect != nil && p.suspect.entry.takesTurns() }

// TryEnter starts on a message. It lets the handler in if that need not wait, and reports whether it did.
func (p *Pass) TryEnter(_ *commit.Tx, pos cursor.Pos) bool {
	p.running.pos = pos
	p.running.following = 0
	p.suspect = nil
	p.turn = 0
	p.returned = false
	p.others = p.others[:0]
	p.otherSuspects = nil
	if suspects := p.inquiry.bySub; len(suspects) > 0 {
		p.suspect = suspects[p.sub][pos]
	}
	return p.inquiry.gate.tryEnter(p)
}

// Verdict reports whether the message is to be dead-lettered for killing the process, given how many of its
// attempts have failed. If so, it returns the failure, and how many more attempts its strikes stand for.
func (p *Pass) Verdict(_ *commit.Tx, failures int) (failure attempt.Failure, strikes int, guilty bool) {
	if p.suspect == nil || !p.suspect.entry.convicts() {
		return attempt.Failure{}, 0, false
	}
	strikes = int(p.suspect.entry.strikes)
	allowed := p.sub.Config.On(p.sub.Topic).Retry.MaxAttempts
	if allowed == fault.Unlimited || failures+strikes < allowed {
		return attempt.Failure{}, 0, false
	}
	cause := fmt.Errorf("the process died %d times while this message was being handled", p.suspect.entry.deaths)
	return attempt.Hopeless(cause), strikes, true
}

// Dismiss forgets a suspect whose dead letter is durable. It lets go of the lock.
func (p *Pass) Dismiss(tx *commit.Tx) {
	p.inquiry.remove(tx, p.suspect)
	tx.Unlocked(p.suspect.erase)
}

// Enter lets go of the lock until it has let the handler in. It reports false if ctx ends first.
func (p *Pass) Enter(ctx context.Context, tx *commit.Tx) bool {
	if !p.inquiry.gate.enter(ctx, tx, p) {
		return false
	}
	if p.turn > 0 {
		tx.Sync() // the process may be about to die, and would then repeat what has just been acked
	}
	return true
}

// Begin records that the handler is about to be called. Call it without the lock.
func (p *Pass) Begin() {
	if p.turn > 0 {
		s, turn := p.suspect, p.turn
		s.recordTurn(turn, justBegun)
		time.AfterFunc(suddenWithin, func() {
			s.recordTurn(turn, underWay)
			time.AfterFunc(holdFor-suddenWithin, func() { s.recordTurn(turn, slow) })
		})
	}
	p.slots.first.write(&p.running)
	if len(p.others) > 0 {
		p.slots.writeOthers(p.others)
	}
}

// End records that the handler has returned, in whatever way, which clears a suspect. Call it without the lock.
func (p *Pass) End() {
	if len(p.others) > 0 {
		p.slots.clear()
	} else {
		p.slots.first.Clear()
	}
	p.returned = true
	if p.suspect != nil {
		p.suspect.erase()
	}
	for _, s := range p.otherSuspects {
		s.erase()
	}
}

// Leave lets other handlers in.
func (p *Pass) Leave(tx *commit.Tx) {
	if p.suspect != nil && p.returned {
		p.inquiry.remove(tx, p.suspect)
	}
	if p.returned {
		for _, s := range p.otherSuspects {
			p.inquiry.remove(tx, s)
		}
	}
	p.inquiry.gate.leave(tx, p)
}
