package brock_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/brock/brock"
)

func TestRunRefusesANilHandlerAndASecondRun(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		sub := s.subscribe(billingConfig(brock.Shared))
		wantError(t, sub.Run(s.ctx, nil), brock.ErrInvalid, "Handler")
		r := s.startRun(sub, alwaysAck)
		wantError(t, sub.Run(s.ctx, alwaysAck), brock.ErrBusy, "billing")
		check(t, r.stop())

		s.publish("orders", "a")
		wantList(t, "the next Run", s.startRun(sub, alwaysAck).seen(), "a#1 at 0s")
	})
}

func TestSharedRunKeepsAllItsWorkersBusy(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		cfg := billingConfig(brock.Shared)
		cfg.Workers = 3
		r := s.startRun(s.subscribe(cfg), ackAfter(time.Second))
		s.publish("orders", "x", "x", "x", "x")
		time.Sleep(5 * time.Second)
		wantList(t, "calls", r.seen(), "x#1 at 0s", "x#1 at 0s", "x#1 at 0s", "x#1 at 1s")
	})
}

func TestExclusiveRunHandlesOneMessagePerPartitionInOrder(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		s.partitioned("orders", 2)
		s.publish("orders", "a1", "b1", "a2", "b2")
		cfg := billingConfig(brock.Exclusive)
		cfg.Workers = 4
		r := s.startRun(s.subscribe(cfg), func(_ context.Context, d *brock.Delivery) error {
			time.Sleep(time.Second)
			if attemptLabel(d) == "a1#1" {
				return errDeclined
			}
			return nil
		})
		time.Sleep(5 * time.Second)
		calls := map[byte][]string{}
		for _, call := range r.seen() {
			calls[call[0]] = append(calls[call[0]], call)
		}
		wantList(t, "partition with a retry", calls['a'], "a1#1 at 0s", "a1#2 at 1.5s", "a2#1 at 2.5s")
		wantList(t, "other partition", calls['b'], "b1#1 at 0s", "b2#1 at 1s")
	})
}

func TestRunBacksOffAndDeadLettersAfterFourDeliveries(t *testing.T) {
	inEveryMode(t, func(t bubble, s *store, cfg brock.SubscriptionConfig) {
		s.publish("orders", "a")
		r := s.startRun(s.subscribe(cfg), alwaysFail)
		time.Sleep(time.Minute)
		wantList(t, "calls", r.seen(), "a#1 at 0s", "a#2 at 500ms", "a#3 at 1.5s", "a#4 at 3.5s")
		wantEqual(t, "attempts", s.wantLetters("billing", "a")[0].Attempts, 4)
	})
}

func TestRunObeysRetryAfterAndPermanent(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		s.publish("orders", "a")
		r := s.startRun(s.subscribe(billingConfig(brock.Shared)), func(_ context.Context, d *brock.Delivery) error {
			if d.Attempt == 1 {
				return brock.RetryAfter(errDeclined, 2*time.Minute)
			}
			return fmt.Errorf("charging: %w", brock.Permanent(errDeclined))
		})
		time.Sleep(3 * time.Minute)
		wantList(t, "calls", r.seen(), "a#1 at 0s", "a#2 at 2m0s")
		wantEqual(t, "cause", s.wantLetters("billing", "a")[0].Cause, "charging: card declined")
	})
}

func TestRetryNextAppliesThePolicy(t *testing.T) {
	t.Parallel()
	endless := brock.Retry{MaxAttempts: brock.Unlimited}
	const never = time.Duration(-1)
	for name, c := range map[string]struct {
		retry   brock.Retry
		attempt int
		err     error
		want    time.Duration
	}{
		"success":                   {brock.Retry{}, 1, nil, never},
		"first failure":             {brock.Retry{}, 1, errDeclined, 500 * time.Millisecond},
		"doubles":                   {brock.Retry{}, 3, errDeclined, 2 * time.Second},
		"used up":                   {brock.Retry{}, 4, errDeclined, never},
		"capped":                    {endless, 8, errDeclined, time.Minute},
		"does not overflow":         {endless, 1000, errDeclined, time.Minute},
		"cap below default backoff": {brock.Retry{MaxBackoff: time.Millisecond}, 1, errDeclined, time.Millisecond},
		"backoff above default cap": {brock.Retry{Backoff: time.Hour}, 2, errDeclined, time.Hour},
		"no cap":                    {brock.Retry{Backoff: time.Hour, MaxBackoff: brock.Unlimited}, 3, errDeclined, 4 * time.Hour},
		"RetryAfter":                {brock.Retry{}, 1, brock.RetryAfter(errDeclined, time.Hour), time.Hour},
		"negative RetryAfter":       {brock.Retry{}, 1, brock.RetryAfter(errDeclined, -time.Hour), 0},
		"RetryAfter, used up":       {brock.Retry{}, 4, brock.RetryAfter(errDeclined, time.Hour), never},
		"Permanent":                 {endless, 1, brock.Permanent(errDeclined), never},
		"Permanent in RetryAfter":   {endless, 1, brock.RetryAfter(brock.Permanent(errDeclined), time.Hour), never},
	} {
		delay, again := c.retry.Next(c.attempt, c.err)
		if !again {
			delay = never
		}
		wantEqual(t, name, delay, c.want)
	}
}

