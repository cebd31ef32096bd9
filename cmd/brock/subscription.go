package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/brock/brock/internal/api"
)

func (a *app) subscriptionCreate() *cobra.Command {
	var earliest, latest bool
	create := a.onTopic(creating, func(ctx context.Context, s *session, topic string) error {
		how := api.NewSubscription{Start: api.StartEarliest}
		if latest {
			how.Start = api.StartLatest
		}
		sub, err := s.CreateSubscription(ctx, topic, a.subscription, how)
		if err != nil {
			return err
		}
		if !sub.Created {
			return a.report(sub, "subscription %q of %s exists, with a backlog of %d; nothing was changed", sub.Subscription, describe(sub.Topic), sub.Backlog)
		}
		if !a.json {
			note(`if no consumer comes, it stalls and the topic's backstops may trim its backlog; "brock subscription pause" prevents that`)
		}
		return a.report(sub, "created subscription %q of %s, with a backlog of %d", sub.Subscription, describe(sub.Topic), sub.Backlog)
	})
	cmd := command("create", "Create a subscription, so that messages are kept for a consumer that is yet to come", func(ctx context.Context) error {
		if err := checkName("--subscription", a.subscription); err != nil {
			return err
		}
		if earliest && latest {
			return errors.New("give --earliest or --latest, not both")
		}
		return create(ctx)
	})
	cmd.Long = cmd.Short + `.

It starts at the oldest message that the topic holds. A subscription that exists is left
as it is. Its mode, rates and retries are set by the consumer that attaches to it.`
	cmd.Example = "  brock subscription create --topic orders --subscription billing"
	cmd.Flags().BoolVar(&earliest, "earliest", false, "start at the oldest message that is retained, which is the default")
	cmd.Flags().BoolVar(&latest, "latest", false, "skip all that has been published; it may then be trimmed, unless another subscription needs it")
	return a.oneSubscriptionFlags(cmd)
}

func (a *app) subscriptionPause() *cobra.Command {
	return a.oneSubscriptionFlags(command("pause", "Stop a subscription's deliveries until it is resumed; it loses nothing meanwhile",
		a.onSubscription(changing, func(ctx context.Context, s *session, topic string, sub api.Subscription) error {
			if err := s.Pause(ctx, topic, sub.Name); err != nil {
				return err
			}
			result := affected{Topic: topic, Subscription: sub.Name}
			if sub.Paused {
				return a.report(result, "subscription %q of %s was already paused", sub.Name, describe(topic))
			}
			return a.report(result, "paused subscription %q of %s", sub.Name, describe(topic))
		})))
}

func (a *app) subscriptionResume() *cobra.Command {
	return a.oneSubscriptionFlags(command("resume", "Let a paused subscription get messages again",
		a.onSubscription(changing, func(ctx context.Context, s *session, topic string, sub api.Subscription) error {
			if err := s.Resume(ctx, topic, sub.Name); err != nil {
				return err
			}
			result := affected{Topic: topic, Subscription: sub.Name}
			if !sub.Paused {
				return a.report(result, "subscription %q of %s was not paused", sub.Name, describe(topic))
			}
			return a.report(result, "resumed subscription %q of %s", sub.Name, describe(topic))
		})))
}

func (a *app) subscriptionList() *cobra.Command {
	cmd := command("list", "List subscriptions, with how far behind each is and why", func(ctx context.Context) error {
		return a.with(ctx, existing, func(s *session) error {
			stats, err := s.Stats(ctx)
			if err != nil {
				return err
			}
			topics, err := a.chosenTopics(stats)
			if err == nil && a.topic != "" {
				topics, err = a.namedTopic(ctx, s)
			}
			if err != nil {
				return err
			}
			return a.printSubscriptions(topics, stats.Time)
		})
	})
	a.optionalTopicFlag(cmd, "only those of this `topic`")
	a.namespaceFlag(cmd, "all")
	return cmd
}

func (a *app) namedTopic(ctx context.Context, s *session) ([]api.Topic, error) {
	topic, err := a.topicName()
	if err != nil {
		return nil, err
	}
	t, err := s.Topic(ctx, topic)
	return []api.Topic{t}, err
}

