package brock

import (
	"context"
	"iter"
	"time"

	"github.com/brock/brock/internal/compact"
	"github.com/brock/brock/internal/engine"
	"github.com/brock/brock/internal/engine/ingest"
	"github.com/brock/brock/internal/engine/reader"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/retain"
	"github.com/brock/brock/internal/state"
)

// Message is what a publisher sends. Every field is optional, and the strings may hold any bytes.
type Message struct {
	// Key names what the message is about. The limit is 64 KiB.
	Key string
	// Payload is the content. Nil with a Key deletes that key from a compacted
	// topic or a [Table]; an empty slice that is not nil is a value.
	Payload     []byte
	ContentType string
	Properties  map[string]string
	// EventTime is when the thing happened. It decides which message of a key is
	// the latest, keeps its nanoseconds, and reads back as UTC.
	EventTime time.Time
	// Schema is the Avro schema that Payload was written with. Publishing registers
	// it if it is new, and empty means the topic's latest, if it has one. It is set on read.
	Schema string
	// DedupKey, if set, makes the topic store this message only if it has seen no
	// other with that key within its DedupWindow. The limit is 64 KiB. It is empty on read.
	DedupKey string
	// Schedule, if set, keeps the message out of the log until its time. It is nil on read.
	Schedule *Schedule
}

func (m *Message) internal() ingest.Message {
	return ingest.Message{
		Message:  record.Message{Key: m.Key, Payload: m.Payload, ContentType: m.ContentType, Properties: m.Properties, EventTime: m.EventTime},
		Schema:   m.Schema,
		DedupKey: m.DedupKey,
		Schedule: (*ingest.Schedule)(m.Schedule),
	}
}

// ID is a message's place in its topic.
type ID struct {
	Partition int
	// Seq counts from 1 in each partition, and is never reused. Publishing a scheduled message gives the zero ID.
	Seq uint64
}

// Record is a stored message. Its bytes and its map belong to the caller.
type Record struct {
	Message
	// Topic is the full name: tenant/namespace/topic.
	Topic string
	ID    ID
	// PublishTime never goes backwards within a partition, even when the clock does.
	PublishTime time.Time
	// Producer is the name of the [Producer] that published it, if one did.
	Producer string
	// SchemaVersion counts from 1, and is 0 without a schema.
	SchemaVersion int
}

func newRecord(from reader.Record) (r Record) {
	r.fill(&from)
	return r
}

// fill writes in place, to spare each delivery a copy of the whole record.
func (r *Record) fill(from *reader.Record) {
	r.Key, r.Payload, r.ContentType, r.Properties = from.Key, from.Payload, from.ContentType, from.Properties
	r.EventTime, r.Schema, r.SchemaVersion = from.EventTime, from.Schema, from.SchemaVersion
	r.Topic, r.ID, r.PublishTime, r.Producer = from.Topic, ID(from.ID), from.PublishTime, from.Producer
}

// TopicConfig is a topic's stored settings.
type TopicConfig struct {
	// Partitions is fixed when the topic is created; asking for another count is
	// [ErrInvalid]. Zero means the existing count, or the inherited one, or one. The
	// limit is 256. A key always goes to the same partition, by Pulsar's hash, and
	// messages with no key take turns.
	Partitions int
	Retention  Retention
	Compaction Compaction
	// Compatibility decides which new schemas the topic accepts.
	Compatibility Compatibility
	// DedupWindow is how long a DedupKey is remembered after its first use, also
	// across restarts. The default is 10 minutes; it may be [Unlimited].
	DedupWindow time.Duration
}

func (cfg TopicConfig) internal() state.TopicConfig {
	return state.TopicConfig{
		Partitions:    cfg.Partitions,
		Retention:     retain.Policy(cfg.Retention),
		Compaction:    compact.Policy(cfg.Compaction),
		Compatibility: state.Compatibility(cfg.Compatibility),
		DedupWindow:   cfg.DedupWindow,
	}
}

func newTopicConfig(cfg state.TopicConfig) TopicConfig {
	return TopicConfig{
		Partitions:    cfg.Partitions,
		Retention:     Retention(cfg.Retention),
		Compaction:    Compaction(cfg.Compaction),
		Compatibility: Compatibility(cfg.Compatibility),
		DedupWindow:   cfg.DedupWindow,
	}
}

// Topic is a handle on a durable log of messages.
type Topic struct {
	engine *engine.Engine
	state  *state.Topic
}

func (l *Log) handleOf(t *state.Topic, err error) (*Topic, error) {
	if err != nil {
		return nil, err
	}
	return &Topic{l.engine, t}, nil
}

// Name returns the full name: tenant/namespace/topic.
func (t *Topic) Name() string { return t.state.Name }

// Config returns the config in force: the topic's own, its namespace's, or [Options.DefaultTopic].
// It has the real number of partitions, and otherwise zero where the default applies.
func (t *Topic) Config() TopicConfig { return newTopicConfig(t.engine.Catalog.Config(t.state)) }

// Peek returns the last n messages by publish time, oldest first. It moves no subscription.
// It holds them all in memory, which [Topic.Last] does not.
func (t *Topic) Peek(ctx context.Context, n int) ([]Record, error) {
	records, err := t.engine.Reader.Peek(ctx, t.state, n)
	return convert(records, newRecord), err
}

// Last yields what [Topic.Peek] would return when the loop starts, with memory for only a
// few messages. Those that are trimmed before the loop reaches them may be passed over.
// An error is the last thing yielded.
func (t *Topic) Last(ctx context.Context, n int) iter.Seq2[Record, error] {
	return convertSeq(t.engine.Reader.Last(ctx, t.state, n), newRecord)
}

// Position is a place in each partition, by sequence or by publish time,
// inclusive. The zero Position is the oldest message, and one past the newest
// means the next to be published. Setting both Seq and Time is [ErrInvalid].
type Position struct {
	Seq  uint64
	Time time.Time
	// Partitions limits the position to these. Nil means all.
	Partitions []int
}

// ReadOptions configures [Topic.Read].
type ReadOptions struct {
	From Position
	// Compacted reads the survivors of the last compaction, and then every message
	// past its horizon. Otherwise Read gives the full log as far as it is retained,
	// and survivors before that.
	Compacted bool
}

// Read yields the messages from opts.From up to the head at the time of this
// call, with the partitions merged by publish time. An error is the last thing
// yielded. It moves no subscription and holds
// nothing up, so the loop may take its time and may use the Log.
//
// Messages that are trimmed before the loop reaches them are passed over. If a
// compaction overtakes it, it goes on to the new horizon so as to miss no key.
func (t *Topic) Read(ctx context.Context, opts ReadOptions) iter.Seq2[Record, error] {
	return convertSeq(t.engine.Reader.Read(ctx, t.state, reader.Position(opts.From), opts.Compacted), newRecord)
}

func convertSeq[From, To any](from iter.Seq2[From, error], f func(From) To) iter.Seq2[To, error] {
	return func(yield func(To, error) bool) {
		from(func(v From, err error) bool { return yield(f(v), err) })
	}
}
