package commit

import (
	"context"
	"errors"
	"fmt"

	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/store"
)

// The storeWriter is the only goroutine that writes to the store. It saves checkpoints, and runs jobs between them.
type storeWriter struct {
	checkpoints chan *checkpoint
	jobs        chan job
}

type job struct {
	do   func(*store.Store) error
	done chan error
}

func newStoreWriter() storeWriter {
	return storeWriter{checkpoints: make(chan *checkpoint, 1), jobs: make(chan job)}
}

// enqueue never blocks, as only one checkpoint is under way.
func (w *storeWriter) enqueue(cp *checkpoint) { w.checkpoints <- cp }

func (w *storeWriter) loop(db *DB) {
	for {
		select {
		case cp := <-w.checkpoints:
			cp.save(db)
		case j := <-w.jobs:
			j.done <- j.run(db)
		case <-db.Closing():
			return
		}
	}
}

// InStore runs f between two checkpoints, on the goroutine that writes to the store.
// An error from f stops all writing, unless it is fault.ErrDiskFull.
func (db *DB) InStore(ctx context.Context, f func(*store.Store) error) error {
	j := job{f, make(chan error, 1)}
	for {
		tx := db.Lock()
		starved := tx.checkpoints.starvation()
		changed := tx.checkpoints.nextProgress(tx)
		tx.Unlock()
		if starved != nil {
			return starved // the checkpoint ahead of the job may wait for ever
		}
		select {
		case db.writer.jobs <- j:
			return <-j.done
		case <-changed:
		case <-db.Closing():
			return ErrClosed
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (j job) run(db *DB) error {
	db.CheckDir()
	if err := db.View(context.Background(), (*Tx).Err); err != nil {
		return err
	}
	err := j.do(db.files.store)
	// The store checks for space before it begins, so a full disk has left it as it was.
	if err == nil || errors.Is(err, fault.ErrDiskFull) {
		return err
	}
	tx := db.Lock()
	defer tx.Unlock()
	tx.fail(err)
	return tx.Err()
}

// ReadChunk lets go of the lock to read a chunk from the store. An error that is
// not ErrUnreadable means that the chunk is damaged, or has been deleted meanwhile.
func (tx *Tx) ReadChunk(stream, seq uint64) (chunk record.Chunk, err error) {
	ran := tx.withFiles(func(files *files) { chunk, err = files.store.Chunk(stream, seq) })
	tx.YieldIfDue(&tx.reads, stepsPerLook) // one read is worth a look at the clock
	if !ran {
		err = ErrClosed
	}
	if !ran || errors.Is(err, store.ErrUnavailable) {
		err = fmt.Errorf("%w, so %w", err, ErrUnreadable)
	}
	return chunk, err
}

// withFiles lets go of the lock while f runs, and keeps Close from closing the files meanwhile.
// It reports false, and does not call f, if the DB is closed.
func (tx *Tx) withFiles(f func(*files)) bool {
	if tx.Closed() {
		return false
	}
	db := tx.db
	db.users.Add(1)
	tx.Unlocked(func() {
		defer db.users.Done()
		f(&db.files)
	})
	return true
}
