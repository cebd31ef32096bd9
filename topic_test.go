package brock_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/brock/brock"
)

func TestShortNamesAreCompleted(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{})
	longest := strings.Repeat("x", 249)
	for name, full := range map[string]string{
		"orders":                          "public/default/orders",
		"Orders":                          "public/default/Orders",
		"inboxes/pages":                   "public/inboxes/pages",
		"acme/inboxes/pages":              "acme/inboxes/pages",
		"persistent://acme/inboxes/pages": "acme/inboxes/pages",
		"azAZ09._-":                       "public/default/azAZ09._-",
		"...":                             "public/default/...",
		longest:                           "public/default/" + longest,
	} {
		wantEqual(t, name, s.topic(name).Name(), full)
	}

	s.publish("orders", "public's")
	s.publish("acme/default/orders", "acme's")
	s.opts.Tenant = "acme"
	s.reopen()
	wantList(t, "orders", payloadsOf(s.recordsOf("orders")), "acme's")
	wantList(t, "public's orders", payloadsOf(s.recordsOf("public/default/orders")), "public's")
	wantList(t, "public's Orders", s.recordsOf("public/default/Orders"))
}

func TestBadTopicNamesAreRefused(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{})
	for name, cause := range map[string]string{
		"":                       "empty",
		"/orders":                "empty",
		"acme//orders":           "empty",
		"orders/":                "empty",
		".":                      "reserved",
		"../orders":              "reserved",
		"my orders":              "' '",
		"a\x00":                  `'\x00'`,
		"café":                   "'é'",
		"a/b/c/d":                "parts",
		"persistent://orders":    "parts",
		"non-persistent://a/b/c": "non-persistent",
		strings.Repeat("x", 250): "249",
	} {
		wantError(t, errorOf(s.Topic(s.ctx, name)), brock.ErrInvalid, cause)
		wantError(t, errorOf(s.LookupTopic(s.ctx, name)), brock.ErrInvalid, cause)
		wantError(t, errorOf(s.ConfigureTopic(s.ctx, name, brock.TopicConfig{})), brock.ErrInvalid, cause)
		wantError(t, errorOf(s.Subscribe(s.ctx, brock.SubscriptionConfig{Topic: name, Name: "billing"})), brock.ErrInvalid, cause)
		wantError(t, s.DeleteTopic(s.ctx, name), brock.ErrInvalid, cause)
	}
	wantList(t, "topics", s.topicNames())
}

func TestTopicIsCreatedOnFirstUseButNotByLookup(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{})
	wantError(t, errorOf(s.LookupTopic(s.ctx, "orders")), brock.ErrNotFound, "public/default/orders")
	wantError(t, s.DeleteTopic(s.ctx, "orders"), brock.ErrNotFound, "public/default/orders")
	wantList(t, "topics", s.topicNames())

	s.topic("orders")
	s.reopen()
	wantEqual(t, "partitions", must(s.LookupTopic(s.ctx, "orders")).Config().Partitions, 1)
}

func TestNoAutoCreateNeedsConfigureTopic(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{NoAutoCreate: true})
	wantError(t, errorOf(s.Topic(s.ctx, "orders")), brock.ErrNotFound, "orders")
	wantError(t, errorOf(s.Subscribe(s.ctx, billingConfig(brock.Shared))), brock.ErrNotFound, "orders")
	wantList(t, "topics", s.topicNames())

	s.partitioned("orders", 1)
	s.subscribe(billingConfig(brock.Shared))
	wantList(t, "topics", s.topicNames(), "public/default/orders", "public/default/orders-billing-DLQ")
}

func TestPartitionCountIsLimitedStoredAndFixed(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{})
	configure := func(n int) error { return errorOf(s.ConfigureTopic(s.ctx, "orders", brock.TopicConfig{Partitions: n})) }
	wantError(t, configure(-1), brock.ErrInvalid, "Partitions")
	wantError(t, configure(257), brock.ErrInvalid, "Partitions", "256")
	wantList(t, "topics", s.topicNames())

	check(t, configure(256))
	s.reopen()
	wantError(t, configure(2), brock.ErrInvalid, "Partitions", "orders", "256")
	check(t, configure(256))
	check(t, configure(0))
	wantEqual(t, "partitions", s.topic("orders").Config().Partitions, 256)
}

