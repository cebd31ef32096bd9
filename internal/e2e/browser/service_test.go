package browser

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/admin"
	"github.com/brock/brock/internal/inject"
	"github.com/brock/brock/internal/testkit"
	"github.com/brock/brock/trigger"
)

// The secret is not ASCII, so that both sides must agree on its bytes.
const secret = "a-sécret-for-the-test"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A service has a Log, and the admin handler under a prefix on a loopback server.
type service struct {
	t        *testing.T
	log      *brock.Log
	triggers *trigger.Manager
	url      string
	workers  sync.WaitGroup

	free      atomic.Int64 // what the store is told of its disk
	down      atomic.Bool  // answer as a proxy would with the service gone
	intercept atomic.Pointer[interceptor]
}

// An interceptor gets each request before the admin handler does.
type interceptor func(w http.ResponseWriter, r *http.Request, next http.Handler)

const plentyOfSpace = 40 << 30

func newService(t *testing.T, readOnly bool) *service {
	t.Helper()
	return serviceAt(t, t.TempDir(), readOnly)
}

func serviceAt(t *testing.T, dir string, readOnly bool) *service {
	t.Helper()
	findChromium(t)
	s := &service{t: t}
	s.free.Store(plentyOfSpace)
	hooks := inject.Hooks{FreeSpace: func(string) (int64, error) { return s.free.Load(), nil }}
	log, err := testkit.OpenWithHooks(dir, brock.Options{NoSync: true, Logger: slog.New(slog.DiscardHandler)}, hooks)
	check(t, err)
	s.log = log
	t.Cleanup(func() {
		s.workers.Wait()
		check(t, log.Close())
	})
	s.triggers, err = trigger.Open(t.Context(), log, trigger.Options{Logger: slog.New(slog.DiscardHandler)})
	check(t, err)
	handler, err := admin.NewHandler(log, admin.Options{Secret: secret, ReadOnly: readOnly, Triggers: s.triggers})
	check(t, err)

	mux := http.NewServeMux()
	mux.HandleFunc("/ops/brock/", func(w http.ResponseWriter, r *http.Request) {
		if request, _ := httputil.DumpRequest(r, true); strings.Contains(string(request), "for-the-test") {
			t.Errorf("the secret was sent:\n%s", request)
		}
		switch intercept := s.intercept.Load(); {
		case s.down.Load():
			http.Error(w, "<h1>Bad Gateway</h1>", http.StatusBadGateway)
		case intercept != nil:
			(*intercept)(w, r, handler)
		default:
			handler.ServeHTTP(w, r)
		}
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	s.url = server.URL + "/ops/brock/"
	return s
}

// background runs until the test ends.
func (s *service) background(work func(context.Context) error) {
	s.workers.Go(func() {
		if err := work(s.t.Context()); err != nil && !errors.Is(err, context.Canceled) {
			s.t.Error(err)
		}
	})
}

func (s *service) topic(name string) *brock.Topic {
	s.t.Helper()
	topic, err := s.log.Topic(s.t.Context(), name)
	check(s.t, err)
	return topic
}

func (s *service) publish(topic string, msgs ...brock.Message) {
	s.t.Helper()
	_, err := s.topic(topic).Publish(s.t.Context(), msgs...)
	check(s.t, err)
}

func (s *service) subscribe(cfg brock.SubscriptionConfig) *brock.Subscription {
	s.t.Helper()
	sub, err := s.log.Subscribe(s.t.Context(), cfg)
	check(s.t, err)
	return sub
}

func (s *service) handle(cfg brock.SubscriptionConfig, h brock.Handler) {
	s.t.Helper()
	sub := s.subscribe(cfg)
	s.background(func(ctx context.Context) error { return sub.Run(ctx, h) })
}

// reject has a subscription make a dead letter of its next messages, one for each cause.
func (s *service) reject(sub *brock.Subscription, causes ...string) {
	s.t.Helper()
	for _, cause := range causes {
		check(s.t, sub.Nack(s.t.Context(), s.take(sub), brock.Permanent(errors.New(cause))))
	}
}

func (s *service) take(sub *brock.Subscription) *brock.Delivery {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	d, err := sub.Receive(ctx)
	check(s.t, err)
	return d
}

// jam has a subscription fail its next message, with no retry before the test ends.
func (s *service) jam(sub *brock.Subscription, cause string) {
	s.t.Helper()
	check(s.t, sub.Nack(s.t.Context(), s.take(sub), brock.RetryAfter(errors.New(cause), time.Hour)))
}

// deadLetter has billing, on orders, fail each message.
func (s *service) deadLetter(cause string, msgs ...brock.Message) {
	s.t.Helper()
	sub := s.subscribe(brock.SubscriptionConfig{Topic: "orders", Name: "billing"})
	s.publish("orders", msgs...)
	s.reject(sub, slices.Repeat([]string{cause}, len(msgs))...)
}

// report runs a handler that reports the key of each message.
func (s *service) report(sub *brock.Subscription) <-chan string {
	handled := make(chan string, 1000)
	s.background(func(ctx context.Context) error {
		return sub.Run(ctx, func(_ context.Context, d *brock.Delivery) error {
			handled <- d.Key
			return nil
		})
	})
	return handled
}

// listed returns the keys of billing's dead letters.
func (s *service) listed() (keys []string) {
	s.t.Helper()
	for d, err := range s.topic("orders").DeadLetters(s.t.Context(), "billing") {
		check(s.t, err)
		keys = append(keys, d.Key)
	}
	return keys
}

func receive[T any](t *testing.T, from <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-from:
	case <-time.After(patience):
		t.Fatal("nothing came")
	}
	return v
}