func (a *app) printSubscriptions(topics []api.Topic, now time.Time) error {
	type item struct {
		Topic string `json:"topic"`
		api.Subscription
	}
	items := []item{}
	for _, t := range topics {
		for _, sub := range t.Subscriptions {
			items = append(items, item{t.Name, sub})
		}
	}
	if a.json {
		return printJSON(items)
	}
	out := newTable("TOPIC", "SUBSCRIPTION", "MODE", "BACKLOG", "OLDEST", "GAP", "DEAD", "STATE", "WHY")
	for _, s := range items {
		if s.Failing > 0 && s.LastFailure != "" {
			s.Why += " " + lastFailureText(s.Subscription, now)
		}
		out.row(s.Topic, s.Name, s.Mode, number(s.Backlog), age(s.OldestUnacked, now), number(s.Gap), number(s.DeadLetters), s.State, s.Why)
	}
	return out.print()
}

func lastFailureText(sub api.Subscription, now time.Time) string {
	when := ""
	if !sub.LastFailureAt.IsZero() { // A service with an older brock does not tell.
		when = ", " + age(sub.LastFailureAt, now) + " ago"
	}
	return fmt.Sprintf("Last failure%s: %s", when, shorten(string(sub.LastFailure), cutBytes))
}

func (a *app) subscriptionDelete() *cobra.Command {
	return a.destroysSubscription("delete", "Delete a subscription; its dead letters stay on their topic",
		func(ctx context.Context, s *session, topic string, sub api.Subscription) error {
			if err := a.confirm(ctx, "delete subscription %s of %s, which has a backlog of %d", sub.Name, topic, sub.Backlog); err != nil {
				return err
			} else if err := s.DeleteSubscription(ctx, topic, sub.Name); err != nil {
				return err
			}
			return a.report(affected{Topic: topic, Subscription: sub.Name}, "deleted subscription %q of %s", sub.Name, describe(topic))
		})
}

// A subscriptionAction gets a subscription that exists, and its topic's full name.
type subscriptionAction func(ctx context.Context, s *session, topic string, sub api.Subscription) error

func (a *app) destroysSubscription(use, short string, act subscriptionAction) *cobra.Command {
	return a.yesFlag(a.oneSubscriptionFlags(command(use, short, a.onSubscription(changing, act))))
}

// oneSubscriptionFlags adds --topic and --subscription, and requires both.
func (a *app) oneSubscriptionFlags(cmd *cobra.Command) *cobra.Command {
	a.topicFlags(cmd)
	a.subscriptionFlag(cmd, "the subscription's `name`")
	must(cmd.MarkFlagRequired("subscription"))
	return cmd
}

// onSubscription finds the one that --subscription names, or without that flag, the topic's only one.
func (a *app) onSubscription(how access, act subscriptionAction) func(context.Context) error {
	return a.onTopic(how, func(ctx context.Context, s *session, topic string) error {
		t, err := s.Topic(ctx, topic)
		if err != nil {
			return err
		}
		wanted, names := a.subscription, durableNames(t)
		if wanted == "" && len(names) == 1 {
			wanted = names[0]
		}
		if i := slices.IndexFunc(t.Subscriptions, func(sub api.Subscription) bool { return sub.Name == wanted }); i >= 0 {
			return act(ctx, s, t.Name, t.Subscriptions[i])
		}
		return errNoSubscription(t.Name, wanted, names)
	})
}

// errNoSubscription says what there is to choose from. wanted is empty if none was named.
func errNoSubscription(topic, wanted string, names []string) error {
	switch choice := shorten(strings.Join(names, ", "), 300); {
	case len(names) == 0:
		return fmt.Errorf("%s has no subscriptions", topic)
	case wanted == "":
		return fmt.Errorf("%s has several subscriptions; give --subscription with one of %s", topic, choice)
	default:
		return fmt.Errorf("%s has no subscription %.80q; it has %s", topic, wanted, choice)
	}
}

func durableNames(t api.Topic) (names []string) {
	for _, sub := range t.Subscriptions {
		if sub.Durable {
			names = append(names, sub.Name)
		}
	}
	return names
}
