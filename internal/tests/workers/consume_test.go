package workers

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/testkit"
	"github.com/brock/brock/internal/wire"
)

func TestAWorkerThatDiesGivesItsMessageBackAtOnceAndAtNoCost(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		cfg := testkit.BillingConfig(brock.Failover)
		cfg.Retry.MaxAttempts = 1
		s.Publish("orders", "a", "b")
		doomed := s.worker()
		causes := make(chan error, 1)
		doomed.run(cfg, func(ctx context.Context, _ *brock.Delivery) error {
			<-ctx.Done()
			causes <- context.Cause(ctx)
			return ctx.Err()
		})
		standby := s.worker().run(cfg, testkit.AlwaysAck)
		doomed.die()
		testkit.WantList(t, "the standby's", standby.Seen(), "a#1 at 0s", "b#1 at 0s")
		testkit.WantEqual(t, "the handler is told why", strings.Contains((<-causes).Error(), "connection to the server was lost"), true)
		testkit.WantEqual(t, "warnings", s.book.Count("a worker has been lost"), 1)
		testkit.WantEqual(t, "suspects", s.stats().Suspects, 0)
	})
}

func TestAWorkerThatFallsSilentIsCutOffAndComesBack(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		cfg := testkit.BillingConfig(brock.Exclusive)
		m := s.worker()
		var calls atomic.Int64
		r := m.run(cfg, func(ctx context.Context, d *brock.Delivery) error {
			if calls.Add(1) == 1 {
				return testkit.UntilCancelled(ctx, d)
			}
			return nil
		})
		pass(time.Hour) // heartbeats keep an idle connection
		testkit.WantEqual(t, "warnings", m.book.Count("cannot connect"), 0)

		s.Publish("orders", "a")
		synctest.Wait()
		m.LosesRequests.Store(true)
		m.LosesAnswers.Store(true)
		pass(wire.Silence)
		stats := s.stats()
		testkit.WantEqual(t, "consumers, in flight and suspects", []int64{int64(stats.Consumers), stats.InFlight, stats.Suspects}, []int64{0, 0, 1})
		s.wantMetric(`brock_remote_refusals_total{reason="silent"} 1`)

		m.LosesRequests.Store(false)
		m.LosesAnswers.Store(false)
		pass(time.Minute)
		testkit.WantEqual(t, "calls and backlog", []int64{calls.Load(), s.stats().Backlog}, []int64{2, 0})
		testkit.Check(t, r.Stop())
	})
}

// liveAndDie starts one process after another, and returns how many have died. Each dies when dies says so of a delivery.
func (s *site) liveAndDie(lives int, cfgs []brock.SubscriptionConfig, dies func(context.Context, *brock.Delivery) bool) (deaths int) {
	token := s.token("consume", "*")
	for range lives {
		m := s.newMachine(token)
		var subs []brock.Subscriber
		for _, cfg := range cfgs {
			subs = append(subs, testkit.Must(m.Subscriber(s.Ctx, cfg)))
		}
		for _, sub := range subs {
			s.StartRun(sub, func(ctx context.Context, d *brock.Delivery) error {
				if dies(ctx, d) {
					m.die()
				}
				return ctx.Err()
			})
		}
		pass(10 * time.Minute)
		testkit.Check(s.t, m.Close())
		if !m.Down.Load() {
			break
		}
		deaths++
	}
	return deaths
}

func work(ctx context.Context, d time.Duration) (finished bool) {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

func TestOnlyTheMessageThatKeepsKillingItsWorkerBecomesADeadLetter(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		mode             brock.Mode
		poison, innocent time.Duration
		mostDeaths       int
	}{
		"in order":                  {brock.Exclusive, time.Millisecond, 0, 6},
		"among quick ones":          {brock.Shared, time.Millisecond, 0, 7},
		"beside slow ones":          {brock.Shared, time.Millisecond, time.Second, 7},
		"slow beside slower others": {brock.KeyShared, 5 * time.Second, 20 * time.Second, 12},
	} {
		t.Run(name, func(t *testing.T) {
			atSite(t, func(t testkit.Bubble, s *site) {
				billing, other := testkit.BillingConfig(c.mode), testkit.BillingConfig(c.mode)
				billing.Workers, other.Topic = 4, "mail"
				s.PublishByInitial("a", "b", "poison", "c", "d", "e")
				s.Publish("mail", "f", "g")
				deaths := s.liveAndDie(20, []brock.SubscriptionConfig{other, billing}, func(ctx context.Context, d *brock.Delivery) bool {
					if string(d.Payload) == "poison" {
						return work(ctx, c.poison)
					}
					work(ctx, c.innocent)
					return false
				})
				letter := s.WantLetters("billing", "poison")[0]
				testkit.WantEqual(t, "cause", letter.Cause, fmt.Sprintf("its worker died or was cut off %d times while this message was being handled", deaths))
				if deaths > c.mostDeaths {
					t.Errorf("it took %d deaths", deaths)
				}
				mail := s.MustTopic("mail").Stats().Subscriptions[0]
				testkit.WantEqual(t, "left over", []int64{s.stats().Backlog, s.stats().Suspects, mail.Backlog, mail.DeadLettered}, []int64{0, 0, 0, 0})
			})
		})
	}
}

