package fanout

// These methods of a fan let members in and out.

import (
	"cmp"
	"slices"

	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/fault"
)

// A takenError refuses a consumer the place that a member has.
type takenError struct {
	error
	by *Member
}

func (e *takenError) Unwrap() error { return e.error }

func (f *fan) admit(tx *commit.Tx, m *Member) error {
	if f.mode == cursor.Exclusive && len(f.members) > 0 {
		return &takenError{fault.New(fault.ErrBusy, "%s is Exclusive and has a consumer", f.sub), f.members[0]}
	}
	if err := f.checkRangesAreFree(m); err != nil {
		return err
	}
	m.fan = f
	f.changeMembers(tx, func() {
		f.members = append(f.members, m)
		slices.SortStableFunc(f.members, f.rank)
		f.dealShare(m)
	})
	return nil
}

func (f *fan) dismiss(tx *commit.Tx, m *Member, why error) {
	if len(f.members) == 1 {
		f.close(tx, why)
		return
	}
	f.changeMembers(tx, func() {
		f.recall(tx, m)
		f.members = slices.DeleteFunc(f.members, func(other *Member) bool { return other == m })
		f.freeSlots(m)
	})
	m.end(tx, why)
}

// changeMembers takes back what the change gives to another member.
func (f *fan) changeMembers(tx *commit.Tx, change func()) {
	f.recallUnsent(tx)
	change()
	wasActive := f.active
	if f.mode.Ordered() {
		f.active = f.chooseActive()
	}
	if wasActive != nil && wasActive != f.active {
		f.recall(tx, wasActive)
		commit.Nudge(wasActive.wakeup)
		commit.Nudge(f.active.wakeup)
	}
	f.tap.StandFor(tx, len(f.members))
	f.stir(tx)
}

// rank leaves members in order of joining where it can. The partitions of a topic must agree on the order, so there it goes by name.
func (f *fan) rank(a, b *Member) int {
	byPriority := cmp.Compare(a.request.Priority, b.request.Priority)
	if len(f.sub.Topic.Partitions) == 1 {
		return byPriority
	}
	return cmp.Or(byPriority, cmp.Compare(a.request.Peer.Name, b.request.Peer.Name))
}

// chooseActive spreads a topic's partitions over the members of the highest priority, as Pulsar does.
func (f *fan) chooseActive() *Member {
	peers := 1
	for peers < len(f.members) && f.members[peers].request.Priority == f.members[0].request.Priority {
		peers++
	}
	return f.members[f.partition.Lane%peers]
}

// close sends the members away, and ends the Tap unless that has been done. It may be called again.
func (f *fan) close(tx *commit.Tx, why error) {
	if f.closed {
		return
	}
	f.closed = true
	for _, m := range f.members {
		m.end(tx, why)
	}
	f.members, f.active, f.slots = nil, nil, nil
	f.tap.End(tx)
	f.registry.remove(tx, f)
	f.stop()
}
