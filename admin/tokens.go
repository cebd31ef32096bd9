package admin

import (
	"github.com/brock/brock/internal/access"
	"github.com/brock/brock/internal/api"
	"github.com/brock/brock/internal/engine/gateway"
)

func tokenOf(t gateway.TokenStatus) api.Token {
	return api.Token{
		TokenRequest: api.TokenRequest{Name: t.Name, Publish: t.Publish, Consume: t.Consume, Expires: t.Expires},
		Created:      t.Created, Connections: t.Connections,
	}
}

func (s *server) tokens(c *call) error {
	tokens, err := s.gateway.Tokens(c.ctx)
	return reply(c, mapped(tokens, tokenOf), err)
}

func (s *server) createToken(c *call) error {
	request, err := decode[api.TokenRequest](c)
	if err != nil {
		return err
	}
	token, secret, err := s.gateway.CreateToken(c.ctx, access.Token{Name: request.Name, Publish: request.Publish, Consume: request.Consume, Expires: request.Expires})
	return reply(c, api.CreatedToken{Token: tokenOf(gateway.TokenStatus{Token: &token}), Secret: secret}, err)
}

func (s *server) revokeToken(c *call) error { return s.gateway.RevokeToken(c.ctx, c.query.Get("name")) }
