package store

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/dgraph-io/badger/v4"

	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/format"
	"github.com/brock/brock/internal/journal"
	"github.com/brock/brock/internal/state"
)

// format1Root is store 7 at checkpoint 9, with its snapshot at 8. Frame 5 of epoch 3 is next, in segment 1.
const format1Root = "\x07\x09\x08\x03\x05\x02"

func TestARootOfFormat1(t *testing.T) {
	want := root{store: 7, chain: chain{format.V1, 8, 9}, journal: journal.Mark{Position: 4, Epoch: 3, Segment: 1, Format: format.V1}}
	if got, err := parseRoot([]byte(format1Root)); err != nil || got != want {
		t.Errorf("got %+v, %v", got, err)
	}
}

// The store never looks inside a piece, so these hold text.
func snapshotOf(text string) state.Piece {
	return state.Piece{Format: format.Current, Snapshot: true, Data: []byte(text)}
}

func changesOf(text string) state.Piece {
	return state.Piece{Format: format.Current, Data: []byte(text)}
}

func (r *rig) commit(pieces ...state.Piece) {
	r.t.Helper()
	for _, piece := range pieces {
		r.ok(r.Commit(&Checkpoint{State: piece}))
	}
}

func (r *rig) wantLoaded(load func(func(state.Piece) error) error, want ...state.Piece) {
	r.t.Helper()
	var got []state.Piece
	r.ok(load(func(piece state.Piece) error {
		got = append(got, piece)
		return nil
	}))
	same := func(a, b state.Piece) bool { return a.Snapshot == b.Snapshot && string(a.Data) == string(b.Data) }
	if !slices.EqualFunc(got, want, same) {
		r.t.Errorf("got the pieces %.20v, want %.20v", got, want)
	}
}

// wantState checks what both a Store and a Wreck find.
func (r *rig) wantState(want ...state.Piece) {
	r.t.Helper()
	r.wantLoaded(r.Verify, want...)
	wreck, err := Scavenge(r.t.Context(), r.path, nil, func(int64) {})
	r.ok(err)
	r.wantLoaded(func(apply func(state.Piece) error) error {
		_, err := wreck.Load(wreck.Checkpoints()[0], apply)
		return err
	}, want...)
}

// wantPieceKeys checks which pieces have keys, each written as its kind and its checkpoint.
func (r *rig) wantPieceKeys(want string) {
	r.t.Helper()
	var got []string
	r.ok(r.scan(key{}, everyKey, func(it *badger.Iterator) error {
		for ; it.Valid(); it.Next() {
			k, _ := parseKey(it.Item().Key())
			if k.kind == kindSnapshot || k.kind == kindChanges {
				got = append(got, fmt.Sprintf("%c%d", k.kind, k.major))
			}
		}
		return nil
	}))
	if got := strings.Join(slices.Compact(got), " "); got != want {
		r.t.Errorf("the store has the pieces %q, want %q", got, want)
	}
}

func TestPiecesOfEverySizeComeBack(t *testing.T) {
	r := newRig(t)
	pieces := []state.Piece{snapshotOf(strings.Repeat("s", 2*pageSize))}
	for _, size := range []int{0, 1, pageSize - 1, pageSize, pageSize + 1} {
		pieces = append(pieces, changesOf(strings.Repeat("c", size)))
	}
	r.commit(pieces...)
	r.reopen()
	r.wantState(pieces...)
}

func TestAHeldStateOutlastsTheSnapshotThatReplacesIt(t *testing.T) {
	r := newRig(t)
	r.commit(snapshotOf("old"), changesOf("a"))
	held := r.HoldState()
	r.commit(snapshotOf("new"), changesOf("b"))
	r.wantLoaded(held.Load, snapshotOf("old"), changesOf("a"))
	held.Release()
	r.commit(changesOf("c"))
	r.wantPieceKeys("d5 d6 s4")
	r.wantState(snapshotOf("new"), changesOf("b"), changesOf("c"))
}

// twoStepFold returns a fold of checkpoint 3, after which the rig has the snapshot "old" and the changes "a".
func (r *rig) twoStepFold() *Fold {
	r.t.Helper()
	r.commit(snapshotOf("old"), changesOf("a"))
	return &Fold{Checkpoint: r.LastCheckpoint(), Snapshot: snapshotOf(strings.Repeat("f", pagesPerStep*pageSize+1))}
}

func (r *rig) putFold(f *Fold, wantDone bool) {
	r.t.Helper()
	done, err := r.PutFold(f)
	if err != nil || done != wantDone {
		r.t.Fatalf("PutFold gave %v, %v", done, err)
	}
}

func TestAFoldTakesEffectAtTheFirstCheckpointAfterItIsWhole(t *testing.T) {
	r := newRig(t)
	fold := r.twoStepFold()
	r.putFold(fold, false)
	r.commit(changesOf("b"))
	r.putFold(fold, true)
	r.wantState(snapshotOf("old"), changesOf("a"), changesOf("b"))
	r.commit(changesOf("c"))
	r.wantPieceKeys("d4 d5 s3")
	r.reopen()
	r.wantState(fold.Snapshot, changesOf("b"), changesOf("c"))
}

func TestAnInterruptedFoldIsSweptAway(t *testing.T) {
	r := newRig(t)
	r.putFold(r.twoStepFold(), false)
	r.reopen()
	r.commit(changesOf("b"))
	r.ok(r.Sweep(nil))
	r.wantPieceKeys("d3 d4 s2")
	r.wantState(snapshotOf("old"), changesOf("a"), changesOf("b"))
}

func TestAFoldThatRunsOutOfSpaceLeavesNothing(t *testing.T) {
	r := newRig(t)
	fold := r.twoStepFold()
	fold.Snapshot.Data = slices.Repeat(fold.Snapshot.Data, 2)
	r.putFold(fold, false)
	r.dir.Space.Probe = func(string) (int64, error) { return 1 << 20, nil }
	if _, err := r.PutFold(fold); !errors.Is(err, fault.ErrDiskFull) {
		t.Fatalf("got %v", err)
	}
	r.commit(changesOf("b"))
	r.wantPieceKeys("d3 d4 s2")
}

func TestLoadReportsAPageWithOneCopyLeft(t *testing.T) {
	r := newRig(t)
	for copyNumber := range uint64(copies) {
		r.commit(snapshotOf("state"))
		ignore := func(state.Piece) error { return nil }
		if loaded, err := r.Load(ignore); err != nil || loaded.CopyDamaged {
			t.Fatalf("with both copies: %+v, %v", loaded, err)
		}
		r.ok(r.write(StepDelete, func(w *writer) { w.delete(key{kindSnapshot, r.LastCheckpoint(), 0}.ofCopy(copyNumber).bytes()) }))
		if loaded, err := r.Load(ignore); err != nil || !loaded.CopyDamaged {
			t.Errorf("without copy %d: %+v, %v", copyNumber, loaded, err)
		}
	}
}
