package browser

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/brock/brock"
	"github.com/brock/brock/admin"
	"github.com/brock/brock/internal/api"
	"github.com/brock/brock/trigger"
)

const (
	orders  = "#public/default/orders"
	billing = orders + "/billing"
)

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
	b.runOnEachLoad(`delete Crypto.prototype.subtle`)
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

func TestReadOnlyOffersNoActions(t *testing.T) {
	t.Parallel()
	s := newService(t, true)
	s.deadLetter("card declined", numbered(1)...)
	s.jam(s.subscribe(brock.SubscriptionConfig{Topic: "orders", Name: "audit", Start: brock.Earliest}), "no route to host")
	s.publish("orders", brock.Message{Schedule: &brock.Schedule{At: time.Now().Add(time.Hour)}})
	b := newTab(t, s)
	b.open(billing)
	b.see("#read-only", "read-only")
	b.click("#letters summary")
	b.see("#letters .record", "card declined")
	const offersNoChange = `![...document.querySelectorAll('main :is(button, .command, .records input)')].some((e) => e.textContent !== 'Search')`
	b.expect(offersNoChange)
	for hash, part := range map[string]string{orders: "#schedules li", orders + "/audit": "#holdups li", "#dead-letters": "#letters li"} {
		b.goTo(hash)
		b.see(part, "")
		b.expect(offersNoChange)
	}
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
	b.do(chromedp.SendKeys(chromedp.CSS(`#messages [name=key]`), "half typed"))
	run(b, chromedp.Evaluate[chromedp.Void](`window.focused = document.activeElement`))

	s.publish("orders", numbered(25)...)
	b.see(".chart:last-child .legend", "audit 25")
	b.see("#messages", "There are newer ones")
	b.expect(`document.activeElement === focused && focused.value === 'half typed'`)
	b.expect(`document.querySelector('#messages details[open] .key').textContent === 'A-30'`)

	run(b, chromedp.Evaluate[chromedp.Void](`getSelection().selectAllChildren(document.querySelector('#messages .payload')); scrollTo(0, 300)`))
	s.publish("orders", numbered(2)...)
	b.see(".chart:last-child .legend", "audit 27")
	b.expect(`scrollY === 300 && getSelection().toString().trim() === 'an order'`)

	b.click("#messages summary")
	b.click("main h1")
	b.see("#messages li:first-child .key", "A-2")
}

func TestASlowReadIsRepeatedOnlyAfterARest(t *testing.T) {
	t.Parallel()
	s := newService(t, false)
	s.publish("orders", numbered(1)...)
	asked, mayAnswer := make(chan struct{}), make(chan struct{})
	noteAsked := sync.OnceFunc(func() { close(asked) })
	s.intercept.Store(new(interceptor(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/peek") {
			noteAsked()
			select {
			case <-mayAnswer:
			case <-r.Context().Done():
			}
		}
		next.ServeHTTP(w, r)
	})))
	b := newTab(t, s)
	b.open(orders)
	receive(t, asked)
	run(b, chromedp.Evaluate[chromedp.Void](`stopwatch = 2000`))
	close(mayAnswer)
	b.list(messageKeys, "A-1")

	s.publish("orders", numbered(2)[1:]...)
	b.see("#messages", "There are newer ones")
	b.list(messageKeys, "A-1")
	run(b, chromedp.Evaluate[chromedp.Void](`stopwatch += 100 * 2000`))
	b.list(messageKeys, "A-2", "A-1")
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
	b.click("#triggers .title .quiet a")
	b.see("main h1", "public/shop/till-007")

	b.goTo("#public/shop/absent")
	b.see("main", "There is no topic public/shop/absent")
}

func TestTheFilterFindsSubscriptions(t *testing.T) {
	t.Parallel()
	s := newService(t, false)
	s.subscribe(brock.SubscriptionConfig{Topic: "orders", Name: "Invoicer", DeadLetter: brock.DeadLetter{Drop: true}})
	s.subscribe(brock.SubscriptionConfig{Topic: "orders", Name: "shipping"})
	b := newTab(t, s)
	b.open("")
	b.list("#topics .name", "orders")
	b.do(chromedp.SendKeys(chromedp.CSS("#filter"), "invoice"))
	b.list("#topics .name, #topics .subscription-link", "orders", "Invoicer")
	b.click("#topics .subscription-link")
	b.see("main h1", "Invoicer")
}
