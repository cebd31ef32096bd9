package stream

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/brock/brock/internal/engine/gateway"
	"github.com/brock/brock/internal/engine/proxy"
	"github.com/brock/brock/internal/wire"
)

// stopGrace is how long a server that stops before its store does waits for the client's handlers.
const stopGrace = 2 * time.Second

const warnEverySeconds = 60

// A consumeStream has one goroutine that reads, and one that answers credit. Each report is stored by a goroutine
// of its own, so a worker whose emits wait for room holds up no other, and the reader notices at once if the client dies.
type consumeStream struct {
	*stream
	consumer   *proxy.Consumer
	credits    chan credit
	storing    sync.WaitGroup
	unreported []atomic.Int32 // how many loans each worker has
	lastWarned atomic.Int64   // of a refused emit, in seconds since 1970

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
	s.conn.Send(&wire.Welcome{Topic: consumer.Topic().Name, Config: consumer.Config()})
	defer context.AfterFunc(s.stop, func() {
		consumer.Drain(stopGrace)
		s.refuse(errStopping)
	})()

	workers := consumer.Config().Workers
	c := &consumeStream{stream: s, consumer: consumer, credits: make(chan credit, workers), unreported: make([]atomic.Int32, workers)}
	c.beginRun()
	s.helpers.Go(c.keepLending)
	err = c.keepReading()

	// A client that the server turns away has not died. What it has reported counts, however it has gone.
	isLost := s.conn.Context().Err() != nil && !s.refused.Load() && !errors.Is(err, errBye)
	c.stopTaking()
	c.storing.Wait()
	if isLost {
		consumer.Abandon(err)
	} else {
		consumer.Close()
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
			_, _ = c.consumer.Extend(c.conn.Context(), frame.Ticket) // the client keeps the time too, and has told its handler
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
	report := c.consumer.Accept(frame.Outcomes)
	c.unreported[frame.Worker].Add(-int32(report.Tickets))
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
	// The worker's owner may have no other way to learn that its successes are becoming dead letters.
	if now := time.Now().Unix(); report.Refusal != nil && now-c.lastWarned.Load() >= warnEverySeconds {
		c.lastWarned.Store(now)
		c.conn.Send(&wire.EmitRefused{Cause: c.caller.Censor(report.Refusal).Error()})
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
		if c.unreported[wish.worker].Load() != 0 {
			c.refuse(c.caller.Refuse(gateway.Malformed, wire.ErrMalformed)) // it could otherwise hoard without limit
			return
		}
		loans, err := c.consumer.Take(wish.taking, wish.size)
		c.unreported[wish.worker].Add(int32(len(loans)))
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
