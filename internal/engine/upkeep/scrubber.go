package upkeep

import (
	"context"
	"errors"
	"slices"

	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/fault"
)

// A Scrubber removes from the files of one store all that has been deleted.
type Scrubber struct {
	db        *commit.DB
	reaper    *Reaper
	compactor *Compactor
	turn      turn
}

// NewScrubber returns a Scrubber that does nothing until it is called.
func NewScrubber(db *commit.DB, reaper *Reaper, compactor *Compactor) *Scrubber {
	return &Scrubber{db: db, reaper: reaper, compactor: compactor, turn: newTurn()}
}

// Scrub reaps, and then erases. Damage stops neither, and is returned at the end.
func (s *Scrubber) Scrub(ctx context.Context) error {
	if err := s.turn.take(ctx, s.db); err != nil {
		return err
	}
	defer s.turn.release()

	var damage error
	for _, step := range []func(context.Context) error{s.outliveCompaction, s.reap, s.purgeSchedules} {
		err := step(ctx)
		if err != nil && !errors.Is(err, fault.ErrCorrupt) {
			return err
		}
		damage = errors.Join(damage, err)
	}
	unreadable, err := s.db.Supersede(ctx)
	if err == nil {
		err = s.erase(ctx)
	}
	return errors.Join(err, damage, unreadable)
}

// outliveCompaction waits for a run that is under way, whose new stream may have copies from a topic that has been deleted since.
func (s *Scrubber) outliveCompaction(ctx context.Context) error {
	if err := s.compactor.turn.take(ctx, s.db); err != nil {
		return err
	}
	s.compactor.turn.release()
	return nil
}

// reap leaves a stalled subscription the notice that it gets from the background reaper, since the caller has not asked for its loss.
func (s *Scrubber) reap(ctx context.Context) error {
	_, err := s.reaper.reap(ctx, afterOnePass)
	return err
}

func (s *Scrubber) purgeSchedules(ctx context.Context) error {
	return s.db.View(ctx, func(tx *commit.Tx) error {
		return s.reaper.scheduler.Purge(ctx, tx, slices.Collect(tx.Topics()))
	})
}

// erase takes the reaper's turn, since a reap could copy dead values to a log that the erasure has passed.
func (s *Scrubber) erase(ctx context.Context) error {
	if err := s.reaper.turn.take(ctx, s.db); err != nil {
		return err
	}
	defer s.reaper.turn.release()
	return s.db.Erase(ctx)
}
