package consume_test

// A worker whose handler has been quick takes many messages at once. In a bubble every handler is
// quick until it sleeps, so these tests put their trouble some hundreds of messages into a backlog.

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/testkit"
)

const (
	backlogSize = 2000
	troubledSeq = 700
)

// numbered returns the message that is to have a sequence.
func numbered(seq uint64, keys uint64) brock.Message {
	text := strconv.FormatUint(seq, 10)
	return brock.Message{
		Key:        "key-" + strconv.FormatUint(seq%keys, 10),
		Payload:    []byte("payload-" + text),
		Properties: map[string]string{"number": text},
	}
}

func publishBacklog(s *testkit.Store, topic string, keys uint64) {
	msgs := make([]brock.Message, backlogSize)
	for i := range msgs {
		msgs[i] = numbered(uint64(i+1), keys)
	}
	testkit.Must(s.MustTopic(topic).Publish(s.Ctx, msgs...))
}

// runInBackground returns a function that stops the Run and waits for it.
func runInBackground(s *testkit.Store, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(s.Ctx)
	done := testkit.InBackground(func() error { return run(ctx) })
	return func() {
		cancel()
		testkit.Check(s.TB, <-done)
	}
}

func TestASlowHandlerHoldsNothingBackFromAnIdleWorker(t *testing.T) {
	modes := []brock.Mode{brock.Shared, brock.KeyShared}
	testkit.InModes(t, modes, func(t testkit.Bubble, s *testkit.Store, cfg brock.SubscriptionConfig) {
		publishBacklog(s, cfg.Topic, backlogSize)
		var handled atomic.Int64
		release := make(chan struct{})
		handler := brock.Handler(func(_ context.Context, d *brock.Delivery) error {
			if d.ID.Seq == troubledSeq {
				<-release
			}
			handled.Add(1)
			return nil
		})
		slow := s.MustSubscribe(cfg)
		defer runInBackground(s, func(ctx context.Context) error { return slow.Run(ctx, handler) })()
		defer close(release)
		testkit.WantEqual(t, "handled by the first worker", handled.Load(), troubledSeq-1)

		idle := s.MustSubscribe(cfg)
		defer runInBackground(s, func(ctx context.Context) error { return idle.Run(ctx, handler) })()
		testkit.WantEqual(t, "handled with no time passing", handled.Load(), backlogSize-1)
	})
}

// This runs on the real clock, by which several workers of KeyShared find that their handler is quick.
func TestWorkersKeepEachKeyInOrderWhileOneOfThemIsStuck(t *testing.T) {
	t.Parallel()
	const keys, rounds = 50, 10
	s := testkit.OpenStore(t, brock.Options{NoSync: true})
	cfg := testkit.BillingConfig(brock.KeyShared)
	cfg.Workers = 4
	sub := s.MustSubscribe(cfg)
	for range rounds {
		publishBacklog(s, cfg.Topic, keys)
	}
	const total, stuckSeq = rounds * backlogSize, rounds * backlogSize / 2
	const othersDone = total - (total-stuckSeq)/keys - 1

	ctx, stop := context.WithCancel(s.Ctx)
	defer stop()
	var last [keys]uint64 // the race detector finds a key that is with two handlers
	var handled atomic.Int64
	release := make(chan struct{})
	testkit.Check(t, sub.Run(ctx, func(_ context.Context, d *brock.Delivery) error {
		seq := d.ID.Seq
		if before := last[seq%keys]; before != 0 && seq != before+keys {
			t.Errorf("message %d came after %d", seq, before)
		}
		if seq == stuckSeq {
			<-release
		}
		last[seq%keys] = seq
		switch handled.Add(1) {
		case othersDone:
			close(release)
		case total:
			stop()
		}
		return nil
	}))
}

