package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/brock/brock"
)

// The frame is built as a test, because the examples of flow.md need a fake clock.
func TestOnTheRealClock(*testing.T) { main() }

func TestOnAFakeClock(t *testing.T) {
	for _, example := range []func(context.Context, *brock.Log){reminder, cron, longAttempt, retriesByTime, batches, rates, pause} {
		synctest.Test(t, func(t *testing.T) {
			store := must(brock.Open(t.TempDir(), brock.Options{NoSync: true, MaintenanceInterval: brock.Unlimited}))
			defer func() { check(store.Close()) }()
			// The timeout ends the examples that call Run.
			ctx, cancel := context.WithTimeout(t.Context(), 100*time.Hour)
			defer cancel()
			example(ctx, store)
		})
	}
}

func TestTheRecipe(t *testing.T) {
	var opensAt, shippedAt time.Time
	ship := func(context.Context, []byte) error {
		shippedAt = time.Now()
		return nil
	}
	// example flow.md: time.Until(opensAt)
	// example flow.md: synctest.Test(t
	wantEqual(shippedAt.Equal(opensAt), true)
}

func reminder(ctx context.Context, store *brock.Log) {
	mail := must(store.Topic(ctx, "mail"))
	// example flow.md: mail.Unschedule
	wantEqual(cancelled, 1)
	time.Sleep(73 * time.Hour)
	wantEqual(len(stored(store, "mail")), 0)
}

func cron(ctx context.Context, store *brock.Log) {
	jobs, out := must(store.Topic(ctx, "jobs")), new(strings.Builder)
	for range 2 {
		out.Reset()
		// example flow.md: jobs.Scheduled
	}
	// The fake clock starts on Saturday, 1 January 2000.
	wantEqual(out.String(), "morning-report 2000-01-03 08:00:00 +0000 UTC <nil>\n")
}

func longAttempt(ctx context.Context, store *brock.Log) {
	check(subscribe(ctx, store, "videos", "encoder").Close())
	must(must(store.Topic(ctx, "videos")).Publish(ctx, brock.Message{}))
	parts := 0
	encodeNextPart := func(context.Context, []byte) bool {
		time.Sleep(50 * time.Second)
		parts++
		return parts < 60
	}
	// example flow.md: d.Extend()
	stats := encoder.Stats()
	wantEqual([]int64{stats.Backlog, stats.Delivered, stats.DeadLettered}, []int64{0, 1, 0})
}

func retriesByTime(ctx context.Context, store *brock.Log) {
	// example flow.md: forADay
	sub := must(store.Subscribe(ctx, brock.SubscriptionConfig{Topic: "orders", Name: "billing", Retry: forADay}))
	must(must(store.Topic(ctx, "orders")).Publish(ctx, brock.Message{}))
	start, lastTry := time.Now(), time.Now()
	check(sub.Run(ctx, func(context.Context, *brock.Delivery) error {
		lastTry = time.Now()
		return errors.New("declined")
	}))
	wantEqual(lastTry.Sub(start).Truncate(time.Hour), 24*time.Hour)
	wantEqual(sub.Stats().DeadLetters, 1)
}

func batches(ctx context.Context, store *brock.Log) {
	sub := must(store.Subscribe(ctx, brock.SubscriptionConfig{Topic: "clicks", Name: "warehouse", Mode: brock.Shared}))
	for _, payload := range []string{"1", "no", "3"} {
		must(must(store.Topic(ctx, "clicks")).Publish(ctx, brock.Message{Payload: []byte(payload)}))
	}
	var inserts []string
	insert := func(_ context.Context, rows [][]byte) error {
		inserts = append(inserts, fmt.Sprintf("%s", rows))
		return nil
	}
	// example flow.md: sub.RunBatch
	wantEqual(inserts, []string{"[1 3]"})
	wantEqual(sub.Stats().DeadLetters, 1)
}

func rates(ctx context.Context, store *brock.Log) {
	// example flow.md: KeyRate:
	for range 62 {
		must(must(store.Topic(ctx, "webhooks")).Publish(ctx, brock.Message{Key: "acme"}))
	}
	start := time.Now()
	for range 62 {
		check(sender.Ack(ctx, must(sender.Receive(ctx))))
	}
	wantEqual(time.Since(start), 2*time.Second)
}

func pause(ctx context.Context, store *brock.Log) {
	orders := must(store.ConfigureTopic(ctx, "orders", brock.TopicConfig{Retention: brock.Retention{KeepAckedFor: 24 * time.Hour}}))
	sub := subscribe(ctx, store, "orders", "billing")
	for _, key := range []string{"old", "recent"} {
		time.Sleep(2 * time.Hour)
		must(orders.Publish(ctx, brock.Message{Key: key}))
		check(sub.Ack(ctx, must(sub.Receive(ctx))))
	}
	// example flow.md: orders.Pause
	wantEqual(must(sub.Receive(ctx)).Key, "recent")
}
