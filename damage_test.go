package brock_test

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/disk"
)

var damagePlaces = flag.Int("damage-places", 2, "at how many places to flip and cut each file, besides its ends")

// A storedFile is data and then zeros up to size, since Badger's files are sparse.
type storedFile struct {
	data []byte
	size int64
}

// A dirImage is every file of a store, by relative path with slashes.
type dirImage map[string]storedFile

func imageOf(tb testing.TB, dir string) dirImage {
	tb.Helper()
	image := dirImage{}
	check(tb, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		f := must(os.Open(filepath.Join(dir, name)))
		size := must(f.Stat()).Size()
		data := make([]byte, disk.DataEnd(f, size))
		_, err = io.ReadFull(io.NewSectionReader(f, 0, size), data)
		image[name] = storedFile{bytes.TrimRight(data, "\x00"), size}
		return errors.Join(err, f.Close())
	}))
	return image
}

func (image dirImage) write(tb testing.TB) (dir string) {
	tb.Helper()
	dir = tb.TempDir()
	check(tb, os.Mkdir(filepath.Join(dir, "badger"), 0o700))
	for name, f := range image {
		check(tb, os.WriteFile(filepath.Join(dir, name), f.data, 0o600))
		check(tb, os.Truncate(filepath.Join(dir, name), f.size))
	}
	return dir
}

func (image dirImage) flipped(name string, at int) dirImage {
	f := image[name]
	data := make([]byte, max(len(f.data), at+1))
	copy(data, f.data)
	data[at] ^= 0x40
	return image.with(name, storedFile{data, f.size})
}

func (image dirImage) cut(name string, size int) dirImage {
	data := image[name].data
	return image.with(name, storedFile{data[:min(size, len(data))], int64(size)})
}

func (image dirImage) with(name string, f storedFile) dirImage {
	image = maps.Clone(image)
	image[name] = f
	return image
}

func (image dirImage) without(name string) dirImage {
	image = maps.Clone(image)
	delete(image, name)
	return image
}

func (image dirImage) named(suffix string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(image)), func(name string) bool { return !strings.HasSuffix(name, suffix) })
}

// inValueLog returns the last place where a value log holds text.
func (image dirImage) inValueLog(tb testing.TB, text string) (name string, at int) {
	tb.Helper()
	for _, name := range slices.Backward(image.named(".vlog")) {
		if at := bytes.LastIndex(image[name].data, []byte(text)); at >= 0 {
			return name, at
		}
	}
	tb.Fatalf("no value log holds %q", text)
	return "", 0
}

// openAt opens a directory that the test has made.
func openAt(tb testing.TB, dir string) (*store, error) {
	tb.Helper()
	s := &store{tb: tb, ctx: tb.Context(), dir: dir, opts: manualUpkeep}
	s.opts.Logger = slog.New(slog.DiscardHandler)
	var err error
	if s.Log, err = brock.Open(dir, s.opts); err == nil {
		tb.Cleanup(func() { check(tb, s.Close()) })
	}
	return s, err
}

// A specimen is a store's files, and what they hold.
type specimen struct {
	dirImage
	records  map[string][]brock.Record
	backlogs map[string]int64
}

func backlogsOf(s *store) map[string]int64 {
	backlogs := map[string]int64{}
	for _, topic := range s.Stats().Topics {
		for _, sub := range topic.Subscriptions {
			backlogs[topic.Name+" "+sub.Name] = sub.Backlog
		}
	}
	return backlogs
}

