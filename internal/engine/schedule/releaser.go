package schedule

import (
	"errors"
	"log/slog"
	"time"

	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/keys"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
)

const (
	// restAfter is the longest wait through which a releaser keeps its queue in memory.
	restAfter = 10 * time.Second
	// warmUp is how long before a due time a releaser that has no queue reads one.
	warmUp = time.Second
	// retryAfter is how long an error postpones the work.
	retryAfter = 10 * time.Second
)

// A releaser moves the due messages of one topic into its log. It has a goroutine only while it does.
type releaser struct {
	scheduler *Scheduler
	topic     *state.Topic
	alarm     *commit.Alarm

	running      bool
	next         int64 // no pending message that is unknown to a running round is due before this
	obstacle     error
	awaitingRoom int
	queue        *queue // nil while it rests; while the goroutine runs, nobody else looks at it

	// These say why a cron was last put off, and when.
	putOffBy error
	putOffAt time.Time
}

func newReleaser(s *Scheduler, t *state.Topic) *releaser {
	r := &releaser{scheduler: s, topic: t, next: record.Never}
	r.alarm = s.db.NewAlarm(r.start)
	return r
}

// expect notes a due time, and sets the alarm. A releaser with nothing left to do ends.
func (r *releaser) expect(tx *commit.Tx, due int64) {
	r.next = min(r.next, due)
	switch {
	case r.running:
		// It looks at next before it ends.
	case !hasPending(r.topic):
		r.alarm.Stop(tx)
		delete(r.scheduler.releasers, r.topic)
	case r.obstacle != nil:
		// The alarm is set for the retry.
	case r.next != record.Never:
		wait := time.Until(time.Unix(0, r.next))
		if r.queue == nil {
			wait -= warmUp
		}
		r.alarm.By(tx, time.Now().Add(wait))
	}
}

func (r *releaser) start(tx *commit.Tx) {
	s := r.scheduler
	if r.running || s.releasers[r.topic] != r || !s.mayWork(tx) {
		return
	}
	r.running = true
	tx.Go(func() {
		tx := s.db.Lock()
		defer tx.Unlock()
		err := r.catchUp(tx)
		r.running = false
		if !s.mayWork(tx) {
			return
		}
		if err == nil {
			r.obstacle = nil
		} else if hasPending(r.topic) {
			r.postpone(tx, err)
		}
		s.Changed(tx, r.topic, record.Never)
	})
}

// catchUp lets go of the lock until nothing is due.
func (r *releaser) catchUp(tx *commit.Tx) error {
	for hasPending(r.topic) && r.scheduler.mayWork(tx) {
		if err := r.round(tx); err != nil {
			r.queue = nil // it has gone past messages that were not released
			return err
		}
		wait := time.Until(time.Unix(0, r.next))
		r.tidy(tx, wait > restAfter)
		if wait > 0 {
			break
		}
	}
	return nil
}

// round releases the soonest of the messages that are due. It lets go of the lock.
func (r *releaser) round(tx *commit.Tx) error {
	r.next = record.Never
	if r.queue == nil {
		r.queue = newQueue(r.scheduler, r.topic)
	}
	var due []parcel
	var err error
	tx.Unlocked(func() { due, err = r.collect() })
	if err != nil {
		return err
	}
	if err := r.release(tx, due); err != nil {
		return err
	}
	r.next = min(r.next, r.queue.nextDue())
	return nil
}

// collect is called without the lock.
func (r *releaser) collect() ([]parcel, error) {
	s := r.scheduler
	if err := s.reads.Acquire(s.ctx, 1); err != nil {
		return nil, err
	}
	defer s.reads.Release(1)
	due, err := r.queue.takeDue(s.ctx, time.Now().UnixNano())
	if err != nil {
		return nil, err
	}
	parcels, err := pack(r.topic, r.queue.withoutEnded(due))
	if err != nil {
		return nil, err
	}
	return parcels, s.db.CheckIntake(sizeOf(parcels))
}

// tidy frees what the releaser has gone past. If it is about to rest, it also gives up its queue.
func (r *releaser) tidy(tx *commit.Tx, rests bool) {
	if !hasPending(r.topic) {
		return
	}
	for _, run := range r.queue.runs {
		run.trimPassed(tx)
	}
	keys.Expire(tx, r.topic.ScheduleNames(), min(r.next, time.Now().UnixNano())-1)
	tx.Linger()
	if !rests {
		return
	}
	// Each new queue would read all of these again.
	if len(r.queue.unsorted) > fewUnsorted {
		r.scheduler.sorter.sorts.request(tx, r.topic)
	}
	r.queue = nil
}

func (r *releaser) postpone(tx *commit.Tx, cause error) {
	r.noteObstacle(tx, cause)
	r.next = 0 // nothing is known without a queue
	if errors.Is(cause, fault.ErrDiskFull) {
		r.alarm.By(tx, time.Now().Add(commit.SpaceRetry))
	} else {
		r.alarm.By(tx, time.Now().Add(retryAfter))
	}
}

// noteObstacle logs once, until the releaser has caught up.
func (r *releaser) noteObstacle(tx *commit.Tx, cause error) {
	if r.obstacle == nil {
		tx.Note(slog.LevelWarn, "brock: scheduled messages are waiting to enter their topic", "topic", r.topic.Name, "reason", cause)
	}
	r.obstacle = cause
}
