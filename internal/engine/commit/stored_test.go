package commit

// These tests are about what reaches the disk: pieces of the state, positions and features.

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/brock/brock/internal/archive"
	"github.com/brock/brock/internal/disk"
	"github.com/brock/brock/internal/format"
	"github.com/brock/brock/internal/inject"
	"github.com/brock/brock/internal/keyset"
	"github.com/brock/brock/internal/state"
	"github.com/brock/brock/internal/store"
)

const (
	keysTopic = "t/n/keys"
	// largeKeys is enough dedup keys for a snapshot that is not small.
	largeKeys = smallSnapshot / 40
	// dueChurn is enough to make the next snapshot after that one due.
	dueChurn = 2 * smallSnapshot
)

// A storedRig is a DB with one topic, whose dedup keys make the state as large as a test needs.
type storedRig struct {
	*DB
	t     *testing.T
	dir   string
	hooks inject.Hooks
	keys  int
}

type deafObserver struct{}

func (deafObserver) Revealing(*Tx, *state.Ledger, uint64) {}
func (deafObserver) Committed(*Tx)                        {}
func (deafObserver) Quiet(*Tx)                            {}
func (deafObserver) Failed(*Tx)                           {}

// withStoredRig runs a test in a bubble, where synctest.Wait waits for a fold to end.
func withStoredRig(t *testing.T, hooks inject.Hooks, test func(*storedRig)) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := &storedRig{t: t, dir: t.TempDir(), hooks: hooks}
		r.open()
		defer r.close()
		r.write(&state.CreateTopic{ID: 1, Name: keysTopic, Partitions: 1})
		test(r)
	})
}

func (r *storedRig) ok(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *storedRig) open() {
	r.t.Helper()
	db, err := Open(r.dir, Options{Logger: slog.New(slog.DiscardHandler), Hooks: r.hooks})
	r.ok(err)
	db.Start(deafObserver{})
	r.DB = db
}

func (r *storedRig) close() {
	r.t.Helper()
	tx := r.Lock()
	err := tx.StopWriting()
	tx.Unlock()
	r.ok(errors.Join(err, r.Close()))
}

func (r *storedRig) reopen() {
	r.t.Helper()
	r.close()
	r.open()
}

func (r *storedRig) write(entries ...state.Entry) {
	r.t.Helper()
	r.ok(r.Update(r.t.Context(), func(tx *Tx) error {
		for _, entry := range entries {
			tx.Write(entry)
		}
		return nil
	}))
}

func useKey(number int) *state.UseKey {
	return &state.UseKey{Topic: 1, Key: keyset.KeyOf(fmt.Append(nil, number)), Time: int64(number)}
}

// addKeys adds that many keys in one frame.
func (r *storedRig) addKeys(count int) {
	r.t.Helper()
	var entries []state.Entry
	for range count {
		r.keys++
		entries = append(entries, useKey(r.keys))
	}
	r.write(entries...)
}

// churn writes that many bytes of entries which leave the state as it is.
func (r *storedRig) churn(bytes int) {
	r.t.Helper()
	const entryBytes = 4 // its kind, its length, and one field
	r.write(slices.Repeat([]state.Entry{&state.ConfigureTopic{Topic: 1}}, bytes/entryBytes)...)
}

// checkpoint returns when a checkpoint is stored, and any fold that it starts has gone as far as it can.
func (r *storedRig) checkpoint() {
	r.t.Helper()
	r.ok(r.View(r.t.Context(), func(tx *Tx) error { return tx.Checkpoint(r.t.Context()) }))
	synctest.Wait()
}

// makeLarge leaves a stored snapshot that is not small.
func (r *storedRig) makeLarge() {
	r.t.Helper()
	if testing.Short() {
		r.t.Skip("needs a state that is not small")
	}
	r.addKeys(largeKeys)
	r.checkpoint()
}

// pieces returns those in the store.
func (r *storedRig) pieces() (pieces []state.Piece) {
	r.t.Helper()
	held := r.files.store.HoldState()
	defer held.Release()
	r.ok(held.Load(func(piece state.Piece) error {
		pieces = append(pieces, piece)
		return nil
	}))
	return pieces
}

func (r *storedRig) keysIn(pieces ...state.Piece) int {
	r.t.Helper()
	s := state.New()
	for _, piece := range pieces {
		r.ok(s.Load(piece))
	}
	return s.ResidentKeys()
}

// wantStored checks how many keys the stored snapshot has, and that the changes after it have all the rest.
func (r *storedRig) wantStored(inSnapshot int) {
	r.t.Helper()
	pieces := r.pieces()
	if got := r.keysIn(pieces[0]); got != inSnapshot {
		r.t.Errorf("the snapshot has %d keys, want %d", got, inSnapshot)
	}
	if got := r.keysIn(pieces...); got != r.keys {
		r.t.Errorf("the store has %d keys, want %d", got, r.keys)
	}
}

func (r *storedRig) image() *Image {
	r.t.Helper()
	image, err := r.Image(r.t.Context())
	r.ok(err)
	image.Close()
	return image
}

