package commit

import (
	"context"

	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/store"
)

// putBytes is about how much goes to the store at once.
const putBytes = 7 * record.ChunkSize

// A StreamWriter packs records into the chunks of a reserved stream, and puts them in the store. It is used without the lock.
type StreamWriter struct {
	// Urgent keeps it from resting for the sake of commits. It is for work that publishers may be waiting for.
	Urgent bool
	// ChunkBytes may be lowered before the first Add.
	ChunkBytes int

	db      *DB
	stream  uint64
	totals  record.Totals
	chunks  []store.StreamChunk // not yet stored; the last is being filled
	waiting int                 // the size of those that are full
}

// NewStreamWriter returns a writer for a stream. Its reservation must be durable before the first Add.
func (tx *Tx) NewStreamWriter(stream uint64) *StreamWriter {
	first := store.StreamChunk{Stream: stream, Chunk: record.Chunk{From: 1}}
	return &StreamWriter{ChunkBytes: record.ChunkSize, db: tx.db, stream: stream, chunks: []store.StreamChunk{first}}
}

// Totals measures what has been added.
func (w *StreamWriter) Totals() record.Totals { return w.totals }

func (w *StreamWriter) filling() *store.StreamChunk { return &w.chunks[len(w.chunks)-1] }

// Add adds a record whose sequence is past the last.
func (w *StreamWriter) Add(ctx context.Context, r record.Record, head record.Head) error {
	if full := w.filling(); !full.FitsIn(w.ChunkBytes, len(r.Body)) {
		next := store.StreamChunk{Stream: w.stream, Chunk: full.NextWithRoom(w.totals, w.ChunkBytes)}
		w.waiting += full.Size()
		if w.waiting >= putBytes {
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

func (w *StreamWriter) put(ctx context.Context) error {
	chunks := w.chunks
	w.chunks, w.waiting = nil, 0
	step := func() error { return w.db.InStore(ctx, func(s *store.Store) error { return s.Put(chunks) }) }
	if w.Urgent {
		return step()
	}
	return w.db.politely(ctx, step)
}
