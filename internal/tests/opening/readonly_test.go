package opening_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/store"
	"github.com/brock/brock/internal/testkit"
)

// wantReadAsRecovered checks that a read-only Log changes nothing, and shows what a writer then recovers.
func wantReadAsRecovered(t *testing.T, dir string) {
	t.Helper()
	before := testkit.ImageOf(t, dir)
	reader := openReadOnly(t, dir)
	read := contentsOf(reader)
	testkit.Check(t, reader.Verify(t.Context()))
	testkit.Check(t, reader.Backup(t.Context(), io.Discard))
	testkit.Check(t, reader.Close())
	wantSame(t, "the files before and after", testkit.ImageOf(t, dir), before)

	writer := openAt(t, dir, testkit.ManualUpkeep)
	wantSame(t, "what was read and what was recovered", read, contentsOf(writer))
	testkit.Check(t, writer.Close())
}

func TestReadOnlyReadsWhatACrashAtAnyStepLeaves(t *testing.T) {
	testkit.SkipIfShort(t, "opens a store for each step")
	t.Parallel()
	s := testkit.OpenStore(t, testkit.ManualUpkeep)
	// The last image of each step is kept, since by then the store has tables, memtables and deleted keys.
	crashes := map[store.Step]testkit.DirImage{}
	s.Hooks.StoreStep = func(step store.Step) error {
		if image, whole := tryImageOf(t, s.Path); whole {
			crashes[step] = image
		}
		return nil
	}
	for run := 0; crashes[store.StepMerged] == nil; run++ {
		if run == 40 {
			t.Fatal("no merge has come")
		}
		s.Publish("kept", padded("kept", 3, run)...)
		s.Publish("doomed", "doomed")
		testkit.Check(t, s.DeleteTopic(s.Ctx, "doomed"))
		s.Reopen()
	}
	s.Publish("kept", "only in the journal")
	killed := testkit.ImageOf(t, s.Path)
	testkit.Check(t, s.Close())
	crashes["idle"], crashes["closed"] = killed, testkit.ImageOf(t, s.Path)
	for step, image := range crashes {
		t.Run(string(step), func(t *testing.T) {
			dir := t.TempDir()
			writeImageTo(t, image, dir)
			wantReadAsRecovered(t, dir)
		})
	}
}

// tryImageOf reports false while Badger is flushing a memtable, and so may remove its log at any moment.
func tryImageOf(t *testing.T, dir string) (testkit.DirImage, bool) {
	t.Helper()
	if len(testkit.Must(filepath.Glob(filepath.Join(dir, "badger", "*.mem")))) > 1 {
		return nil, false
	}
	return testkit.ImageOf(t, dir), true
}

