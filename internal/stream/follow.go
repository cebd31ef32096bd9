package stream

import (
	"sync/atomic"

	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/gateway"
	"github.com/brock/brock/internal/limit"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/wire"
)

// A followStream sends a topic's messages as fast as the client reads them.
type followStream struct {
	*stream
	follower *gateway.Follower
	wakeup   chan struct{}
	lastSync atomic.Uint64 // that the client has asked for

	unsent      wire.Records
	unsentBytes int
}

func (s *stream) follow(hello *wire.Hello) error {
	f := &followStream{stream: s, wakeup: make(chan struct{}, 1)}
	var err error
	from := gateway.Bookmark{Store: hello.StoreID, Topic: hello.TopicID, Passed: hello.Passed, Forgotten: hello.Forgotten}
	f.follower, err = s.caller.Follow(s.conn.Context(), hello.Topic, from, f.wakeup)
	if err != nil {
		return err
	}
	t := f.follower.Topic()
	s.conn.Send(&wire.Welcome{Topic: t.Name, StoreID: f.follower.Store(), TopicID: t.ID, Forgotten: f.follower.Forgotten()})
	s.helpers.Go(func() {
		defer f.follower.Close()
		s.refuse(f.keepSending())
	})
	for {
		frame, err := s.receive()
		if err != nil {
			return err
		}
		sync, ok := frame.(*wire.Sync)
		if !ok {
			return wire.ErrMalformed
		}
		f.lastSync.Store(sync.Number)
		commit.Nudge(f.wakeup)
	}
}

// keepSending returns only with an error.
func (f *followStream) keepSending() error {
	ctx := f.conn.Context()
	var answered uint64
	for {
		asked := f.lastSync.Load()
		if err := f.follower.CatchUp(ctx, f.add); err != nil {
			return err
		}
		if err := f.flush(); err != nil {
			return err
		}
		if asked != answered {
			answered = asked
			f.conn.Send(&wire.Sync{Number: asked})
		}
		select {
		case <-f.wakeup:
		case <-ctx.Done():
		}
	}
}

func (f *followStream) add(partition int, r record.Record) error {
	isFull := len(f.unsent.Records) == limit.Credit || f.unsentBytes >= limit.CreditBytes
	if isFull || partition != f.unsent.Partition {
		if err := f.flush(); err != nil {
			return err
		}
	}
	f.unsent.Partition = partition
	f.unsent.Records = append(f.unsent.Records, r)
	f.unsentBytes += len(r.Body)
	return nil
}

func (f *followStream) flush() error {
	if len(f.unsent.Records) > 0 {
		if err := f.sendSchemas(f.follower.Topic()); err != nil {
			return err
		}
		f.conn.Send(&f.unsent)
		f.unsent, f.unsentBytes = wire.Records{}, 0
	}
	return f.conn.AwaitRoom(f.conn.Context())
}
