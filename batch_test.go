package brock_test

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/testkit"
)

// A batchRun is a RunBatch in the background that notes each call of its handler.
type batchRun struct {
	cancel context.CancelFunc
	done   <-chan error

	mu    sync.Mutex
	calls []string
}

func startBatches(s *testkit.Store, sub *brock.Subscription, b brock.Batch, h brock.BatchHandler) *batchRun {
	ctx, cancel := context.WithCancel(s.Ctx)
	r := &batchRun{cancel: cancel}
	start := time.Now()
	r.done = testkit.InBackground(func() error {
		return sub.RunBatch(ctx, b, func(ctx context.Context, ds []*brock.Delivery) error {
			var labels []string
			for _, d := range ds {
				labels = append(labels, testkit.AttemptLabel(d))
			}
			r.mu.Lock()
			r.calls = append(r.calls, fmt.Sprintf("%s at %v", strings.Join(labels, " "), time.Since(start)))
			r.mu.Unlock()
			return h(ctx, ds)
		})
	})
	return r
}

// wantCalls stops the run, and checks its calls, each as "a#1 b#2 at 500ms".
func (r *batchRun) wantCalls(t testkit.Bubble, want ...string) {
	t.Helper()
	synctest.Wait()
	r.cancel()
	testkit.Check(t, <-r.done)
	testkit.WantList(t, "calls", r.calls, want...)
}

func ackBatch(context.Context, []*brock.Delivery) error { return nil }

func hasPayload(payload string) func(*brock.Delivery) bool {
	return func(d *brock.Delivery) bool { return string(d.Payload) == payload }
}

func TestABatchEndsAtItsSizeOrAfterItsWait(t *testing.T) {
	testkit.InEveryMode(t, func(t testkit.Bubble, s *testkit.Store, cfg brock.SubscriptionConfig) {
		cfg.Workers, cfg.AckTimeout = 3, time.Second // the wait is longer, and must not use it up
		sub := s.MustSubscribe(cfg)
		r := startBatches(s, sub, brock.Batch{Size: 3, Wait: time.Minute}, ackBatch)
		s.PublishByInitial("a1", "a2")
		time.Sleep(time.Second)
		s.PublishByInitial("a3", "a4")
		time.Sleep(time.Second)
		s.PublishByInitial("a5")
		time.Sleep(time.Hour)
		r.wantCalls(t, "a1#1 a2#1 a3#1 at 1s", "a4#1 a5#1 at 1m1s")
		testkit.WantEqual(t, "backlog", sub.Stats().Backlog, 0)
	})
}

func TestAFailedMessageOfABatchComesAgainWithWhatMustFollowIt(t *testing.T) {
	testkit.InEveryMode(t, func(t testkit.Bubble, s *testkit.Store, cfg brock.SubscriptionConfig) {
		s.PublishByInitial("a1", "a2", "a3", "b1")
		r := startBatches(s, s.MustSubscribe(cfg), brock.Batch{}, func(ctx context.Context, ds []*brock.Delivery) error {
			for _, d := range ds {
				d.Fail(testkit.EmitLabel(ctx, d))
				if testkit.AttemptLabel(d) == "a2#1" {
					d.Fail(testkit.ErrDeclined)
				}
			}
			clear(ds) // the slice is the handler's
			return nil
		})
		time.Sleep(time.Minute)
		again := map[brock.Mode]string{brock.Shared: "a2#2", brock.KeyShared: "a2#2 a3#1"}[cfg.Mode]
		r.wantCalls(t, "a1#1 a2#1 a3#1 b1#1 at 0s", cmp.Or(again, "a2#2 a3#1 b1#1")+" at 500ms")
		testkit.WantList(t, "emitted", slices.Sorted(slices.Values(testkit.PayloadsOf(s.RecordsOf("invoices")))), "a1#1", "a2#2", "a3#1", "b1#1")
	})
}

