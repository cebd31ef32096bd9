package replica_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/testkit"
	"github.com/brock/brock/replica"
)

func TestCommitsGoOutEachIntervalAndAnIdleStoreUploadsNothing(t *testing.T) {
	inBubble(t, func(t testkit.Bubble, s *testkit.Store, target *testkit.MemoryTarget) {
		r := startSynced(s, target)
		before := target.Creates()
		for range 9 {
			s.Publish("orders", "a")
			time.Sleep(100 * time.Millisecond)
		}
		testkit.WantEqual(t, "the lag", r.Stats().Lag, 900*time.Millisecond)
		time.Sleep(101 * time.Millisecond)
		testkit.WantEqual(t, "uploads", target.Creates()-before, 1)
		testkit.WantEqual(t, "the Log's stats", *s.Stats().Replica, replica.Stats{Target: target.String(), LastUpload: time.Now().Add(-time.Millisecond).UTC()})

		time.Sleep(48 * time.Hour) // for the one snapshot that lets those commits expire
		before = target.Creates()
		time.Sleep(30 * 24 * time.Hour)
		r.sync()
		testkit.Check(t, r.stop())
		testkit.WantEqual(t, "uploads while idle", target.Creates()-before, 0)
		testkit.WantEqual(t, "the Log's stats after a clean stop", s.Stats().Replica, nil)
	})
}

func TestALogWithNoLoggerIsReplicated(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		s.Opts.Logger = nil
		s.Reopen()
		target := testkit.NewMemoryTarget()
		r := startSynced(s, target)
		target.SetUpload(testkit.Down)
		s.Publish("orders", "a")
		testkit.WantError(t, r.stop(), testkit.ErrOutage) // which is logged
	})
}

func TestConcurrentSyncsShareAnUpload(t *testing.T) {
	inBubble(t, func(t testkit.Bubble, s *testkit.Store, target *testkit.MemoryTarget) {
		r := startSynced(s, target)
		target.SetUpload(func(_ context.Context, _ string, store func() error) error {
			time.Sleep(50 * time.Millisecond)
			return store()
		})
		before, began := target.Creates(), time.Now()
		var callers sync.WaitGroup
		for range 50 {
			callers.Go(func() { r.publish("a") })
		}
		callers.Wait()
		testkit.WantEqual(t, "at most two uploads, at once", target.Creates()-before <= 2 && time.Since(began) < 150*time.Millisecond, true)
	})
}

func TestAnOutageHoldsNobodyUpAndIsToldOf(t *testing.T) {
	inBubble(t, func(t testkit.Bubble, s *testkit.Store, target *testkit.MemoryTarget) {
		var logged testkit.LogBook
		s.Opts.Logger = logged.Logger()
		s.Reopen()
		r := start(s, replica.Config{To: target, QueueBytes: 1 << 20})
		r.publish("before")

		target.SetUpload(testkit.Down)
		s.Publish("orders", "short")
		impatient, cancel := context.WithTimeout(s.Ctx, time.Minute)
		defer cancel()
		testkit.WantError(t, r.Sync(impatient), context.DeadlineExceeded, testkit.ErrOutage.Error())
		testkit.WantError(t, r.Stats().Err, testkit.ErrOutage)
		testkit.WantEqual(t, "the lag", r.Stats().Lag, time.Minute)
		target.SetUpload(nil)
		r.sync()
		testkit.WantEqual(t, "snapshots after a short outage", len(target.Names("snapshots/")), 1)

		target.SetUpload(testkit.Down)
		began := time.Now()
		for range 30 {
			s.Publish("large", strings.Repeat("x", 100<<10))
		}
		s.Publish("orders", "long")
		testkit.WantEqual(t, "publishers have waited", time.Since(began), 0)
		time.Sleep(time.Hour)
		testkit.WantEqual(t, "the lag", r.Stats().Lag, time.Hour)
		wantOrders(t, target, latest, "before", "short")
		target.SetUpload(nil)
		r.sync()
		testkit.Check(t, r.Stats().Err)
		next, _ := restored(t, target, latest)
		wantSame(next, s)
		counts := []int{logged.Count("dropped its queue"), logged.Count("working again"), len(target.Names("snapshots/"))}
		testkit.WantList(t, "drops, recoveries and snapshots", counts, 1, 2, 2)
	})
}

