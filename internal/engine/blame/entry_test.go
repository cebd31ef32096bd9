package blame

import (
	"testing"

	"github.com/brock/brock/internal/cursor"
)

func TestAnEntryIsReadOnlyWholeAndUnderItsOwnSeal(t *testing.T) {
	e := entry{message{7, cursor.Pos{Lane: 3, Seq: 1 << 40}}, history{deaths: 5, strikes: 3, suddenStrikes: 1, turn: 2, age: slow}, 9}
	own := newSeal(1, 2, "boot")
	var slot [slotSize]byte
	own.encode(&slot, &e)
	if got, ok := own.decode(slot[:]); !ok || got != e {
		t.Errorf("got %+v, %v", got, ok)
	}
	for name, other := range map[string]seal{"store": newSeal(9, 2, "boot"), "Open": newSeal(1, 9, "boot"), "boot": newSeal(1, 2, "next")} {
		if _, ok := other.decode(slot[:]); ok {
			t.Errorf("it was read under the seal of another %s", name)
		}
	}
	const storedBits = 8 * 8 * (len(words{}) + 1)
	for bit := range storedBits {
		damaged := slot
		damaged[bit/8] ^= 1 << (bit % 8)
		if _, ok := own.decode(damaged[:]); ok {
			t.Errorf("it was read with bit %d flipped", bit)
		}
	}
}
