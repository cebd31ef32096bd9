package brock_test

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/testkit"
)

func TestBadSubscriptionConfigIsRefusedAndStoresNothing(t *testing.T) {
	t.Parallel()
	s := testkit.OpenStore(t, brock.Options{})
	testkit.WantError(t, testkit.ErrorOf(s.Subscribe(s.Ctx, brock.SubscriptionConfig{Topic: "orders"})), brock.ErrInvalid, "Name", "empty")
	testkit.WantError(t, testkit.ErrorOf(s.Subscribe(s.Ctx, brock.SubscriptionConfig{Topic: "orders", Name: "a/b"})), brock.ErrInvalid, "Name", "'/'")
	for _, c := range []struct {
		field string
		cfg   brock.SubscriptionConfig
	}{
		{"Mode", brock.SubscriptionConfig{Mode: 99}},
		{"Mode", brock.SubscriptionConfig{Mode: -1}},
		{"Start", brock.SubscriptionConfig{Start: 2}},
		{"Workers", brock.SubscriptionConfig{Workers: brock.Unlimited}},
		{"AckTimeout", brock.SubscriptionConfig{AckTimeout: -time.Second}},
		{"DrainTimeout", brock.SubscriptionConfig{DrainTimeout: -time.Second}},
		{"Retry.MaxAttempts", brock.SubscriptionConfig{Retry: brock.Retry{MaxAttempts: -2}}},
		{"Retry.Backoff", brock.SubscriptionConfig{Retry: brock.Retry{Backoff: brock.Unlimited}}},
		{"Retry.MaxBackoff", brock.SubscriptionConfig{Retry: brock.Retry{MaxBackoff: -2}}},
		{"Retry.MaxBackoff", brock.SubscriptionConfig{Retry: brock.Retry{Backoff: time.Hour, MaxBackoff: time.Second}}},
		{"DeadLetter.Topic", brock.SubscriptionConfig{DeadLetter: brock.DeadLetter{Topic: "a b"}}},
		{"own topic", brock.SubscriptionConfig{DeadLetter: brock.DeadLetter{Topic: "orders"}}},
		{"own topic", brock.SubscriptionConfig{DeadLetter: brock.DeadLetter{Topic: "persistent://public/default/orders"}}},
		{"DeadLetter.InitialSubscription", brock.SubscriptionConfig{DeadLetter: brock.DeadLetter{InitialSubscription: ".."}}},
		{"DeadLetter.Drop", brock.SubscriptionConfig{DeadLetter: brock.DeadLetter{Drop: true, Topic: "failed"}}},
	} {
		c.cfg.Topic, c.cfg.Name = "orders", "billing"
		testkit.WantError(t, testkit.ErrorOf(s.Subscribe(s.Ctx, c.cfg)), brock.ErrInvalid, c.field)
	}
	testkit.WantList(t, "topics", s.TopicNames())
}

func TestStartAppliesOnlyWhenTheSubscriptionIsCreated(t *testing.T) {
	testkit.InBubble(t, func(_ testkit.Bubble, s *testkit.Store) {
		subscribe := func(name string, start brock.Start) *brock.Subscription {
			return s.MustSubscribe(brock.SubscriptionConfig{Topic: "orders", Name: name, Start: start})
		}
		s.Publish("orders", "before")
		subscribe("late", brock.Latest)
		subscribe("early", brock.Earliest)
		s.Reopen()
		s.Publish("orders", "after")
		s.WantReady(subscribe("late", brock.Earliest), "after#1")
		s.WantReady(subscribe("early", brock.Latest), "before#1", "after#1")
	})
}

func TestSubscriptionsDoNotHoldEachOtherUp(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		stuck := s.MustSubscribe(testkit.BillingConfig(brock.Exclusive))
		r := s.StartRun(s.MustSubscribe(brock.SubscriptionConfig{Topic: "orders", Name: "audit"}), testkit.AlwaysAck)
		s.Publish("orders", "a")
		testkit.Check(t, stuck.Nack(s.Ctx, s.WantReady(stuck, "a#1")[0], testkit.ErrDeclined))
		s.Publish("orders", "b")
		testkit.WantList(t, "audit", r.Seen(), "a#1 at 0s", "b#1 at 0s")
		testkit.WantEqual(t, "billing's backlog", stuck.Stats().Backlog, 2)
	})
}

