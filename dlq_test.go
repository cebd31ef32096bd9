package brock_test

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/testkit"
)

// failOrders publishes to "orders" and has "billing" dead-letter it all.
func failOrders(s *testkit.Store, cfg brock.SubscriptionConfig, payloads ...string) *brock.Subscription {
	s.TB.Helper()
	sub := s.MustSubscribe(cfg)
	s.Publish("orders", payloads...)
	s.RejectReady(sub)
	return sub
}

func TestDeadLetterIsOneCopyWithItsOriginAndCause(t *testing.T) {
	testkit.InEveryMode(t, func(t testkit.Bubble, s *testkit.Store, cfg brock.SubscriptionConfig) {
		m := brock.Message{
			Key: "hello", Payload: []byte("a"), ContentType: "text/plain",
			Properties: map[string]string{"trace": "t1"}, EventTime: time.Unix(-5, 7).UTC(),
		}
		id := testkit.Must(s.Partitioned("orders", 3).Publish(s.Ctx, m))[0]
		s.RejectReady(s.MustSubscribe(cfg))
		s.Reopen()
		s.WantReady(s.MustSubscribe(cfg))

		copies := s.RecordsOf(testkit.BillingDLQ)
		testkit.WantEqual(t, "copies", len(copies), 1)
		testkit.WantEqual(t, "letter", s.WantLetters("billing", "a")[0], brock.DeadRecord{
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
		testkit.WantEqual(t, "copy", copies[0].Message, m)
	})
}

func TestCauseIsCutAt4KiBAndNoSizeLimitRefusesALetter(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		s.Publish("orders", "ascii", "multibyte")
		s.Opts.MaxMessageBytes = 1
		s.Reopen()
		sub := s.MustSubscribe(testkit.BillingConfig(brock.Exclusive))
		for _, char := range []string{"x", "語"} {
			testkit.Check(t, sub.Nack(s.Ctx, testkit.Must(sub.Receive(s.Ctx)), brock.Permanent(errors.New(strings.Repeat(char, 5000)))))
		}
		letters := s.WantLetters("billing", "ascii", "multibyte")
		testkit.WantEqual(t, "cause", letters[0].Cause, strings.Repeat("x", 4096))
		testkit.WantEqual(t, "cause", letters[1].Cause, strings.Repeat("語", 4096/3))

		testkit.Must(s.MustTopic("orders").RedriveAll(s.Ctx, "billing"))
		s.WantReady(sub, "ascii#1", "multibyte#1")
	})
}

func TestDeadLetterTopicIsInTheSourcesNamespace(t *testing.T) {
	t.Parallel()
	s := testkit.OpenStore(t, brock.Options{})
	for given, want := range map[string]string{
		"":               "acme/shop/orders-billing-DLQ",
		"failed":         "acme/shop/failed",
		"ops/all/failed": "ops/all/failed",
	} {
		sub := s.MustSubscribe(brock.SubscriptionConfig{Topic: "acme/shop/orders", Name: "billing", DeadLetter: brock.DeadLetter{Topic: given}})
		testkit.WantEqual(t, "target", sub.Stats().Config.DeadLetter.Topic, want)
		testkit.Check(t, testkit.ErrorOf(s.LookupTopic(s.Ctx, want)))
		testkit.Check(t, sub.Close())
	}
}

func TestLongDeadLetterNamesAreShortenedAndStayDistinct(t *testing.T) {
	t.Parallel()
	s := testkit.OpenStore(t, brock.Options{})
	long := strings.Repeat("x", 248)
	targets := map[string]bool{}
	for _, name := range []string{long + "a", long + "b"} {
		target := s.MustSubscribe(brock.SubscriptionConfig{Topic: long, Name: name}).Stats().Config.DeadLetter.Topic
		testkit.Check(t, testkit.ErrorOf(s.LookupTopic(s.Ctx, target))) // which refuses a name that is too long
		targets[target] = true
	}
	testkit.WantEqual(t, "distinct targets", len(targets), 2)
}

