// Package record holds the byte encodings of messages and chunks. It is pure.
package record

import (
	"encoding/binary"
	"time"

	"github.com/brock/brock/internal/codec"
)

// Message is the part of a record that is known before the commit numbers it.
type Message struct {
	Key           string
	Payload       []byte // nil differs from empty
	ContentType   string
	Properties    map[string]string
	EventTime     time.Time
	Producer      string
	SchemaVersion int
}

// The first byte of a body says which optional parts follow.
const (
	hasPayload = 1 << iota
	hasEventTime
	hasExtras
	allFlags = 1<<iota - 1
)

// AppendBody appends the encoding of m to buf. The key and event time come
// first because dispatch and compaction read nothing else.
func AppendBody(buf []byte, m *Message) []byte {
	var flags byte
	if m.Payload != nil {
		flags |= hasPayload
	}
	if !m.EventTime.IsZero() {
		flags |= hasEventTime
	}
	if m.ContentType != "" || m.Producer != "" || m.SchemaVersion != 0 || len(m.Properties) > 0 {
		flags |= hasExtras
	}
	buf = append(buf, flags)
	buf = appendText(buf, m.Key)
	if flags&hasEventTime != 0 {
		buf = codec.AppendTime(buf, m.EventTime)
	}
	if flags&hasExtras != 0 {
		buf = binary.AppendVarint(buf, int64(m.SchemaVersion))
		buf = appendText(buf, m.ContentType)
		buf = appendText(buf, m.Producer)
		buf = binary.AppendUvarint(buf, uint64(len(m.Properties)))
		// Even over an empty map, starting a loop costs enough to show in a batch.
		if len(m.Properties) > 0 {
			for name, value := range m.Properties {
				buf = appendText(buf, name)
				buf = appendText(buf, value)
			}
		}
	}
	return append(buf, m.Payload...)
}

func appendText(buf []byte, text string) []byte {
	return append(binary.AppendUvarint(buf, uint64(len(text))), text...)
}

// Record is a numbered message, still encoded. Body is shared and never changes.
type Record struct {
	Seq   uint64
	Time  int64 // of publishing as it was stored, in nanoseconds since 1970
	Body  []byte
	Clock *Clock // its ledger's; not stored
}

// PublishNanos returns Time, corrected if the clock has since proved wrong.
func (r *Record) PublishNanos() int64 {
	if r.Clock == nil {
		return r.Time
	}
	return r.Clock.publishTime(r.Seq, r.Time)
}

// PublishTime returns PublishNanos as UTC.
func (r *Record) PublishTime() time.Time { return time.Unix(0, r.PublishNanos()).UTC() }

// Head is the start of a body. Key aliases it.
type Head struct {
	Key        []byte
	EventTime  time.Time
	NilPayload bool
}

// Tombstone reports whether the message deletes its key.
func (h Head) Tombstone() bool { return h.NilPayload && len(h.Key) > 0 }

// Head decodes the start of the body without allocating.
func (r Record) Head() (head Head, err error) {
	body := codec.NewReader(r.Body)
	readHead(&body, &head)
	return head, body.Err()
}

// Key returns the key, which aliases the body. A malformed body has none.
func (r Record) Key() []byte {
	afterFlags := codec.NewReader(r.Body[min(len(r.Body), 1):])
	return afterFlags.Bytes()
}

// OrderingKeyProperty holds a key that takes the place of Key where Pulsar's Key_Shared consumers divide the messages.
const OrderingKeyProperty = "brock.ordering-key"

// OrderingKey returns that property, or else the key. It aliases the body.
func (r Record) OrderingKey() []byte {
	var head Head
	body := codec.NewReader(r.Body)
	if readHead(&body, &head)&hasExtras == 0 {
		return head.Key
	}
	body.Int()   // the schema's version
	body.Bytes() // the content type
	body.Bytes() // the producer
	for left := body.Len(); left > 0 && body.Err() == nil; left-- {
		if name, value := body.Bytes(), body.Bytes(); string(name) == OrderingKeyProperty {
			return value
		}
	}
	return head.Key
}

