package avro_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/avro"
	"github.com/brock/brock/internal/testkit"
)

type numbered struct{ N int }

// publishNumbered gives odd and even numbers a key each. A negative number stands for a payload that cannot be decoded.
func publishNumbered(t testkit.Bubble, topic *brock.Topic, c *avro.Codec[numbered], numbers ...int) {
	for _, n := range numbers {
		m := valueOf(c.Encode(avro.Message[numbered]{Key: []string{"even", "odd"}[n&1], Value: &numbered{n}}))
		m.Schema = "" // A topic with a schema would refuse the bad payloads.
		if n < 0 {
			m.Payload = []byte{0xff}
		}
		valueOf(topic.Publish(t.Context(), m))
	}
}

func runBatchesForAMinute(t testkit.Bubble, sub *brock.Subscription, h brock.BatchHandler) {
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	testkit.Check(t, sub.RunBatch(ctx, brock.Batch{Wait: time.Second}, h))
}

func TestABadPayloadFailsAloneAndTheRestAreHandledOnce(t *testing.T) {
	testkit.InEveryMode(t, func(t testkit.Bubble, s *testkit.Store, cfg brock.SubscriptionConfig) {
		cfg.Retry.MaxAttempts = 1
		sub, orders, c := s.MustSubscribe(cfg), s.MustTopic("orders"), valueOf(avro.NewCodec[numbered]())
		publishNumbered(t, orders, c, -1, 2, 3, -4, 5, 6, -7, -8, 9, 10)

		seen := map[string][]int{}
		runBatchesForAMinute(t, sub, c.BatchHandler(func(_ context.Context, ds []*brock.Delivery, vs []*numbered) error {
			if len(ds) == 0 || len(ds) != len(vs) {
				t.Errorf("got %d deliveries and %d values", len(ds), len(vs))
			}
			for i, d := range ds {
				testkit.WantEqual(t, "the attempt", d.Attempt, 1)
				seen[d.Key] = append(seen[d.Key], vs[i].N)
			}
			return nil
		}))
		if cfg.Mode == brock.Shared {
			slices.Sort(seen["even"])
			slices.Sort(seen["odd"])
		}
		testkit.WantList(t, "the even numbers", seen["even"], 2, 6, 10)
		testkit.WantList(t, "the odd numbers", seen["odd"], 3, 5, 9)
		testkit.WantEqual(t, "the backlog", sub.Stats().Backlog, 0)
		letters := testkit.Collect(t, orders.DeadLetters(t.Context(), cfg.Name))
		testkit.WantEqual(t, "the dead letters", len(letters), 4)
		for _, letter := range letters {
			if letter.Attempts != 1 || !strings.Contains(letter.Cause, "decoding") {
				t.Errorf("a dead letter has %d attempts and the cause %q", letter.Attempts, letter.Cause)
			}
		}
	})
}

func TestAFailedTypedBatchIsRetriedButItsBadPayloadIsNot(t *testing.T) {
	testkit.InEveryMode(t, func(t testkit.Bubble, s *testkit.Store, cfg brock.SubscriptionConfig) {
		sub, c := s.MustSubscribe(cfg), valueOf(avro.NewCodec[numbered]())
		publishNumbered(t, s.MustTopic("orders"), c, 1, 3, -5, 7)

		var stored []int
		outage := errors.New("the database is down")
		runBatchesForAMinute(t, sub, c.BatchHandler(func(_ context.Context, _ []*brock.Delivery, vs []*numbered) error {
			if err := outage; err != nil {
				outage = nil
				return err
			}
			for _, v := range vs {
				stored = append(stored, v.N)
			}
			return nil
		}))
		if cfg.Mode == brock.Shared {
			slices.Sort(stored)
		}
		testkit.WantList(t, "the numbers", stored, 1, 3, 7)
		testkit.WantEqual(t, "the dead letters", sub.Stats().DeadLetters, 1)
	})
}

func TestANilTypedBatchHandlerIsRefused(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		sub, c := s.MustSubscribe(testkit.BillingConfig(brock.Shared)), valueOf(avro.NewCodec[numbered]())
		testkit.WantError(t, sub.RunBatch(t.Context(), brock.Batch{}, c.BatchHandler(nil)), brock.ErrInvalid, "nil")
	})
}

func TestATypedMessageCanBeScheduled(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		sub, c := s.MustSubscribe(testkit.BillingConfig(brock.Shared)), valueOf(avro.NewCodec[numbered]())
		orders, due := s.MustTopic("orders"), time.Now().Add(time.Hour)
		valueOf(c.Publisher(orders).Publish(t.Context(), avro.Message[numbered]{Value: &numbered{7}, Schedule: &brock.Schedule{At: due}}))

		waiting := testkit.Collect(t, orders.Scheduled(t.Context()))
		testkit.WantEqual(t, "the scheduled messages", len(waiting), 1)
		testkit.WantEqual(t, "the listed value", *valueOf(c.Decode(waiting[0].Message)), numbered{7})
		d := valueOf(sub.Receive(t.Context()))
		testkit.WantEqual(t, "the delivered value", *valueOf(c.Decode(d.Message)), numbered{7})
		testkit.WantEqual(t, "the time that was left", time.Until(due), 0)
	})
}
