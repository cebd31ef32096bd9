// Package tracing carries an OpenTelemetry trace from a publisher to its
// handlers, and on through what they emit. Wrap the two ends with [Publisher]
// and [Handler] or [BatchHandler]; what is not wrapped is not traced.
//
// The context travels in a message's properties, by default as W3C traceparent and
// tracestate, so it survives restarts, retries and redrives. It counts towards
// [brock.Options.MaxMessageBytes]. Spans have OpenTelemetry's messaging attributes,
// and never a message's key, payload or properties.
package tracing

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.39.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/system"
)

// Options configures a wrapper. Every field is optional.
type Options struct {
	// TracerProvider makes the spans. The default is the global one.
	TracerProvider trace.TracerProvider
	// Propagator writes and reads the properties. The default is [propagation.TraceContext],
	// and not the global one, which does nothing until it is set.
	Propagator propagation.TextMapPropagator

	// Topic names a [Publisher]'s topic in its spans. The default is what the
	// publisher's Name method returns, if it has one, as a [brock.Topic] does.
	Topic string
	// Subscription names a [Handler]'s subscription in its spans.
	Subscription string
	// System is the spans' messaging.system. The default is "brock" for a Log, "kafka" for Kafka and "nats"
	// for JetStream. Set it for another back end, or for a publisher that is inside a wrapper of your own.
	System string
}

func (o Options) tracer() trace.Tracer {
	provider := o.TracerProvider
	if provider == nil {
		provider = otel.GetTracerProvider()
	}
	return provider.Tracer("github.com/brock/brock/tracing", trace.WithSchemaURL(semconv.SchemaURL))
}

// system returns the attribute for the back end that was found, unless another has been named.
func (o Options) system(found system.Name) attribute.KeyValue {
	return semconv.MessagingSystemKey.String(cmp.Or(o.System, string(found)))
}

func (o Options) propagator() propagation.TextMapPropagator {
	if o.Propagator == nil {
		return propagation.TraceContext{}
	}
	return o.Propagator
}

// inSpan runs work in a new span, and ends the span even if work panics. It records a panic,
// and leaves errors to work, which knows what they mean. The operation is a messaging.operation.type.
func inSpan(ctx context.Context, tracer trace.Tracer, operation attribute.KeyValue, topic string, opts []trace.SpanStartOption, work func(context.Context, trace.Span) error) error {
	name := operation.Value.AsString()
	attributes := []attribute.KeyValue{operation, semconv.MessagingOperationName(name)}
	if topic != "" {
		name += " " + topic
		attributes = append(attributes, semconv.MessagingDestinationName(topic))
	}
	ctx, span := tracer.Start(ctx, name, append(opts, trace.WithAttributes(attributes...))...)
	defer span.End() // deferred directly, so that the SDK can record a panic's value

	returned := false
	defer func() {
		if !returned {
			span.SetAttributes(semconv.ErrorTypeKey.String("panic"))
			span.SetStatus(codes.Error, "panic")
		}
	}()
	err := work(ctx, span)
	returned = true
	return err
}

// recordError does nothing if err is nil. The attributes are for the error's event.
func recordError(span trace.Span, err error, attributes ...attribute.KeyValue) {
	if err == nil {
		return
	}
	span.SetAttributes(errorType(err))
	if !utf8.ValidString(err.Error()) { // it may quote a payload, and OTLP carries only UTF-8
		err = errors.New(strings.ToValidUTF8(err.Error(), "\ufffd"))
	}
	span.RecordError(err, trace.WithAttributes(attributes...))
	span.SetStatus(codes.Error, err.Error())
}

// errorType names brock's errors by their kind, as they all have one Go type.
func errorType(err error) attribute.KeyValue {
	for _, kind := range []error{
		brock.ErrClosed, brock.ErrNotFound, brock.ErrInvalid, brock.ErrTooLarge, brock.ErrBusy, brock.ErrBacklogFull,
		brock.ErrDiskFull, brock.ErrSchema, brock.ErrCorrupt, context.Canceled, context.DeadlineExceeded,
	} {
		if errors.Is(err, kind) {
			return semconv.ErrorTypeKey.String(kind.Error())
		}
	}
	return semconv.ErrorType(err)
}

func idAttributes(id brock.ID) []attribute.KeyValue {
	if id.Seq == 0 {
		return nil // A scheduled message has no ID until it enters the log.
	}
	partition := strconv.Itoa(id.Partition)
	return []attribute.KeyValue{
		semconv.MessagingDestinationPartitionID(partition),
		semconv.MessagingMessageID(partition + ":" + strconv.FormatUint(id.Seq, 10)),
	}
}
