package consume_test

import (
	"context"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/testkit"
)

func TestRateCountsRetriesAndUsesNoAckTimeout(t *testing.T) {
	testkit.InEveryMode(t, func(t testkit.Bubble, s *testkit.Store, cfg brock.SubscriptionConfig) {
		cfg.Rate, cfg.AckTimeout = brock.Rate{N: 2, Per: time.Minute}, time.Second
		s.PublishByInitial("a", "b", "c")
		sub := s.MustSubscribe(cfg)
		r := s.StartRun(sub, func(_ context.Context, d *brock.Delivery) error {
			if testkit.AttemptLabel(d) == "c#1" {
				return testkit.ErrDeclined
			}
			return nil
		})
		testkit.WantEqual(t, "throttled", sub.Stats().Throttled, true)
		time.Sleep(time.Hour)
		testkit.WantList(t, "calls", r.Seen(), "a#1 at 0s", "b#1 at 0s", "c#1 at 30s", "c#2 at 1m0s")
		testkit.WantEqual(t, "throttled at the end", sub.Stats().Throttled, false)
	})
}

func TestRateIsSharedByAllConsumersAndOutlastsThem(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		cfg := testkit.BillingConfig(brock.Shared)
		cfg.Rate, cfg.Workers = brock.Rate{N: 300, Per: time.Second}, 4
		s.Publish("orders", slices.Repeat([]string{"a"}, 4000)...)
		subs := []*brock.Subscription{s.MustSubscribe(cfg), s.MustSubscribe(cfg)}
		runs := []*testkit.Runner{s.StartRun(subs[0], testkit.AlwaysAck), s.StartRun(subs[1], testkit.AlwaysAck)}
		time.Sleep(10*time.Second + time.Millisecond)
		for i, r := range runs {
			testkit.Check(t, r.Stop())
			testkit.Check(t, subs[i].Close())
		}
		again := s.MustSubscribe(cfg)
		s.WantReady(again)
		testkit.WantEqual(t, "delivered", again.Stats().Delivered, 300+3000)
	})
}

func TestOtherKeysPassAThrottledOneWhereTheModeAllows(t *testing.T) {
	testkit.InEveryMode(t, func(t testkit.Bubble, s *testkit.Store, cfg brock.SubscriptionConfig) {
		cfg.KeyRate = brock.Rate{N: 2, Per: time.Minute}
		s.PublishByInitial("a1", "a2", "a3", "a4", "b1")
		s.Publish("orders", "-1", "-2", "-3")
		r := s.StartRun(s.MustSubscribe(cfg), testkit.AlwaysAck)
		time.Sleep(time.Hour)
		want := "a1#1 at 0s,a2#1 at 0s,a3#1 at 30s,a4#1 at 1m0s,b1#1 at 1m0s,-1#1 at 1m0s,-2#1 at 1m0s,-3#1 at 1m0s"
		if cfg.Mode == brock.Shared || cfg.Mode == brock.KeyShared {
			want = "a1#1 at 0s,a2#1 at 0s,b1#1 at 0s,-1#1 at 0s,-2#1 at 0s,-3#1 at 0s,a3#1 at 30s,a4#1 at 1m0s"
		}
		testkit.WantList(t, "calls", r.Seen(), strings.Split(want, ",")...)
	})
}

func TestKeyRateLocksNoKeyInShared(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		cfg := testkit.BillingConfig(brock.Shared)
		cfg.KeyRate, cfg.AckTimeout = brock.Rate{N: 2, Per: time.Minute}, brock.Unlimited
		s.PublishByInitial("a1", "a2", "a3", "a4", "a5")
		sub := s.MustSubscribe(cfg)
		held := s.WantReady(sub, "a1#1", "a2#1")
		testkit.Check(t, sub.Nack(s.Ctx, held[0], brock.RetryAfter(testkit.ErrDeclined, time.Hour)))
		time.Sleep(time.Minute)
		s.WantReady(sub, "a3#1", "a4#1")
		time.Sleep(time.Hour)
		testkit.WantList(t, "the rest", testkit.SortedAttemptLabels(s.TakeReady(sub, 9)), "a1#2", "a5#1")
	})
}

func TestPauseLetsHandlersFinishIsStoredAndAllowsSeek(t *testing.T) {
	testkit.InEveryMode(t, func(t testkit.Bubble, s *testkit.Store, cfg brock.SubscriptionConfig) {
		s.PublishByInitial("a", "b", "c")
		orders, sub := s.MustTopic("orders"), s.MustSubscribe(cfg)
		r := s.StartRun(sub, testkit.AckAfter(time.Second))
		testkit.WantError(t, orders.Seek(s.Ctx, "billing", brock.Position{}), brock.ErrBusy, "pause")
		testkit.Check(t, orders.Pause(s.Ctx, "billing"))
		testkit.WantError(t, orders.Seek(s.Ctx, "billing", brock.Position{}), brock.ErrBusy, "in flight")
		time.Sleep(10 * time.Second)
		testkit.WantEqual(t, "backlog", sub.Stats().Backlog, 2)

		testkit.Check(t, orders.Seek(s.Ctx, "billing", brock.Position{}))
		testkit.Check(t, orders.Resume(s.Ctx, "billing"))
		time.Sleep(1500 * time.Millisecond)
		testkit.Check(t, orders.Pause(s.Ctx, "billing"))
		time.Sleep(10 * time.Second)
		testkit.WantList(t, "calls", r.Seen(), "a#1 at 0s", "a#1 at 10s", "b#1 at 11s")

		s.Reopen()
		sub = s.MustSubscribe(cfg)
		testkit.WantEqual(t, "paused", sub.Stats().Paused, true)
		s.WantReady(sub)
		testkit.Check(t, s.MustTopic("orders").Resume(s.Ctx, "billing"))
		s.WantReady(sub, "c#1")
		testkit.WantError(t, s.MustTopic("orders").Pause(s.Ctx, "other"), brock.ErrNotFound)
	})
}

