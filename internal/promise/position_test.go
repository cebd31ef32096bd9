package promise_test

import (
	"bytes"
	"context"
	"io"
	"testing"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/archive"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/testkit"
)

func positionIn(t *testing.T, backup io.Reader) uint64 {
	t.Helper()
	return must(archive.ReadBackup(t.Context(), backup, nil, func(uint64, record.Chunk) error { return nil })).Position
}

func backupOf(s *testkit.Store) *bytes.Buffer {
	var backup bytes.Buffer
	testkit.Check(s.TB, s.Backup(s.Ctx, &backup))
	return &backup
}

func TestFrameNumbersGoOnAcrossOpensAndCopies(t *testing.T) {
	t.Parallel()
	s := testkit.OpenStore(t, options)
	testkit.WantEqual(t, "a new store", positionIn(t, backupOf(s)), 0)
	s.Publish("orders", "first")
	position := positionIn(t, backupOf(s))

	// Each way leads to a store that is where the last one was, and goes on from there.
	for _, way := range []struct {
		name string
		next func() (dir string)
	}{
		{"a clean close", func() string {
			testkit.Check(t, s.Close())
			return s.Path
		}},
		{"a crash", func() string { return testkit.ImageOf(t, s.Path).Write(t) }},
		{"a restore", func() string {
			dir := t.TempDir()
			testkit.Check(t, brock.Restore(t.Context(), backupOf(s), dir))
			return dir
		}},
		{"a salvage after a crash", func() string {
			dir := t.TempDir()
			must(brock.Salvage(t.Context(), testkit.ImageOf(t, s.Path).Write(t), dir))
			return dir
		}},
	} {
		s = must(testkit.OpenAt(t, way.next()))
		testkit.WantEqual(t, "after "+way.name, positionIn(t, backupOf(s)), position)
		s.Publish("orders", "one frame")
		s.Publish("orders", "another")
		position += 2
		testkit.WantEqual(t, "two commits after "+way.name, positionIn(t, backupOf(s)), position)
	}
}

// What a Run has in hand is no part of the state, so an Open after one changes neither that nor the position.
func TestARestartAfterARunKeepsThePosition(t *testing.T) {
	t.Parallel()
	s := testkit.OpenStore(t, options)
	s.Publish("orders", "one")
	running, stop := context.WithCancel(s.Ctx)
	defer stop()
	testkit.Check(t, s.MustSubscribe(testkit.BillingConfig(brock.Shared)).Run(running, func(context.Context, *brock.Delivery) error {
		stop()
		return nil
	}))
	before := positionIn(t, backupOf(s))
	crashed := must(testkit.OpenAt(t, testkit.ImageOf(t, s.Path).Write(t)))
	testkit.WantEqual(t, "the position after the crash", positionIn(t, backupOf(crashed)), before)
}

func TestFixturesKeepTheirPosition(t *testing.T) {
	t.Parallel()
	testkit.WantEqual(t, "a backup of format 1", positionIn(t, format1.backup()), 0)
	dir := t.TempDir()
	testkit.Check(t, brock.Restore(t.Context(), format2.backup(), dir))
	stored := positionIn(t, format2.backup())
	if restored := positionIn(t, backupOf(must(testkit.OpenAt(t, dir)))); stored == 0 || restored != stored {
		t.Errorf("the backup is at %d, and the store restored from it at %d", stored, restored)
	}
}
