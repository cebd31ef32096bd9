package isolation_test

import (
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/datadir"
	"github.com/brock/brock/internal/disk"
	"github.com/brock/brock/internal/store"
	"github.com/brock/brock/internal/testkit"
)

const (
	syncTime = time.Millisecond
	putTime  = 20 * time.Millisecond
)

// On a sharedDisk, a sync of the journal waits for any survivors that are being written.
type sharedDisk struct{ busyUntil atomic.Int64 }

type sharedFile struct {
	disk.File
	disk *sharedDisk
}

func (f sharedFile) Sync() error {
	time.Sleep(time.Until(time.Unix(0, f.disk.busyUntil.Load())))
	time.Sleep(syncTime)
	return f.File.Sync()
}

func (d *sharedDisk) install(s *testkit.Store) {
	s.Hooks.OpenJournal = func(path string) (disk.File, error) {
		file, err := disk.Open(path)
		return sharedFile{file, d}, err
	}
	s.Hooks.StoreStep = func(step store.Step) error {
		if step == store.StepPut {
			d.busyUntil.Store(time.Now().Add(putTime).UnixNano())
			time.Sleep(putTime)
		}
		return nil
	}
}

// compactBesidePublishes compacts 8 MB while it publishes a message after each pause. It counts those that were slowed.
func compactBesidePublishes(s *testkit.Store, m brock.Message, pause time.Duration) (slowed, all int) {
	new(sharedDisk).install(s)
	s.Reopen()
	pages := s.MustConfigure("pages", brock.TopicConfig{Compaction: testkit.CompactionOn})
	for i := range 64 {
		testkit.Must(pages.Publish(s.Ctx, brock.Message{Key: strconv.Itoa(i), Payload: make([]byte, 120<<10)}))
	}
	orders := s.MustTopic("orders")
	compacted := testkit.InBackground(func() error { return testkit.ErrorOf(pages.Compact(s.Ctx)) })
	for ; len(compacted) == 0; all++ {
		time.Sleep(pause)
		start := time.Now()
		testkit.Must(orders.Publish(s.Ctx, m))
		if time.Since(start) > 3*syncTime {
			slowed++
		}
	}
	testkit.Check(s.TB, <-compacted)
	return slowed, all
}

func TestUpkeepSlowsFewCommitsAndSaysThatItRests(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		var book testkit.LogBook
		s.Opts.Logger = book.Logger()
		slowed, all := compactBesidePublishes(s, brock.Message{}, time.Millisecond)
		if slowed == 0 || slowed*100 > all {
			t.Errorf("%d of %d publishes were slowed", slowed, all)
		}
		if rest := s.Stats().UpkeepRest; rest < 100*syncTime {
			t.Errorf("upkeep rested for %v", rest)
		}
		testkit.WantEqual(t, "log lines", book.Count("rests between its steps"), 1)
	})
}

func TestUpkeepHardlyRestsWhenItMustKeepUpOrNobodyGains(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		payload int
		pause   time.Duration
		free    int64
	}{
		"much is published":  {payload: 200 << 10, pause: time.Millisecond, free: 1 << 40},
		"publishes are rare": {pause: 50 * time.Millisecond, free: 1 << 40},
		"space is short":     {pause: time.Millisecond, free: datadir.Reserve + 32<<20},
	} {
		t.Run(name, func(t *testing.T) {
			testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
				s.Hooks.FreeSpace = func(string) (int64, error) { return c.free, nil }
				compactBesidePublishes(s, brock.Message{Payload: make([]byte, c.payload)}, c.pause)
				if rest := s.Stats().UpkeepRest; rest > 100*time.Millisecond {
					t.Errorf("upkeep rested for %v", rest)
				}
			})
		})
	}
}
