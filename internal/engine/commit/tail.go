package commit

import (
	"cmp"
	"maps"
	"slices"
	"sort"

	"github.com/brock/brock/internal/codec"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
	"github.com/brock/brock/internal/store"
)

// Visible returns the last sequence of a ledger that is durable, and that anyone may therefore see.
func (tx *Tx) Visible(l *state.Ledger) uint64 {
	if t := tx.tails.byLedger[l.ID]; t != nil {
		return t.visible
	}
	return l.Head
}

// VisibleHeads returns Visible for each partition of a topic.
func (tx *Tx) VisibleHeads(t *state.Topic) []uint64 {
	heads := make([]uint64, len(t.Partitions))
	for i, l := range t.Partitions {
		heads[i] = tx.Visible(l)
	}
	return heads
}

// TailChunk returns the chunk that holds a sequence, or nil if that chunk is in the store.
// The chunk goes on growing, so copy it before letting go of the lock.
func (tx *Tx) TailChunk(stream, seq uint64) *record.Chunk {
	if t := tx.tails.byLedger[stream]; t != nil {
		return findChunk(t.chunks, seq)
	}
	return nil
}

// findChunk returns the chunk of a tail that holds seq, or nil if seq comes before the tail.
func findChunk(chunks []record.Chunk, seq uint64) *record.Chunk {
	if len(chunks) == 0 || seq < chunks[0].From {
		return nil
	}
	i := sort.Search(len(chunks)-1, func(i int) bool { return chunks[i].Last >= seq })
	return &chunks[i]
}

// A tail holds a ledger's messages that are not in the store yet, in the chunks that will store them.
type tail struct {
	ledger *state.Ledger
	chunks []record.Chunk
	taken  int    // how many of the chunks are in the checkpoint under way
	cuts   uint64 // how many there had been when taken was last brought up to date

	visible     uint64 // the last sequence that is durable
	writing     uint64 // the last sequence in the frame being written
	inOpenFrame bool
}

// tails holds the tail of each ledger that has one.
type tails struct {
	byLedger map[uint64]*tail
	open     []*tail // those that the open frame adds to
	writing  []*tail // those that the frame being written adds to

	cuts   uint64       // how many checkpoints have begun
	copies []*tailsCopy // those that are not whole yet
}

func newTails() tails { return tails{byLedger: map[uint64]*tail{}} }

// extend copies in the messages of an entry that has just been applied to l.
func (ts *tails) extend(tx *Tx, l *state.Ledger, add *state.Append) error {
	if uint64(len(add.Bodies)) != add.Count {
		return codec.ErrMalformed
	}
	t := ts.byLedger[l.ID]
	if t == nil {
		t = &tail{ledger: l, visible: add.First - 1}
		ts.byLedger[l.ID] = t
	}
	ts.noteCut(t)
	ts.preserve(t)
	if !t.inOpenFrame {
		t.inOpenFrame = true
		ts.open = append(ts.open, t)
	}

	before := record.Totals{Bytes: l.Bytes - add.Bytes}
	// A chunk that a checkpoint has taken is stored as it was then, so it must not grow.
	if len(t.chunks) == t.taken {
		t.chunks = append(t.chunks, record.Chunk{From: add.First, Before: before})
		tx.checkpoints.countTail()
	}
	chunk := &t.chunks[len(t.chunks)-1]
	for i, body := range add.Bodies {
		if !chunk.Fits(len(body)) {
			t.chunks = append(t.chunks, chunk.NextFor(before, len(body)))
			chunk = &t.chunks[len(t.chunks)-1]
		}
		chunk.Add(record.Record{Seq: add.First + uint64(i), Time: add.Time, Body: body})
		before.Bytes += int64(len(body))
	}
	return nil
}

// closeFrame notes how far each tail goes in the frame that is about to be written.
func (ts *tails) closeFrame() {
	clear(ts.writing)
	ts.open, ts.writing = ts.writing[:0], ts.open
	for _, t := range ts.writing {
		t.writing = t.ledger.Head
		t.inOpenFrame = false
	}
}

// reveal shows readers the messages of the frame that has just become durable.
func (ts *tails) reveal(tx *Tx) {
	for _, t := range ts.writing {
		tx.observer.Revealing(tx, t.ledger, t.writing)
		t.visible = t.writing
	}
}

