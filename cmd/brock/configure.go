package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/api"
	"github.com/brock/brock/internal/limit"
)

// A setting is one field of a topic's config, as a flag and as a row.
type setting struct {
	name, usage string
	isSwitch    bool
	set         func(text string) error
	show        func() string
	value       func() any
}

// member returns the setting's name in a config's JSON, in which case does not matter.
func (s setting) member() string { return strings.ReplaceAll(s.name, "-", "") }

// field returns a setting over *p. fallback describes what a zero stands for, unless that is plain.
func field[T comparable](p *T, parse func(string) (T, error), format func(T) string, name, fallback, usage string) setting {
	_, isSwitch := any(p).(*bool)
	if fallback != "" {
		usage += " (default: " + fallback + ")"
	}
	return setting{
		name: name, usage: usage, isSwitch: isSwitch,
		set: func(text string) (err error) {
			*p, err = parse(text)
			return err
		},
		value: func() any { return *p },
		show: func() string {
			if *p == *new(T) && fallback != "" {
				return fallback + " (default)"
			}
			return format(*p)
		},
	}
}

func settingsOf(c *api.TopicConfig) []setting {
	duration := func(p *api.Duration, name, fallback, usage string) setting {
		return field(p, parseDuration, exactDuration, name, fallback, usage)
	}
	return []setting{
		field(&c.Partitions, parsePartitions, strconv.Itoa, "partitions", "", "the `number` of partitions, which is fixed when the topic is created"),
		field(&c.Compaction, parseSwitch, strconv.FormatBool, "compaction", "", "keep the latest message of each key for ever"),
		field(&c.CompactionThreshold, parseSize, exactSize, "compaction-threshold", "1GiB", "the uncompacted `size` that starts a run"),
		duration(&c.TombstoneTTL, "tombstone-ttl", "7d", "the `duration` for which a tombstone keeps a late write out"),
		duration(&c.KeepAckedFor, "keep-acked-for", "off", "keep acked messages for this `duration`"),
		field(&c.KeepAckedBytes, parseSize, exactSize, "keep-acked-bytes", "off", "keep acked messages up to this `size`"),
		duration(&c.MaxAge, "max-age", "7d", "a stalled subscription loses messages older than this `duration`"),
		field(&c.MaxBacklog, parseCount, limitText, "max-backlog", "100000", "a stalled subscription loses messages beyond this `number`"),
		duration(&c.StalledAfter, "stalled-after", "10m", "the `duration` without an ack after which a subscription is stalled"),
		field(&c.RejectWhenFull, parseSwitch, strconv.FormatBool, "reject-when-full", "", "refuse publishes at --max-backlog, and never trim an unacked message"),
		field(&c.OrphanCap, parseCount, limitText, "orphan-cap", "10000", "the `number` of messages that a topic with no subscription accepts"),
		duration(&c.OrphanMaxAge, "orphan-max-age", "off", "a topic with no subscription loses messages older than this `duration`"),
		duration(&c.SubscriptionExpiry, "subscription-expiry", "off", "delete a subscription that has had no consumer for this `duration`"),
		duration(&c.DedupWindow, "dedup-window", "10m", "the `duration` for which a dedup key is remembered"),
		field(&c.Compatibility, parseCompatibility, api.Compatibility.String, "compatibility", "full-transitive", "the `strategy` that new schemas must meet"),
	}
}

func parseSwitch(text string) (bool, error) {
	on, err := strconv.ParseBool(text)
	if err != nil {
		return false, errors.New("use true or false")
	}
	return on, nil
}

func parsePartitions(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 || n > limit.Partitions {
		return 0, fmt.Errorf("use a number from 1 to %d", limit.Partitions)
	}
	return n, nil
}

func parseCompatibility(text string) (c api.Compatibility, err error) {
	if text != "default" {
		err = c.UnmarshalText([]byte(text))
	}
	return c, err
}

// settingChanges has the values of the settings that are given as flags, by their names in a config's JSON.
type settingChanges map[string]any

func (changes settingChanges) flags(cmd *cobra.Command) {
	for _, s := range settingsOf(new(api.TopicConfig)) {
		record := func(text string) error {
			err := s.set(text)
			changes[s.member()] = s.value()
			return err
		}
		if s.isSwitch {
			cmd.Flags().BoolFunc(s.name, s.usage, record)
		} else {
			cmd.Flags().Func(s.name, s.usage, record)
		}
	}
	completeWith(cmd, "compatibility", api.CompatibilityNames()...)
}

func (a *app) printConfig(cfg api.TopicConfig) error {
	if a.json {
		return printJSON(cfg)
	}
	out := newTable("SETTING", "VALUE")
	for _, s := range settingsOf(&cfg) {
		out.row(s.name, s.show())
	}
	return out.print()
}

func (a *app) topicConfigure() *cobra.Command {
	changes := settingChanges{}
	show := func(t api.Topic, err error) error {
		if err != nil {
			return err
		}
		return a.printConfig(t.Config)
	}
	look := a.onTopic(existing, func(ctx context.Context, s *session, topic string) error { return show(s.Topic(ctx, topic)) })
	change := a.onTopic(creating, func(ctx context.Context, s *session, topic string) error {
		return show(updateTopic(ctx, s, topic, changes))
	})

	cmd := command("configure", "Change the settings that are given, or with none, show them all", func(ctx context.Context) error {
		if len(changes) == 0 {
			return look(ctx)
		}
		return change(ctx)
	})
	cmd.Long = cmd.Short + `.

Changing a setting creates the topic if need be, and gives it a config of its own,
starting from its namespace's. A limit may be "unlimited", and "default" or 0 resets
it. Turn a switch off with =false.`
	cmd.Example = "  brock topic configure --topic pages --compaction --compaction-threshold 256MiB"
	changes.flags(cmd)
	return a.topicFlags(cmd)
}

// updateTopic changes the settings in one step, so that it undoes no change that another makes meanwhile.
func updateTopic(ctx context.Context, s *session, topic string, changes map[string]any) (api.Topic, error) {
	t, err := s.UpdateTopic(ctx, topic, changes)
	if !errors.Is(err, brock.ErrNotFound) {
		return t, err
	}
	// Under NoAutoCreate only a whole config creates a topic, and a service with an older brock takes nothing else.
	if t, err = s.Prospect(ctx, topic); err != nil {
		return t, err
	}
	patch, err := json.Marshal(changes)
	if err != nil {
		return t, err
	}
	if err := json.Unmarshal(patch, &t.Config); err != nil {
		return t, err
	}
	return s.ConfigureTopic(ctx, topic, t.Config)
}
