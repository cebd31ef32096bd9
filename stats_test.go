package brock_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/datadir"
	"github.com/brock/brock/internal/testkit"
)

func refusalCounts(s *testkit.Store) (counts []string) {
	for _, r := range s.Stats().Refusals {
		if r.Count > 0 {
			counts = append(counts, fmt.Sprint(r.Reason, " ", r.Count))
		}
	}
	return counts
}

func TestRefusalsAreCountedByReason(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		orders := s.MustConfigure("orders", brock.TopicConfig{Retention: brock.Retention{OrphanCap: 1}})
		s.Publish("orders", "fits")
		ended, cancel := context.WithCancel(s.Ctx)
		cancel()
		testkit.WantError(t, testkit.ErrorOf(orders.Publish(ended, brock.Message{})), context.Canceled)
		testkit.WantList(t, "refusals", refusalCounts(s))

		testkit.WantError(t, testkit.ErrorOf(orders.Publish(s.Ctx, brock.Message{}, brock.Message{})), brock.ErrBacklogFull)
		testkit.WantError(t, testkit.ErrorOf(s.Log.Publish(s.Ctx, brock.Emission{Topic: "orders"})), brock.ErrBacklogFull)
		testkit.WantError(t, testkit.ErrorOf(s.Log.Publish(s.Ctx, brock.Emission{Topic: "no name"})), brock.ErrInvalid)
		testkit.WantError(t, testkit.ErrorOf(orders.Publish(s.Ctx, brock.Message{Key: strings.Repeat("k", 1<<17)})), brock.ErrTooLarge)
		testkit.Check(t, s.Close())
		testkit.WantError(t, testkit.ErrorOf(orders.Publish(s.Ctx, brock.Message{})), brock.ErrClosed)
		testkit.WantList(t, "refusals", refusalCounts(s), "backlog_full 2", "too_large 1", "invalid 1", "stopped 1")

		full := s.Stats().Refusals[1]
		testkit.WantError(t, full.Last, brock.ErrBacklogFull, "public/default/orders")
		testkit.WantEqual(t, "its time", full.LastAt, time.Now().UTC())
	})
}

func TestStatsSayThatTheDiskIsFullForAsLongAsPublishesAreRefused(t *testing.T) {
	t.Parallel()
	var free atomic.Int64
	free.Store(1 << 30)
	s := testkit.OpenStore(t, brock.Options{NoSync: true})
	s.Hooks.FreeSpace = func(string) (int64, error) { return free.Load(), nil }
	s.Reopen()
	orders := s.MustTopic("orders")
	testkit.WantEqual(t, "free bytes", s.Stats().FreeBytes, 1<<30)
	testkit.Check(t, s.Stats().DiskFull)

	free.Store(1 << 20)
	testkit.WantError(t, s.Stats().DiskFull, brock.ErrDiskFull, "1024 KiB free")

	// A store that fills its own disk stops with some room left, but too little for its messages.
	free.Store(datadir.Reserve)
	testkit.Check(t, s.Stats().DiskFull)
	large := slices.Repeat([]brock.Message{{Payload: make([]byte, 4<<20)}}, 4)
	testkit.WantError(t, testkit.ErrorOf(orders.Publish(s.Ctx, large...)), brock.ErrDiskFull)
	testkit.WantError(t, s.Stats().DiskFull, brock.ErrDiskFull)
	free.Store(1 << 30)
	testkit.Check(t, s.Stats().DiskFull)
}