func TestAttachedConsumersMustAgreeOnTheConfig(t *testing.T) {
	t.Parallel()
	s := testkit.OpenStore(t, brock.Options{})
	s.MustSubscribe(testkit.BillingConfig(brock.Shared))
	before := s.OwnStats()
	for field, change := range map[string]func(*brock.SubscriptionConfig){
		"Mode":                           func(c *brock.SubscriptionConfig) { c.Mode = brock.Exclusive },
		"NonDurable":                     func(c *brock.SubscriptionConfig) { c.NonDurable = true },
		"AckTimeout":                     func(c *brock.SubscriptionConfig) { c.AckTimeout = time.Second },
		"Retry.MaxAttempts":              func(c *brock.SubscriptionConfig) { c.Retry.MaxAttempts = 9 },
		"Retry.Backoff":                  func(c *brock.SubscriptionConfig) { c.Retry.Backoff = time.Second },
		"Retry.MaxBackoff":               func(c *brock.SubscriptionConfig) { c.Retry.MaxBackoff = time.Hour },
		"DeadLetter.Topic":               func(c *brock.SubscriptionConfig) { c.DeadLetter.Topic = "failed" },
		"DeadLetter.InitialSubscription": func(c *brock.SubscriptionConfig) { c.DeadLetter.InitialSubscription = "ops" },
		"DeadLetter.Drop":                func(c *brock.SubscriptionConfig) { c.DeadLetter.Drop = true },
	} {
		cfg := testkit.BillingConfig(brock.Shared)
		change(&cfg)
		testkit.WantError(t, testkit.ErrorOf(s.Subscribe(s.Ctx, cfg)), brock.ErrInvalid, field, "billing")
	}
	testkit.WantEqual(t, "stats", s.OwnStats(), before)

	cfg := before.Topics[0].Subscriptions[0].Config // the same, with the defaults spelled out
	cfg.Start, cfg.Workers, cfg.DrainTimeout = brock.Latest, 7, time.Second
	testkit.WantEqual(t, "consumers", s.MustSubscribe(cfg).Stats().Consumers, 2)
}

func TestNextSubscribeReplacesTheConfigAndKeepsTheCursor(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		s.Publish("orders", "a", "b")
		sub := s.MustSubscribe(testkit.BillingConfig(brock.Exclusive))
		testkit.Check(t, sub.Ack(s.Ctx, testkit.Must(sub.Receive(s.Ctx))))
		testkit.Check(t, sub.Close())

		cfg := testkit.BillingConfig(brock.Shared)
		cfg.Retry.MaxAttempts = 9
		s.WantReady(s.MustSubscribe(cfg), "b#1")
		s.Reopen()
		stored := s.MustTopic("orders").Stats().Subscriptions[0].Config
		testkit.WantEqual(t, "Mode", stored.Mode, brock.Shared)
		testkit.WantEqual(t, "MaxAttempts", stored.Retry.MaxAttempts, 9)
	})
}

func TestExclusiveAllowsOneConsumer(t *testing.T) {
	t.Parallel()
	s := testkit.OpenStore(t, brock.Options{})
	cfg := testkit.BillingConfig(brock.Exclusive)
	first := s.MustSubscribe(cfg)
	testkit.WantError(t, testkit.ErrorOf(s.Subscribe(s.Ctx, cfg)), brock.ErrBusy, "billing")
	testkit.Check(t, first.Close())
	second := s.MustSubscribe(cfg)
	testkit.Check(t, first.Close())
	testkit.WantEqual(t, "consumers", second.Stats().Consumers, 1)
}

func TestExclusiveHandsOutNothingNewBeforeARetry(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		s.Publish("orders", "a", "b", "c")
		sub := s.MustSubscribe(testkit.BillingConfig(brock.Exclusive))
		ds := testkit.Must(sub.ReceiveBatch(s.Ctx, 2))
		testkit.Check(t, sub.Nack(s.Ctx, ds[1], brock.RetryAfter(testkit.ErrDeclined, 0)))
		testkit.Check(t, sub.Nack(s.Ctx, ds[0], testkit.ErrDeclined))
		s.WantReady(sub)

		s.Reopen()
		sub = s.MustSubscribe(testkit.BillingConfig(brock.Exclusive))
		s.WantReady(sub)
		time.Sleep(500 * time.Millisecond)
		s.WantReady(sub, "a#2", "b#2", "c#1")
	})
}

