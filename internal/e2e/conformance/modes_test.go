package conformance_test

import (
	"context"
	"strconv"
	"sync"
	"time"

	"github.com/brock/brock"
)

func cursorsStartAndResume(w *world) {
	w.publish("t", texts("before")...)
	latest, earliest := w.config("t", brock.Exclusive), w.config("t", brock.Exclusive)
	latest.Name, latest.Start = "latest", brock.Latest
	w.check(w.subscribe(latest).Close()) // its position is stored, though it never ran
	w.publish("t", texts("a", "b")...)
	r := w.start(latest, nil)
	r.expect("a", "b")
	w.start(earliest, nil).expect("before", "a", "b")
	w.wantError(w.client.DeleteSubscription(w.ctx, latest.Topic, "latest"), brock.ErrBusy, "latest")

	r.stop()
	w.publish("t", texts("c")...)
	latest.Start = brock.Earliest // which applies only to a new subscription
	r = w.start(latest, nil)
	r.expect("c")
	r.stop()

	w.check(w.client.DeleteSubscription(w.ctx, latest.Topic, "latest"))
	w.wantError(w.client.DeleteSubscription(w.ctx, latest.Topic, "latest"), brock.ErrNotFound, "latest")
	w.start(latest, nil).expect("before")
}

// inOrder returns a handler that fails every tenth message once, and checks that each key's messages succeed one at a time, in order.
func (w *world) inOrder(done *tally) brock.Handler {
	var mu sync.Mutex
	last, busy := map[string]int{}, map[string]bool{}
	return func(ctx context.Context, d *brock.Delivery) error {
		n := must(strconv.Atoi(string(d.Payload)))
		mu.Lock()
		if previous, seen := last[d.Key]; busy[d.Key] || seen && n < previous {
			w.Errorf("key %s: %d came after %d; at the same time: %t", d.Key, n, previous, busy[d.Key])
		}
		last[d.Key], busy[d.Key] = n, true
		mu.Unlock()

		err := errDeclined
		if n%10 != 0 || d.Attempt > 1 {
			err = done.handle(ctx, d)
		}
		mu.Lock()
		defer mu.Unlock()
		busy[d.Key] = false
		return err
	}
}

func exclusiveKeepsOrder(w *world) {
	w = newWorld(w.T, w.system, 3)
	cfg, done := w.config("t", brock.Exclusive), newTally(100)
	cfg.Workers = 4
	w.publish("t", numbered(0, 100, 7)...)
	w.start(cfg, w.inOrder(done))
	await(w, done.done)
	w.wantError(errorOf(w.client.Subscriber(w.ctx, cfg)), brock.ErrBusy, "Exclusive")
}

func failoverHandsOver(w *world) {
	cfg := w.config("t", brock.Failover)
	cfg.DrainTimeout = time.Millisecond
	first := w.start(cfg, func(ctx context.Context, d *brock.Delivery) error {
		if string(d.Payload) == "held" {
			<-ctx.Done()
		}
		return ctx.Err()
	})
	w.publish("t", texts("a")...)
	first.expect("a")
	standby := w.start(cfg, nil)
	w.publish("t", texts("b", "held", "c")...)
	first.expect("b", "held")
	first.stop()
	standby.expect("held", "c")
}

func sharedBlocksNothing(w *world) {
	cfg := w.config("t", brock.Shared)
	cfg.Workers, cfg.Retry.Backoff = 3, time.Hour
	together, done := newTally(3), newTally(3)
	w.publish("t", texts("fails", "a", "b", "c")...)
	w.start(cfg, func(ctx context.Context, d *brock.Delivery) error {
		if string(d.Payload) == "fails" {
			return errDeclined
		}
		must(0, together.handle(ctx, d))
		select {
		case <-together.done:
		case <-w.ctx.Done():
		}
		return done.handle(ctx, d)
	})
	await(w, done.done)
}

func keySharedKeepsEachKeyInOrder(w *world) {
	w = newWorld(w.T, w.system, 3)
	cfg, done := w.config("t", brock.KeyShared), newTally(200)
	cfg.Workers = 4
	sub, err := w.client.Subscriber(w.ctx, cfg)
	if w.refused("KeyShared", err) {
		return
	}
	ordered := w.inOrder(done)
	w.publish("t", brock.Message{Key: "stuck", Payload: []byte("1")}, brock.Message{Key: "stuck", Payload: []byte("2")})
	w.publish("t", numbered(0, 200, 13)...)
	r := w.run(sub, func(ctx context.Context, d *brock.Delivery) error {
		if d.Key == "stuck" {
			want(w, "the stuck key's message", string(d.Payload), "1")
			return brock.RetryAfter(errDeclined, time.Hour)
		}
		return ordered(ctx, d)
	})
	await(w, done.done)
	r.stop()
}
