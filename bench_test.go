package brock_test

import (
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/brock/brock"
)

var scale = flag.Int("scale", 500_000, "messages in the benchmarks that measure growth")

const payloadSize = 256

func randomMessages(n int) []brock.Message {
	msgs := make([]brock.Message, n)
	for i := range msgs {
		msgs[i].Payload = make([]byte, payloadSize)
		must(rand.Read(msgs[i].Payload))
	}
	return msgs
}

func reportRate(b *testing.B, messages int) {
	b.Helper()
	b.ReportMetric(float64(messages)/b.Elapsed().Seconds(), "msg/s")
}

// fill publishes n messages in batches of 100.
func fill(b *testing.B, topic *brock.Topic, n int) {
	b.Helper()
	batch := randomMessages(100)
	for ; n > 0; n -= len(batch) {
		must(topic.Publish(b.Context(), batch[:min(n, len(batch))]...))
	}
}

// drain runs h on n messages.
func drain(b *testing.B, sub *brock.Subscription, n int, h func(*brock.Delivery)) {
	b.Helper()
	ctx, stop := context.WithCancel(b.Context())
	defer stop()
	var seen atomic.Int64
	check(b, sub.Run(ctx, func(_ context.Context, d *brock.Delivery) error {
		if h(d); seen.Add(1) == int64(n) {
			stop()
		}
		return nil
	}))
}

func ignore(*brock.Delivery) {}

// Each operation is one message.
func BenchmarkPublish(b *testing.B) {
	for _, mode := range []string{"synced", "nosync"} {
		for _, load := range []struct{ publishers, batch int }{{1, 1}, {64, 1}, {1, 100}} {
			b.Run(fmt.Sprintf("%s/publishers=%d/batch=%d", mode, load.publishers, load.batch), func(b *testing.B) {
				s := openStore(b, brock.Options{NoSync: mode == "nosync"})
				s.subscribe(brock.SubscriptionConfig{Topic: "t", Name: "s"})
				topic, batch := s.topic("t"), randomMessages(load.batch)
				var sent atomic.Int64
				var publishers sync.WaitGroup
				b.ReportAllocs()
				b.ResetTimer()
				for range load.publishers {
					publishers.Go(func() {
						for sent.Add(int64(load.batch)) < int64(b.N+load.batch) {
							must(topic.Publish(s.ctx, batch...))
						}
					})
				}
				publishers.Wait()
				reportRate(b, b.N)
			})
		}
	}
}

// Each operation is one message of a backlog, handled and acked.
func BenchmarkConsume(b *testing.B) {
	for _, cfg := range []brock.SubscriptionConfig{
		{Topic: "t", Name: "exclusive"},
		{Topic: "t", Name: "shared-4", Mode: brock.Shared, Workers: 4},
	} {
		b.Run(cfg.Name, func(b *testing.B) {
			s := openStore(b, brock.Options{})
			s.subscribe(cfg)
			fill(b, s.topic("t"), b.N)
			s.reopen()
			sub := s.subscribe(cfg)
			b.ReportAllocs()
			b.ResetTimer()
			drain(b, sub, b.N, ignore)
			reportRate(b, b.N)
		})
	}
}

// Each operation is one synced Publish, timed until its handler starts.
func BenchmarkLatency(b *testing.B) {
	s := openStore(b, brock.Options{})
	sub := s.subscribe(brock.SubscriptionConfig{Topic: "t", Name: "s"})
	topic, msg := s.topic("t"), randomMessages(1)
	arrived := make(chan time.Time, 1)
	latencies := make([]time.Duration, b.N)
	var publisher sync.WaitGroup
	b.ReportAllocs()
	b.ResetTimer()
	publisher.Go(func() {
		for i := range latencies {
			start := time.Now()
			must(topic.Publish(s.ctx, msg...))
			latencies[i] = (<-arrived).Sub(start)
		}
	})
	drain(b, sub, b.N, func(*brock.Delivery) { arrived <- time.Now() })
	publisher.Wait()
	reportRate(b, b.N)
	slices.Sort(latencies)
	b.ReportMetric(float64(latencies[b.N/2].Microseconds()), "p50-µs")
	b.ReportMetric(float64(latencies[b.N*99/100].Microseconds()), "p99-µs")
}

// Each operation publishes a backlog of -scale messages, reopens the store, and consumes it.
func BenchmarkBacklog(b *testing.B) {
	for b.Loop() {
		s := openStore(b, brock.Options{})
		cfg := brock.SubscriptionConfig{Topic: "t", Name: "s"}
		s.subscribe(cfg)
		peak := watchMemory(b)
		b.ReportMetric(float64(*scale)/timed(func() { fill(b, s.topic("t"), *scale) }), "published/s")
		var opens []float64
		for range 5 {
			check(b, s.Close())
			opens = append(opens, timed(s.open))
		}
		b.ReportMetric(1000*slices.Sorted(slices.Values(opens))[2], "open-ms")
		sub := s.subscribe(cfg)
		b.ReportMetric(float64(*scale)/timed(func() { drain(b, sub, *scale, ignore) }), "consumed/s")
		b.ReportMetric(peak(), "peak-anon-MB")
		check(b, s.Close())
	}
}

// timed returns how many seconds f took.
func timed(f func()) float64 {
	start := time.Now()
	f()
	return time.Since(start).Seconds()
}

// watchMemory samples the process's anonymous resident memory until the function
// that it returns is called, which gives the peak in MB. Only Linux reports it.
func watchMemory(b *testing.B) func() float64 {
	b.Helper()
	debug.FreeOSMemory()
	stop, result := make(chan struct{}), make(chan float64)
	go func() {
		var peak float64
		for tick := time.Tick(10 * time.Millisecond); ; {
			peak = max(peak, statusMB("RssAnon"))
			select {
			case <-tick:
			case <-stop:
				result <- peak
				return
			}
		}
	}()
	return func() float64 {
		close(stop)
		return <-result
	}
}

// statusMB returns a figure of /proc/self/status, or 0 where there is none.
func statusMB(field string) (kB float64) {
	status, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(status), field+":")
	_, _ = fmt.Sscan(rest, &kB)
	return kB * 1024 / 1e6
}
