package store

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/dgraph-io/badger/v4"

	"github.com/brock/brock/internal/crypt"
	"github.com/brock/brock/internal/datadir"
	"github.com/brock/brock/internal/diagnose"
	"github.com/brock/brock/internal/record"
)

// catchUpTries is how often a read looks for a chunk anew, beside a writer that goes on moving things.
const catchUpTries = 4

// A view is what a read-only Store has in place of Badger. It holds no file open.
type view struct {
	index      atomic.Pointer[index]
	catchingUp sync.Mutex
}

// OpenReadOnly is Open for a directory that must not change. The result
// may only be loaded, read, verified and closed, from any goroutine.
func OpenReadOnly(dir *datadir.Dir) (*Store, error) {
	s := &Store{dir: dir, path: dir.StorePath(), view: new(view)}
	err := s.guard(func() error {
		x, err := s.readIndex()
		if err != nil {
			return err
		}
		s.view.index.Store(x)
		s.root, err = s.readRoot()
		return err
	})
	if err != nil {
		return nil, err
	}
	s.holds.advance(s.root.chain)
	return s, nil
}

// readIndex reads and checks the index that a writer's Open would use.
func (s *Store) readIndex() (*index, error) {
	x := new(index)
	if s.dir.Witness.Checkpoint == 0 {
		return x, nil // nothing was ever committed
	}
	dir := s.path
	if _, err := os.Stat(s.undoPath()); err == nil {
		dir = s.undoPath() // a merge did not finish
	}
	manifest, err := s.readManifestIn(dir)
	if err != nil {
		return nil, err
	}
	var newest uint64
	for _, id := range newestFirst(manifest) {
		newest = max(newest, id)
		if err := x.addTable(dir, id); err != nil {
			return nil, err
		}
	}
	if err := s.checkNewestTable(newest); err != nil {
		return nil, err
	}
	dir = s.memtableDir()
	files, _, err := indexFiles(dir)
	if err != nil {
		return nil, err
	}
	for _, file := range slices.Backward(files) {
		if !isMemtable(file) {
			continue
		}
		if err := x.addMemtable(dir, file); err != nil {
			return nil, err
		}
	}
	return x, nil
}

// newestFirst orders the tables as Badger searches them: by level, and within level 0 from the last that was flushed.
func newestFirst(manifest badger.Manifest) []uint64 {
	return slices.SortedFunc(maps.Keys(manifest.Tables), func(a, b uint64) int {
		return cmp.Or(cmp.Compare(manifest.Tables[a].Level, manifest.Tables[b].Level), cmp.Compare(b, a))
	})
}

func (v *view) get(dir string, k key) ([]byte, error) {
	entry, found := v.index.Load().first(k)
	if !found || entry.key != k {
		return nil, errMissing
	}
	return entry.read(dir)
}

// findChunk is Store.findChunk.
func (v *view) findChunk(dir string, cipher *crypt.Cipher, stream, seq uint64) (last uint64, value []byte, err error) {
	entry, found := v.index.Load().first(key{kindChunk, stream, seq})
	if !found {
		return record.MaxSeq, nil, errMissing
	}
	value, err = entry.read(dir)
	if err == nil {
		value, err = cipher.Open(value, entry.key.place())
	}
	return entry.key.minor, value, err
}

// chunkBesideWriter is Chunk for a read-only store. A chunk's records never change, but a writer that has come
// since Open may have moved it to another value log, cut off its front, or deleted it. None of that is damage.
func (s *Store) chunkBesideWriter(stream, seq uint64) (record.Chunk, error) {
	for tries := 0; ; tries++ {
		used := s.view.index.Load()
		chunk, err := s.readChunk(stream, seq)
		if err == nil {
			return chunk, nil
		}
		changed := s.dir.CheckUnchanged()
		_, fromSystem := diagnose.SystemCause(err)
		switch {
		case changed == nil && fromSystem:
			return record.Chunk{}, fmt.Errorf("%w: a chunk %w", ErrUnavailable, err)
		case changed == nil:
			return chunk, err
		case tries == catchUpTries:
			return record.Chunk{}, fmt.Errorf("%w: some messages have been removed: %w", ErrUnavailable, changed)
		}
		s.catchUp(used)
	}
}

// catchUp replaces an index that has proved to be out of date. It does nothing if it meets the writer half way.
func (s *Store) catchUp(outdated *index) {
	s.view.catchingUp.Lock()
	defer s.view.catchingUp.Unlock()
	if s.view.index.Load() != outdated {
		return
	}
	var x *index
	err := s.guard(func() (err error) {
		x, err = s.readIndex()
		return err
	})
	if err != nil {
		return
	}
	// Another store may have taken the directory's name, and its chunks have the same keys.
	now, err := s.dir.StoredIdentity()
	if err == nil && now.Store == s.dir.Witness.Store {
		s.view.index.Store(x)
	}
}
