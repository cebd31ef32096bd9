package store

import (
	"bytes"
	"encoding/binary"
	"errors"

	"github.com/dgraph-io/badger/v4"

	"github.com/brock/brock/internal/codec"
	"github.com/brock/brock/internal/crypt"
)

// A key is a kind and two numbers. Users' keys are never Badger's.
type key struct {
	kind         byte
	major, minor uint64
}

// The kinds of key, with what their two numbers are. dropDeleted needs chunks to come first and scratch last.
const (
	kindChunk    = 'c' // stream, last sequence
	kindChanges  = 'd' // checkpoint, page
	kindRoot     = 'r' // 0, 0
	kindSnapshot = 's' // checkpoint, page
	kindVoid     = 'v' // the ID of a frame that was never committed, 0
	kindScratch  = 'x' // see reclaim.go
)

// How many bytes of a key a scan keeps fixed.
const (
	everyKey  = 0
	sameKind  = 1
	sameMajor = 1 + 8
)

const (
	keySize = 17
	sumSize = 4
	// A value ends with its key and a checksum, since damage can hand one key another's value.
	trailerSize = keySize + sumSize
	// copies is how often the root and the state are stored, since damage to them would take every topic.
	copies = 2
)

// These complete a sentence, such as "the chunk is missing".
var (
	errMissing  = errors.New("is missing")
	errChecksum = errors.New("fails its checksum")
)

func (k key) bytes() []byte {
	b := append(make([]byte, 0, keySize), k.kind)
	b = binary.BigEndian.AppendUint64(b, k.major)
	return binary.BigEndian.AppendUint64(b, k.minor)
}

func (k key) known() bool {
	switch k.kind {
	case kindChunk, kindChanges, kindRoot, kindSnapshot, kindVoid, kindScratch:
		return true
	}
	return false
}

// ofCopy returns the key of copy 0 or 1 of the root or of a page. The top bit of minor tells them apart.
func (k key) ofCopy(copyNumber uint64) key {
	k.minor = k.minor&^(1<<63) | copyNumber<<63
	return k
}

// place is the same for both copies of a value, since a salvage does not keep them apart.
func (k key) place() crypt.Place {
	k = k.ofCopy(0)
	return crypt.Place{Kind: k.kind, Major: k.major, Minor: k.minor}
}

func parseKey(b []byte) (key, bool) {
	if len(b) != keySize {
		return key{}, false
	}
	return key{b[0], binary.BigEndian.Uint64(b[1:]), binary.BigEndian.Uint64(b[9:])}, true
}

// readItem returns a copy of an item's value without the trailer, opened by a cipher that may be nil. Badger has just verified
// a checksum of its own over the same bytes, so only the key is left to check.
func readItem(item *badger.Item, cipher *crypt.Cipher) (contents []byte, err error) {
	k, _ := parseKey(item.Key())
	err = item.Value(func(value []byte) (err error) {
		if !endsWithKey(item.Key(), value) {
			return errChecksum
		}
		contents, err = cipher.OpenCopy(value[:len(value)-trailerSize], k.place())
		return err
	})
	return contents, err
}

func endsWithKey(rawKey, value []byte) bool {
	return len(value) >= trailerSize && bytes.HasPrefix(value[len(value)-trailerSize:], rawKey)
}

// withoutTrailer checks a value against its key, and returns the part of it before the trailer.
func withoutTrailer(rawKey, value []byte) ([]byte, error) {
	keyAt, sumAt := len(value)-trailerSize, len(value)-sumSize
	if !endsWithKey(rawKey, value) {
		return nil, errChecksum
	}
	if binary.LittleEndian.Uint32(value[sumAt:]) != codec.Checksum(0, value[:sumAt]) {
		return nil, errChecksum
	}
	return value[:keyAt], nil
}

// get returns a value as it is stored.
func (s *Store) get(k key) (contents []byte, err error) {
	if s.view != nil {
		return s.view.get(s.path, k)
	}
	err = s.db.View(func(txn *badger.Txn) error {
		item, err := txn.Get(k.bytes())
		if errors.Is(err, badger.ErrKeyNotFound) {
			return errMissing
		}
		if err != nil {
			return err
		}
		contents, err = readItem(item, nil)
		return err
	})
	return contents, err
}

// getCopy returns a copy of the root or of a page, opened.
func (s *Store) getCopy(k key, copyNumber uint64) ([]byte, error) {
	stored, err := s.get(k.ofCopy(copyNumber))
	if err != nil {
		return nil, err
	}
	return s.dir.Cipher.Open(stored, k.place())
}

// getAnyCopy fails only if both copies are damaged.
func (s *Store) getAnyCopy(k key) ([]byte, error) {
	contents, err := s.getCopy(k, 0)
	if err != nil {
		return s.getCopy(k, 1)
	}
	return contents, nil
}

// getAllCopies fails if either copy is damaged.
func (s *Store) getAllCopies(k key) ([]byte, error) {
	if _, err := s.getCopy(k, 0); err != nil {
		return nil, err
	}
	return s.getCopy(k, 1)
}

// scan calls f with an iterator placed at from, over the keys that share its first fixed bytes.
func (s *Store) scan(from key, fixed int, f func(*badger.Iterator) error) error {
	return s.db.View(func(txn *badger.Txn) error {
		start := from.bytes()
		it := txn.NewIterator(badger.IteratorOptions{Prefix: start[:fixed]})
		defer it.Close()
		it.Seek(start)
		return f(it)
	})
}