func TestMessagesReadBackAsPublished(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{})
	const binary = "\x00\xff\xfe/\n"
	msgs := []brock.Message{
		{},
		{Key: "nil payload"},
		{Key: "empty payload", Payload: []byte{}},
		{Key: binary, Payload: []byte(binary), ContentType: binary, Properties: map[string]string{binary: binary, "": "no name", "no value": ""}},
		{Key: strings.Repeat("k", 64<<10)},
		{EventTime: time.Unix(0, 0).UTC()},
		{EventTime: time.Date(1969, 12, 31, 23, 59, 59, 999_999_999, time.UTC)},
		{EventTime: time.Date(1066, 10, 14, 9, 0, 0, 1, time.UTC)},
		{EventTime: time.Date(9999, 1, 1, 0, 0, 0, 123_456_789, time.UTC)},
	}
	ids := must(s.topic("orders").Publish(s.ctx, msgs...))

	for range 2 {
		records := s.recordsOf("orders")
		wantEqual(t, "count", len(records), len(msgs))
		for i, r := range records {
			wantEqual(t, "message", r.Message, msgs[i])
			wantEqual(t, "topic", r.Topic, "public/default/orders")
			wantList(t, "IDs given and read", []brock.ID{ids[i], r.ID}, brock.ID{Seq: uint64(i + 1)}, brock.ID{Seq: uint64(i + 1)})
		}
		s.reopen()
	}
}

func TestPublishPastALimitStoresNoneOfTheBatch(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{})
	topic, big := s.topic("orders"), make([]byte, 5<<20+1)
	for cause, msgs := range map[string][]brock.Message{
		"key":             {{}, {Key: strings.Repeat("k", 64<<10+1)}},
		"MaxMessageBytes": {{}, {Payload: big}},
		"32 MiB":          append(slices.Repeat([]brock.Message{{Payload: big[:4<<20]}}, 8), brock.Message{Key: "k"}),
		"100000":          make([]brock.Message, 100_001),
	} {
		wantError(t, errorOf(topic.Publish(s.ctx, msgs...)), brock.ErrTooLarge, cause)
	}
	wantList(t, "IDs of an empty Publish", must(topic.Publish(s.ctx)))
	wantList(t, "next ID", s.publish("orders", "a"), brock.ID{Seq: 1})
}

func TestMaxMessageBytesCountsKeyPropertiesAndPayload(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{MaxMessageBytes: 8})
	topic := s.topic("orders")
	publish := func(key, name, value, payload string) error {
		return errorOf(topic.Publish(s.ctx, brock.Message{Key: key, Properties: map[string]string{name: value}, Payload: []byte(payload)}))
	}
	check(t, publish("kk", "nn", "vv", "pp"))
	wantError(t, publish("kkk", "nn", "vv", "pp"), brock.ErrTooLarge, "MaxMessageBytes")
	wantError(t, publish("kk", "nnn", "vv", "pp"), brock.ErrTooLarge, "MaxMessageBytes")
	wantError(t, publish("kk", "nn", "vvv", "pp"), brock.ErrTooLarge, "MaxMessageBytes")
	wantError(t, publish("kk", "nn", "vv", "ppp"), brock.ErrTooLarge, "MaxMessageBytes")
}

func TestUnlimitedMessageMayFillAWholePublish(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{MaxMessageBytes: brock.Unlimited})
	payload := bytes.Repeat([]byte("12345678"), 4<<20)
	wantError(t, errorOf(s.topic("orders").Publish(s.ctx, brock.Message{Key: "k", Payload: payload})), brock.ErrTooLarge, "32 MiB")
	must(s.topic("orders").Publish(s.ctx, brock.Message{Payload: payload}))
	s.reopen()
	wantEqual(t, "payload is whole", bytes.Equal(s.recordsOf("orders")[0].Payload, payload), true)
}

