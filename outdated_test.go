package brock_test

import (
	"context"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/brock/brock"
)

func skippingConfig(mode brock.Mode) brock.SubscriptionConfig {
	cfg := billingConfig(mode)
	cfg.SkipOutdated = true
	return cfg
}

// publishEvents stores messages on "orders" in one call. "k@20" is the payload of one with key
// "k" and an event time 20 ns after 1970 began. With no number it has no event time.
func (s *store) publishEvents(events ...string) {
	s.tb.Helper()
	var msgs []brock.Message
	for _, event := range events {
		key, at, _ := strings.Cut(event, "@")
		m := brock.Message{Key: key, Payload: []byte(event)}
		if at != "" {
			m.EventTime = time.Unix(0, must(strconv.ParseInt(at, 10, 64)))
		}
		msgs = append(msgs, m)
	}
	check(s.tb, errorOf(s.topic("orders").Publish(s.ctx, msgs...)))
}

// ackOneByOne acks until nothing is ready, and returns the payloads.
func (s *store) ackOneByOne(sub *brock.Subscription) (payloads []string) {
	s.tb.Helper()
	for ds := s.takeReady(sub, 1); len(ds) > 0; ds = s.takeReady(sub, 1) {
		payloads = append(payloads, string(ds[0].Payload))
		check(s.tb, sub.Ack(s.ctx, ds...))
	}
	return payloads
}

func TestSkipOutdatedAcksOlderVersionsUnseen(t *testing.T) {
	inEveryMode(t, func(t bubble, s *store, cfg brock.SubscriptionConfig) {
		sub := s.subscribe(skippingConfig(cfg.Mode))
		for _, c := range []struct{ name, published, want string }{
			{"a late write", "a@20 a@10 a@19 a@21", "a@20 a@21"},
			{"rising times", "b@1 b@2 b@3", "b@1 b@2 b@3"},
			{"a tie goes to the sequence", "c@5 c@5", "c@5 c@5"},
			{"keys are apart", "d@20 e@10", "d@20 e@10"},
			{"no key", "@20 @10", "@20 @10"},
			{"no event time counts at the publish time", "f@10 f f@20", "f@10 f"},
			{"before 1970", "g@-5 g@-6 g@-4", "g@-5 g@-4"},
		} {
			s.publishEvents(strings.Fields(c.published)...)
			wantList(t, c.name, s.ackOneByOne(sub), strings.Fields(c.want)...)
		}
		wantEqual(t, "backlog", sub.Stats().Backlog, 0)
		wantEqual(t, "dead-lettered", sub.Stats().DeadLettered, 0)
	})
}

func TestTombstoneOutdatesAndIsOutdatedLikeAValue(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		sub := s.subscribe(skippingConfig(brock.Shared))
		s.publishEvents("a@20")
		must(s.topic("orders").Publish(s.ctx,
			brock.Message{Key: "a", EventTime: time.Unix(0, 10)}, brock.Message{Key: "b", EventTime: time.Unix(0, 20)}))
		s.publishEvents("b@10")
		wantList(t, "delivered", s.ackOneByOne(sub), "a@20", "")
	})
}

func TestAckedMarksSurviveARestartAndBelongToOneSubscription(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		cfg := skippingConfig(brock.Shared)
		s.publishEvents("a@20", "b@20")
		sub := s.subscribe(cfg)
		check(t, sub.Ack(s.ctx, s.wantReady(sub, "a@20#1", "b@20#1")[0]))
		s.reopen()

		audit := cfg
		audit.Name, audit.Start = "audit", brock.Latest
		other := s.subscribe(audit)
		s.publishEvents("a@10", "b@10")
		wantList(t, "billing", s.ackOneByOne(s.subscribe(cfg)), "b@20")
		wantList(t, "audit", s.ackOneByOne(other), "a@10", "b@10")
	})
}

func TestSeekClearsTheMarksOfItsPartitions(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		s.partitioned("orders", 2) // "a" goes to 0 and "hello" to 1
		cfg := skippingConfig(brock.Shared)
		sub := s.subscribe(cfg)
		s.publishEvents("a@20", "a@10", "hello@20")
		wantEqual(t, "delivered", len(s.ackOneByOne(sub)), 2)
		check(t, sub.Close())

		check(t, s.topic("orders").Seek(s.ctx, "billing", brock.Position{Seq: 2, Partitions: []int{0}}))
		s.reopen()
		s.publishEvents("hello@10")
		wantList(t, "after the Seek", s.ackOneByOne(s.subscribe(cfg)), "a@10")
	})
}

