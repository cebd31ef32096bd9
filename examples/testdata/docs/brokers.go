package main

// These examples need a broker, so they are only compiled. The tests in internal/e2e make such calls on both brokers.

import (
	"context"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/avro"
	"github.com/brock/brock/jetstream"
	"github.com/brock/brock/kafka"
	"github.com/brock/brock/streamx"
)

func onKafka(ctx context.Context, cfg brock.SubscriptionConfig) (brock.Publisher, brock.Subscriber) {
	// example scaling.md: kafka.Open(
	return orders, billing
}

func onJetStream(servers []string) *jetstream.Client {
	// example jetstream.md: jetstream.Open(
	return client
}

func meshOnBroker[Page any](ctx context.Context, client *kafka.Client, codec *avro.Codec[Page]) (brock.Subscriber, *streamx.Store[Page]) {
	// example scaling.md: streamx.SetupBroker
	return sub, pages
}
