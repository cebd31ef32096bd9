package record

import (
	"encoding/binary"
	"slices"
	"sort"

	"github.com/brock/brock/internal/codec"
	"github.com/brock/brock/internal/format"
)

const (
	// ChunkSize is the most that a chunk holds, unless one record is larger.
	ChunkSize = 256 << 10

	// MaxSeq is more than any stream reaches, and leaves room to add two sequences.
	MaxSeq = 1 << 62

	// Overhead is about what a record takes in a chunk beyond its body.
	Overhead = 16

	// maxRecordHeader is the most that it takes: a sequence, a time and a length.
	maxRecordHeader = 2*binary.MaxVarintLen64 + 8
)

// Totals measures a run of records. A ledger's own chunks keep only Bytes.
type Totals struct {
	Records    int64
	Tombstones int64
	Bytes      int64 // of bodies
}

// Add counts one more record.
func (t *Totals) Add(r Record, head Head) {
	t.Records++
	t.Bytes += int64(len(r.Body))
	if head.Tombstone() {
		t.Tombstones++
	}
}

// Fields codes t.
func (t *Totals) Fields(c *codec.Codec) {
	codec.Int(c, 1, &t.Records)
	codec.Int(c, 2, &t.Tombstones)
	codec.Int(c, 3, &t.Bytes)
}

// A Chunk is the unit of storage: all the records that a stream has from From
// to Last. A stream's chunks adjoin, so a missing one shows.
//
// Add only appends, so a copy of a Chunk stays valid while the original grows.
type Chunk struct {
	From, Last uint64
	Before     Totals // of the stream, before From
	// Frame is the ID of the frame that stored the chunk, if that bypassed the journal.
	Frame uint64

	data   []byte   // the encoded records
	starts []uint32 // where each of them begins in data
	clock  *Clock   // for its records; not stored
}

// NextFor returns the empty chunk that follows the full chunk c, with room to fill, and for a body of that size.
func (c *Chunk) NextFor(before Totals, size int) Chunk {
	return c.NextWithRoom(before, max(ChunkSize, maxRecordHeader+size))
}

// NextWithRoom is NextFor for a stream whose chunks are kept to that many bytes.
func (c *Chunk) NextWithRoom(before Totals, room int) Chunk {
	return Chunk{
		From:   c.Last + 1,
		Last:   c.Last,
		Before: before,
		data:   make([]byte, 0, room),
		starts: make([]uint32, 0, len(c.starts)+1),
	}
}

// Fits reports whether a body of that size belongs in c or in the next chunk.
func (c *Chunk) Fits(size int) bool { return c.FitsIn(ChunkSize, size) }

// FitsIn is Fits for a stream whose chunks are kept to that many bytes.
func (c *Chunk) FitsIn(room, size int) bool {
	return len(c.starts) == 0 || len(c.data)+maxRecordHeader+size <= room
}

// Add appends a copy of r, whose sequence must be past Last.
func (c *Chunk) Add(r Record) {
	if need := maxRecordHeader + len(r.Body); cap(c.data)-len(c.data) < need {
		c.data = slices.Grow(c.data, max(need, min(len(c.data), ChunkSize-len(c.data))))
	}
	c.starts = append(c.starts, uint32(len(c.data)))
	c.data = appendRecord(c.data, r)
	c.Last = r.Seq
}

// Len returns the number of records.
func (c *Chunk) Len() int { return len(c.starts) }

// Size returns the memory that c holds, in bytes.
func (c *Chunk) Size() int { return len(c.data) + 4*len(c.starts) }

// At returns record i.
func (c *Chunk) At(i int) (r Record) {
	c.Load(i, &r)
	return r
}

// Load is At that saves a copy.
func (c *Chunk) Load(i int, r *Record) {
	r.read(c.data[c.starts[i]:])
	r.Clock = c.clock
}

// IsDense reports whether the chunk has records, and lacks none from From to Last.
func (c *Chunk) IsDense() bool { return c.Len() > 0 && uint64(c.Len()) == c.Last-c.From+1 }

// Search returns the index of the first record at or after seq, or Len.
func (c *Chunk) Search(seq uint64) int {
	if seq <= c.From {
		return 0
	}
	if c.IsDense() {
		return int(min(seq-c.From, uint64(c.Len())))
	}
	return sort.Search(c.Len(), func(i int) bool { return c.At(i).Seq >= seq })
}

// After returns a ledger's chunk without its records up to a sequence, which must lie in it and before Last.
func (c *Chunk) After(seq uint64) Chunk {
	rest := Chunk{From: seq + 1, Before: c.Before}
	for i := range c.Len() {
		if r := c.At(i); r.Seq > seq {
			rest.Add(r)
		} else {
			rest.Before.Bytes += int64(len(r.Body))
		}
	}
	rest.Last = c.Last
	return rest
}

// fields codes the chunk, with the number of its records in count. That
// comes first, so that a chunk which is cut short cannot pass for an empty one.
func (c *Chunk) fields(coder *codec.Codec, count *uint64) {
	coder.Uint(1, count)
	coder.Uint(2, &c.From)
	coder.Uint(3, &c.Last)
	coder.Struct(4, c.Before.Fields)
	coder.Bytes(5, &c.data)
	coder.Uint(6, &c.Frame)
}

// AppendTo appends c to buf, in its envelope.
func (c *Chunk) AppendTo(buf []byte) []byte {
	count := uint64(c.Len())
	return codec.Append(format.AppendEnvelope(buf), func(coder *codec.Codec) { c.fields(coder, &count) })
}

// ParseChunk decodes a chunk of either format, which then aliases stored.
// An upgrade rewrites no chunk, so one stream can have both.
func ParseChunk(stored []byte) (Chunk, error) {
	if !format.HasEnvelope(stored) {
		return parseFormat1Chunk(stored)
	}
	contents, err := format.OpenEnvelope(stored)
	if err != nil {
		return Chunk{}, err
	}
	var c Chunk
	var count uint64
	if err := codec.Decode(contents, func(coder *codec.Codec) { c.fields(coder, &count) }); err != nil {
		return Chunk{}, err
	}
	return c.indexed(count)
}

// indexed finds where each record starts. It refuses the chunk unless it has exactly
// count records, whose sequences ascend and lie between From and Last.
func (c Chunk) indexed(count uint64) (Chunk, error) {
	if c.From == 0 || c.Last < c.From || c.Last > MaxSeq || count > uint64(len(c.data)) {
		return Chunk{}, codec.ErrMalformed
	}
	c.starts = make([]uint32, count)
	at, previous := 0, c.From-1
	var r Record
	for i := range c.starts {
		size := r.read(c.data[at:])
		if size == 0 || r.Seq <= previous || r.Seq > c.Last {
			return Chunk{}, codec.ErrMalformed
		}
		c.starts[i] = uint32(at)
		at += size
		previous = r.Seq
	}
	if at != len(c.data) {
		return Chunk{}, codec.ErrMalformed
	}
	if count == 0 {
		c.data = nil // so that an empty chunk does not keep its input alive
	}
	return c, nil
}

// An Extent is a stream's sequences from From to To, inclusive.
type Extent struct{ Stream, From, To uint64 }
