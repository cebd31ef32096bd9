package admin_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"iter"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/admin"
	"github.com/brock/brock/internal/api"
	"github.com/brock/brock/internal/golden"
	"github.com/brock/brock/trigger"
)

func TestMessagesKeepEveryByte(t *testing.T) {
	t.Parallel()
	s := startService(t, false)
	msgs := []brock.Message{
		{Key: "a", Payload: []byte(`<b>"&\u2028`), ContentType: "text/html", EventTime: time.Unix(-5, 7).UTC()},
		{Key: "\xff\x00", Payload: []byte{0xfe, 0}, Properties: map[string]string{"\xc0": "\x80", "": ""}},
		{Key: "empty", Payload: []byte{}},
		{Key: "deleted"},
		{Payload: make([]byte, 1000)},
	}
	var batch api.Batch
	for _, m := range msgs {
		batch.Messages = append(batch.Messages, api.MessageOf(m))
	}
	published := must(s.Publish(s.ctx, "shop/orders", batch))
	want(t, "topic", published.Topic, "public/shop/orders")
	want(t, "last ID", published.IDs[4], api.ID{Seq: 5})

	stored := must(must(s.log.Topic(s.ctx, "shop/orders")).Peek(s.ctx, 10))
	read := must(collect(s.Read(s.ctx, "shop/orders", api.Position{}, false, api.View{})))
	for i, m := range msgs {
		want(t, "stored", stored[i].Message, m)
		want(t, "read", read[i].Brock(), m)
	}
	peeked := must(s.peek(s.ctx, "shop/orders", 2, api.View{}))
	want(t, "peek", peeked, api.Peeked{Topic: "public/shop/orders", Heads: []uint64{5}, Records: read[3:]})
	want(t, "from 4", must(collect(s.Read(s.ctx, "shop/orders", api.Position{Seq: 4, Partitions: []int{0}}, false, api.View{}))), read[3:])
}

func TestAvroIsShownAsJSONAndCutsKeepCharacters(t *testing.T) {
	t.Parallel()
	s := startService(t, false)
	const schema = `{"type":"record","name":"r","fields":[{"name":"s","type":"string"}]}`
	want(t, "version", must(s.RegisterSchema(s.ctx, "t", schema)).Version, 1)
	want(t, "schemas", must(s.Schemas(s.ctx, "t")), []api.Schema{{Version: 1, Schema: schema}})
	s.publish("t", brock.Message{Payload: []byte("\x12日本語")})

	want(t, "JSON", must(s.peek(s.ctx, "t", 1, api.View{JSON: true})).Records[0].JSON, `{"s":"日本語"}`)
	cut := must(s.peek(s.ctx, "t", 1, api.View{JSON: true, Cut: 11})).Records[0]
	want(t, "cut", []any{cut.JSON, cut.Cut, cut.Size}, []any{`{"s":"日`, true, 10})
	wantError(t, errorOf(s.RegisterSchema(s.ctx, "t", `"int"`)), brock.ErrSchema, "refuses")
}

func TestLookingAndBadRequestsCreateNothing(t *testing.T) {
	t.Parallel()
	s := startService(t, false)
	for _, route := range admin.Routes(s.handler) {
		answer(s.handler, signed(route.Method, route.Path+"?topic=t&subscription=s", "not JSON"))
	}
	for _, c := range []struct{ method, target, body, cause string }{
		{http.MethodPost, "/api/messages?topic=t", `{"messages":[{"key":"k"}]}`, "tombstone"},
		{http.MethodPost, "/api/messages?topic=t", `{"messages":[{"key":"k","payload":null}]}`, "tombstone"},
		{http.MethodPost, "/api/messages?topic=t", `{"messages":[{"key":"k","paylod":"v"}]}`, "paylod"},
		{http.MethodPost, "/api/messages?topic=t", `{"messages":[{"payload":{"a":1}}]}`, "base64"},
		{http.MethodPost, "/api/messages?topic=t", "{\"messages\":[{\"payload\":\"\xff\"}]}", "UTF-8"},
		{http.MethodPost, "/api/messages?topic=t", `{} {}`, "goes on"},
		{http.MethodPost, "/api/messages?topic=a+b", `{}`, "a b"},
		{http.MethodPut, "/api/topic?topic=t", `{"maxAge":"a week"}`, "a week"},
		{http.MethodPut, "/api/topic?topic=t", `{"compatibility":"some"}`, "backward"},
		{http.MethodGet, "/api/stats?a=%zz", "", "query"},
	} {
		wantAnswer(t, s.handler, signed(c.method, c.target, c.body), http.StatusBadRequest, c.cause)
	}
	wantError(t, errorOf(s.RegisterSchema(s.ctx, "t", "{")), brock.ErrSchema, "")
	wantError(t, errorOf(collect(s.Tail(s.ctx, "t", 1, api.View{}))), brock.ErrNotFound, "public/default/t")
	want(t, "topics", must(s.Stats(s.ctx)).Topics, []api.Topic{})

	s.publish("t")
	wantError(t, errorOf(s.peek(s.ctx, "t", api.MaxPeek+1, api.View{})), brock.ErrTooLarge, "1000")
	for _, target := range []string{"peek?limit=-1", "peek?json=maybe", "messages?seq=x", "messages?time=now", "messages?partition=", "dead-letters?cut=x"} {
		wantAnswer(t, s.handler, signed(http.MethodGet, "/api/"+target+"&topic=t", ""), http.StatusBadRequest, "the parameter")
	}
}

