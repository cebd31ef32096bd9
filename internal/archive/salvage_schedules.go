package archive

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/keyset"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
)

// salvagedSchedules is what a salvage has learned about scheduled messages.
type salvagedSchedules struct {
	copied  map[*state.Topic]*cursor.Ranges // their numbers
	adopted map[uint64]bool                 // the streams of them whose topic is lost

	// doubtsNames says that the state may lack some names. Only then are they gathered, which takes memory for each.
	doubtsNames bool
	named       []state.NameSchedule
}

func newSalvagedSchedules() salvagedSchedules {
	return salvagedSchedules{copied: map[*state.Topic]*cursor.Ranges{}, adopted: map[uint64]bool{}}
}

// keep notes a scheduled message that is being copied, and takes the version off it if its schema is lost.
//
// If the commits of a sort are lost and those of a later merge are not, a run can have a message that
// is also elsewhere, or whose number the inbox has yet to give out. It reports false for those.
func (s *salvagedSchedules) keep(t *state.Topic, r record.Record) (_ record.Record, isWanted bool) {
	scheduled, _ := record.ParseScheduled(r.Body) // Walk has checked it
	if s.copied[t] == nil {
		s.copied[t] = new(cursor.Ranges)
	}
	if s.copied[t].Has(scheduled.Number) || scheduled.Number > t.Timetable.Inbox.Head {
		return r, false
	}
	s.copied[t].Add(scheduled.Number, scheduled.Number)
	if s.doubtsNames && len(scheduled.Name) > 0 {
		booking := state.Booking{Turn: scheduled.Turn, Spec: state.SpecOf(scheduled.Cron)}
		s.named = append(s.named, state.NameSchedule{Topic: t.ID, Name: keyset.KeyOf(scheduled.Name), Booking: booking})
	}

	message := withKnownSchema(t.Partitions[0], record.Record{Body: scheduled.Body})
	r.Body = slices.Concat(r.Body[:len(r.Body)-len(scheduled.Body)], message.Body)
	return r, true
}

// makeRoomFor lets an entry fit that ends, among others, messages whose own entries are lost.
func (s *salvage) makeRoomFor(end *state.EndSchedules) {
	if t := s.state.Topic(end.Topic); t != nil && t.Timetable != nil {
		s.extend(t.Timetable.Inbox.ID, end.Numbers.Last())
	}
}

// nameSchedulesAgain gives each name to the newest message that has it, and ends those that this one replaced.
// Without its name a message could not be cancelled, and a cron would be doubled when it is next published.
func (s *salvage) nameSchedulesAgain() {
	type nameInTopic struct {
		topic uint64
		name  keyset.Key
	}
	taken := map[nameInTopic]bool{}
	slices.SortFunc(s.schedules.named, func(a, b state.NameSchedule) int { return cmp.Compare(b.Number, a.Number) })
	for _, named := range s.schedules.named {
		name := nameInTopic{named.Topic, named.Name}
		if !taken[name] {
			taken[name] = true
			_ = s.state.Apply(&named) // it does not fit if the message has ended, and then that needs no name
			continue
		}
		replaced := state.EndSchedules{Topic: named.Topic}
		replaced.Numbers.Add(named.Number, named.Number)
		_ = s.state.Apply(&replaced) // it fits, as keep has checked the number
	}
}

// endLostSchedules ends the pending messages that have not been copied, or the timetable would count them for ever.
func (s *salvage) endLostSchedules() {
	for _, name := range slices.Sorted(maps.Keys(s.state.Topics)) {
		t := s.state.Topics[name]
		before := t.Timetable.Pending()
		if before == 0 {
			continue
		}
		missing := cursor.Through(t.Timetable.Inbox.Head)
		if copied := s.schedules.copied[t]; copied != nil {
			for first, last := range copied.Within(1, record.MaxSeq) {
				missing.Remove(first, last)
			}
		}
		_ = s.state.Apply(&state.EndSchedules{Topic: t.ID, Numbers: missing}) // it fits, as it goes no further than the head
		if lost := before - t.Timetable.Pending(); lost > 0 {
			s.problem("topic %s has lost %d scheduled messages", t.Name, lost)
		}
	}
}

func (s *salvage) isScheduled(x record.Extent) bool {
	chunk, err := s.chunk(x.Stream, x.From)
	if err != nil || chunk.Len() == 0 {
		return false
	}
	_, err = record.ParseScheduled(chunk.At(0).Body)
	return err == nil
}

// chunkToCopy is chunk, but makes ordinary messages of the scheduled ones that have lost their topic.
func (s *salvage) chunkToCopy(stream, seq uint64) (record.Chunk, error) {
	chunk, err := s.chunk(stream, seq)
	if err != nil || !s.schedules.adopted[stream] {
		return chunk, err
	}
	plain := record.Chunk{From: chunk.From}
	for i := range chunk.Len() {
		r := chunk.At(i)
		scheduled, err := record.ParseScheduled(r.Body)
		if err == nil {
			r.Body, err = scheduled.Released(string(scheduled.Name))
		}
		if err != nil {
			return chunk, fmt.Errorf("holds a %w", err)
		}
		plain.Add(r)
	}
	plain.Last = chunk.Last
	return plain, nil
}
