package publish_test

import (
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/testkit"
)

func TestUpdateTopicKeepsTheRestAndLosesNoChange(t *testing.T) {
	t.Parallel()
	s := testkit.OpenStore(t, brock.Options{NoSync: true})
	inherited := brock.TopicConfig{Partitions: 3, DedupWindow: time.Hour}
	testkit.Check(t, s.ConfigureNamespace(s.Ctx, "default", inherited))
	var updates sync.WaitGroup
	for range 50 {
		updates.Go(func() {
			testkit.Must(s.UpdateTopic(s.Ctx, "orders", func(cfg *brock.TopicConfig) {
				s.Namespaces() // the function may use the Log
				cfg.Retention.MaxBacklog++
			}))
		})
	}
	updates.Wait()
	s.Reopen()
	want := inherited
	want.Retention.MaxBacklog = 50
	testkit.WantEqual(t, "config", s.MustTopic("orders").Config(), want)

	_, err := s.UpdateTopic(s.Ctx, "orders", func(cfg *brock.TopicConfig) { cfg.Partitions = 4 })
	testkit.WantError(t, err, brock.ErrInvalid, "Partitions")
	_, err = s.UpdateTopic(s.Ctx, "other", func(cfg *brock.TopicConfig) { cfg.DedupWindow = -2 })
	testkit.WantError(t, err, brock.ErrInvalid, "DedupWindow")
	testkit.WantError(t, testkit.ErrorOf(s.UpdateTopic(s.Ctx, "other", nil)), brock.ErrInvalid, "nil")

	s.Opts.NoAutoCreate = true
	s.Reopen()
	testkit.WantError(t, testkit.ErrorOf(s.UpdateTopic(s.Ctx, "other", func(*brock.TopicConfig) {})), brock.ErrNotFound)
}

func TestDefaultTopicIsTheLastResort(t *testing.T) {
	t.Parallel()
	fallback := brock.TopicConfig{Partitions: 2, DedupWindow: time.Hour}
	s := testkit.OpenStore(t, brock.Options{DefaultTopic: fallback})
	testkit.Check(t, s.ConfigureNamespace(s.Ctx, "inboxes", brock.TopicConfig{}))
	s.MustSubscribe(testkit.BillingConfig(brock.Shared))
	plain := brock.TopicConfig{Partitions: 1}
	testkit.WantEqual(t, "with no other config", s.MustTopic("orders").Config(), fallback)
	testkit.WantEqual(t, "in a configured namespace", s.MustTopic("inboxes/pages").Config(), plain)
	testkit.WantEqual(t, "for dead letters", s.MustTopic(testkit.BillingDLQ).Config(), plain)

	s.Opts.DefaultTopic, s.Opts.ReadOnly = brock.TopicConfig{}, true
	s.Reopen()
	testkit.WantEqual(t, "for a reader", s.MustTopic("orders").Config(), fallback)
	s.Opts.ReadOnly = false
	s.Reopen()
	testkit.WantEqual(t, "once the option is dropped", s.MustTopic("orders").Config(), brock.TopicConfig{Partitions: 2})

	_, err := brock.Open(t.TempDir(), brock.Options{DefaultTopic: brock.TopicConfig{Partitions: -1}, Logger: slog.New(slog.DiscardHandler)})
	testkit.WantError(t, err, brock.ErrInvalid, "DefaultTopic", "Partitions")
}

func TestDroppingADefaultLosesNothingThatItKept(t *testing.T) {
	t.Run("compaction", func(t *testing.T) { dropDefault(t, brock.TopicConfig{Compaction: brock.Compaction{Enabled: true}}) })
	t.Run("retention", func(t *testing.T) {
		dropDefault(t, brock.TopicConfig{Retention: brock.Retention{KeepAckedFor: time.Hour}})
	})
}

func dropDefault(t *testing.T, cfg brock.TopicConfig) {
	t.Helper()
	testkit.ByHand(t, func(t testkit.Bubble, s *testkit.Store) {
		s.Opts.DefaultTopic = cfg
		s.Reopen()
		s.MustSubscribe(brock.SubscriptionConfig{Topic: "pages", Name: "cache"})
		testkit.Must(s.MustTopic("pages").Publish(s.Ctx, brock.Message{Key: "k", Payload: []byte("v")}))
		s.MustTopic("empty")

		s.Opts.DefaultTopic = brock.TopicConfig{}
		s.Reopen()
		s.WantWarnings("keep the old config")
		s.Visit(brock.SubscriptionConfig{Topic: "pages", Name: "cache"}, 10)
		testkit.Must(s.Reap(s.Ctx))
		testkit.WantList(t, "pages", testkit.PayloadsOf(s.RecordsOf("pages")), "v")
		testkit.WantEqual(t, "an empty topic", s.MustTopic("empty").Config(), brock.TopicConfig{Partitions: 1})
	})
}
