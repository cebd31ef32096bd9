package consume_test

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
	"github.com/brock/brock/internal/testkit"
)

// callsOfInitial keeps a runner's calls for the payloads that start with a letter.
func callsOfInitial(r *testkit.Runner, initial string) []string {
	return slices.DeleteFunc(r.Seen(), func(call string) bool { return !strings.HasPrefix(call, initial) })
}

func TestUnorderedModesCannotReadCompacted(t *testing.T) {
	testkit.InModes(t, []brock.Mode{brock.Shared, brock.KeyShared}, func(t testkit.Bubble, s *testkit.Store, cfg brock.SubscriptionConfig) {
		cfg.ReadCompacted = true
		testkit.WantError(t, testkit.ErrorOf(s.Subscribe(s.Ctx, cfg)), brock.ErrInvalid, "ReadCompacted", "Mode")
		testkit.WantList(t, "topics", s.TopicNames())
	})
}

func TestStandbyMustAgreeWithTheActiveConsumer(t *testing.T) {
	t.Parallel()
	s := testkit.OpenStore(t, brock.Options{})
	s.MustSubscribe(testkit.BillingConfig(brock.Failover))
	before := s.OwnStats()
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
		testkit.WantError(t, testkit.ErrorOf(s.Subscribe(s.Ctx, c.cfg)), brock.ErrInvalid, c.field, "billing")
	}
	testkit.WantEqual(t, "stats", s.OwnStats(), before)
}

func TestFailoverServesTheEarliestAttached(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		cfg := testkit.BillingConfig(brock.Failover)
		first, second, third, fourth := s.MustSubscribe(cfg), s.MustSubscribe(cfg), s.MustSubscribe(cfg), s.MustSubscribe(cfg)
		s.Publish("orders", "a", "b", "c")
		s.WantReady(second)
		ds := s.WantReady(first, "a#1", "b#1", "c#1")
		testkit.Check(t, first.Ack(s.Ctx, ds[1]))

		testkit.Check(t, second.Close()) // a standby leaves, which moves nothing
		s.WantReady(third)
		s.WantReady(first)

		testkit.Check(t, first.Close())
		returned := s.MustSubscribe(cfg)
		s.WantReady(returned)
		s.WantReady(fourth)
		s.WantReady(third, "a#1", "c#1")
	})
}

func TestFailoverSuccessorWaitsOutARetry(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		cfg := testkit.BillingConfig(brock.Failover)
		active := s.MustSubscribe(cfg)
		standby := s.StartRun(s.MustSubscribe(cfg), testkit.AlwaysAck)
		s.Publish("orders", "a", "b")
		testkit.Check(t, active.Nack(s.Ctx, s.WantReady(active, "a#1", "b#1")[0], testkit.ErrDeclined))
		testkit.Check(t, active.Close())
		time.Sleep(time.Second)
		testkit.WantList(t, "standby's calls", standby.Seen(), "a#2 at 500ms", "b#1 at 500ms")
	})
}

func TestFailoverSuccessorStartsWhenTheLastHandlerReturns(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		cfg := testkit.BillingConfig(brock.Failover)
		sub := s.MustSubscribe(cfg)
		active := s.StartRun(sub, testkit.AckAfter(10*time.Second))
		standby := s.StartRun(s.MustSubscribe(cfg), testkit.AlwaysAck)
		s.Publish("orders", "a", "b")
		time.Sleep(time.Second)
		testkit.Check(t, sub.Close())
		time.Sleep(time.Minute)
		testkit.WantList(t, "active's calls", active.Seen(), "a#1 at 0s")
		testkit.WantList(t, "standby's calls", standby.Seen(), "b#1 at 10s")
	})
}

func TestKeySharedHandsOutOneMessageOfAKeyAtATime(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		cfg := testkit.BillingConfig(brock.KeyShared)
		one, other := s.MustSubscribe(cfg), s.MustSubscribe(cfg)
		s.PublishByInitial("a1", "a2", "b1", "a3", "b2")
		s.Publish("orders", "keyless", "keyless")
		ds := s.WantReady(one, "a1#1", "b1#1", "keyless#1", "keyless#1")
		s.WantReady(other)

		testkit.Check(t, one.Ack(s.Ctx, ds[0]))
		s.WantReady(other, "a2#1")
		testkit.Check(t, one.Close())
		testkit.WantList(t, "what it left", testkit.SortedAttemptLabels(s.TakeReady(other, 10)), "b1#1", "keyless#1", "keyless#1")
	})
}

func TestKeySharedRetryHoldsItsKeyAcrossARestart(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		cfg := testkit.BillingConfig(brock.KeyShared)
		s.PublishByInitial("a1", "a2", "b1")
		sub := s.MustSubscribe(cfg)
		testkit.Check(t, sub.Nack(s.Ctx, testkit.Must(sub.Receive(s.Ctx)), brock.RetryAfter(testkit.ErrDeclined, time.Minute)))
		s.Reopen()
		r := s.StartRun(s.MustSubscribe(cfg), testkit.AlwaysAck)
		time.Sleep(2 * time.Minute)
		testkit.WantList(t, "calls", r.Seen(), "b1#1 at 0s", "a1#2 at 1m0s", "a2#1 at 1m0s")
	})
}

func TestKeySharedDeadLetterFreesTheKeyAndItsRedriveWaitsForIt(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		s.PublishByInitial("a1", "a2")
		sub := s.MustSubscribe(testkit.BillingConfig(brock.KeyShared))
		s.RejectReady(sub)
		held := s.WantReady(sub, "a2#1")
		testkit.Must(s.MustTopic("orders").RedriveAll(s.Ctx, "billing"))
		s.WantReady(sub)
		testkit.Check(t, sub.Ack(s.Ctx, held...))
		s.WantReady(sub, "a1#1")
	})
}

