package journal

import (
	"bytes"
	"encoding/binary"
	"iter"

	"github.com/brock/brock/internal/record"
)

// HeaderSize is the space that a caller leaves at the start of each frame.
const HeaderSize = 36

// header starts each frame.
type header struct {
	epoch  uint64 // random per Open, so that no older frame, or payload, passes for a new one
	number uint64 // from 1 in each epoch
	synced uint64 // the last frame that was durable when this one was written
	size   uint32 // of the body; 0 makes the frame a seal
	sum    uint32 // of the body
}

func (h header) put(b []byte) {
	le := binary.LittleEndian
	le.PutUint64(b, h.epoch)
	le.PutUint64(b[8:], h.number)
	le.PutUint64(b[16:], h.synced)
	le.PutUint32(b[24:], h.size)
	le.PutUint32(b[28:], h.sum)
	le.PutUint32(b[32:], record.Checksum(0, b[:32]))
}

// parseHeader reads the header at the start of b, if it is whole and of this epoch.
func parseHeader(b []byte, epoch uint64) (header, bool) {
	le := binary.LittleEndian
	if len(b) < HeaderSize || le.Uint64(b) != epoch || le.Uint32(b[32:]) != record.Checksum(0, b[:32]) {
		return header{}, false
	}
	return header{epoch, le.Uint64(b[8:]), le.Uint64(b[16:]), le.Uint32(b[24:]), le.Uint32(b[28:])}, true
}

// headers yields each header of an epoch that is anywhere in data, with all that follows it.
func headers(data []byte, epoch uint64) iter.Seq2[header, []byte] {
	tag := binary.LittleEndian.AppendUint64(nil, epoch)
	return func(yield func(header, []byte) bool) {
		for i := bytes.Index(data, tag); i >= 0; i = bytes.Index(data, tag) {
			if h, ok := parseHeader(data[i:], epoch); ok && !yield(h, data[i+HeaderSize:]) {
				return
			}
			data = data[i+1:]
		}
	}
}
