package store

import (
	"errors"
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

func (s *Store) readRoot() error {
	value, err := s.get(key{kind: kindRoot}, nil)
	if errors.Is(err, errMissing) && s.witness.Checkpoint == 0 {
		s.root.store = s.witness.Store
		return nil
	}
	if err == nil {
		c := record.Reader(value)
		s.root.fields(&c)
		err = c.Finish()
	}
	switch {
	case err != nil:
		return fault.New(fault.ErrCorrupt, "the root record in %s: %w", s.path, err)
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
		apply := snapshot
		for number := s.root.base; number != 0 && number <= s.root.number; number++ {
			data, err := s.readState(number)
			if err == nil {
				err = apply(data)
			}
			if err != nil {
				return fault.New(fault.ErrCorrupt, "the topics and cursors of checkpoint %d in %s: %w", number, s.path, err)
			}
			apply = changes
		}
		return nil
	})
}

// readState joins a checkpoint's pages. Only the last is short.
func (s *Store) readState(number uint64) (data []byte, err error) {
	for page := uint64(0); err == nil && uint64(len(data)) == page*pageSize; page++ {
		data, err = s.get(key{kindState, number, page}, data)
	}
	return data, err
}

// A Checkpoint is the effect of the journal's frames since the last one.
type Checkpoint struct {
	Chunks   []StreamChunk
	State    []byte // a snapshot, or the changes since the last checkpoint
	Snapshot bool
	Journal  journal.Mark
}

// Commit stores a checkpoint, whole or not at all. Once it returns, the journal
// before cp.Journal may be overwritten.
func (s *Store) Commit(cp *Checkpoint) error {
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
			w.set(key{kindState, next.number, uint64(at / pageSize)}, func(b []byte) []byte { return append(b, page...) })
		}
	})
	if err != nil {
		return err
	}
	err = s.writeDurably(StepRoot, func(w *writer) {
		w.set(key{kind: kindRoot}, func(b []byte) []byte {
			c := record.Codec{Buf: b}
			next.fields(&c)
			return c.Buf
		})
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
	if err := s.witness.Advance(next.number); err != nil {
		return err
	}
	return s.mergeIfDue()
}

func (s *Store) writeDurably(step Step, f func(*writer)) error {
	if err := s.write(step, f); err != nil {
		return err
	}
	return s.syncFiles()
}
