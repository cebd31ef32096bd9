package consume_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/testkit"
)

func wantInvoices(s *testkit.Store, want ...string) {
	s.TB.Helper()
	synctest.Wait()
	testkit.WantList(s.TB, "invoices", testkit.PayloadsOf(s.RecordsOf("invoices")), want...)
}

func TestHandBuiltDeliveryKeepsCopiesOfWhatIsEmitted(t *testing.T) {
	t.Parallel()
	var d brock.Delivery
	testkit.WantList(t, "at first", d.Emitted())
	m := brock.Message{Key: "k", Payload: []byte("a"), Properties: map[string]string{"p": "1"}, DedupKey: "once"}
	d.Emit("invoices", m, brock.Message{Key: "deleted"})
	d.Emit("acme/mail/out", brock.Message{Payload: []byte{}})
	d.Emit("nothing")
	m.Payload[0], m.Properties["p"] = 'b', "2"
	d.Emitted()[0].Topic = "changed"
	testkit.WantEqual(t, "emitted", d.Emitted(), []brock.Emission{
		{Topic: "invoices", Message: brock.Message{Key: "k", Payload: []byte("a"), Properties: map[string]string{"p": "1"}, DedupKey: "once"}},
		{Topic: "invoices", Message: brock.Message{Key: "deleted"}},
		{Topic: "acme/mail/out", Message: brock.Message{Payload: []byte{}}},
	})
}

func TestEmitsAreStoredWithTheAckAndNotBefore(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		s.Partitioned("invoices", 4)
		s.Publish("orders", "a")
		sub := s.MustSubscribe(testkit.BillingConfig(brock.Shared))
		d := testkit.Must(sub.Receive(s.Ctx))
		m := brock.Message{
			Key: "hello", Payload: []byte("x"), ContentType: "text/plain", Properties: map[string]string{"p": "1"}, EventTime: time.Unix(5, 6).UTC(),
		}
		d.Emit("invoices", m)
		d.Emit("mail", brock.Message{Payload: []byte("y")})
		wantInvoices(s)
		testkit.Check(t, sub.Ack(s.Ctx, d))

		s.Reopen()
		s.WantReady(s.MustSubscribe(testkit.BillingConfig(brock.Shared)))
		wantInvoices(s, "x")
		testkit.WantEqual(t, "message", s.RecordsOf("invoices")[0].Message, m)
		testkit.WantEqual(t, "ID", s.RecordsOf("invoices")[0].ID, brock.ID{Partition: 3, Seq: 1})
		testkit.WantList(t, "mail", testkit.PayloadsOf(s.RecordsOf("mail")), "y")
	})
}

func TestBareEmitNameIsInTheSourcesNamespace(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		s.Publish("acme/shop/orders", "a")
		sub := s.MustSubscribe(brock.SubscriptionConfig{Topic: "acme/shop/orders", Name: "billing", Start: brock.Earliest})
		d := testkit.Must(sub.Receive(s.Ctx))
		for _, topic := range []string{"out", "persistent://acme/shop/out", "shop/out", "out"} {
			d.Emit(topic, brock.Message{Payload: []byte(topic)})
		}
		testkit.Check(t, sub.Ack(s.Ctx, d))
		testkit.WantList(t, "source's namespace", testkit.PayloadsOf(s.RecordsOf("acme/shop/out")), "out", "persistent://acme/shop/out", "out")
		testkit.WantList(t, "the log's tenant", testkit.PayloadsOf(s.RecordsOf("public/shop/out")), "shop/out")
	})
}

func TestFailedAttemptEmitsNothing(t *testing.T) {
	testkit.InEveryMode(t, func(t testkit.Bubble, s *testkit.Store, cfg brock.SubscriptionConfig) {
		s.Publish("orders", "a")
		r := s.StartRun(s.MustSubscribe(cfg), func(ctx context.Context, d *brock.Delivery) error {
			testkit.Check(t, testkit.EmitLabel(ctx, d))
			switch d.Attempt {
			case 1:
				return testkit.ErrDeclined
			case 2:
				panic(testkit.ErrDeclined)
			case 3:
				return testkit.UntilCancelled(ctx, d)
			}
			return nil
		})
		time.Sleep(2 * time.Minute)
		testkit.Check(t, r.Stop())
		wantInvoices(s, "a#4")
	})
}

