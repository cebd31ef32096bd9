package mapping

import (
	"github.com/brock/brock/internal/engine/gateway"
	"github.com/brock/brock/internal/engine/proxy"
	"github.com/brock/brock/internal/fault"
)

// A Door admits Pulsar's clients. Package pulsar documents the options.
type Door struct {
	Gateway                *gateway.Gateway
	NoAuth, BehindTLSProxy bool
}

// A Visitor is a client that has yet to be admitted.
type Visitor struct {
	// Address is its host and port.
	Address string
	HasTLS  bool
	// Token is empty if it has shown none. IsOwner says that it has shown the admin secret.
	Token   string
	IsOwner bool
}

// Peer returns the visitor as the log and the page show it.
func (v *Visitor) Peer() proxy.Peer { return proxy.Peer{Protocol: "pulsar", Address: v.Address} }

// Admit returns a Caller, which must Leave. Under NoAuth it ignores any token, since a client may have one for another broker.
func (d *Door) Admit(v *Visitor) (*gateway.Caller, error) {
	isLocal := gateway.IsLoopback(v.Address)
	switch {
	case d.NoAuth && isLocal:
		return d.Gateway.AdmitOwner(v.Peer())
	case v.Token == "":
		return nil, d.Gateway.Refuse(gateway.Unauthorized, v.Peer(), fault.New(fault.ErrUnauthorized,
			`the client has shown no token; give it one from "brock token create", with the authentication method "token"`))
	case !isLocal && !v.HasTLS && !d.BehindTLSProxy:
		return nil, d.Gateway.RefuseUnprotected(v.Peer())
	case v.IsOwner:
		return d.Gateway.AdmitOwner(v.Peer())
	}
	return d.Gateway.Admit(v.Peer(), v.Token)
}
