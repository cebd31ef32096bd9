package workers

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/api"
	"github.com/brock/brock/internal/testkit"
	"github.com/brock/brock/remote"
)

const oneMessage = `{"messages": [{"payload": "x"}]}`

func TestATokenOpensOnlyItsTopicsAndOnlyForItsRights(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		s.MustSubscribe(brock.SubscriptionConfig{Topic: "payroll", Name: "billing"})
		both, consumer := s.newMachine(s.token("publish,consume", "orders*", "shop/*")), s.newMachine(s.token("consume", "orders"))
		for _, topic := range []string{"orders", "orders-eu", "shop/carts", "persistent://public/default/orders"} {
			both.ok("POST /api/messages?topic="+topic, oneMessage)
		}
		// The answer is the same whether or not the topic exists.
		for _, topic := range []string{"payroll", "missing", "other/orders", "acme/default/orders", "acme/shop/carts"} {
			cfg := brock.SubscriptionConfig{Topic: topic, Name: "billing"}
			for _, err := range []error{
				testkit.ErrorOf(both.Publisher(s.Ctx, topic)), testkit.ErrorOf(both.Subscriber(s.Ctx, cfg)),
				testkit.ErrorOf(both.Follow(s.Ctx, topic, func(brock.Record) {})), both.DeleteSubscription(s.Ctx, topic, "billing"),
			} {
				testkit.WantError(t, err, remote.ErrForbidden, "token-1 does not allow")
			}
			both.want(http.StatusForbidden, "does not allow", "POST /api/messages?topic="+topic, `{"messages": [{"payload": "x", "schedule": {}}]}`)
			both.want(http.StatusForbidden, "does not allow", "POST /api/receive?subscription=billing&topic="+topic, "")
		}
		both.want(http.StatusForbidden, "broker", "POST /api/messages?topic=orders", `{"mqType": "kafka", "messages": []}`)
		testkit.WantError(t, testkit.ErrorOf(consumer.Publisher(s.Ctx, "orders")), remote.ErrForbidden, "does not allow publish")
		publisher := s.newMachine(s.token("publish", "orders"))
		publisher.want(http.StatusForbidden, "does not allow consume", receiveOrders, "")
		publisher.want(http.StatusNotFound, "lease is unknown", ack+consumer.receive("", "", "x#1")[0], "")

		testkit.WantList(t, "topics", s.TopicNames(), "public/default/orders", "public/default/orders-billing-DLQ",
			"public/default/orders-eu", "public/default/payroll", "public/default/payroll-billing-DLQ", "public/shop/carts")
		testkit.WantEqual(t, "lines logged", s.book.Count("reason=forbidden"), 1)
		s.wantMetric(`brock_remote_refusals_total{reason="forbidden"} 33`)
	})
}

func TestNoPatternOpensBrocksOwnTopics(t *testing.T) {
	atSite(t, func(_ testkit.Bubble, s *site) {
		for _, topic := range []string{"brock-system/triggers", "acme/brock-system/invocations", "brock-egress-kafka/default/orders"} {
			s.worker().want(http.StatusForbidden, "does not allow", "POST /api/messages?topic="+topic, oneMessage)
		}
	})
}

func TestEmitsReachOnlyTheTokensTopics(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		s.Publish("orders", "a")
		m := s.newMachine(s.token("publish,consume", "orders", "invoices"))
		receipt := m.receive("", "", "a#1")[0]
		m.want(http.StatusForbidden, "payroll", ack+receipt, `{"emits": [{"topic": "invoices", "payload": "x"}, {"topic": "payroll", "payload": "x"}]}`)
		m.ok(ack+receipt, "")
		pass(time.Minute)

		s.Publish("orders", "now", "scheduled")
		m.run(testkit.BillingConfig(brock.Exclusive), func(_ context.Context, d *brock.Delivery) error {
			d.Emit("invoices", d.Message)
			if string(d.Payload) == "scheduled" {
				d.Schedule = new(brock.Schedule)
			}
			d.Emit("payroll", d.Message)
			return nil
		})
		pass(time.Minute)
		for _, letter := range s.WantLetters("billing", "now", "scheduled") {
			testkit.WantEqual(t, "cause", letter.Cause, "forbidden: the token token-1 does not allow publish on topic public/default/payroll (in Emit)")
		}
		testkit.WantList(t, "topics", s.TopicNames(), "public/default/orders", "public/default/orders-billing-DLQ")
		testkit.WantEqual(t, "the worker's warnings", m.book.Count("does not allow publish on topic public/default/payroll"), 1)
	})
}

