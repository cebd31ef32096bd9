package crash_test

// These tests run a service on a fake clock. Its death is a copy of the files as they are at that moment.

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/testkit"
)

const (
	runningFile = "RUNNING"
	deathNotice = "the process died while handlers were running"
	forEver     = 1000 * time.Hour
)

// A service has one subscription on each topic. A payload is how long its handler takes, and then "!" if it kills the process.
type service struct {
	*testkit.Store
	configs   []brock.SubscriptionConfig
	batchSize int // zero for Run, and otherwise for RunBatch

	mu         sync.Mutex
	firstCalls map[string]time.Duration // by topic, from the start of the last life
}

func newService(s *testkit.Store) *service { return &service{Store: s} }

func (s *service) addTopic(name string, mode brock.Mode, workers int, payloads ...string) {
	cfg := brock.SubscriptionConfig{
		Topic: name, Name: "s", Mode: mode, Workers: workers,
		AckTimeout: brock.Unlimited, DrainTimeout: time.Nanosecond, Retry: brock.Retry{MaxAttempts: 1},
	}
	s.configs = append(s.configs, cfg)
	testkit.Check(s.TB, s.MustSubscribe(cfg).Close())
	s.Publish(name, payloads...)
}

func times(n int, payload string) []string { return strings.Fields(strings.Repeat(payload+" ", n)) }

// live runs the service until a message kills it or the time is up, and returns the files that it leaves.
func (s *service) live(limit time.Duration) (left testkit.DirImage, poisoned bool) {
	began := time.Now()
	s.firstCalls = map[string]time.Duration{}
	died := make(chan struct{}, 100)
	ctx, stop := context.WithCancel(s.Ctx)
	var runs sync.WaitGroup
	for _, cfg := range s.configs {
		sub := s.MustSubscribe(cfg)
		runs.Go(func() {
			_ = s.run(ctx, sub, func(ctx context.Context, d *brock.Delivery) error {
				s.noteCall(cfg.Topic, time.Since(began))
				return act(ctx, string(d.Payload), died)
			})
		})
		synctest.Wait()
	}
	select {
	case <-died:
		poisoned = true
	case <-time.After(limit):
	}
	synctest.Wait()
	left = testkit.ImageOf(s.TB, s.Path).Without("BALLAST")
	stop()
	runs.Wait()
	return left, poisoned
}

func (s *service) run(ctx context.Context, sub *brock.Subscription, handle brock.Handler) error {
	if s.batchSize == 0 {
		return sub.Run(ctx, handle)
	}
	return sub.RunBatch(ctx, brock.Batch{Size: s.batchSize}, func(ctx context.Context, ds []*brock.Delivery) error {
		for _, d := range ds {
			if err := handle(ctx, d); err != nil {
				return err
			}
		}
		return nil
	})
}

// liveUntilHealthy restarts the service after each death, until it has lived for ten minutes.
func (s *service) liveUntilHealthy(mostDeaths int) {
	s.TB.Helper()
	for deaths := 0; deaths <= mostDeaths; deaths++ {
		left, poisoned := s.live(10 * time.Minute)
		if !poisoned {
			s.TB.Logf("%d deaths", deaths)
			return
		}
		s.restartFrom(left)
	}
	s.TB.Fatalf("the process has died more than %d times", mostDeaths)
}

func (s *service) noteCall(topic string, at time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, called := s.firstCalls[topic]; !called {
		s.firstCalls[topic] = at
	}
}

func act(ctx context.Context, payload string, died chan<- struct{}) error {
	text, kills := strings.CutSuffix(payload, "!")
	select {
	case <-time.After(testkit.Must(time.ParseDuration(text))):
	case <-ctx.Done():
		return ctx.Err()
	}
	if !kills {
		return nil
	}
	died <- struct{}{}
	<-ctx.Done()
	return ctx.Err()
}

