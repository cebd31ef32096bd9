package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/big"
	"net/netip"
	"strings"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/avro"
)

func typedMessages(ctx context.Context, store *brock.Log) {
	topic, sub := must(store.Topic(ctx, "orders")), subscribe(ctx, store, "orders", "billing")
	ctx = untilMessage(ctx, store, "billed")
	// example schemas.md: avro.NewCodec[Order]
	billed := must(codec.Decode(stored(store, "billed")[0].Message))
	wantEqual(billed.Item+" "+billed.Total.FloatString(2), "two teas 6.40")
}

const orderV1 = `
// example schemas.md: "name": "product"
`

const orderV2 = `
// example schemas.md: "aliases": ["product"]
`

const refusal = `
// example schemas.md: must read it
`

func renaming(ctx context.Context, store *brock.Log) {
	strict := must(store.Topic(ctx, "orders"))
	old := must(avro.ParseSchema(orderV1))
	must(strict.Publish(ctx, brock.Message{Schema: orderV1, Payload: must(old.FromJSON([]byte(`{"product":"tea"}`)))}))
	_, refused := strict.RegisterSchema(ctx, orderV2)
	wantEqual(errors.Is(refused, brock.ErrSchema), true)
	wantText(refused.Error(), strings.Join(strings.Fields(refusal), " "))

	// example schemas.md: RegisterSchema(ctx, orderV2)
	wantEqual(version, 2)
	type Order struct {
		_    struct{} `avro:"shop.Order"`
		Item string   `avro:"item,alias=product"`
	}
	codec := must(avro.NewCodec[Order]())
	wantEqual(must(orders.RegisterSchema(ctx, codec.Schema())), 2)
	wantEqual(must(codec.Decode(stored(store, "orders")[0].Message)).Item, "tea")
}

const visitSchema = `
// example schemas.md: "name": "Visit"
`

func marshalers(ctx context.Context, store *brock.Log) {
	// example schemas.md: avro.NewCodec[Visit]
	wantEqual(codec.Schema(), strings.Join(strings.Fields(visitSchema), ""))
	visit := Visit{From: netip.MustParseAddr("192.0.2.7"), Level: slog.LevelWarn, Int: *big.NewInt(42)}
	must(codec.Publisher(must(store.Topic(ctx, "visits"))).Publish(ctx, avro.Message[Visit]{Value: &visit}))
	got := must(codec.Decode(stored(store, "visits")[0].Message))
	wantEqual(fmt.Sprint(got.From, got.Level, &got.Int), "192.0.2.7 WARN 42")
}

func severalFiles(ctx context.Context, store *brock.Log) {
	const (
		address  = `{"type":"record","name":"shop.Address","fields":[{"name":"town","type":"string"}]}`
		customer = `{"type":"record","name":"shop.Customer","fields":[{"name":"home","type":"Address"}]}`
	)
	topic := must(store.Topic(ctx, "customers"))
	// example avro-files.md: avro.CombineSchemas
	wantEqual(version, 1)
	registered := must(avro.ParseSchema(must(topic.Schemas(ctx))[0]))
	wantEqual(string(must(registered.FromJSON([]byte(`{"home":{"town":"Bree"}}`)))), "\x08Bree")
}

func typedFlow(ctx context.Context, store *brock.Log) {
	type Order struct{ Item string }
	codec, order, tomorrow := must(avro.NewCodec[Order]()), Order{"tea"}, time.Now().Add(24*time.Hour)
	orders, sub := must(store.Topic(ctx, "orders")), subscribe(ctx, store, "orders", "warehouse")
	var listed []string
	show := func(_ time.Time, o *Order, err error) { listed = append(listed, must(o, err).Item) }
	// example schemas.md: orders.Scheduled
	wantEqual(listed, []string{"tea"})

	ctx, stop := context.WithCancel(ctx)
	var inserted []*Order
	insert := func(_ context.Context, orders []*Order) error {
		inserted = orders
		stop()
		return nil
	}
	// example schemas.md: codec.BatchHandler
	wantEqual(inserted, []*Order{&order, &order})
}
