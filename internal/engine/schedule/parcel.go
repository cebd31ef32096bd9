package schedule

import (
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/reader"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/recur"
	"github.com/brock/brock/internal/state"
)

// A parcel is a due message, ready for the log.
type parcel struct {
	record.Scheduled
	body []byte
	cron *parsedCron // nil unless it recurs
}

// A parsedCron was valid when it was scheduled, but its zone may be missing now.
type parsedCron struct {
	rule recur.Rule
	err  error
}

// pack adds to each message the properties that say where it comes from.
func pack(t *state.Topic, due []record.Scheduled) ([]parcel, error) {
	parcels := make([]parcel, 0, len(due))
	crons := map[string]*parsedCron{} // parsing a zone reads a file
	var yielder commit.Yielder
	for _, s := range due {
		yielder.Step()
		if len(s.Cron) > 0 && crons[string(s.Cron)] == nil {
			rule, err := recur.Parse(string(s.Cron))
			crons[string(s.Cron)] = &parsedCron{rule, err}
		}
		body, err := s.Released(t.Timetable.NameOf(&s))
		if err != nil {
			return nil, reader.Corrupt(&t.Timetable.Inbox, s.Number, err)
		}
		parcels = append(parcels, parcel{Scheduled: s, body: body, cron: crons[string(s.Cron)]})
	}
	return parcels, nil
}

func sizeOf(parcels []parcel) (bytes int) {
	for i := range parcels {
		bytes += len(parcels[i].body) + record.Overhead
	}
	return bytes
}