func TestReadOnlyRefusesEveryWriteAndServesEveryRead(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		s.CompactedPages(0)
		s.Play("pages", "a=1 b=1 a=2")
		sub := s.MustSubscribe(testkit.BillingConfig(brock.Shared))
		s.Publish("orders", "rejected")
		s.RejectReady(sub)
		s.Publish("orders", "waiting")
		dir := testkit.ImageOf(t, s.Path).Write(t)
		before := testkit.ImageOf(t, dir)

		r := openReadOnly(t, dir)
		ctx, orders := r.Ctx, r.MustTopic("orders")
		large := brock.Message{Payload: make([]byte, 3<<20)} // enough for a writer to stock its ballast
		for call, err := range map[string]error{
			"Publish":            testkit.ErrorOf(orders.Publish(ctx, large)),
			"Topic":              testkit.ErrorOf(r.Topic(ctx, "new")),
			"ConfigureTopic":     testkit.ErrorOf(r.ConfigureTopic(ctx, "orders", brock.TopicConfig{})),
			"ConfigureNamespace": r.ConfigureNamespace(ctx, "shop", brock.TopicConfig{}),
			"DeleteTopic":        r.DeleteTopic(ctx, "orders"),
			"Subscribe":          testkit.ErrorOf(r.Subscribe(ctx, testkit.BillingConfig(brock.Shared))),
			"NonDurable":         testkit.ErrorOf(r.Subscribe(ctx, brock.SubscriptionConfig{Topic: "orders", Name: "n", NonDurable: true})),
			"Seek":               orders.Seek(ctx, "billing", brock.Position{Seq: 1}),
			"DeleteSubscription": orders.DeleteSubscription(ctx, "billing"),
			"RedriveAll":         testkit.ErrorOf(orders.RedriveAll(ctx, "billing")),
			"Discard":            testkit.ErrorOf(orders.Discard(ctx, "billing", brock.ID{Seq: 1})),
			"RegisterSchema":     testkit.ErrorOf(orders.RegisterSchema(ctx, `"string"`)),
			"Compact":            testkit.ErrorOf(r.MustTopic("pages").Compact(ctx)),
			"Reap":               testkit.ErrorOf(r.Reap(ctx)),
			"Stats":              r.Stats().Err,
		} {
			if !errors.Is(err, brock.ErrReadOnly) {
				t.Errorf("%s: got %v", call, err)
			}
		}

		testkit.WantList(t, "Peek", testkit.PayloadsOf(testkit.Must(orders.Peek(ctx, 1))), "waiting")
		testkit.WantEqual(t, "the backlog", orders.Stats().Subscriptions[0].Backlog, 1)
		testkit.WantEqual(t, "dead letters", len(testkit.Collect(t, orders.DeadLetters(ctx, "billing"))), 1)
		table := testkit.Must(r.MustTopic("pages").Table(ctx))
		testkit.Check(t, table.Sync(ctx))
		testkit.WantEqual(t, "the table", testkit.TablePairs(table), "a=2 b=1")
		var backup bytes.Buffer
		testkit.Check(t, r.Backup(ctx, &backup))
		restored := t.TempDir()
		testkit.Check(t, brock.Restore(ctx, &backup, restored))
		wantSame(t, "the store and its backup", contentsOf(openReadOnly(t, restored)), contentsOf(s))

		time.Sleep(time.Hour) // for any background work
		testkit.Check(t, r.Close())
		wantSame(t, "the files before and after", testkit.ImageOf(t, dir), before)
	})
}

func TestReadOnlyFindsDamage(t *testing.T) {
	t.Parallel()
	s := testkit.OpenStore(t, testkit.ManualUpkeep)
	s.Publish("orders", "the payload")
	testkit.Check(t, s.Close())
	image := testkit.ImageOf(t, s.Path)

	r := openReadOnly(t, image.Flipped(image.InValueLog(t, "the payload")).Write(t))
	testkit.WantError(t, r.Verify(r.Ctx), brock.ErrCorrupt, "orders")
	testkit.WantError(t, testkit.LastError(r.MustTopic("orders").Read(r.Ctx, brock.ReadOptions{})), brock.ErrCorrupt)

	table := image.Named(".sst")[0]
	_, err := brock.Open(image.Flipped(table, 10).Write(t), brock.Options{ReadOnly: true})
	testkit.WantError(t, err, brock.ErrCorrupt, filepath.Base(table))
}

func TestReadOnlyBesideAWriterThatMovesAndRemovesMessages(t *testing.T) {
	testkit.SkipIfShort(t, "fills a value log")
	t.Parallel()
	s := testkit.OpenStore(t, testkit.ManualUpkeep)
	s.Publish("kept", "one", "two")
	for range 20 {
		s.Publish("doomed", padded("doomed", 1, 1<<20)...)
	}
	_, err := brock.Open(s.Path, brock.Options{ReadOnly: true})
	testkit.WantError(t, err, brock.ErrLocked)
	testkit.Check(t, s.Close())
	logs := testkit.Must(filepath.Glob(filepath.Join(s.Path, "badger", "*.vlog")))

	var book testkit.LogBook
	r := openAt(t, s.Path, brock.Options{ReadOnly: true, Logger: book.Logger()})
	s.Open()
	s.Publish("kept", "three")
	testkit.Check(t, s.DeleteTopic(s.Ctx, "doomed"))
	testkit.Must(s.Reap(s.Ctx))
	if _, err := os.Stat(logs[0]); err == nil {
		t.Fatal("the writer has not rewritten the value log")
	}

	testkit.WantList(t, "the messages as of Open", testkit.PayloadsOf(r.RecordsOf("kept")), "one", "two")
	for call, err := range map[string]error{
		"Read":   testkit.LastError(r.MustTopic("doomed").Read(r.Ctx, brock.ReadOptions{})),
		"Verify": r.Verify(r.Ctx),
		"Backup": r.Backup(r.Ctx, io.Discard),
		"Stats":  r.Stats().Err,
	} {
		if !errors.Is(err, brock.ErrLocked) || errors.Is(err, brock.ErrCorrupt) {
			t.Errorf("%s: got %v", call, err)
		}
	}
	r.Stats()
	testkit.WantEqual(t, "warnings", book.Count("level=WARN"), 1)
}

