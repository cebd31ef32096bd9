package isolation_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime/debug"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/testkit"
)

var uncapped = brock.TopicConfig{Retention: brock.Retention{OrphanCap: brock.Unlimited}}

// atFullAndATenth runs a benchmark at a tenth of a size and at that size, each on a new store.
func atFullAndATenth(b *testing.B, full int, run func(b *testing.B, s *testkit.Store, count int)) {
	b.Helper()
	for _, count := range []int{full / 10, full} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			for b.Loop() {
				s := testkit.OpenStore(b, testkit.ManualUpkeep)
				run(b, s, count)
				testkit.Check(b, s.Close())
			}
		})
	}
}

func timeOf(work func()) time.Duration {
	start := time.Now()
	work()
	return time.Since(start)
}

// timeOfOpen returns the median of three.
func timeOfOpen(s *testkit.Store) time.Duration {
	var times []time.Duration
	for range 3 {
		testkit.Check(s.TB, s.Close())
		times = append(times, timeOf(s.Open))
	}
	slices.Sort(times)
	return times[1]
}

// Messages of 256 bytes are published to one store, and as many are scheduled in another, at random times in the next year.
func BenchmarkScheduling(b *testing.B) {
	for _, named := range []bool{false, true} {
		b.Run(fmt.Sprint("named=", named), func(b *testing.B) {
			atFullAndATenth(b, 10_000_000, func(b *testing.B, s *testkit.Store, count int) {
				b.Helper()
				payload := make([]byte, 256)
				plain := testkit.OpenStore(b, testkit.ManualUpkeep)
				peak := testkit.WatchMemory(b)
				publishing := timeOf(func() {
					publishMany(plain, plain.MustConfigure("orders", uncapped), count, func(int) brock.Message { return brock.Message{Payload: payload} })
				})
				b.ReportMetric(peak(), "publish-peak-anon-MB")
				testkit.Check(b, plain.Close())
				testkit.Check(b, os.RemoveAll(plain.Path))

				emptyOpen := timeOfOpen(s)
				tomorrow, random := time.Now().Add(24*time.Hour), rand.New(rand.NewPCG(1, 2))
				peak = testkit.WatchMemory(b)
				scheduling := timeOf(func() {
					publishMany(s, s.MustTopic("orders"), count, func(i int) brock.Message {
						schedule := brock.Schedule{At: tomorrow.Add(time.Duration(random.Int64N(int64(365 * 24 * time.Hour))))}
						if named {
							schedule.Name = strconv.Itoa(i)
						}
						return brock.Message{Payload: payload, Schedule: &schedule}
					})
				})
				b.ReportMetric(peak(), "peak-anon-MB")
				debug.FreeOSMemory()
				b.ReportMetric(testkit.StatusMB("RssAnon"), "anon-MB-after")
				b.ReportMetric(float64(count)/scheduling.Seconds(), "scheduled/s")
				b.ReportMetric(publishing.Seconds()/scheduling.Seconds(), "of-publishing")
				b.ReportMetric(milliseconds(timeOfOpen(s)-emptyOpen), "added-open-ms")

				b.ReportMetric(milliseconds(timeOf(func() {
					for _, err := range s.MustTopic("orders").Scheduled(s.Ctx) {
						testkit.Check(b, err)
						break
					}
				})), "first-listed-ms")
				debug.FreeOSMemory()
				b.ReportMetric(testkit.StatusMB("RssAnon"), "anon-MB-reopened")
				testkit.WantEqual(b, "scheduled", s.MustTopic("orders").Stats().Scheduled, int64(count))
			})
		})
	}
}