func TestSharedRetryBlocksNothing(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		s.Publish("orders", "a", "b")
		sub := s.MustSubscribe(testkit.BillingConfig(brock.Shared))
		testkit.Check(t, sub.Nack(s.Ctx, testkit.Must(sub.Receive(s.Ctx)), testkit.ErrDeclined))
		s.WantReady(sub, "b#1")
		time.Sleep(500 * time.Millisecond)
		s.WantReady(sub, "a#2")
	})
}

func TestSharedMessageIsWithOneConsumerUntilThatCloses(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		s.Publish("orders", "a")
		first, second := s.MustSubscribe(testkit.BillingConfig(brock.Shared)), s.MustSubscribe(testkit.BillingConfig(brock.Shared))
		s.WantReady(first, "a#1")
		r := s.StartRun(second, testkit.AlwaysAck)
		time.Sleep(time.Second)
		testkit.Check(t, first.Close())
		testkit.WantList(t, "second consumer", r.Seen(), "a#1 at 1s")
	})
}

func TestOneBatchWakesEveryBlockedReceiver(t *testing.T) {
	testkit.InEveryMode(t, func(t testkit.Bubble, s *testkit.Store, cfg brock.SubscriptionConfig) {
		sub := s.MustSubscribe(cfg)
		var receivers []<-chan error
		for range 4 {
			receivers = append(receivers, testkit.InBackground(func() error { return testkit.ErrorOf(sub.Receive(s.Ctx)) }))
		}
		start := time.Now()
		s.Publish("orders", "a", "b", "c", "d")
		for _, done := range receivers {
			testkit.Check(t, <-done)
		}
		testkit.WantEqual(t, "wait", time.Since(start), 0)
		testkit.WantEqual(t, "in flight", sub.Stats().InFlight, 4)
	})
}

func TestReceiveBatchWaitsOnlyForTheFirst(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		s.Publish("orders", "a", "b", "c")
		sub, start := s.MustSubscribe(testkit.BillingConfig(brock.Shared)), time.Now()
		testkit.WantError(t, testkit.ErrorOf(sub.ReceiveBatch(s.Ctx, 0)), brock.ErrInvalid, "limit")
		testkit.WantEqual(t, "full batch", len(testkit.Must(sub.ReceiveBatch(s.Ctx, 2))), 2)
		testkit.WantEqual(t, "short batch", len(testkit.Must(sub.ReceiveBatch(s.Ctx, 2))), 1)
		testkit.WantEqual(t, "wait", time.Since(start), 0)
	})
}

func TestClosedConsumerIsErrClosed(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		s.Publish("orders", "a")
		sub := s.MustSubscribe(testkit.BillingConfig(brock.Shared))
		d := testkit.Must(sub.Receive(s.Ctx))
		blocked := testkit.InBackground(func() error { return testkit.ErrorOf(sub.Receive(s.Ctx)) })
		testkit.Check(t, sub.Close())
		for _, err := range []error{<-blocked, sub.Ack(s.Ctx, d), sub.Nack(s.Ctx, d, testkit.ErrDeclined), sub.Run(s.Ctx, testkit.AlwaysAck)} {
			testkit.WantError(t, err, brock.ErrClosed, "billing")
		}
		s.WantReady(s.MustSubscribe(testkit.BillingConfig(brock.Shared)), "a#1")
	})
}

func TestNonDurableEndsWithItsLastConsumer(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		s.Publish("orders", "a", "b")
		cfg := testkit.BillingConfig(brock.Shared)
		cfg.NonDurable = true
		first, second := s.MustSubscribe(cfg), s.MustSubscribe(cfg)
		testkit.Check(t, first.Ack(s.Ctx, testkit.Must(first.Receive(s.Ctx))))
		testkit.Check(t, first.Close())
		s.WantReady(second, "b#1")
		testkit.Check(t, second.Close())
		testkit.WantList(t, "subscriptions", s.MustTopic("orders").Stats().Subscriptions)

		s.WantReady(s.MustSubscribe(cfg), "a#1", "b#1")
		s.Reopen()
		testkit.WantList(t, "stored subscriptions", s.MustTopic("orders").Stats().Subscriptions)
		testkit.WantList(t, "stored topics", s.TopicNames(), "public/default/orders")
	})
}

