package main

import (
	"context"
	"io"
	"net"
	"os"

	"github.com/brock/brock"
	"github.com/brock/brock/admin"
	"github.com/brock/brock/pulsar"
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

// pulsarServer serves until it has answered a client.
func pulsarServer(ctx context.Context, store *brock.Log) {
	const connect = "\x00\x00\x00\x08\x00\x00\x00\x04\x08\x02\x12\x00"
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	ctx, stop := context.WithCancel(ctx)
	go func() {
		defer stop()
		client := must(net.Dial("tcp", listener.Addr().String()))
		defer client.Close()
		must(io.WriteString(client, connect))
		must(client.Read(make([]byte, 1)))
	}()
	// example pulsar.md: pulsar.Serve(
}
