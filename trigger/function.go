package trigger

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"runtime/debug"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/name"
)

// Func is a function in this process. An error or a panic fails the attempt, and
// [brock.Permanent] and [brock.RetryAfter] steer the retries. It should return when
// ctx ends, which is at the timeout or at the end of a drain.
type Func func(ctx context.Context, r Request) (Response, error)

// Request is one attempt at an event or an asynchronous call. Its bytes belong to the function.
type Request struct {
	brock.Message
	// Topic is the trigger's, as a bare name. It is empty for an asynchronous call.
	Topic string
	// ID is the same on each attempt: "<partition>:<seq>" for an event, and what
	// [Manager.Invoke] returned for a call.
	ID string
	// Attempt counts from 1.
	Attempt int
}

// Response is what a function answers. A nil Payload is an empty one.
type Response struct {
	Payload     []byte
	ContentType string
}

// A reply is a response as far as it was read.
type reply struct {
	Response
	status   int // 0 if there was no answer
	overHTTP bool
	cut      error // why Payload is not all of it
	omitted  int   // how many of the event's key and properties the request had no room for
}

// A function makes one call, and reads at most limit bytes of an HTTP response.
type function func(ctx context.Context, r Request, header http.Header, limit int) (reply, error)

// parseFunction returns nil for the name of a Func. Its errors never quote what may hold a credential.
func parseFunction(s string) (*url.URL, error) {
	// A reserved name is still spelled like a name, so it is reported as an unknown function, not as a bad URL.
	if name.Valid(s) || name.Reserved(s) {
		return nil, nil
	}
	u, err := url.Parse(s)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || !utf8.ValidString(s) {
		return nil, invalid("Function is neither an http or https URL nor a name of %s", name.Alphabet)
	}
	return u, nil
}

// functionRef returns a function's name without the parts of a URL that may hold a credential.
func functionRef(namespace, s string) string {
	if u, _ := parseFunction(s); u != nil {
		return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path, RawPath: u.RawPath}).String()
	}
	return qualify(namespace, s)
}

func (m *Manager) resolve(s string) (function, error) {
	u, err := parseFunction(s)
	switch {
	case err != nil:
		return nil, err
	case u != nil:
		return endpoint{m.client, u}.post, nil
	case m.functions[s] == nil:
		return nil, invalid("Function %s is not a URL, and this process has no Go function of that name", s)
	}
	return m.functions[s].call, nil
}

func (f Func) call(ctx context.Context, r Request, _ http.Header, _ int) (rep reply, err error) {
	rep.status = http.StatusInternalServerError
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v\n\n%s", p, debug.Stack())
		}
	}()
	if rep.Response, err = f(ctx, r); err == nil {
		rep.status = http.StatusOK
	}
	return rep, err
}

func (f function) within(ctx context.Context, timeout time.Duration, r Request, header http.Header, limit int) (reply, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	rep, err := f(ctx, r, header, limit)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = fmt.Errorf("the function timed out after %v: %w", timeout, err)
	}
	return rep, err
}

// interrupted reports whether a handler's error is only the echo of a stop, which
// a Subscriber does not count as a failed attempt.
func interrupted(run, attempt context.Context, err error) bool {
	echoes := []error{context.Canceled, brock.ErrClosed, run.Err(), context.Cause(run)}
	return cancelled(attempt) || run.Err() != nil && slices.ContainsFunc(echoes, func(echo error) bool { return errors.Is(err, echo) })
}

// isSnooze reports whether a Go function has returned [brock.Snooze]. Nothing else comes again after its last attempt.
func isSnooze(err error) bool {
	_, again := brock.Retry{MaxAttempts: 1}.Next(1, err)
	return again
}

// cancelled reports whether an attempt was ended by a drain, and not by its timeout.
func cancelled(attempt context.Context) bool { return errors.Is(attempt.Err(), context.Canceled) }

func validHeader(s string) bool {
	return utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f })
}
