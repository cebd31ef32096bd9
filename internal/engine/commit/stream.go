package commit

import (
	"context"

	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/store"
)

// About this much goes to the store at once: the larger amount while nobody else is committing.
const (
	smallPut = record.ChunkSize / 2
	largePut = 7 * record.ChunkSize
)

// A StreamWriter packs records into the chunks of a reserved stream, and puts them in the store. It is used without the lock.
type StreamWriter struct {
	// Urgent keeps its writes large even while others commit. It is for work that publishers may be waiting for.
	Urgent bool
	// ChunkBytes may be lowered before the first Add.
	ChunkBytes int

	db      *DB
	stream  uint64
	totals  record.Totals
	chunks  []store.StreamChunk // not yet stored; the last is being filled
	waiting int                 // the size of those that are full
	commits int64               // how many the store had made when last asked
}

// NewStreamWriter returns a writer for a stream. Its reservation must be durable before the first Add.
func (tx *Tx) NewStreamWriter(stream uint64) *StreamWriter {
	first := store.StreamChunk{Stream: stream, Chunk: record.Chunk{From: 1}}
	return &StreamWriter{ChunkBytes: record.ChunkSize, db: tx.db, stream: stream, chunks: []store.StreamChunk{first}, commits: tx.Latency().Count}
}

// Totals measures what has been added.
func (w *StreamWriter) Totals() record.Totals { return w.totals }

func (w *StreamWriter) filling() *store.StreamChunk { return &w.chunks[len(w.chunks)-1] }

// Add adds a record whose sequence is past the last.
func (w *StreamWriter) Add(ctx context.Context, r record.Record, head record.Head) error {
	if full := w.filling(); !full.FitsIn(w.ChunkBytes, len(r.Body)) {
		next := store.StreamChunk{Stream: w.stream, Chunk: full.NextWithRoom(w.totals, w.ChunkBytes)}
		w.waiting += full.Size()
		if w.waiting >= largePut || w.waiting >= smallPut && !w.Urgent && w.othersCommitted() {
			if err := w.put(ctx); err != nil {
				return err
			}
		}
		w.chunks = append(w.chunks, next)
	}
	w.filling().Add(r)
	w.totals.Add(r, head)
	return nil
}

// Finish stores the rest. The last chunk is stretched to that sequence, so that the stream has no hole that could pass for damage.
func (w *StreamWriter) Finish(ctx context.Context, last uint64) error {
	w.filling().Last = last
	return w.put(ctx)
}

// othersCommitted reports whether there has been a commit since the last call. A
// publisher's sync waits for whatever the disk is writing, so the writes here should then be small.
func (w *StreamWriter) othersCommitted() bool {
	tx := w.db.Lock()
	defer tx.Unlock()
	before := w.commits
	w.commits = tx.Latency().Count
	return w.commits != before
}

func (w *StreamWriter) put(ctx context.Context) error {
	chunks := w.chunks
	w.chunks, w.waiting = nil, 0
	return w.db.InStore(ctx, func(s *store.Store) error { return s.Put(chunks) })
}
