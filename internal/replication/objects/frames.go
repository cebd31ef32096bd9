package objects

import (
	"encoding/binary"
	"iter"

	"github.com/brock/brock/internal/record"
)

// A Frame is one commit, as a segment holds it.
type Frame struct {
	Position uint64
	Time     int64 // in nanoseconds since 1970, and later than that of the frame before
	Entries  []byte
}

const frameHeaderSize = 8 + 8 + 4

// AppendTo appends f to the body of a segment.
func (f Frame) AppendTo(body []byte) []byte {
	body = binary.LittleEndian.AppendUint64(body, f.Position)
	body = binary.LittleEndian.AppendUint64(body, uint64(f.Time))
	body = binary.LittleEndian.AppendUint32(body, uint32(len(f.Entries)))
	return append(body, f.Entries...)
}

// FramesOf yields the frames in the body of a segment. They alias it.
func FramesOf(name Name, body []byte) iter.Seq2[Frame, error] {
	return func(yield func(Frame, error) bool) {
		for len(body) > 0 {
			if len(body) < frameHeaderSize || int64(binary.LittleEndian.Uint32(body[16:])) > int64(len(body)-frameHeaderSize) {
				yield(Frame{}, &DamageError{name, "ends within a commit"})
				return
			}
			end := frameHeaderSize + int(binary.LittleEndian.Uint32(body[16:]))
			f := Frame{binary.LittleEndian.Uint64(body), int64(binary.LittleEndian.Uint64(body[8:])), body[frameHeaderSize:end]}
			if !yield(f, nil) {
				return
			}
			body = body[end:]
		}
	}
}

// AppendChunk appends a chunk to the contents of a stream's blob: its length as 4 little-endian bytes, and the chunk.
func AppendChunk(buf []byte, chunk *record.Chunk) []byte {
	lengthAt := len(buf)
	buf = chunk.AppendTo(append(buf, 0, 0, 0, 0))
	binary.LittleEndian.PutUint32(buf[lengthAt:], uint32(len(buf)-lengthAt-4))
	return buf
}

// ChunksOf yields the chunks in a part of a stream's blob. No chunk reaches across two parts.
func ChunksOf(name Name, body []byte) iter.Seq2[record.Chunk, error] {
	return func(yield func(record.Chunk, error) bool) {
		for len(body) > 0 {
			if len(body) < 4 || int64(binary.LittleEndian.Uint32(body)) > int64(len(body)-4) {
				yield(record.Chunk{}, &DamageError{name, "ends within a chunk"})
				return
			}
			end := 4 + int(binary.LittleEndian.Uint32(body))
			chunk, err := record.ParseChunk(body[4:end])
			if err != nil {
				yield(chunk, &DamageError{name, "has a chunk that cannot be decoded"})
				return
			}
			if !yield(chunk, nil) {
				return
			}
			body = body[end:]
		}
	}
}
