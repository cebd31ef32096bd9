package datadir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/brock/brock/internal/disk"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/format"
)

// labelState is the label in the FORMAT file of an open directory.
type labelState struct {
	mu      sync.Mutex // guards current, and is held while the file is replaced
	current format.Label
}

// Label returns the store's format and the features that it has used. It is safe for concurrent use.
func (d *Dir) Label() format.Label {
	d.label.mu.Lock()
	defer d.label.mu.Unlock()
	return d.label.current
}

// Upgrade durably labels the store as one of the current format.
// beforeSwitch is called at the last moment at which the old label stands, and may fail the upgrade.
func (d *Dir) Upgrade(beforeSwitch func() error) error { return d.relabel(nil, beforeSwitch) }

// UseFeatures durably adds features to the label, unless it lists them already. It must return before
// anything that needs them is written, so that a version which lacks one never meets its data.
// It is safe for concurrent use.
func (d *Dir) UseFeatures(features ...format.Feature) error {
	if !d.Lacks(features) {
		return nil
	}
	return d.relabel(features, nil)
}

// Lacks reports whether UseFeatures would have to change the label.
func (d *Dir) Lacks(features []format.Feature) bool {
	isNew := func(feature format.Feature) bool { return !d.Label().Has(feature) }
	return slices.ContainsFunc(features, isNew)
}

func (d *Dir) relabel(features []format.Feature, beforeSwitch func() error) error {
	d.label.mu.Lock()
	defer d.label.mu.Unlock()
	next := d.label.current.With(features...)
	if next.Equal(d.label.current) {
		return nil
	}
	if err := next.Check(d.Path); err != nil {
		return err // this version could not open the store again
	}
	if err := d.Space.Need(format.MaxLabelSize); err != nil {
		return err
	}
	if err := writeLabel(d.Path, next, beforeSwitch); err != nil {
		return err
	}
	d.label.current = next
	return nil
}

// writeLabel replaces the FORMAT file in one step. The draft is durable before the rename,
// so a crash leaves the old label or the new one, and never a part of either.
func writeLabel(dir string, label format.Label, beforeSwitch func() error) error {
	draft := filepath.Join(dir, formatDraft)
	if err := disk.WriteFile(draft, []byte(label.Text(format.StoreTitle))); err != nil {
		return err
	}
	if beforeSwitch != nil {
		if err := beforeSwitch(); err != nil {
			return err
		}
	}
	if err := os.Rename(draft, filepath.Join(dir, formatFile)); err != nil {
		return err
	}
	return disk.SyncDir(dir)
}

// readLabel reports false if the FORMAT file is missing or damaged. An error means that the system could not read it.
func readLabel(dir string) (label format.Label, whole bool, err error) {
	text, err := readSmall(filepath.Join(dir, formatFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return format.Label{}, false, err
	}
	label, whole = format.ParseLabel(format.StoreTitle, string(text))
	return label, whole, nil
}

func errNoLabel(dir string) error {
	return fault.New(fault.ErrCorrupt, "%s is missing or damaged", filepath.Join(dir, formatFile))
}
