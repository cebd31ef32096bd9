package tracing_test

import (
	"context"
	"fmt"
	"os"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/brock/brock"
	"github.com/brock/brock/tracing"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func Example() {
	dir := must(os.MkdirTemp("", "brock"))
	defer func() { _ = os.RemoveAll(dir) }()
	log := must(brock.Open(dir, brock.Options{}))
	defer func() { _ = log.Close() }()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	sub := must(log.Subscribe(ctx, brock.SubscriptionConfig{Topic: "orders", Name: "billing"}))

	provider := sdktrace.NewTracerProvider() // give it your exporter
	opts := tracing.Options{TracerProvider: provider, Subscription: "billing"}

	request, span := provider.Tracer("shop").Start(ctx, "checkout")
	orders := tracing.Publisher(must(log.Topic(ctx, "orders")), opts)
	must(orders.Publish(request, brock.Message{Key: "A-1042", Payload: []byte("2 hats")}))
	span.End()

	err := sub.Run(ctx, tracing.Handler(func(ctx context.Context, d *brock.Delivery) error {
		fmt.Println("in the checkout's trace:", trace.SpanContextFromContext(ctx).TraceID() == span.SpanContext().TraceID())
		tracing.Emit(ctx, d, "invoices", brock.Message{Key: d.Key, Payload: []byte("40 EUR")})
		stop()
		return nil
	}, opts))
	if err != nil {
		panic(err)
	}
	// Output: in the checkout's trace: true
}
