package journal

import (
	"bytes"
	"encoding/binary"
	"iter"

	"github.com/brock/brock/internal/codec"
	"github.com/brock/brock/internal/crypt"
	"github.com/brock/brock/internal/format"
)

const (
	headerSize = 36
	// headerSumAt is where a header has the checksum of its other fields.
	headerSumAt = headerSize - 4

	// HeaderSize is the space that a caller leaves at the start of each frame, for the header and the envelope.
	HeaderSize = headerSize + format.EnvelopeSize
)

// A header starts each frame. The body that follows it is an envelope and the entries.
type header struct {
	epoch  uint64 // random for each Open, so that no older frame, and no payload, passes for a new frame
	number uint64 // the position in the store's history that this frame leads to
	synced uint64 // the last frame that was durable when this one was written
	size   uint32 // of the body; 0 makes the frame a seal
	sum    uint32 // of the body
}

func (h header) isSeal() bool { return h.size == 0 }

func (h header) put(b []byte) {
	le := binary.LittleEndian
	le.PutUint64(b, h.epoch)
	le.PutUint64(b[8:], h.number)
	le.PutUint64(b[16:], h.synced)
	le.PutUint32(b[24:], h.size)
	le.PutUint32(b[28:], h.sum)
	le.PutUint32(b[headerSumAt:], codec.Checksum(0, b[:headerSumAt]))
}

// parseHeader reads the header at the start of b, if it is whole and of this epoch.
func parseHeader(b []byte, epoch uint64) (header, bool) {
	le := binary.LittleEndian
	if len(b) < headerSize || le.Uint64(b) != epoch || le.Uint32(b[headerSumAt:]) != codec.Checksum(0, b[:headerSumAt]) {
		return header{}, false
	}
	return header{epoch: epoch, number: le.Uint64(b[8:]), synced: le.Uint64(b[16:]), size: le.Uint32(b[24:]), sum: le.Uint32(b[28:])}, true
}

// fits reports whether the bytes after the header are enough for its body.
func (h header) fits(after []byte) bool { return int64(h.size) <= int64(len(after)) }

// body returns the frame's body from the bytes after the header, if it has one and that is whole.
func (h header) body(after []byte) ([]byte, bool) {
	if h.isSeal() || !h.fits(after) {
		return nil, false
	}
	body := after[:h.size]
	return body, codec.Checksum(0, body) == h.sum
}

// placeOf has a kind that no key of the store has.
func placeOf(epoch, number uint64) crypt.Place {
	return crypt.Place{Kind: 'j', Major: epoch, Minor: number}
}

// entries returns what the whole body of the frame holds.
func (h header) entries(body []byte, version format.Version, cipher *crypt.Cipher) ([]byte, error) {
	body, err := cipher.Open(body, placeOf(h.epoch, h.number))
	if err != nil {
		return nil, err
	}
	return format.Contents(version, body)
}

// headers yields each header of an epoch that is anywhere in data, with all the bytes after it.
func headers(data []byte, epoch uint64) iter.Seq2[header, []byte] {
	start := binary.LittleEndian.AppendUint64(nil, epoch)
	return func(yield func(header, []byte) bool) {
		for at := bytes.Index(data, start); at >= 0; at = bytes.Index(data, start) {
			h, whole := parseHeader(data[at:], epoch)
			if whole && !yield(h, data[at+headerSize:]) {
				return
			}
			data = data[at+1:]
		}
	}
}
