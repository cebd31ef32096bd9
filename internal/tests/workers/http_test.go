package workers

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/api"
	"github.com/brock/brock/internal/limit"
	"github.com/brock/brock/internal/testkit"
)

const ack = "POST /api/ack?receipt="

func TestALongPollWaitsAndAnAckStoresItsEmitsOnce(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		m := s.worker()
		began := time.Now()
		m.receive("&wait=2m", "")
		testkit.WantEqual(t, "it waited", time.Since(began), 2*time.Minute)

		time.AfterFunc(time.Second, func() { s.Publish("orders", "a") })
		receipt := m.receive("", "", "a#1")[0]
		const emits = `{"emits": [{"topic": "invoices", "payload": "paid"}, {"topic": "shop/typed", "schema": "\"long\"", "payload": "\u0002"}]}`
		m.ok(ack+receipt, emits)
		m.ok(ack+receipt, emits)
		s.wantPayloads("invoices", "paid")
		testkit.WantEqual(t, "schema", s.RecordsOf("shop/typed")[0].Schema, `"long"`)
		testkit.WantEqual(t, "backlog and calls timed", []int64{s.stats().Backlog, s.stats().HandlerTime.Count}, []int64{0, 1})
	})
}

func TestALeaseThatIsNotSettledComesBackInEveryMode(t *testing.T) {
	t.Parallel()
	for _, mode := range api.ModeNames() {
		t.Run(mode, func(t *testing.T) {
			atSite(t, func(t testkit.Bubble, s *site) {
				s.PublishByInitial("a1", "a2")
				m := s.worker()
				m.receive("", fmt.Sprintf(`{"mode": %q, "ackTimeout": "45s", "retry": {"maxAttempts": 2}}`, mode), "a1#1")
				if mode == "shared" {
					m.ok(ack+m.receive("", "", "a2#1")[0], "")
				}
				began := time.Now()
				m.receive("&wait=1m", "", "a1#2")
				testkit.WantEqual(t, "it came back after", time.Since(began), 45*time.Second+500*time.Millisecond)
				pass(time.Minute)
				testkit.WantEqual(t, "cause", s.WantLetters("billing", "a1")[0].Cause, "ack timeout: not acked within 45s")
				testkit.WantEqual(t, "overdue and consumers", fmt.Sprint(s.stats().Overdue, s.stats().Consumers, s.stats().Mode), "0 0"+mode)
			})
		})
	}
}

func TestNackSnoozeAndExtend(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		s.Publish("orders", "a")
		m := s.worker()
		began := time.Now()
		receipt := m.receive("", `{"ackTimeout": "10s", "maxAttemptTime": "1h"}`, "a#1")[0]
		for range 5 {
			pass(9 * time.Second)
			m.ok("POST /api/extend?receipt="+receipt, "")
		}
		m.ok("POST /api/snooze?for=15s&receipt="+receipt, "")
		m.want(http.StatusNotFound, "has ended", "POST /api/extend?receipt="+receipt, "")
		m.ok("POST /api/nack?retryAfter=20s&receipt="+m.receive("", "", "a#1")[0], "")
		receipt = m.receive("", "", "a#2")[0]
		testkit.WantEqual(t, "time taken", time.Since(began), 80*time.Second)
		m.ok("POST /api/nack?permanent=true&cause=card+declined&receipt="+receipt, "")
		testkit.WantEqual(t, "cause", s.WantLetters("billing", "a")[0].Cause, "card declined")
	})
}

func TestAScriptJoinsASubscriptionAsItIs(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		cfg := testkit.BillingConfig(brock.KeyShared)
		cfg.Retry, cfg.DeadLetter.Topic, cfg.Workers = brock.Retry{MaxAttempts: 9, Jitter: 0.5}, "errors", 3
		embedded := s.MustSubscribe(cfg)
		before := embedded.Stats().Config
		s.PublishByInitial("a", "b", "c")
		m := s.worker()
		receipts := m.receive("&limit=2", "", "a#1", "b#1")
		s.WantReady(embedded, "c#1")
		m.want(http.StatusBadRequest, "Mode differs", receiveOrders+"&consumer=other", `{"mode": "shared"}`)
		m.want(http.StatusConflict, "has a message out", receiveOrders, `{"mode": "shared"}`)
		m.ok(ack+strings.Join(receipts, "&receipt="), "")
		testkit.Check(t, embedded.Close())

		m.receive("", `{"retry": {"maxAttempts": 2}}`, "c#1")
		before.Retry.MaxAttempts = 2
		testkit.WantEqual(t, "config", s.MustTopic("orders").Stats().Subscriptions[0].Config, before)
	})
}

