package admin_test

import (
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
		time.Sleep(time.Minute)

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
			"behind: s on public/default/slow",
			"dead: billing on public/default/orders",
			"paused: s on public/default/paused",
			"retrying: s on public/default/retrying",
		}
		want(t, "with a batch refused", s.problems(), append([]string{"topic-full: Publishes were refused: backlog full"}, rest...))
		s.publish("full", make([]brock.Message, 3)...)
		want(t, "with no room", s.problems(), append([]string{"topic-full: public/default/full is full"}, rest...))
		for _, p := range s.overview("").Problems {
			want(t, p.Title+" says what and what to do", p.What != "" && p.Remedy != "", true)
		}
		must(0, s.log.Close())
		want(t, "the worst", s.problems()[0], "stopped: The store has stopped")
	})
}

func TestAnOverviewStaysSmall(t *testing.T) {
	inBubble(t, func(t testkit.Bubble, s *service) {
		for i := range 150 {
			must(0, s.withBacklog(fmt.Sprintf("t%03d", i), brock.Shared, i+1).Close())
		}
		o := s.overview("topic=public/default/t149")
		want(t, "counts", []int{len(o.Problems), o.ProblemCount, len(o.Topics), o.MatchCount}, []int{50, 150, 201, 300})
		want(t, "the worst, the last and the open one", []string{o.Problems[0].Topic, o.Topics[200].Name, o.Open.Name},
			[]string{"public/default/t149", "public/default/t149", "public/default/t149"})
		want(t, "the backlog", o.Totals.Backlog, 150*151/2)
		want(t, "matches", s.overview("filter=dlq+T14").MatchCount, 10)
	})
}

func TestASkipIsRefusedOnceItsMessageIsDone(t *testing.T) {
	inBubble(t, func(t testkit.Bubble, s *service) {
		sub := s.withBacklog("orders", brock.Exclusive, 3)
		must(0, sub.Ack(s.ctx, must(sub.ReceiveBatch(s.ctx, 2))...))
		must(0, sub.Close())
		const skip = "/api/seek?topic=orders&subscription=s&waitingFor="
		wantAnswer(t, s.handler, signed(http.MethodPost, skip+"0:1", `{"seq":2}`), http.StatusBadRequest, "no longer waits")
		want(t, "backlog", sub.Stats().Backlog, 1)
		wantAnswer(t, s.handler, signed(http.MethodPost, skip+"0:3", `{"seq":4}`), http.StatusOK, "")
		want(t, "backlog", sub.Stats().Backlog, 0)
	})
}
