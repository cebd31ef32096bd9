package commit

import (
	"context"
	"errors"
	"log/slog"

	"github.com/brock/brock/internal/store"
)

// Reclaim gives back the space of all that has been freed. Each step is a job of its own, which
// rewrites at most one value log, so that checkpoints, and with them publishers, keep going.
func (db *DB) Reclaim(ctx context.Context) error {
	err := db.politely(ctx, func() error {
		return db.View(ctx, func(tx *Tx) error { return tx.DeleteGarbage(ctx) })
	})
	step := (*store.Store).BeginReclaim
	for more := true; more && err == nil; step = (*store.Store).Reclaim {
		err = db.politely(ctx, func() (err error) {
			more, err = db.reclaimStep(ctx, step)
			return err
		})
	}
	return err
}

// reclaimStep also waits for any task that the step starts.
func (db *DB) reclaimStep(ctx context.Context, step func(*store.Store) (bool, error)) (more bool, err error) {
	var idle <-chan struct{}
	err = db.InStore(ctx, func(s *store.Store) (err error) {
		more, err = step(s)
		idle = s.Idle()
		return err
	})
	if err != nil || !more {
		return false, err
	}
	select {
	case <-idle:
		return true, nil
	case <-db.Closing():
		return false, ErrClosed
	case <-ctx.Done():
		return false, ctx.Err()
	}
}

// PostponedUpkeep returns why the store cannot merge its tables, give space back or be scrubbed just now, or nil.
func (tx *Tx) PostponedUpkeep() error {
	postponed := tx.db.files.store.Postponed()
	if tx.checkpoints.awaitsImages {
		return errors.Join(postponed, errScrubAwaitsImage)
	}
	return postponed
}

// LogPostponedUpkeep has a warning logged whenever some upkeep starts to wait.
func (db *DB) LogPostponedUpkeep() {
	db.files.store.OnPostponed(func(cause error) {
		tx := db.Lock()
		defer tx.Unlock()
		tx.Note(slog.LevelWarn, "brock: upkeep is postponed, so disk space may not come back", "dir", db.Dir().Path, "error", cause)
	})
}
