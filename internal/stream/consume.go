package stream

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/brock/brock/internal/attempt"
	"github.com/brock/brock/internal/engine/gateway"
	"github.com/brock/brock/internal/engine/proxy"
	"github.com/brock/brock/internal/wire"
)

// stopGrace is how long a server that stops before its store does waits for the client's handlers.
const stopGrace = 2 * time.Second

// A consumeStream has one goroutine that reads, and one that answers credit. Each report is stored by a goroutine
// of its own, so a worker whose emits wait for room holds up no other, and the reader notices at once if the client dies.
type consumeStream struct {
	*stream
	consumer *proxy.Consumer
	credits  chan credit
	storing  sync.WaitGroup

	// These are the reader's. Each Run of the client's has new ones.
	workers    []worker
	taking     context.Context
	stopTaking context.CancelFunc
}

// A credit is one worker's wish for messages.
type credit struct {
	worker, size int
	taking       context.Context
}

// A worker is the server's side of one of the client's. Its reports are stored in order.
type worker struct {
	lastStored chan struct{} // closed when its latest report has been; nil before the first
	unstored   atomic.Int32
	// gaveUp says that a report was not stored whole. What follows must not be acked, or it would overtake the rest.
	gaveUp bool
}

func (s *stream) consume(hello *wire.Hello) error {
	consumer, err := s.caller.Attach(s.conn.Context(), gateway.Subscription{
		Topic: hello.Topic, Name: hello.Subscription, Config: hello.Config, Style: proxy.Attended, Kept: hello.Kept,
	})
	if err != nil {
		return err
	}
	greeting := welcome(consumer.Topic())
	greeting.Config = consumer.Config()
	s.conn.Send(greeting)
	defer context.AfterFunc(s.stop, func() {
		consumer.Drain(stopGrace)
		s.refuse(errStopping)
	})()

	c := &consumeStream{stream: s, consumer: consumer, credits: make(chan credit, greeting.Config.Workers)}
	c.beginRun()
	s.helpers.Go(c.keepLending)
	err = c.keepReading()

	// What the client has reported still counts, however it has gone.
	c.stopTaking()
	c.storing.Wait()
	if errors.Is(err, errBye) || s.refused.Load() || s.caller.Context().Err() != nil {
		consumer.Close()
	} else {
		consumer.Abandon(err)
	}
	close(c.credits)
	return err
}

func (c *consumeStream) beginRun() {
	c.workers = make([]worker, cap(c.credits))
	c.taking, c.stopTaking = context.WithCancel(c.conn.Context())
}

func (c *consumeStream) keepReading() error {
	for {
		frame, err := c.receive()
		if err != nil {
			return err
		}
		switch frame := frame.(type) {
		case *wire.Report:
			err = c.accept(frame)
		case *wire.Extend:
			_ = c.consumer.Extend(c.conn.Context(), frame.Ticket) // the client keeps the time too, and has told its handler
		case *wire.Stop:
			c.stopTaking()
		case *wire.Sync:
			err = c.endRun(frame)
		default:
			err = wire.ErrMalformed
		}
		if err != nil {
			return err
		}
	}
}

func (c *consumeStream) endRun(sync *wire.Sync) error {
	c.stopTaking()
	c.storing.Wait()
	if err := c.consumer.Sync(c.conn.Context()); err != nil {
		return err
	}
	c.beginRun()
	c.conn.Send(sync)
	return c.conn.AwaitRoom(c.conn.Context())
}

// accept has a report stored behind the worker's earlier ones, and its credit answered after that.
func (c *consumeStream) accept(frame *wire.Report) error {
	if frame.Worker < 0 || frame.Worker >= len(c.workers) {
		return wire.ErrMalformed
	}
	w := &c.workers[frame.Worker]
	if w.unstored.Add(1) > wire.ReportsPerPortion {
		return wire.ErrMalformed
	}
	for i := range frame.Outcomes {
		c.vet(&frame.Outcomes[i])
	}
	report := c.consumer.Accept(frame.Outcomes)
	wish := credit{frame.Worker, frame.Credit, c.taking}
	earlier, stored := w.lastStored, make(chan struct{})
	w.lastStored = stored
	reserved := c.reserved
	c.reserved = 0

	c.storing.Go(func() {
		defer close(stored)
		if earlier != nil {
			<-earlier
		}
		c.store(wish.taking, w, report)
		c.caller.Release(reserved)
		w.unstored.Add(-1)
		c.grant(wish)
	})
	return nil
}

// vet fails a delivery that has emitted where its token may not publish, as the Log fails one whose emits can never be stored.
func (c *consumeStream) vet(outcome *proxy.Outcome) {
	if outcome.Verdict == proxy.Failed {
		outcome.Failure = outcome.Failure.Checked()
	}
	if err := c.caller.AuthorizeEmissions(c.consumer.Topic(), outcome.Emissions); err != nil {
		outcome.Verdict, outcome.Failure = proxy.Failed, attempt.Hopeless(fmt.Errorf("%w (in Emit)", err))
	}
}

func (c *consumeStream) store(taking context.Context, w *worker, report *proxy.Report) {
	if w.gaveUp {
		report.Drop()
		return
	}
	err := report.Store(taking)
	w.gaveUp = err != nil
	if err != nil && !errors.Is(err, context.Canceled) {
		c.refuse(err)
	}
}

func (c *consumeStream) grant(wish credit) {
	if wish.size == 0 {
		return
	}
	select {
	case c.credits <- wish:
	default:
		c.refuse(c.caller.Refuse(gateway.Malformed, wire.ErrMalformed)) // a worker has two credits out
	}
}

// keepLending takes for one credit at a time, and only while the client keeps up with reading.
func (c *consumeStream) keepLending() {
	for wish := range c.credits {
		if c.conn.AwaitRoom(c.conn.Context()) != nil {
			return
		}
		loans, err := c.consumer.Take(wish.taking, wish.size)
		if err != nil && wish.taking.Err() == nil {
			c.consumer.Drain(c.consumer.DrainTime())
			c.refuse(err)
			return
		}
		if c.sendSchemas(c.consumer.Topic()) == nil {
			c.conn.Send(&wire.Portion{Worker: wish.worker, Loans: loans})
		}
	}
}