func TestNonDurableCannotTakeADurableName(t *testing.T) {
	t.Parallel()
	s := testkit.OpenStore(t, brock.Options{})
	cfg := testkit.BillingConfig(brock.Exclusive)
	testkit.Check(t, s.MustSubscribe(cfg).Close())
	cfg.NonDurable = true
	testkit.WantError(t, testkit.ErrorOf(s.Subscribe(s.Ctx, cfg)), brock.ErrInvalid, "NonDurable", "billing")
}

func TestAckHolesSurviveARestart(t *testing.T) {
	testkit.InEveryMode(t, func(t testkit.Bubble, s *testkit.Store, cfg brock.SubscriptionConfig) {
		s.Publish("orders", "a", "b", "c", "d", "e")
		sub := s.MustSubscribe(cfg)
		ds := testkit.Must(sub.ReceiveBatch(s.Ctx, 5))
		testkit.Check(t, sub.Ack(s.Ctx, ds[4], ds[1], ds[1]))
		testkit.Check(t, sub.Ack(s.Ctx, ds[2], ds[4]))
		testkit.WantEqual(t, "backlog", sub.Stats().Backlog, 2)
		s.Reopen()
		s.WantReady(s.MustSubscribe(cfg), "a#1", "d#1")
	})
}

func TestSubscriptionReadsNoFurtherAt100000InFlight(t *testing.T) {
	testkit.SkipIfShort(t, "holds 100,000 deliveries")
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		sub := s.MustSubscribe(testkit.BillingConfig(brock.Shared))
		testkit.Must(s.MustTopic("orders").Publish(s.Ctx, make([]brock.Message, 100_000)...))
		s.Publish("orders", "next", "later")
		ds := testkit.Must(sub.ReceiveBatch(s.Ctx, 200_000))
		testkit.WantEqual(t, "batch", len(ds), 100_000)

		s.WantReady(sub)
		testkit.Check(t, sub.Nack(s.Ctx, ds[0], testkit.ErrDeclined))
		s.WantReady(sub, "next#1")
		testkit.Check(t, sub.Ack(s.Ctx, ds[1]))
		s.WantReady(sub, "later#1")
	})
}

func TestForeignDeliveryIsRefusedAndNoneIsAcked(t *testing.T) {
	t.Parallel()
	s := testkit.OpenStore(t, brock.Options{})
	sub := s.MustSubscribe(testkit.BillingConfig(brock.Shared))
	other := s.MustSubscribe(brock.SubscriptionConfig{Topic: "orders", Name: "audit"})
	s.Publish("orders", "a")
	own := testkit.Must(sub.Receive(s.Ctx))
	for _, d := range []*brock.Delivery{nil, {Record: own.Record, Attempt: 1}, testkit.Must(other.Receive(s.Ctx))} {
		testkit.WantError(t, sub.Ack(s.Ctx, own, d), brock.ErrInvalid, "billing")
		testkit.WantError(t, sub.Nack(s.Ctx, d, testkit.ErrDeclined), brock.ErrInvalid, "billing")
	}
	testkit.WantEqual(t, "backlog", sub.Stats().Backlog, 1)
}

func TestAckTimeoutStartsAtReceiveAndFailsTheAttempt(t *testing.T) {
	testkit.InEveryMode(t, func(t testkit.Bubble, s *testkit.Store, cfg brock.SubscriptionConfig) {
		sub := s.MustSubscribe(cfg)
		s.Publish("orders", "a")
		time.Sleep(5 * time.Minute)
		s.WantReady(sub, "a#1")
		start := time.Now()
		testkit.WantEqual(t, "redelivery", testkit.AttemptLabel(testkit.Must(sub.Receive(s.Ctx))), "a#2")
		testkit.WantEqual(t, "timeout and backoff", time.Since(start), time.Minute+500*time.Millisecond)
	})
}

