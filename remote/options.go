package remote

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/brock/brock/internal/api"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/name"
)

// Options configures a [Client].
type Options struct {
	// URL is where the server's admin handler is mounted, such as "https://brock.internal:8771".
	// On the same machine it may be "unix:" and the path of the store's directory, for the socket there.
	URL string
	// Token is from "brock token create". The socket needs none. White space around it, such as a file's last newline, does not count.
	Token string
	// Tenant completes the names that have none. The default is the server's.
	Tenant string
	// HTTPClient opens the connections, and so has the settings for TLS and for proxies. Its Timeout bounds
	// only that. The default is [http.DefaultClient]. It cannot go with the socket.
	HTTPClient *http.Client
	// Logger gets warnings. The default is [slog.Default].
	Logger *slog.Logger
}

const socketScheme = "unix:"

// resolve returns a checked copy with defaults, whose URL is that of an HTTP server.
func (o Options) resolve() (Options, error) {
	o.Logger = cmp.Or(o.Logger, slog.Default())
	o.Token = strings.TrimSpace(o.Token)
	if strings.ContainsFunc(o.Token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return o, fault.New(fault.ErrInvalid, `Token is not one word of ASCII, so it is not from "brock token create"`)
	}
	if o.Tenant != "" {
		if err := name.Check("Tenant", o.Tenant); err != nil {
			return o, err
		}
	}
	if path, isSocket := strings.CutPrefix(o.URL, socketScheme); isSocket {
		return o.overSocket(strings.TrimPrefix(path, "//"))
	}

	u, err := url.Parse(o.URL)
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.User != nil || u.RawQuery != "" || u.Fragment != "":
		return o, fault.New(fault.ErrInvalid, `URL is %.80q; use one such as "http://127.0.0.1:8771", with no user or query, or "unix:" and a store's directory`, withoutPassword(o.URL))
	case o.Token == "":
		return o, fault.New(fault.ErrInvalid, `Token is empty; make one with "brock token create"`)
	case u.Scheme == "http" && !isLoopback(u.Hostname()):
		o.Logger.Warn("brock: the token is sent without TLS, so anyone on the way can read it", "url", o.URL)
	}
	return o, nil
}

// withoutPassword is for a URL that may not parse.
func withoutPassword(given string) string { return given[strings.LastIndexByte(given, '@')+1:] }

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && address.IsLoopback()
}

// overSocket takes the path of a store's directory, or of the socket in it.
func (o Options) overSocket(path string) (Options, error) {
	switch {
	case path == "":
		return o, fault.New(fault.ErrInvalid, "URL names no directory after %q", socketScheme)
	case o.HTTPClient != nil:
		return o, fault.New(fault.ErrInvalid, "HTTPClient cannot go with the socket")
	case filepath.Base(path) == api.SocketName:
		path = filepath.Dir(path)
	}
	dir, err := filepath.Abs(path) // or a change of the working directory would move it
	o.URL = "http://localhost"
	o.HTTPClient = &http.Client{Transport: &http.Transport{
		DisableKeepAlives: true, // a connection that was refused is of no further use
		DialContext:       func(ctx context.Context, _, _ string) (net.Conn, error) { return api.DialSocket(ctx, dir) },
	}}
	return o, err
}
