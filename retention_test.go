package brock_test

import (
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/brock/brock"
)

// A warningLog is a handler that keeps each warning or error as a line of text.
type warningLog struct {
	slog.Handler
	mu    sync.Mutex
	lines []string
}

func newWarningLogger() *slog.Logger {
	w := new(warningLog)
	w.Handler = slog.NewTextHandler(w, &slog.HandlerOptions{Level: slog.LevelWarn})
	return slog.New(w)
}

func (w *warningLog) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lines = append(w.lines, string(line))
	return len(line), nil
}

// wantWarnings checks that, since the last call, there was one warning for each of want, containing it.
func (s *store) wantWarnings(want ...string) {
	s.tb.Helper()
	synctest.Wait()
	w := s.opts.Logger.Handler().(*warningLog)
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.lines) != len(want) {
		s.tb.Fatalf("warnings: got %q, want %q", w.lines, want)
	}
	for i, line := range w.lines {
		if !strings.Contains(line, "level=WARN") || !strings.Contains(line, want[i]) {
			s.tb.Errorf("got %q, want a warning with %q", line, want[i])
		}
	}
	w.lines = nil
}

func (s *store) wantReap(trimmed, gap int64) {
	s.tb.Helper()
	wantEqual(s.tb, "reap", must(s.Reap(s.ctx)), brock.ReapResult{Trimmed: trimmed, Gap: gap})
}

func (s *store) retainOrders(r brock.Retention) *brock.Topic {
	return s.configure("orders", brock.TopicConfig{Retention: r})
}

// publishOrders publishes the payloads from to to, one call each.
func (s *store) publishOrders(from, to int) {
	s.tb.Helper()
	for n := from; n <= to; n++ {
		s.publish("orders", strconv.Itoa(n))
	}
}

func (s *store) wantRetained(topic, want string) {
	s.tb.Helper()
	payloads := payloadsOf(s.recordsOf(topic))
	wantEqual(s.tb, "left on "+topic, strings.Join(payloads, " "), want)
	wantEqual(s.tb, "Retained", s.topic(topic).Stats().Retained, int64(len(payloads)))
}

// leaveCursor makes a subscription on "orders" ack that many more messages and detach.
func (s *store) leaveCursor(name string, acks int) {
	s.tb.Helper()
	cfg := brock.SubscriptionConfig{Topic: "orders", Name: name, Start: brock.Earliest}
	if acks == 0 {
		check(s.tb, s.subscribe(cfg).Close())
		return
	}
	wantEqual(s.tb, "acks of "+name, len(strings.Fields(s.visit(cfg, acks))), acks)
}

func (s *store) wantFull(topic string, count int, causes ...string) {
	s.tb.Helper()
	heads := s.topic(topic).Stats().Heads
	wantError(s.tb, errorOf(s.topic(topic).Publish(s.ctx, make([]brock.Message, count)...)), brock.ErrBacklogFull, causes...)
	wantEqual(s.tb, "heads after a refusal", s.topic(topic).Stats().Heads, heads)
}

// tightBackstops take all but five messages from a subscription that stalls for a second.
var tightBackstops = brock.Retention{MaxBacklog: 5, StalledAfter: time.Second}

func TestReapTrimsWhatEveryStoredCursorHasAcked(t *testing.T) {
	byHand(t, func(t bubble, s *store) {
		s.publishOrders(1, 5)
		s.leaveCursor("billing", 3)
		s.leaveCursor("audit", 5)
		s.reopen()
		wantEqual(t, "LastReap", s.Stats().LastReap, time.Time{})
		s.wantReap(3, 0)
		s.wantReap(0, 0)
		if stats := s.Stats(); !stats.LastReap.Equal(time.Now()) || stats.DiskBytes <= 0 {
			t.Errorf("after a reap: %+v", stats)
		}
		s.reopen()
		s.wantRetained("orders", "4 5")
		wantEqual(t, "trimmed", s.topic("orders").Stats().Trimmed, brock.Trimmed{Acked: 3})
		s.wantWarnings()
	})
}

