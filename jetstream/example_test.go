package jetstream_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"

	"github.com/nats-io/nats.go"

	"github.com/brock/brock"
	"github.com/brock/brock/jetstream"
)

func Example() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	client, err := jetstream.Open(jetstream.Options{
		Servers:       []string{"tls://nats-1.example.com:4222", "tls://nats-2.example.com:4222"},
		ClientOptions: []nats.Option{nats.UserCredentials("billing.creds")},
	})
	check(err)
	defer func() { check(client.Close()) }()

	billing, err := client.Subscriber(ctx, brock.SubscriptionConfig{Topic: "orders", Name: "billing", Mode: brock.Shared, Workers: 4})
	check(err)
	orders, err := client.Publisher(ctx, "orders")
	check(err)
	_, err = orders.Publish(ctx, brock.Message{Key: "A-1042", Payload: []byte(`{"cents":1250}`)})
	check(err)

	check(billing.Run(ctx, func(_ context.Context, d *brock.Delivery) error {
		fmt.Printf("charging %s: %s\n", d.Key, d.Payload)
		return nil
	}))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
