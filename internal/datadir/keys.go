package datadir

// An encrypted store keeps the record of its data key in two files, since nothing can be read without it.
// Each is replaced by a rename, and either opens the store. So a rotation is safe to stop at any point.

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/brock/brock/internal/crypt"
	"github.com/brock/brock/internal/disk"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/format"
)

const keyDraft = "KEY.new"

var keyFiles = []string{"KEY-0", "KEY-1"}

// A KeyChange is what opening a store for writing has done to its key files.
type KeyChange int

// A rotation that also mends a file counts as a rotation.
const (
	KeysUnchanged KeyChange = iota
	KeyMended
	KeyRotated
)

// foundKey is what a store's key files hold.
type foundKey struct {
	cipher *crypt.Cipher // nil if the store is not encrypted
	due    KeyChange
}

// findKey changes nothing. It refuses keys that do not fit the store, and a store without the keys that it needs.
func findKey(dir string, label format.Label, keys *crypt.Keyring) (foundKey, error) {
	switch {
	case label.Has(format.Encryption):
		return unwrapKey(dir, keys)
	case keys != nil:
		return foundKey{}, fault.New(fault.ErrKey, "a key was given, but %s is not encrypted; to encrypt it, restore a backup of it with the key", dir)
	}
	return foundKey{}, nil
}

func unwrapKey(dir string, keys *crypt.Keyring) (found foundKey, _ error) {
	hasRecord := false
	for _, name := range keyFiles {
		record, err := readSmall(filepath.Join(dir, name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return foundKey{}, err
		}
		if !crypt.IsRecord(record) {
			found.due = max(found.due, KeyMended)
			continue
		}
		hasRecord = true
		cipher, isCurrent := keys.Unwrap(record)
		if !isCurrent {
			found.due = KeyRotated
		}
		if cipher == nil {
			continue
		}
		// Mending would overwrite one of them, which may be the right one.
		if found.cipher != nil && !found.cipher.SameKeyAs(cipher) {
			return foundKey{}, fault.New(fault.ErrCorrupt, "%s and %s in %s belong to different stores", keyFiles[0], keyFiles[1], dir)
		}
		found.cipher = cipher
	}
	switch {
	case !hasRecord:
		return foundKey{}, fault.New(fault.ErrCorrupt, "both %s and %s in %s are missing or damaged, and nothing can be read without one", keyFiles[0], keyFiles[1], dir)
	case found.cipher == nil:
		return foundKey{}, keys.Refusal(dir)
	}
	return found, nil
}

func hasKeyFile(dir string) bool {
	return slices.ContainsFunc(keyFiles, func(name string) bool { return isPresent(filepath.Join(dir, name)) })
}

// writeKeyFiles makes each durable before it touches the next.
func writeKeyFiles(dir string, record []byte, names []string) error {
	draft := filepath.Join(dir, keyDraft)
	for _, name := range names {
		if err := disk.WriteFile(draft, record); err != nil {
			return err
		}
		if err := os.Rename(draft, filepath.Join(dir, name)); err != nil {
			return err
		}
		if err := disk.SyncDir(dir); err != nil {
			return err
		}
	}
	return nil
}

// createKey gives a new store its data key. Without keys it removes what an interrupted creation with some has left.
func createKey(dir string, keys *crypt.Keyring) error {
	if keys != nil {
		return writeKeyFiles(dir, keys.Wrap(crypt.NewCipher()), keyFiles)
	}
	for _, name := range append([]string{keyDraft}, keyFiles...) {
		if err := os.Remove(filepath.Join(dir, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// unlockForWriting finds the data key, and leaves both of its files whole and under the current key.
func (d *Dir) unlockForWriting() error {
	found, err := findKey(d.Path, d.Label(), d.Keys)
	if err != nil || found.cipher == nil {
		return err
	}
	d.Cipher, d.KeyChange = found.cipher, found.due
	if found.due == KeysUnchanged {
		return nil
	}
	if err := d.Space.Need(format.MaxLabelSize); err != nil {
		return err
	}
	return writeKeyFiles(d.Path, d.Keys.Wrap(d.Cipher), keyFiles)
}

// putKeyBack writes again the key files that have been deleted from under an open store.
func (d *Dir) putKeyBack() error {
	if d.Cipher == nil {
		return nil
	}
	missing := slices.DeleteFunc(slices.Clone(keyFiles), func(name string) bool { return isPresent(filepath.Join(d.Path, name)) })
	return writeKeyFiles(d.Path, d.Keys.Wrap(d.Cipher), missing)
}

func (d *Dir) verifyKeyFiles() error {
	if d.Cipher == nil {
		return nil
	}
	for _, name := range keyFiles {
		path := filepath.Join(d.Path, name)
		record, err := readSmall(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if !crypt.IsRecord(record) {
			return fault.New(fault.ErrCorrupt, "%s is missing or damaged; opening the store for writing mends it", path)
		}
	}
	found, err := unwrapKey(d.Path, d.Keys)
	if err == nil && !found.cipher.SameKeyAs(d.Cipher) {
		return fault.New(fault.ErrCorrupt, "the key files in %s belong to another store", d.Path)
	}
	return err
}

// isLeftoverKey reports whether a file could be one that an interrupted creation has left.
func isLeftoverKey(dir, name string) bool {
	if name != keyDraft && !slices.Contains(keyFiles, name) {
		return false
	}
	contents, _ := readSmall(filepath.Join(dir, name))
	return crypt.IsRecord(contents) || contents != nil && len(bytes.Trim(contents, "\x00")) == 0
}
