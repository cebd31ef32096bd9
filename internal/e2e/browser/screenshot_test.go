package browser

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/brock/brock"
	"github.com/brock/brock/avro"
	"github.com/brock/brock/trigger"
)

var (
	screenshot = flag.String("screenshot", "", "stage some traffic, and write a picture of the page to this `file`")
	gallery    = flag.String("gallery", "", "with -screenshot, also write the views in light, dark and narrow to this `directory`")
)

func TestScreenshot(t *testing.T) {
	if *screenshot == "" {
		t.Skip("it needs -screenshot")
	}
	s := newService(t, false)
	b := newTab(t, s)
	stageShop(s)
	b.open("")
	b.wait(`document.querySelector('.chart:last-child .series')?.getBBox().width > 900`) // of 1000: the chart is nearly full
	b.capture(*screenshot, "light", 1280, 900)
	if *gallery == "" {
		return
	}

	b.captureAll("overview")
	b.goTo(orders)
	b.click("#messages summary")
	b.captureAll("topic")
	b.goTo("#public/site/pages/search")
	b.click("#holdups summary")
	b.captureAll("stuck")
	b.goTo(billing)
	b.see("#causes", "declined")
	b.click(tickOf(1))
	b.click("#letters summary")
	b.captureAll("subscription")
	b.goTo("#dead-letters")
	b.see("#causes", "declined")
	b.captureAll("letters")
	s.free.Store(30 << 20)
	b.see("#alarms", "The disk is full")
	s.down.Store(true)
	b.see("#lost", "Connection lost")
	b.captureAll("offline")
}

func (b *tab) captureAll(view string) {
	b.t.Helper()
	b.capture(filepath.Join(*gallery, view+"-narrow.png"), "light", 390, 1700)
	b.expect(`document.documentElement.scrollWidth <= innerWidth`)
	for _, scheme := range []string{"light", "dark"} {
		b.capture(filepath.Join(*gallery, view+"-"+scheme+".png"), scheme, 1280, 1300)
	}
}

func (b *tab) useScheme(scheme string) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	check(b.t, err)
}

func (b *tab) capture(path, scheme string, width, height int64) {
	b.t.Helper()
	b.useScheme(scheme)
	_, err := chromedp.Call(b.ctx, emulation.SetScrollbarsHidden, emulation.SetScrollbarsHiddenParams{Hidden: true})
	check(b.t, err)
	b.do(chromedp.EmulateViewport(width, height))
	run(b, chromedp.Evaluate[chromedp.Void](`scrollTo(0, 0)`))
	check(b.t, os.WriteFile(path, run(b, chromedp.CaptureScreenshot()), 0o644))
}

type order struct {
	Customer string `avro:"customer"`
	Item     string `avro:"item"`
	Cents    int    `avro:"cents"`
}

// stageShop runs a shop whose billing cannot keep up with its orders. It sleeps because the charts show real time.
func stageShop(s *service) {
	t := s.t
	succeed := func(context.Context, *brock.Delivery) error { return nil }
	causes := map[string]string{
		"A-1003": "charge: card declined (insufficient funds)",
		"A-1011": `charge: currency "XTS" is not supported`,
		"A-1024": "charge: payment gateway: 502 Bad Gateway",
	}
	s.handle(brock.SubscriptionConfig{Topic: "orders", Name: "shipping"}, succeed)
	s.handle(brock.SubscriptionConfig{Topic: "orders", Name: "billing", Mode: brock.Shared, Workers: 4, Retry: brock.Retry{Backoff: 20 * time.Millisecond}},
		func(_ context.Context, d *brock.Delivery) error {
			time.Sleep(100 * time.Millisecond)
			if cause, ok := causes[d.Key]; ok {
				return errors.New(cause)
			}
			if d.ID.Seq%50 == 0 && d.Attempt == 1 {
				return brock.RetryAfter(errors.New("charge: payment gateway: 429 Too Many Requests"), 5*time.Second)
			}
			return nil
		})
	s.handle(brock.SubscriptionConfig{Topic: "site/clicks", Name: "analytics"}, succeed)
	search := s.subscribe(brock.SubscriptionConfig{Topic: "site/pages", Name: "search"})
	s.publish("site/pages", brock.Message{Key: "/fa/about", Payload: []byte("{\"title\":\"دربارهٔ کتاب\u200cهای ما (۲)\",\"words\":-1}")})
	s.publish("site/pages", numbered(1200)...)
	s.jam(search, "index page: words must not be negative")
	s.publish("orders", brock.Message{Key: "A-0977", Schedule: &brock.Schedule{Name: "remind-A-0977", At: time.Now().Add(26 * time.Hour)}})
	s.topic("refunds")
	s.topic("warehouse/stock")

	function := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(function.Close)
	check(t, s.triggers.Create(t.Context(), trigger.Trigger{
		Name: "restock", Namespace: "warehouse", Topic: "picks", Function: function.URL + "/restock", MaxRetries: 3, ErrorTopic: "errors",
	}))
	s.background(s.triggers.Run)

	codec, err := avro.NewCodec[order]()
	check(t, err)
	publisher, clicks, picks := codec.Publisher(s.topic("orders")), s.topic("site/clicks"), s.topic("warehouse/picks")
	items := []string{"teapot", "green tea", "kettle", "strainer", "two cups"}
	s.background(func(ctx context.Context) (err error) {
		for n := 0; err == nil; n++ {
			time.Sleep(time.Duration(float64(time.Second) / (62 + 24*math.Sin(float64(n)/110))))
			value := order{Customer: fmt.Sprint("C-", 100+n*37%900), Item: items[n%len(items)], Cents: 450 + n*731%60*50}
			_, err = publisher.Publish(ctx, avro.Message[order]{Key: fmt.Sprint("A-", 1001+n), Value: &value})
			if err == nil {
				_, err = clicks.Publish(ctx, numbered(4)...)
			}
			if err == nil && n%8 == 0 {
				_, err = picks.Publish(ctx, numbered(1)...)
			}
		}
		if errors.Is(err, brock.ErrDiskFull) {
			return nil // The gallery ends with a full disk.
		}
		return err
	})
}
