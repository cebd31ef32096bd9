package server

// The protocol has an error for a single send, but neither the Go nor the C++ client gives up on it: each sends the same again, or waits
// for its timeout. There is one thing on which both fail their pending sends at once, and then carry on. That is a producer which
// has been closed, and whose next request to open meets a full quota. So every refusal takes that way, with its real cause in the text.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/brock/brock/internal/engine/gateway"
	"github.com/brock/brock/internal/engine/ingest"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/limit"
	"github.com/brock/brock/internal/pulsar/mapping"
	"github.com/brock/brock/internal/pulsar/protocol"
	"github.com/brock/brock/internal/record"
)

// foreignVersionProperty holds the version of a schema that is not Avro, unless that is the first.
const foreignVersionProperty = "brock.schema-version"

// realTopicProperty marks a message that a client has moved to its dead-letter or retry topic. The client
// sends the old bytes under its consumer's schema, which may be another version. A refusal would leave the message stuck.
const realTopicProperty = "REAL_TOPIC"

// errNoMemory is no reason to refuse a send, which may be a repeat of one that has been stored.
var errNoMemory = errors.New("the token's clients have too much under way")

func (c *conn) send(ctx context.Context, r *protocol.Send) error {
	p := c.producers[r.Producer]
	if p == nil {
		return fmt.Errorf("%w: it is for a producer that has not been opened", protocol.ErrMalformed)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.phase != sending {
		return nil // it was on its way when the producer was closed, so the client fails it or sends it again
	}

	stored, err := p.store(ctx, r)
	switch {
	case err == nil && stored.First == 0:
		c.replies.addAfter(stored.Receipt, r.Receipt(protocol.NoMessage))
	case err == nil:
		c.replies.addAfter(stored.Receipt, r.Receipt(idOf(p.partition, stored.First)))
	case errors.Is(err, protocol.ErrMalformed) || ctx.Err() != nil:
		return err
	case fault.IsAny(err, fault.ErrClosed, fault.ErrNotFound, errNoMemory):
		p.evictLocked() // the client sends again when it comes back, or learns what has become of the topic or of its claim
	default:
		c.refusedProducers[p.id] = true
		p.refuse(&protocol.Failure{Code: protocol.QuotaExceeded, Text: "a send has been refused, and those behind it: " + c.failure(err, protocol.QuotaExceeded).Text})
	}
	return nil
}

func (p *producer) store(ctx context.Context, r *protocol.Send) (ingest.Stored, error) {
	caller := p.conn.caller
	envelope, err := r.Open()
	if errors.Is(err, protocol.ErrChecksum) {
		err = caller.Refuse(gateway.Malformed, fault.New(fault.ErrInvalid, "%w", err))
	}
	if err != nil {
		return ingest.Stored{}, err
	}
	switch {
	case envelope.LeftOut != "":
		return ingest.Stored{}, mapping.LeftOut(envelope.LeftOut)
	case envelope.Count > limit.CommitMessages || envelope.ExpandedBytes > limit.CommitBytes:
		return ingest.Stored{}, caller.Refuse(gateway.OverLimit,
			fault.New(fault.ErrTooLarge, "a batch may have %d messages, and %d MiB when it is decompressed", limit.CommitMessages, limit.CommitBytes>>20))
	}
	if caller.Reserve(envelope.ExpandedBytes) != nil {
		return ingest.Stored{}, errNoMemory
	}
	defer caller.Release(envelope.ExpandedBytes)

	u, err := p.newUnpacker(envelope)
	if err != nil {
		return ingest.Stored{}, err
	}
	if err := envelope.Each(p.conn.server.expander, u.add); err != nil {
		return ingest.Stored{}, err
	}
	if u.hasEmptyValues && p.claim.IsCompacted() {
		u.makeTombstones()
	}
	return p.claim.Publish(ctx, u.messages, u.numbers)
}

// An unpacker turns the messages of one send into brock's.
type unpacker struct {
	topic          string
	avroSchema     string
	foreignVersion int
	schedule       *ingest.Schedule

	messages       []ingest.Message
	numbers        []uint64
	hasEmptyValues bool
}

func (p *producer) newUnpacker(e *protocol.Envelope) (*unpacker, error) {
	const usualBatch = 1000 // the count is only what the client claims
	expected := min(e.Count, usualBatch)
	t := p.partition.Topic
	u := &unpacker{topic: t.Name, messages: make([]ingest.Message, 0, expected), numbers: make([]uint64, 0, expected)}
	if e.DeliverAt.After(time.Now()) {
		u.schedule = &ingest.Schedule{At: e.DeliverAt}
	}
	switch avro, version := t.Schemas(), cmp.Or(e.SchemaVersion, p.schemaVersion); {
	case len(avro) == 0:
		u.foreignVersion = version
	case version > len(avro):
		return nil, fault.New(fault.ErrSchema, "the message names a version of the schema that topic %s does not have", t.Name)
	case version > 0:
		u.avroSchema = avro[version-1]
	}
	return u, nil
}

func (u *unpacker) add(m *protocol.Message) {
	stored := record.Message{Key: m.Key, Payload: m.Payload, Properties: m.Properties, EventTime: m.EventTime}
	if m.OrderingKey != "" {
		setProperty(&stored, record.OrderingKeyProperty, m.OrderingKey)
	}
	if u.foreignVersion > 1 {
		setProperty(&stored, foreignVersionProperty, strconv.Itoa(u.foreignVersion))
	}
	u.hasEmptyValues = u.hasEmptyValues || isEmptyValue(&stored)
	u.messages = append(u.messages, ingest.Message{Message: stored, Schema: u.avroSchema, Schedule: u.schedule, MayMisfit: u.isMoved(&stored)})
	u.numbers = append(u.numbers, m.SequenceID+1) // sequence IDs count from 0
}

// isMoved is false for a dead letter that is sent back to its own topic, whose schema it must fit as any message does.
func (u *unpacker) isMoved(m *record.Message) bool {
	realTopic := m.Properties[realTopicProperty]
	if realTopic == "" {
		return false
	}
	from, err := mapping.AddressOf(realTopic)
	return err == nil && from.Topic != u.topic
}

func setProperty(m *record.Message, name, value string) {
	if m.Properties == nil {
		m.Properties = map[string]string{}
	}
	m.Properties[name] = value
}

func isEmptyValue(m *record.Message) bool {
	return m.Key != "" && m.Payload != nil && len(m.Payload) == 0
}

// makeTombstones is for a compacted topic, where Pulsar deletes a key by an empty payload. Some clients cannot send a null one.
func (u *unpacker) makeTombstones() {
	for i := range u.messages {
		if m := &u.messages[i].Message; isEmptyValue(m) {
			m.Payload = nil
		}
	}
}