func TestDropCountsAndKeepsNothing(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		cfg := testkit.BillingConfig(brock.Shared)
		cfg.DeadLetter.Drop = true
		failOrders(s, cfg, "a", "b")
		s.Reopen()
		sub := s.MustSubscribe(cfg)
		s.WantReady(sub)
		testkit.WantEqual(t, "dead-lettered", sub.Stats().DeadLettered, 2)
		testkit.WantList(t, "topics", s.TopicNames(), "public/default/orders")
	})
}

func TestInitialSubscriptionExistsFromSubscribeOn(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		cfg := testkit.BillingConfig(brock.Shared)
		cfg.DeadLetter.InitialSubscription = "ops"
		s.MustSubscribe(cfg)
		s.Reopen()
		testkit.WantEqual(t, "subscription", s.MustTopic(testkit.BillingDLQ).Stats().Subscriptions[0].Name, "ops")

		failOrders(s, cfg, "a")
		s.WantReady(s.MustSubscribe(brock.SubscriptionConfig{Topic: testkit.BillingDLQ, Name: "ops", Start: brock.Latest}), "a#1")
	})
}

func TestDeadLetterConsumersRetryWithoutLimitWhoeverCameFirst(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		early := s.MustSubscribe(brock.SubscriptionConfig{Topic: testkit.BillingDLQ, Name: "early"})
		failOrders(s, testkit.BillingConfig(brock.Shared), "a")
		late := s.MustSubscribe(brock.SubscriptionConfig{Topic: testkit.BillingDLQ, Name: "late", Start: brock.Earliest})
		for _, sub := range []*brock.Subscription{early, late} {
			for attempt := 1; attempt <= 6; attempt++ {
				d := testkit.Must(sub.Receive(s.Ctx))
				testkit.WantEqual(t, "attempt", d.Attempt, attempt)
				testkit.Check(t, sub.Nack(s.Ctx, d, testkit.ErrDeclined))
				if sub.Stats().DeadLettered > 0 {
					t.Fatalf("%s gave up after attempt %d", sub.Stats().Name, attempt)
				}
			}
		}
	})
}

func TestDeletedDeadLetterTopicComesBackWhenNeeded(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		sub := failOrders(s, testkit.BillingConfig(brock.Shared), "a")
		testkit.Check(t, s.DeleteTopic(s.Ctx, testkit.BillingDLQ))
		s.Publish("orders", "b")
		s.RejectReady(sub)
		s.WantLetters("billing", "b")
	})
}

func TestRedriveReachesOnlyTheSubscriptionThatFailed(t *testing.T) {
	testkit.InEveryMode(t, func(t testkit.Bubble, s *testkit.Store, cfg brock.SubscriptionConfig) {
		cfg.DeadLetter.Topic = "failed"
		audit := s.MustSubscribe(brock.SubscriptionConfig{Topic: "orders", Name: "audit", DeadLetter: cfg.DeadLetter})
		billing := failOrders(s, cfg, "a", "b")
		s.RejectReady(audit)
		own, foreign := s.WantLetters("billing", "a", "b"), s.WantLetters("audit", "a", "b")

		topic := s.MustTopic("orders")
		testkit.WantEqual(t, "moved with no IDs", testkit.Must(topic.Redrive(s.Ctx, "billing")), 0)
		testkit.WantEqual(t, "moved", testkit.Must(topic.Redrive(s.Ctx, "billing", own[1].ID, own[1].ID, foreign[0].ID, brock.ID{Partition: -1})), 1)
		testkit.WantEqual(t, "moved again", testkit.Must(topic.Redrive(s.Ctx, "billing", own[1].ID)), 0)
		s.WantReady(billing, "b#1")
		s.WantReady(audit)
		s.WantLetters("billing", "a")
		s.WantLetters("audit", "a", "b")
		testkit.WantList(t, "source heads", topic.Stats().Heads, 2)
	})
}

