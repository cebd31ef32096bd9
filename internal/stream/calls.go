package stream

import (
	"errors"
	"sync"

	"github.com/brock/brock/internal/access"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/ingest"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/limit"
	"github.com/brock/brock/internal/state"
	"github.com/brock/brock/internal/wire"
)

// mostOpenTopics bounds the topics that a stream remembers. Past that, it only has to look them up again.
const mostOpenTopics = 1024

// A callStream stores each call as it comes, and answers it once that is durable. So the calls of one client share their syncs.
type callStream struct {
	*stream
	topics  map[string]*state.Topic // those that it may publish to, by the client's names
	answers chan answer
}

type answer struct {
	reply   wire.Reply
	receipt *commit.Receipt
	err     error
}

func (s *stream) answerCalls() error {
	c := &callStream{stream: s, topics: map[string]*state.Topic{}, answers: make(chan answer, answersQueued)}
	s.conn.Send(new(wire.Welcome))
	var answering sync.WaitGroup
	answering.Go(c.keepAnswering)
	defer answering.Wait()
	defer close(c.answers)

	err := c.keepReading()
	if errors.Is(err, errBye) {
		for _, t := range c.topics {
			s.caller.Farewell(t)
		}
	}
	return err
}

// answersQueued is how many calls of a stream can share one sync. The queue takes memory even while it is empty.
const answersQueued = limit.UnconfirmedCalls / 4

func (c *callStream) keepReading() error {
	for {
		frame, err := c.receive()
		if err != nil {
			return err
		}
		request, ok := frame.(*wire.Request)
		if !ok {
			return wire.ErrMalformed
		}
		call, err := wire.DecodeCall(request.Call)
		if err != nil {
			return err
		}
		a := answer{reply: wire.Reply{Number: request.Number}}
		a.err = c.perform(request, &call, &a)
		c.answers <- a
	}
}

func (c *callStream) perform(request *wire.Request, call *wire.Call, a *answer) error {
	ctx := c.conn.Context()
	switch call.Operation {
	case wire.OpenTopic:
		t, err := c.caller.Open(ctx, access.Publish, call.Topic, call.Kept)
		if err == nil {
			a.reply.Topic = t.Name
		}
		return err
	case wire.DeleteSubscription:
		return c.caller.DeleteSubscription(ctx, call.Topic, call.Subscription)
	case wire.Publish:
		stored, err := c.publish(call, &ingest.Call{Sender: c.caller.Sender(), Number: request.Number, Confirmed: request.Confirmed, Messages: call.Messages})
		a.reply.IDs, a.receipt = stored.IDs, stored.Receipt
		return err
	}
	return fault.New(fault.ErrInvalid, "the server does not know operation %d, so it is older than the client", call.Operation)
}

// publish looks the topic up again if the one that it had has been deleted.
func (c *callStream) publish(call *wire.Call, numbered *ingest.Call) (ingest.Answer, error) {
	ctx := c.conn.Context()
	if t := c.topics[call.Topic]; t != nil {
		if stored, err := c.caller.Publish(ctx, t, numbered); !errors.Is(err, fault.ErrNotFound) {
			return stored, err
		}
	}
	t, err := c.caller.Open(ctx, access.Publish, call.Topic, call.Kept)
	if err != nil {
		return ingest.Answer{}, err
	}
	if len(c.topics) >= mostOpenTopics {
		clear(c.topics)
	}
	c.topics[call.Topic] = t
	return c.caller.Publish(ctx, t, numbered)
}

// keepAnswering empties the queue even after the connection has ended, so that the reader never waits for it in vain.
func (c *callStream) keepAnswering() {
	ctx := c.conn.Context()
	for a := range c.answers {
		if a.err == nil {
			a.err = a.receipt.Wait(ctx)
		}
		if errors.Is(a.err, fault.ErrClosed) {
			// This is no answer, as the call may have been stored earlier. The client asks the next server.
			c.refuse(a.err)
		}
		if a.err != nil {
			a.reply = wire.Reply{Number: a.reply.Number, Refusal: *fault.Coded(c.caller.Censor(a.err))}
		}
		c.conn.Send(&a.reply)
		_ = c.conn.AwaitRoom(ctx) // the reader meets the same error
	}
}
