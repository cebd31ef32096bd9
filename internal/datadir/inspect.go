package datadir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/brock/brock/internal/disk"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/format"
)

// litter is what systems and tools put in empty folders.
var litter = []string{"lost+found", ".DS_Store", "Thumbs.db", "desktop.ini", ".gitkeep", ".keep", ".gitignore"}

// inspect looks at path without changing it. It returns the label of a store that this
// version can read, reports false if path is missing or empty, and refuses anything else.
func inspect(path string) (label format.Label, exists bool, err error) {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return format.Label{}, false, nil
	}
	if err == nil && !info.IsDir() {
		return format.Label{}, false, fault.New(fault.ErrInvalid, "%s is a file, not a directory", path)
	}
	entries, err := disk.ReadDir(path)
	if err != nil {
		return format.Label{}, false, err
	}
	entries = slices.DeleteFunc(entries, func(entry fs.DirEntry) bool { return countsAsEmpty(path, entry.Name()) })
	if len(entries) == 0 {
		return format.Label{}, false, nil
	}

	label, whole, err := readLabel(path)
	if err != nil {
		return format.Label{}, false, err
	}
	if whole {
		return label, true, label.Check(path)
	}
	// With no label, only a witness shows that this is a damaged store and not someone else's files.
	if _, err := readWitness(filepath.Join(path, witnessFile)); err == nil {
		return format.Label{}, false, errNoLabel(path)
	}
	return format.Label{}, false, fault.New(fault.ErrInvalid, "%s is not a brock store and is not empty: it holds %q", path, entries[0].Name())
}

// countsAsEmpty reports whether a file is litter, or what an interrupted creation leaves.
func countsAsEmpty(dir, name string) bool {
	if name != lockFile && name != witnessFile && name != formatDraft {
		return slices.Contains(litter, name) || isLeftoverKey(dir, name)
	}
	path := filepath.Join(dir, name)
	if id, err := readWitness(path); err == nil {
		return id.Checkpoint == 0
	}
	contents, _ := readSmall(path)
	if contents == nil {
		return false
	}
	if _, signed := readHolder(path); signed {
		return name == lockFile
	}
	unwritten := strings.Trim(string(contents), "\x00") == ""
	label, isLabel := format.ParseLabel(format.StoreTitle, string(contents))
	return unwritten || isLabel && label.Check(dir) == nil
}

// readSmall returns a small file, or nil for anything else, which may be someone else's.
func readSmall(path string) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() > format.MaxLabelSize {
		return nil, err
	}
	return disk.ReadFile(path)
}