// specimens returns one store of three sessions as Close leaves it, and as a
// crash does: with commits in tables, in the memtable's log and in the journal.
func specimens(t *testing.T) map[string]specimen {
	t.Helper()
	s := openStore(t, manualUpkeep)
	s.partitioned("spread", 2)
	must(s.ConfigureTopic(s.ctx, "keyed", brock.TopicConfig{Compaction: compactionOn}))
	round := func(n int) {
		for _, topic := range []string{"orders", "spread", "keyed"} {
			var msgs []brock.Message
			for i := range 4 {
				msgs = append(msgs, brock.Message{Key: fmt.Sprint(n + i), Payload: fmt.Appendf(nil, "%s-%d-%d%100s", topic, n, i, "")})
			}
			must(s.topic(topic).Publish(s.ctx, msgs...))
		}
		sub := s.subscribe(billingConfig(brock.Shared))
		check(t, sub.Ack(s.ctx, must(sub.ReceiveBatch(s.ctx, 2))[1]))
		check(t, sub.Close())
	}
	round(1)
	s.reopen()
	round(2)
	must(s.topic("keyed").Compact(s.ctx))
	s.reopen()
	round(3)
	check(t, s.Verify(s.ctx)) // for its checkpoint
	round(4)

	records := map[string][]brock.Record{}
	for _, topic := range s.topicNames() {
		records[topic] = s.recordsOf(topic)
	}
	backlogs, crashed := backlogsOf(s), imageOf(t, s.dir)
	check(t, s.Close())
	return map[string]specimen{"crashed": {crashed, records, backlogs}, "closed": {imageOf(t, s.dir), records, backlogs}}
}

func byID(records []brock.Record) map[brock.ID]brock.Record {
	m := map[brock.ID]brock.Record{}
	for _, r := range records {
		m[r.ID] = r
	}
	return m
}

// checkOpen opens a damaged copy and reads it all. It returns Open's error, or the topics that cannot be read.
func (sp specimen) checkOpen(t *testing.T, damaged dirImage) (unreadable []string, _ error) {
	t.Helper()
	dir := damaged.write(t)
	before := imageOf(t, dir)
	s, err := openAt(t, dir)
	if err != nil {
		wantError(t, err, brock.ErrCorrupt)
		if !strings.Contains(err.Error(), dir) && !strings.Contains(err.Error(), "journal") {
			t.Errorf("the error names no file: %v", err)
		}
		after := imageOf(t, dir)
		for _, name := range append(before.named(".sst"), before.named(".vlog")...) {
			const header = 20 // a log no longer than this holds nothing
			if len(before[name].data) > header && !bytes.Equal(after[name].data, before[name].data) {
				t.Errorf("a failed Open changed %s: %v", name, err)
			}
		}
		return nil, err
	}
	wantEqual(t, "backlogs", backlogsOf(s), sp.backlogs)
	verified := s.Verify(s.ctx)
	for _, topic := range slices.Sorted(maps.Keys(sp.records)) {
		want, read := byID(sp.records[topic]), 0
		var failed error
		for r, err := range must(s.LookupTopic(s.ctx, topic)).Read(s.ctx, brock.ReadOptions{}) {
			if failed = err; err == nil {
				wantEqual(t, "a message", r, want[r.ID])
				read++
			}
		}
		if failed == nil {
			wantEqual(t, "messages in "+topic, read, len(want))
			failed = lastError(s.topic(topic).Read(s.ctx, brock.ReadOptions{Compacted: true}))
		}
		if failed != nil {
			wantError(t, failed, brock.ErrCorrupt, topic)
			wantError(t, verified, brock.ErrCorrupt, topic)
			unreadable = append(unreadable, filepath.Base(topic))
		}
	}
	if unreadable == nil {
		check(t, verified)
	}
	return unreadable, nil
}

