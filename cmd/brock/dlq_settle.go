package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/api"
)

func (a *app) dlqRedrive() *cobra.Command {
	choice := &letterChoice{scope: letterScope{app: a}}
	return choice.flags(choice.scope.command("redrive", "Give dead letters back to the subscription that failed them", changing,
		func(ctx context.Context, s *session) error {
			req, err := choice.request(ctx, s)
			if err != nil {
				return err
			}
			moved, err := req.send(ctx, s.Redrive)
			if errors.Is(err, brock.ErrNotFound) && choice.scope.isOneSubscription() {
				return fmt.Errorf("%w; create the subscription or trigger again to redrive its letters", err)
			}
			if err != nil {
				return err
			}
			if stranded := req.survey.Count - req.survey.Redrivable; stranded > 0 {
				return fmt.Errorf("redrove %s, and left %d whose subscription has been deleted", plural(moved.Count, "dead letter"), stranded)
			}
			if moved.Count < len(req.Letters.Letters) {
				return fmt.Errorf("redrove %d of %s: the rest are not on the list, or their subscription has been deleted", moved.Count, req.what)
			}
			return choice.report("redrove", moved)
		}))
}

func (a *app) dlqDiscard() *cobra.Command {
	choice := &letterChoice{scope: letterScope{app: a}}
	return a.yesFlag(choice.flags(choice.scope.command("discard", "Take dead letters off the list without delivering them", changing,
		func(ctx context.Context, s *session) error {
			req, err := choice.request(ctx, s)
			if err != nil {
				return err
			}
			if err := a.confirm(ctx, "discard %s %s", req.what, choice.scope.describe()); err != nil {
				return err
			}
			discarded, err := req.send(ctx, s.Discard)
			if err != nil {
				return err
			}
			return choice.report("discarded", discarded)
		})))
}

// A letterChoice is what --id and --all choose within a scope.
type letterChoice struct {
	scope letterScope
	ids   []api.ID
	all   bool
}

func (c *letterChoice) flags(cmd *cobra.Command) *cobra.Command {
	seen := map[api.ID]bool{}
	listFlag(cmd, "id", "`IDs` from \"dlq list\" or the page, with commas between; may be repeated", func(list string) error {
		for text := range strings.SplitSeq(list, ",") {
			id, err := parseID(strings.TrimSpace(text))
			if err != nil {
				return err
			} else if !seen[id] {
				seen[id], c.ids = true, append(c.ids, id)
			}
		}
		return nil
	})
	cmd.Flags().BoolVar(&c.all, "all", false, "every dead letter that \"dlq list\" would show with the same flags")
	cmd.Flag("topic").Usage = "the `topic` that the messages failed on, not the dead-letter topic"
	exactlyOne(cmd, "id", "all")
	return cmd
}

// A letterRequest is a choice as the server takes it.
type letterRequest struct {
	api.Letters
	topic, subscription string
	what                string     // such as "3 dead letters"
	survey              api.Survey // if the letters had to be counted first
}

func (c *letterChoice) request(ctx context.Context, s *session) (letterRequest, error) {
	scope := &c.scope
	req := letterRequest{what: plural(len(c.ids), "dead letter")}
	switch {
	case len(c.ids) > 0 && scope.app.subscription == "" && len(scope.subscriptions) > 1:
		return req, scope.errUnclear() // Each subscription's letters may have the same IDs.
	case scope.isOneSubscription():
		req.topic, req.subscription = scope.Topic, scope.Subscription
		req.IDs, req.All = c.ids, c.all
		if c.all {
			req.what = fmt.Sprintf("every dead letter (now %d)", scope.listed)
		}
	case scope.KeptOn == "" && !scope.searches():
		return req, scope.errUnclear()
	case c.all:
		return c.requestMatching(ctx, s)
	case scope.LetterFilter != api.LetterFilter{KeptOn: scope.KeptOn}:
		return req, errors.New("--id goes with --topic and --subscription, or with --kept-on alone; use --all for what a search finds")
	default:
		for _, id := range c.ids {
			req.Letters.Letters = append(req.Letters.Letters, api.LetterID{KeptOn: scope.KeptOn, ID: id})
		}
	}
	return req, nil
}

// requestMatching counts the letters first, so that the request takes in no others than those that the user is asked about.
func (c *letterChoice) requestMatching(ctx context.Context, s *session) (letterRequest, error) {
	survey, err := c.scope.survey(ctx, s)
	return letterRequest{
		Letters: api.Letters{Matching: &c.scope.LetterFilter, Through: survey.Through},
		what:    plural(survey.Count, "dead letter"),
		survey:  survey,
	}, err
}

func (req letterRequest) send(ctx context.Context, route func(ctx context.Context, topic, subscription string, which api.Letters) (api.Count, error)) (api.Count, error) {
	if req.Matching != nil && req.survey.Count == 0 {
		return api.Count{}, nil
	}
	return route(ctx, req.topic, req.subscription, req.Letters)
}

// report fails if an ID was not on the list, which the store passes over in silence.
func (c *letterChoice) report(verb string, done api.Count) error {
	if done.Count < len(c.ids) {
		return fmt.Errorf("%s %d of %s: the rest are not on the list", verb, done.Count, plural(len(c.ids), "dead letter"))
	}
	return c.scope.app.report(done, "%s %s", verb, plural(done.Count, "dead letter"))
}
