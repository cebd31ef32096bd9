package brock_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/brock/brock"
)

// publishByInitial stores payloads on "orders" in one call, each with its first letter as its key.
func (s *store) publishByInitial(payloads ...string) {
	s.tb.Helper()
	var msgs []brock.Message
	for _, payload := range payloads {
		msgs = append(msgs, brock.Message{Key: payload[:1], Payload: []byte(payload)})
	}
	check(s.tb, errorOf(s.topic("orders").Publish(s.ctx, msgs...)))
}

// callsOfInitial keeps a runner's calls for the payloads that start with a letter.
func callsOfInitial(r *runner, initial string) []string {
	return slices.DeleteFunc(r.seen(), func(call string) bool { return !strings.HasPrefix(call, initial) })
}

func TestUnorderedModesCannotReadCompacted(t *testing.T) {
	inModes(t, []brock.Mode{brock.Shared, brock.KeyShared}, func(t bubble, s *store, cfg brock.SubscriptionConfig) {
		cfg.ReadCompacted = true
		wantError(t, errorOf(s.Subscribe(s.ctx, cfg)), brock.ErrInvalid, "ReadCompacted", "Mode")
		wantList(t, "topics", s.topicNames())
	})
}

func TestStandbyMustAgreeWithTheActiveConsumer(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{})
	s.subscribe(billingConfig(brock.Failover))
	before := s.Stats()
	for _, c := range []struct {
		field string
		cfg   brock.SubscriptionConfig
	}{
		{"Mode", brock.SubscriptionConfig{Mode: brock.Exclusive}},
		{"Mode", brock.SubscriptionConfig{Mode: brock.KeyShared}},
		{"SkipOutdated", brock.SubscriptionConfig{Mode: brock.Failover, SkipOutdated: true}},
		{"ReadCompacted", brock.SubscriptionConfig{Mode: brock.Failover, ReadCompacted: true}},
	} {
		c.cfg.Topic, c.cfg.Name = "orders", "billing"
		wantError(t, errorOf(s.Subscribe(s.ctx, c.cfg)), brock.ErrInvalid, c.field, "billing")
	}
	wantEqual(t, "stats", s.Stats(), before)
}

func TestFailoverServesTheEarliestAttached(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		cfg := billingConfig(brock.Failover)
		first, second, third, fourth := s.subscribe(cfg), s.subscribe(cfg), s.subscribe(cfg), s.subscribe(cfg)
		s.publish("orders", "a", "b", "c")
		s.wantReady(second)
		ds := s.wantReady(first, "a#1", "b#1", "c#1")
		check(t, first.Ack(s.ctx, ds[1]))

		check(t, second.Close()) // a standby leaves, which moves nothing
		s.wantReady(third)
		s.wantReady(first)

		check(t, first.Close())
		returned := s.subscribe(cfg)
		s.wantReady(returned)
		s.wantReady(fourth)
		s.wantReady(third, "a#1", "c#1")
	})
}

func TestFailoverSuccessorWaitsOutARetry(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		cfg := billingConfig(brock.Failover)
		active := s.subscribe(cfg)
		standby := s.startRun(s.subscribe(cfg), alwaysAck)
		s.publish("orders", "a", "b")
		check(t, active.Nack(s.ctx, s.wantReady(active, "a#1", "b#1")[0], errDeclined))
		check(t, active.Close())
		time.Sleep(time.Second)
		wantList(t, "standby's calls", standby.seen(), "a#2 at 500ms", "b#1 at 500ms")
	})
}

func TestFailoverSuccessorStartsWhenTheLastHandlerReturns(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		cfg := billingConfig(brock.Failover)
		sub := s.subscribe(cfg)
		active := s.startRun(sub, ackAfter(10*time.Second))
		standby := s.startRun(s.subscribe(cfg), alwaysAck)
		s.publish("orders", "a", "b")
		time.Sleep(time.Second)
		check(t, sub.Close())
		time.Sleep(time.Minute)
		wantList(t, "active's calls", active.seen(), "a#1 at 0s")
		wantList(t, "standby's calls", standby.seen(), "b#1 at 10s")
	})
}

