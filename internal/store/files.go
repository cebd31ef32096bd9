package store

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"

	"github.com/brock/brock/internal/disk"
)

// syncFiles finishes what Badger's own syncs leave undone: new files get no
// directory sync, and only on Linux does its msync reach the disk. It also
// makes new files private.
func (s *Store) syncFiles() error {
	entries, err := disk.ReadDir(s.path)
	if err != nil {
		return err
	}
	present := make(map[string]bool, len(entries))
	for _, entry := range entries {
		present[entry.Name()] = true
	}
	for file := range present {
		path := filepath.Join(s.path, file)
		var err error
		if !s.known[file] {
			err = os.Chmod(path, disk.FileMode)
		}
		if err == nil && runtime.GOOS != "linux" && s.mayHaveChanged(file) {
			err = disk.SyncFile(path)
		}
		// Badger removes a memtable's log in the background once it is flushed.
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if maps.Equal(present, s.known) {
		return nil
	}
	s.known = present
	return disk.SyncDir(s.path)
}

// mayHaveChanged rules out the files that Badger had finished by the last sync.
func (s *Store) mayHaveChanged(file string) bool {
	if !s.known[file] || filepath.Ext(file) != ".vlog" {
		return true
	}
	for other := range s.known {
		if filepath.Ext(other) == ".vlog" && other > file {
			return false
		}
	}
	return true
}
