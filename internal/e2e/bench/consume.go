package main

import (
	"context"
	"runtime"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
)

// A drained is what it took to consume some backlogs.
type drained struct {
	messages    int64
	elapsed     time.Duration
	allocations uint64
}

func consumeRate(subscriptions int, how consumption) measure {
	return func(ctx context.Context, s settings, sys system) (float64, error) {
		d, err := drainBacklogs(ctx, s, sys, subscriptions, how)
		return float64(d.messages) / d.elapsed.Seconds(), err
	}
}

// consumeAllocations counts all that the process allocates while it consumes.
func consumeAllocations(how consumption) measure {
	return func(ctx context.Context, s settings, sys system) (float64, error) {
		s.round /= 6 // a count needs less time than a rate
		d, err := drainBacklogs(ctx, s, sys, 1, how)
		return float64(d.allocations) / float64(d.messages), err
	}
}

// drainBacklogs fills and drains a backlog until the draining alone has taken a round, or the filling too has taken several.
func drainBacklogs(ctx context.Context, s settings, sys system, subscriptions int, how consumption) (d drained, err error) {
	const longestInRounds = 4
	consumers := make([]consumer, subscriptions)
	for i := range consumers {
		if consumers[i], err = sys.subscribe(ctx, "s"+strconv.Itoa(i), how); err != nil {
			return d, err
		}
	}
	batch := randomPayloads(min(1000, s.chunk), 256)
	backlog := max(s.chunk/subscriptions/len(batch), 1) * len(batch)
	for began := time.Now(); d.messages == 0 || d.elapsed < s.round && time.Since(began) < longestInRounds*s.round; {
		for range backlog / len(batch) {
			if err := sys.publish(ctx, batch); err != nil {
				return d, err
			}
		}
		if err := d.drain(ctx, consumers, backlog); err != nil {
			return d, err
		}
	}
	return d, nil
}

func (d *drained) drain(ctx context.Context, consumers []consumer, backlog int) error {
	var before, after runtime.MemStats
	var g errgroup.Group
	runtime.ReadMemStats(&before)
	start := time.Now()
	for _, consume := range consumers {
		g.Go(func() error { return consume(ctx, backlog, func([]byte) {}) })
	}
	err := g.Wait()
	d.elapsed += time.Since(start)
	runtime.ReadMemStats(&after)
	d.allocations += after.Mallocs - before.Mallocs
	d.messages += int64(len(consumers) * backlog)
	return err
}