func TestOfTwoAttemptsOnlyTheFirstToAckEmits(t *testing.T) {
	for name, c := range map[string]struct {
		acks [][]int // the attempts in each call of Ack
		want string
	}{
		"the late one first": {[][]int{{1}, {2}}, "a#1"},
		"the retry first":    {[][]int{{2}, {1}}, "a#2"},
		"both in one call":   {[][]int{{2, 1}}, "a#2"},
		"one again":          {[][]int{{1, 1}, {1}}, "a#1"},
	} {
		t.Run(name, func(t *testing.T) {
			testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
				s.Publish("orders", "a")
				sub := s.MustSubscribe(testkit.BillingConfig(brock.Shared))
				attempts := map[int]*brock.Delivery{}
				for range 2 {
					d := testkit.Must(sub.Receive(s.Ctx)) // the second waits for the first to time out
					testkit.Check(t, testkit.EmitLabel(s.Ctx, d))
					attempts[d.Attempt] = d
				}
				for _, ack := range c.acks {
					var ds []*brock.Delivery
					for _, attempt := range ack {
						ds = append(ds, attempts[attempt])
					}
					testkit.Check(t, sub.Ack(s.Ctx, ds...))
				}
				wantInvoices(s, c.want)
			})
		})
	}
}

func TestRacingAcksEmitOnce(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		s.Publish("orders", strings.Split("abcdefghijklmnopqrst", "")...)
		sub := s.MustSubscribe(testkit.BillingConfig(brock.Shared))
		first := testkit.Must(sub.ReceiveBatch(s.Ctx, 20))
		time.Sleep(61 * time.Second)
		second := testkit.Must(sub.ReceiveBatch(s.Ctx, 20))
		for _, d := range slices.Concat(first, second) {
			d.Emit("invoices", d.Message)
		}
		var wg sync.WaitGroup
		for i := range 10 { // batches that overlap in part
			wg.Go(func() { testkit.WantEqual(t, "Ack", sub.Ack(s.Ctx, first[2*i:2*i+2]...), nil) })
			wg.Go(func() { testkit.WantEqual(t, "Ack", sub.Ack(s.Ctx, second[i], second[19-i]), nil) })
		}
		wg.Wait()
		testkit.WantEqual(t, "outputs", strings.Join(slices.Sorted(slices.Values(testkit.PayloadsOf(s.RecordsOf("invoices")))), ""), "abcdefghijklmnopqrst")
	})
}

func TestHandlerOvertakenByItsRetryEmitsNothing(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		s.Publish("orders", "a")
		cfg := testkit.BillingConfig(brock.Shared)
		cfg.Workers, cfg.AckTimeout = 2, time.Second
		r := s.StartRun(s.MustSubscribe(cfg), func(ctx context.Context, d *brock.Delivery) error {
			if d.Attempt == 1 {
				time.Sleep(10 * time.Second)
			}
			return testkit.EmitLabel(ctx, d)
		})
		time.Sleep(time.Minute)
		testkit.WantList(t, "calls", r.Seen(), "a#1 at 0s", "a#2 at 1.5s")
		wantInvoices(s, "a#2")
	})
}

