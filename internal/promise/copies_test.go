package promise_test

// The files named encrypted-* and replica-* in testdata were written once, by fillEarly and fillLate, and must never be written again.

import (
	"bytes"
	"context"
	"flag"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/format"
	"github.com/brock/brock/internal/inject"
	"github.com/brock/brock/internal/testkit"
	replication "github.com/brock/brock/replica"
)

var smallFixtures = flag.String("write-small-fixtures", "", "write a new format's encrypted, replica and client fixtures to this directory, which must not exist")

var (
	encryptedFixture = fixture{format: 2, prefix: "encrypted-"}
	replicaFixture   = fixture{format: 2, prefix: "replica-"}

	// The key is spelled out here, so that no change to a helper can lock the fixtures.
	fixtureKeys = must(brock.NewKeys([]byte("the fixtures' key, of 32 bytes..")))
	replicaKeys = map[string]*brock.Keys{"plain": nil, "encrypted": fixtureKeys}

	picking = brock.SubscriptionConfig{Topic: "parcels", Name: "picking", Mode: brock.Shared, Start: brock.Earliest}
)

func TestWriteSmallFixtures(t *testing.T) {
	if *smallFixtures == "" {
		t.Skip("only for a new format, with -write-small-fixtures")
	}
	must(0, os.Mkdir(*smallFixtures, 0o750))
	synctest.Test(t, func(t *testing.T) {
		s := openSmall(t, t.TempDir(), fixtureKeys)
		fillEarly(s)
		must(0, s.Verify(s.Ctx)) // for its checkpoint
		fillLate(s)
		encryptedFixture.writeEndings(s)
	})
	for kind, keys := range replicaKeys {
		synctest.Test(t, func(t *testing.T) {
			writeReplica(openSmall(t, t.TempDir(), keys), replicaFixture.newFile(kind+".tar.gz"))
		})
	}
	synctest.Test(t, func(t *testing.T) {
		s := openSmall(t, t.TempDir(), nil)
		fillClients(s)
		clientsFixture.writeEndings(s)
	})
}

// openSmall makes layers of keys from few messages. The store closes with the test.
func openSmall(t *testing.T, dir string, keys *brock.Keys) *testkit.Store {
	t.Helper()
	s := &testkit.Store{TB: t, Ctx: t.Context(), Path: dir, Opts: options, Hooks: inject.Hooks{SpillKeysAt: 3}}
	s.Opts.Keys = keys
	s.Open()
	t.Cleanup(func() { testkit.Check(t, s.Close()) })
	return s
}

func (f fixture) newFile(name string) string { return filepath.Join(*smallFixtures, f.prefix+name) }

// writeEndings packs a store as a kill would leave it, then its backup, and then the store once it is closed.
func (f fixture) writeEndings(s *testkit.Store) {
	packAs := func(name string) {
		// The lock file of an open store names this machine.
		pack(testkit.ImageOf(s.TB, s.Path).Without("BALLAST").With("LOCK", testkit.StoredFile{}).Write(s.TB), f.newFile(name))
	}
	synctest.Wait()
	packAs("killed.tar.gz")
	writeGzip(f.newFile("backup.gz"), func(w io.Writer) error { return s.Backup(s.Ctx, w) })
	must(0, s.Close())
	packAs("closed.tar.gz")
}

// writeReplica leaves what fillEarly stores in the snapshot, and what fillLate stores a minute later in segments.
func writeReplica(s *testkit.Store, path string) {
	fillEarly(s)
	dir := s.TB.TempDir()
	ctx, stop := context.WithCancel(s.Ctx)
	replicator := must(replication.New(ctx, s.Log, replication.Config{To: replication.Dir(dir)}))
	stopped := testkit.InBackground(func() error { return replicator.Run(ctx) })
	must(0, replicator.Sync(ctx))
	time.Sleep(time.Minute)
	fillLate(s)
	must(0, replicator.Sync(ctx))
	stop()
	must(0, <-stopped)
	pack(dir, path)
}

func parcels(names ...string) (msgs []brock.Message) {
	for _, name := range names {
		msgs = append(msgs, brock.Message{Payload: []byte("parcel " + name), DedupKey: name})
	}
	return msgs
}

func pickOne(s *testkit.Store) {
	sub := s.MustSubscribe(picking)
	s.Consume(sub, 1)
	must(0, sub.Close())
}

// fillEarly leaves messages, an ack, a layer of dedup keys and the survivors of a compaction.
func fillEarly(s *testkit.Store) {
	kept := brock.TopicConfig{DedupWindow: brock.Unlimited, Retention: brock.Retention{KeepAckedFor: century}}
	must(s.MustConfigure("parcels", kept).Publish(s.Ctx, parcels("a", "b", "c")...))
	pickOne(s)
	pages := s.MustConfigure("pages", pagesConfig)
	must(pages.Publish(s.Ctx, version("home", "1", 1), version("home", "2", 2), version("help", "1", 3)))
	must(pages.Compact(s.Ctx))
	synctest.Wait()
}

// fillLate compacts first, so that no checkpoint follows the rest, and a killed store has that in its journal alone.
func fillLate(s *testkit.Store) {
	pages := s.MustTopic("pages")
	must(pages.Publish(s.Ctx, version("home", "3", 4)))
	must(pages.Compact(s.Ctx))
	must(s.MustTopic("parcels").Publish(s.Ctx, parcels("d")...))
	pickOne(s)
}

