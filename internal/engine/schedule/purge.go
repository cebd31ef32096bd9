package schedule

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/state"
)

// Purge lets go of the lock until the topics' timetables store no message that had ended before the call.
// It goes on past a damaged one. One call may run at a time.
func (s *Scheduler) Purge(ctx context.Context, tx *commit.Tx, topics []*state.Topic) error {
	// A run that is being written may have copies of messages that are gone from everywhere else.
	s.sorter.sorts.awaitCurrent(ctx, tx)
	s.sorter.merges.awaitCurrent(ctx, tx)
	var damage error
	for _, t := range commit.Paced(tx, slices.All(topics)) {
		if !hasPending(t) || storedIn(t.Timetable) == uint64(t.Timetable.Pending()) {
			continue
		}
		err := s.sorter.purge(ctx, tx, t)
		if err != nil && !errors.Is(err, fault.ErrCorrupt) {
			return err
		}
		damage = errors.Join(damage, err)
	}
	return cmp.Or(tx.CheckReadable(ctx), damage)
}

// storedIn counts a timetable's messages, with those that have ended and not been left out yet.
func storedIn(tt *state.Timetable) uint64 {
	stored := tt.Inbox.Head - tt.Inbox.Floor
	for _, run := range tt.Runs {
		stored += run.Head - run.Floor
	}
	return stored
}

// purge sorts the inbox and merges the runs that a topic has now, since both leave out what has ended.
func (s *sorter) purge(ctx context.Context, tx *commit.Tx, t *state.Topic) error {
	tt := t.Timetable
	lastUnsorted := tt.Inbox.Head
	s.purging, s.lastToPurge = tt, tx.State().LastID
	defer func() { s.purging = nil }()
	tx.Sync() // a sort takes only what is durable
	if err := s.sorts.repeatUntil(ctx, tx, t, func() bool { return tt.Inbox.Floor >= lastUnsorted }); err != nil {
		return err
	}
	return s.merges.repeatUntil(ctx, tx, t, func() bool { return len(s.dueForPurge(tt)) == 0 })
}

// dueForPurge returns runs that a purge is waiting to have merged.
func (s *sorter) dueForPurge(tt *state.Timetable) []*state.Ledger {
	if tt != s.purging {
		return nil
	}
	old := slices.DeleteFunc(slices.Clone(tt.Runs), func(run *state.Ledger) bool { return run.ID > s.lastToPurge })
	return old[:min(len(old), runsPerMerge)]
}