func TestTheLastFailureOutlastsACloseAndAKill(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		last := func(s *testkit.Store) string {
			sub := s.MustTopic("orders").Stats().Subscriptions[0]
			return fmt.Sprint(sub.LastFailure, " ", sub.LastFailureID.Seq, " ", time.Since(sub.LastFailureAt))
		}
		s.Publish("orders", "a", "b", "c", "d")
		sub := s.MustSubscribe(testkit.BillingConfig(brock.Shared))
		ds := s.TakeReady(sub, 4)
		testkit.Check(t, sub.Nack(s.Ctx, ds[0], errors.New("first")))
		time.Sleep(time.Second)
		testkit.Check(t, sub.Nack(s.Ctx, ds[1], errors.New("second")))
		time.Sleep(time.Millisecond)
		testkit.Check(t, sub.Nack(s.Ctx, ds[2], errors.New("third")))
		testkit.Check(t, sub.Nack(s.Ctx, ds[3], brock.Snooze(time.Hour)))
		testkit.WantEqual(t, "live", last(s), "third 3 0s")

		killed := testkit.Must(testkit.OpenAt(t, testkit.ImageOf(t, s.Path).Without("BALLAST").Write(t)))
		testkit.WantEqual(t, "after a kill", last(killed), "second 2 1ms")
		s.Reopen()
		testkit.WantEqual(t, "after a Close", last(s), "third 3 0s")
	})
}

// bucketsOf lists those that have durations of their own.
func bucketsOf(d brock.Timings) (buckets []string) {
	var before int64
	for _, b := range d.Histogram().Buckets {
		if b.Count > before {
			buckets = append(buckets, fmt.Sprint(b.Count-before, " within ", b.AtMost))
		}
		before = b.Count
	}
	return buckets
}

func TestEachCallOfAHandlerIsTimedOnce(t *testing.T) {
	testkit.InEveryMode(t, func(t testkit.Bubble, s *testkit.Store, cfg brock.SubscriptionConfig) {
		sub := s.MustSubscribe(cfg)
		// The quick ones are enough for the worker to take them in bundles, and the slow one falls within one.
		s.Publish("orders", slices.Concat(slices.Repeat([]string{"0s"}, 300), []string{"2s"}, slices.Repeat([]string{"0s"}, 99), []string{"40ms"})...)
		run := s.StartRun(sub, func(_ context.Context, d *brock.Delivery) error {
			time.Sleep(testkit.Must(time.ParseDuration(string(d.Payload))))
			return nil
		})
		time.Sleep(time.Minute)
		testkit.Check(t, run.Stop())
		took := sub.Stats().HandlerTime
		testkit.WantList(t, "Run", bucketsOf(took), "399 within 100µs", "1 within 50ms", "1 within 2.5s")
		testkit.WantEqual(t, "their sum", took.Histogram().Sum, 2040*time.Millisecond)
	})
}

func TestBatchesAndReceivedMessagesAreTimed(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		sub := s.MustSubscribe(testkit.BillingConfig(brock.Shared))
		s.Publish("orders", "a", "b", "c", "d")
		d := testkit.Must(sub.Receive(s.Ctx))
		time.Sleep(7 * time.Second)
		testkit.Check(t, sub.Ack(s.Ctx, d))
		testkit.Check(t, sub.Ack(s.Ctx, d))
		testkit.Check(t, sub.RunBatch(s.Ctx, brock.Batch{}, func(context.Context, []*brock.Delivery) error {
			time.Sleep(time.Second)
			return sub.Close()
		}))
		testkit.WantList(t, "buckets", bucketsOf(sub.Stats().HandlerTime), "1 within 1s", "1 within 10s")
	})
}

func holdupsOf(s *testkit.Store) (described []string) {
	for _, h := range testkit.Collect(s.TB, s.MustTopic("orders").Holdups(s.Ctx, "billing")) {
		text := fmt.Sprintf("%s failed %d, %d behind", h.Payload, h.Attempts, h.Behind)
		if !h.RetryAt.IsZero() {
			text += fmt.Sprint(", retry in ", time.Until(h.RetryAt))
		}
		if !h.InFlightSince.IsZero() {
			text += fmt.Sprint(", held for ", time.Since(h.InFlightSince))
		}
		if h.Redriven {
			text += fmt.Sprint(", redriven ", h.ID.Seq)
		}
		described = append(described, text)
	}
	return described
}