func TestCallersOwnWhatTheyPassAndGet(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{})
	fresh := func() brock.Message {
		return brock.Message{Payload: []byte("abc"), Properties: map[string]string{"k": "v"}}
	}
	scribble := func(m brock.Message) {
		clear(m.Payload)
		clear(m.Properties)
	}
	m := fresh()
	must(s.topic("orders").Publish(s.ctx, m))
	scribble(m)
	scribble(s.recordsOf("orders")[0].Message)
	scribble(must(s.topic("orders").Peek(s.ctx, 1))[0].Message)
	scribble(must(s.subscribe(billingConfig(brock.Shared)).Receive(s.ctx)).Message)
	wantEqual(t, "message", s.recordsOf("orders")[0].Message, fresh())
}

func TestConcurrentBatchesAreStoredAndSeenWhole(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{})
	topic := s.topic("orders")
	const publishers, batches, size = 8, 10, 5
	var wg sync.WaitGroup
	for p := range publishers {
		wg.Go(func() {
			for b := range batches {
				key := fmt.Sprint(p, "/", b)
				ids := must(topic.Publish(s.ctx, slices.Repeat([]brock.Message{{Key: key}}, size)...))
				records := collect(t, topic.Read(s.ctx, brock.ReadOptions{From: brock.Position{Seq: ids[0].Seq}}))
				wantEqual(t, "messages of a part batch", len(records)%size, 0)
				for i, id := range ids {
					wantEqual(t, "ID", records[i].ID, id)
					wantEqual(t, "key", records[i].Key, key)
				}
			}
		})
	}
	wg.Wait()
	wantEqual(t, "retained", topic.Stats().Retained, publishers*batches*size)
}

func TestPublishTimeNeverGoesBackwards(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{})
	s.publish("orders", "by the real clock")
	check(t, s.Close())

	synctest.Test(t, func(t *testing.T) { // whose clock starts in 2000
		past := &store{tb: t, ctx: t.Context(), dir: s.dir, opts: s.opts}
		past.open()
		defer func() { check(t, past.Close()) }()
		past.publish("orders", "by the earlier clock")
		records := past.recordsOf("orders")
		if first, second := records[0].PublishTime, records[1].PublishTime; !first.After(time.Now()) || second.Before(first) {
			t.Errorf("published at %v and then %v, with the clock at %v", first, second, time.Now())
		}
	})
}

func TestKeysPickThePartitionThatPulsarWould(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{})
	topics := []*brock.Topic{s.partitioned("three", 3), s.partitioned("four", 4), s.partitioned("seven", 7)}
	for key, want := range map[string][]int{
		"a":                   {2, 2, 4},
		"hello":               {1, 3, 6},
		"A-1042":              {1, 1, 2},
		"/content/index.html": {1, 3, 0},
		"日本語":                 {1, 3, 6},
	} {
		var got []int
		for _, topic := range topics {
			got = append(got, must(topic.Publish(s.ctx, brock.Message{Key: key}))[0].Partition)
		}
		wantEqual(t, key, got, want)
	}
}

func TestKeylessMessagesGoRoundThePartitions(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{})
	topic := s.partitioned("orders", 3)
	s.publish("orders", "a", "b", "c", "d")
	s.publish("orders", "e")
	s.publish("orders", "f")
	wantList(t, "heads", topic.Stats().Heads, 2, 2, 2)
}

