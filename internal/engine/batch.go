package engine

import (
	"github.com/brock/brock/internal/dedup"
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

// Message is a message on its way in.
type Message struct {
	record.Message
	Schema   string
	DedupKey string
}

// A batch is messages for one topic, checked and encoded before the lock is taken.
type batch struct {
	e        *Engine
	versions versions
	buf      []byte
	msgs     []staged
	size     int  // as the limits count it
	dedups   bool // some message has a dedup key

	routed [][][]byte // scratch for writeBatch: the bodies of each partition
}

type staged struct {
	start, end int // in batch.buf
	hasKey     bool
	key        dedup.Key
	id         ID
}

func checkCount(count int) error {
	if count > maxBatchMessages {
		return fault.New(fault.ErrTooLarge, "%d messages in one commit; the limit is %d", count, maxBatchMessages)
	}
	return nil
}

func checkSize(size int) error {
	if size > maxBatchBytes {
		return fault.New(fault.ErrTooLarge, "the messages of one commit pass the limit of %d bytes (32 MiB)", maxBatchBytes)
	}
	return nil
}

// newBatch returns an empty batch for a topic, with t nil if that does not exist yet. Free it when done.
func (e *Engine) newBatch(topic string, t *state.Topic) *batch {
	b, ok := e.batches.Get().(*batch)
	if !ok {
		b = &batch{e: e}
	}
	b.versions = e.versionsOf(topic, t)
	return b
}

func (b *batch) free() {
	if cap(b.buf) <= maxSpare {
		*b = batch{e: b.e, buf: b.buf[:0], msgs: b.msgs[:0], routed: b.routed}
		b.e.batches.Put(b)
	}
}

// add copies a message in. It may take the lock.
func (b *batch) add(m *Message) error {
	if err := b.count(m); err != nil {
		return err
	}
	if err := b.versions.check(len(b.msgs), m); err != nil {
		return err
	}
	s := staged{start: len(b.buf), hasKey: m.DedupKey != ""}
	if b.buf = record.AppendBody(b.buf, &m.Message); len(b.buf)-s.start > maxBodyBytes {
		return fault.New(fault.ErrTooLarge, "message %d has too many properties: %d", len(b.msgs), len(m.Properties))
	}
	if s.end = len(b.buf); s.hasKey {
		s.key, b.dedups = dedup.KeyOf(m.DedupKey), true
	}
	b.msgs = append(b.msgs, s)
	return nil
}

// count holds a message against the limits.
func (b *batch) count(m *Message) error {
	tooLong := func(field string, size int) error {
		return fault.New(fault.ErrTooLarge, "message %d has a %s of %d bytes; the limit is %d", len(b.msgs), field, size, maxKeyBytes)
	}
	size := len(m.Key) + len(m.Payload)
	for name, value := range m.Properties {
		size += len(name) + len(value)
	}
	switch limit := b.e.opts.MaxMessageBytes; {
	case len(m.Key) > maxKeyBytes:
		return tooLong("key", len(m.Key))
	case len(m.ContentType) > maxKeyBytes:
		return tooLong("content type", len(m.ContentType))
	case len(m.DedupKey) > maxKeyBytes:
		return tooLong("DedupKey", len(m.DedupKey))
	case limit > 0 && size > limit:
		return fault.New(fault.ErrTooLarge, "message %d is %d bytes; MaxMessageBytes is %d", len(b.msgs), size, limit)
	}
	b.size += size + len(m.ContentType)
	return checkSize(b.size)
}