func TestKeySharedHandsOutOneMessageOfAKeyAtATime(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		cfg := billingConfig(brock.KeyShared)
		one, other := s.subscribe(cfg), s.subscribe(cfg)
		s.publishByInitial("a1", "a2", "b1", "a3", "b2")
		s.publish("orders", "keyless", "keyless")
		ds := s.wantReady(one, "a1#1", "b1#1", "keyless#1", "keyless#1")
		s.wantReady(other)

		check(t, one.Ack(s.ctx, ds[0]))
		s.wantReady(other, "a2#1")
		check(t, one.Close())
		wantList(t, "what it left", sortedAttemptLabels(s.takeReady(other, 10)), "b1#1", "keyless#1", "keyless#1")
	})
}

func TestKeySharedRetryHoldsItsKeyAcrossARestart(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		cfg := billingConfig(brock.KeyShared)
		s.publishByInitial("a1", "a2", "b1")
		sub := s.subscribe(cfg)
		check(t, sub.Nack(s.ctx, must(sub.Receive(s.ctx)), brock.RetryAfter(errDeclined, time.Minute)))
		s.reopen()
		r := s.startRun(s.subscribe(cfg), alwaysAck)
		time.Sleep(2 * time.Minute)
		wantList(t, "calls", r.seen(), "b1#1 at 0s", "a1#2 at 1m0s", "a2#1 at 1m0s")
	})
}

func TestKeySharedDeadLetterFreesTheKeyAndItsRedriveWaitsForIt(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		s.publishByInitial("a1", "a2")
		sub := s.subscribe(billingConfig(brock.KeyShared))
		s.rejectReady(sub)
		held := s.wantReady(sub, "a2#1")
		must(s.topic("orders").RedriveAll(s.ctx, "billing"))
		s.wantReady(sub)
		check(t, sub.Ack(s.ctx, held...))
		s.wantReady(sub, "a1#1")
	})
}

func TestKeySharedTimedOutHandlerKeepsItsKeyFromOtherConsumers(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		cfg := billingConfig(brock.KeyShared)
		cfg.AckTimeout = time.Second
		s.publishByInitial("a1", "a2")
		sub := s.subscribe(cfg)
		s.startRun(sub, func(context.Context, *brock.Delivery) error {
			time.Sleep(10 * time.Second)
			return errDeclined
		})
		other := s.startRun(s.subscribe(cfg), alwaysAck)
		time.Sleep(5 * time.Second)
		check(t, sub.Close())
		s.publishByInitial("b1")
		time.Sleep(time.Minute)
		wantList(t, "the other's calls", other.seen(), "b1#1 at 5s", "a1#2 at 10s", "a2#1 at 10s")
	})
}

func TestStuckKeyHoldsUpNoOtherWhileConsumersJoinAndLeave(t *testing.T) {
	for name, stick := range map[string]func(*store, *brock.Subscription, *brock.Delivery) error{
		"in flight": func(*store, *brock.Subscription, *brock.Delivery) error { return nil },
		"waiting for a retry": func(s *store, sub *brock.Subscription, d *brock.Delivery) error {
			return sub.Nack(s.ctx, d, brock.RetryAfter(errDeclined, time.Hour))
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t bubble, s *store) {
				cfg := billingConfig(brock.KeyShared)
				s.publishByInitial(slices.Repeat([]string{"stuck"}, 2000)...)
				holder := s.subscribe(cfg)
				check(t, stick(s, holder, s.wantReady(holder, "stuck#1")[0]))

				previous := s.subscribe(cfg)
				for round := range 5 {
					a, b := fmt.Sprint("a", round), fmt.Sprint("b", round)
					s.publishByInitial("stuck", a, "stuck", b)
					s.wantReady(previous, a+"#1", b+"#1")
					joined := s.subscribe(cfg)
					check(t, previous.Close())
					ds := s.takeReady(joined, 10)
					wantList(t, "taken over", sortedAttemptLabels(ds), a+"#1", b+"#1")
					check(t, joined.Ack(s.ctx, ds...))
					previous = joined
				}
				wantEqual(t, "backlog", holder.Stats().Backlog, 2010)
			})
		})
	}
}

