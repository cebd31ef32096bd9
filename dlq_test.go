package brock_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/brock/brock"
)

const billingDLQ = "orders-billing-DLQ"

// failOrders publishes to "orders" and has "billing" dead-letter it all.
func (s *store) failOrders(cfg brock.SubscriptionConfig, payloads ...string) *brock.Subscription {
	s.tb.Helper()
	sub := s.subscribe(cfg)
	s.publish("orders", payloads...)
	s.rejectReady(sub)
	return sub
}

func TestDeadLetterIsOneCopyWithItsOriginAndCause(t *testing.T) {
	inEveryMode(t, func(t bubble, s *store, cfg brock.SubscriptionConfig) {
		m := brock.Message{
			Key: "hello", Payload: []byte("a"), ContentType: "text/plain",
			Properties: map[string]string{"trace": "t1"}, EventTime: time.Unix(-5, 7).UTC(),
		}
		id := must(s.partitioned("orders", 3).Publish(s.ctx, m))[0]
		s.rejectReady(s.subscribe(cfg))
		s.reopen()
		s.wantReady(s.subscribe(cfg))

		copies := s.recordsOf(billingDLQ)
		wantEqual(t, "copies", len(copies), 1)
		wantEqual(t, "letter", s.wantLetters("billing", "a")[0], brock.DeadRecord{
			Record: copies[0], OriginTopic: "public/default/orders", OriginID: id, Subscription: "billing", Attempts: 1, Cause: "card declined",
		})
		m.Properties = map[string]string{
			"trace":                  "t1",
			"brock.dlq.topic":        "public/default/orders",
			"brock.dlq.partition":    "1",
			"brock.dlq.seq":          "1",
			"brock.dlq.publish-time": "2000-01-01T00:00:00Z",
			"brock.dlq.subscription": "billing",
			"brock.dlq.attempts":     "1",
			"brock.dlq.cause":        "card declined",
		}
		wantEqual(t, "copy", copies[0].Message, m)
	})
}

func TestCauseIsCutAt4KiBAndNoSizeLimitRefusesALetter(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		s.publish("orders", "ascii", "multibyte")
		s.opts.MaxMessageBytes = 1
		s.reopen()
		sub := s.subscribe(billingConfig(brock.Exclusive))
		for _, char := range []string{"x", "語"} {
			check(t, sub.Nack(s.ctx, must(sub.Receive(s.ctx)), brock.Permanent(errors.New(strings.Repeat(char, 5000)))))
		}
		letters := s.wantLetters("billing", "ascii", "multibyte")
		wantEqual(t, "cause", letters[0].Cause, strings.Repeat("x", 4096))
		wantEqual(t, "cause", letters[1].Cause, strings.Repeat("語", 4096/3))

		must(s.topic("orders").RedriveAll(s.ctx, "billing"))
		s.wantReady(sub, "ascii#1", "multibyte#1")
	})
}

func TestDeadLetterTopicIsInTheSourcesNamespace(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{})
	for given, want := range map[string]string{
		"":               "acme/shop/orders-billing-DLQ",
		"failed":         "acme/shop/failed",
		"ops/all/failed": "ops/all/failed",
	} {
		sub := s.subscribe(brock.SubscriptionConfig{Topic: "acme/shop/orders", Name: "billing", DeadLetter: brock.DeadLetter{Topic: given}})
		wantEqual(t, "target", sub.Stats().Config.DeadLetter.Topic, want)
		check(t, errorOf(s.LookupTopic(s.ctx, want)))
		check(t, sub.Close())
	}
}

func TestLongDeadLetterNamesAreShortenedAndStayDistinct(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{})
	long := strings.Repeat("x", 248)
	targets := map[string]bool{}
	for _, name := range []string{long + "a", long + "b"} {
		target := s.subscribe(brock.SubscriptionConfig{Topic: long, Name: name}).Stats().Config.DeadLetter.Topic
		check(t, errorOf(s.LookupTopic(s.ctx, target))) // which refuses a name that is too long
		targets[target] = true
	}
	wantEqual(t, "distinct targets", len(targets), 2)
}

