package browser

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/testkit"
)

func TestFromAStuckSubscriptionToItsMessageAndPastIt(t *testing.T) {
	t.Parallel()
	s := newService(t, false)
	sub := s.subscribe(brock.SubscriptionConfig{Topic: "orders", Name: "billing"})
	s.publish("orders", brock.Message{Key: "fine"}, brock.Message{Key: "poison", Payload: []byte("total: -1")})
	s.publish("orders", numbered(100)...)
	check(t, sub.Ack(t.Context(), s.take(sub)))
	s.jam(sub, "the total is negative")
	handled := s.report(sub)

	b := newTab(t, s)
	b.open("")
	b.click("#attention .tools a")
	b.see("#holdups summary", "2poison100 waiting behind it failed 1 time retry in 59 min total: -1")
	b.click("#holdups summary")
	b.click("#holdups .fields a")
	b.see("#messages [open] .payload", "total: -1")

	b.goTo(billing)
	b.press("#holdups .skip")
	b.confirm("Skip message 2?")
	b.see("#outcome", "Moved billing to message 3.")
	testkit.WantEqual(t, "the next message", receive(t, handled), "A-1")
	b.see("#subscription", "It has caught up")
}

func TestKeysThatAreHeldBack(t *testing.T) {
	t.Parallel()
	s := newService(t, false)
	sub := s.subscribe(brock.SubscriptionConfig{Topic: "orders", Name: "billing", Mode: brock.KeyShared})
	for _, key := range "abbabbbc" {
		s.publish("orders", brock.Message{Key: "customer-" + string(key), Payload: []byte("x")})
	}
	s.jam(sub, "locked")
	s.jam(sub, "locked")
	check(t, sub.Ack(t.Context(), s.take(sub)))

	b := newTab(t, s)
	b.open(billing)
	b.see("#holdups header", "5 messages held back")
	b.list("#holdups .key", "customer-b", "customer-a")
	b.list("#holdups .badge.bad", "holds back 4 of its key", "holds back 1 of its key")
}

func TestPauseResumeAndSeek(t *testing.T) {
	t.Parallel()
	s := newService(t, false)
	_, err := s.log.ConfigureTopic(t.Context(), "orders", brock.TopicConfig{Retention: brock.Retention{KeepAckedFor: time.Hour}})
	check(t, err)
	sub := s.subscribe(brock.SubscriptionConfig{Topic: "orders", Name: "billing"})
	handled := s.report(sub)
	b := newTab(t, s)
	b.open(orders)
	b.press(".pause")
	b.see("#outcome", "Paused billing.")
	b.see("#subscriptions .badge", "paused")
	s.publish("orders", numbered(5)...)

	b.press(".seek")
	b.enter("#seek [name=position]", "yesterday")
	b.see("#seek-error", "Give a sequence")
	b.enter("#seek [name=position]", "4")
	b.confirm("It goes on with message 4.")
	b.see("#outcome", "Moved billing to message 4.")
	testkit.WantEqual(t, "paused", sub.Stats().Paused, true)
	b.press(".resume")
	testkit.WantList(t, "handled", []string{receive(t, handled), receive(t, handled)}, "A-4", "A-5")

	b.see(".pause", "Pause")
	b.press(".seek")
	b.click("#seek [value=earliest]")
	b.click("#seek-next")
	b.confirm("It is paused for the move, and then resumed.")
	testkit.WantEqual(t, "handled again", receive(t, handled), "A-1")
}

func TestStatesAndHandlerDuration(t *testing.T) {
	t.Parallel()
	s := newService(t, false)
	s.handle(brock.SubscriptionConfig{Topic: "orders", Name: "billing", Rate: brock.Rate{N: 3, Per: time.Hour}}, testkit.AlwaysAck)
	s.publish("orders", numbered(5)...)
	b := newTab(t, s)
	b.open(billing)
	b.see("main header .badge", "throttled")
	b.see("#subscription", "Messages wait for its rate of 3 per 1h")
	b.see("#handler-time", "3 calls since the service started")
	b.expect(`[...document.querySelectorAll('#handler-time dd')].reduce((sum, e) => sum + Number(e.textContent), 0) === 3`)
}

func TestASuspectIsShown(t *testing.T) {
	t.Parallel()
	findChromium(t)
	before := testkit.OpenStore(t, brock.Options{})
	cfg := brock.SubscriptionConfig{Topic: "orders", Name: "billing"}
	sub := before.MustSubscribe(cfg)
	before.Publish("orders", "lethal")
	var leftByAKill testkit.DirImage
	check(t, sub.Run(t.Context(), func(context.Context, *brock.Delivery) error {
		leftByAKill = testkit.ImageOf(t, before.Path).Without("BALLAST")
		return sub.Close()
	}))

	s := serviceAt(t, leftByAKill.Write(t), false)
	s.subscribe(cfg)
	b := newTab(t, s)
	b.open("")
	b.see("#attention .badge", "isolating a suspect")
	b.click("#attention h3 a")
	b.see("#holdups summary", "suspect lethal")
}

func TestTheLastFailureHasATimeAndOutlastsARestart(t *testing.T) {
	t.Parallel()
	findChromium(t)
	dir := t.TempDir()
	log, err := brock.Open(dir, brock.Options{Logger: slog.New(slog.DiscardHandler)})
	check(t, err)
	before := &service{t: t, log: log}
	sub := before.subscribe(brock.SubscriptionConfig{Topic: "orders", Name: "billing"})
	before.publish("orders", numbered(1)...)
	check(t, sub.Nack(t.Context(), before.take(sub), errors.New("card declined")))
	failedAt := sub.Stats().LastFailureAt
	check(t, log.Close())

	b := newTab(t, serviceAt(t, dir, false))
	b.open(billing)
	b.see(".failure", fmt.Sprintf("ago, at %s UTC: card declined", failedAt.Format(time.DateTime)))
	b.click(".failure a")
	b.see("#messages [open] .key", "A-1")
}

func TestSchedules(t *testing.T) {
	t.Parallel()
	s := newService(t, false)
	s.publish("orders",
		brock.Message{Payload: []byte("yearly"), Schedule: &brock.Schedule{Name: "report", Cron: "0 9 1 1 *", At: time.Now().AddDate(1, 0, 0)}},
		brock.Message{Payload: []byte("remind"), Schedule: &brock.Schedule{Name: "cart <1>", At: time.Now().Add(time.Hour)}})
	b := newTab(t, s)
	b.open(orders)
	b.list("#schedules .id", "cart <1>", "report")
	b.see("#schedules li:nth-child(1)", "in 59 min")
	b.see("#schedules li:nth-child(2)", "0 9 1 1 *")
	b.press("#schedules li button")
	b.confirm("Cancel the schedule cart <1>?")
	b.list("#schedules .id", "report")
	testkit.WantEqual(t, "scheduled", s.topic("orders").Stats().Scheduled, 1)
}
