package browser

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"slices"
	"testing"

	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/brock/brock"
	"github.com/brock/brock/admin"
	"github.com/brock/brock/avro"
	"github.com/brock/brock/internal/api"
	"github.com/brock/brock/trigger"
)

const orders = "#public/default/orders"

func numbered(n int) []brock.Message {
	msgs := make([]brock.Message, n)
	for i := range msgs {
		msgs[i] = brock.Message{Key: fmt.Sprint("A-", i+1), Payload: []byte("an order")}
	}
	return msgs
}

func TestLogIn(t *testing.T) {
	t.Parallel()
	s := newService(t, false)
	b := newTab(t, s)
	b.do(chromedp.Navigate(s.url))
	b.enterSecret("not-the-secret-at-all")
	b.see("#login-error", "check the secret")
	b.expect(`!document.querySelector('#app').checkVisibility() && sessionStorage.length === 0`)

	b.enterSecret(secret)
	b.see("main", "There are no topics yet")
	b.do(chromedp.Reload())
	b.see("main", "There are no topics yet")
	b.expect(`document.cookie === '' && localStorage.length === 0`)

	b.click("#log-out")
	b.see("#login", "Admin secret")
	b.expect(`sessionStorage.length === 0`)

	run(b, chromedp.Evaluate[chromedp.Void](`Date.now = () => 0`))
	b.enterSecret(secret)
	b.see("#login-error", "within 5m")

	// This is what a browser does over plain HTTP off localhost.
	_, err := chromedp.Call(b.ctx, page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{Source: `delete Crypto.prototype.subtle`})
	check(t, err)
	b.do(chromedp.Reload())
	b.see("h1", "Use HTTPS or an SSH tunnel")
}

func TestTheSocketNeedsNoLogin(t *testing.T) {
	t.Parallel()
	s := newService(t, false)
	s.background(func(ctx context.Context) error { return admin.ServeSocket(ctx, s.log, admin.Options{}) })
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) { return api.DialSocket(ctx, s.log.Dir()) }
	tunnel := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", r.In.Host },
		Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true},
	})
	t.Cleanup(tunnel.Close)
	s.url = tunnel.URL + "/"

	b := newTab(t, s)
	b.do(chromedp.Navigate(s.url))
	b.see("main", "There are no topics yet")
	b.expect(`!document.querySelector('#log-out').checkVisibility()`)
}

func TestMarkupStaysText(t *testing.T) {
	t.Parallel()
	markup := func(place string) string {
		return fmt.Sprintf(`<script>window.ran='%[1]s'</script><img src=%[1]s onerror="window.ran='%[1]s'">`, place)
	}
	s := newService(t, false)
	s.deadLetter(markup("cause"), brock.Message{
		Key: markup("key"), Payload: []byte(markup("payload")), ContentType: markup("type"),
		Properties: map[string]string{markup("name"): markup("value"), "file": "a\u202egpj.exe\x1b[0m"},
	})
	b := newTab(t, s)
	b.open(orders)
	b.see("#subscriptions", markup("cause"))
	b.see("#letters summary", markup("cause"))
	b.see("#messages summary", markup("payload"))
	for _, list := range []string{"#letters", "#messages"} {
		b.click(list + " summary")
		for _, place := range []string{"key", "payload", "type", "name", "value"} {
			b.see(list+" .record", markup(place))
		}
		b.see(list+" .record", "aU+202Egpj.exeU+001B[0m")
	}
	b.see("#letters .record", markup("cause"))
	b.expect(`window.ran === undefined && !document.querySelector('main script, main img')`)
	b.expect(`!/[\u202e\x1b]/.test(document.body.textContent)`)
}

func TestPayloads(t *testing.T) {
	t.Parallel()
	type Order struct {
		ID   int64  `avro:"id"`
		Item string `avro:"item"`
	}
	s := newService(t, false)
	codec, err := avro.NewCodec[Order]()
	check(t, err)
	_, err = codec.Publisher(s.topic("orders")).Publish(t.Context(), avro.Message[Order]{Key: "A-1", Value: &Order{9007199254740993, "tea, {green}"}})
	check(t, err)
	s.publish("mixed",
		brock.Message{Payload: []byte(`{"n":[12345678901234567890,1.10],"none":{},"q":"a\"b"}`)},
		brock.Message{Payload: []byte{0xff, 0xfe, 0}},
		brock.Message{Key: "gone"},
		brock.Message{Payload: []byte{}},
		brock.Message{Payload: slices.Repeat([]byte("long "), 10_000)})

	b := newTab(t, s)
	b.open(orders)
	b.click("#messages summary")
	b.see(".payload", "{\n  \"id\": 9007199254740993,\n  \"item\": \"tea, {green}\"\n}")
	b.see(".fields", "Avro, version 1")

	b.click(`nav a[href="#public/default/mixed"]`)
	b.count("#messages li", 5)
	b.see("#messages li:nth-child(2) .badge", "empty")
	b.see("#messages li:nth-child(3) .badge", "tombstone")
	b.see("#messages li:nth-child(4)", "base64 //4A")
	b.click("#messages li:nth-child(5) summary")
	b.see(".payload", "{\n  \"n\": [\n    12345678901234567890,\n    1.10\n  ],\n  \"none\": {},\n  \"q\": \"a\\\"b\"\n}")
	b.click("#messages li:nth-child(1) summary")
	b.see("#messages li:nth-child(1)", "Cut short")
}

