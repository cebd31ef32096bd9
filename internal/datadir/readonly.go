package datadir

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/brock/brock/internal/crypt"
	"github.com/brock/brock/internal/disk"
	"github.com/brock/brock/internal/fault"
)

// OpenReadOnly opens the store at path, unless a writer has it. It changes nothing and holds no lock,
// so a writer may come at any time. What has been read counts only if CheckUnchanged passes afterwards.
func OpenReadOnly(path string, keys *crypt.Keyring) (*Dir, error) {
	path, err := absolute(path)
	if err != nil {
		return nil, err
	}
	d := &Dir{Layout: Layout{path}, Space: &Space{dir: path, Probe: disk.Free}, Keys: keys}
	d.stamp = d.takeStamp()
	label, exists, err := inspect(path)
	if err != nil {
		return nil, err
	}
	// The stamp is older than this look, so a writer that this misses will differ from the stamp.
	if err := checkNoWriter(path); err != nil {
		return nil, err
	}
	if !exists {
		return nil, errNoStore(path)
	}
	d.label.current = label
	found, err := findKey(path, label, keys)
	if err != nil {
		return nil, err
	}
	d.Cipher = found.cipher
	identity, err := d.StoredIdentity()
	if err != nil {
		return nil, err
	}
	d.Witness = &Witness{Identity: identity}
	return d, nil
}

// StoredIdentity reads the witness as it is now.
func (d *Dir) StoredIdentity() (Identity, error) {
	return readWitness(filepath.Join(d.Path, witnessFile))
}

// CheckUnchanged returns fault.ErrLocked if a writer has been in the directory since OpenReadOnly.
func (d *Dir) CheckUnchanged() error {
	if d.takeStamp() == d.stamp {
		return nil
	}
	return fault.New(fault.ErrLocked, "%s has been changed since it was opened read-only; open it again to see it as it is now", d.Path)
}

// takeStamp describes what every writer changes before it changes anything that a reader relies on:
// it signs the lock, gives Badger new files, and advances the witness. What cannot be read counts as absent.
func (d *Dir) takeStamp() string {
	var stamp strings.Builder
	signer, _ := readHolder(filepath.Join(d.Path, lockFile))
	identity, _ := d.StoredIdentity()
	fmt.Fprintln(&stamp, signer.PID, signer.Since.UnixNano(), identity)
	entries, _ := disk.ReadDir(d.StorePath())
	for _, entry := range entries {
		fmt.Fprintln(&stamp, entry.Name())
	}
	return stamp.String()
}
