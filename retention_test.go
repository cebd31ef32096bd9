package brock_test

import (
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/testkit"
)

const (
	stallWarning = "has stalled"
	lossWarning  = "is about to lose"
)

func retainOrders(s *testkit.Store, r brock.Retention) *brock.Topic {
	return s.MustConfigure("orders", brock.TopicConfig{Retention: r})
}

// publishOrders publishes the payloads from to to, one call each.
func publishOrders(s *testkit.Store, from, to int) {
	s.TB.Helper()
	for n := from; n <= to; n++ {
		s.Publish("orders", strconv.Itoa(n))
	}
}

func wantRetained(s *testkit.Store, topic, want string) {
	s.TB.Helper()
	payloads := testkit.PayloadsOf(s.RecordsOf(topic))
	testkit.WantEqual(s.TB, "left on "+topic, strings.Join(payloads, " "), want)
	testkit.WantEqual(s.TB, "Retained", s.MustTopic(topic).Stats().Retained, int64(len(payloads)))
}

// leaveCursor makes a subscription on "orders" ack that many more messages and detach.
func leaveCursor(s *testkit.Store, name string, acks int) {
	s.TB.Helper()
	cfg := brock.SubscriptionConfig{Topic: "orders", Name: name, Start: brock.Earliest}
	if acks == 0 {
		testkit.Check(s.TB, s.MustSubscribe(cfg).Close())
		return
	}
	testkit.WantEqual(s.TB, "acks of "+name, len(strings.Fields(s.Visit(cfg, acks))), acks)
}

// tightBackstops take all but five messages from a subscription that stalls for a second.
var tightBackstops = brock.Retention{MaxBacklog: 5, StalledAfter: time.Second}

func TestReapTrimsWhatEveryStoredCursorHasAcked(t *testing.T) {
	testkit.ByHand(t, func(t testkit.Bubble, s *testkit.Store) {
		publishOrders(s, 1, 5)
		leaveCursor(s, "billing", 3)
		leaveCursor(s, "audit", 5)
		s.Reopen()
		testkit.WantEqual(t, "LastReap", s.Stats().LastReap, time.Time{})
		s.WantReap(3, 0)
		s.WantReap(0, 0)
		if stats := s.Stats(); !stats.LastReap.Equal(time.Now()) || stats.DiskBytes <= 0 {
			t.Errorf("after a reap: %+v", stats)
		}
		s.Reopen()
		wantRetained(s, "orders", "4 5")
		testkit.WantEqual(t, "trimmed", s.MustTopic("orders").Stats().Trimmed, brock.Trimmed{Acked: 3})
		s.WantWarnings()
	})
}

