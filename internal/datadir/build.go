package datadir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/brock/brock/internal/disk"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/record"
)

const buildDir = "unfinished"

// Build makes a store in path, which must be missing or empty, by calling fill.
// After an error path is as it was. After a crash it holds a folder that Open refuses.
//
// The work is done in a folder inside path, since path may be a mount point and cannot be renamed onto.
func Build(path string, fill func(*Dir) error) (err error) {
	if path, err = absolute(path); err != nil {
		return err
	}
	entries, err := os.ReadDir(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fault.New(fault.ErrInvalid, "%s is not a directory that can be read: %w", path, err)
	}
	if i := slices.IndexFunc(entries, func(e fs.DirEntry) bool { return !slices.Contains(litter, e.Name()) }); i >= 0 {
		return fault.New(fault.ErrInvalid, "%s is not empty: it holds %q", path, entries[i].Name())
	}
	var made []string
	missing := missingDirs(path)
	defer func() {
		if err == nil {
			return
		}
		for _, entry := range slices.Backward(made) {
			err = errors.Join(err, os.RemoveAll(entry))
		}
		for _, dir := range missing {
			_ = os.Remove(dir) // it stays if someone else has put something in it
		}
	}()
	if err := makeDirs(path); err != nil {
		return err
	}
	draft := filepath.Join(path, buildDir)
	if err := os.Mkdir(draft, disk.DirMode); err != nil { // also keeps out a second builder
		return err
	}
	made = append(made, draft)

	d, err := Open(draft)
	if err != nil {
		return err
	}
	if err := errors.Join(fill(d), d.Close()); err != nil {
		return err
	}
	_ = os.Chmod(path, disk.DirMode) // as in create
	for _, name := range []string{storeDir, witnessFile, formatFile} {
		if err := os.Rename(filepath.Join(draft, name), filepath.Join(path, name)); err != nil {
			return err
		}
		made = append(made, filepath.Join(path, name))
	}
	return errors.Join(os.RemoveAll(draft), disk.SyncDir(path))
}

// missingDirs returns path and its parents, deepest first, up to one that exists.
func missingDirs(path string) (dirs []string) {
	for ; filepath.Dir(path) != path; path = filepath.Dir(path) {
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		dirs = append(dirs, path)
	}
	return dirs
}

// Wreck is a store's directory, locked for reading whatever state it is in.
type Wreck struct {
	Layout
	Identity // zero if it cannot be read
	unlock   func() error
}

// OpenWreck refuses only a directory that is open, of another format, or has no trace of a store.
func OpenWreck(path string) (*Wreck, error) {
	path, err := absolute(path)
	if err != nil {
		return nil, err
	}
	w := &Wreck{Layout: Layout{path}, unlock: func() error { return nil }}
	w.Identity, _ = readWitness(filepath.Join(path, witnessFile))
	_, noStore := os.Stat(w.StorePath())
	if version, ok := readFormat(path); ok && version != record.Format {
		return nil, errFormat(path, version)
	} else if !ok && noStore != nil {
		return nil, fault.New(fault.ErrInvalid, "%s is not a brock store", path)
	}
	if _, err := os.Stat(filepath.Join(path, lockFile)); err == nil {
		if w.unlock, err = lock(path); err != nil {
			return nil, err
		}
	}
	return w, nil
}

// Holds reports whether path is, or would be, within the wreck.
func (w *Wreck) Holds(path string) bool {
	own, err := os.Stat(w.Path)
	if err == nil {
		path, err = absolute(path)
	}
	for ; err == nil && filepath.Dir(path) != path; path = filepath.Dir(path) {
		if resolved, err := filepath.EvalSymlinks(path); err == nil {
			path = resolved
		}
		if info, err := os.Stat(path); err == nil && os.SameFile(info, own) {
			return true
		}
	}
	return false
}

// Close releases the lock.
func (w *Wreck) Close() error { return w.unlock() }
