package brock_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/brock/brock"
)

// consumeRate returns how many messages a second a subscription handles, of a backlog of n over 1,000 keys.
func consumeRate(b *testing.B, mode brock.Mode, workers, n int, h func(*brock.Delivery)) float64 {
	b.Helper()
	s := openStore(b, manualUpkeep)
	defer func() { check(b, s.Close()) }()
	sub := s.subscribe(brock.SubscriptionConfig{Topic: "in", Name: "s", Mode: mode, Workers: workers})
	s.subscribe(brock.SubscriptionConfig{Topic: "out", Name: "s"})
	batch := randomMessages(1000)
	for i := range batch {
		batch[i].Key = fmt.Sprint("key-", i)
	}
	for range n / len(batch) {
		must(s.topic("in").Publish(s.ctx, batch...))
	}
	return float64(n) / timed(func() { drain(b, sub, n, h) })
}

func BenchmarkKeyShared(b *testing.B) {
	b.Run("handler=1ms", func(b *testing.B) {
		slow := func(*brock.Delivery) { time.Sleep(time.Millisecond) }
		for b.Loop() {
			one, many := consumeRate(b, brock.KeyShared, 1, 2000, slow), consumeRate(b, brock.KeyShared, 32, 64_000, slow)
			b.ReportMetric(many, "msg/s")
			b.ReportMetric(many/one, "x-one-worker")
		}
	})
	b.Run("handler=empty", func(b *testing.B) {
		for b.Loop() {
			shared, keyed := consumeRate(b, brock.Shared, 4, *scale, ignore), consumeRate(b, brock.KeyShared, 4, *scale, ignore)
			b.ReportMetric(keyed, "msg/s")
			b.ReportMetric(keyed/shared, "x-shared")
		}
	})
}

// One ordered worker emits each message. One that paid a sync for each would run at the rate of a lone publisher.
func BenchmarkEmit(b *testing.B) {
	for b.Loop() {
		rate := consumeRate(b, brock.Exclusive, 1, *scale/2, func(d *brock.Delivery) { d.Emit("out", d.Message) })
		s := openStore(b, manualUpkeep)
		perSync := timed(func() {
			for range 1000 {
				s.publish("t", "x")
			}
		}) / 1000
		b.ReportMetric(rate, "msg/s")
		b.ReportMetric(rate*perSync, "msg/sync")
	}
}
