package brock_test

import (
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/brock/brock"
)

// acrossPartitions returns a message for each of the partitions 1, 2 and 3 of four,
// with the payloads "x", "y" and "z" and the suffix.
func acrossPartitions(suffix string) []brock.Message {
	return []brock.Message{
		{Key: "A-1042", Payload: []byte("x" + suffix)},
		{Key: "a", Payload: []byte("y" + suffix)},
		{Key: "hello", Payload: []byte("z" + suffix)},
	}
}

// sortedAttemptLabels is for where partitions or keys may come in any order.
func sortedAttemptLabels(ds []*brock.Delivery) (labels []string) {
	for _, d := range ds {
		labels = append(labels, attemptLabel(d))
	}
	slices.Sort(labels)
	return labels
}

func TestEachPartitionNumbersItsOwnMessages(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{})
	ids := must(s.partitioned("orders", 4).Publish(s.ctx, append(acrossPartitions("1"), brock.Message{Key: "a"})...))
	wantList(t, "IDs", ids,
		brock.ID{Partition: 1, Seq: 1}, brock.ID{Partition: 2, Seq: 1}, brock.ID{Partition: 3, Seq: 1}, brock.ID{Partition: 2, Seq: 2})
	s.reopen()
	topic := s.topic("orders")
	wantList(t, "ID after a restart", must(topic.Publish(s.ctx, brock.Message{Key: "a"})), brock.ID{Partition: 2, Seq: 3})
	wantList(t, "heads", topic.Stats().Heads, 0, 1, 3, 1)
	wantEqual(t, "retained", topic.Stats().Retained, 5)
}

func TestRefusedPublishTouchesNoPartition(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{MaxMessageBytes: 100})
	topic := must(s.ConfigureTopic(s.ctx, "orders", brock.TopicConfig{Partitions: 4, Retention: brock.Retention{OrphanCap: 5}}))
	must(topic.Publish(s.ctx, acrossPartitions("1")...))

	tooLarge := []brock.Message{{Key: "hello"}, {Key: "a", Payload: make([]byte, 100)}}
	wantError(t, errorOf(topic.Publish(s.ctx, tooLarge...)), brock.ErrTooLarge, "MaxMessageBytes")
	// The cap is the topic's: no one partition comes near it.
	wantError(t, errorOf(topic.Publish(s.ctx, acrossPartitions("2")...)), brock.ErrBacklogFull, "OrphanCap")
	wantList(t, "heads", topic.Stats().Heads, 0, 1, 1, 1)
}

func TestPublishAcrossPartitionsIsSeenWhole(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{NoSync: true})
	topic := s.partitioned("orders", 4)
	const publishers, batches = 4, 15
	var wg sync.WaitGroup
	for range publishers {
		wg.Go(func() {
			for range batches {
				must(topic.Publish(s.ctx, acrossPartitions("")...))
				heads := topic.Stats().Heads
				wantList(t, "heads", heads, 0, heads[1], heads[1], heads[1])
				for _, records := range [][]brock.Record{s.recordsOf("orders"), must(topic.Peek(s.ctx, 1000))} {
					seen := strings.Join(payloadsOf(records), "")
					x := strings.Count(seen, "x")
					wantList(t, "messages of y and z", []int{strings.Count(seen, "y"), strings.Count(seen, "z")}, x, x)
				}
			}
		})
	}
	wg.Wait()
	wantEqual(t, "retained", topic.Stats().Retained, 3*publishers*batches)
}

func TestCursorAndStatsCoverEveryPartition(t *testing.T) {
	inEveryMode(t, func(t bubble, s *store, cfg brock.SubscriptionConfig) {
		must(s.partitioned("orders", 4).Publish(s.ctx, acrossPartitions("")...))
		sub := s.subscribe(cfg)
		ds := s.takeReady(sub, 10)
		wantList(t, "deliveries", sortedAttemptLabels(ds), "x#1", "y#1", "z#1")
		y := slices.IndexFunc(ds, func(d *brock.Delivery) bool { return d.Key == "a" })
		wantEqual(t, "ID", ds[y].ID, brock.ID{Partition: 2, Seq: 1})
		check(t, sub.Ack(s.ctx, ds[y]))
		wantEqual(t, "backlog", sub.Stats().Backlog, 2)
		wantEqual(t, "in flight", sub.Stats().InFlight, 2)

		s.reopen()
		wantList(t, "after a restart", sortedAttemptLabels(s.takeReady(s.subscribe(cfg), 10)), "x#1", "z#1")
	})
}