func TestDeadLettersReachOnlyTheTokensTopicsAndItsOwnDefault(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		s.MustSubscribe(brock.SubscriptionConfig{Topic: "orders-eu", Name: "billing"})
		s.MustSubscribe(brock.SubscriptionConfig{Topic: "orders-us", Name: "live", NonDurable: true}) // its dead-letter topic is yet to be made
		s.MustTopic("orders-plain-DLQ")
		testkit.Check(t, s.MustSubscribe(brock.SubscriptionConfig{Topic: "orders", Name: "stored", DeadLetter: brock.DeadLetter{Topic: "secrets"}}).Close())
		m := s.newMachine(s.token("consume", "orders"))
		subscribe := func(name, target string) error {
			return testkit.ErrorOf(m.Subscriber(s.Ctx, brock.SubscriptionConfig{Topic: "orders", Name: name, DeadLetter: brock.DeadLetter{Topic: target}}))
		}
		testkit.Check(t, subscribe("billing", ""))
		testkit.Check(t, subscribe("eu-audit", ""))
		for _, refused := range [][2]string{{"a", "payroll"}, {"eu-billing", ""}, {"us-live", ""}, {"plain", ""}} {
			testkit.WantError(t, subscribe(refused[0], refused[1]), remote.ErrForbidden, "dead-letter topic")
		}
		status, answer := m.send("POST /api/receive?topic=orders&subscription=stored", "")
		testkit.WantEqual(t, answer, status == http.StatusForbidden && !strings.Contains(answer, "secrets"), true)
	})
}

func TestErrorsTellATokenNothingOfTheStore(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		m := s.worker()
		p := m.publisher("orders")
		wantNoPath := func(err error, phrase string) {
			t.Helper()
			_, answer := m.send("POST /api/messages?topic=orders", oneMessage)
			for _, text := range []string{err.Error(), answer} {
				if strings.Contains(text, filepath.Dir(s.Path)) || !strings.Contains(text, phrase) {
					t.Errorf("got %q, want %q and no path", text, phrase)
				}
			}
		}
		s.Hooks.FreeSpace = func(string) (int64, error) { return 60 << 20, nil }
		s.restart()
		err := testkit.ErrorOf(p.Publish(s.Ctx, texts("a")...))
		testkit.WantError(t, err, brock.ErrDiskFull)
		wantNoPath(err, "disk full")

		s.Hooks.FreeSpace = nil
		s.restart()
		testkit.Check(t, os.Rename(s.Path, s.Path+"-moved"))
		testkit.WantEqual(t, "the Log has stopped", s.Err() != nil, true)
		wantNoPath(testkit.ErrorOf(p.Publish(s.Ctx, texts("a")...)), "the server's log says")
	})
}

func TestATokenOpensNoAdminRoute(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		m, opened := s.worker(), []string{}
		for line := range strings.Lines(string(testkit.Must(os.ReadFile("../../../api/routes.txt")))) {
			if status, _ := m.send(strings.TrimSpace(line), ""); status != http.StatusForbidden && status != http.StatusUnauthorized {
				opened = append(opened, strings.TrimSpace(line))
			}
		}
		testkit.WantList(t, "routes opened", opened,
			"GET /api/stream", "POST /api/ack", "POST /api/extend", "POST /api/messages", "POST /api/nack", "POST /api/receive", "POST /api/snooze")
	})
}

func TestATokenThatEndsTakesItsStreamsWithIt(t *testing.T) {
	t.Parallel()
	for cause, end := range map[string]func(*site){
		"revoked": func(s *site) { testkit.Check(s.t, s.operator.RevokeToken(s.Ctx, "brief")) },
		"expired": func(*site) { pass(20 * time.Second) },
	} {
		t.Run(cause, func(t *testing.T) {
			atSite(t, func(t testkit.Bubble, s *site) {
				m := s.newMachine(testkit.Must(s.operator.CreateToken(s.Ctx, api.TokenRequest{
					Name: "brief", Publish: []string{"*"}, Consume: []string{"*"}, Expires: time.Now().Add(20 * time.Second),
				})).Secret)
				cfg := testkit.BillingConfig(brock.Shared)
				s.Publish("orders", "a", "b")
				r := m.run(cfg, testkit.UntilCancelled)
				receipt := m.receive("", "", "b#1")[0]
				p, f := m.publisher("orders"), testkit.Must(m.Follow(s.Ctx, "pages", func(brock.Record) {}))
				polling := testkit.InBackground(func() error {
					m.want(http.StatusUnauthorized, cause, receiveOrders, "")
					return nil
				})
				other := s.worker().run(cfg, testkit.AlwaysAck)
				testkit.WantEqual(t, "connections", testkit.Must(s.operator.Tokens(s.Ctx))[0].Connections, 5)

				end(s)
				testkit.Check(t, <-polling)
				for _, err := range []error{<-r.Done, f.Sync(s.Ctx), testkit.ErrorOf(p.Publish(s.Ctx, texts("c")...))} {
					testkit.WantError(t, err, remote.ErrUnauthorized, cause)
				}
				m.want(http.StatusUnauthorized, cause, ack+receipt, "")
				testkit.WantEqual(t, "calls of the other worker", len(other.Seen()), 2)
				testkit.WantEqual(t, "retries and workers lost", []int{int(s.stats().Retries), s.book.Count("has been lost")}, []int{0, 0})
				s.wantMetric("brock_remote_connections 1")
			})
		})
	}
}

