package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/brock/brock"
)

// A shop is the service. Nothing in this file knows where its topics are.
type shop struct {
	orders                     brock.Publisher
	billing, receipts, refused brock.Subscriber
}

var (
	billingConfig = brock.SubscriptionConfig{
		Topic: "shop/orders", Name: "billing", Mode: brock.Shared, Workers: 4,
		Retry:      brock.Retry{MaxAttempts: 3, Backoff: 50 * time.Millisecond},
		DeadLetter: brock.DeadLetter{Topic: "refused"},
	}
	receiptsConfig = brock.SubscriptionConfig{Topic: "shop/receipts", Name: "mailer", Mode: brock.Shared}
	refusedConfig  = brock.SubscriptionConfig{Topic: "shop/refused", Name: "support", Mode: brock.Shared}
)

func charge(_ context.Context, d *brock.Delivery) error {
	if card := string(d.Payload); card == "expired" || card == "flaky" && d.Attempt == 1 {
		return errors.New("card declined")
	}
	d.Emit("receipts", brock.Message{Key: d.Key, Payload: fmt.Appendf(nil, "charged on attempt %d", d.Attempt)})
	return nil
}

// run takes three orders, and returns when each has a receipt or has been refused.
func (s shop) run(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	g, ctx := errgroup.WithContext(ctx)
	outcomes := make(chan string)
	report := func(describe func(*brock.Delivery) string) brock.Handler {
		return func(_ context.Context, d *brock.Delivery) error {
			select {
			case outcomes <- d.Key + " " + describe(d):
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
	g.Go(func() error { return s.billing.Run(ctx, charge) })
	g.Go(func() error {
		return s.receipts.Run(ctx, report(func(d *brock.Delivery) string { return string(d.Payload) }))
	})
	g.Go(func() error {
		return s.refused.Run(ctx, report(func(d *brock.Delivery) string { return "refused: " + d.Properties["brock.dlq.cause"] }))
	})
	g.Go(func() error {
		defer stop()
		for i, card := range []string{"good", "flaky", "expired"} {
			if _, err := s.orders.Publish(ctx, brock.Message{Key: fmt.Sprint("A-", i+1), Payload: []byte(card)}); err != nil {
				return err
			}
			select {
			case outcome := <-outcomes:
				fmt.Println(outcome)
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return nil
	})
	return g.Wait()
}
