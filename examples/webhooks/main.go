// Webhooks delivers events to its customers' HTTP endpoints: in order for each customer, at a limited rate, and
// later if an endpoint asks for that. A dead endpoint slows nobody else. Each delivery leaves a row in an audit file.
//
// All that uses brock is in queue.go. The endpoints are the program's own, on loopback.
// To see it survive a crash, give it a directory, kill it, and run it again within 10 minutes.
// A later run publishes its events anew, since their dedup keys have been forgotten.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	eventsPerCustomer = 15
	reminderDelay     = 1500 * time.Millisecond
	// The three customers that answer get all of their events, and one of them gets a reminder too.
	deliverableEvents = 3*eventsPerCustomer + 1
)

var customers = []string{"dead", "steady", "busy", "flaky"}

func main() {
	dir := flag.String("dir", "", "the directory for the store and the audit file; by default a temporary one")
	flag.Parse()
	if *dir == "" {
		*dir = must(os.MkdirTemp("", "brock-webhooks-"))
		defer func() { check(os.RemoveAll(*dir)) }()
	}
	fakes := newEndpoints()
	server := httptest.NewServer(fakes)
	defer server.Close()

	ctx := context.Background()
	q := openQueue(ctx, filepath.Join(*dir, "store"))
	defer q.close()
	sendEvents(ctx, q)
	sendReminders(ctx, q)
	serve(ctx, q, poster{server.Client(), server.URL}, *dir, os.Stdout)
	for _, customer := range customers {
		fmt.Printf("requests to %s: %d\n", customer, len(fakes.callsTo(customer)))
	}
}

func sendEvents(ctx context.Context, q queue) {
	for _, customer := range customers {
		for n := range eventsPerCustomer {
			q.send(ctx, customer, fmt.Sprint(customer, "-", n+1))
		}
	}
}

// sendReminders schedules reminders of two invoices, and one of those is then paid.
func sendReminders(ctx context.Context, q queue) {
	due := time.Now().Add(reminderDelay)
	q.remind(ctx, "steady", "paid-invoice", due)
	q.remind(ctx, "steady", "unpaid-invoice", due)
	q.cancelReminder(ctx, "paid-invoice")
}

// serve delivers and audits until all that can be delivered is in the audit file. A service would go on until SIGTERM.
func serve(ctx context.Context, q queue, to poster, dir string, out io.Writer) {
	audit := openAuditFile(filepath.Join(dir, "audit.txt"))
	defer audit.close()
	if audit.rowCount() >= deliverableEvents {
		return
	}
	g, ctx := errgroup.WithContext(ctx)
	running, stop := context.WithCancel(ctx)
	defer stop()
	writeBatch := func(rows []string) error {
		if err := audit.write(rows); err != nil {
			return err
		}
		if audit.rowCount() >= deliverableEvents {
			stop()
		}
		must(fmt.Fprintf(out, "audited a batch of %d, up to: %s\n", len(rows), rows[len(rows)-1]))
		return nil
	}
	g.Go(func() error { return q.deliver(running, to) })
	g.Go(func() error { return q.audit(running, writeBatch) })
	check(g.Wait())
}

// check ends the program at an error. That is as safe as any other crash.
func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}
