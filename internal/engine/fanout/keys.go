package fanout

// Under KeyShared, keys are hashed into slots, and each slot has one owner. When members come or go, the slots are
// dealt out anew. A slot that moves is kept from its new owner until the old one has settled what it holds of it.

import (
	"cmp"
	"errors"
	"slices"

	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/state"
)

const (
	// hashRangeSize is that of Pulsar, whose clients choose their ranges from it.
	hashRangeSize = 1 << 16
	// dealtSlotShift leaves 1,024 slots where the fan deals them out. They are the hash's high bits, since the low ones choose the partition.
	dealtSlotShift = 21
)

// A HashRange is the slots from First to Last.
type HashRange struct{ First, Last int }

func (r HashRange) has(slot int) bool { return r.First <= slot && slot <= r.Last }

// ErrRanges is the kind of error for hash ranges that a consumer cannot have.
var ErrRanges = errors.New("hash ranges")

type slot struct {
	owner  *Member // nil until a message needs one, or if no member's ranges have it
	holder *Member // that has its loans, or had them last
	out    int     // how many the holder has, sent or not
	parked []*loan // that wait for the holder to settle those, or for an owner
}

func checkRanges(ranges []HashRange) error {
	sorted := slices.SortedFunc(slices.Values(ranges), func(a, b HashRange) int { return cmp.Compare(a.First, b.First) })
	free := 0
	for _, r := range sorted {
		if r.First < free || r.Last < r.First || r.Last >= hashRangeSize {
			return fault.New(ErrRanges, "%d to %d overlaps another, or is not within 0 to %d", r.First, r.Last, hashRangeSize-1)
		}
		free = r.Last + 1
	}
	return nil
}

func (f *fan) checkRangesAreFree(m *Member) error {
	if len(f.members) > 0 && f.membersChooseRanges() != (len(m.request.Ranges) > 0) {
		return fault.New(ErrRanges, "either all the consumers of %s choose theirs, or none", f.sub)
	}
	all := slices.Clone(m.request.Ranges)
	for _, other := range f.members {
		all = append(all, other.request.Ranges...)
	}
	return checkRanges(all)
}

func (f *fan) membersChooseRanges() bool { return len(f.members[0].request.Ranges) > 0 }

// assignByKey reports false for a message that any member may have.
func (f *fan) assignByKey(tx *commit.Tx, l *loan) bool {
	key := l.record.OrderingKey()
	hash := state.KeyHash(key)
	number := hash >> dealtSlotShift
	switch {
	case f.membersChooseRanges():
		number = hash % hashRangeSize
	case len(key) == 0:
		return false
	}
	s := f.slots[number]
	if s == nil {
		s = new(slot)
		f.slots[number] = s
	}
	if s.owner == nil {
		s.owner = f.chooseOwner(number, s.holder)
	}
	s.parked = append(s.parked, l)
	s.unpark(tx)
	return true
}

// chooseOwner returns the member whose ranges have a slot, or else one of those with the fewest slots.
func (f *fan) chooseOwner(number int, holder *Member) (owner *Member) {
	for _, m := range f.members {
		switch {
		case f.membersChooseRanges():
			if slices.ContainsFunc(m.request.Ranges, func(r HashRange) bool { return r.has(number) }) {
				return m
			}
		case owner == nil || m.slots < owner.slots || m.slots == owner.slots && m == holder:
			owner = m
		}
	}
	if owner != nil {
		owner.slots++
	}
	return owner
}

// unpark gives the owner what waits, unless another member still has messages of the slot.
func (s *slot) unpark(tx *commit.Tx) {
	if s.owner == nil || s.out > 0 && s.holder != s.owner {
		return
	}
	s.holder = s.owner
	for _, l := range s.parked {
		l.slot = s
		s.out++
		s.owner.enqueue(tx, l)
	}
	s.parked = nil
}

// leaveSlot follows the end of a loan.
func (l *loan) leaveSlot(tx *commit.Tx) {
	if s := l.slot; s != nil {
		l.slot = nil
		s.out--
		s.unpark(tx)
	}
}

// recallUnsent takes back all that has not been sent, so that it is assigned again, and behind anything older that comes back too.
func (f *fan) recallUnsent(tx *commit.Tx) {
	if f.mode != cursor.KeyShared || f.unsent == 0 {
		return
	}
	for _, s := range f.slots {
		for _, l := range s.parked {
			f.giveBack(tx, l)
		}
		s.parked = nil
	}
	for _, m := range f.members {
		f.emptyQueue(tx, m)
	}
}

// forgetOwners has the slots be dealt out anew.
func (f *fan) forgetOwners(tx *commit.Tx) {
	f.recallUnsent(tx)
	for _, s := range f.slots {
		s.owner = nil
	}
	for _, m := range f.members {
		m.slots = 0
	}
}
