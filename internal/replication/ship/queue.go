package ship

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/replication/objects"
)

const (
	// maxStreams bounds the streams that the store keeps for a target which cannot take them fast enough.
	maxStreams = 4096
	// A batch that outgrows smallBatch gets all its room at once, since publishers wait while it is copied.
	smallBatch = 128 << 10
)

var errTooManyStreams = errors.New("too many results of compactions and sorts are waiting for the target")

// A batch is the body of a segment.
type batch struct {
	body  []byte
	began time.Time
	last  uint64 // the position of its last frame
}

// batches holds spare ones. Those of an idle store are collected.
var batches = sync.Pool{New: func() any { return new(batch) }}

// A waitingStream is one that the store is keeping until it has been uploaded.
type waitingStream struct {
	record.Extent
	position uint64 // of the frame that names it
}

// A wholeSnapshot is one whose manifest is stored.
type wholeSnapshot struct {
	objects.SnapshotID
	position uint64
}

// A queue is what a generation has yet to upload, or to tell of in a segment.
type queue struct {
	limit      int64
	forChain   chan struct{} // nudged when a segment may have become due
	forStreams chan struct{}
	overflow   chan error

	mu       sync.Mutex
	closed   bool
	batches  []*batch
	bytes    int64
	streams  []waitingStream // the first may be on its way
	taken    uint64          // the last frame that has been taken
	first    wholeSnapshot   // zero until there is one
	snapshot wholeSnapshot   // the newest
}

func newQueue(limit int64) *queue {
	return &queue{limit: limit, forChain: make(chan struct{}, 1), forStreams: make(chan struct{}, 1), overflow: make(chan error, 1)}
}

// add copies a frame in. It reports false if the queue takes no more.
func (q *queue) add(frame objects.Frame, streams []record.Extent) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.closed:
		return false
	case q.bytes > q.limit:
		return q.refuse(fmt.Errorf("more than %d bytes of commits are waiting for the target", q.limit))
	case len(q.streams) > maxStreams:
		return q.refuse(errTooManyStreams)
	}
	if len(q.batches) == 0 || len(q.batches[len(q.batches)-1].body) >= objectSize {
		next := batches.Get().(*batch)
		next.body, next.began = next.body[:0], time.Now()
		q.batches = append(q.batches, next)
		commit.Nudge(q.forChain)
	}
	b := q.batches[len(q.batches)-1]
	before := len(b.body)
	if before >= smallBatch {
		b.body = slices.Grow(b.body, objectSize+smallBatch-before)
	}
	b.body, b.last = frame.AppendTo(b.body), frame.Position
	q.bytes += int64(len(b.body) - before)
	if q.hasEnough() {
		commit.Nudge(q.forChain)
	}
	for _, x := range streams {
		q.streams = append(q.streams, waitingStream{x, frame.Position})
		commit.Nudge(q.forStreams)
	}
	return true
}

// refuse closes the queue for good, since a frame is now missing from it.
func (q *queue) refuse(cause error) bool {
	q.closed = true
	q.overflow <- cause
	return false
}

// hasEnough reports whether a segment should go without waiting for more.
func (q *queue) hasEnough() bool { return q.bytes >= min(objectSize, q.limit/4) }

func (q *queue) awaitOverflow(ctx context.Context) error {
	select {
	case cause := <-q.overflow:
		return cause
	case <-ctx.Done():
		return ctx.Err()
	}
}

// close returns the streams that are still waiting.
func (q *queue) close() (streams []record.Extent) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	for _, waiting := range q.streams {
		streams = append(streams, waiting.Extent)
	}
	return streams
}

// A standing is what the next segment could say of the replica.
type standing struct {
	snapshot     objects.SnapshotID
	position     uint64 // the newest that has been uploaded
	restorable   uint64
	isRestorable bool
}

func (q *queue) standing() standing {
	s := standing{snapshot: q.snapshot.SnapshotID, position: max(q.taken, q.snapshot.position)}
	s.restorable = s.position
	if len(q.streams) > 0 {
		s.restorable = min(s.restorable, q.streams[0].position-1)
	}
	s.isRestorable = q.first.Segment != 0 && s.restorable >= q.first.position
	if !s.isRestorable {
		s.restorable = 0
	}
	return s
}

// due returns when the next segment should go, given what the last one said and the highest position
// that anyone has waited for. It reports false if there is nothing to say.
func (q *queue) due(said standing, interval time.Duration, awaited uint64) (at time.Time, isDue bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	hasNews := q.standing() != said
	if len(q.batches) == 0 {
		return time.Time{}, hasNews
	}
	framesAreAwaited := awaited > said.position
	newsIsAwaited := !said.isRestorable || awaited > said.restorable
	if framesAreAwaited || hasNews && newsIsAwaited || q.hasEnough() {
		return time.Time{}, true
	}
	return q.batches[0].began.Add(interval), true
}

// take returns the next batch, which may be empty, and the standing once that is uploaded.
func (q *queue) take() (*batch, standing) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.batches) == 0 {
		return new(batch), q.standing()
	}
	b := q.batches[0]
	q.batches[0], q.batches = nil, q.batches[1:]
	q.bytes -= int64(len(b.body))
	q.taken = b.last
	return b, q.standing()
}

// nextStream waits for a stream to upload.
func (q *queue) nextStream(ctx context.Context) (waitingStream, error) {
	for {
		q.mu.Lock()
		waiting := q.streams
		q.mu.Unlock()
		if len(waiting) > 0 {
			return waiting[0], nil
		}
		select {
		case <-q.forStreams:
		case <-ctx.Done():
			return waitingStream{}, ctx.Err()
		}
	}
}

// finishStream follows the upload of the stream that nextStream gave.
func (q *queue) finishStream() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.streams = q.streams[1:]
	commit.Nudge(q.forChain)
}

func (q *queue) finishSnapshot(s wholeSnapshot) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.first.Segment == 0 {
		q.first = s
	}
	q.snapshot = s
	commit.Nudge(q.forChain)
}
