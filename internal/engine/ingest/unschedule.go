package ingest

import (
	"context"
	"errors"

	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/keyset"
	"github.com/brock/brock/internal/limit"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
)

// Unschedule cancels the scheduled messages that have those names, in one commit, and counts them.
func (in *Intake) Unschedule(ctx context.Context, t *state.Topic, names []string) (int, error) {
	if len(names) > limit.CommitMessages {
		return 0, fault.New(fault.ErrTooLarge, "%d names in one call; the limit is %d", len(names), limit.CommitMessages)
	}
	var l lookup
	for _, name := range names {
		l.keys = append(l.keys, keyset.KeyOf([]byte(name)))
	}
	for {
		cancelled := state.EndSchedules{Topic: t.ID}
		err := in.db.UpdateTopic(ctx, t, func(tx *commit.Tx) error {
			if err := l.checkSearched(tx, t.ScheduleNames()); err != nil {
				return err
			}
			for i, name := range names {
				if booking, found := l.findBooking(tx, t, name, l.keys[i]); found {
					cancelled.Numbers.Add(booking.Number, booking.Number)
				}
			}
			if cancelled.Numbers.Len() > 0 {
				tx.Write(&cancelled)
				in.timekeeper.Changed(tx, t, record.Never)
			}
			return nil
		})
		if err == nil {
			return int(cancelled.Numbers.Len()), nil
		}
		if errors.Is(err, errUnsearched) {
			err = l.searchLayers(in.keeper)
		}
		if err != nil {
			return 0, err
		}
	}
}