func TestReaperRunsEveryMaintenanceInterval(t *testing.T) {
	maintainedEvery(t, time.Second, func(_ bubble, s *store) {
		s.publishOrders(1, 2)
		for _, step := range []struct{ before, after string }{{"1 2", "2"}, {"2", ""}} {
			s.leaveCursor("billing", 1)
			time.Sleep(time.Second - time.Nanosecond)
			s.wantRetained("orders", step.before)
			time.Sleep(time.Nanosecond)
			synctest.Wait()
			s.wantRetained("orders", step.after)
		}
	})
}

func TestKeepAckedAppliesTheFirstLimitReached(t *testing.T) {
	// Four messages of a little over 1,000 bytes each are 4, 3, 2 and 1 seconds old.
	cases := map[string]struct {
		brock.Retention
		kept int64
	}{
		"neither":        {brock.Retention{}, 0},
		"time":           {brock.Retention{KeepAckedFor: 2500 * time.Millisecond}, 2},
		"size":           {brock.Retention{KeepAckedBytes: 3500}, 3},
		"time-first":     {brock.Retention{KeepAckedFor: 1500 * time.Millisecond, KeepAckedBytes: 3500}, 1},
		"size-first":     {brock.Retention{KeepAckedFor: time.Hour, KeepAckedBytes: 2500}, 2},
		"for-ever":       {brock.Retention{KeepAckedFor: brock.Unlimited}, 4},
		"for-ever-small": {brock.Retention{KeepAckedFor: brock.Unlimited, KeepAckedBytes: 1500}, 1},
	}
	byHand(t, func(t bubble, s *store) {
		for range 4 {
			for topic, c := range cases {
				s.configure(topic, brock.TopicConfig{Retention: c.Retention})
				s.publish(topic, strings.Repeat("x", 1000))
				s.visit(brock.SubscriptionConfig{Topic: topic, Name: "s", Start: brock.Earliest}, 1)
			}
			time.Sleep(time.Second)
		}
		s.play("", "reopen reap")
		for topic, c := range cases {
			wantEqual(t, topic, s.topic(topic).Stats().Retained, c.kept)
		}
	})
}

func TestKeepLimitsNeverTakeAnUnackedMessage(t *testing.T) {
	byHand(t, func(_ bubble, s *store) {
		s.retainOrders(brock.Retention{KeepAckedFor: time.Millisecond, KeepAckedBytes: 1})
		s.publishOrders(1, 3)
		s.leaveCursor("billing", 1)
		time.Sleep(time.Second)
		s.wantReap(1, 0)
		s.wantRetained("orders", "2 3")
	})
}

func TestStalledSubscriptionLosesItsOldestOnceAndIsWarnedTwice(t *testing.T) {
	byHand(t, func(t bubble, s *store) {
		const warning = "topic=public/default/orders subscription=billing gap=4"
		s.retainOrders(tightBackstops)
		s.publishOrders(1, 12)
		s.leaveCursor("billing", 3)
		time.Sleep(time.Second)
		s.wantReap(7, 4)
		s.wantReap(0, 0)
		s.wantWarnings(warning)

		s.reopen()
		wantEqual(t, "trimmed", s.topic("orders").Stats().Trimmed, brock.Trimmed{Acked: 3, MaxBacklog: 4})
		sub := s.subscribe(billingConfig(brock.Exclusive))
		s.wantReady(sub, "8#1", "9#1", "10#1", "11#1", "12#1")
		s.wantWarnings(warning)

		s.reopen()
		wantEqual(t, "gap", s.subscribe(billingConfig(brock.Exclusive)).Stats().Gap, 4)
		s.wantWarnings()
	})
}

func TestAttachedSubscriptionStallsAndItsGapSkipsAckedMessages(t *testing.T) {
	byHand(t, func(t bubble, s *store) {
		s.retainOrders(tightBackstops)
		s.publishOrders(1, 9)
		first := s.subscribe(billingConfig(brock.Shared))
		ds := s.takeReady(first, 9)
		check(t, first.Ack(s.ctx, ds[1], ds[7]))
		sub := s.subscribe(billingConfig(brock.Shared))
		check(t, first.Close())
		time.Sleep(time.Second)
		s.wantReap(3, 2)
		s.wantWarnings("gap=2")
		wantEqual(t, "backlog", sub.Stats().Backlog, 5)
		wantEqual(t, "delivered", len(s.takeReady(sub, 9)), 5)
		s.wantRetained("orders", "4 5 6 7 8 9")
		s.wantWarnings("gap=2")
	})
}

