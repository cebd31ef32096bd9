package engine

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/state"
)

// A job is work for the goroutine that writes to the store.
type job struct {
	do   func() error
	done chan error
}

type maintenance struct {
	jobs chan job
	// One of each runs at a time, which bounds their memory and keeps them simple.
	compacting, reaping *semaphore.Weighted
	opened, reaped      time.Time
}

func (e *Engine) startMaintenance() {
	e.maintenance = maintenance{
		jobs:       make(chan job),
		compacting: semaphore.NewWeighted(1),
		reaping:    semaphore.NewWeighted(1),
		opened:     time.Now(),
	}
	if e.opts.MaintenanceInterval == fault.Unlimited {
		return
	}
	// Two loops, so that a long compaction does not hold up the reaper.
	e.every("reaping", func(ctx context.Context) error {
		_, err := e.Reap(ctx)
		return err
	})
	e.every("compaction", e.compactDue)
}

// every runs a task each MaintenanceInterval. Closing makes its next step fail, which ends it.
func (e *Engine) every(what string, task func(context.Context) error) {
	e.loops.Go(func() error {
		ticker := time.NewTicker(e.opts.MaintenanceInterval)
		defer ticker.Stop()
		for {
			select {
			case <-e.stopLoops:
				return nil
			case <-ticker.C:
			}
			err := task(context.Background())
			e.mu.Lock()
			if err != nil && e.err == nil && e.phase != closed {
				e.note(slog.LevelError, "brock: "+what+" failed", "dir", e.dir.Path, "error", err)
			}
			e.unlock()
		}
	})
}

// compactDue takes the lock, and compacts each topic that is past its threshold.
func (e *Engine) compactDue(ctx context.Context) error {
	var due []*state.Topic
	errs := []error{e.view(ctx, func() error {
		for _, t := range e.state.Topics {
			if e.state.Config(t).Compaction.Due(t.Uncompacted()) {
				due = append(due, t)
			}
		}
		return nil
	})}
	for _, t := range due {
		if _, err := (Topic{e, t}).Compact(ctx); !errors.Is(err, fault.ErrNotFound) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// acquire takes the lock briefly, then waits its turn. The holder ends soon after Close.
func (e *Engine) acquire(ctx context.Context, turn *semaphore.Weighted) error {
	if err := e.view(ctx, func() error { return e.err }); err != nil {
		return err
	}
	return turn.Acquire(ctx, 1)
}

// inStore runs f between checkpoints, and is called without the lock. If f fails, so does the engine.
func (e *Engine) inStore(ctx context.Context, f func() error) error {
	j := job{f, make(chan error, 1)}
	for {
		e.mu.Lock()
		starved, changed := e.starved, e.progress.next()
		if e.unlock(); starved != nil {
			return starved // the checkpoint ahead of it may wait for ever
		}
		select {
		case e.jobs <- j:
			return <-j.done
		case <-changed:
		case <-e.stopLoops:
			return errClosed
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// runJob runs without the lock.
func (e *Engine) runJob(j job) error {
	if err := e.view(context.Background(), func() error { return e.err }); err != nil {
		return err
	}
	if err := j.do(); errors.Is(err, fault.ErrDiskFull) {
		return err // refused before it began
	} else if err != nil {
		e.mu.Lock()
		defer e.unlock()
		e.fail(err)
		return e.err
	}
	return nil
}

// reclaim takes the lock, and gives back the space of all that has been freed.
// Each step is a job of its own, so checkpoints, and with them publishers, keep going.
func (e *Engine) reclaim(ctx context.Context) error {
	var live int64
	err := e.view(ctx, func() error {
		live = e.state.Size()
		if e.state.HasGarbage() || e.cuts != e.stored {
			return e.checkpointNow(ctx)
		}
		return nil
	})
	more := false
	if err == nil {
		err = e.inStore(ctx, func() (err error) {
			more, err = e.store.BeginReclaim()
			return err
		})
	}
	for err == nil && more {
		err = e.inStore(ctx, func() (err error) {
			more, err = e.store.Reclaim(live)
			return err
		})
	}
	return err
}
