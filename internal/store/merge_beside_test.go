package store

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/dgraph-io/badger/v4/table"

	"github.com/brock/brock/internal/datadir"
	"github.com/brock/brock/internal/disk"
	"github.com/brock/brock/internal/record"
)

// manyChunks makes an index that is merged beside the checkpoints.
const manyChunks = 36_000

// startHeldMerge returns once a merge has changed the tables, and holds it there until release is called with its outcome.
func startHeldMerge(t *testing.T, prepare func(*rig)) (r *rig, release func(error)) {
	t.Helper()
	if testing.Short() {
		t.Skip("needs many keys")
	}
	r = newRig(t)
	r.commitChunks(manyChunks)
	prepare(r)
	reached, outcome := make(chan struct{}), make(chan error, 1)
	r.step = func(step Step) error {
		if step != StepMerged {
			return nil
		}
		close(reached)
		return <-outcome
	}
	r.deletedBytes = reclaimAt
	_, err := r.BeginReclaim()
	r.ok(err)
	select {
	case <-reached:
	case <-r.Idle():
	}
	return r, func(err error) {
		outcome <- err
		<-r.Idle()
	}
}

func (r *rig) commitToStream2(from, to uint64) error {
	cp := Checkpoint{State: changesOf("")}
	for seq := from; seq <= to; seq++ {
		cp.Chunks = append(cp.Chunks, StreamChunk{2, record.Chunk{From: seq, Last: seq}})
	}
	return r.Commit(&cp)
}

func (r *rig) wantBothStreams(s *Store) {
	r.t.Helper()
	for _, at := range [][2]uint64{{1, 1}, {1, manyChunks / 2}, {1, manyChunks}, {2, 1}} {
		_, err := s.Chunk(at[0], at[1])
		r.ok(err)
	}
}

// killedCopy opens what a kill would leave of the store just now.
func (r *rig) killedCopy() *Store {
	r.t.Helper()
	path := r.t.TempDir()
	r.ok(filepath.WalkDir(r.dir.Path, func(from string, entry os.DirEntry, err error) error {
		to := path + from[len(r.dir.Path):]
		if err != nil || entry.IsDir() {
			return errors.Join(err, os.MkdirAll(to, disk.DirMode))
		}
		data, err := readUsed(from)
		return errors.Join(err, os.WriteFile(to, data, disk.FileMode))
	}))
	dir, err := datadir.Open(path, nil)
	r.ok(err)
	s, err := Open(dir, nil)
	r.ok(err)
	r.t.Cleanup(func() { r.ok(errors.Join(s.Close(), dir.Close())) })
	return s
}

func TestCheckpointBesideAMergeSurvivesAKillAndAFailure(t *testing.T) {
	r, release := startHeldMerge(t, func(*rig) {})
	r.ok(r.commitToStream2(1, 1))
	r.wantBothStreams(r.Store)
	r.wantBothStreams(r.killedCopy())

	release(syscall.EIO)
	if err := r.commitToStream2(2, 2); !errors.Is(err, syscall.EIO) {
		t.Errorf("a checkpoint after the failure returned %v", err)
	}
	r.reopen()
	r.wantBothStreams(r.Store)
}

func TestAllThatMayBeWrittenBesideAMergeStaysInTheMemtable(t *testing.T) {
	r, release := startHeldMerge(t, func(*rig) {})
	before, err := newestMemtable(r.path)
	r.ok(err)
	r.ok(r.commitToStream2(1, keysPerMemtable-10))
	after, err := newestMemtable(r.path)
	r.ok(err)
	if after != before {
		t.Errorf("the memtable went from %s to %s", before, after)
	}
	release(nil)
	r.ok(r.commitToStream2(keysPerMemtable, keysPerMemtable+100))
	r.reopen()
	r.wantBothStreams(r.Store)
}

// Badger swallows any failure to create a merge's output, so a name that is taken does what a lack of descriptors does.
func TestMergeBesideCheckpointsThatDropsKeysIsUndone(t *testing.T) {
	var taken []string
	r, release := startHeldMerge(t, func(r *rig) {
		r.ok(r.commitToStream2(1, 1))
		r.reopen()
		for id := range uint64(8) {
			taken = append(taken, table.NewFilename(r.dir.Witness.Table+2+id, r.path))
			r.ok(os.WriteFile(taken[id], nil, disk.FileMode))
		}
	})
	release(nil)
	if _, err := r.Reclaim(); err == nil {
		t.Error("the merge succeeded")
	}
	for _, path := range taken {
		r.ok(os.RemoveAll(path)) // or Close would fail in the same way
	}
	r.reopen()
	r.wantBothStreams(r.Store)
}

func TestReclaimFinishesDeletingVeryManyChunks(t *testing.T) {
	if testing.Short() {
		t.Skip("needs many keys")
	}
	const count = deletesPerStep + 10
	r := newRig(t)
	r.commitChunks(count)
	r.ok(r.DeleteSoon([]record.Extent{{Stream: 1, From: 1, To: count - 1}}))
	_, err := r.Chunk(1, count-1)
	r.ok(err)
	more, err := r.BeginReclaim()
	for ; more && err == nil; more, err = r.Reclaim() {
		<-r.Idle()
	}
	r.ok(err)
	if gap, err := r.Chunk(1, 1); !errors.Is(err, errMissing) || gap.Last != count-1 {
		t.Errorf("got a gap up to %d, and %v", gap.Last, err)
	}
}
