package admin_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/admin"
	"github.com/brock/brock/internal/api"
	"github.com/brock/brock/internal/testkit"
)

func serveForBenchmark(b *testing.B) (*testkit.Store, *api.Client) {
	b.Helper()
	s := testkit.OpenStore(b, brock.Options{NoSync: true, MaintenanceInterval: brock.Unlimited})
	server := httptest.NewServer(must(admin.NewHandler(s.Log, admin.Options{Secret: secret})))
	b.Cleanup(server.Close)
	return s, &api.Client{Base: server.URL, Secret: secret, Transport: server.Client().Transport}
}

// pollAsThePageDoes returns the age of the oldest figure that it was given.
func pollAsThePageDoes(client *api.Client, query string, until time.Time) (oldest time.Duration) {
	for time.Now().Before(until) {
		r := must(http.NewRequestWithContext(context.Background(), http.MethodGet, client.Base+"/api/overview?"+query, nil))
		admin.Sign(r, nil, secret)
		resp, err := client.Transport.RoundTrip(r)
		must(0, err)
		var answer struct {
			AsOf      time.Time
			PollAfter int64
		}
		must(0, json.Unmarshal(must(io.ReadAll(resp.Body)), &answer))
		must(0, resp.Body.Close())
		oldest = max(oldest, time.Since(answer.AsOf))
		time.Sleep(time.Duration(answer.PollAfter) * time.Millisecond)
	}
	return oldest
}

// Each of 10,000 topics has a stuck subscription, and a dead-letter topic besides. The CPU is
// the whole process's, so it includes the client's. A minute with no page is taken off.
func BenchmarkOpenPage(b *testing.B) {
	s, client := serveForBenchmark(b)
	for i := range 10_000 {
		topic := fmt.Sprint("t", i)
		sub := s.MustSubscribe(brock.SubscriptionConfig{Topic: topic, Name: "s"})
		s.Publish(topic, "a", "b")
		must(0, sub.Nack(s.Ctx, must(sub.Receive(s.Ctx)), brock.RetryAfter(testkit.ErrDeclined, time.Hour)))
	}
	must(0, s.Verify(s.Ctx)) // checkpoints now what would otherwise fall in a measured minute
	s.Stats()
	runtime.GC()
	percentWith := func(pages int) (percent float64, oldest time.Duration) {
		began, before := time.Now(), testkit.CPUTime(b)
		ages := make([]time.Duration, pages)
		var open sync.WaitGroup
		for i := range pages {
			open.Go(func() { ages[i] = pollAsThePageDoes(client, "filter=t1&topic=t17", began.Add(time.Minute)) })
		}
		time.Sleep(time.Minute)
		open.Wait()
		for _, age := range ages {
			oldest = max(oldest, age)
		}
		return 100 * (testkit.CPUTime(b) - before).Seconds() / time.Since(began).Seconds(), oldest
	}
	for b.Loop() {
		idle, _ := percentWith(0)
		one, oldest := percentWith(1)
		five, _ := percentWith(5)
		b.ReportMetric(one-idle, "cpu-%-1-page")
		b.ReportMetric(five-idle, "cpu-%-5-pages")
		b.ReportMetric(oldest.Seconds(), "oldest-figure-s")
	}
}

// A million dead letters of 200 bytes, each with a cause of its own.
func BenchmarkMillionLetters(b *testing.B) {
	const total, batch = 1_000_000, 10_000
	s, client := serveForBenchmark(b)
	sub := s.MustSubscribe(brock.SubscriptionConfig{Topic: "orders", Name: "billing", Mode: brock.Shared})
	msgs := make([]brock.Message, batch)
	for done := 0; done < total; done += batch {
		for i := range msgs {
			msgs[i] = brock.Message{Key: fmt.Sprint("A-", done+i), Payload: fmt.Appendf(nil, "%200d", done+i)}
		}
		must(s.MustTopic("orders").Publish(s.Ctx, msgs...))
		for range batch {
			d := must(sub.Receive(s.Ctx))
			must(0, sub.Nack(s.Ctx, d, brock.Permanent(fmt.Errorf("order %s: card declined", d.Key))))
		}
	}
	timed := func(unit string, work func()) {
		began := time.Now()
		work()
		b.ReportMetric(float64(time.Since(began).Milliseconds()), unit)
	}
	find := func(filter api.LetterFilter, after string) []api.DeadRecord {
		return must(collect(client.FindLetters(s.Ctx, filter, after, 50, api.View{JSON: true})))
	}

	peak := testkit.WatchMemory(b)
	before := testkit.StatusMB("RssAnon")
	var found []api.DeadRecord
	var survey api.Survey
	timed("search-ms", func() { found = find(api.LetterFilter{Search: api.Search{Payload: " 999900"}}, "") })
	timed("last-page-ms", func() { testkit.WantEqual(b, "a page", len(find(api.LetterFilter{}, found[0].Cursor)), 50) })
	timed("count-ms", func() { survey = must(client.Causes(s.Ctx, api.LetterFilter{}, nil)) })
	timed("redrive-ms", func() {
		moved := must(client.Redrive(s.Ctx, "", "", api.Letters{Matching: &api.LetterFilter{Group: survey.Groups[0].Pattern}, Through: survey.Through}))
		testkit.WantEqual(b, "redriven", moved.Count, total)
	})
	b.ReportMetric(peak()-before, "added-MB")
}
