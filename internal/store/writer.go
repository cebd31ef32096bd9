package store

import (
	"bytes"
	"encoding/binary"
	"errors"

	"github.com/dgraph-io/badger/v4"

	"github.com/brock/brock/internal/codec"
	"github.com/brock/brock/internal/diagnose"
)

const (
	// keyCost is the space for writing a key and deleting it, in a memtable and in a table.
	keyCost = 256
	// maxTxnBytes bounds the values in one transaction, and so how far a value log overshoots its size.
	maxTxnBytes = 4 << 20
)

// write runs f with a writer and commits what it wrote.
func (s *Store) write(step Step, f func(*writer)) error {
	if err := s.before(step); err != nil {
		return err
	}
	if _, err := s.pollTask(); err != nil {
		return err
	}
	return s.guard(func() error {
		w := writer{s: s}
		f(&w)
		w.flush()
		return w.err
	})
}

// writeDurably is write for what a later step relies on.
func (s *Store) writeDurably(step Step, f func(*writer)) error {
	if err := s.write(step, f); err != nil {
		return err
	}
	return s.syncFiles()
}

// A writer spreads writes over as many transactions as they need, and commits those in order.
// After its first error it writes nothing more.
type writer struct {
	s   *Store
	txn *badger.Txn
	err error
}

// set stores what encode appends, followed by the trailer.
func (w *writer) set(k key, encode func([]byte) []byte) {
	if len(w.s.txnValues) >= maxTxnBytes {
		w.flush()
	}
	rawKey := k.bytes()
	start := len(w.s.txnValues)
	values := encode(w.s.txnValues)
	values = append(values, rawKey...)
	values = binary.LittleEndian.AppendUint32(values, codec.Checksum(0, values[start:]))
	w.do(func() error { return w.txn.Set(rawKey, values[start:]) })
	w.s.txnValues = values
	w.s.sizeEstimate += int64(len(values) - start)
}

// setSealed is set for a new value. It encrypts that, if the store is encrypted.
func (w *writer) setSealed(k key, encode func([]byte) []byte) {
	w.set(k, func(buf []byte) []byte { return w.s.dir.Cipher.Append(buf, k.place(), encode) })
}

// setCopies is setSealed for each copy of the root or of a page.
func (w *writer) setCopies(k key, encode func([]byte) []byte) {
	for copyNumber := range uint64(copies) {
		w.setSealed(k.ofCopy(copyNumber), encode)
	}
}

// setAgainIfLive writes the key of a log's entry anew, unless it has been deleted or written since. current gives its value.
//
// The entry's own value cannot be trusted. A crash can leave an entry that was never committed,
// and Badger then gives the same version to the next write, which may be to the same key.
func (w *writer) setAgainIfLive(e logEntry, current func() ([]byte, error)) {
	if w.err != nil {
		return
	}
	var version uint64
	version, w.err = w.s.versionOf(e.key)
	if w.err != nil || version != e.version {
		return
	}
	value, err := current()
	if _, fromSystem := diagnose.SystemCause(err); fromSystem {
		w.err = err
	}
	// Otherwise an error says that the live value is damaged. This entry is whole, so it is not that value.
	if err == nil {
		w.set(e.key, func(b []byte) []byte { return append(b, value...) })
	}
}

func (w *writer) delete(rawKey []byte) { w.do(func() error { return w.txn.Delete(rawKey) }) }

// deleteRange deletes the keys from one key to another of its kind, inclusive.
func (w *writer) deleteRange(from, to key) {
	end := to.bytes()
	err := w.s.scan(from, sameKind, func(it *badger.Iterator) error {
		for ; it.Valid() && bytes.Compare(it.Item().Key(), end) <= 0; it.Next() {
			w.deleteItem(it.Item())
		}
		return nil
	})
	w.err = errors.Join(w.err, err)
}

func (w *writer) deleteItem(item *badger.Item) {
	w.s.deletedBytes += item.EstimatedSize()
	w.delete(item.KeyCopy(nil))
}

// do runs op in the open transaction, or in a new one if that is full.
func (w *writer) do(op func() error) {
	w.s.indexEstimate += keyCost
	if w.err == nil {
		w.err = w.s.makeRoomForKey()
	}
	for w.err == nil {
		isFirst := w.txn == nil
		if isFirst {
			w.txn = w.s.db.NewTransaction(true)
		}
		err := op()
		switch {
		case err == nil:
			return
		case errors.Is(err, badger.ErrTxnTooBig) && !isFirst:
			w.commit()
		default:
			// The later lines of Badger's size errors quote the value, which is someone's payload.
			w.err = errors.New("badger refused a write: " + firstLine(err))
		}
	}
}

func (w *writer) commit() {
	if w.txn == nil {
		return
	}
	if w.err == nil {
		w.err = w.s.badgerError(w.txn.Commit())
	}
	w.txn.Discard()
	w.txn = nil
}

// flush commits what has been written so far, which frees the buffer of its values.
func (w *writer) flush() {
	w.commit()
	w.s.txnValues = w.s.txnValues[:0]
	if cap(w.s.txnValues) > 2*maxTxnBytes {
		w.s.txnValues = nil
	}
}