func TestAStopOrAPauseReturnsTheRestAtNoCostInAttempts(t *testing.T) {
	testkit.InEveryMode(t, func(t testkit.Bubble, s *testkit.Store, cfg brock.SubscriptionConfig) {
		const pausedSeq = 2 * troubledSeq
		publishBacklog(s, cfg.Topic, 7)
		topic := s.MustTopic(cfg.Topic)
		ctx, stop := context.WithCancel(s.Ctx)
		defer stop()
		var last uint64
		handler := func(_ context.Context, d *brock.Delivery) error {
			if d.ID.Seq != last+1 || d.Attempt != 1 {
				t.Errorf("attempt %d at message %d came after message %d", d.Attempt, d.ID.Seq, last)
			}
			last = d.ID.Seq
			switch last {
			case troubledSeq:
				stop()
			case pausedSeq:
				return topic.Pause(s.Ctx, cfg.Name)
			}
			return nil
		}
		sub := s.MustSubscribe(cfg)
		testkit.Check(t, sub.Run(ctx, handler))
		testkit.WantEqual(t, "the last before the stop", last, troubledSeq)

		stopAgain := runInBackground(s, func(ctx context.Context) error { return sub.Run(ctx, handler) })
		time.Sleep(time.Minute)
		stopAgain()
		testkit.WantEqual(t, "the last before the pause", last, pausedSeq)
		testkit.WantEqual(t, "delivered", sub.Stats().Delivered, pausedSeq)

		s.Reopen()
		sub = s.MustSubscribe(cfg)
		testkit.Check(t, s.MustTopic(cfg.Topic).Resume(s.Ctx, cfg.Name))
		runInBackground(s, func(ctx context.Context) error { return sub.Run(ctx, handler) })()
		testkit.WantEqual(t, "the last of all", last, backlogSize)
	})
}

func TestAKeptDeliveryNeverChanges(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		cfg := testkit.BillingConfig(brock.Exclusive)
		publishBacklog(s, cfg.Topic, 7)
		var kept []*brock.Delivery
		keepOrSpoil := brock.Handler(func(_ context.Context, d *brock.Delivery) error {
			if d.ID.Seq%2 == 0 {
				kept = append(kept, d)
				return nil
			}
			clear(d.Payload[:cap(d.Payload)])
			d.Payload = append(d.Payload, bytes.Repeat([]byte("x"), 20)...)
			clear(d.Properties)
			return nil
		})
		single := s.MustSubscribe(cfg)
		runInBackground(s, func(ctx context.Context) error { return single.Run(ctx, keepOrSpoil) })()
		cfg.Name = "in-batches"
		batched := s.MustSubscribe(cfg)
		runInBackground(s, func(ctx context.Context) error { return batched.RunBatch(ctx, brock.Batch{}, forEach(keepOrSpoil)) })()

		testkit.WantEqual(t, "kept", len(kept), backlogSize)
		for _, d := range kept {
			testkit.WantEqual(t, "a kept message", fmt.Sprintf("%+v", d.Message), fmt.Sprintf("%+v", numbered(d.ID.Seq, 7)))
		}
	})
}

// forEach fails each message of a batch for which h fails.
func forEach(h brock.Handler) brock.BatchHandler {
	return func(ctx context.Context, ds []*brock.Delivery) error {
		for _, d := range ds {
			d.Fail(h(ctx, d))
		}
		return nil
	}
}

func TestQuickHandlersShareAllocations(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := testkit.OpenStore(t, brock.Options{NoSync: true})
		cfg := testkit.BillingConfig(brock.Exclusive)
		sub := s.MustSubscribe(cfg)
		msgs := make([]brock.Message, 10_000)
		for i := range msgs {
			msgs[i] = brock.Message{Key: "key", Payload: make([]byte, 100)}
		}
		allocations := testing.AllocsPerRun(1, func() {
			testkit.Must(s.MustTopic(cfg.Topic).Publish(s.Ctx, msgs...))
			runInBackground(s, func(ctx context.Context) error { return sub.Run(ctx, testkit.AlwaysAck) })()
		})
		testkit.WantEqual(t, "backlog", sub.Stats().Backlog, 0)
		if each := allocations / float64(len(msgs)); each >= 0.5 {
			t.Errorf("%.2f allocations for each message", each)
		}
	})
}

// A witness is a handler that now and then does something else than succeed, and writes down all that it sees.
type witness struct {
	seed  uint64
	sub   *brock.Subscription
	began time.Time

	mu   sync.Mutex
	seen []string
	last *brock.Delivery
}

func (w *witness) note(format string, args ...any) {
	w.seen = append(w.seen, fmt.Sprintf(format, args...))
}

