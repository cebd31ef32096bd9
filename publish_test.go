package brock_test

import (
	"context"
	"strconv"
	"testing"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/testkit"
)

func emission(topic, payload string) brock.Emission {
	return brock.Emission{Topic: topic, Message: brock.Message{Payload: []byte(payload)}}
}

func TestLogPublishGivesEachMessageItsID(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		s.Publish("b", "old")
		ids, err := s.Log.Publish(s.Ctx, emission("a", "1"), emission("b", "2"), emission("public/default/a", "3"))
		testkit.Check(t, err)
		testkit.WantList(t, "IDs", ids, brock.ID{Seq: 1}, brock.ID{Seq: 2}, brock.ID{Seq: 2})
		s.Reopen()
		testkit.WantList(t, "a", testkit.PayloadsOf(s.RecordsOf("a")), "1", "3")
		testkit.WantList(t, "b", testkit.PayloadsOf(s.RecordsOf("b")), "old", "2")
	})
}

func TestLogPublishStoresAllOrNone(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		s.MustConfigure("full", brock.TopicConfig{Retention: brock.Retention{OrphanCap: 1}})
		s.Publish("full", "old")
		testkit.Must(s.OpenProducer("held", "owner", true))
		testkit.Must(s.MustTopic("typed").RegisterSchema(s.Ctx, `"boolean"`))
		topics := s.TopicNames()
		for _, c := range []struct {
			topic string
			want  error
			cause string
		}{
			{"full", brock.ErrBacklogFull, "Start: Earliest"},
			{"held", brock.ErrBusy, "owner"},
			{"typed", brock.ErrSchema, "message 1"},
			{"no name", brock.ErrInvalid, "no name"},
		} {
			_, err := s.Log.Publish(s.Ctx, emission("new", "x"), emission(c.topic, "text"))
			testkit.WantError(t, err, c.want, c.cause)
			testkit.WantList(t, "topics", s.TopicNames(), topics...)
		}
	})
}

func TestPublishAsyncKeepsOrderAndReportsDuplicates(t *testing.T) {
	t.Parallel()
	s := testkit.OpenStore(t, brock.Options{})
	topic := s.MustTopic("orders")
	var calls []*brock.Pending
	var want []string
	buffer := make([]byte, 0, 8)
	for i := range 500 {
		buffer = strconv.AppendInt(buffer[:0], int64(i), 10)
		m := brock.Message{Payload: buffer, DedupKey: string(buffer)}
		calls = append(calls, topic.PublishAsync(s.Ctx, m, m))
		want = append(want, string(buffer))
	}
	for i, call := range calls {
		id := brock.ID{Seq: uint64(i + 1)}
		testkit.WantEqual(t, "result", testkit.Must(call.Wait(s.Ctx)), brock.PublishResult{IDs: []brock.ID{id, id}, Duplicates: []bool{false, true}})
		if head := topic.Stats().Heads[0]; head < id.Seq {
			t.Fatalf("Wait returned for message %d while %d were durable", id.Seq, head)
		}
	}
	testkit.WantList(t, "payloads", testkit.PayloadsOf(s.RecordsOf("orders")), want...)
}

func TestPublishAsyncNeedsNobodyToWait(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		sub := s.MustSubscribe(testkit.BillingConfig(brock.Shared))
		topic := s.MustTopic("orders")
		topic.PublishAsync(s.Ctx, brock.Message{Payload: []byte("a")})
		s.WantReady(sub, "a#1")

		last := topic.PublishAsync(s.Ctx, brock.Message{Payload: []byte("b")})
		s.Reopen()
		ended, cancel := context.WithCancel(s.Ctx)
		cancel()
		testkit.Check(t, testkit.ErrorOf(last.Wait(ended)))
		testkit.WantList(t, "payloads", testkit.PayloadsOf(s.RecordsOf("orders")), "a", "b")
		testkit.WantError(t, testkit.ErrorOf(topic.PublishAsync(s.Ctx, brock.Message{}).Wait(s.Ctx)), brock.ErrClosed)
	})
}
