package main

import (
	"context"
	"fmt"
	"go/scanner"
	"go/token"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/brock/brock/internal/testkit"
)

// inMemory calls a handler with no socket, since a wait for a socket would stop the fake clock.
type inMemory struct{ http.Handler }

func (m inMemory) RoundTrip(r *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	m.ServeHTTP(recorder, r)
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	return recorder.Result(), nil
}

func eventsFor(customer string) (events []string) {
	for n := range eventsPerCustomer {
		events = append(events, fmt.Sprint(customer, "-", n+1))
	}
	return events
}

func accepted(calls []call) (events []string) {
	for _, c := range calls {
		if c.status == http.StatusOK {
			events = append(events, c.event)
		}
	}
	return events
}

func auditRows(dir string) []string {
	text := testkit.Must(os.ReadFile(filepath.Join(dir, "audit.txt")))
	return strings.Split(strings.TrimSuffix(string(text), "\n"), "\n")
}

func wantEachEventAuditedOnce(t *testing.T, dir string) {
	t.Helper()
	var got []string
	for _, row := range auditRows(dir) {
		got = append(got, eventOf(row))
	}
	want := slices.Concat(eventsFor("steady"), eventsFor("busy"), eventsFor("flaky"), []string{"unpaid-invoice"})
	slices.Sort(got)
	slices.Sort(want)
	testkit.WantList(t, "the audited events", got, want...)
}

// An outcome is what a whole run of the program has done on a fake clock, on which all times are exact.
type outcome struct {
	*endpoints
	dir, printed string
	start        time.Time
}

func (o outcome) timeOf(c call) time.Duration { return c.at.Sub(o.start).Round(time.Millisecond) }

func runOnFakeClock(t *testing.T) outcome {
	t.Helper()
	o := outcome{endpoints: newEndpoints(), dir: t.TempDir()}
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		q := openQueue(ctx, filepath.Join(o.dir, "store"))
		defer q.close()
		sendEvents(ctx, q)
		o.start = time.Now()
		sendReminders(ctx, q)
		var out strings.Builder
		serve(ctx, q, poster{&http.Client{Transport: inMemory{o.endpoints}}, "http://localhost"}, o.dir, &out)
		o.printed = out.String()
	})
	return o
}

func TestWebhooks(t *testing.T) {
	t.Parallel()
	o := runOnFakeClock(t)
	steady, busy, flaky := o.callsTo("steady"), o.callsTo("busy"), o.callsTo("flaky")

	t.Run("each customer's events arrive in order", func(t *testing.T) {
		testkit.WantList(t, "steady", accepted(steady)[:eventsPerCustomer], eventsFor("steady")...)
		testkit.WantList(t, "busy", accepted(busy), eventsFor("busy")...)
		testkit.WantList(t, "flaky", accepted(flaky), eventsFor("flaky")...)
		testkit.WantEqual(t, "flaky's second answer", flaky[1].status, http.StatusInternalServerError)
	})
	t.Run("a 429 waits for Retry-After and uses no attempt", func(t *testing.T) {
		testkit.WantEqual(t, "the second answer", busy[1].status, http.StatusTooManyRequests)
		testkit.WantEqual(t, "the wait", o.timeOf(busy[2])-o.timeOf(busy[1]), time.Second)
		for _, row := range []string{"busy-2 delivered on attempt 1", "flaky-2 delivered on attempt 2"} {
			testkit.WantEqual(t, row, slices.Contains(auditRows(o.dir), row), true)
		}
	})
	t.Run("a customer waits for its own rate and not for a dead endpoint", func(t *testing.T) {
		const burst, spacing = 10, 100 * time.Millisecond
		for i, c := range steady[:eventsPerCustomer] {
			testkit.WantEqual(t, "the time of "+c.event, o.timeOf(c), time.Duration(max(i+1-burst, 0))*spacing)
		}
		dead := o.callsTo("dead")
		testkit.WantEqual(t, "the requests to the dead endpoint", len(dead), 1)
		testkit.WantEqual(t, "the time of that request", o.timeOf(dead[0]), 0)
	})
	t.Run("a reminder comes on time unless it is cancelled", func(t *testing.T) {
		testkit.WantList(t, "the reminders", accepted(steady)[eventsPerCustomer:], "unpaid-invoice")
		testkit.WantEqual(t, "the time", o.timeOf(steady[eventsPerCustomer]), reminderDelay)
	})
	t.Run("audit rows are written in batches", func(t *testing.T) {
		wantEachEventAuditedOnce(t, o.dir)
		// Each batch waits for 250 ms, and the last row comes after 1.5 s.
		if batches := strings.Count(o.printed, "audited a batch"); batches < 1 || batches > 7 {
			t.Errorf("%d rows were written in %d batches:\n%s", deliverableEvents, batches, o.printed)
		}
	})
}

func TestARedirectIsNoDelivery(t *testing.T) {
	t.Parallel()
	moved := http.NewServeMux()
	moved.Handle("/moved", http.RedirectHandler("/home", http.StatusFound))
	moved.HandleFunc("/home", func(http.ResponseWriter, *http.Request) {})
	err := poster{&http.Client{Transport: inMemory{moved}}, "http://localhost"}.post(t.Context(), "moved", []byte("event"))
	testkit.WantEqual(t, "the error", fmt.Sprint(err), "moved answered 302")
}

func TestRetryAfterIsSecondsOrADate(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		inAnHour := time.Now().Add(time.Hour).UTC().Format(http.TimeFormat)
		for header, want := range map[string]time.Duration{"120": 2 * time.Minute, inAnHour: time.Hour, "": 0, "soon": 0} {
			testkit.WantEqual(t, header, parseRetryAfter(header), want)
		}
	})
}

func TestTheAuditFileMendsACutRowAndSkipsRepeats(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	path := filepath.Join(dir, "audit.txt")
	testkit.Check(t, os.WriteFile(path, []byte("a sent\nb se"), 0o600))
	audit := openAuditFile(path)
	defer audit.close()
	testkit.Check(t, audit.write([]string{"a sent", "b sent"}))
	testkit.WantList(t, "the rows", auditRows(dir), "a sent", "b sent")
}

func TestUnderFortyLinesTouchBrock(t *testing.T) {
	t.Parallel()
	var users []string
	for _, name := range testkit.Must(filepath.Glob("*.go")) {
		source := string(testkit.Must(os.ReadFile(name)))
		if !strings.HasSuffix(name, "_test.go") && strings.Contains(source, `"github.com/brock/brock`) {
			users = append(users, name)
		}
	}
	testkit.WantList(t, "the files that import brock", users, "queue.go")
	if lines := linesOfCode(testkit.Must(os.ReadFile("queue.go"))); lines == 0 || lines >= 40 {
		t.Errorf("queue.go has %d lines of code", lines)
	}
}

// linesOfCode counts the lines after the imports that have more than a comment or closing brackets.
func linesOfCode(source []byte) int {
	file := token.NewFileSet().AddFile("", -1, len(source))
	var tokens scanner.Scanner
	tokens.Init(file, source, nil, 0)
	lines := map[int]bool{}
	pastImports := false
	for {
		position, kind, _ := tokens.Scan()
		switch kind {
		case token.EOF:
			return len(lines)
		case token.RBRACE, token.RPAREN, token.SEMICOLON:
			continue
		case token.TYPE, token.FUNC, token.VAR, token.CONST:
			pastImports = true
		}
		if pastImports {
			lines[file.Line(position)] = true
		}
	}
}