func TestOnlyAMessageThatFailsAloneBecomesADeadLetter(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(context.Context, *brock.Delivery) error{
		"an error":          testkit.AlwaysFail,
		"a permanent error": func(context.Context, *brock.Delivery) error { return brock.Permanent(testkit.ErrDeclined) },
		"a panic":           func(context.Context, *brock.Delivery) error { panic("poison") },
		"a timeout":         testkit.UntilCancelled,
		"a hopeless emit": func(_ context.Context, d *brock.Delivery) error {
			d.Emit("no name", brock.Message{})
			return nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			testkit.InEveryMode(t, func(t testkit.Bubble, s *testkit.Store, cfg brock.SubscriptionConfig) {
				cfg.Retry = brock.Retry{MaxAttempts: 1, MaxElapsed: time.Millisecond}
				payloads := strings.Fields("a1 b1 a2 c1 a3 a! b2 a4 c2 a5 b3")
				s.PublishByInitial(payloads...)
				handler := func(ctx context.Context, ds []*brock.Delivery) error {
					for _, d := range ds {
						d.Emit("invoices", brock.Message{Payload: d.Payload})
					}
					if i := slices.IndexFunc(ds, hasPayload("a!")); i >= 0 {
						return fail(ctx, ds[i])
					}
					return nil
				}
				r := startBatches(s, s.MustSubscribe(cfg), brock.Batch{}, handler)
				time.Sleep(time.Hour)
				r.cancel()
				testkit.Check(t, <-r.done)

				testkit.WantEqual(t, "attempts", s.WantLetters("billing", "a!")[0].Attempts, 1)
				emitted := testkit.PayloadsOf(s.RecordsOf("invoices"))
				testkit.WantEqual(t, "emitted", len(emitted), len(payloads)-1)
				ofKeyA := slices.DeleteFunc(emitted, func(payload string) bool { return payload[0] != 'a' })
				if cfg.Mode == brock.Shared {
					slices.Sort(ofKeyA)
				}
				testkit.WantList(t, "emitted for one key", ofKeyA, "a1", "a2", "a3", "a4", "a5")
			})
		})
	}
}

func TestAFailedBatchWaitsAndStaysHalvedAcrossARestart(t *testing.T) {
	testkit.InEveryMode(t, func(t testkit.Bubble, s *testkit.Store, cfg brock.SubscriptionConfig) {
		s.PublishByInitial("a1", "a2", "a3", "a4")
		failing := func(context.Context, []*brock.Delivery) error {
			return brock.RetryAfter(testkit.ErrDeclined, time.Minute)
		}
		startBatches(s, s.MustSubscribe(cfg), brock.Batch{}, failing).wantCalls(t, "a1#1 a2#1 a3#1 a4#1 at 0s")
		s.Reopen()
		r := startBatches(s, s.MustSubscribe(cfg), brock.Batch{}, ackBatch)
		time.Sleep(time.Hour)
		r.wantCalls(t, "a1#1 a2#1 at 1m0s", "a3#1 a4#1 at 1m0s")
	})
}

func TestASnoozedBatchComesBackWhole(t *testing.T) {
	testkit.InEveryMode(t, func(t testkit.Bubble, s *testkit.Store, cfg brock.SubscriptionConfig) {
		s.PublishByInitial("a1", "a2", "a3")
		r := startBatches(s, s.MustSubscribe(cfg), brock.Batch{}, func(context.Context, []*brock.Delivery) error { return brock.Snooze(time.Minute) })
		time.Sleep(time.Minute)
		r.wantCalls(t, "a1#1 a2#1 a3#1 at 0s", "a1#1 a2#1 a3#1 at 1m0s")
	})
}

func TestBatchesLeaveOtherPartitionsToOtherWorkers(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		s.Partitioned("orders", 2)
		s.Publish("orders", "a", "b", "c", "d")
		cfg := testkit.BillingConfig(brock.Exclusive)
		cfg.Workers = 2
		sub := s.MustSubscribe(cfg)
		r := startBatches(s, sub, brock.Batch{Size: 2}, func(context.Context, []*brock.Delivery) error {
			time.Sleep(time.Second)
			return nil
		})
		testkit.WantEqual(t, "in flight", sub.Stats().InFlight, 4)
		r.cancel()
		testkit.Check(t, <-r.done)
		testkit.WantList(t, "calls", slices.Sorted(slices.Values(r.calls)), "a#1 c#1 at 0s", "b#1 d#1 at 0s")
	})
}

