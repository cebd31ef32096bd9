package workers

// These use the protocol by hand, to be clients that package remote never is.

import (
	"context"
	"encoding/binary"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coder/websocket"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/bridge"
	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/engine/gateway"
	"github.com/brock/brock/internal/engine/proxy"
	"github.com/brock/brock/internal/limit"
	"github.com/brock/brock/internal/state"
	"github.com/brock/brock/internal/testkit"
	"github.com/brock/brock/internal/wire"
)

// dialByHand returns the socket too, for bytes that are no frame.
func (m *machine) dialByHand() (*wire.Conn, *websocket.Conn) {
	socket, _, err := websocket.Dial(m.site.Ctx, url+"/api/stream", &websocket.DialOptions{ //nolint:bodyclose // Dial sees to that
		HTTPClient: m.http, HTTPHeader: http.Header{"Authorization": {"Bearer " + m.token}}, Subprotocols: []string{wire.Subprotocol},
	})
	testkit.Check(m.site.t, err)
	conn := wire.NewConn(socket)
	m.site.t.Cleanup(func() { conn.Close(nil) })
	return conn, socket
}

func helloForBilling(workers int) *wire.Hello {
	cfg := state.SubscriptionConfig{Mode: cursor.Shared, Start: state.Earliest, Workers: workers}
	return &wire.Hello{Purpose: wire.Consuming, Process: "p", Topic: "orders", Subscription: "billing", Config: cfg}
}

// refusalOf reads up to the server's last frame.
func refusalOf(conn *wire.Conn) error {
	for {
		frame, err := conn.Receive(nil)
		if err != nil {
			return err
		}
		if refusal, ok := frame.(*wire.Refusal); ok {
			return &refusal.Reason
		}
	}
}

func (m *machine) announceFrame(socket *websocket.Conn, size uint32) {
	const kindHello = 1
	testkit.Check(m.site.t, socket.Write(m.site.Ctx, websocket.MessageBinary, binary.LittleEndian.AppendUint32([]byte{kindHello}, size)))
	synctest.Wait()
}

func TestAClientThatBreaksTheProtocolLosesOnlyItsOwnConnection(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		m := s.worker()
		bystander := m.publisher("audit")
		for _, c := range []struct {
			cause  string
			frames []wire.Frame
		}{
			{"protocol", []wire.Frame{new(wire.Stop)}},
			{"protocol", []wire.Frame{&wire.Hello{Process: "p"}}},
			{"client's name", []wire.Frame{&wire.Hello{Purpose: wire.Calling}}},
			{"protocol", []wire.Frame{&wire.Hello{Purpose: wire.Calling, Process: "p"}, &wire.Request{Call: []byte{0xff}}}},
			{"1024", []wire.Frame{helloForBilling(limit.RemoteWorkers + 1)}},
			{"protocol", []wire.Frame{helloForBilling(1), &wire.Report{Worker: 1}}},
			{"protocol", []wire.Frame{helloForBilling(1), &wire.Report{Outcomes: make([]proxy.Outcome, limit.Credit+1)}}},
			{"1 to 1000", []wire.Frame{helloForBilling(1), &wire.Report{Credit: limit.Credit + 1}}},
			{"protocol", []wire.Frame{helloForBilling(1), &wire.Report{Credit: 1}, &wire.Report{Credit: 1}, &wire.Report{Credit: 1}}},
		} {
			conn, _ := m.dialByHand()
			for _, frame := range c.frames {
				conn.Send(frame)
			}
			testkit.WantError(t, refusalOf(conn), brock.ErrInvalid, c.cause)
		}
		conn, socket := m.dialByHand()
		m.announceFrame(socket, limit.RequestBytes+1)
		testkit.WantError(t, refusalOf(conn), brock.ErrTooLarge, "64 MiB")
		testkit.Must(bystander.Publish(s.Ctx, texts("a")...))
		testkit.WantEqual(t, "outages of the bystander", m.book.Count("cannot connect"), 0)
		s.wantMetric("brock_remote_connections 1")
	})
}

func TestAClientThatReadsNothingHoldsLittleAndIsCutOff(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		large := strings.Repeat("x", 1<<20)
		for range 10 {
			s.Publish("orders", large)
		}
		conn, _ := s.worker().dialByHand()
		conn.Send(helloForBilling(10))
		for worker := range 10 {
			conn.Send(&wire.Report{Worker: worker, Credit: limit.Credit})
		}
		testkit.WantEqual(t, "in flight", s.stats().InFlight, 1)
		other := s.worker().run(testkit.BillingConfig(brock.Shared), testkit.AlwaysAck)
		testkit.WantEqual(t, "handled by another meanwhile", len(other.Seen()), 9)
		pass(30 * time.Second)
		testkit.WantEqual(t, "handled by another in the end", len(other.Seen()), 10)
		s.wantMetric(`brock_remote_refusals_total{reason="silent"} 1`)
	})
}

