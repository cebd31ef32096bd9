package brock_test

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/testkit"
)

// bubbleStart is the time at which every bubble begins.
var bubbleStart = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

func dueAfter(d time.Duration, name, payload string) brock.Message {
	return brock.Message{Payload: []byte(payload), Schedule: &brock.Schedule{At: bubbleStart.Add(d), Name: name}}
}

func recurring(spec, name, payload string) brock.Message {
	return brock.Message{Payload: []byte(payload), Schedule: &brock.Schedule{Cron: spec, Name: name}}
}

func scheduleOrders(s *testkit.Store, msgs ...brock.Message) []brock.ID {
	s.TB.Helper()
	ids, err := s.MustTopic("orders").Publish(s.Ctx, msgs...)
	testkit.Check(s.TB, err)
	return ids
}

// wantReleased checks each message on "orders" as its payload and its publish time, such as "a at 1s".
func wantReleased(s *testkit.Store, want ...string) {
	s.TB.Helper()
	synctest.Wait()
	var got []string
	for _, r := range s.RecordsOf("orders") {
		got = append(got, fmt.Sprintf("%s at %v", r.Payload, r.PublishTime.Sub(bubbleStart)))
	}
	testkit.WantList(s.TB, "released", got, want...)
}

// wantScheduled is wantReleased for the messages that wait.
func wantScheduled(s *testkit.Store, want ...string) []brock.ScheduledMessage {
	s.TB.Helper()
	synctest.Wait()
	listed := testkit.Collect(s.TB, s.MustTopic("orders").Scheduled(s.Ctx))
	var got []string
	for _, m := range listed {
		got = append(got, fmt.Sprintf("%s at %v", m.Payload, m.Next.Sub(bubbleStart)))
	}
	testkit.WantList(s.TB, "scheduled", got, want...)
	testkit.WantEqual(s.TB, "Scheduled", s.MustTopic("orders").Stats().Scheduled, int64(len(want)))
	return listed
}

func TestScheduledMessagesEnterTheLogOnTimeAndInOrder(t *testing.T) {
	testkit.ByHand(t, func(t testkit.Bubble, s *testkit.Store) {
		ids := scheduleOrders(s, dueAfter(time.Hour, "", "c"), dueAfter(time.Second, "", "a"), brock.Message{Payload: []byte("now")},
			dueAfter(time.Second, "", "b"), dueAfter(-time.Hour, "", "past"))
		testkit.WantList(t, "IDs", ids, brock.ID{}, brock.ID{}, brock.ID{Seq: 1}, brock.ID{}, brock.ID{})
		wantScheduled(s, "a at 1s", "b at 1s", "c at 1h0m0s")
		time.Sleep(time.Minute)
		s.Reopen()
		time.Sleep(2 * time.Hour)
		wantReleased(s, "now at 0s", "past at 0s", "a at 1s", "b at 1s", "c at 1h0m0s")
		wantScheduled(s)
		s.WantWarnings()
	})
}

func TestReleasedMessageKeepsItsFieldsAndSaysWhereItCameFrom(t *testing.T) {
	testkit.ByHand(t, func(t testkit.Bubble, s *testkit.Store) {
		m := brock.Message{
			Key: "k", Payload: []byte{1}, ContentType: "avro/binary", Properties: map[string]string{"p": "v"}, EventTime: bubbleStart,
			Schema: `"boolean"`, Schedule: &brock.Schedule{At: bubbleStart.Add(1500 * time.Millisecond), Name: "reminder"},
		}
		scheduleOrders(s, m)
		testkit.WantEqual(t, "listed", wantScheduled(s, "\x01 at 1.5s")[0].Message, m)
		time.Sleep(time.Minute)
		m.Schedule = nil
		m.Properties = map[string]string{"p": "v", "brock.schedule.name": "reminder", "brock.schedule.due": "2000-01-01T00:00:01.5Z"}
		testkit.WantEqual(t, "released", s.RecordsOf("orders")[0].Message, m)
	})
}

