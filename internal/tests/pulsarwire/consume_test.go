package pulsarwire

import (
	"math"
	"strconv"
	"testing"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/testkit"
)

var typeNames = map[int]string{exclusive: "Exclusive", shared: "Shared", failover: "Failover", keyShared: "Key_Shared"}

func inEveryType(t *testing.T, test func(testkit.Bubble, *site, int)) {
	t.Helper()
	t.Parallel()
	for _, subscriptionType := range testkit.Variants(t, []int{exclusive, shared, failover, keyShared}) {
		t.Run(typeNames[subscriptionType], func(t *testing.T) {
			atSite(t, func(t testkit.Bubble, s *site) { test(t, s, subscriptionType) })
		})
	}
}

func TestPermitsAreNeverExceeded(t *testing.T) {
	inEveryType(t, func(t testkit.Bubble, s *site, subscriptionType int) {
		s.PublishByInitial("a", "b", "c", "d", "e")
		c := s.connect().consume("orders", subscriptionType, 0)
		c.want()
		c.flow(2)
		got := c.want("a", "b")

		// Neither an ack nor a nack gives a permit back.
		wantSuccess(t, c.ack(got[0].id))
		c.nack(got[1].id)
		time.Sleep(time.Minute)
		c.want()
		c.flow(1)
		testkit.WantEqual(t, "messages for one permit", len(c.messages()), 1)
		c.flow(4)
		testkit.WantEqual(t, "the rest", len(c.messages()), 3)
		s.PublishByInitial("f", "g")
		c.want("f")
	})
}

func TestRedeliveryCountRisesWithNacksAloneAndOutlastsAReopen(t *testing.T) {
	inEveryType(t, func(t testkit.Bubble, s *site, subscriptionType int) {
		s.PublishByInitial("a")
		c := s.connect().consume("orders", subscriptionType, plenty)
		for count := range int64(6) {
			m := c.want("a")[0]
			testkit.WantEqual(t, "redeliveries", m.redeliveries, count)
			c.nack(m.id)
		}
		c.hangUp()
		testkit.WantEqual(t, "after a hang-up", s.connect().consume("orders", subscriptionType, plenty).want("a")[0].redeliveries, 6)
		s.restart()
		testkit.WantEqual(t, "after a reopen", s.connect().consume("orders", subscriptionType, plenty).want("a")[0].redeliveries, 6)
	})
}

func TestRedeliverAllBringsWhatIsUnackedWithTheNewEpoch(t *testing.T) {
	inEveryType(t, func(t testkit.Bubble, s *site, subscriptionType int) {
		s.PublishByInitial("a1", "a2", "a3")
		c := s.connect().consume("orders", subscriptionType, plenty, fields{subscribeEpoch: 4})
		got := c.want("a1", "a2", "a3")
		testkit.WantEqual(t, "the first epoch", got[0].epoch, 4)
		wantSuccess(t, c.ack(got[1].id))

		c.redeliverAll(5)
		for _, m := range c.want("a1", "a3") {
			testkit.WantEqual(t, "epoch", m.epoch, 5)
			testkit.WantEqual(t, "counted", m.redeliveries == 1, subscriptionType == shared || subscriptionType == keyShared)
		}
		s.PublishByInitial("a4")
		testkit.WantEqual(t, "the epoch of a new message", c.want("a4")[0].epoch, 5)
	})
}

func TestCumulativeAckSettlesAllBeforeItInTheOrderedTypesOnly(t *testing.T) {
	inEveryType(t, func(t testkit.Bubble, s *site, subscriptionType int) {
		s.PublishByInitial("a1", "a2", "a3", "a4", "a5")
		c := s.connect().consume("orders", subscriptionType, plenty)
		got := c.want("a1", "a2", "a3", "a4", "a5")
		wantSuccess(t, c.ack(got[3].id))
		left := []string{"a3", "a5"}
		if subscriptionType == shared || subscriptionType == keyShared {
			wantRefusal(t, c.ackThrough(got[1].id), notAllowed, "cumulative")
			left = []string{"a1", "a2", "a3", "a5"}
		} else {
			wantSuccess(t, c.ackThrough(got[1].id))
			wantSuccess(t, c.ackThrough(got[0].id))
			_, ackedThrough := c.ends()
			testkit.WantEqual(t, "acked through", ackedThrough, got[1].id)
		}
		s.restart()
		s.connect().consume("orders", subscriptionType, plenty).want(left...)
	})
}

