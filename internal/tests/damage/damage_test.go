package damage_test

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/testkit"
)

var damagePlaces = flag.Int("damage-places", 2, "at how many places to flip and cut each file, besides its ends")

// A specimen is a store's files, and what they hold.
type specimen struct {
	testkit.DirImage
	records  map[string][]brock.Record
	backlogs map[string]int64
	keys     *brock.Keys
}

func backlogsOf(s *testkit.Store) map[string]int64 {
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
	return specimensWith(t, nil)
}

func specimensWith(t *testing.T, keys *brock.Keys) map[string]specimen {
	t.Helper()
	s := testkit.OpenStore(t, brock.Options{MaintenanceInterval: brock.Unlimited, Keys: keys})
	s.Partitioned("spread", 2)
	testkit.Must(s.ConfigureTopic(s.Ctx, "keyed", brock.TopicConfig{Compaction: testkit.CompactionOn}))
	round := func(n int) {
		for _, topic := range []string{"orders", "spread", "keyed"} {
			var msgs []brock.Message
			for i := range 4 {
				msgs = append(msgs, brock.Message{Key: fmt.Sprint(n + i), Payload: fmt.Appendf(nil, "%s-%d-%d%100s", topic, n, i, "")})
			}
			testkit.Must(s.MustTopic(topic).Publish(s.Ctx, msgs...))
		}
		sub := s.MustSubscribe(testkit.BillingConfig(brock.Shared))
		testkit.Check(t, sub.Ack(s.Ctx, testkit.Must(sub.ReceiveBatch(s.Ctx, 2))[1]))
		testkit.Check(t, sub.Close())
	}
	round(1)
	s.Reopen()
	round(2)
	testkit.Must(s.MustTopic("keyed").Compact(s.Ctx))
	s.Reopen()
	round(3)
	testkit.Check(t, s.Verify(s.Ctx)) // for its checkpoint
	round(4)

	records := map[string][]brock.Record{}
	for _, topic := range s.TopicNames() {
		records[topic] = s.RecordsOf(topic)
	}
	backlogs, crashed := backlogsOf(s), testkit.ImageOf(t, s.Path)
	testkit.Check(t, s.Close())
	return map[string]specimen{"crashed": {crashed, records, backlogs, keys}, "closed": {testkit.ImageOf(t, s.Path), records, backlogs, keys}}
}

// checkOpen opens a damaged copy and reads it all. It returns Open's error, or the topics that cannot be read.
func (sp specimen) checkOpen(t *testing.T, damaged testkit.DirImage) (unreadable []string, _ error) {
	t.Helper()
	dir := damaged.Write(t)
	before := testkit.ImageOf(t, dir)
	s, err := testkit.OpenWithKeys(t, dir, sp.keys)
	if err != nil {
		testkit.WantError(t, err, brock.ErrCorrupt)
		if !strings.Contains(err.Error(), dir) && !strings.Contains(err.Error(), "journal") {
			t.Errorf("the error names no file: %v", err)
		}
		after := testkit.ImageOf(t, dir)
		for _, name := range append(before.Named(".sst"), before.Named(".vlog")...) {
			const header = 20 // a log no longer than this holds nothing
			if len(before[name].Data) > header && !bytes.Equal(after[name].Data, before[name].Data) {
				t.Errorf("a failed Open changed %s: %v", name, err)
			}
		}
		return nil, err
	}
	testkit.WantEqual(t, "backlogs", backlogsOf(s), sp.backlogs)
	verified := s.Verify(s.Ctx)
	for _, topic := range slices.Sorted(maps.Keys(sp.records)) {
		want, read := testkit.ByID(sp.records[topic]), 0
		var failed error
		for r, err := range testkit.Must(s.LookupTopic(s.Ctx, topic)).Read(s.Ctx, brock.ReadOptions{}) {
			failed = err
			if err == nil {
				testkit.WantEqual(t, "a message", r, want[r.ID])
				read++
			}
		}
		if failed == nil {
			testkit.WantEqual(t, "messages in "+topic, read, len(want))
			failed = testkit.LastError(s.MustTopic(topic).Read(s.Ctx, brock.ReadOptions{Compacted: true}))
		}
		if failed != nil {
			testkit.WantError(t, failed, brock.ErrCorrupt, topic)
			testkit.WantError(t, verified, brock.ErrCorrupt, topic)
			unreadable = append(unreadable, filepath.Base(topic))
		}
	}
	if unreadable == nil {
		testkit.Check(t, verified)
	}
	return unreadable, nil
}

