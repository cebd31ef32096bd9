package commit

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/brock/brock/internal/diagnose"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/state"
)

// A Tx proves that the lock is held, and is the only way to what the lock guards here.
// It cannot be rolled back: an entry takes effect as it is written.
type Tx struct {
	db       *DB
	observer Observer
	closed   bool
	err      error // the failure that stopped writes

	clockWarned time.Time // when MendClock last did

	state       *state.State
	tails       tails
	pipeline    pipeline
	checkpoints checkpointer
	courtesy    courtesy
	images      imager
	following   following
	notes       notes
	reads       Yielder // of all who read chunks
}

// State returns the state, which includes what is not yet durable. Change it only through the Tx.
func (tx *Tx) State() *state.State { return tx.state }

// Closed reports whether StopWriting has been called.
func (tx *Tx) Closed() bool { return tx.closed }

// Err returns the failure that stopped writes, if there has been one.
func (tx *Tx) Err() error { return tx.err }

// Unlock releases the lock, and then logs the notes that were made under it.
func (tx *Tx) Unlock() {
	tx.checkpoints.admission.endHold()
	db, notes := tx.db, tx.notes.take()
	db.mu.Unlock()
	notes.log(db.logger)
}

// Unlocked lets go of the lock while f runs.
func (tx *Tx) Unlocked(f func()) {
	tx.Unlock()
	f()
	tx.db.Lock()
}

// Go starts a goroutine that Close waits for. The DB must not be closed yet.
func (tx *Tx) Go(f func()) { tx.db.users.Go(f) }

// CheckReadable says why a call cannot go on, if it cannot.
func (tx *Tx) CheckReadable(ctx context.Context) error {
	switch {
	case tx.closed:
		return ErrClosed
	case ctx == nil:
		return fault.New(fault.ErrInvalid, "the context is nil")
	}
	return ctx.Err()
}

// checkWritable says why nothing can be written, if so.
func (tx *Tx) checkWritable(ctx context.Context) error {
	if err := tx.CheckReadable(ctx); err != nil {
		return err
	}
	return tx.err
}

// Write applies an entry to the state, and adds it to the open frame. After a failure it
// does nothing, and Commit reports the failure. The caller may reuse the entry.
func (tx *Tx) Write(entry state.Entry) {
	if tx.err != nil {
		return
	}
	if tx.pipeline.openIsEmpty() {
		tx.checkpoints.watchForQuiet(tx)
	}
	if stream, isAdded := tx.state.StreamAddedBy(entry); isAdded {
		tx.pipeline.open.streams = append(tx.pipeline.open.streams, stream)
	}
	tx.checkpoints.count(tx.pipeline.add(entry))
	if err := tx.apply(entry); err != nil {
		tx.fail(err)
	}
}

// WriteVolatile applies an entry and does not store it. It is for subscriptions that are not durable.
func (tx *Tx) WriteVolatile(entry state.Entry) {
	if err := tx.state.Apply(entry); err != nil {
		tx.fail(err)
	}
}

// AbandonStream frees the chunks of a reserved stream that will not be committed. It needs
// no entry, since Open sweeps away every chunk that the state does not refer to.
func (tx *Tx) AbandonStream(stream uint64) { tx.state.Abandon(stream) }

// apply is the one path by which a stored entry takes effect. Recovery takes it too,
// so a replay cannot differ from what happened the first time.
func (tx *Tx) apply(entry state.Entry) error {
	if err := tx.state.Apply(entry); err != nil {
		return err
	}
	if add, ok := entry.(*state.Append); ok {
		l := tx.state.Ledger(add.Ledger)
		if err := tx.tails.extend(tx, l, add); err != nil {
			return err
		}
		if l.Scheduled {
			tx.checkpoints.inboxes.count(add)
		}
		tx.checkpoints.countMessages(len(add.Bodies))
		// The checkpoint stores the bodies as chunks, so its copy of the entry goes without them.
		add.Bodies = nil
	}
	tx.checkpoints.record(entry)
	return nil
}

// fail stops all writing for good. After a failed write or sync nobody can know
// what the disk holds, and a second sync may report a success that is false.
func (tx *Tx) fail(cause error) {
	if tx.err != nil {
		return
	}
	dir := tx.db.Dir().Path
	tx.err = fmt.Errorf("brock: %s takes no more writes until it is reopened: %w", dir, diagnose.MarkDiskFull(cause))
	tx.Note(slog.LevelError, "brock: stopped accepting writes", "dir", dir, "error", cause)
	tx.pipeline.refuseOpen(tx)
	tx.checkpoints.wakeWaiters(tx)
	tx.observer.Failed(tx)
}
