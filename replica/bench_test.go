package replica_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/testkit"
	"github.com/brock/brock/replica"
)

const messageSize = 256

func messages(count int) []brock.Message {
	msgs := make([]brock.Message, count)
	for i := range msgs {
		msgs[i].Payload = make([]byte, messageSize)
		_, _ = rand.Read(msgs[i].Payload) // it never fails
	}
	return msgs
}

// A bench is a store whose backlog has no limit, with a Replicator unless its target is nil.
type bench struct {
	*testkit.Store
	topic      *brock.Topic
	replicator *running
}

func newBench(b *testing.B, to replica.Target) *bench {
	b.Helper()
	s := testkit.OpenStore(b, brock.Options{MaintenanceInterval: brock.Unlimited, Logger: slog.New(slog.DiscardHandler)})
	s.MustSubscribe(brock.SubscriptionConfig{Topic: "t", Name: "s"})
	result := &bench{Store: s, topic: s.MustTopic("t")}
	if to != nil {
		result.replicator = startSynced(s, to)
	}
	return result
}

func (s *bench) timePublishing(publishers, batch, total int) float64 {
	msgs, began := messages(batch), time.Now()
	var group sync.WaitGroup
	for range publishers {
		group.Go(func() {
			for range total / publishers / batch {
				testkit.Must(s.topic.Publish(s.Ctx, msgs...))
			}
		})
	}
	group.Wait()
	return time.Since(began).Seconds()
}

func (s *bench) remove() {
	if s.replicator != nil {
		testkit.Check(s.TB, s.replicator.stop())
	}
	testkit.Check(s.TB, errors.Join(s.Close(), os.RemoveAll(s.Path)))
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// An outage is a target that fails each upload while it is down.
type outage struct {
	replica.Target
	isDown atomic.Bool
}

func (o *outage) Create(ctx context.Context, name string, data []byte) error {
	if o.isDown.Load() {
		return testkit.ErrOutage
	}
	return o.Target.Create(ctx, name, data)
}

// elsewhere returns a directory that does not share the store's disk, where there is one.
func elsewhere(b *testing.B) string {
	b.Helper()
	dir, err := os.MkdirTemp("/dev/shm", "brock-replica-") //nolint:usetesting // b.TempDir is on the store's disk
	if err != nil {
		b.Skip(err)
	}
	b.Cleanup(func() { testkit.Check(b, os.RemoveAll(dir)) })
	return dir
}

// Each operation publishes to a new store with no replica and to a new one with, in an order that alternates.
func BenchmarkCostToPublishers(b *testing.B) {
	for _, where := range []string{"elsewhere", "same-disk", "down"} {
		for _, load := range []struct{ publishers, batch, total int }{{1, 1, 6000}, {64, 1, 128_000}, {1, 100, 400_000}} {
			b.Run(fmt.Sprintf("%s/publishers=%d/batch=%d", where, load.publishers, load.batch), func(b *testing.B) {
				measure := func(replicates bool) float64 {
					dir := b.TempDir()
					if where != "same-disk" {
						dir = elsewhere(b)
					}
					target := &outage{Target: replica.Dir(dir)}
					s := newBench(b, map[bool]replica.Target{true: target}[replicates])
					target.isDown.Store(where == "down")
					took := s.timePublishing(load.publishers, load.batch, load.total)
					target.isDown.Store(false)
					s.remove()
					testkit.Check(b, os.RemoveAll(dir))
					return took
				}
				var costs []float64
				for b.Loop() {
					took := map[bool]float64{}
					for turn := range 2 {
						replicates := (turn+len(costs))%2 == 0
						took[replicates] = measure(replicates)
					}
					costs = append(costs, 100*(1-took[false]/took[true]))
				}
				b.ReportMetric(median(costs), "%-of-rate")
			})
		}
	}
}

// BenchmarkLag publishes 100,000 messages a second for 10 s.
func BenchmarkLag(b *testing.B) {
	for b.Loop() {
		s := newBench(b, replica.Dir(b.TempDir()))
		msgs, began := messages(500), time.Now()
		var worst time.Duration
		for i := range 2000 {
			time.Sleep(time.Until(began.Add(time.Duration(i) * 5 * time.Millisecond)))
			testkit.Must(s.topic.Publish(s.Ctx, msgs...))
			worst = max(worst, s.replicator.Stats().Lag)
		}
		b.ReportMetric(1e6/time.Since(began).Seconds(), "messages/s")
		b.ReportMetric(worst.Seconds(), "worst-lag-s")
		s.remove()
	}
}

// BenchmarkLongOutage publishes 1 GB with no replica, and again with one that is down.
func BenchmarkLongOutage(b *testing.B) {
	for b.Loop() {
		var memory, disk [2]float64
		target := &outage{Target: replica.Dir(b.TempDir())}
		for side, to := range []replica.Target{nil, target} {
			debug.FreeOSMemory()
			s := newBench(b, to)
			target.isDown.Store(to != nil)
			peak := testkit.WatchMemory(b)
			s.timePublishing(1, 1000, 4_000_000)
			memory[side], disk[side] = peak(), float64(s.Stats().DiskBytes)/1e6
			if to != nil {
				target.isDown.Store(false)
				s.replicator.sync()
			}
			s.remove()
		}
		b.ReportMetric(memory[1]-memory[0], "extra-peak-MB")
		b.ReportMetric(disk[1]-disk[0], "extra-disk-MB")
	}
}

// BenchmarkRestore restores 2 GB, and beside that copies the replica's files and syncs each.
func BenchmarkRestore(b *testing.B) {
	for _, from := range []string{"snapshot", "segments"} {
		b.Run(from, func(b *testing.B) {
			source := b.TempDir()
			s := newBench(b, map[string]replica.Target{"segments": replica.Dir(source)}[from])
			for range 80 {
				s.timePublishing(1, 1000, 100_000)
				if s.replicator != nil {
					s.replicator.sync()
				}
			}
			if s.replicator == nil {
				s.replicator = startSynced(s.Store, replica.Dir(source))
			}
			s.remove()
			var ratios []float64
			var memory float64
			for b.Loop() {
				copied, restored := b.TempDir(), b.TempDir()
				began := time.Now()
				copyDurably(b, source, copied)
				copying := time.Since(began)
				testkit.Check(b, os.RemoveAll(copied))

				debug.FreeOSMemory()
				peak, began := testkit.WatchMemory(b), time.Now()
				testkit.Must(replica.Restore(b.Context(), replica.Dir(source), restored, latest))
				ratios = append(ratios, copying.Seconds()/time.Since(began).Seconds())
				b.ReportMetric(time.Since(began).Seconds(), "s")
				memory = max(memory, peak())
				testkit.Check(b, os.RemoveAll(restored))
			}
			b.ReportMetric(median(ratios), "of-copy-speed")
			b.ReportMetric(memory, "peak-MB")
		})
	}
}

func copyDurably(b *testing.B, from, to string) {
	b.Helper()
	testkit.Check(b, filepath.WalkDir(from, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		in, out := testkit.Must(os.Open(path)), testkit.Must(os.CreateTemp(to, ""))
		return errors.Join(testkit.ErrorOf(io.Copy(out, in)), out.Sync(), out.Close(), in.Close())
	}))
}
