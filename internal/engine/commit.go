package engine

// The commit pipeline.
//
// An operation takes the lock, decides its outcome from the state, and writes
// that outcome as entries: each is applied to the state and encoded into the
// open frame. The next operation therefore sees it, durable or not. The
// operation then waits for its frame.
//
// Meanwhile the previous frame is being written and synced without the lock.
// When that ends, the open frame takes its place, with whatever arrived in the
// meantime. Frames are whole or absent after a crash, and so is everything
// written in one hold of the lock.

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/journal"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
)

const (
	// lingerFor is how long entries that nobody waits for may wait for company.
	lingerFor = 5 * time.Millisecond
	// noSyncEvery leaves a sync time to finish within the second that NoSync promises.
	noSyncEvery = 500 * time.Millisecond
	quickSync   = 2 * time.Millisecond
	// maxSpare is the largest buffer that is kept for reuse.
	maxSpare = 4 << 20
)

type frame struct {
	record.Codec
	tails  []*tail // that it appends to
	urgent bool

	finished bool
	done     chan struct{}
	err      error // set before done is closed

	waiters sync.WaitGroup // callers that have not yet seen done
	crowd   int            // how many there were
}

func (f *frame) empty() bool { return len(f.Buf) == journal.HeaderSize }

func (f *frame) finish(err error) {
	f.finished, f.err = true, err
	close(f.done)
}

func (f *frame) result() error {
	if f == nil {
		return nil
	}
	return f.err
}

type pipeline struct {
	open    *frame
	writing *frame // nil when the journal is free
	spare   frame  // the buffers of the last frame written
	kick    chan struct{}
	syncDue bool // under NoSync
	// quick says that the last sync was short and served one caller. The next caller
	// then does its own, unless it has a deadline, which it could not heed meanwhile.
	quick   bool
	commits Latency

	linger, syncLater *alarm
}

func (e *Engine) initPipeline() {
	e.kick = make(chan struct{}, 1)
	e.linger = e.newAlarm(e.hurry)
	e.syncLater = e.newAlarm(func() {
		e.syncDue = true
		nudge(e.kick)
	})
	e.openFrame()
}

func (e *Engine) openFrame() {
	e.open = &frame{Codec: e.spare.Codec, tails: e.spare.tails, done: make(chan struct{})}
	e.open.Buf = append(e.open.Buf, make([]byte, journal.HeaderSize)...)
	e.spare = frame{}
}

// update runs f under the lock, and waits until what it wrote, and all that it
// saw, is durable. If f returns an error, it must have written nothing.
func (e *Engine) update(ctx context.Context, f func() error) error {
	e.mu.Lock()
	err := e.admit(ctx)
	if err == nil {
		err = f()
	}
	if err != nil {
		e.unlock()
		return err
	}
	return e.commit(ctx)
}

// admit says why nothing can be written, if so. It lets go of the lock while
// checkpoints are behind, which bounds the journal and the tails.
func (e *Engine) admit(ctx context.Context) error {
	for {
		if err := e.readable(ctx); err != nil {
			return err
		}
		if e.err != nil || e.pending < maxPending {
			return e.err
		}
		if e.starved != nil {
			return e.starved
		}
		e.await(ctx, &e.progress)
	}
}

// write applies an entry and adds it to the open frame.
func (e *Engine) write(entry state.Entry) {
	if e.err != nil {
		return
	}
	if e.open.empty() {
		e.idle.after(idleAfter)
	}
	before := len(e.open.Buf)
	state.Encode(&e.open.Codec, entry)
	e.pending += len(e.open.Buf) - before
	if err := e.apply(entry); err != nil {
		e.fail(err)
	}
}

// writeFor is write for an entry about a subscription, which may be one that stores nothing.
func (e *Engine) writeFor(sub *state.SubscriptionConfig, entry state.Entry) {
	if !sub.NonDurable {
		e.write(entry)
	} else if err := e.state.Apply(entry); err != nil {
		e.fail(err)
	}
}