func TestTailShowsTheLastAndThenFollows(t *testing.T) {
	t.Parallel()
	s := startService(t, false)
	s.publish("t", brock.Message{Key: "1"}, brock.Message{Key: "2"})
	next, stop := iter.Pull2(s.Tail(s.ctx, "t", 1, api.View{}))
	defer stop()
	for i, key := range []string{"2", "3", "4"} {
		if i > 0 {
			s.publish("t", brock.Message{Key: key})
		}
		r, err, _ := next()
		want(t, "key", string(must(r, err).Key), key)
	}
	must(0, s.log.Close())
	_, err, _ := next()
	wantError(t, err, brock.ErrClosed, "closed")
}

func TestDeadLettersAreRedrivenWhileTheServiceRuns(t *testing.T) {
	t.Parallel()
	s := startService(t, false)
	sub := s.fail("one", "two\xff", "three", "four")
	letters := must(collect(s.FindLetters(s.ctx, api.LetterFilter{Topic: "orders", Subscription: "billing"}, "", 2, api.View{})))
	want(t, "letters", []any{len(letters), letters[1].Cause, letters[1].OriginID.Seq}, []any{2, api.Text("two\xff"), uint64(2)})

	wantError(t, errorOf(s.Redrive(s.ctx, "orders", "billing", api.Letters{})), brock.ErrInvalid, "all")
	want(t, "redriven", must(s.Redrive(s.ctx, "orders", "billing", api.Letters{IDs: []api.ID{letters[1].ID}})).Count, 1)
	want(t, "key", must(sub.Receive(s.ctx)).Key, "two\xff")
	want(t, "discarded", must(s.Discard(s.ctx, "orders", "billing", api.Letters{IDs: []api.ID{letters[0].ID}})).Count, 1)
	want(t, "listed", must(s.Topic(s.ctx, "orders")).Subscriptions[0].DeadLetters, 2)
	want(t, "all discarded", must(s.Discard(s.ctx, "orders", "billing", api.Letters{All: true})).Count, 2)
	want(t, "none left", must(s.Redrive(s.ctx, "orders", "billing", api.Letters{All: true})).Count, 0)
}

func TestSubscriptionsSayWhyTheyAreBehind(t *testing.T) {
	t.Parallel()
	s := startService(t, false)
	state := func() api.Subscription { return must(s.Topic(s.ctx, "orders")).Subscriptions[0] }
	sub := s.fail()
	want(t, "state", state().State, "idle")
	s.publish("orders", brock.Message{Key: "a"}, brock.Message{Key: "b"})
	d := must(sub.Receive(s.ctx))
	want(t, "state", state().State, "working")
	must(0, sub.Nack(s.ctx, d, brock.RetryAfter(errors.New("declined"), time.Hour)))
	want(t, "state", []any{state().State, state().LastFailure, state().OldestUnacked}, []any{"retrying", api.Text("declined"), d.PublishTime})

	wantError(t, errorOf(s.Seek(s.ctx, "orders", "billing", api.Position{Seq: 2})), brock.ErrBusy, "consumer")
	must(0, sub.Close())
	wantError(t, errorOf(s.Seek(s.ctx, "orders", "billing", api.Position{Seq: 2})), nil, "")
	want(t, "state", []any{state().State, state().Backlog}, []any{"detached", int64(1)})
	must(s.ConfigureTopic(s.ctx, "orders", api.TopicConfig{StalledAfter: 1}))
	want(t, "state", state().State, "stalled")

	wantError(t, s.DeleteSubscription(s.ctx, "orders", "billing"), nil, "")
	wantError(t, s.DeleteTopic(s.ctx, "orders"), nil, "")
	wantError(t, errorOf(s.Topic(s.ctx, "orders")), brock.ErrNotFound, "orders")
}

