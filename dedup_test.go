package brock_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/brock/brock"
)

// deduped returns a message per payload, with its first letter as the DedupKey.
func deduped(payloads ...string) (msgs []brock.Message) {
	for _, payload := range payloads {
		msgs = append(msgs, brock.Message{Payload: []byte(payload), DedupKey: payload[:1]})
	}
	return msgs
}

// wantDedupSeqs publishes deduped payloads to "orders" in one call, and checks the sequences that it returns.
func (s *store) wantDedupSeqs(payloads string, want ...uint64) {
	s.tb.Helper()
	ids, err := s.topic("orders").Publish(s.ctx, deduped(strings.Fields(payloads)...)...)
	check(s.tb, err)
	var got []uint64
	for _, id := range ids {
		got = append(got, id.Seq)
	}
	wantList(s.tb, "sequences of "+payloads, got, want...)
}

func TestDuplicateStoresNothingAndGetsTheFirstID(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{})
	s.wantDedupSeqs("a1 b1 a2", 1, 2, 1)
	s.wantDedupSeqs("b2 c1", 2, 3)
	s.reopen()
	s.wantDedupSeqs("c2 a3 d1", 3, 1, 4)
	records := s.recordsOf("orders")
	wantList(t, "stored", payloadsOf(records), "a1", "b1", "c1", "d1")
	wantEqual(t, "DedupKey on read", records[0].DedupKey, "")
}

func TestDedupKeysSpanATopicsPartitionsAndProducersButNotTopics(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{})
	first := must(s.partitioned("orders", 4).Publish(s.ctx, brock.Message{Key: "hello", DedupKey: "a"}))
	again := must(must(s.openProducer("orders", "web", false)).Publish(s.ctx, brock.Message{Key: "a", DedupKey: "a"}))
	wantEqual(t, "ID", again, first)
	wantList(t, "heads", s.topic("orders").Stats().Heads, 0, 0, 0, 1)

	must(s.topic("other").Publish(s.ctx, deduped("a1")...))
	wantList(t, "another topic", payloadsOf(s.recordsOf("other")), "a1")
	check(t, s.DeleteTopic(s.ctx, "other"))
	must(s.topic("other").Publish(s.ctx, deduped("a2")...))
	wantList(t, "a new topic of that name", payloadsOf(s.recordsOf("other")), "a2")
}

func TestDedupWindowRunsFromTheFirstUseAcrossRestarts(t *testing.T) {
	for name, c := range map[string]struct{ configured, window time.Duration }{
		"default": {0, 10 * time.Minute},
		"short":   {time.Second, time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(_ bubble, s *store) {
				must(s.ConfigureTopic(s.ctx, "orders", brock.TopicConfig{DedupWindow: c.configured}))
				s.wantDedupSeqs("a", 1)
				time.Sleep(c.window - time.Millisecond)
				s.wantDedupSeqs("a b", 1, 2)
				s.reopen()
				time.Sleep(2 * time.Millisecond)
				s.wantDedupSeqs("a b", 3, 2)
				s.reopen()
				s.wantDedupSeqs("a b", 3, 2)
			})
		})
	}
}

func TestUnlimitedDedupWindowOutlastsTheMessage(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		check(t, s.ConfigureNamespace(s.ctx, "default", brock.TopicConfig{DedupWindow: brock.Unlimited}))
		sub := s.subscribe(billingConfig(brock.Shared))
		s.wantDedupSeqs("a", 1)
		check(t, sub.Ack(s.ctx, must(sub.Receive(s.ctx))))
		check(t, s.Close())
		time.Sleep(1000 * time.Hour)
		s.open()
		must(s.Reap(s.ctx))
		s.wantDedupSeqs("a", 1)
		wantList(t, "stored", s.recordsOf("orders"))
	})
}

func TestNegativeDedupWindowIsRefused(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{})
	wantError(t, errorOf(s.ConfigureTopic(s.ctx, "orders", brock.TopicConfig{DedupWindow: -time.Second})), brock.ErrInvalid, "DedupWindow")
	wantList(t, "topics", s.topicNames())
}

