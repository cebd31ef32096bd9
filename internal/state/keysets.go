package state

import (
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/brock/brock/internal/codec"
	"github.com/brock/brock/internal/keyset"
)

// A KeyKind says what a key set holds.
type KeyKind int

// The numbers are stored.
const (
	// DedupKeys are a topic's, each with the first message that had it.
	DedupKeys KeyKind = iota
	// Marks are a lane's under SkipOutdated, each with the highest version that has been acked or has failed.
	Marks
	// HiddenTombstones are those that a lane has passed over.
	HiddenTombstones
	// ScheduleNames are a topic's, each with the scheduled message that last had it.
	ScheduleNames
)

// A KeySetID names a key set.
type KeySetID struct {
	Kind  KeyKind
	Owner uint64 // the topic for DedupKeys and ScheduleNames, and otherwise the subscription
	Lane  int
}

func (id *KeySetID) fields(c *codec.Codec) {
	codec.Int(c, 1, &id.Kind)
	c.Uint(2, &id.Owner)
	codec.Int(c, 3, &id.Lane)
}

// DedupKeys names the topic's key set.
func (t *Topic) DedupKeys() KeySetID { return KeySetID{Kind: DedupKeys, Owner: t.ID} }

// Keys names one of a lane's key sets.
func (sub *Subscription) Keys(kind KeyKind, lane int) KeySetID { return KeySetID{kind, sub.ID, lane} }

// keySets holds the key sets that are not empty.
type keySets struct {
	byID     map[KeySetID]*keyset.Set
	resident int // how many keys they have in memory
}

// KeySet returns a key set, or nil if it is empty.
func (s *State) KeySet(id KeySetID) *keyset.Set { return s.keys.byID[id] }

// KeySets yields every key set that is not empty.
func (s *State) KeySets() iter.Seq2[KeySetID, *keyset.Set] { return maps.All(s.keys.byID) }

// ResidentKeys counts the keys that all key sets have in memory.
func (s *State) ResidentKeys() int { return s.keys.resident }

// IsVolatile reports whether a key set belongs to a subscription that is not durable.
func (s *State) IsVolatile(id KeySetID) bool {
	ofLane := id.Kind == Marks || id.Kind == HiddenTombstones
	return ofLane && s.subs[id.Owner].Config.NonDurable
}

// DescribeKeySet names a key set that is not empty, for an error.
func (s *State) DescribeKeySet(id KeySetID) string {
	switch id.Kind {
	case DedupKeys:
		return fmt.Sprintf("topic %s, the dedup keys", s.topics[id.Owner].Name)
	case ScheduleNames:
		return fmt.Sprintf("topic %s, the names of schedules", s.topics[id.Owner].Name)
	}
	sub := s.subs[id.Owner]
	return fmt.Sprintf("%s, the marks of subscription %s", sub.Ledger(id.Lane), sub.Name)
}

// canHave reports whether a key set's owner exists.
func (s *State) canHave(id KeySetID) bool {
	switch id.Kind {
	case DedupKeys, ScheduleNames:
		return s.topics[id.Owner] != nil && id.Lane == 0
	case Marks, HiddenTombstones:
		sub := s.subs[id.Owner]
		return sub != nil && 0 <= id.Lane && id.Lane < len(sub.Topic.Partitions)
	}
	return false
}

// changeKeys is the one way in which a key set changes. It keeps the counts true, and frees the layers that the change drops.
func (s *State) changeKeys(id KeySetID, change func(*keyset.Set)) {
	set := s.keys.byID[id]
	if set == nil {
		set = new(keyset.Set)
		s.keys.byID[id] = set
	}
	residentBefore, layersBefore := set.ResidentKeys(), set.Layers
	change(set)

	grown := set.ResidentKeys() - residentBefore
	s.keys.resident += grown
	if !s.IsVolatile(id) {
		// This is exact, so unlike other removals it may count towards the state's being small.
		s.resized.Added += grown*keyset.RowBytes + layerBytes*(len(set.Layers)-len(layersBefore))
	}
	if !isSameSlice(layersBefore, set.Layers) {
		s.freeLayers(layersBefore, set.Layers)
	}
	if set.Empty() {
		delete(s.keys.byID, id)
	}
}

// isSameSlice relies on a set's replacing its slice of layers at every change.
func isSameSlice(a, b []keyset.Layer) bool {
	return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0])
}

func (s *State) freeLayers(before, after []keyset.Layer) {
	for _, layer := range before {
		if indexOfLayer(after, layer.Stream) < 0 {
			s.free(layer.Stream, 1, layer.Buckets)
		}
	}
}

func indexOfLayer(layers []keyset.Layer, stream uint64) int {
	return slices.IndexFunc(layers, func(layer keyset.Layer) bool { return layer.Stream == stream })
}

// clearKeys empties a key set. Its owner must still exist.
func (s *State) clearKeys(id KeySetID) {
	if s.KeySet(id) != nil {
		s.changeKeys(id, func(set *keyset.Set) { *set = keyset.Set{} })
	}
}

// clearLanes empties the key sets of one kind in every lane of a subscription.
func (s *State) clearLanes(sub *Subscription, kind KeyKind) {
	for lane := range sub.Topic.Partitions {
		s.clearKeys(sub.Keys(kind, lane))
	}
}

// DropLayer forgets a layer that a salvage cannot read.
func (s *State) DropLayer(id KeySetID, stream uint64) {
	s.changeKeys(id, func(set *keyset.Set) {
		i := indexOfLayer(set.Layers, stream)
		set.Replace(i, i+1, keyset.Layer{})
	})
}
