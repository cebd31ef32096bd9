package brock_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/testkit"
)

// openTemp opens a store that the returned function closes and removes.
func openTemp() (*brock.Log, func()) {
	dir := testkit.Must(os.MkdirTemp("", "brock-example-"))
	log := testkit.Must(brock.Open(dir, brock.Options{}))
	return log, func() {
		if err := errors.Join(log.Close(), os.RemoveAll(dir)); err != nil {
			panic(err)
		}
	}
}

// The examples use must, which panics on an error, to stay short.
func Example() {
	log, done := openTemp()
	defer done()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	billing := testkit.Must(log.Subscribe(ctx, brock.SubscriptionConfig{Topic: "orders", Name: "billing"}))
	orders := testkit.Must(log.Topic(ctx, "orders"))
	testkit.Must(orders.Publish(ctx, brock.Message{Key: "A-1042", Payload: []byte("two teas")}))

	err := billing.Run(ctx, func(_ context.Context, d *brock.Delivery) error {
		fmt.Printf("%s %d: %s\n", d.Topic, d.ID.Seq, d.Payload)
		stop()
		return nil
	})
	fmt.Println(err, billing.Stats().Backlog)
	// Output:
	// public/default/orders 1: two teas
	// <nil> 0
}

func ExampleSubscription_ReceiveBatch() {
	log, done := openTemp()
	defer done()
	ctx := context.Background()

	sub := testkit.Must(log.Subscribe(ctx, brock.SubscriptionConfig{Topic: "clicks", Name: "warehouse"}))
	testkit.Must(testkit.Must(log.Topic(ctx, "clicks")).Publish(ctx, brock.Message{Key: "home"}, brock.Message{Key: "cart"}))

	batch := testkit.Must(sub.ReceiveBatch(ctx, 500))
	fmt.Println(len(batch), "clicks in one insert")
	fmt.Println(sub.Ack(ctx, batch...))
	// Output:
	// 2 clicks in one insert
	// <nil>
}

func ExampleSubscription_RunBatch() {
	log, done := openTemp()
	defer done()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	sub := testkit.Must(log.Subscribe(ctx, brock.SubscriptionConfig{Topic: "clicks", Name: "warehouse", Mode: brock.Shared}))
	testkit.Must(testkit.Must(log.Topic(ctx, "clicks")).Publish(ctx, brock.Message{Key: "home"}, brock.Message{}, brock.Message{Key: "cart"}))

	err := sub.RunBatch(ctx, brock.Batch{Size: 3, Wait: time.Minute}, func(_ context.Context, ds []*brock.Delivery) error {
		var pages []string
		for _, d := range ds {
			if d.Key == "" {
				d.Fail(brock.Permanent(errors.New("the click names no page")))
				continue
			}
			pages = append(pages, d.Key)
		}
		fmt.Println("inserting", pages)
		stop()
		return nil
	})
	fmt.Println(err, sub.Stats().Backlog, sub.Stats().DeadLettered)
	// Output:
	// inserting [home cart]
	// <nil> 0 1
}

func ExampleSchedule() {
	log, done := openTemp()
	defer done()
	ctx := context.Background()

	mail := testkit.Must(log.Topic(ctx, "mail"))
	newYear := time.Date(2200, time.January, 1, 0, 0, 0, 0, time.UTC)
	testkit.Must(mail.Publish(ctx,
		brock.Message{Payload: []byte("news"), Schedule: &brock.Schedule{Name: "digest", Cron: "0 9 * * *", At: newYear}},
		brock.Message{Payload: []byte("cheers"), Schedule: &brock.Schedule{Name: "greeting", At: newYear}},
	))

	for m, err := range mail.Scheduled(ctx) {
		fmt.Println(m.Schedule.Name, m.Next.UTC().Format(time.DateTime), err)
	}
	fmt.Println(mail.Unschedule(ctx, "greeting"))
	// Output:
	// greeting 2200-01-01 00:00:00 <nil>
	// digest 2200-01-01 09:00:00 <nil>
	// 1 <nil>
}

func ExampleTopic_Read() {
	log, done := openTemp()
	defer done()
	ctx := context.Background()

	audit := testkit.Must(log.Topic(ctx, "audit"))
	testkit.Must(audit.Publish(ctx, brock.Message{Key: "login"}, brock.Message{Key: "export"}, brock.Message{Key: "logout"}))

	for r, err := range audit.Read(ctx, brock.ReadOptions{From: brock.Position{Seq: 2}}) {
		fmt.Println(r.ID.Seq, r.Key, err)
	}
	// Output:
	// 2 export <nil>
	// 3 logout <nil>
}

func ExampleTopic_Redrive() {
	log, done := openTemp()
	defer done()
	ctx := context.Background()

	sub := testkit.Must(log.Subscribe(ctx, brock.SubscriptionConfig{Topic: "orders", Name: "billing"}))
	orders := testkit.Must(log.Topic(ctx, "orders"))
	testkit.Must(orders.Publish(ctx, brock.Message{Key: "A-7", Payload: []byte("{}")}))
	if err := sub.Nack(ctx, testkit.Must(sub.Receive(ctx)), brock.Permanent(errors.New("no card on file"))); err != nil {
		panic(err)
	}

	for letter, err := range orders.DeadLetters(ctx, "billing") {
		fmt.Println(letter.Key, "in", letter.Topic+":", letter.Cause, err)
		testkit.Must(orders.Redrive(ctx, "billing", letter.ID))
	}
	d := testkit.Must(sub.Receive(ctx))
	fmt.Println(d.Key, "is back for attempt", d.Attempt)
	// Output:
	// A-7 in public/default/orders-billing-DLQ: no card on file <nil>
	// A-7 is back for attempt 1
}

func ExampleRetry_Next() {
	busy := errors.New("busy")
	for attempt := 1; attempt <= 4; attempt++ {
		fmt.Println(brock.Retry{}.Next(attempt, busy))
	}
	fmt.Println(brock.Retry{}.Next(1, brock.RetryAfter(busy, time.Hour)))
	// Output:
	// 500ms true
	// 1s true
	// 2s true
	// 0s false
	// 1h0m0s true
}

func ExampleTable() {
	log, done := openTemp()
	defer done()
	ctx := context.Background()

	prices := testkit.Must(log.ConfigureTopic(ctx, "prices", brock.TopicConfig{Compaction: brock.Compaction{Enabled: true}}))
	testkit.Must(prices.Publish(ctx,
		brock.Message{Key: "tea", Payload: []byte("3.20"), EventTime: time.Unix(200, 0)},
		brock.Message{Key: "tea", Payload: []byte("2.90"), EventTime: time.Unix(100, 0)}, // late, so it loses
	))

	tea, ok := testkit.Must(prices.Table(ctx)).Get("tea")
	fmt.Printf("%s %v\n", tea.Payload, ok)
	// Output: 3.20 true
}

// A handler is a plain function, so a test can call it with a Delivery of its own.
func ExampleDelivery_Emit() {
	var invoice brock.Handler = func(_ context.Context, d *brock.Delivery) error {
		d.Emit("invoices", brock.Message{Key: d.Key, Payload: []byte("invoice for " + d.Key)})
		return nil
	}

	d := &brock.Delivery{Record: brock.Record{Message: brock.Message{Key: "A-1042"}}, Attempt: 1}
	err := invoice(context.Background(), d)
	fmt.Printf("%s: %s %v\n", d.Emitted()[0].Topic, d.Emitted()[0].Payload, err)
	// Output: invoices: invoice for A-1042 <nil>
}
