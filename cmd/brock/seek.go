package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/spf13/cobra"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/api"
)

// endOfLog is past every head, so a seek to it skips all that has been published.
const endOfLog = math.MaxUint64

func (a *app) subscriptionSeek() *cobra.Command {
	var (
		to     api.Position
		latest bool
	)
	cmd := a.destroysSubscription("seek", "Move a subscription, to replay messages or to skip them",
		func(ctx context.Context, s *session, topic string, sub api.Subscription) error {
			if latest {
				to.Seq = endOfLog
			}
			if err := a.confirmSeek(ctx, s, topic, sub, to); err != nil {
				return err
			}
			sought, err := s.Seek(ctx, topic, sub.Name, to)
			if errors.Is(err, brock.ErrBusy) {
				return fmt.Errorf("%w; %s", err, seekAdvice(sub))
			} else if err != nil {
				return err
			}
			result := struct {
				affected
				Places []api.Place `json:"places"`
			}{affected{Topic: topic, Subscription: sub.Name}, sought.Places}
			return a.report(result, "moved subscription %q to %s", sub.Name, placesText(to, sought.Places))
		})
	cmd.Long = cmd.Short + `.

It says which message comes next in each partition. While a consumer is attached, the
subscription must be paused and have nothing in flight: pause it, seek, and resume it.`
	positionFlags(cmd, &to)
	cmd.Flags().Bool("earliest", false, "start at the oldest message that is retained")
	cmd.Flags().BoolVar(&latest, "latest", false, "skip all that has been published")
	exactlyOne(cmd, "earliest", "latest", "seq", "time")
	return cmd
}

func (a *app) subscriptionSkip() *cobra.Command {
	var id api.ID
	cmd := a.destroysSubscription("skip", "Pass over the message that blocks an ordered subscription",
		func(ctx context.Context, s *session, topic string, sub api.Subscription) error {
			if err := a.confirm(ctx, "skip message %s in subscription %s of %s, with no dead letter", idText(id, false), sub.Name, topic); err != nil {
				return err
			}
			if _, err := s.Skip(ctx, topic, sub.Name, id); err != nil {
				return err
			}
			return a.report(affected{Topic: topic, Subscription: sub.Name}, "subscription %q has skipped message %s", sub.Name, idText(id, false))
		})
	cmd.Flags().Func("id", "the message's `SEQ` from \"subscription show\"", func(text string) (err error) {
		id, err = parseID(text)
		if err == nil && id.Seq == 0 {
			return errors.New("sequences start at 1")
		}
		return err
	})
	must(cmd.MarkFlagRequired("id"))
	return cmd
}

func (a *app) confirmSeek(ctx context.Context, s *session, topic string, sub api.Subscription, to api.Position) error {
	if a.yes {
		return nil
	}
	// A service with an older brock has no preview. If it is the position that is invalid, the seek will say so.
	preview, err := s.PreviewSeek(ctx, topic, sub.Name, to)
	if err != nil && !errors.Is(err, brock.ErrInvalid) {
		return err
	}
	return a.confirm(ctx, "move subscription %s of %s, which has a backlog of %d, to %s", sub.Name, topic, sub.Backlog, placesText(to, preview.Places))
}

func seekAdvice(sub api.Subscription) string {
	if sub.Paused {
		return "try again once its handlers have finished"
	}
	return `use "brock subscription pause", seek, and then "brock subscription resume"`
}

// placesText says where a seek really ends, and why if that is not where it was asked to.
func placesText(asked api.Position, places []api.Place) string {
	if len(places) == 0 {
		return positionText(asked) // A service with an older brock does not tell.
	}
	namesPartitions := len(places) > 1 || asked.Partitions != nil
	texts := make([]string, len(places))
	for i, place := range places {
		texts[i] = idText(place.ID, namesPartitions) + placeRemark(asked, place)
	}
	return "sequence " + strings.Join(texts, ", ")
}

func placeRemark(asked api.Position, place api.Place) string {
	switch {
	case place.AtEnd && !asked.Time.IsZero():
		// A subscription does not wait for a time that is yet to come.
		return " (the next to be published, since no message is that late)"
	case place.AtEnd:
		return " (the next to be published)"
	case !asked.Time.IsZero():
		return " (the first that is retained from that time on)"
	case asked.Seq == 0:
		return " (the oldest that is retained)"
	case asked.Seq != place.Seq:
		return " (the next that is retained)"
	}
	return ""
}

func positionText(p api.Position) string {
	switch {
	case p.Seq == endOfLog:
		return "the end"
	case p.Seq > 0:
		return "sequence " + number(p.Seq) + " or the nearest to it"
	case !p.Time.IsZero():
		return timeText(p.Time) + " or the nearest to it"
	}
	return "the oldest message"
}
