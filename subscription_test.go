package brock_test

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/brock/brock"
)

func TestBadSubscriptionConfigIsRefusedAndStoresNothing(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{})
	wantError(t, errorOf(s.Subscribe(s.ctx, brock.SubscriptionConfig{Topic: "orders"})), brock.ErrInvalid, "Name", "empty")
	wantError(t, errorOf(s.Subscribe(s.ctx, brock.SubscriptionConfig{Topic: "orders", Name: "a/b"})), brock.ErrInvalid, "Name", "'/'")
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
		wantError(t, errorOf(s.Subscribe(s.ctx, c.cfg)), brock.ErrInvalid, c.field)
	}
	wantList(t, "topics", s.topicNames())
}

func TestStartAppliesOnlyWhenTheSubscriptionIsCreated(t *testing.T) {
	inBubble(t, func(_ bubble, s *store) {
		subscribe := func(name string, start brock.Start) *brock.Subscription {
			return s.subscribe(brock.SubscriptionConfig{Topic: "orders", Name: name, Start: start})
		}
		s.publish("orders", "before")
		subscribe("late", brock.Latest)
		subscribe("early", brock.Earliest)
		s.reopen()
		s.publish("orders", "after")
		s.wantReady(subscribe("late", brock.Earliest), "after#1")
		s.wantReady(subscribe("early", brock.Latest), "before#1", "after#1")
	})
}

func TestSubscriptionsDoNotHoldEachOtherUp(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		stuck := s.subscribe(billingConfig(brock.Exclusive))
		r := s.startRun(s.subscribe(brock.SubscriptionConfig{Topic: "orders", Name: "audit"}), alwaysAck)
		s.publish("orders", "a")
		check(t, stuck.Nack(s.ctx, s.wantReady(stuck, "a#1")[0], errDeclined))
		s.publish("orders", "b")
		wantList(t, "audit", r.seen(), "a#1 at 0s", "b#1 at 0s")
		wantEqual(t, "billing's backlog", stuck.Stats().Backlog, 2)
	})
}

func TestAttachedConsumersMustAgreeOnTheConfig(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{})
	s.subscribe(billingConfig(brock.Shared))
	before := s.Stats()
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
		cfg := billingConfig(brock.Shared)
		change(&cfg)
		wantError(t, errorOf(s.Subscribe(s.ctx, cfg)), brock.ErrInvalid, field, "billing")
	}
	wantEqual(t, "stats", s.Stats(), before)

	cfg := before.Topics[0].Subscriptions[0].Config // the same, with the defaults spelled out
	cfg.Start, cfg.Workers, cfg.DrainTimeout = brock.Latest, 7, time.Second
	wantEqual(t, "consumers", s.subscribe(cfg).Stats().Consumers, 2)
}

func TestNextSubscribeReplacesTheConfigAndKeepsTheCursor(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		s.publish("orders", "a", "b")
		sub := s.subscribe(billingConfig(brock.Exclusive))
		check(t, sub.Ack(s.ctx, must(sub.Receive(s.ctx))))
		check(t, sub.Close())

		cfg := billingConfig(brock.Shared)
		cfg.Retry.MaxAttempts = 9
		s.wantReady(s.subscribe(cfg), "b#1")
		s.reopen()
		stored := s.topic("orders").Stats().Subscriptions[0].Config
		wantEqual(t, "Mode", stored.Mode, brock.Shared)
		wantEqual(t, "MaxAttempts", stored.Retry.MaxAttempts, 9)
	})
}

func TestExclusiveAllowsOneConsumer(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{})
	cfg := billingConfig(brock.Exclusive)
	first := s.subscribe(cfg)
	wantError(t, errorOf(s.Subscribe(s.ctx, cfg)), brock.ErrBusy, "billing")
	check(t, first.Close())
	second := s.subscribe(cfg)
	check(t, first.Close())
	wantEqual(t, "consumers", second.Stats().Consumers, 1)
}

func TestExclusiveHandsOutNothingNewBeforeARetry(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		s.publish("orders", "a", "b", "c")
		sub := s.subscribe(billingConfig(brock.Exclusive))
		ds := must(sub.ReceiveBatch(s.ctx, 2))
		check(t, sub.Nack(s.ctx, ds[1], brock.RetryAfter(errDeclined, 0)))
		check(t, sub.Nack(s.ctx, ds[0], errDeclined))
		s.wantReady(sub)

		s.reopen()
		sub = s.subscribe(billingConfig(brock.Exclusive))
		s.wantReady(sub)
		time.Sleep(500 * time.Millisecond)
		s.wantReady(sub, "a#2", "b#2", "c#1")
	})
}

