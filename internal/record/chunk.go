package record

import (
	"encoding/binary"
	"slices"
	"sort"
)

const (
	// ChunkSize is the most that a chunk holds, unless one record is larger.
	ChunkSize = 256 << 10

	// MaxSeq is more than any stream reaches, and leaves room to add two sequences.
	MaxSeq = 1 << 62

	// Overhead is about what a record takes in a chunk beyond its body.
	Overhead = 16

	maxEnvelope = 2*binary.MaxVarintLen64 + 8
)

// Totals measures a run of records. A raw log's chunks keep only Bytes.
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
func (t *Totals) Fields(c *Codec) {
	Int(c, &t.Records)
	Int(c, &t.Tombstones)
	Int(c, &t.Bytes)
}

// A Chunk is the unit of storage: all the records that a stream has from From
// to Last. A stream's chunks adjoin, so a missing one shows.
//
// Add only appends, so a copy of a Chunk stays valid while the original grows.
type Chunk struct {
	From, Last uint64
	Before     Totals // of the stream, before From

	data   []byte
	starts []uint32
}

// Next returns the empty chunk that follows the full chunk c, with room to fill.
func (c *Chunk) Next(before Totals) Chunk {
	return Chunk{
		From:   c.Last + 1,
		Last:   c.Last,
		Before: before,
		data:   make([]byte, 0, ChunkSize),
		starts: make([]uint32, 0, len(c.starts)+1),
	}
}

// Fits reports whether a body of that size belongs in c or in the next chunk.
func (c *Chunk) Fits(size int) bool {
	return len(c.starts) == 0 || len(c.data)+maxEnvelope+size <= ChunkSize
}

// Add appends a copy of r, whose sequence must be past Last.
func (c *Chunk) Add(r Record) {
	if need := maxEnvelope + len(r.Body); cap(c.data)-len(c.data) < need {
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
func (c *Chunk) At(i int) Record {
	r, _ := readRecord(c.data[c.starts[i]:])
	return r
}

// Search returns the index of the first record at or after seq, or Len.
func (c *Chunk) Search(seq uint64) int {
	if seq <= c.From {
		return 0
	}
	if n := uint64(c.Len()); n == c.Last-c.From+1 {
		return int(min(seq-c.From, n))
	}
	return sort.Search(c.Len(), func(i int) bool { return c.At(i).Seq >= seq })
}

func (c *Chunk) header(codec *Codec) {
	codec.Uint(&c.From)
	codec.Uint(&c.Last)
	c.Before.Fields(codec)
}

// AppendTo appends the encoding of c to buf.
func (c *Chunk) AppendTo(buf []byte) []byte {
	codec := Codec{Buf: buf}
	c.header(&codec)
	codec.Len(c.Len())
	return append(codec.Buf, c.data...)
}

// ParseChunk decodes a chunk, which then aliases b.
func ParseChunk(b []byte) (Chunk, error) {
	var c Chunk
	codec := Reader(b)
	c.header(&codec)
	c.starts = make([]uint32, codec.Len(0))
	if codec.Err() != nil || c.From == 0 || c.Last < c.From || c.Last > MaxSeq {
		return Chunk{}, ErrMalformed
	}
	c.data = codec.Buf
	at, previous := 0, c.From-1
	for i := range c.starts {
		r, n := readRecord(c.data[at:])
		if n == 0 || r.Seq <= previous || r.Seq > c.Last {
			return Chunk{}, ErrMalformed
		}
		c.starts[i] = uint32(at)
		at, previous = at+n, r.Seq
	}
	if at != len(c.data) {
		return Chunk{}, ErrMalformed
	}
	return c, nil
}

// An Extent is a stream's sequences from From to To, inclusive.
type Extent struct{ Stream, From, To uint64 }
