package api

import (
	"cmp"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// MinSecret is the length below which a secret could be guessed from one signature.
const MinSecret = 16

const scheme = "Brock "

// A Claim is what a request's Authorization header says: "Brock time.nonce.digest.signature".
// With the body's digest in it, a server can refuse a stranger before it reads the body.
type Claim struct {
	Time      string // seconds since 1970
	Nonce     string
	Digest    string // of the body
	Signature string
}

// Digest returns a body's SHA-256, in hex.
func Digest(body []byte) string {
	sum := sha256.Sum256(body)
	return hex.EncodeToString(sum[:])
}

// MAC returns the HMAC-SHA256 of text, in hex.
func MAC(secret, text string) string {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(text))
	return hex.EncodeToString(mac.Sum(nil))
}

// Want returns the signature that the claim should have. The query is as it is sent, without the "?".
func (c Claim) Want(secret string, route Route, query string) string {
	return MAC(secret, strings.Join([]string{route.Method, route.Path, query, c.Digest, c.Time, c.Nonce}, "\n"))
}

// Sign sets the Authorization header of a request for a route.
func Sign(r *http.Request, route Route, body []byte, secret string, now time.Time) {
	c := Claim{Time: strconv.FormatInt(now.Unix(), 10), Nonce: rand.Text(), Digest: Digest(body)}
	r.Header.Set("Authorization", fmt.Sprintf("%s%s.%s.%s.%s", scheme, c.Time, c.Nonce, c.Digest, c.Want(secret, route, r.URL.RawQuery)))
}

// ClaimOf parses a request's Authorization header.
func ClaimOf(r *http.Request) (Claim, bool) {
	rest, ok := strings.CutPrefix(r.Header.Get("Authorization"), scheme)
	parts := strings.SplitN(rest, ".", 5)
	if !ok || len(parts) != 4 || len(rest) > 256 {
		return Claim{}, false
	}
	return Claim{parts[0], parts[1], parts[2], parts[3]}, true
}

// RouteOf finds the route in a request, whatever prefix its path has.
func RouteOf(r *http.Request) Route {
	method, path := cmp.Or(r.Method, http.MethodGet), "/"+r.URL.Path
	last := strings.LastIndexByte(path, '/')
	if strings.HasSuffix(path[:last], "/api") && path[last:] != Metrics.Path { // the prefix itself may end in /api
		return Route{method, "/api" + path[last:]}
	}
	return Route{method, path[last:]}
}