func TestSchedulesAreReplacedAndCancelledByName(t *testing.T) {
	testkit.ByHand(t, func(t testkit.Bubble, s *testkit.Store) {
		orders := s.MustTopic("orders")
		scheduleOrders(s, dueAfter(time.Second, "x", "first"), dueAfter(2*time.Second, "x", "second"), dueAfter(time.Hour, "y", "y"))
		scheduleOrders(s, dueAfter(3*time.Second, "", "unnamed"), dueAfter(4*time.Second, "", "moved"))
		listed := wantScheduled(s, "second at 2s", "unnamed at 3s", "moved at 4s", "y at 1h0m0s")

		listed[2].Schedule.At = bubbleStart.Add(5 * time.Second)
		scheduleOrders(s, listed[2].Message)
		testkit.WantEqual(t, "cancelled", testkit.Must(orders.Unschedule(s.Ctx, "y", "y", "", "unknown", listed[1].Schedule.Name)), 2)
		s.Reopen()
		wantScheduled(s, "second at 2s", "moved at 5s")
		time.Sleep(2 * time.Hour)
		wantReleased(s, "second at 2s", "moved at 5s")
		testkit.WantEqual(t, "cancelled once released", testkit.Must(s.MustTopic("orders").Unschedule(s.Ctx, "x")), 0)
	})
}

func TestCronFiresMissedTurnsOnceAndKeepsItsTurnWhenPublishedAgain(t *testing.T) {
	testkit.ByHand(t, func(t testkit.Bubble, s *testkit.Store) {
		scheduleOrders(s, recurring("@every 90s", "tick", "old"), recurring("0 6 * * *", "daily", "day"))
		time.Sleep(time.Minute)
		scheduleOrders(s, recurring("@every 90s", "tick", "new"))
		time.Sleep(2*time.Minute + time.Second)
		testkit.Check(t, s.Close())
		time.Sleep(5 * time.Hour)
		s.Open()
		scheduleOrders(s, recurring("@every 90s", "tick", "new"))
		wantReleased(s, "new at 1m30s", "new at 3m0s", "new at 5h3m1s")
		wantScheduled(s, "new at 5h4m30s", "day at 6h0m0s")

		later := recurring("0 6 * * *", "daily", "later")
		later.Schedule.At = bubbleStart.Add(8 * time.Hour)
		scheduleOrders(s, recurring("@every 1h", "tick", "slow"), later)
		testkit.WantEqual(t, "schedule", wantScheduled(s, "slow at 6h3m1s", "later at 30h0m0s")[1].Schedule, later.Schedule)
	})
}

func TestBadSchedulesAreRefusedAndStoreNothing(t *testing.T) {
	testkit.ByHand(t, func(t testkit.Bubble, s *testkit.Store) {
		for schedule, cause := range map[brock.Schedule]string{
			{Cron: "@daily"}:                                 "Schedule.Name",
			{Cron: "* * * *", Name: "n"}:                     "Schedule.Cron",
			{Cron: " ", Name: "n"}:                           "Schedule.Cron",
			{Cron: "CRON_TZ=UTC", Name: "n"}:                 "Schedule.Cron",
			{Cron: "TZ=UTC TZ=UTC", Name: "n"}:               "Schedule.Cron",
			{Cron: "CRON_TZ=Mars/Olympus @daily", Name: "n"}: "Mars/Olympus",
			{Cron: "@every -1s", Name: "n"}:                  "Schedule.Cron",
			{Cron: "0 0 30 2 *", Name: "n"}:                  "never fires",
			{At: bubbleStart.AddDate(300, 0, 0)}:             "Schedule.At",
		} {
			_, err := s.MustTopic("orders").Publish(s.Ctx, brock.Message{}, dueAfter(time.Hour, "", "fine"), brock.Message{Schedule: &schedule})
			testkit.WantError(t, err, brock.ErrInvalid, cause, "message 2")
		}
		testkit.Must(s.MustTopic("orders").RegisterSchema(s.Ctx, `"boolean"`))
		testkit.WantError(t, testkit.ErrorOf(s.MustTopic("orders").Publish(s.Ctx, dueAfter(time.Hour, "", "text"))), brock.ErrSchema)
		wantReleased(s)
		wantScheduled(s)
	})
}

