package promise_test

import (
	"bytes"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/archive"
	"github.com/brock/brock/internal/compact"
	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/limit"
	"github.com/brock/brock/internal/retain"
	"github.com/brock/brock/internal/state"
	"github.com/brock/brock/internal/testkit"
)

// storeWith returns a store that holds entries which no call of this version would have accepted.
func storeWith(t *testing.T, entries ...state.Entry) *testkit.Store {
	t.Helper()
	s := state.New()
	for _, entry := range entries {
		testkit.Check(t, s.Apply(entry))
	}
	var backup bytes.Buffer
	testkit.Check(t, archive.Backup(t.Context(), &backup, archive.Image{State: s}, nil, nil))
	dir := t.TempDir()
	testkit.Check(t, brock.Restore(t.Context(), &backup, dir))
	return must(testkit.OpenAt(t, dir))
}

// configsOf returns configs with that value in every number.
func configsOf(v int, compacted bool) (state.TopicConfig, state.SubscriptionConfig) {
	d, n := time.Duration(v), int64(v)
	topic := state.TopicConfig{
		Partitions: v, Compatibility: state.Compatibility(v), DedupWindow: d,
		Compaction: compact.Policy{Enabled: compacted, Threshold: n, TombstoneTTL: d},
		Retention: retain.Policy{
			KeepAckedFor: d, KeepAckedBytes: n, MaxAge: d, MaxBacklog: n, StalledAfter: d, OrphanCap: n, OrphanMaxAge: d, SubscriptionExpiry: d,
		},
	}
	subscription := state.SubscriptionConfig{
		Mode: cursor.Mode(v), Start: state.Start(v), ReadCompacted: compacted, Workers: v, AckTimeout: d, DrainTimeout: d,
		Retry:      cursor.Retry{MaxAttempts: v, Backoff: d, MaxBackoff: d / 2},
		DeadLetter: state.DeadLetter{Topic: "no name", InitialSubscription: "\x00", Drop: true},
	}
	return topic, subscription
}

// A rule may become stricter, and a store from before that must still open and work.
func TestAStoredConfigThatIsNowInvalidStillWorks(t *testing.T) {
	t.Parallel()
	for _, v := range []int{-7, math.MinInt, math.MaxInt} {
		for _, compacted := range []bool{false, true} {
			t.Run(fmt.Sprint(v, " compacted ", compacted), func(t *testing.T) {
				t.Parallel()
				topicConfig, subscriptionConfig := configsOf(v, compacted)
				if topicConfig.Check() == nil || subscriptionConfig.Check() == nil {
					t.Fatal("the configs are valid")
				}
				s := storeWith(t,
					&state.ConfigureNamespace{Name: "public/old", Config: topicConfig},
					&state.CreateTopic{ID: 1, Name: "public/default/orders", Partitions: limit.Partitions + 1},
					&state.ConfigureTopic{Topic: 1, Config: topicConfig},
					&state.Subscribe{ID: 1000, Topic: 1, Name: "billing", Config: subscriptionConfig})
				for _, name := range []string{"orders", "old/inherits"} {
					useTopic(s, name, compacted)
				}
				testkit.Check(t, s.Stats().Err)
				testkit.Check(t, s.Verify(s.Ctx))
				testkit.Check(t, s.Close())
			})
		}
	}
}

// useTopic goes through all that reads a topic's stored config, or that of its subscription "billing".
func useTopic(s *testkit.Store, name string, compacted bool) {
	s.TB.Helper()
	topic := s.MustTopic(name)
	message := brock.Message{Key: "k", Payload: []byte{2}, DedupKey: "once"}
	first := must(topic.Publish(s.Ctx, message))
	testkit.WantEqual(s.TB, "a duplicate", must(topic.Publish(s.Ctx, message)), first)
	// Nothing can stand in for an unknown strategy, so it refuses new schemas until the topic is configured again.
	testkit.WantError(s.TB, testkit.ErrorOf(topic.RegisterSchema(s.Ctx, schema1)), brock.ErrSchema, "not a compatibility strategy")
	if compacted {
		must(topic.Compact(s.Ctx))
	}
	must(s.Reap(s.Ctx))
	// fmt recovers from a panic in a String method, and prints that word.
	text := fmt.Sprint(topic.Stats(), topic.Config())
	if strings.Contains(text, "PANIC") {
		s.TB.Errorf("printing the stats gave %s", text)
	}
	sub := s.MustSubscribe(brock.SubscriptionConfig{Topic: name, Name: "billing", Start: brock.Earliest})
	delivery := must(sub.Receive(s.Ctx))
	testkit.WantEqual(s.TB, "the delivery", delivery.ID, first[0])
	testkit.Check(s.TB, sub.Ack(s.Ctx, delivery))
}
