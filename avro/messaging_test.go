package avro_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/avro"
)

func openTopic(t *testing.T) (*brock.Log, *brock.Topic) {
	t.Helper()
	log := valueOf(brock.Open(t.TempDir(), brock.Options{}))
	t.Cleanup(func() {
		if err := log.Close(); err != nil {
			t.Error(err)
		}
	})
	return log, valueOf(log.Topic(t.Context(), "in"))
}

func TestHandlerResolvesEmitsAndDeadLetters(t *testing.T) {
	t.Parallel()
	type wide struct {
		_ struct{} `avro:"Count"`
		N *int32
	}
	type strict struct {
		_    struct{} `avro:"Count"`
		N    int64
		Unit string `avro:",default=kg"`
	}
	log, in := openTopic(t)
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	sub := valueOf(log.Subscribe(ctx, brock.SubscriptionConfig{Topic: "in", Name: "s", Workers: 1}))
	valueOf(valueOf(avro.NewCodec[wide]()).Publisher(in).Publish(ctx,
		avro.Message[wide]{Key: "null", Value: &wide{}},
		avro.Message[wide]{Key: "kept", Value: &wide{N: new(int32(7))}},
		avro.Message[wide]{Key: "gone", Value: &wide{N: new(int32(8))}},
		avro.Message[wide]{Key: "gone"}))

	c := valueOf(avro.NewCodec[strict]())
	err := sub.Run(ctx, c.Handler(func(_ context.Context, d *brock.Delivery, v *strict) error {
		if v == nil {
			stop()
		}
		return c.Emit(d, "out", avro.Message[strict]{Key: d.Key, Value: v})
	}))
	if err != nil {
		t.Fatal(err)
	}

	var dead []brock.DeadRecord
	for r, err := range in.DeadLetters(t.Context(), "s") {
		dead = append(dead, valueOf(r, err))
	}
	if len(dead) != 1 || dead[0].Attempts != 1 || !strings.Contains(dead[0].Cause, "field N: null cannot be read as long") {
		t.Errorf("dead letters: %+v", dead)
	}
	out := valueOf(log.Topic(t.Context(), "out"))
	if got := valueOf(out.Schemas(t.Context())); !slices.Equal(got, []string{c.Schema()}) {
		t.Errorf("schemas: %q", got)
	}
	table := valueOf(out.Table(t.Context()))
	if v, ok, err := c.Get(table, "kept"); v != (strict{N: 7, Unit: "kg"}) || !ok || err != nil {
		t.Error("kept:", v, ok, err)
	}
	if v, ok, err := c.Get(table, "gone"); ok || err != nil {
		t.Error("gone:", v, ok, err)
	}
	_, _, err = valueOf(avro.NewCodec[audit]()).Get(table, "kept")
	wantSchemaError(t, err, "record Count cannot be read as record audit")
}

func TestEmptyRecordIsNoTombstone(t *testing.T) {
	t.Parallel()
	_, in := openTopic(t)
	c := valueOf(avro.NewCodec[struct{}]())
	valueOf(c.Publisher(in).Publish(t.Context(), avro.Message[struct{}]{Key: "k", Value: &struct{}{}}))
	if _, ok, err := c.Get(valueOf(in.Table(t.Context())), "k"); !ok || err != nil {
		t.Error(ok, err)
	}
}

func TestBatchesCarryEveryFieldOrNothing(t *testing.T) {
	t.Parallel()
	_, in := openTopic(t)
	c := valueOf(avro.NewCodec[audit]())
	good := avro.Message[audit]{Key: "k", Value: &audit{}, EventTime: time.Unix(5, 0), Properties: map[string]string{"a": "b"}, DedupKey: "d"}
	bad := avro.Message[audit]{Value: &audit{By: "\xff"}}
	wantSchemaError(t, errorOf(c.Publisher(in).Publish(t.Context(), good, bad)), "field By: a string is not UTF-8 (message 2 of 2)")
	var d brock.Delivery
	wantSchemaError(t, c.Emit(&d, "out", good, bad), "message 2 of 2")
	if stored := valueOf(in.Peek(t.Context(), 9)); len(stored)+len(d.Emitted()) > 0 {
		t.Error(stored, d.Emitted())
	}

	valueOf(c.Publisher(in).Publish(t.Context(), good, good))
	got := valueOf(in.Peek(t.Context(), 9))
	if len(got) != 1 || got[0].Key != "k" || got[0].EventTime.Unix() != 5 || got[0].Properties["a"] != "b" ||
		got[0].ContentType != "avro/binary" || got[0].SchemaVersion != 1 {
		t.Errorf("got %+v", got)
	}
}
