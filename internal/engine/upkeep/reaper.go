package upkeep

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/dispatch"
	"github.com/brock/brock/internal/engine/reader"
	"github.com/brock/brock/internal/engine/schedule"
	"github.com/brock/brock/internal/fault"
)

// A Reaper applies retention to the topics of one store.
type Reaper struct {
	db         *commit.DB
	reader     *reader.Reader
	dispatcher *dispatch.Dispatcher
	scheduler  *schedule.Scheduler
	turn       turn
	finished   time.Time // the last pass; under the lock
}

// NewReaper returns a Reaper that does nothing until it is called.
func NewReaper(db *commit.DB, r *reader.Reader, dispatcher *dispatch.Dispatcher, scheduler *schedule.Scheduler) *Reaper {
	db.LogPostponedUpkeep()
	return &Reaper{db: db, reader: r, dispatcher: dispatcher, scheduler: scheduler, turn: newTurn()}
}

// ReapResult counts the messages that a pass trimmed, and those that durable subscriptions lost by it.
type ReapResult struct{ Trimmed, Gap int64 }

// LastReap returns when a pass last finished, or zero if none has since Open.
func (r *Reaper) LastReap(*commit.Tx) time.Time { return r.finished }

// Reap makes one pass over every topic, and then gives disk space back. A damaged topic does not stop the rest.
func (r *Reaper) Reap(ctx context.Context) (ReapResult, error) { return r.reap(ctx, atOnce) }

func (r *Reaper) reap(ctx context.Context, backstops notice) (result ReapResult, err error) {
	if err := r.turn.take(ctx, r.db); err != nil {
		return result, err
	}
	defer r.turn.release()

	tx := r.db.Lock()
	topics := slices.Collect(tx.Topics())
	tx.Unlock()

	var damage error
	for _, t := range topics {
		pass := trimPass{topic: t, reader: r.reader, dispatcher: r.dispatcher, result: &result, notice: backstops}
		tx := r.db.Lock()
		r.scheduler.FollowClock(tx, t) // this pass comes anyway, so schedules need no polling of their own
		err := pass.run(ctx, tx)
		tx.Unlock()
		switch {
		case errors.Is(err, fault.ErrCorrupt):
			damage = errors.Join(damage, err)
		case errors.Is(err, fault.ErrNotFound):
			// The topic was deleted during the pass.
		case err != nil:
			return result, err
		}
	}

	// As an update, this also waits until the trims are durable.
	err = r.db.Update(ctx, func(*commit.Tx) error {
		r.finished = time.Now().UTC()
		return nil
	})
	if err == nil {
		err = r.db.Reclaim(ctx)
	}
	return result, errors.Join(err, damage)
}
