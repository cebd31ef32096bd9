package pulsarwire

import (
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/brock/brock"
	"github.com/brock/brock/admin"
	"github.com/brock/brock/internal/api"
	"github.com/brock/brock/internal/testkit"
	"github.com/brock/brock/pulsar"
)

// otherMachine is only what the network in memory reports as a peer's address.
var otherMachine = net.IPv4(192, 0, 2, 7)

type handlerTransport struct{ http.Handler }

func (h handlerTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.RemoteAddr = "127.0.0.1:50000"
	if r.Body == nil {
		r.Body = http.NoBody
	}
	recorder := httptest.NewRecorder()
	h.ServeHTTP(recorder, r)
	return recorder.Result(), nil
}

func (s *site) operator() *api.Client {
	const secret = "the secret of these tests"
	return &api.Client{Base: "http://localhost", Secret: secret, Transport: handlerTransport{testkit.Must(admin.NewHandler(s.Log, admin.Options{Secret: secret}))}}
}

// token makes one that may publish to "orders" and consume "invoices".
func (s *site) token(name string) string {
	return testkit.Must(s.operator().CreateToken(s.Ctx, api.TokenRequest{Name: name, Publish: []string{"orders"}, Consume: []string{"invoices"}})).Secret
}

func (s *site) connectWith(token string) *client {
	s.t.Helper()
	c := s.dial(nil)
	wantSuccess(s.t, c.greet(token))
	return c
}

func TestClientWithoutAGoodTokenIsRefusedAndCutOff(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		s.serve(pulsar.Options{})
		for token, cause := range map[string]string{"": "no token", "made up": "unknown"} {
			c := s.dial(nil)
			wantRefusal(t, c.greet(token), authenticationError, cause)
			testkit.WantEqual(t, "open", c.isOpen(), false)
		}
	})
}

func TestTokenOpensOnlyItsOwnTopics(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		s.serve(pulsar.Options{})
		c := s.connectWith(s.token("shop"))
		wantRefusal(t, c.newProducer("invoices").open(), authorizationError, "invoices")
		wantRefusal(t, c.newConsumer("orders", shared).subscribe(), authorizationError, "orders")
		testkit.WantList(t, "topics after the refusals", s.TopicNames())

		c.produce("orders").send(0, "a")
		s.wantStored("a")
		s.Publish("invoices", "b")
		c.consume("invoices", shared, plenty).want("b")
	})
}

func TestRevokingATokenEndsItsConnectionsAndNoOthers(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		s.serve(pulsar.Options{})
		s.Publish("invoices", "a")
		token := s.token("shop")
		revoked := s.connectWith(token).consume("invoices", shared, plenty)
		revoked.want("a")
		other := s.connectWith(s.token("till")).consume("invoices", shared, plenty)

		testkit.Check(t, s.operator().RevokeToken(s.Ctx, "shop"))
		testkit.WantEqual(t, "open", revoked.isOpen(), false)
		other.want("a")
		wantRefusal(t, s.dial(nil).greet(token), authenticationError, "revoked")
	})
}

func TestTokenFromAnotherMachineNeedsTLS(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		token := s.token("shop")
		s.serve(pulsar.Options{})
		wantRefusal(t, s.dial(otherMachine).greet(token), authenticationError, "needs TLS")
		s.serve(pulsar.Options{BehindTLSProxy: true})
		wantSuccess(t, s.dial(otherMachine).greet(token))
	})
}

// A publicNetwork is in memory like any other, but reports an address that is not on loopback.
type publicNetwork struct{ *testkit.Network }

func (publicNetwork) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4zero, Port: 6650} }

func TestNoAuthHoldsOnlyOnLoopback(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		wantSuccess(t, s.dial(nil).greet("a token for another broker"))
		wantRefusal(t, s.dial(otherMachine).greet(""), authenticationError, "no token")

		public := publicNetwork{testkit.NewNetwork()}
		testkit.WantError(t, pulsar.Serve(s.Ctx, s.Log, public, pulsar.Options{NoAuth: true}), brock.ErrInvalid, "loopback", "0.0.0.0:6650")
		testkit.WantError(t, testkit.ErrorOf(public.Accept()), net.ErrClosed)
		testkit.WantError(t, pulsar.Serve(s.Ctx, s.Log, testkit.NewNetwork(), pulsar.Options{NoAuth: true, BehindTLSProxy: true}), brock.ErrInvalid, "proxy")
	})
}

func TestSequenceIDsOfTwoTokensAreApart(t *testing.T) {
	atSite(t, func(_ testkit.Bubble, s *site) {
		s.serve(pulsar.Options{})
		for _, name := range []string{"shop", "till"} {
			p := s.connectWith(s.token(name)).produce("orders", named)
			p.send(0, name)
			p.hangUp()
		}
		s.wantStored("shop", "till")
	})
}
