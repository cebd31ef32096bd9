package state

import (
	"github.com/brock/brock/internal/access"
	"github.com/brock/brock/internal/codec"
)

// TokenWith returns the token whose secret has that hash, or nil.
func (s *State) TokenWith(hash access.Hash) *access.Token { return s.tokensByHash[hash] }

// AddToken stores a token under a name that is free.
type AddToken struct{ Token access.Token }

var kindAddToken = declareEntry[AddToken](80 | codec.MustUnderstand)

func (*AddToken) kind() codec.Tag { return kindAddToken }

// Fields codes e.
func (e *AddToken) Fields(c *codec.Codec) { c.Struct(1, e.Token.Fields) }

func (e *AddToken) apply(s *State) bool {
	token := e.Token
	if s.Tokens[token.Name] != nil || s.tokensByHash[token.Hash] != nil {
		return false
	}
	s.Tokens[token.Name] = &token
	s.tokensByHash[token.Hash] = &token
	return true
}

// RevokeToken deletes a token.
type RevokeToken struct{ Name string }

var kindRevokeToken = declareEntry[RevokeToken](81 | codec.MustUnderstand)

func (*RevokeToken) kind() codec.Tag { return kindRevokeToken }

// Fields codes e.
func (e *RevokeToken) Fields(c *codec.Codec) { c.Text(1, &e.Name) }

func (e *RevokeToken) apply(s *State) bool {
	token := s.Tokens[e.Name]
	if token == nil {
		return false
	}
	delete(s.Tokens, token.Name)
	delete(s.tokensByHash, token.Hash)
	return true
}

// A tokenSection holds one token.
type tokenSection AddToken

var kindTokenSection = declareSection[tokenSection](8 | codec.MustUnderstand)

func (*tokenSection) kind() codec.Tag { return kindTokenSection }

func (sec *tokenSection) Fields(c *codec.Codec) { (*AddToken)(sec).Fields(c) }

func (sec *tokenSection) apply(s *State) bool { return (*AddToken)(sec).apply(s) }
