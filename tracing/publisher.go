package tracing

import (
	"context"
	"fmt"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.39.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/system"
)

type publisher struct {
	to         brock.Publisher
	topic      string
	system     attribute.KeyValue
	tracer     trace.Tracer
	propagator propagation.TextMapPropagator
}

// Publisher wraps p so that each Publish is one span, "send <topic>". A message that
// already carries a trace context keeps it, and the span links to that. The others get the span's own.
// It is a producer span, unless no message gets its context, and then it is a client span.
//
// A scheduled message has no ID yet, so its span has none. A cron also gets the property
// brock.trace.recurring, which makes a [Handler] start a new trace for each turn.
//
// The caller's messages and maps are not changed. It blocks and fails as p does, and is safe for concurrent use if p is.
func Publisher(p brock.Publisher, opts Options) brock.Publisher {
	if named, ok := p.(interface{ Name() string }); ok && opts.Topic == "" {
		opts.Topic = named.Name()
	}
	backEnd := system.Log
	if broker, ok := p.(system.Publisher); ok {
		backEnd = broker.MessagingSystem()
	}
	return &publisher{to: p, topic: opts.Topic, system: opts.system(backEnd), tracer: opts.tracer(), propagator: opts.propagator()}
}

func (p *publisher) Publish(ctx context.Context, msgs ...brock.Message) (ids []brock.ID, err error) {
	if p.to == nil {
		return nil, fmt.Errorf("%w: the Publisher is nil", brock.ErrInvalid)
	} else if ctx == nil {
		return nil, fmt.Errorf("%w: the context is nil", brock.ErrInvalid)
	}
	size := semconv.MessagingBatchMessageCount(len(msgs))
	if len(msgs) == 1 {
		size = semconv.MessagingMessageBodySize(len(msgs[0].Payload))
	}
	links, traced := p.creationContexts(msgs)
	kind := trace.SpanKindProducer
	if len(links) > 0 && !slices.Contains(traced, false) {
		kind = trace.SpanKindClient
	}
	opts := []trace.SpanStartOption{trace.WithSpanKind(kind), trace.WithAttributes(p.system, size), trace.WithLinks(links...)}
	err = inSpan(ctx, p.tracer, semconv.MessagingOperationTypeSend, p.topic, opts, func(ctx context.Context, span trace.Span) (err error) {
		ids, err = p.to.Publish(ctx, p.withContexts(ctx, msgs, traced)...)
		if len(ids) == 1 {
			span.SetAttributes(idAttributes(ids[0])...)
		}
		recordError(span, err)
		return err
	})
	return ids, err
}

// creationContexts returns a link to each span that a message already names, and says which messages name one.
func (p *publisher) creationContexts(msgs []brock.Message) (links []trace.Link, traced []bool) {
	linked := map[trace.SpanID]bool{}
	traced = make([]bool, len(msgs))
	for i := range msgs {
		carried := carriedSpan(p.propagator, msgs[i].Properties)
		traced[i] = carried.IsValid()
		if traced[i] && !linked[carried.SpanID()] {
			linked[carried.SpanID()] = true
			links = append(links, trace.Link{SpanContext: carried})
		}
	}
	return links, traced
}

// withContexts returns copies of the messages, in which those that were not traced have the context of ctx.
func (p *publisher) withContexts(ctx context.Context, msgs []brock.Message, traced []bool) []brock.Message {
	s := newStamp(ctx, p.propagator)
	copies := make([]brock.Message, len(msgs))
	for i, m := range msgs {
		if traced[i] {
			copies[i] = markIfCron(m)
		} else {
			copies[i] = s.message(m)
		}
	}
	return copies
}
