// Package upkeep removes what is no longer needed: it reaps, compacts, and gives disk space back.
//
// What may go is decided by packages retain and compact, which are pure. This package
// reads what they need to know, and writes what they decide.
package upkeep

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/fault"
)

// Schedule reaps and compacts at each interval, until the store closes.
// Each has a goroutine of its own, so that a long compaction does not hold up the reaper.
func Schedule(db *commit.DB, interval time.Duration, reaper *Reaper, compactor *Compactor) {
	reap := func(ctx context.Context) error {
		_, err := reaper.reap(ctx, afterOnePass)
		if errors.Is(err, fault.ErrDiskFull) && !errors.Is(err, fault.ErrCorrupt) {
			return nil // whatever is waiting for space has logged that once
		}
		return err
	}
	tx := db.Lock()
	defer tx.Unlock()
	tx.Go(func() { repeat(db, interval, "reaping", reap) })
	tx.Go(func() { repeat(db, interval, "compaction", compactor.compactDue) })
}

// repeat needs no way to interrupt its task, as closing the store makes the task's next step fail.
func repeat(db *commit.DB, interval time.Duration, what string, task func(context.Context) error) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-db.Closing():
			return
		case <-ticker.C:
		}
		err := task(context.Background())
		tx := db.Lock()
		// A store that has failed has logged that already.
		if err != nil && tx.Err() == nil && !tx.Closed() {
			tx.Note(slog.LevelError, "brock: "+what+" failed", "dir", db.Dir().Path, "error", err)
		}
		tx.Unlock()
	}
}

// A turn lets one pass of a kind run at a time, which bounds their memory and keeps them simple.
type turn struct{ held *semaphore.Weighted }

func newTurn() turn { return turn{semaphore.NewWeighted(1)} }

// take waits for the turn. Closing the store need not wake it, since the holder then ends soon.
func (t turn) take(ctx context.Context, db *commit.DB) error {
	if err := db.View(ctx, (*commit.Tx).Err); err != nil {
		return err
	}
	return t.held.Acquire(ctx, 1)
}

func (t turn) release() { t.held.Release(1) }