func TestUnlimitedAckTimeoutNeverRedelivers(t *testing.T) {
	testkit.InBubble(t, func(_ testkit.Bubble, s *testkit.Store) {
		cfg := testkit.BillingConfig(brock.Shared)
		cfg.AckTimeout = brock.Unlimited
		sub := s.MustSubscribe(cfg)
		s.Publish("orders", "a")
		s.WantReady(sub, "a#1")
		time.Sleep(time.Hour)
		s.WantReady(sub)
	})
}

func TestLateAckCounts(t *testing.T) {
	testkit.InEveryMode(t, func(t testkit.Bubble, s *testkit.Store, cfg brock.SubscriptionConfig) {
		sub := s.MustSubscribe(cfg)
		for _, held := range []time.Duration{time.Minute + time.Millisecond, 2 * time.Minute} { // before and after the retry is due
			s.Publish("orders", "a")
			d := s.WantReady(sub, "a#1")[0]
			time.Sleep(held)
			testkit.Check(t, sub.Ack(s.Ctx, d))
			time.Sleep(time.Second)
			s.WantReady(sub)
			testkit.WantEqual(t, "backlog", sub.Stats().Backlog, 0)
		}
	})
}

func TestStaleNackIsIgnored(t *testing.T) {
	testkit.InEveryMode(t, func(t testkit.Bubble, s *testkit.Store, cfg brock.SubscriptionConfig) {
		sub, fatal := s.MustSubscribe(cfg), brock.Permanent(testkit.ErrDeclined)
		s.Publish("orders", "a")
		timedOut := testkit.Must(sub.Receive(s.Ctx))
		nacked := testkit.Must(sub.Receive(s.Ctx))
		testkit.Check(t, sub.Nack(s.Ctx, timedOut, fatal))
		testkit.Check(t, sub.Nack(s.Ctx, nacked, nil))
		testkit.Check(t, sub.Nack(s.Ctx, nacked, fatal))
		acked := testkit.Must(sub.Receive(s.Ctx))
		testkit.WantEqual(t, "attempt", acked.Attempt, 3)
		testkit.Check(t, sub.Ack(s.Ctx, acked))
		testkit.Check(t, sub.Nack(s.Ctx, acked, fatal))
		s.WantReady(sub)
		s.WantLetters("billing")
	})
}

func TestAttemptCountsAndRetryTimesSurviveRestarts(t *testing.T) {
	testkit.InEveryMode(t, func(t testkit.Bubble, s *testkit.Store, cfg brock.SubscriptionConfig) {
		s.Publish("orders", "a")
		start := time.Now()
		var got []string
		for range 4 {
			sub := s.MustSubscribe(cfg)
			d := testkit.Must(sub.Receive(s.Ctx))
			got = append(got, fmt.Sprint(testkit.AttemptLabel(d), " at ", time.Since(start)))
			testkit.Check(t, sub.Nack(s.Ctx, d, testkit.ErrDeclined))
			s.Reopen()
		}
		testkit.WantList(t, "deliveries", got, "a#1 at 0s", "a#2 at 500ms", "a#3 at 1.5s", "a#4 at 3.5s")
		s.WantLetters("billing", "a")
	})
}

func TestSeekClearsHolesAndAttempts(t *testing.T) {
	testkit.InEveryMode(t, func(t testkit.Bubble, s *testkit.Store, cfg brock.SubscriptionConfig) {
		s.Publish("orders", "a", "b", "c", "d")
		sub := s.MustSubscribe(cfg)
		ds := testkit.Must(sub.ReceiveBatch(s.Ctx, 4))
		testkit.Check(t, sub.Ack(s.Ctx, ds[2]))
		testkit.Check(t, sub.Nack(s.Ctx, ds[1], brock.RetryAfter(testkit.ErrDeclined, time.Hour)))
		testkit.Check(t, sub.Close())

		testkit.Check(t, s.MustTopic("orders").Seek(s.Ctx, "billing", brock.Position{Seq: 2}))
		s.Reopen()
		s.WantReady(s.MustSubscribe(cfg), "b#1", "c#1", "d#1")
	})
}

