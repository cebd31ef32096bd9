package fanout

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"

	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/dispatch"
	"github.com/brock/brock/internal/engine/reader"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/limit"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
)

// A fan divides the messages of one partition among the members of a subscription. It lasts for as long as it has any.
type fan struct {
	registry  *Registry
	partition *state.Ledger
	sub       *state.Subscription
	tap       dispatch.Tap
	mode      cursor.Mode
	end       *reader.EndFinder
	stop      context.CancelFunc // ends run

	// The lock guards the rest.
	members    []*Member // in the order of rank
	active     *Member   // the only one that gets messages, in the ordered modes
	lastServed int       // an index in members, so that they take turns
	slots      map[int]*slot
	appetite   commit.Signal // a member may have become hungry
	// unsent and unsentBytes count the loans that wait in a queue or are parked.
	unsent, unsentBytes int
	// repeats counts the messages that are to come again. They may pass the lookahead, or one consumer's nacks would wait for another's permits.
	repeats           int
	warnedOfLookahead bool
	closed            bool
}

// A loan is a message that the fan has taken, and that is not settled.
type loan struct {
	dispatch.Delivery
	record record.Record // its body goes when it is sent
	slot   *slot         // nil unless it counts in one
}

func newFan(tx *commit.Tx, r *Registry, l *state.Ledger, tap dispatch.Tap) *fan {
	sub := tap.Session().Subscription()
	ctx, stop := context.WithCancel(context.Background())
	f := &fan{
		registry: r, partition: l, sub: sub, tap: tap, mode: sub.Config.Mode, stop: stop, slots: map[int]*slot{},
		end: r.reader.NewEndFinder(reader.Place{Ledger: l, Compacted: sub.Config.ReadCompacted}, sub.Lanes[l.Lane].HidesThrough),
	}
	tap.OnHalt(tx, stop)
	tx.Go(func() { f.run(ctx) })
	return f
}

// run takes messages while some member has room for them.
func (f *fan) run(ctx context.Context) {
	tx := f.registry.db.Lock()
	defer tx.Unlock()
	for {
		for ctx.Err() == nil && !f.wantsMore(tx) {
			tx.Await(ctx, &f.appetite)
		}
		l := new(loan)
		if err := f.tap.Next(ctx, tx, &l.Delivery); err != nil {
			f.fail(tx, err)
			return
		}
		l.record = l.Encoded()
		f.assign(tx, l)
	}
}

func (f *fan) fail(tx *commit.Tx, cause error) {
	if !f.closed && !errors.Is(cause, fault.ErrClosed) {
		tx.Note(slog.LevelError, "brock: cannot read for a subscription's Pulsar consumers, so they are sent away",
			"topic", f.sub.Topic.Name, "subscription", f.sub.Name, "error", cause)
	}
	f.close(tx, cause)
}

// queuesBeyondPermits reports whether a member may be given messages although it is not hungry.
func (f *fan) queuesBeyondPermits() bool { return f.mode == cursor.KeyShared }

func (f *fan) wantsMore(tx *commit.Tx) bool {
	if m, _ := f.nextHungry(); m == nil {
		return false
	}
	hasLookedFarEnough := f.queuesBeyondPermits() && f.repeats == 0 && (f.unsent >= limit.Lookahead || f.unsentBytes >= limit.LookaheadBytes)
	if hasLookedFarEnough && !f.warnedOfLookahead {
		f.warnedOfLookahead = true
		tx.Note(slog.LevelWarn, "brock: Key_Shared consumers wait, since many messages are for one that takes none, for keys whose last consumer has yet to ack, or for hash ranges that none has",
			"topic", f.sub.Topic.Name, "subscription", f.sub.Name, "messages", f.unsent)
	}
	return !hasLookedFarEnough
}

// nextHungry returns the member whose turn it is, among those of the highest priority that have room, or else nil.
func (f *fan) nextHungry() (best *Member, index int) {
	if f.active != nil && f.active.isHungry() {
		return f.active, 0
	}
	if f.mode.Ordered() {
		return nil, 0
	}
	for step := range f.members {
		i := (f.lastServed + 1 + step) % len(f.members)
		m := f.members[i]
		if !m.isHungry() || best != nil && best.request.Priority <= m.request.Priority {
			continue
		}
		best, index = m, i
		if m.request.Priority == f.members[0].request.Priority {
			break
		}
	}
	return best, index
}

// assign finds a new loan its member.
func (f *fan) assign(tx *commit.Tx, l *loan) {
	f.repeats = max(f.repeats-1, 0)
	f.unsent++
	f.unsentBytes += len(l.record.Body)
	if f.mode == cursor.KeyShared && f.assignByKey(tx, l) {
		return
	}
	m, index := f.nextHungry()
	if m == nil { // the member that had room has left while the lock was let go
		f.giveBack(tx, l)
		return
	}
	f.lastServed = index
	m.enqueue(tx, l)
}

// noteSent follows the leaving of a loan from a queue, for whatever reason.
func (f *fan) noteSent(l *loan) {
	f.unsent--
	f.unsentBytes -= len(l.record.Body)
	l.record.Body = nil
}

// giveBack returns a loan that has not been sent to the Tap, which brings it again in its turn.
func (f *fan) giveBack(tx *commit.Tx, l *loan) {
	f.noteSent(l)
	f.release(tx, l)
}

func (f *fan) release(tx *commit.Tx, l *loan) {
	l.Release(tx)
	l.leaveSlot(tx)
}

// recall takes back all that a member has, sent or not, at no cost in attempts.
func (f *fan) recall(tx *commit.Tx, m *Member) {
	for _, seq := range slices.Sorted(maps.Keys(m.lent)) {
		f.release(tx, m.lent[seq])
	}
	clear(m.lent)
	f.emptyQueue(tx, m)
}

func (f *fan) emptyQueue(tx *commit.Tx, m *Member) {
	for _, l := range m.queue {
		f.giveBack(tx, l)
	}
	m.queue, m.queuedBytes = nil, 0
	m.recharge(tx)
}

// stir follows anything that may let a message go out.
func (f *fan) stir(tx *commit.Tx) {
	f.appetite.Broadcast(tx)
	f.tap.WakeOthers(tx)
}