func TestDropCountsAndKeepsNothing(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		cfg := billingConfig(brock.Shared)
		cfg.DeadLetter.Drop = true
		s.failOrders(cfg, "a", "b")
		s.reopen()
		sub := s.subscribe(cfg)
		s.wantReady(sub)
		wantEqual(t, "dead-lettered", sub.Stats().DeadLettered, 2)
		wantList(t, "topics", s.topicNames(), "public/default/orders")
	})
}

func TestInitialSubscriptionExistsFromSubscribeOn(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		cfg := billingConfig(brock.Shared)
		cfg.DeadLetter.InitialSubscription = "ops"
		s.subscribe(cfg)
		s.reopen()
		wantEqual(t, "subscription", s.topic(billingDLQ).Stats().Subscriptions[0].Name, "ops")

		s.failOrders(cfg, "a")
		s.wantReady(s.subscribe(brock.SubscriptionConfig{Topic: billingDLQ, Name: "ops", Start: brock.Latest}), "a#1")
	})
}

func TestDeadLetterConsumersRetryWithoutLimitWhoeverCameFirst(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		early := s.subscribe(brock.SubscriptionConfig{Topic: billingDLQ, Name: "early"})
		s.failOrders(billingConfig(brock.Shared), "a")
		late := s.subscribe(brock.SubscriptionConfig{Topic: billingDLQ, Name: "late", Start: brock.Earliest})
		for _, sub := range []*brock.Subscription{early, late} {
			for attempt := 1; attempt <= 6; attempt++ {
				d := must(sub.Receive(s.ctx))
				wantEqual(t, "attempt", d.Attempt, attempt)
				check(t, sub.Nack(s.ctx, d, errDeclined))
				if sub.Stats().DeadLettered > 0 {
					t.Fatalf("%s gave up after attempt %d", sub.Stats().Name, attempt)
				}
			}
		}
	})
}

func TestDeletedDeadLetterTopicComesBackWhenNeeded(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		sub := s.failOrders(billingConfig(brock.Shared), "a")
		check(t, s.DeleteTopic(s.ctx, billingDLQ))
		s.publish("orders", "b")
		s.rejectReady(sub)
		s.wantLetters("billing", "b")
	})
}

func TestRedriveReachesOnlyTheSubscriptionThatFailed(t *testing.T) {
	inEveryMode(t, func(t bubble, s *store, cfg brock.SubscriptionConfig) {
		cfg.DeadLetter.Topic = "failed"
		audit := s.subscribe(brock.SubscriptionConfig{Topic: "orders", Name: "audit", DeadLetter: cfg.DeadLetter})
		billing := s.failOrders(cfg, "a", "b")
		s.rejectReady(audit)
		own, foreign := s.wantLetters("billing", "a", "b"), s.wantLetters("audit", "a", "b")

		topic := s.topic("orders")
		wantEqual(t, "moved with no IDs", must(topic.Redrive(s.ctx, "billing")), 0)
		wantEqual(t, "moved", must(topic.Redrive(s.ctx, "billing", own[1].ID, own[1].ID, foreign[0].ID, brock.ID{Partition: -1})), 1)
		wantEqual(t, "moved again", must(topic.Redrive(s.ctx, "billing", own[1].ID)), 0)
		s.wantReady(billing, "b#1")
		s.wantReady(audit)
		s.wantLetters("billing", "a")
		s.wantLetters("audit", "a", "b")
		wantList(t, "source heads", topic.Stats().Heads, 2)
	})
}

