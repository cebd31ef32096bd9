package datadir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/brock/brock/internal/crypt"
	"github.com/brock/brock/internal/disk"
	"github.com/brock/brock/internal/fault"
)

const buildDir = "unfinished"

// Build makes a store in path, which must be missing or empty, by calling fill.
// After an error path is as it was. After a crash it holds a folder that Open refuses.
//
// The work is done in a folder inside path, since path may be a mount point and cannot be renamed onto.
func Build(path string, keys *crypt.Keyring, fill func(*Dir) error) error {
	path, err := absolute(path)
	if err != nil {
		return err
	}
	if err := checkEmpty(path); err != nil {
		return err
	}
	b := builder{path: path, keys: keys, newDirs: missingDirs(path)}
	if err := b.build(fill); err != nil {
		return errors.Join(err, b.undo())
	}
	return nil
}

// builtFiles names all that a build may move into place before the label.
func builtFiles() []string { return append([]string{storeDir, witnessFile, originFile}, keyFiles...) }

// HoldsStore reports whether path has a store. If it has only what a build that was killed has left, it removes that.
func HoldsStore(path string) (bool, error) {
	path, err := absolute(path)
	if err != nil {
		return false, err
	}
	draft := filepath.Join(path, buildDir)
	if isPresent(draft) && !isPresent(filepath.Join(path, formatFile)) {
		if err := checkNoWriter(draft); err != nil {
			return false, err
		}
		// The draft goes last, since it is what shows that the rest is no store.
		for _, name := range append(builtFiles(), buildDir) {
			if err := os.RemoveAll(filepath.Join(path, name)); err != nil {
				return false, err
			}
		}
	}
	_, exists, err := inspect(path)
	return exists, err
}

func checkEmpty(path string) error {
	entries, err := os.ReadDir(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fault.New(fault.ErrInvalid, "%s is not a directory that can be read: %w", path, err)
	}
	for _, entry := range entries {
		if !slices.Contains(litter, entry.Name()) {
			return fault.New(fault.ErrInvalid, "%s is not empty: it holds %q", path, entry.Name())
		}
	}
	return nil
}

// A builder remembers what it has made, so that it can take that away again and nothing else.
type builder struct {
	path    string
	keys    *crypt.Keyring
	newDirs []string // path and those of its parents that did not exist, deepest first
	made    []string // inside path
}

func (b *builder) build(fill func(*Dir) error) error {
	if err := disk.MakeDirs(b.path); err != nil {
		return err
	}
	draft := filepath.Join(b.path, buildDir)
	if err := os.Mkdir(draft, disk.DirMode); err != nil { // this also keeps out a second builder
		return err
	}
	b.made = append(b.made, draft)

	d, err := Open(draft, b.keys)
	if err != nil {
		return err
	}
	if err := errors.Join(fill(d), d.Close()); err != nil {
		return err
	}
	makePrivate(b.path)
	names := slices.DeleteFunc(builtFiles(), func(name string) bool { return !isPresent(filepath.Join(draft, name)) })
	// The label moves last, because it is what makes Open take the directory for a store.
	for _, name := range append(names, formatFile) {
		if err := os.Rename(filepath.Join(draft, name), filepath.Join(b.path, name)); err != nil {
			return err
		}
		b.made = append(b.made, filepath.Join(b.path, name))
	}
	return errors.Join(os.RemoveAll(draft), disk.SyncDir(b.path))
}

func (b *builder) undo() (err error) {
	for _, path := range slices.Backward(b.made) {
		err = errors.Join(err, os.RemoveAll(path))
	}
	for _, dir := range b.newDirs {
		_ = os.Remove(dir) // it stays if someone else has put something in it
	}
	return err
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
