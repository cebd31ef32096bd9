package main

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/brock/brock"
)

func compaction(ctx context.Context, store *brock.Log) {
	// example compaction.md: pages.Table(ctx)
	wantEqual(found, true)
	wantEqual(string(home.Payload), "new")
}

func delivery(ctx context.Context, store *brock.Log) {
	check(must(store.Subscribe(ctx, brock.SubscriptionConfig{Topic: "orders", Name: "billing", Mode: brock.KeyShared})).Close())
	orders := must(store.Topic(ctx, "orders"))
	must(orders.Publish(ctx, brock.Message{Key: "A-1", Payload: []byte("tea")}, brock.Message{Key: "A-1", Payload: []byte("{}")}))
	running, stop := context.WithCancel(ctx)
	charge := func(context.Context, []byte) error {
		stop()
		return nil
	}
	func(ctx context.Context) {
		// example delivery.md: billing.Run(ctx
	}(running)
	var causes []string
	for letter, err := range orders.DeadLetters(ctx, "billing") {
		causes = append(causes, must(letter, err).Cause)
	}
	wantEqual(causes, []string{"the order is not JSON"})
}

func durability(ctx context.Context, store *brock.Log) {
	orders, payload := must(store.Topic(ctx, "orders")), []byte("{}")
	// On a slow machine the first call may time out, which is what the example is about.
	check := func(err error) {
		if !errors.Is(err, context.DeadlineExceeded) {
			check(err)
		}
	}
	// example durability.md: DedupKey
	must(orders.Publish(ctx, order))
	wantEqual(len(stored(store, "orders")), 1)
}

func retention(ctx context.Context, store *brock.Log) {
	// example retention.md: KeepAckedFor
	must(orders.Publish(ctx, brock.Message{Payload: []byte("{}")}))
	// example retention.md: fillTheDisk
	must(store.ConfigureTopic(ctx, "orders", brock.TopicConfig{Retention: fillTheDisk}))
	must(store.ConfigureTopic(ctx, "orders", brock.TopicConfig{Retention: refusePublishes}))
}

func acrossTopics(ctx context.Context, store *brock.Log) {
	order := []byte("{}")
	// example delivery.md: store.Publish(ctx
	wantEqual(ids, []brock.ID{{Seq: 1}, {Seq: 1}})
	wantEqual(len(stored(store, "orders"))+len(stored(store, "audit")), 2)
}

func withoutWaiting(ctx context.Context, store *brock.Log) {
	clicks := must(store.Topic(ctx, "clicks"))
	first, second := brock.Message{Key: "home", DedupKey: "1"}, brock.Message{Key: "home", DedupKey: "1"}
	// example delivery.md: PublishAsync
	wantEqual(earlier, brock.PublishResult{IDs: []brock.ID{{Seq: 1}}, Duplicates: []bool{false}})
	wantEqual(later, brock.PublishResult{IDs: []brock.ID{{Seq: 1}}, Duplicates: []bool{true}})
}

func updatedTopic(ctx context.Context, store *brock.Log) {
	must(store.ConfigureTopic(ctx, "orders", brock.TopicConfig{DedupWindow: time.Hour}))
	// example retention.md: store.UpdateTopic
	config := orders.Config()
	wantEqual(config.DedupWindow, time.Hour)
	wantEqual(config.Retention.MaxBacklog, 1_000_000)
}