func TestPauseAndSeekOfANonDurableSubscriptionStoreNothing(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		cfg := testkit.BillingConfig(brock.Shared)
		cfg.NonDurable = true
		s.Publish("orders", "a", "b")
		orders, sub := s.MustTopic("orders"), s.MustSubscribe(cfg)
		testkit.Check(t, orders.Pause(s.Ctx, "billing"))
		testkit.Check(t, orders.Seek(s.Ctx, "billing", brock.Position{Seq: 2}))
		testkit.Check(t, orders.Resume(s.Ctx, "billing"))
		s.WantReady(sub, "b#1")
		s.Publish("orders", "c")
		crashed := testkit.Must(testkit.OpenAt(t, testkit.ImageOf(t, s.Path).Write(t)))
		testkit.WantList(t, "subscriptions", crashed.MustTopic("orders").Stats().Subscriptions)
	})
}

func TestWhatWaitsOnPurposeIsNeverStalledOrExpired(t *testing.T) {
	t.Parallel()
	const day = 24 * time.Hour
	for name, hold := range map[string]func(*testkit.Store, brock.SubscriptionConfig) *brock.Subscription{
		"paused": func(s *testkit.Store, cfg brock.SubscriptionConfig) *brock.Subscription {
			sub := s.MustSubscribe(cfg)
			testkit.Check(s.TB, s.MustTopic("orders").Pause(s.Ctx, "billing"))
			return sub
		},
		"snoozing": func(s *testkit.Store, cfg brock.SubscriptionConfig) *brock.Subscription {
			sub := s.MustSubscribe(cfg)
			testkit.Check(s.TB, sub.Nack(s.Ctx, s.TakeReady(sub, 1)[0], brock.Snooze(day)))
			return sub
		},
		"at its rate": func(s *testkit.Store, cfg brock.SubscriptionConfig) *brock.Subscription {
			cfg.Rate = brock.Rate{N: 1, Per: day}
			sub := s.MustSubscribe(cfg)
			testkit.Check(s.TB, s.StartRun(sub, testkit.AlwaysAck).Stop())
			return sub
		},
		"at a key's rate": func(s *testkit.Store, cfg brock.SubscriptionConfig) *brock.Subscription {
			cfg.KeyRate = brock.Rate{N: 1, Per: day}
			sub := s.MustSubscribe(cfg)
			testkit.Check(s.TB, s.StartRun(sub, testkit.AlwaysAck).Stop())
			return sub
		},
	} {
		t.Run(name, func(t *testing.T) {
			testkit.InEveryMode(t, func(t testkit.Bubble, s *testkit.Store, cfg brock.SubscriptionConfig) {
				s.Opts.MaintenanceInterval = time.Hour
				s.Reopen()
				orders := s.MustConfigure("orders", brock.TopicConfig{Retention: brock.Retention{MaxBacklog: 1, SubscriptionExpiry: 5 * time.Hour}})
				s.PublishByInitial("a1", "a2", "a3", "a4")
				testkit.Check(t, hold(s, cfg).Close())
				time.Sleep(day - time.Minute)
				if stats := orders.Stats().Subscriptions; len(stats) != 1 || stats[0].Stalled || stats[0].Gap > 0 {
					t.Fatalf("got %+v", stats)
				}
				testkit.Check(t, orders.Resume(s.Ctx, "billing"))
				time.Sleep(3 * time.Hour)
				testkit.WantEqual(t, "the backlog once nothing holds it", orders.Stats().Subscriptions[0].Backlog, 1)
				time.Sleep(3 * time.Hour)
				testkit.WantList(t, "subscriptions", orders.Stats().Subscriptions)
			})
		})
	}
}

func TestWorkersThatCannotRunAreWarnedOfOnce(t *testing.T) {
	testkit.ByHand(t, func(t testkit.Bubble, s *testkit.Store) {
		s.Partitioned("wide", 16)
		for range 2 {
			for _, cfg := range []brock.SubscriptionConfig{
				{Topic: "orders", Name: "ordered", Workers: 16},
				{Topic: "orders", Name: "keyed", Workers: 16, Mode: brock.KeyShared},
				{Topic: "wide", Name: "ordered", Workers: 16},
			} {
				testkit.Check(t, s.MustSubscribe(cfg).Close())
			}
		}
		s.WantWarnings("KeyShared")
	})
}

func TestBadFlowSettingsAreRefused(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		for cfg, field := range map[*brock.SubscriptionConfig]string{
			{Rate: brock.Rate{N: -1, Per: time.Second}}: " Rate.N",
			{Rate: brock.Rate{N: 1}}:                    " Rate.Per",
			{KeyRate: brock.Rate{N: 1, Per: -1}}:        "KeyRate.Per",
			{MaxAttemptTime: -2}:                        "MaxAttemptTime",
			{Retry: brock.Retry{Jitter: 1.5}}:           "Retry.Jitter",
			{Retry: brock.Retry{Jitter: math.NaN()}}:    "Retry.Jitter",
			{Retry: brock.Retry{MaxElapsed: -2}}:        "Retry.MaxElapsed",
		} {
			cfg.Topic, cfg.Name = "orders", "billing"
			testkit.WantError(t, testkit.ErrorOf(s.Subscribe(s.Ctx, *cfg)), brock.ErrInvalid, field)
		}
		testkit.WantList(t, "topics", s.TopicNames())
	})
}
