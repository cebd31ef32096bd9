package brock_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/brock/brock"
)

// emitLabel emits a delivery's attemptLabel to "invoices".
func emitLabel(_ context.Context, d *brock.Delivery) error {
	d.Emit("invoices", brock.Message{Payload: []byte(attemptLabel(d))})
	return nil
}

func (s *store) wantInvoices(want ...string) {
	s.tb.Helper()
	synctest.Wait()
	wantList(s.tb, "invoices", payloadsOf(s.recordsOf("invoices")), want...)
}

// fillInvoices gives "invoices" room for one message, and puts "old" there. It returns the consumer that can make room.
func (s *store) fillInvoices() *brock.Subscription {
	s.tb.Helper()
	must(s.ConfigureTopic(s.ctx, "invoices", brock.TopicConfig{
		Retention: brock.Retention{RejectWhenFull: true, MaxBacklog: 1, KeepAckedFor: brock.Unlimited},
	}))
	sub := s.subscribe(brock.SubscriptionConfig{Topic: "invoices", Name: "mail"})
	s.publish("invoices", "old")
	return sub
}

func TestHandBuiltDeliveryKeepsCopiesOfWhatIsEmitted(t *testing.T) {
	t.Parallel()
	var d brock.Delivery
	wantList(t, "at first", d.Emitted())
	m := brock.Message{Key: "k", Payload: []byte("a"), Properties: map[string]string{"p": "1"}, DedupKey: "once"}
	d.Emit("invoices", m, brock.Message{Key: "deleted"})
	d.Emit("acme/mail/out", brock.Message{Payload: []byte{}})
	d.Emit("nothing")
	m.Payload[0], m.Properties["p"] = 'b', "2"
	d.Emitted()[0].Topic = "changed"
	wantEqual(t, "emitted", d.Emitted(), []brock.Emission{
		{Topic: "invoices", Message: brock.Message{Key: "k", Payload: []byte("a"), Properties: map[string]string{"p": "1"}, DedupKey: "once"}},
		{Topic: "invoices", Message: brock.Message{Key: "deleted"}},
		{Topic: "acme/mail/out", Message: brock.Message{Payload: []byte{}}},
	})
}

func TestEmitsAreStoredWithTheAckAndNotBefore(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		s.partitioned("invoices", 4)
		s.publish("orders", "a")
		sub := s.subscribe(billingConfig(brock.Shared))
		d := must(sub.Receive(s.ctx))
		m := brock.Message{
			Key: "hello", Payload: []byte("x"), ContentType: "text/plain", Properties: map[string]string{"p": "1"}, EventTime: time.Unix(5, 6).UTC(),
		}
		d.Emit("invoices", m)
		d.Emit("mail", brock.Message{Payload: []byte("y")})
		s.wantInvoices()
		check(t, sub.Ack(s.ctx, d))

		s.reopen()
		s.wantReady(s.subscribe(billingConfig(brock.Shared)))
		s.wantInvoices("x")
		wantEqual(t, "message", s.recordsOf("invoices")[0].Message, m)
		wantEqual(t, "ID", s.recordsOf("invoices")[0].ID, brock.ID{Partition: 3, Seq: 1})
		wantList(t, "mail", payloadsOf(s.recordsOf("mail")), "y")
	})
}

func TestBareEmitNameIsInTheSourcesNamespace(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		s.publish("acme/shop/orders", "a")
		sub := s.subscribe(brock.SubscriptionConfig{Topic: "acme/shop/orders", Name: "billing", Start: brock.Earliest})
		d := must(sub.Receive(s.ctx))
		for _, topic := range []string{"out", "persistent://acme/shop/out", "shop/out", "out"} {
			d.Emit(topic, brock.Message{Payload: []byte(topic)})
		}
		check(t, sub.Ack(s.ctx, d))
		wantList(t, "source's namespace", payloadsOf(s.recordsOf("acme/shop/out")), "out", "persistent://acme/shop/out", "out")
		wantList(t, "the log's tenant", payloadsOf(s.recordsOf("public/shop/out")), "shop/out")
	})
}

