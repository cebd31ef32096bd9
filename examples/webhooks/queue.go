package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/brock/brock"
)

// A queue keeps webhooks on disk until they are delivered. This file is all that the program knows of brock.
type queue struct {
	store    *brock.Log
	webhooks *brock.Topic
}

func openQueue(ctx context.Context, dir string) queue {
	store := must(brock.Open(dir, brock.Options{}))
	return queue{store, must(store.Topic(ctx, "webhooks"))}
}

func (q queue) close() { check(q.store.Close()) }

// send is safe to repeat within the topic's DedupWindow, which is 10 minutes by default.
func (q queue) send(ctx context.Context, customer, event string) {
	must(q.webhooks.Publish(ctx, brock.Message{Key: customer, Payload: []byte(event), DedupKey: event}))
}

// remind sends an event later. The schedule is named after the event, so that cancelReminder can find it.
// A repeat within the DedupWindow changes nothing, so it neither moves the reminder nor brings back one that was cancelled.
func (q queue) remind(ctx context.Context, customer, event string, at time.Time) {
	later := &brock.Schedule{At: at, Name: event}
	must(q.webhooks.Publish(ctx, brock.Message{Key: customer, Payload: []byte(event), DedupKey: event, Schedule: later}))
}

// cancelReminder reports whether the reminder was still waiting.
func (q queue) cancelReminder(ctx context.Context, event string) bool {
	return must(q.webhooks.Unschedule(ctx, event)) == 1
}

// deliver posts webhooks until ctx ends.
func (q queue) deliver(ctx context.Context, to poster) error {
	sender := must(q.store.Subscribe(ctx, brock.SubscriptionConfig{
		Topic: "webhooks", Name: "sender", Start: brock.Earliest,
		// A customer gets one webhook at a time, in order. So a dead endpoint can hold only one worker.
		Mode: brock.KeyShared, Workers: 8, KeyRate: brock.Rate{N: 10, Per: time.Second},
		AckTimeout: 10 * time.Second, DrainTimeout: 100 * time.Millisecond,
		Retry: brock.Retry{MaxAttempts: brock.Unlimited, MaxElapsed: 24 * time.Hour, Jitter: 0.5},
	}))
	return sender.Run(ctx, func(ctx context.Context, d *brock.Delivery) error {
		err := to.post(ctx, d.Key, d.Payload)
		if busy, ok := errors.AsType[busyError](err); ok {
			return brock.Snooze(busy.retryAfter)
		}
		// The row is stored with the ack, so an attempt that fails leaves none.
		d.Emit("audit", brock.Message{Payload: fmt.Appendf(nil, "%s delivered on attempt %d", d.Payload, d.Attempt)})
		return err
	})
}

// audit hands the audit rows to write in batches, until ctx ends.
func (q queue) audit(ctx context.Context, write func(rows []string) error) error {
	auditor := must(q.store.Subscribe(ctx, brock.SubscriptionConfig{Topic: "audit", Name: "auditor", Start: brock.Earliest}))
	return auditor.RunBatch(ctx, brock.Batch{Size: 100, Wait: 250 * time.Millisecond}, func(_ context.Context, ds []*brock.Delivery) error {
		rows := make([]string, len(ds))
		for i, d := range ds {
			rows[i] = string(d.Payload)
		}
		return write(rows)
	})
}
