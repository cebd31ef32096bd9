package main

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/brock/brock/internal/api"
	"github.com/brock/brock/internal/name"
)

// completionWait keeps a busy store or a slow server from freezing the shell.
const completionWait = time.Second

// complete offers a flag's values from the store. Where that fails it offers none.
func (a *app) complete(cmd *cobra.Command, flag string, list func(context.Context, *session) ([]string, error)) {
	must(cmd.RegisterFlagCompletionFunc(flag, func(cmd *cobra.Command, _ []string, typed string) (names []string, _ cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionWait)
		defer cancel()
		if err := a.with(ctx, existing, func(s *session) (err error) {
			names, err = list(ctx, s)
			return err
		}); err != nil {
			cobra.CompDebugln(visible(oneLine(err)), false)
		}
		names = slices.DeleteFunc(names, func(n string) bool { return !strings.HasPrefix(n, typed) || visible(n) != n })
		slices.Sort(names)
		return slices.Compact(names), cobra.ShellCompDirectiveNoFileComp
	}))
}

func completeWith(cmd *cobra.Command, flag string, values ...string) {
	must(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)))
}

// topicNames gives each topic by the shortest name that reaches it.
func (a *app) topicNames(ctx context.Context, s *session) (names []string, err error) {
	stats, err := s.Stats(ctx)
	if err != nil {
		return nil, err
	}
	namespace, err := a.fullNamespace(stats.Tenant)
	tenant, _, _ := strings.Cut(namespace, "/")
	for _, t := range stats.Topics {
		if bare, ok := strings.CutPrefix(t.Name, namespace+"/"); ok {
			names = append(names, bare)
		} else if a.namespace == "" {
			names = append(names, strings.TrimPrefix(t.Name, tenant+"/"))
		}
	}
	return names, err
}

func namespaceNames(ctx context.Context, s *session) (names []string, err error) {
	stats, err := s.Stats(ctx)
	for _, t := range stats.Topics {
		names = append(names, strings.TrimPrefix(name.NamespaceOf(t.Name), stats.Tenant+"/"))
	}
	return names, err
}

func (a *app) subscriptionNames(ctx context.Context, s *session) ([]string, error) {
	topic, err := a.topicName()
	if err != nil {
		return nil, err
	}
	t, err := s.Topic(ctx, topic)
	return letterOwners(t), err
}

// completedSchedules is how many of a topic's soonest schedules are offered. A topic may have millions.
const completedSchedules = 1000

func (a *app) scheduleNames(ctx context.Context, s *session) (names []string, _ error) {
	topic, err := a.topicName()
	if err != nil {
		return nil, err
	}
	for m, err := range s.Schedules(ctx, topic, completedSchedules, api.View{Cut: 1}) {
		if err != nil {
			return names, err
		}
		names = append(names, string(m.Schedule.Name))
	}
	return names, nil
}

func (a *app) triggerNames(ctx context.Context, s *session) (names []string, err error) {
	triggers, err := a.chosenTriggers(ctx, s)
	for _, t := range triggers {
		names = append(names, t.Name)
	}
	return names, err
}
