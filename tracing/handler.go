package tracing

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.39.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/system"
)

const (
	attemptKey = attribute.Key("messaging.brock.attempt")
	snoozedKey = attribute.Key("messaging.brock.snoozed_count")
)

// Handler wraps h so that each attempt is a consumer span, "process <topic>", with
// the attribute messaging.brock.attempt. It is a child of the span that the message
// carries, or else starts a trace. A span in the context given to Run is only linked.
// Each turn of a cron starts a trace too, and links to the span that published the cron.
//
// h gets the span in its ctx, which keeps its values, deadline and cancellation. An error,
// a panic or what was given to [brock.Delivery.Fail] is recorded, and passed on unchanged.
// A [brock.Snooze] is no error, and sets the attribute messaging.brock.snoozed_count.
func Handler(h brock.Handler, opts Options) brock.Handler {
	if h == nil {
		return nil // Run refuses a nil handler.
	}
	tracer, propagator := opts.tracer(), opts.propagator()
	return func(ctx context.Context, d *brock.Delivery) error {
		// The span in Run's context becomes a link. As a parent, it would gather every untraced message into one endless trace.
		ctx, links := parentToLink(ctx, nil)
		ctx = propagator.Extract(ctx, propagation.MapCarrier(d.Properties))
		if isRecurring(d.Properties) {
			ctx, links = parentToLink(ctx, links)
		}
		ctx = context.WithValue(ctx, handlingKey{}, handling{propagator: propagator})
		start := append(opts.consumerSpan(ctx), trace.WithLinks(links...), trace.WithAttributes(deliveryAttributes(d)...))
		return inSpan(ctx, tracer, semconv.MessagingOperationTypeProcess, d.Topic, start, func(ctx context.Context, span trace.Span) error {
			err := h(ctx, d)
			outcome := err
			if outcome == nil {
				outcome = d.Failure()
			}
			if isSnooze(outcome) {
				span.SetAttributes(snoozedKey.Int(1))
			} else {
				recordError(span, outcome)
			}
			return err
		})
	}
}

// parentToLink takes the span out of a context, if it has one, and appends a link to it.
func parentToLink(ctx context.Context, links []trace.Link) (context.Context, []trace.Link) {
	parent := trace.LinkFromContext(ctx)
	if !parent.SpanContext.IsValid() {
		return ctx, links
	}
	return trace.ContextWithSpanContext(ctx, trace.SpanContext{}), append(links, parent)
}

// consumerSpan returns what the span of a message and the span of a batch have in common.
func (o Options) consumerSpan(ctx context.Context) []trace.SpanStartOption {
	attributes := []attribute.KeyValue{o.system(system.Of(ctx))}
	if o.Subscription != "" {
		attributes = append(attributes, semconv.MessagingDestinationSubscriptionName(o.Subscription))
	}
	return []trace.SpanStartOption{trace.WithSpanKind(trace.SpanKindConsumer), trace.WithAttributes(attributes...)}
}

func deliveryAttributes(d *brock.Delivery) []attribute.KeyValue {
	return append(idAttributes(d.ID), semconv.MessagingMessageBodySize(len(d.Payload)), attemptKey.Int(d.Attempt))
}

func isSnooze(err error) bool { return cursor.AdviceOf(err).Snooze }