func TestPermanentAndRetryAfterWrapTheirError(t *testing.T) {
	t.Parallel()
	wantError(t, brock.Permanent(errDeclined), errDeclined, "card declined")
	wantError(t, brock.RetryAfter(errDeclined, time.Second), errDeclined, "card declined")
	check(t, brock.Permanent(nil))
	check(t, brock.RetryAfter(nil, time.Second))
}

func TestRunOutlivesAHandlerThatEndsBadly(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		s.publish("orders", "panic", "Goexit", "nil", "healthy")
		cfg := billingConfig(brock.Exclusive)
		cfg.Retry.MaxAttempts = 1
		sub := s.subscribe(cfg)
		r := s.startRun(sub, func(_ context.Context, d *brock.Delivery) error {
			switch string(d.Payload) {
			case "panic":
				panic("out of ink")
			case "Goexit":
				runtime.Goexit()
			case "nil":
				return (*runtime.TypeAssertionError)(nil) // whose Error method panics
			}
			return nil
		})
		check(t, r.stop())
		wantEqual(t, "backlog", sub.Stats().Backlog, 0)
		for _, letter := range s.wantLetters("billing", "panic", "Goexit", "nil") {
			if !strings.Contains(letter.Cause, string(letter.Payload)) {
				t.Errorf("cause %q does not mention %s", letter.Cause, letter.Payload)
			}
		}
	})
}

func TestAckTimeoutCancelsTheHandlerAndEachAttemptStartsFresh(t *testing.T) {
	inEveryMode(t, func(t bubble, s *store, cfg brock.SubscriptionConfig) {
		s.publish("orders", "a")
		cfg.AckTimeout, cfg.Retry.MaxAttempts = 10*time.Second, 2
		r := s.startRun(s.subscribe(cfg), func(ctx context.Context, d *brock.Delivery) error {
			start := time.Now()
			err := untilCancelled(ctx, d)
			wantEqual(t, "time given", time.Since(start), cfg.AckTimeout)
			return err
		})
		time.Sleep(30 * time.Second)
		wantList(t, "calls", r.seen(), "a#1 at 0s", "a#2 at 10.5s")
		if cause := s.wantLetters("billing", "a")[0].Cause; !strings.Contains(cause, "ack timeout") {
			t.Errorf("cause %q does not mention the timeout", cause)
		}
	})
}

func TestWaitingForAWorkerDoesNotUseUpTheAckTimeout(t *testing.T) {
	inEveryMode(t, func(t bubble, s *store, cfg brock.SubscriptionConfig) {
		s.publish("orders", "x", "x", "x")
		cfg.AckTimeout, cfg.Retry.MaxAttempts = 10*time.Second, 1
		r := s.startRun(s.subscribe(cfg), ackAfter(9*time.Second))
		time.Sleep(30 * time.Second)
		wantList(t, "calls", r.seen(), "x#1 at 0s", "x#1 at 9s", "x#1 at 18s")
		s.wantLetters("billing")
	})
}

func TestTimedOutHandlerKeepsItsPlaceAndItsLateAckCounts(t *testing.T) {
	inEveryMode(t, func(t bubble, s *store, cfg brock.SubscriptionConfig) {
		s.publish("orders", "a", "b")
		cfg.AckTimeout = time.Second
		if cfg.Mode == brock.Exclusive || cfg.Mode == brock.Failover {
			cfg.Workers = 2 // then it is the partition, not the worker, that b waits for
		}
		sub := s.subscribe(cfg)
		r := s.startRun(sub, ackAfter(10*time.Second))
		time.Sleep(30 * time.Second)
		wantList(t, "calls", r.seen(), "a#1 at 0s", "b#1 at 10s")
		wantEqual(t, "backlog", sub.Stats().Backlog, 0)
	})
}

func TestHandlerContextHasRunsValuesAndEndsWithTheHandler(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		type key struct{}
		s.publish("orders", "a")
		sub := s.subscribe(billingConfig(brock.Shared))
		s.ctx = context.WithValue(s.ctx, key{}, "trace")
		contexts := make(chan context.Context, 1)
		s.startRun(sub, func(ctx context.Context, _ *brock.Delivery) error {
			contexts <- ctx
			return nil
		})
		ctx := <-contexts
		wantEqual[any](t, "value", ctx.Value(key{}), "trace")
		wantError(t, ctx.Err(), context.Canceled)
	})
}