// wantEarlyAndLate opens a store that has had both fills, and checks all of it. It changes the store.
func wantEarlyAndLate(t *testing.T, dir string, keys *brock.Keys) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Hour) // to be past the time at which it was written
		s := openSmall(t, dir, keys)
		testkit.Check(t, s.Verify(s.Ctx))
		s.WantCompacted("pages", "help=1 home=3")
		s.WantReady(s.MustSubscribe(picking), "parcel c#1", "parcel d#1")
		must(s.MustTopic("parcels").Publish(s.Ctx, parcels("a", "d", "e")...))
		testkit.WantList(t, "parcels after two repeats and a new one", testkit.PayloadsOf(s.RecordsOf("parcels")),
			"parcel a", "parcel b", "parcel c", "parcel d", "parcel e")
	})
}

func wantNoParcelInTheClear(t *testing.T, files testkit.DirImage) {
	t.Helper()
	for name, file := range files {
		if bytes.Contains(file.Data, []byte("parcel")) {
			t.Errorf("%s is not encrypted", name)
		}
	}
}

func TestAnEncryptedStoreOpensAndSalvagesWholeWithItsKeyAlone(t *testing.T) {
	t.Parallel()
	encryptedFixture.forEachStore(t, func(t *testing.T, files testkit.DirImage) {
		t.Helper()
		dir, salvaged := files.Write(t), t.TempDir()
		testkit.WantList(t, "features", labelOf(t, dir).Features, format.Encryption)
		wantNoParcelInTheClear(t, files)
		for _, wrong := range []*brock.Keys{nil, testkit.Keys(1)} {
			testkit.WantError(t, testkit.ErrorOf(brock.Open(dir, brock.Options{Keys: wrong})), brock.ErrKey)
		}
		testkit.WantEqual(t, "the report", must(brock.Options{Keys: fixtureKeys}.Salvage(t.Context(), dir, salvaged)), brock.SalvageReport{})
		wantEarlyAndLate(t, salvaged, fixtureKeys)
		wantEarlyAndLate(t, dir, fixtureKeys)
	})
}

func TestAnEncryptedBackupRestoresWholeWithItsKeyAlone(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	testkit.WantError(t, brock.Restore(t.Context(), encryptedFixture.backup(), dir), brock.ErrKey)
	testkit.Check(t, brock.Options{Keys: fixtureKeys}.Restore(t.Context(), encryptedFixture.backup(), dir))
	wantEarlyAndLate(t, dir, fixtureKeys)
}

// forEachReplica runs a parallel test on a copy of the plain replica, and on one of the encrypted replica.
func forEachReplica(t *testing.T, test func(*testing.T, replication.Target, *brock.Keys)) {
	t.Helper()
	t.Parallel()
	for kind, keys := range replicaKeys {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			test(t, replication.Dir(replicaFixture.store(kind).Write(t)), keys)
		})
	}
}

func TestAReplicaRestoresWholeAndTakesItsNextWriter(t *testing.T) {
	forEachReplica(t, func(t *testing.T, from replication.Target, keys *brock.Keys) {
		t.Helper()
		testkit.Check(t, replication.Verify(t.Context(), from, keys))
		dir := t.TempDir()
		report := must(replication.Restore(t.Context(), from, dir, replication.RestoreOptions{Keys: keys}))
		report.Time = report.Time.UTC().Truncate(time.Second)
		testkit.WantEqual(t, "the report", report, replication.RestoreReport{Restored: true, Time: flowStart.Add(time.Minute)})
		wantEarlyAndLate(t, dir, keys)
		s := openSmall(t, dir, keys)
		testkit.Check(t, testkit.ErrorOf(replication.New(s.Ctx, s.Log, replication.Config{To: from})))
	})
}

func TestAReplicaRestoresToATimeBeforeItsLaterSegments(t *testing.T) {
	forEachReplica(t, func(t *testing.T, from replication.Target, keys *brock.Keys) {
		t.Helper()
		dir := t.TempDir()
		must(replication.Restore(t.Context(), from, dir, replication.RestoreOptions{Keys: keys, At: flowStart.Add(time.Second)}))
		synctest.Test(t, func(t *testing.T) {
			s := openSmall(t, dir, keys)
			s.WantCompacted("pages", "home=2 help=1")
			s.WantReady(s.MustSubscribe(picking), "parcel b#1", "parcel c#1")
		})
	})
}

func TestTheReplicaFixturesHaveOneSnapshotAndEveryKindOfObject(t *testing.T) {
	t.Parallel()
	for kind := range replicaKeys {
		objects := map[string]int{}
		for name := range replicaFixture.store(kind) {
			folder, _, _ := strings.Cut(name, "/")
			objects[folder]++
		}
		if objects["snapshots"] != 1 || objects["log"] < 2 || objects["snapshot-parts"]*objects["streams"]*objects["stream-parts"]*objects["stores"] == 0 {
			t.Errorf("the %s replica has %v", kind, objects)
		}
	}
}

func TestAnEncryptedReplicaNeedsItsKey(t *testing.T) {
	t.Parallel()
	files := replicaFixture.store("encrypted")
	wantNoParcelInTheClear(t, files)
	from := replication.Dir(files.Write(t))
	for _, wrong := range []*brock.Keys{nil, testkit.Keys(1)} {
		testkit.WantError(t, testkit.ErrorOf(replication.Restore(t.Context(), from, t.TempDir(), replication.RestoreOptions{Keys: wrong})), brock.ErrKey)
	}
}
