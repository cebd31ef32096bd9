package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/api"
)

func subscriptionOf(t *brock.TopicStats, s *brock.SubscriptionStats, now time.Time) api.Subscription {
	state, why := diagnose(s)
	harm, _ := harmOf(t, s, now)
	return api.Subscription{
		Name: s.Name, Mode: api.Mode(s.Config.Mode).String(), Durable: !s.Config.NonDurable, DeadLetterTopic: s.Config.DeadLetter.Topic,
		Config: api.SubscriptionConfigOf(s.Config), State: state, Why: why, Harm: harm, Remedy: remedyFor(s, state, harm),
		Paused: s.Paused, Throttled: s.Throttled, Snoozed: s.Snoozed, Overdue: s.Overdue,
		Consumers: s.Consumers, Backlog: s.Backlog, InFlight: s.InFlight, Failing: s.Failing, HeldBack: s.HeldBack, Suspects: s.Suspects,
		OldestUnacked: s.OldestUnacked, Gap: s.Gap,
		DeadLetters: s.DeadLetters, DeadLettered: s.DeadLettered, Delivered: s.Delivered, Retries: s.Retries,
		LastFailure: api.Text(s.LastFailure), LastFailureAt: s.LastFailureAt, LastFailureID: api.ID(s.LastFailureID),
		HandlerTime: api.HistogramOf(s.HandlerTime.Histogram()),
	}
}

func (s *server) addRemoteConsumers(topic string, sub *api.Subscription) {
	attachments := s.gateway.Attachments(topic, sub.Name)
	sub.RemoteCount = len(attachments)
	for _, a := range attachments[:min(len(attachments), api.MaxRemoteConsumers)] {
		sub.Remote = append(sub.Remote, api.RemoteConsumer{Protocol: a.Protocol, Address: a.Address, Token: a.Token, Name: api.Text(a.Name), Since: a.Since})
	}
}

func findSubscription(t brock.TopicStats, name string) (_ brock.SubscriptionStats, found bool) {
	i, found := slices.BinarySearchFunc(t.Subscriptions, name, func(sub brock.SubscriptionStats, name string) int { return cmp.Compare(sub.Name, name) })
	if !found {
		return brock.SubscriptionStats{}, false
	}
	return t.Subscriptions[i], true
}

func startOf(c *call) (brock.Start, error) {
	if c.hasNoBody() {
		return brock.Earliest, nil // The body's only member is optional, and its default discards nothing.
	}
	how, err := decode[api.NewSubscription](c)
	switch {
	case err != nil:
		return 0, err
	case how.Start == "" || how.Start == api.StartEarliest:
		return brock.Earliest, nil
	case how.Start == api.StartLatest:
		return brock.Latest, nil
	}
	return 0, invalid(`"start" is %.40q; use %q or %q`, how.Start, api.StartEarliest, api.StartLatest)
}

func (s *server) createSubscription(c *call) error {
	start, err := startOf(c)
	if err != nil {
		return err
	}
	cfg := brock.SubscriptionConfig{Topic: c.query.Get("topic"), Name: c.query.Get("subscription"), Start: start}
	s.creatingSubscription.Lock()
	defer s.creatingSubscription.Unlock()

	// Subscribing to one that exists would replace its config.
	existing, found, err := lookupSubscription(c.ctx, s.log, cfg.Topic, cfg.Name)
	switch {
	case err != nil:
		return err
	case found && existing.Config.NonDurable:
		return fmt.Errorf("%w: a subscription that is not durable has the name %s", brock.ErrBusy, cfg.Name)
	case found:
		return reply(c, createdOf(existing, false), nil)
	}
	sub, err := s.log.Subscribe(c.ctx, cfg)
	if err != nil {
		return err
	}
	err = sub.Close()
	return reply(c, createdOf(sub.Stats(), true), err)
}

func lookupSubscription(ctx context.Context, log *brock.Log, topic, name string) (sub brock.SubscriptionStats, found bool, _ error) {
	t, err := log.LookupTopic(ctx, topic)
	if errors.Is(err, brock.ErrNotFound) {
		return sub, false, nil
	} else if err != nil {
		return sub, false, err
	}
	sub, found = findSubscription(t.Stats(), name)
	return sub, found, nil
}

func createdOf(s brock.SubscriptionStats, isNew bool) api.CreatedSubscription {
	return api.CreatedSubscription{Topic: s.Config.Topic, Subscription: s.Name, Created: isNew, Backlog: s.Backlog}
}

func pause(c *call, t *brock.Topic) error { return t.Pause(c.ctx, c.query.Get("subscription")) }

func resume(c *call, t *brock.Topic) error { return t.Resume(c.ctx, c.query.Get("subscription")) }

func deleteSubscription(c *call, t *brock.Topic) error {
	return t.DeleteSubscription(c.ctx, c.query.Get("subscription"))
}
