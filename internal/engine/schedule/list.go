package schedule

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/ingest"
	"github.com/brock/brock/internal/engine/reader"
	"github.com/brock/brock/internal/keyset"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
)

// Listed is a scheduled message, decoded.
type Listed struct {
	reader.Record
	Schedule ingest.Schedule
	Next     time.Time
}

// List yields the messages that a topic has scheduled when the loop starts, and still has when it comes to them. An error ends it.
func (s *Scheduler) List(ctx context.Context, t *state.Topic) iter.Seq2[Listed, error] {
	return func(yield func(Listed, error) bool) {
		var newest uint64
		err := s.db.ViewTopic(ctx, t, func(tx *commit.Tx) error {
			if t.Timetable != nil {
				newest = tx.Visible(&t.Timetable.Inbox)
			}
			return nil
		})
		if err == nil && newest > 0 {
			err = newQueue(s, t).list(ctx, newest, func(l Listed) bool { return yield(l, nil) })
		}
		if err != nil {
			yield(Listed{}, err)
		}
	}
}

// list leaves out the numbers past newest, or a loop that schedules would never end.
// Crons are the exception, since each of their turns has a new number. They go by name instead.
func (q *queue) list(ctx context.Context, newest uint64, yield func(Listed) bool) error {
	listedCrons := map[keyset.Key]bool{}
	isUnlisted := func(s record.Scheduled) bool {
		if len(s.Cron) > 0 {
			return !listedCrons[keyset.KeyOf(s.Name)]
		}
		return s.Number <= newest
	}
	for {
		taken, err := q.takeDue(ctx, record.Never)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(taken, isUnlisted) && q.nextDue() == record.Never {
			return nil
		}
		if len(taken) > 0 && taken[len(taken)-1].Compare(q.after) > 0 {
			q.after = taken[len(taken)-1].Turn
		}
		for _, s := range q.withoutEnded(taken) {
			if !isUnlisted(s) {
				continue
			}
			if len(s.Cron) > 0 {
				listedCrons[keyset.KeyOf(s.Name)] = true
			}
			listed, err := decode(q.topic.Timetable, s)
			if err != nil || !yield(listed) {
				return err
			}
		}
	}
}

func decode(tt *state.Timetable, s record.Scheduled) (l Listed, err error) {
	l.Next = time.Unix(0, s.Due).UTC()
	l.Schedule = ingest.Schedule{Cron: string(s.Cron), Name: tt.NameOf(&s)}
	switch {
	case len(s.Cron) == 0:
		l.Schedule.At = l.Next
	case s.NotBefore != 0:
		l.Schedule.At = time.Unix(0, s.NotBefore).UTC()
	}
	l.Record, err = reader.Decode(&tt.Inbox, record.Record{Seq: s.Number, Body: s.Body})
	return l, err
}