func TestDedupKeyIsCheckedWhenAMessageIsScheduled(t *testing.T) {
	testkit.ByHand(t, func(t testkit.Bubble, s *testkit.Store) {
		m := dueAfter(time.Second, "", "a")
		m.DedupKey = "once"
		result := testkit.Must(s.MustTopic("orders").PublishAsync(s.Ctx, m, m).Wait(s.Ctx))
		testkit.WantList(t, "duplicates", result.Duplicates, false, true)
		scheduleOrders(s, m)
		time.Sleep(time.Minute)
		wantReleased(s, "a at 1s")
	})
}

func TestDueMessagesWaitForRoomInAFullTopic(t *testing.T) {
	testkit.ByHand(t, func(t testkit.Bubble, s *testkit.Store) {
		orders := retainOrders(s, brock.Retention{RejectWhenFull: true, MaxBacklog: 1})
		sub := s.MustSubscribe(testkit.BillingConfig(brock.Exclusive))
		scheduleOrders(s, dueAfter(0, "", "a"), dueAfter(0, "b", "b"), dueAfter(0, "", "c"))
		time.Sleep(time.Hour)
		s.WantWarnings("scheduled messages are waiting")
		if waiting := orders.Stats().SchedulesWaiting; !bytes.Contains([]byte(waiting), []byte("MaxBacklog")) {
			t.Errorf("SchedulesWaiting is %q", waiting)
		}
		testkit.Must(orders.Unschedule(s.Ctx, "b"))
		testkit.Check(t, sub.Ack(s.Ctx, s.WantReady(sub, "a#1")...))
		time.Sleep(time.Second)
		s.WantReady(sub, "c#1")
		s.WantWarnings()
		testkit.WantEqual(t, "SchedulesWaiting", orders.Stats().SchedulesWaiting, "")
	})
}

func TestEmitsDoNotKeepADueMessageOutOfAFullTopic(t *testing.T) {
	testkit.ByHand(t, func(t testkit.Bubble, s *testkit.Store) {
		orders := retainOrders(s, brock.Retention{RejectWhenFull: true, MaxBacklog: 1})
		s.Publish("signups", slices.Repeat([]string{"user"}, 500)...)
		s.StartRun(s.MustSubscribe(testkit.BillingConfig(brock.Exclusive)), testkit.AckAfter(7*time.Millisecond))
		s.StartRun(s.MustSubscribe(brock.SubscriptionConfig{Topic: "signups", Name: "s", Start: brock.Earliest}), func(_ context.Context, d *brock.Delivery) error {
			d.Emit("orders", d.Message)
			return nil
		})
		scheduleOrders(s, dueAfter(time.Second, "", "due"))
		time.Sleep(1200 * time.Millisecond)
		testkit.WantEqual(t, "scheduled while emits still wait", orders.Stats().Scheduled, 0)
	})
}

func TestASlowListingHasEachCronOnce(t *testing.T) {
	testkit.ByHand(t, func(t testkit.Bubble, s *testkit.Store) {
		msgs := []brock.Message{dueAfter(time.Hour, "last", "")}
		for i := range 1500 {
			msgs = append(msgs, recurring("@every 1s", strconv.Itoa(i), ""))
		}
		scheduleOrders(s, msgs...)
		var names []string
		for m, err := range s.MustTopic("orders").Scheduled(s.Ctx) {
			testkit.Check(t, err)
			names = append(names, m.Schedule.Name)
			time.Sleep(2 * time.Millisecond)
		}
		slices.Sort(names)
		testkit.WantList(t, "listed, and distinct", []int{len(names), len(slices.Compact(names))}, len(msgs), len(msgs))
	})
}

func TestAnEmitSchedulesOnlyIfItsAttemptAcks(t *testing.T) {
	testkit.ByHand(t, func(t testkit.Bubble, s *testkit.Store) {
		s.Publish("signups", "user")
		sub := s.MustSubscribe(brock.SubscriptionConfig{Topic: "signups", Name: "s", Start: brock.Earliest})
		r := s.StartRun(sub, func(_ context.Context, d *brock.Delivery) error {
			m := dueAfter(time.Hour, "", testkit.AttemptLabel(d))
			d.Emit("orders", m)
			m.Schedule.At = time.Time{} // Emit has made a copy
			if d.Attempt == 1 {
				return testkit.ErrDeclined
			}
			return nil
		})
		time.Sleep(time.Minute)
		testkit.Check(t, r.Stop())
		wantScheduled(s, "user#2 at 1h0m0s")
	})
}

