package store

// Deleting a key frees no space. Badger learns what a value log no longer needs only when a merge
// drops the deleted keys, and merges only what has been flushed. So a reclaim has three parts: it
// finishes the deleting, flushes and merges, and then rewrites the logs that are worth it.

import (
	"bytes"
	"errors"
	"slices"

	"github.com/dgraph-io/badger/v4"
)

const (
	// reclaimAt is how many deleted bytes are worth a merge, and reclaimSoonAt when space is short.
	reclaimAt     = 16 << 20
	reclaimSoonAt = 1 << 20
	// mergeTries is how many merges one reclaim spends on deleted keys that linger.
	mergeTries = 3
)

// The scratch keys, which hold nothing that is needed.
var (
	// flushKey is written so that there is a prefix to drop.
	flushKey = key{kind: kindScratch}
	// paddingKey fills up a value log. It is a key of its own, because Badger does not count a dropped prefix as waste.
	paddingKey = key{kind: kindScratch, major: 1}
)

// reclaimProgress is how far the reclaim that is under way has come.
type reclaimProgress struct {
	merges    int   // that it has begun
	lingering int64 // deleted bytes that the last merge had to keep
	rewriting bool  // it is done with merging
}

// BeginReclaim starts to give back the space of what has been deleted, and takes the first step as Reclaim does.
func (s *Store) BeginReclaim() (more bool, err error) {
	s.upkeep.reclaim = reclaimProgress{}
	return s.Reclaim()
}

// Reclaim takes one step, and reports whether there is more to do.
// The step may start a task, so wait for Idle before the next.
func (s *Store) Reclaim() (more bool, err error) {
	running, err := s.pollTask()
	if running || err != nil {
		return running, err
	}
	progress := &s.upkeep.reclaim
	switch {
	case !progress.rewriting && len(s.upkeep.garbage) > 0:
		if err := s.makeRoomToMerge(); err != nil {
			return false, err
		}
		return true, s.DeleteSoon(nil)
	case !progress.rewriting && s.deletedAreWorthAMerge():
		return true, s.dropDeleted()
	}
	if progress.merges == 0 && !s.tablesSlowReads() {
		s.upkeep.postponed.note(choreMerge, nil) // none is due any more
	}
	progress.rewriting = true
	more, err = s.rewriteOne()
	if !more {
		s.measure()
	}
	return more, err
}

func (s *Store) deletedAreWorthAMerge() bool {
	progress := s.upkeep.reclaim
	if progress.merges == 0 {
		return s.deletedBytes >= reclaimAt || s.deletedBytes >= reclaimSoonAt && s.spaceIsShort()
	}
	// A merge keeps whatever an open read could see, and Badger hears late that a read has
	// ended. What is kept stays counted as deleted, for another merge now or the next reclaim.
	return progress.merges < mergeTries && progress.lingering >= reclaimSoonAt
}

func (s *Store) makeRoomToMerge() error {
	err := s.dir.Space.Need(s.headroom())
	if err != nil {
		s.upkeep.postponed.note(choreMerge, err)
	}
	return err
}

// dropDeleted flushes and merges every table, or starts a task that does.
func (s *Store) dropDeleted() error {
	if err := s.makeRoomToMerge(); err != nil {
		return err
	}
	s.upkeep.reclaim.merges++
	if s.mergesBeside() {
		return s.startMerge()
	}
	if s.upkeep.reclaim.merges == 1 && s.spaceIsShort() {
		if err := s.finishValueLog(); err != nil {
			return err
		}
	}
	if err := s.markWholeRange(); err != nil {
		return err
	}
	err := s.mergeHere(func() error {
		// Dropping a prefix is the cheapest way to force a flush.
		if err := s.db.DropPrefix(flushKey.bytes()); err != nil {
			return err
		}
		return s.db.Flatten(1)
	})
	if err != nil {
		return s.finishMerge(0, err)
	}
	var lingering int64
	err = s.guard(func() (err error) {
		lingering, err = deadBytesInTables(s.db.View)
		return err
	})
	s.deletedBytes = 0
	return s.finishMerge(lingering, err)
}

// markWholeRange writes a key that sorts before all others, and scratch keys that sort after them.
// So the next flushed table overlaps every other table, and a merge has to take them all in.
func (s *Store) markWholeRange() error {
	return s.write(StepMerge, func(w *writer) {
		w.delete(key{kind: kindChunk}.bytes())
		w.delete(paddingKey.bytes())
		w.set(flushKey, func(b []byte) []byte { return b })
	})
}

// finishMerge takes in the result of a merge. One that was postponed is no failure.
func (s *Store) finishMerge(lingering int64, err error) error {
	s.deletedBytes += lingering
	s.upkeep.reclaim.lingering = lingering
	if errors.Is(err, errPostponed) {
		s.upkeep.postponed.note(choreMerge, err)
		return nil
	}
	s.upkeep.postponed.note(choreMerge, nil)
	return err
}

// deadBytesInTables returns the size of the values that have been deleted or replaced, and that a table still refers to.
func deadBytesInTables(view viewer) (dead int64, err error) {
	err = visitDeadVersions(view, func(item *badger.Item, _ uint64) bool {
		dead += item.EstimatedSize()
		return true
	})
	return dead, err
}

// visitDeadVersions gives each version in the tables that is not its key's newest, with the one that replaced it, until visit returns false.
func visitDeadVersions(view viewer, visit func(item *badger.Item, successor uint64) (more bool)) error {
	return view(func(txn *badger.Txn) error {
		it := txn.NewIterator(badger.IteratorOptions{AllVersions: true})
		defer it.Close()
		var previous []byte
		var successor uint64
		for it.Rewind(); it.Valid(); it.Next() {
			// A key's newest version comes first, so any other is dead.
			item := it.Item()
			if bytes.Equal(item.Key(), previous) && !visit(item, successor) {
				break
			}
			previous, successor = item.KeyCopy(previous), item.Version()
		}
		return nil
	})
}

// spaceIsShort reports whether publishes are being refused, or nearly so.
func (s *Store) spaceIsShort() bool { return s.dir.Space.CheckAboveReserve(maxTxnBytes) != nil }

// finishValueLog pads the log that is being written until Badger starts another,
// since that one is never reclaimed. On a small disk it may be all there is to free.
func (s *Store) finishValueLog() error {
	before, err := valueLogs(s.path)
	if err != nil || len(before) == 0 {
		return err
	}
	used, err := usedSize(valueLogPath(s.path, before[len(before)-1]))
	if err != nil {
		return err
	}
	// Padding that stops short, or a log that cannot then be rewritten, would only use up the last of the space.
	if used < reclaimSoonAt || s.dir.Space.Check(valueLogSize+2*maxTxnBytes+s.headroom()) != nil {
		return nil
	}
	for s.dir.Space.Need(maxTxnBytes+s.headroom()) == nil {
		if err := s.padValueLog(); err != nil {
			return err
		}
		now, err := valueLogs(s.path)
		if err != nil || !slices.Equal(now, before) {
			return err
		}
	}
	return nil
}

func (s *Store) padValueLog() error {
	return s.write(StepMerge, func(w *writer) {
		w.set(paddingKey, func(b []byte) []byte { return append(b, make([]byte, maxTxnBytes/2)...) })
	})
}