func TestReadAndPeekSelectByPosition(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		s.partitioned("orders", 2)
		start := time.Now()
		for i, payload := range []string{"a", "b", "c", "d", "e"} {
			if i == 3 {
				s.reopen() // so that some come from disk and some from memory
			}
			must(s.topic("orders").Publish(s.ctx, brock.Message{Key: []string{"a", "hello"}[i%2], Payload: []byte(payload)}))
			time.Sleep(time.Second)
		}
		topic := s.topic("orders")
		for _, c := range []struct {
			from brock.Position
			want string
		}{
			{brock.Position{}, "abcde"},
			{brock.Position{Seq: 2}, "cde"},
			{brock.Position{Seq: 99}, ""},
			{brock.Position{Time: start.Add(-time.Hour)}, "abcde"},
			{brock.Position{Time: start.Add(time.Second)}, "bcde"},
			{brock.Position{Time: start.Add(time.Second + 1)}, "cde"},
			{brock.Position{Time: start.AddDate(1000, 0, 0)}, ""},
			{brock.Position{Partitions: []int{1}}, "bd"},
			{brock.Position{Seq: 2, Partitions: []int{0}}, "ce"},
		} {
			got := payloadsOf(collect(t, topic.Read(s.ctx, brock.ReadOptions{From: c.from})))
			wantEqual(t, fmt.Sprintf("Read from %+v", c.from), strings.Join(got, ""), c.want)
		}
		for n, want := range map[int]string{0: "", 1: "e", 3: "cde", 99: "abcde"} {
			wantEqual(t, fmt.Sprint("Peek ", n), strings.Join(payloadsOf(must(topic.Peek(s.ctx, n))), ""), want)
		}
		wantError(t, errorOf(topic.Peek(s.ctx, -1)), brock.ErrInvalid, "-1")
	})
}

func TestBadPositionsAreRefused(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{})
	check(t, s.subscribe(billingConfig(brock.Shared)).Close())
	topic := s.topic("orders")
	for cause, pos := range map[string]brock.Position{
		"Seq and Time":        {Seq: 1, Time: time.Now()},
		"Partitions names 1":  {Partitions: []int{0, 1}},
		"Partitions names -1": {Partitions: []int{-1}},
	} {
		wantError(t, lastError(topic.Read(s.ctx, brock.ReadOptions{From: pos})), brock.ErrInvalid, cause)
		wantError(t, topic.Seek(s.ctx, "billing", pos), brock.ErrInvalid, cause)
	}
}

func TestReadStopsAtTheHeadOfItsCall(t *testing.T) {
	t.Parallel()
	s := openStore(t, brock.Options{})
	s.publish("orders", "a", "b")
	records := s.topic("orders").Read(s.ctx, brock.ReadOptions{})
	s.publish("orders", "before the loop")
	var got []brock.Record
	for r, err := range records {
		check(t, err)
		got = append(got, r)
		s.publish("orders", "in the loop")
	}
	wantList(t, "read", payloadsOf(got), "a", "b")
}

func TestDeletedTopicIsGoneAndItsNameStartsAfresh(t *testing.T) {
	inBubble(t, func(t bubble, s *store) {
		s.publish("orders", "on disk")
		s.reopen()
		s.publish("orders", "in memory")
		old, sub := s.topic("orders"), s.subscribe(billingConfig(brock.Shared))
		wantError(t, s.DeleteTopic(s.ctx, "orders"), brock.ErrBusy, "billing")
		check(t, sub.Ack(s.ctx, s.wantReady(sub, "on disk#1", "in memory#1")...))
		check(t, sub.Close())
		check(t, s.DeleteTopic(s.ctx, "orders"))

		wantList(t, "first ID of the new topic", s.publish("orders", "new"), brock.ID{Seq: 1})
		for _, err := range []error{
			errorOf(old.Publish(s.ctx, brock.Message{})),
			errorOf(old.Peek(s.ctx, 1)),
			lastError(old.Read(s.ctx, brock.ReadOptions{})),
			old.Seek(s.ctx, "billing", brock.Position{}),
			old.DeleteSubscription(s.ctx, "billing"),
			lastError(old.DeadLetters(s.ctx, "billing")),
			errorOf(old.RedriveAll(s.ctx, "billing")),
			errorOf(old.Discard(s.ctx, "billing")),
		} {
			wantError(t, err, brock.ErrNotFound, "orders", "deleted")
		}

		s.reopen()
		wantList(t, "subscriptions", s.topic("orders").Stats().Subscriptions)
		s.wantReady(s.subscribe(billingConfig(brock.Shared)), "new#1")
	})
}
