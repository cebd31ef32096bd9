package gateway

// Naming a dead-letter topic changes that topic for good: it loses its backstops and its cap, and takes letters that
// fit no schema. So the right to publish is not enough where others may count on the topic as it is.

import (
	"slices"
	"strings"

	"github.com/brock/brock/internal/access"
	"github.com/brock/brock/internal/engine/catalog"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/name"
	"github.com/brock/brock/internal/state"
)

// authorizeDeadLetter says why a subscription of the caller's may not have that target, if so. Its topic's name is full, or empty if it drops.
func (c *Caller) authorizeDeadLetter(tx *commit.Tx, topic, subscription string, dl state.DeadLetter) error {
	if dl.Topic == "" || c.token == nil {
		return nil
	}
	isDefault := dl.Topic == name.DeadLetters(topic, subscription)
	target := catalog.OrDraft(tx, dl.Topic)
	hasBothRights := c.may(access.Publish, dl.Topic) && c.may(access.Consume, dl.Topic)
	var problem string
	switch {
	case !c.may(access.Publish, dl.Topic) && (!isDefault || !c.ownsDefault(tx, topic, subscription, dl.Topic)):
		problem = "it does not allow publish on that"
	case !isDefault && (isInOrdinaryUse(target) || isSetUpAsOrdinary(tx, dl.Topic)):
		problem = "that is an ordinary topic, with messages, a schema or a config; name a new one"
	case isInOrdinaryUse(target) && !hasBothRights:
		// Pulsar's clients publish their letters to the default one as they would any message.
		problem = "that has been used as an ordinary topic, so taking it over needs both publish and consume on it"
	case dl.InitialSubscription != "" && !c.mayAddInitial(tx, target, dl.InitialSubscription):
		problem = "that has subscriptions already, so another initial one needs consume on it"
	default:
		return nil
	}
	// The topic goes unnamed, since it may come from a stored config that the caller has never seen.
	return fault.New(fault.ErrForbidden, "the token %s may not use the dead-letter topic of subscription %s: %s", c.token.Name, subscription, problem)
}

// isInOrdinaryUse is false for a topic that has only been subscribed to, as by a service that waits for letters and has started first.
func isInOrdinaryUse(t *state.Topic) bool {
	hasHadMessages := t.Timetable != nil || slices.ContainsFunc(t.Partitions, func(l *state.Ledger) bool { return l.Head > 0 })
	return !t.HoldsDeadLetters && (hasHadMessages || len(t.Schemas()) > 0 || len(t.ForeignSchemas) > 0)
}

func isSetUpAsOrdinary(tx *commit.Tx, topic string) bool {
	t := tx.State().Topics[topic]
	return t != nil && !t.HoldsDeadLetters && tx.State().Config(t) != (state.TopicConfig{Partitions: len(t.Partitions)})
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

// mayAddInitial lets a caller that publishes to a topic make its first subscription. Any other would hold back what its consumers have acked.
func (c *Caller) mayAddInitial(_ *commit.Tx, t *state.Topic, subscription string) bool {
	return len(t.Subscriptions) == 0 || t.Subscriptions[subscription] != nil || c.may(access.Consume, t.Name)
}
