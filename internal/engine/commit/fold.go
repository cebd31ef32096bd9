package commit

// A fold makes a snapshot of a large state without the lock.
//
// It never looks at the live state. It reads the stored snapshot and the stored changes into a
// state of its own, as Open would, and encodes that. The result is the state as of a checkpoint
// that is already stored. It goes to the store in small steps, while later checkpoints go on
// storing their changes, and the first checkpoint after the last step puts it to use.
//
// So a fold takes as much memory again as the state, for as long as it runs.

import (
	"cmp"
	"context"
	"errors"
	"log/slog"

	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/state"
	"github.com/brock/brock/internal/store"
)

// The folder starts folds, one at a time.
type folder struct {
	running bool
	wanted  bool  // one is due, however little it saves
	starved error // why the last one found no room
	// retryAtExcess holds back the next fold after one found no room. Each attempt costs a pass over the whole state.
	retryAtExcess int
}

// startIfDue follows the storing of a checkpoint.
func (f *folder) startIfDue(tx *Tx, stored *checkpoint) {
	changes := &tx.checkpoints.changes
	due := f.wanted || changes.excess() >= f.retryAtExcess
	// A fold ends by asking for a checkpoint, which must not start the next fold unless something has changed.
	changed := !stored.State.Snapshot && (len(stored.State.Data) > 0 || f.wanted)
	if !due || !changed || changes.isSmall() || f.running || changes.mustSnapshot || tx.Closed() {
		return
	}
	f.running, f.wanted = true, false
	db, folded := tx.db, changes.sinceSnapshot
	held := db.files.store.HoldState()
	tx.Go(func() {
		snapshot, err := fold(db, held)
		tx := db.Lock()
		defer tx.Unlock()
		f.finish(tx, snapshot, folded, err)
	})
}

// renewSnapshot lets go of the lock while it tries for a snapshot of a later checkpoint. A fold that is running may take its place.
func (f *folder) renewSnapshot(ctx context.Context, tx *Tx) error {
	c := &tx.checkpoints
	if c.changes.isSmall() {
		c.changes.requireSnapshot()
		return tx.Checkpoint(ctx)
	}
	f.wanted, f.starved = true, nil
	defer func() { f.wanted = false }()
	if err := tx.Checkpoint(ctx); err != nil {
		return err
	}
	f.wanted = false
	for f.running {
		if err := cmp.Or(tx.Err(), tx.CheckReadable(ctx)); err != nil {
			return err
		}
		tx.AwaitCheckpoint(ctx)
	}
	if f.starved != nil {
		return f.starved
	}
	return tx.Checkpoint(ctx) // which puts the fold to use
}

// fold makes and stores a snapshot of a held state, which it releases.
func fold(db *DB, held store.HeldState) (state.Piece, error) {
	s := state.New()
	err := loadHeld(context.Background(), db, held, s)
	held.Release()
	if err != nil {
		return state.Piece{}, err
	}
	folded := &store.Fold{Checkpoint: held.Checkpoint(), Snapshot: s.Snapshot()}
	for done := false; !done && err == nil; {
		err = db.InStore(context.Background(), func(s *store.Store) (err error) {
			done, err = s.PutFold(folded)
			return err
		})
	}
	return folded.Snapshot, err
}

// loadHeld reads a held state into s. Between its pieces, it gives up if ctx has ended or the DB is closing.
func loadHeld(ctx context.Context, db *DB, held store.HeldState, s *state.State) error {
	var stopped error
	var yielder Yielder
	err := held.Load(func(piece state.Piece) error {
		select {
		case <-db.Closing():
			stopped = ErrClosed
		case <-ctx.Done():
			stopped = ctx.Err()
		default:
			return loadYielding(s, piece, &yielder)
		}
		return stopped
	})
	if stopped != nil {
		return stopped // as it is, because Load reports any error as damage
	}
	return err
}

// loadYielding is State.Load for a caller that runs beside publishers.
func loadYielding(s *state.State, piece state.Piece, yielder *Yielder) error {
	if piece.Snapshot {
		return s.Load(piece)
	}
	return state.Decode(piece.Format, piece.Data, func(entry state.Entry) error {
		yielder.Step()
		return s.Apply(entry)
	})
}

// finish follows a fold of the changes in folded.
func (f *folder) finish(tx *Tx, snapshot state.Piece, folded tally, err error) {
	f.running = false
	f.retryAtExcess = 0
	tx.checkpoints.progress.Broadcast(tx)
	changes := &tx.checkpoints.changes
	switch {
	case tx.Closed() || tx.Err() != nil:
		// The next Open takes a snapshot, if one is still due.
	case err == nil:
		changes.countFold(snapshot, folded)
		tx.checkpoints.request(tx) // which frees the space of the old pieces
	case errors.Is(err, fault.ErrDiskFull):
		f.starved = err
		f.retryAtExcess = changes.excess() + len(snapshot.Data)/4
		tx.Note(slog.LevelWarn, "brock: a snapshot of topics and cursors is waiting for disk space", "error", err)
	default:
		// The next Open could not read these pieces either. Only the live state can mend that, which is worth a pause.
		changes.requireSnapshot()
		tx.checkpoints.request(tx)
		tx.Note(slog.LevelWarn, "brock: the stored topics and cursors are damaged, and are being stored again", "error", err)
	}
}
