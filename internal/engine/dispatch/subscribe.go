package dispatch

import (
	"cmp"
	"context"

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
		if err := d.checkSubscribe(tx, full, subscription, cfg); err != nil {
			return err
		}
		t := catalog.Ensure(tx, full, 0)
		if needsDeadLetterTopicNow(tx, t, cfg) {
			d.ensureDeadLetterTopic(tx, cfg.DeadLetter)
		}
		c = d.attach(tx, d.ensureSubscription(tx, t, subscription, cfg), cfg)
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
		d.ensureSubscription(tx, t, initial, state.SubscriptionConfig{
			Start:      state.Earliest,
			DeadLetter: state.DeadLetter{Topic: name.DeadLetters(t.Name, initial)},
		})
	}
	return t
}

func (d *Dispatcher) attach(tx *commit.Tx, s *session.Session, cfg state.SubscriptionConfig) *Consumer {
	sub := s.Subscription()
	if d.hubs[sub] == nil {
		d.hubs[sub] = newHub(tx, d, s)
	}
	s.NoteAttached(tx, cfg)
	return newConsumer(tx, d, d.hubs[sub], cfg.On(sub.Topic))
}

// detached follows the leaving of a subscription's last consumer.
func (d *Dispatcher) detached(tx *commit.Tx, sub *state.Subscription) {
	delete(d.hubs, sub)
	d.Session(tx, sub).NoteDetached(tx)
	if sub.Config.NonDurable {
		d.sessions.Delete(tx, sub)
	}
}
