package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
)

func (a *app) topicList() *cobra.Command {
	cmd := command("list", "List the topics", func(ctx context.Context) error {
		return a.with(ctx, existing, func(s *session) error {
			stats, err := s.Stats(ctx)
			if err != nil {
				return err
			}
			topics, err := a.chosenTopics(stats)
			if err != nil {
				return err
			}
			if stats.Error != "" {
				note("the store has stopped accepting writes: %s", stats.Error)
			}
			if stats.DiskFull != "" {
				note("publishes are refused: %s", stats.DiskFull)
			}
			if stats.UpkeepPostponed != "" {
				note("upkeep is postponed: %s", stats.UpkeepPostponed)
			}
			if stats.WaitingWrites > 0 {
				note("the disk is behind, with %s waiting", plural(stats.WaitingWrites, "write"))
			}
			for _, t := range topics {
				noteWaitingSchedules(t)
			}
			if a.json {
				return printJSON(topics)
			}
			out := newTable("TOPIC", "KIND", "PARTITIONS", "PUBLISHED", "RETAINED", "SIZE", "ROOM", "SUBSCRIPTIONS", "SCHEDULED")
			for _, t := range topics {
				kind := "plain"
				if t.HoldsDeadLetters {
					kind = "dead-letters"
				} else if t.Config.Compaction {
					kind = "compacted"
				}
				out.row(t.Name, kind, number(len(t.Heads)), number(t.Published), number(t.Retained), sizeText(t.RetainedBytes),
					limitText(t.Room), number(len(t.Subscriptions)), number(t.Scheduled))
			}
			return out.print()
		})
	})
	a.namespaceFlag(cmd, "all")
	return cmd
}

func (a *app) topicCompact() *cobra.Command {
	return a.topicFlags(command("compact", "Keep only the latest message of each key",
		a.onTopic(changing, func(ctx context.Context, s *session, topic string) error {
			if t, err := s.Topic(ctx, topic); err != nil {
				return err
			} else if !t.Config.Compaction {
				return fmt.Errorf(`%s is not a compacted topic; make it one with "brock topic configure --compaction"`, t.Name)
			}
			progress := newMeter("compacting")
			result, err := s.Compact(ctx, topic, progress.bytes)
			progress.clear()
			if err != nil {
				return err
			}
			return a.report(result, "compacted %s: read %s and kept %d", describe(topic), plural(result.Scanned, "message"), result.Kept)
		})))
}

func (a *app) topicDelete() *cobra.Command {
	return a.yesFlag(a.topicFlags(command("delete", "Delete a topic with its messages and subscriptions",
		a.onTopic(changing, func(ctx context.Context, s *session, topic string) error {
			t, err := s.Topic(ctx, topic)
			if err != nil {
				return err
			}
			messages := plural(t.Retained, "message")
			if t.Scheduled > 0 {
				messages += ", " + plural(t.Scheduled, "scheduled message")
			}
			if err := a.confirm(ctx, "delete topic %s with %s and %s", t.Name, messages, plural(len(t.Subscriptions), "subscription")); err != nil {
				return err
			}
			if err := s.DeleteTopic(ctx, t.Name); err != nil {
				return err
			}
			return a.report(affected{Topic: t.Name}, "deleted %s", describe(t.Name))
		}))))
}