func TestVersionThatWaitsForItsRetryStillOutdates(t *testing.T) {
	inEveryMode(t, func(t bubble, s *store, cfg brock.SubscriptionConfig) {
		sub := s.subscribe(skippingConfig(cfg.Mode))
		s.publishEvents("a@20", "a@10")
		check(t, sub.Nack(s.ctx, must(sub.Receive(s.ctx)), errDeclined))
		s.wantReady(sub)
		time.Sleep(time.Second)
		wantList(t, "delivered", s.ackOneByOne(sub), "a@20")
		wantEqual(t, "backlog", sub.Stats().Backlog, 0)
	})
}

func TestSharedRetryIsSkippedOnceOvertaken(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		sub := s.subscribe(skippingConfig(brock.Shared))
		s.publishEvents("a@10", "a@20")
		check(t, sub.Nack(s.ctx, s.wantReady(sub, "a@10#1")[0], errDeclined))
		check(t, sub.Ack(s.ctx, s.wantReady(sub, "a@20#1")...))
		time.Sleep(time.Second)
		s.wantReady(sub)
		wantEqual(t, "backlog", sub.Stats().Backlog, 0)
	})
}

func TestRedrivenMessageBypassesTheMarkAndLeavesIt(t *testing.T) {
	inEveryMode(t, func(t bubble, s *store, cfg brock.SubscriptionConfig) {
		sub := s.subscribe(skippingConfig(cfg.Mode))
		s.publishEvents("a@10")
		s.rejectReady(sub)
		s.publishEvents("a@5", "a@30")
		wantList(t, "after the dead letter", s.ackOneByOne(sub), "a@30")
		must(s.topic("orders").RedriveAll(s.ctx, "billing"))
		s.publishEvents("a@20")
		wantList(t, "after the redrive", s.ackOneByOne(sub), "a@10")
	})
}

func TestSkipOutdatedNeverGivesAKeyToTwoHandlers(t *testing.T) {
	inEveryMode(t, func(t bubble, s *store, cfg brock.SubscriptionConfig) {
		cfg.SkipOutdated, cfg.Workers, cfg.AckTimeout = true, 4, 2*time.Second
		s.publishEvents("a@10", "a@20", "a@15", "a@30")
		r := s.startRun(s.subscribe(cfg), func(_ context.Context, d *brock.Delivery) error {
			if time.Sleep(time.Second); attemptLabel(d) == "a@10#1" {
				time.Sleep(9 * time.Second) // far past its timeout
			}
			return nil
		})
		time.Sleep(time.Minute)
		wantList(t, "calls", r.seen(), "a@10#1 at 0s", "a@20#1 at 10s", "a@30#1 at 11s")
	})
}

func TestSharedSkipOutdatedLocksAKeyAcrossConsumersAndNoOther(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		cfg := skippingConfig(brock.Shared)
		one, other := s.subscribe(cfg), s.subscribe(cfg)
		s.publishEvents("a@10", "a@20", "b@10")
		d := must(one.Receive(s.ctx))
		s.wantReady(other, "b@10#1")
		check(t, one.Ack(s.ctx, d))
		s.wantReady(other, "a@20#1")
	})
}

func TestNonDurableMarksEndWithTheSubscription(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		cfg := skippingConfig(brock.Shared)
		cfg.NonDurable = true
		s.publishEvents("a@10", "a@20", "a@15")
		for range 2 {
			wantList(t, "delivered", s.ackOneByOne(s.subscribe(cfg)), "a@10", "a@20")
			s.reopen()
		}
	})
}

func TestHandedOutMarkOutlivesTheLastConsumer(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		cfg := skippingConfig(brock.Shared)
		sub := s.subscribe(cfg)
		s.publishEvents("a@20", "a@10")
		check(t, sub.Nack(s.ctx, must(sub.Receive(s.ctx)), errDeclined))
		check(t, sub.Close())
		s.wantReady(s.subscribe(cfg))
	})
}