func TestRedrivenMessageArrivesAsItFirstDid(t *testing.T) {
	testkit.InEveryMode(t, func(t testkit.Bubble, s *testkit.Store, cfg brock.SubscriptionConfig) {
		cfg.Retry.MaxAttempts = 2
		m := brock.Message{Key: "hello", Payload: []byte("a"), Properties: map[string]string{"brock.dlq.cause": "the publisher's own"}}
		testkit.Must(s.Partitioned("orders", 3).Publish(s.Ctx, m))
		original := s.RecordsOf("orders")[0]

		for range 2 { // it may fail, and be redriven, again
			sub := s.MustSubscribe(cfg)
			for attempt := 1; attempt <= 2; attempt++ {
				d := testkit.Must(sub.Receive(s.Ctx))
				testkit.WantEqual(t, "record", d.Record, original)
				testkit.WantEqual(t, "attempt", d.Attempt, attempt)
				testkit.Check(t, sub.Nack(s.Ctx, d, testkit.ErrDeclined))
			}
			testkit.WantEqual(t, "origin", s.WantLetters("billing", "a")[0].OriginID, original.ID)
			testkit.WantEqual(t, "moved", testkit.Must(s.MustTopic("orders").RedriveAll(s.Ctx, "billing")), 1)
			s.Reopen()
			s.WantLetters("billing")
		}
	})
}

func TestRedriveWakesAnIdleRun(t *testing.T) {
	testkit.InEveryMode(t, func(t testkit.Bubble, s *testkit.Store, cfg brock.SubscriptionConfig) {
		r := s.StartRun(failOrders(s, cfg, "a"), testkit.AlwaysAck)
		testkit.Must(s.MustTopic("orders").RedriveAll(s.Ctx, "billing"))
		testkit.WantList(t, "calls", r.Seen(), "a#1 at 0s")
		s.Reopen()
		s.WantReady(s.MustSubscribe(cfg))
	})
}

func TestConcurrentRedrivesMoveEachLetterOnce(t *testing.T) {
	testkit.SkipIfShort(t, "redrives more than one commit holds")
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		big := strings.Repeat("x", 600<<10) // too much for one commit
		sub := failOrders(s, testkit.BillingConfig(brock.Shared), big, big, big, big, big)
		topic, moved := s.MustTopic("orders"), make(chan int)
		for range 3 {
			go func() { moved <- testkit.Must(topic.RedriveAll(s.Ctx, "billing")) }()
		}
		testkit.WantEqual(t, "moved", <-moved+<-moved+<-moved, 5)
		testkit.WantEqual(t, "delivered", len(s.TakeReady(sub, 100)), 5)
	})
}

func TestDiscardUnlistsWithoutDelivering(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		cfg := testkit.BillingConfig(brock.Shared)
		cfg.DeadLetter.InitialSubscription = "ops"
		failOrders(s, cfg, "a", "b")
		id := s.WantLetters("billing", "a", "b")[0].ID
		testkit.WantEqual(t, "discarded", testkit.Must(s.MustTopic("orders").Discard(s.Ctx, "billing", id, id, brock.ID{Seq: 99})), 1)

		s.Reopen()
		s.WantLetters("billing", "b")
		testkit.WantEqual(t, "redriven", testkit.Must(s.MustTopic("orders").Redrive(s.Ctx, "billing", id)), 0)
		s.WantReady(s.MustSubscribe(cfg))
		s.WantReady(s.MustSubscribe(brock.SubscriptionConfig{Topic: testkit.BillingDLQ, Name: "ops"}), "a#1", "b#1")
	})
}

func TestLetterLeavesTheListOnceEveryDurableSubscriptionAcksIt(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		failOrders(s, testkit.BillingConfig(brock.Shared), "a", "b")
		watch := func(name string, nonDurable bool) *brock.Subscription {
			return s.MustSubscribe(brock.SubscriptionConfig{Topic: testkit.BillingDLQ, Name: name, Start: brock.Earliest, NonDurable: nonDurable})
		}
		ackFirst := func(sub *brock.Subscription) { testkit.Check(t, sub.Ack(s.Ctx, testkit.Must(sub.Receive(s.Ctx)))) }

		ackFirst(watch("viewer", true))
		s.WantLetters("billing", "a", "b")
		watch("idle-viewer", true)
		ops, archive := watch("ops", false), watch("archive", false)
		ackFirst(ops)
		s.WantLetters("billing", "a", "b")
		ackFirst(archive)
		s.WantLetters("billing", "b")
		s.Reopen()
		s.WantLetters("billing", "b")
	})
}

