package browser

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/testkit"
	"github.com/brock/brock/trigger"
)

const letterKeys = "#letters summary .key"

func keysOf(from, to int) (keys []string) {
	for _, m := range numbered(to)[from-1:] {
		keys = append(keys, m.Key)
	}
	return keys
}

func tickOf(row int) string { return fmt.Sprintf("#letters .records li:nth-child(%d) > input", row) }

func TestTheIDOnThePageIsTheCommands(t *testing.T) {
	t.Parallel()
	s := newService(t, false)
	sub := s.subscribe(brock.SubscriptionConfig{Topic: "orders", Name: "billing"})
	s.publish("orders", numbered(4)...)
	check(t, sub.Ack(t.Context(), s.take(sub))) // so each letter's ID is another's first one
	s.reject(sub, "first", "second", "third")
	brockCommand := func(args ...string) {
		cmd := exec.CommandContext(t.Context(), "go", slices.Concat([]string{"run", "./cmd/brock"}, args, []string{"--yes"})...)
		cmd.Dir = "../../.."
		cmd.Env = append(os.Environ(), "BROCK_SERVER="+s.url, "BROCK_SECRET="+secret)
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %v\n%s", args, err, out)
		}
	}
	b := newTab(t, s)
	b.open(billing)
	b.list(letterKeys, "A-2", "A-3", "A-4")
	brockCommand("dlq", "discard", "--topic", "orders", "--id", b.texts("#letters summary .id")[0])
	testkit.WantList(t, "letters", s.listed(), "A-3", "A-4")

	b.list(letterKeys, "A-3", "A-4")
	b.click("#letters summary")
	b.see(".command.discard", "--id 2")
	brockCommand(strings.Fields(b.texts(".command.discard code")[0])[1:]...)
	testkit.WantList(t, "letters", s.listed(), "A-4")
}

func TestEachLinkOpensItsOwnLetters(t *testing.T) {
	t.Parallel()
	s := newService(t, false)
	shared := brock.DeadLetter{Topic: "failures"}
	audit := s.subscribe(brock.SubscriptionConfig{Topic: "orders", Name: "audit", DeadLetter: shared})
	mail := s.subscribe(brock.SubscriptionConfig{Topic: "orders", Name: "mail", DeadLetter: shared})
	s.publish("orders", numbered(1)...)
	s.reject(audit, "audit failed")
	s.reject(mail, "mail failed")
	b := newTab(t, s)
	b.open("")
	for _, from := range []string{"#", orders} {
		for row, name := range []string{"audit", "mail"} {
			for _, link := range []string{"h3 a", "a.letters"} {
				b.goTo(from)
				b.click(fmt.Sprintf(":is(#attention, #subscriptions) li:nth-child(%d) %s", row+1, link))
				b.see("main h1", name)
				b.list("#letters .gist", name+" failed")
			}
		}
	}
}

func TestLettersOutliveTheirTriggerAndTheirTopic(t *testing.T) {
	t.Parallel()
	s := newService(t, false)
	check(t, s.triggers.Create(t.Context(), trigger.Trigger{Name: "receipts", Topic: "orders", Function: s.url + "never-called", ErrorTopic: "errors"}))
	// This stands in for the trigger's own consumer, so that no function has to fail.
	sub := s.subscribe(s.topic("orders").Stats().Subscriptions[0].Config)
	s.publish("orders", numbered(2)...)
	s.reject(sub, "status 500", "status 500")
	check(t, sub.Close())
	check(t, s.triggers.Delete(t.Context(), "", "receipts"))

	b := newTab(t, s)
	b.open(orders)
	b.see("#other-letters", "2 dead letters left by receipts, which has been deleted")
	b.goTo("#")
	b.see("#attention", "The subscription or trigger has been deleted, and has left 2 dead letters.")
	b.click("#attention a.letters")
	b.list(letterKeys, "A-1", "A-2")
	b.count("#letters .redrive", 0)
	b.press("#letters .discard")
	b.confirm("Discard 1 dead letter?")
	b.list(letterKeys, "A-2")

	b.see("#letter-range", "of 1")
	b.click("#letters-link")
	b.see("#letters h2", "Of all topics")
	check(t, s.log.DeleteTopic(t.Context(), "orders"))
	b.see("#letters summary", "topic deleted")
	b.press("#letters .discard")
	b.confirm("Discard 1 dead letter?")
	b.see("#letters", "There are none")
}

