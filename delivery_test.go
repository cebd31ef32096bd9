package brock_test

import (
	"context"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/testkit"
)

func TestExtendPutsOffTheAckTimeoutUpToMaxAttemptTime(t *testing.T) {
	testkit.InEveryMode(t, func(t testkit.Bubble, s *testkit.Store, cfg brock.SubscriptionConfig) {
		cfg.AckTimeout, cfg.MaxAttemptTime, cfg.Retry.MaxAttempts = 10*time.Second, time.Minute, 1
		s.Publish("orders", "0", "2", "100")
		lasted := make(chan time.Duration, 3)
		r := s.StartRun(s.MustSubscribe(cfg), func(ctx context.Context, d *brock.Delivery) error {
			began := time.Now()
			deadline, _ := ctx.Deadline()
			testkit.WantEqual(t, "deadline", deadline.Sub(began), time.Minute)
			for left := testkit.Must(strconv.Atoi(string(d.Payload))); ctx.Err() == nil; left-- {
				select {
				case <-ctx.Done():
				case <-time.After(7 * time.Second):
					if left > 0 {
						testkit.Check(t, d.Extend())
					}
				}
			}
			lasted <- time.Since(began)
			testkit.WantError(t, d.Extend(), brock.ErrClosed, "ended")
			return ctx.Err()
		})
		testkit.WantList(t, "attempts lasted", []time.Duration{<-lasted, <-lasted, <-lasted}, 10*time.Second, 24*time.Second, time.Minute)
		synctest.Wait()
		testkit.Check(t, r.Stop())
		if cause := s.WantLetters("billing", "0", "2", "100")[2].Cause; !strings.Contains(cause, "MaxAttemptTime") {
			t.Errorf("the cause is %q", cause)
		}
	})
}

func TestExtendWorksForReceiveUntilTheAttemptEnds(t *testing.T) {
	testkit.InEveryMode(t, func(t testkit.Bubble, s *testkit.Store, cfg brock.SubscriptionConfig) {
		s.Publish("orders", "a")
		sub := s.MustSubscribe(cfg)
		testkit.WantError(t, s.WantReady(sub, "a#1")[0].Extend(), brock.ErrInvalid, "MaxAttemptTime")
		testkit.WantError(t, new(brock.Delivery).Extend(), brock.ErrInvalid, "MaxAttemptTime")
		testkit.Check(t, sub.Close())

		cfg.MaxAttemptTime = brock.Unlimited
		sub = s.MustSubscribe(cfg)
		first := s.WantReady(sub, "a#1")[0]
		for range 5 {
			time.Sleep(59 * time.Second)
			testkit.Check(t, first.Extend())
		}
		s.WantReady(sub)
		time.Sleep(61 * time.Second)
		testkit.WantError(t, first.Extend(), brock.ErrClosed)
		second := s.WantReady(sub, "a#2")[0]
		testkit.Check(t, sub.Ack(s.Ctx, second))
		testkit.WantError(t, second.Extend(), brock.ErrClosed)
	})
}

func TestFailOutsideABatchNeverAcks(t *testing.T) {
	testkit.InEveryMode(t, func(t testkit.Bubble, s *testkit.Store, cfg brock.SubscriptionConfig) {
		s.Publish("orders", "a")
		sub := s.MustSubscribe(cfg)
		r := s.StartRun(sub, func(_ context.Context, d *brock.Delivery) error {
			testkit.WantEqual(t, "Redriven", d.Redriven, false)
			d.Fail(brock.Permanent(testkit.ErrDeclined))
			d.Fail(nil)
			return nil
		})
		testkit.Check(t, r.Stop())
		s.WantLetters("billing", "a")

		testkit.Must(s.MustTopic("orders").RedriveAll(s.Ctx, "billing"))
		d := s.WantReady(sub, "a#1")[0]
		testkit.WantEqual(t, "Redriven", d.Redriven, true)
		d.Fail(testkit.ErrDeclined)
		testkit.WantError(t, sub.Ack(s.Ctx, d), brock.ErrInvalid, "Nack")
	})
}
