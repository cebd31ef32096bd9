package store

import (
	"math"

	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/journal"
	"github.com/brock/brock/internal/record"
)

const pageSize = record.ChunkSize

// root makes a checkpoint visible. The state is the snapshot of checkpoint base
// and the changes of each later one up to number.
type root struct {
	store        uint64
	number, base uint64
	journal      journal.Mark
}

func (r *root) fields(c *record.Codec) {
	c.Uint(&r.store)
	c.Uint(&r.number)
	c.Uint(&r.base)
	r.journal.Fields(c)
	c.Require(0 < r.base && r.base <= r.number)
}

func parseRoot(value []byte) (r root, err error) {
	c := record.Reader(value)
	r.fields(&c)
	return r, c.Finish()
}

func (s *Store) readRootCopy(mirror uint64) (root, error) {
	value, err := s.get(key{kind: kindRoot}.mirrored(mirror))
	if err != nil {
		return root{}, err
	}
	return parseRoot(value)
}

func (s *Store) readRoot() (err error) {
	if s.witness.Checkpoint == 0 {
		s.root.store = s.witness.Store
		return nil
	}
	if s.root, err = s.readRootCopy(0); err != nil {
		s.root, err = s.readRootCopy(1)
	}
	switch {
	case err != nil:
		return fault.New(fault.ErrCorrupt, "the root record in %s %w", s.path, err)
	case s.root.store != s.witness.Store:
		return fault.New(fault.ErrCorrupt, "%s belongs to another store", s.path)
	case s.root.number < s.witness.Checkpoint:
		return fault.New(fault.ErrCorrupt, "%s ends at checkpoint %d, but %d was stored", s.path, s.root.number, s.witness.Checkpoint)
	}
	return nil
}

// Load passes on the last checkpoint's state: a snapshot, then the changes since,
// in order. It returns the place in the journal that follows them.
func (s *Store) Load(snapshot, changes func([]byte) error) (journal.Mark, error) {
	return s.root.journal, s.guard(func() error {
		return s.root.load(s.path, func(k key) ([]byte, error) {
			if page, err := s.get(k); err == nil {
				return page, nil
			}
			return s.get(k.mirrored(1))
		}, snapshot, changes)
	})
}

func (r root) load(path string, getPage func(key) ([]byte, error), snapshot, changes func([]byte) error) error {
	apply := snapshot
	for number := r.base; number != 0 && number <= r.number; number++ {
		var data, page []byte
		var err error
		for n := uint64(0); err == nil && uint64(len(data)) == n*pageSize; n++ { // only the last page is short
			page, err = getPage(key{kindState, number, n})
			data = append(data, page...)
		}
		if err == nil {
			err = apply(data)
		}
		if err != nil {
			return fault.New(fault.ErrCorrupt, "the record of topics and cursors at checkpoint %d in %s: %w", number, path, err)
		}
		apply = changes
	}
	return nil
}

// A Checkpoint is the effect of the journal's frames since the last one.
type Checkpoint struct {
	Chunks   []StreamChunk
	State    []byte // a snapshot, or the changes since the last checkpoint
	Snapshot bool
	Journal  journal.Mark
}

// Commit stores a checkpoint, whole or not at all. Once it returns, the journal
// before cp.Journal may be overwritten. After fault.ErrDiskFull it may be called again.
func (s *Store) Commit(cp *Checkpoint) error {
	if err := s.space.Need(chunkBytes(cp.Chunks) + copies*int64(len(cp.State)) + s.floor()); err != nil {
		return err
	}
	previous, next := s.root, s.root
	next.number++
	next.journal = cp.Journal
	if cp.Snapshot {
		next.base = next.number
	}
	err := s.writeDurably(StepData, func(w *writer) {
		w.setChunks(cp.Chunks)
		for at := 0; at <= len(cp.State); at += pageSize {
			page := cp.State[at:min(at+pageSize, len(cp.State))]
			w.setMirrored(key{kindState, next.number, uint64(at / pageSize)}, page)
		}
	})
	if err != nil {
		return err
	}
	err = s.writeDurably(StepRoot, func(w *writer) {
		var c record.Codec
		next.fields(&c)
		w.setMirrored(key{kind: kindRoot}, c.Buf)
		if cp.Snapshot {
			w.deleteRange(key{kindState, previous.base, 0}, key{kindState, previous.number, math.MaxUint64})
		}
	})
	if err != nil {
		return err
	}
	s.root = next
	if err := s.before(StepWitness); err != nil {
		return err
	}
	newest := s.witness.Table
	for _, table := range s.db.Tables() {
		newest = max(newest, table.ID)
	}
	if err := s.witness.Advance(next.number, newest); err != nil {
		return err
	}
	s.space.Restock(s.size)
	return s.mergeIfDue()
}

func (s *Store) writeDurably(step Step, f func(*writer)) error {
	if err := s.write(step, f); err != nil {
		return err
	}
	return s.syncFiles()
}