func TestAFewKillsFromOutsideMakeNoDeadLetter(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		cfg := testkit.BillingConfig(brock.Shared)
		cfg.Retry.MaxAttempts = 1
		s.Publish("orders", "long job")
		kills := 0
		s.liveAndDie(6, []brock.SubscriptionConfig{cfg}, func(context.Context, *brock.Delivery) bool {
			kills++
			return kills <= 5
		})
		s.WantLetters("billing")
		testkit.WantEqual(t, "calls and backlog", []int64{int64(kills), s.stats().Backlog}, []int64{6, 0})
	})
}

func TestAHandlerThatTurnsSlowKeepsNothingFromOtherWorkers(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		cfg := testkit.BillingConfig(brock.Shared)
		s.Publish("orders", numbers(1000)...)
		s.worker().run(cfg, func(ctx context.Context, d *brock.Delivery) error {
			if string(d.Payload) == "600" {
				work(ctx, 30*time.Second)
			}
			return nil
		})
		testkit.WantEqual(t, "it has taken many at once", s.stats().InFlight > 400, true)
		s.worker().run(cfg, testkit.AlwaysAck)
		pass(200 * time.Millisecond)
		testkit.WantEqual(t, "backlog and retries", []int64{s.stats().Backlog, s.stats().Retries}, []int64{1, 0})
		pass(time.Minute)
		testkit.WantEqual(t, "calls that were timed", s.stats().HandlerTime.Count, 1000)
	})
}

func TestAHandlerThatNeverReturnsFailsItsAttemptAndKeepsItsKey(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		cfg := testkit.BillingConfig(brock.KeyShared)
		cfg.AckTimeout, cfg.Workers = time.Second, 2
		s.PublishByInitial("a1", "a2")
		release := make(chan struct{})
		r := s.worker().run(cfg, func(_ context.Context, d *brock.Delivery) error {
			<-release
			return testkit.EmitLabel(s.Ctx, d)
		})
		pass(time.Minute)
		testkit.WantEqual(t, "state", s.stats().State, "hung")
		testkit.WantEqual(t, "calls", len(r.Seen()), 1)
		testkit.Check(t, s.MustTopic("orders").Pause(s.Ctx, "billing"))
		testkit.WantError(t, s.MustTopic("orders").Seek(s.Ctx, "billing", brock.Position{}), brock.ErrBusy, "has not returned")
		testkit.Check(t, s.MustTopic("orders").Resume(s.Ctx, "billing"))
		close(release)
		s.wantPayloads("invoices", "a1#1", "a2#1") // the late ack counts
	})
}

func TestEmitsWaitForRoomAndHoldUpOnlyTheirWorker(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		mail := s.FillInvoices()
		cfg := testkit.BillingConfig(brock.Shared)
		cfg.Workers = 2
		s.Publish("orders", "emits", "a", "b")
		r := s.worker().run(cfg, func(ctx context.Context, d *brock.Delivery) error {
			if string(d.Payload) == "emits" {
				return testkit.EmitLabel(ctx, d)
			}
			return nil
		})
		pass(time.Hour)
		testkit.WantEqual(t, "state and backlog", fmt.Sprint(s.stats().State, s.stats().Backlog), "blocked1")
		s.Consume(mail, 1)
		pass(time.Second)
		s.wantPayloads("invoices", "old", "emits#1")
		testkit.WantEqual(t, "calls", len(r.Seen()), 3)
	})
}

func TestAStopGivesUpEmitsThatWaitAndAllThatFollowsThem(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		s.FillInvoices()
		cfg := testkit.BillingConfig(brock.Exclusive)
		s.Publish("orders", numbers(15)...)
		// The fourth portion has 7 to 14. Its slow handler makes two reports of it.
		r := s.worker().run(cfg, func(ctx context.Context, d *brock.Delivery) error {
			switch string(d.Payload) {
			case "8":
				return testkit.EmitLabel(ctx, d)
			case "10":
				work(ctx, time.Second)
			}
			return nil
		})
		pass(time.Minute)
		testkit.WantEqual(t, "calls", len(r.Seen()), 11)
		testkit.Check(t, r.Stop())
		holdup := testkit.Collect(t, s.MustTopic("orders").Holdups(s.Ctx, "billing"))[0]
		testkit.WantEqual(t, "the first that is unacked, and the backlog", fmt.Sprint(string(holdup.Payload), " ", s.stats().Backlog), "8 7")
	})
}

