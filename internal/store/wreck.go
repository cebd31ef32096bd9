package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sort"

	"github.com/brock/brock/internal/codec"
	"github.com/brock/brock/internal/crypt"
	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/journal"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
)

// A Wreck is what can be read from a store's value logs alone. It changes no file.
// The logs also hold what has been deleted, and only the state tells which is which.
type Wreck struct {
	path    string
	cipher  *crypt.Cipher
	roots   map[uint64]root         // by checkpoint
	pages   map[key]foundValue      // the newest of either copy, under the key of copy 0
	streams map[uint64][]foundChunk // in order, and not overlapping
	voids   map[uint64]bool         // the IDs of frames that were never committed
}

// A foundValue is where a value lies in the logs.
type foundValue struct {
	key          key
	log          uint64
	offset, size int
	version      uint64 // Badger's, which is higher for a later write
}

type foundChunk struct {
	foundValue
	from, last uint64
	frame      uint64
}

func newWreck(path string) *Wreck {
	return &Wreck{path: path, roots: map[uint64]root{}, pages: map[key]foundValue{}, streams: map[uint64][]foundChunk{}, voids: map[uint64]bool{}}
}

// Scavenge reads every value log under path. After each, it calls progress with the number of bytes read.
func Scavenge(ctx context.Context, path string, cipher *crypt.Cipher, progress func(int64)) (*Wreck, error) {
	w := newWreck(path)
	w.cipher = cipher
	logs, err := allValueLogs(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, log := range logs {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		data, err := readUsed(findValueLog(path, log))
		if err != nil {
			return nil, err
		}
		for entry := range logEntries(data) {
			if err := w.add(log, entry); err != nil {
				return nil, fault.New(fault.ErrInvalid, "%s: %w", findValueLog(path, log), err)
			}
		}
		progress(int64(len(data)))
	}
	for stream, chunks := range w.streams {
		chunks = slices.DeleteFunc(chunks, func(c foundChunk) bool { return w.voids[c.frame] })
		w.streams[stream] = withoutOverlaps(chunks)
		if len(chunks) == 0 {
			delete(w.streams, stream)
		}
	}
	return w, nil
}

// add notes an entry. It passes over one that does not decode, unless a later version wrote it:
// then a salvage would throw away what that version can still read.
func (w *Wreck) add(log uint64, entry logEntry) error {
	found := foundValue{key: entry.key, log: log, offset: entry.offset, size: len(entry.value), version: entry.version}
	value, err := w.cipher.Open(entry.value, entry.key.place())
	if err != nil {
		return nil // it is scratch, or someone has tampered with it
	}
	switch entry.key.kind {
	case kindRoot:
		err = w.addRoot(value)
	case kindChunk:
		err = w.addChunk(entry.key.major, value, found)
	case kindVoid:
		w.voids[entry.key.major] = true
	case kindSnapshot, kindChanges:
		k := entry.key.ofCopy(0)
		if found.version >= w.pages[k].version {
			w.pages[k] = found
		}
	}
	if errors.Is(err, codec.ErrTooNew) {
		return fmt.Errorf("the value at byte %d: %w", entry.offset, err)
	}
	return nil
}

func (w *Wreck) addRoot(value []byte) error {
	r, err := parseRoot(value)
	if err != nil {
		return err
	}
	w.roots[r.chain.last] = r
	return nil
}

func (w *Wreck) addChunk(stream uint64, value []byte, found foundValue) error {
	chunk, err := record.ParseChunk(value)
	if err != nil {
		return err
	}
	w.streams[stream] = append(w.streams[stream], foundChunk{found, chunk.From, chunk.Last, chunk.Frame})
	return nil
}

// withoutOverlaps puts a stream's chunks in order. Where two overlap it keeps the
// later one, because the earlier is from a checkpoint that was interrupted.
func withoutOverlaps(chunks []foundChunk) (kept []foundChunk) {
	slices.SortFunc(chunks, func(a, b foundChunk) int { return cmp.Compare(b.version, a.version) })
	var covered cursor.Ranges
	for _, c := range chunks {
		if covered.Count(c.from, c.last) == 0 {
			covered.Add(c.from, c.last)
			kept = append(kept, c)
		}
	}
	slices.SortFunc(kept, func(a, b foundChunk) int { return cmp.Compare(a.from, b.from) })
	return kept
}

func (w *Wreck) read(found foundValue) ([]byte, error) {
	stored, err := readAt(findValueLog(w.path, found.log), found.offset, found.size)
	if err != nil {
		return nil, err
	}
	return w.cipher.Open(stored, found.key.place())
}

// Checkpoints returns the numbers of those whose root was found, newest first.
func (w *Wreck) Checkpoints() []uint64 {
	return slices.SortedFunc(maps.Keys(w.roots), func(a, b uint64) int { return cmp.Compare(b, a) })
}

// Load passes each piece of the state of one of the Checkpoints to apply. It returns the place in the journal that follows.
func (w *Wreck) Load(checkpoint uint64, apply func(state.Piece) error) (journal.Mark, error) {
	pages := func(k key) ([]byte, error) {
		found, ok := w.pages[k]
		if !ok {
			return nil, errMissing
		}
		return w.read(found)
	}
	r := w.roots[checkpoint]
	return r.journal, r.chain.load(w.path, pages, apply)
}

// Extents returns the first and last sequence found of each stream.
func (w *Wreck) Extents() (extents []record.Extent) {
	for _, stream := range slices.Sorted(maps.Keys(w.streams)) {
		chunks := w.streams[stream]
		extents = append(extents, record.Extent{Stream: stream, From: chunks[0].from, To: chunks[len(chunks)-1].last})
	}
	return extents
}

// Chunk is Store.Chunk.
func (w *Wreck) Chunk(stream, seq uint64) (record.Chunk, error) {
	chunks := w.streams[stream]
	i := sort.Search(len(chunks), func(i int) bool { return chunks[i].last >= seq })
	if i == len(chunks) {
		return record.Chunk{Last: record.MaxSeq}, errMissing
	}
	found := chunks[i]
	if found.from > seq {
		return record.Chunk{Last: found.from - 1}, errMissing
	}
	value, err := w.read(found.foundValue)
	if err != nil {
		return record.Chunk{Last: found.last}, err
	}
	return record.ParseChunk(value)
}