// cut gives the next checkpoint all the chunks that the tails have now. It visits none
// of them: each tail notes its share when it next grows, or else when taken comes to it.
func (ts *tails) cut() { ts.cuts++ }

// noteCut brings a tail's count of taken chunks up to date.
func (ts *tails) noteCut(t *tail) {
	if t.cuts != ts.cuts {
		t.cuts = ts.cuts
		t.taken = len(t.chunks)
	}
}

// A takenTail is the part of a tail that a checkpoint stores. Its chunks no longer change, so it needs no lock.
type takenTail struct {
	stream uint64
	chunks []record.Chunk
}

// taken returns what the last cut took. It may let go of the lock.
func (ts *tails) taken(tx *Tx) []takenTail {
	taken := make([]takenTail, 0, len(ts.byLedger))
	for id, t := range Paced(tx, maps.All(ts.byLedger)) {
		ts.noteCut(t)
		taken = append(taken, takenTail{stream: id, chunks: t.chunks[:t.taken]})
	}
	return taken
}

// chunksToStore returns a checkpoint's chunks in the store's order. It leaves
// out those that its garbage shows to be wholly trimmed or deleted already.
func chunksToStore(taken []takenTail, garbage []record.Extent) []store.StreamChunk {
	freedThrough := map[uint64]uint64{} // a ledger is freed only from its start
	for _, freed := range garbage {
		freedThrough[freed.Stream] = max(freedThrough[freed.Stream], freed.To)
	}
	slices.SortFunc(taken, func(a, b takenTail) int { return cmp.Compare(a.stream, b.stream) })
	chunks := make([]store.StreamChunk, 0, len(taken))
	for _, t := range taken {
		for _, chunk := range t.chunks {
			if chunk.Last > freedThrough[t.stream] {
				chunks = append(chunks, store.StreamChunk{Stream: t.stream, Chunk: chunk})
			}
		}
	}
	return chunks
}

// dropTaken forgets the chunks of a checkpoint. Readers find them nowhere else until the store has them.
// It may let go of the lock.
func (ts *tails) dropTaken(tx *Tx) {
	for id, t := range Paced(tx, maps.All(ts.byLedger)) {
		ts.preserve(t)
		t.chunks = slices.Delete(t.chunks, 0, t.taken)
		t.taken = 0
		if len(t.chunks) == 0 {
			delete(ts.byLedger, id)
		}
	}
	if len(ts.byLedger) == 0 {
		ts.byLedger = map[uint64]*tail{} // a map never gives back the memory of its entries
	}
}

// extents returns, for each tail, all the sequences from its first on.
func (ts *tails) extents() []record.Extent {
	var extents []record.Extent
	for id, t := range ts.byLedger {
		extents = append(extents, record.Extent{Stream: id, From: t.chunks[0].From, To: record.MaxSeq})
	}
	return extents
}

// A tailsCopy is the chunks of all the tails as they were at one moment, by stream.
// It gets each tail when that is about to change, or else when finishCopy comes to it.
type tailsCopy struct{ chunks map[uint64][]record.Chunk }

// beginCopy fixes the moment of a copy. Follow it with finishCopy or endCopy.
func (ts *tails) beginCopy() *tailsCopy {
	c := &tailsCopy{chunks: map[uint64][]record.Chunk{}}
	ts.copies = append(ts.copies, c)
	return c
}

// preserve gives a tail to the copies that lack it.
func (ts *tails) preserve(t *tail) {
	for _, c := range ts.copies {
		if _, has := c.chunks[t.ledger.ID]; !has {
			c.chunks[t.ledger.ID] = slices.Clone(t.chunks)
		}
	}
}

// finishCopy makes a copy whole, after which it needs no lock. It may let go of the lock.
func (ts *tails) finishCopy(tx *Tx, c *tailsCopy) {
	for _, t := range Paced(tx, maps.All(ts.byLedger)) {
		ts.preserve(t)
	}
	ts.endCopy(c)
}

// endCopy adds no more to a copy. It may be called again.
func (ts *tails) endCopy(c *tailsCopy) {
	ts.copies = slices.DeleteFunc(ts.copies, func(other *tailsCopy) bool { return other == c })
}
