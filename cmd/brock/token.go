package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	tokens "github.com/brock/brock/internal/access"
	"github.com/brock/brock/internal/api"
	"github.com/brock/brock/internal/msgfile"
	"github.com/brock/brock/internal/name"
)

// A tokenWish is the flags of "token create".
type tokenWish struct {
	api.TokenRequest
	topics, allow []string
}

func (a *app) tokenCreate() *cobra.Command {
	var wish tokenWish
	cmd := command("create", "Make a token that opens some topics to a worker, and print it", func(ctx context.Context) error {
		wanted, err := wish.request(a.tenant)
		if err != nil {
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
and 'shop/*' is all of a namespace. A handler needs to publish to the topics that it emits to.`
	cmd.Example = `  brock token create --name billing --consume orders --publish invoices
  brock token create --name shop --topic 'orders*' --allow publish,consume`
	flags := cmd.Flags()
	flags.StringVar(&wish.Name, "name", "", "a `name` for lists, the page and revoking")
	flags.StringSliceVar(&wish.Publish, "publish", nil, "the `topics` that it may publish to; repeat it, or use commas")
	flags.StringSliceVar(&wish.Consume, "consume", nil, "the `topics` that it may consume")
	flags.StringSliceVarP(&wish.topics, "topic", "t", nil, "more `topics`, for which --allow gives the rights")
	flags.StringSliceVar(&wish.allow, "allow", nil, "the `rights` on each --topic: publish, consume or publish,consume")
	flags.Func("expires", "`when` it ends: a duration such as 30d, or a time (default: never)", func(text string) (err error) {
		wish.Expires, err = parseExpiry(text)
		return err
	})
	completeWith(cmd, "allow", string(tokens.Publish), string(tokens.Consume))
	for _, flag := range []string{"topic", "publish", "consume"} {
		a.complete(cmd, flag, a.topicNames)
	}
	must(cmd.MarkFlagRequired("name"))
	cmd.MarkFlagsRequiredTogether("topic", "allow")
	cmd.MarkFlagsOneRequired("topic", "publish", "consume")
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

// request applies --allow, and --tenant unless that is empty. It checks the flags, so that a mistake creates no store.
func (w tokenWish) request(tenant string) (api.TokenRequest, error) {
	wanted := w.TokenRequest
	for _, right := range w.allow {
		switch tokens.Right(right) {
		case tokens.Publish:
			wanted.Publish = append(wanted.Publish, w.topics...)
		case tokens.Consume:
			wanted.Consume = append(wanted.Consume, w.topics...)
		default:
			return wanted, fmt.Errorf("--allow: %.40q is not a right; use publish, consume or publish,consume", right)
		}
	}
	for _, patterns := range []*[]string{&wanted.Publish, &wanted.Consume} {
		full, err := tokens.Patterns(*patterns, cmp.Or(tenant, name.DefaultTenant))
		if err != nil {
			return wanted, err
		}
		if tenant != "" {
			*patterns = full
		}
	}
	return wanted, checkName("--name", wanted.Name)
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
			out := newTable("NAME", "CONSUMES", "PUBLISHES", "CONNECTIONS", "EXPIRES")
			for _, t := range all {
				out.row(t.Name, strings.Join(t.Consume, ","), strings.Join(t.Publish, ","), number(t.Connections), expiryText(t.Expires))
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
