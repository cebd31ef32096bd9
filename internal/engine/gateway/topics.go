package gateway

// These are all the ways in which a caller reaches a topic. Each checks the right first, so that a refusal does not tell whether the topic exists.

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/brock/brock/internal/access"
	"github.com/brock/brock/internal/engine/catalog"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/ingest"
	"github.com/brock/brock/internal/engine/proxy"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/name"
	"github.com/brock/brock/internal/state"
)

func (c *Caller) may(right access.Right, topic string) bool {
	return c.token == nil || c.token.Allows(right, topic)
}

// Authorize returns the full name of a topic on which the caller has a right.
func (c *Caller) Authorize(right access.Right, topic string) (string, error) {
	return c.authorizeBeside(right, topic, "")
}

func (c *Caller) authorizeBeside(right access.Right, topic, beside string) (string, error) {
	full, err := name.Topic(topic, c.tenant, beside)
	if err != nil || c.may(right, full) {
		return full, err
	}
	return "", c.forbid(right, full)
}

func (c *Caller) forbid(right access.Right, topic string) error {
	return c.Refuse(Forbidden, fault.New(fault.ErrForbidden, "the token %s does not allow %s on topic %s", c.token.Name, right, topic))
}

// Open returns a topic, and creates it if the store's options allow. If it is
// new and in one of the kept namespaces, it keeps every message, unless it inherits compaction.
func (c *Caller) Open(ctx context.Context, right access.Right, topic string, kept []string) (*state.Topic, error) {
	full, err := c.Authorize(right, topic)
	if err != nil {
		return nil, err
	}
	if err := c.createIfKept(ctx, full, kept); err != nil {
		return nil, err
	}
	return c.gateway.catalog.Open(ctx, full)
}

func (c *Caller) createIfKept(ctx context.Context, topic string, kept []string) error {
	isHome := func(namespace string) bool {
		full, _ := name.Namespace(namespace, c.tenant)
		return full == name.NamespaceOf(topic)
	}
	if !slices.ContainsFunc(kept, isHome) {
		return nil
	}
	return c.gateway.catalog.CreateKeeping(ctx, topic)
}

// Publish stores a call in a topic that Open has returned for the right to publish.
func (c *Caller) Publish(ctx context.Context, t *state.Topic, call *ingest.Call) (ingest.Answer, error) {
	return c.gateway.intake.PublishOnce(ctx, t, call)
}

// Sender returns the name under which topics remember the calls of this caller's process.
func (c *Caller) Sender() string { return c.peer.Process }

// Farewell says that the caller's process will send none of its calls to a topic again.
func (c *Caller) Farewell(t *state.Topic) {
	c.gateway.intake.RetireSender(t, c.Sender(), ingest.Retirement)
}

// authorizeEmissions checks where a handler of source has emitted to, and completes the names.
func (c *Caller) authorizeEmissions(source string, emissions []ingest.Emission) (err error) {
	var given, full string // of the last one, which is mostly that of the next
	for i := range emissions {
		if i == 0 || emissions[i].Topic != given {
			given = emissions[i].Topic
			if full, err = c.authorizeBeside(access.Publish, given, source); err != nil {
				return err
			}
		}
		emissions[i].Topic = full
	}
	return nil
}

// A Subscription is what a caller wants to attach to.
type Subscription struct {
	Topic, Name string
	Config      state.SubscriptionConfig
	Style       proxy.Style
	// Consumer is a name to show. It may be empty.
	Consumer string
	// Kept is as for Open.
	Kept []string
}

// Attach subscribes for the caller.
func (c *Caller) Attach(ctx context.Context, s Subscription) (*proxy.Consumer, error) {
	topic, err := c.Authorize(access.Consume, s.Topic)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(name.Check("subscription Name", s.Name), s.Config.Check()); err != nil {
		return nil, err
	}
	if s.Config.DeadLetter.Topic, err = s.Config.DeadLetter.Resolve(c.tenant, topic, s.Name); err != nil {
		return nil, err
	}
	if err := c.createIfKept(ctx, topic, s.Kept); err != nil {
		return nil, err
	}
	client := proxy.Client{
		Peer: c.peer, Style: s.Style,
		Vet:             func(emissions []ingest.Emission) error { return c.authorizeEmissions(topic, emissions) },
		VetSubscription: func(tx *commit.Tx) error { return c.authorizeDeadLetter(tx, topic, s.Name, s.Config.DeadLetter) },
	}
	client.Name = s.Consumer
	consumer, err := c.gateway.proxies.Attach(ctx, topic, s.Name, s.Config, client)
	if errors.Is(err, fault.ErrForbidden) {
		return nil, c.Refuse(Forbidden, err)
	}
	return consumer, err
}

// StoredConfig returns the config of a subscription as its last consumer gave it, if it exists. The topic's name is from Authorize.
func (c *Caller) StoredConfig(ctx context.Context, topic, subscription string) (cfg state.SubscriptionConfig, exists bool, err error) {
	err = c.gateway.db.View(ctx, func(tx *commit.Tx) error {
		if sub := catalog.OrDraft(tx, topic).Subscriptions[subscription]; sub != nil {
			cfg, exists = sub.Config, true
		}
		return nil
	})
	return cfg, exists, err
}

// DeleteSubscription deletes one that has no consumer.
func (c *Caller) DeleteSubscription(ctx context.Context, topic, subscription string) error {
	full, err := c.Authorize(access.Consume, topic)
	if err != nil {
		return err
	}
	t, err := c.gateway.catalog.Lookup(ctx, full)
	if err != nil {
		return err
	}
	return c.gateway.dispatcher.DeleteSubscription(ctx, t, subscription)
}
