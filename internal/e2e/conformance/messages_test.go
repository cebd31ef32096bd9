package conformance_test

import (
	"bytes"
	"context"
	"maps"
	"strings"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/avro"
)

func everyFieldIsCarried(w *world) {
	awkward := map[string]string{
		"": "no name", "empty": "", "Case": "upper", "case": "lower", "a:b\r\n": "c\r\nd: e", "\xff%41": "\x00\xfe%41+",
		"brock-key": "1", "Brock-Key": "2", "content-type": "3", "Nats-Msg-Id": "4", "Nats-Rollup": "all", "Status": "404",
	}
	const padded = " both ends "
	awkward[padded] = padded
	msgs := []brock.Message{
		{},
		{Payload: []byte{}},
		{Key: "deleted"},
		{Key: "empty", Payload: []byte{}},
		{Key: " \xff\r\n日本語%20 ", Payload: []byte{0, 0xff}, ContentType: "text/plain; charset=\"x\"\n", Properties: awkward},
		{Payload: []byte("again"), Properties: awkward},
		{Payload: []byte("early"), EventTime: time.Unix(-1000, 123456789).UTC()},
		{Payload: []byte("epoch"), EventTime: time.Unix(0, 0).UTC()},
		{Payload: []byte("late"), EventTime: time.Date(12000, 1, 1, 0, 0, 0, 1, time.UTC)},
		{Payload: bytes.Repeat([]byte("large "), 100_000)},
	}
	typed := brock.Message{Payload: []byte{2}, Schema: "{\n  \"type\": \"int\"\n}"}

	var sent []brock.Message
	for _, m := range msgs {
		m.Payload, m.Properties = bytes.Clone(m.Payload), maps.Clone(m.Properties)
		sent = append(sent, m)
	}
	before := time.Now().Add(-time.Minute)
	ids := append(w.publish("t", sent...), w.publish("t", typed)...)
	for _, m := range sent {
		clear(m.Payload) // the buffers are the caller's again
		clear(m.Properties)
	}
	want(w, "IDs of nothing", len(w.publish("t")), 0)

	r := w.start(w.config("t", brock.Exclusive), nil)
	for i, m := range append(msgs, typed) {
		d := r.next()
		want(w, "message", d.Message, m)
		want(w, "place", []any{d.Topic, d.ID, d.ID.Seq > 0, d.Attempt}, []any{"public/" + w.name("t"), ids[i], true, 1})
		want(w, "publish time", d.PublishTime.After(before) && d.PublishTime.Before(time.Now().Add(time.Minute)), true)
	}
}

func namesDoNotCollide(w *world) {
	long := strings.Repeat("x", 248)
	topics := []string{".a/b", "/a.b", "/a_b", "/a-b", "-a/b", "/" + long + "1", "/" + long + "2"}
	for _, topic := range topics {
		must(must(w.client.Publisher(w.ctx, w.namespace+topic)).Publish(w.ctx, texts(topic)...))
	}
	for _, topic := range topics {
		cfg := w.config("", brock.Failover)
		cfg.Topic, cfg.Name = "persistent://public/"+w.namespace+topic, "s.1"
		w.start(cfg, nil).expect(topic)
	}
}

