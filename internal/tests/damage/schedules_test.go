package damage_test

// Damage to a store that has scheduled messages in its inbox, in runs and in its journal.

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/inject"
	"github.com/brock/brock/internal/testkit"
)

const remindersTopic = "public/default/reminders"

// A timetable is a store's files, and the payloads that they have scheduled, soonest first.
type timetable struct {
	testkit.DirImage
	pending []string
}

// reminder is due that many minutes into a bubble. Its payload is in no other part of the store.
func reminder(name string, minutes int) brock.Message {
	return brock.Message{
		Payload:  fmt.Appendf(nil, "<%s at %d>", name, minutes),
		Schedule: &brock.Schedule{Name: name, At: time.Date(2000, 1, 1, 1, minutes, 0, 0, time.UTC)},
	}
}

// timetables returns one store as a crash leaves it, and as Close does. Its runs are too small to be worth a merge until the last call.
func timetables(t *testing.T) (crashed, closed timetable) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		s := testkit.OpenStore(t, testkit.ManualUpkeep)
		s.Hooks = inject.Hooks{SortSchedulesAt: 4, SpillKeysAt: 4}
		s.Reopen()
		topic := s.MustTopic(remindersTopic)
		schedule := func(msgs ...brock.Message) {
			testkit.Must(topic.Publish(s.Ctx, msgs...))
			synctest.Wait()
		}
		schedule(reminder("a", 9), reminder("b", 1), reminder("c", 8), reminder("d", 2))
		schedule(reminder("e", 7), reminder("f", 3), reminder("g", 6), reminder("h", 4))
		schedule(reminder("i", 5), reminder("a", 10))
		testkit.Check(t, s.Verify(s.Ctx)) // for its checkpoint
		schedule(reminder("j", 11), reminder("k", 12))
		schedule(reminder("c", 13))
		schedule(reminder("l", 14))
		testkit.Must(topic.Unschedule(s.Ctx, "d", "e", "f", "g", "h", "k", "l"))
		synctest.Wait()

		pending := testkit.Must(scheduledPayloads(s))
		testkit.WantList(t, "pending", pending, "<b at 1>", "<i at 5>", "<a at 10>", "<j at 11>", "<c at 13>")
		crashed = timetable{testkit.ImageOf(t, s.Path).Without("BALLAST"), pending}
		testkit.Check(t, s.Close())
		closed = timetable{testkit.ImageOf(t, s.Path).Without("BALLAST"), pending}
	})
	return crashed, closed
}

func scheduledPayloads(s *testkit.Store) (payloads []string, _ error) {
	for m, err := range s.MustTopic(remindersTopic).Scheduled(s.Ctx) {
		if err != nil {
			return payloads, err
		}
		payloads = append(payloads, string(m.Payload))
	}
	return payloads, nil
}

func releasedAfterADay(s *testkit.Store) []string {
	time.Sleep(24 * time.Hour)
	synctest.Wait()
	return testkit.PayloadsOf(s.RecordsOf(remindersTopic))
}

// checkOpen checks that a damaged copy serves nothing wrong and says what it cannot serve. It returns the error of Open or of Verify.
func (tt timetable) checkOpen(t *testing.T, damaged testkit.DirImage) (found error) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		s, err := testkit.OpenAt(t, damaged.Write(t))
		if err != nil {
			testkit.WantError(t, err, brock.ErrCorrupt)
			found = err
			return
		}
		found = s.Verify(s.Ctx)
		listed, err := scheduledPayloads(s)
		if err == nil {
			testkit.WantList(t, "listed", listed, tt.pending...)
			testkit.WantList(t, "released", releasedAfterADay(s), tt.pending...)
			return
		}
		testkit.WantError(t, err, brock.ErrCorrupt, remindersTopic)
		testkit.WantError(t, found, brock.ErrCorrupt, remindersTopic, "scheduled messages")
		testkit.WantList(t, "listed", listed, tt.pending[:len(listed)]...)
		time.Sleep(2 * time.Hour)
		released, stats := testkit.PayloadsOf(s.RecordsOf(remindersTopic)), s.MustTopic(remindersTopic).Stats()
		testkit.WantList(t, "released", released, tt.pending[:len(released)]...)
		testkit.WantEqual(t, "messages that wait", int(stats.Scheduled), len(tt.pending)-len(released))
		testkit.WantEqual(t, "SchedulesWaiting names the damage", strings.Contains(stats.SchedulesWaiting, "corrupt"), true)
	})
	return found
}