func TestOnlyAHashIsStoredAndItOutlastsARestartAndARestore(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		kept, revoked := s.worker(), s.worker()
		testkit.Check(t, s.operator.RevokeToken(s.Ctx, "token-2"))
		var backup bytes.Buffer
		testkit.Check(t, s.Backup(s.Ctx, &backup))
		testkit.Check(t, s.Close())
		for name, file := range testkit.ImageOf(t, s.Path) {
			testkit.WantEqual(t, name+" has the token", bytes.Contains(file.Data, []byte(kept.token[6:])), false)
		}
		for range 2 {
			s.Open()
			s.serve()
			kept.ok("POST /api/messages?topic=orders", oneMessage)
			revoked.want(http.StatusUnauthorized, "revoked", "POST /api/messages?topic=orders", oneMessage)
			testkit.Check(t, s.Close())
			s.Path = filepath.Join(t.TempDir(), "restored")
			testkit.Check(t, brock.Restore(s.Ctx, bytes.NewReader(backup.Bytes()), s.Path))
		}
	})
}

func TestATokenFromAnotherMachineNeedsTLS(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		m := s.worker()
		m.From = net.IPv4(192, 0, 2, 7)
		m.want(http.StatusUnauthorized, "needs TLS", "POST /api/messages?topic=orders", oneMessage)
		testkit.WantError(t, testkit.ErrorOf(m.Publisher(s.Ctx, "orders")), remote.ErrUnauthorized, "needs TLS")
		s.opts.BehindTLSProxy = true
		s.serve()
		m.run(testkit.BillingConfig(brock.Shared), testkit.AlwaysAck)
		m.receive("&wait=1s", "")
		shown := s.stats().Remote
		shown[0].Since, shown[1].Since = time.Time{}, time.Time{}
		if shown[0].Protocol == "http" { // they attached at the same instant of the fake clock
			shown[0], shown[1] = shown[1], shown[0]
		}
		testkit.WantList(t, "remote consumers", shown,
			api.RemoteConsumer{Protocol: "stream", Address: "192.0.2.7:50000", Token: "token-1"},
			api.RemoteConsumer{Protocol: "http", Address: "192.0.2.7:50000", Token: "token-1"})
	})
}

func TestABadTokenRequestIsExplained(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		for cause, edit := range map[string]func(*api.TokenRequest){
			"name":            func(r *api.TokenRequest) { r.Name = "a b" },
			"100 patterns":    func(r *api.TokenRequest) { r.Publish = numbers(101) },
			`"orders?"`:       func(r *api.TokenRequest) { r.Consume = []string{"orders?"} },
			`"a/b/c/*"`:       func(r *api.TokenRequest) { r.Publish = []string{"a/b/c/*"} },
			"brock's own":     func(r *api.TokenRequest) { r.Consume = []string{"brock-system/*"} },
			"allows nothing":  func(r *api.TokenRequest) { r.Consume = nil },
			"expired already": func(r *api.TokenRequest) { r.Expires = time.Now() },
		} {
			wanted := api.TokenRequest{Name: "n", Consume: []string{"t"}}
			edit(&wanted)
			testkit.WantError(t, testkit.ErrorOf(s.operator.CreateToken(s.Ctx, wanted)), brock.ErrInvalid, cause)
		}
		s.worker()
		again := api.TokenRequest{Name: "token-1", Consume: []string{"t"}}
		testkit.WantError(t, testkit.ErrorOf(s.operator.CreateToken(s.Ctx, again)), brock.ErrBusy, "token-1")
		testkit.WantError(t, s.operator.RevokeToken(s.Ctx, "n"), brock.ErrNotFound, `"n"`)
	})
}