func TestFailedAttemptEmitsNothing(t *testing.T) {
	inEveryMode(t, func(t bubble, s *store, cfg brock.SubscriptionConfig) {
		s.publish("orders", "a")
		r := s.startRun(s.subscribe(cfg), func(ctx context.Context, d *brock.Delivery) error {
			check(t, emitLabel(ctx, d))
			switch d.Attempt {
			case 1:
				return errDeclined
			case 2:
				panic(errDeclined)
			case 3:
				return untilCancelled(ctx, d)
			}
			return nil
		})
		time.Sleep(2 * time.Minute)
		check(t, r.stop())
		s.wantInvoices("a#4")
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
			inBubble(t, func(t bubble, s *store) {
				s.publish("orders", "a")
				sub := s.subscribe(billingConfig(brock.Shared))
				attempts := map[int]*brock.Delivery{}
				for range 2 {
					d := must(sub.Receive(s.ctx)) // the second waits for the first to time out
					check(t, emitLabel(s.ctx, d))
					attempts[d.Attempt] = d
				}
				for _, ack := range c.acks {
					var ds []*brock.Delivery
					for _, attempt := range ack {
						ds = append(ds, attempts[attempt])
					}
					check(t, sub.Ack(s.ctx, ds...))
				}
				s.wantInvoices(c.want)
			})
		})
	}
}

func TestRacingAcksEmitOnce(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		s.publish("orders", strings.Split("abcdefghijklmnopqrst", "")...)
		sub := s.subscribe(billingConfig(brock.Shared))
		first := must(sub.ReceiveBatch(s.ctx, 20))
		time.Sleep(61 * time.Second)
		second := must(sub.ReceiveBatch(s.ctx, 20))
		for _, d := range slices.Concat(first, second) {
			d.Emit("invoices", d.Message)
		}
		var wg sync.WaitGroup
		for i := range 10 { // batches that overlap in part
			wg.Go(func() { wantEqual(t, "Ack", sub.Ack(s.ctx, first[2*i:2*i+2]...), nil) })
			wg.Go(func() { wantEqual(t, "Ack", sub.Ack(s.ctx, second[i], second[19-i]), nil) })
		}
		wg.Wait()
		wantEqual(t, "outputs", strings.Join(slices.Sorted(slices.Values(payloadsOf(s.recordsOf("invoices")))), ""), "abcdefghijklmnopqrst")
	})
}

func TestHandlerOvertakenByItsRetryEmitsNothing(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		s.publish("orders", "a")
		cfg := billingConfig(brock.Shared)
		cfg.Workers, cfg.AckTimeout = 2, time.Second
		r := s.startRun(s.subscribe(cfg), func(ctx context.Context, d *brock.Delivery) error {
			if d.Attempt == 1 {
				time.Sleep(10 * time.Second)
			}
			return emitLabel(ctx, d)
		})
		time.Sleep(time.Minute)
		wantList(t, "calls", r.seen(), "a#1 at 0s", "a#2 at 1.5s")
		s.wantInvoices("a#2")
	})
}

func TestAckToAFullTargetCommitsNothingAndMayBeRepeated(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		mail := s.fillInvoices()
		s.publish("orders", "a", "b")
		sub := s.subscribe(billingConfig(brock.Shared))
		ds := s.wantReady(sub, "a#1", "b#1")
		ds[0].Emit("audit", brock.Message{})
		check(t, emitLabel(s.ctx, ds[1]))
		before := s.Stats()
		wantError(t, sub.Ack(s.ctx, ds...), brock.ErrBacklogFull, "invoices", "MaxBacklog")
		wantEqual(t, "stats", s.Stats(), before)

		check(t, mail.Ack(s.ctx, must(mail.Receive(s.ctx))))
		check(t, sub.Ack(s.ctx, ds...))
		s.wantInvoices("old", "b#1")
		wantEqual(t, "audit", len(s.recordsOf("audit")), 1)
		wantEqual(t, "backlog", sub.Stats().Backlog, 0)
	})
}