// Messages of 256 bytes are due at random times in one second. The rate counts from the start of that second.
func BenchmarkReleasingSchedules(b *testing.B) {
	atFullAndATenth(b, 1_000_000, func(b *testing.B, s *testkit.Store, count int) {
		b.Helper()
		orders, payload, random := s.MustConfigure("orders", uncapped), make([]byte, 256), rand.New(rand.NewPCG(1, 2))
		second := time.Now().Add(time.Second + time.Duration(count)*8*time.Microsecond)
		spread := time.Duration(count) * time.Microsecond // a tenth of the messages get a tenth of the second
		publishMany(s, orders, count, func(int) brock.Message {
			return brock.Message{Payload: payload, Schedule: &brock.Schedule{At: second.Add(time.Duration(random.Int64N(int64(spread))))}}
		})
		if time.Now().After(second) {
			b.Fatal("the messages were due before all were scheduled")
		}
		<-time.After(time.Until(second))
		took := reportPause(b, s, "release", func() {
			for tick := time.Tick(5 * time.Millisecond); orders.Stats().Heads[0] < uint64(count); {
				<-tick
			}
		})
		b.ReportMetric(float64(count)/took.Seconds(), "released/s")
	})
}

// On a quiet Log, a thousand messages are due 5 ms apart. Lateness counts until the handler has the message.
func BenchmarkLatenessOfSchedules(b *testing.B) {
	const count = 1000
	for b.Loop() {
		s := testkit.OpenStore(b, brock.Options{})
		sub, start := s.MustSubscribe(testkit.BillingConfig(brock.Exclusive)), time.Now().Add(time.Second)
		publishMany(s, s.MustTopic("orders"), count, func(i int) brock.Message {
			due := start.Add(time.Duration(i) * 5 * time.Millisecond)
			return brock.Message{EventTime: due, Schedule: &brock.Schedule{At: due}}
		})
		var late []time.Duration
		testkit.Check(b, sub.Run(s.Ctx, func(_ context.Context, d *brock.Delivery) error {
			if late = append(late, time.Since(d.EventTime)); len(late) == count {
				return sub.Close()
			}
			return nil
		}))
		slices.Sort(late)
		b.ReportMetric(milliseconds(late[0]), "least-ms")
		b.ReportMetric(milliseconds(late[count/2]), "p50-ms")
		b.ReportMetric(milliseconds(late[count*99/100]), "p99-ms")
	}
}

// Four workers run for ten seconds. The first burst is left out of the count.
func BenchmarkRateHolds(b *testing.B) {
	for _, field := range []string{"Rate", "KeyRate"} {
		b.Run(field, func(b *testing.B) {
			atFullAndATenth(b, 10_000, func(b *testing.B, s *testkit.Store, perSecond int) {
				b.Helper()
				cfg := testkit.BillingConfig(brock.Shared)
				cfg.Workers = 4
				if rate := (brock.Rate{N: perSecond, Per: time.Second}); field == "Rate" {
					cfg.Rate = rate
				} else {
					cfg.KeyRate = rate
				}
				sub := s.MustSubscribe(cfg)
				publishMany(s, s.MustTopic("orders"), 12*perSecond, func(int) brock.Message { return brock.Message{Key: "k"} })
				ctx, stop := context.WithTimeout(s.Ctx, 10*time.Second)
				defer stop()
				testkit.Check(b, sub.Run(ctx, testkit.AlwaysAck))
				b.ReportMetric(float64(sub.Stats().Delivered-int64(perSecond))/float64(10*perSecond), "of-the-rate")
			})
		})
	}
}

// Each key has one message, and its token does not come back during the run.
func BenchmarkKeyRateWithDistinctKeys(b *testing.B) {
	atFullAndATenth(b, 1_000_000, func(b *testing.B, s *testkit.Store, count int) {
		b.Helper()
		cfg := testkit.BillingConfig(brock.KeyShared)
		cfg.KeyRate = brock.Rate{N: 1, Per: time.Hour}
		publishMany(s, s.MustConfigure("orders", uncapped), count, func(i int) brock.Message { return brock.Message{Key: strconv.Itoa(i)} })
		s.Reopen()
		before := liveHeapMB()
		took := timeOf(func() { testkit.WantEqual(b, "handled", runUntilMarker(s, cfg), count) })
		b.ReportMetric(float64(count)/took.Seconds(), "consumed/s")
		b.ReportMetric(liveHeapMB()-before, "added-heap-MB")
	})
}
