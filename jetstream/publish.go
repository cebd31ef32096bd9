package jetstream

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	js "github.com/nats-io/nats.go/jetstream"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/broker"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/limit"
	"github.com/brock/brock/internal/name"
	"github.com/brock/brock/internal/record"
)

const (
	// maxStoredBytes is just under what the server's file store takes, whatever its max_payload.
	maxStoredBytes = 31 << 20
	// letterRoom holds a dead letter's properties, with every byte of the cause escaped.
	letterRoom = 16 << 10
	// batchRoom holds the headers that put a message in a batch.
	batchRoom = 128

	maxBatch      = 1000 // the server's default limit
	maxBatchBytes = 4 << 20
	// minChain is the fewest messages for which a chain saves a round trip.
	minChain = 3
	// minStagedBatch is for a lone replica, where staging an atomic batch takes as long as dozens of round trips.
	minStagedBatch = 32
)

// Publisher returns a publisher for a topic, which it creates if need be. After the
// first call for a topic it asks the server nothing.
//
// Publish returns nil once a quorum of the stream's replicas has every message, in the order
// given. After an error the first few may have been stored, but never one without those before it.
// It sends again what an outage has left unconfirmed, which may store a message twice unless it has a DedupKey.
// A stream that the client creates remembers those for 10 minutes, unless MaxAge or the server's duplicate_window is less.
//
// A message must be 16 KiB under the server's max_payload, so that it also fits as a dead letter; if
// one is not, Publish sends none and returns [brock.ErrTooLarge]. The first call to exceed a limit that
// was lowered after the client connected returns that too, but may have stored the messages before the large one.
//
// If a message has a Schedule, Publish sends none and returns [brock.ErrInvalid].
//
// A Schema is carried and not checked. A stream at its limit is [brock.ErrBacklogFull], and a full server
// [brock.ErrDiskFull]. A stream made elsewhere without AllowAtomicPublish takes a round trip for each message.
//
// On a stream with one replica, batches are about three times as fast with AllowBatchPublish, which the
// client sets on those that it creates on NATS 2.14 or later. A batch gains nothing by it if one of its
// messages has a DedupKey, or if another publisher's message comes between them.
func (c *Client) Publisher(ctx context.Context, topic string) (brock.Publisher, error) {
	topic, err := name.Topic(topic, c.opts.Tenant, "")
	if err != nil {
		return nil, err
	}
	p := &publisher{c, topic, c.placeOf(topic)}
	if _, err := c.stream(ctx, p.place); err != nil {
		return nil, fmt.Errorf("topic %s: %w", topic, err)
	}
	return p, nil
}

// store publishes a subscriber's emits or dead letters.
func (c *Client) store(ctx context.Context, topic string, msgs []brock.Message, deadLetters bool) error {
	p := publisher{c, topic, c.placeOf(topic)}
	if deadLetters {
		p.place = c.letterPlaceOf(topic)
	}
	_, err := p.Publish(ctx, msgs...)
	return err
}

type publisher struct {
	client *Client
	topic  string
	place  place
}

func (p *publisher) Publish(ctx context.Context, msgs ...brock.Message) ([]brock.ID, error) {
	ids, err := p.publish(ctx, msgs)
	if err != nil {
		return nil, fmt.Errorf("publishing to topic %s: %w", p.topic, err)
	}
	return ids, nil
}

// publish has one batch in flight at a time. Messages that were merely sent
// together could be stored around a gap, where an election or a full queue had dropped one.
func (p *publisher) publish(ctx context.Context, msgs []brock.Message) ([]brock.ID, error) {
	s, err := p.client.stream(ctx, p.place)
	if err != nil {
		return nil, err
	}
	packets, err := p.pack(s, msgs)
	if err != nil {
		return nil, err
	}
	ids := make([]brock.ID, 0, len(msgs))
	for len(ids) < len(packets) {
		ids, err = p.sendBatch(ctx, s, firstBatch(packets[len(ids):]), ids)
		if errors.Is(err, nats.ErrMaxPayload) {
			return nil, fmt.Errorf("the server's max_payload has been lowered to %d: %w", p.client.conn().MaxPayload(), err)
		} else if err != nil {
			return nil, err
		}
	}
	return ids, nil
}

// sendBatch stores a batch and appends its IDs. It tries the quickest way first, and leaves to the next what that did not store.
func (p *publisher) sendBatch(ctx context.Context, s *stream, batch []packet, ids []brock.ID) ([]brock.ID, error) {
	if canChain(s, batch) {
		first, confirmed, err := p.client.sendChain(ctx, s, p.place, batch)
		if err != nil {
			return nil, err
		}
		ids = appendIDs(ids, first, confirmed)
		batch = batch[confirmed:]
	}
	if worthBatching(s, len(batch)) {
		last, err := p.client.send(ctx, p.place, p.place.subject, batch)
		if err == nil {
			return appendIDs(ids, last+1-uint64(len(batch)), len(batch)), nil
		} else if !errors.Is(err, errBatchRefused) {
			return nil, err
		}
	}
	for i := range batch {
		seq, err := p.client.send(ctx, p.place, p.place.subject, batch[i:i+1])
		if err != nil {
			return nil, err
		}
		ids = append(ids, brock.ID{Seq: seq})
	}
	return ids, nil
}

func appendIDs(ids []brock.ID, first uint64, n int) []brock.ID {
	for i := range uint64(n) {
		ids = append(ids, brock.ID{Seq: first + i})
	}
	return ids
}