func TestScriptsTakeTurnsInExclusiveAndFailover(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		s.Publish("orders", "a", "b")
		m := s.worker()
		receipt := m.receive("&consumer=one", "", "a#1")[0]
		m.want(http.StatusConflict, "Exclusive", receiveOrders+"&consumer=two", "")
		m.receive("&consumer=one&wait=0s", "") // b must not overtake a
		m.ok(ack+receipt, "")
		pass(10 * time.Second)
		m.want(http.StatusNotFound, "unless it has been acked", ack+receipt, "")

		m.ok(ack+m.receive("&consumer=one", `{"mode": "failover"}`, "b#1")[0], "")
		s.Publish("orders", "c")
		began := time.Now()
		m.receive("&consumer=two", "", "c#1")
		testkit.WantEqual(t, "the standby took over after", time.Since(began), 10*time.Second)
	})
}

func TestARefusedAckCommitsNothing(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		mail := s.FillInvoices()
		s.Publish("orders", "a", "b")
		m := s.worker()
		receipts := m.receive("&limit=2", "", "a#1", "b#1")
		const emits = `{"emits": [{"topic": "audit", "payload": "x"}, {"topic": "invoices", "payload": "new"}]}`
		m.want(http.StatusTooManyRequests, "invoices", ack+receipts[0], emits)
		m.want(http.StatusBadRequest, "one receipt", ack+strings.Join(receipts, "&receipt="), emits)
		testkit.WantEqual(t, "backlog", s.stats().Backlog, 2)
		s.Consume(mail, 1)
		m.ok(ack+receipts[0], emits)
		s.wantPayloads("audit", "x")
	})
}

func TestBadRequestsOfAScriptAreExplained(t *testing.T) {
	atSite(t, func(_ testkit.Bubble, s *site) {
		s.Publish("orders", "a")
		m := s.worker()
		receipt := m.receive("", "", "a#1")[0]
		for _, c := range [][3]string{
			{"topic name", "POST /api/receive?subscription=s", ""},
			{"subscription Name", "POST /api/receive?topic=orders", ""},
			{"consumer's name", receiveOrders + "&consumer=a+b", ""},
			{"use 1 to 1000", receiveOrders + "&limit=1001", ""},
			{"use 1 to 1000", receiveOrders + "&limit=0", ""},
			{"up to 5m", receiveOrders + "&wait=1h", ""},
			{"wait cannot be", receiveOrders + "&wait=30", ""},
			{"no parameter", receiveOrders + "&mode=shared", ""},
			{"key-shared", receiveOrders, `{"mode": "keyshared"}`},
			{"unknown field", receiveOrders, `{"workers": 2}`},
			{"never come back", receiveOrders + "&consumer=b", `{"ackTimeout": "unlimited"}`},
			{"give the receipt", "POST /api/ack", ""},
			{"not a receipt", ack + "null", ""},
			{"different consumers", ack + receipt + "&receipt=other.1", ""},
			{"unknown field", ack + receipt, `{"messages": []}`},
			{"topic name", ack + receipt, `{"emits": [{"payload": "x"}]}`},
			{"tombstone", ack + receipt, `{"emits": [{"topic": "t"}]}`},
			{"in the query", "POST /api/nack?receipt=" + receipt, `{"cause": "x"}`},
			{"one receipt", "POST /api/nack?receipt=a.1&receipt=a.2", ""},
			{"for=10m", "POST /api/snooze?receipt=" + receipt, ""},
			{"for cannot be", "POST /api/snooze?for=-1s&receipt=" + receipt, ""},
			{"MaxAttemptTime", "POST /api/extend?receipt=" + receipt, ""},
			{`such as \"30s\"`, receiveOrders, `{"ackTimeout": 30}`},
			{"use true or false", "POST /api/nack?permanent&receipt=" + receipt, ""},
			{"a list of", ack + receipt, `{"emits": [{"topic": "t", "payload": "x", "properties": {"a": "b"}}]}`},
			{"WebSocket", "GET /api/stream", ""},
		} {
			m.want(http.StatusBadRequest, c[0], c[1], c[2])
		}
		m.want(http.StatusNotFound, "lease is unknown", ack+receipt+"0", "")
		m.ok(ack+receipt, "")
	})
}

