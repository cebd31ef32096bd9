package remote

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/api"
	"github.com/brock/brock/internal/attempt"
	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/wire"
)

// backoff has jitter, so that the workers of a server that has restarted do not all come at once.
var backoff = cursor.Retry{MaxAttempts: brock.Unlimited, Backoff: 50 * time.Millisecond, MaxBackoff: 2 * time.Second, Jitter: 0.5}

// A dialer opens the connections of one client, and logs each outage once for all of them.
type dialer struct {
	opts    Options
	server  string // the URL as it was given
	process string

	hasConnected atomic.Bool
	outage       atomic.Pointer[error] // the last failure, or nil while the server answers
}

// steadyAfter is how long a link must have lasted for the backoff to start afresh.
const steadyAfter = 5 * time.Second

// insist connects, and tries again until the server refuses for good or ctx ends. lost is the link that the new one replaces, or nil.
func (d *dialer) insist(ctx context.Context, hello *wire.Hello, lost *link) (*link, error) {
	hello.Tenant, hello.Process = d.opts.Tenant, d.process
	try := 0
	if lost != nil && time.Since(lost.opened) < steadyAfter {
		try = lost.try
	}
	for ; ; try++ {
		if try > 0 || lost != nil {
			delay, _ := attempt.Next(backoff, try, 0, cursor.Advice{})
			select {
			case <-time.After(delay):
			case <-ctx.Done():
			}
		}
		l, err := d.dial(ctx, hello)
		switch {
		case err == nil:
			l.opened, l.try = time.Now(), try+1
			d.noteConnected()
			return l, nil
		case ctx.Err() != nil:
			return nil, d.explain(context.Cause(ctx))
		case d.isReturning(hello, lost) && mayPass(err, hello):
		case isFinal(err) || errors.Is(err, brock.ErrBusy):
			return nil, err
		case errors.As(err, new(*strangerError)) && !d.hasConnected.Load():
			return nil, fault.New(fault.ErrInvalid, "URL %s: %w", d.server, err)
		}
		d.noteOutage(err)
	}
}

// isReturning reports whether the client has had a link before. One for calls is not replaced at once if it ends with no call open.
func (d *dialer) isReturning(hello *wire.Hello, lost *link) bool {
	return lost != nil || hello.Purpose == wire.Calling && d.hasConnected.Load()
}

// mayPass reports whether a client that had a link should wait out a refusal. The server may not
// have noticed the loss yet, or a consumer with another config may have come in between.
func mayPass(refusal error, hello *wire.Hello) bool {
	return errors.Is(refusal, brock.ErrBusy) || hello.Purpose == wire.Consuming && errors.Is(refusal, brock.ErrInvalid)
}

// isFinal reports whether a server would refuse the same again.
func isFinal(err error) bool {
	return fault.IsAny(err, ErrUnauthorized, ErrForbidden, brock.ErrInvalid, brock.ErrNotFound, brock.ErrTooLarge, brock.ErrReadOnly, brock.ErrCorrupt)
}

func (d *dialer) noteOutage(err error) {
	if d.outage.Swap(&err) == nil {
		d.opts.Logger.Warn("brock: cannot connect to the server, and will keep trying", "url", d.server, "error", err)
	}
}

func (d *dialer) noteConnected() {
	d.hasConnected.Store(true)
	if d.outage.Swap(nil) != nil {
		d.opts.Logger.Info("brock: connected to the server again", "url", d.server)
	}
}

// explain adds what a caller was waiting for to the end of its context. The outage matches no sentinel.
func (d *dialer) explain(err error) error {
	if outage := d.outage.Load(); outage != nil {
		return fmt.Errorf("%w, while %s could not be reached: %s", err, d.server, (*outage).Error())
	}
	return err
}

// A strangerError is an answer from something other than the server. It shows a wrong URL, unless that has worked before.
type strangerError struct{ error }

func (d *dialer) dial(ctx context.Context, hello *wire.Hello) (*link, error) {
	options := &websocket.DialOptions{HTTPClient: d.opts.HTTPClient, HTTPHeader: http.Header{}, Subprotocols: []string{wire.Subprotocol}}
	if d.opts.Token != "" {
		options.HTTPHeader.Set("Authorization", "Bearer "+d.opts.Token)
	}
	opening, cancel := context.WithTimeout(ctx, wire.Silence)
	defer cancel()
	socket, response, err := websocket.Dial(opening, strings.TrimSuffix(d.opts.URL, "/")+api.Stream.Path, options) //nolint:bodyclose // Dial sees to that
	if err != nil {
		return nil, refusalIn(response, err)
	}

	l := &link{Conn: wire.NewConn(socket)}
	defer context.AfterFunc(ctx, func() { l.Close(ctx.Err()) })()
	l.Send(hello)
	frame, err := l.receive()
	welcome, ok := frame.(*wire.Welcome)
	if err = cmp.Or(err, ctx.Err()); err != nil || !ok {
		return nil, l.hangUp(cmp.Or(err, wire.ErrMalformed))
	}
	l.welcome = welcome
	return l, nil
}

// refusalIn finds out why a connection could not be opened. The response may be nil.
func refusalIn(response *http.Response, err error) error {
	if errors.Is(err, http.ErrSchemeMismatch) {
		return &strangerError{err}
	}
	if unverified, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return &strangerError{fmt.Errorf("%w; a private CA goes in Options.HTTPClient", unverified)}
	}
	if response == nil || response.Body == nil {
		return err
	}
	var answer api.Frame[struct{}]
	if json.NewDecoder(response.Body).Decode(&answer) == nil && answer.Error != nil && answer.Error.Code != "" {
		return answer.Error
	}
	err = fmt.Errorf("it answered %s, which is not how brock's admin handler answers", response.Status)
	if response.StatusCode == http.StatusBadRequest && response.TLS == nil {
		err = fmt.Errorf("%w; a server with TLS answers so if the URL lacks https", err)
	}
	if response.StatusCode >= http.StatusInternalServerError || response.StatusCode == http.StatusTooManyRequests {
		return err // a proxy says so while the server is down
	}
	return &strangerError{err}
}
