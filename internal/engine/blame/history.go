package blame

import (
	"cmp"
	"slices"
	"time"
)

const (
	// deathsToTakeTurns is more than one, so that a single kill from outside makes nobody wait.
	deathsToTakeTurns = 2
	// deathsToWaitLong is when a suspect starts to wait for those of other subscriptions too.
	// Nothing else can tell a slow message that kills from a slower one that is always running beside it.
	deathsToWaitLong = 4

	// A kill from outside seldom lands within suddenWithin of a handler's start, but often
	// lands later in a slow handler. So it takes more strikes to convict if they were not sudden.
	suddenWithin           = 25 * time.Millisecond
	suddenStrikesToConvict = 2
	strikesToConvict       = 5

	// A suspect that waits longer than its patience for a turn takes it from the one who has it, who may be stuck.
	// Patience doubles with each further death, until it outlasts a handler that is slow to kill.
	firstPatience     = 10 * time.Second
	patienceDoublings = 10
)

// A history is what is known against a message since one of its handlers last returned.
type history struct {
	deaths        uint32 // of the process, while the message was running
	strikes       uint32 // the deaths that count against it
	suddenStrikes uint32 // those at the very start of its handler, with no other running

	turn uint32 // which turn since Open it has had, from 1, or 0 for none
	age  age    // of its handler in its latest turn
}

// An age says roughly how long a handler has run.
type age uint32

const (
	unknownAge age = iota
	justBegun      // for less than suddenWithin
	underWay
	slow // for longer than holdFor
)

// isSlow reports whether the suspect has outlasted a hold. Holding others back for it again would prove nothing.
func (h history) isSlow() bool { return h.age == slow }

func (h history) takesTurns() bool { return h.deaths >= deathsToTakeTurns }
func (h history) waitsLong() bool  { return h.deaths >= deathsToWaitLong }

func (h history) patience() time.Duration {
	return firstPatience << min(max(h.deaths, deathsToWaitLong)-deathsToWaitLong, patienceDoublings)
}

func (h history) convicts() bool {
	return h.suddenStrikes >= suddenStrikesToConvict || h.strikes >= strikesToConvict
}

// weigh turns the entries that a process left into the suspects of the next, in the order of their claims
// to the first turn. It also returns the messages that were running.
func weigh(left []entry) (suspects []entry, running map[message]bool) {
	running = map[message]bool{}
	suspected := map[message]bool{}
	for _, e := range left {
		if e.deaths == 0 {
			running[e.message] = true
		} else {
			suspected[e.message] = true
			suspects = append(suspects, e)
		}
	}

	holder := -1 // of the latest turn, among the suspects that were running
	suspectsRunning := 0
	for i := range suspects {
		s := &suspects[i]
		if !running[s.message] {
			continue
		}
		suspectsRunning++
		s.deaths++
		if s.turn > 0 && (holder < 0 || s.turn > suspects[holder].turn) {
			holder = i
		}
	}
	if holder >= 0 {
		s := suspects[holder]
		s.judgeTurn(suspectsRunning, len(running))
		// It goes first next time, when it has the best chance to finish and is the surest to run alone.
		suspects = slices.Insert(slices.Delete(suspects, holder, holder+1), 0, s)
	}
	for i := range suspects {
		suspects[i].turn = 0
	}

	var fresh []entry
	for _, e := range left {
		if !suspected[e.message] {
			suspected[e.message] = true // a message that has timed out can be running twice
			fresh = append(fresh, entry{message: e.message, history: history{deaths: 1}})
		}
	}
	sortByLikelihood(fresh)
	return append(suspects, fresh...), running
}

// sortByLikelihood puts the oldest suspect of each lane first, then the second oldest of each, and so on.
// A message that kills is never acked, so it becomes its lane's oldest. Only the first turns fit in the hold.
func sortByLikelihood(suspects []entry) {
	slices.SortFunc(suspects, func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.sub, b.sub), cmp.Compare(a.pos.Lane, b.pos.Lane), cmp.Compare(a.pos.Seq, b.pos.Seq))
	})
	older := map[message]int{} // how many suspects its lane has before each
	for i := 1; i < len(suspects); i++ {
		if before, s := suspects[i-1], suspects[i]; before.sub == s.sub && before.pos.Lane == s.pos.Lane {
			older[s.message] = older[before.message] + 1
		}
	}
	slices.SortStableFunc(suspects, func(a, b entry) int { return cmp.Compare(older[a.message], older[b.message]) })
}

// judgeTurn follows a death in the suspect's turn. The numbers of those running include it.
func (h *history) judgeTurn(suspectsRunning, allRunning int) {
	switch {
	case suspectsRunning > 1:
		// Another suspect explains this death as well, and may have caused the earlier ones too.
		h.strikes = 0
		h.suddenStrikes = 0
	case h.age == justBegun && allRunning == 1:
		h.strikes++
		h.suddenStrikes++
	case h.turn == 1:
		// A later turn is no strike: while suspects take turns, any kill from outside has to land in one.
		h.strikes++
	}
}