func TestSharedRetryBlocksNothing(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		s.publish("orders", "a", "b")
		sub := s.subscribe(billingConfig(brock.Shared))
		check(t, sub.Nack(s.ctx, must(sub.Receive(s.ctx)), errDeclined))
		s.wantReady(sub, "b#1")
		time.Sleep(500 * time.Millisecond)
		s.wantReady(sub, "a#2")
	})
}

func TestSharedMessageIsWithOneConsumerUntilThatCloses(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		s.publish("orders", "a")
		first, second := s.subscribe(billingConfig(brock.Shared)), s.subscribe(billingConfig(brock.Shared))
		s.wantReady(first, "a#1")
		r := s.startRun(second, alwaysAck)
		time.Sleep(time.Second)
		check(t, first.Close())
		wantList(t, "second consumer", r.seen(), "a#1 at 1s")
	})
}

func TestOneBatchWakesEveryBlockedReceiver(t *testing.T) {
	inEveryMode(t, func(t bubble, s *store, cfg brock.SubscriptionConfig) {
		sub := s.subscribe(cfg)
		var receivers []<-chan error
		for range 4 {
			receivers = append(receivers, inBackground(func() error { return errorOf(sub.Receive(s.ctx)) }))
		}
		start := time.Now()
		s.publish("orders", "a", "b", "c", "d")
		for _, done := range receivers {
			check(t, <-done)
		}
		wantEqual(t, "wait", time.Since(start), 0)
		wantEqual(t, "in flight", sub.Stats().InFlight, 4)
	})
}

func TestReceiveBatchWaitsOnlyForTheFirst(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		s.publish("orders", "a", "b", "c")
		sub, start := s.subscribe(billingConfig(brock.Shared)), time.Now()
		wantError(t, errorOf(sub.ReceiveBatch(s.ctx, 0)), brock.ErrInvalid, "limit")
		wantEqual(t, "full batch", len(must(sub.ReceiveBatch(s.ctx, 2))), 2)
		wantEqual(t, "short batch", len(must(sub.ReceiveBatch(s.ctx, 2))), 1)
		wantEqual(t, "wait", time.Since(start), 0)
	})
}

func TestClosedConsumerIsErrClosed(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		s.publish("orders", "a")
		sub := s.subscribe(billingConfig(brock.Shared))
		d := must(sub.Receive(s.ctx))
		blocked := inBackground(func() error { return errorOf(sub.Receive(s.ctx)) })
		check(t, sub.Close())
		for _, err := range []error{<-blocked, sub.Ack(s.ctx, d), sub.Nack(s.ctx, d, errDeclined), sub.Run(s.ctx, alwaysAck)} {
			wantError(t, err, brock.ErrClosed, "billing")
		}
		s.wantReady(s.subscribe(billingConfig(brock.Shared)), "a#1")
	})
}

func TestNonDurableEndsWithItsLastConsumer(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		s.publish("orders", "a", "b")
		cfg := billingConfig(brock.Shared)
		cfg.NonDurable = true
		first, second := s.subscribe(cfg), s.subscribe(cfg)
		check(t, first.Ack(s.ctx, must(first.Receive(s.ctx))))
		check(t, first.Close())
		s.wantReady(second, "b#1")
		check(t, second.Close())
		wantList(t, "subscriptions", s.topic("orders").Stats().Subscriptions)

		s.wantReady(s.subscribe(cfg), "a#1", "b#1")
		s.reopen()
		wantList(t, "stored subscriptions", s.topic("orders").Stats().Subscriptions)
		wantList(t, "stored topics", s.topicNames(), "public/default/orders")
	})
}

func TestNonDurableCannotTakeADurableName(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{})
	cfg := billingConfig(brock.Exclusive)
	check(t, s.subscribe(cfg).Close())
	cfg.NonDurable = true
	wantError(t, errorOf(s.Subscribe(s.ctx, cfg)), brock.ErrInvalid, "NonDurable", "billing")
}

func TestAckHolesSurviveARestart(t *testing.T) {
	inEveryMode(t, func(t bubble, s *store, cfg brock.SubscriptionConfig) {
		s.publish("orders", "a", "b", "c", "d", "e")
		sub := s.subscribe(cfg)
		ds := must(sub.ReceiveBatch(s.ctx, 5))
		check(t, sub.Ack(s.ctx, ds[4], ds[1], ds[1]))
		check(t, sub.Ack(s.ctx, ds[2], ds[4]))
		wantEqual(t, "backlog", sub.Stats().Backlog, 2)
		s.reopen()
		s.wantReady(s.subscribe(cfg), "a#1", "d#1")
	})
}

