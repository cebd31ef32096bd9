package state

import (
	"fmt"
	"slices"
	"testing"

	"github.com/brock/brock/internal/compact"
	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/keyset"
	"github.com/brock/brock/internal/record"
)

// spill returns the entries that store the recent keys of a set in a stream, which has as many buckets as its number.
func spill(id KeySetID, stream uint64) []Entry {
	layer := keyset.Layer{Stream: stream, Buckets: stream, Keys: 1, Ages: keyset.Ages{Oldest: 100, Newest: 100 + int64(stream)}}
	return []Entry{&FreezeKeys{id}, &ReserveStream{stream}, &SpillKeys{id, layer}}
}

func useKeys(count int) (entries []Entry) {
	for i := range count {
		entries = append(entries, &UseKey{Topic: 1, Key: keyset.KeyOf(fmt.Append(nil, count, "-", i)), Time: 200, Seq: 1})
	}
	return entries
}

func TestASnapshotHasEveryPartOfAKeySet(t *testing.T) {
	id := KeySetID{Owner: 1}
	want := stateAfter(t, slices.Concat(building, spill(id, 20), useKeys(3), spill(id, 21), useKeys(4),
		[]Entry{&FreezeKeys{id}, &ExpireKeys{id, 101}}, useKeys(5))...)
	if set := want.KeySet(id); len(set.Layers) != 2 || set.ResidentKeys() != 9 {
		t.Fatalf("the set is %+v", set)
	}
	got := New()
	check(t, got.Load(want.Snapshot()))
	wantSameState(t, got, want)
}

func TestALayerIsFreedWithItsKeys(t *testing.T) {
	lane := stateAfter(t, building...).topics[1].Route([]byte("k")).Lane
	dedupKeys, marks := KeySetID{Owner: 1}, KeySetID{Marks, 6, lane}
	for name, test := range map[string]struct {
		set  KeySetID
		drop Entry
	}{
		"expired":           {dedupKeys, &ExpireKeys{dedupKeys, 120}},
		"merged to nothing": {dedupKeys, &MergeLayers{Set: dedupKeys, First: 20, Last: 20}},
		"topic deleted":     {dedupKeys, &DeleteTopic{Topic: 1}},
		"unsubscribed":      {marks, &Unsubscribe{Sub: 6}},
		"moved":             {marks, &Seek{Sub: 6, Past: cursor.Pos{Lane: lane, Seq: 5}}},
		"no longer skips":   {marks, &ConfigureSubscription{Sub: 6}},
	} {
		s := stateAfter(t, slices.Concat(building, spill(test.set, 20))...)
		extent := record.Extent{Stream: 20, From: 1, To: 20}
		if s.Live()[20] != extent {
			t.Fatalf("%s: the layer is not live", name)
		}
		check(t, s.Apply(test.drop))
		if _, live := s.Live()[20]; live || s.KeySet(test.set) != nil || !slices.Contains(s.TakeGarbage(), extent) {
			t.Errorf("%s: the layer was not freed", name)
		}
	}
}

func TestALowerMarkOfFormat1DoesNotReplaceAHigherOne(t *testing.T) {
	high, low := compact.Version{Sec: 9, Seq: 1}, compact.Version{Sec: 8, Seq: 2}
	s := stateAfter(t, slices.Concat(building, []Entry{&Mark{Sub: 6, Key: "k", Version: high}, &Mark{Sub: 6, Key: "k", Version: low}})...)
	set := s.KeySet(KeySetID{Marks, 6, s.topics[1].Route([]byte("k")).Lane})
	if got, _ := set.FindResident(keyset.KeyOf([]byte("k"))); got.Version != high {
		t.Errorf("the mark is %+v", got)
	}
}

// A key that has been replaced still counts in the ages of its set.
func TestASnapshotKeepsTheAgesThatDecideWhatExpires(t *testing.T) {
	set := KeySetID{Kind: DedupKeys, Owner: 1}
	use := func(time int64) Entry { return &UseKey{Topic: 1, Key: keyset.KeyOf([]byte("k")), Time: time} }
	s := stateAfter(t, &CreateTopic{ID: 1, Name: "t/n/a", Partitions: 1}, use(900), use(100), &FreezeKeys{Set: set}, use(800), use(200))
	loaded := New()
	check(t, loaded.Load(s.Snapshot()))
	for _, e := range []Entry{&ExpireKeys{Set: set, Cutoff: 300}, &SpillKeys{Set: set}, &FreezeKeys{Set: set}} {
		check(t, s.Apply(e))
		check(t, loaded.Apply(e))
	}
}