// apply is the one path by which a journalled entry takes effect, live or in recovery.
func (e *Engine) apply(entry state.Entry) error {
	if err := e.state.Apply(entry); err != nil {
		return err
	}
	if add, ok := entry.(*state.Append); ok {
		if err := e.extendTail(add); err != nil {
			return err
		}
		add.Bodies = nil
	}
	e.noteChange(entry)
	return nil
}

// hurry has the open frame written as soon as the journal is free.
func (e *Engine) hurry() {
	if !e.open.empty() && !e.open.urgent {
		e.open.urgent = true
		nudge(e.kick)
	}
}

// commit releases the lock and waits until every entry written so far is durable.
func (e *Engine) commit(ctx context.Context) error {
	// The next frame may wait for this caller, so a logger that publishes has to come after it.
	defer e.log(e.takeNotes())
	f := e.open
	_, hasDeadline := ctx.Deadline()
	switch {
	case e.err != nil:
	case f.empty():
		f = e.writing
	case e.writing == nil && (e.opts.NoSync || e.quick && !f.urgent && !hasDeadline):
		// Handing over to the goroutine and back would cost a good part of the write.
		if e.flush(); e.flushDue() {
			nudge(e.kick)
		}
	default:
		e.hurry()
	}
	if f == nil || f.finished {
		e.unlock()
		return f.result()
	}
	f.crowd++
	f.waiters.Add(1)
	defer f.waiters.Done()
	e.unlock()
	select {
	case <-f.done:
		return f.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// sync is commit for a caller that goes on under the lock, and learns of a failure from its next step.
func (e *Engine) sync() {
	_ = e.commit(context.Background())
	e.mu.Lock()
}

func (e *Engine) commitLoop() error {
	for {
		select {
		case <-e.kick:
		case <-e.stopLoops:
			return nil
		}
		e.mu.Lock()
		for e.flushDue() {
			f := e.open
			if e.flush(); f.crowd > 1 && !e.opts.NoSync {
				// Busy callers come straight back. Letting them run first puts them
				// all in the next sync; otherwise they split into two halves that alternate.
				e.unlock()
				f.waiters.Wait()
				e.mu.Lock()
			}
		}
		e.unlock()
	}
}

func (e *Engine) flushDue() bool {
	return e.writing == nil && e.err == nil && (e.open.urgent || e.syncDue || e.checkpointDue())
}

// flush writes the open frame, letting go of the lock meanwhile.
func (e *Engine) flush() {
	f, durable := e.open, e.syncDue || !e.opts.NoSync
	e.writing, e.syncDue = f, false
	e.openFrame()
	for _, t := range f.tails {
		t.writing, t.inOpenFrame = t.log.Head, false
	}
	// This is the one moment at which the state is exactly that after a frame.
	var cp *checkpoint
	if e.checkpointDue() {
		cp = e.cut()
	}

	e.unlock()
	start := time.Since(e.opened)
	err := e.writeFrame(f, durable, cp)
	took := time.Since(e.opened) - start
	e.mu.Lock()
	e.quick = took < quickSync && f.crowd <= 1 && e.open.crowd == 0
	if !f.empty() {
		e.commits.add(took)
	}

	e.writing = nil
	if err != nil {
		e.fail(err)
		f.finish(e.err)
		return
	}
	for _, t := range f.tails {
		e.reveal(t)
	}
	f.finish(nil)
	e.room.broadcast()
	if e.journal.Unsynced() {
		e.syncLater.after(noSyncEvery)
	}
	if cp != nil {
		e.toStore <- cp // has room, as only one checkpoint is under way
	}
	if clear(f.tails); cap(f.Buf) <= maxSpare {
		e.spare.Buf, e.spare.tails = f.Buf[:0], f.tails[:0]
	}
}

// writeFrame runs without the lock.
func (e *Engine) writeFrame(f *frame, durable bool, cp *checkpoint) error {
	if !f.empty() {
		err := e.journal.Append(f.Buf)
		if errors.Is(err, fault.ErrDiskFull) && e.dir.Space.DropBallast() {
			err = e.journal.Append(f.Buf)
		}
		if err != nil {
			return err
		}
	}
	switch {
	case cp != nil:
		mark, err := e.journal.Rotate()
		if !cp.last {
			cp.Journal = mark
		}
		return err
	case durable:
		return e.journal.Sync()
	}
	return nil
}
