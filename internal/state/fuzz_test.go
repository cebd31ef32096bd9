package state

import (
	"slices"
	"testing"

	"github.com/brock/brock/internal/format"
)

// FuzzState checks that whatever loads can be stored and loaded again.
func FuzzState(f *testing.F) {
	history := slices.Concat(building, scheduling, unscheduling, dismantling)
	for i := range history {
		f.Add(stateAfter(f, history[:i]...).Snapshot().Data, encodeAll(history[i:]...))
	}
	f.Fuzz(func(t *testing.T, snapshot, entries []byte) { checkReloads(t, format.Current, snapshot, entries) })
}

// FuzzFormat1 checks that whatever loads from format 1 can be upgraded.
func FuzzFormat1(f *testing.F) {
	const emptyState = "\x00\x00\x00"
	f.Add([]byte(emptyState), stored(f, format.V1, "entries"))
	f.Add(stored(f, format.V1, "snapshot"), stored(f, format.V1, "entries"))
	f.Fuzz(func(t *testing.T, snapshot, entries []byte) { checkReloads(t, format.V1, snapshot, entries) })
}

func reloaded(t *testing.T, s *State) *State {
	t.Helper()
	again := New()
	if err := again.Load(s.Snapshot()); err != nil {
		t.Fatalf("the state does not load again: %v", err)
	}
	return again
}

// applyToBoth checks that a snapshot has all that an entry goes by. Otherwise Open could not replay what follows a snapshot.
func applyToBoth(t *testing.T, live, loaded *State, e Entry) {
	t.Helper()
	fitsLive, fitsLoaded := live.Apply(e) == nil, loaded.Apply(e) == nil
	if fitsLive != fitsLoaded || live.Size() != loaded.Size() || live.ResidentKeys() != loaded.ResidentKeys() {
		t.Fatalf("%T %+v has another effect after a snapshot", e, e)
	}
}

func checkReloads(t *testing.T, version format.Version, snapshot, entries []byte) {
	t.Helper()
	s := New()
	if s.Load(Piece{Format: version, Snapshot: true, Data: snapshot}) != nil {
		return
	}
	// As in a salvage, an entry that does not fit is passed over, and must have changed nothing.
	_ = Decode(version, entries, func(e Entry) error {
		applyToBoth(t, s, reloaded(t, s), e)
		return nil
	})
	written, again := s.Snapshot(), reloaded(t, s)
	sameStream := func(a, b Stream) bool { return a.ID == b.ID && a.From == b.From && a.To == b.To }
	if len(again.Snapshot().Data) != len(written.Data) || again.Size() != s.Size() || !slices.EqualFunc(s.Streams(), again.Streams(), sameStream) {
		t.Fatalf("the state changed on loading again: streams %v became %v", s.Streams(), again.Streams())
	}
	if len(s.Live()) != len(s.Streams()) {
		t.Fatalf("two ledgers share a stream: %v", s.Streams())
	}
}