func TestAScriptThatSettlesNothingGetsNoMore(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		s.MustConfigure("orders", keepAll)
		s.Publish("orders", numbers(limit.PolledLeases+1)...)
		m := s.worker()
		for range limit.PolledLeases / limit.Credit {
			m.ok(receiveOrders+"&limit=1000", `{"mode": "shared"}`)
		}
		m.want(http.StatusConflict, "ack or nack them first", receiveOrders, "")
		m.receive("&consumer=other", "", "10000#1")
		pass(61 * time.Second)
		m.receive("", "", "0#2")
		testkit.WantEqual(t, "retries", s.stats().Retries, limit.PolledLeases+1)
	})
}

func TestAReadOnlyHandlerServesNoWorker(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		m := s.worker()
		s.opts.ReadOnly = true
		s.serve()
		m.want(http.StatusForbidden, "read-only", receiveOrders, "")
		testkit.WantError(t, testkit.ErrorOf(m.Publisher(s.Ctx, "orders")), api.ErrForbidden, "read-only")
	})
}

func TestALateAckSaysIfItsEmitsWereNotStored(t *testing.T) {
	atSite(t, func(_ testkit.Bubble, s *site) {
		s.Publish("orders", "a", "b")
		m := s.worker()
		const emits = `{"emits": [{"topic": "invoices", "payload": "x"}]}`
		retried := m.receive("", `{"ackTimeout": "1s", "retry": {"maxAttempts": 2}}`, "a#1")[0]
		pass(2 * time.Second)
		m.ok(ack+retried, emits)

		m.receive("", "", "b#1")
		dead := m.receive("", "", "b#2")[0]
		pass(2 * time.Second)
		m.want(http.StatusNotFound, "have not been stored", ack+dead, emits)
		m.ok(ack+dead, "")
		s.wantPayloads("invoices", "x")
	})
}

func TestAScriptHoldsOnlySoManyBytes(t *testing.T) {
	atSite(t, func(_ testkit.Bubble, s *site) {
		for range 9 {
			s.Publish("orders", strings.Repeat("x", limit.PolledBytes/8))
		}
		m := s.worker()
		for range 8 {
			m.ok(receiveOrders, `{"mode": "shared"}`)
		}
		m.want(http.StatusConflict, "32 MiB", receiveOrders, "")
		pass(61 * time.Second)
		m.ok(receiveOrders, "")
	})
}

func TestAServerThatDrainsWaitsForAScript(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		s.Publish("orders", "a", "b")
		m := s.worker()
		receipt := m.receive("", `{"mode": "shared"}`, "a#1")[0]
		began := time.Now()
		drained := testkit.InBackground(func() error {
			s.gateway().Drain()
			return nil
		})
		m.want(http.StatusServiceUnavailable, "stopping", receiveOrders, "")
		pass(5 * time.Second)
		m.ok(ack+receipt, "")
		testkit.Check(t, <-drained)
		testkit.WantEqual(t, "it waited", time.Since(began).Round(time.Second), 5*time.Second)
	})
}

func TestARecentAckCanBeRepeatedHoweverManyHaveComeBefore(t *testing.T) {
	atSite(t, func(_ testkit.Bubble, s *site) {
		m := s.worker()
		m.receive("&wait=0s", `{"mode": "shared"}`)
		s.Publish("orders", slices.Repeat([]string{"x"}, limit.PolledLeases+limit.Credit)...)
		var last string
		for range limit.PolledLeases/limit.Credit + 1 {
			receipts := m.receive("&limit=1000", "", slices.Repeat([]string{"x#1"}, limit.Credit)...)
			if last != "" {
				m.ok(ack+last, "")
			}
			m.ok(ack+strings.Join(receipts, "&receipt="), "")
			last = receipts[0]
		}
	})
}