func (s *service) restartFrom(left testkit.DirImage) {
	_ = s.Close() // this process counts as dead
	testkit.Check(s.TB, os.RemoveAll(s.Path))
	s.Path = left.Write(s.TB)
	s.Open()
}

// killAfter runs the service for that long, and then kills it from outside and opens what is left.
func (s *service) killAfter(d time.Duration) {
	left, _ := s.live(d)
	s.restartFrom(left)
}

func (s *service) stats(topic string) brock.SubscriptionStats {
	return s.MustTopic(topic).Stats().Subscriptions[0]
}

func (s *service) letters(topic string) (payloads []string) {
	for _, letter := range testkit.Collect(s.TB, s.MustTopic(topic).DeadLetters(s.Ctx, "s")) {
		payloads = append(payloads, string(letter.Payload))
	}
	return payloads
}

func TestOnlyRunningMessagesAreSuspects(t *testing.T) {
	testkit.ByHand(t, func(t testkit.Bubble, store *testkit.Store) {
		s := newService(store)
		s.addTopic("t", brock.Shared, 3, times(1000, "1h")...)
		s.configs[0].Retry = brock.Retry{MaxAttempts: 9, Backoff: forEver}
		failing := s.MustSubscribe(s.configs[0])
		for _, d := range s.TakeReady(failing, 500) {
			testkit.Check(t, failing.Nack(s.Ctx, d, testkit.ErrDeclined))
		}
		testkit.Check(t, failing.Close())

		for range 2 {
			s.killAfter(time.Second)
			s.WantWarnings(deathNotice)
			testkit.WantEqual(t, "suspects", s.stats("t").Suspects, 3)
		}
		s.Reopen()
		s.WantWarnings()
		testkit.WantEqual(t, "suspects after a clean Close", s.stats("t").Suspects, 3)

		s.killAfter(4 * time.Hour)
		s.WantWarnings(deathNotice)
		testkit.WantEqual(t, "suspects once the first three have finished", s.stats("t").Suspects, 3)
		testkit.Check(t, s.MustTopic("t").Seek(s.Ctx, "s", brock.Position{Seq: 1001}))
		testkit.WantEqual(t, "suspects after a Seek past them", s.stats("t").Suspects, 0)
		testkit.Check(t, s.Close())
		testkit.WantError(t, testkit.ErrorOf(os.Stat(filepath.Join(s.Path, runningFile))), os.ErrNotExist)
	})
}

func TestStuckSuspectsCostOtherSubscriptionsUnderTwoSeconds(t *testing.T) {
	testkit.SkipIfShort(t, "opens a store four times")
	testkit.ByHand(t, func(t testkit.Bubble, store *testkit.Store) {
		s := newService(store)
		s.addTopic("stuck", brock.Shared, 50, times(50, forEver.String())...)
		s.addTopic("caught", brock.Exclusive, 1, times(100, "2s")...)
		s.killAfter(time.Second)
		s.killAfter(time.Second)
		s.addTopic("clear", brock.Exclusive, 1, times(1000, "100ms")...)
		s.killAfter(time.Minute)
		// Each has done at least 58 seconds of work, in a minute.
		testkit.WantEqual(t, "the backlog of one that had a suspect too", s.stats("caught").Backlog, 100-29)
		if done := 1000 - s.stats("clear").Backlog; done < 580 {
			t.Errorf("a subscription with no suspect handled %d messages", done)
		}
		testkit.WantList(t, "letters", s.letters("stuck"))
	})
}

func TestAStuckSuspectHoldsOthersBackAtOneStartOnly(t *testing.T) {
	testkit.SkipIfShort(t, "opens a store five times")
	testkit.ByHand(t, func(t testkit.Bubble, store *testkit.Store) {
		s := newService(store)
		s.addTopic("stuck", brock.Exclusive, 1, forEver.String())
		s.addTopic("healthy", brock.Exclusive, 1, times(1000, "300ms")...)
		var waits []time.Duration
		for range 5 {
			s.killAfter(10 * time.Second)
			waits = append(waits, s.firstCalls["healthy"])
		}
		testkit.WantList(t, "waits", waits, 0, 0, 1500*time.Millisecond, 0, 0)
	})
}

