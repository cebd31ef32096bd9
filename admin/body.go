package admin

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"reflect"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/api"
)

// maxItems is the most items and members that a body may have, unless it is a publish. Each takes
// many times more memory than the few bytes that can spell it. No list of real IDs that fits in a body has more.
const maxItems = api.MaxBody / len(`{"seq":1},`)

// bodySilence is how long a client may send nothing of a body that it has announced.
const bodySilence = 30 * time.Second

// expectBody gives the client bodySilence for the next part. That also bounds the server's own reading of a body that has been refused.
func (c *call) expectBody() {
	if c.r.ContentLength != 0 {
		c.setReadDeadline(time.Now().Add(bodySilence))
	}
}

func (c *call) setReadDeadline(at time.Time) {
	_ = http.NewResponseController(c.w).SetReadDeadline(at) // not every writer has one
}

// A watchedBody fails for good if its client falls silent, or takes more memory than its token may.
type watchedBody struct {
	call *call
	from io.Reader
	err  error
}

func (b *watchedBody) Read(p []byte) (n int, _ error) {
	if b.err != nil {
		return 0, b.err
	}
	c := b.call
	c.expectBody()
	n, b.err = b.from.Read(p)
	switch {
	case errors.Is(b.err, os.ErrDeadlineExceeded):
		b.err = invalid("nothing of the body has come for %v", bodySilence)
	case errors.Is(b.err, io.EOF) && c.r.ContentLength != 0:
		c.setReadDeadline(time.Time{}) // or it would end a long answer
	case b.err != nil && !errors.Is(b.err, io.EOF):
		b.err = fmt.Errorf("%w: the body cannot be read: %w", brock.ErrInvalid, b.err)
	}
	if c.caller == nil {
		return n, b.err
	}
	if err := c.caller.Reserve(n); err != nil {
		b.err = err
		return 0, err
	}
	c.reserved += n
	return n, b.err
}

// readBody gives read the request's body as it arrives. Nothing that read finds may be acted on
// unless the result is nil, since only the end of the body shows whether it is the one that was signed.
// Every route calls it, so it also checks the query, once the request is known to be genuine.
func (c *call) readBody(limit int64, read func(io.Reader) error) error {
	tooLarge := fmt.Errorf("%w: the body is over the limit of %d MiB", brock.ErrTooLarge, limit>>20)
	if c.r.ContentLength > limit {
		return tooLarge
	}
	source := c.r.Body
	if source == nil {
		source = http.NoBody
	}
	hash := sha256.New()
	body := io.TeeReader(&watchedBody{call: c, from: http.MaxBytesReader(c.w, source, limit)}, hash)
	refusal := read(body)

	// The rest is read even after a refusal. A client that is cut off while it sends may never see the answer.
	_, err := io.Copy(io.Discard, body)
	if _, passed := errors.AsType[*http.MaxBytesError](err); passed {
		return tooLarge
	}
	if err != nil {
		return err
	}
	if c.signed && hex.EncodeToString(hash.Sum(nil)) != c.digest {
		return fmt.Errorf("%w: the body is not the one that was signed", api.ErrUnauthorized)
	}
	return cmp.Or(c.endpoint.checkQuery(c.query), refusal)
}

// bufferBody reads the whole body, for decode.
func (c *call) bufferBody() error {
	return c.readBody(api.MaxBody, func(body io.Reader) (err error) {
		c.body, err = io.ReadAll(body)
		return err
	})
}

func (c *call) hasNoBody() bool { return len(bytes.TrimSpace(c.body)) == 0 }

// decode reads the body as JSON. It refuses unknown fields, because a misspelt one would silently get its default.
func decode[T any](c *call) (body T, err error) {
	if c.hasNoBody() {
		return body, invalid("the body is empty, and must be a JSON object")
	}
	if string(bytes.TrimSpace(c.body)) == "null" { // jq prints null for a missing field, so this is probably a script's mistake.
		return body, invalid("the body is null, and must be a JSON object")
	}
	if countCommas(c.body) >= maxItems {
		return body, fmt.Errorf("%w: the body has more than %d items", brock.ErrTooLarge, maxItems)
	}
	d := json.NewDecoder(bytes.NewReader(c.body))
	d.DisallowUnknownFields()
	if err := d.Decode(&body); err != nil {
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Type == reflect.TypeFor[api.Duration]() {
			return body, invalid(`%s must be a duration in quotes, such as "30s"`, wrong.Field)
		}
		return body, invalid("the body is not the JSON that this route takes: %.200v", err)
	}
	if _, err := d.Token(); !errors.Is(err, io.EOF) {
		return body, invalid("the body goes on after its JSON value")
	}
	return body, nil
}

// countCommas counts those of a JSON text that are not inside a string.
func countCommas(text []byte) (commas int) {
	var inString, escaped bool
	for _, b := range text {
		switch {
		case escaped:
			escaped = false
		case b == '\\':
			escaped = true
		case b == '"':
			inString = !inString
		case b == ',' && !inString:
			commas++
		}
	}
	return commas
}
