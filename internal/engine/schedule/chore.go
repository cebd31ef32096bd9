package schedule

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"

	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/state"
)

// A chore does one kind of work for one topic after another. It has a goroutine only while any waits.
type chore struct {
	scheduler *Scheduler
	do        func(*commit.Tx, *state.Topic) error // may let go of the lock

	waiting   []*state.Topic
	requested map[*state.Topic]bool  // those that wait, are being worked on or are to be retried
	obstacles map[*state.Topic]error // why the last try failed
	running   bool
	progress  commit.Signal
	retry     *commit.Alarm
}

func newChore(s *Scheduler, do func(*commit.Tx, *state.Topic) error) *chore {
	c := &chore{scheduler: s, do: do, requested: map[*state.Topic]bool{}, obstacles: map[*state.Topic]error{}}
	c.retry = s.db.NewAlarm(func(tx *commit.Tx) {
		for t := range c.obstacles {
			if !slices.Contains(c.waiting, t) {
				c.enqueue(tx, t)
			}
		}
	})
	return c
}

func (c *chore) request(tx *commit.Tx, t *state.Topic) {
	if !c.requested[t] {
		c.requested[t] = true
		c.enqueue(tx, t)
	}
}

// isUnderWay reports whether a topic's work is sure to be tried soon, and has not just failed.
func (c *chore) isUnderWay(t *state.Topic) bool { return c.requested[t] && c.obstacles[t] == nil }

// awaitCurrent lets go of the lock until the topic that is being worked on, if any, is done.
func (c *chore) awaitCurrent(ctx context.Context, tx *commit.Tx) {
	if c.running {
		tx.Await(ctx, &c.progress)
	}
}

// repeatUntil lets go of the lock while it has a topic worked on, until that is enough, the topic has nothing left, or the work fails.
func (c *chore) repeatUntil(ctx context.Context, tx *commit.Tx, t *state.Topic, isEnough func() bool) error {
	for hasPending(t) && !isEnough() {
		if c.scheduler.ctx.Err() != nil {
			return commit.ErrClosed
		}
		if err := cmp.Or(tx.Err(), tx.CheckReadable(ctx), c.obstacles[t]); err != nil {
			return err
		}
		c.request(tx, t)
		tx.Await(ctx, &c.progress)
	}
	return nil
}

// postponed returns why some topic's work has failed, or nil.
func (c *chore) postponed() error {
	for _, err := range c.obstacles {
		return err
	}
	return nil
}

func (c *chore) enqueue(tx *commit.Tx, t *state.Topic) {
	c.waiting = append(c.waiting, t)
	if !c.running && c.scheduler.mayWork(tx) {
		c.running = true
		tx.Go(c.work)
	}
}

func (c *chore) work() {
	s := c.scheduler
	tx := s.db.Lock()
	defer tx.Unlock()
	for len(c.waiting) > 0 && s.mayWork(tx) {
		t := c.waiting[0]
		var err error
		if hasPending(t) {
			err = c.do(tx, t)
		}
		c.waiting = c.waiting[1:]
		if err == nil || wasMoved(err) {
			delete(c.requested, t)
			delete(c.obstacles, t)
			s.sorter.tend(tx, t)
		} else if s.mayWork(tx) {
			c.postpone(tx, t, err)
		}
		c.progress.Broadcast(tx)
	}
	c.running = false
	c.progress.Broadcast(tx)
}

// postpone follows an error that another try just now would meet too, such as a full disk.
func (c *chore) postpone(tx *commit.Tx, t *state.Topic, cause error) {
	if c.obstacles[t] == nil {
		tx.Note(slog.LevelWarn, "brock: scheduled messages cannot be sorted just now", "topic", t.Name, "error", cause)
	}
	c.obstacles[t] = fmt.Errorf("the scheduled messages of topic %s stay unsorted: %w", t.Name, cause)
	c.retry.After(tx, retryAfter)
}

func (c *chore) stop(tx *commit.Tx) {
	c.retry.Stop(tx)
	c.progress.Broadcast(tx)
}
