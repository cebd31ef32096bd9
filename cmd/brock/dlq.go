package main

import (
	"context"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/brock/brock/internal/api"
)

func (a *app) dlqCommand(use, short string, how access, act subscriptionAction) *cobra.Command {
	cmd := a.topicFlags(command(use, short, a.onSubscription(how, act)))
	cmd.Flag("topic").Usage = "the `topic` that the messages failed on, not the dead-letter topic"
	a.subscriptionFlag(cmd, "the `name` of the subscription that failed them (default: the topic's only one)")
	return cmd
}

func (a *app) dlqList() *cobra.Command {
	var v viewing
	cmd := a.dlqCommand("list", "List a subscription's dead letters with their causes, oldest first", existing,
		func(ctx context.Context, s *session, topic string, sub api.Subscription) error {
			letters := s.DeadLetters(ctx, topic, sub.Name, v.limit, v.view(a.json))
			show := v.lettersAsTable
			if a.json {
				show = printJSONList[api.DeadRecord]
			}
			shown, err := show(letters)
			if err == nil && shown == v.limit && sub.DeadLetters > int64(v.limit) {
				note("these are the oldest %d of %d; raise --limit for more", v.limit, sub.DeadLetters)
			}
			return err
		})
	v.flags(cmd, 100, "how many to show")
	return cmd
}

func (v *viewing) lettersAsTable(letters iter.Seq2[api.DeadRecord, error]) (shown int, err error) {
	out := newTable(v.header("ID", "ORIGIN", "AGE", "ATTEMPTS", "CAUSE")...)
	now := time.Now()
	for d, err := range letters {
		if err != nil {
			return shown, err
		}
		out.row(v.cells(d.Record, idText(d.ID, false), idText(d.OriginID, false), age(d.PublishTime, now), number(d.Attempts), v.cell(d.Cause))...)
		if err := out.printIfLong(); err != nil {
			return shown, err
		}
		shown++
	}
	return shown, out.print()
}

func (a *app) dlqRedrive() *cobra.Command {
	var which letters
	return which.flags(a.dlqCommand("redrive", "Give dead letters back to the subscription that failed them", changing,
		func(ctx context.Context, s *session, topic string, sub api.Subscription) error {
			moved, err := s.Redrive(ctx, topic, sub.Name, which.Letters)
			if err != nil {
				return err
			}
			return which.report(a, "redrove", moved)
		}))
}

func (a *app) dlqDiscard() *cobra.Command {
	var which letters
	return a.yesFlag(which.flags(a.dlqCommand("discard", "Take dead letters off the list without delivering them", changing,
		func(ctx context.Context, s *session, topic string, sub api.Subscription) error {
			what := plural(len(which.IDs), "dead letter")
			if which.All {
				what = fmt.Sprintf("every dead letter (now %d)", sub.DeadLetters)
			}
			if err := a.confirm(ctx, "discard %s of subscription %s of %s", what, sub.Name, topic); err != nil {
				return err
			}
			discarded, err := s.Discard(ctx, topic, sub.Name, which.Letters)
			if err != nil {
				return err
			}
			return which.report(a, "discarded", discarded)
		})))
}

// letters is the choice that --id and --all make.
type letters struct{ api.Letters }

func (l *letters) flags(cmd *cobra.Command) *cobra.Command {
	seen := map[api.ID]bool{}
	listFlag(cmd, "id", "`IDs` from \"dlq list\", with commas between; may be repeated", func(list string) error {
		for text := range strings.SplitSeq(list, ",") {
			id, err := parseID(strings.TrimSpace(text))
			if err != nil {
				return err
			} else if !seen[id] {
				seen[id], l.IDs = true, append(l.IDs, id)
			}
		}
		return nil
	})
	cmd.Flags().BoolVar(&l.All, "all", false, "every dead letter on the list")
	exactlyOne(cmd, "id", "all")
	return cmd
}

// report fails if an ID was not on the list, which the store passes over in silence.
func (l *letters) report(a *app, verb string, done api.Count) error {
	if done.Count < len(l.IDs) {
		return fmt.Errorf("%s %d of %s: the rest are not on the list", verb, done.Count, plural(len(l.IDs), "dead letter"))
	}
	return a.report(done, "%s %s", verb, plural(done.Count, "dead letter"))
}
