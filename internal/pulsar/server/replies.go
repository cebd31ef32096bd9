package server

import (
	"context"
	"sync"

	"github.com/brock/brock/internal/engine/commit"
)

const (
	// mostReplies and mostReplyBytes are how much may wait to be written before the connection's next request is read.
	mostReplies    = 4096
	mostReplyBytes = 1 << 20
)

// A reply is a frame that may go out once its receipt is ready. That may be nil.
type reply struct {
	frame []byte
	after *commit.Receipt
}

// A replyQueue keeps a connection's replies in order, and lets its requests go on while earlier ones wait for a sync.
type replyQueue struct {
	added, emptied chan struct{} // each holds a token when that has happened

	mu      sync.Mutex // guards the rest
	waiting []reply
	bytes   int
}

func newReplyQueue() *replyQueue {
	return &replyQueue{added: make(chan struct{}, 1), emptied: make(chan struct{}, 1)}
}

// add never waits.
func (q *replyQueue) add(frame []byte) { q.addAfter(nil, frame) }

func (q *replyQueue) addAfter(durable *commit.Receipt, frame []byte) {
	q.mu.Lock()
	q.waiting = append(q.waiting, reply{frame, durable})
	q.bytes += len(frame)
	q.mu.Unlock()
	commit.Nudge(q.added)
}

// awaitRoom holds up a client that asks faster than it reads. It is for one goroutine.
func (q *replyQueue) awaitRoom(ctx context.Context) error {
	for {
		q.mu.Lock()
		isFull := len(q.waiting) >= mostReplies || q.bytes >= mostReplyBytes
		q.mu.Unlock()
		if !isFull {
			return nil
		}
		select {
		case <-q.emptied:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// writeTo goes on until ctx ends or something fails. A commit that fails gets no reply, since nobody knows whether it has been stored.
func (q *replyQueue) writeTo(ctx context.Context, l *link) error {
	for {
		select {
		case <-q.added:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		q.mu.Lock()
		replies := q.waiting
		q.waiting, q.bytes = nil, 0
		q.mu.Unlock()
		commit.Nudge(q.emptied)
		if err := writeReplies(ctx, l, replies); err != nil {
			return err
		}
	}
}

// writeReplies joins those that are ready together into one write.
func writeReplies(ctx context.Context, l *link, replies []reply) error {
	var ready []byte
	for _, r := range replies {
		if !r.after.IsReady() {
			if err := l.write(ready); err != nil {
				return err
			}
			ready = ready[:0]
		}
		if err := r.after.Wait(ctx); err != nil {
			return err
		}
		ready = append(ready, r.frame...)
	}
	return l.write(ready)
}
