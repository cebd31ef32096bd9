package workers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/admin"
	"github.com/brock/brock/internal/api"
	"github.com/brock/brock/internal/testkit"
	"github.com/brock/brock/remote"
)

const (
	secret = "the secret of these tests"
	url    = "http://localhost"
)

// A site is a store that is served on a network in memory.
type site struct {
	*testkit.Store
	t        testkit.Bubble
	network  *testkit.Network
	handler  atomic.Pointer[http.Handler]
	opts     admin.Options
	operator *api.Client
	book     *testkit.LogBook // the server's
	tokens   int
}

// atSite runs a parallel test in a bubble.
func atSite(t *testing.T, test func(testkit.Bubble, *site)) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := &site{t: testkit.Bubble{T: t}, network: testkit.NewNetwork(), opts: admin.Options{Secret: secret}, book: new(testkit.LogBook)}
		s.Store = testkit.OpenStore(t, brock.Options{
			NoSync: true, MaintenanceInterval: brock.Unlimited, Logger: s.book.Logger(),
		})
		s.serve()
		server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*s.handler.Load()).ServeHTTP(w, r) })}
		go func() { _ = server.Serve(s.network) }()
		t.Cleanup(func() { _ = server.Close() })
		s.operator = &api.Client{Base: url, Secret: secret, Transport: s.newMachine("").http.Transport}
		test(s.t, s)
	})
}

// serve puts up a handler for the Log and the options as they are now.
func (s *site) serve() { s.handler.Store(new(testkit.Must(admin.NewHandler(s.Log, s.opts)))) }

func (s *site) restart() {
	s.Reopen()
	s.serve()
}

// token makes one with rights such as "publish,consume".
func (s *site) token(allow string, topics ...string) string {
	s.tokens++
	wanted := api.TokenRequest{Name: fmt.Sprint("token-", s.tokens)}
	if strings.Contains(allow, "publish") {
		wanted.Publish = topics
	}
	if strings.Contains(allow, "consume") {
		wanted.Consume = topics
	}
	return testkit.Must(s.operator.CreateToken(s.Ctx, wanted)).Secret
}

// stats waits until nothing is going on, and describes billing on orders.
func (s *site) stats() api.Subscription {
	synctest.Wait()
	return testkit.Must(s.operator.Topic(s.Ctx, "orders")).Subscriptions[0]
}

func (s *site) wantPayloads(topic string, want ...string) {
	s.t.Helper()
	synctest.Wait()
	testkit.WantList(s.t, topic, testkit.PayloadsOf(s.RecordsOf(topic)), want...)
}

// wantMetric takes a line of /metrics.
func (s *site) wantMetric(line string) {
	s.t.Helper()
	synctest.Wait()
	if _, text := s.newMachine(api.MAC(secret, "metrics")).send("GET /metrics", ""); !strings.Contains(text, "\n"+line+"\n") {
		s.t.Errorf("/metrics lacks %s", line)
	}
}

// A machine is a client with a cable of its own.
type machine struct {
	*testkit.Cable
	*remote.Client
	site  *site
	http  *http.Client
	token string
	book  *testkit.LogBook
}

// worker returns a machine with a new token for every topic.
func (s *site) worker() *machine { return s.newMachine(s.token("publish,consume", "*/*/*")) }

func (s *site) newMachine(token string) *machine {
	m := &machine{Cable: &testkit.Cable{Network: s.network}, site: s, token: token, book: new(testkit.LogBook)}
	m.http = &http.Client{Transport: &http.Transport{DialContext: m.Dial}}
	s.t.Cleanup(m.Cut)
	if token != "" {
		m.Client = testkit.Must(remote.Open(remote.Options{URL: url, Token: token, HTTPClient: m.http, Logger: m.book.Logger()}))
		s.t.Cleanup(func() { _ = m.Close() })
	}
	return m
}

// die ends a machine's connections for good.
func (m *machine) die() {
	m.Down.Store(true)
	m.Cut()
}

func (m *machine) publisher(topic string) brock.Publisher {
	return testkit.Must(m.Publisher(m.site.Ctx, topic))
}

func (m *machine) run(cfg brock.SubscriptionConfig, h brock.Handler) *testkit.Runner {
	return m.site.StartRun(testkit.Must(m.Subscriber(m.site.Ctx, cfg)), h)
}

// send takes a request such as "POST /api/ack?receipt=x".
func (m *machine) send(request, body string) (status int, answer string) {
	method, target, _ := strings.Cut(request, " ")
	r := testkit.Must(http.NewRequestWithContext(m.site.Ctx, method, url+target, strings.NewReader(body)))
	r.Header.Set("Authorization", "Bearer "+m.token)
	response, err := m.http.Do(r)
	testkit.Check(m.site.t, err)
	defer func() { _ = response.Body.Close() }()
	return response.StatusCode, string(testkit.Must(io.ReadAll(response.Body)))
}

func (m *machine) want(status int, phrase, request, body string) {
	m.site.t.Helper()
	if got, answer := m.send(request, body); got != status || !strings.Contains(answer, phrase) {
		m.site.t.Errorf("%s: got %d %s, want %d with %q", request, got, answer, status, phrase)
	}
}

func (m *machine) ok(request, body string) {
	m.site.t.Helper()
	m.want(http.StatusOK, "", request, body)
}

const receiveOrders = "POST /api/receive?topic=orders&subscription=billing"

// receive takes from billing on orders, and checks the labels, such as "a#1". It returns the receipts.
func (m *machine) receive(query, body string, labels ...string) (receipts []string) {
	m.site.t.Helper()
	status, answer := m.send(receiveOrders+query, body)
	var received api.Received
	if err := json.Unmarshal([]byte(answer), &received); err != nil || status != http.StatusOK {
		m.site.t.Fatalf("got %d %s", status, answer)
	}
	var got []string
	for _, d := range received.Messages {
		got = append(got, fmt.Sprintf("%s#%d", *d.Payload, d.Attempt))
		receipts = append(receipts, d.Receipt)
	}
	if strings.Join(got, " ") != strings.Join(labels, " ") {
		m.site.t.Fatalf("received %q, want %q", got, labels)
	}
	return receipts
}

func texts(payloads ...string) (msgs []brock.Message) {
	for _, payload := range payloads {
		msgs = append(msgs, brock.Message{Payload: []byte(payload)})
	}
	return msgs
}

func numbers(count int) (payloads []string) {
	for i := range count {
		payloads = append(payloads, fmt.Sprint(i))
	}
	return payloads
}

// pass lets the fake clock run.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func within(t testkit.Bubble, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

var (
	errDeclined = errors.New("card declined")
	quiet       = slog.New(slog.DiscardHandler)
	keepAll     = brock.TopicConfig{Retention: brock.Retention{KeepAckedFor: brock.Unlimited}}
)
