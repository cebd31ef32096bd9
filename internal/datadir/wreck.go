package datadir

import (
	"os"
	"path/filepath"

	"github.com/brock/brock/internal/crypt"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/format"
)

// Wreck is a store's directory, locked for reading whatever state it is in.
type Wreck struct {
	Layout
	Identity               // zero if it cannot be read
	Label    format.Label  // zero if it cannot be read
	Cipher   *crypt.Cipher // nil unless it is encrypted

	unlock func() error
}

// OpenWreck changes nothing. It refuses only a directory that is open, that has
// no trace of a store, whose format or features this version does not know, or that is encrypted and cannot be opened with the keys.
func OpenWreck(path string, keys *crypt.Keyring) (*Wreck, error) {
	path, err := absolute(path)
	if err != nil {
		return nil, err
	}
	w := &Wreck{Layout: Layout{path}, unlock: func() error { return nil }}
	w.Identity, _ = readWitness(filepath.Join(path, witnessFile))
	label, whole, _ := readLabel(path)
	if whole {
		if err := label.Check(path); err != nil {
			return nil, err
		}
		w.Label = label
	}
	if !whole && !isPresent(w.StorePath()) {
		return nil, fault.New(fault.ErrInvalid, "%s is not a brock store", path)
	}
	if w.Label.Has(format.Encryption) || !whole && hasKeyFile(path) {
		found, err := unwrapKey(path, keys)
		if err != nil {
			return nil, err
		}
		w.Cipher = found.cipher
	}
	// Locking would make the lock file. If there is none, nobody has the store open.
	if isPresent(filepath.Join(path, lockFile)) {
		w.unlock, err = lock(path)
		if err != nil {
			return nil, err
		}
	}
	return w, nil
}

func isPresent(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// Holds reports whether path is, or would be, within the wreck.
func (w *Wreck) Holds(path string) bool {
	own, err := os.Stat(w.Path)
	if err != nil {
		return false
	}
	path, err = absolute(path)
	if err != nil {
		return false
	}
	for ; filepath.Dir(path) != path; path = filepath.Dir(path) {
		if resolved, err := filepath.EvalSymlinks(path); err == nil {
			path = resolved
		}
		info, err := os.Stat(path)
		if err == nil && os.SameFile(info, own) {
			return true
		}
	}
	return false
}

// Close releases the lock.
func (w *Wreck) Close() error { return w.unlock() }