func (r *storedRig) wantImageOfEveryKey() {
	r.t.Helper()
	if got := r.image().State.ResidentKeys(); got != r.keys {
		r.t.Errorf("the image has %d keys, want %d", got, r.keys)
	}
}

func TestACheckpointOrAnOpenOfALargeStateStoresOnlyWhatChanged(t *testing.T) {
	withStoredRig(t, inject.Hooks{}, func(r *storedRig) {
		r.makeLarge()
		r.addKeys(3)
		r.checkpoint()
		r.addKeys(2)
		r.reopen()
		r.wantStored(largeKeys)
		for _, piece := range r.pieces()[1:] {
			if len(piece.Data) > 200 {
				r.t.Errorf("a few keys took %d bytes", len(piece.Data))
			}
		}
	})
}

// A snapshot would save nothing here, and each would cost more than the last.
func TestAStateThatOnlyGrowsNeedsNoNewSnapshot(t *testing.T) {
	withStoredRig(t, inject.Hooks{}, func(r *storedRig) {
		r.addKeys(1000)
		r.checkpoint()
		for range 4 {
			r.addKeys(500)
			r.checkpoint()
		}
		r.reopen()
		r.wantStored(1000)
	})
}

func TestAStateThatOutgrowsASmallSnapshotIsFolded(t *testing.T) {
	if testing.Short() {
		t.Skip("needs a state that is not small")
	}
	withStoredRig(t, inject.Hooks{}, func(r *storedRig) {
		r.addKeys(1000)
		r.checkpoint()
		for r.keys < largeKeys {
			r.addKeys(r.keys / 2)
			r.checkpoint()
		}
		r.wantStored(1000)
		r.wantSnapshotByFolding()
	})
}

// wantSnapshotByFolding makes a snapshot due, and checks that neither it nor an image is taken of the live state.
func (r *storedRig) wantSnapshotByFolding() {
	r.t.Helper()
	// This is in the live state and in no entry, so it shows in any snapshot that is taken of the live state.
	tx := r.Lock()
	tx.WriteVolatile(&state.ConfigureNamespace{Name: "only/live"})
	tx.Unlock()

	r.addKeys(1)
	r.churn(2 * dueChurn)
	r.checkpoint()
	r.wantStored(r.keys)
	if bytes.Contains(r.pieces()[0].Data, []byte("only/live")) {
		r.t.Error("the snapshot was taken of the live state")
	}
	if len(r.image().State.Namespaces) > 0 {
		r.t.Error("the image was taken of the live state")
	}
}

func TestALargeStateIsFoldedAndNeverEncodedUnderTheLock(t *testing.T) {
	withStoredRig(t, inject.Hooks{}, func(r *storedRig) {
		r.makeLarge()
		r.wantSnapshotByFolding()
	})
}

func TestAStateThatShrinksGetsASmallSnapshot(t *testing.T) {
	withStoredRig(t, inject.Hooks{}, func(r *storedRig) {
		r.makeLarge()
		r.write(&state.ExpireKeys{Set: state.KeySetID{Owner: 1}, Cutoff: largeKeys - 5})
		r.keys = 5
		r.checkpoint()
		r.wantStored(5)
	})
}

func TestOpenTakesTheSnapshotThatACloseLeftDue(t *testing.T) {
	withStoredRig(t, inject.Hooks{}, func(r *storedRig) {
		r.makeLarge()
		r.write(&state.ExpireKeys{Set: state.KeySetID{Owner: 1}, Cutoff: largeKeys - 5})
		r.keys = 5
		r.reopen()
		r.wantStored(5)
	})
}

func TestASnapshotThatDoesNotFitHoldsUpNeitherCheckpointsNorOpen(t *testing.T) {
	var free atomic.Int64
	free.Store(1 << 40)
	hooks := inject.Hooks{FreeSpace: func(string) (int64, error) { return free.Load(), nil }}
	withStoredRig(t, hooks, func(r *storedRig) {
		r.makeLarge()
		free.Store(2 * smallSnapshot) // too little for two copies of a snapshot
		for range 8 {
			r.addKeys(1)
			r.churn(dueChurn / 8)
			r.checkpoint()
		}
		r.wantStored(largeKeys)
		r.reopen()
		r.wantStored(largeKeys)

		free.Store(1 << 40)
		r.addKeys(1)
		r.checkpoint()
		r.wantStored(r.keys)
	})
}

// damageKey changes every copy of a dedup key in the value logs.
func (r *storedRig) damageKey(number int) {
	r.t.Helper()
	key := useKey(number).Key
	logs, err := filepath.Glob(filepath.Join(r.dir, "badger", "*.vlog"))
	r.ok(err)
	for _, path := range logs {
		f, err := os.OpenFile(path, os.O_RDWR, 0)
		r.ok(err)
		info, err := f.Stat()
		r.ok(err)
		data := make([]byte, disk.DataEnd(f, info.Size()))
		_, err = f.ReadAt(data, 0)
		r.ok(err)
		_, err = f.WriteAt(bytes.ReplaceAll(data, key[:], make([]byte, len(key))), 0)
		r.ok(errors.Join(err, f.Close()))
	}
}

