package trigger_test

import (
	"context"
	"testing"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/trigger"
)

func TestAPauseOutlastsAnUpdateAndARestart(t *testing.T) {
	bubble(t, func(w *world) {
		w.open()
		ship := trigger.Trigger{Name: "ship", Topic: "orders", Function: "echo"}
		check(w.T, w.Create(w.ctx, ship))
		w.run()
		orders := must(w.log.Topic(w.ctx, "orders"))
		check(w.T, orders.Pause(w.ctx, "ship"))
		must(orders.Publish(w.ctx, brock.Message{Payload: []byte("waits")}))
		ship.MaxRetries = 2
		check(w.T, w.Update(w.ctx, ship))
		w.open()
		w.run()
		pass(time.Hour)
		want(w.T, "calls while paused", w.echoed.all(), nil)
		want(w.T, "error", w.List()[0].Error, "")

		check(w.T, must(w.log.Topic(w.ctx, "orders")).Resume(w.ctx, "ship"))
		pass(time.Second)
		want(w.T, "calls", w.echoed.all(), []string{"waits"})
	})
}

func TestDefaultSettingsCauseNoWarning(t *testing.T) {
	bubble(t, func(w *world) {
		w.open()
		check(w.T, w.Create(w.ctx, trigger.Trigger{Name: "ship", Topic: "orders", Function: "echo"}))
		w.run()
		must(w.log.Publish(w.ctx, brock.Emission{Topic: "orders", Message: brock.Message{Payload: []byte("event")}}))
		pass(time.Second)
		must(w.Invoke(w.ctx, trigger.Call{Function: "echo", Payload: []byte("call")}))
		pass(time.Second)
		want(w.T, "calls", w.echoed.all(), []string{"event", "call"})
		want(w.T, "log", string(w.logged.all()), "")
	})
}

func TestAFunctionsSnoozeIsNoFailure(t *testing.T) {
	bubble(t, func(w *world) {
		ready := time.Now().Add(150 * time.Minute)
		var attempts list[int]
		w.opts.Functions["wait"] = func(_ context.Context, r trigger.Request) (trigger.Response, error) {
			attempts.add(r.Attempt)
			if time.Now().Before(ready) {
				return trigger.Response{}, brock.Snooze(time.Hour)
			}
			return trigger.Response{}, nil
		}
		w.open()
		check(w.T, w.Create(w.ctx, trigger.Trigger{Name: "ship", Topic: "orders", Function: "wait"}))
		w.run()
		must(w.log.Publish(w.ctx, brock.Emission{Topic: "orders"}))
		must(w.Invoke(w.ctx, trigger.Call{Function: "wait"}))
		pass(4 * time.Hour)
		want(w.T, "attempts of the event and the call", attempts.all(), []int{1, 1, 1, 1, 1, 1, 1, 1})
		status := w.List()[0]
		want(w.T, "delivered, retries and failed", []int64{status.Delivered, status.Retries, status.Failed}, []int64{1, 0, 0})
	})
}
