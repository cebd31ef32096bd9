package main

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

const interval = time.Second / 500

// paced publishes a message each interval, stamped with the time, and calls done after each.
func paced(ctx context.Context, sys system, n int, done func(payload []byte)) error {
	payload, ticker := randomPayloads(1, 256), time.NewTicker(interval)
	defer ticker.Stop()
	for range n {
		<-ticker.C
		binary.LittleEndian.PutUint64(payload[0], uint64(time.Since(epoch)))
		if err := sys.publish(ctx, payload); err != nil {
			return err
		}
		done(payload[0])
	}
	return nil
}

var epoch = time.Now()

type latencies struct {
	mu  sync.Mutex
	all []time.Duration
}

func (l *latencies) add(payload []byte) {
	age := time.Since(epoch) - time.Duration(binary.LittleEndian.Uint64(payload))
	l.mu.Lock()
	defer l.mu.Unlock()
	l.all = append(l.all, age)
}

func (l *latencies) p99() float64 {
	slices.Sort(l.all)
	if len(l.all) == 0 {
		return 0
	}
	return l.all[len(l.all)*99/100].Seconds() * 1000
}

func publishLatency(ctx context.Context, s settings, sys system) (float64, error) {
	var l latencies
	err := paced(ctx, sys, int(s.round/interval), l.add)
	return l.p99(), err
}

// deliveryLatency ends at the handler, or for a system that has none, when the publish returns.
func deliveryLatency(ctx context.Context, s settings, sys system) (float64, error) {
	consume, err := sys.subscribe(ctx, "s", ordered)
	if errors.Is(err, errors.ErrUnsupported) {
		return publishLatency(ctx, s, sys)
	} else if err != nil {
		return 0, err
	}
	var l latencies
	n := int(s.round / interval)
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error { return consume(ctx, n, l.add) })
	g.Go(func() error { return paced(ctx, sys, n, func([]byte) {}) })
	err = g.Wait()
	return l.p99(), err
}
