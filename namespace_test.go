package brock_test

import (
	"testing"
	"time"

	"github.com/brock/brock"
)

func TestTopicFollowsItsNamespaceUntilItsOwnConfigReplacesItWhole(t *testing.T) {
	byHand(t, func(t bubble, s *store) {
		s.topic("site/older")
		inherited := brock.TopicConfig{Partitions: 2, Retention: brock.Retention{OrphanCap: 1}}
		check(t, s.ConfigureNamespace(s.ctx, "site", inherited))
		s.wantFull("site/older", 2, "OrphanCap")
		s.configure("site/own", brock.TopicConfig{Retention: brock.Retention{MaxAge: time.Hour}})
		s.publish("site/own", "1", "2")
		s.topic("site/newer")

		inherited.Compaction = compactionOn
		check(t, s.ConfigureNamespace(s.ctx, "public/site", inherited))
		for _, step := range []string{"", "reopen"} {
			s.play("", step)
			for topic, want := range map[string]brock.TopicConfig{
				"site/newer":     inherited,
				"site/older":     {Partitions: 1, Retention: inherited.Retention, Compaction: compactionOn},
				"site/own":       {Partitions: 2, Retention: brock.Retention{MaxAge: time.Hour}},
				"other/pages":    {Partitions: 1},
				"acme/site/home": {Partitions: 1},
			} {
				wantEqual(t, topic, s.topic(topic).Config(), want)
			}
			wantEqual(t, "namespaces", s.Namespaces(), map[string]brock.TopicConfig{"public/site": inherited})
		}
		s.play("site/newer", "k=x@2 k=y@1 C")
		s.wantCompacted("site/newer", "k=x")
	})
}

func TestEveryConfigFieldIsStored(t *testing.T) {
	byHand(t, func(t bubble, s *store) {
		cfg := brock.TopicConfig{
			Partitions: 2,
			Compaction: brock.Compaction{Enabled: true, Threshold: 3, TombstoneTTL: brock.Unlimited},
			Retention: brock.Retention{
				KeepAckedFor: 4, KeepAckedBytes: 5, MaxAge: 6, MaxBacklog: 7, StalledAfter: 8,
				RejectWhenFull: true, OrphanCap: 9, OrphanMaxAge: 10, SubscriptionExpiry: 11,
			},
		}
		s.configure("orders", cfg)
		check(t, s.ConfigureNamespace(s.ctx, "site", cfg))
		s.reopen()
		wantEqual(t, "topic", s.topic("orders").Config(), cfg)
		wantEqual(t, "namespace", s.Namespaces()["public/site"], cfg)
	})
}

func TestBadConfigNamesTheFieldAndChangesNothing(t *testing.T) {
	byHand(t, func(t bubble, s *store) {
		good := brock.TopicConfig{Partitions: 1, Retention: brock.Retention{MaxAge: time.Hour}}
		s.configure("orders", good)
		check(t, s.ConfigureNamespace(s.ctx, "site", good))
		for field, cfg := range map[string]brock.TopicConfig{
			"Partitions":         {Partitions: 257},
			"Threshold":          {Compaction: brock.Compaction{Enabled: true, Threshold: -2}},
			"TombstoneTTL":       {Compaction: brock.Compaction{Enabled: true, TombstoneTTL: -time.Second}},
			"KeepAckedFor":       {Retention: brock.Retention{KeepAckedFor: -2}},
			"KeepAckedBytes":     {Retention: brock.Retention{KeepAckedBytes: -2}},
			"MaxAge":             {Retention: brock.Retention{MaxAge: -2}},
			"MaxBacklog":         {Retention: brock.Retention{MaxBacklog: -2}},
			"StalledAfter":       {Retention: brock.Retention{StalledAfter: -2}},
			"OrphanCap":          {Retention: brock.Retention{OrphanCap: -2}},
			"OrphanMaxAge":       {Retention: brock.Retention{OrphanMaxAge: -2}},
			"SubscriptionExpiry": {Retention: brock.Retention{SubscriptionExpiry: -2}},
		} {
			for _, name := range []string{"orders", "site"} {
				wantError(t, errorOf(s.ConfigureTopic(s.ctx, name, cfg)), brock.ErrInvalid, field)
				wantError(t, s.ConfigureNamespace(s.ctx, name, cfg), brock.ErrInvalid, field)
			}
		}
		for _, name := range []string{"", "a/b/c", "a b", "..", "a/"} {
			wantError(t, s.ConfigureNamespace(s.ctx, name, good), brock.ErrInvalid)
		}
		s.reopen()
		wantList(t, "topics", s.topicNames(), "public/default/orders")
		wantEqual(t, "config", s.topic("orders").Config(), good)
		wantEqual(t, "namespaces", s.Namespaces(), map[string]brock.TopicConfig{"public/site": good})
	})
}

func TestCompactionCannotBeTurnedOffWhileATopicHoldsMessages(t *testing.T) {
	byHand(t, func(t bubble, s *store) {
		on, off := brock.TopicConfig{Partitions: 1, Compaction: compactionOn}, brock.TopicConfig{}
		check(t, s.ConfigureNamespace(s.ctx, "site", on))
		s.configure("site/empty", on)
		s.configure("site/empty", off)
		for _, script := range []string{"k=x@1", "C reap reopen"} {
			s.play("site/pages", script)
			wantError(t, errorOf(s.ConfigureTopic(s.ctx, "site/pages", off)), brock.ErrInvalid, "Enabled", "site/pages")
			wantError(t, s.ConfigureNamespace(s.ctx, "site", off), brock.ErrInvalid, "Enabled", "site/pages")
			wantEqual(t, "config", s.topic("site/pages").Config(), on)
		}
		s.configure("site/pages", on)
		check(t, s.ConfigureNamespace(s.ctx, "site", off))
		s.play("site/pages", "reap")
		s.wantCompacted("site/pages", "k=x")
	})
}

func TestDeadLetterTopicInheritsNothingAndCannotBeCompacted(t *testing.T) {
	byHand(t, func(t bubble, s *store) {
		on := brock.TopicConfig{Compaction: compactionOn, Retention: brock.Retention{KeepAckedFor: time.Hour}}
		check(t, s.ConfigureNamespace(s.ctx, "default", on))
		letters := s.topic(billingDLQ) // opened before any subscription names it
		s.subscribe(billingConfig(brock.Exclusive))
		wantEqual(t, "config", letters.Config(), brock.TopicConfig{Partitions: 1})
		wantError(t, errorOf(letters.Compact(s.ctx)), brock.ErrInvalid)
		wantError(t, errorOf(s.ConfigureTopic(s.ctx, billingDLQ, on)), brock.ErrInvalid, "Enabled", billingDLQ)

		s.compactedPages(0)
		cfg := brock.SubscriptionConfig{Topic: "orders", Name: "audit", DeadLetter: brock.DeadLetter{Topic: "pages"}}
		wantError(t, errorOf(s.Subscribe(s.ctx, cfg)), brock.ErrInvalid, "DeadLetter.Topic", "pages")
		s.reopen()
		wantEqual(t, "config after a reopen", s.topic(billingDLQ).Config(), brock.TopicConfig{Partitions: 1})
	})
}
