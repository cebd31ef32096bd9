// Package dedup remembers the dedup keys of a topic's recent messages. It is pure.
package dedup

import (
	"crypto/sha256"

	"github.com/brock/brock/internal/record"
)

// Key is 128 bits of a dedup key's SHA-256, so that a long key costs no more than a short one.
type Key [16]byte

// KeyOf hashes a dedup key.
func KeyOf(text string) Key {
	sum := sha256.Sum256([]byte(text))
	return Key(sum[:len(Key{})])
}

// Use is the first message that had a key.
type Use struct {
	Key       Key
	Time      int64 // in nanoseconds since 1970
	Seq       uint64
	Partition int
}

// Fields codes u.
func (u *Use) Fields(c *record.Codec) {
	c.Fixed(u.Key[:])
	record.Int(c, &u.Time)
	c.Uint(&u.Seq)
	record.Int(c, &u.Partition)
}

// Window is a queue of uses, oldest first. The zero value is empty.
type Window struct {
	uses    []Use
	index   map[Key]int // position in uses, plus dropped
	dropped int         // since the index was built
}

// Len counts the uses.
func (w *Window) Len() int { return len(w.uses) }

// Find returns a key's use, if it was after the cutoff.
func (w *Window) Find(key Key, cutoff int64) (Use, bool) {
	if i, ok := w.index[key]; ok && w.uses[i-w.dropped].Time > cutoff {
		return w.uses[i-w.dropped], true
	}
	return Use{}, false
}

// Add records a use. If the clock has gone back, it counts from the last use's time.
func (w *Window) Add(u Use) {
	if n := len(w.uses); n > 0 {
		u.Time = max(u.Time, w.uses[n-1].Time)
	} else {
		w.index, w.dropped = map[Key]int{}, 0
	}
	w.index[u.Key] = w.dropped + len(w.uses)
	w.uses = append(w.uses, u)
}

// Expires reports whether Expire would drop anything.
func (w *Window) Expires(cutoff int64) bool { return len(w.uses) > 0 && w.uses[0].Time <= cutoff }

// Expire drops the uses up to the cutoff.
func (w *Window) Expire(cutoff int64) {
	for ; w.Expires(cutoff); w.dropped++ {
		if key := w.uses[0].Key; w.index[key] == w.dropped {
			delete(w.index, key)
		}
		w.uses = w.uses[1:]
	}
	if w.dropped > 4*len(w.uses) { // neither a map nor a slice shrinks by itself
		w.rebuild()
	}
}

func (w *Window) rebuild() {
	uses := w.uses
	*w = Window{}
	for _, u := range uses {
		w.Add(u)
	}
}

// Fields codes w.
func (w *Window) Fields(c *record.Codec) {
	if record.Slice(c, &w.uses, (*Use).Fields); c.Reading() {
		w.rebuild()
	}
}
