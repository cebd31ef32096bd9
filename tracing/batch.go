package tracing

import (
	"context"
	"fmt"
	"slices"

	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.39.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/brock/brock"
)

// BatchHandler is [Handler] for batches. A span can have only one parent, so each batch is a
// consumer span that starts a trace, and links to the span that each message carries. A link has
// its message's ID and attempt. By default OpenTelemetry's SDK keeps 128 links of a span.
//
// Each error given to [brock.Delivery.Fail] is an event with its message's ID, and makes the span's status an error.
func BatchHandler(h brock.BatchHandler, opts Options) brock.BatchHandler {
	if h == nil {
		return nil // RunBatch refuses a nil handler.
	}
	tracer, propagator := opts.tracer(), opts.propagator()
	return func(ctx context.Context, ds []*brock.Delivery) error {
		ctx, links := parentToLink(ctx, nil)
		for _, d := range ds {
			if carried := carriedSpan(propagator, d.Properties); carried.IsValid() {
				links = append(links, trace.Link{SpanContext: carried, Attributes: deliveryAttributes(d)})
			}
		}
		var topic string
		if len(ds) > 0 {
			topic = ds[0].Topic
		}
		ctx = context.WithValue(ctx, handlingKey{}, handling{propagator: propagator, isBatch: true})
		start := append(opts.consumerSpan(ctx), trace.WithLinks(links...), trace.WithAttributes(semconv.MessagingBatchMessageCount(len(ds))))
		return inSpan(ctx, tracer, semconv.MessagingOperationTypeProcess, topic, start, func(ctx context.Context, span trace.Span) error {
			err := h(ctx, slices.Clone(ds)) // a copy, which the handler may sort or cut
			recordBatch(span, ds, err)
			return err
		})
	}
}

// carriedSpan returns the span that a message names. It is not valid if there is none.
func carriedSpan(propagator propagation.TextMapPropagator, properties map[string]string) trace.SpanContext {
	return trace.SpanContextFromContext(propagator.Extract(context.Background(), propagation.MapCarrier(properties)))
}

// recordBatch records what the handler has said of each message, and of the whole batch.
func recordBatch(span trace.Span, ds []*brock.Delivery, whole error) {
	failed, snoozed := 0, 0
	for _, d := range ds {
		own := d.Failure()
		switch {
		case isSnooze(own), own == nil && isSnooze(whole):
			snoozed++
		case own != nil:
			failed++
			recordError(span, own, idAttributes(d.ID)...)
		}
	}
	if snoozed > 0 {
		span.SetAttributes(snoozedKey.Int(snoozed))
	}
	if failed > 0 {
		span.SetStatus(codes.Error, fmt.Sprintf("%d of %d messages failed", failed, len(ds)))
	}
	if !isSnooze(whole) {
		recordError(span, whole)
	}
}