func TestWorkingSubscriptionLosesNothing(t *testing.T) {
	t.Parallel()
	// Each case starts with twelve messages ready for 600 ms, and is followed by another 600 ms.
	for name, work := range map[string]func(*store, *brock.Subscription){
		"acked":                 func(s *store, sub *brock.Subscription) { s.consume(sub, 3) },
		"nacked":                nackFirst(brock.RetryAfter(errDeclined, time.Millisecond), 0),
		"dead-lettered":         nackFirst(brock.Permanent(errDeclined), 0),
		"waiting for its retry": nackFirst(brock.RetryAfter(errDeclined, time.Minute), 2*time.Second),
		"handler within its timeout": func(s *store, sub *brock.Subscription) {
			s.takeReady(sub, 1)
			time.Sleep(2 * time.Second)
		},
		"just opened": func(s *store, _ *brock.Subscription) {
			time.Sleep(2 * time.Second)
			s.reopen()
		},
		"had nothing to do until now": func(s *store, sub *brock.Subscription) {
			s.consume(sub, 12)
			time.Sleep(2 * time.Second)
			s.publishOrders(13, 24)
		},
	} {
		t.Run(name, func(t *testing.T) {
			byHand(t, func(t bubble, s *store) {
				s.retainOrders(brock.Retention{MaxBacklog: 5, MaxAge: time.Millisecond, StalledAfter: time.Second})
				sub := s.subscribe(billingConfig(brock.Exclusive))
				s.publishOrders(1, 12)
				time.Sleep(600 * time.Millisecond)
				work(s, sub)
				time.Sleep(600 * time.Millisecond)
				before := s.topic("orders").Stats().Subscriptions
				wantEqual(t, "gap", must(s.Reap(s.ctx)).Gap, 0)
				wantEqual(t, "subscription", s.topic("orders").Stats().Subscriptions, before)
			})
		})
	}
}

func nackFirst(cause error, pause time.Duration) func(*store, *brock.Subscription) {
	return func(s *store, sub *brock.Subscription) {
		check(s.tb, sub.Nack(s.ctx, must(sub.Receive(s.ctx)), cause))
		time.Sleep(pause)
	}
}

func TestBackstopsStopAtAWorkingSubscription(t *testing.T) {
	byHand(t, func(t bubble, s *store) {
		orders := s.retainOrders(tightBackstops)
		s.publishOrders(1, 12)
		s.leaveCursor("stalled", 0)
		time.Sleep(time.Second)
		s.leaveCursor("working", 2)
		s.wantReap(2, 2)
		subs := orders.Stats().Subscriptions
		wantList(t, "gaps", []int64{subs[0].Gap, subs[1].Gap}, 2, 0)
	})
}

func TestMaxAgeGoesByPublishTime(t *testing.T) {
	byHand(t, func(t bubble, s *store) {
		orders := s.retainOrders(brock.Retention{MaxAge: 1500 * time.Millisecond, StalledAfter: time.Second})
		s.leaveCursor("billing", 0)
		s.play("orders", "=1@4000000000 =2")
		time.Sleep(time.Second)
		s.wantReap(0, 0)
		s.play("orders", "=3@1")
		time.Sleep(time.Second)
		s.wantReap(2, 2)
		s.wantRetained("orders", "3")
		wantEqual(t, "trimmed", orders.Stats().Trimmed, brock.Trimmed{MaxAge: 2})
	})
}

func TestMaxBacklogIsPerTopicNotPerPartition(t *testing.T) {
	byHand(t, func(t bubble, s *store) {
		orders := s.configure("orders", brock.TopicConfig{Partitions: 3, Retention: tightBackstops})
		s.leaveCursor("billing", 0)
		s.publishOrders(1, 12)
		time.Sleep(time.Second)
		s.wantReap(7, 7)
		s.wantReap(0, 0)
		wantEqual(t, "retained", orders.Stats().Retained, 5)
		s.wantWarnings("gap=7")
	})
}