func TestRunWaitsForAFullTargetWithoutFailingOrStalling(t *testing.T) {
	inEveryMode(t, func(t bubble, s *store, cfg brock.SubscriptionConfig) {
		mail := s.fillInvoices()
		must(s.ConfigureTopic(s.ctx, "orders", brock.TopicConfig{Retention: brock.Retention{MaxBacklog: 1, StalledAfter: time.Minute}}))
		cfg.Retry.MaxAttempts = 1
		sub := s.subscribe(cfg)
		s.publish("orders", "a", "b", "c")
		r := s.startRun(sub, emitLabel)
		time.Sleep(5 * time.Minute)
		wantList(t, "calls while full", r.seen(), "a#1 at 0s")
		wantEqual(t, "gap", sub.Stats().Gap, 0)

		s.startRun(mail, alwaysAck)
		time.Sleep(time.Second)
		s.wantInvoices("old", "a#1", "b#1", "c#1")
		wantEqual(t, "calls", len(r.seen()), 3)
	})
}

func TestWaitingEmitGoesThroughHoweverRoomIsMade(t *testing.T) {
	for name, makeRoom := range map[string]func(*store) error{
		"a higher cap": func(s *store) error { return errorOf(s.ConfigureTopic(s.ctx, "invoices", brock.TopicConfig{})) },
		"a Seek":       func(s *store) error { return s.topic("invoices").Seek(s.ctx, "mail", brock.Position{Seq: 2}) },
		"no reader":    func(s *store) error { return s.topic("invoices").DeleteSubscription(s.ctx, "mail") },
		"no topic":     func(s *store) error { return s.DeleteTopic(s.ctx, "invoices") },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t bubble, s *store) {
				check(t, s.fillInvoices().Close())
				s.publish("orders", "a")
				sub := s.subscribe(billingConfig(brock.Shared))
				s.startRun(sub, emitLabel)
				wantEqual(t, "backlog while full", sub.Stats().Backlog, 1)
				check(t, makeRoom(s))
				synctest.Wait()
				wantList(t, "newest", payloadsOf(must(s.topic("invoices").Peek(s.ctx, 1))), "a#1")
			})
		})
	}
}

func TestRunWaitsForAnOrphansSubscriberAndForAnExclusiveProducer(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		must(s.ConfigureTopic(s.ctx, "invoices", brock.TopicConfig{Retention: brock.Retention{OrphanCap: 1}}))
		s.publish("orders", "a", "b")
		r := s.startRun(s.subscribe(billingConfig(brock.Exclusive)), emitLabel)
		s.wantInvoices("a#1")
		p := must(s.openProducer("invoices", "web", true))
		s.subscribe(brock.SubscriptionConfig{Topic: "invoices", Name: "mail"})
		s.wantInvoices("a#1")
		check(t, p.Close())
		s.wantInvoices("a#1", "b#1")
		wantList(t, "calls", r.seen(), "a#1 at 0s", "b#1 at 0s")
	})
}

func TestStoppingAtAFullTargetCommitsNothingAndFailsNoAttempt(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		s.fillInvoices()
		s.publish("orders", "a")
		cfg := billingConfig(brock.Exclusive)
		cfg.Retry.MaxAttempts = 1
		sub := s.subscribe(cfg)
		check(t, s.startRun(sub, emitLabel).stop())
		r := s.startRun(sub, emitLabel)
		wantList(t, "calls of the next Run", r.seen(), "a#1 at 0s")
		s.reopen()
		check(t, <-r.done)
		s.wantInvoices("old")
		s.wantReady(s.subscribe(cfg), "a#1")
	})
}

func TestEmitsToTheSourceBypassItsCap(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		topic := must(s.ConfigureTopic(s.ctx, "orders", brock.TopicConfig{Retention: brock.Retention{RejectWhenFull: true, MaxBacklog: 1}}))
		sub := s.subscribe(billingConfig(brock.Exclusive))
		s.publish("orders", "a")
		wantError(t, errorOf(topic.Publish(s.ctx, brock.Message{})), brock.ErrBacklogFull)
		r := s.startRun(sub, func(_ context.Context, d *brock.Delivery) error {
			if d.ID.Seq == 1 {
				d.Emit("orders", brock.Message{Payload: []byte("b")})
				d.Emit(d.Topic, brock.Message{Payload: []byte("c")})
			}
			return nil
		})
		wantList(t, "calls", r.seen(), "a#1 at 0s", "b#1 at 0s", "c#1 at 0s")
	})
}

