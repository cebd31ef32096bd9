package engine

import (
	"context"
	"time"

	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
)

const (
	maxKeyBytes      = 64 << 10
	maxBatchBytes    = 32 << 20
	maxBatchMessages = 100_000
	// maxBodyBytes allows for the lengths in an encoded message, which only millions of properties reach.
	maxBodyBytes = maxBatchBytes + 1<<20
)

// ID is a message's place in its topic.
type ID struct {
	Partition int
	Seq       uint64
}

// A Batch is messages for one topic, checked and encoded before the lock is taken.
type Batch struct {
	e    *Engine
	buf  []byte
	msgs []staged
	size int // as the limits count it

	routed [][][]byte // scratch for writeBatch: the bodies of each partition
}

type staged struct {
	start, end int // in Batch.buf
	id         ID
}

// NewBatch returns an empty batch for count messages. Free it when done.
func (e *Engine) NewBatch(count int) (*Batch, error) {
	if count > maxBatchMessages {
		return nil, fault.New(fault.ErrTooLarge, "%d messages in one commit; the limit is %d", count, maxBatchMessages)
	}
	if b, ok := e.batches.Get().(*Batch); ok {
		return b, nil
	}
	return &Batch{e: e}, nil
}

// Free gives the batch's memory back for reuse.
func (b *Batch) Free() {
	if cap(b.buf) <= maxSpare {
		*b = Batch{e: b.e, buf: b.buf[:0], msgs: b.msgs[:0], routed: b.routed}
		b.e.batches.Put(b)
	}
}

// Add copies a message in.
func (b *Batch) Add(m *record.Message) error {
	size := len(m.Key) + len(m.Payload) + len(m.ContentType)
	for name, value := range m.Properties {
		size += len(name) + len(value)
	}
	b.size += size
	switch limit := b.e.opts.MaxMessageBytes; {
	case len(m.Key) > maxKeyBytes:
		return fault.New(fault.ErrTooLarge, "message %d has a key of %d bytes; the limit is %d", len(b.msgs), len(m.Key), maxKeyBytes)
	case limit > 0 && size-len(m.ContentType) > limit:
		return fault.New(fault.ErrTooLarge, "message %d is %d bytes; MaxMessageBytes is %d", len(b.msgs), size-len(m.ContentType), limit)
	case len(m.ContentType) > maxKeyBytes:
		return fault.New(fault.ErrTooLarge, "message %d has a content type of %d bytes; the limit is %d", len(b.msgs), len(m.ContentType), maxKeyBytes)
	case b.size > maxBatchBytes:
		return fault.New(fault.ErrTooLarge, "the messages of one commit pass the limit of %d bytes (32 MiB)", maxBatchBytes)
	}
	start := len(b.buf)
	if b.buf = record.AppendBody(b.buf, m); len(b.buf)-start > maxBodyBytes {
		return fault.New(fault.ErrTooLarge, "message %d has too many properties: %d", len(b.msgs), len(m.Properties))
	}
	b.msgs = append(b.msgs, staged{start: start, end: len(b.buf)})
	return nil
}

// ID returns the ID that Publish gave message i.
func (b *Batch) ID(i int) ID { return b.msgs[i].id }

// NewBatch is Engine.NewBatch.
func (t Topic) NewBatch(count int) (*Batch, error) { return t.e.NewBatch(count) }

// Publish stores a batch in one commit.
func (t Topic) Publish(ctx context.Context, b *Batch) error {
	return t.update(ctx, func() error {
		if err := t.e.checkRoom(t.state, len(b.msgs)); err != nil {
			return err
		}
		t.e.writeBatch(t.state, b, time.Now())
		return nil
	})
}

// checkRoom refuses count more messages if they would take a topic past its cap.
func (e *Engine) checkRoom(t *state.Topic, count int) error {
	rules := e.state.Rules(t)
	if rules.Cap <= 0 || count == 0 {
		return nil
	}
	backlog := t.Backlog()
	if backlog+int64(count) <= rules.Cap {
		return nil
	}
	remedy := "let its subscriptions catch up"
	if rules.Orphan {
		remedy = "it has no durable subscription, so create one"
	}
	return fault.New(fault.ErrBacklogFull, "topic %s has a backlog of %d, and %d more would pass Retention.%s of %d; %s, or raise the limit",
		t.Name, backlog, count, rules.CapField, rules.Cap, remedy)
}

func (e *Engine) writeBatch(t *state.Topic, b *Batch, now time.Time) {
	for len(b.routed) < len(t.Partitions) {
		b.routed = append(b.routed, nil)
	}
	for i := range b.msgs {
		m := &b.msgs[i]
		body := b.buf[m.start:m.end]
		l := t.Route(record.Record{Body: body}.Key())
		b.routed[l.Lane] = append(b.routed[l.Lane], body)
		m.id = ID{l.Lane, l.Head + uint64(len(b.routed[l.Lane]))}
	}
	for i, l := range t.Partitions {
		e.append(l, b.routed[i], now)
		clear(b.routed[i])
		b.routed[i] = b.routed[i][:0]
	}
}

// append numbers bodies from the log's head on.
func (e *Engine) append(l *state.Log, bodies [][]byte, now time.Time) {
	if len(bodies) == 0 {
		return
	}
	add := &state.Append{Log: l.ID, First: l.Head + 1, Count: uint64(len(bodies)), Time: max(now.UnixNano(), l.LastTime), Bodies: bodies}
	for _, body := range bodies {
		add.Bytes += int64(len(body))
	}
	e.write(add)
}
