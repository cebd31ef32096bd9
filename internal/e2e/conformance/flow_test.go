package conformance_test

// These check what only the Log has, which a broker must refuse by name, and the warning about idle workers.

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/testkit"
	"github.com/brock/brock/jetstream"
	"github.com/brock/brock/kafka"
	"github.com/brock/brock/relay"
	"github.com/brock/brock/trigger"
)

func ratesWorkOrAreRefused(w *world) {
	rate := brock.Rate{N: 1, Per: 100 * time.Millisecond}
	w.publish("t", numbered(0, 3, 1)...)
	for field, edit := range map[string]func(*brock.SubscriptionConfig){
		"Rate":    func(c *brock.SubscriptionConfig) { c.Rate = rate },
		"KeyRate": func(c *brock.SubscriptionConfig) { c.KeyRate = rate },
	} {
		cfg := w.config("t", brock.Failover)
		cfg.Name = field
		edit(&cfg)
		began := time.Now()
		sub, err := w.client.Subscriber(w.ctx, cfg)
		if w.refused(field, err) {
			w.wantError(w.client.DeleteSubscription(w.ctx, cfg.Topic, cfg.Name), brock.ErrNotFound, "")
			continue
		}
		r := w.run(sub, nil)
		r.expect("0", "1", "2")
		r.stop()
		want(w, field+" spaced the deliveries", time.Since(began) >= rate.Per, true)
	}

	// A rate with no N limits nothing, so every back end can honour it.
	cfg := w.config("t", brock.Failover)
	cfg.Rate.Per, cfg.KeyRate.Per = time.Hour, time.Hour
	w.start(cfg, nil).expect("0", "1", "2")
}

func scheduledSoon(payload string) brock.Message {
	return brock.Message{Payload: []byte(payload), Schedule: &brock.Schedule{At: time.Now().Add(50 * time.Millisecond), Name: "reminder"}}
}

func schedulesWorkOrAreRefused(w *world) {
	_, err := w.publisher("published").Publish(w.ctx, texts("now")[0], scheduledSoon("later"))
	refused := w.refused("Schedule", err)

	w.publish("t", texts("m")...)
	w.start(w.config("t", brock.Failover), func(_ context.Context, d *brock.Delivery) error {
		d.Emit("first", texts("now")...)
		d.Emit("second", scheduledSoon("later"))
		return nil
	})
	if !refused {
		w.start(w.config("published", brock.Failover), nil).expect("now", "later")
		w.start(w.config("first", brock.Failover), nil).expect("now")
		w.start(w.config("second", brock.Failover), nil).expect("later")
		return
	}
	w.wantRefusedEmit("Schedule")
	for _, topic := range []string{"published", "first", "second"} {
		w.wantOnly(topic)
	}
}

// wantRefusedEmit checks that a message of t has become a dead letter at once, for a field of something that it emitted.
func (w *world) wantRefusedEmit(field string) {
	w.Helper()
	letter := w.nextLetter("t").Properties
	want(w, "the letter's attempts", letter["brock.dlq.attempts"], "1")
	want(w, "its cause names "+field, strings.Contains(letter["brock.dlq.cause"], field), true)
}

func TestKafkaPublishesNoEmitBesideOneWithADedupKey(t *testing.T) {
	w := newKafkaWorld(t, kafka.Options{})
	w.publish("t", texts("m")...)
	w.start(w.config("t", brock.Failover), func(_ context.Context, d *brock.Delivery) error {
		d.Emit("first", texts("plain")...)
		d.Emit("second", brock.Message{DedupKey: "d"})
		return nil
	})
	w.wantRefusedEmit("DedupKey")
	w.wantOnly("first")
}

func aRelayForwardsAScheduledMessage(w *world) {
	log := openLog(w.T)
	outbox := must(relay.New(w.ctx, log, relay.Config{Topic: "outbox", To: w.publisher("t")}))
	done := make(chan error, 1)
	go func() { done <- outbox.Run(w.ctx) }()
	reminder := scheduledSoon("later")
	must(must(log.Topic(w.ctx, "outbox")).Publish(w.ctx, reminder))

	d := w.start(w.config("t", brock.Failover), nil).next()
	want(w, "it was due", time.Now().Before(reminder.Schedule.At), false)
	want(w, "payload and name", []string{string(d.Payload), d.Properties["brock.schedule.name"]}, []string{"later", "reminder"})
	w.check(log.Close())
	w.check(await(w, done))
}

func TestIdleWorkersAreWarnedOfOnce(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		partitions int
		advice     string
		connect    func(*testing.T, *testkit.LogBook) trigger.Backend
	}{
		"Log": {2, "use Mode KeyShared", func(t *testing.T, book *testkit.LogBook) trigger.Backend {
			t.Helper()
			log := must(brock.Open(t.TempDir(), brock.Options{Logger: book.Logger()}))
			t.Cleanup(func() { _ = log.Close() })
			return embedded{log, 2}
		}},
		"Kafka": {2, "use Mode KeyShared", func(t *testing.T, book *testkit.LogBook) trigger.Backend {
			t.Helper()
			return openKafka(t, kafka.Options{Brokers: startKfake(t).ListenAddrs(), Partitions: 2, Logger: book.Logger()})
		}},
		"JetStream": {1, "use Mode Shared", func(t *testing.T, book *testkit.LogBook) trigger.Backend {
			t.Helper()
			return startNATS(t, natsOptions(t)).link().open(t, jetstream.Options{Logger: book.Logger()})
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			book := new(testkit.LogBook)
			w := newWorld(t, system{connect: func(t *testing.T, _ int) trigger.Backend {
				t.Helper()
				return c.connect(t, book)
			}}, c.partitions)
			warningsAfter := func(name string, mode brock.Mode, workers int) int {
				cfg := w.config("t", mode)
				cfg.Name, cfg.Workers = name, workers
				w.subscribe(cfg)
				return book.Count("some workers will never run")
			}
			want(w, "warnings for Shared", warningsAfter("shared", brock.Shared, 16), 0)
			want(w, "warnings for a worker to each partition", warningsAfter("enough", brock.Exclusive, c.partitions), 0)
			want(w, "warnings for one too many", warningsAfter("idle", brock.Failover, c.partitions+1), 1)
			want(w, "warnings after a second consumer", warningsAfter("idle", brock.Failover, c.partitions+1), 1)
			want(w, "warnings after another subscription", warningsAfter("other", brock.Exclusive, 16), 2)
			want(w, "warnings with advice", book.Count(c.advice), 2)
		})
	}
}
