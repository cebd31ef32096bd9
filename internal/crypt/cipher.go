// Package crypt encrypts what a store and its backups hold.
//
// Each store and each backup has a random data key. The user's key only wraps that, so a rotation rewrites one small record.
// The data key encrypts nothing itself. It and a random salt give a working key, which is retired long
// before AES-GCM's limit for random nonces. Nothing is derived from a position, so neither the reuse of
// journal space nor a copy of the directory can repeat a nonce.
package crypt

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/brock/brock/internal/format"
)

// A sealed value is an envelope, the salt, and then AES-256-GCM's nonce, ciphertext and tag.
const (
	// KeySize is that of every key.
	KeySize    = 32
	saltSize   = 16
	headerSize = format.EnvelopeSize + saltSize
	gcmSize    = 12 + 16
	// Overhead is how much longer sealing makes a value.
	Overhead = headerSize + gcmSize

	// A working key seals up to workingBudget bytes. Each value counts as valueCost more, so it seals about four million at most.
	workingBudget = 16 << 30
	valueCost     = 4 << 10
)

// ErrForged completes a sentence such as "the chunk ...". The value has passed a checksum, so it was not changed by chance.
var ErrForged = errors.New("fails its authentication")

// A Place is where a value belongs. A value that is moved to another cannot be opened.
type Place struct {
	// Kind tells apart the things that one data key seals. Its users must agree on distinct ones.
	Kind         byte
	Major, Minor uint64
}

func (p Place) bytes() []byte {
	b := append(make([]byte, 0, 1+8+8), p.Kind)
	b = binary.BigEndian.AppendUint64(b, p.Major)
	return binary.BigEndian.AppendUint64(b, p.Minor)
}

// A Cipher seals and opens values under one data key. It is safe for concurrent use.
// A nil Cipher stands for a store that is not encrypted, and leaves values as they are.
type Cipher struct {
	dataKey [KeySize]byte
	budget  int64

	sealing    atomic.Pointer[workingKey]
	lastOpened atomic.Pointer[workingKey] // neighbouring values mostly share one
}

type workingKey struct {
	salt [saltSize]byte
	aead cipher.AEAD
	used atomic.Int64
}

// NewCipher returns one with a new data key.
func NewCipher() *Cipher {
	c := &Cipher{budget: workingBudget}
	_, _ = rand.Read(c.dataKey[:]) // documented never to fail
	return c
}

// SameKeyAs reports whether two ciphers can open each other's values.
func (c *Cipher) SameKeyAs(other *Cipher) bool { return c.dataKey == other.dataKey }

// derive returns AES-256-GCM under a key that serves one purpose. Its steps fail only for sizes other than these fixed ones.
func derive(secret, salt []byte, purpose string) cipher.AEAD {
	key, _ := hkdf.Key(sha256.New, secret, salt, purpose, KeySize)
	block, _ := aes.NewCipher(key)
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}

func (c *Cipher) workingKeyOf(salt [saltSize]byte) *workingKey {
	return &workingKey{salt: salt, aead: derive(c.dataKey[:], salt[:], "brock values")}
}

// keyToSeal charges a value to the working key, and starts another if that is used up.
func (c *Cipher) keyToSeal(size int) *workingKey {
	cost := int64(size + valueCost)
	if key := c.sealing.Load(); key != nil && key.used.Add(cost) <= c.budget {
		return key
	}
	var salt [saltSize]byte
	_, _ = rand.Read(salt[:]) // documented never to fail
	key := c.workingKeyOf(salt)
	key.used.Store(cost)
	c.sealing.Store(key)
	return key
}

func (c *Cipher) keyToOpen(salt [saltSize]byte) *workingKey {
	if key := c.lastOpened.Load(); key != nil && key.salt == salt {
		return key
	}
	key := c.workingKeyOf(salt)
	c.lastOpened.Store(key)
	return key
}

// Seal appends a value to buf, sealed for a place. The two must not overlap.
func (c *Cipher) Seal(buf, value []byte, at Place) []byte {
	if c == nil {
		return append(buf, value...)
	}
	key := c.keyToSeal(len(value))
	buf = format.AppendSealedEnvelope(slices.Grow(buf, len(value)+Overhead))
	return key.aead.Seal(append(buf, key.salt[:]...), nil, value, at.bytes())
}

// Append is Seal for the value that encode appends. It needs no second buffer.
func (c *Cipher) Append(buf []byte, at Place, encode func([]byte) []byte) []byte {
	if c == nil {
		return encode(buf)
	}
	buf = format.AppendSealedEnvelope(buf)
	saltAt := len(buf)
	valueAt := saltAt + saltSize
	buf = slices.Grow(encode(append(buf, make([]byte, saltSize)...)), gcmSize)
	key := c.keyToSeal(len(buf) - valueAt)
	copy(buf[saltAt:], key.salt[:])
	return key.aead.Seal(buf[:valueAt], nil, buf[valueAt:], at.bytes())
}

// Open returns the value that was sealed for a place. It changes nothing in stored, which only a nil Cipher's result aliases.
func (c *Cipher) Open(stored []byte, at Place) ([]byte, error) {
	if c == nil {
		return stored, nil
	}
	// A value that is not sealed is refused too, or anyone who can write to the disk could put one in.
	if len(stored) < Overhead || !format.IsSealed(stored) {
		return nil, ErrForged
	}
	key := c.keyToOpen([saltSize]byte(stored[format.EnvelopeSize:headerSize]))
	value, err := key.aead.Open(nil, nil, stored[headerSize:], at.bytes())
	if err != nil {
		return nil, ErrForged
	}
	return value, nil
}

// OpenCopy is Open whose result never aliases stored.
func (c *Cipher) OpenCopy(stored []byte, at Place) ([]byte, error) {
	if c == nil {
		return bytes.Clone(stored), nil
	}
	return c.Open(stored, at)
}