func TestDeletingATopicDeletesItsSchedules(t *testing.T) {
	testkit.ByHand(t, func(t testkit.Bubble, s *testkit.Store) {
		scheduleOrders(s, dueAfter(time.Second, "", "a"), recurring("@hourly", "n", "b"))
		deleted := s.MustTopic("orders")
		testkit.Check(t, s.DeleteTopic(s.Ctx, "orders"))
		testkit.WantError(t, testkit.LastError(deleted.Scheduled(s.Ctx)), brock.ErrNotFound)
		wantScheduled(s)
		time.Sleep(2 * time.Hour)
		wantReleased(s)
		s.WantWarnings()
	})
}

func TestAReadOnlyLogListsSchedulesAndReleasesNone(t *testing.T) {
	testkit.ByHand(t, func(t testkit.Bubble, s *testkit.Store) {
		scheduleOrders(s, dueAfter(time.Second, "n", "a"))
		s.Opts.ReadOnly = true
		s.Reopen()
		time.Sleep(time.Hour)
		wantScheduled(s, "a at 1s")
		testkit.WantError(t, testkit.ErrorOf(s.MustTopic("orders").Unschedule(s.Ctx, "n")), brock.ErrReadOnly)
	})
}

// With these hooks a few thousand messages go through many sorts and merges, and their names through many layers.
func TestManySchedulesSurviveSortsMergesAndCopies(t *testing.T) {
	testkit.ByHand(t, func(t testkit.Bubble, s *testkit.Store) {
		s.Hooks.SortSchedulesAt, s.Hooks.SpillKeysAt = 16, 64
		s.Reopen()
		retainOrders(s, brock.Retention{KeepAckedFor: brock.Unlimited})
		type booking struct {
			due           time.Duration
			name, payload string
		}
		var want []booking
		random := rand.New(rand.NewPCG(1, 6))
		for i := range testkit.Size(1500, 300) {
			now := time.Since(bubbleStart)
			b := booking{now + time.Duration(1+random.IntN(40))*time.Second, strconv.Itoa(random.IntN(1000)), strconv.Itoa(i)}
			before := len(want)
			want = slices.DeleteFunc(want, func(old booking) bool { return old.name == b.name && old.due > now })
			if random.IntN(5) == 0 {
				testkit.WantEqual(t, "cancelled", testkit.Must(s.MustTopic("orders").Unschedule(s.Ctx, b.name)), before-len(want))
			} else {
				scheduleOrders(s, dueAfter(b.due, b.name, b.payload))
				want = append(want, b)
			}
			if i%100 == 99 {
				time.Sleep(time.Second)
				synctest.Wait()
			}
		}
		slices.SortStableFunc(want, func(a, b booking) int { return int((a.due - b.due) / time.Second) })
		var labels []string
		for _, b := range want {
			labels = append(labels, fmt.Sprintf("%s at %v", b.payload, b.due))
		}
		wantScheduled(s, labels[slices.IndexFunc(want, func(b booking) bool { return b.due > time.Since(bubbleStart) }):]...)
		testkit.Check(t, s.Verify(s.Ctx))

		var backup bytes.Buffer
		testkit.Check(t, s.Backup(s.Ctx, &backup))
		testkit.Check(t, s.Close())
		restored, salvaged := filepath.Join(t.TempDir(), "restored"), filepath.Join(t.TempDir(), "salvaged")
		testkit.Check(t, brock.Restore(s.Ctx, &backup, restored))
		testkit.WantEqual(t, "report", testkit.Must(brock.Salvage(s.Ctx, restored, salvaged)), brock.SalvageReport{})
		s.Path = salvaged
		s.Open()
		time.Sleep(time.Minute)
		wantReleased(s, labels...)
		wantScheduled(s)
		s.WantWarnings()
	})
}
