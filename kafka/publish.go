package kafka

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/broker"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/name"
)

// The Log's limits.
const (
	maxKeyBytes        = 64 << 10
	maxPublishBytes    = 32 << 20
	maxPublishMessages = 100_000
)

// Publisher returns a publisher that needs no closing. It creates the topic, or with NoAutoCreate
// returns [brock.ErrNotFound]. Only the first call for a topic waits for the cluster.
//
// Publish returns nil when all in-sync replicas have every message, and keeps each partition's in
// order. It waits out an outage until its context ends. After an error, any of the messages may have
// been stored. Whatever it returns, the caller may then reuse its buffers.
//
// It checks all of the messages before it sends any. One call takes up to 100,000 messages and
// 32 MiB, a key 64 KiB, and a message the topic's max.message.bytes, less 8 KiB so that it fits as a dead
// letter; past these it returns [brock.ErrTooLarge]. Without the right to describe a topic's config, the
// client takes that setting to be 1,000,012. A compacted topic needs keys: [brock.ErrInvalid].
func (c *Client) Publisher(ctx context.Context, topic string) (brock.Publisher, error) {
	if err := c.begin(ctx); err != nil {
		return nil, err
	}
	full, err := name.Topic(topic, c.opts.Tenant, "")
	if err != nil {
		return nil, err
	}
	p := &publisher{client: c, to: targetOf(full)}
	if _, err := c.lookUp(ctx, p.to); err != nil {
		return nil, err
	}
	return p, nil
}

type publisher struct {
	client *Client
	to     target
	// letters says that the messages are dead letters, which only Kafka's own limits may refuse.
	letters bool
}

func (p *publisher) Publish(ctx context.Context, msgs ...brock.Message) ([]brock.ID, error) {
	if err := p.client.begin(ctx); err != nil {
		return nil, err
	}
	if !p.letters {
		if err := checkCall(msgs); err != nil {
			return nil, err
		}
	}
	b := encode(p.to.name, msgs)
	t, err := p.admit(ctx, b.records)
	if err == nil {
		err = p.deliver(ctx, t, b.records)
	}
	if err != nil {
		return nil, err
	}
	ids := make([]brock.ID, len(msgs))
	for i, r := range b.records {
		ids[i] = idOf(r)
	}
	b.recycle()
	return ids, nil
}

func checkCall(msgs []brock.Message) error {
	if len(msgs) > maxPublishMessages {
		return fault.New(fault.ErrTooLarge, "one Publish has %d messages; the limit is %d", len(msgs), maxPublishMessages)
	}
	var total int64
	for i := range msgs {
		m := &msgs[i]
		if m.DedupKey != "" {
			return broker.Unsupported("Kafka", "DedupKey", "it does not compare messages")
		} else if len(m.Key) > maxKeyBytes {
			return fault.New(fault.ErrTooLarge, "message %d has a key of %d bytes; the limit is %d", i, len(m.Key), maxKeyBytes)
		}
		total += int64(len(m.Key)) + int64(len(m.Payload)) + int64(len(m.ContentType))
		for name, value := range m.Properties {
			total += int64(len(name)) + int64(len(value))
		}
		if total > maxPublishBytes || len(m.Schema) > maxPublishBytes {
			return fault.New(fault.ErrTooLarge, "one Publish has more than %d bytes", maxPublishBytes)
		}
	}
	return nil
}

// admit returns the topic if it takes the records. It refuses them only on fresh knowledge, as settings can change.
func (p *publisher) admit(ctx context.Context, records []*kgo.Record) (*topic, error) {
	t, err := p.client.lookUp(ctx, p.to)
	if err != nil || p.check(t, records) == nil {
		return t, err
	}
	if t, err = p.client.refresh(ctx, p.to); err != nil {
		return nil, err
	}
	return t, p.check(t, records)
}

