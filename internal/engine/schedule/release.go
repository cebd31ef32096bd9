package schedule

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/ingest"
	"github.com/brock/brock/internal/engine/reader"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/recur"
	"github.com/brock/brock/internal/state"
)

// While a topic is full, any commit wakes its releaser. These bound how often it then looks, so that it does not slow other topics.
const (
	shortestPause = time.Millisecond
	longestPause  = 100 * time.Millisecond
)

// A parcel is a due message, ready for the log.
type parcel struct {
	record.Scheduled
	body []byte
	rule *recur.Rule // nil unless it recurs
}

// pack adds to each message the properties that say where it comes from. With an error, it returns those before the one at fault.
func pack(t *state.Topic, due []record.Scheduled) (parcels []parcel, err error) {
	rules := map[string]*recur.Rule{} // parsing a zone reads a file
	var yielder commit.Yielder
	for _, s := range due {
		yielder.Step()
		name := t.Timetable.NameOf(&s)
		if len(s.Cron) > 0 && rules[string(s.Cron)] == nil {
			rule, err := recur.Parse(string(s.Cron))
			if err != nil {
				return parcels, fmt.Errorf("the next turn of schedule %q cannot be worked out from %q: %w", name, s.Cron, err)
			}
			rules[string(s.Cron)] = &rule
		}
		body, err := s.Released(name)
		if err != nil {
			return parcels, reader.Corrupt(&t.Timetable.Intake, s.Number, err)
		}
		parcels = append(parcels, parcel{Scheduled: s, body: body, rule: rules[string(s.Cron)]})
	}
	return parcels, nil
}

func sizeOf(parcels []parcel) (bytes int) {
	for i := range parcels {
		bytes += len(parcels[i].body) + record.Overhead
	}
	return bytes
}

// release lets go of the lock until each message is in the log, or has been cancelled.
func (r *releaser) release(tx *commit.Tx, parcels []parcel) error {
	s, t := r.scheduler, r.topic
	for pause := shortestPause; len(parcels) > 0; {
		if err := tx.AdmitBytes(s.ctx, sizeOf(parcels)); err != nil {
			return err
		}
		if t.Deleted {
			return commit.TopicDeleted(t)
		}
		parcels = slices.DeleteFunc(parcels, func(p parcel) bool { return !t.Timetable.IsPending(p.Number) })
		fit, full := ingest.RoomFor(tx, t, len(parcels))
		if fit > 0 {
			r.write(tx, parcels[:fit])
			parcels = parcels[fit:]
			pause = shortestPause
			continue
		}
		if full != nil {
			r.awaitRoom(tx, full, pause)
			pause = min(2*pause, longestPause)
		}
	}
	return nil
}

// awaitRoom lets go of the lock until a topic that is full may have room.
func (r *releaser) awaitRoom(tx *commit.Tx, full error, pause time.Duration) {
	s := r.scheduler
	r.noteObstacle(tx, full)
	earliest := time.Now().Add(pause)
	s.intake.AwaitRoom(s.ctx, tx)
	paused, cancel := context.WithDeadline(s.ctx, earliest)
	defer cancel()
	tx.Unlocked(func() { <-paused.Done() })
}

// write appends the messages and ends their schedules in one hold of the lock, so each enters the log exactly once.
func (r *releaser) write(tx *commit.Tx, parcels []parcel) {
	t, now := r.topic, time.Now()
	routed := make([][][]byte, len(t.Partitions))
	numbers := make([]uint64, len(parcels))
	for i := range parcels {
		p := &parcels[i]
		lane := t.Route(record.Record{Body: p.body}.Key()).Lane
		routed[lane] = append(routed[lane], p.body)
		numbers[i] = p.Number
		if p.rule != nil {
			r.scheduler.intake.Repeat(tx, t, &p.Scheduled, *p.rule, now)
		}
	}
	for i, l := range t.Partitions {
		ingest.Append(tx, l, routed[i], now)
	}
	slices.Sort(numbers) // ranges are quickest to build in order
	ended := state.EndSchedules{Topic: t.ID}
	for _, number := range numbers {
		ended.Numbers.Add(number, number)
	}
	tx.Write(&ended)
	tx.Hurry()
}