// checkSalvage checks that a salvaged copy counts what it has, knows each by its name, and releases each once.
func (tt timetable) checkSalvage(t *testing.T, damaged testkit.DirImage) (kept []string, report brock.SalvageReport) {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "salvaged")
	report, err := brock.Salvage(t.Context(), damaged.Write(t), dir)
	testkit.Check(t, err)
	synctest.Test(t, func(t *testing.T) {
		s := testkit.Must(testkit.OpenAt(t, dir))
		topic := s.MustTopic(remindersTopic)
		testkit.Check(t, s.Verify(s.Ctx))
		listed := testkit.Collect(t, topic.Scheduled(s.Ctx))
		testkit.WantEqual(t, "Scheduled", int(topic.Stats().Scheduled), len(listed))
		names := map[string]bool{}
		for _, m := range listed {
			kept = append(kept, string(m.Payload))
			names[m.Schedule.Name] = true
		}
		testkit.WantEqual(t, fmt.Sprint("the number of names among ", kept), len(names), len(listed))

		// Every other one is replaced by itself, which would double it if its name were lost.
		for i := 0; i < len(listed); i += 2 {
			testkit.Must(topic.Publish(s.Ctx, listed[i].Message))
		}
		testkit.WantList(t, "released", releasedAfterADay(s), kept...)
		testkit.WantEqual(t, "Scheduled after a day", topic.Stats().Scheduled, 0)
	})
	return kept, report
}

// flipsOf returns a copy for each place at which a value log holds text.
func flipsOf(image testkit.DirImage, text string) map[string]testkit.DirImage {
	copies := map[string]testkit.DirImage{}
	for _, log := range image.Named(".vlog") {
		data := image[log].Data
		for at := bytes.LastIndex(data, []byte(text)); at >= 0; at = bytes.LastIndex(data[:at], []byte(text)) {
			copies[fmt.Sprint(log, " at ", at)] = image.Flipped(log, at)
		}
	}
	return copies
}

func TestDamagedScheduledMessagesAreNamedAndCounted(t *testing.T) {
	t.Parallel()
	_, closed := timetables(t)
	for _, payload := range testkit.Variants(t, []string{"<b at 1>", "<c at 13>"}) { // in a run, and in the inbox
		// The chunks that it has left are still in the value log, and only the last place matters.
		log, at := closed.InValueLog(t, payload)
		damaged := closed.Flipped(log, at)
		testkit.WantError(t, closed.checkOpen(t, damaged), brock.ErrCorrupt, "scheduled messages")

		kept, report := closed.checkSalvage(t, damaged)
		lost := len(closed.pending) - len(kept)
		testkit.WantEqual(t, "the report", report, brock.SalvageReport{
			Problems: []string{fmt.Sprintf("topic %s has lost %d scheduled messages", remindersTopic, lost)},
		})
		isUnknown := func(p string) bool { return p == payload || !slices.Contains(closed.pending, p) }
		if len(kept) == 0 || slices.ContainsFunc(kept, isUnknown) {
			t.Errorf("with %s damaged, the salvage has %q", payload, kept)
		}
	}
}

func TestSalvageGivesScheduledMessagesTheirLostNamesBack(t *testing.T) {
	testkit.SkipIfShort(t, "opens and salvages a copy for each place")
	t.Parallel()
	_, closed := timetables(t)
	key := sha256.Sum256([]byte("b"))
	named := false
	for _, damaged := range flipsOf(closed.DirImage, string(key[:16])) {
		if err := closed.checkOpen(t, damaged); err != nil && strings.Contains(err.Error(), "the names of schedules") {
			named = true
		}
		kept, report := closed.checkSalvage(t, damaged)
		testkit.WantList(t, "salvaged", kept, closed.pending...)
		testkit.WantEqual(t, "the report", report, brock.SalvageReport{})
	}
	testkit.WantEqual(t, "Verify has named a damaged layer", named, true)
}