func readHead(body *codec.Reader, head *Head) (flags uint64) {
	// The flags must be a single byte, because Key skips exactly one.
	body.Require(len(body.Rest()) > 0 && body.Rest()[0] <= allFlags)
	flags = body.Uint()
	head.Key = body.Bytes()
	if flags&hasEventTime != 0 {
		head.EventTime = body.Time()
	}
	head.NilPayload = flags&hasPayload == 0
	return flags
}

// Message decodes the body into memory of its own.
func (r Record) Message() (m Message, err error) {
	err = Decode(r.Body, &m, new(Blocks))
	return m, err
}

// Decode is Record.Message into a zero Message, with memory from blocks. It is for the paths where copies and allocations count.
func Decode(encoded []byte, m *Message, blocks *Blocks) error {
	var head Head
	body := codec.NewReader(encoded)
	flags := readHead(&body, &head)
	m.Key = blocks.string(head.Key)
	m.EventTime = head.EventTime
	if flags&hasExtras != 0 {
		readExtras(&body, m, blocks)
	}
	if head.NilPayload {
		return body.Finish()
	}
	m.Payload = blocks.payload(body.Rest())
	return body.Err()
}

// Check reports whether Message would succeed, without copying the payload.
func (r Record) Check() error {
	var head Head
	body := codec.NewReader(r.Body)
	flags := readHead(&body, &head)
	if flags&hasExtras != 0 {
		readExtras(&body, new(Message), new(Blocks))
	}
	if head.NilPayload {
		return body.Finish()
	}
	return body.Err()
}

func readExtras(body *codec.Reader, m *Message, blocks *Blocks) {
	m.SchemaVersion = body.Int()
	body.Require(m.SchemaVersion >= 0)
	m.ContentType = blocks.string(body.Bytes())
	m.Producer = blocks.string(body.Bytes())
	for left := body.Len(); left > 0 && body.Err() == nil; left-- {
		if m.Properties == nil {
			m.Properties = map[string]string{}
		}
		name := blocks.string(body.Bytes())
		m.Properties[name] = blocks.string(body.Bytes())
	}
}

func appendRecord(buf []byte, r Record) []byte {
	buf = binary.AppendUvarint(buf, r.Seq)
	buf = binary.LittleEndian.AppendUint64(buf, uint64(r.Time))
	buf = binary.AppendUvarint(buf, uint64(len(r.Body)))
	return append(buf, r.Body...)
}

// read sets r to the record at the start of b, and returns its encoded size, or 0 if there is none.
func (r *Record) read(b []byte) int {
	seq, seqSize := binary.Uvarint(b)
	if seqSize <= 0 || len(b) < seqSize+8 {
		return 0
	}
	length, lengthSize := binary.Uvarint(b[seqSize+8:])
	start := seqSize + 8 + lengthSize
	if lengthSize <= 0 || length > uint64(len(b)-start) {
		return 0
	}
	end := start + int(length)
	r.Seq = seq
	r.Time = int64(binary.LittleEndian.Uint64(b[seqSize:]))
	r.Body = b[start:end:end]
	return end
}

// Wrap returns a body that holds a whole record and its partition. A redriven
// message is stored so, since it keeps its first ID and publish time.
func Wrap(partition int, r Record) []byte {
	return appendRecord(binary.AppendVarint(nil, int64(partition)), r)
}

// Unwrap undoes Wrap.
func Unwrap(wrapped []byte) (partition int, r Record, err error) {
	body := codec.NewReader(wrapped)
	partition = body.Int()
	size := r.read(body.Rest())
	body.Require(partition >= 0 && size > 0 && size == len(body.Rest()))
	return partition, r, body.Err()
}