func TestAckOfAnIDThatDoesNotExistSettlesNothing(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		s.Publish("orders", "a")
		c := s.connect().consume("orders", exclusive, plenty)
		ledger := c.want("a")[0].id.ledger
		for _, id := range []messageID{{ledger, 0}, {ledger, -1}, {ledger, 2}, {ledger, math.MaxInt64}, {ledger + 1, 1}, noID, {math.MaxInt64, math.MaxInt64}} {
			wantRefusal(t, c.ack(id), notAllowed, "ID")
			wantRefusal(t, c.ackThrough(id), notAllowed, "ID")
			c.nack(id)
		}
		s.Publish("orders", "b")
		c.want("b")
		s.restart()
		s.connect().consume("orders", exclusive, plenty).want("a", "b")
	})
}

func TestAnIDThatDoesNotExistSpoilsNoOtherOfTheSameAck(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		s.Publish("orders", "a")
		c := s.connect().consume("orders", shared, plenty)
		id := c.want("a")[0].id
		wantRefusal(t, c.ack(messageID{id.ledger, 9}, messageID{id.ledger, 0}, id), notAllowed, "ID")
		testkit.WantEqual(t, "the backlog", s.subscriptions()[0].Backlog, 0)
	})
}

func (c *consumer) wantRoles(isActive ...bool) {
	c.t.Helper()
	var got []bool
	for _, f := range c.takeOwn(cmdActiveChange) {
		got = append(got, f.numbers[2] != 0)
	}
	testkit.WantList(c.t, "notices of being active", got, isActive...)
}

func TestFailoverHandsWhatIsUnackedToTheNextInRank(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		s.Publish("orders", "a", "b", "c")
		first := s.connect().consume("orders", failover, plenty, fields{subscribePriority: 1})
		second := s.connect().consume("orders", failover, plenty, fields{subscribePriority: 1})
		first.wantRoles(true)
		second.wantRoles(false)
		wantSuccess(t, first.ack(first.want("a", "b", "c")[0].id))
		second.want()

		first.hangUp()
		second.wantRoles(true)
		wantSuccess(t, second.ack(second.want("b", "c")[0].id))

		preferred := s.connect().consume("orders", failover, plenty, fields{subscribePriority: 0})
		preferred.wantRoles(true)
		second.wantRoles(false)
		s.Publish("orders", "d")
		preferred.want("c", "d")
		second.want()

		preferred.close()
		second.wantRoles(true)
		second.want("c", "d")
	})
}

func TestLastIDOfACompactedTopicIsThatOfTheLastMessageShown(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		script string
		shown  []string
		last   int64
	}{
		"a hidden tombstone":        {"a=1@10 b=2@10 b=nil@20 C", []string{"1"}, 1},
		"a late write that loses":   {"a=1@10 b=2@10 b=nil@20 C b=3@15", []string{"1"}, 1},
		"a later write that wins":   {"a=1@10 b=2@10 b=nil@20 C b=3@25", []string{"1", "3"}, 4},
		"a winner and a late write": {"a=1@10 b=nil@20 C c=2@10 b=3@15", []string{"1", "2"}, 3},
		"nothing but tombstones":    {"a=1@10 a=nil@20 C", nil, -1},
	} {
		t.Run(name, func(t *testing.T) {
			atSite(t, func(t testkit.Bubble, s *site) {
				s.CompactedPages(0)
				s.Play("pages", c.script)
				for _, isDurable := range []bool{false, true} {
					reader := s.connect().consume("pages", exclusive, 0, fields{subscribeDurable: isDurable, subscribeReadCompacted: true})
					before, _ := reader.ends()
					reader.flow(plenty)
					reader.want(c.shown...)
					after, _ := reader.ends()
					testkit.WantList(t, "the last entry before and after reading", []int64{before.entry, after.entry}, c.last, c.last)
					reader.close()
				}
			})
		})
	}
}