func TestSeekGoesToATimeOrPastTheEnd(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		cfg := testkit.BillingConfig(brock.Exclusive)
		testkit.Check(t, s.MustSubscribe(cfg).Close())
		s.Publish("orders", "a")
		time.Sleep(time.Second)
		s.Publish("orders", "b")

		testkit.Check(t, s.MustTopic("orders").Seek(s.Ctx, "billing", brock.Position{Time: time.Now()}))
		sub := s.MustSubscribe(cfg)
		s.WantReady(sub, "b#1")
		testkit.Check(t, sub.Close())

		testkit.Check(t, s.MustTopic("orders").Seek(s.Ctx, "billing", brock.Position{Seq: 99}))
		s.Publish("orders", "c")
		s.WantReady(s.MustSubscribe(cfg), "c#1")
	})
}

func TestSeekMovesOnlyTheNamedPartitions(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		topic := s.Partitioned("orders", 2)
		ids := s.Publish("orders", "a", "b")
		sub := s.MustSubscribe(testkit.BillingConfig(brock.Shared))
		testkit.Check(t, sub.Ack(s.Ctx, testkit.Must(sub.ReceiveBatch(s.Ctx, 2))...))
		testkit.Check(t, sub.Close())
		testkit.Check(t, topic.Seek(s.Ctx, "billing", brock.Position{Partitions: []int{ids[1].Partition}}))
		s.WantReady(s.MustSubscribe(testkit.BillingConfig(brock.Shared)), "b#1")
	})
}

func TestSeekAndDeleteNeedADetachedSubscription(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		s.Publish("orders", "a")
		topic, sub := s.MustTopic("orders"), s.MustSubscribe(testkit.BillingConfig(brock.Shared))
		testkit.Check(t, sub.Ack(s.Ctx, testkit.Must(sub.Receive(s.Ctx))))
		for name, sentinel := range map[string]error{"billing": brock.ErrBusy, "nobody": brock.ErrNotFound, "a b": brock.ErrInvalid} {
			testkit.WantError(t, topic.Seek(s.Ctx, name, brock.Position{}), sentinel, name)
			testkit.WantError(t, topic.DeleteSubscription(s.Ctx, name), sentinel, name)
		}
		s.WantReady(sub)

		testkit.Check(t, sub.Close())
		testkit.Check(t, topic.DeleteSubscription(s.Ctx, "billing"))
		s.Reopen()
		s.WantReady(s.MustSubscribe(testkit.BillingConfig(brock.Shared)), "a#1")
	})
}

func TestReportedConfigIsAcceptedBySubscribe(t *testing.T) {
	t.Parallel()
	s := testkit.OpenStore(t, brock.Options{})
	cfg := testkit.BillingConfig(brock.Shared)
	cfg.Retry.MaxBackoff = 100 * time.Millisecond
	s.MustSubscribe(s.MustSubscribe(cfg).Stats().Config)
}

func TestPermanentCountsAnywhereInAJoinedError(t *testing.T) {
	t.Parallel()
	err := errors.Join(brock.RetryAfter(errors.New("busy"), time.Second), brock.Permanent(testkit.ErrDeclined))
	_, again := brock.Retry{}.Next(1, err)
	testkit.WantEqual(t, "again", again, false)
}

func TestHeldDeliveriesDoNotPinTheBacklog(t *testing.T) {
	testkit.SkipIfShort(t, "passes 100 MB through a topic")
	s := testkit.OpenStore(t, brock.Options{NoSync: true})
	sub := s.MustSubscribe(testkit.BillingConfig(brock.Shared))
	batch := slices.Repeat([]brock.Message{{Payload: make([]byte, 256)}}, 1000)
	var held []*brock.Delivery
	for range 400 {
		testkit.Must(s.MustTopic("orders").Publish(s.Ctx, batch...))
		ds := testkit.Must(sub.ReceiveBatch(s.Ctx, 1000))
		testkit.Check(t, sub.Ack(s.Ctx, ds...))
		held = append(held, ds[0])
	}
	heap := func() int64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int64(m.HeapAlloc)
	}
	testkit.Check(t, s.Close())
	with := heap()
	clear(held[1:])
	if pinned := with - heap(); pinned > 5<<20 {
		t.Errorf("%d acked deliveries of 256 bytes pin %d MB", len(held), pinned>>20)
	}
	runtime.KeepAlive(held)
}
