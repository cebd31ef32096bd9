package pulsar_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/access"
	"github.com/brock/brock/internal/testkit"
	"github.com/brock/brock/pulsar"
)

const (
	lookupPath = "/lookup/v2/topic/" + ordersPath
	// elsewhere is from a range that is kept for documentation. It is only ever claimed, and never dialled.
	elsewhere = "192.0.2.1:50000"
)

func TestTheAdminAPINeedsItsSecret(t *testing.T) {
	o := newOperator(t)
	for _, route := range []string{"GET clusters", "PUT tenants/acme", "GET " + lookupPath, "GET unknown"} {
		o.showing("").isRefused(http.StatusUnauthorized, "no token", route, "")
		for _, wrong := range []string{adminSecret + "!", adminSecret[:len(adminSecret)-1]} {
			o.showing(wrong).isRefused(http.StatusUnauthorized, "token", route, "")
		}
	}
	o.gets("tenants", `["public"]`)
	o.opts.Secret = " " + adminSecret + "\r\n"
	o.gets("tenants", `["public"]`)
}

func TestATokenOpensOnlyLookups(t *testing.T) {
	o := newOperator(t).withShop()
	o.does("PUT "+ordersPath, "")
	bearer := o.showing(o.newToken(access.Token{Name: "all", Publish: []string{"acme/shop/*"}, Consume: []string{"acme/shop/*"}}))
	bearer.gets(lookupPath, `{"brokerUrl":"pulsar://localhost:6650","brokerUrlTls":"pulsar+ssl://localhost:6650"}`)
	for _, route := range []string{
		"GET clusters", "GET brokers/health", "GET tenants", "PUT tenants/other", "DELETE tenants/acme", "GET namespaces/acme",
		"GET " + shopPath, "PUT namespaces/acme/other", "DELETE " + shopPath, "GET " + shopPath + "/retention", "DELETE " + shopPath + "/retention",
		"GET persistent/acme/shop/partitioned", "PUT persistent/acme/shop/other", "PUT persistent/acme/shop/other/partitions", "DELETE " + ordersPath,
		"GET " + ordersPath + "/stats", "GET " + ordersPath + "/partitioned-stats", "GET " + ordersPath + "/subscriptions", "PUT " + ordersPath + "/subscription/s",
		"PUT " + ordersPath + "/unload", "PUT " + ordersPath + "/compaction", "POST " + ordersPath + "/compactionThreshold", "GET unknown",
	} {
		bearer.isRefused(http.StatusForbidden, "only lookups", route, "")
	}
	testkit.WantList(t, "topics", o.TopicNames(), orders)

	testkit.Check(t, o.gateway().RevokeToken(o.Ctx, "all"))
	bearer.isRefused(http.StatusUnauthorized, "token", "GET "+lookupPath, "")
}

func TestATokenLearnsOnlyOfItsOwnTopics(t *testing.T) {
	o := newOperator(t)
	for _, topic := range []string{"orders", "outbox", "salaries"} {
		o.does("PUT persistent/acme/shop/"+topic, "")
		testkit.Must(o.MustTopic("acme/shop/"+topic).RegisterSchema(o.Ctx, `"int"`))
	}
	o.Publish("acme/board/minutes", "a")
	bearer := o.showing(o.newToken(access.Token{Name: "till", Consume: []string{orders}, Publish: []string{"acme/shop/outbox"}}))
	for _, topic := range []string{"orders", "outbox"} {
		bearer.gets("persistent/acme/shop/"+topic+"/partitions", `{"partitions":0}`)
		bearer.gets("schemas/acme/shop/"+topic+"/schema", `{"version":0,"type":"AVRO","data":"\"int\"","properties":{}}`)
	}
	for _, topic := range []string{"salaries", "missing"} {
		bearer.isRefused(http.StatusForbidden, "does not allow", "GET persistent/acme/shop/"+topic+"/partitions", "")
		bearer.isRefused(http.StatusForbidden, "does not allow", "GET schemas/acme/shop/"+topic+"/schema", "")
	}
	bearer.gets(shopPath+"/topics", `["persistent://acme/shop/orders"]`)
	bearer.gets("persistent/acme/board", `[]`)
	bearer.gets("persistent/acme/missing", `[]`)
}