func TestAnEmitThatCanNeverBeStoredFailsOnlyItsOwnDelivery(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		s.Publish("orders", numbers(15)...)
		s.worker().run(testkit.BillingConfig(brock.Exclusive), func(_ context.Context, d *brock.Delivery) error {
			d.Emit("invoices", d.Message)
			switch string(d.Payload) {
			case "9":
				d.Emit("invoices", brock.Message{Key: strings.Repeat("k", 65<<10)})
			case "12":
				d.Emit("invoices", make([]brock.Message, 100_000)...)
			}
			return nil
		})
		s.wantPayloads("invoices", slices.DeleteFunc(numbers(15), func(n string) bool { return n == "9" || n == "12" })...)
		letters := testkit.Collect(t, s.MustTopic("orders").DeadLetters(s.Ctx, "billing"))
		testkit.WantEqual(t, "letters", len(letters), 2)
		for _, letter := range letters {
			testkit.WantEqual(t, letter.Cause, strings.Contains(letter.Cause, "too large") && strings.Contains(letter.Cause, "(in Emit)"), true)
		}
	})
}

func TestAServerThatClosesWaitsForRemoteHandlersSoNothingIsRepeated(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		s.Publish("orders", "a", "b")
		m := s.worker()
		audit := m.publisher("audit")
		r := m.run(testkit.BillingConfig(brock.Exclusive), func(ctx context.Context, d *brock.Delivery) error {
			work(ctx, 10*time.Second)
			return testkit.ErrorOf(audit.Publish(ctx, d.Message))
		})
		began := time.Now()
		s.restart()
		testkit.WantEqual(t, "Close took", time.Since(began), 10*time.Second)
		pass(time.Minute)
		testkit.WantEqual(t, "calls", len(r.Seen()), 2)
		s.wantPayloads("audit", "a", "b")
		testkit.Check(t, r.Stop())
	})
}

func TestAClosingServerWaitsOnlySoLong(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		cfg := testkit.BillingConfig(brock.Exclusive)
		cfg.AckTimeout, cfg.DrainTimeout = brock.Unlimited, brock.Unlimited
		s.Publish("orders", "a")
		m := s.worker()
		r := m.run(cfg, testkit.UntilCancelled)
		began := time.Now()
		s.restart()
		testkit.WantEqual(t, "Close took", time.Since(began), 30*time.Second)
		pass(5 * time.Second)
		testkit.WantEqual(t, "the attempt was not counted", strings.HasPrefix(r.Seen()[1], "a#1"), true)
		testkit.WantEqual(t, "suspects", s.stats().Suspects, 0)
		m.die()
	})
}

func TestRedrivenMessagesAndProducersReachAWorker(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		testkit.Must(testkit.Must(s.OpenProducer("orders", "shop", false)).Publish(s.Ctx, texts("a")...))
		var seen []string
		s.worker().run(testkit.BillingConfig(brock.Shared), func(_ context.Context, d *brock.Delivery) error {
			seen = append(seen, fmt.Sprint(d.Producer, " ", d.ID.Seq, d.Redriven))
			return brock.Permanent(errDeclined)
		})
		testkit.Must(s.MustTopic("orders").RedriveAll(s.Ctx, "billing"))
		synctest.Wait()
		testkit.WantList(t, "deliveries", seen, "shop 1 false", "shop 1 true")
	})
}

func TestASubscriptionThatIsNotDurableSaysWhenItStartsAnew(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		m := s.worker()
		m.run(brock.SubscriptionConfig{Topic: "orders", Name: "live", NonDurable: true}, testkit.AlwaysAck)
		m.Cut()
		pass(time.Second)
		testkit.WantEqual(t, "warnings", m.book.Count("may miss or repeat"), 1)
	})
}

