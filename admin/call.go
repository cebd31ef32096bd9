package admin

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/api"
	"github.com/brock/brock/internal/engine/gateway"
)

// progressEvery is the least time between two progress reports, so that a fast disk does not flood the client.
const progressEvery = 100 * time.Millisecond

// A call is one request. Its handler either replies once, or streams frames.
type call struct {
	w        http.ResponseWriter
	r        *http.Request
	ctx      context.Context
	endpoint endpoint
	query    url.Values
	body     []byte
	bad      error // the first query parameter that made no sense

	caller   *gateway.Caller // nil for an operator
	reserved int             // of the caller's memory, for the body

	signed bool // the body must have the digest
	digest string

	replied, streaming bool
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", brock.ErrInvalid, fmt.Sprintf(format, args...))
}

// An endpoint is the handler of a route, and the query parameters that it takes.
type endpoint struct {
	handle       func(*call) error
	params       []string
	ignoresQuery bool
}

func takes(handle func(*call) error, params ...string) endpoint {
	return endpoint{handle: handle, params: params}
}

// isRepeatable reports whether a query may have a parameter more than once.
func isRepeatable(param string) bool { return param == "partition" || param == "receipt" }

func (c *call) readQuery() (err error) {
	c.query, err = url.ParseQuery(c.r.URL.RawQuery)
	if err != nil {
		return invalid("the query: %v", err)
	}
	return nil
}

// checkQuery refuses a parameter that the endpoint does not take. Otherwise a misspelt one would silently get its default.
func (e endpoint) checkQuery(query url.Values) error {
	for name, values := range query {
		switch {
		case e.ignoresQuery:
		case !slices.Contains(e.params, name):
			return invalid("this route has no parameter %.40q; it takes %s", name, cmp.Or(strings.Join(e.params, ", "), "none"))
		case len(values) > 1 && !isRepeatable(name):
			return invalid("the parameter %s is given more than once", name)
		}
	}
	return nil
}

// param returns a query parameter, or fallback if it is absent. Check c.bad before acting on it.
func param[T any](c *call, name string, fallback T, parse func(string) (T, error)) T {
	if !c.query.Has(name) {
		return fallback
	}
	value, err := parse(c.query.Get(name))
	if err != nil && c.bad == nil {
		c.bad = invalid("the parameter %s cannot be %.40q%s", name, c.query.Get(name), hintFor(value))
	}
	return value
}

// hintFor says how to spell a parameter of that type, where people get it wrong.
func hintFor(value any) string {
	switch value.(type) {
	case bool:
		return "; use true or false"
	case time.Duration:
		return "; use a duration such as 30s or 10m"
	}
	return ""
}

func parseCount(text string) (int, error) {
	n, err := strconv.ParseUint(text, 10, 31)
	return int(n), err
}

// reply answers with a result, unless err is set.
func reply[T any](c *call, result T, err error) error {
	if err != nil {
		return err
	}
	var body bytes.Buffer
	if err := api.NewEncoder(&body).Encode(result); err != nil {
		return err
	}
	c.replied = true
	c.w.Header().Set("Content-Type", "application/json")
	_, err = body.WriteTo(c.w)
	return err
}

func send[T any](c *call, frame api.Frame[T]) error {
	c.beginStream()
	return api.NewEncoder(c.w).Encode(frame)
}

func sendItem[T any](c *call, item T) error { return send(c, api.Frame[T]{Item: &item}) }

// report sends a frame of progress, and all that is buffered before it.
func (c *call) report(p api.Progress) {
	_ = send(c, api.Frame[struct{}]{Progress: &p}) // if the client has gone, the context ends
	c.flush()
}

func (c *call) beginStream() {
	if !c.streaming {
		c.streaming = true
		c.w.Header().Set("Content-Type", "application/jsonl")
	}
}

// flush sends what is buffered. It ignores an error, because the next write meets the same one.
func (c *call) flush() {
	c.beginStream()
	_ = http.NewResponseController(c.w).Flush()
}

// withProgress returns a context that streams a long operation's reports.
func (c *call) withProgress() context.Context {
	var last time.Time
	return brock.WithProgress(c.ctx, func(p brock.Progress) {
		if time.Since(last) >= progressEvery || p.Done == p.Total {
			last = time.Now()
			c.report(api.Progress(p))
		}
	})
}

// finish ends the response. A handler that has sent nothing is taken to have an empty result.
func (c *call) finish(err error) {
	if c.replied {
		return
	}
	frame, status := api.Frame[struct{}]{Done: true}, http.StatusOK
	if err != nil {
		frame.Done = false
		frame.Error, status = api.ErrorOf(err)
	}
	if !c.streaming {
		if status == http.StatusUnauthorized {
			c.w.Header().Set("WWW-Authenticate", "Brock")
			c.w.Header().Add("WWW-Authenticate", "Bearer")
		}
		c.w.Header().Set("Content-Type", "application/json")
		c.w.WriteHeader(status)
	}
	_ = api.NewEncoder(c.w).Encode(frame) // If this fails, the client has gone.
}

func mapped[From, To any](from []From, f func(From) To) []To {
	to := make([]To, len(from))
	for i, v := range from {
		to[i] = f(v)
	}
	return to
}
