package replica_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/testkit"
	"github.com/brock/brock/replica"
	"github.com/brock/brock/replica/s3"
)

// secret is in all that fill stores.
const secret = "sesame"

// fill adds something of every kind, with a large message if asked to.
func fill(s *testkit.Store, round string, size int) {
	sub := s.MustSubscribe(brock.SubscriptionConfig{Topic: secret, Name: secret, Mode: brock.Shared})
	jobs, pages := s.MustTopic(secret), s.CompactedPages(time.Hour)
	for i := range 9 {
		m := brock.Message{Key: fmt.Sprint(secret, i%4), Payload: []byte(secret + round), DedupKey: fmt.Sprint(round, i)}
		if i == 7 {
			m.Payload = bytes.Repeat(m.Payload, size/len(m.Payload))
		}
		testkit.Must(jobs.Publish(s.Ctx, m))
		testkit.Must(pages.Publish(s.Ctx, m))
		m.DedupKey, m.Schedule = "", &brock.Schedule{Name: fmt.Sprint(round, i), At: time.Now().Add(time.Duration(1000-i) * time.Hour)}
		testkit.Must(jobs.Publish(s.Ctx, m))
	}
	testkit.Check(s.TB, sub.Ack(s.Ctx, testkit.Must(sub.Receive(s.Ctx))))
	testkit.Check(s.TB, sub.Nack(s.Ctx, testkit.Must(sub.Receive(s.Ctx)), brock.Permanent(errors.New(secret))))
	testkit.Check(s.TB, sub.Close())
	testkit.Must(jobs.Unschedule(s.Ctx, round+"3"))
	testkit.Must(pages.Compact(s.Ctx))
	testkit.Must(s.Reap(s.Ctx))
}

func fakeBucket(t *testing.T) replica.Target {
	t.Helper()
	backend := s3mem.New()
	testkit.Check(t, backend.CreateBucket("bucket"))
	server := httptest.NewServer(gofakes3.New(backend).Server())
	t.Cleanup(server.Close)
	return testkit.Must(s3.New(s3.Options{Bucket: "bucket", Prefix: "a/b", Endpoint: server.URL, Region: "here", AccessKeyID: "id", SecretAccessKey: "key"}))
}

func inDirectory(t *testing.T) replica.Target {
	t.Helper()
	return replica.Dir(filepath.Join(t.TempDir(), "not", "yet"))
}

func TestARestoreGivesTheWholeStoreAndGoesOn(t *testing.T) {
	t.Parallel()
	for name, newTarget := range map[string]func(*testing.T) replica.Target{"directory": inDirectory, "bucket": fakeBucket} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			target, s := newTarget(t), open(t, t.TempDir(), nil)
			size := testkit.Size(4_500_000, 300_000)
			fill(s, "in the snapshot", size)
			old := startSynced(s, target)
			fill(s, "in frames", size)
			fill(s, "in later frames", 100)
			testkit.Check(t, old.stop())
			testkit.Check(t, replica.Verify(s.Ctx, target, nil))

			next, report := restored(t, target, latest)
			testkit.WantEqual(t, "behind", report.Behind, false)
			wantSame(next, s)
			for _, key := range []string{"in the snapshot0", "in frames5", "in later frames8"} {
				again := brock.Message{DedupKey: key}
				testkit.WantEqual(t, "a duplicate", testkit.Must(next.MustTopic(secret).Publish(s.Ctx, again)), testkit.Must(s.MustTopic(secret).Publish(s.Ctx, again)))
			}

			r := startSynced(next, target)
			fill(next, "after the restore", 100)
			r.sync()
			testkit.WantError(t, testkit.ErrorOf(replica.New(s.Ctx, s.Log, replica.Config{To: target})), replica.ErrFenced)
			last, _ := restored(t, target, latest)
			wantSame(last, next)
			testkit.WantEqual(t, "spans", len(testkit.Must(replica.List(s.Ctx, target))), 2)
		})
	}
}