func TestStoppingRunLetsHandlersFinishAndTakesNoMore(t *testing.T) {
	inEveryMode(t, func(t bubble, s *store, cfg brock.SubscriptionConfig) {
		s.publish("orders", "a", "b")
		r := s.startRun(s.subscribe(cfg), func(ctx context.Context, _ *brock.Delivery) error {
			time.Sleep(29 * time.Second)
			return ctx.Err()
		})
		check(t, r.stop())
		wantList(t, "calls", r.seen(), "a#1 at 0s")
		s.reopen()
		s.wantReady(s.subscribe(cfg), "b#1")
	})
}

func TestDrainTimeoutCancelsThenWaitsAndFailsNoAttempt(t *testing.T) {
	inEveryMode(t, func(t bubble, s *store, cfg brock.SubscriptionConfig) {
		s.publish("orders", "a")
		cfg.DrainTimeout, cfg.AckTimeout, cfg.Retry.MaxAttempts = 5*time.Second, 10*time.Second, 1
		sub, start := s.subscribe(cfg), time.Now()
		r := s.startRun(sub, func(ctx context.Context, _ *brock.Delivery) error {
			<-ctx.Done()
			time.Sleep(20 * time.Second) // past the ack timeout
			return errDeclined
		})
		check(t, r.stop())
		wantEqual(t, "time to stop", time.Since(start), 25*time.Second)
		s.wantReady(sub, "a#1")
		s.wantLetters("billing")
	})
}

func TestHandlerMayCloseItsSubscription(t *testing.T) {
	inEveryMode(t, func(t bubble, s *store, cfg brock.SubscriptionConfig) {
		s.publish("orders", "a", "b")
		sub := s.subscribe(cfg)
		check(t, sub.Run(s.ctx, func(context.Context, *brock.Delivery) error { return sub.Close() }))
		wantEqual(t, "consumers", sub.Stats().Consumers, 0)
		s.wantReady(s.subscribe(cfg), "b#1")
	})
}

func TestConsumerDetachesOnceNoHandlerIsRunning(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		cfg := billingConfig(brock.Exclusive)
		idle := s.subscribe(cfg)
		r := s.startRun(idle, alwaysAck)
		check(t, idle.Close())
		busy := s.subscribe(cfg)
		check(t, <-r.done)

		s.publish("orders", "a")
		r = s.startRun(busy, untilCancelled)
		check(t, busy.Close())
		wantError(t, errorOf(s.Subscribe(s.ctx, cfg)), brock.ErrBusy)
		check(t, <-r.done)
		s.wantReady(s.subscribe(cfg), "a#1")
	})
}

func TestCleanStopsLoseAndRepeatNothing(t *testing.T) {
	inEveryMode(t, func(t bubble, s *store, cfg brock.SubscriptionConfig) {
		const total, perRun = 1200, 300
		cfg.Workers = 4
		topic := s.partitioned("orders", 3)
		check(t, s.subscribe(cfg).Close())
		want := map[brock.ID]int{}
		for _, id := range must(topic.Publish(s.ctx, make([]brock.Message, total)...)) {
			want[id] = 1
		}

		var mu sync.Mutex
		acked := map[brock.ID]int{}
		for len(acked) < total {
			goal, sub := min(len(acked)+perRun, total), s.subscribe(cfg)
			check(t, sub.Run(s.ctx, func(_ context.Context, d *brock.Delivery) error {
				if d.ID.Seq%50 == 0 && d.Attempt == 1 {
					return errors.New("flaky")
				}
				mu.Lock()
				defer mu.Unlock()
				if acked[d.ID]++; len(acked) >= goal {
					return sub.Close()
				}
				return nil
			}))
			s.reopen()
		}
		wantEqual(t, "successes per message", acked, want)
		s.wantReady(s.subscribe(cfg))
	})
}

func TestRunsDeadlineIsNotAFailedAttempt(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		cfg := billingConfig(brock.Shared)
		cfg.Retry.MaxAttempts = 1
		s.publish("orders", "a")
		ctx, cancel := context.WithTimeout(s.ctx, time.Second)
		defer cancel()
		check(t, s.subscribe(cfg).Run(ctx, func(_ context.Context, _ *brock.Delivery) error {
			<-ctx.Done()
			time.Sleep(time.Millisecond)
			return ctx.Err()
		}))
		s.wantLetters("billing")
	})
}

func TestCancelSeenFirstByTheHandlerIsNotAFailedAttempt(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{})
	cfg := billingConfig(brock.Shared)
	cfg.Retry.MaxAttempts = 1
	sub := s.subscribe(cfg)
	s.publish("orders", "a")
	for round := range 50 {
		ctx, cancel := context.WithCancel(s.ctx)
		for range 5000 { // the service's other work
			context.AfterFunc(ctx, func() {})
		}
		check(t, sub.Run(ctx, func(_ context.Context, d *brock.Delivery) error {
			go cancel()
			return untilCancelled(ctx, d)
		}))
		if sub.Stats().DeadLettered > 0 {
			t.Fatalf("stop %d dead-lettered a healthy message", round+1)
		}
	}
}