func TestLatestAndSeekPlaceEveryPartition(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		topic := s.partitioned("orders", 4)
		must(topic.Publish(s.ctx, acrossPartitions("1")[:2]...))
		time.Sleep(time.Second)
		second := time.Now()
		must(topic.Publish(s.ctx, acrossPartitions("2")...))
		cfg := brock.SubscriptionConfig{Topic: "orders", Name: "billing", Start: brock.Latest}
		ready := func() []string {
			sub := s.subscribe(cfg)
			defer func() { check(t, sub.Close()) }()
			return sortedAttemptLabels(s.takeReady(sub, 10))
		}
		wantList(t, "at Latest", ready())

		check(t, topic.Seek(s.ctx, "billing", brock.Position{Time: second}))
		wantList(t, "by time", ready(), "x2#1", "y2#1", "z2#1")
		check(t, topic.Seek(s.ctx, "billing", brock.Position{Seq: 2}))
		wantList(t, "by sequence", ready(), "x2#1", "y2#1")
		wantError(t, topic.Seek(s.ctx, "billing", brock.Position{Partitions: []int{1, 4}}), brock.ErrInvalid, "4")
		wantList(t, "after a refused Seek", ready(), "x2#1", "y2#1")
	})
}

func TestOrderedRunHandlesPartitionsInParallel(t *testing.T) {
	inModes(t, []brock.Mode{brock.Exclusive, brock.Failover}, func(t bubble, s *store, cfg brock.SubscriptionConfig) {
		topic := s.partitioned("orders", 4)
		cfg.Workers = 8
		r := s.startRun(s.subscribe(cfg), ackAfter(time.Second))
		must(topic.Publish(s.ctx, append(acrossPartitions("1"), acrossPartitions("2")...)...))
		time.Sleep(5 * time.Second)
		wantList(t, "calls", slices.Sorted(slices.Values(r.seen())),
			"x1#1 at 0s", "x2#1 at 1s", "y1#1 at 0s", "y2#1 at 1s", "z1#1 at 0s", "z2#1 at 1s")
	})
}

func TestOneWorkerStarvesNoPartition(t *testing.T) {
	inEveryMode(t, func(t bubble, s *store, cfg brock.SubscriptionConfig) {
		topic := s.partitioned("orders", 4)
		must(topic.Publish(s.ctx, slices.Repeat(acrossPartitions("")[:1], 50)...))
		must(topic.Publish(s.ctx, acrossPartitions("")[2]))
		r := s.startRun(s.subscribe(cfg), alwaysAck)
		if at := slices.Index(r.seen(), "z#1 at 0s"); at < 0 || at > 3 {
			t.Errorf("the quiet partition's message was call %d", at)
		}
	})
}

func TestDeadLettersOfEveryPartitionGoBackToTheirOwn(t *testing.T) {
	for name, partitions := range map[string]int{"one list": 1, "partitioned list": 3} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t bubble, s *store) {
				s.partitioned("failed", partitions)
				topic := s.partitioned("orders", 4)
				origins := map[string]brock.ID{}
				for i, id := range must(topic.Publish(s.ctx, acrossPartitions("")...)) {
					origins[acrossPartitions("")[i].Key] = id
				}
				cfg := billingConfig(brock.Exclusive)
				cfg.DeadLetter.Topic = "failed"
				sub := s.subscribe(cfg)
				s.rejectReady(sub)
				wantEqual(t, "dead-lettered", sub.Stats().DeadLettered, 3)

				var ids []brock.ID
				for _, letter := range collect(t, topic.DeadLetters(s.ctx, "billing")) {
					wantEqual(t, "origin of "+letter.Key, letter.OriginID, origins[letter.Key])
					ids = append(ids, letter.ID)
				}
				wantEqual(t, "redriven", must(topic.Redrive(s.ctx, "billing", ids...)), 3)
				ds := s.takeReady(sub, 10)
				wantList(t, "deliveries", sortedAttemptLabels(ds), "x#1", "y#1", "z#1")
				for _, d := range ds {
					wantEqual(t, "ID of "+d.Key, d.ID, origins[d.Key])
				}
			})
		})
	}
}