func TestOneDeathMakesNobodyWait(t *testing.T) {
	testkit.ByHand(t, func(t testkit.Bubble, store *testkit.Store) {
		s := newService(store)
		s.addTopic("a", brock.Exclusive, 1, "1h")
		s.addTopic("b", brock.Exclusive, 1, "1h")
		s.killAfter(time.Second)
		s.live(time.Second)
		testkit.WantEqual(t, "first calls", s.firstCalls, map[string]time.Duration{"a": 0, "b": 0})
	})
}

func TestKillsFromOutsideDeadLetterNothing(t *testing.T) {
	testkit.SkipIfShort(t, "opens a store thirty times")
	testkit.ByHand(t, func(t testkit.Bubble, store *testkit.Store) {
		s := newService(store)
		s.Partitioned("t", 8)
		s.addTopic("t", brock.Exclusive, 8, times(2000, "300ms")...)
		random := rand.New(rand.NewPCG(1, 2))
		for range 30 {
			// A quarter of these lives are too short for any handler to finish.
			s.killAfter(time.Duration(random.Int64N(int64(1200 * time.Millisecond))))
		}
		stats := s.stats("t")
		if stats.DeadLettered != 0 || stats.Backlog > 1900 {
			t.Errorf("got %+v", stats)
		}
	})
}

func TestAMessageThatKillsIsFoundAmongInnocentOnes(t *testing.T) {
	testkit.SkipIfShort(t, "opens a store for each death")
	t.Parallel()
	cases := []struct {
		name       string
		own, other []string // the first payloads of two topics, before healthy ones
		neighbour  string   // the payload of those
		mostDeaths int
	}{
		{"at once", []string{"0s!"}, nil, "300ms", 4},
		{"slowly", []string{"5s!"}, nil, "300ms", 7},
		{"two at once", []string{"0s!"}, []string{"0s!"}, "300ms", 8},
		{"two slowly", []string{"5s!", "5s!"}, nil, "300ms", 12},
		{"beside slower ones", []string{"9s", "5s!"}, []string{"9s"}, "300ms", 12},
		{"beside a stuck one", []string{"30s!"}, []string{forEver.String()}, "300ms", 14},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			testkit.ByHand(t, func(t testkit.Bubble, store *testkit.Store) {
				s := newService(store)
				s.addTopic("other", brock.Shared, 3, append(c.other, times(1000, c.neighbour)...)...)
				s.addTopic("own", brock.Shared, 4, append(c.own, times(1000, c.neighbour)...)...)
				s.liveUntilHealthy(c.mostDeaths)
				testkit.WantList(t, "its own letters", s.letters("own"), killers(c.own)...)
				testkit.WantList(t, "the other's letters", s.letters("other"), killers(c.other)...)
			})
		})
	}
}

func TestAMessageThatKillsIsFoundInsideABatch(t *testing.T) {
	testkit.SkipIfShort(t, "opens a store for each death")
	t.Parallel()
	for _, c := range []struct {
		mode       brock.Mode
		workers    int
		killer     string
		mostDeaths int
	}{{brock.Exclusive, 1, "0s!", 4}, {brock.Shared, 3, "5s!", 8}} {
		t.Run(testkit.ModeNames[c.mode], func(t *testing.T) {
			testkit.ByHand(t, func(t testkit.Bubble, store *testkit.Store) {
				s := newService(store)
				s.batchSize = 20
				s.addTopic("t", c.mode, c.workers, slices.Concat(times(27, "30ms"), []string{c.killer}, times(1000, "30ms"))...)
				s.liveUntilHealthy(c.mostDeaths)
				testkit.WantList(t, "letters", s.letters("t"), c.killer)
				testkit.WantEqual(t, "backlog", s.stats("t").Backlog, 0)
			})
		})
	}
}

