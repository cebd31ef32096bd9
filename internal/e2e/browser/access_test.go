package browser

import (
	_ "embed"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/testkit"
)

const phoneWidth, phoneHeight = 360, 700

// stageNight has many topics, one stuck subscription among them, and that one's dead letters.
func stageNight(s *service) {
	for _, name := range keysOf(1, 60) {
		s.topic("a-topic-with-a-rather-long-name-" + name)
	}
	sub := s.subscribe(brock.SubscriptionConfig{Topic: "orders", Name: "billing"})
	s.publish("orders", numbered(40)...)
	for range 30 {
		s.reject(sub, "charge: the payment gateway answered with 502 Bad Gateway, after 3 tries")
	}
	s.jam(sub, "no route to host")
}

// isInView checks that nothing covers an element, and that the page need not be scrolled sideways.
func (b *tab) isInView(element string) {
	b.t.Helper()
	b.expect(`((e, box = e.getClientRects()[0]) => e.contains(document.elementFromPoint(box.x + 4, box.y + box.height / 2)))(` + element + `)`)
	b.expect(`document.documentElement.scrollWidth <= innerWidth`)
}

func TestOnAPhone(t *testing.T) {
	t.Parallel()
	s := newService(t, false)
	stageNight(s)
	b := newTab(t, s)
	b.do(chromedp.EmulateViewport(phoneWidth, phoneHeight))
	b.open("")
	b.see("#attention li", "stuck")
	b.isInView(`document.querySelector('#attention h3 a')`)
	b.click("#attention h3 a")
	b.click("#letters li:nth-child(20) summary")
	b.see(".command", "brock dlq")
	b.isInView(`document.querySelector('#redrive')`)
	b.press("#letters li:nth-child(20) button.redrive[aria-label^=Redrive]")
	b.see("#outcome", "Redrove 1 dead letter.")
	b.isInView(`document.querySelector('#outcome p')`)
	testkit.WantList(t, "letters", s.listed(), append(keysOf(1, 19), keysOf(21, 30)...)...)

	b.click("#show-topics")
	b.do(chromedp.SendKeys(chromedp.CSS("#filter"), "billing"))
	// The answer for the first letter has billing too, but below every other topic.
	b.list("#topics .name, #topics .subscription-link", "orders", "billing", "orders-billing-DLQ")
	b.click("#topics .topic-link")
	b.see("#messages li", "A-40")
	b.isInView(`document.querySelector('main h1')`)
}

// tabTo presses Tab until an element has the focus. Each one on the way must be in view, and show that it has it.
func (b *tab) tabTo(selector string, most int) {
	b.t.Helper()
	b.see(selector, "")
	for range most {
		b.do(chromedp.KeyEvent(kb.Tab))
		b.isInView("document.activeElement")
		b.expect(`getComputedStyle(document.activeElement).outlineStyle === 'solid'`)
		if run(b, chromedp.Evaluate[bool]("document.activeElement.matches(`"+selector+"`)")) {
			return
		}
	}
	b.t.Fatalf("%d presses of Tab did not reach %s", most, selector)
}

func TestByKeyboardAlone(t *testing.T) {
	t.Parallel()
	s := newService(t, false)
	stageNight(s)
	b := newTab(t, s)
	b.open("")
	b.tabTo("#attention h3 a", 1)

	// A worse problem takes the first place, and the focus stays with its row.
	s.free.Store(0)
	b.see("#attention li:first-child", "The disk is full")
	s.free.Store(plentyOfSpace)
	b.count("#attention li", 1)
	b.do(chromedp.KeyEvent(kb.Enter))
	b.wait(`document.activeElement.textContent === 'billing'`)

	b.tabTo("#letters li:nth-child(2) .redrive", 30)
	s.publish("orders", numbered(5)...)
	b.see("#subscription", "Backlog15")
	b.do(chromedp.KeyEvent(kb.Enter))
	b.see("#outcome", "Redrove 1 dead letter.")
	b.wait(`document.activeElement.querySelector('.key')?.textContent === 'A-3'`)
	testkit.WantList(t, "letters", s.listed(), append(keysOf(1, 1), keysOf(3, 30)...)...)

	b.tabTo("#letters .records input", 3)
	b.do(chromedp.KeyEvent(" "))
	b.see(".toolbar", "1 selected")
}

//go:embed testdata/contrast.js
var findPoorContrast string

func TestContrastMeetsWCAG(t *testing.T) {
	t.Parallel()
	s := newService(t, false)
	stageNight(s)
	s.publish("orders", brock.Message{Payload: []byte("{\"a\":[1,\"\u202e\"]}")}, brock.Message{Key: "gone"},
		brock.Message{Schedule: &brock.Schedule{At: time.Now().Add(time.Hour)}})
	s.subscribe(brock.SubscriptionConfig{Topic: "orders", Name: "audit"})
	b := newTab(t, s)
	checkBothSchemes := func(view string) {
		for _, scheme := range []string{"light", "dark"} {
			b.useScheme(scheme)
			for _, poor := range run(b, chromedp.Evaluate[[]string](findPoorContrast)) {
				t.Errorf("%s, %s: %s", view, scheme, poor)
			}
		}
	}
	b.do(chromedp.Navigate(s.url))
	b.see("#login", "Admin secret")
	checkBothSchemes("the login")
	b.enterSecret(secret)
	b.see("#attention", "stuck")
	checkBothSchemes("the overview")
	b.goTo(orders + "?from=41")
	b.see(".payload", "U+202E")
	checkBothSchemes("a topic")
	b.goTo(billing)
	b.click("#letters summary")
	b.click("#select-all")
	b.press(".pause")
	b.see("#outcome", "Paused")
	b.press("#discard")
	b.see("#confirm", "Discard")
	checkBothSchemes("a subscription")
	s.down.Store(true)
	b.see("#lost", "Connection lost")
	checkBothSchemes("a lost connection")
}