func TestUnlimitedTurnsTheBackstopsOff(t *testing.T) {
	byHand(t, func(_ bubble, s *store) {
		s.publishOrders(1, 3)
		s.leaveCursor("billing", 0)
		time.Sleep(time.Second)
		s.retainOrders(brock.Retention{MaxAge: 1, MaxBacklog: 1, StalledAfter: brock.Unlimited})
		s.wantReap(0, 0)
		s.retainOrders(brock.Retention{MaxAge: brock.Unlimited, MaxBacklog: brock.Unlimited, StalledAfter: 1})
		s.wantReap(0, 0)
	})
}

func TestRejectWhenFullRefusesPublishesAndTrimsNothingUnacked(t *testing.T) {
	byHand(t, func(_ bubble, s *store) {
		s.configure("orders", brock.TopicConfig{Partitions: 2, Retention: brock.Retention{RejectWhenFull: true, MaxBacklog: 3, MaxAge: 1, StalledAfter: 1}})
		s.leaveCursor("billing", 0)
		s.publishOrders(1, 2)
		s.wantFull("orders", 2, "orders", "MaxBacklog")
		s.publishOrders(3, 3)
		s.reopen()
		time.Sleep(time.Second)
		s.wantReap(0, 0)
		s.wantFull("orders", 1)
		s.leaveCursor("billing", 1)
		s.publishOrders(4, 4)
		s.wantFull("orders", 1)
	})
}

func TestOrphanIsCappedUntilItHasADurableSubscription(t *testing.T) {
	byHand(t, func(t bubble, s *store) {
		s.retainOrders(brock.Retention{OrphanCap: 2, MaxAge: 1, MaxBacklog: 1, StalledAfter: 1})
		s.publishOrders(1, 2)
		s.reopen()
		s.subscribe(brock.SubscriptionConfig{Topic: "orders", Name: "tap", NonDurable: true})
		time.Sleep(time.Second)
		s.wantReap(0, 0)
		s.wantFull("orders", 1, "topic backlog cap reached", "orders", "OrphanCap", "durable subscription")

		sub := s.subscribe(brock.SubscriptionConfig{Topic: "orders", Name: "billing"})
		s.wantReap(2, 0)
		s.wantReady(sub)
		wantList(t, "IDs", s.publish("orders", "3"), brock.ID{Seq: 3})
		s.publishOrders(4, 5)
		s.wantReady(sub, "3#1", "4#1", "5#1")

		check(t, sub.Close())
		check(t, s.topic("orders").DeleteSubscription(s.ctx, "billing"))
		s.wantFull("orders", 1)
		s.leaveCursor("audit", 0)
		s.publishOrders(6, 6) // with no reap since
	})
}

func TestOrphanCapDefaultsToTenThousand(t *testing.T) {
	byHand(t, func(_ bubble, s *store) {
		s.publish("orders", make([]string, 10_000)...)
		s.wantFull("orders", 1, "10000")
		s.retainOrders(brock.Retention{OrphanCap: brock.Unlimited})
		s.publishOrders(1, 1)
	})
}

func TestOrphanMaxAgeSweepsOnlyOrphans(t *testing.T) {
	byHand(t, func(t bubble, s *store) {
		orders := s.retainOrders(brock.Retention{OrphanCap: 3, OrphanMaxAge: 1500 * time.Millisecond})
		s.publishOrders(1, 2)
		time.Sleep(time.Second)
		s.publishOrders(3, 3)
		time.Sleep(time.Second)
		s.wantReap(2, 0)
		s.publishOrders(4, 5)
		wantEqual(t, "trimmed", orders.Stats().Trimmed, brock.Trimmed{OrphanMaxAge: 2})

		s.leaveCursor("billing", 0)
		time.Sleep(2 * time.Second)
		s.wantReap(0, 0)
		s.wantRetained("orders", "3 4 5")
	})
}

func TestCompactedAndKeepingTopicsAreNeverOrphans(t *testing.T) {
	byHand(t, func(_ bubble, s *store) {
		s.configure("pages", brock.TopicConfig{Compaction: compactionOn, Retention: brock.Retention{OrphanCap: 1, OrphanMaxAge: 1}})
		s.retainOrders(brock.Retention{OrphanCap: 1, OrphanMaxAge: 1, KeepAckedFor: 2 * time.Second})
		s.play("pages", "a=1 a=2")
		s.publishOrders(1, 2)
		time.Sleep(time.Second)
		s.wantReap(0, 0)
		time.Sleep(2 * time.Second)
		s.wantReap(2, 0)
		s.wantRetained("orders", "")
		s.wantRetained("pages", "1 2")
	})
}

