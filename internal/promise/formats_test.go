package promise_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/format"
	"github.com/brock/brock/internal/state"
	"github.com/brock/brock/internal/store"
	"github.com/brock/brock/internal/testkit"
)

func formatOf(t *testing.T, dir string) format.Version {
	t.Helper()
	return labelOf(t, dir).Version
}

func labelOf(t *testing.T, dir string) format.Label {
	t.Helper()
	label, whole := format.ParseLabel(format.StoreTitle, string(must(os.ReadFile(filepath.Join(dir, "FORMAT")))))
	if !whole {
		t.Fatal("the FORMAT file is damaged")
	}
	return label
}

func wantUntouched(t *testing.T, dir string, before testkit.DirImage) {
	t.Helper()
	if !reflect.DeepEqual(testkit.ImageOf(t, dir), before) {
		t.Errorf("%s has changed", dir)
	}
}

// forEachStore runs a parallel test on the closed store and on the killed one.
func (f fixture) forEachStore(t *testing.T, test func(*testing.T, testkit.DirImage)) {
	t.Helper()
	for _, ending := range endings {
		t.Run(fmt.Sprintf("format %d %s", f.format, ending), func(t *testing.T) {
			if testing.Short() && ending == "killed" {
				t.Skip("unpacks 90 MB that Badger had reserved")
			}
			t.Parallel()
			test(t, f.store(ending))
		})
	}
}

func TestEveryFormatOpensWhole(t *testing.T) {
	t.Parallel()
	for _, f := range []fixture{format1, format2} {
		f.forEachStore(t, func(t *testing.T, files testkit.DirImage) {
			t.Helper()
			dir := files.Write(t)
			testkit.WantEqual(t, "the fixture's format", formatOf(t, dir), format.Version(f.format))
			wantWhole(t, dir, f.written)
			testkit.WantEqual(t, "the format after Open", formatOf(t, dir), format.Current)
		})
	}
}

func TestFixturesOfFormat2HaveASnapshotAndChanges(t *testing.T) {
	t.Parallel()
	format2.forEachStore(t, func(t *testing.T, files testkit.DirImage) {
		t.Helper()
		wreck := must(store.Scavenge(t.Context(), filepath.Join(files.Write(t), "badger"), nil, func(int64) {}))
		changed := 0
		must(wreck.Load(wreck.Checkpoints()[0], func(piece state.Piece) error {
			if !piece.Snapshot {
				changed += len(piece.Data)
			}
			return nil
		}))
		if changed == 0 {
			t.Error("the fixture would not notice a change to how changes are stored")
		}
	})
}

func TestEveryFormatRestoresWhole(t *testing.T) {
	t.Parallel()
	for _, f := range []fixture{format1, format2} {
		dir := t.TempDir()
		testkit.Check(t, brock.Restore(t.Context(), f.backup(), dir))
		testkit.WantEqual(t, "the restored format", formatOf(t, dir), format.Current)
		wantWhole(t, dir, f.written)
	}
}

func TestEveryFormatSalvagesWholeAndUntouched(t *testing.T) {
	t.Parallel()
	for _, f := range []fixture{format1, format2} {
		f.forEachStore(t, func(t *testing.T, files testkit.DirImage) {
			t.Helper()
			dir := files.Write(t)
			wantSalvagedWhole(t, dir, f.written)
			wantUntouched(t, dir, files)
		})
	}
}

func wantSalvagedWhole(t *testing.T, dir, written string) {
	t.Helper()
	salvaged := t.TempDir()
	report, err := brock.Salvage(t.Context(), dir, salvaged)
	testkit.Check(t, err)
	testkit.WantEqual(t, "the report", report, brock.SalvageReport{})
	wantWhole(t, salvaged, written)
}

// An upgraded store has chunks of both formats, and its value logs still hold the old roots and pieces.
func TestAnUpgradedStoreReopensBacksUpAndSalvagesWhole(t *testing.T) {
	t.Parallel()
	format1.forEachStore(t, func(t *testing.T, files testkit.DirImage) {
		t.Helper()
		dir, restored := files.Write(t), t.TempDir()
		log := must(brock.Open(dir, options))
		var backup bytes.Buffer
		testkit.Check(t, log.Backup(t.Context(), &backup))
		testkit.Check(t, log.Close())
		testkit.Check(t, brock.Restore(t.Context(), &backup, restored))
		wantWhole(t, restored, format1.written)
		wantSalvagedWhole(t, dir, format1.written)
		wantWhole(t, dir, format1.written)
	})
}

func TestAnUnknownFeatureIsRefusedByNameAndUntouched(t *testing.T) {
	t.Parallel()
	format2.forEachStore(t, func(t *testing.T, files testkit.DirImage) {
		t.Helper()
		label := []byte(format.Label{}.With("teleport").Text(format.StoreTitle))
		// Without its lock file, even taking the lock would show.
		files = files.Without("LOCK").With("FORMAT", testkit.StoredFile{Data: label, Size: int64(len(label))})
		dir := files.Write(t)
		testkit.WantError(t, testkit.ErrorOf(brock.Open(dir, options)), brock.ErrInvalid, "teleport", dir)
		testkit.WantError(t, testkit.ErrorOf(brock.Salvage(t.Context(), dir, t.TempDir())), brock.ErrInvalid, "teleport", dir)
		wantUntouched(t, dir, files)
	})
}
