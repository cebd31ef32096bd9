package store

import (
	"errors"

	"github.com/brock/brock/internal/format"
	"github.com/brock/brock/internal/journal"
	"github.com/brock/brock/internal/state"
)

// A Checkpoint is the effect of the journal's frames since the last one.
type Checkpoint struct {
	Chunks  []StreamChunk
	State   state.Piece // a snapshot, or the changes since the last checkpoint
	Journal journal.Mark

	// SkipsJournal says that the last frame is in no journal, so that its messages exist only if the checkpoint is stored.
	// If a crash comes first, their sequences go to other messages, while their chunks may linger in a value log.
	// So the chunks bear the frame's ID, by which a salvage can be told to leave them out.
	SkipsJournal bool
	// Voids is the ID of a frame that a crash may have caught in that way, or 0.
	Voids uint64
}

var (
	errNotUpgraded   = errors.New("brock: a checkpoint cannot be stored in a store of format 1 before its upgrade")
	errNeedsSnapshot = errors.New("brock: the first checkpoint of a store or of a format must be a snapshot")
)

// LastCheckpoint returns the number of the last checkpoint, or 0 if there is none. Each Commit adds one.
func (s *Store) LastCheckpoint() uint64 { return s.root.chain.last }

// Pieces returns the checkpoint of the snapshot in use, and the first that may still have a piece of the state.
func (s *Store) Pieces() (snapshot, oldest uint64) { return s.root.chain.first, s.oldestPiece }

// NeedsSnapshot reports whether there is no snapshot of the current format for changes to follow.
func (s *Store) NeedsSnapshot() bool {
	return s.root.chain.last == 0 || s.root.chain.format != format.Current
}

// MakeRoom returns fault.ErrDiskFull unless there is space to commit a checkpoint. It gives up the ballast if need be.
func (s *Store) MakeRoom(cp *Checkpoint) error { return s.dir.Space.Need(s.roomFor(cp)) }

func (s *Store) roomFor(cp *Checkpoint) int64 {
	return chunkBytes(cp.Chunks) + copies*int64(len(cp.State.Data)) + s.headroom()
}

// upgradeMargin covers what is written between an upgrade's check for room and that of its checkpoint:
// the new label, and whatever Badger is still flushing from its recovery.
const upgradeMargin = 128 << 10

// Upgrade labels a store of format 1 as one of the current format, and does nothing to any other.
// From then on the versions that know only format 1 refuse it. first is the checkpoint to be committed next.
//
// Nothing of the current format may be written before this returns: an older version
// would take it for damage. Nothing else needs to change with the label, because the
// root says which format the state has. So a crash on either side of it loses nothing.
func (s *Store) Upgrade(first *Checkpoint) error {
	if s.dir.Label().Version == format.Current {
		return nil
	}
	// A store that has no room to finish the upgrade stays one that the older version can open and drain.
	if err := s.dir.Space.Need(s.roomFor(first) + upgradeMargin); err != nil {
		return err
	}
	return s.relabel()
}

// relabel gives the store the label of the current format, unless it has it.
func (s *Store) relabel() error {
	if s.dir.Label().Version == format.Current {
		return nil
	}
	if err := s.before(StepDraftLabel); err != nil {
		return err
	}
	return s.dir.Upgrade(func() error { return s.before(StepSwitchLabel) })
}

// Commit stores a checkpoint, whole or not at all. Once it returns, the journal
// before cp.Journal may be overwritten. After fault.ErrDiskFull it may be called again.
//
// Each step is durable before the next begins, because each vouches for the one before:
//  1. The chunks and the state. Nothing refers to them yet, so after a crash they are only litter.
//  2. The root, which makes them visible.
//  3. The witness. If it came first, a crash would leave it accusing a healthy store of having lost a checkpoint.
func (s *Store) Commit(cp *Checkpoint) error {
	if s.dir.Label().Version != format.Current {
		return errNotUpgraded
	}
	if s.NeedsSnapshot() && !cp.State.Snapshot {
		return errNeedsSnapshot
	}
	if err := s.MakeRoom(cp); err != nil {
		return err
	}
	next := s.nextRoot(cp)
	var frame uint64
	if cp.SkipsJournal {
		frame = cp.Journal.ID()
	}
	err := s.writeDurably(StepData, func(w *writer) {
		if cp.Voids != 0 {
			w.setCopies(key{kind: kindVoid, major: cp.Voids}, func(b []byte) []byte { return b })
		}
		// The chunks go last. They mostly fill a transaction, and anything after them would need another, with its syncs.
		w.setPages(next.chain.last, cp.State, 0, pageCount(cp.State))
		w.setChunks(cp.Chunks, frame)
	})
	if err != nil {
		return err
	}
	if err := s.switchRoot(next); err != nil {
		return err
	}
	if err := s.advanceWitness(); err != nil {
		return err
	}
	s.dir.Space.Restock(s.sizeEstimate)
	if cp.SkipsJournal {
		return nil // publishers are waiting, so a merge that has just become due is left to the next checkpoint
	}
	return s.mergeIfDue()
}

func (s *Store) nextRoot(cp *Checkpoint) root {
	next := root{store: s.root.store, journal: cp.Journal}
	next.chain = chain{format: format.Current, first: max(s.root.chain.first, s.foldedAt), last: s.root.chain.last + 1}
	if cp.State.Snapshot {
		next.chain.first = next.chain.last
	}
	return next
}

// switchRoot writes the root, and deletes the pieces that it no longer needs. If someone is reading those, a later checkpoint does.
func (s *Store) switchRoot(next root) error {
	free := s.holds.advance(next.chain)
	err := s.writeDurably(StepRoot, func(w *writer) {
		// The root goes first. A writer's transactions commit in order, so no crash finds the old root without its pieces.
		w.setCopies(key{kind: kindRoot}, next.appendTo)
		if free {
			w.deletePieces(kindSnapshot, s.oldestPiece, next.chain.first-1)
			w.deletePieces(kindChanges, s.oldestPiece+1, next.chain.first)
		}
	})
	if err != nil {
		return err
	}
	s.root = next
	if free {
		s.oldestPiece = next.chain.first
	}
	return nil
}

func (s *Store) advanceWitness() error {
	if err := s.before(StepWitness); err != nil {
		return err
	}
	newestTable := s.dir.Witness.Table
	if !s.tablesMayBeUndone() {
		for _, table := range s.db.Tables() {
			newestTable = max(newestTable, table.ID)
		}
	}
	return s.dir.Witness.Advance(s.root.chain.last, newestTable)
}
