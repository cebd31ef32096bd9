package browser

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// patience bounds each step. It is only ever used up by a test that fails.
const patience = 90 * time.Second

func findChromium(t *testing.T) string {
	t.Helper()
	if path := os.Getenv("BROCK_CHROMIUM"); path != "" {
		return path
	}
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	const reason = "there is no chromium, chromium-browser or google-chrome on the PATH, and BROCK_CHROMIUM is not set"
	if os.Getenv("BROCK_REQUIRE_CHROMIUM") == "1" {
		t.Fatal(reason)
	}
	t.Skip(reason)
	return ""
}

// A tab is the page of one service in a new browser. The test fails if the
// page logs an error, or asks for anything outside the handler's prefix.
type tab struct {
	t   *testing.T
	ctx context.Context
	s   *service

	mu       sync.Mutex
	requests int
	problems []string
}

func newTab(t *testing.T, s *service) *tab {
	t.Helper()
	opts := []chromedp.ExecAllocatorOption{chromedp.ExecPath(findChromium(t)), chromedp.UserDataDir(t.TempDir()), chromedp.Flag("no-sandbox", os.Getuid() == 0)}
	for name := range strings.FieldsSeq("headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync") {
		opts = append(opts, chromedp.Flag(name, true))
	}
	ctx, stopBrowser := chromedp.NewExecAllocator(context.Background(), opts...)
	t.Cleanup(stopBrowser)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)

	b := &tab{t: t, ctx: ctx, s: s}
	check(t, chromedp.Listen(ctx, b.observe))
	t.Cleanup(func() {
		// A browser that is asked to close stops writing to its directory, where a killed one's children may not.
		closing, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		if err := chromedp.Cancel(closing); err != nil {
			t.Logf("closing the browser: %v", err)
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.requests == 0 {
			t.Error("no request was seen, so none was checked")
		}
		for _, problem := range b.problems {
			t.Error(problem)
		}
	})
	b.do(chromedp.EmulateViewport(1280, 1000))
	// The page rests for minutes after a read that took a second, as any may on a busy machine. So the clock for that moves only when a test sets it.
	b.runOnEachLoad(`window.stopwatch = 0; performance.now = () => stopwatch`)
	return b
}

func (b *tab) runOnEachLoad(script string) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{Source: script})
	check(b.t, err)
}

func (b *tab) observe(event any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch e := event.(type) {
	case *network.EventRequestWillBeSent:
		b.requests++
		if !strings.HasPrefix(e.Request.URL, b.s.url) {
			b.problems = append(b.problems, "a request went to "+e.Request.URL)
		}
	case *runtime.EventExceptionThrown:
		b.problems = append(b.problems, (&chromedp.ExceptionError{ExceptionDetails: e.ExceptionDetails}).Error())
	case *runtime.EventConsoleAPICalled:
		b.problems = append(b.problems, fmt.Sprintf("the page called console.%s", e.Type))
	case *log.EventEntryAdded:
		if e.Entry.Level == log.EntryLevelError && !provoked(e.Entry) {
			b.problems = append(b.problems, fmt.Sprintf("console error: %s (%s)", e.Entry.Text, e.Entry.URL))
		}
	}
}

// provoked reports whether an entry is Chromium's own note of a refused login or a staged outage.
func provoked(e *log.Entry) bool {
	status := func(code int) bool { return strings.Contains(e.Text, fmt.Sprint("status of ", code)) }
	return e.Source == log.EntrySourceNetwork && (status(http.StatusUnauthorized) || status(http.StatusBadGateway))
}

func run[T any](b *tab, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	check(b.t, err)
	return result
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	run(b, chromedp.Steps(steps...))
}

// wait returns once a JavaScript expression is true. Unlike chromedp.Poll, it outlasts a reload and needs no eval.
func (b *tab) wait(format string, args ...any) {
	b.t.Helper()
	condition := fmt.Sprintf(format, args...)
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	for tick := time.Tick(50 * time.Millisecond); ctx.Err() == nil; <-tick {
		if met, _ := chromedp.Run(ctx, chromedp.Evaluate[bool]("Boolean("+condition+")")); met {
			return
		}
	}
	b.t.Fatalf("never true: %s\nThe page says:\n%s", condition, run(b, chromedp.Evaluate[string]("document.body.innerText")))
}

// expect checks a JavaScript expression without waiting.
func (b *tab) expect(condition string) {
	b.t.Helper()
	if !run(b, chromedp.Evaluate[bool]("Boolean("+condition+")")) {
		b.t.Errorf("not true: %s", condition)
	}
}

// see waits until a visible element that matches the selector has the text.
func (b *tab) see(selector, text string) {
	b.t.Helper()
	b.wait(`[...document.querySelectorAll(%q)].some((e) => e.checkVisibility() && e.textContent.includes(%q))`, selector, text)
}

func (b *tab) count(selector string, n int) {
	b.t.Helper()
	b.wait(`document.querySelectorAll(%q).length === %d`, selector, n)
}

// click aims the mouse as a person does, since a live list may replace a node before chromedp.Click has measured it.
func (b *tab) click(selector string) {
	b.t.Helper()
	b.see(selector, "")
	at := run(b, chromedp.Evaluate[[2]float64](fmt.Sprintf(`{
		const element = document.querySelector(%q);
		element.scrollIntoView({block: 'center'});
		const box = element.getClientRects()[0];
		[box.x + box.width / 2, box.y + box.height / 2];
	}`, selector)))
	b.do(chromedp.MouseClickXY(at[0], at[1]))
}

func (b *tab) enterSecret(text string) {
	b.t.Helper()
	b.see("#login", "Admin secret")
	b.do(chromedp.SendKeys(chromedp.CSS("#secret"), text+kb.Enter))
}

// open logs in at an address such as "#public/default/orders".
func (b *tab) open(hash string) {
	b.t.Helper()
	b.do(chromedp.Navigate(b.s.url + hash))
	b.enterSecret(secret)
	b.see("#connection", "Live")
}

// goTo changes the address, as a link would.
func (b *tab) goTo(hash string) {
	b.t.Helper()
	run(b, chromedp.Evaluate[chromedp.Void](fmt.Sprintf(`location.hash = %q`, hash)))
}

// enter replaces what a field holds, and presses Enter in it.
func (b *tab) enter(selector, text string) {
	b.t.Helper()
	b.see(selector, "")
	run(b, chromedp.Evaluate[chromedp.Void](fmt.Sprintf(`document.querySelector(%q).value = ''`, selector)))
	b.do(chromedp.SendKeys(chromedp.CSS(selector), text+kb.Enter))
}

// texts returns that of each element that matches a selector.
func (b *tab) texts(selector string) []string {
	b.t.Helper()
	return run(b, chromedp.Evaluate[[]string](fmt.Sprintf(`[...document.querySelectorAll(%q)].map((e) => e.textContent)`, selector)))
}

// list waits until the elements that match a selector have exactly these texts.
func (b *tab) list(selector string, texts ...string) {
	b.t.Helper()
	b.wait(`[...document.querySelectorAll(%q)].map((e) => e.textContent).join('|') === %q`, selector, strings.Join(texts, "|"))
}

// press clicks a button once it is on. A button is off while an action runs.
func (b *tab) press(selector string) {
	b.t.Helper()
	b.wait(`document.querySelector(%q)?.ariaDisabled === null`, selector)
	b.click(selector)
}

func (b *tab) confirm(question string) {
	b.t.Helper()
	b.see("#confirm", question)
	b.click("#confirm-yes")
}
