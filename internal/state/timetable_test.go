package state

import (
	"slices"
	"testing"
	"time"

	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/keyset"
	"github.com/brock/brock/internal/record"
)

const inboxID, runID = 30, 31

// scheduling follows building. It leaves an inbox, a run, a name, a pause, a snooze and a default config.
var scheduling = []Entry{
	&ConfigureDefault{Config: fullTopicConfig},
	&ConfigureSubscription{Sub: 9, Config: SubscriptionConfig{
		Rate: cursor.Rate{N: 1, Per: 2}, KeyRate: cursor.Rate{N: 3, Per: 4}, MaxAttemptTime: 5, Retry: cursor.Retry{Jitter: 0.5, MaxElapsed: 6},
	}},
	&Pause{Sub: 6, Paused: true},
	&Fail{Sub: 6, Pos: cursor.Pos{Seq: 2}, Attempts: cursor.Attempts{RetryAt: time.Unix(200, 0).UTC(), Snoozed: true, Age: time.Second, BatchLimit: 8}},
	&OpenTimetable{Topic: 1, Inbox: inboxID},
	&Append{Ledger: inboxID, First: 1, Count: 6, Bytes: 60, Time: 201},
	&NameSchedule{Topic: 1, Name: keyset.KeyOf([]byte("n")), Booking: Booking{record.Turn{Due: 202, Number: 3}, 7}},
	&ReserveStream{ID: runID},
	&AddRun{Topic: 1, Stream: runID, Count: 4, Bytes: 40},
	&Trim{Ledger: inboxID, Floor: 4, Bytes: 40},
	&EndSchedules{Topic: 1, Numbers: cursor.Through(2)},
	&Trim{Ledger: runID, Floor: 2, Bytes: 20},
}

// unscheduling is the rest of that history.
var unscheduling = []Entry{
	&ExpireKeys{Set: KeySetID{Kind: ScheduleNames, Owner: 1}, Cutoff: 201},
	&Trim{Ledger: runID, Floor: 4, Bytes: 40},
	&EndSchedules{Topic: 1, Numbers: cursor.Through(6)},
}

func TestASnapshotHasEveryPartOfATimetable(t *testing.T) {
	want := stateAfter(t, slices.Concat(building, scheduling)...)
	got := New()
	check(t, got.Load(want.Snapshot()))
	wantSameState(t, got, want)
}

func TestEntriesThatDoNotFitATimetableChangeNothing(t *testing.T) {
	for name, entry := range map[string]Entry{
		"a second timetable":         &OpenTimetable{Topic: 1, Inbox: 40},
		"an inbox that is in use":    &OpenTimetable{Topic: 4, Inbox: runID},
		"a run that is in use":       &AddRun{Topic: 1, Stream: inboxID, Count: 1},
		"a run that is not reserved": &AddRun{Topic: 1, Stream: 40, Count: 1},
		"a run with no timetable":    &AddRun{Topic: 4, Stream: 20, Count: 1},
		"an append to a run":         &Append{Ledger: runID, First: 5, Count: 1},
		"a compaction of a run":      &Compact{Ledger: runID, Survivors: Survivors{Stream: 20, Horizon: 3}},
		"a compaction of an inbox":   &Compact{Ledger: inboxID, Survivors: Survivors{Stream: 20, Horizon: 5}},
		"a compaction of redrives":   &Compact{Ledger: 6, Survivors: Survivors{Stream: 20, Horizon: 1}},
		"the name of an ended one":   &NameSchedule{Topic: 1, Booking: Booking{Turn: record.Turn{Number: 2}}},
		"the end of a future one":    &EndSchedules{Topic: 1, Numbers: cursor.Through(7)},
	} {
		t.Run(name, func(t *testing.T) {
			s := stateAfter(t, slices.Concat(building, scheduling)...)
			if s.Apply(entry) == nil {
				t.Fatal("it fits")
			}
			wantSameState(t, s, stateAfter(t, slices.Concat(building, scheduling)...))
		})
	}
}

func TestASnapshotWithAnImpossibleTimetableNeverLoads(t *testing.T) {
	for name, spoil := range map[string]func(*Timetable){
		"more have ended than there were": func(tt *Timetable) { tt.Ended.Add(7, 7) },
		"a run is the inbox":              func(tt *Timetable) { tt.Runs[0].ID = inboxID },
		"a run has survivors":             func(tt *Timetable) { tt.Runs[0].Survivors = Survivors{Stream: 20, Horizon: 3} },
	} {
		s := stateAfter(t, slices.Concat(building, scheduling)...)
		spoil(s.topics[1].Timetable)
		if New().Load(s.Snapshot()) == nil {
			t.Errorf("%s: the snapshot loaded", name)
		}
	}
}