func TestAckToAFullTargetCommitsNothingAndMayBeRepeated(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		mail := s.FillInvoices()
		s.Publish("orders", "a", "b")
		sub := s.MustSubscribe(testkit.BillingConfig(brock.Shared))
		ds := s.WantReady(sub, "a#1", "b#1")
		ds[0].Emit("audit", brock.Message{})
		testkit.Check(t, testkit.EmitLabel(s.Ctx, ds[1]))
		before := s.OwnStats()
		testkit.WantError(t, sub.Ack(s.Ctx, ds...), brock.ErrBacklogFull, "invoices", "MaxBacklog")
		testkit.WantEqual(t, "stats", s.OwnStats(), before)

		testkit.Check(t, mail.Ack(s.Ctx, testkit.Must(mail.Receive(s.Ctx))))
		testkit.Check(t, sub.Ack(s.Ctx, ds...))
		wantInvoices(s, "old", "b#1")
		testkit.WantEqual(t, "audit", len(s.RecordsOf("audit")), 1)
		testkit.WantEqual(t, "backlog", sub.Stats().Backlog, 0)
	})
}

func TestRunWaitsForAFullTargetWithoutFailingOrStalling(t *testing.T) {
	testkit.InEveryMode(t, func(t testkit.Bubble, s *testkit.Store, cfg brock.SubscriptionConfig) {
		mail := s.FillInvoices()
		testkit.Must(s.ConfigureTopic(s.Ctx, "orders", brock.TopicConfig{Retention: brock.Retention{MaxBacklog: 1, StalledAfter: time.Minute}}))
		cfg.Retry.MaxAttempts = 1
		sub := s.MustSubscribe(cfg)
		s.Publish("orders", "a", "b", "c")
		r := s.StartRun(sub, testkit.EmitLabel)
		time.Sleep(5 * time.Minute)
		testkit.WantList(t, "calls while full", r.Seen(), "a#1 at 0s")
		testkit.WantEqual(t, "gap", sub.Stats().Gap, 0)

		s.StartRun(mail, testkit.AlwaysAck)
		time.Sleep(time.Second)
		wantInvoices(s, "old", "a#1", "b#1", "c#1")
		testkit.WantEqual(t, "calls", len(r.Seen()), 3)
	})
}

func TestWaitingEmitGoesThroughHoweverRoomIsMade(t *testing.T) {
	for name, makeRoom := range map[string]func(*testkit.Store) error{
		"a higher cap": func(s *testkit.Store) error {
			return testkit.ErrorOf(s.ConfigureTopic(s.Ctx, "invoices", brock.TopicConfig{}))
		},
		"a Seek": func(s *testkit.Store) error {
			return s.MustTopic("invoices").Seek(s.Ctx, "mail", brock.Position{Seq: 2})
		},
		"no reader": func(s *testkit.Store) error { return s.MustTopic("invoices").DeleteSubscription(s.Ctx, "mail") },
		"no topic":  func(s *testkit.Store) error { return s.DeleteTopic(s.Ctx, "invoices") },
	} {
		t.Run(name, func(t *testing.T) {
			testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
				testkit.Check(t, s.FillInvoices().Close())
				s.Publish("orders", "a")
				sub := s.MustSubscribe(testkit.BillingConfig(brock.Shared))
				s.StartRun(sub, testkit.EmitLabel)
				testkit.WantEqual(t, "backlog while full", sub.Stats().Backlog, 1)
				testkit.Check(t, makeRoom(s))
				synctest.Wait()
				testkit.WantList(t, "newest", testkit.PayloadsOf(testkit.Must(s.MustTopic("invoices").Peek(s.Ctx, 1))), "a#1")
			})
		})
	}
}

func TestRunWaitsForAnOrphansSubscriberAndForAnExclusiveProducer(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		testkit.Must(s.ConfigureTopic(s.Ctx, "invoices", brock.TopicConfig{Retention: brock.Retention{OrphanCap: 1}}))
		s.Publish("orders", "a", "b")
		r := s.StartRun(s.MustSubscribe(testkit.BillingConfig(brock.Exclusive)), testkit.EmitLabel)
		wantInvoices(s, "a#1")
		p := testkit.Must(s.OpenProducer("invoices", "web", true))
		s.MustSubscribe(brock.SubscriptionConfig{Topic: "invoices", Name: "mail"})
		wantInvoices(s, "a#1")
		testkit.Check(t, p.Close())
		wantInvoices(s, "a#1", "b#1")
		testkit.WantList(t, "calls", r.Seen(), "a#1 at 0s", "b#1 at 0s")
	})
}