// checkSalvage salvages a damaged copy, and checks the result against the report.
func (sp specimen) checkSalvage(t *testing.T, damaged dirImage) brock.SalvageReport {
	t.Helper()
	from, to := damaged.write(t), filepath.Join(t.TempDir(), "salvaged")
	before := imageOf(t, from)
	report, err := brock.Salvage(t.Context(), from, to)
	check(t, err)
	if !reflect.DeepEqual(imageOf(t, from), before) {
		t.Error("Salvage changed its source")
	}
	s := must(openAt(t, to))
	check(t, s.Verify(s.ctx))
	if len(report.Problems) == 0 {
		wantEqual(t, "salvaged backlogs", backlogsOf(s), sp.backlogs)
	}
	for topic, records := range sp.records {
		got, want := byID(s.recordsOf(topic)), byID(records)
		for id, r := range got {
			wantEqual(t, "a salvaged message", r, want[id])
		}
		// Whatever the raw log still has, a compacted reader gets its key too.
		keys := map[string]bool{}
		for _, r := range collect(t, s.topic(topic).Read(s.ctx, brock.ReadOptions{Compacted: true})) {
			keys[r.Key] = true
		}
		for _, r := range got {
			wantEqual(t, "a compacted reader has key "+r.Key, keys[r.Key], true)
		}
		heads := s.topic(topic).Stats().Heads
		for id := range want {
			_, present := got[id]
			listed := slices.ContainsFunc(report.Lost, func(l brock.LostRange) bool {
				return l.Topic == topic && l.Partition == id.Partition && l.From <= id.Seq && id.Seq <= l.To
			})
			// Nothing can list messages of which no trace is left.
			traceless := len(report.Problems) > 0 && (id.Partition >= len(heads) || id.Seq > heads[id.Partition])
			if present == (listed || traceless) {
				t.Errorf("%s %v is present: %v, with the report %+v", topic, id, present, report)
			}
		}
	}
	return report
}

func TestDamageToEveryFile(t *testing.T) {
	t.Parallel()
	for ending, sp := range specimens(t) {
		copies := map[string]dirImage{}
		for name, f := range sp.dirImage {
			copies[name+" removed"] = sp.without(name)
			if f.size == 0 {
				continue
			}
			used := max(len(f.data), 1)
			copies[name+" emptied"] = sp.cut(name, 0)
			copies[name+" flipped at 0"] = sp.flipped(name, 0)
			copies[fmt.Sprint(name, " flipped at ", used-1)] = sp.flipped(name, used-1)
			for i := range *damagePlaces {
				at := used * (i + 1) / (*damagePlaces + 1)
				if copies[fmt.Sprint(name, " flipped at ", at)] = sp.flipped(name, at); i%2 == 1 {
					copies[fmt.Sprint(name, " cut at ", at)] = sp.cut(name, at)
				}
			}
		}
		for what, damaged := range copies {
			t.Run(ending+" "+filepath.Base(what), func(t *testing.T) {
				t.Parallel()
				unreadable, err := sp.checkOpen(t, damaged)
				report := sp.checkSalvage(t, damaged)
				if err == nil && unreadable == nil && len(report.Lost) > 0 {
					t.Errorf("Salvage lost what Open could read: %+v", report)
				}
			})
		}
	}
}

func TestDamagedChunkSparesOtherTopics(t *testing.T) {
	t.Parallel()
	for _, sp := range specimens(t) {
		log, payload := sp.inValueLog(t, "orders-3-0")
		if logs := sp.named(".vlog"); log != logs[len(logs)-1] {
			t.Fatalf("the chunk is in %s, which is not the last of %v", log, logs)
		}
		entry := bytes.LastIndex(sp.dirImage[log].data[:payload], []byte{0, 0, 25})
		for _, at := range []int{entry, entry + 2, entry + 4, entry + 10, payload} { // flags, two lengths, key and value
			unreadable, err := sp.checkOpen(t, sp.flipped(log, at))
			check(t, err)
			wantList(t, "unreadable topics", unreadable, "orders")
		}
		wantEqual(t, "the report", sp.checkSalvage(t, sp.flipped(log, payload)),
			brock.SalvageReport{Lost: []brock.LostRange{{Topic: "public/default/orders", From: 9, To: 12}}})
	}
}

