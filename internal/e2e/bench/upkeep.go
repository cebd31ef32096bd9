package main

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/brock/brock"
)

// busyBrock compacts, reaps and reclaims without a pause, beside the topic that is measured.
type busyBrock struct {
	*brockSystem
	stop   context.CancelFunc
	done   chan error
	passes atomic.Int64
}

func (b *busyBrock) passesDone() int64 { return b.passes.Load() }

func openBusyBrock(ctx context.Context, dir string) (system, error) { return startBusyBrock(ctx, dir) }

// startBusyBrock starts with 100 MB over 40,000 keys. The first pass frees nine
// tenths of that, and each later one copies the survivors again and frees the last copy.
func startBusyBrock(ctx context.Context, dir string) (*busyBrock, error) {
	b, err := brockSetup{}.start(ctx, dir)
	if err != nil {
		return nil, err
	}
	pages, err := b.log.ConfigureTopic(ctx, "pages", brock.TopicConfig{Compaction: brock.Compaction{Enabled: true}})
	payloads, batch := randomPayloads(1000, 256), make([]brock.Message, 1000)
	for n := 0; n < 400 && err == nil; n++ {
		for i := range batch {
			batch[i] = brock.Message{Key: strconv.Itoa(n%40*1000 + i), Payload: payloads[i]}
		}
		_, err = pages.Publish(ctx, batch...)
	}
	if err != nil {
		return nil, errors.Join(err, b.close())
	}

	running, stop := context.WithCancel(ctx)
	busy := &busyBrock{brockSystem: b, stop: stop, done: make(chan error, 1)}
	go func() {
		var err error
		for err == nil && running.Err() == nil {
			if _, err = pages.Publish(ctx, batch[0]); err == nil {
				_, err = pages.Compact(ctx)
			}
			if err == nil {
				_, err = b.log.Reap(ctx)
			}
			busy.passes.Add(1)
		}
		busy.done <- err
	}()
	return busy, nil
}

func (b *busyBrock) close() error {
	b.stop()
	return errors.Join(<-b.done, b.brockSystem.close())
}

// unusedBrock is a busyBrock that nobody publishes to.
type unusedBrock struct{ *busyBrock }

func openUnusedBrock(ctx context.Context, dir string) (system, error) {
	busy, err := startBusyBrock(ctx, dir)
	return unusedBrock{busy}, err
}

func (unusedBrock) publish(context.Context, [][]byte) error { return nil }

// upkeepRate goes on until a pass has ended, so that it counts only whole ones.
func upkeepRate(ctx context.Context, s settings, sys system) (float64, error) {
	busy := sys.(interface{ passesDone() int64 })
	for start := time.Now(); ; {
		before := busy.passesDone()
		if err := paced(ctx, sys, 10, func([]byte) {}); err != nil {
			return 0, err
		}
		if passes := busy.passesDone(); passes > before && time.Since(start) >= s.round {
			return float64(passes) / time.Since(start).Seconds(), nil
		}
	}
}