func (w *witness) handle(ctx context.Context, d *brock.Delivery) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	deadline, _ := ctx.Deadline()
	w.note("%s at %v, until %v", testkit.AttemptLabel(d), time.Since(w.began), deadline.Sub(w.began))
	earlier := w.last
	w.last = d

	background := context.WithoutCancel(ctx)
	switch rand.New(rand.NewPCG(w.seed, d.ID.Seq*10+uint64(d.Attempt))).IntN(600) {
	case 0:
		return testkit.ErrDeclined
	case 1:
		return brock.Permanent(testkit.ErrDeclined)
	case 2:
		d.Emit("receipts", brock.Message{Payload: d.Payload})
	case 3:
		stats := w.sub.Stats()
		w.note("backlog %d, in flight %d, delivered %d", stats.Backlog, stats.InFlight, stats.Delivered)
	case 4:
		w.note("acked: %v", w.sub.Ack(background, d))
		return testkit.ErrDeclined
	case 5:
		w.note("nacked: %v", w.sub.Nack(background, d, testkit.ErrDeclined))
	case 6:
		time.Sleep(7 * time.Second)
		w.note("extended: %v", d.Extend())
		time.Sleep(7 * time.Second)
		w.note("still going: %v", ctx.Err())
	case 7:
		<-ctx.Done()
		w.note("timed out at %v", time.Since(w.began))
		synctest.Wait()
		return ctx.Err()
	case 8:
		if earlier != nil {
			earlier.Emit("receipts", brock.Message{Payload: []byte("too late")})
			w.note("acked the one before: %v", w.sub.Ack(background, earlier))
		}
	}
	return nil
}

// A Rate has every message taken on its own, even one that is never reached.
func TestHandlersSeeTheSameWhetherOrNotMessagesAreTakenTogether(t *testing.T) {
	t.Parallel()
	for _, mode := range []brock.Mode{brock.Exclusive, brock.Shared, brock.KeyShared} {
		for _, batched := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, batched %v", testkit.ModeNames[mode], batched), func(t *testing.T) {
				t.Parallel()
				for _, seed := range testkit.Variants(t, []uint64{1, 2, 3}) {
					cfg := testkit.BillingConfig(mode)
					together := testify(t, cfg, batched, seed)
					cfg.Rate = brock.Rate{N: 1_000_000, Per: time.Second}
					oneByOne := testify(t, cfg, batched, seed)
					for i := range min(len(together), len(oneByOne)) {
						if together[i] != oneByOne[i] {
							t.Fatalf("with seed %d, after %q: saw %q, and one by one %q", seed, together[max(i-3, 0):i], together[i], oneByOne[i])
						}
					}
					testkit.WantEqual(t, "things seen", len(together), len(oneByOne))
				}
			})
		}
	}
}

// testify returns all that a witness sees of a backlog, and what is stored in the end.
func testify(t *testing.T, cfg brock.SubscriptionConfig, batched bool, seed uint64) (seen []string) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		s := testkit.OpenStore(t, brock.Options{NoSync: true, MaintenanceInterval: brock.Unlimited})
		cfg.AckTimeout, cfg.MaxAttemptTime = 10*time.Second, time.Minute
		cfg.Retry.Backoff, cfg.Retry.MaxBackoff = time.Hour, time.Hour
		publishBacklog(s, cfg.Topic, backlogSize)
		w := &witness{seed: seed, sub: s.MustSubscribe(cfg), began: time.Now()}
		stop := runInBackground(s, func(ctx context.Context) error {
			if batched {
				return w.sub.RunBatch(ctx, brock.Batch{Size: 20}, forEach(w.handle))
			}
			return w.sub.Run(ctx, w.handle)
		})
		time.Sleep(100 * time.Hour)
		stop()
		stats := w.sub.Stats()
		testkit.WantEqual(t, "backlog", stats.Backlog, 0)
		w.note("delivered %d, retries %d, dead letters %d", stats.Delivered, stats.Retries, stats.DeadLettered)
		seen = slices.Concat(w.seen, testkit.PayloadsOf(s.RecordsOf("receipts")))
	})
	return seen
}