func TestDamagedChunkSparesOtherTopicsAcrossARewrite(t *testing.T) {
	t.Parallel()
	s := openStore(t, manualUpkeep)
	s.publish("hurt", "fragile")
	s.publish("bystander", "kept")
	s.publish("bulk", slices.Repeat([]string{strings.Repeat("x", 1<<20)}, 4)...)
	for range 14 {
		s.publish("bulk", strings.Repeat("x", 1<<20))
	}
	check(t, s.Close())
	image := imageOf(t, s.dir)
	log, at := image.inValueLog(t, "fragile")

	s = must(openAt(t, image.flipped(log, at).write(t)))
	check(t, s.DeleteTopic(s.ctx, "bulk"))
	must(s.Reap(s.ctx))
	wantError(t, errorOf(os.Stat(filepath.Join(s.dir, log))), fs.ErrNotExist)
	for range 2 {
		wantList(t, "the other topic", payloadsOf(s.recordsOf("bystander")), "kept")
		wantError(t, lastError(s.topic("hurt").Read(s.ctx, brock.ReadOptions{})), brock.ErrCorrupt, "hurt")
		wantError(t, s.Verify(s.ctx), brock.ErrCorrupt, "hurt")
		wantError(t, s.Backup(s.ctx, io.Discard), brock.ErrCorrupt, "hurt")
		s.reopen()
	}
}

func TestDamagedStateHasASecondCopy(t *testing.T) {
	t.Parallel()
	sp := specimens(t)["closed"]
	log, _ := sp.inValueLog(t, "orders-4-0")
	for _, text := range []string{"public/default/spread", "\x00r" + strings.Repeat("\x00", 8)} { // in the state, and the root's key
		data := sp.dirImage[log].data
		for range 2 {
			at := bytes.LastIndex(data, []byte(text))
			unreadable, err := sp.checkOpen(t, sp.flipped(log, at+1))
			check(t, err)
			wantList(t, "unreadable topics", unreadable)
			wantEqual(t, "the report", sp.checkSalvage(t, sp.flipped(log, at+1)), brock.SalvageReport{})
			data = data[:at]
		}
	}
}

func TestDamagedIndexIsNamedAndLosesNothing(t *testing.T) {
	t.Parallel()
	const manifest = "badger/MANIFEST"
	for _, sp := range specimens(t) {
		refused := func(name string, damaged dirImage) {
			_, err := sp.checkOpen(t, damaged)
			wantError(t, err, brock.ErrCorrupt, filepath.Base(name))
		}
		for size := range int(sp.dirImage[manifest].size) {
			refused(manifest, sp.cut(manifest, size))
		}
		refused(manifest, sp.without(manifest))
		bare := sp.without(manifest)
		for _, table := range sp.named(".sst") {
			refused(table, sp.flipped(table, 30))
			bare = bare.without(table)
		}
		wantEqual(t, "the report without any table", sp.checkSalvage(t, bare), brock.SalvageReport{})
	}
}

func TestEmptyLogsFromAKillOpen(t *testing.T) {
	t.Parallel()
	for _, sp := range specimens(t) {
		for _, name := range []string{"badger/00099.mem", "badger/000099.vlog"} {
			unreadable, err := sp.checkOpen(t, sp.with(name, storedFile{}))
			check(t, err)
			wantList(t, "unreadable topics", unreadable)
		}
	}
}

func TestVerifyFindsDamageWhileOpen(t *testing.T) {
	t.Parallel()
	sp := specimens(t)["closed"]
	log, payload := sp.inValueLog(t, "spread-1-0")
	s := must(openAt(t, sp.write(t)))
	s.recordsOf("spread") // a cached chunk must not hide the damage
	for _, c := range []struct {
		file, named string
		at          int
	}{{log, "spread", payload}, {"FORMAT", "FORMAT", 1}, {"badger/MANIFEST", "MANIFEST", 14}} {
		f := must(os.OpenFile(filepath.Join(s.dir, c.file), os.O_WRONLY, 0))
		was := sp.dirImage[c.file].data[c.at]
		must(f.WriteAt([]byte{^was}, int64(c.at)))
		wantError(t, s.Verify(s.ctx), brock.ErrCorrupt, c.named)
		must(f.WriteAt([]byte{was}, int64(c.at)))
		check(t, errors.Join(f.Close(), s.Verify(s.ctx)))
	}
}
