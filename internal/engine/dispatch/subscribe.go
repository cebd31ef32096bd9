package dispatch

import (
	"cmp"
	"context"
	"slices"

	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/engine/catalog"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/letters"
	"github.com/brock/brock/internal/engine/session"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/name"
	"github.com/brock/brock/internal/state"
)

// Subscribe attaches a consumer. It creates the topic and the subscription if need be.
func (d *Dispatcher) Subscribe(ctx context.Context, topic, subscription string, cfg state.SubscriptionConfig) (*Consumer, error) {
	return d.SubscribeIf(ctx, topic, subscription, cfg, func(*commit.Tx) error { return nil })
}

// SubscribeIf is Subscribe with a check of the caller's, which comes first and in the same hold of the lock.
func (d *Dispatcher) SubscribeIf(ctx context.Context, topic, subscription string, cfg state.SubscriptionConfig, check func(*commit.Tx) error) (*Consumer, error) {
	full, err := d.catalog.FullName(topic, "")
	if err := cmp.Or(err, name.Check("subscription Name", subscription), cfg.Check()); err != nil {
		return nil, err
	}
	cfg.DeadLetter.Topic, err = cfg.DeadLetter.Resolve(d.catalog.Tenant(), full, subscription)
	if err != nil {
		return nil, err
	}

	var c *Consumer
	err = d.db.Update(ctx, func(tx *commit.Tx) error {
		if err := cmp.Or(check(tx), d.checkSubscribe(tx, full, subscription, cfg)); err != nil {
			return err
		}
		t := catalog.Ensure(tx, full, 0)
		if needsDeadLetterTopicNow(tx, t, cfg) {
			d.ensureDeadLetterTopic(tx, cfg.DeadLetter)
		}
		c = d.attach(tx, d.ensureSubscription(tx, t, subscription, cfg), cfg, state.AnyPartition)
		return nil
	})
	if err == nil {
		return c, nil
	}
	if c != nil {
		c.Close() // it was attached, but the wait for the commit failed
	}
	return nil, err
}

func (d *Dispatcher) checkSubscribe(tx *commit.Tx, topic, subscription string, cfg state.SubscriptionConfig) error {
	if d.closing {
		return commit.ErrClosed
	}
	if err := d.catalog.CheckUsable(tx, topic); err != nil {
		return err
	}
	if sub := catalog.OrDraft(tx, topic).Subscriptions[subscription]; sub != nil {
		if err := d.checkJoin(tx, sub, cfg); err != nil {
			return err
		}
	}
	return letters.CheckTarget(tx, cfg.DeadLetter)
}

// checkJoin says why a consumer with that config may not attach to a subscription that exists, if so.
func (d *Dispatcher) checkJoin(_ *commit.Tx, sub *state.Subscription, cfg state.SubscriptionConfig) error {
	if cfg.NonDurable && !sub.Config.NonDurable {
		return fault.New(fault.ErrInvalid, "NonDurable is set, but %s is durable", sub)
	}
	if d.hubs[sub] == nil {
		return nil
	}
	if d.hubOf(sub, state.AnyPartition) == nil {
		return fault.New(fault.ErrBusy, "%s has Pulsar consumers, which cannot share it with others", sub)
	}
	if sub.Config.Mode == cursor.Exclusive && cfg.Mode == cursor.Exclusive {
		return fault.New(fault.ErrBusy, "%s is Exclusive and has a consumer", sub)
	}
	if field, theirs := sub.Config.On(sub.Topic).Disagreement(cfg.On(sub.Topic)); field != "" {
		return fault.New(fault.ErrInvalid, "%s differs from that of the consumers attached to %s, which have %s", field, sub, theirs)
	}
	return nil
}

// ensureSubscription creates a subscription, or gives it cfg if it has no consumer.
func (d *Dispatcher) ensureSubscription(tx *commit.Tx, t *state.Topic, subscription string, cfg state.SubscriptionConfig) *session.Session {
	sub := t.Subscriptions[subscription]
	if sub == nil {
		return d.sessions.Create(tx, t, subscription, cfg)
	}
	s := d.Session(tx, sub)
	if d.hubs[sub] == nil && sub.Config != cfg {
		s.Configure(tx, cfg)
	}
	return s
}

// needsDeadLetterTopicNow reports whether Subscribe sets up the dead-letter topic. Where that would store
// something for a non-durable subscription, or start a chain of such topics, it waits for the first letter.
func needsDeadLetterTopicNow(tx *commit.Tx, source *state.Topic, cfg state.SubscriptionConfig) bool {
	dl := cfg.DeadLetter
	if dl.Drop {
		return false
	}
	canWait := cfg.NonDurable || source.HoldsDeadLetters
	return !canWait || dl.InitialSubscription != "" || tx.State().Topics[dl.Topic] != nil
}

// ensureDeadLetterTopic returns the topic that dl names, with its initial subscription.
func (d *Dispatcher) ensureDeadLetterTopic(tx *commit.Tx, dl state.DeadLetter) *state.Topic {
	t := letters.EnsureTarget(tx, dl.Topic)
	if initial := dl.InitialSubscription; initial != "" && t.Subscriptions[initial] == nil {
		d.sessions.Create(tx, t, initial, plainConfig(t, initial, state.Earliest))
	}
	return t
}

// plainConfig returns the config of a subscription for which nobody has given one.
func plainConfig(t *state.Topic, subscription string, start state.Start) state.SubscriptionConfig {
	return state.SubscriptionConfig{Start: start, DeadLetter: state.DeadLetter{Topic: name.DeadLetters(t.Name, subscription)}}
}

// CreateSubscription makes one with no consumer and the default config, and reports false if it exists already.
func (d *Dispatcher) CreateSubscription(ctx context.Context, t *state.Topic, subscription string, start state.Start) (isNew bool, _ error) {
	if err := name.Check("the subscription's name", subscription); err != nil {
		return false, err
	}
	err := d.db.UpdateTopic(ctx, t, func(tx *commit.Tx) error {
		isNew = t.Subscriptions[subscription] == nil
		if isNew {
			d.sessions.Create(tx, t, subscription, plainConfig(t, subscription, start))
		}
		return nil
	})
	return isNew, err
}

func (d *Dispatcher) attach(tx *commit.Tx, s *session.Session, cfg state.SubscriptionConfig, partition int) *Consumer {
	sub := s.Subscription()
	h := d.hubOf(sub, partition)
	if h == nil {
		h = newHub(tx, d, s, partition)
		d.hubs[sub] = append(d.hubs[sub], h)
	}
	s.Reclaim(tx, partition)
	s.NoteAttached(tx, cfg)
	return newConsumer(tx, d, h, cfg.On(sub.Topic))
}

// dropHub follows the leaving of a hub's last consumer.
func (d *Dispatcher) dropHub(tx *commit.Tx, h *hub) {
	sub := h.sub
	d.hubs[sub] = slices.DeleteFunc(d.hubs[sub], func(other *hub) bool { return other == h })
	if len(d.hubs[sub]) > 0 {
		return
	}
	delete(d.hubs, sub)
	d.Session(tx, sub).NoteDetached(tx)
	if sub.Config.NonDurable {
		d.sessions.Delete(tx, sub)
	}
}
