package protocol

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"time"
)

// checksumMagic comes before the CRC-32C of all that follows that in the frame.
const (
	checksumMagic = 0x0e01
	checksumBytes = 6 // with the magic
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// ErrChecksum is for a Send whose frame is in order, but whose content has been damaged.
var ErrChecksum = errors.New("the message does not match its checksum")

// A Message is one that a producer has sent, or that a consumer is to get.
type Message struct {
	// Key and OrderingKey may hold any bytes.
	Key, OrderingKey string
	// Payload is nil for a null value.
	Payload    []byte
	Properties map[string]string
	// EventTime is zero for none.
	EventTime  time.Time
	SequenceID uint64
}

// An Envelope is the content of a Send, with its messages still packed.
type Envelope struct {
	// SchemaVersion counts from 1, and is 0 for none.
	SchemaVersion int
	// DeliverAt is zero for at once.
	DeliverAt time.Time
	// LeftOut is as in Send.
	LeftOut string
	// Count is how many messages it claims to have, and ExpandedBytes the size of those once they are decompressed, or 0 if they are plain.
	Count, ExpandedBytes int

	isBatch     bool
	compression compression
	outer       draft
	packed      []byte
}

// A draft is a message while its fields are being read.
type draft struct {
	Message
	keyIsBase64, keyIsNull, isNull bool
}

// Open checks the checksum, if there is one, and reads the metadata.
func (c *Send) Open() (*Envelope, error) {
	content := c.content
	if len(content) >= checksumBytes && binary.BigEndian.Uint16(content) == checksumMagic {
		if binary.BigEndian.Uint32(content[2:]) != crc32.Checksum(content[checksumBytes:], castagnoli) {
			return nil, ErrChecksum
		}
		content = content[checksumBytes:]
	}
	metadata, packed, ok := cutSized(content)
	if !ok {
		return nil, malformed("its metadata is longer than the frame")
	}
	e := &Envelope{Count: 1, LeftOut: c.LeftOut, packed: packed}
	r := newReader(metadata)
	for r.next() {
		e.take(&r)
		e.noteFeature(&r)
	}
	if e.compression == uncompressed {
		e.ExpandedBytes = 0
	}
	if e.Count < 1 || e.ExpandedBytes < 0 {
		return nil, malformed("it claims %d messages in %d bytes", e.Count, e.ExpandedBytes)
	}
	return e, r.err("its metadata")
}

// take reads a field of a MessageMetadata.
func (e *Envelope) take(f *reader) {
	switch f.number {
	case 2:
		e.outer.SequenceID = f.varint
	case 4:
		f.addPair(&e.outer.Properties)
	case 6:
		e.outer.Key = f.text()
	case 8:
		e.compression = compression(f.varint)
	case 9:
		e.ExpandedBytes = f.int32()
	case 11:
		e.isBatch, e.Count = true, f.int32()
	case 12:
		e.outer.EventTime = f.time()
	case 16:
		e.SchemaVersion = f.schemaVersion()
	case 17:
		e.outer.keyIsBase64 = f.bool()
	case 18:
		e.outer.OrderingKey = f.text()
	case 19:
		e.DeliverAt = f.time()
	case 25:
		e.outer.isNull = f.bool()
	case 30:
		e.outer.keyIsNull = f.bool()
	}
}

func (e *Envelope) noteFeature(f *reader) {
	switch f.number {
	case 7:
		// These two say that the message is to stay where it is.
		e.LeftOut = leftOutIf(f.text() != "__local__" && f.text() != Cluster, "geo-replication", e.LeftOut)
	case 13:
		e.LeftOut = "end-to-end encryption"
	case 20:
		e.LeftOut = "markers"
	case 22, 23:
		e.LeftOut = leftOutIf(f.bool(), "transactions", e.LeftOut)
	case 27:
		e.LeftOut = leftOutIf(f.int32() > 1, "chunking", e.LeftOut)
	}
}

// Cluster is the name of the only one, as in a standalone Pulsar.
const Cluster = "standalone"

// time reads milliseconds since 1970, where 0 stands for none.
func (r *reader) time() time.Time {
	if r.varint == 0 {
		return time.Time{}
	}
	return time.UnixMilli(r.int64()).UTC()
}

// Each calls f with each message, which keeps parts of the frame. The caller has checked that ExpandedBytes is not too many.
func (e *Envelope) Each(x *Expander, f func(*Message)) error {
	plain, err := x.expand(e.compression, e.packed, e.ExpandedBytes)
	if err != nil {
		return err
	}
	if !e.isBatch {
		return e.outer.finish(plain, f)
	}
	var d draft
	r := newReader(nil)
	for range e.Count {
		var ok bool
		if r.rest, plain, ok = cutSized(plain); !ok {
			return malformed("its batch has fewer messages than it claims")
		}
		// A client that does not number the messages of a batch has them all count as its first.
		d = draft{Message: Message{SequenceID: e.outer.SequenceID}}
		size := d.readSingle(&r)
		if r.err("") != nil || size < 0 || size > len(plain) {
			return malformed("a message of its batch has bad metadata")
		}
		if err := d.finish(plain[:size], f); err != nil {
			return err
		}
		plain = plain[size:]
	}
	if len(plain) > 0 {
		return malformed("its batch has more messages than it claims")
	}
	return nil
}

// readSingle reads a SingleMessageMetadata, and returns the size of its payload.
func (d *draft) readSingle(f *reader) (size int) {
	for f.next() {
		switch f.number {
		case 1:
			f.addPair(&d.Properties)
		case 2:
			d.Key = f.text()
		case 3:
			size = f.int32()
		case 5:
			d.EventTime = f.time()
		case 6:
			d.keyIsBase64 = f.bool()
		case 7:
			d.OrderingKey = f.text()
		case 8:
			d.SequenceID = f.varint
		case 9:
			d.isNull = f.bool()
		case 10:
			d.keyIsNull = f.bool()
		}
	}
	return size
}

func (d *draft) finish(payload []byte, f func(*Message)) error {
	switch {
	case d.isNull:
	case payload == nil:
		d.Payload = []byte{}
	default:
		d.Payload = payload
	}
	switch {
	case d.keyIsNull:
		d.Key = ""
	case d.keyIsBase64:
		key, err := base64.StdEncoding.DecodeString(d.Key)
		if err != nil {
			return malformed("a key is not the base64 that it claims to be")
		}
		d.Key = string(key)
	}
	f(&d.Message)
	return nil
}
