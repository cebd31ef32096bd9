package brock_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/testkit"
)

func TestSnoozeUsesNoAttemptKeepsItsPlaceAndSurvivesARestart(t *testing.T) {
	testkit.InEveryMode(t, func(t testkit.Bubble, s *testkit.Store, cfg brock.SubscriptionConfig) {
		cfg.Retry = brock.Retry{MaxAttempts: 1, Jitter: 1, MaxElapsed: time.Second}
		s.PublishByInitial("a1")
		sub := s.MustSubscribe(cfg)
		r := s.StartRun(sub, func(context.Context, *brock.Delivery) error { return fmt.Errorf("busy: %w", brock.Snooze(time.Hour)) })
		time.Sleep(90 * time.Minute)
		testkit.WantList(t, "calls", r.Seen(), "a1#1 at 0s", "a1#1 at 1h0m0s")
		stats := sub.Stats()
		if stats.Snoozed != 1 || stats.Failing != 0 || stats.Retries != 0 || stats.LastFailure != "" {
			t.Errorf("got %+v", stats)
		}
		testkit.Check(t, r.Stop())

		s.PublishByInitial("a2")
		s.Reopen()
		r = s.StartRun(s.MustSubscribe(cfg), testkit.AlwaysAck)
		time.Sleep(time.Hour)
		if cfg.Mode == brock.Shared {
			testkit.WantList(t, "calls", r.Seen(), "a2#1 at 0s", "a1#1 at 30m0s")
		} else {
			testkit.WantList(t, "calls", r.Seen(), "a1#1 at 30m0s", "a2#1 at 30m0s")
		}
	})
}

func TestSnoozeKeepsTheCountOfEarlierFailures(t *testing.T) {
	testkit.InEveryMode(t, func(t testkit.Bubble, s *testkit.Store, cfg brock.SubscriptionConfig) {
		s.Publish("orders", "a")
		sub := s.MustSubscribe(cfg)
		testkit.Check(t, sub.Nack(s.Ctx, s.WantReady(sub, "a#1")[0], brock.RetryAfter(testkit.ErrDeclined, 0)))
		testkit.Check(t, sub.Nack(s.Ctx, s.WantReady(sub, "a#2")[0], brock.Snooze(-time.Second)))
		testkit.Check(t, sub.Nack(s.Ctx, s.WantReady(sub, "a#2")[0], errors.Join(brock.Snooze(time.Hour), brock.Permanent(testkit.ErrDeclined))))
		s.WantLetters("billing", "a")
	})
}

func TestMaxElapsedCountsFromTheFirstDeliveryAcrossRestarts(t *testing.T) {
	t.Parallel()
	for name, failure := range map[string]error{"backoff": testkit.ErrDeclined, "no delay": brock.RetryAfter(testkit.ErrDeclined, 0)} {
		t.Run(name, func(t *testing.T) {
			testkit.InEveryMode(t, func(t testkit.Bubble, s *testkit.Store, cfg brock.SubscriptionConfig) {
				cfg.Retry = brock.Retry{MaxAttempts: brock.Unlimited, MaxElapsed: 10 * time.Minute}
				s.Publish("orders", "a")
				time.Sleep(time.Hour) // waiting for the first delivery does not count
				for attempt, wait := range []time.Duration{5 * time.Minute, 5*time.Minute - time.Second, time.Second} {
					sub := s.MustSubscribe(cfg)
					d := s.WantReady(sub, fmt.Sprint("a#", attempt+1))[0]
					if attempt == 2 {
						time.Sleep(wait)
					}
					s.WantLetters("billing")
					testkit.Check(t, sub.Nack(s.Ctx, d, failure))
					s.Reopen()
					time.Sleep(wait)
				}
				testkit.WantEqual(t, "attempts", s.WantLetters("billing", "a")[0].Attempts, 3)
			})
		})
	}
}

func TestJitterShortensOnlyTheBackoff(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		cfg := testkit.BillingConfig(brock.Shared)
		cfg.Retry = brock.Retry{Backoff: time.Minute, Jitter: 0.5}
		s.Publish("orders", slices.Repeat([]string{"a"}, 200)...)
		sub := s.MustSubscribe(cfg)
		for _, d := range s.TakeReady(sub, 200) {
			testkit.Check(t, sub.Nack(s.Ctx, d, testkit.ErrDeclined))
		}
		time.Sleep(30*time.Second - time.Millisecond)
		s.WantReady(sub)
		time.Sleep(15 * time.Second)
		early := len(s.TakeReady(sub, 200))
		time.Sleep(15*time.Second + time.Millisecond)
		if late := len(s.TakeReady(sub, 200)); early < 50 || late < 50 || early+late != 200 {
			t.Errorf("%d came in the first half of the range, and %d in the second", early, late)
		}
		delay, _ := cfg.Retry.Next(1, brock.RetryAfter(testkit.ErrDeclined, time.Hour))
		testkit.WantEqual(t, "a delay that was asked for", delay, time.Hour)
	})
}
