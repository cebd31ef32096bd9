package schedule

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math/bits"
	"slices"

	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/state"
)

const (
	// The intake is sorted when it has this many messages or bytes.
	defaultSortAt = 32 << 10
	sortAtBytes   = 8 << 20
	// mostBehind is how many times that it may have before scheduling waits. That bounds the index of a queue.
	mostBehind = 8
	// fewUnsorted messages are not worth a run.
	fewUnsorted = 256

	// A merge takes 1<<mergeBits runs of about the same size, so ten million messages are merged only once.
	mergeBits    = 5
	runsPerMerge = 1 << mergeBits
)

// The sorter decides when runs are made. Sorts and merges have a goroutine
// each while there are any, so that a merge of gigabytes holds up no publisher.
type sorter struct {
	scheduler     *Scheduler
	sortAt        uint64
	sorts, merges chore
	progress      commit.Signal
	obstacles     map[*state.Topic]error // of the topics whose last sort or merge failed
	retry         *commit.Alarm
}

// A chore is the topics that wait for one kind of work.
type chore struct {
	sorter  *sorter
	do      func(*commit.Tx, *state.Topic) error
	waiting []*state.Topic
	isIn    map[*state.Topic]bool // waiting, or being worked on
	running bool
}

func newSorter(scheduler *Scheduler, sortAt int) *sorter {
	s := &sorter{scheduler: scheduler, sortAt: uint64(cmp.Or(sortAt, defaultSortAt)), obstacles: map[*state.Topic]error{}}
	s.sorts = chore{sorter: s, do: s.sortIntake, isIn: map[*state.Topic]bool{}}
	s.merges = chore{sorter: s, do: s.mergeRuns, isIn: map[*state.Topic]bool{}}
	s.retry = scheduler.db.NewAlarm(func(tx *commit.Tx) {
		for t := range s.obstacles {
			s.sorts.request(tx, t)
			s.merges.request(tx, t)
		}
	})
	return s
}

// tend starts the work that is due for a topic.
func (s *sorter) tend(tx *commit.Tx, t *state.Topic) {
	if !hasPending(t) {
		delete(s.obstacles, t)
		return
	}
	if s.obstacles[t] != nil {
		return
	}
	if s.intakeHolds(t, 1) {
		s.sorts.request(tx, t)
	}
	if !s.merges.isIn[t] && len(s.dueForMerge(t.Timetable)) > 0 {
		s.merges.request(tx, t)
	}
}

// intakeHolds reports whether a topic's intake has enough for that many sorts.
func (s *sorter) intakeHolds(t *state.Topic, sorts int) bool {
	intake := &t.Timetable.Intake
	return intake.Head-intake.Floor >= uint64(sorts)*s.sortAt || intake.Bytes-intake.FloorBytes >= int64(sorts)*sortAtBytes
}

// await lets go of the lock while a topic is too far behind. It does not wait for a sort that cannot be done.
func (s *sorter) await(ctx context.Context, tx *commit.Tx, t *state.Topic) {
	for ctx.Err() == nil && s.scheduler.mayWork(tx) && s.sorts.isIn[t] && s.obstacles[t] == nil && s.intakeHolds(t, mostBehind) {
		tx.AwaitAsWrite(ctx, &s.progress)
	}
}

// dueForMerge returns the runs that should become one, if any: many of one size, or any if most of their messages have ended.
func (s *sorter) dueForMerge(tt *state.Timetable) []*state.Ledger {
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

func (c *chore) request(tx *commit.Tx, t *state.Topic) {
	scheduler := c.sorter.scheduler
	if c.isIn[t] || !scheduler.mayWork(tx) {
		return
	}
	c.isIn[t] = true
	c.waiting = append(c.waiting, t)
	if !c.running {
		c.running = true
		tx.Go(c.work)
	}
}

func (c *chore) work() {
	s := c.sorter
	tx := s.scheduler.db.Lock()
	defer tx.Unlock()
	for len(c.waiting) > 0 && s.scheduler.mayWork(tx) {
		t := c.waiting[0]
		c.waiting = c.waiting[1:]
		if hasPending(t) {
			s.noteResult(tx, t, c.do(tx, t))
		}
		delete(c.isIn, t)
		s.tend(tx, t)
		s.progress.Broadcast(tx)
	}
	c.running = false
}

// noteResult postpones a topic's work after an error that the next attempt would meet too, such as a full disk.
func (s *sorter) noteResult(tx *commit.Tx, t *state.Topic, err error) {
	if err == nil || wasMoved(err) || !s.scheduler.mayWork(tx) {
		delete(s.obstacles, t)
		return
	}
	if s.obstacles[t] == nil {
		tx.Note(slog.LevelWarn, "brock: scheduled messages cannot be sorted just now", "topic", t.Name, "error", err)
	}
	s.obstacles[t] = fmt.Errorf("the scheduled messages of topic %s stay unsorted: %w", t.Name, err)
	s.retry.After(tx, retryAfter)
}