func (p *publisher) check(t *topic, records []*kgo.Record) error {
	limit := t.limit
	if !p.letters {
		limit -= min(letterRoom, limit/2)
	}
	for i, r := range records {
		if size := sizeOf(r); size > limit {
			return fault.New(fault.ErrTooLarge, "message %d needs %d bytes; topic %s takes %d, by its max.message.bytes", i, size, p.to.name, limit)
		} else if t.compacted && r.Key == nil {
			return fault.New(fault.ErrInvalid, "message %d has no Key, and topic %s is compacted", i, p.to.name)
		}
	}
	return nil
}

// deliver sends until it has an outcome that is this call's own. Calls share batches, and
// kgo fails all that a partition has buffered together, whichever call was the reason.
func (p *publisher) deliver(ctx context.Context, t *topic, records []*kgo.Record) error {
	c, turns := p.client, int64(1)
	for unknowns := 0; ; {
		confirmed, err := t.send(ctx, turns, records)
		if err == nil {
			return nil
		} else if c.begin(ctx) != nil {
			return c.failed(ctx, err, "publishing to", p.to.name)
		}
		records = records[confirmed:] // sending all the rest again keeps them in order

		refusal := refusalOf(err)
		if refusal != nil || isUnknownTopic(err) {
			if _, err := c.refresh(ctx, p.to); err != nil {
				return err
			}
		}
		switch now := c.known(p.to.name); {
		case now != t:
			t, turns = now, 1
			if err := p.check(t, records); err != nil {
				return err
			}
		case refusal != nil && turns == allTurns:
			return fault.New(refusal, "topic %s refuses a message: %w", p.to.name, err)
		case refusal != nil:
			turns = allTurns
		case isUnknownTopic(err) && unknowns == 0:
			unknowns++
		case interrupted(err) && sleep(ctx, 100*time.Millisecond):
		default:
			return c.failed(ctx, err, "publishing to", p.to.name)
		}
	}
}

// interrupted reports whether records failed with another call's context, or because a broker
// hung up. kgo takes that for wrong settings, but these have served to look up the topic.
func interrupted(err error) bool {
	_, hungUp := errors.AsType[*kgo.ErrFirstReadEOF](err)
	return hungUp || isAny(err, context.Canceled, context.DeadlineExceeded)
}

// refusalOf returns the sentinel for an error that the same records would get again, or nil.
func refusalOf(err error) error {
	switch {
	case isAny(err, kerr.MessageTooLarge, kerr.RecordListTooLarge):
		return fault.ErrTooLarge
	case errors.Is(err, kerr.InvalidRecord):
		return fault.ErrInvalid
	}
	return nil
}

// send returns how many records were confirmed before the first that was not. If ctx ends, kgo may still be using them.
func (t *topic) send(ctx context.Context, turns int64, records []*kgo.Record) (confirmed int, err error) {
	if err := t.turns.Acquire(ctx, turns); err != nil {
		return 0, err
	}
	// kgo does not heed the context for a batch whose fate it does not know.
	done := make(chan error, 1)
	go func() {
		defer t.turns.Release(turns)
		done <- t.producer.ProduceSync(ctx, records...).FirstErr()
	}()
	select {
	case <-ctx.Done():
		return 0, ctx.Err()
	case err = <-done:
	}
	if err == nil {
		return len(records), nil
	}
	return max(slices.IndexFunc(records, func(r *kgo.Record) bool { return r.Offset < 0 }), 0), err
}

func (c *Client) newProducer(batchLimit func(topic string) int32) (*kgo.Client, error) {
	return newKgo(c.opts.around(c.open, kgo.RecordPartitioner(partitioner{}), kgo.ProducerBatchMaxBytesFn(batchLimit)))
}

// partitioner hashes keys as kgo's default does, but would not send a run of keyless messages to one consumer.
type partitioner struct{ keyed, keyless kgo.TopicPartitioner }

func (partitioner) ForTopic(name string) kgo.TopicPartitioner {
	return partitioner{kgo.StickyKeyPartitioner(nil).ForTopic(name), kgo.RoundRobinPartitioner().ForTopic(name)}
}

func (partitioner) RequiresConsistency(r *kgo.Record) bool { return r.Key != nil }

func (p partitioner) Partition(r *kgo.Record, n int) int {
	if r.Key != nil {
		return p.keyed.Partition(r, n)
	}
	return p.keyless.Partition(r, n)
}
