package commit

// Open recovers in two halves. readStore brings the state into memory, from either format, and
// stores nothing. resumeWriting stores the result, which upgrades a store of format 1.
// A read-only Open does only the first half.
// Nothing else is running yet, so both do I/O under the lock.

import (
	"log/slog"

	"github.com/brock/brock/internal/datadir"
	"github.com/brock/brock/internal/format"
	"github.com/brock/brock/internal/journal"
	"github.com/brock/brock/internal/state"
	"github.com/brock/brock/internal/store"
)

func recoverState(tx *Tx, files *files) error {
	if files.readOnly {
		return recoverInMemory(tx, files)
	}
	loaded, err := readStore(tx, files)
	if err != nil {
		return err
	}
	return resumeWriting(tx, files, loaded)
}

// readStore loads the last checkpoint, and replays the journal after it.
func readStore(tx *Tx, files *files) (store.Loaded, error) {
	c := &tx.checkpoints
	loaded, err := files.store.Load(func(piece state.Piece) error {
		c.changes.count(piece)
		return tx.State().Load(piece)
	})
	if err != nil {
		return store.Loaded{}, err
	}
	c.changes.countResize(tx.State())
	c.lastCut.number = files.store.LastCheckpoint()
	if files.store.NeedsSnapshot() {
		c.changes.requireSnapshot()
	}

	mark := loaded.Journal
	replayed, err := files.journal.Replay(mark, func(entries []byte) error { return state.Decode(mark.Format, entries, tx.apply) })
	if err != nil {
		return store.Loaded{}, err
	}
	if replayed.Dropped > 0 {
		tx.Note(slog.LevelWarn, "brock: dropped commits that a crash caught before their sync", "dir", files.dir.Path, "commits", replayed.Dropped)
	}
	tx.tails.closeFrame()
	tx.images.position = replayed.Position
	return loaded, nil
}

// resumeWriting stores what readStore found as a checkpoint, and starts a new epoch of the journal after it.
func resumeWriting(tx *Tx, files *files, loaded store.Loaded) error {
	if err := files.dir.EndTenures(tx.images.position); err != nil {
		return err
	}
	// An interrupted checkpoint may have stored the replayed messages already, in chunks that end elsewhere.
	if err := files.store.Delete(tx.tails.extents()); err != nil {
		return err
	}

	// No frame of the new epoch is written until this checkpoint is stored.
	// A crash before then finds the old journal as it was, and replays it again.
	cp := tx.checkpoints.cut(tx)
	if tx.checkpoints.changes.snapshotIsDue() || loaded.CopyDamaged {
		preferSnapshot(tx, files.store, cp)
	}
	if crashed := loaded.Journal; !crashed.IsClosed() {
		cp.Voids = journal.Mark{Epoch: crashed.Epoch, Position: tx.images.position + 1}.ID()
	}
	var err error
	cp.Journal, err = files.journal.Start(datadir.RandomID(), tx.images.position)
	if err != nil {
		return err
	}
	// The upgrade is as late as it can be, so that whatever refuses this Open leaves the store to the older version.
	if err := upgrade(tx, files, cp); err != nil {
		return err
	}
	if err := files.store.Commit(&cp.Checkpoint); err != nil {
		return err
	}
	tx.checkpoints.finish(tx)
	return files.store.Sweep(tx.State().Live())
}

// preferSnapshot puts a snapshot in a checkpoint in place of its changes, if there is room for one.
// Nobody waits for the lock yet, and a process that is always short-lived would never finish a fold.
func preferSnapshot(tx *Tx, s *store.Store, cp *checkpoint) {
	if cp.State.Snapshot {
		return
	}
	larger := cp.Checkpoint
	larger.State = tx.State().Snapshot()
	if s.MakeRoom(&larger) == nil {
		cp.Checkpoint = larger
		tx.checkpoints.changes.count(larger.State)
	}
}

func upgrade(tx *Tx, files *files, first *checkpoint) error {
	from := files.foundFormat
	if from == format.Current {
		return nil
	}
	if err := files.store.Upgrade(&first.Checkpoint); err != nil {
		return err
	}
	tx.Note(slog.LevelWarn, "brock: upgraded the store's format; older versions can no longer open it", "dir", files.dir.Path, "from", int(from), "to", int(format.Current))
	return nil
}
