package admin_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/admin"
	"github.com/brock/brock/internal/api"
	"github.com/brock/brock/internal/testkit"
)

// inBubble runs a test whose service has no client, since a bubble cannot wait for the network.
func inBubble(t *testing.T, test func(testkit.Bubble, *service)) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := &service{ctx: t.Context(), log: openLog(t, t.TempDir())}
		s.handler = must(admin.NewHandler(s.log, admin.Options{Secret: secret}))
		test(testkit.Bubble{T: t}, s)
	})
}

func (s *service) overview(query string) (overview api.Overview) {
	must(0, json.Unmarshal(answer(s.handler, signed(http.MethodGet, "/api/overview?"+query, "")).Body.Bytes(), &overview))
	return overview
}

func (s *service) problems() (titles []string) {
	for _, p := range s.overview("").Problems {
		titles = append(titles, fmt.Sprint(p.Harm, ": ", p.Title))
	}
	return titles
}

// withBacklog attaches a consumer to a new topic, and publishes to that.
func (s *service) withBacklog(topic string, mode brock.Mode, messages int) *brock.Subscription {
	sub := must(s.log.Subscribe(s.ctx, brock.SubscriptionConfig{Topic: topic, Name: "s", Mode: mode, AckTimeout: brock.Unlimited}))
	s.publish(topic, make([]brock.Message, messages)...)
	return sub
}

func (s *service) failNext(sub *brock.Subscription, advice error) {
	must(0, sub.Nack(s.ctx, must(sub.Receive(s.ctx)), advice))
}

func TestProblemsAreRankedByHarm(t *testing.T) {
	inBubble(t, func(t testkit.Bubble, s *service) {
		later := brock.RetryAfter(errors.New("no"), time.Hour)
		must(s.withBacklog("slow", brock.Shared, 900).Receive(s.ctx))
		s.failNext(s.withBacklog("snoozed", brock.Shared, 1), brock.Snooze(time.Hour))
		s.withBacklog("paused", brock.Shared, 5000)
		must(0, must(s.log.Topic(s.ctx, "paused")).Pause(s.ctx, "s"))
		must(s.log.ConfigureTopic(s.ctx, "stalled", brock.TopicConfig{Retention: brock.Retention{StalledAfter: time.Second}}))
		s.withBacklog("stalled", brock.Shared, 1)
		hung, release := must(s.log.Subscribe(s.ctx, brock.SubscriptionConfig{Topic: "hung", Name: "s", AckTimeout: time.Second})), make(chan struct{})
		s.publish("hung", brock.Message{})
		go func() {
			_ = hung.Run(s.ctx, func(context.Context, *brock.Delivery) error { // Close ends it.
				<-release
				return nil
			})
		}()
		time.Sleep(time.Minute)
		want(t, "state", s.overview("topic=hung").Open.Subscriptions[0].State, "hung")

		s.fail("declined", "declined")
		s.failNext(s.withBacklog("retrying", brock.Shared, 50), later)
		s.failNext(s.withBacklog("jammed", brock.Exclusive, 2), later)
		must(0, s.withBacklog("abandoned", brock.Shared, 30).Close())
		s.withBacklog("healthy", brock.Shared, 7000)
		full := must(s.log.ConfigureTopic(s.ctx, "full", brock.TopicConfig{Retention: brock.Retention{OrphanCap: 3}}))
		wantError(t, errorOf(full.Publish(s.ctx, make([]brock.Message, 4)...)), brock.ErrBacklogFull, "")

		rest := []string{
			"losing: s on public/default/stalled",
			"stuck: s on public/default/abandoned",
			"stuck: s on public/default/jammed",
			"stuck: s on public/default/hung",
			"behind: s on public/default/slow",
			"paused: s on public/default/paused",
			"dead: billing on public/default/orders",
			"retrying: s on public/default/retrying",
		}
		want(t, "with a batch refused", s.problems(), append([]string{"topic-full: Publishes were refused: backlog full"}, rest...))
		s.publish("full", make([]brock.Message, 3)...)
		want(t, "with no room", s.problems(), append([]string{"topic-full: public/default/full is full"}, rest...))
		for _, p := range s.overview("").Problems {
			want(t, p.Title+" says what and what to do", p.What != "" && p.Remedy != "", true)
		}
		close(release)
		must(0, s.log.Close())
		want(t, "the worst", s.problems()[0], "stopped: The store has stopped")
	})
}

func TestAnOverviewStaysSmall(t *testing.T) {
	inBubble(t, func(t testkit.Bubble, s *service) {
		for i := range 250 {
			must(0, s.withBacklog(fmt.Sprintf("t%03d", i), brock.Shared, i+1).Close())
		}
		o := s.overview("topic=public/default/t249")
		want(t, "counts", []int{len(o.Problems), o.ProblemCount, len(o.Topics), o.MatchCount}, []int{50, 250, 201, 250})
		want(t, "the worst, the last and the open one", []string{o.Problems[0].Topic, o.Topics[200].Name, o.Open.Name},
			[]string{"public/default/t249", "public/default/t249", "public/default/t249"})
		want(t, "the backlog", o.Totals.Backlog, 250*251/2)
		want(t, "matches", s.overview("filter=dlq+T14").MatchCount, 10)
	})
}

func TestASkipPassesOverOneMessageAndNoOther(t *testing.T) {
	inBubble(t, func(t testkit.Bubble, s *service) {
		sub := s.withBacklog("orders", brock.Exclusive, 4)
		ds := must(sub.ReceiveBatch(s.ctx, 3))
		must(0, sub.Ack(s.ctx, ds[0]))
		must(0, sub.Nack(s.ctx, ds[2], nil))
		must(0, sub.Nack(s.ctx, ds[1], nil))
		skip := func(seq int) *http.Request {
			return signed(http.MethodPost, fmt.Sprint("/api/seek?topic=orders&subscription=s&pause=true&waitingFor=0:", seq), fmt.Sprintf(`{"seq":%d}`, seq+1))
		}
		wantAnswer(t, s.handler, skip(1), http.StatusBadRequest, "not the oldest")
		wantAnswer(t, s.handler, skip(3), http.StatusBadRequest, "not the oldest")
		want(t, "backlog", sub.Stats().Backlog, 3)
		wantAnswer(t, s.handler, skip(2), http.StatusOK, "")
		want(t, "backlog", sub.Stats().Backlog, 2)
	})
}

func TestASeekThatPausesLeavesThePauseAsItFoundIt(t *testing.T) {
	inBubble(t, func(t testkit.Bubble, s *service) {
		sub := s.withBacklog("orders", brock.Exclusive, 9)
		seek := func() *http.Request {
			return signed(http.MethodPost, "/api/seek?topic=orders&subscription=s&pause=true", `{"seq":8}`)
		}
		d := must(sub.Receive(s.ctx))
		wantAnswer(t, s.handler, seek(), http.StatusConflict, "in flight")
		want(t, "paused after a failure", sub.Stats().Paused, false)

		time.AfterFunc(time.Second, func() { must(0, sub.Ack(s.ctx, d)) })
		wantAnswer(t, s.handler, seek(), http.StatusOK, "")
		want(t, "backlog and pause", []any{sub.Stats().Backlog, sub.Stats().Paused}, []any{int64(2), false})

		must(0, must(s.log.Topic(s.ctx, "orders")).Pause(s.ctx, "s"))
		wantAnswer(t, s.handler, seek(), http.StatusOK, "")
		want(t, "paused by someone else", sub.Stats().Paused, true)
	})
}
