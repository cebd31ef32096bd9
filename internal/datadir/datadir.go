// Package datadir owns a store's directory: its layout, its lock, and the two
// small files that say what the store is and how far it has come.
package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"

	"github.com/brock/brock/internal/disk"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/record"
)

const (
	formatFile  = "FORMAT"
	formatDraft = "FORMAT.new"
	lockFile    = "LOCK"
	witnessFile = "CHECKPOINT"
	storeDir    = "badger"

	formatLine = "brock format %d\n"
)

// litter is what systems and tools put in empty folders.
var litter = []string{"lost+found", ".DS_Store", "Thumbs.db", "desktop.ini", ".gitkeep", ".keep", ".gitignore"}

// Dir is a locked store directory.
type Dir struct {
	Path    string // absolute
	Witness *Witness
	lock    *flock.Flock
}

// Open locks the store at path, and creates it if path is missing or empty.
// Anything else is refused untouched.
func Open(path string) (*Dir, error) {
	if path == "" {
		return nil, fault.New(fault.ErrInvalid, "the directory name is empty")
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if _, err := inspect(path); err != nil {
		return nil, err
	}
	if err := makeDirs(path); err != nil {
		return nil, err
	}
	d := &Dir{Path: path, lock: flock.New(filepath.Join(path, lockFile), flock.SetPermissions(disk.FileMode))}
	if ok, err := d.lock.TryLock(); err != nil {
		return nil, err
	} else if !ok {
		return nil, fault.New(fault.ErrLocked, "%s is already open, in this process or another", path)
	}

	// Another process may have created the store since the first look.
	exists, err := inspect(path)
	if err == nil && !exists {
		err = create(path)
	}
	if err == nil {
		d.Witness, err = openWitness(filepath.Join(path, witnessFile))
	}
	if err != nil {
		return nil, errors.Join(err, d.lock.Unlock())
	}
	return d, nil
}

// StorePath returns the directory that Badger owns.
func (d *Dir) StorePath() string { return filepath.Join(d.Path, storeDir) }

// JournalPath returns the path of segment 0 or 1.
func (d *Dir) JournalPath(segment int) string {
	return filepath.Join(d.Path, fmt.Sprintf("journal-%d", segment))
}

// Close releases the lock.
func (d *Dir) Close() error { return errors.Join(d.Witness.file.Close(), d.lock.Unlock()) }

// inspect reports whether path holds a store, and refuses one that is neither a store nor empty.
func inspect(path string) (exists bool, err error) {
	if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err == nil && !info.IsDir() {
		return false, fault.New(fault.ErrInvalid, "%s is a file, not a directory", path)
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return false, err
	}
	foreign := slices.IndexFunc(entries, func(e fs.DirEntry) bool { return !harmless(path, e) })
	if foreign < 0 {
		return false, nil
	}

	text, err := readSmall(filepath.Join(path, formatFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	_, witnessErr := readWitness(filepath.Join(path, witnessFile))
	var version int
	_, err = fmt.Sscanf(string(text), formatLine, &version)
	switch {
	case err == nil && version == record.Format:
		return true, nil
	case err == nil:
		return false, fault.New(fault.ErrInvalid, "%s has format %d, and this version of brock reads format %d", path, version, record.Format)
	case witnessErr == nil:
		return false, fault.New(fault.ErrCorrupt, "%s is missing or damaged", filepath.Join(path, formatFile))
	}
	return false, fault.New(fault.ErrInvalid, "%s is not a brock store and is not empty: it holds %q", path, entries[foreign].Name())
}

// harmless reports whether a directory with this entry still counts as empty:
// it is litter, or what an interrupted creation leaves.
func harmless(dir string, entry fs.DirEntry) bool {
	name := entry.Name()
	if name != lockFile && name != witnessFile && name != formatDraft {
		return slices.Contains(litter, name)
	}
	if id, err := readWitness(filepath.Join(dir, name)); err == nil {
		return id.Checkpoint == 0
	}
	text, _ := readSmall(filepath.Join(dir, name))
	unwritten := strings.Trim(string(text), "\x00") == ""
	return text != nil && (unwritten || string(text) == fmt.Sprintf(formatLine, record.Format))
}

// readSmall returns a small file, or nil for anything else, which may be someone else's.
func readSmall(path string) ([]byte, error) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > 512 {
		return nil, err
	}
	return os.ReadFile(path)
}

// makeDirs is os.MkdirAll that also makes each new entry durable.
func makeDirs(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) || filepath.Dir(path) == path {
		return err
	}
	if err := makeDirs(filepath.Dir(path)); err != nil {
		return err
	}
	if err := os.Mkdir(path, disk.DirMode); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return disk.SyncDir(filepath.Dir(path))
}

// create writes the format file last, so that a crash leaves a directory that still counts as empty.
func create(path string) error {
	// A mounted volume may belong to someone else. The files in it are private anyway.
	_ = os.Chmod(path, disk.DirMode)

	draft := filepath.Join(path, formatDraft)
	if err := writeFile(filepath.Join(path, witnessFile), newIdentity().encode()); err != nil {
		return err
	}
	if err := writeFile(draft, fmt.Appendf(nil, formatLine, record.Format)); err != nil {
		return err
	}
	if err := os.Rename(draft, filepath.Join(path, formatFile)); err != nil {
		return err
	}
	return disk.SyncDir(path)
}

func writeFile(path string, data []byte) error {
	if err := os.WriteFile(path, data, disk.FileMode); err != nil {
		return err
	}
	return disk.SyncFile(path)
}
