package encryption_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/testkit"
)

// secret is in everything that a user gives the store.
const secret = "sesame"

func encrypted(keys *brock.Keys) brock.Options {
	return brock.Options{Keys: keys, MaintenanceInterval: brock.Unlimited, Logger: slog.New(slog.DiscardHandler)}
}

// fill puts the secret in every kind of thing that a store holds: in survivors, in checkpoints, and in the journal.
func fill(s *testkit.Store) {
	const topic = secret + "/" + secret
	testkit.Check(s.TB, s.ConfigureNamespace(s.Ctx, secret, brock.TopicConfig{Compaction: testkit.CompactionOn}))
	sub := s.MustSubscribe(brock.SubscriptionConfig{Topic: topic, Name: secret, Mode: brock.Shared})
	producer := testkit.Must(s.OpenProducer(topic, secret, false))
	round := func(name string, size int) {
		m := brock.Message{
			Key: secret + name, Payload: binary.AppendVarint(nil, int64(size*len(secret))), ContentType: secret, DedupKey: secret + name,
			Properties: map[string]string{secret: secret}, Schema: `{"type":"string","doc":"` + secret + `"}`,
		}
		m.Payload = append(m.Payload, strings.Repeat(secret, size)...)
		later := m
		later.DedupKey, later.Schedule = "", &brock.Schedule{Name: secret + name, At: time.Now().Add(time.Hour)}
		testkit.Must(producer.Publish(s.Ctx, m, later))
		testkit.Check(s.TB, sub.Nack(s.Ctx, testkit.Must(sub.Receive(s.Ctx)), brock.Permanent(fmt.Errorf("open %s", secret))))
	}
	round("large", 400_000)
	testkit.Must(s.MustTopic(topic).Compact(s.Ctx))
	testkit.Check(s.TB, s.Verify(s.Ctx)) // for its checkpoint
	round("small", 1)
}