func TestDamagedPiecesStopNoImageAndAreReplacedFromMemory(t *testing.T) {
	withStoredRig(t, inject.Hooks{}, func(r *storedRig) {
		r.makeLarge()
		r.damageKey(1)
		r.wantImageOfEveryKey()
		r.addKeys(1)
		r.churn(dueChurn)
		r.checkpoint()
		r.wantStored(r.keys)
	})
}

func TestAnImageHasThePiecesThatAreOnTheirWayToTheStore(t *testing.T) {
	for _, at := range []store.Step{store.StepData, store.StepRoot, store.StepDelete, store.StepFold} {
		t.Run(string(at), func(t *testing.T) {
			var gate atomic.Pointer[chan struct{}]
			pause := func(step store.Step) error {
				if resume := gate.Load(); resume != nil && step == at {
					<-*resume
				}
				return nil
			}
			withStoredRig(t, inject.Hooks{StoreStep: pause, AlwaysFold: true, CheckpointAt: 1}, func(r *storedRig) {
				r.addKeys(5)
				synctest.Wait()
				resume := make(chan struct{})
				gate.Store(&resume)
				defer close(resume)
				for range 3 {
					r.addKeys(2)
					synctest.Wait()
					r.wantImageOfEveryKey()
				}
			})
		})
	}
}

// An image must hold all of its last frame, even when writers add to that frame while the image waits for it.
func TestAPositionNamesOneState(t *testing.T) {
	for name, alwaysFold := range map[string]bool{"small": false, "folded": true} {
		t.Run(name, func(t *testing.T) {
			withStoredRig(t, inject.Hooks{AlwaysFold: alwaysFold, CheckpointAt: 500}, func(r *storedRig) {
				keysAt := map[uint64]int{} // how many keys each frame ended with; guarded by the lock
				var writers sync.WaitGroup
				images := make([][]*Image, 4)
				for writer := range images {
					writers.Go(func() {
						for round := range 25 {
							tx := r.Lock()
							r.keys++
							tx.Write(useKey(r.keys))
							keysAt[tx.images.position+1] = r.keys
							tx.Unlock()
							image, err := r.Image(context.Background())
							if err != nil {
								r.t.Errorf("round %d: %v", round, err)
								return
							}
							image.Close()
							images[writer] = append(images[writer], image)
						}
					})
				}
				writers.Wait()
				for _, image := range slices.Concat(images...) {
					if got := image.State.ResidentKeys(); got != keysAt[image.Position] {
						r.t.Errorf("an image at %d has %d keys, and that frame ended with %d", image.Position, got, keysAt[image.Position])
					}
				}
				last := r.image().Position
				r.reopen()
				if got := r.image().Position; got != last {
					r.t.Errorf("the journal came to %d, and the images to %d", got, last)
				}
			})
		})
	}
}

var testFeature = format.DeclareFeature("for-tests")

// A watchedSegment calls beforeWrite with all that is written to it.
type watchedSegment struct {
	disk.File
	beforeWrite func([]byte)
}

func (s watchedSegment) WriteAt(p []byte, at int64) (int, error) {
	s.beforeWrite(p)
	return s.File.WriteAt(p, at)
}

func labelLists(dir string, feature format.Feature) bool {
	text, err := os.ReadFile(filepath.Join(dir, "FORMAT"))
	return err == nil && strings.Contains(string(text), fmt.Sprintf("feature %s\n", feature))
}

func TestAFeatureIsListedBeforeItsFirstFrameAndInEveryCopy(t *testing.T) {
	const needsIt = "needs/feature"
	var listedInTime atomic.Bool
	hooks := inject.Hooks{OpenJournal: func(path string) (disk.File, error) {
		file, err := disk.Open(path)
		return watchedSegment{file, func(frame []byte) {
			if bytes.Contains(frame, []byte(needsIt)) {
				listedInTime.Store(labelLists(filepath.Dir(path), testFeature))
			}
		}}, err
	}}
	withStoredRig(t, hooks, func(r *storedRig) {
		ctx := r.t.Context()
		if labelLists(r.dir, testFeature) {
			r.t.Error("the feature is listed before its first use")
		}
		r.ok(r.Update(ctx, func(tx *Tx) error {
			tx.UseFeature(testFeature)
			tx.Write(&state.ConfigureNamespace{Name: needsIt})
			return nil
		}))
		if !listedInTime.Load() {
			r.t.Error("the frame was written before the feature was listed")
		}

		r.close()
		salvaged, restored := r.t.TempDir(), r.t.TempDir()
		_, err := archive.Salvage(ctx, r.dir, salvaged, nil)
		r.open()
		r.ok(err)
		var backup bytes.Buffer
		image := r.image()
		r.ok(archive.Backup(ctx, &backup, archive.Image{State: image.State, Features: image.Features}, nil, nil))
		r.ok(archive.Restore(ctx, &backup, restored, nil))
		for name, dir := range map[string]string{"reopened": r.dir, "salvaged": salvaged, "restored": restored} {
			if !labelLists(dir, testFeature) {
				r.t.Errorf("the %s store does not list the feature", name)
			}
		}
	})
}
