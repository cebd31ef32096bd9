package admin

// These admit the requests of workers, which are all that a token opens.

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/api"
	"github.com/brock/brock/internal/bridge"
	"github.com/brock/brock/internal/engine/gateway"
	"github.com/brock/brock/internal/engine/proxy"
	"github.com/brock/brock/internal/stream"
)

var gatewayOf = bridge.GatewayOf.(func(*brock.Log) *gateway.Gateway)

// admit finds out who is calling. It gives the call a Caller if that is the bearer of a token, or is on a route of a consumer.
func (s *server) admit(c *call, route api.Route) (err error) {
	peer := proxy.Peer{Protocol: "http", Address: c.r.RemoteAddr}
	if route == api.Stream {
		peer.Protocol = "stream"
	}
	if isOnSocket(c.r) {
		peer.Address = "socket"
	}
	token, isBearer := gateway.BearerToken(c.r.Header.Get("Authorization"))
	if !isBearer || route == api.Metrics {
		if c.digest, err = s.guard.admit(c.r, route); err != nil {
			return err
		}
		c.signed = s.guard != nil
		if route.IsForWorkers() && route != api.Publish {
			c.caller, err = s.gateway.AdmitOwner(peer)
		}
		return err
	}

	if !s.opts.BehindTLSProxy && !isPrivate(c.r) {
		return s.gateway.RefuseUnprotected(peer)
	}
	if c.caller, err = s.gateway.Admit(peer, token); err != nil {
		return err
	}
	if !route.IsForWorkers() {
		return c.caller.Refuse(gateway.Forbidden, fmt.Errorf("%w: a token does not open %.10s %.80q, but only POST under /api/ to "+
			"messages, receive, ack, nack, snooze and extend; admin routes need the admin secret", api.ErrForbidden, route.Method, route.Path))
	}
	return nil
}

func isOnSocket(r *http.Request) bool {
	_, isUnix := r.Context().Value(http.LocalAddrContextKey).(*net.UnixAddr)
	return isUnix
}

// isPrivate reports whether nobody on a network can have read a request.
func isPrivate(r *http.Request) bool {
	return r.TLS != nil || isOnSocket(r) || gateway.IsLoopback(r.RemoteAddr)
}

// asCaller runs a handler for a call that has a Caller. A revocation ends it, and its error says only what the caller may know.
func (c *call) asCaller(handle func() error) error {
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	defer context.AfterFunc(c.caller.Context(), cancel)()
	c.ctx = ctx
	err := handle()
	if ended := context.Cause(c.caller.Context()); ended != nil && (errors.Is(err, context.Canceled) || errors.Is(err, brock.ErrClosed) || errors.Is(err, proxy.ErrNoLease)) {
		err = ended
	}
	return c.caller.Censor(err)
}

// leave follows the answer.
func (c *call) leave() {
	if c.caller != nil {
		c.caller.Release(c.reserved)
		c.caller.Leave()
	}
}

// stream serves package remote.
func (s *server) stream(c *call) error {
	if err := checkUpgrade(c.w, c.r); err != nil {
		return c.caller.Refuse(gateway.Malformed, err)
	}
	s.streams.RLock()
	defer s.streams.RUnlock()
	c.replied = true
	stream.Serve(s.stop, c.w, c.r, c.caller)
	return nil
}

// checkUpgrade names what is in the way of a WebSocket. The library's own refusal would look to the client like that of a proxy.
func checkUpgrade(w http.ResponseWriter, r *http.Request) error {
	asksForUpgrade := strings.Contains(strings.ToLower(strings.Join(r.Header.Values("Connection"), ",")), "upgrade")
	if !r.ProtoAtLeast(1, 1) || !asksForUpgrade || !strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
		return invalid("this route is a WebSocket for package remote, so a proxy must use HTTP/1.1, and pass the headers Upgrade and Connection on")
	}
	for {
		switch writer := w.(type) {
		case http.Hijacker:
			return nil
		case interface{ Unwrap() http.ResponseWriter }:
			w = writer.Unwrap()
		default:
			return invalid("this route is a WebSocket for package remote, and middleware on the server is in its way; its ResponseWriter needs an Unwrap method")
		}
	}
}