func TestEveryConfigFieldCrossesTheWire(t *testing.T) {
	t.Parallel()
	s := startService(t, false)
	cfg := brock.TopicConfig{
		Partitions: 2, Compatibility: brock.Forward, DedupWindow: brock.Unlimited,
		Compaction: brock.Compaction{Enabled: true, Threshold: 3, TombstoneTTL: 4},
		Retention: brock.Retention{
			KeepAckedFor: 5, KeepAckedBytes: 6, MaxAge: 7, MaxBacklog: brock.Unlimited, StalledAfter: 8,
			RejectWhenFull: true, OrphanCap: 9, OrphanMaxAge: 10, SubscriptionExpiry: time.Hour,
		},
	}
	want(t, "answer", must(s.ConfigureTopic(s.ctx, "t", api.TopicConfigOf(cfg))).Config.Brock(), cfg)
	want(t, "stored", must(s.log.Topic(s.ctx, "t")).Config(), cfg)
}

func TestAProspectIsWhatTheTopicWouldBe(t *testing.T) {
	t.Parallel()
	s := startService(t, false)
	for namespace, cfg := range map[string]brock.TopicConfig{
		"plain": {}, "capped": {Partitions: 3, Retention: brock.Retention{OrphanCap: 7}}, "compacted": {Compaction: brock.Compaction{Enabled: true}},
	} {
		must(0, s.log.ConfigureNamespace(s.ctx, namespace, cfg))
		prospect := must(s.Prospect(s.ctx, namespace+"/t"))
		wantError(t, errorOf(s.Topic(s.ctx, namespace+"/t")), brock.ErrNotFound, "")
		s.publish(namespace + "/t")
		want(t, namespace, prospect, must(s.Topic(s.ctx, namespace+"/t")))
	}
}

func TestRoutesMatchTheirListing(t *testing.T) {
	t.Parallel()
	var lines []string
	for _, route := range admin.Routes(startService(t, false).handler) {
		lines = append(lines, route.Method+" "+route.Path)
	}
	golden.Listing(t, "../api/routes.txt", lines)
}

func TestUpkeepAndBackup(t *testing.T) {
	t.Parallel()
	s := startService(t, false)
	must(s.ConfigureTopic(s.ctx, "t", api.TopicConfig{Compaction: true}))
	s.publish("t", brock.Message{Key: "k", Payload: []byte("old")}, brock.Message{Key: "k", Payload: []byte("new")})
	var last api.Progress
	want(t, "compacted", must(s.Compact(s.ctx, "t", func(p api.Progress) { last = p })), api.Compacted{Scanned: 2, Kept: 1})
	want(t, "progress", last.Done > 0 && last.Done == last.Total, true)
	want(t, "reaped", must(s.Reap(s.ctx)), api.Reaped{Trimmed: 2})
	wantError(t, s.Verify(s.ctx, nil), nil, "")

	var backup bytes.Buffer
	wantError(t, s.Backup(s.ctx, &backup), nil, "")
	restored := t.TempDir()
	wantError(t, brock.Restore(s.ctx, &backup, restored), nil, "")
	want(t, "restored", openLog(t, restored).Stats().Topics[0].Retained, 1)

	must(0, os.WriteFile(filepath.Join(s.log.Dir(), "FORMAT"), []byte("damaged"), 0o600))
	wantError(t, s.Verify(s.ctx, nil), brock.ErrCorrupt, "FORMAT")
	must(0, s.log.Close())
	wantError(t, s.Backup(s.ctx, io.Discard), brock.ErrClosed, "closed")
}

func TestACutAnswerIsAnError(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		must(io.WriteString(w, `{"item":{"seq":1}}`))
	}))
	defer server.Close()
	c := api.Client{Base: server.URL, Transport: server.Client().Transport}
	wantError(t, errorOf(collect(c.Read(t.Context(), "t", api.Position{}, false, api.View{}))), io.ErrUnexpectedEOF, "cut short")
	if err := c.Backup(t.Context(), io.Discard); err == nil {
		t.Error("a backup with no trailer passed for whole")
	}
}

