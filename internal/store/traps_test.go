package store

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/dgraph-io/badger/v4"

	"github.com/brock/brock/internal/datadir"
	"github.com/brock/brock/internal/record"
)

// A rig is a Store with one checkpoint, which a test can reopen.
type rig struct {
	*Store
	t    *testing.T
	dir  *datadir.Dir
	step func(Step) error
}

func newRig(t *testing.T) *rig {
	t.Helper()
	t.Parallel()
	r := &rig{t: t, step: func(Step) error { return nil }}
	var err error
	r.dir, err = datadir.Open(t.TempDir(), nil)
	r.ok(err)
	r.open()
	t.Cleanup(func() { r.ok(errors.Join(r.Close(), r.dir.Close())) })
	r.ok(r.Commit(&Checkpoint{State: snapshotOf("")}))
	return r
}

func (r *rig) ok(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) open() {
	r.t.Helper()
	s, err := Open(r.dir, func(step Step) error { return r.step(step) })
	r.ok(err)
	r.Store = s
}

func (r *rig) reopen() {
	r.t.Helper()
	r.ok(r.Close())
	r.open()
}

// commitChunks stores chunks 1 to n of stream 1 in one checkpoint.
func (r *rig) commitChunks(n uint64) {
	r.t.Helper()
	cp := Checkpoint{State: changesOf("")}
	for seq := uint64(1); seq <= n; seq++ {
		cp.Chunks = append(cp.Chunks, StreamChunk{1, record.Chunk{From: seq, Last: seq}})
	}
	r.ok(r.Commit(&cp))
}

func (r *rig) wantChunks(n uint64) {
	r.t.Helper()
	for seq := uint64(1); seq <= n; seq++ {
		_, err := r.Chunk(1, seq)
		r.ok(err)
	}
}

func TestOptionsThatBadgerMustBeGiven(t *testing.T) {
	opts := newRig(t).db.Opts()
	if !opts.SyncWrites {
		t.Error("SyncWrites is off, and DB.Sync misses rotated logs")
	}
	if opts.MemTableSize != 8<<20 {
		t.Errorf("MemTableSize is %d, but is part of the format: recovering with a smaller one exits the process", opts.MemTableSize)
	}
	if opts.NumCompactors != 0 {
		t.Error("a merge in the background would be neither checked nor undone")
	}
}

func TestCheckpointLargerThanATransaction(t *testing.T) {
	if testing.Short() {
		t.Skip("needs many keys")
	}
	r := newRig(t)
	n := uint64(2 * r.db.MaxBatchCount())
	r.commitChunks(n)
	r.reopen()
	r.wantChunks(n)
}

func TestSizeErrorDoesNotQuoteThePayload(t *testing.T) {
	r := newRig(t)
	err := r.write(StepPut, func(w *writer) {
		w.set(key{kindChunk, 1, 1}, func(b []byte) []byte { return append(append(b, "secret"...), make([]byte, valueLogSize)...) })
	})
	if err == nil || strings.Contains(err.Error(), "secret") || strings.Contains(err.Error(), "73 65 63") {
		t.Errorf("got %.200v", err)
	}
}

func TestReadsAndDeletesSeekPastDeletedKeys(t *testing.T) {
	if testing.Short() {
		t.Skip("needs many keys")
	}
	const n = 30_000
	r := newRig(t)
	r.commitChunks(n)
	r.ok(r.Delete([]record.Extent{{Stream: 1, From: 1, To: n - 1}}))
	fastest := func(f func() error) time.Duration {
		best := time.Hour
		for range 10 {
			start := time.Now()
			r.ok(f())
			best = min(best, time.Since(start))
		}
		return best
	}
	rewind := fastest(func() error {
		return r.scan(key{kind: kindChunk}, sameKind, func(*badger.Iterator) error { return nil })
	})
	read := fastest(func() error { _, err := r.Chunk(1, n); return err })
	remove := fastest(func() error { return r.Delete([]record.Extent{{Stream: 1, From: n + 1, To: n + 2}}) })
	if max(read, remove) > rewind/10 {
		t.Errorf("a read took %v and a delete %v, where walking the deleted keys takes %v", read, remove, rewind)
	}
}

// The next Open will put the copy back, so nothing may count on the merged tables.
func TestMergeWhoseCopyCannotBeDropped(t *testing.T) {
	r := newRig(t)
	r.commitChunks(10)
	r.step = func(step Step) error {
		if step == StepMerged {
			return os.MkdirAll(filepath.Join(r.undoDraftPath(), "in the way"), 0o700)
		}
		return nil
	}
	r.deletedBytes = reclaimAt
	if _, err := r.BeginReclaim(); err == nil {
		t.Error("the merge succeeded")
	}
	r.reopen()
	r.wantChunks(10)
}
