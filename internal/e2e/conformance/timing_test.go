package conformance_test

// These check what a handler and its config can say about time: snoozes, extensions, and the limits of retries.

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/brock/brock"
)

func aSnoozeUsesNoAttempt(w *world) {
	const snooze = 40 * time.Millisecond
	cfg := w.config("t", brock.Exclusive)
	cfg.Retry.MaxAttempts, cfg.Retry.Jitter = 2, 1
	answers := []error{brock.Snooze(snooze), brock.Snooze(0), errDeclined, fmt.Errorf("busy: %w", brock.Snooze(snooze)), errDeclined, nil}
	var times []time.Time
	w.publish("t", texts("sleepy", "next")...)
	r := w.start(cfg, func(_ context.Context, d *brock.Delivery) error {
		times = append(times, time.Now())
		d.Emit("out", d.Message)
		return answers[len(times)-1]
	})
	r.expect("sleepy#1", "sleepy#1", "sleepy#1", "sleepy#2", "sleepy#2", "next#1")
	r.stop()
	want(w, "waited the whole of the first snooze", times[1].Sub(times[0]) >= snooze, true)
	want(w, "waited the whole of the last snooze", times[4].Sub(times[3]) >= snooze, true)
	want(w, "the letter's attempts", w.nextLetter("t").Properties["brock.dlq.attempts"], "2")
	w.wantOnly("out", "next")
}

// nextLetter returns the first dead letter of a topic's subscription s.
func (w *world) nextLetter(topic string) brock.Delivery {
	w.Helper()
	letters := w.start(w.config(topic+"-s-DLQ", brock.Failover), nil)
	defer letters.stop()
	return letters.next()
}

func aSnoozeHoldsBackWhatAModeOrders(w *world) {
	w.publish("t",
		brock.Message{Key: "a", Payload: []byte("sleepy")},
		brock.Message{Key: "a", Payload: []byte("behind")},
		brock.Message{Key: "b", Payload: []byte("other")})
	// The first message snoozes until the other key has been handled, which therefore has to pass it.
	snoozeUntilPassed := func(acked chan<- string) brock.Handler {
		passed := false
		return func(_ context.Context, d *brock.Delivery) error {
			payload := string(d.Payload)
			if payload == "sleepy" && !passed {
				return brock.Snooze(10 * time.Millisecond)
			}
			passed = passed || payload == "other"
			acked <- payload
			return nil
		}
	}
	for name, mode := range map[string]brock.Mode{"Shared": brock.Shared, "KeyShared": brock.KeyShared} {
		cfg := w.config("t", mode)
		cfg.Name, cfg.Retry.MaxAttempts = name, 1
		sub, err := w.client.Subscriber(w.ctx, cfg)
		if w.refused(name, err) {
			continue
		}
		acked := make(chan string, 3)
		r := w.run(sub, snoozeUntilPassed(acked))
		order := []string{await(w, acked), await(w, acked), await(w, acked)}
		r.stop()
		if mode == brock.KeyShared {
			want(w, "the order of acks under KeyShared", order, []string{"other", "sleepy", "behind"})
		} else {
			want(w, "what was acked under Shared", slices.Sorted(slices.Values(order)), []string{"behind", "other", "sleepy"})
		}
	}
}

// This is how a processing service of a StreamX mesh is configured.
func aLaterVersionEndsASnooze(w *world) {
	cfg := w.config("t", brock.Shared)
	cfg.SkipOutdated = true
	r := w.start(cfg, func(_ context.Context, d *brock.Delivery) error {
		switch {
		case string(d.Payload) == "old":
			return brock.Snooze(50 * time.Millisecond)
		case d.Attempt == 1:
			return brock.RetryAfter(errDeclined, 300*time.Millisecond) // The old version's snooze ends meanwhile.
		}
		return nil
	})
	w.publish("t", brock.Message{Key: "k", Payload: []byte("old"), EventTime: time.Unix(1, 0)})
	r.expect("old#1", "old#1")
	w.publish("t", brock.Message{Key: "k", Payload: []byte("new"), EventTime: time.Unix(2, 0)})
	r.until("new")
	r.expect("new#2")
}

// keepExtending extends an attempt until it fails to, or until a channel gives a value.
func keepExtending(d *brock.Delivery, until <-chan time.Time) error {
	ticker := time.NewTicker(10 * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			if err := d.Extend(); err != nil {
				return err
			}
		case <-until:
			return nil
		}
	}
}

