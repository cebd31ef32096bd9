package admin

import (
	"crypto/hmac"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/brock/brock/internal/api"
	"github.com/brock/brock/internal/engine/gateway"
)

// maxSkew is how far a signature's time may be from the server's, either way.
const maxSkew = 5 * time.Minute

// A guard admits requests that are signed with its secret. A nil guard admits all.
type guard struct {
	secret string

	// Signatures that have been used. Each is kept for at least as long as it could
	// be fresh, and only a holder of the secret can add one.
	mu             sync.Mutex
	recent, before map[string]bool
	turned         time.Time
}

// admit returns the digest that the body must have. It reads none of the body.
func (g *guard) admit(r *http.Request, route api.Route) (digest string, err error) {
	if g == nil {
		return "", nil
	}
	// Prometheus cannot sign, so it gets a token that opens nothing else and does not reveal the secret.
	if token, ok := gateway.BearerToken(r.Header.Get("Authorization")); ok && route == api.Metrics {
		if !hmac.Equal([]byte(token), []byte(api.MAC(g.secret, "metrics"))) {
			return "", fmt.Errorf("%w: the metrics token is wrong; it is not a worker's, but the HMAC-SHA256 of \"metrics\" under the admin secret", api.ErrUnauthorized)
		}
		return api.Digest(nil), nil
	}

	claim, ok := api.ClaimOf(r)
	if !ok {
		return "", fmt.Errorf("%w: the request has no token, and is not signed with the admin secret", api.ErrUnauthorized)
	}
	if !hmac.Equal([]byte(claim.Signature), []byte(claim.Want(g.secret, route, r.URL.RawQuery))) {
		return "", fmt.Errorf("%w: the signature is wrong; check the secret", api.ErrUnauthorized)
	}
	// Round(0) drops the monotonic reading, because a signature's age is measured by the wall clock.
	now := time.Now().Round(0)
	if seconds, err := strconv.ParseInt(claim.Time, 10, 64); err != nil || now.Sub(time.Unix(seconds, 0)).Abs() > maxSkew {
		return "", fmt.Errorf("%w: the signature is stale: its time must be within %v of the server's, %s",
			api.ErrUnauthorized, maxSkew, now.UTC().Format(time.RFC3339))
	}
	if !g.firstUse(claim.Signature, now) {
		return "", fmt.Errorf("%w: the signature has been used before", api.ErrUnauthorized)
	}
	return claim.Digest, nil
}

func (g *guard) firstUse(signature string, now time.Time) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if now.Sub(g.turned) > 2*maxSkew {
		g.recent, g.before, g.turned = map[string]bool{}, g.recent, now
	}
	if g.recent[signature] || g.before[signature] {
		return false
	}
	g.recent[signature] = true
	return true
}

// checkSite refuses what a browser sends on behalf of another site, even if it only reads.
func checkSite(r *http.Request) error {
	asWrite := *r
	asWrite.Method = http.MethodPost
	if new(http.CrossOriginProtection).Check(&asWrite) != nil {
		return fmt.Errorf("%w: the request comes from another site", api.ErrForbidden)
	}
	return nil
}
