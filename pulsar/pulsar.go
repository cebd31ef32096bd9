// Package pulsar lets Apache Pulsar's clients use a [brock.Log] as they would a standalone broker.
//
// [Serve] speaks the binary protocol, and [NewAdminHandler] has the routes of the admin API that set
// tenants, namespaces and topics up. A receipt means that the message is durable. What is
// left out, such as transactions and chunking, gets an error that names it. docs/pulsar.md has the details.
package pulsar

import (
	"cmp"
	"context"
	"math"
	"net"
	"net/http"
	"strings"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/api"
	"github.com/brock/brock/internal/bridge"
	"github.com/brock/brock/internal/engine/gateway"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/pulsar/mapping"
	"github.com/brock/brock/internal/pulsar/rest"
	"github.com/brock/brock/internal/pulsar/server"
)

const defaultPort = 6650

var gatewayOf = bridge.GatewayOf.(func(*brock.Log) *gateway.Gateway)

// Options configures [Serve] and [NewAdminHandler]. With the zero value, each client needs a token from "brock token create".
type Options struct {
	// NoAuth gives every right to any client on this machine, whatever credentials it shows. [Serve] then takes only a listener on loopback.
	NoAuth bool
	// BehindTLSProxy says that a proxy provides TLS. Otherwise a token that comes from
	// another machine without TLS is refused, since anyone on its way could use it. It cannot go with NoAuth.
	BehindTLSProxy bool
	// NoDedup stores a message even if its producer has used its sequence ID before, as Pulsar does by default.
	// A client that loses its connection may then have a message stored twice.
	NoDedup bool

	// Secret opens the admin API to a client that shows it as its token. It needs at least
	// 16 bytes, unless NoAuth is set. White space around it does not count. [Serve] ignores it.
	Secret string
	// BrokerPort is where a lookup over HTTP sends the client, on the host that it has asked. The default is 6650. [Serve] ignores it.
	BrokerPort int
}

func (opts Options) door(log *brock.Log) (mapping.Door, error) {
	switch {
	case log == nil:
		return mapping.Door{}, fault.New(fault.ErrInvalid, "the Log is nil")
	case opts.NoAuth && opts.BehindTLSProxy:
		return mapping.Door{}, fault.New(fault.ErrInvalid, "NoAuth cannot go with BehindTLSProxy, since a proxy makes every client seem to be on this machine")
	}
	return mapping.Door{Gateway: gatewayOf(log), NoAuth: opts.NoAuth, BehindTLSProxy: opts.BehindTLSProxy}, nil
}

// Serve accepts Pulsar's clients until ctx ends, and then returns nil. If the Log is closed first, it returns
// [brock.ErrClosed]. Before it returns for any reason, it closes the listener and every connection.
//
// For TLS, pass a listener from [crypto/tls.NewListener], with nothing wrapped around it.
func Serve(ctx context.Context, log *brock.Log, listener net.Listener, opts Options) error {
	if listener == nil {
		return fault.New(fault.ErrInvalid, "the listener is nil")
	}
	defer func() { _ = listener.Close() }() // it may have been closed already, to end Accept
	door, err := opts.door(log)
	if err != nil {
		return err
	}
	if address := listener.Addr().String(); opts.NoAuth && !gateway.IsLoopback(address) {
		return fault.New(fault.ErrInvalid, "NoAuth is allowed on loopback only, and the listener is on %s", address)
	}
	return server.Serve(ctx, listener, server.Config{Door: door, MaxMessageBytes: log.Options().MaxMessageBytes, Deduplicate: !opts.NoDedup})
}

// NewAdminHandler returns Pulsar's admin API and its lookups over HTTP. Mount it at /admin/ and /lookup/, and strip no prefix.
func NewAdminHandler(log *brock.Log, opts Options) (http.Handler, error) {
	door, err := opts.door(log)
	secret := strings.TrimSpace(opts.Secret)
	switch {
	case err != nil:
		return nil, err
	case len(secret) < api.MinSecret && (secret != "" || !opts.NoAuth):
		return nil, fault.New(fault.ErrInvalid, "Pulsar's admin API needs a Secret of at least %d bytes, or else NoAuth", api.MinSecret)
	case opts.BrokerPort < 0 || opts.BrokerPort > math.MaxUint16:
		return nil, fault.New(fault.ErrInvalid, "BrokerPort is %d, which is no port", opts.BrokerPort)
	}
	return rest.New(rest.Config{Door: door, Log: log, Secret: secret, BrokerPort: cmp.Or(opts.BrokerPort, defaultPort), Deduplicate: !opts.NoDedup}), nil
}
