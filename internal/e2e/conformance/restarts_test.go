package conformance_test

// These check what each broker keeps of a snooze, and of the time of a first delivery, when its consumer is replaced.

import (
	"context"
	"testing"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/jetstream"
	"github.com/brock/brock/kafka"
)

// snoozing returns a handler that snoozes one payload, and acks the others.
func snoozing(payload string, snooze time.Duration) brock.Handler {
	return func(_ context.Context, d *brock.Delivery) error {
		if string(d.Payload) == payload {
			return brock.Snooze(snooze)
		}
		return nil
	}
}

func TestKafkaForgetsASnoozeButNotItsMessage(t *testing.T) {
	w := newKafkaWorld(t, kafka.Options{})
	cfg := w.config("t", brock.Shared)
	w.publish("t", texts("sleepy", "after")...)
	first := w.start(cfg, snoozing("sleepy", time.Hour))
	first.expect("sleepy#1", "after#1")
	first.stop()
	w.start(cfg, nil).expect("sleepy#1", "after#1")
}

func TestJetStreamKeepsASnoozeAndTheFirstDeliveryThroughRestarts(t *testing.T) {
	t.Parallel()
	const snooze = 8 * time.Second // A message whose snooze was forgotten would come back after 5 s.
	opts := natsOptions(t)
	servers := startNATS(t, opts)
	w := newWorld(t, servers.system(jetstream.Options{}), 1)
	cfg := w.config("t", brock.Shared)
	cfg.Retry = brock.Retry{MaxAttempts: brock.Unlimited, Backoff: time.Hour, MaxElapsed: snooze / 2}
	w.publish("t", texts("sleepy", "after")...)

	began := time.Now()
	first := w.start(cfg, snoozing("sleepy", snooze))
	first.expect("sleepy#1", "after#1")
	first.stop() // This waits until the server has the ack, and so the snooze before it.
	servers.stop(servers.running()[0])
	servers.start(t, opts)

	w = w.over(servers.link(), jetstream.Options{})
	w.start(cfg, func(context.Context, *brock.Delivery) error { return errDeclined }).expect("sleepy#1")
	// The server writes the time to disk in whole seconds, rounded down.
	want(w, "waited out the snooze", time.Since(began) >= snooze-time.Second, true)
	// MaxElapsed has passed since the first consumer's delivery, so the first failure is the last.
	want(w, "the letter's attempts", w.nextLetter("t").Properties["brock.dlq.attempts"], "1")
}
