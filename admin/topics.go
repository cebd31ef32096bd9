package admin

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/avro"
	"github.com/brock/brock/internal/api"
	"github.com/brock/brock/internal/name"
	"github.com/brock/brock/internal/retain"
)

func (s *server) stats(c *call) error {
	stats, opts := s.log.Stats(), s.log.Options()
	out := api.Stats{
		Time: time.Now(), Tenant: opts.Tenant, ReadOnly: s.opts.ReadOnly, MaxMessageBytes: opts.MaxMessageBytes,
		DiskBytes: stats.DiskBytes, Topics: make([]api.Topic, 0, len(stats.Topics)),
		WaitingWrites: stats.WaitingWrites, WriteWait: api.Duration(stats.WriteWait), UpkeepRest: api.Duration(stats.UpkeepRest),
		FreeBytes: freeBytes(&stats), DiskFull: errorText(stats.DiskFull),
		RemoteConnections: s.gateway.Stats().Connections,
		UpkeepPostponed:   errorText(stats.UpkeepPostponed), Error: errorText(stopCause(stats.Err)),
	}
	for _, t := range stats.Topics {
		// A topic that has been deleted since the stats were taken is left out.
		if topic, err := s.log.LookupTopic(c.ctx, t.Name); err == nil {
			out.Topics = append(out.Topics, topicOf(t, topic.Config()))
		}
	}
	return reply(c, out, c.ctx.Err())
}

// freeBytes is -1 if it is not known, since JSON cannot carry the largest int64 to a browser.
func freeBytes(stats *brock.Stats) int64 {
	if stats.FreeBytes == math.MaxInt64 {
		return -1
	}
	return stats.FreeBytes
}

func topicOf(t brock.TopicStats, cfg brock.TopicConfig) api.Topic {
	now := time.Now()
	return api.Topic{
		Name: t.Name, Config: api.TopicConfigOf(cfg), Heads: t.Heads, Published: published(&t),
		Retained: t.Retained, RetainedBytes: t.RetainedBytes, Room: t.Room,
		Scheduled: t.Scheduled, SchedulesWaiting: t.SchedulesWaiting,
		SchemaVersions: t.SchemaVersions, HoldsDeadLetters: t.HoldsDeadLetters,
		Subscriptions: mapped(t.Subscriptions, func(s brock.SubscriptionStats) api.Subscription { return subscriptionOf(&t, &s, now) }),
	}
}

func findTopic(topics []brock.TopicStats, name string) (index int, exists bool) {
	return slices.BinarySearchFunc(topics, name, func(t brock.TopicStats, name string) int { return cmp.Compare(t.Name, name) })
}

func published(t *brock.TopicStats) (sum uint64) {
	for _, head := range t.Heads {
		sum += head
	}
	return sum
}

func (s *server) topic(c *call) error {
	prospect := param(c, "prospect", false, strconv.ParseBool)
	if c.bad != nil {
		return c.bad
	}
	err := s.onTopic(s.replyWithTopic)(c)
	if !prospect || !errors.Is(err, brock.ErrNotFound) {
		return err
	}
	full, err := name.Topic(c.query.Get("topic"), s.log.Options().Tenant, "")
	cfg, _ := s.inheritedConfig(s.log.Namespaces(), name.NamespaceOf(full))
	kind := retain.Plain
	if cfg.Compaction.Enabled {
		kind = retain.Compacted
	}
	stats := brock.TopicStats{Name: full, Heads: make([]uint64, max(cfg.Partitions, 1)), Room: brock.Unlimited}
	if limit := retain.Policy(cfg.Retention).For(kind, false).Cap; limit > 0 {
		stats.Room = limit
	}
	cfg.Partitions = len(stats.Heads)
	return reply(c, topicOf(stats, cfg), err)
}

// describeTopic picks the topic's own from the store's lists of dead letters.
func (s *server) describeTopic(t *brock.Topic, lists []api.LetterList) api.Topic {
	topic := topicOf(t.Stats(), t.Config())
	for i := range topic.Subscriptions {
		s.addRemoteConsumers(topic.Name, &topic.Subscriptions[i])
	}
	for _, list := range lists {
		if list.Topic == topic.Name || list.KeptOn == topic.Name {
			topic.DeadLetterLists = append(topic.DeadLetterLists, list)
		}
	}
	return topic
}

func (s *server) replyWithTopic(c *call, t *brock.Topic) error {
	return reply(c, s.describeTopic(t, s.letterLists()), nil)
}

func (s *server) configureTopic(c *call) error {
	cfg, err := decode[api.TopicConfig](c)
	if err != nil {
		return err
	}
	topic, err := s.log.ConfigureTopic(c.ctx, c.query.Get("topic"), cfg.Brock())
	if err != nil {
		return err
	}
	return s.replyWithTopic(c, topic)
}

// updateTopic changes the settings that the body names, even to zero, and keeps the others.
func (s *server) updateTopic(c *call) error {
	if _, err := decode[api.TopicConfig](c); err != nil {
		return err
	}
	topic, err := s.log.UpdateTopic(c.ctx, c.query.Get("topic"), func(cfg *brock.TopicConfig) {
		*cfg = patched(*cfg, c.body)
	})
	if err != nil {
		return err
	}
	return s.replyWithTopic(c, topic)
}

func (s *server) deleteTopic(c *call) error { return s.log.DeleteTopic(c.ctx, c.query.Get("topic")) }

func compact(c *call, t *brock.Topic) error {
	result, err := t.Compact(c.withProgress())
	if err != nil {
		return err
	}
	return sendItem(c, api.Compacted(result))
}

func schemas(c *call, t *brock.Topic) error {
	texts, err := t.Schemas(c.ctx)
	versions := make([]api.Schema, len(texts))
	for i, text := range texts {
		versions[i] = api.Schema{Version: i + 1, Schema: text}
	}
	return reply(c, versions, err)
}

func (s *server) registerSchema(c *call) error {
	schema, err := decode[api.Schema](c)
	if err != nil {
		return err
	}
	// Checking first keeps a bad schema from leaving a new topic behind.
	if _, err := avro.ParseSchema(schema.Schema); err != nil {
		return err
	}
	topic, err := s.log.Topic(c.ctx, c.query.Get("topic"))
	if err != nil {
		return err
	}
	schema.Version, err = topic.RegisterSchema(c.ctx, schema.Schema)
	return reply(c, schema, err)
}
