package admin_test

import (
	"errors"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/api"
	"github.com/brock/brock/trigger"
)

const billingLabels = `{subscription="billing",topic="public/default/orders"} `

func (s *service) billing() api.Subscription { return must(s.Topic(s.ctx, "orders")).Subscriptions[0] }

func TestANewSubscriptionKeepsTheBacklogUnlessToldOtherwise(t *testing.T) {
	t.Parallel()
	s := startService(t, false)
	s.publish("orders", make([]brock.Message, 3)...)
	for name, backlog := range map[string]int64{"": 3, api.StartEarliest: 3, api.StartLatest: 0} {
		created := must(s.CreateSubscription(s.ctx, "orders", "s"+name, api.NewSubscription{Start: name}))
		want(t, "answer", created, api.CreatedSubscription{Topic: "public/default/orders", Subscription: "s" + name, Created: true, Backlog: backlog})
	}
	want(t, "state", s.billing().State, "detached")

	wantError(t, errorOf(s.CreateSubscription(s.ctx, "new", "s", api.NewSubscription{Start: "oldest"})), brock.ErrInvalid, `use "earliest" or "latest"`)
	wantError(t, errorOf(s.CreateSubscription(s.ctx, "new", "a b", api.NewSubscription{})), brock.ErrInvalid, "a b")
	wantError(t, errorOf(s.Topic(s.ctx, "new")), brock.ErrNotFound, "")

	must(s.log.Subscribe(s.ctx, brock.SubscriptionConfig{Topic: "orders", Name: "brief", NonDurable: true}))
	wantError(t, errorOf(s.CreateSubscription(s.ctx, "orders", "brief", api.NewSubscription{})), brock.ErrBusy, "not durable")
}

func TestASubscriptionsConfigIsShownAndNeverReplaced(t *testing.T) {
	t.Parallel()
	s := startService(t, false)
	sub := must(s.log.Subscribe(s.ctx, brock.SubscriptionConfig{
		Topic: "orders", Name: "billing", Mode: brock.KeyShared, MaxAttemptTime: time.Hour,
		Rate: brock.Rate{N: 5, Per: time.Second}, KeyRate: brock.Rate{N: 1, Per: time.Minute},
		Retry: brock.Retry{Jitter: 0.5, MaxElapsed: 2 * time.Hour},
	}))
	before := sub.Stats().Config
	must(0, sub.Close())
	s.publish("orders", brock.Message{})

	again := must(s.CreateSubscription(s.ctx, "orders", "billing", api.NewSubscription{Start: api.StartLatest}))
	want(t, "created and backlog", []any{again.Created, again.Backlog}, []any{false, int64(1)})
	must(0, s.Pause(s.ctx, "orders", "billing"))
	must(s.Seek(s.ctx, "orders", "billing", api.Position{}))
	must(0, s.Resume(s.ctx, "orders", "billing"))
	want(t, "config", must(s.log.Topic(s.ctx, "orders")).Stats().Subscriptions[0].Config, before)

	for _, shown := range []string{
		`"maxAttemptTime":"1h0m0s"`, `"rate":{"n":5,"per":"1s"}`, `"keyRate":{"n":1,"per":"1m0s"}`, `"jitter":0.5`, `"maxElapsed":"2h0m0s"`,
	} {
		wantAnswer(t, s.handler, signed(http.MethodGet, "/api/stats", ""), http.StatusOK, shown)
	}
}

func TestAPausedSubscriptionSaysSoAndCanBeMoved(t *testing.T) {
	t.Parallel()
	s := startService(t, false)
	sub := s.fail()
	s.publish("orders", brock.Message{Key: "a"}, brock.Message{Key: "b"}, brock.Message{Key: "c"})
	held := must(sub.Receive(s.ctx))
	must(0, s.Pause(s.ctx, "orders", "billing"))
	must(s.UpdateTopic(s.ctx, "orders", map[string]any{"stalledAfter": "1ns"}))
	want(t, "state", []any{s.billing().State, s.billing().Paused}, []any{"paused", true})
	wantMetrics(t, s, "brock_paused"+billingLabels+"1\n")

	wantError(t, errorOf(s.Seek(s.ctx, "orders", "billing", api.Position{Seq: 3})), brock.ErrBusy, "in flight")
	must(0, sub.Ack(s.ctx, held))
	must(s.Seek(s.ctx, "orders", "billing", api.Position{Seq: 3}))
	must(0, s.Resume(s.ctx, "orders", "billing"))
	want(t, "next", must(sub.Receive(s.ctx)).Key, "c")
	wantError(t, s.Pause(s.ctx, "orders", "nobody"), brock.ErrNotFound, "nobody")
}

func TestASnoozeIsNoFailure(t *testing.T) {
	t.Parallel()
	s := startService(t, false)
	sub := s.fail()
	s.publish("orders", brock.Message{})
	must(0, sub.Nack(s.ctx, must(sub.Receive(s.ctx)), brock.Snooze(time.Hour)))
	want(t, "state", []any{s.billing().State, s.billing().Snoozed}, []any{"snoozed", int64(1)})
	wantMetrics(t, s, "brock_snoozed_messages"+billingLabels+"1\n")
}

