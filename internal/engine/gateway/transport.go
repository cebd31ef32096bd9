package gateway

// These are what every front needs to know of how a token has reached it.

import (
	"net/netip"
	"strings"

	"github.com/brock/brock/internal/engine/proxy"
	"github.com/brock/brock/internal/fault"
)

// BearerToken reads an Authorization header. It takes the name of the scheme in any case, as HTTP has it.
func BearerToken(header string) (token string, isGiven bool) {
	scheme, token, _ := strings.Cut(header, " ")
	return strings.TrimSpace(token), strings.EqualFold(scheme, "Bearer")
}

// IsLoopback reports whether a host and port are on this machine alone.
func IsLoopback(address string) bool {
	parsed, err := netip.ParseAddrPort(address)
	return err == nil && parsed.Addr().IsLoopback()
}

// RefuseUnprotected is Refuse for a token that has come from another machine without TLS.
func (g *Gateway) RefuseUnprotected(peer proxy.Peer) error {
	return g.Refuse(Unauthorized, peer, fault.New(fault.ErrUnauthorized,
		"a token from another machine needs TLS, and this one may have been read on its way; serve TLS, or say that a proxy provides it"))
}