func TestACompactionThatEndsDuringAStopIsUploadedWhole(t *testing.T) {
	inBubble(t, func(t testkit.Bubble, s *testkit.Store, target *testkit.MemoryTarget) {
		s.CompactedPages(time.Hour)
		r := startSynced(s, target)
		target.SetUpload(func(_ context.Context, name string, store func() error) error {
			time.Sleep(100 * time.Millisecond)
			if strings.HasPrefix(name, "stream") {
				time.Sleep(time.Second)
			}
			return store()
		})
		// The stop finds one segment on its way, so the compaction gets into the next, which the stop waits for.
		s.Play("pages", "a=1")
		time.Sleep(time.Second + 50*time.Millisecond)
		s.Play("pages", "a=2")
		r.cancel()
		synctest.Wait()
		s.Play("pages", "C")
		testkit.Check(t, r.wait())

		next, report := restored(t, target, latest)
		testkit.WantEqual(t, "behind", report.Behind, false)
		wantSame(next, s)
	})
}

func TestRestoreToATime(t *testing.T) {
	inBubble(t, func(t testkit.Bubble, s *testkit.Store, target *testkit.MemoryTarget) {
		beforeAll := time.Now().Add(-time.Second)
		s.MustTopic("orders")
		r := startSynced(s, target)
		var times []time.Time
		payloads := []string{"a", "b", "c", "d", "e"}
		for _, payload := range payloads {
			time.Sleep(300 * time.Millisecond) // so that some share a segment
			times = append(times, time.Now().Add(-time.Millisecond))
			s.Publish("orders", payload)
		}
		testkit.Check(t, r.stop())
		s.Publish("orders", "missed")
		time.Sleep(time.Hour)
		inTheGap := time.Now().Add(-time.Minute)
		startSynced(s, target).publish("later")

		for i, at := range times {
			report := wantOrders(t, target, replica.RestoreOptions{At: at}, payloads[:i]...)
			testkit.WantEqual(t, "the report", report.Restored && !report.Behind && !report.Time.After(at), true)
		}
		testkit.WantEqual(t, "behind, in the gap", wantOrders(t, target, replica.RestoreOptions{At: inTheGap}, payloads...).Behind, true)
		wantOrders(t, target, replica.RestoreOptions{At: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)}, append(payloads, "missed", "later")...)
		testkit.WantError(t, testkit.ErrorOf(replica.Restore(s.Ctx, target, t.TempDir(), replica.RestoreOptions{At: beforeAll})), brock.ErrNotFound, "goes back only to 2000-01-01T00:00:00")
	})
}

// Every object in turn is removed, flipped, cut, and swapped for another.
func TestDamageIsNamedAndNeverGivesLessInSilence(t *testing.T) {
	inBubble(t, func(t testkit.Bubble, s *testkit.Store, target *testkit.MemoryTarget) {
		s.CompactedPages(time.Hour)
		var all []string
		for range 2 {
			time.Sleep(time.Second)
			r := startSynced(s, target)
			for range 2 {
				time.Sleep(time.Second)
				all = append(all, fmt.Sprint(len(all)))
				s.Play("pages", "a="+all[len(all)-1]+" C")
				r.publish(all[len(all)-1])
			}
			testkit.Check(t, r.stop())
		}
		names := target.Names("")
		lastSegment := target.Names("log/")[len(target.Names("log/"))-1]
		refused := 0
		for i, name := range names {
			whole := testkit.Must(target.Read(s.Ctx, name))
			flipped := bytes.Clone(whole)
			flipped[len(flipped)/2] ^= 1
			other := testkit.Must(target.Read(s.Ctx, names[(i+1)%len(names)]))
			for _, data := range testkit.Variants(t, [][]byte{nil, flipped, whole[:len(whole)-1], other}) {
				if data == nil && name == lastSegment {
					continue // nothing shows that there was one
				}
				damaged := target.Clone()
				testkit.Check(t, damaged.Delete(s.Ctx, name))
				if data != nil {
					testkit.Check(t, damaged.Create(s.Ctx, name, data))
				}
				if wantAllOrAnError(t, damaged, name, all) {
					refused++
				}
			}
		}
		testkit.WantEqual(t, "some damage stops a restore", refused > 3, true)
	})
}

func wantAllOrAnError(t testkit.Bubble, from replica.Target, name string, all []string) (refused bool) {
	dir := filepath.Join(t.TempDir(), "data")
	_, err := replica.Restore(t.Context(), from, dir, latest)
	if err == nil {
		s := open(t, dir, nil)
		testkit.WantList(t, "orders without "+name, testkit.PayloadsOf(s.RecordsOf("orders")), all...)
		s.WantCompacted("pages", "a="+all[len(all)-1])
		testkit.Check(t, s.Close())
		return false
	}
	testkit.WantError(t, err, brock.ErrCorrupt, name, "a restore can go as far as")
	testkit.WantError(t, replica.Verify(t.Context(), from, nil), brock.ErrCorrupt, name)
	testkit.WantError(t, testkit.ErrorOf(os.Stat(dir)), fs.ErrNotExist)
	damage, _ := errors.AsType[*replica.DamageError](err)
	testkit.WantEqual(t, "the object", damage.Object, name)

	s, _ := restored(t, from, replica.RestoreOptions{At: damage.Until})
	got := testkit.PayloadsOf(s.RecordsOf("orders"))
	testkit.WantList(t, "orders before "+name, got, all[:max(len(got), 2)]...)
	testkit.Check(t, s.Close())
	return true
}

