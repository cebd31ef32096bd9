package admin

import (
	"context"
	"errors"
	"fmt"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/api"
)

func subscriptionOf(s brock.SubscriptionStats) api.Subscription {
	modes := [...]string{brock.Exclusive: "exclusive", brock.Shared: "shared", brock.Failover: "failover", brock.KeyShared: "key-shared"}
	state, why := diagnose(s)
	return api.Subscription{
		Name: s.Name, Mode: modes[s.Config.Mode], Durable: !s.Config.NonDurable, DeadLetterTopic: s.Config.DeadLetter.Topic,
		Config: api.SubscriptionConfigOf(s.Config), State: state, Why: why,
		Paused: s.Paused, Throttled: s.Throttled, Snoozed: s.Snoozed,
		Consumers: s.Consumers, Backlog: s.Backlog, InFlight: s.InFlight, Failing: s.Failing, HeldBack: s.HeldBack, Suspects: s.Suspects,
		OldestUnacked: s.OldestUnacked, Gap: s.Gap,
		DeadLetters: s.DeadLetters, DeadLettered: s.DeadLettered, Delivered: s.Delivered, Retries: s.Retries, LastFailure: api.Text(s.LastFailure),
	}
}

// diagnose names what most holds a subscription up.
func diagnose(s brock.SubscriptionStats) (state, why string) {
	switch {
	case s.Paused:
		return "paused", whyPaused(s)
	case s.Stalled && s.Consumers == 0:
		return "stalled", "No consumer has been attached for so long that the backstops may trim its backlog."
	case s.Stalled:
		return "stalled", "Its consumers have settled nothing for so long that the backstops may trim its backlog."
	case s.Consumers == 0 && s.Suspects > 0:
		return "detached", fmt.Sprintf("No consumer is attached. %d of its messages were being handled when the process died.", s.Suspects)
	case s.Consumers == 0:
		return "detached", "No consumer is attached."
	case s.Backlog == 0:
		return "idle", "It has caught up."
	case s.Blocked > 0:
		return "blocked", "What a handler emitted is waiting for a topic that is full or has an exclusive producer, or for disk space."
	case s.Suspects > 0:
		return "suspect", fmt.Sprintf("%d of its messages were being handled when the process died; one that keeps killing it will be dead-lettered.", s.Suspects)
	case s.Failing > 0 && s.Config.Mode == brock.Shared:
		return "retrying", fmt.Sprintf("%d of its messages failed and will be retried.", s.Failing)
	case s.Failing > 0 && s.HeldBack > 0:
		return "retrying", fmt.Sprintf("%d of its messages failed and will be retried; %d wait behind their keys.", s.Failing, s.HeldBack)
	case s.Failing > 0:
		return "retrying", fmt.Sprintf("%d of its messages failed and will be retried; those that must follow them wait.", s.Failing)
	case s.Throttled:
		return "throttled", whyThrottled(api.SubscriptionConfigOf(s.Config))
	case s.Snoozed > 0 && s.InFlight == 0:
		return "snoozed", fmt.Sprintf("Its handler has put %d of its messages off until later.", s.Snoozed)
	case s.HeldBack > 0:
		return "working", fmt.Sprintf("Its consumers are handling %d at a time; %d wait behind their keys.", s.InFlight, s.HeldBack)
	case s.InFlight == 0:
		return "working", "A consumer is attached, but holds no message just now."
	}
	return "working", fmt.Sprintf("Its consumers are handling %d at a time.", s.InFlight)
}

func whyPaused(s brock.SubscriptionStats) string {
	const why = "It gets no messages until it is resumed, and loses none meanwhile."
	switch {
	case s.Consumers == 0:
		return why + " No consumer is attached."
	case s.InFlight > 0:
		return fmt.Sprintf("%s Its consumers still hold %d.", why, s.InFlight)
	}
	return why
}

func whyThrottled(cfg api.SubscriptionConfig) string {
	switch {
	case cfg.Rate.N == 0 && cfg.KeyRate.N == 0:
		return "Its batches keep failing, so it waits between them until one succeeds."
	case cfg.KeyRate.N == 0:
		return fmt.Sprintf("Messages wait for its rate of %v.", cfg.Rate)
	case cfg.Rate.N == 0:
		return fmt.Sprintf("Messages wait for its rate of %v for each key.", cfg.KeyRate)
	}
	return fmt.Sprintf("Messages wait for its rate of %v, or of %v for each key.", cfg.Rate, cfg.KeyRate)
}

func findSubscription(t brock.TopicStats, name string) (_ brock.SubscriptionStats, found bool) {
	for _, sub := range t.Subscriptions {
		if sub.Name == name {
			return sub, true
		}
	}
	return brock.SubscriptionStats{}, false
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
