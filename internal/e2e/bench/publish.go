package main

import (
	"context"
	"crypto/rand"
	"os"
	"regexp"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// randomPayloads are incompressible.
func randomPayloads(n, size int) [][]byte {
	payloads := make([][]byte, n)
	for i := range payloads {
		payloads[i] = make([]byte, size)
		_, _ = rand.Read(payloads[i]) // documented never to fail
	}
	return payloads
}

// publishFor returns how many messages the publishers got confirmed.
func publishFor(ctx context.Context, sys system, d time.Duration, publishers, batch, size int) (int64, error) {
	var sent atomic.Int64
	var g errgroup.Group
	end := time.Now().Add(d)
	for range publishers {
		g.Go(func() (err error) {
			payloads := randomPayloads(batch, size)
			for more := true; more && err == nil; more = time.Now().Before(end) {
				err = sys.publish(ctx, payloads)
				sent.Add(int64(batch))
			}
			return err
		})
	}
	err := g.Wait()
	return sent.Load(), err
}

func publishRate(publishers, batch, size int) measure {
	return func(ctx context.Context, s settings, sys system) (float64, error) {
		if _, err := publishFor(ctx, sys, s.round/6, publishers, batch, size); err != nil { // to warm up
			return 0, err
		}
		start := time.Now()
		sent, err := publishFor(ctx, sys, s.round, publishers, batch, size)
		return float64(sent) / time.Since(start).Seconds(), err
	}
}

// bytesWritten goes by what Linux counts against the process.
func bytesWritten(publishers, batch, size int) measure {
	return func(ctx context.Context, s settings, sys system) (float64, error) {
		if _, err := publishFor(ctx, sys, s.round/6, publishers, batch, size); err != nil { // to warm up
			return 0, err
		}
		before := writtenSoFar()
		sent, err := publishFor(ctx, sys, s.round, publishers, batch, size)
		return (writtenSoFar() - before) / float64(int64(size)*sent), err
	}
}

// writtenSoFar returns 0 on other systems.
func writtenSoFar() float64 {
	counters, _ := os.ReadFile("/proc/self/io")
	m := regexp.MustCompile(`\nwrite_bytes: (\d+)`).FindSubmatch(counters)
	if m == nil {
		return 0
	}
	written, _ := strconv.ParseFloat(string(m[1]), 64)
	return written
}