func TestAStopOrAPauseGivesAGatheredBatchBack(t *testing.T) {
	testkit.InEveryMode(t, func(t testkit.Bubble, s *testkit.Store, cfg brock.SubscriptionConfig) {
		s.PublishByInitial("a1", "a2")
		sub := s.MustSubscribe(cfg)
		r := startBatches(s, sub, brock.Batch{Wait: time.Hour}, ackBatch)
		testkit.Check(t, s.MustTopic("orders").Pause(s.Ctx, "billing"))
		synctest.Wait()
		testkit.WantEqual(t, "in flight", sub.Stats().InFlight, 0)
		testkit.Check(t, s.MustTopic("orders").Resume(s.Ctx, "billing"))
		r.wantCalls(t)
		startBatches(s, sub, brock.Batch{}, ackBatch).wantCalls(t, "a1#1 a2#1 at 0s")
	})
}

func TestExtendCoversTheWholeBatch(t *testing.T) {
	testkit.InEveryMode(t, func(t testkit.Bubble, s *testkit.Store, cfg brock.SubscriptionConfig) {
		cfg.AckTimeout, cfg.MaxAttemptTime = 2*time.Second, time.Hour
		s.PublishByInitial("a1", "b1")
		sub := s.MustSubscribe(cfg)
		r := startBatches(s, sub, brock.Batch{}, func(ctx context.Context, ds []*brock.Delivery) error {
			for range 5 {
				time.Sleep(time.Second)
				testkit.Check(t, ds[0].Extend())
			}
			return ctx.Err()
		})
		time.Sleep(time.Minute)
		r.wantCalls(t, "a1#1 b1#1 at 0s")
		testkit.WantEqual(t, "retries", sub.Stats().Retries, 0)
	})
}

func TestAnOutageNeitherFloodsTheHandlerNorEndsBatching(t *testing.T) {
	testkit.InEveryMode(t, func(t testkit.Bubble, s *testkit.Store, cfg brock.SubscriptionConfig) {
		cfg.Workers, cfg.Retry.MaxAttempts = 4, brock.Unlimited
		sub, recovered := s.MustSubscribe(cfg), time.Now().Add(10*time.Second)
		s.Publish("orders", slices.Repeat([]string{"a"}, 20_000)...)
		r := startBatches(s, sub, brock.Batch{}, func(context.Context, []*brock.Delivery) error {
			time.Sleep(time.Millisecond)
			if time.Now().Before(recovered) {
				return testkit.ErrDeclined
			}
			return nil
		})
		time.Sleep(time.Minute)
		testkit.WantEqual(t, "backlog", sub.Stats().Backlog, 0)
		r.cancel()
		testkit.Check(t, <-r.done)
		if calls := len(r.calls); calls > 400 {
			t.Errorf("200 batches took %d calls", calls)
		}
	})
}

func TestABatchUnderSkipOutdatedLosesNoVersionToALaterOne(t *testing.T) {
	testkit.InEveryMode(t, func(t testkit.Bubble, s *testkit.Store, cfg brock.SubscriptionConfig) {
		cfg.SkipOutdated = true
		s.PublishByInitial("a1", "b1", "a!")
		r := startBatches(s, s.MustSubscribe(cfg), brock.Batch{}, func(_ context.Context, ds []*brock.Delivery) error {
			if slices.ContainsFunc(ds, hasPayload("a!")) {
				return brock.Permanent(testkit.ErrDeclined)
			}
			return nil
		})
		r.wantCalls(t, "a1#1 b1#1 at 0s", "a!#1 at 0s")
	})
}

func TestABatchIsNoLargerThanTheBurstOfItsRate(t *testing.T) {
	testkit.InEveryMode(t, func(t testkit.Bubble, s *testkit.Store, cfg brock.SubscriptionConfig) {
		cfg.Rate = brock.Rate{N: 2, Per: time.Second}
		s.PublishByInitial("a1", "a2", "a3", "a4")
		r := startBatches(s, s.MustSubscribe(cfg), brock.Batch{Wait: time.Minute}, ackBatch)
		time.Sleep(time.Hour)
		r.wantCalls(t, "a1#1 a2#1 at 0s", "a3#1 a4#1 at 1s")
	})
}