func TestActionsTouchExactlyWhatIsTicked(t *testing.T) {
	t.Parallel()
	s := newService(t, false)
	sub := s.subscribe(brock.SubscriptionConfig{Topic: "orders", Name: "billing"})
	s.publish("orders", numbered(131)...)
	s.reject(sub, slices.Repeat([]string{"card declined"}, 130)...)
	b := newTab(t, s)
	b.open(billing)
	b.see("#letter-range", "Showing 1–50 of 130")
	b.expect(`document.querySelector('#redrive').ariaDisabled && document.querySelector('#discard').ariaDisabled`)

	// A page, less one.
	b.click("#select-all")
	b.click(tickOf(2))
	b.press("#discard")
	b.see("#confirm", "Discard 49 dead letters?")
	b.click("#confirm-no")
	testkit.WantEqual(t, "letters after Cancel", len(s.listed()), 130)
	b.press("#discard")
	b.confirm("Discard 49 dead letters?")
	b.see("#outcome", "Discarded 49 dead letters.")
	testkit.WantList(t, "letters", s.listed(), append([]string{"A-2"}, keysOf(51, 130)...)...)

	// All, less one on each page, and not the one that arrives meanwhile.
	b.see("#letter-range", "Showing 1–50 of 81")
	b.click("#select-rest")
	b.click(tickOf(1))
	s.reject(sub, "card declined")
	b.press("#letters .next")
	b.see("#letter-range", "Showing 51–82")
	b.count("#letters .records input:checked", 31)
	b.click(tickOf(1))
	b.see(".toolbar", "79 selected")
	b.press("#redrive")
	b.confirm("Redrive 79 dead letters?")
	b.see("#outcome", "Redrove 79 dead letters.")
	testkit.WantList(t, "letters", s.listed(), "A-2", "A-100", "A-131")
	testkit.WantEqual(t, "backlog", sub.Stats().Backlog, 79)

	// One that someone else has dealt with is owned up to.
	b.see("#letter-range", "of 3")
	b.goTo(billing + "?key=A-1")
	b.list(letterKeys, "A-100", "A-131")
	b.click("#select-all")
	_, err := s.topic("orders").Discard(t.Context(), "billing", brock.ID{Seq: 100})
	check(t, err)
	b.press("#redrive")
	b.see("#outcome", "Redrove 1 dead letter. 1 more had left the list already.")
}