func TestLettersOutliveSubscriptionsThatNeverHandledThem(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		testkit.Check(t, failOrders(s, testkit.BillingConfig(brock.Shared), "a").Close())
		testkit.Check(t, s.MustSubscribe(brock.SubscriptionConfig{Topic: testkit.BillingDLQ, Name: "ops", Start: brock.Latest}).Close())
		s.WantLetters("billing", "a")
		testkit.Check(t, s.MustTopic(testkit.BillingDLQ).DeleteSubscription(s.Ctx, "ops"))
		testkit.Check(t, s.MustTopic("orders").DeleteSubscription(s.Ctx, "billing"))
		s.WantLetters("billing", "a")
	})
}

func TestLetterCallsNeedAKnownSubscription(t *testing.T) {
	t.Parallel()
	s := testkit.OpenStore(t, brock.Options{})
	topic := s.MustTopic("orders")
	for name, sentinel := range map[string]error{"nobody": brock.ErrNotFound, "a b": brock.ErrInvalid} {
		testkit.WantError(t, testkit.LastError(topic.DeadLetters(s.Ctx, name)), sentinel, name)
		testkit.WantError(t, testkit.ErrorOf(topic.Redrive(s.Ctx, name, brock.ID{Seq: 1})), sentinel, name)
		testkit.WantError(t, testkit.ErrorOf(topic.RedriveAll(s.Ctx, name)), sentinel, name)
		testkit.WantError(t, testkit.ErrorOf(topic.Discard(s.Ctx, name, brock.ID{Seq: 1})), sentinel, name)
	}
}

func TestNonDurableDeadLettersAreKeptButNotRedriven(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		cfg := testkit.BillingConfig(brock.Shared)
		cfg.NonDurable = true
		failOrders(s, cfg, "a")
		testkit.WantError(t, testkit.ErrorOf(s.MustTopic("orders").RedriveAll(s.Ctx, "billing")), brock.ErrInvalid, "NonDurable")
		s.Reopen()
		s.WantLetters("billing", "a")
	})
}

func TestSeekClearsAttemptsOfRedrivenMessages(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		cfg := testkit.BillingConfig(brock.Exclusive)
		sub := failOrders(s, cfg, "a")
		testkit.Must(s.MustTopic("orders").RedriveAll(s.Ctx, "billing"))
		testkit.Check(t, sub.Nack(s.Ctx, testkit.Must(sub.Receive(s.Ctx)), brock.RetryAfter(testkit.ErrDeclined, time.Hour)))
		testkit.Check(t, sub.Close())
		testkit.Check(t, s.MustTopic("orders").Seek(s.Ctx, "billing", brock.Position{Seq: 2}))
		s.Publish("orders", "b")
		var got []string
		for _, d := range s.TakeReady(s.MustSubscribe(cfg), 10) {
			got = append(got, testkit.AttemptLabel(d))
		}
		if !slices.Contains(got, "b#1") {
			t.Errorf("after Seek to b, got %q", got)
		}
	})
}

func TestExclusiveRedrivenRetryBlocksItsPartitionAfterReattach(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		topic, cfg := s.Partitioned("orders", 3), testkit.BillingConfig(brock.Exclusive)
		sub := s.MustSubscribe(cfg)
		testkit.Must(topic.Publish(s.Ctx, brock.Message{Key: "hello", Payload: []byte("a")}))
		s.RejectReady(sub)
		testkit.Must(topic.RedriveAll(s.Ctx, "billing"))
		testkit.Check(t, sub.Nack(s.Ctx, testkit.Must(sub.Receive(s.Ctx)), brock.RetryAfter(testkit.ErrDeclined, time.Hour)))
		testkit.Must(topic.Publish(s.Ctx, brock.Message{Key: "hello", Payload: []byte("b")}))
		s.WantReady(sub)
		s.Reopen()
		s.WantReady(s.MustSubscribe(cfg))
	})
}

func TestAnIDInTwoDeadLetterTopicsIsRefused(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		cfg, orders := testkit.BillingConfig(brock.Shared), s.MustTopic("orders")
		testkit.Check(t, failOrders(s, cfg, "old").Close())
		cfg.DeadLetter.Topic = "failed"
		failOrders(s, cfg, "new")
		id := s.WantLetters("billing", "old", "new")[0].ID
		testkit.WantError(t, testkit.ErrorOf(orders.Discard(s.Ctx, "billing", id)), brock.ErrInvalid, "orders-billing-DLQ", "failed")
		testkit.WantError(t, testkit.ErrorOf(orders.Redrive(s.Ctx, "billing", id)), brock.ErrInvalid, "orders-billing-DLQ", "failed")
		testkit.WantEqual(t, "redriven", testkit.Must(orders.RedriveAll(s.Ctx, "billing")), 2)
	})
}

