package engine

import (
	"fmt"
	"testing"
	"time"

	"github.com/brock/brock/internal/compact"
	"github.com/brock/brock/internal/engine/ingest"
	"github.com/brock/brock/internal/engine/upkeep"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/retain"
	"github.com/brock/brock/internal/state"
)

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

func TestIdleReapReadsNoMessages(t *testing.T) {
	t.Parallel()
	ctx, dir, opts := t.Context(), t.TempDir(), Options{NoSync: true, MaintenanceInterval: fault.Unlimited}
	configs := []state.TopicConfig{
		{},
		{Retention: retain.Policy{StalledAfter: 1}},
		{Retention: retain.Policy{KeepAckedFor: time.Hour, KeepAckedBytes: 1 << 20}},
		{Retention: retain.Policy{OrphanMaxAge: time.Hour}},
		{Compaction: compact.Policy{Enabled: true}},
	}
	e := must(Open(dir, opts))
	for i := range 1000 {
		topic := must(e.Catalog.ConfigureTopic(ctx, fmt.Sprint("t", i), configs[i%len(configs)]))
		if i%2 == 0 {
			must(e.Dispatcher.Subscribe(ctx, topic.Name, "s", state.SubscriptionConfig{}))
		}
		message := func(int) ingest.Message {
			return ingest.Message{Message: record.Message{Key: "k", Payload: []byte("v")}}
		}
		check(t, e.Intake.Publish(ctx, topic, nil, 1, message, func(int, ingest.Placement) {}))
	}
	check(t, e.Close())

	e = must(Open(dir, opts))
	defer func() { check(t, e.Close()) }()
	// After a reopen, every read of a message leaves its chunk in the cache.
	chunksRead := func() int {
		tx := e.DB.Lock()
		defer tx.Unlock()
		return e.Reader.CachedChunks(tx)
	}
	if result := must(e.Reaper.Reap(ctx)); result != (upkeep.ReapResult{}) || chunksRead() > 0 {
		t.Errorf("got %+v, having read %d chunks", result, chunksRead())
	}
	must(e.Reader.Peek(ctx, must(e.Catalog.Open(ctx, "t0")), 1))
	if chunksRead() != 1 {
		t.Error("a read left no trace, so this test proves nothing")
	}
}