func TestHoldupsInAnOrderedMode(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		sub := s.MustSubscribe(testkit.BillingConfig(brock.Exclusive))
		testkit.WantList(t, "with no backlog", holdupsOf(s))
		testkit.WantError(t, testkit.LastError(s.MustTopic("orders").Holdups(s.Ctx, "nobody")), brock.ErrNotFound)
		s.Publish("orders", "a", "b", "c", "d")
		testkit.Check(t, sub.Nack(s.Ctx, testkit.Must(sub.Receive(s.Ctx)), brock.Permanent(testkit.ErrDeclined)))
		d := testkit.Must(sub.Receive(s.Ctx))
		time.Sleep(time.Second)
		testkit.WantList(t, "in flight", holdupsOf(s), "b failed 0, 2 behind, held for 1s")

		testkit.Check(t, sub.Nack(s.Ctx, d, brock.RetryAfter(testkit.ErrDeclined, time.Hour)))
		testkit.Must(s.MustTopic("orders").RedriveAll(s.Ctx, "billing"))
		s.Reopen()
		testkit.WantList(t, "with no consumer", holdupsOf(s), "b failed 1, 2 behind, retry in 1h0m0s", "a failed 0, 0 behind, redriven 1")
	})
}

func TestHoldupsNameTheKeysWithTheMostHeldBack(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		sub := s.MustSubscribe(testkit.BillingConfig(brock.KeyShared))
		const keys = 600 // more than are looked at in one hold of the lock
		var msgs []brock.Message
		for i := range keys {
			key := fmt.Sprint("k", i)
			msgs = append(msgs, slices.Repeat([]brock.Message{{Key: key, Payload: []byte(key)}}, map[int]int{400: 9, 555: 4}[i]+2)...)
		}
		testkit.Must(s.MustTopic("orders").Publish(s.Ctx, msgs...))
		s.StartRun(sub, func(context.Context, *brock.Delivery) error { return brock.RetryAfter(testkit.ErrDeclined, time.Hour) })
		synctest.Wait()
		got := holdupsOf(s)
		const waits = ", retry in 1h0m0s"
		testkit.WantList(t, "the worst", got[:3], "k400 failed 1, 10 behind"+waits, "k555 failed 1, 5 behind"+waits, "k0 failed 1, 1 behind"+waits)
		testkit.WantEqual(t, "how many", len(got), 22)
	})
}

func TestHoldupsPassOverWhatCompactionHasRemoved(t *testing.T) {
	testkit.ByHand(t, func(t testkit.Bubble, s *testkit.Store) {
		orders := s.MustConfigure("orders", brock.TopicConfig{Compaction: brock.Compaction{Enabled: true}})
		s.PublishByInitial("a1", "a2", "b1")
		testkit.Must(orders.Compact(s.Ctx))
		cfg := testkit.BillingConfig(brock.Exclusive)
		cfg.ReadCompacted = true
		s.MustSubscribe(cfg)
		testkit.WantList(t, "holdups", holdupsOf(s), "a2 failed 0, 1 behind")
	})
}

func TestAHandlerThatOutlastsItsTimeoutIsCounted(t *testing.T) {
	testkit.InEveryMode(t, func(t testkit.Bubble, s *testkit.Store, cfg brock.SubscriptionConfig) {
		for _, attempts := range []int{1, 2} { // the timeout makes a dead letter, or a retry
			cfg.Retry.MaxAttempts = attempts
			sub := s.MustSubscribe(cfg)
			s.Publish("orders", "a")
			run := s.StartRun(sub, func(_ context.Context, d *brock.Delivery) error {
				if d.Attempt == 1 {
					time.Sleep(5 * time.Minute)
				}
				return nil
			})
			for _, want := range []int64{0, 1, 0} {
				synctest.Wait()
				testkit.WantEqual(t, "overdue", sub.Stats().Overdue, want)
				time.Sleep(3 * time.Minute)
			}
			testkit.Check(t, errors.Join(run.Stop(), sub.Close()))
		}
	})
}