func killers(payloads []string) (found []string) {
	for _, payload := range payloads {
		if strings.HasSuffix(payload, "!") {
			found = append(found, payload)
		}
	}
	return found
}

func TestAStaleOrDamagedRecordBlamesNobody(t *testing.T) {
	testkit.SkipIfShort(t, "opens a store for each kind of damage")
	testkit.ByHand(t, func(t testkit.Bubble, store *testkit.Store) {
		s := newService(store)
		s.addTopic("t", brock.Exclusive, 1, "1h")
		earlier, _ := s.live(time.Second)
		s.restartFrom(earlier.Without(runningFile))
		left, _ := s.live(time.Second)

		for name, c := range map[string]struct {
			image    testkit.DirImage
			suspects int64
		}{
			"whole":              {left, 1},
			"of an earlier Open": {left.With(runningFile, earlier[runningFile]), 0},
			"flipped":            {left.Flipped(runningFile, 17), 0},
			"cut":                {left.Cut(runningFile, 20), 0},
			"huge":               {left.With(runningFile, testkit.StoredFile{Size: 1 << 30}), 0},
		} {
			s.restartFrom(c.image)
			testkit.WantEqual(t, "suspects with a file that is "+name, s.stats("t").Suspects, c.suspects)
		}
	})
}

// A warningCount counts the warnings that the file of running messages has failed.
type warningCount struct{ atomic.Int64 }

func (w *warningCount) Write(line []byte) (int, error) {
	if strings.Contains(string(line), "cannot record which messages are running") {
		w.Add(1)
	}
	return len(line), nil
}

func TestHandlersGoOnWhenTheRecordIsTakenAway(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows lets nobody cut or delete a mapped file")
	}
	t.Parallel()
	for _, c := range testkit.Variants(t, []struct {
		name     string
		before   func(path string) error // the Run
		during   func(path string) error
		warnings int64
	}{
		{name: "cut", during: func(path string) error { return os.Truncate(path, 0) }, warnings: 1},
		{name: "deleted", during: os.Remove},
		{name: "impossible to make", before: func(path string) error { return os.MkdirAll(filepath.Join(path, "x"), 0o700) }, warnings: 1},
	}) {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				var warnings warningCount
				s := testkit.OpenStore(t, brock.Options{Logger: slog.New(slog.NewTextHandler(&warnings, nil))})
				path := filepath.Join(s.Path, runningFile)
				if c.before != nil {
					testkit.Check(t, c.before(path))
					s.Reopen()
				}
				cfg := testkit.BillingConfig(brock.Shared)
				cfg.Workers = 1500 // more than the first mapping has slots for
				sub := s.MustSubscribe(cfg)
				r := s.StartRun(sub, testkit.AckAfter(time.Second))
				s.Publish("orders", times(2000, "a")...)
				synctest.Wait()
				if c.during != nil {
					testkit.Check(t, c.during(path))
				}
				time.Sleep(3 * time.Second)
				testkit.Check(t, r.Stop())
				testkit.WantEqual(t, "backlog", sub.Stats().Backlog, 0)
				testkit.WantEqual(t, "warnings", warnings.Load(), c.warnings)
				s.Reopen()
			})
		})
	}
}

func TestAStoppedSuspectCostsNoAttempt(t *testing.T) {
	testkit.SkipIfShort(t, "opens a store four times")
	testkit.ByHand(t, func(_ testkit.Bubble, store *testkit.Store) {
		s := newService(store)
		s.addTopic("t", brock.Shared, 2, "1h", "2h")
		s.killAfter(time.Second)
		s.killAfter(time.Second)
		s.live(time.Second) // it stops cleanly, with one suspect in its turn and one waiting
		s.Reopen()
		s.WantReady(s.MustSubscribe(s.configs[0]), "1h#1", "2h#1")
	})
}
