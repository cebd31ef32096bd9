package streamx_test

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/avro"
	"github.com/brock/brock/streamx"
)

const week = 7 * 24 * time.Hour

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func want[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func open(t *testing.T, dir string) *brock.Log {
	t.Helper()
	log := must(brock.Open(dir, brock.Options{MaintenanceInterval: brock.Unlimited}))
	t.Cleanup(func() { check(t, log.Close()) })
	return log
}

func TestSetupTranslatesTheOptions(t *testing.T) {
	t.Parallel()
	log, cfg := open(t, t.TempDir()), streamx.DefaultConfig()
	cfg.Tenant, cfg.Relays.Partitions = "acme", 3
	must(streamx.Setup(t.Context(), log, cfg))
	plain := brock.TopicConfig{Retention: brock.Retention{MaxAge: -1, MaxBacklog: -1, OrphanCap: -1, SubscriptionExpiry: week}}
	compacted, relays, kept := plain, plain, plain
	compacted.Compaction = brock.Compaction{Enabled: true, Threshold: 1 << 30}
	relays.Partitions, relays.Retention.OrphanMaxAge = 3, week
	kept.Retention.KeepAckedFor = brock.Unlimited
	want(t, "defaults", log.Namespaces(), map[string]brock.TopicConfig{
		"acme/inboxes": compacted, "acme/relays": relays, "acme/outboxes": compacted, "acme/stores": compacted,
	})

	cfg.Inboxes.CompactionThreshold, cfg.Outboxes.CompactionThreshold, cfg.Stores.CompactionThreshold = 0, 0, 0
	mesh := must(streamx.Setup(t.Context(), log, cfg))
	want(t, "thresholds of 0", log.Namespaces(), map[string]brock.TopicConfig{
		"acme/inboxes": kept, "acme/relays": relays, "acme/outboxes": plain, "acme/stores": plain,
	})
	_, err := streamx.OpenStore(t.Context(), mesh.Service("s", "s-1"), "pages", must(avro.NewCodec[page]()))
	want(t, "a store that could not be rebuilt is refused", errors.Is(err, brock.ErrInvalid), true)
}

func TestBadOptionsChangeNothing(t *testing.T) {
	t.Parallel()
	log := open(t, t.TempDir())
	for cause, cfg := range map[string]streamx.Config{
		"Stores.Partitions":            {Stores: streamx.NamespaceConfig{Partitions: 2}},
		"Outboxes.Partitions":          {Outboxes: streamx.NamespaceConfig{Partitions: 257}},
		"Relays.CompactionThreshold":   {Relays: streamx.NamespaceConfig{CompactionThreshold: 1}},
		"Outboxes.CompactionThreshold": {Outboxes: streamx.NamespaceConfig{CompactionThreshold: -1}},
		"SubscriptionExpiry":           {SubscriptionExpiry: -1},
		"RelayMaxAge":                  {RelayMaxAge: -1},
		"two words":                    {Tenant: "two words"},
	} {
		if _, err := streamx.Setup(t.Context(), log, cfg); !errors.Is(err, brock.ErrInvalid) || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v", cause, err)
		}
	}
	want(t, "namespaces", len(log.Namespaces()), 0)
}

func TestProcessingReplicasSkipOutdatedAndDeadLetterAfterFourDeliveries(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		ctx, log := t.Context(), open(t, t.TempDir())
		mesh := must(streamx.Setup(ctx, log, streamx.DefaultConfig()))
		inbox := mesh.Topic(streamx.Inboxes, "pages")
		must(must(mesh.Service("ingest", "ingest-1").Producer(ctx, inbox)).Publish(ctx,
			brock.Message{Key: "k", Payload: []byte("new"), EventTime: time.Unix(2, 0)},
			brock.Message{Key: "k", Payload: []byte("old"), EventTime: time.Unix(1, 0)}))
		var replicas []*brock.Subscription
		for _, instance := range []string{"render-1", "render-2"} {
			replicas = append(replicas, must(log.Subscribe(ctx, mesh.Service("render", instance).Processing(inbox))))
		}
		for attempt := 1; attempt <= 4; attempt++ {
			d := must(replicas[attempt%2].Receive(ctx))
			want(t, "delivery", fmt.Sprintf("%s %s %d", d.Producer, d.Payload, d.Attempt), fmt.Sprint("ingest-1 new ", attempt))
			check(t, replicas[attempt%2].Nack(ctx, d, errors.New("no")))
		}
		want(t, "backlog", replicas[0].Stats().Backlog, 0)
		letters := must(log.LookupTopic(ctx, "inboxes/pages-render-DLQ")).Stats().Subscriptions[0]
		want(t, "initial subscription", fmt.Sprint(letters.Name, " ", letters.Backlog), "render 1")
	})
}

type page struct{ Title string }

func TestStoreReplicasAgreeAndRebuild(t *testing.T) {
	t.Parallel()
	ctx, dir, codec := t.Context(), t.TempDir(), must(avro.NewCodec[page]())
	log := open(t, dir)
	replica := func(instance string) (*streamx.Store[page], error) {
		return streamx.OpenStore(ctx, must(streamx.Setup(ctx, log, streamx.DefaultConfig())).Service("site", instance), "pages", codec)
	}
	wantContents := func(s *streamx.Store[page]) {
		t.Helper()
		check(t, s.Sync(ctx))
		var entries []streamx.Entry[page]
		for entry, err := range s.All() {
			check(t, err)
			entries = append(entries, entry)
		}
		want(t, "entries", entries, []streamx.Entry[page]{{Key: "/home", Value: page{"new"}}})
		want(t, "Len", s.Len(), 1)
	}

	one, two := must(replica("site-1")), must(replica("site-2"))
	check(t, one.Put(ctx, "/home", page{"new"}, time.Unix(20, 0)))
	got, ok, err := one.Get("/home")
	want(t, "its own write", []any{got, ok, err}, []any{page{"new"}, true, nil})
	check(t, two.Put(ctx, "/home", page{"outdated"}, time.Unix(10, 0)))
	check(t, two.Delete(ctx, "/sale", time.Unix(20, 0)))
	check(t, one.Put(ctx, "/sale", page{"outdated"}, time.Unix(10, 0)))
	wantContents(one)
	wantContents(two)

	_, err = replica("site-1")
	want(t, "a second open by one instance is busy", errors.Is(err, brock.ErrBusy), true)
	want(t, "an empty key is invalid", errors.Is(one.Put(ctx, "", page{}, time.Time{}), brock.ErrInvalid), true)
	check(t, one.Close())
	wantContents(must(replica("site-1")))

	must(must(log.Topic(ctx, "stores/pages")).Compact(ctx))
	must(log.Reap(ctx))
	check(t, log.Close())
	log = open(t, dir)
	wantContents(must(replica("site-1")))
}

func TestDeliveryReplicasShareOneDeadLetterTopic(t *testing.T) {
	t.Parallel()
	log := open(t, t.TempDir())
	mesh := must(streamx.Setup(t.Context(), log, streamx.DefaultConfig()))
	for i := range 3 {
		must(log.Subscribe(t.Context(), mesh.Service("web", fmt.Sprint("web-", i)).Delivery(mesh.Topic(streamx.Outboxes, "pages"))))
	}
	want(t, "topics", len(log.Stats().Topics), 2)
}
