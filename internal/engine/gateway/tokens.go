package gateway

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"time"

	"github.com/brock/brock/internal/access"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/format"
	"github.com/brock/brock/internal/limit"
	"github.com/brock/brock/internal/name"
	"github.com/brock/brock/internal/state"
)

// secretPrefix lets a person, or a scanner of leaked secrets, tell what a token is.
const secretPrefix = "brock_"

// CreateToken stores a token with the name, topics and expiry of draft. Nothing can show its secret again.
func (g *Gateway) CreateToken(ctx context.Context, draft access.Token) (token access.Token, secret string, err error) {
	if err := checkDraft(&draft); err != nil {
		return token, "", err
	}
	secret = secretPrefix + rand.Text()
	token = access.Token{Name: draft.Name, Hash: access.HashOf(secret), Created: time.Now().UTC(), Expires: draft.Expires.UTC()}
	if token.Publish, err = access.Patterns(draft.Publish, g.catalog.Tenant()); err != nil {
		return token, "", err
	}
	if token.Consume, err = access.Patterns(draft.Consume, g.catalog.Tenant()); err != nil {
		return token, "", err
	}
	err = g.db.Update(ctx, func(tx *commit.Tx) error {
		switch tokens := tx.State().Tokens; {
		case tokens[token.Name] != nil:
			return fault.New(fault.ErrBusy, "there is a token named %s already; revoke it, or choose another name", token.Name)
		case len(tokens) >= limit.Tokens:
			return fault.New(fault.ErrTooLarge, "the store has %d tokens, which is the limit; revoke those that have expired", len(tokens))
		}
		tx.UseFeature(format.Tokens)
		tx.Write(&state.AddToken{Token: token})
		return nil
	})
	return token, secret, err
}

func checkDraft(draft *access.Token) error {
	switch {
	case len(draft.Publish)+len(draft.Consume) == 0:
		return fault.New(fault.ErrInvalid, "the token allows nothing; give it topics to publish to, or to consume")
	case max(len(draft.Publish), len(draft.Consume)) > limit.TokenTopics:
		return fault.New(fault.ErrInvalid, "a token may have %d patterns of topics for each right", limit.TokenTopics)
	case draft.Expired(time.Now()):
		return fault.New(fault.ErrInvalid, "the token would have expired already, at %s", draft.Expires.UTC().Format(time.RFC3339))
	}
	return name.Check("the token's name", draft.Name)
}

// TokenStatus is a token and how much it is in use.
type TokenStatus struct {
	*access.Token
	Connections int
}

// Tokens returns them by name, with those that have expired.
func (g *Gateway) Tokens(ctx context.Context) (all []TokenStatus, err error) {
	err = g.db.View(ctx, func(tx *commit.Tx) error {
		for _, token := range commit.Paced(tx, maps.All(tx.State().Tokens)) {
			all = append(all, TokenStatus{Token: token})
		}
		return nil
	})
	slices.SortFunc(all, func(a, b TokenStatus) int { return cmp.Compare(a.Name, b.Name) })
	g.mu.Lock()
	defer g.mu.Unlock()
	for i := range all {
		if a := g.accounts[all[i].Token]; a != nil {
			all[i].Connections = a.connections
		}
	}
	return all, err
}

// RevokeToken deletes a token, and ends its callers.
func (g *Gateway) RevokeToken(ctx context.Context, tokenName string) error {
	return g.db.Update(ctx, func(tx *commit.Tx) error {
		token := tx.State().Tokens[tokenName]
		if token == nil {
			return fault.New(fault.ErrNotFound, "there is no token named %.80q", tokenName)
		}
		tx.Write(&state.RevokeToken{Name: tokenName})
		g.mu.Lock()
		defer g.mu.Unlock()
		if a := g.accounts[token]; a != nil {
			a.end(fault.New(fault.ErrUnauthorized, "the token %s has been revoked", tokenName))
		}
		return nil
	})
}