// pack checks and encodes every message.
func (p *publisher) pack(s *stream, msgs []brock.Message) ([]packet, error) {
	room := int(min(s.conn.MaxPayload(), maxStoredBytes)) - batchRoom
	if p.place.kind != letterTopic {
		room -= min(letterRoom, room/2)
	}
	if own := int(s.CachedInfo().Config.MaxMsgSize); own > 0 {
		room = min(room, own) // a batch that its headers put over this goes singly
	}
	packets := make([]packet, len(msgs))
	for i := range msgs {
		m := &msgs[i]
		if err := supportedMessage(m); err != nil {
			return nil, err
		}
		if size := max(len(m.Key), len(m.ContentType), len(m.DedupKey)); size > limit.FieldBytes {
			return nil, fault.New(fault.ErrTooLarge, "message %d has a key, content type or dedup key of %d bytes; the limit is %d", i, size, limit.FieldBytes)
		}
		size := len(m.Payload) + fieldBytes(m)
		if size <= room {
			packets[i] = encode(m)
			size = packets[i].size() + p.renaming(m)
		}
		if size > room {
			return nil, fault.New(fault.ErrTooLarge, "message %d takes %d bytes; the server's limit leaves %d", i, size, room)
		}
	}
	return packets, nil
}

// supportedMessage refuses the fields that JetStream cannot honour.
func supportedMessage(m *brock.Message) error { return broker.RefuseSchedule("JetStream", m) }

// renaming returns what a message's own properties would grow by in a dead letter.
func (p *publisher) renaming(m *brock.Message) int {
	if p.place.kind == letterTopic {
		return 0
	}
	return record.RenamingBytes(m.Properties)
}

func firstBatch(packets []packet) []packet {
	n, size := 0, 0
	for ; n < min(len(packets), maxBatch) && size < maxBatchBytes; n++ {
		size += packets[n].size()
	}
	return packets[:n]
}

func worthBatching(s *stream, n int) bool {
	cfg := &s.CachedInfo().Config
	if cfg.Replicas == 1 && cfg.Storage == js.FileStorage {
		return cfg.AllowAtomicPublish && n >= minStagedBatch
	}
	return cfg.AllowAtomicPublish && n > 1
}

// errBatchRefused says that none of a batch was stored. Sent singly, its messages get an answer each:
// a duplicate, which would sink a batch, gets the first one's sequence.
var errBatchRefused = errors.New("the batch was refused")

// send stores all of the packets or none, side by side, and returns the sequence of the last.
func (c *Client) send(ctx context.Context, p place, subject string, packets []packet) (seq uint64, err error) {
	s, err := c.stream(ctx, p)
	if err != nil {
		return 0, err
	}
	timeout := confirmTimeoutFor(packets)
	var unheard, refused bool
	err = c.retry(ctx, func() error {
		if unheard { // The stream may have been deleted since the last try.
			if _, err := c.lookUp(ctx, p); err != nil {
				return err
			}
		}
		commit, err := c.stage(s, subject, packets)
		if err == nil {
			err = within(ctx, timeout, func(ctx context.Context) (err error) {
				seq, err = c.confirm(ctx, commit)
				return err
			})
		}
		unheard = errors.Is(err, nats.ErrNoResponders) || errors.Is(err, errSilence)
		err = translate(err)
		if len(packets) > 1 && codeOf(err) != 0 && !isFull(err) {
			refused = true
			return nil
		}
		return err
	})
	if refused {
		return 0, errBatchRefused
	}
	return seq, err
}

// confirmTimeoutFor allows for a slow link.
func confirmTimeoutFor(packets []packet) time.Duration {
	size := 0
	for i := range packets {
		size += len(packets[i].body)
	}
	return confirmTimeout + time.Duration(size>>20)*time.Second
}

// stage sends all of a batch but its last message, which it returns.
func (c *Client) stage(s *stream, subject string, packets []packet) (*nats.Msg, error) {
	if len(packets) == 1 {
		return &nats.Msg{Subject: subject, Header: packets[0].header, Data: packets[0].body}, nil
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	m, id, number := &nats.Msg{Subject: subject, Header: nats.Header{}}, []string{rand.Text()[:12]}, []string{""}
	for i := 0; ; i++ {
		clear(m.Header)
		maps.Copy(m.Header, packets[i].header)
		m.Data, number[0] = packets[i].body, strconv.Itoa(i+1)
		m.Header["Nats-Batch-Id"], m.Header["Nats-Batch-Sequence"] = id, number
		if i == len(packets)-1 {
			m.Header.Set("Nats-Batch-Commit", "1")
			return m, nil
		}
		if err := c.conn().PublishMsg(m); err != nil {
			return nil, err
		}
	}
}

func (c *Client) confirm(ctx context.Context, m *nats.Msg) (uint64, error) {
	reply, err := c.conn().RequestMsgWithContext(ctx, m)
	if err != nil {
		return 0, fmt.Errorf("subject %s: %w", m.Subject, err)
	}
	var ack struct {
		Seq   uint64       `json:"seq"`
		Error *js.APIError `json:"error"`
	}
	switch err := json.Unmarshal(reply.Data, &ack); {
	case ack.Error != nil:
		return 0, ack.Error
	case err != nil || ack.Seq == 0:
		return 0, fmt.Errorf("subject %s: the answer %.80q is not a stream's", m.Subject, reply.Data)
	}
	return ack.Seq, nil
}
