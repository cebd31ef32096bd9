package tracing

import (
	"context"
	"maps"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/brock/brock"
)

// Emit is [brock.Delivery.Emit] for messages that carry on the trace of ctx, as [Inject] adds it.
// It makes no span, as nothing is sent until the ack.
//
// In a [BatchHandler] they also get the rest of d's own context, such as its baggage. If ctx has no span, they get d's.
func Emit(ctx context.Context, d *brock.Delivery, topic string, msgs ...brock.Message) {
	h := handlingOf(ctx)
	if h.isBatch {
		span := trace.SpanContextFromContext(ctx)
		ctx = h.propagator.Extract(ctx, propagation.MapCarrier(d.Properties))
		if span.IsValid() {
			ctx = trace.ContextWithSpanContext(ctx, span)
		}
	}
	s := newStamp(ctx, h.propagator)
	for _, m := range msgs {
		d.Emit(topic, s.message(m))
	}
}

// Inject returns a copy of properties, which may be nil, with the trace context of
// ctx in place of any that they had. If ctx has none, the copy is unchanged. It uses the
// propagator of the [Handler] or [BatchHandler] that ctx came from, or else the default.
//
// It is for messages that no wrapper sees: those for [brock.Log.Publish], [brock.Topic.PublishAsync] or
// an Avro codec's Emit. Do not use it on a cron, as every turn would then be a child of the same span.
func Inject(ctx context.Context, properties map[string]string) map[string]string {
	return newStamp(ctx, handlingOf(ctx).propagator).properties(properties)
}

// handling is what a wrapped handler's context tells Emit and Inject.
type handling struct {
	propagator propagation.TextMapPropagator
	isBatch    bool
}

type handlingKey struct{}

func handlingOf(ctx context.Context) handling {
	if ctx != nil {
		if h, found := ctx.Value(handlingKey{}).(handling); found {
			return h
		}
	}
	return handling{propagator: Options{}.propagator()}
}

// A stamp is a trace context as properties, made once for a whole batch.
type stamp struct {
	set map[string]string
	// stale names all that the propagator may set, so that a forwarded message keeps no part of its old context.
	stale []string
}

func newStamp(ctx context.Context, propagator propagation.TextMapPropagator) stamp {
	if ctx == nil {
		return stamp{}
	}
	carrier := propagation.MapCarrier{}
	propagator.Inject(ctx, carrier)
	return stamp{carrier, propagator.Fields()}
}

func (s stamp) properties(old map[string]string) map[string]string {
	if len(s.set) == 0 {
		return maps.Clone(old)
	}
	stamped := make(map[string]string, len(old)+len(s.set))
	maps.Copy(stamped, old)
	for _, name := range s.stale {
		delete(stamped, name)
	}
	delete(stamped, recurringProperty)
	maps.Copy(stamped, s.set)
	return stamped
}

func (s stamp) message(m brock.Message) brock.Message {
	if len(s.set) == 0 {
		return m
	}
	m.Properties = s.properties(m.Properties)
	return markIfCron(m)
}
