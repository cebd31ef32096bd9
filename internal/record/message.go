package record

import (
	"encoding/binary"
	"time"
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
	// This writes what a Codec would, without the calls, which count in a batch.
	buf = appendText(append(buf, flags), m.Key)
	if flags&hasEventTime != 0 {
		buf = binary.AppendVarint(binary.AppendVarint(buf, m.EventTime.Unix()), int64(m.EventTime.Nanosecond()))
	}
	if flags&hasExtras != 0 {
		buf = binary.AppendVarint(buf, int64(m.SchemaVersion))
		buf = appendText(appendText(buf, m.ContentType), m.Producer)
		if buf = binary.AppendUvarint(buf, uint64(len(m.Properties))); len(m.Properties) > 0 {
			for key, value := range m.Properties {
				buf = appendText(appendText(buf, key), value)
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
	Seq  uint64
	Time int64 // publish time, in nanoseconds since 1970
	Body []byte
}

// PublishTime returns Time as UTC.
func (r Record) PublishTime() time.Time { return time.Unix(0, r.Time).UTC() }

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
	c := Reader(r.Body)
	readHead(&c, &head)
	return head, c.Err()
}

// Key returns the key, which aliases the body. A malformed body has none.
func (r Record) Key() (key []byte) {
	c := Reader(r.Body[min(len(r.Body), 1):])
	c.Bytes(&key)
	return key
}

func readHead(c *Codec, head *Head) (flags uint64) {
	c.Require(len(c.Buf) > 0 && c.Buf[0] <= allFlags) // one byte, as Key takes it to be
	c.Uint(&flags)
	c.Bytes(&head.Key)
	if flags&hasEventTime != 0 {
		c.Time(&head.EventTime)
	}
	head.NilPayload = flags&hasPayload == 0
	return flags
}

// Message decodes the body into memory of its own.
func (r Record) Message() (m Message, err error) {
	err = Decode(r.Body, &m)
	return m, err
}

// Decode is Record.Message into a zero Message, for the paths on which a copy of one counts.
func Decode(body []byte, m *Message) error {
	var head Head
	c := Reader(body)
	if flags := readHead(&c, &head); flags&hasExtras == 0 {
		m.Key = string(head.Key)
	} else {
		readExtras(&c, head.Key, m)
	}
	if m.EventTime = head.EventTime; head.NilPayload {
		return c.Finish()
	}
	rest := c.Buf
	payload := make([]byte, len(rest))
	copy(payload, rest)
	m.Payload = payload
	return c.Err()
}

// Check reports whether Message would succeed, without copying the payload.
func (r Record) Check() error {
	c := Reader(r.Body)
	var head Head
	flags := readHead(&c, &head)
	if flags&hasExtras != 0 {
		readExtras(&c, nil, new(Message))
	}
	c.Require(!head.NilPayload || len(c.Buf) == 0)
	return c.Err()
}

func readExtras(c *Codec, key []byte, m *Message) {
	var contentType, producer []byte
	Int(c, &m.SchemaVersion)
	c.Require(m.SchemaVersion >= 0)
	c.Bytes(&contentType)
	c.Bytes(&producer)
	all := string(key) + string(contentType) + string(producer) // one allocation for the three
	m.Key, m.ContentType, m.Producer = all[:len(key)], all[len(key):len(all)-len(producer)], all[len(all)-len(producer):]

	for n := c.Len(0); n > 0 && !c.failed; n-- {
		if m.Properties == nil {
			m.Properties = map[string]string{}
		}
		var name, value string
		c.Text(&name)
		c.Text(&value)
		m.Properties[name] = value
	}
}

func appendRecord(buf []byte, r Record) []byte {
	buf = binary.AppendUvarint(buf, r.Seq)
	buf = binary.LittleEndian.AppendUint64(buf, uint64(r.Time))
	buf = binary.AppendUvarint(buf, uint64(len(r.Body)))
	return append(buf, r.Body...)
}

// readRecord returns the record at the start of b and its encoded size, or 0 if there is none.
func readRecord(b []byte) (Record, int) {
	seq, n := binary.Uvarint(b)
	if n <= 0 || len(b) < n+8 {
		return Record{}, 0
	}
	published := int64(binary.LittleEndian.Uint64(b[n:]))
	size, m := binary.Uvarint(b[n+8:])
	start := n + 8 + m
	if m <= 0 || size > uint64(len(b)-start) {
		return Record{}, 0
	}
	end := start + int(size)
	return Record{Seq: seq, Time: published, Body: b[start:end:end]}, end
}

// Wrap returns a body that holds a whole record and its partition. A redriven
// message is stored so, since it keeps its first ID and publish time.
func Wrap(partition int, r Record) []byte {
	var c Codec
	Int(&c, &partition)
	return appendRecord(c.Buf, r)
}

// Unwrap undoes Wrap.
func Unwrap(body []byte) (partition int, r Record, err error) {
	c := Reader(body)
	Int(&c, &partition)
	r, n := readRecord(c.Buf)
	c.Require(partition >= 0 && n > 0 && n == len(c.Buf))
	return partition, r, c.Err()
}
