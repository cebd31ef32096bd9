package main

import (
	"context"
	"os"

	"github.com/brock/brock"
	"github.com/brock/brock/admin"
	"github.com/brock/brock/remote"
)

// remoteWorker reaches the store through its socket, so the token is empty.
func remoteWorker(ctx context.Context, store *brock.Log) {
	serving, stop := context.WithCancel(ctx)
	served := make(chan error)
	go func() { served <- admin.ServeSocket(serving, store, admin.Options{}) }()
	defer func() {
		stop()
		check(<-served)
	}()
	check(os.Setenv("BROCK_URL", "unix:"+store.Dir()))
	check(os.Unsetenv("BROCK_TOKEN"))
	subscribe(ctx, store, "orders", "billing").Close()
	must(must(store.Topic(ctx, "orders")).Publish(ctx, brock.Message{Key: "A-1042", Payload: []byte("x")}))
	ctx = untilMessage(ctx, store, "invoices")
	// example remote.md: remote.Open(
	wantEqual(stored(store, "invoices")[0].Key, "A-1042")
}

func onAServer(ctx context.Context, token string, cfg brock.SubscriptionConfig) (brock.Publisher, brock.Subscriber) {
	// example scaling.md: remote.Open(
	return orders, billing
}
