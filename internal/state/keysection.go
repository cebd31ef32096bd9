package state

import (
	"github.com/brock/brock/internal/codec"
	"github.com/brock/brock/internal/keyset"
)

// A keySetSection holds a key set: the keys that are in memory, and where the others are.
type keySetSection struct {
	ID             KeySetID
	Expired        int64
	Layers         []keyset.Layer
	Frozen, Recent []byte // keyset.Rows
	ClampedFrom    int64
	// The ages also cover memos that have been replaced, so they do not follow from the rows. They decide
	// what an ExpireKeys drops, and the entries after a snapshot fit only if it drops the same again.
	FrozenAges, RecentAges keyset.Ages
}

var kindKeySetSection = declareSection[keySetSection](5 | codec.MustUnderstand)

func (*keySetSection) kind() codec.Tag { return kindKeySetSection }

func newKeySetSection(id KeySetID, set *keyset.Set) *keySetSection {
	sec := &keySetSection{ID: id, Expired: set.Expired, ClampedFrom: set.ClampedFrom, Layers: set.Layers, Recent: set.Recent.Rows()}
	sec.RecentAges = set.Recent.Ages
	if set.Frozen != nil {
		sec.Frozen = set.Frozen.Rows()
		sec.FrozenAges = set.Frozen.Ages
	}
	return sec
}

func (sec *keySetSection) Fields(c *codec.Codec) {
	c.Struct(1, sec.ID.fields)
	codec.Int(c, 2, &sec.Expired)
	codec.List(c, 3, &sec.Layers, (*keyset.Layer).Fields)
	c.Bytes(4, &sec.Frozen)
	c.Bytes(5, &sec.Recent)
	codec.Int(c, 6, &sec.ClampedFrom)
	codec.Int(c, 7, &sec.FrozenAges.Oldest)
	codec.Int(c, 8, &sec.FrozenAges.Newest)
	codec.Int(c, 9, &sec.RecentAges.Oldest)
	codec.Int(c, 10, &sec.RecentAges.Newest)
}

func (sec *keySetSection) apply(s *State) bool {
	whole := len(sec.Frozen)%keyset.RowBytes == 0 && len(sec.Recent)%keyset.RowBytes == 0
	if !whole || !s.canHave(sec.ID) || s.KeySet(sec.ID) != nil {
		return false
	}
	s.changeKeys(sec.ID, func(set *keyset.Set) {
		set.Expired = sec.Expired
		set.ClampedFrom = sec.ClampedFrom
		for _, layer := range sec.Layers {
			set.Replace(len(set.Layers), len(set.Layers), layer)
		}
		restoreResident(&set.Recent, sec.Frozen, sec.FrozenAges)
		set.Freeze()
		restoreResident(&set.Recent, sec.Recent, sec.RecentAges)
	})
	return true
}

// restoreResident widens the ages of the rows to the stored ones, which a snapshot may lack.
func restoreResident(r *keyset.Resident, rows keyset.Rows, ages keyset.Ages) {
	r.PutRows(rows)
	if rows.Len() > 0 && ages != (keyset.Ages{}) {
		r.Ages = keyset.Ages{Oldest: min(r.Oldest, ages.Oldest), Newest: max(r.Newest, ages.Newest)}
	}
}
