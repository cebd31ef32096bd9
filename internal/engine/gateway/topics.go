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

func (c *Caller) may(oneOf access.Rights, topic string) bool {
	return c.token == nil || c.token.Allows(oneOf, topic)
}

// Authorize returns the full name of a topic on which the caller has one of some rights.
func (c *Caller) Authorize(oneOf access.Rights, topic string) (string, error) {
	return c.authorizeBeside(oneOf, topic, "")
}

func (c *Caller) authorizeBeside(oneOf access.Rights, topic, beside string) (string, error) {
	full, err := name.Topic(topic, c.tenant, beside)
	if err != nil || c.may(oneOf, full) {
		return full, err
	}
	return "", c.forbid("the token %s does not allow %s on topic %s", c.token.Name, strings.Join(oneOf.Names(), " or "), full)
}

func (c *Caller) forbid(format string, args ...any) error {
	return c.Refuse(Forbidden, fault.New(fault.ErrForbidden, format, args...))
}

// Open returns a topic, and creates it if the store's options allow. If it is
// new and in one of the kept namespaces, it keeps every message, unless it inherits compaction.
func (c *Caller) Open(ctx context.Context, right access.Rights, topic string, kept []string) (*state.Topic, error) {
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
func (c *Caller) Farewell(t *state.Topic) { c.gateway.intake.ForgetSender(t, c.Sender()) }

// AuthorizeEmissions checks where a handler of source has emitted to, and completes the names.
func (c *Caller) AuthorizeEmissions(source *state.Topic, emissions []ingest.Emission) (err error) {
	var given, full string // of the last one, which is mostly that of the next
	for i := range emissions {
		if i == 0 || emissions[i].Topic != given {
			given = emissions[i].Topic
			if full, err = c.authorizeBeside(access.Publish, given, source.Name); err != nil {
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
	if !c.mayDeadLetter(topic, s.Name, s.Config.DeadLetter.Topic) {
		// It goes unnamed, since it may come from a stored config that the caller has never seen.
		return nil, c.forbid("the token %s does not allow publish on the dead-letter topic of subscription %s", c.token.Name, s.Name)
	}
	if err := c.createIfKept(ctx, topic, s.Kept); err != nil {
		return nil, err
	}
	return c.gateway.proxies.Attach(ctx, topic, s.Name, s.Config, c.peer, s.Style)
}

// mayDeadLetter reports whether a subscription of the caller's may have that target, which is empty if it drops.
//
// The default one needs no right, but the caller chooses a part of its name. So it must not be an ordinary topic,
// nor the default of another: subscription eu-billing on orders would share that of billing on orders-eu.
func (c *Caller) mayDeadLetter(topic, subscription, target string) bool {
	if target == "" || c.may(access.Publish, target) {
		return true
	}
	if target != name.DeadLetters(topic, subscription) {
		return false
	}
	tx := c.gateway.db.Lock()
	defer tx.Unlock()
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
