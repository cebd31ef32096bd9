package archive

import (
	"fmt"
	"maps"
	"slices"

	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
)

// salvagedSchedules is what a salvage has learned about scheduled messages.
type salvagedSchedules struct {
	copied  map[*state.Topic]*cursor.Ranges // their numbers
	adopted map[uint64]bool                 // the streams of them whose topic is lost
}

func newSalvagedSchedules() salvagedSchedules {
	return salvagedSchedules{copied: map[*state.Topic]*cursor.Ranges{}, adopted: map[uint64]bool{}}
}

// keep notes a scheduled message that is being copied, and takes the version off it if its schema is lost.
func (s *salvagedSchedules) keep(t *state.Topic, r record.Record) record.Record {
	scheduled, _ := record.ParseScheduled(r.Body) // Walk has checked it
	if s.copied[t] == nil {
		s.copied[t] = new(cursor.Ranges)
	}
	s.copied[t].Add(scheduled.Number, scheduled.Number)

	message := withKnownSchema(t.Partitions[0], record.Record{Body: scheduled.Body})
	r.Body = slices.Concat(r.Body[:len(r.Body)-len(scheduled.Body)], message.Body)
	return r
}

// endLostSchedules ends the pending messages that have not been copied, or the timetable would count them for ever.
func (s *salvage) endLostSchedules() {
	for _, name := range slices.Sorted(maps.Keys(s.state.Topics)) {
		t := s.state.Topics[name]
		before := t.Timetable.Pending()
		if before == 0 {
			continue
		}
		missing := cursor.Through(t.Timetable.Intake.Head)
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
