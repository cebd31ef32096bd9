package remote

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/bridge"
	"github.com/brock/brock/internal/broker"
	"github.com/brock/brock/internal/state"
	"github.com/brock/brock/internal/wire"
)

var (
	storedConfig = bridge.StoredConfig.(func(brock.SubscriptionConfig) state.SubscriptionConfig)
	publicConfig = bridge.PublicConfig.(func(topic, name string, cfg state.SubscriptionConfig) brock.SubscriptionConfig)
)

// Subscriber is [brock.Log.Subscribe], for up to 1,024 Workers. It waits for the server until ctx ends, which bounds this call only.
//
// Run outlasts an outage, and then waits for any consumer that has taken its place or has another config.
// It returns an error if the server refuses the consumer for good, as it does once the token
// has been revoked, or if the connection is lost while it stops, so that the last acks may be lost too.
// A delivery that emits where the token may not publish becomes a dead letter.
//
// If this process dies, the server gives its messages to other consumers at once. If its machine or the network does, that takes
// 8 s, and an Exclusive subscription is [brock.ErrBusy] meanwhile. A message that keeps killing its worker becomes a dead letter.
func (c *Client) Subscriber(ctx context.Context, cfg brock.SubscriptionConfig) (brock.Subscriber, error) {
	s := &subscriber{client: c, ended: make(chan struct{}), hello: &wire.Hello{
		Purpose: wire.Consuming, Topic: cfg.Topic, Subscription: cfg.Name, Config: storedConfig(cfg), Kept: c.keptNamespaces(),
	}}
	l, err := c.connect(ctx, s.hello)
	if err != nil {
		return nil, err
	}
	s.current.Store(newAttachment(l))
	s.consumer = &broker.Consumer{
		Config: broker.Config{SubscriptionConfig: publicConfig(l.welcome.Topic, cfg.Name, l.welcome.Config)},
		Logger: c.dialer.opts.Logger,
		Detach: s.detach,
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closing {
		return nil, l.hangUp(errClosed)
	}
	c.subscribers[s] = true
	life, stop := context.WithCancel(c.open)
	s.stop = stop
	c.goroutines.Go(func() {
		defer close(s.ended)
		s.err = s.stayAttached(life)
	})
	return s, nil
}

// A subscriber stays attached from Subscriber to Close, with or without a Run.
type subscriber struct {
	client   *Client
	consumer *broker.Consumer
	hello    *wire.Hello
	current  atomic.Pointer[attachment]

	leaving atomic.Bool
	stop    context.CancelFunc
	ended   chan struct{}
	err     error // why; it is set before ended is closed
}

// An attachment is a subscriber's time on one link. The server's leases end with it.
type attachment struct {
	*link
	inboxes []chan *portion // by worker
	synced  chan struct{}

	replaced chan struct{}
	next     *attachment // it is set before replaced is closed
}

func newAttachment(l *link) *attachment {
	a := &attachment{link: l, inboxes: make([]chan *portion, l.welcome.Config.Workers), synced: make(chan struct{}, 1), replaced: make(chan struct{})}
	for i := range a.inboxes {
		a.inboxes[i] = make(chan *portion, 1)
	}
	return a
}

// deliver never waits, since the server sends nothing that has not been asked for.
func (a *attachment) deliver(frame wire.Frame) error {
	switch frame := frame.(type) {
	case *wire.Portion:
		if 0 <= frame.Worker && frame.Worker < len(a.inboxes) && len(a.inboxes[frame.Worker]) == 0 {
			a.inboxes[frame.Worker] <- newPortion(a.link, frame)
			return nil
		}
	case *wire.Sync:
		if len(a.synced) == 0 {
			a.synced <- struct{}{}
			return nil
		}
	}
	return wire.ErrMalformed
}

// stayAttached returns only with an error.
func (s *subscriber) stayAttached(life context.Context) error {
	dialer := s.client.dialer
	for {
		a := s.current.Load()
		err := a.receiveAll(life, func(frame wire.Frame) error {
			refused, isRefusal := frame.(*wire.EmitRefused)
			if !isRefusal {
				return a.deliver(frame)
			}
			s.consumer.Logger.Warn("brock: what a handler emitted cannot be stored, so its message has become a dead letter",
				"topic", s.consumer.Topic, "subscription", s.consumer.Name, "cause", refused.Cause)
			return nil
		})
		if s.leaving.Load() || life.Err() != nil || isFinal(err) {
			return err
		}
		dialer.noteOutage(err)
		l, err := dialer.insist(life, s.hello, a.link)
		if err != nil {
			return err
		}
		if s.hello.Config.NonDurable {
			s.consumer.Logger.Warn("brock: a subscription that is not durable has lost its connection, so it may miss or repeat messages",
				"topic", s.consumer.Topic, "subscription", s.consumer.Name)
		}
		if len(a.inboxes) != l.welcome.Config.Workers {
			return l.hangUp(wire.ErrMalformed)
		}
		a.next = newAttachment(l)
		s.current.Store(a.next)
		close(a.replaced)
	}
}

func (s *subscriber) Run(ctx context.Context, h brock.Handler) error {
	return s.consumer.Serve(ctx, h, func(r *broker.Run) error {
		for i := range s.consumer.Workers {
			r.Run.Go(newWorker(r, h, i, s.current.Load()))
		}
		var refusal error
		select {
		case <-r.Taking.Done():
		case <-s.ended:
			refusal = s.err
			r.Stop()
		}

		// No worker moves to a later attachment than this one, as none does once the Run is stopping.
		a := s.current.Load()
		wasAttached := a.Context().Err() == nil
		a.Send(new(wire.Stop))
		r.Wait(nil)
		if !wasAttached {
			return refusal
		}
		return a.sync()
	})
}

// sync waits until all that has been reported is durable, so that a clean stop repeats nothing.
func (a *attachment) sync() error {
	a.Send(new(wire.Sync))
	select {
	case <-a.synced:
		return nil
	case <-a.Context().Done():
		return fmt.Errorf("brock: the connection was lost while a Run of topic %s stopped, so its last messages may come again: %w", a.welcome.Topic, context.Cause(a.Context()))
	}
}

func (s *subscriber) Close() error { return s.consumer.Close() }

// detach returns once the server has the subscription free for the next consumer, if it can be reached.
func (s *subscriber) detach() error {
	s.leaving.Store(true)
	s.current.Load().leave()
	s.stop()
	<-s.ended
	s.client.mu.Lock()
	defer s.client.mu.Unlock()
	delete(s.client.subscribers, s)
	return nil
}