func TestAnOlderSnapshotGetsRoundADamagedOne(t *testing.T) {
	inBubble(t, func(t testkit.Bubble, s *testkit.Store, target *testkit.MemoryTarget) {
		r := startSynced(s, target)
		r.publish("a")
		time.Sleep(31 * time.Hour)
		r.publish("b")
		parts := target.Names("snapshot-parts/")
		testkit.WantEqual(t, "snapshots", len(parts), 2)
		testkit.Check(t, target.Delete(s.Ctx, parts[1]))
		testkit.WantList(t, "damaged", wantOrders(t, target, latest, "a", "b").Damaged, parts[1])
		testkit.WantError(t, replica.Verify(s.Ctx, target, nil), brock.ErrCorrupt, parts[1], "is missing")
	})
}

// A racedTarget lets something happen just before the first manifest is read.
type racedTarget struct {
	replica.Target
	meanwhile func()
}

func (r racedTarget) Read(ctx context.Context, name string) ([]byte, error) {
	if strings.HasPrefix(name, "snapshots/") {
		r.meanwhile()
	}
	return r.Target.Read(ctx, name)
}

func TestWhatExpiresBesideAReaderIsNoDamage(t *testing.T) {
	inBubble(t, func(t testkit.Bubble, s *testkit.Store, target *testkit.MemoryTarget) {
		r := startSynced(s, target)
		raced := func() replica.Target {
			time.Sleep(time.Second)
			r.publish("a")
			time.Sleep(31 * time.Hour) // for a second snapshot
			return racedTarget{target, sync.OnceFunc(func() { time.Sleep(100 * time.Hour) })}
		}
		at := replica.RestoreOptions{At: time.Now().Add(time.Millisecond)}
		testkit.WantError(t, testkit.ErrorOf(replica.Restore(s.Ctx, raced(), t.TempDir(), at)), brock.ErrNotFound, "goes back only to")
		testkit.Check(t, replica.Verify(s.Ctx, raced(), nil))
		testkit.WantEqual(t, "snapshots", testkit.Must(replica.List(s.Ctx, raced()))[0].Snapshots, 1)
	})
}

func TestAnEncryptedReplica(t *testing.T) {
	inBubble(t, func(t testkit.Bubble, plain *testkit.Store, target *testkit.MemoryTarget) {
		foldersWithSecret := func(s *testkit.Store, target *testkit.MemoryTarget) map[string]bool {
			fill(s, "first", 100)
			r := startSynced(s, target)
			fill(s, "second", 100)
			testkit.Check(t, r.stop())
			folders := map[string]bool{}
			for _, name := range target.Names("") {
				if bytes.Contains(testkit.Must(target.Read(s.Ctx, name)), []byte(secret)) {
					folders[strings.Split(name, "/")[0]] = true
				}
			}
			return folders
		}
		s := open(t, t.TempDir(), testkit.Keys(1))
		inTheClear := testkit.NewMemoryTarget()
		testkit.WantEqual(t, "in the clear", foldersWithSecret(plain, inTheClear), map[string]bool{"log": true, "snapshot-parts": true, "stream-parts": true})
		testkit.WantEqual(t, "encrypted", foldersWithSecret(s, target), map[string]bool{})

		for _, keys := range []*brock.Keys{nil, testkit.Keys(2)} {
			dir := filepath.Join(t.TempDir(), "data")
			testkit.WantError(t, testkit.ErrorOf(replica.Restore(s.Ctx, target, dir, replica.RestoreOptions{Keys: keys})), brock.ErrKey)
			testkit.WantError(t, testkit.ErrorOf(os.Stat(dir)), fs.ErrNotExist)
			testkit.WantError(t, replica.Verify(s.Ctx, target, keys), brock.ErrKey)
		}
		testkit.WantEqual(t, "spans, without a key", len(testkit.Must(replica.List(s.Ctx, target))), 1)

		mixed, segment := target.Clone(), target.Names("log/")[1]
		testkit.Check(t, errors.Join(mixed.Delete(s.Ctx, segment), mixed.Create(s.Ctx, segment, testkit.Must(inTheClear.Read(s.Ctx, segment)))))
		testkit.WantError(t, replica.Verify(s.Ctx, mixed, s.Opts.Keys), brock.ErrCorrupt, segment, "is not encrypted")

		// The writer with the new key starts with a snapshot, so the latest commit needs the old key no longer.
		rotated, _ := restored(t, target, replica.RestoreOptions{Keys: testkit.Keys(2, 1)})
		wantSame(rotated, s)
		startSynced(rotated, target)
		last, _ := restored(t, target, replica.RestoreOptions{Keys: testkit.Keys(2)})
		wantSame(last, s)
	})
}

