package commit

// What has been deleted lingers in four places: in the journal, in the chunks that reach across a
// floor, in the older pieces of the state, and among Badger's dead values. Supersede clears the first,
// and makes dead values of the next two. Erase then removes those.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/brock/brock/internal/diagnose"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/progress"
	"github.com/brock/brock/internal/store"
)

var errScrubAwaitsImage = errors.New("a scrub is waiting for a backup, a check of the store or an upload to its replica, which may still read what has been deleted")

// Supersede leaves nothing that was deleted before the call in the journal, or in a live value of the store.
// It goes on past chunks that cannot be read, and returns their errors as damage. One call may run at a time.
func (db *DB) Supersede(ctx context.Context) (damage, err error) {
	var floors []store.Floor
	var since uint64 // the first checkpoint that has all the deletions
	err = db.View(ctx, func(tx *Tx) error {
		for id, l := range Paced(tx, tx.State().Ledgers()) {
			if l.Floor > 0 {
				floors = append(floors, store.Floor{Stream: id, Seq: l.Floor})
			}
		}
		since = tx.checkpoints.lastCut.number + 1
		if err := tx.checkpoints.outliveImages(ctx, tx); err != nil {
			return err
		}
		return tx.checkpoints.wipeJournal(ctx, tx)
	})
	if err != nil {
		return nil, err
	}
	damage, err = db.cutAtFloors(ctx, floors)
	if err != nil {
		return damage, err
	}
	return damage, db.dropPiecesBefore(ctx, since)
}

// outliveImages lets go of the lock until a checkpoint has been stored that was cut after the call, and has left no garbage.
func (c *checkpointer) outliveImages(ctx context.Context, tx *Tx) error {
	defer func() { c.awaitsImages = false }()
	for before := c.begun; c.lastUnpinned <= before || c.stored < c.lastUnpinned; {
		if err := cmp.Or(tx.Err(), tx.CheckReadable(ctx)); err != nil {
			return err
		}
		if !c.keepsGarbage(tx) || c.lastUnpinned > before {
			if err := tx.Checkpoint(ctx); err != nil {
				return err
			}
			continue
		}
		if !c.awaitsImages {
			tx.Note(slog.LevelInfo, "brock: "+errScrubAwaitsImage.Error(), "dir", tx.db.Dir().Path)
		}
		c.awaitsImages = true
		tx.AwaitCheckpoint(ctx)
	}
	return nil
}

// wipeJournal lets go of the lock until each segment has been wiped, by the checkpoint that has left it.
func (c *checkpointer) wipeJournal(ctx context.Context, tx *Tx) error {
	c.toWipe = [2]bool{true, true}
	for c.wipesJournal() {
		if err := tx.Checkpoint(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (c *checkpointer) wipesJournal() bool { return c.toWipe[0] || c.toWipe[1] }

// wipeIfDue follows the storing of cp. No frame goes to the segment that it has left until it is noted as stored.
func (cp *checkpoint) wipeIfDue(db *DB) error {
	left := 1 - cp.Journal.Segment
	tx := db.Lock()
	defer tx.Unlock()
	if cp.last || !tx.checkpoints.toWipe[left] {
		return nil
	}
	var err error
	tx.Unlocked(func() { err = db.files.journal.Wipe(left) })
	tx.checkpoints.toWipe[left] = err != nil
	return err
}

func (db *DB) cutAtFloors(ctx context.Context, floors []store.Floor) (damage, err error) {
	for len(floors) > 0 && err == nil {
		var uncut []store.Uncut
		err = db.politely(ctx, func() error {
			return db.InStore(ctx, func(s *store.Store) (err error) {
				floors, uncut, err = s.CutAtFloors(floors)
				return err
			})
		})
		for _, u := range uncut {
			damage = errors.Join(damage, db.describeUncut(u))
		}
	}
	return damage, err
}

func (db *DB) describeUncut(u store.Uncut) error {
	tx := db.Lock()
	defer tx.Unlock()
	where := fmt.Sprint("stream ", u.Stream)
	if l := tx.State().Ledger(u.Stream); l != nil {
		where = l.String()
	}
	return fault.New(diagnose.Blame(u.Cause), "%s may keep trimmed messages up to %d, since the chunk of the next %w", where, u.Seq, u.Cause)
}

// dropPiecesBefore returns once the store has no piece of the state from before a checkpoint.
func (db *DB) dropPiecesBefore(ctx context.Context, checkpoint uint64) error {
	for {
		var snapshot, oldest uint64
		err := db.InStore(ctx, func(s *store.Store) error {
			snapshot, oldest = s.Pieces()
			return nil
		})
		if err != nil || oldest >= checkpoint {
			return err
		}
		err = db.View(ctx, func(tx *Tx) error {
			if snapshot < checkpoint {
				return tx.checkpoints.folder.renewSnapshot(ctx, tx)
			}
			return tx.Checkpoint(ctx) // which deletes the older pieces, unless someone is still loading them
		})
		if err != nil {
			return err
		}
	}
}

// Erase removes from the store's files all the values that are dead now. It must not run beside Reclaim.
func (db *DB) Erase(ctx context.Context) error {
	erasure := store.NewErasure()
	var meter *progress.Meter
	var checked int64
	for more := true; more; {
		err := db.politely(ctx, func() (err error) {
			more, err = db.reclaimStep(ctx, erasure.Step)
			return err
		})
		if err != nil {
			return err
		}
		if meter == nil && erasure.Total > 0 {
			meter = progress.Start(ctx, erasure.Total)
		}
		if erasure.Checked > checked {
			meter.Add(erasure.Checked - checked)
			checked = erasure.Checked
		}
	}
	return erasure.Obstacle
}