// slowBlobs holds up the uploads in a folder until release is called.
func slowBlobs(target *testkit.MemoryTarget, folder string) (release func()) {
	released := make(chan struct{})
	target.SetUpload(func(ctx context.Context, name string, store func() error) error {
		if strings.HasPrefix(name, folder) {
			select {
			case <-released:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return store()
	})
	return func() { close(released) }
}

func TestSyncWaitsForSurvivorsWhichTheStoreKeepsMeanwhile(t *testing.T) {
	inBubble(t, func(t testkit.Bubble, s *testkit.Store, target *testkit.MemoryTarget) {
		var logged testkit.LogBook
		s.Opts.Logger = logged.Logger()
		s.Reopen()
		s.CompactedPages(time.Hour)
		r := startSynced(s, target)
		release := slowBlobs(target, "stream")
		s.Publish("orders", "before")
		s.Play("pages", "a=1 C a=2 C")
		between := time.Now().Add(time.Millisecond)
		time.Sleep(time.Second)
		s.Play("pages", "a=3 C reap")
		s.Publish("orders", "after")
		synced := testkit.InBackground(func() error { return r.Sync(s.Ctx) })
		time.Sleep(40 * time.Second)
		testkit.WantEqual(t, "Sync has returned", len(synced), 0)
		testkit.WantEqual(t, "warnings", logged.Count("the replica is behind"), 1)
		testkit.WantEqual(t, "behind", wantOrders(t, target, latest, "before").Behind, true)

		release()
		testkit.Check(t, <-synced)
		wantOrders(t, target, latest, "before", "after")
		earlier, _ := restored(t, target, replica.RestoreOptions{At: between})
		earlier.WantCompacted("pages", "a=2")
		testkit.WantEqual(t, "snapshots", len(target.Names("snapshots/")), 1)
	})
}

func TestASnapshotThatIsStuckLetsGoOfTheStore(t *testing.T) {
	inBubble(t, func(t testkit.Bubble, s *testkit.Store, target *testkit.MemoryTarget) {
		s.Publish("gone", strings.Repeat("x", 4_500_000))
		release := slowBlobs(target, "snapshot")
		r := start(s, replica.Config{To: target})
		synctest.Wait()
		testkit.Check(t, s.DeleteTopic(s.Ctx, "gone"))
		testkit.Check(t, s.Scrub(s.Ctx))
		testkit.WantError(t, r.Stats().Err, context.DeadlineExceeded)
		release()
		r.publish("a")
		wantOrders(t, target, latest, "a")
	})
}

func TestOldObjectsExpireButNotBeforeANewerSnapshotIsWhole(t *testing.T) {
	inBubble(t, func(t testkit.Bubble, s *testkit.Store, target *testkit.MemoryTarget) {
		const keep = time.Hour
		s.CompactedPages(time.Hour)
		testkit.Check(t, target.Create(s.Ctx, "log/.DS_Store", nil))
		r := start(s, replica.Config{To: target, Keep: keep})
		var all []string
		work := func(rounds int) {
			for range rounds {
				all = append(all, fmt.Sprint(len(all)))
				s.Play("pages", "a=1 C")
				r.publish(all[len(all)-1])
				time.Sleep(10 * time.Minute)
			}
		}
		work(12)
		settled := len(target.Names(""))
		work(24)
		testkit.WantEqual(t, "the replica has stopped growing", len(target.Names("")) <= settled+10, true)
		testkit.WantEqual(t, "what is not brock's", len(target.Names("log/.")), 1)
		testkit.Check(t, replica.Verify(s.Ctx, target, nil))
		wantOrders(t, target, replica.RestoreOptions{At: time.Now().Add(-keep + time.Second)}, all[:len(all)-5]...)
		oldest := testkit.Must(replica.List(s.Ctx, target))[0].From
		testkit.WantEqual(t, "the oldest snapshot is under one and a half times Keep old", time.Since(oldest) <= keep*3/2, true)

		release := slowBlobs(target, "snapshots/")
		work(18)
		wantOrders(t, target, latest, all...)
		release()
		work(3)
		testkit.WantEqual(t, "parts of snapshots that were given up", len(target.Names("snapshot-parts/")), len(target.Names("snapshots/")))
	})
}

func TestManySegmentsLeadToASnapshot(t *testing.T) {
	inBubble(t, func(t testkit.Bubble, s *testkit.Store, target *testkit.MemoryTarget) {
		r := startSynced(s, target)
		for range 1100 {
			r.publish("a")
		}
		synctest.Wait()
		testkit.WantEqual(t, "snapshots", len(target.Names("snapshots/")), 2)
	})
}

// undeletable is a target whose deletes fail until it is told otherwise.
type undeletable struct {
	*testkit.MemoryTarget
	isAllowed atomic.Bool
}

func (u *undeletable) Delete(ctx context.Context, name string) error {
	if !u.isAllowed.Load() {
		return fs.ErrPermission
	}
	return u.MemoryTarget.Delete(ctx, name)
}

func TestExpiryThatFailsHidesNoOutageAndPassesSoon(t *testing.T) {
	inBubble(t, func(t testkit.Bubble, s *testkit.Store, memory *testkit.MemoryTarget) {
		var logged testkit.LogBook
		s.Opts.Logger = logged.Logger()
		s.Reopen()
		target := &undeletable{MemoryTarget: memory}
		r := startSynced(s, target)
		r.publish("a")
		time.Sleep(5 * 24 * time.Hour)
		testkit.WantError(t, r.Stats().Err, fs.ErrPermission, "deleting old objects")

		memory.SetUpload(testkit.Down)
		s.Publish("orders", "b")
		time.Sleep(10 * time.Second)
		testkit.WantList(t, "warnings", []int{logged.Count("cannot be deleted"), logged.Count("is failing")}, 1, 1)
		memory.SetUpload(nil)
		target.isAllowed.Store(true)
		time.Sleep(2 * time.Minute)
		testkit.Check(t, r.Stats().Err)
	})
}

func TestASecondWriterIsFenced(t *testing.T) {
	inBubble(t, func(t testkit.Bubble, old *testkit.Store, target *testkit.MemoryTarget) {
		claim := func(s *testkit.Store) error {
			return testkit.ErrorOf(replica.New(s.Ctx, s.Log, replica.Config{To: target}))
		}
		first := startSynced(old, target)
		first.publish("a")
		outdated, _ := restored(t, target, latest)
		first.publish("b") // a restore alone fences nobody
		testkit.WantError(t, claim(outdated), replica.ErrFenced, "restore again")
		testkit.WantError(t, claim(open(t, t.TempDir(), nil)), brock.ErrInvalid, "another store")
		testkit.WantError(t, claim(old), brock.ErrBusy)

		next, _ := restored(t, target, latest)
		rival, _ := restored(t, target, latest)
		second := startSynced(next, target)
		testkit.WantError(t, claim(rival), replica.ErrFenced)
		objects := target.Names("")
		old.Publish("orders", "never")
		testkit.WantError(t, first.Sync(old.Ctx), replica.ErrFenced)
		testkit.WantError(t, first.wait(), replica.ErrFenced)
		testkit.WantError(t, old.Stats().Replica.Err, replica.ErrFenced)
		old.Reopen()
		testkit.WantError(t, claim(old), replica.ErrFenced)
		testkit.WantEqual(t, "objects", target.Names(""), objects)

		second.publish("c")
		wantOrders(t, target, latest, "a", "b", "c")
	})
}

func TestAWriterIsFencedEvenAfterTheFenceHasExpired(t *testing.T) {
	inBubble(t, func(t testkit.Bubble, old *testkit.Store, target *testkit.MemoryTarget) {
		first := startSynced(old, target)
		segments := len(target.Names("log/"))
		next, _ := restored(t, target, latest)
		second := start(next, replica.Config{To: target, Keep: time.Minute})
		for range 5 {
			second.publish("a")
			time.Sleep(time.Minute)
		}
		testkit.WantEqual(t, "the fence has gone", target.Names("log/")[0] > fmt.Sprintf("log/%016d", segments+1), true)
		old.Publish("orders", "never")
		testkit.WantError(t, first.Sync(old.Ctx), replica.ErrFenced)
		wantOrders(t, target, latest, "a", "a", "a", "a", "a")
	})
}

func TestAnOldCopyOfTheDirectoryIsFenced(t *testing.T) {
	inBubble(t, func(t testkit.Bubble, s *testkit.Store, target *testkit.MemoryTarget) {
		r := startSynced(s, target)
		copied := testkit.ImageOf(t, s.Path).Without("BALLAST")
		r.publish("a")
		old := open(t, copied.Write(t), nil)
		for range 5 { // so that it overtakes the original
			old.Publish("orders", "of another history")
			old.Reopen()
		}
		testkit.WantError(t, testkit.ErrorOf(replica.New(s.Ctx, old.Log, replica.Config{To: target})), replica.ErrFenced, "an old copy")
	})
}

func TestAStoreKeepsItsReplicaThroughManyClaimsThatFail(t *testing.T) {
	inBubble(t, func(t testkit.Bubble, s *testkit.Store, target *testkit.MemoryTarget) {
		testkit.Check(t, startSynced(s, target).stop())
		target.SetUpload(func(_ context.Context, name string, store func() error) error {
			if strings.HasPrefix(name, "log/") {
				return testkit.ErrOutage
			}
			return store()
		})
		for range 20 {
			testkit.WantError(t, testkit.ErrorOf(replica.New(s.Ctx, s.Log, replica.Config{To: target})), testkit.ErrOutage)
		}
		s.Reopen()
		target.SetUpload(nil)
		startSynced(s, target).publish("a")
	})
}

func TestAReplicaThatVanishesConfirmsNothing(t *testing.T) {
	inBubble(t, func(t testkit.Bubble, s *testkit.Store, _ *testkit.MemoryTarget) {
		mount := filepath.Join(t.TempDir(), "mount")
		r := startSynced(s, replica.Dir(mount))
		synctest.Wait()
		testkit.Check(t, os.Rename(mount, mount+".away"))
		s.Publish("orders", "a")
		impatient, cancel := context.WithTimeout(s.Ctx, time.Minute)
		defer cancel()
		testkit.WantError(t, r.Sync(impatient), context.DeadlineExceeded, "vanished")
		synctest.Wait()
		testkit.Check(t, errors.Join(os.RemoveAll(mount), os.Rename(mount+".away", mount)))
		r.publish("b")
		wantOrders(t, replica.Dir(mount), latest, "a", "b")
	})
}

func TestSnapshotsThatFailLeaveNothingAndEndWithTheOutage(t *testing.T) {
	inBubble(t, func(t testkit.Bubble, s *testkit.Store, target *testkit.MemoryTarget) {
		s.Publish("large", strings.Repeat("x", 4_500_000))
		target.SetUpload(func(_ context.Context, name string, store func() error) error {
			if strings.HasPrefix(name, "snapshot-parts/") && strings.HasSuffix(name, "-00000001") {
				return testkit.ErrOutage
			}
			return store()
		})
		r := start(s, replica.Config{To: target})
		time.Sleep(20 * time.Minute)
		testkit.WantEqual(t, "at most one orphan", len(target.Names("snapshot-parts/")) <= 1, true)
		target.SetUpload(nil)
		back := time.Now()
		r.sync()
		testkit.WantEqual(t, "it has caught up within seconds", time.Since(back) < 15*time.Second, true)
	})
}

func TestNewRefuses(t *testing.T) {
	inBubble(t, func(t testkit.Bubble, s *testkit.Store, target *testkit.MemoryTarget) {
		careless, down := target.Clone(), target.Clone()
		careless.SetUpload(func(_ context.Context, _ string, store func() error) error {
			if err := store(); !errors.Is(err, fs.ErrExist) {
				return err
			}
			return nil
		})
		down.SetUpload(testkit.Down)
		for cause, cfg := range map[string]replica.Config{
			"nil": {}, "directory is empty": {To: replica.Dir("")}, "only if absent": {To: careless},
			"within the store": {To: replica.Dir(s.Path + "/replica")},
			"Config.Keep":      {To: target, Keep: time.Second}, "Config.Interval": {To: target, Interval: -1}, "Config.QueueBytes": {To: target, QueueBytes: -1},
		} {
			testkit.WantError(t, testkit.ErrorOf(replica.New(s.Ctx, s.Log, cfg)), brock.ErrInvalid, cause)
		}
		testkit.WantError(t, testkit.ErrorOf(replica.New(s.Ctx, s.Log, replica.Config{To: down})), testkit.ErrOutage)
		s.Opts.ReadOnly = true
		s.Reopen()
		testkit.WantError(t, testkit.ErrorOf(replica.New(s.Ctx, s.Log, replica.Config{To: target})), brock.ErrReadOnly)
		testkit.WantList(t, "objects", target.Names(""))
	})
}

func TestRunUploadsWhatIsLeftOrSaysThatItCouldNot(t *testing.T) {
	inBubble(t, func(t testkit.Bubble, s *testkit.Store, target *testkit.MemoryTarget) {
		s.Opts.NoSync = true
		r := startSynced(s, target)
		s.Publish("orders", "a")
		s.Reopen()
		testkit.Check(t, r.wait())
		testkit.WantError(t, r.Run(s.Ctx), brock.ErrBusy)
		wantOrders(t, target, latest, "a")

		r = startSynced(s, target)
		target.SetUpload(testkit.Down)
		s.Publish("orders", "b")
		testkit.WantError(t, r.stop(), testkit.ErrOutage, "behind by 10s")
		testkit.WantError(t, r.Sync(s.Ctx), testkit.ErrOutage)

		target.SetUpload(nil)
		r = startSynced(s, target)
		testkit.Check(t, r.stop())
		s.Publish("orders", "c")
		testkit.WantError(t, r.Sync(s.Ctx), brock.ErrClosed)
	})
}