func TestRedrivenMessageArrivesAsItFirstDid(t *testing.T) {
	inEveryMode(t, func(t bubble, s *store, cfg brock.SubscriptionConfig) {
		cfg.Retry.MaxAttempts = 2
		m := brock.Message{Key: "hello", Payload: []byte("a"), Properties: map[string]string{"brock.dlq.cause": "the publisher's own"}}
		must(s.partitioned("orders", 3).Publish(s.ctx, m))
		original := s.recordsOf("orders")[0]

		for range 2 { // it may fail, and be redriven, again
			sub := s.subscribe(cfg)
			for attempt := 1; attempt <= 2; attempt++ {
				d := must(sub.Receive(s.ctx))
				wantEqual(t, "record", d.Record, original)
				wantEqual(t, "attempt", d.Attempt, attempt)
				check(t, sub.Nack(s.ctx, d, errDeclined))
			}
			wantEqual(t, "origin", s.wantLetters("billing", "a")[0].OriginID, original.ID)
			wantEqual(t, "moved", must(s.topic("orders").RedriveAll(s.ctx, "billing")), 1)
			s.reopen()
			s.wantLetters("billing")
		}
	})
}

func TestRedriveWakesAnIdleRun(t *testing.T) {
	inEveryMode(t, func(t bubble, s *store, cfg brock.SubscriptionConfig) {
		r := s.startRun(s.failOrders(cfg, "a"), alwaysAck)
		must(s.topic("orders").RedriveAll(s.ctx, "billing"))
		wantList(t, "calls", r.seen(), "a#1 at 0s")
		s.reopen()
		s.wantReady(s.subscribe(cfg))
	})
}

func TestConcurrentRedrivesMoveEachLetterOnce(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		big := strings.Repeat("x", 600<<10) // too much for one commit
		sub := s.failOrders(billingConfig(brock.Shared), big, big, big, big, big)
		topic, moved := s.topic("orders"), make(chan int)
		for range 3 {
			go func() { moved <- must(topic.RedriveAll(s.ctx, "billing")) }()
		}
		wantEqual(t, "moved", <-moved+<-moved+<-moved, 5)
		wantEqual(t, "delivered", len(s.takeReady(sub, 100)), 5)
	})
}

func TestDiscardUnlistsWithoutDelivering(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		cfg := billingConfig(brock.Shared)
		cfg.DeadLetter.InitialSubscription = "ops"
		s.failOrders(cfg, "a", "b")
		id := s.wantLetters("billing", "a", "b")[0].ID
		wantEqual(t, "discarded", must(s.topic("orders").Discard(s.ctx, "billing", id, id, brock.ID{Seq: 99})), 1)

		s.reopen()
		s.wantLetters("billing", "b")
		wantEqual(t, "redriven", must(s.topic("orders").Redrive(s.ctx, "billing", id)), 0)
		s.wantReady(s.subscribe(cfg))
		s.wantReady(s.subscribe(brock.SubscriptionConfig{Topic: billingDLQ, Name: "ops"}), "a#1", "b#1")
	})
}

func TestLetterLeavesTheListOnceEveryDurableSubscriptionAcksIt(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		s.failOrders(billingConfig(brock.Shared), "a", "b")
		watch := func(name string, nonDurable bool) *brock.Subscription {
			return s.subscribe(brock.SubscriptionConfig{Topic: billingDLQ, Name: name, Start: brock.Earliest, NonDurable: nonDurable})
		}
		ackFirst := func(sub *brock.Subscription) { check(t, sub.Ack(s.ctx, must(sub.Receive(s.ctx)))) }

		ackFirst(watch("viewer", true))
		s.wantLetters("billing", "a", "b")
		watch("idle-viewer", true)
		ops, archive := watch("ops", false), watch("archive", false)
		ackFirst(ops)
		s.wantLetters("billing", "a", "b")
		ackFirst(archive)
		s.wantLetters("billing", "b")
		s.reopen()
		s.wantLetters("billing", "b")
	})
}

