package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/name"
	"github.com/brock/brock/internal/state"
)

// Consumer is one attachment to a subscription.
type Consumer struct {
	s      *subscription
	id     cursor.Consumer
	config state.SubscriptionConfig // with defaults, for Workers and DrainTimeout

	// The two kinds of taker wait apart, since one may have a message that the other cannot.
	workers, receivers waitingRoom

	halt   chan struct{} // closed when it may take no more
	halted bool

	run      *run
	closing  bool // Close was called; it detaches once no handler is running
	detached bool
}

type waitingRoom struct {
	wakeup  chan struct{} // holds a token when a taker should look again
	waiting int
}

// Subscribe attaches a consumer, creating the topic and the subscription if need be.
func (e *Engine) Subscribe(ctx context.Context, topic, subscription string, cfg state.SubscriptionConfig) (*Consumer, error) {
	full, err := name.Topic(topic, e.opts.Tenant, "")
	if err = cmp.Or(err, name.Check("subscription Name", subscription), cfg.Check()); err != nil {
		return nil, err
	}
	if cfg.DeadLetter.Topic, err = cfg.DeadLetter.Resolve(e.opts.Tenant, full, subscription); err != nil {
		return nil, err
	}

	var c *Consumer
	err = e.update(ctx, func() error {
		if err := e.checkSubscribe(full, subscription, cfg); err != nil {
			return err
		}
		t := e.ensureTopic(full, 0)
		e.prepareDeadLetters(t, cfg)
		c = e.attach(e.ensureSubscription(t, subscription, cfg), cfg)
		return nil
	})
	if err != nil && c != nil {
		c.Close()
		return nil, err
	}
	return c, err
}

func (e *Engine) checkSubscribe(topic, subscription string, cfg state.SubscriptionConfig) error {
	t := e.state.Topics[topic]
	switch {
	case e.phase != serving:
		return errClosed
	case t == nil && e.opts.NoAutoCreate:
		return errNoTopic(topic)
	case t != nil && t.Subscriptions[subscription] != nil:
		if err := e.checkJoin(t.Subscriptions[subscription], cfg); err != nil {
			return err
		}
	}
	return e.checkDeadLetters(cfg.DeadLetter)
}

func (e *Engine) checkJoin(sub *state.Subscription, cfg state.SubscriptionConfig) error {
	if cfg.NonDurable && !sub.Config.NonDurable {
		return fault.New(fault.ErrInvalid, "NonDurable is set, but %s is durable", describe(sub))
	}
	if e.live[sub] == nil {
		return nil
	}
	if sub.Config.Mode == cursor.Exclusive && cfg.Mode == cursor.Exclusive {
		return fault.New(fault.ErrBusy, "%s is Exclusive and has a consumer", describe(sub))
	}
	if field := sub.Config.On(sub.Topic).Disagreement(cfg.On(sub.Topic)); field != "" {
		return fault.New(fault.ErrInvalid, "%s differs from that of the consumers attached to %s", field, describe(sub))
	}
	return nil
}

func describe(sub *state.Subscription) string {
	return fmt.Sprintf("subscription %s on topic %s", sub.Name, sub.Topic.Name)
}

func (e *Engine) ensureSubscription(t *state.Topic, name string, cfg state.SubscriptionConfig) *state.Subscription {
	switch sub := t.Subscriptions[name]; {
	case sub == nil:
		e.writeFor(&cfg, &state.Subscribe{ID: e.state.LastID + 1, Topic: t.ID, Name: name, Config: cfg})
		t.Subscriptions[name].Session = state.Session{Active: time.Now(), IdleAt: time.Now()}
	case e.live[sub] == nil && sub.Config != cfg:
		e.write(&state.ConfigureSubscription{Sub: sub.ID, Config: cfg})
	}
	return t.Subscriptions[name]
}

func (e *Engine) attach(sub *state.Subscription, cfg state.SubscriptionConfig) *Consumer {
	s := e.live[sub]
	if s == nil {
		s = e.newSubscription(sub)
		e.live[sub] = s
		e.storeIdle(sub, 0, time.Now())
	}
	c := &Consumer{
		s:         s,
		id:        s.cursor.Join(),
		config:    cfg.On(sub.Topic),
		workers:   waitingRoom{wakeup: make(chan struct{}, 1)},
		receivers: waitingRoom{wakeup: make(chan struct{}, 1)},
		halt:      make(chan struct{}),
	}
	s.consumers = append(s.consumers, c)
	s.reportGap()
	return c
}

// Close stops the consumer taking messages. It detaches now, or when its last running handler returns.
func (c *Consumer) Close() {
	c.s.e.mu.Lock()
	defer c.s.e.unlock()
	c.closing = true
	c.stopTaking()
	c.detachIfIdle()
}

func (c *Consumer) stopTaking() {
	if !c.halted {
		c.halted = true
		close(c.halt)
	}
}

func (e *Engine) haltConsumers() {
	for _, s := range e.live {
		for _, c := range s.consumers {
			c.stopTaking()
		}
	}
}

func (c *Consumer) detachIfIdle() {
	if !c.closing || c.detached || c.run != nil && c.run.busy > 0 {
		return
	}
	s := c.s
	c.detached = true
	s.cursor.Leave(c.id)
	if s.consumers = slices.DeleteFunc(s.consumers, func(other *Consumer) bool { return other == c }); len(s.consumers) > 0 {
		s.wake()
		return
	}
	s.alarm.stop()
	clear(s.lanes)
	s.IdleAt = time.Now()
	delete(s.e.live, s.Subscription)
	if s.Config.NonDurable {
		s.e.writeFor(&s.Config, &state.Unsubscribe{Sub: s.ID})
	}
}

func (c *Consumer) errClosed() error {
	return fault.New(fault.ErrClosed, "this consumer of %s has been closed", describe(c.s.Subscription))
}

func (e *Engine) checkDetached(sub *state.Subscription) error {
	if e.live[sub] != nil {
		return fault.New(fault.ErrBusy, "%s has a consumer attached", describe(sub))
	}
	return nil
}

func (t Topic) subscription(subscription string) (*state.Subscription, error) {
	if err := name.Check("subscription name", subscription); err != nil {
		return nil, err
	}
	sub := t.state.Subscriptions[subscription]
	if sub == nil {
		return nil, fault.New(fault.ErrNotFound, "topic %s has no subscription %s", t.Name(), subscription)
	}
	return sub, nil
}

// updateDetached runs f on a subscription that has no consumer.
func (t Topic) updateDetached(ctx context.Context, name string, f func(*state.Subscription)) error {
	return t.update(ctx, func() error {
		sub, err := t.subscription(name)
		if err == nil {
			err = t.e.checkDetached(sub)
		}
		if err == nil {
			f(sub)
		}
		return err
	})
}

// DeleteSubscription deletes a subscription that has no consumer.
func (t Topic) DeleteSubscription(ctx context.Context, name string) error {
	return t.updateDetached(ctx, name, func(sub *state.Subscription) { t.e.write(&state.Unsubscribe{Sub: sub.ID}) })
}

// Seek moves a subscription that has no consumer.
func (t Topic) Seek(ctx context.Context, name string, to Position) error {
	var places []place
	err := t.view(ctx, func() (err error) {
		places, err = t.resolve(ctx, to, false)
		return err
	})
	if err != nil {
		return err
	}
	return t.updateDetached(ctx, name, func(sub *state.Subscription) {
		sub.Active = time.Now()
		for _, p := range places {
			t.e.write(&state.Seek{Sub: sub.ID, Past: cursor.Pos{Lane: p.log.Lane, Seq: p.seq - 1}})
		}
	})
}
