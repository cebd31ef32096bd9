package store

import (
	"errors"
	"math"

	"github.com/dgraph-io/badger/v4"

	"github.com/brock/brock/internal/codec"
	"github.com/brock/brock/internal/datadir"
	"github.com/brock/brock/internal/record"
)

// StreamChunk is a chunk and the stream that it belongs to.
type StreamChunk struct {
	Stream uint64
	record.Chunk
}

// setChunks gives each chunk the ID of a frame, which may be 0.
func (w *writer) setChunks(chunks []StreamChunk, frame uint64) {
	for _, c := range chunks {
		c.Frame = frame
		w.setSealed(key{kindChunk, c.Stream, c.Last}, c.AppendTo)
	}
}

// Put durably stores chunks that no checkpoint refers to yet. It may use half
// of the reserve, since compacting can be the only way to free space.
func (s *Store) Put(chunks []StreamChunk) error {
	if err := s.dir.Space.Check(datadir.Reserve/2 + chunkBytes(chunks)); err != nil {
		return err
	}
	if err := s.dir.Space.CheckLimitsForUpkeep(chunkBytes(chunks)); err != nil {
		return err
	}
	return s.writeDurably(StepPut, func(w *writer) { w.setChunks(chunks, 0) })
}

func chunkBytes(chunks []StreamChunk) (bytes int64) {
	for i := range chunks {
		bytes += int64(chunks[i].Size()) + 2*keyCost // its key goes in the value log too
	}
	return bytes
}

// Chunk returns the chunk of a stream that covers seq, in memory of its own.
//
// An error is ErrUnavailable, or else it completes the sentence "the chunk ...",
// and comes with a chunk whose Last says how far the stream cannot be read.
func (s *Store) Chunk(stream, seq uint64) (record.Chunk, error) {
	if s.view != nil {
		return s.chunkBesideWriter(stream, seq)
	}
	return readBesideMerges(s, func() (record.Chunk, error) { return s.readChunk(stream, seq) })
}

// findChunk returns the value of the chunk that should cover seq, and the last sequence that its key gives.
// A chunk's key has its last sequence, so the first key at or after seq is the one.
func (s *Store) findChunk(stream, seq uint64) (last uint64, value []byte, err error) {
	if s.view != nil {
		return s.view.findChunk(s.path, s.dir.Cipher, stream, seq)
	}
	last = record.MaxSeq
	// The guard is here so that last is known even if reading the value faults.
	err = s.guard(func() error {
		return s.scan(key{kindChunk, stream, seq}, sameMajor, func(it *badger.Iterator) (err error) {
			if !it.Valid() {
				return errMissing
			}
			found, _ := parseKey(it.Item().Key())
			last = found.minor
			value, err = readItem(it.Item(), s.dir.Cipher)
			return err
		})
	})
	return last, value, err
}

func (s *Store) readChunk(stream, seq uint64) (record.Chunk, error) {
	last, value, err := s.findChunk(stream, seq)
	unreadable := record.Chunk{Last: last}
	if err != nil {
		return unreadable, err
	}
	chunk, err := record.ParseChunk(value)
	switch {
	case errors.Is(err, codec.ErrTooNew):
		return unreadable, codec.ErrTooNew
	case err != nil || chunk.Last != unreadable.Last:
		return unreadable, errChecksum
	case seq < chunk.From:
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

// Sweep deletes what a crash left behind: every chunk that does not end within its stream's
// live extent, and every piece of state that the root does not name. It must follow a
// Commit, and nobody may be holding the state or storing a Fold.
func (s *Store) Sweep(live map[uint64]record.Extent) error {
	first := s.root.chain.first
	return s.write(StepDelete, func(w *writer) {
		w.deletePieces(kindSnapshot, 0, first-1)
		w.deletePieces(kindSnapshot, first+1, math.MaxUint64)
		w.deletePieces(kindChanges, 0, first)
		w.deleteChunksOutside(live)
	})
}

// deleteChunksOutside jumps over each live extent, so its time does not grow with the backlog.
func (w *writer) deleteChunksOutside(live map[uint64]record.Extent) {
	err := w.s.scan(key{kind: kindChunk}, sameKind, func(it *badger.Iterator) error {
		for it.Valid() {
			k, ok := parseKey(it.Item().Key())
			stream, last := k.major, k.minor
			extent, isLive := live[stream]
			switch {
			case !ok:
				it.Next()
			case isLive && extent.From <= last && last <= extent.To:
				it.Seek(key{kindChunk, stream, extent.To + 1}.bytes())
			default:
				w.deleteItem(it.Item())
				it.Next()
			}
		}
		return nil
	})
	w.err = errors.Join(w.err, err)
}
