package store

// When Badger cannot create a merge's output, as when the process is out of file
// descriptors, it deletes the inputs anyway and reports success. So each merge
// works beside a copy of the tables, which are small, and is checked afterwards.
// If the copy is still there at Open, it is put back.

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/dgraph-io/badger/v4"

	"github.com/brock/brock/internal/disk"
	"github.com/brock/brock/internal/record"
)

// errPostponed says that upkeep cannot safely start just now. Nothing has changed.
var errPostponed = errors.New("upkeep postponed")

func (s *Store) undoPath() string      { return s.path + ".undo" }
func (s *Store) undoDraftPath() string { return s.path + ".undo.new" }

// mergeIfDue merges Badger's tables once enough have gathered to slow reads.
func (s *Store) mergeIfDue() error {
	if s.db.Levels()[0].NumTables < maxLevelZero {
		return nil
	}
	if err := s.merge(func() error { return s.db.Flatten(1) }); !errors.Is(err, errPostponed) {
		return err
	}
	return nil
}

// merge runs f, which may change the tables and the memtable but no key other than the sentinel.
func (s *Store) merge(f func() error) error {
	if err := s.before(StepMerge); err != nil {
		return err
	}
	s.merging.Lock()
	defer s.merging.Unlock()
	return s.guard(func() error {
		before, err := s.digest()
		if err == nil {
			err = s.saveUndo()
		}
		if s.broken != nil {
			return s.broken
		} else if err != nil {
			return errors.Join(errPostponed, err, disk.RemoveAll(s.undoDraftPath()))
		}
		s.broken = errors.New("a merge of Badger's tables did not finish")
		if err = errors.Join(f(), s.errors.take()); err == nil {
			if after, scanErr := s.digest(); scanErr != nil || after != before {
				err = errors.New("it dropped keys, as it does when the process is out of file descriptors")
			}
		}
		if err == nil {
			err = firstError(s.syncFiles, func() error { return s.before(StepMerged) }, s.dropUndo)
		}
		if err != nil {
			s.broken = fmt.Errorf("a merge of Badger's tables failed, and reopening will undo it: %w", err)
			return s.broken
		}
		s.broken = nil
		return nil
	})
}

type digest struct {
	keys int
	sum  uint64
}

func (s *Store) digest() (d digest, err error) {
	err = s.scan(key{}, 0, func(it *badger.Iterator) error {
		for ; it.Valid(); it.Next() {
			if k := it.Item().Key(); k[0] != kindSentinel {
				d.keys++
				d.sum += uint64(record.Checksum(0, k)) + it.Item().Version()
			}
		}
		return nil
	})
	return d, err
}

// indexFiles lists the files that a merge can change.
func indexFiles(dir string) (files []string, memtables int, err error) {
	entries, err := disk.ReadDir(dir)
	for _, entry := range entries {
		ext := filepath.Ext(entry.Name())
		if ext == ".mem" {
			memtables++
		}
		if ext == ".mem" || ext == ".sst" || entry.Name() == badger.ManifestFilename {
			files = append(files, entry.Name())
		}
	}
	return files, memtables, err
}

// indexUsage returns the space that the index files take, or a memtable's worth if that cannot be known.
func indexUsage(dir string) (bytes int64) {
	files, _, err := indexFiles(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return memTableSize
	}
	for _, file := range files {
		bytes += disk.FileUsage(filepath.Join(dir, file))
	}
	return bytes
}

func (s *Store) saveUndo() error {
	files, memtables, err := indexFiles(s.path)
	if err == nil && memtables > 1 {
		err = errors.New("a memtable is being flushed")
	}
	draft := s.undoDraftPath()
	return firstError(
		func() error { return err },
		func() error { return s.space.Need(2 * (s.tableBytes() + s.floor())) },
		func() error { return disk.RemoveAll(draft) },
		func() error { return os.Mkdir(draft, disk.DirMode) },
		func() error { return copyFiles(files, s.path, draft) },
		func() error { return disk.AwaitDescriptors(s.path, spareDescriptors) },
		func() error { return os.Rename(draft, s.undoPath()) },
		func() error {
			// If this fails the copy may or may not be found at Open, so no write may follow it.
			s.broken = disk.SyncDir(filepath.Dir(s.path))
			return s.broken
		},
	)
}

// dropUndo must be durable before anything else is written.
func (s *Store) dropUndo() error {
	return firstError(
		func() error { return os.Rename(s.undoPath(), s.undoDraftPath()) },
		func() error { return disk.SyncDir(filepath.Dir(s.path)) },
		func() error { return disk.RemoveAll(s.undoDraftPath()) },
	)
}

// undoMerge puts back the copy that a failed or interrupted merge left. It may be interrupted itself.
func (s *Store) undoMerge() error {
	if err := disk.RemoveAll(s.undoDraftPath()); err != nil {
		return err
	}
	saved, _, err := indexFiles(s.undoPath())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	current, _, err := indexFiles(s.path)
	for _, file := range current {
		err = errors.Join(err, os.Remove(filepath.Join(s.path, file)))
	}
	if err != nil {
		return err
	}
	return firstError(func() error { return copyFiles(saved, s.undoPath(), s.path) }, s.dropUndo)
}

func copyFiles(files []string, from, to string) error {
	for _, file := range files {
		read := disk.ReadFile
		if filepath.Ext(file) == ".mem" {
			read = readUsed
		}
		data, err := read(filepath.Join(from, file))
		if err == nil {
			err = disk.WriteFile(filepath.Join(to, file), data)
		}
		if err != nil {
			return err
		}
	}
	return disk.SyncDir(to)
}

func (s *Store) tableBytes() (bytes int64) {
	for _, level := range s.db.Levels() {
		bytes += level.Size
	}
	return bytes
}

func firstError(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}
