package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/brock/brock/internal/api"
)

// detailWidth is how much of an error's text a report shows.
const detailWidth = 400

func (a *app) status() *cobra.Command {
	return command("status", "Show what needs attention, the most harmful first, and what to do", func(ctx context.Context) error {
		return a.with(ctx, existing, func(s *session) error {
			overview, err := s.Overview(ctx, "", "")
			if err != nil {
				return err
			}
			if s.local != nil {
				note("no service has the store open, so no subscription has a consumer")
			}
			if a.json {
				return printJSON(struct {
					Totals       api.Totals    `json:"totals"`
					Problems     []api.Problem `json:"problems"`
					ProblemCount int           `json:"problemCount"`
				}{overview.Totals, overview.Problems, overview.ProblemCount})
			}
			return sayLines(statusLines(overview))
		})
	})
}

func statusLines(overview api.Overview) []string {
	totals := overview.Totals
	summary := fmt.Sprintf("%s, a backlog of %d, %s", plural(totals.Topics, "topic"), totals.Backlog, plural(totals.DeadLetters, "dead letter"))
	if totals.FreeBytes >= 0 {
		summary += fmt.Sprintf(", %s on disk, %s free", sizeText(totals.DiskBytes), sizeText(totals.FreeBytes))
	}
	lines := []string{summary}
	for _, p := range overview.Problems {
		lines = append(lines, "", strings.ToUpper(string(p.Harm))+" "+p.Title, "  "+p.What)
		if p.Detail != "" {
			lines = append(lines, "  "+shorten(string(p.Detail), detailWidth))
		}
		lines = append(lines, "  To do: "+p.Remedy)
		if next := nextCommand(p); next != "" {
			lines = append(lines, "  See: "+next)
		}
	}
	switch unshown := overview.ProblemCount - len(overview.Problems); {
	case overview.ProblemCount == 0:
		lines = append(lines, "nothing needs attention")
	case unshown > 0:
		lines = append(lines, "", fmt.Sprintf(`and %d more, which do less harm; "brock subscription list" shows every subscription`, unshown))
	}
	return lines
}

// nextCommand returns the command that shows the messages behind a problem, if there is one.
func nextCommand(p api.Problem) string {
	switch {
	case p.KeptOn != "" && p.Topic == "":
		return fmt.Sprintf("brock dlq list --topic-deleted --subscription %s --kept-on %s", p.Subscription, p.KeptOn)
	case p.KeptOn != "":
		return fmt.Sprintf("brock dlq list --topic %s --subscription %s --kept-on %s", p.Topic, p.Subscription, p.KeptOn)
	case p.Harm == api.Dead:
		return fmt.Sprintf("brock dlq list --topic %s --subscription %s", p.Topic, p.Subscription)
	case p.Subscription != "":
		return fmt.Sprintf("brock subscription show --topic %s --subscription %s", p.Topic, p.Subscription)
	}
	return ""
}

func (a *app) subscriptionShow() *cobra.Command {
	var v viewing
	cmd := command("show", "Show why a subscription is behind, and the messages that it waits for",
		a.onSubscription(existing, func(ctx context.Context, s *session, topic string, sub api.Subscription) error {
			holdups := []api.Holdup{}
			for h, err := range s.Holdups(ctx, topic, sub.Name, v.limit, v.view(a.json)) {
				if err != nil {
					return err
				}
				holdups = append(holdups, h)
			}
			if a.json {
				return printJSON(struct {
					Topic string `json:"topic"`
					api.Subscription
					Holdups []api.Holdup `json:"holdups"`
				}{topic, sub, holdups})
			}
			now := time.Now()
			if err := sayLines(subscriptionLines(topic, sub, now)); err != nil || len(holdups) == 0 {
				return err
			}
			if err := v.holdupsAsTable(holdups, now); err != nil || !holdups[0].Skippable {
				return err
			}
			return say("To skip the first: brock subscription skip --topic %s --subscription %s --id %s", topic, sub.Name, idText(holdups[0].ID, false))
		}))
	v.flags(cmd, 10, "how many messages to show")
	a.subscriptionFlag(cmd, "the subscription's `name` (default: the topic's only one)")
	return a.topicFlags(cmd)
}

func subscriptionLines(topic string, sub api.Subscription, now time.Time) []string {
	lines := []string{
		fmt.Sprintf("%s on %s is %s. %s", sub.Name, topic, sub.State, sub.Why),
		fmt.Sprintf("backlog %d, in flight %d, held back %d, dead letters %d, gap %d", sub.Backlog, sub.InFlight, sub.HeldBack, sub.DeadLetters, sub.Gap),
	}
	for _, c := range sub.Remote {
		who := strings.TrimSpace("remote consumer " + string(c.Name))
		lines = append(lines, fmt.Sprintf("%s at %s, by %s with %s, for %s", who, c.Address, c.Protocol, credentialText(c.Token), age(c.Since, now)))
	}
	if unlisted := sub.RemoteCount - len(sub.Remote); unlisted > 0 {
		lines = append(lines, "and "+plural(unlisted, "more remote consumer"))
	}
	if h := sub.HandlerTime; h != nil {
		mean := time.Duration(h.Sum / float64(h.Count) * float64(time.Second))
		lines = append(lines, fmt.Sprintf("its handler has taken %v on average, over %s", mean.Round(time.Microsecond), plural(h.Count, "call")))
	}
	if !sub.LastFailureAt.IsZero() {
		lines = append(lines, fmt.Sprintf("last failure, %s ago at %s: %s",
			age(sub.LastFailureAt, now), sub.LastFailureAt.Format(time.RFC3339), shorten(string(sub.LastFailure), detailWidth)))
	}
	if sub.Remedy != "" {
		lines = append(lines, "To do: "+sub.Remedy)
	}
	return lines
}

func credentialText(token string) string {
	if token == "" {
		return "no token"
	}
	return "token " + token
}

func (v *viewing) holdupsAsTable(holdups []api.Holdup, now time.Time) error {
	out := newTable("SEQ", "AGE", "FAILED", "BEHIND", "STATE", "KEY", "PAYLOAD")
	for _, h := range holdups {
		out.row(idText(h.ID, false), age(h.PublishTime, now), number(h.Attempts), number(h.Behind), holdupState(h, now), v.cell(h.Key), v.payload(h.Record))
	}
	return out.print()
}

func holdupState(h api.Holdup, now time.Time) string {
	switch {
	case h.Suspect:
		return "suspect"
	case !h.InFlightSince.IsZero():
		return "in flight for " + age(h.InFlightSince, now)
	case h.RetryAt.After(now) && h.Snoozed:
		return "snoozed for " + age(now, h.RetryAt)
	case h.RetryAt.After(now):
		return "retry in " + age(now, h.RetryAt)
	}
	return "ready"
}
