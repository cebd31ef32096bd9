package store

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"sort"

	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/journal"
	"github.com/brock/brock/internal/record"
)

// A Wreck is what can be read from a store's value logs alone. It changes no
// file. The logs also hold what has been deleted, and only the state tells which is which.
type Wreck struct {
	path    string
	roots   map[uint64]root // by number
	pages   map[key]found
	streams map[uint64][]found // in order, and not overlapping
}

type found struct {
	log, version uint64
	offset, size int
	from, last   uint64 // of a chunk
}

// Scavenge reads every value log under path, calling read with the bytes of each.
func Scavenge(ctx context.Context, path string, read func(int64)) (*Wreck, error) {
	w := &Wreck{path: path, roots: map[uint64]root{}, pages: map[key]found{}, streams: map[uint64][]found{}}
	logs, err := valueLogs(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, id := range logs {
		data, err := readUsed(valueLogPath(path, id))
		if err = cmp.Or(ctx.Err(), err); err != nil {
			return nil, err
		}
		for e := range logEntries(data) {
			w.add(id, e)
		}
		read(int64(len(data)))
	}
	for stream, chunks := range w.streams {
		// An interrupted checkpoint leaves chunks that later ones overlap.
		slices.SortFunc(chunks, func(a, b found) int { return cmp.Compare(b.version, a.version) })
		var covered cursor.Ranges
		chunks = slices.DeleteFunc(chunks, func(c found) bool {
			return covered.Count(c.from, c.last) > 0 || covered.Add(c.from, c.last) == 0
		})
		slices.SortFunc(chunks, func(a, b found) int { return cmp.Compare(a.from, b.from) })
		w.streams[stream] = chunks
	}
	return w, nil
}

func (w *Wreck) add(log uint64, e logEntry) {
	f := found{log: log, version: e.version, offset: e.offset, size: len(e.value)}
	switch e.key.kind {
	case kindRoot:
		if r, err := parseRoot(e.value); err == nil {
			w.roots[r.number] = r
		}
	case kindState:
		if k := e.key.mirrored(0); e.version >= w.pages[k].version {
			w.pages[k] = f
		}
	case kindChunk:
		if chunk, err := record.ParseChunk(e.value); err == nil {
			f.from, f.last = chunk.From, chunk.Last
			w.streams[e.key.a] = append(w.streams[e.key.a], f)
		}
	}
}

func (w *Wreck) read(f found) ([]byte, error) {
	return readAt(valueLogPath(w.path, f.log), f.offset, f.size)
}

// Checkpoints returns the numbers of those whose root was found, newest first.
func (w *Wreck) Checkpoints() []uint64 {
	return slices.SortedFunc(maps.Keys(w.roots), func(a, b uint64) int { return cmp.Compare(b, a) })
}

// Load is Store.Load for one of the Checkpoints.
func (w *Wreck) Load(checkpoint uint64, snapshot, changes func([]byte) error) (journal.Mark, error) {
	r := w.roots[checkpoint]
	return r.journal, r.load(w.path, func(k key) ([]byte, error) {
		if f, ok := w.pages[k]; ok {
			return w.read(f)
		}
		return nil, errMissing
	}, snapshot, changes)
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
	} else if chunks[i].from > seq {
		return record.Chunk{Last: chunks[i].from - 1}, errMissing
	}
	value, err := w.read(chunks[i])
	if err != nil {
		return record.Chunk{Last: chunks[i].last}, err
	}
	return record.ParseChunk(value)
}
