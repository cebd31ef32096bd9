package main

import (
	"context"
	"log/slog"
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
	log, err := brock.Open(dir, brock.Options{NoSync: s.noSync, Logger: slog.New(slog.DiscardHandler)})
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

func (s brockSetup) config(name string, how consumption) brock.SubscriptionConfig {
	cfg := brock.SubscriptionConfig{Topic: "t", Name: name, Workers: how.workers}
	switch {
	case s.keyShared:
		cfg.Mode = brock.KeyShared
	case how.workers > 1:
		cfg.Mode = brock.Shared
	}
	return cfg
}

func (b *brockSystem) subscribe(ctx context.Context, name string, how consumption) (consumer, error) {
	sub, err := b.log.Subscribe(ctx, b.config(name, how))
	return func(ctx context.Context, n int, handle func([]byte)) error {
		if how.batch == 0 {
			return runFor(ctx, sub, n, handle)
		}
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		var handled atomic.Int64
		return sub.RunBatch(ctx, brock.Batch{Size: how.batch}, func(_ context.Context, ds []*brock.Delivery) error {
			for _, d := range ds {
				handle(d.Payload)
			}
			if handled.Add(int64(len(ds))) == int64(n) {
				stop()
			}
			return nil
		})
	}, err
}

func (b *brockSystem) close() error { return b.log.Close() }

// runFor handles n messages, one at a time for each worker.
func runFor(ctx context.Context, sub brock.Subscriber, n int, handle func([]byte)) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var handled atomic.Int64
	return sub.Run(ctx, func(_ context.Context, d *brock.Delivery) error {
		handle(d.Payload)
		if handled.Add(1) == int64(n) {
			stop()
		}
		return nil
	})
}
