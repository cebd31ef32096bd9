// Package rest serves the part of Pulsar's admin API that sets a mesh up and watches it, and lookups over HTTP.
package rest

import (
	"context"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/engine/gateway"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/pulsar/mapping"
	"github.com/brock/brock/internal/pulsar/protocol"
)

const (
	mostBodyBytes = 64 << 10
	bodyTime      = 30 * time.Second
)

// Config is what a handler is made from. Package pulsar documents the options.
type Config struct {
	mapping.Door
	Log         *brock.Log
	Secret      string
	BrokerPort  int
	Deduplicate bool
}

type handler struct {
	Config
	mux *http.ServeMux
	// changing keeps two requests from starting with the same settings, or both finding that something is missing.
	changing sync.Mutex
}

// A call is a request that has been admitted.
type call struct {
	*http.Request
	caller *gateway.Caller
	body   []byte
}

// A route returns what is to be sent as JSON, or nil for no content.
type route func(context.Context, *call) (any, error)

// An audience says who may use a route.
type audience int

const (
	owners  audience = iota // have the admin secret
	clients                 // may have a token instead
)

// New returns the handler of /admin/ and /lookup/.
func New(cfg Config) http.Handler {
	h := &handler{Config: cfg, mux: http.NewServeMux()}
	h.add("/", owners, func(_ context.Context, c *call) (any, error) {
		return nil, c.caller.Refuse(gateway.Unsupported, fault.New(mapping.ErrLeftOut, "the route %.10s %.200q of Pulsar's admin API", c.Method, c.URL.Path))
	})
	h.add("GET /admin/v2/clusters", owners, func(context.Context, *call) (any, error) { return []string{protocol.Cluster}, nil })
	h.add("GET /admin/v2/brokers/health", owners, func(context.Context, *call) (any, error) { return plainText("ok"), h.Log.Err() })
	h.addLookups()
	h.addTenants()
	h.addNamespaces()
	h.addTopics()
	h.addPolicies()
	return h.mux
}

// add has the requests that change something come one after another.
func (h *handler) add(pattern string, allowed audience, handle route) {
	h.addConcurrent(pattern, allowed, func(ctx context.Context, c *call) (any, error) {
		if c.Method != http.MethodGet {
			h.changing.Lock()
			defer h.changing.Unlock()
		}
		return handle(ctx, c)
	})
}

func (h *handler) addConcurrent(pattern string, allowed audience, handle route) {
	h.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		result, err := h.serve(w, r, allowed, handle)
		reply(w, result, err)
	})
}

func (h *handler) serve(w http.ResponseWriter, r *http.Request, allowed audience, handle route) (any, error) {
	caller, err := h.admit(r)
	if err != nil {
		return nil, err
	}
	defer caller.Leave()
	if allowed == owners && caller.Token() != nil {
		return nil, caller.Refuse(gateway.Forbidden, fault.New(fault.ErrForbidden, "a token opens only lookups; give the admin secret in its place"))
	}
	body, err := readBody(w, r)
	if err != nil {
		return nil, err
	}
	result, err := handle(r.Context(), &call{Request: r, caller: caller, body: body})
	if errors.Is(err, mapping.ErrLeftOut) {
		return nil, err
	}
	return result, caller.Censor(err)
}

// readBody ignores a server that cannot set deadlines, which has its own.
func readBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(bodyTime))
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, mostBodyBytes))
	if err != nil {
		return nil, fault.New(fault.ErrInvalid, "reading the body: %w", err)
	}
	_ = control.SetReadDeadline(time.Time{}) // or it would cancel a request that takes long, as a compaction may
	return body, nil
}

func (h *handler) admit(r *http.Request) (*gateway.Caller, error) {
	visitor := mapping.Visitor{Address: r.RemoteAddr, HasTLS: r.TLS != nil}
	if token, isGiven := gateway.BearerToken(r.Header.Get("Authorization")); isGiven {
		visitor.Token = token
	}
	visitor.IsOwner = h.Secret != "" && subtle.ConstantTimeCompare([]byte(visitor.Token), []byte(h.Secret)) == 1
	// Without credentials, any page in a browser on this machine could otherwise use the API, if need be under a name that it has pointed here.
	if h.NoAuth && !visitor.IsOwner && (r.Header.Get("Origin") != "" || !isLocalName(hostOf(r))) {
		return nil, h.Gateway.Refuse(gateway.Forbidden, visitor.Peer(),
			fault.New(fault.ErrForbidden, "without the admin secret, a request must be for localhost or a loopback address, and not from a web page"))
	}
	return h.Admit(&visitor)
}

func hostOf(r *http.Request) string {
	if host, _, err := net.SplitHostPort(r.Host); err == nil {
		return host
	}
	return strings.Trim(r.Host, "[]")
}

func isLocalName(host string) bool {
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && address.IsLoopback()
}

// decode leaves into as it is if the body is empty.
func (c *call) decode(into any) error {
	if len(c.body) == 0 {
		return nil
	}
	if err := json.Unmarshal(c.body, into); err != nil {
		return fault.New(fault.ErrInvalid, "the body: %w", err)
	}
	return nil
}