func TestSubscriptionReadsNoFurtherAt100000Unacked(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		sub := s.subscribe(billingConfig(brock.Shared))
		must(s.topic("orders").Publish(s.ctx, make([]brock.Message, 100_000)...))
		s.publish("orders", "next", "later")
		ds := must(sub.ReceiveBatch(s.ctx, 200_000))
		wantEqual(t, "batch", len(ds), 100_000)

		check(t, sub.Nack(s.ctx, ds[0], errDeclined)) // waiting for a retry counts too
		s.wantReady(sub)
		check(t, sub.Ack(s.ctx, ds[1]))
		s.wantReady(sub, "next#1")
	})
}

func TestForeignDeliveryIsRefusedAndNoneIsAcked(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{})
	sub := s.subscribe(billingConfig(brock.Shared))
	other := s.subscribe(brock.SubscriptionConfig{Topic: "orders", Name: "audit"})
	s.publish("orders", "a")
	own := must(sub.Receive(s.ctx))
	for _, d := range []*brock.Delivery{nil, {Record: own.Record, Attempt: 1}, must(other.Receive(s.ctx))} {
		wantError(t, sub.Ack(s.ctx, own, d), brock.ErrInvalid, "billing")
		wantError(t, sub.Nack(s.ctx, d, errDeclined), brock.ErrInvalid, "billing")
	}
	wantEqual(t, "backlog", sub.Stats().Backlog, 1)
}

func TestAckTimeoutStartsAtReceiveAndFailsTheAttempt(t *testing.T) {
	inEveryMode(t, func(t bubble, s *store, cfg brock.SubscriptionConfig) {
		sub := s.subscribe(cfg)
		s.publish("orders", "a")
		time.Sleep(5 * time.Minute)
		s.wantReady(sub, "a#1")
		start := time.Now()
		wantEqual(t, "redelivery", attemptLabel(must(sub.Receive(s.ctx))), "a#2")
		wantEqual(t, "timeout and backoff", time.Since(start), time.Minute+500*time.Millisecond)
	})
}

func TestUnlimitedAckTimeoutNeverRedelivers(t *testing.T) {
	inBubble(t, func(_ bubble, s *store) {
		cfg := billingConfig(brock.Shared)
		cfg.AckTimeout = brock.Unlimited
		sub := s.subscribe(cfg)
		s.publish("orders", "a")
		s.wantReady(sub, "a#1")
		time.Sleep(time.Hour)
		s.wantReady(sub)
	})
}

func TestLateAckCounts(t *testing.T) {
	inEveryMode(t, func(t bubble, s *store, cfg brock.SubscriptionConfig) {
		sub := s.subscribe(cfg)
		for _, held := range []time.Duration{time.Minute + time.Millisecond, 2 * time.Minute} { // before and after the retry is due
			s.publish("orders", "a")
			d := s.wantReady(sub, "a#1")[0]
			time.Sleep(held)
			check(t, sub.Ack(s.ctx, d))
			time.Sleep(time.Second)
			s.wantReady(sub)
			wantEqual(t, "backlog", sub.Stats().Backlog, 0)
		}
	})
}

func TestStaleNackIsIgnored(t *testing.T) {
	inEveryMode(t, func(t bubble, s *store, cfg brock.SubscriptionConfig) {
		sub, fatal := s.subscribe(cfg), brock.Permanent(errDeclined)
		s.publish("orders", "a")
		timedOut := must(sub.Receive(s.ctx))
		nacked := must(sub.Receive(s.ctx))
		check(t, sub.Nack(s.ctx, timedOut, fatal))
		check(t, sub.Nack(s.ctx, nacked, nil))
		check(t, sub.Nack(s.ctx, nacked, fatal))
		acked := must(sub.Receive(s.ctx))
		wantEqual(t, "attempt", acked.Attempt, 3)
		check(t, sub.Ack(s.ctx, acked))
		check(t, sub.Nack(s.ctx, acked, fatal))
		s.wantReady(sub)
		s.wantLetters("billing")
	})
}

func TestAttemptCountsAndRetryTimesSurviveRestarts(t *testing.T) {
	inEveryMode(t, func(t bubble, s *store, cfg brock.SubscriptionConfig) {
		s.publish("orders", "a")
		start := time.Now()
		var got []string
		for range 4 {
			sub := s.subscribe(cfg)
			d := must(sub.Receive(s.ctx))
			got = append(got, fmt.Sprint(attemptLabel(d), " at ", time.Since(start)))
			check(t, sub.Nack(s.ctx, d, errDeclined))
			s.reopen()
		}
		wantList(t, "deliveries", got, "a#1 at 0s", "a#2 at 500ms", "a#3 at 1.5s", "a#4 at 3.5s")
		s.wantLetters("billing", "a")
	})
}

