package trigger_test

import (
	"context"
	"fmt"
	"os"

	"github.com/brock/brock"
	"github.com/brock/brock/trigger"
)

func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	dir := must(os.MkdirTemp("", "brock"))
	defer func() { _ = os.RemoveAll(dir) }()
	log := must(brock.Open(dir, brock.Options{}))
	defer func() { _ = log.Close() }()

	processOrder := func(_ context.Context, r trigger.Request) (trigger.Response, error) {
		fmt.Printf("processing order: %s\n", r.Payload)
		stop() // a service would stop on SIGTERM; Run then drains
		return trigger.Response{}, nil
	}
	triggers := must(trigger.Open(ctx, log, trigger.Options{Functions: map[string]trigger.Func{"process-order": processOrder}}))

	// Creating it again on the next start does nothing. Function could also be a URL.
	err := triggers.Create(ctx, trigger.Trigger{
		Name: "order-consumer", Topic: "orders", Function: "process-order", MaxRetries: 3, ErrorTopic: "orders-errors",
	})
	if err != nil {
		panic(err)
	}
	orders := must(log.Topic(ctx, "orders"))
	must(orders.Publish(ctx, brock.Message{Payload: []byte(`{"orderId":"A-1042"}`), ContentType: "application/json"}))

	if err := triggers.Run(ctx); err != nil {
		panic(err)
	}
	fmt.Println("delivered:", triggers.List()[0].Delivered)
	// Output:
	// processing order: {"orderId":"A-1042"}
	// delivered: 1
}