func TestInvalidEmitIsRefusedByAckAndDeadLetteredByRun(t *testing.T) {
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
				s := openStore(t, brock.Options{NoAutoCreate: true, MaxMessageBytes: 1 << 20})
				for _, topic := range []string{"orders", "invoices", "mail"} {
					must(s.ConfigureTopic(s.ctx, topic, brock.TopicConfig{Retention: brock.Retention{RejectWhenFull: true, MaxBacklog: 2}}))
				}
				s.subscribe(brock.SubscriptionConfig{Topic: "mail", Name: "send"})
				s.publish("orders", "a")
				handler := func(ctx context.Context, d *brock.Delivery) error {
					d.Emit(c.topic, c.msgs...)
					return emitLabel(ctx, d)
				}
				sub := s.subscribe(billingConfig(brock.Shared))
				d := must(sub.Receive(s.ctx))
				check(t, handler(s.ctx, d))
				before := s.Stats()
				wantError(t, sub.Ack(s.ctx, d), c.sentinel, cause)
				wantEqual(t, "stats", s.Stats(), before)
				check(t, sub.Close())

				check(t, s.startRun(s.subscribe(billingConfig(brock.Shared)), handler).stop())
				letter := s.wantLetters("billing", "a")[0]
				wantEqual(t, "attempts", letter.Attempts, 1)
				if !strings.Contains(letter.Cause, cause) {
					t.Errorf("cause %q does not name %q", letter.Cause, cause)
				}
				s.wantInvoices()
			})
		})
	}
}

func TestEmitsOfADrainingHandlerAreStored(t *testing.T) {
	inBubble(t, func(_ bubble, s *store) {
		s.publish("orders", "a")
		s.startRun(s.subscribe(billingConfig(brock.Shared)), func(ctx context.Context, d *brock.Delivery) error {
			time.Sleep(time.Second)
			return emitLabel(ctx, d)
		})
		s.reopen()
		s.wantInvoices("a#1")
		s.wantReady(s.subscribe(billingConfig(brock.Shared)))
	})
}

func TestNonDurableSubscriptionsEmitsAreDurable(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		s.publish("orders", "a")
		cfg := billingConfig(brock.Shared)
		cfg.NonDurable = true
		check(t, s.startRun(s.subscribe(cfg), emitLabel).stop())
		s.reopen()
		s.wantInvoices("a#1")
	})
}

func TestLateHandlerAtAFullTargetIsNotStalling(t *testing.T) {
	inEveryMode(t, func(t bubble, s *store, cfg brock.SubscriptionConfig) {
		s.fillInvoices()
		must(s.ConfigureTopic(s.ctx, "orders", brock.TopicConfig{Retention: brock.Retention{MaxBacklog: 1, StalledAfter: time.Minute}}))
		cfg.AckTimeout = time.Second
		sub := s.subscribe(cfg)
		s.publish("orders", "a", "b", "c")
		s.startRun(sub, emitLate)
		time.Sleep(5 * time.Minute)
		wantEqual(t, "gap", sub.Stats().Gap, 0)
	})
}

func TestLateHandlerAtAFullTargetIsNotCalledAgain(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		mail := s.fillInvoices()
		cfg := billingConfig(brock.Shared)
		cfg.AckTimeout, cfg.Workers = time.Second, 4
		s.publish("orders", "a")
		r := s.startRun(s.subscribe(cfg), emitLate)
		time.Sleep(time.Minute)
		wantList(t, "calls", r.seen(), "a#1 at 0s")
		s.startRun(mail, alwaysAck)
		time.Sleep(time.Second)
		s.wantInvoices("old", "a#1")
		s.wantLetters("billing")
	})
}

func TestStoppingRunLetsAWaitingEmitFinishWithinTheDrain(t *testing.T) {
	inBubble(t, func(_ bubble, s *store) {
		mail := s.fillInvoices()
		s.startRun(mail, ackAfter(time.Second))
		s.publish("orders", "a")
		s.startRun(s.subscribe(billingConfig(brock.Shared)), emitLabel)
		s.reopen() // mail's handler drains, and makes room after 1 s of the 30
		s.wantInvoices("old", "a#1")
	})
}

func emitLate(ctx context.Context, d *brock.Delivery) error {
	time.Sleep(1200 * time.Millisecond)
	return emitLabel(ctx, d)
}
