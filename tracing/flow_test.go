package tracing_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/testkit"
	"github.com/brock/brock/tracing"
)

func attributeOf(attributes []attribute.KeyValue, key attribute.Key) string {
	for _, a := range attributes {
		if a.Key == key {
			return a.Value.String()
		}
	}
	return ""
}

func (w world) wantLinks(span sdktrace.ReadOnlySpan, want ...trace.SpanID) {
	w.Helper()
	var got []trace.SpanID
	for _, link := range span.Links() {
		got = append(got, link.SpanContext.SpanID())
	}
	testkit.WantList(w, "the links of "+span.Name(), got, want...)
}

// deliveries makes a batch by hand, with sequences from 1.
func deliveries(count int) (ds []*brock.Delivery) {
	for i := range count {
		ds = append(ds, &brock.Delivery{Record: brock.Record{Topic: "in", ID: brock.ID{Seq: uint64(i + 1)}}, Attempt: 1})
	}
	return ds
}

func TestABatchLinksToEachMessageAndCarriesItsTraceOn(t *testing.T) {
	w := newWorld(t)
	publisher := tracing.Publisher(w.topic, w.opts)
	must(publisher.Publish(t.Context(), brock.Message{}))
	must(w.topic.Publish(t.Context(), brock.Message{}))
	must(publisher.Publish(t.Context(), brock.Message{}))

	ctx, startup := w.opts.TracerProvider.Tracer("test").Start(t.Context(), "startup")
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	sub := must(w.log.Subscribe(ctx, brock.SubscriptionConfig{Topic: "in", Name: "s", Start: brock.Earliest}))
	testkit.Check(t, sub.RunBatch(ctx, brock.Batch{Size: 3, Wait: time.Minute}, tracing.BatchHandler(func(ctx context.Context, ds []*brock.Delivery) error {
		tracing.Emit(ctx, ds[0], "out", ds[0].Message)
		ds[1].Emit("other", brock.Message{Properties: tracing.Inject(ctx, nil)})
		stop()
		return nil
	}, w.opts)))
	w.handle(t.Context(), "out", ack)
	w.handle(t.Context(), "other", ack)

	spans := w.ended(5)
	batch := spans[2]
	w.wantSpan(batch, "process public/default/in", trace.SpanContext{}, "", map[string]string{
		"system": "brock", "operation.type": "process", "destination.subscription.name": "s", "batch.message_count": "3", "message.id": "",
	})
	w.wantLinks(batch, startup.SpanContext().SpanID(), spans[0].SpanContext().SpanID(), spans[1].SpanContext().SpanID())
	testkit.WantEqual(t, "the last link's message", attributeOf(batch.Links()[2].Attributes, "messaging.message.id"), "0:3")
	w.wantSpan(spans[3], "process public/default/out", batch.SpanContext(), "", nil)
	w.wantSpan(spans[4], "process public/default/other", batch.SpanContext(), "", nil)
}

func TestWithNoProviderEachMessageOfABatchPassesItsOwnContextOn(t *testing.T) {
	t.Parallel()
	own := map[string]string{"traceparent": oldParent, "baggage": "shop=7"}
	ds := deliveries(2)
	ds[0].Properties = own
	opts := tracing.Options{Propagator: propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{})}
	testkit.Check(t, tracing.BatchHandler(func(ctx context.Context, ds []*brock.Delivery) error {
		for _, d := range ds {
			tracing.Emit(ctx, d, "out", brock.Message{})
		}
		return nil
	}, opts)(t.Context(), ds))
	if first, second := ds[0].Emitted()[0].Properties, ds[1].Emitted()[0].Properties; !maps.Equal(first, own) || len(second) != 0 {
		t.Errorf("emitted %v and %v", first, second)
	}
}

func TestTheFailuresOfABatchAreRecorded(t *testing.T) {
	w := newWorld(t)
	testkit.Check(t, tracing.BatchHandler(func(_ context.Context, ds []*brock.Delivery) error {
		ds[1].Fail(errors.New("bad \xff"))
		ds[2].Fail(brock.Snooze(time.Hour))
		ds[3].Fail(brock.Permanent(errors.New("worse")))
		clear(ds)
		return nil
	}, w.opts)(t.Context(), deliveries(4)))

	span := w.ended(1)[0]
	testkit.WantEqual(t, "the status", span.Status(), sdktrace.Status{Code: codes.Error, Description: "2 of 4 messages failed"})
	testkit.WantEqual(t, "the snoozed", attributeOf(span.Attributes(), "messaging.brock.snoozed_count"), "1")
	var events []string
	for _, e := range span.Events() {
		events = append(events, attributeOf(e.Attributes, "messaging.message.id")+" "+attributeOf(e.Attributes, "exception.message"))
	}
	testkit.WantList(t, "the events", events, "0:2 bad \ufffd", "0:4 worse")
}

