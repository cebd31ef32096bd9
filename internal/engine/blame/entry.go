package blame

import (
	"encoding/binary"
	"hash/fnv"
	"math/bits"

	"github.com/brock/brock/internal/cursor"
)

// slotSize is that of a cache line, so that workers do not slow each other down.
const slotSize = 64

// A message names one message of one subscription.
type message struct {
	sub uint64
	pos cursor.Pos
}

// An entry is what a slot holds. With the zero history it says that a handler is running the message.
type entry struct {
	message
	history
	following uint64 // how many of the next sequences are running too, in a batch
}

// A seal ties entries to one Open of one store, since one start of the system.
// An entry under any other seal reads as an empty slot, and so does one that is damaged or half written.
type seal uint64

func newSeal(store, epoch uint64, boot string) seal {
	hash := fnv.New64a()
	text := binary.LittleEndian.AppendUint64([]byte(boot), store)
	_, _ = hash.Write(binary.LittleEndian.AppendUint64(text, epoch)) // documented never to fail
	return seal(hash.Sum64())
}

// words is an entry as it is stored. A check word follows it.
type words [6]uint64

// check is written for each message, so it is a few multiplications and not a checksum.
func (s seal) check(w *words) uint64 {
	const oddAndIrregular = 0x9e3779b97f4a7c15
	sum := uint64(s)
	for _, word := range w {
		sum = bits.RotateLeft64((sum^word)*oddAndIrregular, 29)
	}
	return sum
}

func (s seal) encode(slot *[slotSize]byte, e *entry) {
	w := words{e.sub, e.pos.Seq, pair(uint32(e.pos.Lane), e.deaths), pair(e.strikes, e.suddenStrikes), pair(e.turn, uint32(e.age)), e.following}
	for i, word := range w {
		binary.LittleEndian.PutUint64(slot[8*i:], word)
	}
	binary.LittleEndian.PutUint64(slot[8*len(w):], s.check(&w))
}

func (s seal) decode(slot []byte) (e entry, ok bool) {
	var w words
	for i := range w {
		w[i] = binary.LittleEndian.Uint64(slot[8*i:])
	}
	if w[0] == 0 || binary.LittleEndian.Uint64(slot[8*len(w):]) != s.check(&w) {
		return entry{}, false
	}
	return entry{
		message{sub: w[0], pos: cursor.Pos{Lane: int(low(w[2])), Seq: w[1]}},
		history{deaths: high(w[2]), strikes: low(w[3]), suddenStrikes: high(w[3]), turn: low(w[4]), age: age(high(w[4]))},
		w[5],
	}, true
}

func pair(low, high uint32) uint64 { return uint64(low) | uint64(high)<<32 }
func low(word uint64) uint32       { return uint32(word) }
func high(word uint64) uint32      { return uint32(word >> 32) }
