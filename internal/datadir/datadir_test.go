package datadir

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/brock/brock/internal/disk"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/format"
)

var knownFeature = format.DeclareFeature("known")

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func dirWith(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, contents := range files {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(contents), disk.FileMode))
	}
	return dir
}

func wantLabel(t *testing.T, dir string, want format.Label) {
	t.Helper()
	d, err := Open(dir, nil)
	check(t, err)
	if got := d.Label(); !got.Equal(want) {
		t.Errorf("the label is %v, want %v", got, want)
	}
	check(t, errors.Join(d.Verify(), d.Close()))
}

var (
	oldLabel = format.Label{Version: format.V1}
	newLabel = format.Label{Version: format.Current}
)

func TestACreationThatEitherVersionLeftUnfinishedStartsAgain(t *testing.T) {
	for _, draft := range []string{"", oldLabel.Text(format.StoreTitle), newLabel.Text(format.StoreTitle)} {
		wantLabel(t, dirWith(t, map[string]string{lockFile: "", witnessFile: string(newIdentity().encode()), formatDraft: draft}), newLabel)
	}
}

func TestOnlyUpgradeChangesTheFormat(t *testing.T) {
	dir := dirWith(t, map[string]string{
		witnessFile: string(newIdentity().encode()),
		formatFile:  oldLabel.Text(format.StoreTitle),
		formatDraft: "a draft that a crash tore, and that is longer than the next one",
	})
	wantLabel(t, dir, oldLabel)
	d, err := Open(dir, nil)
	check(t, err)
	check(t, errors.Join(d.Upgrade(nil), d.Close()))
	wantLabel(t, dir, newLabel)
}

func TestOnlyAKnownFeatureCanBeUsed(t *testing.T) {
	dir := t.TempDir()
	d, err := Open(dir, nil)
	check(t, err)
	check(t, d.UseFeatures(knownFeature))
	err = d.UseFeatures("undeclared")
	if !errors.Is(err, fault.ErrInvalid) || !strings.Contains(err.Error(), "undeclared") {
		t.Errorf("got %v", err)
	}
	check(t, d.Close())
	wantLabel(t, dir, newLabel.With(knownFeature))
}
