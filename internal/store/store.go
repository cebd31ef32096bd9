// Package store keeps checkpoints in Badger, and is its only importer.
//
// Chunk may be called from any goroutine. Every other method is for one
// goroutine at a time, and Close needs all calls to have returned.
package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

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
	StepRewrite Step = "rewrite"
)

// Store is an open Badger database.
type Store struct {
	db      *badger.DB
	path    string
	witness *datadir.Witness
	before  func(Step) error
	root    root
	errors  errorLog
	known   map[string]bool // files that are private and whose names are durable
	deleted int64           // bytes since the last reclaim
	values  []byte          // holds the values of the open transaction
}

// Open opens the store in a locked directory and checks it against the witness.
// If before is not nil, it is called ahead of each step and may fail it.
func Open(dir *datadir.Dir, before func(Step) error) (*Store, error) {
	if before == nil {
		before = func(Step) error { return nil }
	}
	s := &Store{path: dir.StorePath(), witness: dir.Witness, before: before}
	if err := s.prepare(); err != nil {
		return nil, err
	}
	s.deleted = disk.Usage(s.path) // for all that is known, it is all waste
	err := s.guard(func() (err error) {
		if s.db, err = badger.Open(s.options()); err != nil {
			return fmt.Errorf("opening %s: %w", s.path, err)
		}
		return s.readRoot()
	})
	if err != nil {
		if s.db != nil {
			_ = s.Close() // the first error is the cause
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
		WithValueThreshold(128). // keeps the tables small, however small the chunks are
		WithValueLogFileSize(valueLogSize).
		// Tables are merged only when brock asks. An idle store then has no ticker, and never stalls.
		WithNumCompactors(0).
		WithNumLevelZeroTables(maxLevelZero / 2).
		WithNumLevelZeroTablesStall(1 << 20)
}

// prepare heads off the two ways in which Badger mishandles what it finds on disk.
func (s *Store) prepare() error {
	if s.witness.Checkpoint == 0 {
		// Nothing was ever committed, and an interrupted creation may not open.
		if err := os.RemoveAll(s.path); err != nil {
			return err
		}
		return os.Mkdir(s.path, disk.DirMode)
	}
	// Without its manifest Badger would start afresh and delete every table.
	manifest := filepath.Join(s.path, badger.ManifestFilename)
	if _, err := os.Stat(manifest); errors.Is(err, fs.ErrNotExist) {
		return fault.New(fault.ErrCorrupt, "%s is missing", manifest)
	}
	entries, err := os.ReadDir(s.path)
	if err != nil {
		return err
	}
	// A kill between creating a log and sizing it leaves an empty file that Badger refuses.
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.Size() == 0 && isLog(entry.Name()) {
			if err := os.Remove(filepath.Join(s.path, entry.Name())); err != nil {
				return err
			}
		}
	}
	return nil
}

func isLog(file string) bool {
	return strings.HasSuffix(file, ".mem") || strings.HasSuffix(file, ".vlog")
}

// Close closes the database.
func (s *Store) Close() error {
	if err := s.guard(s.db.Close); err != nil {
		return err
	}
	return s.syncFiles()
}

// guard turns a panic inside Badger into an error.
func (s *Store) guard(f func() error) (err error) {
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
	for _, read := range []string{"Unable to read", "Invalid read", "Key: "} {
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
