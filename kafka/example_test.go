package kafka_test

import (
	"context"
	"fmt"
	"os"
	"os/signal"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/brock/brock"
	"github.com/brock/brock/kafka"
)

func Example() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	client, err := kafka.Open(kafka.Options{
		Brokers: []string{"kafka.example.com:9093"}, Partitions: 12, Replicas: 3,
		ClientOptions: []kgo.Opt{kgo.DialTLS()},
	})
	if err != nil {
		panic(err)
	}
	defer func() { _ = client.Close() }()

	billing, err := client.Subscriber(ctx, brock.SubscriptionConfig{Topic: "orders", Name: "billing", Mode: brock.KeyShared, Workers: 8})
	if err != nil {
		panic(err)
	}
	orders, err := client.Publisher(ctx, "orders")
	if err != nil {
		panic(err)
	}
	if _, err := orders.Publish(ctx, brock.Message{Key: "A-1042", Payload: []byte(`{"cents":1250}`)}); err != nil {
		panic(err)
	}
	err = billing.Run(ctx, func(_ context.Context, d *brock.Delivery) error {
		fmt.Printf("billing order %s\n", d.Key)
		d.Emit("invoices", d.Message)
		return nil
	})
	if err != nil {
		panic(err)
	}
}
