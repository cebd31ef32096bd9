package main

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/brock/brock/internal/killtest"
	"github.com/brock/brock/internal/testkit"
)

// urlVariable tells a child process where the endpoints are. They are in the test's process, so that they outlive the kill.
const urlVariable = "BROCK_TEST_WEBHOOKS_URL"

func TestMain(m *testing.M) { killtest.Main(m, killtest.Programs{"sender": serveWhatIsStored}) }

// serveWhatIsStored publishes nothing, so all that it delivers has come from the disk.
func serveWhatIsStored(dir string) {
	// Whatever a killed child has logged fails the test, and reaching a rate is logged as mere information.
	slog.SetLogLoggerLevel(slog.LevelWarn)
	// The timeout only ends a child that would otherwise wait for ever for a lost event.
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	q := openQueue(ctx, filepath.Join(dir, "store"))
	defer q.close()
	serve(ctx, q, poster{&http.Client{}, os.Getenv(urlVariable)}, dir, os.Stdout)
}

func sender(t *testing.T, dir, url string) *exec.Cmd {
	t.Helper()
	cmd := killtest.Child(t, "sender", dir)
	cmd.Env = append(cmd.Env, urlVariable+"="+url)
	return cmd
}

// firstOfEach leaves out the repeats that a crash may cause.
func firstOfEach(events []string) (firsts []string) {
	for _, event := range events {
		if !slices.Contains(firsts, event) {
			firsts = append(firsts, event)
		}
	}
	return firsts
}

func TestAKilledSenderCarriesOn(t *testing.T) {
	testkit.SkipIfShort(t, "runs two processes on the real clock")
	t.Parallel()
	ctx, dir := t.Context(), t.TempDir()
	q := openQueue(ctx, filepath.Join(dir, "store"))
	sendEvents(ctx, q)
	q.remind(ctx, "steady", "unpaid-invoice", time.Now().Add(reminderDelay))
	q.remind(ctx, "busy", "renewal", time.Now().Add(time.Hour))
	q.close()

	// Until the kill, the steady customer stops answering after five events. So the kill is sure to come midway.
	fakes := newEndpoints()
	before := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/steady" && len(fakes.callsTo("steady")) == 5 {
			r.URL.Path = "/dead"
		}
		fakes.ServeHTTP(w, r)
	}))
	killed := sender(t, dir, before.URL)
	killtest.After(t, killed, 1, 0) // Its first line says that it has written audit rows.
	before.Close()
	testkit.WantEqual(t, "the first process's success", killed.ProcessState.Success(), false)
	auditedBefore := auditRows(dir)

	after := httptest.NewServer(fakes)
	defer after.Close()
	if out, err := sender(t, dir, after.URL).CombinedOutput(); err != nil {
		t.Fatalf("the second process: %v\n%s", err, out)
	}

	var all []string
	for _, customer := range []string{"steady", "busy", "flaky"} {
		events := accepted(fakes.callsTo(customer))
		all = append(all, events...)
		want := eventsFor(customer)
		if customer == "steady" {
			want = append(want, "unpaid-invoice")
		}
		testkit.WantList(t, customer, firstOfEach(events), want...)
	}
	for _, row := range auditedBefore {
		if rest := all[slices.Index(all, eventOf(row))+1:]; slices.Contains(rest, eventOf(row)) {
			t.Errorf("%s was sent again, though its ack was stored before the kill", eventOf(row))
		}
	}
	wantEachEventAuditedOnce(t, dir)

	q = openQueue(ctx, filepath.Join(dir, "store"))
	defer q.close()
	testkit.WantEqual(t, "the later reminder is still there to cancel", q.cancelReminder(ctx, "renewal"), true)
}
