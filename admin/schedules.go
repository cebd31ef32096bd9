package admin

import (
	"slices"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/api"
)

// maxSearchedSchedules bounds the search for a cron's next turn, which would otherwise make a publish wait for millions.
const maxSearchedSchedules = 100_000

func schedules(c *call, t *brock.Topic) error {
	v, limit := viewOf(c), param(c, "limit", -1, parseCount)
	if c.bad != nil {
		return c.bad
	}
	for m, err := range t.Scheduled(c.ctx) {
		if err != nil || limit == 0 {
			return err
		}
		limit--
		shown := v.show(brock.Record{Message: m.Message})
		item := api.ScheduledMessage{Message: shown.Message, Next: m.Next, Size: shown.Size, JSON: shown.JSON, Cut: shown.Cut, CutJSON: shown.CutJSON}
		if err := sendItem(c, item); err != nil {
			return err
		}
	}
	return nil
}

func unschedule(c *call, t *brock.Topic) error {
	which, err := decode[api.ScheduleNames](c)
	if err != nil {
		return err
	}
	if len(which.Names) == 0 {
		return invalid(`give the "names" of the schedules to delete`)
	}
	names := mapped(which.Names, func(name api.Text) string { return string(name) })
	count, err := t.Unschedule(c.ctx, names...)
	return reply(c, api.Count{Count: count}, err)
}

func hasSchedules(msgs []brock.Message) bool {
	return slices.ContainsFunc(msgs, func(m brock.Message) bool { return m.Schedule != nil })
}

// publishWithSchedules goes through Log.Publish, so that a bad spec leaves no new topic behind.
func (s *server) publishWithSchedules(c *call, batch api.Publication) error {
	destination := c.query.Get("topic")
	if !isStatestore(batch.MQType) {
		queue, err := s.destination(c, batch.MQType)
		if err != nil {
			return err
		}
		destination = queue.Name()
	}
	emissions := mapped(batch.Messages, func(m brock.Message) brock.Emission { return brock.Emission{Topic: destination, Message: m} })
	ids, err := s.log.Publish(c.ctx, emissions...)
	if err != nil {
		return err
	}
	topic, err := s.log.LookupTopic(c.ctx, destination)
	if err != nil {
		return err
	}
	return reply(c, api.Published{Topic: topic.Name(), IDs: wireIDs(ids), Scheduled: bookingsOf(c, topic, batch.Messages)}, nil)
}

// bookingsOf says when those of a stored batch's messages that have a schedule are due.
func bookingsOf(c *call, t *brock.Topic, msgs []brock.Message) (bookings []api.Booking) {
	now := time.Now()
	crons := map[string]int{} // the index in bookings, by name
	for i, m := range msgs {
		if m.Schedule == nil {
			continue
		}
		booking := api.Booking{Index: i, Name: api.Text(m.Schedule.Name), Cron: api.Text(m.Schedule.Cron)}
		switch {
		case m.Schedule.Cron != "":
			crons[m.Schedule.Name] = len(bookings)
		case m.DedupKey != "":
			// It may have been a duplicate, so the time that it asked for may not be the one that holds.
		case m.Schedule.At.After(now):
			booking.Next = m.Schedule.At.UTC()
		default:
			booking.Next = now.UTC()
		}
		bookings = append(bookings, booking)
	}
	if len(crons) == 0 {
		return bookings
	}

	// Only the timetable knows a cron's turn, since one that is published again keeps the turn that it had.
	searched := 0
	for m, err := range t.Scheduled(c.ctx) {
		if err != nil {
			break // The messages are stored, so the answer must not be an error.
		}
		if i, isWanted := crons[m.Schedule.Name]; isWanted {
			bookings[i].Next = m.Next
			delete(crons, m.Schedule.Name)
		}
		searched++
		if len(crons) == 0 || searched == maxSearchedSchedules {
			break
		}
	}
	return bookings
}