func TestRedriveAndDiscard(t *testing.T) {
	t.Parallel()
	const total = 60 // more than the page draws at first
	s := newService(t, false)
	handled := s.deadLetter("card declined", numbered(total)...)
	b := newTab(t, s)
	b.open("")
	b.see("#attention", "billing on public/default/orders")
	b.click(`#attention a[href$="/billing"]`)
	b.see("#letters li", "1 attempt card declined")
	b.expect(`document.querySelector('#redrive').disabled && document.querySelector('#discard').disabled`)

	b.click("#letters li:nth-child(2) input")
	b.click("#redrive")
	if key := receive(t, handled); key != "A-2" {
		t.Errorf("the handler got %s, want A-2", key)
	}
	b.see("#outcome", "Gave 1 dead letter back to billing.")
	b.see("#letters", "Showing the 50 oldest of 59")

	b.click("#letters li:nth-child(1) input")
	b.click("#letters li:nth-child(2) input")
	b.click("#discard")
	b.see("dialog", "Discard 2 dead letters?")
	b.click("#confirm-no")
	b.count("dialog[open]", 0)
	b.see("#letters", "2 selected")
	if n := len(s.listed()); n != total-1 {
		t.Errorf("%d letters are listed after Cancel, want %d", n, total-1)
	}
	b.click("#discard")
	b.click("#confirm-yes")
	b.see("#outcome", "Discarded 2 dead letters.")
	if keys := s.listed(); len(keys) != total-3 || keys[0] != "A-4" {
		t.Errorf("the letters are %v, want those from A-4 on", keys)
	}

	b.see("#letters", "Showing the 50 oldest of 57")
	b.click("#select-all")
	b.click("#select-rest")
	b.see("#letters", "All 57 selected")
	b.click("#redrive")
	for _, want := range numbered(total)[3:] {
		if key := receive(t, handled); key != want.Key {
			t.Fatalf("the handler got %s, want %s", key, want.Key)
		}
	}
	b.see("#letters", "billing has none")
}

func TestReadOnlyOffersNoActions(t *testing.T) {
	t.Parallel()
	s := newService(t, true)
	s.deadLetter("card declined", numbered(1)...)
	b := newTab(t, s)
	b.open(orders)
	b.see("#read-only", "read-only")
	b.see("#letters li", "card declined")
	b.expect(`!document.querySelector('main button, main input')`)
}

func TestPollingLeavesTheReaderAlone(t *testing.T) {
	t.Parallel()
	s := newService(t, false)
	s.deadLetter("card declined", numbered(30)...)
	check(t, s.subscribe(brock.SubscriptionConfig{Topic: "orders", Name: "audit"}).Close())
	b := newTab(t, s)
	b.open(orders)
	b.click("#messages summary")
	b.see("#messages .payload", "an order")
	b.click("#letters input[aria-label]")
	run(b, chromedp.Evaluate[chromedp.Void](`
		getSelection().selectAllChildren(document.querySelector('#messages .payload'));
		scrollTo(0, 300);
		window.focused = document.activeElement`))

	s.publish("orders", numbered(25)...)
	b.see(".chart:last-child .legend", "audit 25")
	b.see("#subscriptions", "No consumer is attached.")
	b.see("#messages", "Paused")
	b.expect(`focused.checked && document.activeElement === focused`)
	b.expect(`scrollY === 300 && getSelection().toString().trim() === 'an order'`)
	b.expect(`document.querySelector('#messages details[open] .key').textContent === 'A-30'`)

	s.down.Store(true)
	b.see("#lost", "Connection lost")
	s.down.Store(false)
	b.see("#connection", "Live")
	b.expect(`!document.querySelector('#lost').checkVisibility() && focused.checked && focused.isConnected`)

	b.click("#messages summary")
	b.click("main h1")
	b.see("#messages li:first-child .key", "A-25")
}

func TestFindingATopic(t *testing.T) {
	t.Parallel()
	s := newService(t, false)
	for i := range 250 {
		s.topic(fmt.Sprintf("shop/till-%03d", i))
	}
	check(t, s.triggers.Create(t.Context(), trigger.Trigger{Name: "receipts", Namespace: "shop", Topic: "till-007", Function: s.url + "never-called"}))
	b := newTab(t, s)
	b.open("")
	b.see("#triggers", "receipts")
	b.count("#topics a", 200)
	b.see("#topics-note", "Filter to find the rest")

	b.do(chromedp.SendKeys(chromedp.CSS("#filter"), "SHOP 249"))
	b.count("#topics a", 1)
	b.see("#topics h2", "public/shop")
	b.do(chromedp.KeyEvent(kb.Tab), chromedp.KeyEvent(kb.Enter))
	b.see("main h1", "public/shop/till-249")
	b.see("#messages", "Nothing has been published")

	run(b, chromedp.Evaluate[chromedp.Void](`history.back()`))
	b.click("#triggers .title a")
	b.see("main h1", "public/shop/till-007")

	run(b, chromedp.Evaluate[chromedp.Void](`location.hash = 'public/shop/absent'`))
	b.see("main", "There is no topic public/shop/absent")

	check(t, s.log.Close())
	b.see("#store-error", "stopped accepting writes")
}
