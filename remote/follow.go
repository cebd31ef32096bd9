package remote

import (
	"context"
	"fmt"
	"sync"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/wire"
)

// Follower is what [Client.Follow] returns. It is an alias, so that package streamx can name the same type.
type Follower = interface {
	// Sync waits until apply has had all that was published before the call. It returns
	// [brock.ErrClosed] after Close, and [brock.ErrNotFound] if the topic has been deleted, or has
	// changed during an outage in a way that the follower cannot catch up with.
	Sync(ctx context.Context) error
	// Close stops the follower, and waits for apply to return. It may be called again.
	Close() error
}

// Follow calls apply with every message of a topic, from the oldest and each partition in order, until the follower
// or the client is closed. Of a compacted topic, the oldest are the survivors and their tombstones. It stores nothing on the server, and goes
// on where it was after an outage. ctx bounds this call only, which does not wait for the follower to catch up.
//
// Apply is called from one goroutine, owns the record, and must not call Sync or either Close.
// If it panics, or the token is revoked, the follower stops and Sync returns the reason.
//
// A topic that Follow creates keeps every message. An existing one that is neither compacted nor does that is [brock.ErrInvalid].
func (c *Client) Follow(ctx context.Context, topic string, apply func(brock.Record)) (Follower, error) {
	if apply == nil {
		return nil, fault.New(fault.ErrInvalid, "Follow's function is nil")
	}
	f := &follower{client: c, apply: apply, ended: make(chan struct{}), moved: make(chan struct{}), place: &wire.Hello{Purpose: wire.Following, Topic: topic}}
	l, err := c.connect(ctx, f.place)
	if err != nil {
		return nil, err
	}
	f.place.StoreID, f.place.TopicID = l.welcome.StoreID, l.welcome.TopicID
	f.place.Passed = make([]uint64, len(l.welcome.Forgotten))
	life, stop := context.WithCancel(c.open)
	f.stop = stop
	if err := c.start(func() { f.run(life, l) }); err != nil {
		stop()
		return nil, l.hangUp(err)
	}
	return f, nil
}

type follower struct {
	client *Client
	apply  func(brock.Record)
	place  *wire.Hello // for the next link; the goroutine's alone
	stop   context.CancelFunc
	ended  chan struct{}
	err    error // why; it is set before ended is closed

	mu              sync.Mutex
	link            *link
	asked, answered uint64        // the numbers of the last syncs
	moved           chan struct{} // closed when answered changes
}

func (f *follower) run(life context.Context, l *link) {
	defer close(f.ended)
	defer f.stop()
	defer func() {
		if value := recover(); value != nil || f.err == nil {
			f.err = f.link.hangUp(fmt.Errorf("brock: the function that follows topic %s panicked or called runtime.Goexit: %v", f.place.Topic, value))
		}
		if life.Err() != nil {
			f.err = fault.New(fault.ErrClosed, "this follower of topic %s has been closed", f.place.Topic)
			return
		}
		f.client.dialer.opts.Logger.Error("brock: a follower has stopped", "topic", f.place.Topic, "error", f.err)
	}()
	f.err = f.keepUp(life, l)
}

// keepUp returns only with an error.
func (f *follower) keepUp(life context.Context, l *link) error {
	for {
		f.place.Forgotten = l.welcome.Forgotten
		f.mu.Lock()
		f.link = l
		l.Send(&wire.Sync{Number: f.asked})
		f.mu.Unlock()

		err := l.receiveAll(life, f.use)
		if life.Err() != nil || isFinal(err) {
			return err
		}
		f.client.dialer.noteOutage(err)
		if l, err = f.client.dialer.insist(life, f.place, l); err != nil {
			return err
		}
	}
}

func (f *follower) use(frame wire.Frame) error {
	switch frame := frame.(type) {
	case *wire.Records:
		return f.applyAll(frame)
	case *wire.Sync:
		f.mu.Lock()
		defer f.mu.Unlock()
		f.answered = frame.Number
		close(f.moved)
		f.moved = make(chan struct{})
		return nil
	}
	return wire.ErrMalformed
}

func (f *follower) applyAll(frame *wire.Records) error {
	if frame.Partition < 0 || frame.Partition >= len(f.place.Passed) {
		return wire.ErrMalformed
	}
	decoder := f.link.newDecoder()
	for i := range frame.Records {
		if err := context.Cause(f.link.Context()); err != nil {
			return err
		}
		// Each is decoded alone, since a table keeps a few of them for long.
		var r brock.Record
		if err := decoder.decode(&r, frame.Partition, &frame.Records[i], 1); err != nil {
			return err
		}
		f.apply(r)
		f.place.Passed[frame.Partition] = frame.Records[i].Seq
	}
	return nil
}

func (f *follower) Sync(ctx context.Context) error {
	if err := f.client.begin(ctx); err != nil {
		return err
	}
	f.mu.Lock()
	f.asked++
	number := f.asked
	if f.link != nil {
		f.link.Send(&wire.Sync{Number: number})
	}
	for f.answered < number {
		moved := f.moved
		f.mu.Unlock()
		select {
		case <-moved:
		case <-f.ended:
			return f.err
		case <-ctx.Done():
			return f.client.dialer.explain(ctx.Err())
		}
		f.mu.Lock()
	}
	f.mu.Unlock()
	return nil
}

func (f *follower) Close() error {
	f.stop()
	<-f.ended
	return nil
}