func TestReaperTakesOnlyRawMessagesUpToTheHorizon(t *testing.T) {
	byHand(t, func(t bubble, s *store) {
		s.configure("orders", brock.TopicConfig{Compaction: compactionOn, Retention: brock.Retention{MaxAge: 1, MaxBacklog: 1, StalledAfter: 1}})
		s.leaveCursor("billing", 0)
		s.play("orders", "a=1@1 b=1@1 a=2@2")
		time.Sleep(time.Second)
		s.wantReap(0, 0)
		s.play("orders", "C b=2@2 b=3@3")
		time.Sleep(time.Second)
		s.wantReap(3, 0)
		s.reopen()
		wantEqual(t, "delivered", s.visit(billingConfig(brock.Exclusive), 10), "b=1 a=2 b=2 b=3")
		s.wantReap(0, 0)
		s.wantWarnings()
	})
}

func TestSubscriptionExpiresByTimeDetachedWhileOpen(t *testing.T) {
	byHand(t, func(t bubble, s *store) {
		wantAfter := func(pause time.Duration, want ...string) {
			time.Sleep(pause)
			s.wantReap(0, 0)
			var names []string
			for _, sub := range s.topic("orders").Stats().Subscriptions {
				names = append(names, sub.Name)
			}
			wantList(t, "subscriptions", names, want...)
		}
		s.retainOrders(brock.Retention{SubscriptionExpiry: time.Second})
		s.leaveCursor("idle", 0)
		s.leaveCursor("visited", 0)
		time.Sleep(600 * time.Millisecond)
		check(t, s.Close())
		time.Sleep(time.Hour)
		s.open()
		s.subscribe(billingConfig(brock.Exclusive))
		s.leaveCursor("visited", 0)

		wantAfter(399*time.Millisecond, "billing", "idle", "visited")
		s.wantWarnings()
		wantAfter(time.Millisecond, "billing", "visited")
		s.wantWarnings("subscription=idle")
		wantAfter(time.Second, "billing")
		s.wantWarnings("subscription=visited")
		s.reopen()
		wantAfter(0, "billing")
	})
}

func TestSequencesGoOnAfterAFullTrimAndARestart(t *testing.T) {
	byHand(t, func(t bubble, s *store) {
		s.publishOrders(1, 3)
		s.leaveCursor("billing", 3)
		s.wantReap(3, 0)
		s.reopen()
		wantEqual(t, "bytes", s.topic("orders").Stats().RetainedBytes, 0)
		wantList(t, "IDs", s.publish("orders", "4"), brock.ID{Seq: 4})

		check(t, s.topic("orders").Seek(s.ctx, "billing", brock.Position{}))
		for _, name := range []string{"billing", "new"} {
			sub := s.subscribe(brock.SubscriptionConfig{Topic: "orders", Name: name, Start: brock.Earliest})
			wantEqual(t, "backlog and gap of "+name, fmt.Sprint(sub.Stats().Backlog, sub.Stats().Gap), "1 0")
			s.wantReady(sub, "4#1")
		}
	})
}

func TestNonDurableSubscriptionHoldsNoDataBack(t *testing.T) {
	byHand(t, func(_ bubble, s *store) {
		tap := s.subscribe(brock.SubscriptionConfig{Topic: "orders", Name: "tap", NonDurable: true})
		s.publishOrders(1, 3)
		s.leaveCursor("billing", 2)
		s.wantReap(2, 0)
		s.wantReady(tap, "3#1")
	})
}

func TestRedriveWorksAfterTheOriginalsAreTrimmed(t *testing.T) {
	byHand(t, func(t bubble, s *store) {
		s.publishOrders(1, 2)
		s.rejectReady(s.subscribe(billingConfig(brock.Exclusive)))
		s.wantReap(2, 0)
		s.wantRetained("orders", "")
		s.wantLetters("billing", "1", "2")

		wantEqual(t, "redriven", must(s.topic("orders").RedriveAll(s.ctx, "billing")), 2)
		s.play("", "reap reopen")
		s.wantRetained(billingDLQ, "")
		s.wantReady(s.subscribe(billingConfig(brock.Exclusive)), "1#1", "2#1")
	})
}

