package store

import (
	"math"

	"github.com/dgraph-io/badger/v4"

	"github.com/brock/brock/internal/record"
)

// StreamChunk is a chunk and the stream that it belongs to.
type StreamChunk struct {
	Stream uint64
	record.Chunk
}

func (w *writer) setChunks(chunks []StreamChunk) {
	for i := range chunks {
		c := &chunks[i]
		w.set(key{kindChunk, c.Stream, c.Last}, c.AppendTo)
	}
}

// Put durably stores chunks that no checkpoint refers to yet.
func (s *Store) Put(chunks []StreamChunk) error {
	return s.writeDurably(StepPut, func(w *writer) { w.setChunks(chunks) })
}

// Chunk returns the chunk of a stream that covers seq, in memory of its own.
// An error completes the sentence "the chunk ...".
func (s *Store) Chunk(stream, seq uint64) (chunk record.Chunk, err error) {
	var value []byte
	err = s.guard(func() error {
		return s.scan(key{kindChunk, stream, seq}, 9, func(it *badger.Iterator) (err error) {
			if !it.Valid() {
				return errMissing
			}
			value, err = readItem(it.Item(), nil)
			return err
		})
	})
	if err != nil {
		return chunk, err
	}
	if chunk, err = record.ParseChunk(value); err == nil && (seq < chunk.From || seq > chunk.Last) {
		err = errMissing
	}
	return chunk, err
}

// Delete deletes the chunks that end within the extents.
func (s *Store) Delete(extents []record.Extent) error {
	return s.write(StepDelete, func(w *writer) {
		for _, x := range extents {
			w.deleteRange(key{kindChunk, x.Stream, x.From}, key{kindChunk, x.Stream, x.To})
		}
	})
}

// Sweep deletes what a crash left behind: every chunk that does not end within
// its stream's live extent, and the state of superseded checkpoints.
func (s *Store) Sweep(live map[uint64]record.Extent) error {
	return s.write(StepDelete, func(w *writer) {
		w.deleteRange(key{kind: kindState}, key{kindState, s.root.base - 1, math.MaxUint64})
		err := s.scan(key{kind: kindChunk}, 1, func(it *badger.Iterator) error {
			for it.Valid() {
				k, ok := parseKey(it.Item().Key())
				x := live[k.a]
				switch {
				case !ok:
					it.Next()
				case x.From <= k.b && k.b <= x.To:
					it.Seek(key{kindChunk, k.a, x.To + 1}.bytes())
				default:
					w.deleteItem(it.Item())
					it.Next()
				}
			}
			return nil
		})
		if w.err == nil {
			w.err = err
		}
	})
}
