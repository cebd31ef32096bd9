// Package store keeps checkpoints in Badger, and is its only importer.
//
// Chunk may be called from any goroutine. Every other method is for one
// goroutine at a time, and Close needs all calls to have returned.
package store

import (
	"fmt"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"

	"github.com/brock/brock/internal/datadir"
	"github.com/brock/brock/internal/disk"
	"github.com/brock/brock/internal/fault"
)

const (
	// memTableSize is part of the format: Badger exits the process if it recovers with a smaller one.
	memTableSize = 8 << 20
	// valueLogSize also bounds a value, so it exceeds the largest dead letter.
	valueLogSize = 36 << 20
	// maxLevelZero is how many flushed tables may gather before they are merged.
	maxLevelZero = 8
)

// A Step is something durable that the store does.
type Step string

// The steps. A checkpoint is the first four, in this order.
const (
	StepData    Step = "data"
	StepRoot    Step = "root"
	StepWitness Step = "witness"
	StepDelete  Step = "delete"
	StepPut     Step = "put"
	StepMerge   Step = "merge"
	StepMerged  Step = "merged"
	StepRewrite Step = "rewrite"
)

// Store is an open Badger database.
type Store struct {
	db         *badger.DB
	path       string
	witness    *datadir.Witness
	before     func(Step) error
	space      *datadir.Space
	root       root
	errors     errorLog
	known      map[string]bool // files that are private and whose names are durable
	merging    sync.RWMutex    // guards broken, and is held through a merge
	broken     error           // a merge has failed, so keys may be missing until the next Open
	size       int64           // at Open, plus all that was written since
	index      int64           // the same for keys alone, and generously
	reclaiming bool            // a reclaim has begun, and has not finished
	deleted    int64           // bytes since the last reclaim
	values     []byte          // holds the values of the open transaction
}

// Open opens the store in a locked directory and checks it against the witness.
// If before is not nil, it is called ahead of each step and may fail it.
func Open(dir *datadir.Dir, before func(Step) error) (*Store, error) {
	if before == nil {
		before = func(Step) error { return nil }
	}
	s := &Store{path: dir.StorePath(), witness: dir.Witness, space: dir.Space, before: before}
	s.size, s.index = disk.Usage(s.path), 4*indexUsage(s.path)
	s.deleted = s.size // for all that is known, it is all waste
	err := s.guard(func() (err error) {
		if err := firstError(func() error { return s.space.Need(s.floor()) }, s.preflight); err != nil {
			return err
		}
		if s.db, err = badger.Open(s.options()); err != nil {
			return blame(s.path, err)
		}
		return s.readRoot()
	})
	if err != nil {
		if s.db != nil {
			_ = s.guard(s.db.Close) // the first error is the cause
		}
		return nil, err
	}
	return s, nil
}

func (s *Store) options() badger.Options {
	return badger.DefaultOptions(s.path).
		WithLogger(&s.errors).
		WithSyncWrites(true). // DB.Sync misses rotated logs, so this stays on under NoSync too
		WithBypassLockGuard(true).
		WithDetectConflicts(false).
		WithMetricsEnabled(false).
		WithMemTableSize(memTableSize).
		WithNumMemtables(2).
		WithCompression(options.None).
		WithBlockCacheSize(0).
		// Every value goes to the value log, which keeps the tables small and lets a salvage do without
		// them. Any lower and Badger's own commit markers would go too, and it could not recover.
		WithValueThreshold(trailerSize).
		WithVerifyValueChecksum(true). // without it, a damaged entry leaves a lock held and Close hangs
		WithValueLogFileSize(valueLogSize).
		// Tables are merged only when brock asks. An idle store then has no ticker, and never stalls.
		WithNumCompactors(0).
		WithNumLevelZeroTables(maxLevelZero / 2).
		WithNumLevelZeroTablesStall(1 << 20)
}

// blame sorts Badger's errors at Open, which keep no chain, into the system's and the files'.
func blame(path string, err error) error {
	for _, system := range []error{syscall.EMFILE, syscall.ENFILE, syscall.ENOSPC, syscall.EACCES, syscall.EROFS, syscall.ENOMEM} {
		if strings.Contains(err.Error(), system.Error()) {
			return fmt.Errorf("brock: opening %s: %w: %s", path, system, firstLine(err))
		}
	}
	return fault.New(fault.ErrCorrupt, "opening %s: %s", path, firstLine(err))
}

// floor is the space that any write may need beyond its own, for deleting keys and flushing a memtable.
func (s *Store) floor() int64 { return min(256<<10+s.index, memTableSize) }

// Close closes the database, which flushes its memtable.
func (s *Store) Close() error {
	if err := s.space.Need(s.floor() / 2); err != nil {
		return fmt.Errorf("%w; Badger is left open and idle, since closing it could crash the process", err)
	}
	if err := firstError(func() error { return s.guard(s.db.Close) }, s.syncFiles); err != nil || s.broken != nil || s.root.number == 0 {
		return err
	}
	// A manifest that lost this last flush would have Badger delete its table.
	newest, err := s.newestTable()
	if err != nil {
		return err
	}
	return s.witness.Advance(s.witness.Checkpoint, newest)
}

// guard turns a panic inside Badger into an error, and so too a fault on a mapped file that has been cut.
func (s *Store) guard(f func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true)) // for this goroutine only
	defer func() {
		if p := recover(); p != nil {
			err = fault.New(fault.ErrCorrupt, "Badger failed on %s: %.200v", s.path, p)
		}
	}()
	return f()
}

// errorLog is Badger's logger. It keeps the first error, because logging is all
// that Badger does about some, such as a failed sync of the value log.
type errorLog struct{ first atomic.Pointer[error] }

func (l *errorLog) Errorf(format string, args ...any) {
	// A failed read reaches its reader as a failed checksum, and must not fail the next write.
	for _, read := range []string{"Unable to read", "Invalid read", "Received err", "Key: "} {
		if strings.HasPrefix(format, read) {
			return
		}
	}
	err := fmt.Errorf("badger: %.200s", strings.TrimSpace(fmt.Sprintf(format, args...)))
	l.first.CompareAndSwap(nil, &err)
}

func (*errorLog) Warningf(string, ...any) {}
func (*errorLog) Infof(string, ...any)    {}
func (*errorLog) Debugf(string, ...any)   {}

// take returns the first error since the last call.
func (l *errorLog) take() error {
	if err := l.first.Swap(nil); err != nil {
		return *err
	}
	return nil
}
