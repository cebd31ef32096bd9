package store

import (
	"errors"

	"github.com/dgraph-io/badger/v4"

	"github.com/brock/brock/internal/disk"
)

const (
	// reclaimAt is how many deleted bytes make a reclaim worth its pause.
	reclaimAt = 16 << 20
	// slack is the space that a store may take beyond twice what it holds: mostly the value log being written.
	slack = 64 << 20
)

// mergeIfDue merges Badger's tables once enough have gathered to slow reads.
func (s *Store) mergeIfDue() error {
	if s.db.Levels()[0].NumTables < maxLevelZero {
		return nil
	}
	return s.upkeep(StepMerge, func() error { return s.db.Flatten(1) })
}

func (s *Store) upkeep(step Step, f func() error) error {
	if err := s.before(step); err != nil {
		return err
	}
	return s.guard(func() error { return errors.Join(f(), s.errors.take(), s.syncFiles()) })
}

// BeginReclaim reports whether enough has been deleted to give space back, and if
// so prepares for Reclaim. Badger learns what a value log no longer needs only
// when a merge drops the deleted keys, and merges only what has been flushed.
// Dropping a prefix is the one way to force a flush.
func (s *Store) BeginReclaim() (bool, error) {
	if s.deleted < reclaimAt {
		return false, nil
	}
	s.deleted = 0
	sentinel := key{kind: kindSentinel}
	if err := s.write(StepMerge, func(w *writer) { w.set(sentinel, func(b []byte) []byte { return b }) }); err != nil {
		return false, err
	}
	return true, s.upkeep(StepMerge, func() error {
		if err := s.db.DropPrefix(sentinel.bytes()); err != nil {
			return err
		}
		return s.db.Flatten(1)
	})
}

// Reclaim rewrites one value log, if one is worth it, and reports whether it did.
// live is about how many bytes the store should hold.
func (s *Store) Reclaim(live int64) (more bool, err error) {
	// Badger looks only at the log with the most waste. If that one is large and
	// mostly live, it shields any number of small dead ones, so the bar has to drop.
	ratio := 0.5
	if disk.Usage(s.path) > 2*live+slack {
		ratio = 0.01
	}
	err = s.upkeep(StepRewrite, func() error {
		err := s.db.RunValueLogGC(ratio)
		if more = err == nil; errors.Is(err, badger.ErrNoRewrite) {
			return nil
		}
		return err
	})
	return more, err
}
