package commit

import (
	"context"
	"errors"
	"time"

	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/journal"
	"github.com/brock/brock/internal/state"
	"github.com/brock/brock/internal/timing"
)

const (
	// lingerFor is how long entries that nobody waits for may wait to share a sync.
	lingerFor = 5 * time.Millisecond
	// noSyncEvery leaves a sync time to finish within the second that NoSync promises.
	noSyncEvery = 500 * time.Millisecond
	// quickSync is the longest sync that a lone caller is left to do itself.
	quickSync = 2 * time.Millisecond

	// maxReusedFrame is the size of the largest buffer that is kept for reuse. Large writes fill a frame to a little over its allowance.
	maxReusedFrame = 2 * frameAllowance
)

// The pipeline moves frames to the journal, one at a time and in order.
type pipeline struct {
	noSync bool
	bypass bypassRule

	open     *frame // takes new entries
	writing  *frame // is on its way to the journal, or nil if the journal is free
	reusable []byte // the buffer of the last frame that got there

	kick      chan struct{} // has flushLoop look for work
	linger    *Alarm        // hurries the open frame
	syncLater *Alarm        // sets syncDue
	syncDue   bool          // the next flush syncs even under NoSync

	// loneAndQuick says that the last sync was short and served one caller.
	loneAndQuick bool
	latency      timing.Histogram
	yielder      Yielder // of callers under NoSync, who may never have to wait
}

func newPipeline(db *DB, opts Options) pipeline {
	return pipeline{
		noSync:    opts.NoSync,
		bypass:    newBypassRule(opts.Hooks),
		open:      newFrame(nil),
		kick:      make(chan struct{}, 1),
		linger:    db.NewAlarm((*Tx).Hurry),
		syncLater: db.NewAlarm(func(tx *Tx) { tx.pipeline.syncSoon() }),
	}
}

// Hurry has the open frame written as soon as the journal is free. It does not wait.
func (tx *Tx) Hurry() { tx.pipeline.hurry() }

// Linger has the open frame written within a few milliseconds. It does not wait.
// Entries that are followed by neither this, Hurry nor Commit wait for someone else's commit.
func (tx *Tx) Linger() { tx.pipeline.linger.After(tx, lingerFor) }

// Latency returns how long each frame since Open took to write and sync.
func (tx *Tx) Latency() timing.Histogram { return tx.pipeline.latency }