func TestLettersOutliveSubscriptionsThatNeverHandledThem(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		check(t, s.failOrders(billingConfig(brock.Shared), "a").Close())
		check(t, s.subscribe(brock.SubscriptionConfig{Topic: billingDLQ, Name: "ops", Start: brock.Latest}).Close())
		s.wantLetters("billing", "a")
		check(t, s.topic(billingDLQ).DeleteSubscription(s.ctx, "ops"))
		check(t, s.topic("orders").DeleteSubscription(s.ctx, "billing"))
		s.wantLetters("billing", "a")
	})
}

func TestLetterCallsNeedAKnownSubscription(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{})
	topic := s.topic("orders")
	for name, sentinel := range map[string]error{"nobody": brock.ErrNotFound, "a b": brock.ErrInvalid} {
		wantError(t, lastError(topic.DeadLetters(s.ctx, name)), sentinel, name)
		wantError(t, errorOf(topic.Redrive(s.ctx, name, brock.ID{Seq: 1})), sentinel, name)
		wantError(t, errorOf(topic.RedriveAll(s.ctx, name)), sentinel, name)
		wantError(t, errorOf(topic.Discard(s.ctx, name, brock.ID{Seq: 1})), sentinel, name)
	}
}

func TestNonDurableDeadLettersAreKeptButNotRedriven(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		cfg := billingConfig(brock.Shared)
		cfg.NonDurable = true
		s.failOrders(cfg, "a")
		wantError(t, errorOf(s.topic("orders").RedriveAll(s.ctx, "billing")), brock.ErrInvalid, "NonDurable")
		s.reopen()
		s.wantLetters("billing", "a")
	})
}

func TestSeekClearsAttemptsOfRedrivenMessages(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		cfg := billingConfig(brock.Exclusive)
		sub := s.failOrders(cfg, "a")
		must(s.topic("orders").RedriveAll(s.ctx, "billing"))
		check(t, sub.Nack(s.ctx, must(sub.Receive(s.ctx)), brock.RetryAfter(errDeclined, time.Hour)))
		check(t, sub.Close())
		check(t, s.topic("orders").Seek(s.ctx, "billing", brock.Position{Seq: 2}))
		s.publish("orders", "b")
		var got []string
		for _, d := range s.takeReady(s.subscribe(cfg), 10) {
			got = append(got, attemptLabel(d))
		}
		if !slices.Contains(got, "b#1") {
			t.Errorf("after Seek to b, got %q", got)
		}
	})
}

func TestExclusiveRedrivenRetryBlocksItsPartitionAfterReattach(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		topic, cfg := s.partitioned("orders", 3), billingConfig(brock.Exclusive)
		sub := s.subscribe(cfg)
		must(topic.Publish(s.ctx, brock.Message{Key: "hello", Payload: []byte("a")}))
		s.rejectReady(sub)
		must(topic.RedriveAll(s.ctx, "billing"))
		check(t, sub.Nack(s.ctx, must(sub.Receive(s.ctx)), brock.RetryAfter(errDeclined, time.Hour)))
		must(topic.Publish(s.ctx, brock.Message{Key: "hello", Payload: []byte("b")}))
		s.wantReady(sub)
		s.reopen()
		s.wantReady(s.subscribe(cfg))
	})
}

func TestAnIDInTwoDeadLetterTopicsIsRefused(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		cfg, orders := billingConfig(brock.Shared), s.topic("orders")
		check(t, s.failOrders(cfg, "old").Close())
		cfg.DeadLetter.Topic = "failed"
		s.failOrders(cfg, "new")
		id := s.wantLetters("billing", "old", "new")[0].ID
		wantError(t, errorOf(orders.Discard(s.ctx, "billing", id)), brock.ErrInvalid, "orders-billing-DLQ", "failed")
		wantError(t, errorOf(orders.Redrive(s.ctx, "billing", id)), brock.ErrInvalid, "orders-billing-DLQ", "failed")
		wantEqual(t, "redriven", must(orders.RedriveAll(s.ctx, "billing")), 2)
	})
}