func TestAFollowerGoesOnWhereItWas(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		m := s.worker()
		s.MustTopic("plain")
		testkit.WantError(t, testkit.ErrorOf(m.Follow(s.Ctx, "plain", func(brock.Record) {})), brock.ErrInvalid, "KeepNamespace")

		var seen []string
		f := testkit.Must(m.Follow(s.Ctx, "pages", func(r brock.Record) { seen = append(seen, string(r.Payload)) }))
		s.Publish("pages", numbers(2500)...)
		testkit.Check(t, f.Sync(s.Ctx))
		s.restart()
		testkit.Must(s.Reap(s.Ctx))
		s.Publish("pages", "later")
		testkit.Check(t, f.Sync(s.Ctx))
		testkit.WantList(t, "applied", seen, append(numbers(2500), "later")...)
		testkit.WantEqual(t, "retained", s.MustTopic("pages").Stats().Retained, 2501)

		m.die()
		testkit.Check(t, s.DeleteTopic(s.Ctx, "pages"))
		s.MustConfigure("pages", keepAll)
		m.Down.Store(false)
		testkit.WantError(t, f.Sync(s.Ctx), brock.ErrNotFound, "pages")

		panicking := testkit.Must(m.Follow(s.Ctx, "pages", func(brock.Record) { panic("out of range") }))
		s.Publish("pages", "a")
		if err := panicking.Sync(s.Ctx); err == nil || !strings.Contains(err.Error(), "out of range") {
			t.Errorf("got %v", err)
		}
		closed := testkit.Must(m.Follow(s.Ctx, "pages", func(brock.Record) {}))
		testkit.Check(t, closed.Close())
		testkit.WantError(t, closed.Sync(s.Ctx), brock.ErrClosed)
	})
}

func TestKeepNamespaceLeavesACompactedOneAsItIs(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		testkit.Check(t, s.ConfigureNamespace(s.Ctx, "stores", brock.TopicConfig{Compaction: brock.Compaction{Enabled: true}}))
		m := s.worker()
		for _, namespace := range []string{"stores", "public/events"} {
			testkit.Check(t, m.KeepNamespace(namespace))
		}
		for topic, keeps := range map[string]bool{"stores/a": false, "events/a": true, "other/a": false} {
			m.publisher(topic)
			testkit.WantEqual(t, topic+" keeps all", s.MustTopic(topic).Config().Retention.KeepAckedFor == brock.Unlimited, keeps)
		}
	})
}

func TestAFollowerThatHasMissedADeletionSaysSo(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		pages := s.CompactedPages(time.Second)
		m := s.worker()
		f := testkit.Must(m.Follow(s.Ctx, "pages", func(brock.Record) {}))
		testkit.Must(pages.Publish(s.Ctx, brock.Message{Key: "k", Payload: []byte("v")}))
		testkit.Check(t, f.Sync(s.Ctx))
		m.die()
		testkit.Must(pages.Publish(s.Ctx, brock.Message{Key: "k"}))
		for range 2 {
			pass(time.Minute)
			testkit.Must(pages.Compact(s.Ctx))
		}
		m.Down.Store(false)
		testkit.WantError(t, f.Sync(s.Ctx), brock.ErrNotFound, "forgotten a deletion")
	})
}

func TestAWorkerThatComesBackWaitsForAScriptWithAnotherConfig(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		m := s.worker()
		r := m.run(testkit.BillingConfig(brock.Shared), testkit.AlwaysAck)
		m.die()
		synctest.Wait()
		s.worker().receive("&wait=0s", `{"ackTimeout": "5m"}`)
		testkit.WantError(t, testkit.ErrorOf(s.Subscribe(s.Ctx, testkit.BillingConfig(brock.Shared))), brock.ErrInvalid, "AckTimeout differs", "which have 5m0s")
		m.Down.Store(false)
		s.Publish("orders", "a")
		pass(time.Minute)
		testkit.WantEqual(t, "calls", len(r.Seen()), 1)
		testkit.Check(t, r.Stop())
	})
}

func TestASuspectThatHasWaitedForItsTurnHeedsAPause(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		cfg := testkit.BillingConfig(brock.Shared)
		cfg.Workers = 2
		s.Publish("orders", "a", "b")
		for range 2 {
			m := s.worker()
			m.run(cfg, testkit.UntilCancelled)
			m.die()
			synctest.Wait()
		}
		m := s.worker()
		r := m.run(cfg, testkit.UntilCancelled)
		testkit.Check(t, s.MustTopic("orders").Pause(s.Ctx, "billing"))
		pass(10 * time.Second)
		testkit.WantEqual(t, "calls", len(r.Seen()), 1)
		m.die()
	})
}

func TestManyTinyEmitsOfOnePortionAreStored(t *testing.T) {
	testkit.SkipIfShort(t, "emits 200,000 messages")
	atSite(t, func(t testkit.Bubble, s *site) {
		s.MustConfigure("t", keepAll)
		s.Publish("orders", numbers(7)...) // the third portion has 3 to 6
		r := s.worker().run(testkit.BillingConfig(brock.Exclusive), func(_ context.Context, d *brock.Delivery) error {
			if d.ID.Seq > 4 {
				d.Emit("t", make([]brock.Message, 68_000)...)
			}
			return nil
		})
		testkit.WantEqual(t, "backlog and outputs", []int64{s.stats().Backlog, s.MustTopic("t").Stats().Retained}, []int64{0, 3 * 68_000})
		testkit.Check(t, r.Stop())
	})
}