// This runs on the real clock, so bundles end at moments that no seed repeats.
func TestEachMessageSucceedsOnceAndInOrderAmongFailures(t *testing.T) {
	t.Parallel()
	for _, mode := range []brock.Mode{brock.Exclusive, brock.Shared, brock.KeyShared} {
		for _, batched := range testkit.Variants(t, []bool{false, true}) {
			t.Run(fmt.Sprintf("%s, batched %v", testkit.ModeNames[mode], batched), func(t *testing.T) {
				consumeAmongFailures(t, mode, 1, batched)
				consumeAmongFailures(t, mode, 4, batched)
			})
		}
	}
}

func consumeAmongFailures(t *testing.T, mode brock.Mode, workers int, batched bool) {
	t.Helper()
	const keys, rounds, failEvery = 50, 5, 397
	s := testkit.OpenStore(t, brock.Options{NoSync: true})
	cfg := testkit.BillingConfig(mode)
	cfg.Workers = workers
	cfg.Retry.Backoff = 2 * time.Millisecond
	s.Partitioned(cfg.Topic, 3)
	sub := s.MustSubscribe(cfg)
	for range rounds {
		publishBacklog(s, cfg.Topic, keys)
	}

	ctx, stop := context.WithCancel(s.Ctx)
	defer stop()
	var mu sync.Mutex
	succeeded := map[brock.ID]bool{}
	lastOfKey := map[string]uint64{}
	succeeds := func(d *brock.Delivery) bool {
		mu.Lock()
		defer mu.Unlock()
		if d.ID.Seq%failEvery == 0 && d.Attempt == 1 {
			return false
		}
		if succeeded[d.ID] || d.ID.Seq%failEvery != 0 && d.Attempt != 1 || mode != brock.Shared && d.ID.Seq < lastOfKey[d.Key] {
			t.Errorf("attempt %d at %v came after %d of its key; it had succeeded: %v", d.Attempt, d.ID, lastOfKey[d.Key], succeeded[d.ID])
		}
		succeeded[d.ID] = true
		lastOfKey[d.Key] = d.ID.Seq
		if len(succeeded) == rounds*backlogSize {
			stop()
		}
		return true
	}

	if batched {
		testkit.Check(t, sub.RunBatch(ctx, brock.Batch{Size: 30}, func(_ context.Context, ds []*brock.Delivery) error {
			failed := map[string]bool{} // the chains whose later messages will come again
			for _, d := range ds {
				if chain := chainOf(mode, d); !failed[chain] && !succeeds(d) {
					d.Fail(testkit.ErrDeclined)
					failed[chain] = true
				}
			}
			return nil
		}))
	} else {
		testkit.Check(t, sub.Run(ctx, func(_ context.Context, d *brock.Delivery) error {
			if !succeeds(d) {
				return testkit.ErrDeclined
			}
			return nil
		}))
	}
	testkit.WantEqual(t, "backlog", sub.Stats().Backlog, 0)
}

// chainOf names the messages that a mode keeps in order with d.
func chainOf(mode brock.Mode, d *brock.Delivery) string {
	switch mode {
	case brock.Shared:
		return fmt.Sprint(d.ID)
	case brock.KeyShared:
		return d.Key
	}
	return strconv.Itoa(d.ID.Partition)
}

// Messages of this size are never bundled, so each attempt at a bundle comes to nothing.
func TestPartitionsOfLargeMessagesTakeTurns(t *testing.T) {
	const count, batchSize = 200, 10
	testkit.InEveryMode(t, func(t testkit.Bubble, s *testkit.Store, cfg brock.SubscriptionConfig) {
		large := brock.Message{Payload: make([]byte, 8<<10)}
		testkit.Must(s.Partitioned(cfg.Topic, 2).Publish(s.Ctx, slices.Repeat([]brock.Message{large}, count)...))
		var lead, greatestLead int // of one partition over the other
		handler := brock.Handler(func(_ context.Context, d *brock.Delivery) error {
			lead += 2*d.ID.Partition - 1
			greatestLead = max(greatestLead, lead, -lead)
			return nil
		})

		single := s.MustSubscribe(cfg)
		runInBackground(s, func(ctx context.Context) error { return single.Run(ctx, handler) })()
		testkit.WantEqual(t, "the greatest lead in Run", greatestLead, 1)

		cfg.Name = "in-batches"
		batched := s.MustSubscribe(cfg)
		runInBackground(s, func(ctx context.Context) error {
			return batched.RunBatch(ctx, brock.Batch{Size: batchSize}, forEach(handler))
		})()
		testkit.WantEqual(t, "the greatest lead in RunBatch", greatestLead, batchSize)
	})
}

