// Package schedule releases scheduled messages into the log, lists them, and keeps their timetables sorted.
// [state.Timetable] says how they are stored, and package ingest takes them in.
//
// A topic that has any has a releaser, which is a timer until something is due. So an idle store does no work.
package schedule

import (
	"cmp"
	"context"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/ingest"
	"github.com/brock/brock/internal/engine/reader"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
)

// readsAtOnce is how many releasers may read at the same time. That bounds the memory of many topics that are due together.
const readsAtOnce = 4

// Options configures a Scheduler.
type Options struct {
	// Hold has it release nothing.
	Hold bool
	// SortAt is how many messages gather before they are sorted, or 0 for the default.
	SortAt int
}

// A Scheduler looks after the timetables of one store.
type Scheduler struct {
	db     *commit.DB
	reader *reader.Reader
	intake *ingest.Intake
	holds  bool
	reads  *semaphore.Weighted

	ctx  context.Context // ends when the store closes
	stop context.CancelFunc

	releasers map[*state.Topic]*releaser
	sorter    *sorter
}

// New returns a Scheduler that does nothing until Resume.
func New(db *commit.DB, r *reader.Reader, intake *ingest.Intake, opts Options) *Scheduler {
	s := &Scheduler{db: db, reader: r, intake: intake, holds: opts.Hold, reads: semaphore.NewWeighted(readsAtOnce), releasers: map[*state.Topic]*releaser{}}
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.sorter = newSorter(s, opts.SortAt)
	intake.SetTimekeeper(s)
	return s
}

// Resume takes up the timetables that Open has found. They are read in the background, so Open does not wait for that.
func (s *Scheduler) Resume(tx *commit.Tx) {
	for _, t := range tx.State().Topics {
		if t.Timetable.Pending() > 0 {
			s.Changed(tx, t, 0)
		}
	}
}

func (s *Scheduler) mayWork(tx *commit.Tx) bool {
	return s.ctx.Err() == nil && !tx.Closed() && tx.Err() == nil
}

// Changed is part of ingest.Timekeeper. It also follows the deletion of a topic.
func (s *Scheduler) Changed(tx *commit.Tx, t *state.Topic, soonest int64) {
	if !s.mayWork(tx) {
		return
	}
	s.sorter.tend(tx, t)
	r := s.releasers[t]
	switch {
	case s.holds || r == nil && !hasPending(t):
		return
	case r == nil:
		r = newReleaser(s, t)
		s.releasers[t] = r
	}
	r.expect(tx, soonest)
}

func hasPending(t *state.Topic) bool { return !t.Deleted && t.Timetable.Pending() > 0 }

// AwaitingRoom is part of ingest.Timekeeper.
func (s *Scheduler) AwaitingRoom(_ *commit.Tx, t *state.Topic) int {
	if r := s.releasers[t]; r != nil {
		return r.awaitingRoom
	}
	return 0
}

// AwaitSorting is part of ingest.Timekeeper.
func (s *Scheduler) AwaitSorting(ctx context.Context, tx *commit.Tx, t *state.Topic) {
	s.sorter.await(ctx, tx, t)
}

// FollowClock sets a topic's timer again. Timers run on the monotonic clock and due times
// are by the wall clock, so a timer is late if the clock has been set forward or the machine has slept.
func (s *Scheduler) FollowClock(tx *commit.Tx, t *state.Topic) {
	if r := s.releasers[t]; r != nil {
		r.expect(tx, record.Never)
	}
}

// Waiting returns why a topic's due messages cannot enter its log, or nil.
func (s *Scheduler) Waiting(_ *commit.Tx, t *state.Topic) error {
	if r := s.releasers[t]; r != nil {
		return cmp.Or(r.obstacle, r.waitingCron(time.Now()))
	}
	return nil
}

// Postponed returns why some timetable cannot be sorted, or nil.
func (s *Scheduler) Postponed(*commit.Tx) error {
	return cmp.Or(s.sorter.sorts.postponed(), s.sorter.merges.postponed())
}

// Stop is for a store that is closing. What is due from now on is released after the next Open.
func (s *Scheduler) Stop(tx *commit.Tx) {
	s.stop()
	s.sorter.sorts.stop(tx)
	s.sorter.merges.stop(tx)
	for _, r := range s.releasers {
		r.alarm.Stop(tx)
	}
}