func TestKeySharedTimedOutHandlerKeepsItsKeyFromOtherConsumers(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		cfg := testkit.BillingConfig(brock.KeyShared)
		cfg.AckTimeout = time.Second
		s.PublishByInitial("a1", "a2")
		sub := s.MustSubscribe(cfg)
		s.StartRun(sub, func(context.Context, *brock.Delivery) error {
			time.Sleep(10 * time.Second)
			return testkit.ErrDeclined
		})
		other := s.StartRun(s.MustSubscribe(cfg), testkit.AlwaysAck)
		time.Sleep(5 * time.Second)
		testkit.Check(t, sub.Close())
		s.PublishByInitial("b1")
		time.Sleep(time.Minute)
		testkit.WantList(t, "the other's calls", other.Seen(), "b1#1 at 5s", "a1#2 at 10s", "a2#1 at 10s")
	})
}

func TestStuckKeyHoldsUpNoOtherWhileConsumersJoinAndLeave(t *testing.T) {
	for name, stick := range map[string]func(*testkit.Store, *brock.Subscription, *brock.Delivery) error{
		"in flight": func(*testkit.Store, *brock.Subscription, *brock.Delivery) error { return nil },
		"waiting for a retry": func(s *testkit.Store, sub *brock.Subscription, d *brock.Delivery) error {
			return sub.Nack(s.Ctx, d, brock.RetryAfter(testkit.ErrDeclined, time.Hour))
		},
	} {
		t.Run(name, func(t *testing.T) {
			testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
				cfg := testkit.BillingConfig(brock.KeyShared)
				s.PublishByInitial(slices.Repeat([]string{"stuck"}, 2000)...)
				holder := s.MustSubscribe(cfg)
				testkit.Check(t, stick(s, holder, s.WantReady(holder, "stuck#1")[0]))

				previous := s.MustSubscribe(cfg)
				for round := range 5 {
					a, b := fmt.Sprint("a", round), fmt.Sprint("b", round)
					s.PublishByInitial("stuck", a, "stuck", b)
					s.WantReady(previous, a+"#1", b+"#1")
					joined := s.MustSubscribe(cfg)
					testkit.Check(t, previous.Close())
					ds := s.TakeReady(joined, 10)
					testkit.WantList(t, "taken over", testkit.SortedAttemptLabels(ds), a+"#1", b+"#1")
					testkit.Check(t, joined.Ack(s.Ctx, ds...))
					previous = joined
				}
				testkit.WantEqual(t, "backlog", holder.Stats().Backlog, 2010)
			})
		})
	}
}

func TestKeySharedRunHandlesKeysInParallelAndEachInOrder(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		cfg := testkit.BillingConfig(brock.KeyShared)
		cfg.Workers = 8
		r := s.StartRun(s.MustSubscribe(cfg), func(_ context.Context, d *brock.Delivery) error {
			time.Sleep(time.Second)
			if testkit.AttemptLabel(d) == "a1#1" {
				return testkit.ErrDeclined
			}
			return nil
		})
		s.PublishByInitial("a1", "a2", "b1", "b2", "b3", "c1")
		time.Sleep(time.Minute)
		testkit.WantList(t, "key with a retry", callsOfInitial(r, "a"), "a1#1 at 0s", "a1#2 at 1.5s", "a2#1 at 2.5s")
		testkit.WantList(t, "busy key", callsOfInitial(r, "b"), "b1#1 at 0s", "b2#1 at 1s", "b3#1 at 2s")
		testkit.WantList(t, "last key", callsOfInitial(r, "c"), "c1#1 at 0s")
	})
}

func TestKeysStayInOrderWhileRunsAreReplaced(t *testing.T) {
	testkit.InModes(t, []brock.Mode{brock.Failover, brock.KeyShared}, func(t testkit.Bubble, s *testkit.Store, cfg brock.SubscriptionConfig) {
		s.Partitioned("orders", 3)
		want := map[string][]string{}
		var payloads []string
		for i := range 120 {
			key := string(rune('a' + i%6))
			payloads = append(payloads, fmt.Sprint(key, i))
			want[key] = append(want[key], "start "+payloads[i], "end "+payloads[i])
		}
		s.PublishByInitial(payloads...)

		var mu sync.Mutex
		got := map[string][]string{}
		note := func(d *brock.Delivery, what string) {
			mu.Lock()
			defer mu.Unlock()
			got[d.Key] = append(got[d.Key], what+string(d.Payload))
		}
		cfg.Workers = 2
		join := func() *brock.Subscription {
			sub := s.MustSubscribe(cfg)
			s.StartRun(sub, func(_ context.Context, d *brock.Delivery) error {
				if d.ID.Seq%7 == 0 && d.Attempt == 1 {
					return testkit.ErrDeclined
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
			testkit.Check(t, subs[i].Close())
		}
		time.Sleep(time.Minute)
		testkit.Check(t, s.Close())
		testkit.WantEqual(t, "handled", got, want)
	})
}

func TestIdleWorkerDoesNotSwallowReceivesWakeUp(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		sub := s.MustSubscribe(testkit.BillingConfig(brock.Exclusive))
		s.Publish("orders", "a")
		testkit.Must(sub.Receive(s.Ctx))
		s.StartRun(sub, testkit.AlwaysAck)
		done := testkit.InBackground(func() error { return testkit.ErrorOf(sub.Receive(s.Ctx)) })
		s.Publish("orders", "b")
		synctest.Wait()
		testkit.WantEqual(t, "woken receivers", len(done), 1)
	})
}
