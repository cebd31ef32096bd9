package store

import (
	"errors"
	"math"

	"github.com/dgraph-io/badger/v4"

	"github.com/brock/brock/internal/datadir"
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

// Put durably stores chunks that no checkpoint refers to yet. It may use half
// of the reserve, since compacting can be the only way to free space.
func (s *Store) Put(chunks []StreamChunk) error {
	if err := s.space.Check(datadir.Reserve/2 + chunkBytes(chunks)); err != nil {
		return err
	}
	return s.writeDurably(StepPut, func(w *writer) { w.setChunks(chunks) })
}

func chunkBytes(chunks []StreamChunk) (bytes int64) {
	for i := range chunks {
		bytes += int64(chunks[i].Size()) + 2*keyCost // its key goes in the value log too
	}
	return bytes
}

// ErrUnavailable marks an error from Chunk that says nothing about the chunk.
var ErrUnavailable = errors.New("brock: the store cannot be read until it is reopened")

// Chunk returns the chunk of a stream that covers seq, in memory of its own. An error completes the
// sentence "the chunk ...", and comes with a Last that says how far the stream cannot be read.
func (s *Store) Chunk(stream, seq uint64) (record.Chunk, error) {
	if chunk, err := s.chunk(stream, seq); err == nil {
		return chunk, nil
	}
	s.merging.RLock()
	defer s.merging.RUnlock()
	if s.broken != nil {
		return record.Chunk{}, errors.Join(ErrUnavailable, s.broken)
	}
	return s.chunk(stream, seq)
}

func (s *Store) chunk(stream, seq uint64) (record.Chunk, error) {
	var value []byte
	failed := record.Chunk{Last: record.MaxSeq}
	err := s.guard(func() error {
		return s.scan(key{kindChunk, stream, seq}, 9, func(it *badger.Iterator) (err error) {
			if !it.Valid() {
				return errMissing
			}
			k, _ := parseKey(it.Item().Key())
			failed.Last = k.b
			value, err = readItem(it.Item())
			return err
		})
	})
	if err != nil {
		return failed, err
	}
	chunk, err := record.ParseChunk(value)
	if err != nil || chunk.Last != failed.Last {
		return failed, errChecksum
	} else if seq < chunk.From {
		return record.Chunk{Last: chunk.From - 1}, errMissing
	}
	return chunk, nil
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
				x, needed := live[k.a]
				switch {
				case !ok:
					it.Next()
				case needed && x.From <= k.b && k.b <= x.To:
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
