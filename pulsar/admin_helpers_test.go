package pulsar_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/access"
	"github.com/brock/brock/internal/bridge"
	"github.com/brock/brock/internal/engine/gateway"
	"github.com/brock/brock/internal/testkit"
	"github.com/brock/brock/pulsar"
)

const (
	adminSecret = "a secret of some length"

	shopPath   = "namespaces/acme/shop"
	ordersPath = "persistent/acme/shop/orders"
	shop       = "acme/shop"
	orders     = "acme/shop/orders"
)

// pulsarsRules is the config of a namespace that the admin API is the first to use.
var pulsarsRules = brock.TopicConfig{Retention: brock.Retention{MaxAge: brock.Unlimited, MaxBacklog: brock.Unlimited, OrphanCap: brock.Unlimited}}

// An operator calls the admin API of a store. Its requests go straight to the handler, so they can claim any address.
type operator struct {
	*testkit.Store
	opts pulsar.Options

	bearer, host, from, origin string
}

func newOperator(t *testing.T) operator {
	t.Helper()
	return newOperatorWith(t, testkit.ManualUpkeep, pulsar.Options{Secret: adminSecret})
}

func newOperatorWith(t *testing.T, storeOpts brock.Options, opts pulsar.Options) operator {
	t.Helper()
	t.Parallel()
	return operator{Store: testkit.OpenStore(t, storeOpts), opts: opts, bearer: opts.Secret, host: "localhost:8080", from: "127.0.0.1:50000"}
}

// withShop makes the tenant acme and its namespace shop.
func (o operator) withShop() operator {
	o.TB.Helper()
	o.does("PUT tenants/acme", "")
	o.does("PUT "+shopPath, "")
	return o
}

func (o operator) showing(bearer string) operator {
	o.bearer = bearer
	return o
}

func (o operator) gateway() *gateway.Gateway {
	return bridge.GatewayOf.(func(*brock.Log) *gateway.Gateway)(o.Log)
}

func (o operator) newToken(draft access.Token) string {
	o.TB.Helper()
	_, secret, err := o.gateway().CreateToken(o.Ctx, draft)
	testkit.Check(o.TB, err)
	return secret
}

func (o operator) configOf(topic string) brock.TopicConfig {
	return testkit.Must(o.LookupTopic(o.Ctx, topic)).Config()
}

// send takes a method and a path, which is under /admin/v2/ unless it starts with a slash. It makes a new handler, as the store may have been reopened.
func (o operator) send(route, body string) *httptest.ResponseRecorder {
	method, path, _ := strings.Cut(route, " ")
	if !strings.HasPrefix(path, "/") {
		path = "/admin/v2/" + path
	}
	r := httptest.NewRequestWithContext(o.Ctx, method, path, strings.NewReader(body))
	r.Host, r.RemoteAddr = o.host, o.from
	if o.bearer != "" {
		r.Header.Set("Authorization", "Bearer "+o.bearer)
	}
	if o.origin != "" {
		r.Header.Set("Origin", o.origin)
	}
	answer := httptest.NewRecorder()
	testkit.Must(pulsar.NewAdminHandler(o.Log, o.opts)).ServeHTTP(answer, r)
	return answer
}

func (o operator) wantStatus(status int, route, body string) []byte {
	o.TB.Helper()
	answer := o.send(route, body)
	if answer.Code != status {
		o.TB.Fatalf("%s %.200s gave %d %s, want %d", route, body, answer.Code, answer.Body, status)
	}
	return answer.Body.Bytes()
}

func (o operator) does(route, body string) {
	o.TB.Helper()
	o.wantStatus(http.StatusNoContent, route, body)
}

func (o operator) decode(path string, into any) {
	o.TB.Helper()
	testkit.Check(o.TB, json.Unmarshal(o.wantStatus(http.StatusOK, "GET "+path, ""), into))
}

// gets compares JSON, whatever its spacing and the order of its fields.
func (o operator) gets(path, want string) {
	o.TB.Helper()
	var got, wanted any
	o.decode(path, &got)
	testkit.Check(o.TB, json.Unmarshal([]byte(want), &wanted))
	testkit.WantEqual(o.TB, path, got, wanted)
}

// isRefused checks the status, and that the reason names the cause.
func (o operator) isRefused(status int, cause, route, body string) {
	o.TB.Helper()
	var refusal struct{ Reason string }
	testkit.Check(o.TB, json.Unmarshal(o.wantStatus(status, route, body), &refusal))
	if !strings.Contains(refusal.Reason, cause) {
		o.TB.Errorf("%s %.200s was refused with %q, which lacks %q", route, body, refusal.Reason, cause)
	}
}