func TestAnAckOfAnEarlierConsumersDeliveryKeepsItFromTheHandler(t *testing.T) {
	testkit.InEveryMode(t, func(t testkit.Bubble, s *testkit.Store, cfg brock.SubscriptionConfig) {
		publishBacklog(s, cfg.Topic, backlogSize)
		earlier := s.MustSubscribe(cfg)
		late := s.TakeReady(earlier, backlogSize)[troubledSeq+1]
		testkit.Check(t, earlier.Close())

		sub := s.MustSubscribe(cfg)
		handled := 0
		runInBackground(s, func(ctx context.Context) error {
			return sub.Run(ctx, func(ctx context.Context, d *brock.Delivery) error {
				handled++
				switch d.ID.Seq {
				case troubledSeq:
					return sub.Ack(ctx, late)
				case late.ID.Seq:
					t.Errorf("message %d came after its ack", d.ID.Seq)
				}
				return nil
			})
		})()
		testkit.WantEqual(t, "handled", handled, backlogSize-1)
	})
}

// quickly is a handler's time for each message, at which one worker of KeyShared keeps a partition from the others.
const quickly = time.Microsecond

func TestAnEmitThatWaitsHoldsNothingBackFromAnIdleWorker(t *testing.T) {
	t.Parallel()
	for _, batched := range []bool{false, true} {
		t.Run(fmt.Sprintf("batched %v", batched), func(t *testing.T) {
			testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
				s.FillInvoices()
				cfg := testkit.BillingConfig(brock.KeyShared)
				cfg.Workers = 2
				publishBacklog(s, cfg.Topic, backlogSize)
				var handled atomic.Int64
				handler := func(ctx context.Context, d *brock.Delivery) error {
					time.Sleep(quickly)
					handled.Add(1)
					if d.ID.Seq == troubledSeq {
						return testkit.EmitLabel(ctx, d)
					}
					return nil
				}
				sub := s.MustSubscribe(cfg)
				defer runInBackground(s, func(ctx context.Context) error {
					if batched {
						return sub.RunBatch(ctx, brock.Batch{Size: 20}, forEach(handler))
					}
					return sub.Run(ctx, handler)
				})()
				time.Sleep(time.Second)
				testkit.WantEqual(t, "handled", handled.Load(), backlogSize)
			})
		})
	}
}

func TestABatchDoesNotWaitForMoreWhileAnotherPartitionHasABacklog(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		const batchSize = 20
		var byPartition [2][]brock.Message
		publishBacklog(s, s.Partitioned("probe", 2).Name(), backlogSize)
		for _, r := range s.RecordsOf("probe") {
			byPartition[r.ID.Partition] = append(byPartition[r.ID.Partition], r.Message)
		}
		backlog, straggler := byPartition[0], byPartition[1][0]

		cfg := testkit.BillingConfig(brock.KeyShared)
		cfg.Workers = 2
		topic := s.Partitioned(cfg.Topic, 2)
		testkit.Must(topic.Publish(s.Ctx, backlog...))
		var handled atomic.Int64
		handler := func(ctx context.Context, d *brock.Delivery) error {
			if d.ID.Seq == troubledSeq {
				if _, err := topic.Publish(ctx, straggler); err != nil {
					return err
				}
			}
			time.Sleep(quickly)
			handled.Add(1)
			return nil
		}
		sub := s.MustSubscribe(cfg)
		defer runInBackground(s, func(ctx context.Context) error {
			return sub.RunBatch(ctx, brock.Batch{Size: batchSize, Wait: time.Minute}, forEach(handler))
		})()
		time.Sleep(time.Second)
		if left := len(backlog) + 1 - int(handled.Load()); left >= batchSize {
			t.Errorf("%d messages are left", left)
		}
	})
}