func TestSearchingAndGroupingLetters(t *testing.T) {
	t.Parallel()
	s := newService(t, false)
	longKey := "tenant-42/" + strings.Repeat("segment/", 20) + "end"
	sub := s.subscribe(brock.SubscriptionConfig{Topic: "orders", Name: "billing"})
	s.publish("orders", numbered(600)...)
	s.publish("orders", brock.Message{Key: longKey, Payload: []byte("A Teapot")})
	for i := range 600 {
		s.reject(sub, []string{fmt.Sprintf("order %d: card declined", i), "gateway timeout", "gateway timeout"}[i%3])
	}
	s.reject(sub, "no such item")
	indexer := s.subscribe(brock.SubscriptionConfig{Topic: "pages", Name: "indexer"})
	s.publish("pages", brock.Message{Key: "/about"})
	s.reject(indexer, "gateway timeout")

	b := newTab(t, s)
	b.open("#dead-letters")
	b.list("#causes a", "401gateway timeout", "200order …: card declined", "1no such item")
	run(b, chromedp.Evaluate[chromedp.Void](`document.querySelector('#letters .records li:nth-child(45)').scrollIntoView()`))
	b.expect(`scrollY > 500 && (({x, y}) => document.elementFromPoint(x + 5, y + 5).id)(document.querySelector('#discard').getBoundingClientRect()) === 'discard'`)
	for first := 51; first <= 601; first += 50 {
		b.press("#letters .next")
		b.see("#letter-range", fmt.Sprintf("Showing %d–%d of 602", first, min(first+49, 602)))
	}
	b.list(letterKeys, longKey, "/about")
	b.expect(`[...document.querySelectorAll('#letters .key')].every((e) => e.scrollWidth <= e.clientWidth)`)
	b.press("#letters .previous")
	b.list(letterKeys, keysOf(551, 600)...)
	b.enter("#letters [name=id]", "599")
	b.list(letterKeys, "A-599", "A-600", longKey)

	b.enter("#letters [name=payload]", "teapot")
	b.list(letterKeys, longKey)
	b.click("#letters .clear")
	b.enter("#letters [name=key]", "a-60")
	b.list(letterKeys, "A-60", "A-600")
	b.click("#letters [name=exact]")
	b.enter("#letters [name=key]", "A-60")
	b.list(letterKeys, "A-60")
	b.click("#letters .clear")
	b.enter("#letters [name=cause]", "TIMEOUT")
	b.see("#letter-range", "of 401")
	b.click("#letters .clear")

	b.see("#letter-range", "of 602")
	b.click("#causes li:nth-child(1) a")
	b.see("#letter-range", "of 401")
	b.click("#select-rest")
	b.press("#redrive")
	b.confirm("Redrive 401 dead letters?")
	b.see("#letters", "No dead letter matches")
	testkit.WantList(t, "backlogs", []int64{sub.Stats().Backlog, indexer.Stats().Backlog}, 400, 1)
	testkit.WantEqual(t, "letters", len(s.listed()), 201)
}

func TestADoubleClickRedrivesOneLetter(t *testing.T) {
	t.Parallel()
	s := newService(t, false)
	s.deadLetter("card declined", numbered(3)...)
	b := newTab(t, s)
	b.open(billing)
	b.see("#letter-range", "of 3")
	// The second click comes as soon as another letter's button is in the place of the first.
	run(b, chromedp.Evaluate[chromedp.Void](`{
		const clickFirst = () => document.querySelector('#letters .redrive').click();
		new MutationObserver((_, observer) => (observer.disconnect(), clickFirst())).observe(document.querySelector('#letters .records'), {childList: true});
		clickFirst();
	}`))
	b.see("#letter-range", "of 2")
	b.wait(`document.querySelector('#letters .redrive').ariaDisabled === null`)
	testkit.WantList(t, "letters", s.listed(), "A-2", "A-3")
}

// A slowAnswer stands for a search of millions. It is slow until it has reported progress, and then waits for the client to go.
type slowAnswer struct {
	http.ResponseWriter
	ctx   context.Context
	ended chan<- error
}

func (w slowAnswer) Write(p []byte) (int, error) {
	time.Sleep(60 * time.Millisecond) // The server reports progress by the clock.
	return w.ResponseWriter.Write(p)
}

func (w slowAnswer) Flush() {
	err := http.NewResponseController(w.ResponseWriter).Flush()
	<-w.ctx.Done()
	select {
	case w.ended <- errors.Join(err, w.ctx.Err()):
	default:
	}
}

func TestASearchStreamsAndCanBeCancelled(t *testing.T) {
	t.Parallel()
	s := newService(t, false)
	s.deadLetter("card declined", numbered(40)...)
	ended := make(chan error, 1)
	s.intercept.Store(new(interceptor(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Query().Has("payload") {
			w = slowAnswer{w, r.Context(), ended}
		}
		next.ServeHTTP(w, r)
	})))
	b := newTab(t, s)
	b.open(billing + "?payload=order")
	b.see("#letters .status", "Searching… Looked at")
	b.see(letterKeys, "A-1")
	b.click("#letters .cancel")
	b.see("#letters .status", "Searching was cancelled, so there may be more.")
	testkit.WantError(t, receive(t, ended), context.Canceled)
}
