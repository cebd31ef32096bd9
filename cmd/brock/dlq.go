package main

import (
	"context"
	"iter"
	"time"

	"github.com/spf13/cobra"

	"github.com/brock/brock/internal/api"
)

func (a *app) dlqList() *cobra.Command {
	var (
		v     viewing
		after string
	)
	scope := &letterScope{app: a}
	cmd := scope.command("list", "List dead letters with their causes, the oldest of each subscription first; with no --topic, those of all topics", existing,
		func(ctx context.Context, s *session) error {
			var last api.DeadRecord
			var hasMore bool
			// One more than is shown tells whether there are more.
			found := s.FindLetters(ctx, scope.LetterFilter, after, min(v.limit, maxLimit)+1, v.view(a.json))
			letters := func(yield func(api.DeadRecord, error) bool) {
				left := v.limit
				for d, err := range found {
					hasMore = err == nil && left == 0
					if hasMore || !yield(d, err) {
						return
					}
					left--
					last = d
				}
			}
			var err error
			if a.json {
				_, err = printJSONList(letters)
			} else {
				err = v.lettersAsTable(letters, scope)
			}
			if err == nil && hasMore {
				noteMoreLetters(scope, v.limit, last.Cursor, after == "")
			}
			return err
		})
	v.flags(cmd, 100, "how many to show")
	cmd.Flags().StringVar(&after, "after", "", "go on behind the letter that has this `cursor`")
	cmd.Example = `  brock dlq list
  brock dlq list --topic orders --cause timeout`
	return cmd
}

// maxLimit leaves room for one more in the 31 bits that the server takes.
const maxLimit = 1<<31 - 2

func noteMoreLetters(scope *letterScope, shown int, cursor string, fromStart bool) {
	advice := "raise --limit for more"
	if cursor != "" {
		advice += ", or go on with --after " + cursor
	}
	if fromStart && scope.isOneSubscription() {
		note("these are the oldest %d of %d; %s", shown, scope.listed, advice)
	} else {
		note("there are more than these %d; %s", shown, advice)
	}
}

// lettersAsTable adds the columns that say whose a letter is, unless all are of one subscription.
func (v *viewing) lettersAsTable(letters iter.Seq2[api.DeadRecord, error], scope *letterScope) error {
	isMixed := scope.Topic == "" || scope.Subscription == ""
	header := []string{"ID"}
	if isMixed {
		header = append(header, "TOPIC", "SUBSCRIPTION")
	}
	// The message's first ID is easily taken for the letter's, so it is shown only to those who ask for everything.
	if v.wide {
		header = append(header, "ORIGIN")
	}
	out := newTable(v.header(append(header, "AGE", "ATTEMPTS", "CAUSE")...)...)
	now := time.Now()
	for d, err := range letters {
		if err != nil {
			return err
		}
		cells := []string{idText(d.ID, false)}
		if isMixed {
			cells = append(cells, originText(d), d.Subscription)
		}
		if v.wide {
			cells = append(cells, idText(d.OriginID, false))
		}
		out.row(v.cells(d.Record, append(cells, age(d.PublishTime, now), number(d.Attempts), v.cell(d.Cause))...)...)
		if err := out.printIfLong(); err != nil {
			return err
		}
	}
	return out.print()
}

// originText names the dead-letter topic where only --kept-on can reach the letter.
func originText(d api.DeadRecord) string {
	if d.OriginDeleted {
		return d.OriginTopic + " (deleted; kept on " + d.Topic + ")"
	}
	return d.OriginTopic
}

func (a *app) dlqCauses() *cobra.Command {
	scope := &letterScope{app: a}
	cmd := scope.command("causes", "Count dead letters by their cause, the most common first", existing,
		func(ctx context.Context, s *session) error {
			survey, err := scope.survey(ctx, s)
			if err != nil {
				return err
			}
			if a.json {
				return printJSON(survey)
			}
			out := newTable("COUNT", "CAUSE")
			for _, group := range survey.Groups {
				out.row(number(group.Count), group.Label)
			}
			if survey.Others > 0 {
				out.row(number(survey.Others), "(other causes)")
			}
			return out.print()
		})
	cmd.Long = cmd.Short + `.

Causes that differ only in words with digits, such as IDs, count as one.`
	return cmd
}