func TestOutcomesOnSpans(t *testing.T) {
	snooze, failure := fmt.Errorf("later: %w", brock.Snooze(time.Hour)), errors.New("no")
	for name, c := range map[string]struct {
		returned, given error
		status, snoozed string
	}{
		"a snooze":              {returned: snooze, snoozed: "1"},
		"a snooze by Fail":      {given: snooze, snoozed: "1"},
		"a permanent snooze":    {returned: brock.Permanent(snooze), status: "later"},
		"an error":              {returned: failure, status: "no"},
		"an error by Fail":      {given: failure, status: "no"},
		"an error with a delay": {returned: brock.RetryAfter(failure, time.Hour), status: "no"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			handle := func(_ context.Context, d *brock.Delivery) error {
				d.Fail(c.given)
				return c.returned
			}
			handleBatch := func(ctx context.Context, ds []*brock.Delivery) error { return handle(ctx, ds[0]) }
			singleErr := tracing.Handler(handle, w.opts)(t.Context(), deliveries(1)[0])
			batchErr := tracing.BatchHandler(handleBatch, w.opts)(t.Context(), deliveries(1))
			if !errors.Is(singleErr, c.returned) || !errors.Is(batchErr, c.returned) {
				t.Errorf("got %v and %v; want %v", singleErr, batchErr, c.returned)
			}
			batchStatus := c.status
			if errors.Is(c.given, failure) {
				batchStatus = "1 of 1 messages failed"
			}
			spans, attributes := w.ended(2), map[string]string{"brock.snoozed_count": c.snoozed}
			w.wantSpan(spans[0], "process in", trace.SpanContext{}, c.status, attributes)
			w.wantSpan(spans[1], "process in", trace.SpanContext{}, batchStatus, attributes)
		})
	}
}

func TestANilBatchHandlerIsRefused(t *testing.T) {
	w := newWorld(t)
	sub := must(w.log.Subscribe(t.Context(), brock.SubscriptionConfig{Topic: "in", Name: "s"}))
	testkit.WantError(t, sub.RunBatch(t.Context(), brock.Batch{}, tracing.BatchHandler(nil, w.opts)), brock.ErrInvalid, "nil")
}

func TestADelayedMessageStaysInItsTrace(t *testing.T) {
	w := newWorld(t)
	must(tracing.Publisher(w.topic, w.opts).Publish(t.Context(), brock.Message{Schedule: &brock.Schedule{At: time.Now()}}))
	w.handle(t.Context(), "in", ack)
	spans := w.ended(2)
	w.wantSpan(spans[0], "send public/default/in", trace.SpanContext{}, "", map[string]string{"message.id": "", "destination.partition.id": ""})
	w.wantSpan(spans[1], "process public/default/in", spans[0].SpanContext(), "", map[string]string{"message.id": "0:1"})
}

func TestEachTurnOfACronStartsATrace(t *testing.T) {
	cron := brock.Message{Schedule: &brock.Schedule{Cron: "@every 10ms", Name: "tick"}}
	for name, publish := range map[string]func(context.Context, world){
		"Publish": func(ctx context.Context, w world) {
			must(tracing.Publisher(w.topic, w.opts).Publish(ctx, cron))
		},
		"Publish with a context of its own": func(ctx context.Context, w world) {
			m := cron
			m.Properties = tracing.Inject(ctx, nil)
			must(tracing.Publisher(w.topic, w.opts).Publish(ctx, m))
			testkit.WantList(w, "the caller's properties", slices.Collect(maps.Keys(m.Properties)), "traceparent")
		},
		"Emit": func(ctx context.Context, w world) {
			var d brock.Delivery
			tracing.Emit(ctx, &d, "in", cron)
			must(w.log.Publish(ctx, d.Emitted()...))
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			ctx, setup := w.opts.TracerProvider.Tracer("test").Start(t.Context(), "setup")
			publish(ctx, w)
			w.spans.Reset()
			w.handle(t.Context(), "in", func(ctx context.Context, d *brock.Delivery) error {
				tracing.Emit(ctx, d, "out", d.Message)
				return nil
			})
			w.handle(t.Context(), "out", ack)

			spans := w.spans.Ended()
			turn, forwarded := spans[0], spans[len(spans)-1]
			w.wantSpan(turn, "process public/default/in", trace.SpanContext{}, "", nil)
			if links := turn.Links(); len(links) != 1 || links[0].SpanContext.TraceID() != setup.SpanContext().TraceID() {
				t.Errorf("got the links %v; want one to the trace that published the cron", links)
			}
			w.wantSpan(forwarded, "process public/default/out", turn.SpanContext(), "", nil)
		})
	}
}

func TestInjectTracesThePublishesThatHaveNoWrapper(t *testing.T) {
	w := newWorld(t)
	ctx, request := w.opts.TracerProvider.Tracer("test").Start(t.Context(), "request")
	m := brock.Message{Properties: tracing.Inject(ctx, nil)}
	must(w.log.Publish(ctx, brock.Emission{Topic: "out", Message: m}))
	must(w.topic.PublishAsync(ctx, m).Wait(ctx))
	w.handle(t.Context(), "in", ack)
	w.handle(t.Context(), "out", ack)
	spans := w.ended(2)
	w.wantSpan(spans[0], "process public/default/in", request.SpanContext(), "", nil)
	w.wantSpan(spans[1], "process public/default/out", request.SpanContext(), "", nil)
}
