package ingest

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/brock/brock/internal/engine/catalog"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/format"
	"github.com/brock/brock/internal/keyset"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
)

// These functions put messages into a topic's timetable. Package schedule releases them.

// A Timekeeper is told of the changes to timetables.
type Timekeeper interface {
	// Changed follows an addition or a cancellation. soonest is the earliest time that was added, or record.Never.
	Changed(tx *commit.Tx, t *state.Topic, soonest int64)
	// AwaitingRoom counts the messages that are due, and have found their topic full.
	AwaitingRoom(tx *commit.Tx, t *state.Topic) int
	// AwaitSorting lets go of the lock while a topic has too many scheduled messages that are not sorted yet.
	AwaitSorting(ctx context.Context, tx *commit.Tx, t *state.Topic)
}

// SetTimekeeper is called once, before any message is taken in. It is apart from New because the Timekeeper is built on the Intake.
func (in *Intake) SetTimekeeper(k Timekeeper) { in.timekeeper = k }

// awaitSorting is the back-pressure on a batch that schedules. Whatever ends the wait early, the write meets too.
func (in *Intake) awaitSorting(ctx context.Context, b *batch) {
	if len(b.plans) == 0 {
		return
	}
	_ = in.db.View(ctx, func(tx *commit.Tx) error {
		in.timekeeper.AwaitSorting(ctx, tx, catalog.OrDraft(tx, b.versions.topic))
		return nil
	})
}

// writeSchedules writes the scheduled messages of a batch that are not duplicates.
func (in *Intake) writeSchedules(tx *commit.Tx, t *state.Topic, b *batch, now time.Time) {
	plans := slices.DeleteFunc(b.plans, func(p plan) bool { return b.messages[p.message].Duplicate })
	if len(plans) == 0 {
		return
	}
	if t.Timetable == nil {
		tx.UseFeature(format.Schedules)
		tx.Write(&state.OpenTimetable{Topic: t.ID, Inbox: tx.State().LastID + 1})
	}
	if tx.Err() != nil {
		return
	}
	inbox := &t.Timetable.Inbox
	bodies := make([][]byte, len(plans))
	soonest := int64(record.Never)
	for i := range plans {
		p := &plans[i]
		p.Number = inbox.Head + 1 + uint64(i)
		// A cron that is published again keeps its turn, even a missed one, unless the new start rules that out.
		if old, found := b.names.findBooking(tx, t, p.name, p.key); found && p.Spec != 0 && old.Spec == p.Spec && old.Due >= p.notBefore {
			// The planned turn may have fired while this call waited.
			if old.Due < p.Due || p.Due <= now.UnixNano() {
				p.Due = old.Due
			}
		}
		m := &b.messages[p.message]
		bodies[i] = b.bodies[m.start:m.end]
		record.SetTurn(bodies[i], p.Turn)
		soonest = min(soonest, p.Due)
	}
	Append(tx, inbox, bodies, now)
	replaced := state.EndSchedules{Topic: t.ID}
	for _, p := range plans {
		if old, found := b.names.findBooking(tx, t, p.name, p.key); found && old.Number < p.Number {
			replaced.Numbers.Add(old.Number, old.Number)
		}
		if p.name != "" {
			tx.Write(&state.NameSchedule{Topic: t.ID, Name: p.key, Booking: p.Booking})
		}
	}
	if replaced.Numbers.Len() > 0 {
		tx.Write(&replaced)
	}
	in.timekeeper.Changed(tx, t, soonest)
}

// findBooking returns the pending message that has a name, if there is one.
func (l *lookup) findBooking(tx *commit.Tx, t *state.Topic, name string, key keyset.Key) (state.Booking, bool) {
	if name == "" || t.Timetable == nil {
		return state.Booking{}, false
	}
	memo, found := l.find(tx, key)
	if booking := state.BookingOf(memo); found && t.Timetable.IsPending(booking.Number) {
		return booking, true
	}
	number := t.Timetable.NumberIn(name)
	return state.Booking{Turn: record.Turn{Number: number}}, t.Timetable.IsPending(number)
}

// Repeat schedules the next turn of a cron, unless that is zero. The caller ends this turn.
func (in *Intake) Repeat(tx *commit.Tx, t *state.Topic, s *record.Scheduled, next, now time.Time) {
	if !isTurn(next) {
		return
	}
	inbox := &t.Timetable.Inbox
	booking := state.Booking{Turn: record.Turn{Due: next.UnixNano(), Number: inbox.Head + 1}, Spec: state.SpecOf(s.Cron)}
	encoded := bytes.Clone(s.Encoded)
	record.SetTurn(encoded, booking.Turn)
	Append(tx, inbox, [][]byte{encoded}, now)
	tx.Write(&state.NameSchedule{Topic: t.ID, Name: keyset.KeyOf(s.Name), Booking: booking})
	in.timekeeper.Changed(tx, t, booking.Due)
}
