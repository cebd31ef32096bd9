package fanout

// Under KeyShared, keys are hashed into slots, and each slot has one owner. A new member takes its share from the others,
// and one that leaves frees its own. A slot that moves is kept from its new owner until the old one has settled what it holds of it.

import (
	"cmp"
	"errors"
	"maps"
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
	if len(f.members) == 0 {
		return nil
	}
	if f.membersChooseRanges() != (len(m.request.Ranges) > 0) {
		return fault.New(ErrRanges, "either all the consumers of %s choose theirs, or none", f.sub)
	}
	if !f.membersChooseRanges() {
		return nil
	}
	for _, other := range f.members {
		if err := checkRanges(slices.Concat(m.request.Ranges, other.request.Ranges)); err != nil {
			return &takenError{err, other}
		}
	}
	return nil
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
		f.recallParked(tx, s)
	}
	for _, m := range f.members {
		f.emptyQueue(tx, m)
	}
}

// recallUnsentOf is recallUnsent for the slots of some messages that a member has.
func (f *fan) recallUnsentOf(tx *commit.Tx, m *Member, seqs []uint64) {
	if f.mode != cursor.KeyShared || f.unsent == 0 {
		return
	}
	recalled := map[*slot]bool{}
	for _, seq := range seqs {
		if l := m.lent[seq]; l != nil && l.slot != nil {
			recalled[l.slot] = true
			f.recallParked(tx, l.slot)
		}
	}
	// The member is the holder of those slots, so no other has any of their messages.
	m.queue = slices.DeleteFunc(m.queue, func(l *loan) bool {
		if !recalled[l.slot] {
			return false
		}
		m.queuedBytes -= len(l.record.Body)
		f.giveBack(tx, l)
		return true
	})
}

func (f *fan) recallParked(tx *commit.Tx, s *slot) {
	for _, l := range s.parked {
		f.giveBack(tx, l)
	}
	s.parked = nil
}

// dealShare gives a new member its share of the others' slots. Nothing may be unsent.
func (f *fan) dealShare(joiner *Member) {
	if f.mode != cursor.KeyShared || f.membersChooseRanges() {
		return
	}
	// In this order, taking every so many takes as much from each member, and of its busy slots as of its idle ones.
	var owned []*slot
	for _, number := range slices.Sorted(maps.Keys(f.slots)) {
		if s := f.slots[number]; s.owner != nil {
			owned = append(owned, s)
		}
	}
	ranks := map[*Member]int{}
	for i, m := range f.members {
		ranks[m] = i
	}
	slices.SortStableFunc(owned, func(a, b *slot) int {
		return cmp.Or(cmp.Compare(ranks[a.owner], ranks[b.owner]), cmp.Compare(a.out, b.out))
	})
	for i, s := range owned {
		if (i+1)%len(f.members) == 0 && s.owner.slots > 1 {
			s.owner.slots--
			s.owner = joiner
			joiner.slots++
		}
	}
}

// freeSlots follows the leaving of a member. Each of its slots gets a new owner with its next message.
func (f *fan) freeSlots(leaver *Member) {
	for _, s := range f.slots {
		if s.owner == leaver {
			s.owner = nil
		}
	}
}
