package brock

import (
	"github.com/brock/brock/internal/crypt"
	"github.com/brock/brock/internal/fault"
)

// Keys encrypt a store and its backups. See [Options.Keys]. They are never printed.
type Keys struct {
	// ring is a function, because no printer can look into one.
	ring func() *crypt.Keyring
}

// NewKeys returns keys of 32 random bytes each. It keeps none of the slices, so they may be wiped.
//
// New stores and backups get the current key. The older ones only open what has them: Open
// then changes the store to the current key, after which that store no longer needs them.
func NewKeys(current []byte, older ...[]byte) (*Keys, error) {
	ring, err := crypt.NewKeyring(current, older...)
	if err != nil {
		return nil, err
	}
	return &Keys{func() *crypt.Keyring { return ring }}, nil
}

// String gives nothing of the keys.
func (Keys) String() string { return "brock.Keys" }

// internal refuses the zero Keys, which would otherwise leave a store in the clear.
func (k *Keys) internal() (*crypt.Keyring, error) {
	switch {
	case k == nil:
		return nil, nil
	case k.ring == nil:
		return nil, fault.New(fault.ErrInvalid, "Options.Keys did not come from NewKeys")
	}
	return k.ring(), nil
}