func extendOutlastsTheAckTimeout(w *world) {
	cfg := w.config("t", brock.Failover)
	cfg.AckTimeout, cfg.MaxAttemptTime, cfg.Retry.MaxAttempts = 2*time.Second, time.Hour, 1
	w.publish("t", texts("long", "silent")...)
	finished := make(chan *brock.Delivery, 1)
	r := w.start(cfg, func(ctx context.Context, d *brock.Delivery) error {
		if string(d.Payload) == "silent" {
			<-ctx.Done()
			w.wantError(d.Extend(), brock.ErrClosed, "ended")
			return ctx.Err()
		}
		deadline, _ := ctx.Deadline()
		want(w, "the deadline is that of MaxAttemptTime", time.Until(deadline).Round(time.Hour), time.Hour)
		want(w, "the error from Extend", keepExtending(d, time.After(cfg.AckTimeout*5/4)), nil)
		finished <- d
		return ctx.Err()
	})
	r.expect("long#1", "silent#1")
	w.wantError(await(w, finished).Extend(), brock.ErrClosed, "ended")
	letter := w.nextLetter("t")
	want(w, "the letter", string(letter.Payload), "silent")
	want(w, "its cause", strings.Contains(letter.Properties["brock.dlq.cause"], "not acked or extended within 2s"), true)

	refusals := make(chan error, 1)
	w.publish("plain", texts("m")...)
	w.start(w.config("plain", brock.Shared), func(_ context.Context, d *brock.Delivery) error {
		refusals <- d.Extend()
		return nil
	})
	w.wantError(await(w, refusals), brock.ErrInvalid, "MaxAttemptTime")
}

func maxAttemptTimeEndsAnAttempt(w *world) {
	cfg := w.config("t", brock.Shared)
	cfg.MaxAttemptTime, cfg.Retry.MaxAttempts = 50*time.Millisecond, 2
	w.publish("t", texts("endless")...)
	w.start(cfg, func(ctx context.Context, d *brock.Delivery) error {
		w.wantError(keepExtending(d, nil), brock.ErrClosed, "ended")
		<-ctx.Done()
		return ctx.Err()
	}).expect("endless#1", "endless#2")
	want(w, "cause", w.nextLetter("t").Properties["brock.dlq.cause"], "ack timeout: not acked within the MaxAttemptTime of 50ms")
}

// The backoff is longer than the test's patience, so only jitter can bring a message back in time.
// The chance that it brings none of them back within half of that patience is below one in 10^30.
func jitterShortensBackoffs(w *world) {
	cfg := w.config("t", brock.Shared)
	cfg.Retry = brock.Retry{Backoff: 2 * patience, Jitter: 1}
	w.publish("t", numbered(0, 300, 1)...)
	retried := newTally(1)
	w.start(cfg, func(ctx context.Context, d *brock.Delivery) error {
		if d.Attempt == 1 {
			return errDeclined
		}
		return retried.handle(ctx, d)
	})
	await(w, retried.done)
}

func maxElapsedEndsTheRetries(w *world) {
	const limit = 200 * time.Millisecond
	cfg := w.config("t", brock.Failover)
	cfg.Retry = brock.Retry{MaxAttempts: brock.Unlimited, Backoff: 10 * time.Millisecond, MaxBackoff: 10 * time.Millisecond, MaxElapsed: limit}
	r := w.start(cfg, func(context.Context, *brock.Delivery) error { return errDeclined })
	published := time.Now()
	w.publish("t", texts("failing", "next")...)
	r.until("next")
	// The Log stores its times in whole milliseconds.
	want(w, "it was retried for the whole time", time.Since(published) >= limit-time.Millisecond, true)
	want(w, "the letter", string(w.nextLetter("t").Payload), "failing")

	// The time runs during a snooze, but only a failure ends the retries.
	cfg.Topic = w.name("snoozing")
	var calls atomic.Int64
	w.publish("snoozing", texts("sleepy")...)
	w.start(cfg, func(context.Context, *brock.Delivery) error {
		if calls.Add(1) <= 2 {
			return brock.Snooze(limit)
		}
		return errDeclined
	}).expect("sleepy#1", "sleepy#1", "sleepy#1")
	want(w, "the letter's attempts", w.nextLetter("snoozing").Properties["brock.dlq.attempts"], "1")
}

func failFailsAnAttempt(w *world) {
	cfg := w.config("t", brock.Failover)
	cfg.Retry.MaxAttempts = 2
	w.publish("t", texts("failed", "fine")...)
	r := w.start(cfg, func(_ context.Context, d *brock.Delivery) error {
		d.Emit("out", d.Message)
		if string(d.Payload) == "failed" {
			d.Fail(errDeclined)
		}
		d.Fail(nil)
		return nil
	})
	r.expect("failed#1", "failed#2", "fine#1")
	r.stop()
	want(w, "cause", w.nextLetter("t").Properties["brock.dlq.cause"], "card declined")
	w.wantOnly("out", "fine")
}
