package browser

import (
	"errors"
	"net/http"
	"testing"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/testkit"
)

const problemTitles = "#attention h3"

func TestProblemsAreRankedByHarm(t *testing.T) {
	t.Parallel()
	s := newService(t, false)
	s.deadLetter("card declined", numbered(1)...)
	indexer := s.subscribe(brock.SubscriptionConfig{Topic: "pages", Name: "indexer"})
	s.publish("pages", numbered(500)...)
	s.jam(indexer, "no route to host")
	const dead, stuck = "billing on public/default/orders", "indexer on public/default/pages"
	b := newTab(t, s)
	b.open("")
	b.list(problemTitles, stuck, dead)
	b.see("#attention li:first-child", "no route to host")

	_, err := s.log.ConfigureTopic(t.Context(), "audit", brock.TopicConfig{Retention: brock.Retention{OrphanCap: 2}})
	check(t, err)
	s.publish("audit", numbered(2)...)
	const fullTopic = "public/default/audit is full"
	b.list(problemTitles, fullTopic, stuck, dead)
	b.see("#attention li:first-child .remedy code", "brock subscription create --topic public/default/audit")

	s.free.Store(50 << 20)
	b.list(problemTitles, "The disk is full", fullTopic, stuck, dead)
	b.see("#attention li:first-child .remedy", "Free some space")
	b.see(".totals", "Free space50 MiB")
	_, err = s.topic("orders").Publish(t.Context(), brock.Message{Payload: make([]byte, 2<<20)})
	testkit.WantError(t, err, brock.ErrDiskFull)
	b.goTo(billing)
	b.see("#alarms", "The disk is full")

	s.free.Store(plentyOfSpace)
	b.count("#alarms", 0)
	b.goTo("#")
	b.list(problemTitles, fullTopic, stuck, "Publishes were refused: disk full", dead)
}

func TestAStoppedLogComesFirst(t *testing.T) {
	t.Parallel()
	s := newService(t, false)
	s.subscribe(brock.SubscriptionConfig{Topic: "orders", Name: "billing"})
	b := newTab(t, s)
	b.open(orders)
	b.see("#subscriptions", "It has caught up")
	b.see("#messages", "Nothing has been published") // so that the stop does not catch that request under way

	check(t, s.log.Close())
	b.see("#connection", "Stopped")
	b.see("#alarms", "restart the service")
	b.see("main", "It cannot be read, since the store has stopped")
	b.goTo("#")
	b.see("#attention li:first-child", "The store has stopped")
}

func TestOldFactsAreNotShownAsCurrent(t *testing.T) {
	t.Parallel()
	s := newService(t, false)
	sub := s.subscribe(brock.SubscriptionConfig{Topic: "orders", Name: "billing"})
	b := newTab(t, s)
	b.open("")
	b.see("#attention", "Publishes are accepted")

	// A server that hangs keeps its connections open, so no request fails.
	thaw := make(chan struct{})
	s.intercept.Store(new(interceptor(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		select {
		case <-thaw:
			next.ServeHTTP(w, r)
		case <-r.Context().Done():
		}
	})))
	b.see("#connection", "Offline")
	b.see("#lost", "All that is shown is as of")
	b.see("#attention", "What needs it now is not known")
	b.expect(`!/\/s|\bnow$/m.test(document.querySelector('.totals').innerText + document.querySelector('.charts').innerText)`)
	close(thaw)
	b.see("#connection", "Live")

	s.publish("orders", numbered(1)...)
	check(t, sub.Nack(t.Context(), s.take(sub), brock.Permanent(errors.New("card declined"))))
	b.goTo(billing)
	b.click("#letters .records input")
	s.down.Store(true)
	b.see("#lost", "status 502")
	b.see("main .badge", "last seen: idle")
	b.expect(`['#redrive', '#discard', '.pause', '.seek', '.redrive'].every((s) => document.querySelector(s).ariaDisabled)`)
	s.down.Store(false)
	b.see("#connection", "Live")
	b.expect(`!document.querySelector('#lost').checkVisibility() && document.activeElement.checked`)
}
