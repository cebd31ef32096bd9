package ingest

import "github.com/brock/brock/internal/record"

// keyEntryBytes is about what the entry for one dedup key or one name takes.
const keyEntryBytes = 48

// writtenBytes returns about how much writing the batch adds to the journal and the tails.
func (b *batch) writtenBytes() int {
	return len(b.bodies) + record.Overhead*len(b.messages) + keyEntryBytes*b.countKeys()
}

// Bytes returns about how much Write adds to the journal and the tails. It is the size to be admitted with.
func (outs *Outputs) Bytes() (bytes int) {
	for _, b := range outs.batches {
		bytes += b.writtenBytes()
	}
	return bytes
}