func TestDeadLetterTopicHasNoCapBackstopOrExpiry(t *testing.T) {
	byHand(t, func(t bubble, s *store) {
		s.configure(billingDLQ, brock.TopicConfig{Retention: brock.Retention{
			MaxAge: 1, MaxBacklog: 1, StalledAfter: 1, OrphanCap: 1, OrphanMaxAge: 1, SubscriptionExpiry: 1,
		}})
		s.publishOrders(1, 3)
		s.rejectReady(s.subscribe(billingConfig(brock.Exclusive)))
		s.publish(billingDLQ, "4")
		time.Sleep(time.Second)
		s.wantReap(3, 0)
		s.wantRetained(billingDLQ, "1 2 3 4")

		triage := brock.SubscriptionConfig{Topic: billingDLQ, Name: "triage", Start: brock.Earliest}
		s.visit(triage, 1)
		letters := s.wantLetters("billing", "2", "3")
		must(s.topic("orders").Discard(s.ctx, "billing", letters[0].ID))
		time.Sleep(time.Second)
		s.wantReap(1, 0)
		wantEqual(t, "left for triage", s.visit(triage, 10), "=2 =3 =4")
		s.wantReap(3, 0)
	})
}

func TestMaxBacklogCountsWhatMaxAgeLeaves(t *testing.T) {
	byHand(t, func(_ bubble, s *store) {
		s.configure("orders", brock.TopicConfig{Partitions: 3, Retention: brock.Retention{MaxBacklog: 4, MaxAge: time.Second, StalledAfter: time.Second}})
		s.leaveCursor("billing", 0)
		s.play("orders", "a=1 a=2 a=3 a=4")
		time.Sleep(2 * time.Second)
		s.play("orders", "hello=5 hello=6 hello=7 hello=8")
		s.wantReap(4, 4)
		s.wantRetained("orders", "5 6 7 8")
	})
}

func TestGapLeavesOutWhatWasCompactedAwayBeforeTheSubscription(t *testing.T) {
	byHand(t, func(_ bubble, s *store) {
		s.configure("orders", brock.TopicConfig{Compaction: brock.Compaction{Enabled: true, TombstoneTTL: 1}})
		s.play("orders", "k=x@1 k=y@2 k=nil@3")
		time.Sleep(time.Second)
		s.play("orders", "C reap")
		s.retainOrders(tightBackstops)
		s.leaveCursor("billing", 0)
		s.publishOrders(1, 6)
		time.Sleep(time.Second)
		s.wantReap(1, 1)
	})
}

func TestOneDistantRetryDoesNotExcuseAnAbandonedSharedSubscription(t *testing.T) {
	byHand(t, func(t bubble, s *store) {
		s.retainOrders(tightBackstops)
		sub := s.subscribe(billingConfig(brock.Shared))
		s.publishOrders(1, 12)
		nackFirst(brock.RetryAfter(errDeclined, 30*24*time.Hour), 0)(s, sub)
		check(t, sub.Close())
		time.Sleep(3 * time.Second)
		s.wantReap(7, 7)
	})
}

func TestALoggerMayPublish(t *testing.T) {
	t.Parallel()
	publishFromLogger(t, false)
	publishFromLogger(t, true)
}

func publishFromLogger(t *testing.T, noSync bool) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		var s *store
		logger := slog.New(slog.NewTextHandler(writerFunc(func(line []byte) (int, error) {
			s.publish("logs", string(line))
			s.publish("audit", string(line))
			return len(line), nil
		}), nil))
		s = openStore(t, brock.Options{NoSync: noSync, MaintenanceInterval: brock.Unlimited, Logger: logger})
		must(s.ConfigureTopic(s.ctx, "orders", brock.TopicConfig{Retention: brock.Retention{MaxBacklog: 1}}))
		check(t, s.subscribe(billingConfig(brock.Exclusive)).Close())
		s.publish("orders", "lost", "kept")
		time.Sleep(time.Hour)
		must(s.Reap(s.ctx))
		s.subscribe(billingConfig(brock.Exclusive))
		wantEqual(t, "warnings at the trim and at the resume", len(s.recordsOf("logs")), 2)
	})
}