func TestKeySharedRunHandlesKeysInParallelAndEachInOrder(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		cfg := billingConfig(brock.KeyShared)
		cfg.Workers = 8
		r := s.startRun(s.subscribe(cfg), func(_ context.Context, d *brock.Delivery) error {
			if time.Sleep(time.Second); attemptLabel(d) == "a1#1" {
				return errDeclined
			}
			return nil
		})
		s.publishByInitial("a1", "a2", "b1", "b2", "b3", "c1")
		time.Sleep(time.Minute)
		wantList(t, "key with a retry", callsOfInitial(r, "a"), "a1#1 at 0s", "a1#2 at 1.5s", "a2#1 at 2.5s")
		wantList(t, "busy key", callsOfInitial(r, "b"), "b1#1 at 0s", "b2#1 at 1s", "b3#1 at 2s")
		wantList(t, "last key", callsOfInitial(r, "c"), "c1#1 at 0s")
	})
}

func TestKeysStayInOrderWhileRunsAreReplaced(t *testing.T) {
	inModes(t, []brock.Mode{brock.Failover, brock.KeyShared}, func(t bubble, s *store, cfg brock.SubscriptionConfig) {
		s.partitioned("orders", 3)
		want := map[string][]string{}
		var payloads []string
		for i := range 120 {
			key := string(rune('a' + i%6))
			payloads = append(payloads, fmt.Sprint(key, i))
			want[key] = append(want[key], "start "+payloads[i], "end "+payloads[i])
		}
		s.publishByInitial(payloads...)

		var mu sync.Mutex
		got := map[string][]string{}
		note := func(d *brock.Delivery, what string) {
			mu.Lock()
			defer mu.Unlock()
			got[d.Key] = append(got[d.Key], what+string(d.Payload))
		}
		cfg.Workers = 2
		join := func() *brock.Subscription {
			sub := s.subscribe(cfg)
			s.startRun(sub, func(_ context.Context, d *brock.Delivery) error {
				if d.ID.Seq%7 == 0 && d.Attempt == 1 {
					return errDeclined
				}
				note(d, "start ")
				time.Sleep(time.Duration(1+d.ID.Seq%3) * 100 * time.Millisecond)
				note(d, "end ")
				return nil
			})
			return sub
		}
		subs := []*brock.Subscription{join(), join()}
		for i := range 10 {
			time.Sleep(450 * time.Millisecond)
			subs = append(subs, join())
			check(t, subs[i].Close())
		}
		time.Sleep(time.Minute)
		check(t, s.Close())
		wantEqual(t, "handled", got, want)
	})
}

func TestMessagesParkedBehindAKeyCountTowardsTheLimit(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		sub := s.subscribe(billingConfig(brock.KeyShared))
		s.publishByInitial(slices.Repeat([]string{"a"}, 100_000)...)
		s.publishByInitial("b", "c")
		check(t, sub.Ack(s.ctx, s.wantReady(sub, "a#1")...))
		s.wantReady(sub, "a#1", "b#1")
	})
}

func TestIdleWorkerDoesNotSwallowReceivesWakeUp(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		sub := s.subscribe(billingConfig(brock.Exclusive))
		s.publish("orders", "a")
		must(sub.Receive(s.ctx))
		s.startRun(sub, alwaysAck)
		done := inBackground(func() error { return errorOf(sub.Receive(s.ctx)) })
		s.publish("orders", "b")
		synctest.Wait()
		wantEqual(t, "woken receivers", len(done), 1)
	})
}
