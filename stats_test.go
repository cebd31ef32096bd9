package brock_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/brock/brock"
)

func TestStatsDescribeEveryTopicAndSubscription(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		s.publish("orders", "acked", "dead", "retrying", "held", "new")
		s.topic("archive")
		sub := s.subscribe(billingConfig(brock.Shared))
		ds := must(sub.ReceiveBatch(s.ctx, 4))
		check(t, sub.Ack(s.ctx, ds[0]))
		check(t, sub.Nack(s.ctx, ds[1], brock.Permanent(errDeclined)))
		check(t, sub.Nack(s.ctx, ds[2], errDeclined))

		want := brock.SubscriptionStats{
			Name: "billing", Consumers: 1, Backlog: 3, InFlight: 1, DeadLettered: 1,
			OldestUnacked: time.Now().UTC(), Failing: 1, DeadLetters: 1, Delivered: 4, Retries: 1, LastFailure: "card declined",
			Config: brock.SubscriptionConfig{
				Topic: "public/default/orders", Name: "billing", Mode: brock.Shared, Start: brock.Earliest,
				Workers: 1, AckTimeout: time.Minute, DrainTimeout: 30 * time.Second,
				Retry:      brock.Retry{MaxAttempts: 4, Backoff: 500 * time.Millisecond, MaxBackoff: time.Minute},
				DeadLetter: brock.DeadLetter{Topic: "public/default/orders-billing-DLQ"},
			},
		}
		wantEqual(t, "subscription", sub.Stats(), want)

		s.reopen()
		want.Consumers, want.InFlight, want.Delivered, want.Retries, want.LastFailure = 0, 0, 0, 0, ""
		wantList(t, "topics", s.topicNames(), "public/default/archive", "public/default/orders", "public/default/orders-billing-DLQ")
		orders := s.Stats().Topics[1]
		wantList(t, "heads", orders.Heads, 5)
		wantList(t, "subscriptions", orders.Subscriptions, want)
	})
}

func TestStatsFollowTheOldestUnackedMessage(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		s.partitioned("orders", 2)
		start := time.Now().UTC()
		for _, payload := range []string{"0", "1", "2", "3", "4"} {
			s.publish("orders", payload)
			time.Sleep(time.Second)
		}
		s.reopen() // so that the times have to come from the store
		sub := s.subscribe(billingConfig(brock.Shared))
		byPayload := map[byte]*brock.Delivery{}
		for _, d := range must(sub.ReceiveBatch(s.ctx, 5)) {
			byPayload[d.Payload[0]-'0'] = d
		}
		for _, step := range []struct{ ack, oldest byte }{{2, 0}, {0, 1}, {1, 3}, {3, 4}} {
			check(t, sub.Ack(s.ctx, byPayload[step.ack]))
			wantEqual(t, "oldest", sub.Stats().OldestUnacked, start.Add(time.Duration(step.oldest)*time.Second))
		}
		check(t, sub.Ack(s.ctx, byPayload[4]))
		wantEqual(t, "oldest of none", sub.Stats().OldestUnacked, time.Time{})
	})
}

func TestStatsSayWhyASubscriptionIsBehind(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		must(s.ConfigureTopic(s.ctx, "orders", brock.TopicConfig{Retention: brock.Retention{StalledAfter: time.Second}}))
		target := must(s.ConfigureTopic(s.ctx, "invoices", brock.TopicConfig{Retention: brock.Retention{OrphanCap: 2}}))
		sub := s.subscribe(billingConfig(brock.Exclusive))
		s.publish("orders", "a", "b", "c")
		wantEqual(t, "room", [2]int64{s.topic("orders").Stats().Room, target.Stats().Room}, [2]int64{brock.Unlimited, 2})
		wantEqual(t, "stalled at once", sub.Stats().Stalled, false)
		time.Sleep(time.Second)
		wantEqual(t, "stalled", sub.Stats().Stalled, true)

		s.startRun(sub, func(_ context.Context, d *brock.Delivery) error {
			d.Emit("invoices", d.Message)
			return nil
		})
		time.Sleep(2 * time.Second)
		synctest.Wait()
		wantEqual(t, "blocked", sub.Stats().Blocked, 1)
		wantEqual(t, "stalled while blocked", sub.Stats().Stalled, false)
		wantEqual(t, "room left", target.Stats().Room, 0)
		wantEqual(t, "dead-letter topic", s.topic("orders-billing-DLQ").Stats().HoldsDeadLetters, true)
	})
}

func TestStatsCountCommits(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{})
	s.topic("orders")
	before := s.Stats().Commits
	for range 5 {
		s.publish("orders", "a")
	}
	after := s.Stats().Commits
	wantEqual(t, "commits", after.Count-before.Count, 5)
	if last := after.Buckets[len(after.Buckets)-1]; after.Sum <= before.Sum || last.Count == 0 || last.Count > after.Count {
		t.Errorf("the histogram does not add up: %+v", after)
	}
	wantEqual(t, "directory", s.Dir(), s.dir)
	wantEqual(t, "tenant", s.Options().Tenant, "public")
}
