package commit

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/record"
)

// A Follower is given every frame, so that it can keep a replica. Its methods are called without the lock, and must not wait.
type Follower interface {
	// Follow takes a frame that the journal has, before its writers wake. It must not keep the entries.
	//
	// streams are those that the entries name, and whose chunks are in no frame. They stay in the store until ReleaseStreams.
	Follow(position uint64, entries []byte, streams []record.Extent)
	// Status may also be called after the Follower has stopped.
	Status() ReplicaStatus
}

// ReplicaStatus is brock.ReplicaStats.
type ReplicaStatus struct {
	Target     string
	Lag        time.Duration
	LastUpload time.Time
	Err        error
}

// following is what a DB knows of its Follower.
type following struct {
	active Follower
	shown  Follower // in the stats: the active one, or the last if that has failed

	held     map[uint64]bool // the streams that it has yet to read
	heldBack []record.Extent // the garbage among those
}

var errFollowed = fault.New(fault.ErrBusy, "the Log is being replicated already")

// CheckFollowable says why Follow would fail, if it would.
func (tx *Tx) CheckFollowable() error {
	if tx.following.active != nil {
		return errFollowed
	}
	return tx.Err()
}

// Follow gives f the open frame, and all later ones.
func (tx *Tx) Follow(f Follower) error {
	if err := tx.CheckFollowable(); err != nil {
		return err
	}
	tx.following.active, tx.following.shown = f, f
	tx.following.held = map[uint64]bool{}
	return nil
}

// Unfollow releases all that the Follower holds. One that has failed stays in the stats. It may still get the frame that is being written.
func (tx *Tx) Unfollow(failed bool) {
	tx.following.active, tx.following.held = nil, nil
	if !failed {
		tx.following.shown = nil
	}
	tx.checkpoints.progress.Broadcast(tx)
}

// Follower returns the one to show in the stats, or nil.
func (tx *Tx) Follower() Follower { return tx.following.shown }

// ReleaseStreams lets streams that were given to the Follower be deleted, once they have been freed.
func (db *DB) ReleaseStreams(streams ...record.Extent) {
	if len(streams) == 0 {
		return
	}
	tx := db.Lock()
	defer tx.Unlock()
	for _, x := range streams {
		delete(tx.following.held, x.Stream)
	}
	tx.checkpoints.progress.Broadcast(tx)
}

// frameClosed comes before any cut. It returns who is to be given the frame, or nil.
func (w *following) frameClosed(f *frame) Follower {
	if w.active == nil || f.empty() {
		return nil
	}
	for _, x := range f.streams {
		w.held[x.Stream] = true
	}
	return w.active
}

// exchangeGarbage returns what may be deleted now, of the given garbage and of what it has held back. It holds back the rest.
func (w *following) exchangeGarbage(garbage []record.Extent) (free []record.Extent) {
	if len(w.held) == 0 && len(w.heldBack) == 0 {
		return garbage
	}
	all := slices.Concat(w.heldBack, garbage)
	w.heldBack = nil
	for _, x := range all {
		if w.held[x.Stream] {
			w.heldBack = append(w.heldBack, x)
		} else {
			free = append(free, x)
		}
	}
	return free
}

// holdsGarbage reports whether the next checkpoint is sure to leave some garbage for the Follower's sake.
func (w *following) holdsGarbage() bool {
	return slices.ContainsFunc(w.heldBack, func(x record.Extent) bool { return w.held[x.Stream] })
}

// Position returns the number of a frame by which all that has been written so far is committed, once it is.
func (db *DB) Position(ctx context.Context) (position uint64, err error) {
	err = db.Update(ctx, func(tx *Tx) error {
		position = tx.images.position
		if !tx.pipeline.openIsEmpty() {
			position++
		}
		return nil
	})
	return position, err
}

// SyncJournal returns once no power cut can take a frame that has been committed. Only under NoSync is there anything to do.
func (db *DB) SyncJournal(ctx context.Context) error {
	tx := db.Lock()
	defer tx.Unlock()
	if !tx.pipeline.noSync {
		return nil
	}
	if tx.Closed() {
		tx.Unlocked(func() { <-db.Closing() }) // Close syncs before that
		return tx.Err()
	}
	f := tx.pipeline.open
	tx.pipeline.syncSoon()
	for !f.finished && ctx.Err() == nil {
		tx.Await(ctx, &f.done)
	}
	return cmp.Or(ctx.Err(), f.err)
}

// Logger returns the Log's logger, or else the default one as it is now. It is for use without the lock.
func (db *DB) Logger() *slog.Logger { return cmp.Or(db.logger, slog.Default()) }
