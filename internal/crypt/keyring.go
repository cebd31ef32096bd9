package crypt

import (
	"bytes"
	"crypto/cipher"
	"encoding/binary"

	"github.com/brock/brock/internal/codec"
	"github.com/brock/brock/internal/fault"
)

// A key record is recordTitle, the data key under AES-256-GCM, and a checksum. That tells damage from a wrong key.
const (
	recordTitle = "brock key 1\n"
	recordSumAt = len(recordTitle) + KeySize + gcmSize
	recordSize  = recordSumAt + 4
)

// A Keyring is the user's keys. A nil one has none.
type Keyring struct {
	wrappers []cipher.AEAD // the current one comes first
}

// NewKeyring keeps none of the bytes that it is given.
func NewKeyring(current []byte, older ...[]byte) (*Keyring, error) {
	ring := new(Keyring)
	for i, key := range append([][]byte{current}, older...) {
		if len(key) != KeySize {
			return nil, fault.New(fault.ErrInvalid, "key %d has %d bytes, and must have %d", i+1, len(key), KeySize)
		}
		if bytes.Count(key, []byte{0}) == KeySize {
			return nil, fault.New(fault.ErrInvalid, "key %d is all zeros; fill it from crypto/rand", i+1)
		}
		ring.wrappers = append(ring.wrappers, derive(key, nil, "brock data key"))
	}
	return ring, nil
}

// NewCipher returns one with a new data key, or nil if there are no keys.
func (r *Keyring) NewCipher() *Cipher {
	if r == nil {
		return nil
	}
	return NewCipher()
}

// Wrap returns the record of a cipher's data key, under the current key.
func (r *Keyring) Wrap(c *Cipher) []byte {
	record := r.wrappers[0].Seal([]byte(recordTitle), nil, c.dataKey[:], nil)
	return binary.LittleEndian.AppendUint32(record, codec.Checksum(0, record))
}

// IsRecord reports whether some bytes are a whole key record.
func IsRecord(record []byte) bool {
	return len(record) == recordSize && bytes.HasPrefix(record, []byte(recordTitle)) &&
		binary.LittleEndian.Uint32(record[recordSumAt:]) == codec.Checksum(0, record[:recordSumAt])
}

// Unwrap returns the cipher of a record, and whether it was the current key that opened it. The cipher is nil if no key does.
func (r *Keyring) Unwrap(record []byte) (c *Cipher, isCurrent bool) {
	if r == nil || !IsRecord(record) {
		return nil, false
	}
	for i, wrapper := range r.wrappers {
		if dataKey, err := wrapper.Open(nil, nil, record[len(recordTitle):recordSumAt], nil); err == nil {
			return &Cipher{dataKey: [KeySize]byte(dataKey), budget: workingBudget}, i == 0
		}
	}
	return nil, false
}

// Refusal returns the error for something encrypted that the keys do not open.
func (r *Keyring) Refusal(what string) error {
	if r == nil {
		return fault.New(fault.ErrKey, "%s is encrypted, and no key was given", what)
	}
	return fault.New(fault.ErrKey, "%s is encrypted with another key than those that were given", what)
}