func TestCredentialsFromAnotherMachineNeedTLS(t *testing.T) {
	o := newOperator(t)
	o.from = elsewhere
	for _, bearer := range []string{adminSecret, o.newToken(access.Token{Name: "till", Consume: []string{orders}})} {
		far := o.showing(bearer)
		far.isRefused(http.StatusUnauthorized, "needs TLS", "GET "+lookupPath, "")

		overTLS, answer := httptest.NewRequestWithContext(o.Ctx, http.MethodGet, "https://localhost"+lookupPath, nil), httptest.NewRecorder()
		overTLS.RemoteAddr = elsewhere
		overTLS.Header.Set("Authorization", "Bearer "+bearer)
		testkit.Must(pulsar.NewAdminHandler(o.Log, o.opts)).ServeHTTP(answer, overTLS)
		testkit.WantEqual(t, "the status over TLS", answer.Code, http.StatusOK)

		far.opts.BehindTLSProxy = true
		far.wantStatus(http.StatusOK, "GET "+lookupPath, "")
	}
}

func TestNoAuthLetsInAnyProgramOnThisMachine(t *testing.T) {
	o := newOperatorWith(t, testkit.ManualUpkeep, pulsar.Options{NoAuth: true})
	o.showing("a token of another broker").withShop()
	for _, o.host = range []string{"localhost", "localhost:8080", "127.0.0.1:8080", "[::1]:8080", "[::1]"} {
		o.gets("namespaces/acme", `["acme/shop"]`)
	}
}

func TestNoAuthKeepsOutWebPagesAndOtherMachines(t *testing.T) {
	o := newOperatorWith(t, testkit.ManualUpkeep, pulsar.Options{NoAuth: true, Secret: adminSecret}).showing("")
	page, renamed, far := o, o, o
	for _, page.origin = range []string{"https://example.com", "http://localhost:8080", "null"} {
		page.isRefused(http.StatusForbidden, "web page", "PUT tenants/acme", "")
	}
	for _, renamed.host = range []string{"example.com", "localhost.example.com:8080", "192.0.2.2:8080"} {
		renamed.isRefused(http.StatusForbidden, "localhost", "PUT tenants/acme", "")
	}
	far.from = elsewhere
	far.isRefused(http.StatusUnauthorized, "no token", "PUT tenants/acme", "")
	for _, admitted := range []operator{o, page.showing(adminSecret), renamed.showing(adminSecret)} {
		admitted.gets("tenants", `["public"]`)
	}
}

func TestNoAuthWithoutASecretTakesNoEmptyOne(t *testing.T) {
	o := newOperatorWith(t, testkit.ManualUpkeep, pulsar.Options{NoAuth: true})
	o.origin = "https://example.com"
	o.isRefused(http.StatusForbidden, "web page", "GET tenants", "")
}

func TestALookupNamesTheHostThatWasAskedAndTheBrokersPort(t *testing.T) {
	o := newOperatorWith(t, testkit.ManualUpkeep, pulsar.Options{Secret: adminSecret, BrokerPort: 7000})
	for host, broker := range map[string]string{"example.com": "example.com:7000", "[::1]:8080": "[::1]:7000"} {
		o.host = host
		o.gets(lookupPath, `{"brokerUrl":"pulsar://`+broker+`","brokerUrlTls":"pulsar+ssl://`+broker+`"}`)
	}
}

func TestNewAdminHandlerRefusesBadOptions(t *testing.T) {
	o := newOperator(t)
	for opts, cause := range map[pulsar.Options]string{
		{}:                                       "Secret",
		{Secret: "fifteen bytes.."}:              "16 bytes",
		{Secret: "     padded     \n"}:           "16 bytes",
		{Secret: "short", NoAuth: true}:          "16 bytes",
		{NoAuth: true, BehindTLSProxy: true}:     "BehindTLSProxy",
		{Secret: adminSecret, BrokerPort: -1}:    "BrokerPort",
		{Secret: adminSecret, BrokerPort: 65536}: "BrokerPort",
	} {
		testkit.WantError(t, testkit.ErrorOf(pulsar.NewAdminHandler(o.Log, opts)), brock.ErrInvalid, cause)
	}
	testkit.WantError(t, testkit.ErrorOf(pulsar.NewAdminHandler(nil, o.opts)), brock.ErrInvalid, "nil")
	testkit.Check(t, testkit.ErrorOf(pulsar.NewAdminHandler(o.Log, pulsar.Options{Secret: "sixteen bytes...", BrokerPort: 65535})))
}
