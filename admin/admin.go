// Package admin lets an operator look into a running [brock.Log] and act on it:
// a JSON API for all that the brock command does, a web page, and Prometheus metrics.
//
// [ServeSocket] is all that the command needs on the same machine. [NewHandler]
// serves the same over TCP, behind a secret. docs/admin-api.md describes the routes.
//
// Both also serve workers in other processes, who need only a token. docs/remote.md describes that.
package admin

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/api"
	"github.com/brock/brock/trigger"
)

// Options configures [NewHandler] and [ServeSocket].
type Options struct {
	// Secret signs each request, and is what the page logs in with. [NewHandler] needs
	// at least 16 bytes, which should be random. White space around it, such as a file's
	// last newline, does not count. [ServeSocket] ignores it.
	Secret string
	// ReadOnly refuses every request that would change the store. Messages and backups can still be read.
	ReadOnly bool
	// Triggers, if set, lets the API list, create and delete triggers, and adds their metrics.
	Triggers *trigger.Manager
	// BehindTLSProxy says that a proxy in front of the handler provides TLS. Otherwise a token
	// that comes from another machine without TLS is refused, since anyone on its way could use it.
	BehindTLSProxy bool
}

// NewHandler returns the API, the page and /metrics. Mount it at any path that
// ends in a slash, with or without [http.StripPrefix].
//
// Only the page's own files are served without the secret or a token. A signature hides
// nothing, so use TLS on a network that others can read. Tailing and backups
// last as long as they need, and a server's WriteTimeout would cut them short.
// Middleware that wraps the ResponseWriter must give it an Unwrap method, or workers cannot connect.
// The streams of package remote outlast the server's Shutdown, and end when the Log has drained them in its Close.
func NewHandler(log *brock.Log, opts Options) (http.Handler, error) {
	secret := strings.TrimSpace(opts.Secret)
	if len(secret) < api.MinSecret {
		return nil, fmt.Errorf("%w: admin needs a Secret of at least %d bytes to serve over TCP", brock.ErrInvalid, api.MinSecret)
	}
	s, err := newServer(context.Background(), log, opts, &guard{secret: secret})
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Sign signs a request to a handler, and must be given the body that the request
// will send. A signature is good for one use, within five minutes.
func Sign(r *http.Request, body []byte, secret string) {
	if r == nil || r.URL == nil {
		return // The HTTP client refuses such a request.
	} else if r.Header == nil {
		r.Header = http.Header{}
	}
	api.Sign(r, api.RouteOf(r), body, strings.TrimSpace(secret), time.Now())
}