func TestIfMissingSuitsEveryStart(t *testing.T) {
	inBubble(t, func(t testkit.Bubble, lost *testkit.Store, target *testkit.MemoryTarget) {
		ifMissing := func(dir string) bool {
			return testkit.Must(replica.Restore(t.Context(), target, dir, replica.RestoreOptions{IfMissing: true})).Restored
		}
		testkit.WantError(t, testkit.ErrorOf(replica.Restore(t.Context(), target, t.TempDir(), latest)), brock.ErrNotFound)
		testkit.WantEqual(t, "from an empty target", ifMissing(t.TempDir()), false)

		testkit.Must(replica.New(lost.Ctx, lost.Log, replica.Config{To: target}))
		dir := t.TempDir()
		testkit.WantEqual(t, "from a writer that never had a snapshot", ifMissing(dir), false)
		s := open(t, dir, nil)
		startSynced(s, target).publish("a")
		testkit.WantEqual(t, "onto a store", ifMissing(dir), false)
		testkit.WantError(t, testkit.ErrorOf(replica.Restore(t.Context(), target, dir, latest)), brock.ErrInvalid, "not empty")

		killed := t.TempDir()
		for _, folder := range []string{"unfinished", "badger", "lost+found"} {
			testkit.Check(t, os.Mkdir(filepath.Join(killed, folder), 0o700))
		}
		testkit.WantEqual(t, "after a restore that was killed", ifMissing(killed), true)
		wantSame(open(t, killed, nil), s)
	})
}

func TestARestoreStoresOnlyWhatIsLeft(t *testing.T) {
	inBubble(t, func(t testkit.Bubble, s *testkit.Store, target *testkit.MemoryTarget) {
		cfg := brock.SubscriptionConfig{Topic: "orders", Name: "worker", Start: brock.Earliest}
		s.Publish("orders", secret, "a", "b")
		r := startSynced(s, target)
		s.Visit(cfg, 1)
		s.Publish("gone", secret)
		testkit.Check(t, s.DeleteTopic(s.Ctx, "gone"))
		s.WantReap(1, 0)
		r.publish("c")

		var last brock.Progress
		dir := t.TempDir()
		testkit.Must(replica.Restore(brock.WithProgress(s.Ctx, func(p brock.Progress) { last = p }), target, dir, latest))
		testkit.WantEqual(t, "the progress has ended", last.Done == last.Total && last.Total > 0, true)
		for name, f := range testkit.ImageOf(t, dir) {
			testkit.WantEqual(t, name+" has what was deleted", bytes.Contains(f.Data, []byte(secret)), false)
		}
		// The sizes of the next trim come from the chunks.
		next := open(t, dir, nil)
		for range 3 {
			for _, each := range []*testkit.Store{s, next} {
				each.Visit(cfg, 1)
				each.WantReap(1, 0)
			}
			wantSame(next, s)
		}
	})
}

func TestACancelledRestoreLeavesNothing(t *testing.T) {
	inBubble(t, func(t testkit.Bubble, s *testkit.Store, target *testkit.MemoryTarget) {
		fill(s, "first", 100)
		startSynced(s, target)
		synctest.Wait()
		ctx, cancel := context.WithCancel(s.Ctx)
		dir := filepath.Join(t.TempDir(), "data")
		testkit.WantError(t, testkit.ErrorOf(replica.Restore(brock.WithProgress(ctx, func(brock.Progress) { cancel() }), target, dir, latest)), context.Canceled)
		testkit.WantError(t, testkit.ErrorOf(os.Stat(dir)), fs.ErrNotExist)
	})
}