func TestReadersNeverKeepAWriterOutOrSeeHalfOfItsWork(t *testing.T) {
	t.Parallel()
	s := testkit.OpenStore(t, testkit.ManualUpkeep)
	payloads := padded("", testkit.Size(25, 3), 0)
	s.Publish("orders", payloads[0])
	testkit.Check(t, s.Close())

	var readers sync.WaitGroup
	defer readers.Wait()
	finished, opened := make(chan struct{}), make(chan struct{})
	defer close(finished)
	for range 2 {
		readers.Go(func() {
			for {
				if err := readPrefix(t, s.Path, payloads); err != nil && !errors.Is(err, brock.ErrLocked) || errors.Is(err, brock.ErrCorrupt) {
					t.Error(err)
				}
				select {
				case <-finished:
					return
				case opened <- struct{}{}:
				default:
				}
			}
		})
	}
	for _, payload := range payloads[1:] {
		<-opened
		s.Open()
		s.Publish("orders", payload)
		testkit.Check(t, s.Close())
	}
}

// readPrefix checks that a read-only Log has the first of the payloads, as many as its stats say.
func readPrefix(t *testing.T, dir string, payloads []string) error {
	t.Helper()
	log, err := brock.Open(dir, brock.Options{ReadOnly: true, Logger: quiet})
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	orders := testkit.Must(log.LookupTopic(t.Context(), "orders"))
	records, err := orders.Peek(t.Context(), len(payloads))
	if err != nil {
		return err
	}
	testkit.WantList(t, "the messages", testkit.PayloadsOf(records), payloads[:orders.Stats().Retained]...)
	return log.Verify(t.Context())
}

func TestReadOnlyAndMustExistCreateNoStore(t *testing.T) {
	t.Parallel()
	empty := t.TempDir()
	for _, opts := range []brock.Options{{ReadOnly: true}, {MustExist: true}} {
		for _, dir := range []string{empty, filepath.Join(empty, "missing")} {
			testkit.WantError(t, testkit.ErrorOf(brock.Open(dir, opts)), brock.ErrNotFound, dir)
		}
	}
	testkit.WantList(t, "the directory", testkit.Must(os.ReadDir(empty)))
	testkit.Check(t, openAt(t, empty, brock.Options{}).Close())
	testkit.WantEqual(t, "MustExist", openAt(t, empty, brock.Options{MustExist: true}).Options().MustExist, true)
}

func TestLockWait(t *testing.T) {
	testkit.InBubble(t, func(t testkit.Bubble, s *testkit.Store) {
		testkit.WantError(t, testkit.ErrorOf(brock.Open(s.Path, brock.Options{LockWait: -2})), brock.ErrInvalid, "LockWait")
		var book testkit.LogBook
		began := time.Now()
		_, err := brock.Open(s.Path, brock.Options{LockWait: time.Second, Logger: book.Logger()})
		testkit.WantError(t, err, brock.ErrLocked, "this process", "waited 1s")
		testkit.WantEqual(t, "the wait", time.Since(began), time.Second)
		testkit.WantEqual(t, "warnings", book.Count("waiting for the store"), 1)

		opened := testkit.InBackground(func() error {
			log, err := brock.Open(s.Path, brock.Options{LockWait: brock.Unlimited, Logger: quiet})
			if err != nil {
				return err
			}
			return log.Close()
		})
		time.Sleep(time.Second)
		synctest.Wait()
		testkit.Check(t, s.Close())
		testkit.Check(t, <-opened)
	})
}
