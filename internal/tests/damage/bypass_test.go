package damage_test

// A large publish is committed by a checkpoint, and is never in the journal.

import (
	"bytes"
	"errors"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/brock/brock"
	storage "github.com/brock/brock/internal/store"
	"github.com/brock/brock/internal/testkit"
)

func largeMessage(label string) brock.Message {
	return brock.Message{Key: label, Payload: append(bytes.Repeat([]byte("."), 2<<20), label+"-ends-here"...)}
}

func keysOfFiles(s *testkit.Store) (keys []string) {
	for _, r := range s.RecordsOf("files") {
		keys = append(keys, r.Key)
	}
	return keys
}

func TestALargePublishIsWrittenOnceAndSurvivesACrash(t *testing.T) {
	testkit.ByHand(t, func(t testkit.Bubble, s *testkit.Store) {
		s.Opts.NoSync = false
		s.Reopen()
		topic := s.MustTopic("files")
		testkit.Must(topic.Publish(s.Ctx, brock.Message{Key: "before"}))
		time.Sleep(2 * time.Second)
		testkit.Must(topic.Publish(s.Ctx, largeMessage("large")))
		testkit.Must(topic.Publish(s.Ctx, brock.Message{Key: "after"}))
		testkit.Must(topic.Publish(s.Ctx, largeMessage("beside-small")))

		crashed := testkit.ImageOf(t, s.Path)
		filesWith := func(text string) (kinds []string) {
			for name, file := range crashed {
				if bytes.Contains(file.Data, []byte(text)) {
					kinds = append(kinds, strings.Trim(filepath.Base(name), "-.0123456789"))
				}
			}
			return kinds
		}
		testkit.WantList(t, "copies of the large one", filesWith("large-ends-here"), "vlog")
		testkit.WantList(t, "copies of the one beside a small publisher", filesWith("beside-small-ends-here"), "journal")
		recovered := testkit.Must(testkit.OpenAt(t, crashed.Write(t)))
		testkit.WantList(t, "keys", keysOfFiles(recovered), "before", "large", "after", "beside-small")
	})
}

func TestALargePublishTakesTheJournalWhileTheStoreHasNoRoom(t *testing.T) {
	testkit.ByHand(t, func(t testkit.Bubble, s *testkit.Store) {
		var full atomic.Bool
		s.Opts.NoSync = false
		s.Hooks.StoreStep = func(step storage.Step) error {
			if step == storage.StepData && full.Load() {
				return brock.ErrDiskFull
			}
			return nil
		}
		s.Reopen()
		topic := s.MustTopic("files")
		full.Store(true)
		defer full.Store(false)
		testkit.Must(topic.Publish(s.Ctx, largeMessage("large")))

		recovered := testkit.Must(testkit.OpenAt(t, testkit.ImageOf(t, s.Path).Write(t)))
		testkit.WantList(t, "keys", keysOfFiles(recovered), "large")
	})
}

func TestSalvageNeverPutsARefusedMessageInThePlaceOfALostOne(t *testing.T) {
	testkit.ByHand(t, func(t testkit.Bubble, s *testkit.Store) {
		errFault := errors.New("the disk has failed")
		var failing atomic.Bool
		s.Opts.NoSync = false
		s.Hooks.StoreStep = func(step storage.Step) error {
			if step == storage.StepRoot && failing.Load() {
				return errFault
			}
			return nil
		}
		s.Reopen()
		topic := s.MustTopic("files")
		failing.Store(true)
		testkit.WantError(t, testkit.ErrorOf(topic.Publish(s.Ctx, largeMessage("refused"))), errFault)
		testkit.WantError(t, s.Close(), errFault)

		failing.Store(false)
		s.Open()
		ids := testkit.Must(s.MustTopic("files").Publish(s.Ctx, largeMessage("confirmed")))
		testkit.WantEqual(t, "sequence", ids[0].Seq, 1)
		testkit.Check(t, s.Close())

		image := testkit.ImageOf(t, s.Path)
		image.InValueLog(t, "refused-ends-here") // the test would prove nothing without it
		damaged := image.Flipped(image.InValueLog(t, "confirmed-ends-here"))
		salvaged := filepath.Join(t.TempDir(), "salvaged")
		report := testkit.Must(brock.Salvage(s.Ctx, damaged.Write(t), salvaged))
		testkit.WantEqual(t, "ranges lost", len(report.Lost), 1)
		testkit.WantList(t, "keys", keysOfFiles(testkit.Must(testkit.OpenAt(t, salvaged))))
	})
}

func TestALargePublishThatCloseOvertakesIsStoredAllTheSame(t *testing.T) {
	testkit.ByHand(t, func(t testkit.Bubble, s *testkit.Store) {
		release := make(chan struct{})
		s.Opts.NoSync = false
		s.Hooks.StoreStep = func(step storage.Step) error {
			if step == storage.StepPut {
				<-release
			}
			return nil
		}
		s.Reopen()
		pages := s.MustConfigure("pages", brock.TopicConfig{Compaction: testkit.CompactionOn})
		testkit.Must(pages.Publish(s.Ctx, brock.Message{Key: "home", Payload: []byte("welcome")}))
		files := s.MustTopic("files")

		// The compaction keeps the store busy, so that the frame gets there only after Close has begun.
		compacted := testkit.InBackground(func() error { return testkit.ErrorOf(pages.Compact(s.Ctx)) })
		published := testkit.InBackground(func() error { return testkit.ErrorOf(files.Publish(s.Ctx, largeMessage("large"))) })
		closed := testkit.InBackground(s.Close)
		close(release)
		if err := <-compacted; err != nil && !errors.Is(err, brock.ErrClosed) {
			t.Errorf("Compact: %v", err)
		}
		testkit.Check(t, <-closed)
		testkit.Check(t, <-published)

		s.Open()
		testkit.WantList(t, "keys", keysOfFiles(s), "large")
	})
}
