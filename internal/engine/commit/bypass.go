package commit

// A frame usually goes to the journal, and its messages go to the store later, so they are written twice.
// A large frame bypasses the journal instead: the checkpoint that is cut at its end is what commits it.

import (
	"errors"
	"time"

	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/inject"
	"github.com/brock/brock/internal/store"
)

const (
	// defaultBypassAt is the size from which writing a frame twice takes longer than the syncs of a checkpoint.
	defaultBypassAt = 2 << 20
	// smallWritersLinger is how long after a small publish another is expected.
	smallWritersLinger = time.Second
	// bypassPatience is how long a frame waits for the store to finish another job, before it takes the journal after all.
	bypassPatience = time.Millisecond
)

// A bypassRule decides which frames bypass the journal.
type bypassRule struct {
	least     int           // the size of the smallest frame that may
	linger    time.Duration // how long after a small publish none may
	lastSmall time.Time     // when a frame with a small publish last closed
}

func newBypassRule(hooks inject.Hooks) bypassRule {
	if hooks.BypassAt != 0 {
		return bypassRule{least: hooks.BypassAt} // the frames of a test are small themselves, so they must not make it linger
	}
	return bypassRule{least: defaultBypassAt, linger: smallWritersLinger}
}

// decide reports whether a frame that has just closed is worth a checkpoint of its own, which must have little else to store.
// That takes longer than the journal does, so small publishers would wait longer behind it. Under NoSync nobody is to wait for a sync.
func (r *bypassRule) decide(tx *Tx, f *frame) bool {
	// Only an ordinary checkpoint wipes the journal.
	if tx.pipeline.noSync || tx.Closed() || tx.checkpoints.wipesJournal() {
		return false
	}
	if f.hasSmall {
		r.lastSmall = time.Now()
	}
	c := &tx.checkpoints
	size := f.entries.Len()
	isWorthIt := size >= r.least && size >= c.pending/3
	return isWorthIt && !c.underWay() && !c.inboxes.sorting && time.Since(r.lastSmall) >= r.linger
}

// bypassJournal commits a frame by storing cp, which was cut at its end. It reports false if the store
// cannot take that now, and then the frame is still to be written. It is called without the lock, by whoever is flushing.
func bypassJournal(db *DB, cp *checkpoint) (stored bool, err error) {
	files := &db.files
	err = db.writer.runIfIdle(func(s *store.Store) error {
		if s.MayStall() || !cp.gatherChunks(db) {
			return nil
		}
		committing := cp.Checkpoint
		committing.Journal = files.journal.AfterSkip()
		committing.SkipsJournal = true
		if err := s.Commit(&committing); err != nil {
			return err
		}
		stored = true
		return s.DeleteSoon(cp.garbage)
	})
	// The store takes no job once Close has begun, but Close waits for this frame and expects it to be written.
	if !stored && (err == nil || errors.Is(err, fault.ErrDiskFull) || errors.Is(err, ErrClosed)) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	return true, files.journal.Skip()
}

// runIfIdle is InStore for a caller that does not queue. If the store is busy, it does not call f.
func (w *storeWriter) runIfIdle(f func(*store.Store) error) error {
	j := job{f, make(chan error, 1)}
	patience := time.NewTimer(bypassPatience)
	defer patience.Stop()
	select {
	case w.jobs <- j:
		return <-j.done
	case <-patience.C:
		return nil
	}
}