func TestStoppingAtAFullTargetCommitsNothingAndFailsNoAttempt(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		s.FillInvoices()
		s.Publish("orders", "a")
		cfg := testkit.BillingConfig(brock.Exclusive)
		cfg.Retry.MaxAttempts = 1
		sub := s.MustSubscribe(cfg)
		testkit.Check(t, s.StartRun(sub, testkit.EmitLabel).Stop())
		r := s.StartRun(sub, testkit.EmitLabel)
		testkit.WantList(t, "calls of the next Run", r.Seen(), "a#1 at 0s")
		s.Reopen()
		testkit.Check(t, <-r.Done)
		wantInvoices(s, "old")
		s.WantReady(s.MustSubscribe(cfg), "a#1")
	})
}

func TestEmitsToTheSourceBypassItsCap(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		topic := testkit.Must(s.ConfigureTopic(s.Ctx, "orders", brock.TopicConfig{Retention: brock.Retention{RejectWhenFull: true, MaxBacklog: 1}}))
		sub := s.MustSubscribe(testkit.BillingConfig(brock.Exclusive))
		s.Publish("orders", "a")
		testkit.WantError(t, testkit.ErrorOf(topic.Publish(s.Ctx, brock.Message{})), brock.ErrBacklogFull)
		r := s.StartRun(sub, func(_ context.Context, d *brock.Delivery) error {
			if d.ID.Seq == 1 {
				d.Emit("orders", brock.Message{Payload: []byte("b")})
				d.Emit(d.Topic, brock.Message{Payload: []byte("c")})
			}
			return nil
		})
		testkit.WantList(t, "calls", r.Seen(), "a#1 at 0s", "b#1 at 0s", "c#1 at 0s")
	})
}

func TestInvalidEmitIsRefusedByAckAndDeadLetteredByRun(t *testing.T) {
	testkit.SkipIfShort(t, "emits 32 MiB and 100,000 messages")
	megabyte := brock.Message{Payload: make([]byte, 1<<20)}
	for cause, c := range map[string]struct {
		sentinel error
		topic    string
		msgs     []brock.Message
	}{
		"a b":             {brock.ErrInvalid, "a b", make([]brock.Message, 1)},
		"missing":         {brock.ErrNotFound, "missing", make([]brock.Message, 1)},
		"key":             {brock.ErrTooLarge, "mail", []brock.Message{{Key: strings.Repeat("k", 64<<10+1)}}},
		"MaxMessageBytes": {brock.ErrTooLarge, "mail", []brock.Message{{Key: "k", Payload: megabyte.Payload}}},
		"MaxBacklog":      {brock.ErrBacklogFull, "mail", make([]brock.Message, 3)}, // no wait could make that much room
		// The limits are on all topics together, so these pass them only with the emit to "invoices".
		"32 MiB": {brock.ErrTooLarge, "orders", slices.Repeat([]brock.Message{megabyte}, 32)},
		"100000": {brock.ErrTooLarge, "orders", make([]brock.Message, 100_000)},
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				s := testkit.OpenStore(t, brock.Options{NoAutoCreate: true, MaxMessageBytes: 1 << 20})
				for _, topic := range []string{"orders", "invoices", "mail"} {
					testkit.Must(s.ConfigureTopic(s.Ctx, topic, brock.TopicConfig{Retention: brock.Retention{RejectWhenFull: true, MaxBacklog: 2}}))
				}
				s.MustSubscribe(brock.SubscriptionConfig{Topic: "mail", Name: "send"})
				s.Publish("orders", "a")
				handler := func(ctx context.Context, d *brock.Delivery) error {
					d.Emit(c.topic, c.msgs...)
					return testkit.EmitLabel(ctx, d)
				}
				sub := s.MustSubscribe(testkit.BillingConfig(brock.Shared))
				d := testkit.Must(sub.Receive(s.Ctx))
				testkit.Check(t, handler(s.Ctx, d))
				before := s.OwnStats()
				testkit.WantError(t, sub.Ack(s.Ctx, d), c.sentinel, cause)
				testkit.WantEqual(t, "stats", s.OwnStats(), before)
				testkit.Check(t, sub.Close())

				testkit.Check(t, s.StartRun(s.MustSubscribe(testkit.BillingConfig(brock.Shared)), handler).Stop())
				letter := s.WantLetters("billing", "a")[0]
				testkit.WantEqual(t, "attempts", letter.Attempts, 1)
				if !strings.Contains(letter.Cause, cause) {
					t.Errorf("cause %q does not name %q", letter.Cause, cause)
				}
				wantInvoices(s)
			})
		})
	}
}