func TestSeekClearsHolesAndAttempts(t *testing.T) {
	inEveryMode(t, func(t bubble, s *store, cfg brock.SubscriptionConfig) {
		s.publish("orders", "a", "b", "c", "d")
		sub := s.subscribe(cfg)
		ds := must(sub.ReceiveBatch(s.ctx, 4))
		check(t, sub.Ack(s.ctx, ds[2]))
		check(t, sub.Nack(s.ctx, ds[1], brock.RetryAfter(errDeclined, time.Hour)))
		check(t, sub.Close())

		check(t, s.topic("orders").Seek(s.ctx, "billing", brock.Position{Seq: 2}))
		s.reopen()
		s.wantReady(s.subscribe(cfg), "b#1", "c#1", "d#1")
	})
}

func TestSeekGoesToATimeOrPastTheEnd(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		cfg := billingConfig(brock.Exclusive)
		check(t, s.subscribe(cfg).Close())
		s.publish("orders", "a")
		time.Sleep(time.Second)
		s.publish("orders", "b")

		check(t, s.topic("orders").Seek(s.ctx, "billing", brock.Position{Time: time.Now()}))
		sub := s.subscribe(cfg)
		s.wantReady(sub, "b#1")
		check(t, sub.Close())

		check(t, s.topic("orders").Seek(s.ctx, "billing", brock.Position{Seq: 99}))
		s.publish("orders", "c")
		s.wantReady(s.subscribe(cfg), "c#1")
	})
}

func TestSeekMovesOnlyTheNamedPartitions(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		topic := s.partitioned("orders", 2)
		ids := s.publish("orders", "a", "b")
		sub := s.subscribe(billingConfig(brock.Shared))
		check(t, sub.Ack(s.ctx, must(sub.ReceiveBatch(s.ctx, 2))...))
		check(t, sub.Close())
		check(t, topic.Seek(s.ctx, "billing", brock.Position{Partitions: []int{ids[1].Partition}}))
		s.wantReady(s.subscribe(billingConfig(brock.Shared)), "b#1")
	})
}

func TestSeekAndDeleteNeedADetachedSubscription(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		s.publish("orders", "a")
		topic, sub := s.topic("orders"), s.subscribe(billingConfig(brock.Shared))
		check(t, sub.Ack(s.ctx, must(sub.Receive(s.ctx))))
		for name, sentinel := range map[string]error{"billing": brock.ErrBusy, "nobody": brock.ErrNotFound, "a b": brock.ErrInvalid} {
			wantError(t, topic.Seek(s.ctx, name, brock.Position{}), sentinel, name)
			wantError(t, topic.DeleteSubscription(s.ctx, name), sentinel, name)
		}
		s.wantReady(sub)

		check(t, sub.Close())
		check(t, topic.DeleteSubscription(s.ctx, "billing"))
		s.reopen()
		s.wantReady(s.subscribe(billingConfig(brock.Shared)), "a#1")
	})
}

func TestReportedConfigIsAcceptedBySubscribe(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{})
	cfg := billingConfig(brock.Shared)
	cfg.Retry.MaxBackoff = 100 * time.Millisecond
	s.subscribe(s.subscribe(cfg).Stats().Config)
}

func TestPermanentCountsAnywhereInAJoinedError(t *testing.T) {
	t.Parallel()
	err := errors.Join(brock.RetryAfter(errors.New("busy"), time.Second), brock.Permanent(errDeclined))
	_, again := brock.Retry{}.Next(1, err)
	wantEqual(t, "again", again, false)
}

func TestHeldDeliveriesDoNotPinTheBacklog(t *testing.T) {
	s := openStore(t, brock.Options{NoSync: true})
	sub := s.subscribe(billingConfig(brock.Shared))
	batch := slices.Repeat([]brock.Message{{Payload: make([]byte, 256)}}, 1000)
	var held []*brock.Delivery
	for range 400 {
		must(s.topic("orders").Publish(s.ctx, batch...))
		ds := must(sub.ReceiveBatch(s.ctx, 1000))
		check(t, sub.Ack(s.ctx, ds...))
		held = append(held, ds[0])
	}
	heap := func() int64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int64(m.HeapAlloc)
	}
	check(t, s.Close())
	with := heap()
	clear(held[1:])
	if pinned := with - heap(); pinned > 5<<20 {
		t.Errorf("%d acked deliveries of 256 bytes pin %d MB", len(held), pinned>>20)
	}
	runtime.KeepAlive(held)
}
