package main

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	tokens "github.com/brock/brock/internal/access"
	"github.com/brock/brock/internal/api"
	"github.com/brock/brock/internal/msgfile"
	"github.com/brock/brock/internal/name"
)

func (a *app) tokenCreate() *cobra.Command {
	var wanted api.TokenRequest
	cmd := command("create", "Make a token that opens some topics to a worker, and print it", func(ctx context.Context) error {
		if err := a.completeToken(&wanted); err != nil {
			return err
		}
		return a.with(ctx, creating, func(s *session) error {
			created, err := s.CreateToken(ctx, wanted)
			if err != nil {
				return err
			}
			return a.report(created, "%s", created.Secret)
		})
	})
	cmd.Long = cmd.Short + `.

The store keeps only a hash, so nothing can show the token again. In a topic, * stands
for any characters within one part of the name: 'orders*' is in the default namespace,
and 'shop/*' is all of a namespace. A handler needs publish on the topics that it emits to.`
	cmd.Example = "  brock token create --name billing --topic 'orders*' --allow publish,consume"
	flags := cmd.Flags()
	flags.StringVar(&wanted.Name, "name", "", "a `name` for lists, the page and revoking")
	flags.StringSliceVarP(&wanted.Topics, "topic", "t", nil, "the `topics` that it opens; repeat it, or use commas")
	flags.StringSliceVar(&wanted.Allow, "allow", nil, "what it may do with them: the `rights` publish, consume or both")
	flags.Func("expires", "`when` it ends: a duration such as 30d, or a time (default: never)", func(text string) (err error) {
		wanted.Expires, err = parseExpiry(text)
		return err
	})
	completeWith(cmd, "allow", (tokens.Publish | tokens.Consume).Names()...)
	a.complete(cmd, "topic", a.topicNames)
	for _, flag := range []string{"name", "topic", "allow"} {
		must(cmd.MarkFlagRequired(flag))
	}
	return cmd
}

func parseExpiry(text string) (time.Time, error) {
	if life, err := parseWait(text); err == nil && life > 0 {
		return time.Now().Add(life), nil
	}
	if at, err := msgfile.ParseTime(text); err == nil && at.After(time.Now()) {
		return at, nil
	}
	return time.Time{}, errors.New("use " + durationExample + ", or a time in the future")
}

// completeToken applies --tenant. It checks the flags, so that a mistake creates no store.
func (a *app) completeToken(wanted *api.TokenRequest) error {
	if _, err := tokens.ParseRights(wanted.Allow); err != nil {
		return err
	}
	for i, given := range wanted.Topics {
		full, err := tokens.Pattern(given, cmp.Or(a.tenant, name.DefaultTenant))
		if err != nil {
			return err
		}
		if a.tenant != "" {
			wanted.Topics[i] = full
		}
	}
	return checkName("--name", wanted.Name)
}

func (a *app) tokenList() *cobra.Command {
	return command("list", "List the tokens, and what they open", func(ctx context.Context) error {
		return a.with(ctx, existing, func(s *session) error {
			all, err := s.Tokens(ctx)
			if err != nil {
				return err
			}
			if a.json {
				return printJSON(all)
			}
			out := newTable("NAME", "ALLOWS", "TOPICS", "CONNECTIONS", "EXPIRES")
			for _, t := range all {
				out.row(t.Name, strings.Join(t.Allow, ","), strings.Join(t.Topics, ","), number(t.Connections), expiryText(t.Expires))
			}
			return out.print()
		})
	})
}

func expiryText(at time.Time) string {
	switch {
	case at.IsZero():
		return "never"
	case at.Before(time.Now()):
		return "expired " + at.Format(time.RFC3339)
	}
	return at.Format(time.RFC3339)
}

func (a *app) tokenRevoke() *cobra.Command {
	var tokenName string
	cmd := command("revoke", "Delete a token, and end the connections that use it", func(ctx context.Context) error {
		return a.with(ctx, changing, func(s *session) error {
			if err := s.RevokeToken(ctx, tokenName); err != nil {
				return err
			}
			return a.report(affected{Token: tokenName}, "revoked token %q", tokenName)
		})
	})
	cmd.Flags().StringVar(&tokenName, "name", "", "the token's `name`")
	must(cmd.MarkFlagRequired("name"))
	return cmd
}
