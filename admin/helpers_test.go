package admin_test

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"

	"github.com/brock/brock"
	"github.com/brock/brock/admin"
	"github.com/brock/brock/internal/api"
	"github.com/brock/brock/trigger"
)

const secret = "a secret of enough length"

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func errorOf[T any](_ T, err error) error { return err }

// wantError takes a nil sentinel to mean success.
func wantError(tb testing.TB, err, sentinel error, cause string) {
	tb.Helper()
	if !errors.Is(err, sentinel) || err != nil && !strings.Contains(err.Error(), cause) {
		tb.Fatalf("got error %v, want %v naming %q", err, sentinel, cause)
	}
}

func want[T any](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if !reflect.DeepEqual(got, want) {
		tb.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func collect[T any](seq iter.Seq2[T, error]) (all []T, err error) {
	for v, err := range seq {
		if err != nil {
			return all, err
		}
		all = append(all, v)
	}
	return all, nil
}

// A service has a Log, and its admin handler under a prefix. Its methods are a client's.
type service struct {
	*api.Client
	ctx      context.Context
	log      *brock.Log
	triggers *trigger.Manager
	handler  http.Handler
}

func openLog(t *testing.T, dir string) *brock.Log {
	t.Helper()
	log := must(brock.Open(dir, brock.Options{NoSync: true, Logger: slog.New(slog.DiscardHandler)}))
	t.Cleanup(func() { _ = log.Close() })
	return log
}

func startService(t *testing.T, readOnly bool) *service {
	t.Helper()
	s := &service{ctx: t.Context(), log: openLog(t, t.TempDir())}
	s.triggers = must(trigger.Open(s.ctx, s.log, trigger.Options{Logger: slog.New(slog.DiscardHandler)}))
	s.handler = must(admin.NewHandler(s.log, admin.Options{Secret: secret, ReadOnly: readOnly, Triggers: s.triggers}))
	mux := http.NewServeMux()
	mux.Handle("/ops/brock/", s.handler)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	s.Client = &api.Client{Base: server.URL + "/ops/brock", Secret: secret, Transport: server.Client().Transport}
	return s
}

func (s *service) publish(topic string, msgs ...brock.Message) {
	must(must(s.log.Topic(s.ctx, topic)).Publish(s.ctx, msgs...))
}

// fail dead-letters one message of "orders" for each cause, and returns the consumer.
func (s *service) fail(causes ...string) *brock.Subscription {
	sub := must(s.log.Subscribe(s.ctx, brock.SubscriptionConfig{Topic: "orders", Name: "billing"}))
	for _, cause := range causes {
		s.publish("orders", brock.Message{Key: cause, Payload: []byte("x")})
		must(0, sub.Nack(s.ctx, must(sub.Receive(s.ctx)), brock.Permanent(errors.New(cause))))
	}
	return sub
}

func signed(method, target, body string) *http.Request {
	r := httptest.NewRequest(method, target, strings.NewReader(body))
	admin.Sign(r, []byte(body), secret)
	return r
}

func answer(h http.Handler, r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

func wantAnswer(tb testing.TB, h http.Handler, r *http.Request, status int, text string) {
	tb.Helper()
	if w := answer(h, r); w.Code != status || !strings.Contains(w.Body.String(), text) {
		tb.Errorf("%s %s: got %d %.300s, want %d with %q", r.Method, r.URL, w.Code, w.Body, status, text)
	}
}
