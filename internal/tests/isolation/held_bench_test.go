package isolation_test

import (
	"context"
	"flag"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/testkit"
)

var (
	heldCount  = flag.Int("held", 5_000_000, "how many messages BenchmarkHeldBack holds back")
	retryCount = flag.Int("retries", 1_000_000, "how many messages BenchmarkVariedRetries retries")
)

var (
	healthyPayload = make([]byte, 100)
	heldPayload    = append([]byte("!"), healthyPayload[1:]...)
)

func healthyMessage(i int) brock.Message {
	return brock.Message{Key: "healthy-" + strconv.Itoa(i%1000), Payload: healthyPayload}
}

// A cost is the time that some work took, by the clock and on the processors.
type cost struct{ wall, cpu time.Duration }

// runUntil runs a subscription until the handler has reported true count times.
func runUntil(s *testkit.Store, sub *brock.Subscription, count int, h func(*brock.Delivery) (counts bool, err error)) cost {
	ctx, stop := context.WithCancel(s.Ctx)
	defer stop()
	var counted atomic.Int64
	start, startCPU := time.Now(), testkit.CPUTime(s.TB)
	testkit.Check(s.TB, sub.Run(ctx, func(_ context.Context, d *brock.Delivery) error {
		counts, err := h(d)
		if counts && counted.Add(1) == int64(count) {
			stop()
		}
		return err
	}))
	return cost{time.Since(start), testkit.CPUTime(s.TB) - startCPU}
}

// A trouble is one way of holding messages back.
type trouble struct {
	name         string
	mode         brock.Mode
	skipOutdated bool
	keys         int // of the held messages; 0 gives them none
	// interleaved puts a healthy message after each held one.
	interleaved bool
	// handle is what the handler does with a held message.
	handle func() error
}

func failForAnHour() error { return retryAfter(time.Hour) }

func failForHours() error { return retryAfter(time.Hour + rand.N(time.Hour)) }

func takeAMillisecond() error {
	time.Sleep(time.Millisecond)
	return nil
}

// BenchmarkHeldBack reports the rate of healthy messages beside -held others, as a share of their rate with none, and the
// peak memory from the first publish to the end. first-s is the time to the first healthy message past them all after a reopen.
func BenchmarkHeldBack(b *testing.B) {
	for _, tr := range []trouble{
		{name: "stuck-key", mode: brock.KeyShared, keys: 1, handle: failForAnHour},
		{name: "stuck-key-interleaved", mode: brock.KeyShared, keys: 1, interleaved: true, handle: failForAnHour},
		{name: "stuck-keys-interleaved", mode: brock.KeyShared, keys: 50_000, interleaved: true, handle: failForAnHour},
		{name: "busy-key", mode: brock.KeyShared, keys: 1, handle: takeAMillisecond},
		{name: "busy-key-skip-outdated", mode: brock.Shared, skipOutdated: true, keys: 1, handle: takeAMillisecond},
		{name: "retries", mode: brock.Shared, handle: failForAnHour},
		{name: "retries-interleaved", mode: brock.Shared, interleaved: true, handle: failForAnHour},
		{name: "retries-skip-outdated", mode: brock.Shared, skipOutdated: true, keys: *heldCount, handle: failForAnHour},
		{name: "retries-varied", mode: brock.Shared, handle: failForHours},
	} {
		b.Run(tr.name, func(b *testing.B) {
			for b.Loop() {
				tr.measure(b)
			}
		})
	}
}

