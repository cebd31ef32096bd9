package commit

import (
	"context"
	"errors"
	"slices"

	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/format"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
	"github.com/brock/brock/internal/store"
)

// An Image is the store exactly as it was after one frame. No chunk is deleted until it is closed.
type Image struct {
	// State is a copy, which needs no lock.
	State *state.State
	// Position is the number of that frame.
	Position uint64
	// Features has at least those that the store had used by then.
	Features []format.Feature

	db         *DB
	fromMemory bool // take a snapshot under the lock, however large the state is

	// These are set when the image is taken. The state is held's pieces, if there is a hold, and then pieces.
	taken  bool
	tails  *tailsCopy
	held   *store.HeldState
	pieces []state.Piece
}

// The imager takes each Image at the edge of a frame, since only there does a position name the state.
type imager struct {
	position uint64   // the last frame that has closed
	waiting  []*Image // for the open frame to close
}

// frameClosed follows the closing of f, while the open frame is still empty.
func (r *imager) frameClosed(tx *Tx, f *frame) {
	if !f.empty() { // an empty frame is not written, and gets no number in the journal
		r.position++
	}
	for _, image := range r.waiting {
		image.take(tx)
	}
	r.waiting = nil
}

// Image returns the store with all that has been written so far, once that is durable.
func (db *DB) Image(ctx context.Context) (*Image, error) {
	if db.ReadOnly() {
		return db.newImage(ctx, true) // only memory has what was replayed from the journal
	}
	image, err := db.newImage(ctx, false)
	if errors.Is(err, fault.ErrCorrupt) {
		// The stored state is damaged and the live one is not. This is when a backup is needed most.
		return db.newImage(ctx, true)
	}
	return image, err
}

func (db *DB) newImage(ctx context.Context, fromMemory bool) (*Image, error) {
	image := &Image{db: db, fromMemory: fromMemory}
	underLock := db.Update
	if db.ReadOnly() {
		underLock = db.View
	}
	err := underLock(ctx, func(tx *Tx) error {
		if tx.pipeline.openIsEmpty() {
			image.take(tx)
		} else {
			tx.images.waiting = append(tx.images.waiting, image)
		}
		return nil
	})
	if err == nil {
		err = image.load(ctx)
	}
	if err != nil {
		image.Close()
		return nil, err
	}
	image.Features = db.Dir().Label().Features
	return image, nil
}

// take notes where everything is. The open frame must be empty.
func (im *Image) take(tx *Tx) {
	c := &tx.checkpoints
	c.pin()
	im.taken = true
	im.Position = tx.images.position
	im.tails = tx.tails.beginCopy()
	if im.fromMemory || c.changes.isSmall() || c.changes.takesSnapshot() {
		im.pieces = []state.Piece{tx.State().Snapshot()}
		return
	}

	// A large state is put together later, as a fold does it, with the pieces that the store does not have yet.
	held := im.db.files.store.HoldState()
	im.held = &held
	if held.Checkpoint() < c.lastCut.number {
		im.pieces = append(im.pieces, c.lastCut.piece)
	}
	im.pieces = append(im.pieces, c.changes.soFar())
}

// load builds the state, and lets go of what it was built from.
func (im *Image) load(ctx context.Context) error {
	tx := im.db.Lock()
	tx.tails.finishCopy(tx, im.tails)
	tx.Unlock()

	im.State = state.New()
	if !im.pieces[0].Snapshot {
		var err error
		tx := im.db.Lock()
		ran := tx.withFiles(func(*files) { err = loadHeld(ctx, im.db, *im.held, im.State) })
		tx.Unlock()
		if !ran {
			return ErrClosed
		}
		if err != nil {
			return err
		}
	}
	im.releaseHold()
	var yielder Yielder
	for _, piece := range im.pieces {
		if err := loadYielding(im.State, piece, &yielder); err != nil {
			return fault.New(fault.ErrCorrupt, "the record of topics and cursors: %w", err)
		}
	}
	im.pieces = nil
	return nil
}

func (im *Image) releaseHold() {
	if im.held != nil {
		im.held.Release()
		im.held = nil
	}
}

// Chunk returns the chunk of a stream that covers seq. Its errors are those of [Tx.ReadChunk].
func (im *Image) Chunk(stream, seq uint64) (record.Chunk, error) {
	if chunk := findChunk(im.tails.chunks[stream], seq); chunk != nil {
		return *chunk, nil
	}
	tx := im.db.Lock()
	defer tx.Unlock()
	return tx.ReadChunk(stream, seq)
}

// Close lets checkpoints delete freed chunks again. Call it once.
func (im *Image) Close() {
	tx := im.db.Lock()
	defer tx.Unlock()
	if !im.taken {
		tx.images.waiting = slices.DeleteFunc(tx.images.waiting, func(other *Image) bool { return other == im })
		return
	}
	im.releaseHold()
	tx.tails.endCopy(im.tails)
	tx.checkpoints.unpin(tx)
}
