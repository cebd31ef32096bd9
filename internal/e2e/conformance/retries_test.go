package conformance_test

import (
	"context"
	"errors"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/brock/brock"
)

var errDeclined = errors.New("card declined")

func retriesEndInADeadLetter(w *world) {
	cfg := w.config("t", brock.Exclusive)
	cfg.DeadLetter.InitialSubscription = "audit"
	var times []time.Time
	r := w.start(cfg, func(_ context.Context, d *brock.Delivery) error {
		if d.Key == "" {
			return nil
		}
		times = append(times, time.Now())
		want(w, "properties", d.Properties, map[string]string{"p": "v"})
		d.Properties["p"], d.Key = "changed", "changed" // the delivery is the handler's own
		return errDeclined
	})
	bad := brock.Message{Key: "k", Payload: []byte("bad"), ContentType: "text/plain", Properties: map[string]string{"p": "v"}, EventTime: time.Unix(1, 2).UTC()}
	id := w.publish("t", bad, brock.Message{Payload: []byte("good")})[0]
	r.expect("bad#1", "bad#2", "bad#3", "bad#4", "good#1")
	for i, least := range []time.Duration{20 * time.Millisecond, 40 * time.Millisecond, 80 * time.Millisecond} {
		want(w, "waited its backoff", times[i+1].Sub(times[i]) >= least, true)
	}

	// Starting at Latest finds the letter only because the subscription was there before it.
	audit := brock.SubscriptionConfig{Topic: w.name("t-s-DLQ"), Name: "audit", Retry: brock.Retry{Backoff: time.Millisecond}}
	letters := w.start(audit, func(_ context.Context, d *brock.Delivery) error {
		if d.Attempt < 6 {
			return errDeclined
		}
		return nil
	})
	letter := letters.next().Message
	bad.Properties = map[string]string{
		"p": "v", "brock.dlq.topic": "public/" + w.name("t"), "brock.dlq.partition": "0", "brock.dlq.seq": strconv.FormatUint(id.Seq, 10),
		"brock.dlq.subscription": "s", "brock.dlq.attempts": "4", "brock.dlq.cause": "card declined",
		"brock.dlq.publish-time": letter.Properties["brock.dlq.publish-time"],
	}
	want(w, "letter", letter, bad)
	letters.expect("bad#2", "bad#3", "bad#4", "bad#5", "bad#6") // no chain of dead letters forms
}

func handlersSteerRetries(w *world) {
	cfg := w.config("t", brock.Failover)
	cfg.Retry, cfg.DeadLetter.Topic = brock.Retry{MaxAttempts: 2, Backoff: time.Hour}, "errors"
	r := w.start(cfg, func(_ context.Context, d *brock.Delivery) error {
		switch payload := string(d.Payload); {
		case payload == "permanent":
			return brock.Permanent(errDeclined)
		case d.Attempt == 1:
			return brock.RetryAfter(errDeclined, time.Millisecond)
		case payload == "panic":
			panic("out of range")
		case payload == "exit":
			runtime.Goexit()
		}
		return nil
	})
	w.publish("t", texts("permanent", "panic", "exit", "soon")...)
	r.expect("permanent#1", "panic#1", "panic#2", "exit#1", "exit#2", "soon#1", "soon#2")
	letters := w.start(w.config("errors", brock.Failover), nil)
	for _, cause := range []string{"card declined", "out of range", "Goexit"} {
		want(w, "cause names "+cause, strings.Contains(letters.next().Properties["brock.dlq.cause"], cause), true)
	}

	cfg = w.config("dropping", brock.Failover)
	cfg.Retry.MaxAttempts, cfg.DeadLetter.Drop = 1, true
	w.publish("dropping", texts("a", "b")...)
	w.start(cfg, func(context.Context, *brock.Delivery) error { return errDeclined }).expect("a#1", "b#1")
	w.wantOnly("dropping-s-DLQ")
}

func ackTimeoutFailsAnAttempt(w *world) {
	cfg := w.config("t", brock.Shared)
	cfg.AckTimeout, cfg.Retry.MaxAttempts = 50*time.Millisecond, 2
	w.publish("t", texts("slow")...)
	w.start(cfg, func(ctx context.Context, _ *brock.Delivery) error {
		<-ctx.Done()
		return ctx.Err()
	}).expect("slow#1", "slow#2")
	cause := w.start(w.config("t-s-DLQ", brock.Shared), nil).next().Properties["brock.dlq.cause"]
	want(w, "cause", cause, "ack timeout: not acked within 50ms")
}

func emitsFollowSuccess(w *world) {
	w.publish("t", texts("flaky", "invalid", "last")...)
	r := w.start(w.config("t", brock.Failover), func(_ context.Context, d *brock.Delivery) error {
		label := string(d.Payload) + strconv.Itoa(d.Attempt)
		d.Emit("out", texts(label+"a", label+"b")...)
		d.Emit(w.name("other"), texts(label)...)
		switch label {
		case "flaky1":
			return errDeclined
		case "invalid1":
			d.Emit("not a name", d.Message)
		}
		return nil
	})
	r.expect("flaky#1", "flaky#2", "invalid#1", "last#1")
	r.stop()
	w.wantOnly("out", "flaky2a", "flaky2b", "last1a", "last1b")
	w.wantOnly("other", "flaky2", "last1")
	w.wantOnly("t-s-DLQ", "invalid")
}
