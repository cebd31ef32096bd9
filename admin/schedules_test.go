package admin_test

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/admin"
	"github.com/brock/brock/internal/api"
)

func scheduled(payload string, s brock.Schedule) api.Message {
	return api.MessageOf(brock.Message{Payload: []byte(payload), Schedule: &s})
}

func TestSchedulesAreMadeListedAndCancelled(t *testing.T) {
	t.Parallel()
	s := startService(t, false)
	noon := time.Date(2200, 6, 1, 12, 0, 0, 0, time.UTC)
	midnight := noon.Add(12 * time.Hour)
	published := must(s.Publish(s.ctx, "t", api.Batch{Messages: []api.Message{
		{Tombstone: true},
		scheduled("daily", brock.Schedule{At: noon, Cron: "@daily", Name: "\xff"}),
		scheduled("once", brock.Schedule{At: noon}),
	}}))
	want(t, "answer", published, api.Published{
		Topic: "public/default/t", IDs: []api.ID{{Seq: 1}, {}, {}},
		Scheduled: []api.Booking{{Index: 1, Name: "\xff", Cron: "@daily", Next: midnight}, {Index: 2, Next: noon}},
	})
	want(t, "count", must(s.Topic(s.ctx, "t")).Scheduled, 2)
	wantMetrics(t, s, `brock_scheduled_messages{topic="public/default/t"} 2`)

	soonest := must(collect(s.Schedules(s.ctx, "t", 1, api.View{Cut: 2})))
	want(t, "soonest", []any{len(soonest), *soonest[0].Payload, soonest[0].Size, soonest[0].Next}, []any{1, api.Text("on"), 4, noon})
	want(t, "cancelled", must(s.Unschedule(s.ctx, "t", []api.Text{soonest[0].Schedule.Name, "unknown"})).Count, 1)
	left := must(collect(s.Schedules(s.ctx, "t", -1, api.View{})))
	want(t, "left", []any{len(left), *left[0].Schedule}, []any{1, api.Schedule{At: noon, Cron: "@daily", Name: "\xff"}})
	wantError(t, errorOf(s.Unschedule(s.ctx, "t", nil)), brock.ErrInvalid, "names")
}

func TestABadScheduleCreatesNoTopic(t *testing.T) {
	t.Parallel()
	s := startService(t, false)
	for schedule, cause := range map[string]string{
		`{"cron":"often","name":"a"}`:      "Schedule.Cron",
		`{"cron":"0 0 30 2 *","name":"a"}`: "never fires",
		`{"cron":"@daily"}`:                "Schedule.Name",
		`{"at":"tomorrow"}`:                "tomorrow",
		`{"when":"2200-01-01T00:00:00Z"}`:  "when",
	} {
		body := `{"messages":[{"payload":"x","schedule":` + schedule + `}]}`
		wantAnswer(t, s.handler, signed(http.MethodPost, "/api/messages?topic=t", body), http.StatusBadRequest, cause)
	}
	want(t, "topics", must(s.Stats(s.ctx)).Topics, []api.Topic{})
}

func TestSchedulesThatWaitForRoomAreShown(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := &service{ctx: t.Context(), log: openLog(t, t.TempDir())}
		s.handler = must(admin.NewHandler(s.log, admin.Options{Secret: secret}))
		must(s.log.ConfigureTopic(s.ctx, "t", brock.TopicConfig{Retention: brock.Retention{OrphanCap: 1}}))
		s.publish("t", brock.Message{})
		s.publish("t", brock.Message{Schedule: &brock.Schedule{At: time.Now().Add(time.Second)}})
		time.Sleep(2 * time.Second)
		synctest.Wait()
		wantAnswer(t, s.handler, signed(http.MethodGet, "/api/topic?topic=t", ""), http.StatusOK, `"schedulesWaiting":"`)
		wantMetrics(t, s, `brock_schedules_waiting{topic="public/default/t"} 1`)
	})
}
