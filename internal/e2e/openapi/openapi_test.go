// Package openapi_test has a real validator read docs/openapi.json, and hold a request to each route and its answer against it.
package openapi_test

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"

	"github.com/brock/brock"
	"github.com/brock/brock/admin"
	"github.com/brock/brock/internal/api"
	"github.com/brock/brock/internal/testkit"
	"github.com/brock/brock/trigger"
)

// script has a request on each line, with its body after a second space. RECEIPT stands for the last one received.
const script = `PUT /api/topic?topic=pages {"compaction": true, "tombstoneTTL": "1h"}
PATCH /api/topic?topic=pages {"compatibility": "backward"}
PATCH /api/namespace?namespace=shop {"maxBacklog": -1}
POST /api/schemas?topic=pages {"schema": "\"long\""}
POST /api/messages?topic=pages {"messages": [{"key": "k", "payload": {"base64": "Ag=="}}, {"key": "gone", "tombstone": true}]}
POST /api/messages?topic=orders {"messages": [{"payload": "a", "properties": [{"name": "p", "value": "v"}], "eventTime": "2024-03-05T00:00:00Z"}, {"payload": "b"}, {"payload": "c"}, {"payload": "d"}]}
POST /api/messages?topic=orders {"messages": [{"payload": "later", "schedule": {"cron": "@daily", "name": "n"}}]}
GET /api/schedules?topic=orders
POST /api/unschedule?topic=orders {"names": ["n"]}
POST /api/subscription?topic=orders&subscription=audit
POST /api/receive?topic=orders&subscription=billing&json=true {"mode": "shared", "maxAttemptTime": "1h", "retry": {"maxAttempts": 2}}
POST /api/extend?receipt=RECEIPT
POST /api/ack?receipt=RECEIPT {"emits": [{"topic": "invoices", "payload": "x"}]}
POST /api/receive?topic=orders&subscription=billing
POST /api/nack?receipt=RECEIPT&permanent=true&cause=declined
POST /api/receive?topic=orders&subscription=billing
POST /api/snooze?receipt=RECEIPT&for=1h
GET /api/holdups?topic=orders&subscription=billing
GET /api/dead-letters?topic=orders&progress=true
GET /api/dead-letter-causes
POST /api/triggers {"name": "f", "topic": "orders", "function": "http://127.0.0.1:1/f", "timeout": "5s"}
PATCH /api/triggers?name=f {"maxRetries": 2}
GET /api/triggers
GET /api/overview?topic=orders&filter=bill
GET /api/stats
GET /api/topic?topic=orders
DELETE /api/triggers?name=f
POST /api/redrive?topic=orders&subscription=billing {"all": true}
POST /api/discard?topic=orders&subscription=billing {"ids": [{"partition": 0, "seq": 1}]}
POST /api/pause?topic=orders&subscription=audit
POST /api/seek?topic=orders&subscription=audit {"seq": 2}
POST /api/resume?topic=orders&subscription=audit
DELETE /api/subscription?topic=orders&subscription=audit
GET /api/messages?topic=pages&json=true&partition=0
GET /api/peek?topic=orders&cut=1
GET /api/schemas?topic=pages
GET /api/namespaces
GET /api/namespace?namespace=shop
POST /api/compact?topic=pages
POST /api/reap
POST /api/scrub
GET /api/verify
GET /api/backup
POST /api/tokens {"name": "t", "consume": ["orders*"], "expires": "2999-01-01T00:00:00Z"}
GET /api/tokens
DELETE /api/tokens?name=t
DELETE /api/topic?topic=pages
GET /metrics`

// These two never end when they succeed, so they serve for the schema of a refusal.
const refused = `GET /api/tail?topic=missing
GET /api/stream`

func TestEveryRouteKeepsToTheOpenAPIFile(t *testing.T) {
	const secret = "the secret of this test"
	document := testkit.Must(openapi3.NewLoader().LoadFromFile("../../../docs/openapi.json"))
	testkit.Check(t, document.Validate(t.Context()))
	s := testkit.OpenStore(t, brock.Options{NoSync: true})
	triggers := testkit.Must(trigger.Open(s.Ctx, s.Log, trigger.Options{Logger: slog.New(slog.DiscardHandler)}))
	handler := testkit.Must(admin.NewHandler(s.Log, admin.Options{Secret: secret, Triggers: triggers}))

	tried, receipt := map[*openapi3.Operation]bool{}, ""
	for line := range strings.SplitSeq(script+"\n"+refused, "\n") {
		parts := append(strings.SplitN(strings.ReplaceAll(line, "RECEIPT", receipt), " ", 3), "")
		r := httptest.NewRequest(parts[0], parts[1], strings.NewReader(parts[2]))
		if parts[2] != "" {
			r.Header.Set("Content-Type", "application/json")
		}
		admin.Sign(r, []byte(parts[2]), secret)
		item := document.Paths.Value(r.URL.Path)
		input := &openapi3filter.RequestValidationInput{
			Request: r, Route: &routers.Route{Spec: document, PathItem: item, Method: r.Method, Operation: item.GetOperation(r.Method)},
			Options: &openapi3filter.Options{AuthenticationFunc: openapi3filter.NoopAuthenticationFunc},
		}
		tried[input.Route.Operation] = true
		if err := openapi3filter.ValidateRequest(t.Context(), input); err != nil {
			t.Errorf("%s: %v", line, err)
		}

		w := httptest.NewRecorder()
		handler.ServeHTTP(w, r)
		if isRefused := w.Code != http.StatusOK; isRefused != strings.Contains(refused, line) {
			t.Fatalf("%s: got %d %s", line, w.Code, w.Body)
		}
		if err := validateAnswer(t, input, w); err != nil {
			t.Errorf("%s: %v", line, err)
		}
		var received api.Received
		if json.Unmarshal(w.Body.Bytes(), &received) == nil && len(received.Messages) > 0 {
			receipt = received.Messages[0].Receipt
		}
	}
	for path, item := range document.Paths.Map() {
		for method, operation := range item.Operations() {
			testkit.WantEqual(t, method+" "+path+" is in the script", tried[operation], true)
		}
	}
}

func validateAnswer(t *testing.T, input *openapi3filter.RequestValidationInput, w *httptest.ResponseRecorder) error {
	t.Helper()
	const lines = "application/jsonl"
	if w.Header().Get("Content-Type") != lines {
		answer := &openapi3filter.ResponseValidationInput{RequestValidationInput: input, Status: w.Code, Header: w.Header()}
		return openapi3filter.ValidateResponse(t.Context(), answer.SetBodyBytes(w.Body.Bytes()))
	}
	schema := input.Route.Operation.Responses.Status(w.Code).Value.Content[lines].Schema.Value
	for line := range strings.Lines(w.Body.String()) {
		var value any
		testkit.Check(t, json.Unmarshal([]byte(line), &value))
		if err := schema.VisitJSON(value); err != nil {
			return err
		}
	}
	return nil
}
