package commit

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/inject"
	"github.com/brock/brock/internal/journal"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
	"github.com/brock/brock/internal/store"
)

const (
	// defaultCheckpointAt is how many pending bytes start a checkpoint.
	defaultCheckpointAt = 4 << 20
	// tailOverhead is what each tail counts as among the pending bytes. It bounds the memory of many short tails.
	tailOverhead = 128
	// quietAfter is how long nothing is written before what is pending gets a checkpoint anyway.
	quietAfter = 5 * time.Second
)

// A checkpoint is the effect of some frames, on its way to the store.
type checkpoint struct {
	store.Checkpoint
	garbage []record.Extent // chunks that only earlier checkpoints refer to
	last    bool            // no frame will follow it
}

// The checkpointer decides when to make a checkpoint, and cuts it. One is under way at a time.
type checkpointer struct {
	threshold int
	pending   int // bytes written since the last cut
	inboxes   inboxTally
	wanted    bool // one is due whatever is pending
	admission admission
	changes   changeTracker
	folder    folder
	lastCut   cutPiece

	begun, stored uint64 // checkpoints since Open
	starved       error  // why the one under way is waiting for disk space
	progress      Signal // one began, starved or ended, a fold ended, an Image closed, or writing stopped
	pins          int    // open Images, which read chunks that may have been freed since

	// These serve a scrub.
	lastUnpinned uint64  // the last checkpoint, as begun counts them, that has left no garbage
	awaitsImages bool    // a scrub is waiting for another
	toWipe       [2]bool // for each segment of the journal

	quiet   *Alarm
	written bool // something has been, since quiet last rang
}

// A cutPiece is a checkpoint's piece of the state. The piece is kept only until the store has it, for an Image that is taken meanwhile.
type cutPiece struct {
	number uint64 // of the checkpoint, as the store counts them
	piece  state.Piece
}

func newCheckpointer(db *DB, hooks inject.Hooks) checkpointer {
	return checkpointer{
		threshold: cmp.Or(hooks.CheckpointAt, defaultCheckpointAt),
		admission: admission{watch: db.NewAlarm(func(tx *Tx) { tx.checkpoints.admission.warnOfLongWait(tx) })},
		changes:   changeTracker{alwaysFold: hooks.AlwaysFold},
		quiet:     db.NewAlarm(func(tx *Tx) { tx.checkpoints.checkQuiet(tx) }),
	}
}

// Checkpoint lets go of the lock until all that has been written is in the store.
func (tx *Tx) Checkpoint(ctx context.Context) error {
	c := &tx.checkpoints
	c.request(tx)
	// One that is under way was cut earlier, so it takes the next.
	target := c.begun + 1
	for c.stored < target {
		if err := cmp.Or(tx.Err(), c.starved, ctx.Err()); err != nil {
			return err
		}
		tx.AwaitCheckpoint(ctx)
	}
	return nil
}

// AwaitCheckpoint lets go of the lock until Admit may have a different answer, or ctx ends.
func (tx *Tx) AwaitCheckpoint(ctx context.Context) { tx.Await(ctx, &tx.checkpoints.progress) }

// DeleteGarbage lets go of the lock until the chunks that have been freed are deleted from the store.
func (tx *Tx) DeleteGarbage(ctx context.Context) error {
	if tx.State().HasGarbage() || len(tx.following.heldBack) > 0 || tx.checkpoints.underWay() {
		return tx.Checkpoint(ctx)
	}
	return nil
}

func (c *checkpointer) count(bytes int) {
	c.pending += bytes
	c.written = true
	c.admission.count(bytes)
}

func (c *checkpointer) countMessages(messages int) { c.count(record.Overhead * messages) }

// countTail is for a ledger's first messages since the last cut.
func (c *checkpointer) countTail() { c.count(tailOverhead) }

func (c *checkpointer) record(entry state.Entry) { c.changes.add(entry) }

func (c *checkpointer) underWay() bool    { return c.begun != c.stored }
func (c *checkpointer) starvation() error { return c.starved }

// due is never true while one is under way. A cut moves the journal to its other
// segment, which is free to overwrite only once the checkpoint before it is stored.
func (c *checkpointer) due() bool {
	return !c.underWay() && (c.wanted || c.hasEnough() || c.changes.outgrowsSnapshot())
}

func (c *checkpointer) request(tx *Tx) {
	c.wanted = true
	tx.pipeline.wake()
}

func (c *checkpointer) wakeWaiters(tx *Tx) {
	c.progress.Broadcast(tx)
	c.admission.wake(tx)
}

// pin keeps every chunk in the store until unpin.
func (c *checkpointer) pin() { c.pins++ }

func (c *checkpointer) unpin(tx *Tx) {
	c.pins--
	c.progress.Broadcast(tx)
}

// keepsGarbage reports whether a checkpoint would leave some freed chunks, for an Image or for the Follower.
func (c *checkpointer) keepsGarbage(tx *Tx) bool { return c.pins > 0 || tx.following.holdsGarbage() }

func (c *checkpointer) watchForQuiet(tx *Tx) { c.quiet.After(tx, quietAfter) }

