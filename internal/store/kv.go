package store

import (
	"bytes"
	"encoding/binary"
	"errors"

	"github.com/dgraph-io/badger/v4"

	"github.com/brock/brock/internal/record"
)

// A key is a kind and two numbers. Users' keys are never Badger's.
type key struct {
	kind byte
	a, b uint64
}

const (
	kindChunk    = 'c' // stream, last sequence
	kindRoot     = 'r'
	kindState    = 's' // checkpoint, page
	kindSentinel = 'x' // see BeginReclaim

	keySize = 17
	// keyCost covers writing a key and deleting it, in a memtable and in a table.
	keyCost = 256
	// A value ends with its key and a checksum, since damage can hand one key another's value.
	trailerSize = keySize + 4
	// copies is how often the root and the state are stored, since damage to them would take every topic.
	copies = 2
	// maxTxnBytes bounds the values in one transaction, and so how far a value log overshoots its size.
	maxTxnBytes = 4 << 20
)

var (
	errMissing  = errors.New("is missing")
	errChecksum = errors.New("fails its checksum")
)

func (k key) bytes() []byte {
	b := append(make([]byte, 0, keySize), k.kind)
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(b, k.a), k.b)
}

func (k key) known() bool {
	return k.kind == kindChunk || k.kind == kindRoot || k.kind == kindState || k.kind == kindSentinel
}

// mirrored returns the key of one copy of the root or of a page of the state.
func (k key) mirrored(mirror uint64) key {
	k.b = k.b&^(1<<63) | mirror<<63
	return k
}

func parseKey(b []byte) (key, bool) {
	if len(b) != keySize {
		return key{}, false
	}
	return key{b[0], binary.BigEndian.Uint64(b[1:]), binary.BigEndian.Uint64(b[9:])}, true
}

// readItem returns a copy of an item's checked value.
func readItem(item *badger.Item) (buf []byte, _ error) {
	err := item.Value(func(value []byte) error {
		n, end := len(value)-trailerSize, len(value)-4
		if n < 0 || !bytes.Equal(value[n:end], item.Key()) || binary.LittleEndian.Uint32(value[end:]) != record.Checksum(0, value[:end]) {
			return errChecksum
		}
		buf = append(buf, value[:n]...)
		return nil
	})
	return buf, err
}

func (s *Store) get(k key) (buf []byte, _ error) {
	err := s.db.View(func(txn *badger.Txn) error {
		item, err := txn.Get(k.bytes())
		if errors.Is(err, badger.ErrKeyNotFound) {
			return errMissing
		} else if err != nil {
			return err
		}
		buf, err = readItem(item)
		return err
	})
	return buf, err
}

// scan calls f with an iterator placed at from, over the keys that share its first prefix bytes.
func (s *Store) scan(from key, prefix int, f func(*badger.Iterator) error) error {
	return s.db.View(func(txn *badger.Txn) error {
		start := from.bytes()
		it := txn.NewIterator(badger.IteratorOptions{Prefix: start[:prefix]})
		defer it.Close()
		it.Seek(start)
		return f(it)
	})
}

// A writer spreads writes over as many transactions as they need, in order.
// Its first error ends it, and flush returns that.
type writer struct {
	s   *Store
	txn *badger.Txn
	err error
}

// set stores what encode appends, with a checksum.
func (w *writer) set(k key, encode func([]byte) []byte) {
	if len(w.s.values) >= maxTxnBytes {
		_ = w.flush() // kept in w.err
	}
	raw, start := k.bytes(), len(w.s.values)
	buf := append(encode(w.s.values), raw...)
	buf = binary.LittleEndian.AppendUint32(buf, record.Checksum(0, buf[start:]))
	w.do(func() error { return w.txn.Set(raw, buf[start:]) })
	w.s.values = buf
	w.s.size += int64(len(buf) - start)
}

func (w *writer) setMirrored(k key, value []byte) {
	for mirror := range uint64(copies) {
		w.set(k.mirrored(mirror), func(b []byte) []byte { return append(b, value...) })
	}
}

func (w *writer) delete(raw []byte) { w.do(func() error { return w.txn.Delete(raw) }) }

// deleteRange deletes the keys from one key to another of its kind, inclusive.
func (w *writer) deleteRange(from, to key) {
	end := to.bytes()
	err := w.s.scan(from, 1, func(it *badger.Iterator) error {
		for ; it.Valid() && bytes.Compare(it.Item().Key(), end) <= 0; it.Next() {
			w.deleteItem(it.Item())
		}
		return nil
	})
	w.err = errors.Join(w.err, err)
}

func (w *writer) deleteItem(item *badger.Item) {
	w.s.deleted += item.EstimatedSize()
	w.delete(item.KeyCopy(nil))
}

func (w *writer) do(op func() error) {
	w.s.index += keyCost
	for w.err == nil {
		fresh := w.txn == nil
		if fresh {
			w.txn = w.s.db.NewTransaction(true)
		}
		switch err := op(); {
		case err == nil:
			return
		case errors.Is(err, badger.ErrTxnTooBig) && !fresh:
			w.commit()
		default:
			// Badger's size errors quote the value, which is someone's payload.
			w.err = errors.New("badger refused a write: " + firstLine(err))
		}
	}
}

func firstLine(err error) string {
	line, _, _ := bytes.Cut([]byte(err.Error()), []byte("\n"))
	return string(line)
}

func (w *writer) commit() {
	if w.txn == nil {
		return
	}
	if w.err == nil {
		w.err = errors.Join(w.txn.Commit(), w.s.errors.take())
	}
	w.txn.Discard()
	w.txn = nil
}

// flush commits what has been written so far.
func (w *writer) flush() error {
	w.commit()
	w.s.values = w.s.values[:0]
	if cap(w.s.values) > 2*maxTxnBytes {
		w.s.values = nil
	}
	return w.err
}

// write runs f with a writer and commits what it wrote.
func (s *Store) write(step Step, f func(*writer)) error {
	if err := s.before(step); err != nil {
		return err
	}
	return s.guard(func() error {
		w := writer{s: s}
		f(&w)
		return w.flush()
	})
}