func TestBadBatchesAreRefused(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		sub := s.MustSubscribe(testkit.BillingConfig(brock.Shared))
		for b, field := range map[brock.Batch]string{{Size: -1}: "Batch.Size", {Wait: -1}: "Batch.Wait"} {
			testkit.WantError(t, sub.RunBatch(s.Ctx, b, ackBatch), brock.ErrInvalid, field)
		}
		testkit.WantError(t, sub.RunBatch(s.Ctx, brock.Batch{}, nil), brock.ErrInvalid, "nil")
	})
}

// Several consumers and workers fail, snooze and reject at random. Each message must still be stored once, in its key's order.
func TestBatchesKeepOrderAndStoreEachEmitOnceThroughRandomFailures(t *testing.T) {
	testkit.InEveryMode(t, func(t testkit.Bubble, s *testkit.Store, cfg brock.SubscriptionConfig) {
		s.Partitioned("orders", 3)
		cfg.Workers, cfg.Retry = 3, brock.Retry{MaxAttempts: brock.Unlimited, Jitter: 1}
		cfg.KeyRate = brock.Rate{N: 20, Per: time.Second}
		var mu sync.Mutex
		random := rand.New(rand.NewPCG(3, uint64(cfg.Mode)))
		oneIn := func(n int) bool {
			mu.Lock()
			defer mu.Unlock()
			return random.IntN(n) == 0
		}
		handler := func(_ context.Context, ds []*brock.Delivery) error {
			time.Sleep(time.Millisecond)
			for _, d := range ds {
				d.Emit("invoices", d.Message)
				if oneIn(30) {
					d.Fail(testkit.ErrDeclined)
				} else if oneIn(30) {
					d.Fail(brock.Snooze(time.Second))
				}
			}
			if oneIn(5) {
				return testkit.ErrDeclined
			}
			return nil
		}
		runs := []*batchRun{startBatches(s, s.MustSubscribe(cfg), brock.Batch{Size: 16, Wait: 5 * time.Millisecond}, handler)}
		if cfg.Mode != brock.Exclusive {
			runs = append(runs, startBatches(s, s.MustSubscribe(cfg), brock.Batch{Size: 5}, handler))
		}
		var want []string
		for round := range 20 {
			var payloads []string
			for i := range 50 {
				payloads = append(payloads, fmt.Sprintf("%c%04d", 'a'+i*i%7, 50*round+i))
			}
			s.PublishByInitial(payloads...)
			want = append(want, payloads...)
			time.Sleep(100 * time.Millisecond)
		}
		time.Sleep(time.Hour)
		for _, r := range runs {
			r.cancel()
			testkit.Check(t, <-r.done)
		}
		got := testkit.PayloadsOf(s.RecordsOf("invoices"))
		slices.SortStableFunc(got, func(a, b string) int { return cmp.Compare(a[0], b[0]) })
		if cfg.Mode == brock.Shared {
			slices.Sort(got)
		}
		testkit.WantList(t, "emitted", got, slices.Sorted(slices.Values(want))...)
	})
}

func TestABatchThatIsBeingGatheredTakesWhatAnotherWorkerHasFreed(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		cfg := testkit.BillingConfig(brock.KeyShared)
		cfg.Workers = 2
		sub := s.MustSubscribe(cfg)
		ctx, stop := context.WithCancel(s.Ctx)
		release := make(chan struct{})
		var handled atomic.Int64
		s.PublishByInitial("a1", "a2", "a3")
		done := testkit.InBackground(func() error {
			return sub.RunBatch(ctx, brock.Batch{Size: 2, Wait: time.Hour}, func(_ context.Context, ds []*brock.Delivery) error {
				<-release
				handled.Add(int64(len(ds)))
				return nil
			})
		})
		s.PublishByInitial("b1")
		synctest.Wait()
		close(release)
		synctest.Wait()
		testkit.WantEqual(t, "handled with no time passing", handled.Load(), 4)
		stop()
		testkit.Check(t, <-done)
	})
}
