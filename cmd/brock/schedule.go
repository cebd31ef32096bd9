package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/spf13/cobra"

	"github.com/brock/brock/internal/api"
)

func (a *app) scheduleList() *cobra.Command {
	var v viewing
	cmd := command("list", "List a topic's scheduled messages, soonest first",
		a.onTopic(existing, func(ctx context.Context, s *session, topic string) error {
			t, err := s.Topic(ctx, topic)
			if err != nil {
				return err
			}
			noteWaitingSchedules(t)
			show := v.schedulesAsTable
			if a.json {
				show = printJSONList[api.ScheduledMessage]
			}
			shown, err := show(s.Schedules(ctx, t.Name, v.limit, v.view(a.json)))
			if err == nil && shown == v.limit && t.Scheduled > int64(v.limit) {
				note("these are the soonest %d of %d; raise --limit for more", v.limit, t.Scheduled)
			}
			return err
		}))
	v.flags(cmd, 100, "how many to show")
	return a.topicFlags(cmd)
}

func noteWaitingSchedules(t api.Topic) {
	if t.SchedulesWaiting != "" {
		note("scheduled messages of %s are due, and wait: %s", t.Name, t.SchedulesWaiting)
	}
}

func (v *viewing) schedulesAsTable(messages iter.Seq2[api.ScheduledMessage, error]) (shown int, err error) {
	out := newTable(v.header("NAME", "NEXT", "IN", "CRON")...)
	now := time.Now()
	for m, err := range messages {
		if err != nil {
			return shown, err
		}
		wait := "due"
		if m.Next.After(now) {
			wait = age(now, m.Next)
		}
		content := api.Record{Message: m.Message, Size: m.Size, JSON: m.JSON, Cut: m.Cut}
		out.row(v.cells(content, v.cell(m.Schedule.Name), dueText(m.Next), wait, v.cell(m.Schedule.Cron))...)
		if err := out.printIfLong(); err != nil {
			return shown, err
		}
		shown++
	}
	return shown, out.print()
}

// dueText spells a due time to the second, since --in gives times whose fractions nobody chose.
func dueText(t time.Time) string { return t.UTC().Format(time.RFC3339) }

func (a *app) scheduleDelete() *cobra.Command {
	var names []api.Text
	cmd := command("delete", "Cancel scheduled messages by name",
		a.onTopic(changing, func(ctx context.Context, s *session, topic string) error {
			t, err := s.Topic(ctx, topic)
			if err != nil {
				return err
			}
			what := plural(len(names), "schedule")
			if len(names) == 1 {
				what = fmt.Sprintf("schedule %.80q", names[0])
			}
			if err := a.confirm(ctx, "delete %s of %s", what, t.Name); err != nil {
				return err
			}
			deleted, err := s.Unschedule(ctx, t.Name, names)
			switch {
			case err != nil:
				return err
			case deleted.Count == len(names):
				return a.report(deleted, "deleted %s of %s", what, describe(t.Name))
			case len(names) == 1:
				return fmt.Errorf("%s has no %s: the name is unknown, or its message has been published", t.Name, what)
			case deleted.Count == 0:
				return fmt.Errorf("%s has none of these %s: the names are unknown, or their messages have been published", t.Name, what)
			}
			return fmt.Errorf("deleted %d of %s: the other names are unknown, or their messages have been published", deleted.Count, what)
		}))
	cmd.Example = "  brock schedule delete --topic reminders --name cart-1042"
	seen := map[string]bool{}
	listFlag(cmd, "name", "a `name` from \"schedule list\"; may be repeated", func(name string) error {
		if name == "" {
			return errors.New("a name cannot be empty")
		}
		if !seen[name] {
			seen[name] = true
			names = append(names, api.Text(name))
		}
		return nil
	})
	must(cmd.MarkFlagRequired("name"))
	a.complete(cmd, "name", a.scheduleNames)
	return a.yesFlag(a.topicFlags(cmd))
}