// checkSalvage salvages a damaged copy, and checks the result against the report.
func (sp specimen) checkSalvage(t *testing.T, damaged testkit.DirImage) brock.SalvageReport {
	t.Helper()
	from, to := damaged.Write(t), filepath.Join(t.TempDir(), "salvaged")
	before := testkit.ImageOf(t, from)
	report, err := brock.Options{Keys: sp.keys}.Salvage(t.Context(), from, to)
	testkit.Check(t, err)
	if !reflect.DeepEqual(testkit.ImageOf(t, from), before) {
		t.Error("Salvage changed its source")
	}
	s := testkit.Must(testkit.OpenWithKeys(t, to, sp.keys))
	testkit.Check(t, s.Verify(s.Ctx))
	if len(report.Problems) == 0 {
		testkit.WantEqual(t, "salvaged backlogs", backlogsOf(s), sp.backlogs)
	}
	for topic, records := range sp.records {
		got, want := testkit.ByID(s.RecordsOf(topic)), testkit.ByID(records)
		for id, r := range got {
			testkit.WantEqual(t, "a salvaged message", r, want[id])
		}
		// Whatever the raw log still has, a compacted reader gets its key too.
		keys := map[string]bool{}
		for _, r := range testkit.Collect(t, s.MustTopic(topic).Read(s.Ctx, brock.ReadOptions{Compacted: true})) {
			keys[r.Key] = true
		}
		for _, r := range got {
			testkit.WantEqual(t, "a compacted reader has key "+r.Key, keys[r.Key], true)
		}
		heads := s.MustTopic(topic).Stats().Heads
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
	all := specimens(t)
	all["encrypted and crashed"] = specimensWith(t, testkit.Keys(1))["crashed"]
	for ending, sp := range all {
		copies := map[string]testkit.DirImage{}
		for name, f := range sp.DirImage {
			copies[name+" removed"] = sp.Without(name)
			if f.Size == 0 {
				continue
			}
			used := max(len(f.Data), 1)
			copies[name+" emptied"] = sp.Cut(name, 0)
			copies[name+" flipped at 0"] = sp.Flipped(name, 0)
			copies[fmt.Sprint(name, " flipped at ", used-1)] = sp.Flipped(name, used-1)
			for i := range *damagePlaces {
				at := used * (i + 1) / (*damagePlaces + 1)
				copies[fmt.Sprint(name, " flipped at ", at)] = sp.Flipped(name, at)
				if i%2 == 1 {
					copies[fmt.Sprint(name, " cut at ", at)] = sp.Cut(name, at)
				}
			}
		}
		for i, what := range slices.Sorted(maps.Keys(copies)) {
			if i%testkit.Size(1, 37) != 0 {
				continue
			}
			damaged := copies[what]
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
		log, payload := sp.InValueLog(t, "orders-3-0")
		if logs := sp.Named(".vlog"); log != logs[len(logs)-1] {
			t.Fatalf("the chunk is in %s, which is not the last of %v", log, logs)
		}
		entry := bytes.LastIndex(sp.DirImage[log].Data[:payload], []byte{0, 0, 25})
		places := []int{entry, entry + 2, entry + 4, entry + 10, payload} // flags, two lengths, key and value
		for _, at := range testkit.Variants(t, places) {
			unreadable, err := sp.checkOpen(t, sp.Flipped(log, at))
			testkit.Check(t, err)
			testkit.WantList(t, "unreadable topics", unreadable, "orders")
		}
		testkit.WantEqual(t, "the report", sp.checkSalvage(t, sp.Flipped(log, payload)),
			brock.SalvageReport{Lost: []brock.LostRange{{Topic: "public/default/orders", From: 9, To: 12}}})
	}
}

func TestDamagedChunkSparesOtherTopicsAcrossARewrite(t *testing.T) {
	testkit.SkipIfShort(t, "writes 18 MiB to force a rewrite")
	t.Parallel()
	s := testkit.OpenStore(t, testkit.ManualUpkeep)
	s.Publish("hurt", "fragile")
	s.Publish("bystander", "kept")
	s.Publish("bulk", slices.Repeat([]string{strings.Repeat("x", 1<<20)}, 4)...)
	for range 14 {
		s.Publish("bulk", strings.Repeat("x", 1<<20))
	}
	testkit.Check(t, s.Close())
	image := testkit.ImageOf(t, s.Path)
	log, at := image.InValueLog(t, "fragile")

	s = testkit.Must(testkit.OpenAt(t, image.Flipped(log, at).Write(t)))
	testkit.Check(t, s.DeleteTopic(s.Ctx, "bulk"))
	testkit.Must(s.Reap(s.Ctx))
	testkit.WantError(t, testkit.ErrorOf(os.Stat(filepath.Join(s.Path, log))), fs.ErrNotExist)
	for range 2 {
		testkit.WantList(t, "the other topic", testkit.PayloadsOf(s.RecordsOf("bystander")), "kept")
		testkit.WantError(t, testkit.LastError(s.MustTopic("hurt").Read(s.Ctx, brock.ReadOptions{})), brock.ErrCorrupt, "hurt")
		testkit.WantError(t, s.Verify(s.Ctx), brock.ErrCorrupt, "hurt")
		testkit.WantError(t, s.Backup(s.Ctx, io.Discard), brock.ErrCorrupt, "hurt")
		s.Reopen()
	}
}

func TestDamagedStateHasASecondCopy(t *testing.T) {
	testkit.SkipIfShort(t, "opens and salvages a copy for each place")
	t.Parallel()
	sp := specimens(t)["closed"]
	log, _ := sp.InValueLog(t, "orders-4-0")
	for _, text := range []string{"public/default/spread", "\x00r" + strings.Repeat("\x00", 8)} { // in the state, and the root's key
		data := sp.DirImage[log].Data
		for range 2 {
			at := bytes.LastIndex(data, []byte(text))
			unreadable, err := sp.checkOpen(t, sp.Flipped(log, at+1))
			testkit.Check(t, err)
			testkit.WantList(t, "unreadable topics", unreadable)
			testkit.WantEqual(t, "the report", sp.checkSalvage(t, sp.Flipped(log, at+1)), brock.SalvageReport{})
			data = data[:at]
		}
	}
}

func TestDamagedIndexIsNamedAndLosesNothing(t *testing.T) {
	testkit.SkipIfShort(t, "opens a copy for each length of the index")
	t.Parallel()
	const manifest = "badger/MANIFEST"
	for _, sp := range specimens(t) {
		refused := func(name string, damaged testkit.DirImage) {
			_, err := sp.checkOpen(t, damaged)
			testkit.WantError(t, err, brock.ErrCorrupt, filepath.Base(name))
		}
		for size := range int(sp.DirImage[manifest].Size) {
			refused(manifest, sp.Cut(manifest, size))
		}
		refused(manifest, sp.Without(manifest))
		bare := sp.Without(manifest)
		for _, table := range sp.Named(".sst") {
			refused(table, sp.Flipped(table, 30))
			bare = bare.Without(table)
		}
		testkit.WantEqual(t, "the report without any table", sp.checkSalvage(t, bare), brock.SalvageReport{})
	}
}

func TestEmptyLogsFromAKillOpen(t *testing.T) {
	t.Parallel()
	for _, sp := range specimens(t) {
		for _, name := range []string{"badger/00099.mem", "badger/000099.vlog"} {
			unreadable, err := sp.checkOpen(t, sp.With(name, testkit.StoredFile{}))
			testkit.Check(t, err)
			testkit.WantList(t, "unreadable topics", unreadable)
		}
	}
}

func TestVerifyFindsDamageWhileOpen(t *testing.T) {
	t.Parallel()
	sp := specimens(t)["closed"]
	log, payload := sp.InValueLog(t, "spread-1-0")
	s := testkit.Must(testkit.OpenAt(t, sp.Write(t)))
	s.RecordsOf("spread") // a cached chunk must not hide the damage
	for _, c := range []struct {
		file, named string
		at          int
	}{{log, "spread", payload}, {"FORMAT", "FORMAT", 1}, {"badger/MANIFEST", "MANIFEST", 14}} {
		f := testkit.Must(os.OpenFile(filepath.Join(s.Path, c.file), os.O_WRONLY, 0))
		was := sp.DirImage[c.file].Data[c.at]
		testkit.Must(f.WriteAt([]byte{^was}, int64(c.at)))
		testkit.WantError(t, s.Verify(s.Ctx), brock.ErrCorrupt, c.named)
		testkit.Must(f.WriteAt([]byte{was}, int64(c.at)))
		testkit.Check(t, errors.Join(f.Close(), s.Verify(s.Ctx)))
	}
}
