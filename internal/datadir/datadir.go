// Package datadir owns a store's directory: its layout, its lock, its free space, and
// two small files. The label says what the store is, and the witness how far it has come.
package datadir

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/brock/brock/internal/crypt"
	"github.com/brock/brock/internal/disk"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/format"
)

const (
	formatFile  = "FORMAT"
	formatDraft = "FORMAT.new"
	lockFile    = "LOCK"
	witnessFile = "CHECKPOINT"
	storeDir    = "badger"
)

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

// Dir is a store's directory, which is locked unless it was opened read-only.
type Dir struct {
	Layout
	Witness *Witness
	Space   *Space
	// Keys are the user's, and Cipher has the store's data key. Both are nil unless it is encrypted.
	Keys      *crypt.Keyring
	Cipher    *crypt.Cipher
	KeyChange KeyChange
	// FormerOwner is the user whose store root has opened for writing, or 0.
	FormerOwner int

	label labelState

	// These are for a writer.
	unlock     func() error
	signedLock *os.File // nil if it could not be opened
	self       anchor
	anchors    []anchor

	// stamp is for a reader.
	stamp string
}

// Open locks the store at path, and creates it if path is missing or empty. It upgrades nothing.
// Anything else, such as a store with a format or a feature that this version lacks, is refused untouched.
// So is a store that the keys do not fit. They may be nil.
func Open(path string, keys *crypt.Keyring) (*Dir, error) { return open(path, keys, true) }

// OpenExisting is Open that returns fault.ErrNotFound if path is missing or empty.
func OpenExisting(path string, keys *crypt.Keyring) (*Dir, error) { return open(path, keys, false) }

func open(path string, keys *crypt.Keyring, mayCreate bool) (*Dir, error) {
	path, err := absolute(path)
	if err != nil {
		return nil, err
	}
	// Taking the lock makes a file, so what is to be refused must be refused before that.
	label, exists, err := inspect(path)
	if exists && err == nil {
		_, err = findKey(path, label, keys)
	}
	if err != nil {
		return nil, err
	}
	if !exists && !mayCreate {
		return nil, cmp.Or(checkNoWriter(path), errNoStore(path)) // a writer may be creating it
	}
	formerOwner, _, foreign := ForeignOwner(path)
	if err := disk.MakeDirs(path); err != nil {
		return nil, err
	}
	unlock, err := lock(path)
	if err != nil {
		return nil, err
	}
	d := &Dir{Layout: Layout{path}, Space: &Space{dir: path, Probe: disk.Free}, Keys: keys, unlock: unlock}
	if exists && foreign {
		d.FormerOwner = formerOwner
	}
	if err := d.openLocked(mayCreate); err != nil {
		return nil, errors.Join(err, unlock())
	}
	return d, nil
}

func (d *Dir) openLocked(mayCreate bool) error {
	// Another process may have created the store, or changed its label, since the first look.
	label, exists, err := inspect(d.Path)
	if err != nil {
		return err
	}
	if !exists && !mayCreate {
		return errNoStore(d.Path)
	}
	if exists {
		// A process that was killed just after it replaced the label has left a rename that a power
		// cut could still undo. This process is about to rely on that label, so it finishes the job.
		err = disk.SyncDir(d.Path)
	} else {
		label, err = create(d.Path, d.Keys)
	}
	if err != nil {
		return err
	}
	d.label.current = label
	if err := d.unlockForWriting(); err != nil {
		return err
	}
	d.self, err = newAnchor(d.Path)
	if err != nil {
		return err
	}
	d.Witness, err = openWitness(filepath.Join(d.Path, witnessFile))
	if err != nil {
		return err
	}
	d.signedLock = signLock(filepath.Join(d.Path, lockFile))
	return nil
}

func errNoStore(path string) error {
	return fault.New(fault.ErrNotFound, "there is no store in %s: it is missing or empty", path)
}

// Verify checks that the next Open would find the directory's own files whole.
func (d *Dir) Verify() error {
	if err := cmp.Or(d.verifyLabel(), d.verifyKeyFiles()); err != nil {
		return err
	}
	_, err := readWitness(filepath.Join(d.Path, witnessFile))
	return err
}

func (d *Dir) verifyLabel() error {
	d.label.mu.Lock()
	defer d.label.mu.Unlock()
	stored, whole, err := readLabel(d.Path)
	if err == nil && (!whole || !stored.Equal(d.label.current)) {
		return errNoLabel(d.Path)
	}
	return err
}

// Close releases the lock.
func (d *Dir) Close() error {
	if d.unlock == nil {
		return nil // a reader holds nothing
	}
	unsignLock(d.signedLock)
	return errors.Join(d.Witness.file.Close(), d.unlock())
}

func absolute(path string) (string, error) {
	if path == "" {
		return "", fault.New(fault.ErrInvalid, "the directory name is empty")
	}
	return filepath.Abs(path)
}

// create writes the label last, so that a crash leaves a directory that still counts as empty.
func create(path string, keys *crypt.Keyring) (format.Label, error) {
	label := format.Label{Version: format.Current}
	if keys != nil {
		label = label.With(format.Encryption)
	}
	makePrivate(path)
	if err := disk.WriteFile(filepath.Join(path, witnessFile), newIdentity().encode()); err != nil {
		return label, err
	}
	if err := createKey(path, keys); err != nil {
		return label, err
	}
	return label, writeLabel(path, label, nil)
}