func TestOneTokenCannotTakeAllTheMemory(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		greedy, other := s.worker(), s.worker()
		for range limit.TokenBytes / limit.RequestBytes {
			_, socket := greedy.dialByHand()
			greedy.announceFrame(socket, limit.RequestBytes)
		}
		testkit.WantError(t, testkit.ErrorOf(greedy.Publisher(s.Ctx, "orders")), brock.ErrBusy, "256 MiB")
		greedy.want(http.StatusConflict, "256 MiB", "POST /api/messages?topic=orders", oneMessage)
		other.ok("POST /api/messages?topic=orders", oneMessage)
		greedy.Cut()
		synctest.Wait()
		greedy.publisher("orders")
	})
}

func TestOneTokenCannotTakeAllTheConnections(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		gate := s.gateway()
		var callers []*gateway.Caller
		fill := func(m *machine) {
			for range limit.TokenConnections {
				callers = append(callers, testkit.Must(gate.Admit(proxy.Peer{}, m.token)))
			}
		}
		first, second, third := s.worker(), s.worker(), s.worker()
		fill(first)
		testkit.WantError(t, testkit.ErrorOf(first.Publisher(s.Ctx, "orders")), brock.ErrBusy, "token-1 has 2048 connections")
		third.ok("POST /api/messages?topic=orders", oneMessage)
		synctest.Wait()
		fill(second)
		third.want(http.StatusConflict, "4096 connections", receiveOrders, "")
		testkit.WantEqual(t, "the operator still gets in, and sees", testkit.Must(s.operator.Stats(s.Ctx)).RemoteConnections, limit.Connections)
		callers[0].Leave()
		orders := first.publisher("orders")

		// A client that has been connected waits for a place, even if it lost its link with no call open.
		first.Cut()
		synctest.Wait()
		usurper := testkit.Must(gate.Admit(proxy.Peer{}, first.token))
		time.AfterFunc(10*time.Second, usurper.Leave)
		testkit.Must(orders.Publish(s.Ctx, texts("a")...))
	})
}

func TestABodyThatStopsComingIsRefused(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		m := s.worker()
		for token, want := range map[string]string{m.token: "nothing of the body has come for 30s", "wrong": "unknown"} {
			conn := testkit.Must(m.Dial(s.Ctx, "", ""))
			testkit.Must(io.WriteString(conn, "POST /api/messages?topic=orders HTTP/1.1\r\nHost: h\r\nContent-Length: 100\r\nAuthorization: Bearer "+token+"\r\n\r\n{"))
			began := time.Now()
			answer := string(testkit.Must(io.ReadAll(conn)))
			testkit.WantEqual(t, answer, strings.Contains(answer, want) && time.Since(began) <= 31*time.Second, true)
		}
		// The deadline of a body must not end the long poll that follows it.
		began := time.Now()
		m.receive("&wait=5m", `{"mode": "shared"}`)
		testkit.WantEqual(t, "it waited", time.Since(began), 5*time.Minute)
	})
}

func (s *site) gateway() *gateway.Gateway {
	return bridge.GatewayOf.(func(*brock.Log) *gateway.Gateway)(s.Log)
}

func TestAWorkerGetsNoMoreUntilItHasReportedWhatItHas(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		s.Publish("orders", "a", "b")
		conn, _ := s.worker().dialByHand()
		conn.Send(helloForBilling(1))
		for range 2 {
			conn.Send(&wire.Report{Credit: 1})
			synctest.Wait()
		}
		testkit.WantError(t, refusalOf(conn), brock.ErrInvalid, "protocol")
		testkit.WantEqual(t, "delivered", s.stats().Delivered, 1)
	})
}

func TestHeartbeatsWithoutAHelloKeepNoConnection(t *testing.T) {
	atSite(t, func(_ testkit.Bubble, s *site) {
		conn, _ := s.worker().dialByHand()
		go func() { _ = refusalOf(conn) }()
		pass(wire.Silence)
		s.wantMetric("brock_remote_connections 0")
	})
}

func TestAWorkerThatIsTurnedAwayIsNotTakenForDeadAndBacksOff(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		s.Publish("orders", "a")
		m := s.worker()
		hog := testkit.Must(s.gateway().Admit(proxy.Peer{}, m.token))
		testkit.Check(t, hog.Reserve(limit.TokenBytes-1000))
		r := m.run(testkit.BillingConfig(brock.Shared), func(_ context.Context, d *brock.Delivery) error {
			d.Emit("invoices", brock.Message{Payload: make([]byte, 2000)})
			return nil
		})
		pass(time.Minute)
		testkit.WantEqual(t, "it has tried about once a second", len(r.Seen()) < 80, true)
		hog.Release(limit.TokenBytes - 1000)
		pass(5 * time.Second)
		s.WantLetters("billing")
		testkit.WantEqual(t, "invoices", len(s.RecordsOf("invoices")), 1)
	})
}