func TestFailedPublishUsesUpNoDedupKey(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{})
	topic := must(s.ConfigureTopic(s.ctx, "orders", brock.TopicConfig{Retention: brock.Retention{OrphanCap: 2}}))
	longKey := brock.Message{DedupKey: strings.Repeat("k", 64<<10+1)}
	wantError(t, errorOf(topic.Publish(s.ctx, append(deduped("a1"), longKey)...)), brock.ErrTooLarge, "DedupKey")
	wantError(t, errorOf(topic.Publish(s.ctx, deduped("a2", "b2", "c2")...)), brock.ErrBacklogFull)
	ended, cancel := context.WithCancel(s.ctx)
	cancel()
	wantError(t, errorOf(topic.Publish(ended, deduped("a3")...)), context.Canceled)
	p := must(s.openProducer("orders", "web", true))
	wantError(t, errorOf(topic.Publish(s.ctx, deduped("a4")...)), brock.ErrBusy)
	check(t, p.Close())

	s.wantDedupSeqs("b5 a5", 1, 2)
	wantList(t, "stored", payloadsOf(s.recordsOf("orders")), "b5", "a5")
}

func TestDuplicatesTakeNoRoomOnAFullTopic(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{})
	topic := must(s.ConfigureTopic(s.ctx, "orders", brock.TopicConfig{Retention: brock.Retention{OrphanCap: 2}}))
	s.wantDedupSeqs("a", 1)
	s.wantDedupSeqs("a b b", 1, 2, 2)
	s.wantDedupSeqs("b a", 2, 1)
	wantError(t, errorOf(topic.Publish(s.ctx, deduped("a", "c")...)), brock.ErrBacklogFull)
}

func TestRacingDuplicatesReturnOnlyOnceTheFirstIsVisible(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{})
	topic := s.topic("orders")
	const racers = 8
	seen := make(chan []brock.Record)
	for range racers {
		go func() {
			id := must(topic.Publish(s.ctx, deduped("a")...))[0]
			wantEqual(t, "ID", id, brock.ID{Seq: 1})
			seen <- must(topic.Peek(s.ctx, racers))
		}()
	}
	for range racers {
		wantList(t, "stored", payloadsOf(<-seen), "a")
	}
}

func TestEmitsAndPublishesShareTheirTargetsDedupKeys(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		s.wantDedupSeqs("a1", 1)
		s.publish("carts", "x", "y")
		sub := s.subscribe(brock.SubscriptionConfig{Topic: "carts", Name: "checkout", Start: brock.Earliest})
		ds := s.wantReady(sub, "x#1", "y#1")
		ds[0].Emit("orders", deduped("a2", "b2")...)
		ds[1].Emit("orders", deduped("b3", "c3")...)
		check(t, sub.Ack(s.ctx, ds...))
		s.wantDedupSeqs("b4 c4", 2, 3)
		wantList(t, "stored", payloadsOf(s.recordsOf("orders")), "a1", "b2", "c3")
		wantEqual(t, "backlog", sub.Stats().Backlog, 0)
	})
}

func TestRefusedEmitUsesUpNoDedupKey(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		s.fillInvoices()
		s.publish("carts", "x")
		sub := s.subscribe(brock.SubscriptionConfig{Topic: "carts", Name: "checkout", Start: brock.Earliest})
		d := must(sub.Receive(s.ctx))
		d.Emit("orders", deduped("a1")...)
		d.Emit("invoices", brock.Message{})
		wantError(t, sub.Ack(s.ctx, d), brock.ErrBacklogFull)
		s.wantDedupSeqs("a2", 1)
		wantList(t, "stored", payloadsOf(s.recordsOf("orders")), "a2")
	})
}

func TestDedupRefusesNoDeadLetterOrRedrive(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		cfg := billingConfig(brock.Shared)
		cfg.DeadLetter.Topic = "failed"
		sub := s.subscribe(cfg)
		must(s.topic("failed").Publish(s.ctx, deduped("a0")...))
		s.wantDedupSeqs("a1", 1)
		for range 2 {
			s.rejectReady(sub)
			s.wantLetters("billing", "a1")
			wantEqual(t, "redriven", must(s.topic("orders").RedriveAll(s.ctx, "billing")), 1)
		}
		wantEqual(t, "DedupKey", s.wantReady(sub, "a1#1")[0].DedupKey, "")
		wantList(t, "letters", payloadsOf(s.recordsOf("failed")), "a0", "a1", "a1")
	})
}
