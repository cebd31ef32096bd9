package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/brock/brock/internal/api"
)

// A letterScope holds the flags that say which dead letters a command is about.
type letterScope struct {
	app *app
	api.LetterFilter
	// subscriptions has all that the topic's letters could be of, if --topic is given.
	subscriptions []string
	// listed is how many letters the scope has before any search, as far as that is known.
	listed int64
}

// searchFlagNames are those that look into the letters.
var searchFlagNames = []string{"key", "key-contains", "cause", "payload"}

// command returns one that runs act once the scope is resolved.
func (scope *letterScope) command(use, short string, how access, act func(context.Context, *session) error) *cobra.Command {
	a := scope.app
	var cmd *cobra.Command
	cmd = command(use, short, func(ctx context.Context) error {
		// An unset variable in a script must not widen the choice.
		if err := refuseEmpty(cmd, append([]string{"topic", "kept-on"}, searchFlagNames...)); err != nil {
			return err
		}
		if err := scope.checkNames(); err != nil {
			return err
		}
		return a.with(ctx, how, func(s *session) error {
			if err := scope.resolve(ctx, s); err != nil {
				return err
			}
			if err := act(ctx, s); err != nil {
				return err
			}
			scope.noteOtherLetters()
			return nil
		})
	})
	a.optionalTopicFlag(cmd, "the `topic` that the messages failed on, not the dead-letter topic (default: all)")
	a.namespaceFlag(cmd, `"default"`)
	a.subscriptionFlag(cmd, "the `name` of the subscription that failed them, even if it has been deleted (default: the topic's only one)")
	flags := cmd.Flags()
	flags.StringVar(&scope.KeptOn, "kept-on", "", "only those on this dead-letter `topic`")
	flags.BoolVar(&scope.TopicDeleted, "topic-deleted", false, "only those that failed on a topic which has been deleted since")
	flags.StringVar((*string)(&scope.Key), "key", "", "only those with exactly this `key`")
	flags.StringVar((*string)(&scope.KeyContains), "key-contains", "", "only those with this `text` in their key, in any case")
	flags.StringVar((*string)(&scope.Cause), "cause", "", "only those with this `text` in their cause, in any case, or with a cause that \"dlq causes\" prints")
	flags.StringVar((*string)(&scope.Payload), "payload", "", "only those with this `text` in their payload, in any case")
	a.complete(cmd, "kept-on", a.topicNames)
	return cmd
}

// checkNames completes the names of the topics, as far as that needs no store.
func (scope *letterScope) checkNames() (err error) {
	a := scope.app
	if a.topic == "" && scope.KeptOn == "" && a.namespace+a.tenant != "" {
		return errors.New("--namespace and --tenant only complete a name; give --topic too")
	}
	if a.topic != "" {
		scope.Topic, err = a.topicName()
	}
	if err == nil && scope.KeptOn != "" {
		scope.KeptOn, err = a.completeTopic("--kept-on", scope.KeptOn)
	}
	scope.Subscription = a.subscription
	return err
}

// resolve checks the subscription. If none is named, it takes the topic's only one.
func (scope *letterScope) resolve(ctx context.Context, s *session) error {
	if scope.Topic == "" {
		return nil
	}
	t, err := s.Topic(ctx, scope.Topic)
	if err != nil {
		return err
	}
	scope.Topic = t.Name
	scope.subscriptions = letterOwners(t)
	durable := durableNames(t)
	isAttached := slices.ContainsFunc(t.Subscriptions, func(sub api.Subscription) bool { return sub.Name == scope.Subscription })
	switch {
	case len(scope.subscriptions) == 0 && t.HoldsDeadLetters:
		return fmt.Errorf("%s is a dead-letter topic; give it as --kept-on, or give the topic that its letters failed on", t.Name)
	case len(scope.subscriptions) == 0 && !isAttached:
		return errNoSubscription(t.Name, scope.Subscription, nil)
	case scope.Subscription == "" && len(durable) == 1:
		scope.Subscription = durable[0]
	case scope.Subscription == "" && len(scope.subscriptions) == 1:
		scope.Subscription = scope.subscriptions[0]
	case scope.Subscription != "" && !isAttached && !slices.Contains(scope.subscriptions, scope.Subscription):
		return errNoSubscription(t.Name, scope.Subscription, scope.subscriptions)
	}
	for _, sub := range t.Subscriptions {
		if sub.Name == scope.Subscription {
			scope.listed = sub.DeadLetters
		}
	}
	scope.listed = max(scope.listed, countLetters(t, scope.Subscription))
	return nil
}

// letterOwners returns a topic's durable subscriptions, and the others that have left letters.
func letterOwners(t api.Topic) []string {
	names := durableNames(t)
	for _, list := range t.DeadLetterLists {
		if list.Topic == t.Name {
			names = append(names, list.Subscription)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// countLetters counts those that failed on a topic in one subscription, or in all for an empty name.
func countLetters(t api.Topic, subscription string) (count int64) {
	for _, list := range t.DeadLetterLists {
		if list.Topic == t.Name && (subscription == "" || list.Subscription == subscription) {
			count += list.Count
		}
	}
	return count
}

// noteOtherLetters is for a scope that has taken the topic's only subscription, and so leaves out those that have been deleted.
func (scope *letterScope) noteOtherLetters() {
	others := slices.DeleteFunc(slices.Clone(scope.subscriptions), func(name string) bool { return name == scope.Subscription })
	if scope.app.subscription == "" && scope.Subscription != "" && len(others) > 0 {
		note("that was about subscription %s; --subscription also reaches the letters left by %s", scope.Subscription, shorten(strings.Join(others, ", "), 300))
	}
}

func (scope *letterScope) searches() bool {
	return scope.Search != api.Search{} || scope.Cause != "" || scope.TopicDeleted
}

// isOneSubscription reports whether the scope is all the letters of one subscription.
func (scope *letterScope) isOneSubscription() bool {
	return scope.Topic != "" && scope.Subscription != "" && scope.KeptOn == "" && !scope.searches()
}

// errUnclear is for an action whose scope is wider than was probably meant.
func (scope *letterScope) errUnclear() error {
	if scope.Topic == "" {
		return errors.New("give --topic or --kept-on, to say where the letters are")
	}
	return errNoSubscription(scope.Topic, "", scope.subscriptions)
}

// describe completes "dead letters ...".
func (scope *letterScope) describe() string {
	var parts []string
	if scope.Subscription != "" {
		parts = append(parts, "of subscription "+scope.Subscription)
	}
	if scope.Topic != "" {
		parts = append(parts, "of "+scope.Topic)
	}
	if scope.TopicDeleted {
		parts = append(parts, "of deleted topics")
	}
	if scope.KeptOn != "" {
		parts = append(parts, "kept on "+scope.KeptOn)
	}
	if len(parts) == 0 {
		return "of all topics"
	}
	return strings.Join(parts, " ")
}

// survey counts the letters in the scope, by cause.
func (scope *letterScope) survey(ctx context.Context, s *session) (api.Survey, error) {
	progress := newMeter("searching")
	defer progress.clear()
	survey, err := s.Causes(ctx, scope.LetterFilter, func(p api.Progress) { progress.count(p.Done, p.Total) })
	if err != nil {
		return survey, fmt.Errorf("counting the dead letters: %w", err)
	}
	return survey, nil
}
