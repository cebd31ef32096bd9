package datadir

// A file that is open can be written and synced after it has been deleted, and
// no error says that nobody will ever read it. So a writer has to look.

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/brock/brock/internal/disk"
)

// badgerManifest stands for all of Badger's files, since it is the one that is always there.
const badgerManifest = "MANIFEST"

// An anchor is a file or a directory that must stay where it is while the store is open.
type anchor struct {
	path string
	// was is nil for a file that is replaced in the ordinary course, and only has to exist.
	was fs.FileInfo
	// writable says that this is a directory which the system called writable. Under some access lists it does not.
	writable bool
}

func newAnchor(path string) (anchor, error) {
	info, err := os.Stat(path)
	if err != nil {
		return anchor{}, err
	}
	os.SameFile(info, info) // Windows learns which file this is only at the first comparison
	return anchor{path: path, was: info, writable: info.IsDir() && disk.CheckWritable(path) == nil}, nil
}

func (a anchor) checkPresent() error {
	now, err := os.Stat(a.path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s has been deleted or renamed: %w", a.path, fs.ErrNotExist)
	case err != nil:
		return fmt.Errorf("%s can no longer be reached: %w", a.path, err)
	case a.was != nil && !os.SameFile(a.was, now):
		return fmt.Errorf("%s has been deleted or renamed, and replaced by another of that name", a.path)
	}
	return nil
}

func (a anchor) check() error {
	if err := a.checkPresent(); err != nil || !a.writable {
		return err
	}
	if err := disk.CheckWritable(a.path); err != nil {
		return fmt.Errorf("%s has been made read-only: %w", a.path, err)
	}
	return nil
}

// Anchor notes which files make up the store, for CheckPlace. Call it once, when they all exist.
func (d *Dir) Anchor() error {
	fixed := []string{d.StorePath(), d.JournalPath(0), d.JournalPath(1), filepath.Join(d.Path, witnessFile), filepath.Join(d.Path, lockFile)}
	for _, path := range fixed {
		a, err := newAnchor(path)
		if err != nil {
			return err
		}
		d.anchors = append(d.anchors, a)
	}
	d.anchors = append(d.anchors, anchor{path: filepath.Join(d.Path, formatFile)}, anchor{path: filepath.Join(d.StorePath(), badgerManifest)})
	if d.Cipher != nil {
		for _, name := range keyFiles {
			d.anchors = append(d.anchors, anchor{path: filepath.Join(d.Path, name)})
		}
	}
	return nil
}

// CheckPlace says what has happened, if the directory or one of its files has been
// deleted, renamed, replaced or made read-only. It is safe for concurrent use.
func (d *Dir) CheckPlace() error {
	if err := d.self.check(); err != nil {
		return err
	}
	for _, a := range d.anchors {
		if err := a.check(); err != nil {
			return err
		}
	}
	return nil
}

// HasMoved reports whether Path no longer leads to this directory. It is safe for concurrent use.
func (d *Dir) HasMoved() bool { return d.self.checkPresent() != nil }

// HasAnotherWriter reports whether another writer may have had the store since Open, because the lock's file was deleted and made again.
func (d *Dir) HasAnotherWriter() bool {
	path := filepath.Join(d.Path, lockFile)
	isReplaced := func(a anchor) bool { return a.path == path && isPresent(path) && a.checkPresent() != nil }
	return !d.HasMoved() && slices.ContainsFunc(d.anchors, isReplaced)
}

// PutBack gives their names again to the key files, the witness and the segments of the journal, if those are all
// that has been deleted. They are still open, and the journal has confirmed commits that nothing else has.
func (d *Dir) PutBack(segments [2]disk.File) error {
	open := map[string]disk.File{
		d.JournalPath(0):                   segments[0],
		d.JournalPath(1):                   segments[1],
		filepath.Join(d.Path, witnessFile): d.Witness.file,
	}
	if d.self.check() != nil {
		return nil
	}
	if err := d.putKeyBack(); err != nil {
		return err
	}
	for _, a := range d.anchors {
		if open[a.path] == nil && a.check() != nil {
			return nil
		}
	}
	for path, file := range open {
		if isPresent(path) {
			continue
		}
		if err := copyOpenFile(file, path); err != nil {
			return err
		}
	}
	return disk.SyncDir(d.Path)
}

func copyOpenFile(from disk.File, path string) error {
	size, err := from.Size()
	if err != nil {
		return err
	}
	to, err := disk.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, io.NewSectionReader(from, 0, size))
	return errors.Join(err, to.Sync(), to.Close())
}