func listsOf(s *testkit.Store) (described []string) {
	for _, l := range s.DeadLetterLists() {
		described = append(described, fmt.Sprintf("%d of %s/%s on %s, %v", l.Count, l.OriginTopic, l.Subscription, l.Topic, l.Redrivable))
	}
	return described
}

func payloadsAfter(s *testkit.Store, list *brock.DeadLetterList, after brock.ID) (payloads []string) {
	for _, d := range testkit.Collect(s.TB, list.Read(s.Ctx, after)) {
		payloads = append(payloads, string(d.Payload))
	}
	return payloads
}

func TestListsReachTheLettersOfDeletedTopics(t *testing.T) {
	testkit.ByHand(t, func(t testkit.Bubble, s *testkit.Store) {
		fail := func(topic, payload string) {
			sub := s.MustSubscribe(brock.SubscriptionConfig{Topic: topic, Name: "s", DeadLetter: brock.DeadLetter{Topic: "dead"}})
			s.Publish(topic, payload)
			s.RejectReady(sub)
			testkit.Check(t, sub.Close())
		}
		for i, topic := range []string{"a", "b", "a", "c", "b"} {
			fail(topic, fmt.Sprint(topic, i+1))
		}
		stale := s.DeadLetterLists()[0]
		testkit.Check(t, s.DeleteTopic(s.Ctx, "a"))
		testkit.Check(t, s.DeleteTopic(s.Ctx, "b"))
		fail("a", "a6")
		testkit.WantError(t, testkit.ErrorOf(stale.Redrive(s.Ctx, brock.ID{Seq: 1})), brock.ErrNotFound, "has been deleted")
		testkit.Check(t, s.MustTopic("c").DeleteSubscription(s.Ctx, "s"))
		s.Reopen()
		const dead = " on public/default/dead, "
		testkit.WantList(t, "lists", listsOf(s), "4 of /s"+dead+"false", "1 of public/default/a/s"+dead+"true", "1 of public/default/c/s"+dead+"false")

		testkit.WantError(t, testkit.ErrorOf(new(brock.DeadLetterList).Discard(s.Ctx)), brock.ErrInvalid)
		orphans := s.DeadLetterLists()[0]
		testkit.WantList(t, "all", payloadsAfter(s, orphans, brock.ID{}), "a1", "b2", "a3", "b5")
		testkit.WantList(t, "the rest", payloadsAfter(s, orphans, brock.ID{Seq: 2}), "a3", "b5")
		testkit.WantList(t, "past the last", payloadsAfter(s, orphans, brock.ID{Seq: math.MaxUint64}))
		testkit.WantEqual(t, "discarded", testkit.Must(orphans.Discard(s.Ctx, brock.ID{Seq: 2}, brock.ID{Seq: 3}, brock.ID{Seq: 4})), 2)
		testkit.WantList(t, "left", payloadsAfter(s, orphans, brock.ID{}), "a1", "b5")
		testkit.WantList(t, "another's", payloadsAfter(s, s.DeadLetterLists()[2], brock.ID{}), "c4")
	})
}

func TestAListTellsApartTheIDsOfTwoDeadLetterTopics(t *testing.T) {
	testkit.ByHand(t, func(t testkit.Bubble, s *testkit.Store) {
		cfg := testkit.BillingConfig(brock.Shared)
		for _, target := range []string{"old", "new"} {
			cfg.DeadLetter.Topic = target
			sub := s.MustSubscribe(cfg)
			s.Publish("orders", target)
			s.RejectReady(sub)
			testkit.Check(t, sub.Close())
		}
		testkit.WantEqual(t, "redriven", testkit.Must(s.DeadLetterLists()[1].Redrive(s.Ctx, brock.ID{Seq: 1})), 1)
		s.WantReady(s.MustSubscribe(cfg), "old#1")
	})
}
