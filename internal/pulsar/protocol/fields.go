// Package protocol reads and writes the frames of Pulsar's binary protocol, as a broker sees them.
//
// The field numbers are those of Apache Pulsar's PulsarApi.proto. No code is generated from that file, since a second
// copy of its messages would clash with the Go client's in the protobuf registry of a program that links both.
package protocol

import (
	"encoding/binary"
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
)

// ErrMalformed is the kind of error for bytes that no client that keeps to the protocol would send.
var ErrMalformed = errors.New("malformed frame")

func malformed(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrMalformed, fmt.Sprintf(format, args...))
}

// A reader steps through the fields of a protobuf message. After an error it finds no more, and nor do those of its parents.
type reader struct {
	rest   []byte
	failed *bool

	// These are of the current field. Whichever does not fit its wire type is zero.
	number protowire.Number
	varint uint64
	bytes  []byte
}

func newReader(message []byte) reader { return reader{rest: message, failed: new(bool)} }

func (r *reader) next() bool {
	if len(r.rest) == 0 || *r.failed {
		return false
	}
	number, kind, tagSize := protowire.ConsumeTag(r.rest)
	if tagSize < 0 {
		*r.failed = true
		return false
	}
	value := r.rest[tagSize:]
	r.number, r.varint, r.bytes = number, 0, nil
	size := -1 // Pulsar has no groups, which could be nested without end
	switch kind {
	case protowire.VarintType:
		r.varint, size = protowire.ConsumeVarint(value)
	case protowire.BytesType:
		r.bytes, size = protowire.ConsumeBytes(value)
	case protowire.Fixed32Type, protowire.Fixed64Type:
		size = protowire.ConsumeFieldValue(number, kind, value)
	default:
	}
	if size < 0 {
		*r.failed = true
		return false
	}
	r.rest = value[size:]
	return true
}

// nested returns a reader of the current field's own fields.
func (r *reader) nested() reader { return reader{rest: r.bytes, failed: r.failed} }

func (r *reader) text() string { return string(r.bytes) }
func (r *reader) bool() bool   { return r.varint != 0 }
func (r *reader) int64() int64 { return int64(r.varint) }
func (r *reader) int32() int   { return int(int32(r.varint)) }

// addPair adds the current field, which is a KeyValue, to a map that may be nil.
func (r *reader) addPair(to *map[string]string) {
	var key, value string
	for pair := r.nested(); pair.next(); {
		switch pair.number {
		case 1:
			key = pair.text()
		case 2:
			value = pair.text()
		}
	}
	if *to == nil {
		*to = map[string]string{}
	}
	(*to)[key] = value
	r.limit(len(*to))
}

// mostRepeats bounds a list, whose items take far more memory than the two bytes that each needs in a frame.
const mostRepeats = 1 << 17

// limit follows each addition to a list that now has that many.
func (r *reader) limit(count int) { *r.failed = *r.failed || count > mostRepeats }

func (r *reader) err(what string) error {
	if *r.failed {
		return malformed("%s is not valid protobuf, or repeats a field more than %d times", what, mostRepeats)
	}
	return nil
}

// A writer appends the fields of a protobuf message.
type writer struct{ buf []byte }

func (w *writer) uint(number protowire.Number, v uint64) {
	w.buf = protowire.AppendVarint(protowire.AppendTag(w.buf, number, protowire.VarintType), v)
}

func (w *writer) int(number protowire.Number, v int64) { w.uint(number, uint64(v)) }
func (w *writer) bool(number protowire.Number, v bool) { w.uint(number, protowire.EncodeBool(v)) }

func (w *writer) text(number protowire.Number, v string) {
	w.buf = protowire.AppendString(protowire.AppendTag(w.buf, number, protowire.BytesType), v)
}

// pair appends a KeyValue.
func (w *writer) pair(number protowire.Number, key, value string) {
	start := w.open(number)
	w.text(1, key)
	w.text(2, value)
	w.close(start)
}

// open begins a field that is a message. Give the result to close, after that message's fields.
func (w *writer) open(number protowire.Number) (start int) {
	w.buf = append(protowire.AppendTag(w.buf, number, protowire.BytesType), 0) // one byte holds most lengths
	return len(w.buf)
}

func (w *writer) close(start int) {
	length := uint64(len(w.buf) - start)
	if extra := protowire.SizeVarint(length) - 1; extra > 0 {
		w.buf = append(w.buf, make([]byte, extra)...)
		copy(w.buf[start+extra:], w.buf[start:])
	}
	binary.PutUvarint(w.buf[start-1:], length)
}

// openSized begins a part of a frame that has its length before it in four bytes. Give the result to closeSized.
func (w *writer) openSized() (start int) {
	w.buf = append(w.buf, 0, 0, 0, 0)
	return len(w.buf)
}

func (w *writer) closeSized(start int) {
	binary.BigEndian.PutUint32(w.buf[start-SizeBytes:], uint32(len(w.buf)-start))
}

// SizeBytes is the length of the size with which a frame begins. That is big-endian, and does not count itself.
const SizeBytes = 4

// cutSized returns a part that has its length before it, and what follows it.
func cutSized(b []byte) (part, rest []byte, ok bool) {
	if len(b) < SizeBytes || uint64(binary.BigEndian.Uint32(b)) > uint64(len(b)-SizeBytes) {
		return nil, nil, false
	}
	end := SizeBytes + int(binary.BigEndian.Uint32(b))
	return b[SizeBytes:end], b[end:], true
}
