package workers

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/bridge"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/ingest"
	"github.com/brock/brock/internal/limit"
	"github.com/brock/brock/internal/testkit"
	"github.com/brock/brock/internal/wire"
	"github.com/brock/brock/remote"
)

func TestAPublishWhoseAnswerIsLostIsStoredOnceAndGetsItsIDs(t *testing.T) {
	t.Parallel()
	for name, meanwhile := range map[string]func(*site){
		"cut":     func(*site) {},
		"restart": (*site).restart,
		"full": func(s *site) {
			s.MustConfigure("orders", brock.TopicConfig{Retention: brock.Retention{OrphanCap: 1}})
		},
		"schema": func(s *site) { testkit.Must(s.MustTopic("orders").RegisterSchema(s.Ctx, `"long"`)) },
	} {
		t.Run(name, func(t *testing.T) {
			atSite(t, func(t testkit.Bubble, s *site) {
				s.MustConfigure("orders", brock.TopicConfig{Partitions: 3, DedupWindow: time.Nanosecond})
				m := s.worker()
				p := m.publisher("orders")
				m.LosesAnswers.Store(true)
				var ids []brock.ID
				published := testkit.InBackground(func() (err error) {
					ids, err = p.Publish(s.Ctx, texts("a?", "b?", "c?", "d?")...)
					return err
				})
				meanwhile(s)
				m.Cut()
				m.LosesAnswers.Store(false)
				testkit.Check(t, <-published)

				stored := testkit.ByID(s.RecordsOf("orders"))
				testkit.WantEqual(t, "messages stored", len(stored), 4)
				for i, payload := range []string{"a?", "b?", "c?", "d?"} {
					testkit.WantEqual(t, "the message at the ID", string(stored[ids[i]].Payload), payload)
				}
				testkit.WantEqual(t, "warnings", m.book.Count("cannot connect to the server"), 1)
			})
		})
	}
}

func TestARefusedPublishWhoseAnswerIsLostNeverPassesForStored(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		s.MustConfigure("orders", brock.TopicConfig{Retention: brock.Retention{OrphanCap: 2}})
		m := s.worker()
		p := m.publisher("orders")
		m.LosesAnswers.Store(true)
		tooMany := testkit.InBackground(func() error { return testkit.ErrorOf(p.Publish(s.Ctx, texts("a", "b", "c")...)) })
		later := testkit.InBackground(func() error { return testkit.ErrorOf(p.Publish(s.Ctx, texts("d")...)) })
		m.Cut()
		m.LosesAnswers.Store(false)
		testkit.WantError(t, <-tooMany, brock.ErrBacklogFull, "orders")
		testkit.Check(t, <-later)
		s.wantPayloads("orders", "d")
	})
}

func TestPublishesWaitOutAnOutageInOrder(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		m := s.worker()
		p := m.publisher("orders")
		m.die()
		synctest.Wait()
		first := testkit.InBackground(func() error { return testkit.ErrorOf(p.Publish(s.Ctx, texts("first")...)) })
		testkit.WantError(t, testkit.ErrorOf(p.Publish(within(t, time.Minute), texts("given up")...)), context.DeadlineExceeded, "connection refused")
		last := testkit.InBackground(func() error { return testkit.ErrorOf(p.Publish(s.Ctx, texts("last")...)) })
		pass(4 * time.Hour) // none of them has been sent, so none is in doubt
		m.Down.Store(false)
		testkit.Check(t, errors.Join(<-first, <-last))
		s.wantPayloads("orders", "first", "last")
		testkit.WantEqual(t, "lines logged", []int{m.book.Count("cannot connect to"), m.book.Count("connected to the server again")}, []int{1, 1})
	})
}

func TestAPublishIsNotSentAgainOnceTheServerMayHaveForgottenIt(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		m := s.worker()
		p := m.publisher("orders")
		m.LosesAnswers.Store(true)
		published := testkit.InBackground(func() error { return testkit.ErrorOf(p.Publish(s.Ctx, texts("a")...)) })
		m.die()
		pass(limit.SenderLife + time.Minute)
		testkit.Must(s.Reap(s.Ctx))
		testkit.WantEqual(t, "senders", s.senders("orders"), 0)
		m.LosesAnswers.Store(false)
		m.Down.Store(false)
		if err := <-published; err == nil || !strings.Contains(err.Error(), "not known whether") {
			t.Errorf("got %v", err)
		}
		s.wantPayloads("orders", "a")
	})
}

// senders counts those that a topic remembers, and checks that each has at most its last call.
func (s *site) senders(topic string) int {
	tx := bridge.DBOf.(func(*brock.Log) *commit.DB)(s.Log).Lock()
	defer tx.Unlock()
	senders := tx.State().Topics["public/default/"+topic].Senders
	for _, sender := range senders {
		testkit.WantEqual(s.t, "calls remembered", len(sender.Calls), 1)
	}
	return len(senders)
}

func TestATopicRemembersLittleOfAPublisherAndNothingSoonAfterItHasClosed(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		m := s.worker()
		p := m.publisher("orders")
		for _, payload := range numbers(50) {
			testkit.Must(p.Publish(s.Ctx, texts(payload)...))
		}
		testkit.WantEqual(t, "senders", s.senders("orders"), 1)
		testkit.Check(t, m.Close())
		pass(2 * time.Minute)
		testkit.Must(s.Reap(s.Ctx))
		testkit.WantEqual(t, "senders after Close", s.senders("orders"), 0)
		testkit.WantError(t, testkit.ErrorOf(p.Publish(s.Ctx, texts("late")...)), brock.ErrClosed)
		s.wantMetric("brock_remote_connections 0")
	})
}

