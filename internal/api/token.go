package api

import (
	"context"
	"net/url"
	"time"
)

// TokenRequest is the body of CreateToken.
type TokenRequest struct {
	Name string `json:"name"`
	// Publish and Consume are the topics on which it has each right. A "*" stands for any characters within one part of a name.
	Publish []string `json:"publish,omitempty"`
	Consume []string `json:"consume,omitempty"`
	// Expires is zero for never.
	Expires time.Time `json:"expires,omitzero"`
}

// Token describes one, with the full form of its topics.
type Token struct {
	TokenRequest
	Created     time.Time `json:"created"`
	Connections int       `json:"connections"`
}

// CreatedToken answers CreateToken. Nothing else ever shows the secret.
type CreatedToken struct {
	Token
	Secret string `json:"token"`
}

// Tokens lists them by name.
func (c *Client) Tokens(ctx context.Context) ([]Token, error) {
	return call[[]Token](ctx, c, request{Route: Tokens})
}

// CreateToken makes one under a name that is free.
func (c *Client) CreateToken(ctx context.Context, wanted TokenRequest) (CreatedToken, error) {
	return call[CreatedToken](ctx, c, request{CreateToken, nil, wanted})
}

// RevokeToken deletes one, and ends its streams.
func (c *Client) RevokeToken(ctx context.Context, name string) error {
	return do(ctx, c, request{RevokeToken, url.Values{"name": {name}}, nil})
}