func TestEmitsOfADrainingHandlerAreStored(t *testing.T) {
	testkit.InBubble(t, func(_ testkit.Bubble, s *testkit.Store) {
		s.Publish("orders", "a")
		s.StartRun(s.MustSubscribe(testkit.BillingConfig(brock.Shared)), func(ctx context.Context, d *brock.Delivery) error {
			time.Sleep(time.Second)
			return testkit.EmitLabel(ctx, d)
		})
		s.Reopen()
		wantInvoices(s, "a#1")
		s.WantReady(s.MustSubscribe(testkit.BillingConfig(brock.Shared)))
	})
}

func TestNonDurableSubscriptionsEmitsAreDurable(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		s.Publish("orders", "a")
		cfg := testkit.BillingConfig(brock.Shared)
		cfg.NonDurable = true
		testkit.Check(t, s.StartRun(s.MustSubscribe(cfg), testkit.EmitLabel).Stop())
		s.Reopen()
		wantInvoices(s, "a#1")
	})
}

func TestLateHandlerAtAFullTargetIsNotStalling(t *testing.T) {
	testkit.InEveryMode(t, func(t testkit.Bubble, s *testkit.Store, cfg brock.SubscriptionConfig) {
		s.FillInvoices()
		testkit.Must(s.ConfigureTopic(s.Ctx, "orders", brock.TopicConfig{Retention: brock.Retention{MaxBacklog: 1, StalledAfter: time.Minute}}))
		cfg.AckTimeout = time.Second
		sub := s.MustSubscribe(cfg)
		s.Publish("orders", "a", "b", "c")
		s.StartRun(sub, emitLate)
		time.Sleep(5 * time.Minute)
		testkit.WantEqual(t, "gap", sub.Stats().Gap, 0)
	})
}

func TestLateHandlerAtAFullTargetIsNotCalledAgain(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		mail := s.FillInvoices()
		cfg := testkit.BillingConfig(brock.Shared)
		cfg.AckTimeout, cfg.Workers = time.Second, 4
		s.Publish("orders", "a")
		r := s.StartRun(s.MustSubscribe(cfg), emitLate)
		time.Sleep(time.Minute)
		testkit.WantList(t, "calls", r.Seen(), "a#1 at 0s")
		s.StartRun(mail, testkit.AlwaysAck)
		time.Sleep(time.Second)
		wantInvoices(s, "old", "a#1")
		s.WantLetters("billing")
	})
}

func TestStoppingRunLetsAWaitingEmitFinishWithinTheDrain(t *testing.T) {
	testkit.InBubble(t, func(_ testkit.Bubble, s *testkit.Store) {
		mail := s.FillInvoices()
		s.StartRun(mail, testkit.AckAfter(time.Second))
		s.Publish("orders", "a")
		s.StartRun(s.MustSubscribe(testkit.BillingConfig(brock.Shared)), testkit.EmitLabel)
		s.Reopen() // mail's handler drains, and makes room after 1 s of the 30
		wantInvoices(s, "old", "a#1")
	})
}

func emitLate(ctx context.Context, d *brock.Delivery) error {
	time.Sleep(1200 * time.Millisecond)
	return testkit.EmitLabel(ctx, d)
}
