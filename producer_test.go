package brock_test

import (
	"strings"
	"testing"

	"github.com/brock/brock"
)

func (s *store) openProducer(topic, name string, exclusive bool) (*brock.Producer, error) {
	return s.topic(topic).Producer(s.ctx, brock.ProducerConfig{Name: name, Exclusive: exclusive})
}

func TestProducersNameIsOnEachOfItsRecordsAndNoOther(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{})
	must(must(s.openProducer("orders", "web", false)).Publish(s.ctx, brock.Message{}, brock.Message{}))
	s.publish("orders", "")
	must(must(s.openProducer("orders", "app", false)).Publish(s.ctx, brock.Message{}))
	s.reopen()
	var names []string
	for _, r := range s.recordsOf("orders") {
		names = append(names, r.Producer)
	}
	wantList(t, "producers", names, "web", "web", "", "app")
}

func TestProducersNameSurvivesARedriveButIsNotEmitted(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		sub := s.subscribe(billingConfig(brock.Shared))
		must(must(s.openProducer("orders", "web", false)).Publish(s.ctx, brock.Message{Payload: []byte("a")}))
		s.rejectReady(sub)
		must(s.topic("orders").RedriveAll(s.ctx, "billing"))
		d := s.wantReady(sub, "a#1")[0]
		wantEqual(t, "redriven", d.Producer, "web")
		d.Emit("invoices", d.Message)
		check(t, sub.Ack(s.ctx, d))
		wantEqual(t, "emitted", s.recordsOf("invoices")[0].Producer, "")
	})
}

func TestBadProducerNameIsRefusedAndClaimsNothing(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{})
	for _, name := range []string{"", "a b", "a/b", "..", strings.Repeat("x", 250)} {
		wantError(t, errorOf(s.openProducer("orders", name, true)), brock.ErrInvalid, "Name")
	}
	check(t, errorOf(s.openProducer("orders", strings.Repeat("x", 249), true)))
}

func TestClashingProducerIsBusyUntilTheFirstCloses(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{})
	web, soleWeb := brock.ProducerConfig{Name: "web"}, brock.ProducerConfig{Name: "web", Exclusive: true}
	for _, c := range []struct {
		first, second brock.ProducerConfig
		cause         string
	}{
		{web, web, "web"},
		{web, brock.ProducerConfig{Name: "app", Exclusive: true}, "Exclusive"},
		{soleWeb, brock.ProducerConfig{Name: "app"}, "web"},
		{soleWeb, soleWeb, "web"},
	} {
		topic := s.topic("orders")
		first := must(topic.Producer(s.ctx, c.first))
		wantError(t, errorOf(topic.Producer(s.ctx, c.second)), brock.ErrBusy, "orders", c.cause)
		check(t, must(s.topic("other").Producer(s.ctx, c.second)).Close())
		check(t, errorOf(first.Publish(s.ctx, brock.Message{})))
		check(t, first.Close())
		check(t, must(topic.Producer(s.ctx, c.second)).Close())
	}
}

func TestExclusiveProducerKeepsOutPublishAndEmitButNotDeadLetters(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		cfg := billingConfig(brock.Shared)
		cfg.DeadLetter.Topic = "held"
		sub := s.subscribe(cfg)
		s.publish("orders", "a")
		p := must(s.openProducer("held", "web", true))
		wantError(t, errorOf(s.topic("held").Publish(s.ctx, brock.Message{})), brock.ErrBusy, "held", "web")
		d := must(sub.Receive(s.ctx))
		d.Emit("held", brock.Message{})
		wantError(t, sub.Ack(s.ctx, d), brock.ErrBusy, "held", "web")
		check(t, sub.Nack(s.ctx, d, brock.Permanent(errDeclined)))

		check(t, p.Close())
		s.publish("held", "free")
		wantList(t, "stored", payloadsOf(s.recordsOf("held")), "a", "free")
	})
}

func TestClosedProducerCannotUseOrFreeItsSuccessorsName(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{})
	old := must(s.openProducer("orders", "web", false))
	check(t, old.Close())
	must(s.openProducer("orders", "web", false))
	wantError(t, errorOf(old.Publish(s.ctx, brock.Message{})), brock.ErrClosed, "web")
	check(t, old.Close())
	wantError(t, errorOf(s.openProducer("orders", "web", false)), brock.ErrBusy, "web")
	wantList(t, "heads", s.topic("orders").Stats().Heads, 0)
}

func TestProducersClaimEndsWithItsTopicOrLog(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{})
	deleted, topic := must(s.openProducer("orders", "web", true)), s.topic("orders")
	check(t, s.DeleteTopic(s.ctx, "orders"))
	wantError(t, errorOf(deleted.Publish(s.ctx, brock.Message{})), brock.ErrNotFound, "orders")
	wantError(t, errorOf(topic.Producer(s.ctx, brock.ProducerConfig{Name: "app"})), brock.ErrNotFound, "orders")

	closed := must(s.openProducer("orders", "web", true))
	check(t, deleted.Close())
	wantError(t, errorOf(s.openProducer("orders", "app", false)), brock.ErrBusy, "web")
	s.reopen()
	wantError(t, errorOf(closed.Publish(s.ctx, brock.Message{})), brock.ErrClosed)
	check(t, closed.Close())
	check(t, errorOf(s.openProducer("orders", "web", true)))
}
