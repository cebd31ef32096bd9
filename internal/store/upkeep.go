package store

import "errors"

// mergeIfDue merges Badger's tables once enough have gathered to slow reads.
func (s *Store) mergeIfDue() error {
	if s.db.Levels()[0].NumTables < maxLevelZero {
		return nil
	}
	return s.guard(func() error { return errors.Join(s.db.Flatten(1), s.errors.take(), s.syncFiles()) })
}
