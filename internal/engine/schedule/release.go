package schedule

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/ingest"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
)

// These methods of a releaser put parcels into the log.

const (
	// While a topic is full, any commit wakes its releaser. The pauses keep one that never finds room from slowing other topics.
	shortestPause = time.Millisecond
	longestPause  = 100 * time.Millisecond
	// reparseAfter is how long a cron is put off when its spec cannot be parsed any more.
	reparseAfter = time.Minute
)

// release lets go of the lock until each message is in the log, or has been cancelled.
func (r *releaser) release(tx *commit.Tx, parcels []parcel) error {
	s, t := r.scheduler, r.topic
	defer r.stopAwaitingRoom(tx)
	var pause time.Duration
	for len(parcels) > 0 {
		if err := tx.AdmitBytes(s.ctx, sizeOf(parcels)); err != nil {
			return err
		}
		if t.Deleted {
			return commit.TopicDeleted(t)
		}
		parcels = slices.DeleteFunc(parcels, func(p parcel) bool { return !t.Timetable.IsPending(p.Number) })
		fit, full := ingest.RoomFor(tx, t, len(parcels))
		switch {
		case fit > 0:
			r.write(tx, parcels[:fit])
			parcels = parcels[fit:]
			pause = 0
		case full != nil:
			r.noteObstacle(tx, full)
			r.awaitingRoom = len(parcels)
			r.awaitRoom(tx, pause)
			pause = min(max(2*pause, shortestPause), longestPause)
		}
	}
	return nil
}

// awaitRoom lets go of the lock for a pause, and then until the topic may have room.
func (r *releaser) awaitRoom(tx *commit.Tx, pause time.Duration) {
	s, t := r.scheduler, r.topic
	ended := t.Timetable.Ended.Len()
	paused, cancel := context.WithTimeout(s.ctx, pause)
	defer cancel()
	tx.Unlocked(func() { <-paused.Done() })
	// What has made room during the pause, or cancelled a message, will not be announced again.
	if fit, _ := ingest.RoomFor(tx, t, 1); fit == 0 && !t.Deleted && ended == t.Timetable.Ended.Len() {
		s.intake.AwaitRoom(s.ctx, tx)
	}
}

// stopAwaitingRoom gives other writers back the room that was kept from them.
func (r *releaser) stopAwaitingRoom(tx *commit.Tx) {
	if r.awaitingRoom > 0 {
		r.awaitingRoom = 0
		r.scheduler.intake.RoomMayHaveChanged(tx)
	}
}

// write appends the messages and ends their schedules in one hold of the lock, so each enters the log exactly once.
func (r *releaser) write(tx *commit.Tx, parcels []parcel) {
	t, now := r.topic, time.Now()
	routed := make([][][]byte, len(t.Partitions))
	numbers := make([]uint64, len(parcels))
	for i := range parcels {
		p := &parcels[i]
		numbers[i] = p.Number
		if p.cron != nil && p.cron.err != nil {
			r.putOff(tx, p, now)
			continue
		}
		lane := p.Partition
		if !p.Pinned || lane >= len(t.Partitions) {
			lane = t.Route(record.Record{Body: p.body}.Key()).Lane
		}
		routed[lane] = append(routed[lane], p.body)
		if p.cron != nil {
			r.scheduler.intake.Repeat(tx, t, &p.Scheduled, p.cron.rule.Next(time.Unix(0, p.Due), now), now)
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

// putOff has a cron wait because its next turn cannot be worked out. The topic's other schedules go on.
func (r *releaser) putOff(tx *commit.Tx, p *parcel, now time.Time) {
	cause := fmt.Errorf("schedule %q waits until its spec %q can be parsed again: %w", p.Name, p.Cron, p.cron.err)
	if r.waitingCron(now) == nil {
		tx.Note(slog.LevelWarn, "brock: a cron is put off", "topic", r.topic.Name, "reason", cause)
	}
	r.putOffBy, r.putOffAt = cause, now
	r.scheduler.intake.Repeat(tx, r.topic, &p.Scheduled, now.Add(reparseAfter), now)
}

// waitingCron returns why a cron was put off, unless it would have been again by now.
func (r *releaser) waitingCron(now time.Time) error {
	if now.Sub(r.putOffAt) > 2*reparseAfter {
		return nil
	}
	return r.putOffBy
}
