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

// Layout says where a store's files are.
type Layout struct {
	Path string // absolute
}

// StorePath returns the directory that Badger owns.
func (l Layout) StorePath() string { return filepath.Join(l.Path, storeDir) }

// JournalPath returns the path of segment 0 or 1.
func (l Layout) JournalPath(segment int) string {
	return filepath.Join(l.Path, fmt.Sprintf("journal-%d", segment))
}

// Dir is a locked store directory.
type Dir struct {
	Layout
	Witness *Witness
	Space   *Space
	unlock  func() error
}

// Open locks the store at path, and creates it if path is missing or empty.
// Anything else is refused untouched.
func Open(path string) (*Dir, error) {
	path, err := absolute(path)
	if err != nil {
		return nil, err
	}
	if _, err := inspect(path); err != nil {
		return nil, err
	}
	if err := makeDirs(path); err != nil {
		return nil, err
	}
	d := &Dir{Layout: Layout{path}, Space: &Space{dir: path, Probe: disk.Free}}
	if d.unlock, err = lock(path); err != nil {
		return nil, err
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
		return nil, errors.Join(err, d.unlock())
	}
	return d, nil
}

// Verify checks that the next Open would find the directory's own files whole.
func (d *Dir) Verify() error {
	if version, _ := readFormat(d.Path); version != record.Format {
		return errNoFormat(d.Path)
	}
	_, err := readWitness(filepath.Join(d.Path, witnessFile))
	return err
}

// Close releases the lock.
func (d *Dir) Close() error { return errors.Join(d.Witness.file.Close(), d.unlock()) }

func absolute(path string) (string, error) {
	if path == "" {
		return "", fault.New(fault.ErrInvalid, "the directory name is empty")
	}
	return filepath.Abs(path)
}

func lock(path string) (unlock func() error, err error) {
	l := flock.New(filepath.Join(path, lockFile), flock.SetPermissions(disk.FileMode))
	ok, err := l.TryLock()
	if err == nil && !ok {
		err = fault.New(fault.ErrLocked, "%s is already open, in this process or another", path)
	}
	return l.Unlock, err
}

// readFormat returns the version that the format file names.
func readFormat(dir string) (version int, ok bool) {
	text, _ := readSmall(filepath.Join(dir, formatFile))
	_, err := fmt.Sscanf(string(text), formatLine, &version)
	return version, err == nil
}

func errFormat(path string, version int) error {
	return fault.New(fault.ErrInvalid, "%s has format %d, and this version of brock reads format %d", path, version, record.Format)
}

func errNoFormat(path string) error {
	return fault.New(fault.ErrCorrupt, "%s is missing or damaged", filepath.Join(path, formatFile))
}

// inspect reports whether path holds a store, and refuses one that is neither a store nor empty.
func inspect(path string) (exists bool, err error) {
	if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err == nil && !info.IsDir() {
		return false, fault.New(fault.ErrInvalid, "%s is a file, not a directory", path)
	}
	entries, err := disk.ReadDir(path)
	if err != nil {
		return false, err
	}
	foreign := slices.IndexFunc(entries, func(e fs.DirEntry) bool { return !harmless(path, e) })
	if foreign < 0 {
		return false, nil
	}

	if _, err := readSmall(filepath.Join(path, formatFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	_, witnessErr := readWitness(filepath.Join(path, witnessFile))
	switch version, ok := readFormat(path); {
	case ok && version == record.Format:
		return true, nil
	case ok:
		return false, errFormat(path, version)
	case witnessErr == nil:
		return false, errNoFormat(path)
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
	return disk.ReadFile(path)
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
	if err := disk.WriteFile(filepath.Join(path, witnessFile), newIdentity().encode()); err != nil {
		return err
	}
	if err := disk.WriteFile(draft, fmt.Appendf(nil, formatLine, record.Format)); err != nil {
		return err
	}
	if err := os.Rename(draft, filepath.Join(path, formatFile)); err != nil {
		return err
	}
	return disk.SyncDir(path)
}
