package kafka

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/broker"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/limit"
	"github.com/brock/brock/internal/name"
)

// Publisher returns a publisher that needs no closing. It creates the topic, or with NoAutoCreate
// returns [brock.ErrNotFound]. Only the first call for a topic waits for the cluster.
//
// Publish returns nil when all in-sync replicas have every message, and keeps each partition's in
// order. It waits out an outage until its context ends, and may then have stored some messages twice.
// A wait of more than 5 s is logged with its reason, once a minute for each topic.
// After an error, any of them may have been stored. Whatever it returns, the caller may reuse its buffers.
//
// It checks all of the messages before it sends any. One call takes up to 100,000 messages and
// 32 MiB, a key 64 KiB, and a message the topic's max.message.bytes, less 8 KiB so that it fits as a dead
// letter; past these it returns [brock.ErrTooLarge]. Without the right to describe a topic's config, the
// client takes that setting to be 1,000,012. A compacted topic needs keys: [brock.ErrInvalid].
// A DedupKey or a Schedule is ErrInvalid too.
func (c *Client) Publisher(ctx context.Context, topic string) (brock.Publisher, error) {
	if err := c.begin(ctx); err != nil {
		return nil, err
	}
	full, err := name.Topic(topic, c.opts.Tenant, "")
	if err != nil {
		return nil, err
	}
	p := &publisher{client: c, to: targetOf(full), warner: c.warner}
	if _, err := c.lookUp(ctx, p.to); err != nil {
		return nil, err
	}
	return p, nil
}

type publisher struct {
	client *Client
	to     target
	warner *warner
	// letters says that the messages are dead letters, which only Kafka's own limits may refuse.
	letters bool
}

func (p *publisher) Publish(ctx context.Context, msgs ...brock.Message) ([]brock.ID, error) {
	if err := p.client.begin(ctx); err != nil {
		return nil, err
	}
	if err := checkCall(msgs); err != nil {
		return nil, err
	}
	defer time.AfterFunc(quietWait, p.reportStall).Stop()
	b := encode(p.to.name, msgs)
	if err := p.store(ctx, b.records); err != nil {
		return nil, err
	}
	ids := make([]brock.ID, len(msgs))
	for i, r := range b.records {
		ids[i] = idOf(r)
	}
	b.recycle()
	return ids, nil
}

func (p *publisher) store(ctx context.Context, records []*kgo.Record) error {
	t, err := p.admit(ctx, records)
	if err != nil {
		return err
	}
	return p.deliver(ctx, t, records)
}

func checkCall(msgs []brock.Message) error {
	if len(msgs) > limit.CommitMessages {
		return fault.New(fault.ErrTooLarge, "one Publish has %d messages; the limit is %d", len(msgs), limit.CommitMessages)
	}
	var total int64
	for i := range msgs {
		m := &msgs[i]
		if err := supportedMessage(m); err != nil {
			return err
		} else if len(m.Key) > limit.FieldBytes {
			return fault.New(fault.ErrTooLarge, "message %d has a key of %d bytes; the limit is %d", i, len(m.Key), limit.FieldBytes)
		}
		total += int64(len(m.Key)) + int64(len(m.Payload)) + int64(len(m.ContentType))
		for name, value := range m.Properties {
			total += int64(len(name)) + int64(len(value))
		}
		if total > limit.CommitBytes || len(m.Schema) > limit.CommitBytes {
			return fault.New(fault.ErrTooLarge, "one Publish has more than %d bytes", limit.CommitBytes)
		}
	}
	return nil
}

// supportedMessage refuses the fields that Kafka cannot honour.
func supportedMessage(m *brock.Message) error {
	if m.DedupKey != "" {
		return broker.Unsupported("Kafka", "DedupKey", "it does not compare messages")
	}
	return broker.RefuseSchedule("Kafka", m)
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
	room := t.limit
	if !p.letters {
		room -= min(letterRoom, room/2)
	}
	for i, r := range records {
		if size := sizeOf(r); size > room {
			return fault.New(fault.ErrTooLarge, "message %d needs %d bytes; topic %s takes %d, by its max.message.bytes", i, size, p.to.name, room)
		} else if t.compacted && r.Key == nil {
			return fault.New(fault.ErrInvalid, "message %d has no Key, and topic %s is compacted", i, p.to.name)
		}
	}
	return nil
}
