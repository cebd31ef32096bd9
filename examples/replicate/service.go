package main

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/brock/brock"
	"github.com/brock/brock/replica"
)

// serve takes orders and ships them until it is killed. It prints each only once the replica has it.
func serve(ctx context.Context, dataDir, replicaDir string) (err error) {
	target := replica.Dir(replicaDir)
	if _, err := replica.Restore(ctx, target, dataDir, replica.RestoreOptions{IfMissing: true}); err != nil {
		return err
	}
	store, err := brock.Open(dataDir, brock.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	// This comes before any work, because it fails if another machine has taken over.
	replicator, err := replica.New(ctx, store, replica.Config{To: target})
	if err != nil {
		return err
	}

	shipping, err := store.Subscribe(ctx, brock.SubscriptionConfig{Topic: "orders", Name: "shipping"})
	if err != nil {
		return err
	}
	orders, err := store.Topic(ctx, "orders")
	if err != nil {
		return err
	}
	fmt.Println("holds", orders.Stats().Heads[0])

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return replicator.Run(ctx) })
	group.Go(func() error { return takeOrders(ctx, orders, replicator) })
	group.Go(func() error { return shipOrders(ctx, shipping, replicator) })
	return group.Wait()
}

func takeOrders(ctx context.Context, orders *brock.Topic, replicator *replica.Replicator) error {
	for {
		ids, err := orders.Publish(ctx, brock.Message{Payload: []byte(`{"cents":1250}`)})
		if err != nil {
			return err
		}
		if err := replicator.Sync(ctx); err != nil {
			return err
		}
		fmt.Println("taken", ids[0].Seq)
	}
}

func shipOrders(ctx context.Context, shipping *brock.Subscription, replicator *replica.Replicator) error {
	for {
		d, err := shipping.Receive(ctx)
		if err != nil {
			return err
		}
		if err := shipping.Ack(ctx, d); err != nil {
			return err
		}
		if err := replicator.Sync(ctx); err != nil {
			return err
		}
		fmt.Println("shipped", d.ID.Seq)
	}
}
