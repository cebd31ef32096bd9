package admin_test

// These tests measure the heap of the whole process, so none of them is parallel.

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/api"
	"github.com/brock/brock/internal/testkit"
)

// peek gathers what the client streams.
func (s *service) peek(ctx context.Context, topic string, limit int, v api.View) (peeked api.Peeked, err error) {
	begin := func(start api.Peeked) error {
		peeked = start
		return nil
	}
	each := func(r api.Record) error {
		peeked.Records = append(peeked.Records, r)
		return nil
	}
	err = s.Peek(ctx, topic, limit, v, begin, each)
	return peeked, err
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the second empties the pools
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// A watchedResponse calls a function before each write, and keeps what is written.
type watchedResponse struct {
	*httptest.ResponseRecorder
	onWrite func()
}

func (w watchedResponse) Write(p []byte) (int, error) {
	w.onWrite()
	return w.ResponseRecorder.Write(p)
}

func TestRoutesThatShowMessagesHoldFewAtOnce(t *testing.T) {
	testkit.SkipIfShort(t, "needs more messages than the caches hold")
	const count, size = 64, 1 << 20
	s := startService(t, false)
	must(s.log.ConfigureTopic(s.ctx, "t", brock.TopicConfig{Partitions: count}))
	for range count {
		s.publish("t", brock.Message{Payload: make([]byte, size)})
	}
	must(s.log.Reap(s.ctx))

	for _, route := range []string{"peek?limit=1000&", "tail?limit=1000&", "messages?"} {
		ctx, cancel := context.WithCancel(s.ctx)
		before := liveHeap()
		var held int64
		w := watchedResponse{ResponseRecorder: httptest.NewRecorder()}
		shown := func() int { return strings.Count(w.Body.String(), `"seq"`) }
		w.onWrite = func() {
			if shown() == 1 {
				held = max(held, liveHeap()-before)
			}
			if shown() == count-1 && strings.HasPrefix(route, "tail") {
				cancel()
			}
		}
		s.handler.ServeHTTP(w, signed("GET", "/api/"+route+"topic=t&cut=1", "").WithContext(ctx))
		cancel()
		want(t, route+" messages", shown(), count)
		if held > count*size/3 {
			t.Errorf("%s held %d MiB for messages of 1 MiB", route, held>>20)
		}
	}
}

func TestAPeekIsTheJSONOfItsType(t *testing.T) {
	s := startService(t, false)
	s.publish("t", brock.Message{Key: "<a>", Payload: []byte("1\n")}, brock.Message{Key: "b"})
	for limit := range 3 {
		got := answer(s.handler, signed("GET", fmt.Sprint("/api/peek?topic=t&limit=", limit), "")).Body.String()
		peeked := must(s.peek(s.ctx, "t", limit, api.View{}))
		want(t, "records", len(peeked.Records), limit)
		peeked.Records = append([]api.Record{}, peeked.Records...)
		var whole strings.Builder
		must(0, api.NewEncoder(&whole).Encode(peeked))
		want(t, "answer", got, whole.String())
	}
}

type cannedTransport struct{ body string }

func (c cannedTransport) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(c.body))}, nil
}

func TestAPeekThatFailsHalfwayCannotPassForWhole(t *testing.T) {
	s := startService(t, false)
	large := brock.Message{Payload: make([]byte, 2<<20)}
	s.publish("t", large, large)
	w := watchedResponse{httptest.NewRecorder(), func() { _ = s.log.DeleteTopic(s.ctx, "t") }}
	s.handler.ServeHTTP(w, signed("GET", "/api/peek?topic=t&cut=1", ""))
	body := w.Body.String()
	want(t, "is JSON", json.Valid([]byte(body)), false)

	s.Transport = cannedTransport{body}
	peeked, err := s.peek(s.ctx, "t", 2, api.View{})
	wantError(t, err, brock.ErrNotFound, "deleted")
	want(t, "records before the error", len(peeked.Records), 1)

	for end := range strings.Index(body, `"error"`) {
		s.Transport = cannedTransport{body[:end]}
		if _, err := s.peek(s.ctx, "t", 2, api.View{}); err == nil || !strings.Contains(err.Error(), "cut short") {
			t.Fatalf("got %v for the answer %s", err, body[:end])
		}
	}
}

func TestARequestIsRefusedAsSoonAsItPassesALimit(t *testing.T) {
	testkit.SkipIfShort(t, "sends requests of the largest size")
	s := startService(t, false)
	s.fail("cause")
	var properties strings.Builder
	for i := range 200_000 {
		fmt.Fprintf(&properties, `{"name":"%0100d"},`, i)
	}
	const publish, inMessage = "messages?topic=new", `{"messages":[{"payload":"","properties":[`
	for _, c := range []struct {
		target, body, cause string
		status              int
		allowedMiB          uint64
	}{
		{publish, `{"messages":[` + strings.Repeat(`{"payload":"abc"},`, 3_000_000) + `{}]}`, "100000 messages", 413, 192},
		{publish, inMessage + strings.Repeat(`{},`, 3_000_000) + `{}]}]}`, "twice", 400, 1},
		{publish, inMessage + properties.String() + `{}]}]}`, "MaxMessageBytes", 413, 48},
		{"discard?topic=orders&subscription=billing", `{"ids":[` + strings.Repeat(`{},`, 1_300_000) + `{}]}`, "items", 413, 24},
		{"seek?topic=orders&subscription=billing", `{"partitions":[` + strings.Repeat(`0,`, 2_000_000) + `0]}`, "items", 413, 24},
	} {
		r := signed("POST", "/api/"+c.target, c.body)
		allocated := testkit.AllocatedBy(func() { wantAnswer(t, s.handler, r, c.status, c.cause) })
		t.Logf("%s: %d MiB allocated for a body of %d MiB", c.cause, allocated>>20, len(c.body)>>20)
		if allocated > c.allowedMiB<<20 {
			t.Errorf("refusing for %q allocated %d MiB, want at most %d", c.cause, allocated>>20, c.allowedMiB)
		}
	}
	wantError(t, errorOf(s.log.LookupTopic(s.ctx, "new")), brock.ErrNotFound, "new")
}

func TestReadingABatchStopsInsideAValueThatIsTooLong(t *testing.T) {
	body := strings.NewReader(`{"messages":[{"payload":"` + strings.Repeat("x", 8<<20) + `"}]}`)
	wantError(t, errorOf(api.ReadBatch(body, 1000)), brock.ErrTooLarge, "MaxMessageBytes is 1000")
	if body.Len() < 4<<20 {
		t.Errorf("only %d bytes were left unread", body.Len())
	}
}