func TestATokenCannotTurnAnOrdinaryTopicIntoOneOfDeadLetters(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		testkit.Check(t, s.ConfigureNamespace(s.Ctx, "kept", keepAll))
		s.MustTopic("kept/ledger")
		s.MustConfigure("capped", brock.TopicConfig{Retention: brock.Retention{MaxBacklog: 3, RejectWhenFull: true}})
		testkit.Must(s.MustTopic("typed").RegisterSchema(s.Ctx, `"long"`))
		s.Publish("used", "a")
		m := s.worker()
		for _, topic := range []string{"kept/ledger", "capped", "typed", "used"} {
			m.want(http.StatusForbidden, "an ordinary topic", receiveOrders, fmt.Sprintf(`{"deadLetter": {"topic": %q}}`, topic))
			testkit.WantEqual(t, topic+" holds dead letters", testkit.Must(s.operator.Topic(s.Ctx, topic)).HoldsDeadLetters, false)
		}
		s.wantMetric(`brock_remote_refusals_total{reason="forbidden"} 4`)
		m.receive("&wait=0s", `{"deadLetter": {"topic": "kept/new"}}`)
	})
}

func TestAServiceThatWaitsForDeadLettersMayStartFirst(t *testing.T) {
	atSite(t, func(_ testkit.Bubble, s *site) {
		for _, topic := range []string{"orders-billing-DLQ", "errors"} {
			s.MustSubscribe(brock.SubscriptionConfig{Topic: topic, Name: "alerts"})
		}
		wanted := api.TokenRequest{Name: "billing", Consume: []string{"orders"}, Publish: []string{"errors", "*-DLQ"}}
		m := s.newMachine(testkit.Must(s.operator.CreateToken(s.Ctx, wanted)).Secret)
		m.receive("&wait=0s", "")
		m.receive("&wait=0s", `{"deadLetter": {"topic": "errors"}}`)
	})
}

func TestADefaultDeadLetterTopicThatHasBeenPublishedToNeedsBothRights(t *testing.T) {
	atSite(t, func(_ testkit.Bubble, s *site) {
		s.Publish("orders-billing-DLQ", "as a Pulsar client would")
		wanted := api.TokenRequest{Name: "billing", Consume: []string{"orders"}, Publish: []string{"*-DLQ"}}
		s.newMachine(testkit.Must(s.operator.CreateToken(s.Ctx, wanted)).Secret).want(http.StatusForbidden, "both publish and consume", receiveOrders, "")
		s.worker().receive("&wait=0s", "")
	})
}

func TestAnInitialSubscriptionBesideOthersNeedsTheRightToConsume(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		wanted := api.TokenRequest{Name: "billing", Consume: []string{"orders"}, Publish: []string{"errors"}}
		m := s.newMachine(testkit.Must(s.operator.CreateToken(s.Ctx, wanted)).Secret)
		m.receive("&wait=0s", `{"deadLetter": {"topic": "errors", "initialSubscription": "first"}}`)
		second := `{"deadLetter": {"topic": "errors", "initialSubscription": "second"}}`
		m.want(http.StatusForbidden, "needs consume", receiveOrders, second)
		testkit.WantEqual(t, "subscriptions", len(s.MustTopic("errors").Stats().Subscriptions), 1)
		m.receive("&wait=0s", "")
		s.worker().ok("POST /api/receive?topic=orders&subscription=audit&wait=0s", second)
	})
}

func TestEachRightHasTopicsOfItsOwn(t *testing.T) {
	atSite(t, func(_ testkit.Bubble, s *site) {
		wanted := api.TokenRequest{Name: "billing", Consume: []string{"orders"}, Publish: []string{"invoices"}}
		m := s.newMachine(testkit.Must(s.operator.CreateToken(s.Ctx, wanted)).Secret)
		s.Publish("orders", "a")
		m.ok(ack+m.receive("", "", "a#1")[0], `{"emits": [{"topic": "invoices", "payload": "x"}]}`)
		m.want(http.StatusForbidden, "publish", "POST /api/messages?topic=orders", oneMessage)
		m.want(http.StatusForbidden, "consume", "POST /api/receive?topic=invoices&subscription=s", "")
		m.want(http.StatusForbidden, "but only POST under /api/ to messages, receive", "GET /api/receive", "")
	})
}