func TestTriggersAreManagedAndMeasured(t *testing.T) {
	t.Parallel()
	s := startService(t, false)
	function := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { must(io.WriteString(w, "ok")) }))
	defer function.Close()
	address := strings.Replace(function.URL, "//", "//user:password@", 1) + "?key=password"
	wantError(t, s.CreateTrigger(s.ctx, trigger.Trigger{Name: "ship", Topic: "orders", Function: address, ResponseTopic: "shipped"}), nil, "")
	if listed := must(s.Triggers(s.ctx)); len(listed) != 1 || strings.Contains(listed[0].Function, "password") {
		t.Errorf("listed %+v", listed)
	}

	responses := must(s.log.Subscribe(s.ctx, brock.SubscriptionConfig{Topic: "shipped", Name: "test"}))
	ctx, stop := context.WithCancel(s.ctx)
	done := make(chan error)
	go func() { done <- s.triggers.Run(ctx) }()
	s.publish("orders", brock.Message{Payload: []byte("x")})
	must(responses.Receive(s.ctx))
	stop()
	must(0, <-done)
	wantMetrics(t, s,
		`brock_trigger_delivered_total{mqtype="statestore",namespace="default",trigger="ship"} 1`,
		`brock_trigger_response_topic_total{mqtype="statestore",namespace="default",trigger="ship"} 1`,
		`brock_trigger_error_topic_total{mqtype="statestore",namespace="default",trigger="ship"} 0`)

	queued := must(s.Publish(s.ctx, "orders", api.Batch{MQType: "kafka", Messages: []api.Message{{Tombstone: true}}}))
	want(t, "queue", queued.Topic, "brock-egress-kafka/default/orders")
	wantMetrics(t, s, `brock_egress_sent_total{mqtype="kafka",topic="default/orders"} 0`, `brock_published_total{topic="brock-egress-kafka/default/orders"} 1`)

	wantError(t, s.DeleteTrigger(s.ctx, "default", "ship"), nil, "")
	wantError(t, s.DeleteTrigger(s.ctx, "default", "ship"), brock.ErrNotFound, "ship")
}

func TestARequestThatWouldBeMisreadIsRefused(t *testing.T) {
	t.Parallel()
	s := startService(t, false)
	s.publish("orders", brock.Message{Payload: []byte("kept")})
	message := func(fields string) string { return `{"messages":[{` + fields + `}]}` }
	for _, bad := range []struct{ method, target, body, cause string }{
		{"DELETE", "topic?topic=orders&subscription=billing", "", "no parameter"},
		{"DELETE", "topic?topic=orders&topic=other", "", "more than once"},
		{"DELETE", "triggers?namspace=shop&name=ship", "", "it takes namespace, name"},
		{"GET", "stats?topic=orders", "", "it takes none"},
		{"PUT", "topic?topic=orders", " null", "JSON object"},
		{"POST", "messages?topic=orders", message(`"payload":"\ud800"`), "surrogate"},
		{"POST", "messages?topic=orders", message(`"payload":{"base64":"YQ==","name":"cat.png"}`), "must be a string"},
		{"POST", "messages?topic=orders", message(`"payload":"","properties":[{"name":"a","value":"1"},{"name":"a","value":"2"}]`), "property twice"},
		{"POST", "triggers", `{"name":"ship","topic":"orders","function":"http://127.0.0.1/","timeout":30}`, "timeout"},
	} {
		wantAnswer(t, s.handler, signed(bad.method, "/api/"+bad.target, bad.body), http.StatusBadRequest, bad.cause)
	}
	want(t, "heads", must(s.Topic(s.ctx, "orders")).Heads, []uint64{1})
}

func TestATriggersTimeoutHasAUnit(t *testing.T) {
	t.Parallel()
	s := startService(t, false)
	const body = `{"name":"ship","topic":"orders","function":"http://127.0.0.1/","timeout":"30s"}`
	wantAnswer(t, s.handler, signed(http.MethodPost, "/api/triggers", body), http.StatusOK, "done")
	want(t, "timeout", s.triggers.List()[0].Timeout, 30*time.Second)
	wantAnswer(t, s.handler, signed(http.MethodGet, "/api/triggers", ""), http.StatusOK, `"timeout":"30s"`)
}
