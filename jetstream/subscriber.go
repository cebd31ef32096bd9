package jetstream

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	js "github.com/nats-io/nats.go/jetstream"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/broker"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/name"
	"github.com/brock/brock/internal/system"
)

const (
	// ackWait is how long the server leaves a message, or the active role, with a consumer that has gone quiet.
	ackWait  = 5 * time.Second
	pinGroup = "brock"
)

// Subscriber attaches a consumer. The subscription, its topic and its dead-letter
// topic exist when it returns. ctx bounds this call only.
//
// Exclusive and Failover have one message unacked at a time, among all consumers, so they keep
// order through retries and takeovers, at the price of a round trip for each. Under Failover, the
// first Run to be handed a message gets all until it stops, or until the server elects a new leader.
// After a change from Shared, the messages that it had fetched and left unacked come first, in no sure order.
// KeyShared, NonDurable, Rate and KeyRate are [brock.ErrInvalid]. So is a stream whose consumer limits would have the subscription expire.
//
// A topic is never compacted, so ReadCompacted delivers every message. It creates a topic that keeps them all,
// and is ErrInvalid on one that may drop some. SkipOutdated takes two more round trips for each message
// that has a key, or three under Shared. Its marks last until the subscription is deleted or goes without it.
//
// Attached consumers, in any process, must agree on Mode and SkipOutdated. A second Exclusive one gets
// [brock.ErrBusy], unless the first is cut off or attaches in the same instant; then the two act as
// under Failover. After a crash a successor can attach at once, and gets what was held within 5 seconds.
// It also does so if a consumer is cut off for that long, whose handlers may still be running.
//
// A message that is too large for the dead-letter topic, as another producer's may be, leaves a letter that only points to it.
//
// Run outlasts any outage. It returns [brock.ErrNotFound] if the topic or subscription is deleted.
func (c *Client) Subscriber(ctx context.Context, cfg brock.SubscriptionConfig) (brock.Subscriber, error) {
	resolved, err := broker.Resolve("JetStream", cfg, c.opts.Tenant)
	if err == nil {
		err = supported(cfg)
	}
	if err != nil {
		return nil, err
	}
	s := &subscriber{client: c, subscription: subscriptionOf(c.placeOf(resolved.Topic), resolved.Name)}
	if cfg.ReadCompacted {
		s.kind = keptTopic
	}
	s.life = broker.Consumer{
		Config: resolved, Tenant: c.opts.Tenant, Logger: c.opts.Logger,
		Supported: supportedMessage, Publish: c.store, Detach: s.detach,
	}
	if err = s.attach(ctx); err == nil {
		err = s.prepare(ctx)
	}
	if err != nil {
		_ = s.Close()
		return nil, fmt.Errorf("%s: %w", &resolved, err)
	}
	c.idle.Warn(&s.life, 1, "a stream is one partition, so use Mode Shared if the order does not matter")
	return s, nil
}

func supported(cfg brock.SubscriptionConfig) error {
	switch {
	case cfg.Mode == brock.KeyShared:
		return broker.Unsupported("JetStream", "Mode KeyShared", "a stream cannot hold back one key's messages; use Failover for order")
	case cfg.NonDurable:
		return broker.Unsupported("JetStream", "NonDurable", "every subscription is a durable consumer")
	}
	return nil
}

// DeleteSubscription deletes a cursor, with its marks and its counts of attempts. Its dead letters stay. It returns
// [brock.ErrNotFound] if there is none, and [brock.ErrBusy] while a consumer is attached, in any process.
func (c *Client) DeleteSubscription(ctx context.Context, topic, subscription string) error {
	topic, err := name.Topic(topic, c.opts.Tenant, "")
	if err == nil {
		err = name.Check("subscription Name", subscription)
	}
	if err != nil {
		return err
	}
	if err := c.delete(ctx, subscriptionOf(c.placeOf(topic), subscription)); err != nil {
		return fmt.Errorf("subscription %s on topic %s: %w", subscription, topic, err)
	}
	return nil
}

func (c *Client) delete(ctx context.Context, sub subscription) error {
	if theirs, err := c.attachedRole(ctx, sub); err != nil {
		return err
	} else if theirs.mode != "" {
		return fault.New(fault.ErrBusy, "a consumer is attached")
	}
	repeat := false
	err := c.ask(ctx, func(ctx context.Context) error {
		err := c.api().DeleteConsumer(ctx, sub.stream, sub.consumer)
		if repeat && errors.Is(err, js.ErrConsumerNotFound) {
			return nil // the try that got no answer did it
		}
		repeat = true
		return err
	})
	if err == nil {
		// The cursor is gone, so a failure to tidy up is no failure of the call.
		_ = c.forgetAll(ctx, attemptsPlace, sub)
		_ = c.forgetAll(ctx, marksPlace, sub)
	}
	return err
}

// A subscription names a consumer on the server.
type subscription struct {
	place
	consumer string
}

func subscriptionOf(p place, name string) subscription {
	return subscription{p, broker.Name("_", name)}
}

// under returns a subject that is the subscription's own.
func (s subscription) under(prefix string) string { return prefix + "." + s.stream + "." + s.consumer }

type subscriber struct {
	client *Client
	subscription
	life     broker.Consumer
	presence *nats.Subscription // guarded by client.mu
	// identity keeps its marks apart from those of an earlier subscription of the same name.
	identity string
	// dropping says that the topic has a limit which drops messages, acked or not.
	dropping bool
	// filtered says that the consumer was made elsewhere, and is not meant to get every message.
	filtered bool
	// marksFailing says that trouble with the marks has been logged, and has not ended.
	marksFailing atomic.Bool
}

func (s *subscriber) Run(ctx context.Context, h brock.Handler) error {
	return s.life.Serve(system.With(ctx, system.JetStream), h, func(r *broker.Run) error {
		if err := s.run(r); err != nil {
			return fmt.Errorf("%s: %w", &r.Config, err)
		}
		return nil
	})
}

func (s *subscriber) Close() error { return s.life.Close() }

func (s *subscriber) ordered() bool { return s.life.Mode != brock.Shared }
