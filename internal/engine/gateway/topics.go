package gateway

// These are all the ways in which a caller reaches a topic. Each checks the right first, so that a refusal does not tell whether the topic exists.

import (
	"cmp"
	"context"
	"slices"
	"strings"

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
	return "", c.forbid("the token %s does not allow %s on topic %s", c.token.Name, right, full)
}

func (c *Caller) forbid(format string, args ...any) error {
	return c.Refuse(Forbidden, fault.New(fault.ErrForbidden, format, args...))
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
	if problem := c.deadLetterProblem(topic, s.Name, s.Config.DeadLetter.Topic); problem != "" {
		// The topic goes unnamed, since it may come from a stored config that the caller has never seen.
		return nil, c.forbid("the token %s may not use the dead-letter topic of subscription %s: %s", c.token.Name, s.Name, problem)
	}
	if err := c.createIfKept(ctx, topic, s.Kept); err != nil {
		return nil, err
	}
	client := proxy.Client{Peer: c.peer, Style: s.Style, Vet: func(emissions []ingest.Emission) error { return c.authorizeEmissions(topic, emissions) }}
	client.Name = s.Consumer
	return c.gateway.proxies.Attach(ctx, topic, s.Name, s.Config, client)
}

// deadLetterProblem says why a subscription of the caller's may not have that target, if so. The target is empty if it drops.
func (c *Caller) deadLetterProblem(topic, subscription, target string) string {
	if target == "" || c.token == nil {
		return ""
	}
	tx := c.gateway.db.Lock()
	defer tx.Unlock()
	if !c.may(access.Publish, target) {
		if target == name.DeadLetters(topic, subscription) && c.ownsDefault(tx, topic, subscription, target) {
			return ""
		}
		return "it does not allow publish on that"
	}
	// A dead-letter topic inherits nothing, so this one would lose the retention or the compaction that keeps its messages.
	if t := tx.State().Topics[target]; t != nil && t.Inherits() && tx.State().Inherited(name.NamespaceOf(target)) != (state.TopicConfig{}) {
		return "that is an ordinary topic, which would lose the config that it inherits; name a new topic, or give that one a config of its own"
	}
	return ""
}

// ownsDefault reports whether a default dead-letter topic belongs to this subscription alone, and so needs no right.
// The caller chooses a part of its name: subscription eu-billing on orders would share that of billing on orders-eu.
func (c *Caller) ownsDefault(tx *commit.Tx, topic, subscription, target string) bool {
	if sub := catalog.OrDraft(tx, topic).Subscriptions[subscription]; sub != nil && sub.Config.DeadLetter.Topic == target {
		return true
	}
	topics := tx.State().Topics
	stem := strings.TrimSuffix(target, name.DeadLetterSuffix)
	for end := range len(stem) {
		other := stem[:end]
		if stem[end] != '-' || topics[other] == nil || c.may(access.Consume, other) {
			continue
		}
		if topics[target] != nil || topics[other].Subscriptions[stem[end+1:]] != nil {
			return false
		}
	}
	return topics[target] == nil || topics[target].HoldsDeadLetters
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