func (tr trouble) measure(b *testing.B) {
	b.Helper()
	s := testkit.OpenStore(b, testkit.ManualUpkeep)
	cfg := brock.SubscriptionConfig{Topic: "orders", Name: "s", Mode: tr.mode, SkipOutdated: tr.skipOutdated, Workers: 4}
	sub := s.MustSubscribe(cfg)
	healthyFlow := func(count int) cost {
		publishMany(s, s.MustTopic(cfg.Topic), count, healthyMessage)
		return runUntil(s, sub, count, tr.handler)
	}
	const sample, few = 2_000_000, 500
	normal := healthyFlow(sample)

	peak := testkit.WatchMemory(b)
	total := *heldCount
	if tr.interleaved {
		total *= 2
	}
	publishMany(s, s.MustTopic(cfg.Topic), total, tr.message)
	publishMany(s, s.MustTopic(cfg.Topic), few, healthyMessage)
	passing := runUntil(s, sub, total-*heldCount+few, tr.handler)
	if tr.interleaved {
		b.ReportMetric(float64(*heldCount)/passing.wall.Seconds()/(sample/normal.wall.Seconds()), "x-normal-among")
	}
	beside := healthyFlow(sample)
	b.ReportMetric(normal.wall.Seconds()/beside.wall.Seconds(), "x-normal")
	b.ReportMetric(normal.cpu.Seconds()/beside.cpu.Seconds(), "x-normal-cpu")
	b.ReportMetric(liveHeapMB(), "live-MB")

	s.Reopen()
	sub = s.MustSubscribe(cfg)
	b.ReportMetric(healthyFlow(few).wall.Seconds(), "first-s")
	b.ReportMetric(normal.wall.Seconds()/healthyFlow(sample).wall.Seconds(), "x-normal-reopened")
	b.ReportMetric(peak(), "peak-MB")
	testkit.Check(b, s.Close())
}

func (tr trouble) message(i int) brock.Message {
	if tr.interleaved {
		if i%2 == 1 {
			return healthyMessage(i / 2)
		}
		i /= 2
	}
	if tr.keys == 0 {
		return brock.Message{Payload: heldPayload}
	}
	return brock.Message{Key: "held-" + strconv.Itoa(i%tr.keys), Payload: heldPayload}
}

func (tr trouble) handler(d *brock.Delivery) (healthy bool, err error) {
	if d.Payload[0] == heldPayload[0] {
		return false, tr.handle()
	}
	return true, nil
}

// BenchmarkVariedRetries fails each of -retries messages once. It reports what delays of up to
// a second cost, as a multiple of what one delay of a second does, and the peak memory.
func BenchmarkVariedRetries(b *testing.B) {
	for _, mode := range []brock.Mode{brock.Shared, brock.KeyShared} {
		b.Run(testkit.ModeNames[mode], func(b *testing.B) {
			for b.Loop() {
				one := retryEachOnce(b, mode, func() time.Duration { return time.Second })
				peak := testkit.WatchMemory(b)
				varied := retryEachOnce(b, mode, func() time.Duration { return rand.N(time.Second) })
				b.ReportMetric(peak(), "peak-MB")
				b.ReportMetric(float64(*retryCount)/varied.wall.Seconds(), "msg/s")
				b.ReportMetric(varied.wall.Seconds()/one.wall.Seconds(), "x-one-delay")
				b.ReportMetric(varied.cpu.Seconds()/one.cpu.Seconds(), "x-one-delay-cpu")
			}
		})
	}
}

func retryEachOnce(b *testing.B, mode brock.Mode, delay func() time.Duration) cost {
	b.Helper()
	s := testkit.OpenStore(b, testkit.ManualUpkeep)
	defer func() { testkit.Check(b, s.Close()) }()
	sub := s.MustSubscribe(brock.SubscriptionConfig{Topic: "orders", Name: "s", Mode: mode, Workers: 4})
	payload := make([]byte, 300)
	publishMany(s, s.MustTopic("orders"), *retryCount, func(i int) brock.Message {
		return brock.Message{Key: strconv.Itoa(i), Payload: payload}
	})
	return runUntil(s, sub, *retryCount, func(d *brock.Delivery) (bool, error) {
		if d.Attempt == 1 {
			return false, retryAfter(delay())
		}
		return true, nil
	})
}