func filesWithSecret(image testkit.DirImage) (names []string) {
	for name, f := range image {
		if strings.Contains(name, secret) || bytes.Contains(f.Data, []byte(secret)) {
			names = append(names, filepath.Ext(name)+strings.Split(filepath.Base(name), "-")[0][:1])
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func backupOf(s *testkit.Store) []byte {
	var backup bytes.Buffer
	testkit.Check(s.TB, s.Backup(s.Ctx, &backup))
	return backup.Bytes()
}

func contentsOf(s *testkit.Store) map[string][]brock.Record {
	contents := map[string][]brock.Record{}
	for _, topic := range s.TopicNames() {
		contents[topic] = s.RecordsOf(topic)
	}
	return contents
}

// wantOpens checks that a directory opens with the keys, is whole, and has the contents.
func wantOpens(t *testing.T, dir string, opts brock.Options, contents map[string][]brock.Record) {
	t.Helper()
	s := &testkit.Store{TB: t, Ctx: t.Context(), Path: dir, Opts: opts}
	s.Open()
	defer func() { testkit.Check(t, s.Close()) }()
	testkit.Check(t, s.Verify(s.Ctx))
	testkit.WantEqual(t, "it has the same messages", reflect.DeepEqual(contentsOf(s), contents), true)
}

func TestNothingIsReadableWithoutTheKey(t *testing.T) {
	t.Parallel()
	plain := testkit.OpenStore(t, encrypted(nil))
	fill(plain)
	testkit.WantList(t, "the search finds a value log and the journal", filesWithSecret(testkit.ImageOf(t, plain.Path)), ".vlog0", "j")

	opts := encrypted(testkit.Keys(1))
	s := testkit.OpenStore(t, opts)
	fill(s)
	contents, crashed, backup := contentsOf(s), testkit.ImageOf(t, s.Path), backupOf(s)
	testkit.Check(t, s.Close())
	testkit.WantEqual(t, "the backup has the secret", bytes.Contains(backup, []byte(secret)), false)

	restored, salvaged, fromPlain, salvagedPlain := t.TempDir(), t.TempDir(), t.TempDir(), t.TempDir()
	testkit.Check(t, opts.Restore(s.Ctx, bytes.NewReader(backup), restored))
	testkit.WantEqual(t, "the report", testkit.Must(opts.Salvage(s.Ctx, crashed.Write(t), salvaged)), brock.SalvageReport{})
	testkit.WantList(t, "files of a crash", filesWithSecret(crashed))
	readOnly := opts
	readOnly.ReadOnly = true
	wantOpens(t, crashed.Write(t), readOnly, contents)
	for _, dir := range []string{s.Path, crashed.Write(t), restored, salvaged} {
		wantOpens(t, dir, opts, contents)
		testkit.WantList(t, "files", filesWithSecret(testkit.ImageOf(t, dir)))
	}

	contents = contentsOf(plain)
	testkit.Check(t, opts.Restore(s.Ctx, bytes.NewReader(backupOf(plain)), fromPlain))
	testkit.Check(t, plain.Close())
	testkit.Must(opts.Salvage(s.Ctx, plain.Path, salvagedPlain))
	for _, dir := range []string{fromPlain, salvagedPlain} {
		wantOpens(t, dir, opts, contents)
		testkit.WantList(t, "files", filesWithSecret(testkit.ImageOf(t, dir)))
	}
}

// small returns a store that has crashed, with a backup and what both hold.
func small(t *testing.T, keys *brock.Keys) (crashed testkit.DirImage, backup []byte, contents map[string][]brock.Record) {
	t.Helper()
	s := testkit.OpenStore(t, encrypted(keys))
	s.Publish("orders", "stored")
	s.Reopen()
	s.Publish("orders", "in the journal")
	return testkit.ImageOf(t, s.Path).Without("BALLAST"), backupOf(s), contentsOf(s)
}

func TestAKeyThatDoesNotFitTouchesNothing(t *testing.T) {
	t.Parallel()
	locked, backup, _ := small(t, testkit.Keys(1))
	plain, _, _ := small(t, nil)
	for _, c := range []struct {
		store testkit.DirImage
		keys  *brock.Keys
		cause string
	}{
		{locked, nil, "no key was given"},
		{locked, testkit.Keys(2, 3), "another key"},
		{plain, testkit.Keys(1), "is not encrypted"},
	} {
		dir := c.store.Without("LOCK").Write(t)
		before := testkit.ImageOf(t, dir)
		opts := encrypted(c.keys)
		for _, opts.ReadOnly = range []bool{false, true} {
			testkit.WantError(t, testkit.ErrorOf(brock.Open(dir, opts)), brock.ErrKey, dir, c.cause)
		}
		if c.store["KEY-0"].Size > 0 {
			to := filepath.Join(t.TempDir(), "new")
			testkit.WantError(t, testkit.ErrorOf(opts.Salvage(t.Context(), dir, to)), brock.ErrKey, c.cause)
			testkit.WantError(t, opts.Restore(t.Context(), bytes.NewReader(backup), to), brock.ErrKey, "the backup", c.cause)
			testkit.WantError(t, testkit.ErrorOf(os.Stat(to)), fs.ErrNotExist)
		}
		testkit.WantEqual(t, "untouched", reflect.DeepEqual(testkit.ImageOf(t, dir), before), true)
	}
}

func TestARotationMayStopAtAnyStep(t *testing.T) {
	t.Parallel()
	before, oldBackup, contents := small(t, testkit.Keys(1))
	rotated := before.Write(t)
	wantOpens(t, rotated, encrypted(testkit.Keys(2, 1)), contents)
	newRecord := testkit.ImageOf(t, rotated)["KEY-0"]
	torn := testkit.StoredFile{Data: newRecord.Data[:20], Size: newRecord.Size}
	half := before.With("KEY-0", newRecord)
	for step, image := range []testkit.DirImage{
		before.With("KEY.new", torn), before.With("KEY.new", newRecord), half, half.With("KEY.new", torn), half.With("KEY.new", newRecord),
	} {
		t.Run(fmt.Sprint(step), func(t *testing.T) {
			t.Parallel()
			dir := image.Write(t)
			wantOpens(t, dir, encrypted(testkit.Keys(2, 1)), contents)
			testkit.WantError(t, testkit.ErrorOf(brock.Open(dir, encrypted(testkit.Keys(1)))), brock.ErrKey)
			testkit.WantError(t, testkit.ErrorOf(os.Stat(filepath.Join(dir, "KEY.new"))), fs.ErrNotExist)
			wantOpens(t, dir, encrypted(testkit.Keys(2)), contents)
		})
	}

	// A backup keeps the key that it was made with.
	testkit.WantError(t, encrypted(testkit.Keys(2)).Restore(t.Context(), bytes.NewReader(oldBackup), t.TempDir()), brock.ErrKey)
	restored := t.TempDir()
	testkit.Check(t, encrypted(testkit.Keys(2, 1)).Restore(t.Context(), bytes.NewReader(oldBackup), restored))
	wantOpens(t, restored, encrypted(testkit.Keys(2)), contents)
}

func TestReadOnlyRotatesNothing(t *testing.T) {
	t.Parallel()
	image, _, contents := small(t, testkit.Keys(1))
	dir, opts := image.Write(t), encrypted(testkit.Keys(2, 1))
	opts.ReadOnly = true
	wantOpens(t, dir, opts, contents)
	testkit.WantEqual(t, "untouched", reflect.DeepEqual(testkit.ImageOf(t, dir), image), true)
}

func TestKeyFiles(t *testing.T) {
	t.Parallel()
	opts := encrypted(testkit.Keys(1))
	image, _, contents := small(t, opts.Keys)
	other, _, _ := small(t, opts.Keys)
	for cause, damaged := range map[string]testkit.DirImage{
		"missing or damaged": image.Without("KEY-0").Flipped("KEY-1", 30),
		"different stores":   image.With("KEY-0", other["KEY-0"]),
		"root record":        image.With("KEY-0", other["KEY-0"]).With("KEY-1", other["KEY-1"]),
	} {
		testkit.WantError(t, testkit.ErrorOf(brock.Open(damaged.Write(t), opts)), brock.ErrCorrupt, cause)
	}

	// An interrupted creation leaves key files and no label. It can be begun again, with keys or without.
	for _, keys := range []*brock.Keys{nil, testkit.Keys(2)} {
		dir := t.TempDir()
		testkit.Check(t, os.WriteFile(filepath.Join(dir, "KEY-0"), other["KEY-0"].Data, 0o600))
		testkit.Check(t, os.Truncate(filepath.Join(dir, "KEY-0"), other["KEY-0"].Size))
		wantOpens(t, dir, encrypted(keys), map[string][]brock.Record{})
		testkit.WantEqual(t, "it has a key file", testkit.ImageOf(t, dir)["KEY-0"].Size > 0, keys != nil)
	}

	// A Log that loses both stops, and writes them again as it closes.
	dir := image.Write(t)
	log := testkit.Must(brock.Open(dir, opts))
	testkit.Check(t, os.Remove(filepath.Join(dir, "KEY-0")))
	testkit.Check(t, os.Remove(filepath.Join(dir, "KEY-1")))
	testkit.WantError(t, log.Err(), fs.ErrNotExist, "KEY-0")
	testkit.WantError(t, log.Close(), fs.ErrNotExist)
	wantOpens(t, dir, opts, contents)
}

// blocksOf splits a backup into its label, and its blocks without their checksums.
func blocksOf(backup []byte) (label []byte, blocks [][]byte) {
	end := bytes.Index(backup, []byte("checksum ")) + len("checksum 12345678\n")
	for rest := backup[end:]; len(rest) > 0; {
		size := 5 + int(binary.LittleEndian.Uint32(rest[1:]))
		blocks, rest = append(blocks, rest[:size]), rest[size+4:]
	}
	return backup[:end], blocks
}

func withChecksums(label []byte, blocks ...[]byte) []byte {
	backup, sum := slices.Clone(label), uint32(0)
	for _, block := range blocks {
		sum = crc32.Update(sum, crc32.MakeTable(crc32.Castagnoli), block)
		backup = binary.LittleEndian.AppendUint32(append(backup, block...), sum)
	}
	return backup
}

func TestAnEditedBackupIsRefusedEvenWithItsChecksumsMended(t *testing.T) {
	t.Parallel()
	opts := encrypted(testkit.Keys(1))
	_, backup, _ := small(t, opts.Keys)
	label, blocks := blocksOf(backup)
	testkit.WantEqual(t, "put together again", withChecksums(label, blocks...), backup)
	for i := 1; i < len(blocks); i++ {
		changed := slices.Clone(blocks[i])
		changed[len(changed)-1] ^= 1
		for _, instead := range [][][]byte{{changed}, {blocks[i], blocks[i]}, {}} {
			edited := withChecksums(label, slices.Concat(blocks[:i], instead, blocks[i+1:])...)
			testkit.WantError(t, opts.Restore(t.Context(), bytes.NewReader(edited), t.TempDir()), brock.ErrCorrupt)
		}
	}
}

func TestKeysAreCheckedAndNeverPrinted(t *testing.T) {
	t.Parallel()
	testkit.WantError(t, testkit.ErrorOf(brock.NewKeys([]byte("short"))), brock.ErrInvalid, "key 1 has 5 bytes")
	testkit.WantError(t, testkit.ErrorOf(brock.NewKeys(testkit.Key(1), make([]byte, 32))), brock.ErrInvalid, "key 2 is all zeros")
	testkit.WantError(t, testkit.ErrorOf(brock.Open(t.TempDir(), encrypted(new(brock.Keys)))), brock.ErrInvalid, "NewKeys")
	testkit.WantError(t, encrypted(new(brock.Keys)).Restore(t.Context(), strings.NewReader(""), t.TempDir()), brock.ErrInvalid, "NewKeys")

	key := testkit.Key(1)
	keys := testkit.Must(brock.NewKeys(key))
	clear(key)
	s := testkit.OpenStore(t, encrypted(keys))
	testkit.WantEqual(t, "printed", fmt.Sprintf("%v %+v %s", keys, *keys, testkit.Must(json.Marshal(s.Options().Keys))), "brock.Keys brock.Keys {}") //nolint:staticcheck // the point is that it gives nothing
	s.Opts.Keys = testkit.Keys(1)
	s.Reopen()
}
