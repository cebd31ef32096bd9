package admin

import (
	"encoding/json"
	"errors"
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
	}
	if stats.UpkeepPostponed != nil {
		out.UpkeepPostponed = stats.UpkeepPostponed.Error()
	}
	// A read-only Log has not stopped, so it has an error to show only once a writer has come.
	isOnlyReadOnly := errors.Is(stats.Err, brock.ErrReadOnly) && !errors.Is(stats.Err, brock.ErrLocked)
	if stats.Err != nil && !isOnlyReadOnly {
		out.Error = stats.Err.Error()
	}
	for _, t := range stats.Topics {
		// A topic that has been deleted since the stats were taken is left out.
		if topic, err := s.log.LookupTopic(c.ctx, t.Name); err == nil {
			out.Topics = append(out.Topics, topicOf(t, topic.Config()))
		}
	}
	return reply(c, out, c.ctx.Err())
}

func topicOf(t brock.TopicStats, cfg brock.TopicConfig) api.Topic {
	return api.Topic{
		Name: t.Name, Config: api.TopicConfigOf(cfg), Heads: t.Heads, Published: published(t),
		Retained: t.Retained, RetainedBytes: t.RetainedBytes, Room: t.Room,
		Scheduled: t.Scheduled, SchedulesWaiting: t.SchedulesWaiting,
		SchemaVersions: t.SchemaVersions, HoldsDeadLetters: t.HoldsDeadLetters,
		Subscriptions: mapped(t.Subscriptions, subscriptionOf),
	}
}

func published(t brock.TopicStats) (sum uint64) {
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
	err := s.onTopic(describeTopic)(c)
	if !prospect || !errors.Is(err, brock.ErrNotFound) {
		return err
	}
	full, err := name.Topic(c.query.Get("topic"), s.log.Options().Tenant, "")
	cfg, hasNamespace := s.log.Namespaces()[name.NamespaceOf(full)]
	if !hasNamespace {
		cfg = s.log.Options().DefaultTopic
	}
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

func describeTopic(c *call, t *brock.Topic) error {
	return reply(c, topicOf(t.Stats(), t.Config()), nil)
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
	return describeTopic(c, topic)
}

// updateTopic changes the settings that the body names, even to zero, and keeps the others.
func (s *server) updateTopic(c *call) error {
	if _, err := decode[api.TopicConfig](c); err != nil {
		return err
	}
	topic, err := s.log.UpdateTopic(c.ctx, c.query.Get("topic"), func(cfg *brock.TopicConfig) {
		changed := api.TopicConfigOf(*cfg)
		_ = json.Unmarshal(c.body, &changed) // The body has just been decoded into this type.
		*cfg = changed.Brock()
	})
	if err != nil {
		return err
	}
	return describeTopic(c, topic)
}

func (s *server) deleteTopic(c *call) error { return s.log.DeleteTopic(c.ctx, c.query.Get("topic")) }

func compact(c *call, t *brock.Topic) error {
	result, err := t.Compact(c.withProgress())
	if err != nil {
		return err
	}
	return send(c, api.Frame[api.Compacted]{Item: new(api.Compacted(result))})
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