func TestSkipOutdatedHoldsInAPartitionThatTheKeysHashWouldNotChoose(t *testing.T) {
	t.Parallel()
	for _, chosen := range []int{0, 1} { // the hash can choose only one of these
		t.Run(partition(chosen), func(t *testing.T) {
			atSite(t, func(t testkit.Bubble, s *site) {
				s.Partitioned("orders", 2)
				cfg := testkit.BillingConfig(brock.Shared)
				cfg.SkipOutdated = true
				testkit.Check(t, s.MustSubscribe(cfg).Close())
				for _, round := range []struct{ sent, shown []int }{{[]int{20, 10, 30}, []int{20, 30}}, {[]int{25, 40}, []int{40}}} {
					p := s.connect().produce(partition(chosen))
					for i, at := range round.sent {
						p.send(i, strconv.Itoa(at), fields{metadataKey: "k", metadataEventTime: at})
					}
					c := s.connect().consume(partition(chosen), shared, plenty)
					var shown []int
					for got := c.messages(); len(got) > 0; got = c.messages() {
						for _, m := range got {
							shown = append(shown, testkit.Must(strconv.Atoi(m.payload)))
							wantSuccess(t, c.ack(m.id))
						}
					}
					testkit.WantList(t, "shown", shown, round.shown...)
					testkit.WantEqual(t, "backlog", s.subscriptions()[0].Backlog, 0)
					s.restart()
				}
			})
		})
	}
}

func TestSubscriptionGoesWhenEveryPartitionHasUnsubscribed(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		s.Partitioned("orders", 2)
		c := s.connect()
		first, second, rival := c.consume(partition(0), shared, plenty), c.consume(partition(1), shared, plenty), c.consume(partition(1), shared, 0)
		wantSuccess(t, first.unsubscribe(false))
		wantRefusal(t, second.unsubscribe(false), consumerBusy, "other consumers")
		testkit.WantEqual(t, "subscriptions while a partition has consumers", len(s.subscriptions()), 1)
		c.produce(partition(1)).send(0, "a")
		second.want("a")

		wantSuccess(t, second.unsubscribe(true))
		testkit.WantEqual(t, "notices to the consumer that is sent away", len(rival.takeOwn(cmdCloseConsumer)), 1)
		testkit.WantEqual(t, "subscriptions", len(s.subscriptions()), 0)
		s.restart()
		testkit.WantEqual(t, "subscriptions after a reopen", len(s.subscriptions()), 0)
	})
}

func TestEmbeddedAndPulsarConsumersRefuseEachOtherButShareAPosition(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		s.Publish("orders", "a", "b", "c")
		cfg := testkit.BillingConfig(brock.Shared)
		embedded := s.MustSubscribe(cfg)
		c := s.connect().newConsumer("orders", shared)
		wantRefusal(t, c.subscribe(), consumerBusy, "not Pulsar clients")
		testkit.WantEqual(t, "consumed first", s.Consume(embedded, 1), "=a")
		testkit.Check(t, embedded.Close())

		wantSuccess(t, c.subscribe())
		c.flow(plenty)
		testkit.WantError(t, testkit.ErrorOf(s.Subscribe(s.Ctx, cfg)), brock.ErrBusy, "Pulsar consumers")
		wantSuccess(t, c.ack(c.want("b", "c")[0].id))
		c.close()
		s.WantReady(s.MustSubscribe(cfg), "c#1")
	})
}
