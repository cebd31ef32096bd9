package pulsarwire

import (
	"context"
	"net"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/testkit"
	"github.com/brock/brock/pulsar"
)

// plenty is more permits than any test uses.
const plenty = 10_000

// A site is a store that is served on a network in memory.
type site struct {
	*testkit.Store
	t       testkit.Bubble
	book    *testkit.LogBook
	network *testkit.Network
	cancel  context.CancelFunc
	served  <-chan error
}

// atSite runs a parallel test in a bubble, which fails if any goroutine outlasts it.
func atSite(t *testing.T, test func(testkit.Bubble, *site)) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := &site{t: testkit.Bubble{T: t}, book: new(testkit.LogBook)}
		s.Store = testkit.OpenStore(t, brock.Options{NoSync: true, MaintenanceInterval: brock.Unlimited, Logger: s.book.Logger()})
		s.serve(pulsar.Options{NoAuth: true})
		test(s.t, s)
	})
}

// serve takes the place of the server before it, on a new network.
func (s *site) serve(opts pulsar.Options) {
	if s.cancel != nil {
		s.cancel()
		synctest.Wait()
	}
	ctx, cancel := context.WithCancel(s.Ctx)
	log, network := s.Log, testkit.NewNetwork()
	s.network, s.cancel = network, cancel
	s.served = testkit.InBackground(func() error { return pulsar.Serve(ctx, log, network, opts) })
}

func (s *site) restart() {
	s.t.Helper()
	s.Reopen()
	s.serve(pulsar.Options{NoAuth: true})
}

// dial returns a client that has not sent CONNECT. With a nil address it is on this machine.
func (s *site) dial(from net.IP) *client {
	cable := &testkit.Cable{Network: s.network, From: from}
	c := &client{t: s.t, socket: testkit.Must(cable.Dial(s.Ctx, "", "")), arrived: make(chan struct{}, 1), hungUp: make(chan struct{})}
	s.t.Cleanup(cable.Cut)
	go c.read()
	return c
}

func (s *site) connect() *client {
	s.t.Helper()
	c := s.dial(nil)
	wantSuccess(s.t, c.greet(""))
	return c
}

// wantStored checks the payloads on "orders".
func (s *site) wantStored(want ...string) {
	s.t.Helper()
	synctest.Wait()
	testkit.WantList(s.t, "stored", testkit.PayloadsOf(s.RecordsOf("orders")), want...)
}

// subscriptions describes those of "orders".
func (s *site) subscriptions() []brock.SubscriptionStats {
	synctest.Wait()
	return s.MustTopic("orders").Stats().Subscriptions
}

func wantSuccess(tb testing.TB, got refusal) {
	tb.Helper()
	if got != (refusal{}) {
		tb.Fatalf("refused with code %d: %s", got.code, got.text)
	}
}

func wantRefusal(tb testing.TB, got refusal, code int64, cause string) {
	tb.Helper()
	if got.code != code || !strings.Contains(got.text, cause) {
		tb.Errorf("got code %d and %q, want code %d and %q", got.code, got.text, code, cause)
	}
}