// Commit releases the lock, and waits until every entry written so far is durable.
func (tx *Tx) Commit(ctx context.Context) error {
	// The next flush may wait for this caller to wake. A logger that publishes would wait
	// for that flush in turn, so the notes are logged only when the caller is done waiting.
	defer tx.notes.take().log(tx.db.logger)

	f := tx.pipeline.submit(ctx, tx)
	if f == nil {
		tx.Unlock()
		return nil
	}
	if f.finished {
		tx.Unlock()
		return f.err
	}
	f.callers++
	f.asleep.Add(1)
	defer f.asleep.Done()
	done := f.done.next(tx)
	tx.Unlock()
	select {
	case <-done:
		return f.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Sync lets go of the lock until every entry written so far is durable. The caller learns of a failure from Err.
func (tx *Tx) Sync() {
	_ = tx.Commit(context.Background())
	tx.db.Lock()
}

func (p *pipeline) openIsEmpty() bool { return p.open.empty() }

// add encodes an entry into the open frame, and returns its size.
func (p *pipeline) add(entry state.Entry) int { return p.open.entries.Add(entry) }

// dropBuffers gives back the memory that a burst of large writes has left.
func (p *pipeline) dropBuffers() {
	p.reusable = nil
	if p.open.empty() {
		p.open.entries = newFrame(nil).entries
	}
}

// refuseOpen fails all who wait for the open frame, now or later. It is never written or replaced.
func (p *pipeline) refuseOpen(tx *Tx) { p.open.finish(tx, tx.Err()) }

// wake has flushLoop look whether a flush is due.
func (p *pipeline) wake() { Nudge(p.kick) }

func (p *pipeline) hurry() {
	if !p.open.empty() && !p.open.urgent {
		p.open.urgent = true
		p.wake()
	}
}

func (p *pipeline) syncSoon() {
	p.syncDue = true
	p.wake()
}

// submit gets the entries written so far on their way, and returns the frame
// that holds the last of them, or nil if all are durable. It may let go of the lock.
func (p *pipeline) submit(ctx context.Context, tx *Tx) *frame {
	f := p.open
	f.awaited = !f.empty()
	switch {
	case tx.Err() != nil:
		// The open frame has been refused, and carries the error.
	case f.empty():
		// The caller wrote nothing, but it may have seen what is being written.
		return p.writing
	case p.callerFlushes(ctx):
		p.flush(tx)
		if p.flushDue(tx) {
			p.wake()
		}
		if p.noSync {
			tx.YieldIfDue(&p.yielder, 1)
		}
	default:
		p.hurry()
	}
	return f
}

// callerFlushes reports whether a caller should write the open frame itself. Handing a
// frame to flushLoop and back costs a good part of a fast write, and gains only a shared sync.
func (p *pipeline) callerFlushes(ctx context.Context) bool {
	if p.writing != nil {
		return false
	}
	if p.noSync {
		return true
	}
	// A caller that is inside a sync could not heed its deadline.
	_, hasDeadline := ctx.Deadline()
	return p.loneAndQuick && !p.open.urgent && !hasDeadline
}

// flushLoop is the goroutine that writes the frames which callers do not write themselves.
func flushLoop(db *DB, kick <-chan struct{}) {
	for {
		select {
		case <-kick:
		case <-db.Closing():
			return
		}
		tx := db.Lock()
		tx.pipeline.flushWhileDue(tx)
		tx.Unlock()
	}
}

func (p *pipeline) flushWhileDue(tx *Tx) {
	for p.flushDue(tx) {
		f := p.open
		p.flush(tx)
		if f.callers > 1 && !p.noSync {
			// Busy callers come straight back. Letting them run first puts them all in
			// the next sync. Otherwise they split into two halves that take turns.
			tx.Unlocked(f.asleep.Wait)
		}
	}
}

func (p *pipeline) flushDue(tx *Tx) bool {
	if p.writing != nil || tx.Err() != nil {
		return false
	}
	return p.open.urgent || p.syncDue || tx.checkpoints.due()
}

// flush closes the open frame and writes it, letting go of the lock meanwhile.
func (p *pipeline) flush(tx *Tx) {
	f := p.open
	sync := p.syncDue || !p.noSync
	p.syncDue = false
	p.writing = f
	p.open = newFrame(p.reusable)
	p.reusable = nil
	tx.tails.closeFrame()
	tx.images.frameClosed(tx, f)
	tx.checkpoints.frameClosed(tx)
	follower, position := tx.following.frameClosed(f), tx.images.position

	// The open frame is empty, so the state is exactly that after f. This is the only
	// moment at which a checkpoint can be cut so that replay may start at a frame's edge.
	var cp *checkpoint
	bypass := p.bypass.decide(tx, f)
	if bypass || tx.checkpoints.due() {
		cp = tx.checkpoints.begin(tx)
	}

	db := tx.db
	tx.Unlock()
	took, bypassed, err := commitFrame(db, f, sync, cp, bypass)
	if follower != nil && err == nil {
		follower.Follow(position, f.entries.Bytes()[journal.HeaderSize:], f.streams)
	}
	db.Lock()

	p.writing = nil
	p.loneAndQuick = took < quickSync && f.callers <= 1 && p.open.callers == 0
	if !f.empty() {
		p.latency.Add(took)
	}
	if f.awaited {
		tx.courtesy.noteCommit(tx, took, f.entries.Len())
	}
	if err != nil {
		tx.fail(err)
		f.finish(tx, tx.Err())
		return
	}
	p.complete(tx, f)

	switch {
	case bypassed:
		cp.noteStored(tx)
	case cp != nil:
		// The store gets the checkpoint only now that the journal has synced all that is in it.
		db.writer.enqueue(cp)
	}
}

// complete tells readers and writers of a frame that the journal has taken.
func (p *pipeline) complete(tx *Tx, f *frame) {
	// The messages become visible before their publishers wake, so that a publisher can read its own.
	tx.tails.reveal(tx)
	f.finish(tx, nil)
	tx.observer.Committed(tx)

	if tx.db.files.journal.Unsynced() {
		p.syncLater.After(tx, noSyncEvery)
	}
	if buf := f.entries.Bytes(); cap(buf) <= maxReusedFrame {
		p.reusable = buf
	}
}

// commitFrame does the I/O of a flush, and returns how long it took. Only one flush is under way, so it has the journal to itself.
func commitFrame(db *DB, f *frame, sync bool, cp *checkpoint, mayBypass bool) (took time.Duration, bypassed bool, err error) {
	place := db.files.place
	start := place.now()
	usesPaths := cp != nil || db.Dir().Lacks(f.features)
	if err := place.checkBefore(start, usesPaths); err != nil {
		return place.now() - start, false, err
	}

	// The label comes first, so that no crash leaves a frame whose features it does not list.
	if len(f.features) > 0 {
		err = db.Dir().UseFeatures(f.features...)
	}
	if err == nil && mayBypass {
		bypassed, err = bypassJournal(db, cp)
	}
	if err == nil && !bypassed {
		err = writeFrame(&db.files, f, sync, cp)
	}
	end := place.now()
	return end - start, bypassed, place.checkAfter(end, err)
}

func writeFrame(files *files, f *frame, sync bool, cp *checkpoint) error {
	if !f.empty() {
		err := files.journal.Append(f.entries.Bytes())
		if errors.Is(err, fault.ErrDiskFull) && files.dir.Space.DropBallast() {
			err = files.journal.Append(f.entries.Bytes())
		}
		if err != nil {
			return err
		}
	}
	if cp != nil {
		return cp.rotate(files.journal)
	}
	if sync {
		return files.journal.Sync()
	}
	return nil
}

// stop lets go of the lock until nobody is in the journal. After a failure, a caller may still be.
func (p *pipeline) stop(tx *Tx) {
	for p.writing != nil {
		tx.Await(context.Background(), &p.writing.done)
	}
	p.linger.Stop(tx)
	p.syncLater.Stop(tx)
}
