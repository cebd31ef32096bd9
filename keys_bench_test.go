package brock_test

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/testkit"
)

// Each operation publishes to a new plain store and to a new encrypted one, in an order that
// alternates, and consumes each from its disk. The figures are the medians of the pairs.
func BenchmarkEncryption(b *testing.B) {
	for _, load := range []struct{ publishers, batch, messages int }{{1, 1, 3000}, {64, 1, 128_000}, {1, 100, 500_000}} {
		b.Run(fmt.Sprintf("publishers=%d/batch=%d", load.publishers, load.batch), func(b *testing.B) {
			measure := func(keys *brock.Keys) (publishing, consuming float64) {
				s := testkit.OpenStore(b, brock.Options{Keys: keys, MaintenanceInterval: brock.Unlimited})
				cfg := brock.SubscriptionConfig{Topic: "t", Name: "s"}
				s.MustSubscribe(cfg)
				topic, batch := s.MustTopic("t"), randomMessages(load.batch)
				publishing = timed(func() {
					var publishers sync.WaitGroup
					for range load.publishers {
						publishers.Go(func() {
							for range load.messages / load.publishers / load.batch {
								testkit.Must(topic.Publish(s.Ctx, batch...))
							}
						})
					}
					publishers.Wait()
				})
				s.Reopen()
				consuming = timed(func() { drain(b, s.MustSubscribe(cfg), load.messages, ignore) })
				testkit.Check(b, errors.Join(s.Close(), os.RemoveAll(s.Path)))
				return publishing, consuming
			}
			var publishingCosts, consumingCosts []float64
			for b.Loop() {
				var publishing, consuming [2]float64
				for turn := range 2 {
					side := (turn + len(publishingCosts)) % 2
					publishing[side], consuming[side] = measure([]*brock.Keys{nil, testkit.Keys(1)}[side])
				}
				publishingCosts = append(publishingCosts, 100*(1-publishing[0]/publishing[1]))
				consumingCosts = append(consumingCosts, 100*(1-consuming[0]/consuming[1]))
			}
			median := func(costs []float64) float64 { return slices.Sorted(slices.Values(costs))[len(costs)/2] }
			b.ReportMetric(median(publishingCosts), "%-of-publish-rate")
			b.ReportMetric(median(consumingCosts), "%-of-consume-rate")
		})
	}
}
