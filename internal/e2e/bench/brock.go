package main

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/brock/brock"
)

// A brockSetup is one way of using brock.
type brockSetup struct {
	dress
	noSync    bool
	keyShared bool
	deadline  bool // each publish has a context with one
	async     bool // each message has a PublishAsync of its own
}

// asyncWindow is how many calls of PublishAsync may be unconfirmed.
const asyncWindow = 1000

type brockSystem struct {
	brockSetup
	log     *brock.Log
	topic   *brock.Topic
	pending chan *brock.Pending // oldest first
}

func (s brockSetup) open(ctx context.Context, dir string) (system, error) { return s.start(ctx, dir) }

func (s brockSetup) start(ctx context.Context, dir string) (*brockSystem, error) {
	log, err := brock.Open(dir, brock.Options{NoSync: s.noSync})
	if err != nil {
		return nil, err
	}
	topic, err := log.ConfigureTopic(ctx, "t", brock.TopicConfig{Retention: brock.Retention{OrphanCap: brock.Unlimited}})
	return &brockSystem{s, log, topic, make(chan *brock.Pending, asyncWindow)}, err
}

func (b *brockSystem) publish(ctx context.Context, payloads [][]byte) error {
	if b.async {
		return b.publishAsync(ctx, payloads)
	}
	if b.deadline {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
	}
	msgs := make([]brock.Message, 0, 1)
	if len(payloads) > 1 {
		msgs = make([]brock.Message, 0, len(payloads))
	}
	for i, payload := range payloads {
		m := brock.Message{Payload: payload}
		if b.key {
			m.Key = keys[i%len(keys)]
		}
		if b.properties {
			m.Properties = properties
		}
		msgs = append(msgs, m)
	}
	_, err := b.topic.Publish(ctx, msgs...)
	return err
}

// publishAsync keeps a window of calls open from one batch to the next. That is as many when a measurement starts as when it ends.
func (b *brockSystem) publishAsync(ctx context.Context, payloads [][]byte) error {
	for _, payload := range payloads {
		if len(b.pending) == asyncWindow {
			if _, err := (<-b.pending).Wait(ctx); err != nil {
				return err
			}
		}
		b.pending <- b.topic.PublishAsync(ctx, brock.Message{Payload: payload})
	}
	return nil
}

func (b *brockSystem) subscribe(ctx context.Context, name string, how consumption) (consumer, error) {
	cfg := brock.SubscriptionConfig{Topic: "t", Name: name, Workers: how.workers}
	switch {
	case b.keyShared:
		cfg.Mode = brock.KeyShared
	case how.workers > 1:
		cfg.Mode = brock.Shared
	}
	sub, err := b.log.Subscribe(ctx, cfg)
	return func(ctx context.Context, n int, handle func([]byte)) error {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		var handled atomic.Int64
		count := func(messages int) {
			if handled.Add(int64(messages)) == int64(n) {
				stop()
			}
		}
		if how.batch == 0 {
			return sub.Run(ctx, func(_ context.Context, d *brock.Delivery) error {
				handle(d.Payload)
				count(1)
				return nil
			})
		}
		return sub.RunBatch(ctx, brock.Batch{Size: how.batch}, func(_ context.Context, ds []*brock.Delivery) error {
			for _, d := range ds {
				handle(d.Payload)
			}
			count(len(ds))
			return nil
		})
	}, err
}

func (b *brockSystem) close() error { return b.log.Close() }

// busyBrock compacts, reaps and reclaims without a pause, beside the topic that is measured.
type busyBrock struct {
	*brockSystem
	stop context.CancelFunc
	done chan error
}

// openBusyBrock starts with 100 MB over 40,000 keys. The first pass frees nine
// tenths of that, and each later one copies the survivors again and frees the last copy.
func openBusyBrock(ctx context.Context, dir string) (system, error) {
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
	busy := &busyBrock{b, stop, make(chan error, 1)}
	go func() {
		var err error
		for err == nil && running.Err() == nil {
			if _, err = pages.Publish(ctx, batch[0]); err == nil {
				_, err = pages.Compact(ctx)
			}
			if err == nil {
				_, err = b.log.Reap(ctx)
			}
		}
		busy.done <- err
	}()
	return busy, nil
}

func (b *busyBrock) close() error {
	b.stop()
	return errors.Join(<-b.done, b.brockSystem.close())
}
