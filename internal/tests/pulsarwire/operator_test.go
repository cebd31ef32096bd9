package pulsarwire

// These are about what an operator does to a subscription that has Pulsar consumers.

import (
	"testing"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/testkit"
)

func TestARedrivenMessageGoesToTheConsumerOfItsPartition(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		topic := s.Partitioned("orders", 2)
		s.Publish("orders", "a", "b")
		own := s.MustSubscribe(brock.SubscriptionConfig{Topic: "orders", Name: "billing", Mode: brock.Shared, Start: brock.Earliest})
		s.RejectReady(own)
		testkit.Check(t, own.Close())

		first, second := s.connect().consume(partition(0), shared, plenty), s.connect().consume(partition(1), shared, plenty)
		testkit.WantEqual(t, "redriven", testkit.Must(topic.RedriveAll(s.Ctx, "billing")), 2)
		wantSuccess(t, first.ack(first.want("a")[0].id))
		wantSuccess(t, second.ack(second.want("b")[0].id))
		testkit.WantEqual(t, "the backlog", s.subscriptions()[0].Backlog, 0)
	})
}

func TestAPausedSubscriptionIsRewoundUnderItsConsumersOnlyWithoutCumulativeAcks(t *testing.T) {
	inEveryType(t, func(t testkit.Bubble, s *site, subscriptionType int) {
		s.MustSubscribe(brock.SubscriptionConfig{Topic: "orders", Name: "keeps"})
		s.Publish("orders", "a")
		c := s.connect().consume("orders", subscriptionType, plenty)
		wantSuccess(t, c.ack(c.want("a")[0].id))
		topic := s.MustTopic("orders")
		testkit.Check(t, topic.Pause(s.Ctx, "billing"))
		s.Publish("orders", "b")
		c.want()
		if subscriptionType == exclusive || subscriptionType == failover {
			testkit.WantError(t, topic.Seek(s.Ctx, "billing", brock.Position{}), brock.ErrBusy, "close them first")
			c.close()
			testkit.Check(t, topic.Seek(s.Ctx, "billing", brock.Position{}))
			c = c.consume("orders", subscriptionType, plenty)
		} else {
			testkit.Check(t, topic.Seek(s.Ctx, "billing", brock.Position{}))
		}
		testkit.Check(t, topic.Resume(s.Ctx, "billing"))
		c.want("a", "b")
	})
}

func TestAPausedSubscriptionCanBeMovedForwardUnderItsConsumers(t *testing.T) {
	inEveryType(t, func(t testkit.Bubble, s *site, subscriptionType int) {
		s.Publish("orders", "a")
		c := s.connect().consume("orders", subscriptionType, plenty)
		wantSuccess(t, c.ack(c.want("a")[0].id))
		topic := s.MustTopic("orders")
		testkit.Check(t, topic.Pause(s.Ctx, "billing"))
		s.Publish("orders", "b", "c")
		testkit.Check(t, topic.Seek(s.Ctx, "billing", brock.Position{Seq: 3}))
		testkit.Check(t, topic.Resume(s.Ctx, "billing"))
		c.want("c")
	})
}

func TestACumulativeAckCoversARedrivenMessageOnlyByName(t *testing.T) {
	atSite(t, func(t testkit.Bubble, s *site) {
		s.Publish("orders", "dead")
		own := s.MustSubscribe(brock.SubscriptionConfig{Topic: "orders", Name: "billing", Mode: brock.Shared, Start: brock.Earliest})
		s.RejectReady(own)
		testkit.Check(t, own.Close())
		s.Publish("orders", "a", "b", "c", "d", "e")
		c := s.connect().consume("orders", exclusive, plenty)
		sent := c.want("a", "b", "c", "d", "e")
		// With these holes, the range of the cumulative ack is longer than the list of what the consumer holds.
		wantSuccess(t, c.ack(sent[1].id, sent[2].id, sent[3].id))
		testkit.Must(s.MustTopic("orders").RedriveAll(s.Ctx, "billing"))
		redriven := c.want("dead")[0]

		wantSuccess(t, c.ackThrough(sent[4].id))
		testkit.WantEqual(t, "the backlog", s.subscriptions()[0].Backlog, 1)
		wantSuccess(t, c.ackThrough(redriven.id))
		testkit.WantEqual(t, "the backlog at the end", s.subscriptions()[0].Backlog, 0)
	})
}