func TestAThrottledSubscriptionNamesItsRate(t *testing.T) {
	t.Parallel()
	s := startService(t, false)
	sub := must(s.log.Subscribe(s.ctx, brock.SubscriptionConfig{Topic: "orders", Name: "billing", Rate: brock.Rate{N: 1, Per: time.Hour}}))
	s.publish("orders", make([]brock.Message, 2)...)
	must(0, sub.Ack(s.ctx, must(sub.ReceiveBatch(s.ctx, 2))...))
	shown := s.billing()
	want(t, "state", []any{shown.State, shown.Throttled, shown.Why}, []any{"throttled", true, "Messages wait for its rate of 1 per 1h0m0s."})
	wantMetrics(t, s, "brock_throttled"+billingLabels+"1\n")
}

func TestAPausedTriggerSaysSo(t *testing.T) {
	t.Parallel()
	s := startService(t, false)
	must(0, s.CreateTrigger(s.ctx, trigger.Trigger{Name: "ship", Topic: "orders", Function: "http://fn.invalid/"}))
	want(t, "paused at first", must(s.Triggers(s.ctx))[0].Paused, false)
	must(0, s.Pause(s.ctx, "orders", "ship"))
	want(t, "paused", must(s.Triggers(s.ctx))[0].Paused, true)
	wantMetrics(t, s, `brock_trigger_paused{mqtype="statestore",namespace="default",trigger="ship"} 1`)
}

func TestSeekAnswersWithTheMessageThatComesNext(t *testing.T) {
	t.Parallel()
	for _, readCompacted := range []bool{false, true} {
		s := startService(t, false)
		cfg := brock.TopicConfig{Compaction: brock.Compaction{Enabled: true}, Retention: brock.Retention{KeepAckedFor: time.Hour}}
		topic := must(s.log.ConfigureTopic(s.ctx, "orders", cfg))
		sub := must(s.log.Subscribe(s.ctx, brock.SubscriptionConfig{Topic: "orders", Name: "billing", ReadCompacted: readCompacted}))
		for _, key := range []string{"a", "b", "b", "a", "c"} {
			s.publish("orders", brock.Message{Key: key, Payload: []byte("x")})
		}
		second := must(topic.Peek(s.ctx, 5))[1].PublishTime
		must(topic.Compact(s.ctx))

		for _, to := range []api.Position{{}, {Seq: 2}, {Seq: 4}, {Time: second}, {Seq: 500}, {Time: time.Now().Add(time.Hour)}} {
			must(0, s.Pause(s.ctx, "orders", "billing"))
			backlog := s.billing().Backlog
			preview := must(s.PreviewSeek(s.ctx, "orders", "billing", to))
			want(t, "backlog after a preview", s.billing().Backlog, backlog)
			sought := must(s.Seek(s.ctx, "orders", "billing", to))
			want(t, "answer", sought, api.Sought{Done: true, Places: preview.Places})
			want(t, "at the end", sought.Places[0].AtEnd, s.billing().Backlog == 0)

			must(0, s.Resume(s.ctx, "orders", "billing"))
			if sought.Places[0].AtEnd {
				s.publish("orders", brock.Message{Key: "late", Payload: []byte("x")})
			}
			next := must(sub.Receive(s.ctx))
			want(t, "next", api.ID(next.ID), sought.Places[0].ID)
			must(0, sub.Ack(s.ctx, next))
		}
		wantError(t, errorOf(s.Seek(s.ctx, "orders", "billing", api.Position{Partitions: []int{1}})), brock.ErrInvalid, "0 to 0")
	}
}

func TestChangesOfDifferentSettingsAllHold(t *testing.T) {
	t.Parallel()
	s := startService(t, false)
	must(s.ConfigureTopic(s.ctx, "t", api.TopicConfig{RejectWhenFull: true, MaxAge: 7}))
	var changes sync.WaitGroup
	failures := make(chan error, 4)
	for name, value := range map[string]any{"maxBacklog": 1, "orphanCap": 2, "keepAckedBytes": 3, "rejectWhenFull": false} {
		changes.Go(func() { failures <- errorOf(s.UpdateTopic(s.ctx, "t", map[string]any{name: value})) })
	}
	changes.Wait()
	must(0, errors.Join(<-failures, <-failures, <-failures, <-failures))
	wantError(t, errorOf(s.UpdateTopic(s.ctx, "t", map[string]any{"maxAg": "1s"})), brock.ErrInvalid, "maxAg")
	wantError(t, errorOf(s.UpdateTopic(s.ctx, "t", map[string]any{"maxBacklog": -5})), brock.ErrInvalid, "MaxBacklog")
	want(t, "config", must(s.Topic(s.ctx, "t")).Config, api.TopicConfig{Partitions: 1, MaxAge: 7, MaxBacklog: 1, OrphanCap: 2, KeepAckedBytes: 3})
}

func TestCreatingASubscriptionNeedsNoBody(t *testing.T) {
	t.Parallel()
	s := startService(t, false)
	s.publish("t", brock.Message{})
	wantAnswer(t, s.handler, signed(http.MethodPost, "/api/subscription?topic=t&subscription=s", ""), http.StatusOK, `"created":true,"backlog":1`)
	wantAnswer(t, s.handler, signed(http.MethodPost, "/api/unschedule?topic=t", ""), http.StatusBadRequest, "the body is empty")
}