func TestReaperRunsEveryMaintenanceInterval(t *testing.T) {
	testkit.MaintainedEvery(t, time.Second, func(_ testkit.Bubble, s *testkit.Store) {
		publishOrders(s, 1, 2)
		for _, step := range []struct{ before, after string }{{"1 2", "2"}, {"2", ""}} {
			leaveCursor(s, "billing", 1)
			time.Sleep(time.Second - time.Nanosecond)
			wantRetained(s, "orders", step.before)
			time.Sleep(time.Nanosecond)
			synctest.Wait()
			wantRetained(s, "orders", step.after)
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
	testkit.ByHand(t, func(t testkit.Bubble, s *testkit.Store) {
		for range 4 {
			for topic, c := range cases {
				s.MustConfigure(topic, brock.TopicConfig{Retention: c.Retention})
				s.Publish(topic, strings.Repeat("x", 1000))
				s.Visit(brock.SubscriptionConfig{Topic: topic, Name: "s", Start: brock.Earliest}, 1)
			}
			time.Sleep(time.Second)
		}
		s.Play("", "reopen reap")
		for topic, c := range cases {
			testkit.WantEqual(t, topic, s.MustTopic(topic).Stats().Retained, c.kept)
		}
	})
}

func TestKeepLimitsNeverTakeAnUnackedMessage(t *testing.T) {
	testkit.ByHand(t, func(_ testkit.Bubble, s *testkit.Store) {
		retainOrders(s, brock.Retention{KeepAckedFor: time.Millisecond, KeepAckedBytes: 1})
		publishOrders(s, 1, 3)
		leaveCursor(s, "billing", 1)
		time.Sleep(time.Second)
		s.WantReap(1, 0)
		wantRetained(s, "orders", "2 3")
	})
}

func TestStalledSubscriptionLosesItsOldestOnceAndHearsOfItWhenItResumes(t *testing.T) {
	testkit.ByHand(t, func(t testkit.Bubble, s *testkit.Store) {
		const warning = "topic=public/default/orders subscription=billing gap=4"
		retainOrders(s, tightBackstops)
		publishOrders(s, 1, 12)
		leaveCursor(s, "billing", 3)
		time.Sleep(time.Second)
		s.WantReap(7, 4)
		s.WantReap(0, 0)
		s.WantWarnings(stallWarning, lossWarning, warning)

		s.Reopen()
		testkit.WantEqual(t, "trimmed", s.MustTopic("orders").Stats().Trimmed, brock.Trimmed{Acked: 3, MaxBacklog: 4})
		sub := s.MustSubscribe(testkit.BillingConfig(brock.Exclusive))
		s.WantReady(sub, "8#1", "9#1", "10#1", "11#1", "12#1")
		s.WantWarnings(warning)

		s.Reopen()
		testkit.WantEqual(t, "gap", s.MustSubscribe(testkit.BillingConfig(brock.Exclusive)).Stats().Gap, 4)
		s.WantWarnings()
	})
}

func TestBackstopsGiveNoticeBeforeTheyTrim(t *testing.T) {
	testkit.MaintainedEvery(t, time.Minute, func(t testkit.Bubble, s *testkit.Store) {
		orders := retainOrders(s, brock.Retention{MaxBacklog: 10})
		leaveCursor(s, "billing", 0)
		publishOrders(s, 1, 5)
		time.Sleep(time.Hour + time.Second)
		s.WantWarnings(stallWarning)

		publishOrders(s, 6, 12)
		time.Sleep(time.Minute)
		s.WantWarnings("backstop=MaxBacklog")
		testkit.WantEqual(t, "retained at the warning", orders.Stats().Retained, 12)
		time.Sleep(time.Minute)
		s.WantWarnings("gap=2")
	})
}

func TestMaxAgeGivesNoticeLongBeforeItTrims(t *testing.T) {
	testkit.MaintainedEvery(t, time.Hour, func(t testkit.Bubble, s *testkit.Store) {
		orders := retainOrders(s, brock.Retention{MaxAge: 20 * time.Hour})
		leaveCursor(s, "billing", 0)
		publishOrders(s, 1, 1)
		time.Sleep(18*time.Hour + time.Second)
		s.WantWarnings(stallWarning, "backstop=MaxAge")
		testkit.Check(t, orders.Pause(s.Ctx, "billing"))
		time.Sleep(10 * time.Hour)
		s.WantWarnings()
		wantRetained(s, "orders", "1")
	})
}

func TestAttachedSubscriptionStallsAndItsGapSkipsAckedMessages(t *testing.T) {
	testkit.ByHand(t, func(t testkit.Bubble, s *testkit.Store) {
		retainOrders(s, tightBackstops)
		publishOrders(s, 1, 9)
		first := s.MustSubscribe(testkit.BillingConfig(brock.Shared))
		ds := s.TakeReady(first, 9)
		testkit.Check(t, first.Ack(s.Ctx, ds[1], ds[7]))
		sub := s.MustSubscribe(testkit.BillingConfig(brock.Shared))
		testkit.Check(t, first.Close())
		time.Sleep(time.Second)
		s.WantReap(3, 2)
		s.WantWarnings(stallWarning, lossWarning, "gap=2")
		testkit.WantEqual(t, "backlog", sub.Stats().Backlog, 5)
		testkit.WantEqual(t, "delivered", len(s.TakeReady(sub, 9)), 5)
		wantRetained(s, "orders", "4 5 6 7 8 9")
		s.WantWarnings("gap=2")
	})
}

func TestWorkingSubscriptionLosesNothing(t *testing.T) {
	t.Parallel()
	// Each case starts with twelve messages ready for 600 ms, and is followed by another 600 ms.
	for name, work := range map[string]func(*testkit.Store, *brock.Subscription){
		"acked":                 func(s *testkit.Store, sub *brock.Subscription) { s.Consume(sub, 3) },
		"nacked":                nackFirst(brock.RetryAfter(testkit.ErrDeclined, time.Millisecond), 0),
		"dead-lettered":         nackFirst(brock.Permanent(testkit.ErrDeclined), 0),
		"waiting for its retry": nackFirst(brock.RetryAfter(testkit.ErrDeclined, time.Minute), 2*time.Second),
		"handler within its timeout": func(s *testkit.Store, sub *brock.Subscription) {
			s.TakeReady(sub, 1)
			time.Sleep(2 * time.Second)
		},
		"just opened": func(s *testkit.Store, _ *brock.Subscription) {
			time.Sleep(2 * time.Second)
			s.Reopen()
		},
		"had nothing to do until now": func(s *testkit.Store, sub *brock.Subscription) {
			s.Consume(sub, 12)
			time.Sleep(2 * time.Second)
			publishOrders(s, 13, 24)
		},
	} {
		t.Run(name, func(t *testing.T) {
			testkit.ByHand(t, func(t testkit.Bubble, s *testkit.Store) {
				retainOrders(s, brock.Retention{MaxBacklog: 5, MaxAge: time.Millisecond, StalledAfter: time.Second})
				sub := s.MustSubscribe(testkit.BillingConfig(brock.Exclusive))
				publishOrders(s, 1, 12)
				time.Sleep(600 * time.Millisecond)
				work(s, sub)
				time.Sleep(600 * time.Millisecond)
				before := s.MustTopic("orders").Stats().Subscriptions
				testkit.WantEqual(t, "gap", testkit.Must(s.Reap(s.Ctx)).Gap, 0)
				testkit.WantEqual(t, "subscription", s.MustTopic("orders").Stats().Subscriptions, before)
			})
		})
	}
}

func nackFirst(cause error, pause time.Duration) func(*testkit.Store, *brock.Subscription) {
	return func(s *testkit.Store, sub *brock.Subscription) {
		testkit.Check(s.TB, sub.Nack(s.Ctx, testkit.Must(sub.Receive(s.Ctx)), cause))
		time.Sleep(pause)
	}
}

func TestBackstopsStopAtAWorkingSubscription(t *testing.T) {
	testkit.ByHand(t, func(t testkit.Bubble, s *testkit.Store) {
		orders := retainOrders(s, tightBackstops)
		publishOrders(s, 1, 12)
		leaveCursor(s, "stalled", 0)
		time.Sleep(time.Second)
		leaveCursor(s, "working", 2)
		s.WantReap(2, 2)
		subs := orders.Stats().Subscriptions
		testkit.WantList(t, "gaps", []int64{subs[0].Gap, subs[1].Gap}, 2, 0)
	})
}

func TestMaxAgeGoesByPublishTime(t *testing.T) {
	testkit.ByHand(t, func(t testkit.Bubble, s *testkit.Store) {
		orders := retainOrders(s, brock.Retention{MaxAge: 1500 * time.Millisecond, StalledAfter: time.Second})
		leaveCursor(s, "billing", 0)
		s.Play("orders", "=1@4000000000 =2")
		time.Sleep(time.Second)
		s.WantReap(0, 0)
		s.Play("orders", "=3@1")
		time.Sleep(time.Second)
		s.WantReap(2, 2)
		wantRetained(s, "orders", "3")
		testkit.WantEqual(t, "trimmed", orders.Stats().Trimmed, brock.Trimmed{MaxAge: 2})
	})
}

func TestMaxBacklogIsPerTopicNotPerPartition(t *testing.T) {
	testkit.ByHand(t, func(t testkit.Bubble, s *testkit.Store) {
		orders := s.MustConfigure("orders", brock.TopicConfig{Partitions: 3, Retention: tightBackstops})
		leaveCursor(s, "billing", 0)
		publishOrders(s, 1, 12)
		time.Sleep(time.Second)
		s.WantReap(7, 7)
		s.WantReap(0, 0)
		testkit.WantEqual(t, "retained", orders.Stats().Retained, 5)
		s.WantWarnings(stallWarning, lossWarning, "gap=7")
	})
}

func TestUnlimitedTurnsTheBackstopsOff(t *testing.T) {
	testkit.ByHand(t, func(_ testkit.Bubble, s *testkit.Store) {
		publishOrders(s, 1, 3)
		leaveCursor(s, "billing", 0)
		time.Sleep(time.Second)
		retainOrders(s, brock.Retention{MaxAge: 1, MaxBacklog: 1, StalledAfter: brock.Unlimited})
		s.WantReap(0, 0)
		retainOrders(s, brock.Retention{MaxAge: brock.Unlimited, MaxBacklog: brock.Unlimited, StalledAfter: 1})
		s.WantReap(0, 0)
	})
}

func TestRejectWhenFullRefusesPublishesAndTrimsNothingUnacked(t *testing.T) {
	testkit.ByHand(t, func(_ testkit.Bubble, s *testkit.Store) {
		s.MustConfigure("orders", brock.TopicConfig{Partitions: 2, Retention: brock.Retention{RejectWhenFull: true, MaxBacklog: 3, MaxAge: 1, StalledAfter: 1}})
		leaveCursor(s, "billing", 0)
		publishOrders(s, 1, 2)
		s.WantFull("orders", 2, "orders", "MaxBacklog")
		publishOrders(s, 3, 3)
		s.Reopen()
		time.Sleep(time.Second)
		s.WantReap(0, 0)
		s.WantFull("orders", 1)
		leaveCursor(s, "billing", 1)
		publishOrders(s, 4, 4)
		s.WantFull("orders", 1)
	})
}

func TestOrphanIsCappedUntilItHasADurableSubscription(t *testing.T) {
	testkit.ByHand(t, func(t testkit.Bubble, s *testkit.Store) {
		retainOrders(s, brock.Retention{OrphanCap: 2, MaxAge: 1, MaxBacklog: 1, StalledAfter: 1})
		publishOrders(s, 1, 2)
		s.Reopen()
		s.MustSubscribe(brock.SubscriptionConfig{Topic: "orders", Name: "tap", NonDurable: true})
		time.Sleep(time.Second)
		s.WantReap(0, 0)
		s.WantFull("orders", 1, "topic backlog cap reached", "orders", "OrphanCap", "durable subscription")

		sub := s.MustSubscribe(brock.SubscriptionConfig{Topic: "orders", Name: "billing"})
		s.WantReap(2, 0)
		s.WantReady(sub)
		testkit.WantList(t, "IDs", s.Publish("orders", "3"), brock.ID{Seq: 3})
		publishOrders(s, 4, 5)
		s.WantReady(sub, "3#1", "4#1", "5#1")

		testkit.Check(t, sub.Close())
		testkit.Check(t, s.MustTopic("orders").DeleteSubscription(s.Ctx, "billing"))
		s.WantFull("orders", 1)
		leaveCursor(s, "audit", 0)
		publishOrders(s, 6, 6) // with no reap since
	})
}

func TestOrphanCapDefaultsToTenThousand(t *testing.T) {
	testkit.ByHand(t, func(_ testkit.Bubble, s *testkit.Store) {
		s.Publish("orders", make([]string, 10_000)...)
		s.WantFull("orders", 1, "10000")
		retainOrders(s, brock.Retention{OrphanCap: brock.Unlimited})
		publishOrders(s, 1, 1)
	})
}

func TestOrphanMaxAgeSweepsOnlyOrphans(t *testing.T) {
	testkit.ByHand(t, func(t testkit.Bubble, s *testkit.Store) {
		orders := retainOrders(s, brock.Retention{OrphanCap: 3, OrphanMaxAge: 1500 * time.Millisecond})
		publishOrders(s, 1, 2)
		time.Sleep(time.Second)
		publishOrders(s, 3, 3)
		time.Sleep(time.Second)
		s.WantReap(2, 0)
		publishOrders(s, 4, 5)
		testkit.WantEqual(t, "trimmed", orders.Stats().Trimmed, brock.Trimmed{OrphanMaxAge: 2})

		leaveCursor(s, "billing", 0)
		time.Sleep(2 * time.Second)
		s.WantReap(0, 0)
		wantRetained(s, "orders", "3 4 5")
	})
}

func TestCompactedAndKeepingTopicsAreNeverOrphans(t *testing.T) {
	testkit.ByHand(t, func(_ testkit.Bubble, s *testkit.Store) {
		s.MustConfigure("pages", brock.TopicConfig{Compaction: testkit.CompactionOn, Retention: brock.Retention{OrphanCap: 1, OrphanMaxAge: 1}})
		retainOrders(s, brock.Retention{OrphanCap: 1, OrphanMaxAge: 1, KeepAckedFor: 2 * time.Second})
		s.Play("pages", "a=1 a=2")
		publishOrders(s, 1, 2)
		time.Sleep(time.Second)
		s.WantReap(0, 0)
		time.Sleep(2 * time.Second)
		s.WantReap(2, 0)
		wantRetained(s, "orders", "")
		wantRetained(s, "pages", "1 2")
	})
}

func TestReaperTakesOnlyRawMessagesUpToTheHorizon(t *testing.T) {
	testkit.ByHand(t, func(t testkit.Bubble, s *testkit.Store) {
		s.MustConfigure("orders", brock.TopicConfig{Compaction: testkit.CompactionOn, Retention: brock.Retention{MaxAge: 1, MaxBacklog: 1, StalledAfter: 1}})
		leaveCursor(s, "billing", 0)
		s.Play("orders", "a=1@1 b=1@1 a=2@2")
		time.Sleep(time.Second)
		s.WantReap(0, 0)
		s.Play("orders", "C b=2@2 b=3@3")
		time.Sleep(time.Second)
		s.WantReap(3, 0)
		s.Reopen()
		testkit.WantEqual(t, "delivered", s.Visit(testkit.BillingConfig(brock.Exclusive), 10), "b=1 a=2 b=2 b=3")
		s.WantReap(0, 0)
		s.WantWarnings()
	})
}

func TestSubscriptionExpiresByTimeDetachedWhileOpen(t *testing.T) {
	testkit.ByHand(t, func(t testkit.Bubble, s *testkit.Store) {
		wantAfter := func(pause time.Duration, want ...string) {
			time.Sleep(pause)
			s.WantReap(0, 0)
			var names []string
			for _, sub := range s.MustTopic("orders").Stats().Subscriptions {
				names = append(names, sub.Name)
			}
			testkit.WantList(t, "subscriptions", names, want...)
		}
		retainOrders(s, brock.Retention{SubscriptionExpiry: time.Second})
		leaveCursor(s, "idle", 0)
		leaveCursor(s, "visited", 0)
		time.Sleep(600 * time.Millisecond)
		testkit.Check(t, s.Close())
		time.Sleep(time.Hour)
		s.Open()
		s.MustSubscribe(testkit.BillingConfig(brock.Exclusive))
		leaveCursor(s, "visited", 0)

		wantAfter(399*time.Millisecond, "billing", "idle", "visited")
		s.WantWarnings()
		wantAfter(time.Millisecond, "billing", "visited")
		s.WantWarnings("subscription=idle")
		wantAfter(time.Second, "billing")
		s.WantWarnings("subscription=visited")
		s.Reopen()
		wantAfter(0, "billing")
	})
}

func TestSequencesGoOnAfterAFullTrimAndARestart(t *testing.T) {
	testkit.ByHand(t, func(t testkit.Bubble, s *testkit.Store) {
		publishOrders(s, 1, 3)
		leaveCursor(s, "billing", 3)
		s.WantReap(3, 0)
		s.Reopen()
		testkit.WantEqual(t, "bytes", s.MustTopic("orders").Stats().RetainedBytes, 0)
		testkit.WantList(t, "IDs", s.Publish("orders", "4"), brock.ID{Seq: 4})

		testkit.Check(t, s.MustTopic("orders").Seek(s.Ctx, "billing", brock.Position{}))
		for _, name := range []string{"billing", "new"} {
			sub := s.MustSubscribe(brock.SubscriptionConfig{Topic: "orders", Name: name, Start: brock.Earliest})
			testkit.WantEqual(t, "backlog and gap of "+name, fmt.Sprint(sub.Stats().Backlog, sub.Stats().Gap), "1 0")
			s.WantReady(sub, "4#1")
		}
	})
}

func TestNonDurableSubscriptionHoldsNoDataBack(t *testing.T) {
	testkit.ByHand(t, func(_ testkit.Bubble, s *testkit.Store) {
		tap := s.MustSubscribe(brock.SubscriptionConfig{Topic: "orders", Name: "tap", NonDurable: true})
		publishOrders(s, 1, 3)
		leaveCursor(s, "billing", 2)
		s.WantReap(2, 0)
		s.WantReady(tap, "3#1")
	})
}

func TestRedriveWorksAfterTheOriginalsAreTrimmed(t *testing.T) {
	testkit.ByHand(t, func(t testkit.Bubble, s *testkit.Store) {
		publishOrders(s, 1, 2)
		s.RejectReady(s.MustSubscribe(testkit.BillingConfig(brock.Exclusive)))
		s.WantReap(2, 0)
		wantRetained(s, "orders", "")
		s.WantLetters("billing", "1", "2")

		testkit.WantEqual(t, "redriven", testkit.Must(s.MustTopic("orders").RedriveAll(s.Ctx, "billing")), 2)
		s.Play("", "reap reopen")
		wantRetained(s, testkit.BillingDLQ, "")
		s.WantReady(s.MustSubscribe(testkit.BillingConfig(brock.Exclusive)), "1#1", "2#1")
	})
}

func TestDeadLetterTopicHasNoCapBackstopOrExpiry(t *testing.T) {
	testkit.ByHand(t, func(t testkit.Bubble, s *testkit.Store) {
		s.MustConfigure(testkit.BillingDLQ, brock.TopicConfig{Retention: brock.Retention{
			MaxAge: 1, MaxBacklog: 1, StalledAfter: 1, OrphanCap: 1, OrphanMaxAge: 1, SubscriptionExpiry: 1,
		}})
		publishOrders(s, 1, 3)
		s.RejectReady(s.MustSubscribe(testkit.BillingConfig(brock.Exclusive)))
		s.Publish(testkit.BillingDLQ, "4")
		time.Sleep(time.Second)
		s.WantReap(3, 0)
		wantRetained(s, testkit.BillingDLQ, "1 2 3 4")

		triage := brock.SubscriptionConfig{Topic: testkit.BillingDLQ, Name: "triage", Start: brock.Earliest}
		s.Visit(triage, 1)
		letters := s.WantLetters("billing", "2", "3")
		testkit.Must(s.MustTopic("orders").Discard(s.Ctx, "billing", letters[0].ID))
		time.Sleep(time.Second)
		s.WantReap(1, 0)
		testkit.WantEqual(t, "left for triage", s.Visit(triage, 10), "=2 =3 =4")
		s.WantReap(3, 0)
	})
}

func TestMaxBacklogCountsWhatMaxAgeLeaves(t *testing.T) {
	testkit.ByHand(t, func(_ testkit.Bubble, s *testkit.Store) {
		s.MustConfigure("orders", brock.TopicConfig{Partitions: 3, Retention: brock.Retention{MaxBacklog: 4, MaxAge: time.Second, StalledAfter: time.Second}})
		leaveCursor(s, "billing", 0)
		s.Play("orders", "a=1 a=2 a=3 a=4")
		time.Sleep(2 * time.Second)
		s.Play("orders", "hello=5 hello=6 hello=7 hello=8")
		s.WantReap(4, 4)
		wantRetained(s, "orders", "5 6 7 8")
	})
}

func TestGapLeavesOutWhatWasCompactedAwayBeforeTheSubscription(t *testing.T) {
	testkit.ByHand(t, func(_ testkit.Bubble, s *testkit.Store) {
		s.MustConfigure("orders", brock.TopicConfig{Compaction: brock.Compaction{Enabled: true, TombstoneTTL: 1}})
		s.Play("orders", "k=x@1 k=y@2 k=nil@3")
		time.Sleep(time.Second)
		s.Play("orders", "C reap")
		retainOrders(s, tightBackstops)
		leaveCursor(s, "billing", 0)
		publishOrders(s, 1, 6)
		time.Sleep(time.Second)
		s.WantReap(1, 1)
	})
}

func TestOneDistantRetryDoesNotExcuseAnAbandonedSharedSubscription(t *testing.T) {
	testkit.ByHand(t, func(t testkit.Bubble, s *testkit.Store) {
		retainOrders(s, tightBackstops)
		sub := s.MustSubscribe(testkit.BillingConfig(brock.Shared))
		publishOrders(s, 1, 12)
		nackFirst(brock.RetryAfter(testkit.ErrDeclined, 30*24*time.Hour), 0)(s, sub)
		testkit.Check(t, sub.Close())
		time.Sleep(3 * time.Second)
		s.WantReap(7, 7)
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
		var s *testkit.Store
		logger := slog.New(slog.NewTextHandler(writerFunc(func(line []byte) (int, error) {
			s.Publish("logs", string(line))
			s.Publish("audit", string(line))
			return len(line), nil
		}), nil))
		s = testkit.OpenStore(t, brock.Options{NoSync: noSync, MaintenanceInterval: brock.Unlimited, Logger: logger})
		testkit.Must(s.ConfigureTopic(s.Ctx, "orders", brock.TopicConfig{Retention: brock.Retention{MaxBacklog: 1}}))
		testkit.Check(t, s.MustSubscribe(testkit.BillingConfig(brock.Exclusive)).Close())
		s.Publish("orders", "lost", "kept")
		time.Sleep(time.Hour)
		testkit.Must(s.Reap(s.Ctx))
		s.MustSubscribe(testkit.BillingConfig(brock.Exclusive))
		testkit.WantEqual(t, "warnings of the stall, the risk, the trim and the resume", len(s.RecordsOf("logs")), 4)
	})
}
