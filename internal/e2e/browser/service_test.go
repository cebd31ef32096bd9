package browser

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/admin"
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
	down     atomic.Bool // answer as a proxy would with the service gone
	workers  sync.WaitGroup
}

func newService(t *testing.T, readOnly bool) *service {
	t.Helper()
	findChromium(t)
	log, err := brock.Open(t.TempDir(), brock.Options{NoSync: true, Logger: slog.New(slog.DiscardHandler)})
	check(t, err)
	s := &service{t: t, log: log}
	t.Cleanup(func() {
		s.workers.Wait()
		check(t, log.Close())
	})
	s.triggers, err = trigger.Open(t.Context(), log, trigger.Options{})
	check(t, err)
	handler, err := admin.NewHandler(log, admin.Options{Secret: secret, ReadOnly: readOnly, Triggers: s.triggers})
	check(t, err)

	mux := http.NewServeMux()
	mux.HandleFunc("/ops/brock/", func(w http.ResponseWriter, r *http.Request) {
		if request, _ := httputil.DumpRequest(r, true); strings.Contains(string(request), "for-the-test") {
			t.Errorf("the secret was sent:\n%s", request)
		}
		if s.down.Load() {
			http.Error(w, "<h1>Bad Gateway</h1>", http.StatusBadGateway)
			return
		}
		handler.ServeHTTP(w, r)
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

// deadLetter has billing, on orders, fail each message. Its handler then reports the keys that come back.
func (s *service) deadLetter(cause string, msgs ...brock.Message) <-chan string {
	s.t.Helper()
	ctx := s.t.Context()
	sub := s.subscribe(brock.SubscriptionConfig{Topic: "orders", Name: "billing"})
	s.publish("orders", msgs...)
	for range msgs {
		d, err := sub.Receive(ctx)
		check(s.t, err)
		check(s.t, sub.Nack(ctx, d, brock.Permanent(errors.New(cause))))
	}
	handled := make(chan string, len(msgs))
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

func receive(t *testing.T, handled <-chan string) string {
	t.Helper()
	select {
	case key := <-handled:
		return key
	case <-time.After(patience):
		t.Fatal("the handler got nothing")
		return ""
	}
}
