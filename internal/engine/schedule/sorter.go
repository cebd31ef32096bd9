package schedule

import (
	"cmp"
	"context"
	"math/bits"
	"slices"

	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/state"
)

const (
	// The inbox is sorted when it has this many messages or bytes.
	defaultSortAt = 32 << 10
	sortAtBytes   = 4 << 20
	// mostBehind is how many times that it may have before scheduling waits. That bounds the index
	// of a queue, and keeps the sorter among the messages that are still in memory.
	mostBehind = 2
	// fewUnsorted messages are not worth a run.
	fewUnsorted = 256

	// A merge takes 1<<mergeBits runs of about the same size, so ten million messages are merged only once.
	mergeBits    = 5
	runsPerMerge = 1 << mergeBits
	// With manyRuns, merging is as urgent as sorting. That bounds the memory of a queue.
	manyRuns = 1024
)

// The sorter decides when runs are made. Sorts and merges have a goroutine
// each while there are any, so that a merge of gigabytes holds up no publisher.
type sorter struct {
	scheduler     *Scheduler
	sortAt        uint64
	sorts, merges *chore

	purging     *state.Timetable // nil unless a purge is under way
	lastToPurge uint64           // the streams after this one were begun during the purge
}

func newSorter(scheduler *Scheduler, sortAt int) *sorter {
	s := &sorter{scheduler: scheduler, sortAt: uint64(cmp.Or(sortAt, defaultSortAt))}
	s.sorts = newChore(scheduler, s.sortInbox)
	s.merges = newChore(scheduler, s.mergeRuns)
	return s
}

// tend starts the work that is due for a topic.
func (s *sorter) tend(tx *commit.Tx, t *state.Topic) {
	if !hasPending(t) {
		return
	}
	if s.inboxHolds(t, 1) {
		s.sorts.request(tx, t)
	}
	if !s.merges.requested[t] && len(s.dueForMerge(t.Timetable)) > 0 {
		s.merges.request(tx, t)
	}
}

// inboxHolds reports whether a topic's inbox has enough for that many sorts.
func (s *sorter) inboxHolds(t *state.Topic, sorts int) bool {
	inbox := &t.Timetable.Inbox
	return inbox.Head-inbox.Floor >= uint64(sorts)*s.sortAt || inbox.Bytes-inbox.FloorBytes >= int64(sorts)*sortAtBytes
}

// await lets go of the lock while a topic is too far behind. It does not wait for a sort that cannot be done.
func (s *sorter) await(ctx context.Context, tx *commit.Tx, t *state.Topic) {
	for ctx.Err() == nil && s.scheduler.mayWork(tx) && s.sorts.isUnderWay(t) && s.inboxHolds(t, mostBehind) {
		tx.AwaitAsWrite(ctx, &s.sorts.progress)
	}
}

// giveWayToSorts holds up a merge during a burst of scheduling, which needs the disk more. It is called without the lock.
func (s *sorter) giveWayToSorts(ctx context.Context, t *state.Topic) {
	tx := s.scheduler.db.Lock()
	defer tx.Unlock()
	for s.scheduler.mayWork(tx) && s.sorts.isUnderWay(t) && len(t.Timetable.Runs) < manyRuns {
		tx.Await(ctx, &s.sorts.progress)
	}
}

// dueForMerge returns the runs that should become one, if any: many of one size, or any if most of their messages have ended.
func (s *sorter) dueForMerge(tt *state.Timetable) []*state.Ledger {
	if runs := s.dueForPurge(tt); len(runs) > 0 {
		return runs
	}
	var stored uint64
	var perClass [64/mergeBits + 1]int
	for _, run := range tt.Runs {
		stored += run.Head - run.Floor
		class := sizeClassOf(run)
		perClass[class]++
		if perClass[class] == runsPerMerge {
			others := func(other *state.Ledger) bool { return sizeClassOf(other) != class }
			return slices.DeleteFunc(slices.Clone(tt.Runs), others)[:runsPerMerge]
		}
	}
	if stored > 2*uint64(tt.Pending())+s.sortAt/8 {
		return tt.Runs[:min(len(tt.Runs), runsPerMerge)]
	}
	return nil
}

func sizeClassOf(run *state.Ledger) int {
	return bits.Len64(uint64(run.Bytes-run.FloorBytes)) / mergeBits
}
