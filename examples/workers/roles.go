package main

// These are the programs of the server and of a worker. Each would be a service of its own.

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/admin"
	"github.com/brock/brock/remote"
)

// quiet keeps the warnings about the kills out of the example's output.
var quiet = slog.New(slog.DiscardHandler)

// serve holds the store, and prints its address. "brock serve" does the same.
func serve(ctx context.Context, dir, address string) error {
	keepAll := brock.TopicConfig{Retention: brock.Retention{KeepAckedFor: brock.Unlimited}}
	store, err := brock.Open(dir, brock.Options{DefaultTopic: keepAll, Logger: quiet})
	if err != nil {
		return err
	}
	handler, err := admin.NewHandler(store, admin.Options{Secret: os.Getenv("BROCK_SECRET")})
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return err
	}
	fmt.Println(listener.Addr())
	return (&http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}).Serve(listener)
}

// work turns orders into invoices. Only its first two statements would differ if it held the store itself.
func work(ctx context.Context, name, url string) error {
	client, err := remote.Open(remote.Options{URL: url, Token: os.Getenv("BROCK_TOKEN"), Logger: quiet})
	if err != nil {
		return err
	}
	billing, err := client.Subscriber(ctx, brock.SubscriptionConfig{Topic: "orders", Name: "billing", Mode: brock.Shared, Start: brock.Earliest, Workers: 2})
	if err != nil {
		return err
	}
	fmt.Println("attached")
	return billing.Run(ctx, func(_ context.Context, d *brock.Delivery) error {
		time.Sleep(5 * time.Millisecond) // so that each kill finds work half done
		// The invoice is stored in the same commit as the ack, or not at all.
		d.Emit("invoices", brock.Message{Key: d.Key, Payload: []byte(name)})
		return nil
	})
}