// checkQuiet gives back memory, and asks for a checkpoint of what is pending, if nothing has been written since it last looked.
func (c *checkpointer) checkQuiet(tx *Tx) {
	if c.written {
		c.written = false
		c.watchForQuiet(tx)
		return
	}
	if c.pending > 0 {
		c.request(tx)
	}
	tx.pipeline.dropBuffers()
	tx.observer.Quiet(tx)
}

// frameClosed follows the closing of a frame, and comes before any cut.
func (c *checkpointer) frameClosed(tx *Tx) {
	c.admission.frameClosed(tx)
	c.changes.noteResize(tx.State())
}

// cut is begin for Open, when nobody waits for the lock. It also gathers the chunks.
func (c *checkpointer) cut(tx *Tx) *checkpoint {
	cp := c.begin(tx)
	cp.Chunks = chunksToStore(tx.tails.taken(tx), cp.garbage)
	return cp
}

// begin takes all that is not yet in a checkpoint. The open frame must be empty.
// It leaves the chunks for save to gather, since there may be very many tails.
func (c *checkpointer) begin(tx *Tx) *checkpoint {
	cp := &checkpoint{last: tx.Closed()}
	if c.pins == 0 {
		cp.garbage = tx.following.exchangeGarbage(tx.State().TakeGarbage())
	}
	if !c.keepsGarbage(tx) {
		c.lastUnpinned = c.begun + 1
	}
	tx.tails.cut()
	cp.State = c.changes.take(tx.State())
	c.lastCut = cutPiece{number: c.lastCut.number + 1, piece: cp.State}

	c.pending = 0
	c.inboxes.pending = 0
	c.admission.renew()
	c.wanted = false
	c.begun++
	c.wakeWaiters(tx)
	return cp
}

// rotate syncs the frames that cp covers, and notes in cp where the next one will go.
func (cp *checkpoint) rotate(j *journal.Journal) error {
	mark, err := j.Rotate()
	cp.Journal = mark
	// The last checkpoint names only a position, and no place in the journal. That tells Open that the store was closed.
	if cp.last {
		cp.Journal = journal.Closed(mark.Position)
	}
	return err
}

// gatherChunks finds the chunks that the cut took. It reports false if writing has stopped since then.
func (cp *checkpoint) gatherChunks(db *DB) bool {
	tx := db.Lock()
	taken := tx.tails.taken(tx)
	failed := tx.Err() != nil
	tx.Unlock()
	cp.Chunks = chunksToStore(taken, cp.garbage)
	return !failed
}

// save puts a checkpoint in the store. It runs on the store's goroutine.
func (cp *checkpoint) save(db *DB) {
	if !cp.gatherChunks(db) {
		return
	}
	err := db.files.store.Commit(&cp.Checkpoint)
	for errors.Is(err, fault.ErrDiskFull) {
		if !awaitSpace(db, err) {
			return // nothing is lost, as the journal has it all
		}
		err = db.files.store.Commit(&cp.Checkpoint)
	}
	// Garbage goes only after the commit. A crash before that falls back to the
	// checkpoint before, which still refers to these chunks.
	if err == nil {
		err = db.files.store.DeleteSoon(cp.garbage)
	}
	if err == nil {
		err = cp.wipeIfDue(db)
	}

	tx := db.Lock()
	defer tx.Unlock()
	if err != nil {
		tx.fail(err)
		return
	}
	cp.noteStored(tx)
}

// noteStored may let go of the lock. All the checkpoint's messages must be visible, since their tails go.
func (cp *checkpoint) noteStored(tx *Tx) {
	tx.checkpoints.finish(tx)
	tx.checkpoints.folder.startIfDue(tx, cp)
	tx.pipeline.wake() // the next one may be due already
}

// finish follows the storing of the checkpoint under way. It may let go of the lock.
func (c *checkpointer) finish(tx *Tx) {
	tx.tails.dropTaken(tx)
	c.lastCut.piece = state.Piece{}
	c.stored++
	c.starved = nil
	c.wakeWaiters(tx)
}

// awaitSpace waits until it is time to try the disk again, and reports false if the DB closes first.
func awaitSpace(db *DB, cause error) bool {
	tx := db.Lock()
	tx.checkpoints.starve(tx, cause)
	tx.Unlock()
	select {
	case <-time.After(SpaceRetry):
		return true
	case <-db.Closing():
		return false
	}
}

// starve has those who wait for the checkpoint give up with the cause, since it may never end.
func (c *checkpointer) starve(tx *Tx, cause error) {
	if c.starved == nil {
		tx.Note(slog.LevelWarn, "brock: a checkpoint is waiting for disk space", "error", cause)
	}
	c.starved = cause
	c.wakeWaiters(tx)
}

// nextProgress returns a channel that is closed when starvation may have a different answer.
func (c *checkpointer) nextProgress(tx *Tx) <-chan struct{} { return c.progress.next(tx) }

func (c *checkpointer) stop(tx *Tx) {
	c.quiet.Stop(tx)
	c.admission.watch.Stop(tx)
}