func TestCloseEndsAPublishThatWaits(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		m := s.worker()
		p := m.publisher("orders")
		m.die()
		published := testkit.InBackground(func() error { return testkit.ErrorOf(p.Publish(s.Ctx, texts("a")...)) })
		subscribed := testkit.InBackground(func() error { return testkit.ErrorOf(m.Subscriber(s.Ctx, testkit.BillingConfig(brock.Shared))) })
		testkit.Check(t, m.Close())
		testkit.WantError(t, <-published, brock.ErrClosed)
		testkit.WantError(t, <-subscribed, brock.ErrClosed)
	})
}

func TestAPublisherOutlastsItsTopic(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		p := s.worker().publisher("orders")
		testkit.Must(p.Publish(s.Ctx, texts("old")...))
		testkit.Check(t, s.DeleteTopic(s.Ctx, "orders"))
		testkit.WantList(t, "IDs", testkit.Must(p.Publish(s.Ctx, texts("new")...)), brock.ID{Seq: 1})
		testkit.WantError(t, testkit.ErrorOf(p.Publish(s.Ctx, make([]brock.Message, limit.CommitMessages+1)...)), brock.ErrTooLarge, "100000")
		s.wantPayloads("orders", "new")
	})
}

func TestNamesAreCompletedWithTheServersTenantOrTheClients(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		s.Opts.Tenant = "acme"
		s.restart()
		m := s.worker()
		testkit.Must(m.publisher("orders").Publish(s.Ctx, texts("a")...))
		other := testkit.Must(remote.Open(remote.Options{URL: url, Token: m.token, Tenant: "other", HTTPClient: m.http}))
		defer func() { testkit.Check(t, other.Close()) }()
		testkit.Must(testkit.Must(other.Publisher(s.Ctx, "orders")).Publish(s.Ctx, texts("b")...))
		s.StartRun(testkit.Must(other.Subscriber(s.Ctx, testkit.BillingConfig(brock.Shared))), func(_ context.Context, d *brock.Delivery) error {
			d.Emit("shop/invoices", d.Message)
			return nil
		})
		s.wantPayloads("acme/default/orders", "a")
		s.wantPayloads("other/shop/invoices", "b")
	})
}

func TestOptionsAreChecked(t *testing.T) {
	t.Parallel()
	for cause, opts := range map[string]remote.Options{
		`"localhost:8771"`: {URL: "localhost:8771", Token: "t"},
		"no user":          {URL: "http://me:password@localhost", Token: "t"},
		"Token is emp":     {URL: url},
		"one word":         {URL: url, Token: "a\nb"},
		"Tenant":           {URL: url, Token: "t", Tenant: "a/b"},
		"no directory":     {URL: "unix:"},
		"HTTPClient":       {URL: "unix:data", HTTPClient: new(http.Client)},
	} {
		testkit.WantError(t, testkit.ErrorOf(remote.Open(opts)), brock.ErrInvalid, cause)
	}
	book := new(testkit.LogBook)
	testkit.Check(t, testkit.Must(remote.Open(remote.Options{URL: "http://brock.example", Token: "t\n", Logger: book.Logger()})).Close())
	testkit.WantEqual(t, "warnings", book.Count("without TLS"), 1)
}

func TestAWrongURLFailsAtOnceAndAProxyWithoutItsServerIsWaitedFor(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		m := s.worker()
		answerWith := func(status int) {
			s.handler.Store(new(http.Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "<h1>no</h1>", status) }))))
		}
		answerWith(http.StatusNotFound)
		testkit.WantError(t, testkit.ErrorOf(m.Publisher(s.Ctx, "orders")), brock.ErrInvalid, url, "404")
		answerWith(http.StatusBadGateway)
		testkit.WantError(t, testkit.ErrorOf(m.Publisher(within(t, time.Minute), "orders")), context.DeadlineExceeded, "502")

		s.serve()
		p := m.publisher("orders")
		answerWith(http.StatusNotFound) // some proxies say so of a server that is down
		m.Cut()
		published := testkit.InBackground(func() error { return testkit.ErrorOf(p.Publish(s.Ctx, texts("a")...)) })
		pass(time.Minute)
		s.serve()
		testkit.Check(t, <-published)
	})
}

func TestACallOnALostConnectionIsNotStoredAfterItsClientHasLeft(t *testing.T) {
	atSite(t, func(_ testkit.Bubble, s *site) {
		m := s.worker()
		request := &wire.Request{Number: 1, Call: testkit.Must((&wire.Call{Topic: "orders", Messages: []ingest.Message{{}}}).Encode())}
		lost, _ := m.dialByHand()
		current, _ := m.dialByHand()
		for _, conn := range []*wire.Conn{lost, current} {
			conn.Send(&wire.Hello{Purpose: wire.Calling, Process: "p"})
			go func() { _ = refusalOf(conn) }()
		}
		current.Send(request)
		current.Send(new(wire.Bye))
		synctest.Wait()
		lost.Send(request)
		s.wantPayloads("orders", "")
	})
}

func TestADeleteWhoseAnswerIsLostIsNotMadeAgain(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		cfg := testkit.BillingConfig(brock.Shared)
		testkit.Check(t, s.MustSubscribe(cfg).Close())
		m := s.worker()
		m.publisher("orders")
		m.LosesAnswers.Store(true)
		deleted := testkit.InBackground(func() error { return m.DeleteSubscription(s.Ctx, "orders", "billing") })
		testkit.Check(t, s.MustSubscribe(cfg).Close())
		m.Cut()
		m.LosesAnswers.Store(false)
		testkit.WantEqual(t, "the error says so", strings.Contains((<-deleted).Error(), "may have been carried out"), true)
		testkit.WantEqual(t, "the new one", s.stats().Name, "billing")
	})
}
