package trigger_test

import (
	"testing"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/trigger"
)

func TestAnEgressQueueOutlastsRestartsAndOutages(t *testing.T) {
	bubble(t, func(w *world) {
		kafka, remote := newBroker(w)
		w.logOpts.NoAutoCreate = true
		w.open()
		w.run()
		queue := must(w.Queue(w.ctx, "kafka", "shop/orders"))
		must(queue.Publish(w.ctx, brock.Message{Payload: []byte("no back end")}))
		want(t, "room", queue.Stats().Room, brock.Unlimited)
		wantErr(t, w.Egress()[0].Err, brock.ErrNotFound, "kafka")

		w.opts.Backends = map[string]trigger.Backend{"kafka": kafka}
		kafka.down.Store(true)
		w.open()
		w.run()
		w.publish(queue.Name(), "down")
		pass(time.Minute)
		wantErr(t, w.Egress()[0].Err, errDown, "")

		kafka.down.Store(false)
		must(must(w.Queue(w.ctx, "kafka", "other")).Publish(w.ctx, brock.Message{Payload: []byte("while running")}))
		pass(time.Minute)
		want(t, "orders", remote.payloads("shop/orders"), []string{"no back end", "down"})
		want(t, "other", remote.payloads("other"), []string{"while running"})
		status := w.Egress()[1]
		want(t, "status", []any{status.Topic, status.Queue, status.Sent, status.Err}, []any{"shop/orders", "brock-egress-kafka/shop/orders", int64(2), nil})

		for cause, to := range map[string][2]string{"rabbit": {"rabbit", "t"}, "statestore": {"statestore", "t"}, "b/c": {"kafka", "a/b/c"}} {
			_, err := w.Queue(w.ctx, to[0], to[1])
			wantErr(t, err, brock.ErrInvalid, cause)
		}
	})
}