func badInputIsRefused(w *world) {
	w.wantError(errorOf(w.client.Publisher(w.ctx, "no spaces")), brock.ErrInvalid, "no spaces")
	for field, edit := range map[string]func(*brock.SubscriptionConfig){
		"Name":              func(c *brock.SubscriptionConfig) { c.Name = "" },
		"Mode":              func(c *brock.SubscriptionConfig) { c.Mode = 9 },
		"Workers":           func(c *brock.SubscriptionConfig) { c.Workers = -1 },
		"Retry.MaxAttempts": func(c *brock.SubscriptionConfig) { c.Retry.MaxAttempts = -2 },
		"Retry.Jitter":      func(c *brock.SubscriptionConfig) { c.Retry.Jitter = 1.5 },
		"Retry.MaxElapsed":  func(c *brock.SubscriptionConfig) { c.Retry.MaxElapsed = -time.Second },
		"MaxAttemptTime":    func(c *brock.SubscriptionConfig) { c.MaxAttemptTime = -time.Second },
		"Rate.N":            func(c *brock.SubscriptionConfig) { c.Rate.N = -1 },
		"KeyRate.Per":       func(c *brock.SubscriptionConfig) { c.KeyRate.N = 1 },
		"DeadLetter.Topic":  func(c *brock.SubscriptionConfig) { c.DeadLetter.Topic = "t" },
	} {
		cfg := w.config("t", brock.Shared)
		edit(&cfg)
		w.wantError(errorOf(w.client.Subscriber(w.ctx, cfg)), brock.ErrInvalid, field)
	}
	p := w.publisher("t")
	w.wantError(errorOf(p.Publish(w.ctx, texts("first", strings.Repeat("x", 40<<20))...)), brock.ErrTooLarge, "")
	w.wantError(errorOf(p.Publish(w.ctx, brock.Message{Key: strings.Repeat("k", 65<<10)})), brock.ErrTooLarge, "key")
	ended, cancel := context.WithCancel(w.ctx)
	cancel()
	w.wantError(errorOf(p.Publish(ended, texts("never")...)), context.Canceled, "")
	w.wantOnly("t")

	sub := w.subscribe(w.config("t", brock.Shared))
	w.wantError(sub.Run(w.ctx, nil), brock.ErrInvalid, "Handler")
	w.check(sub.Close())
	w.check(sub.Close())
	w.wantError(sub.Run(w.ctx, newTally(1).handle), brock.ErrClosed, "")
}

func fieldsWorkOrAreRefused(w *world) {
	twice := brock.Message{Payload: []byte("once"), DedupKey: "d"}
	if first, err := w.publisher("dedup").Publish(w.ctx, twice); !w.refused("DedupKey", err) {
		want(w, "ID", w.publish("dedup", twice), first)
		w.wantOnly("dedup", "once")
	}

	// ReadCompacted needs a topic that drops nothing, which is not every broker's default.
	if broker, ok := w.client.(interface{ KeepNamespace(string) error }); ok {
		w.check(broker.KeepNamespace(w.namespace))
	}
	w.publish("t",
		brock.Message{Key: "k", Payload: []byte("new"), EventTime: time.Unix(2, 0)},
		brock.Message{Key: "k", Payload: []byte("old"), EventTime: time.Unix(1, 0)},
		brock.Message{Payload: []byte("end")})
	for field, edit := range map[string]func(*brock.SubscriptionConfig){
		"NonDurable":    func(c *brock.SubscriptionConfig) { c.NonDurable = true },
		"ReadCompacted": func(c *brock.SubscriptionConfig) { c.ReadCompacted = true },
		"SkipOutdated":  func(c *brock.SubscriptionConfig) { c.SkipOutdated = true },
	} {
		cfg := w.config("t", brock.Failover)
		cfg.Name = field
		edit(&cfg)
		sub, err := w.client.Subscriber(w.ctx, cfg)
		if w.refused(field, err) {
			continue
		}
		r := w.run(sub, nil)
		r.expect("new")
		if !cfg.SkipOutdated {
			r.expect("old")
		}
		r.expect("end")
		r.stop()
		if cfg.NonDurable {
			w.start(cfg, nil).expect("new")
		}
	}
}

func typedMessagesResolve(w *world) {
	const v1 = `{"type":"record","name":"order","fields":[{"name":"cents","type":"int"}]}`
	const v2 = `{"type":"record","name":"order","fields":[{"name":"cents","type":"long"},{"name":"currency","type":"string","default":"EUR"}]}`
	type old struct{ Cents int32 }
	type order struct {
		Cents    int64
		Currency string
	}
	must(must(avro.ParseCodec[old](v1)).Publisher(w.publisher("t")).Publish(w.ctx, avro.Message[old]{Value: &old{1250}}))
	got := make(chan order, 1)
	w.start(w.config("t", brock.Shared), must(avro.ParseCodec[order](v2)).Handler(func(_ context.Context, _ *brock.Delivery, o *order) error {
		got <- *o
		return nil
	}))
	want(w, "order", await(w, got), order{1250, "EUR"})
}
