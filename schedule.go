package brock

import (
	"context"
	"iter"
	"time"

	"github.com/brock/brock/internal/engine/schedule"
)

// Schedule says when a [Message] is to enter its topic's log.
//
// Scheduling is durable and atomic like any publish, also in an Emit. The limits, the schema and the
// DedupKey are checked then. The message enters the log exactly once, and never early. Equal times keep their order.
// It then has the properties brock.schedule.name and brock.schedule.due, which is in RFC 3339.
//
// While the topic is full, due messages wait, and [TopicStats].SchedulesWaiting says so.
type Schedule struct {
	// At is when to publish. A past time is due now. With Cron, it is the time before which there is no turn.
	At time.Time
	// Cron makes the message recur. It is five fields, a word such as "@daily", or a period such as "@every 90s".
	// It is in UTC unless it starts with a zone, as in "CRON_TZ=Europe/Berlin 0 9 * * MON-FRI".
	// A program that may run where there are no zone files should import time/tzdata.
	//
	// Turns that were missed fire once. A time that daylight saving skips fires
	// at the end of the gap, and one that it repeats fires the first time.
	Cron string
	// Name is unique in the topic, so using it again replaces the earlier message. With the same Cron that keeps
	// the next turn, so a service can publish its crons at each start. A Cron needs a name. Otherwise one is made up.
	Name string
}

// ScheduledMessage is a message that waits for its time. Its Schedule is set, and has its name.
type ScheduledMessage struct {
	Message
	// Next is when it is due.
	Next time.Time
}

// Scheduled yields the topic's scheduled messages, soonest first, and holds only a few in memory. What is scheduled or replaced once
// the loop has started may be left out. A cron that fires meanwhile is yielded once, perhaps out of order. An error is the last thing yielded.
func (t *Topic) Scheduled(ctx context.Context) iter.Seq2[ScheduledMessage, error] {
	return convertSeq(t.engine.Scheduler.List(ctx, t.state), func(listed schedule.Listed) ScheduledMessage {
		m := ScheduledMessage{Message: newRecord(listed.Record).Message, Next: listed.Next}
		m.Schedule = new(Schedule(listed.Schedule))
		return m
	})
}

// Unschedule cancels the scheduled messages with those names in one commit, and returns how many there were.
// One that it counts never enters the log. A name that is unknown, or whose message has entered it, is passed over.
func (t *Topic) Unschedule(ctx context.Context, names ...string) (int, error) {
	return t.engine.Intake.Unschedule(ctx, t.state, names)
}
