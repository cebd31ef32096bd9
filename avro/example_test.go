package avro_test

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"os"

	"github.com/brock/brock"
	"github.com/brock/brock/avro"
)

// The examples use valueOf, which panics on an error, to stay short.
func Example() {
	type Order struct {
		Item  string  `avro:"item"`
		Total big.Rat `avro:"total,precision=9,scale=2"`
	}
	dir := valueOf(os.MkdirTemp("", "brock-example-"))
	log := valueOf(brock.Open(dir, brock.Options{}))
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	codec := valueOf(avro.NewCodec[Order]())
	billing := valueOf(log.Subscribe(ctx, brock.SubscriptionConfig{Topic: "orders", Name: "billing"}))
	orders := codec.Publisher(valueOf(log.Topic(ctx, "orders")))
	valueOf(orders.Publish(ctx, avro.Message[Order]{Key: "A-1042", Value: &Order{"two teas", *big.NewRat(640, 100)}}))

	err := billing.Run(ctx, codec.Handler(func(_ context.Context, d *brock.Delivery, order *Order) error {
		fmt.Println(d.Key, order.Item, order.Total.FloatString(2))
		stop()
		return nil
	}))
	fmt.Println(errors.Join(err, log.Close(), os.RemoveAll(dir)))
	// Output:
	// A-1042 two teas 6.40
	// <nil>
}

func ExampleNewCodec() {
	type Page struct {
		Path  string  `avro:"path,alias=url"`
		Title *string `avro:"title"`
	}
	fmt.Println(valueOf(avro.NewCodec[Page]()).Schema())
	// Output:
	// {"type":"record","name":"Page","fields":[{"name":"path","aliases":["url"],"type":"string"},{"name":"title","type":["null","string"],"default":null}]}
}

func ExampleParseCodec() {
	type Reading struct {
		Value struct {
			Double *float64
			String *string
		}
	}
	codec := valueOf(avro.ParseCodec[Reading](`{"type":"record","name":"Reading","fields":[{"name":"value","type":["double","string"]}]}`))

	var sent Reading
	sent.Value.String = new("offline")
	got := valueOf(codec.Decode(valueOf(codec.Encode(avro.Message[Reading]{Value: &sent}))))
	fmt.Println(got.Value.Double, *got.Value.String)
	// Output: <nil> offline
}