// flipsOfFrames returns a copy for each frame of the journal that has a body.
func flipsOfFrames(image testkit.DirImage) map[string]testkit.DirImage {
	const headerSize, lengthAt = 36, 24
	copies := map[string]testkit.DirImage{}
	for _, name := range []string{"journal-0", "journal-1"} {
		data := image[name].Data
		for at := 0; at+headerSize < len(data); {
			length := int(binary.LittleEndian.Uint32(data[at+lengthAt:]))
			if length == 0 {
				break
			}
			copies[fmt.Sprint(name, " at ", at)] = image.Flipped(name, at+headerSize)
			at += headerSize + length
		}
	}
	return copies
}

// A lost frame may have held a sort, a merge, a name or a cancellation, which later frames build on.
func TestSalvagePastALostCommitRepeatsNoScheduledMessage(t *testing.T) {
	t.Parallel()
	crashed, _ := timetables(t)
	copies := flipsOfFrames(crashed.DirImage)
	for _, place := range testkit.Variants(t, slices.Sorted(maps.Keys(copies))) {
		t.Run(place, func(t *testing.T) {
			t.Parallel()
			found := crashed.checkOpen(t, copies[place])
			kept, report := crashed.checkSalvage(t, copies[place])
			if found == nil || len(report.Problems) == 0 {
				testkit.WantList(t, "salvaged", kept, crashed.pending...)
			}
			// One commit cancelled both. It must count for d even if the commit that scheduled l is lost.
			if slices.Contains(kept, "<d at 2>") && !slices.Contains(kept, "<l at 14>") {
				t.Errorf("a cancellation was undone by the loss of another commit: %q", kept)
			}
		})
	}
}

func TestSalvageKeepsTheScheduledMessagesOfALostTopic(t *testing.T) {
	t.Parallel()
	_, closed := timetables(t)
	damaged := closed.Without("journal-0").Without("journal-1") // they would make the topic again
	for len(flipsOf(damaged, remindersTopic)) > 0 {
		damaged = damaged.Flipped(damaged.InValueLog(t, remindersTopic))
	}
	dir := filepath.Join(t.TempDir(), "salvaged")
	report := testkit.Must(brock.Salvage(t.Context(), damaged.Write(t), dir))
	s := testkit.Must(testkit.OpenAt(t, dir))
	testkit.Check(t, s.Verify(s.Ctx))

	found := map[string]string{}
	for _, topic := range s.TopicNames() {
		if !strings.Contains(strings.Join(report.Problems, "\n"), "scheduled messages of an unknown topic are in "+topic+",") {
			t.Errorf("the report does not explain %s: %q", topic, report.Problems)
		}
		for _, r := range s.RecordsOf(topic) {
			found[string(r.Payload)] = r.Properties["brock.schedule.name"] + " " + r.Properties["brock.schedule.due"]
		}
	}
	testkit.WantEqual(t, "one from a run", found["<b at 1>"], "b 2000-01-01T01:01:00Z")
	testkit.WantEqual(t, "one from the inbox", found["<c at 13>"], "c 2000-01-01T01:13:00Z")
}

func TestSalvagePastADamagedLabelStillListsSchedulesInIt(t *testing.T) {
	t.Parallel()
	_, closed := timetables(t)
	dir := filepath.Join(t.TempDir(), "salvaged")
	testkit.Must(brock.Salvage(t.Context(), closed.Flipped("FORMAT", 20).Write(t), dir))
	testkit.WantEqual(t, "the label", string(testkit.ImageOf(t, dir)["FORMAT"].Data), string(closed.DirImage["FORMAT"].Data))
}
