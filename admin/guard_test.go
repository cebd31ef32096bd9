package admin_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/admin"
	"github.com/brock/brock/internal/api"
)

func TestEveryRouteRefusesABadSignature(t *testing.T) {
	t.Parallel()
	s := startService(t, false)
	const query, body = "?topic=not+a+name", "{}"
	for _, route := range admin.Routes(s.handler) {
		signedAs := func(route api.Route, query, body, secret string, age time.Duration) string {
			r := httptest.NewRequest(route.Method, route.Path+query, nil)
			api.Sign(r, route, []byte(body), secret, time.Now().Add(-age))
			return r.Header.Get("Authorization")
		}
		request := func(authorization string) *http.Request {
			r := httptest.NewRequest(route.Method, route.Path+query, strings.NewReader(body))
			r.Header.Set("Authorization", authorization)
			return r
		}
		good := signedAs(route, query, body, secret, 4*time.Minute)
		stale := signedAs(route, query, body, secret, 6*time.Minute)
		_, staleRest, _ := strings.Cut(stale, ".")
		goodTime, _, _ := strings.Cut(good, ".")
		for _, bad := range []struct{ authorization, cause string }{
			{"", "not signed"},
			{"Brock", "not signed"},
			{"Brock ...", "wrong"},
			{"Bearer " + secret, "unauthorized"},
			{signedAs(route, query, body, "another secret, as long", 0), "wrong"},
			{signedAs(api.Route{Method: http.MethodOptions, Path: route.Path}, query, body, secret, 0), "wrong"},
			{signedAs(api.Route{Method: route.Method, Path: "/api/other"}, query, body, secret, 0), "wrong"},
			{signedAs(route, "?topic=other", body, secret, 0), "wrong"},
			{signedAs(route, query, "[]", secret, 0), "body"},
			{stale, "stale"},
			{signedAs(route, query, body, secret, -6*time.Minute), "stale"},
			{goodTime + "." + staleRest, "wrong"},
		} {
			wantAnswer(t, s.handler, request(bad.authorization), http.StatusUnauthorized, bad.cause)
		}
		if w := answer(s.handler, request(good)); w.Code == http.StatusUnauthorized {
			t.Errorf("%v refused a good signature: %s", route, w.Body)
		}
		wantAnswer(t, s.handler, request(good), http.StatusUnauthorized, "used before")
	}
}

func TestASignatureStaysUsedWhileItIsFresh(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		h := must(admin.NewHandler(openLog(t, t.TempDir()), admin.Options{Secret: secret}))
		var used []*http.Request
		for range 25 {
			r := httptest.NewRequest(http.MethodGet, "/api/triggers", nil)
			api.Sign(r, api.Triggers, nil, secret, time.Now().Add(5*time.Minute))
			wantAnswer(t, h, r, http.StatusOK, "[]")
			used = append(used, r)
			time.Sleep(time.Minute)
			for _, r := range used {
				wantAnswer(t, h, r, http.StatusUnauthorized, "")
			}
		}
	})
}

func TestTCPNeedsASecret(t *testing.T) {
	t.Parallel()
	log := openLog(t, t.TempDir())
	wantError(t, errorOf(admin.NewHandler(log, admin.Options{})), brock.ErrInvalid, "Secret")
	wantError(t, errorOf(admin.NewHandler(log, admin.Options{Secret: "short"})), brock.ErrInvalid, "16 bytes")
	wantError(t, errorOf(admin.NewHandler(nil, admin.Options{Secret: secret})), brock.ErrInvalid, "nil")
}

func TestTheMetricsTokenOpensNothingElse(t *testing.T) {
	t.Parallel()
	s := startService(t, false)
	for _, route := range admin.Routes(s.handler) {
		r, status := httptest.NewRequest(route.Method, route.Path, nil), http.StatusUnauthorized
		// From: printf metrics | openssl dgst -sha256 -hmac "a secret of enough length"
		r.Header.Set("Authorization", "Bearer 0b551229ba7d209f9ecf43ec2a0872d0053bb9a8013a7fd220c177022f1d821a")
		if route == api.Metrics {
			status = http.StatusOK
		}
		wantAnswer(t, s.handler, r, status, "")
	}
}

func TestCrossSiteRequestsAreRefused(t *testing.T) {
	t.Parallel()
	s := startService(t, false)
	for _, route := range admin.Routes(s.handler) {
		for _, header := range [][2]string{{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Origin", "https://other.test"}, {"Origin", "null"}} {
			r := signed(route.Method, route.Path, "")
			r.Header.Set(header[0], header[1])
			wantAnswer(t, s.handler, r, http.StatusForbidden, "another site")
		}
	}
	r := signed(http.MethodGet, "/api/stats", "")
	r.Header.Set("Origin", "http://"+r.Host)
	wantAnswer(t, s.handler, r, http.StatusOK, "topics")
}

func TestReadOnlyChangesNothing(t *testing.T) {
	t.Parallel()
	s := startService(t, true)
	must(0, s.fail("declined").Close())
	before := s.log.Stats()
	const topic = "?topic=orders"
	queries := map[api.Route]string{
		api.GetTopic: topic, api.Read: topic, api.Peek: topic, api.Schemas: topic, api.Schedules: topic,
		api.DeadLetters: topic + "&subscription=billing", api.Holdups: topic + "&subscription=billing", api.GetNamespace: "?namespace=default",
	}
	for _, route := range admin.Routes(s.handler) {
		r := signed(route.Method, route.Path+queries[route], `{"all":true}`)
		if route.Method != http.MethodGet || route == api.Stream {
			wantAnswer(t, s.handler, r, http.StatusForbidden, "read-only")
		} else if route != api.Tail {
			wantAnswer(t, s.handler, r, http.StatusOK, "")
		}
	}
	want(t, "topics", s.log.Stats().Topics, before.Topics)
	want(t, "read-only", must(s.Stats(s.ctx)).ReadOnly, true)
}

func TestBodiesAreBounded(t *testing.T) {
	t.Parallel()
	s := startService(t, false)
	unread := io.NopCloser(iotest.ErrReader(io.ErrClosedPipe))

	declared := signed(http.MethodPost, "/api/messages?topic=t", "")
	declared.ContentLength, declared.Body = api.MaxPublishBody+1, unread
	wantAnswer(t, s.handler, declared, http.StatusRequestEntityTooLarge, "64 MiB")

	chunked := signed(http.MethodPost, "/api/schemas?topic=t", strings.Repeat(" ", api.MaxBody+1))
	chunked.ContentLength = -1
	wantAnswer(t, s.handler, chunked, http.StatusRequestEntityTooLarge, "4 MiB")

	wantAnswer(t, s.handler, httptest.NewRequest(http.MethodPost, "/api/messages", unread), http.StatusUnauthorized, "not signed")
}

func TestWhiteSpaceAroundASecretDoesNotCount(t *testing.T) {
	t.Parallel()
	log := openLog(t, t.TempDir())
	h := must(admin.NewHandler(log, admin.Options{Secret: secret + "\r\n"}))
	wantAnswer(t, h, signed(http.MethodGet, "/api/triggers", ""), http.StatusOK, "[]")

	r := &http.Request{URL: httptest.NewRequest(http.MethodGet, "/api/triggers", nil).URL} // no method and no header, as a client may leave it
	admin.Sign(r, nil, " "+secret+"\n")
	r.Method = http.MethodGet
	wantAnswer(t, h, r, http.StatusOK, "[]")

	wantError(t, errorOf(admin.NewHandler(log, admin.Options{Secret: strings.Repeat(" ", 32)})), brock.ErrInvalid, "at least 16")
}
