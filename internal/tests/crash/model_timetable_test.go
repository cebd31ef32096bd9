package crash_test

// The reference model of scheduled messages: one sorted list for each topic.

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/brock/brock"
)

const (
	nameProperty = "brock.schedule.name"
	dueProperty  = "brock.schedule.due"
	// serialProperty tells one scheduled message from every other.
	serialProperty = "serial"

	// givenName starts every name that a test gives. The model cannot know the others, and calls them all madeUpName.
	givenName  = "name-"
	madeUpName = "(made up)"

	everyTwoHours = "@every 2h"
)

// cronPeriods gives the time between the turns of each spec, so that the model needs no parser.
var cronPeriods = map[string]time.Duration{"0 * * * *": time.Hour, "0 */3 * * *": 3 * time.Hour, everyTwoHours: 2 * time.Hour}

// A modelTimetable is soonest first. It is replaced on every change, so that models can share it.
type modelTimetable []brock.ScheduledMessage

// with returns the timetable with m behind all that are due by its time.
func (tt modelTimetable) with(m brock.ScheduledMessage) modelTimetable {
	tt = append(slices.Clone(tt), m)
	slices.SortStableFunc(tt, func(a, b brock.ScheduledMessage) int { return a.Next.Compare(b.Next) })
	return tt
}

func (tt modelTimetable) without(i int) modelTimetable {
	return slices.Delete(slices.Clone(tt), i, i+1)
}

func (tt modelTimetable) hasDue() bool { return len(tt) > 0 && !tt[0].Next.After(time.Now()) }

// find returns the index of the message that has a name, or -1. A made-up name is looked for as madeUpFor gives it.
func (tt modelTimetable) find(name string) int {
	return slices.IndexFunc(tt, func(m brock.ScheduledMessage) bool { return m.Schedule.Name == name })
}

// madeUpFor is the model's own name for a message that was given none.
func madeUpFor(m brock.Message) string { return madeUpName + m.Properties[serialProperty] }

// comparableName is the same for the Log's made-up names and the model's.
func comparableName(name string) string {
	if name == "" || strings.HasPrefix(name, givenName) {
		return name
	}
	return madeUpName
}

func (m model) schedule(topic string, msg brock.Message) {
	msg.Schedule = new(*msg.Schedule)
	if msg.Schedule.Name == "" {
		msg.Schedule.Name = madeUpFor(msg)
	}
	tt, next := m.timetables[topic], firstTurn(*msg.Schedule)
	if i := tt.find(msg.Schedule.Name); i >= 0 {
		if old := tt[i]; msg.Schedule.At.IsZero() && old.Schedule.Cron == msg.Schedule.Cron {
			next = old.Next
		}
		tt = tt.without(i)
	}
	m.timetables[topic] = tt.with(brock.ScheduledMessage{Message: msg, Next: next})
}

// firstTurn relies on the operations, which start a cron at a time only if it is everyTwoHours, and only in the future.
func firstTurn(s brock.Schedule) time.Time {
	if !s.At.IsZero() {
		return s.At
	}
	period := cronPeriods[s.Cron]
	return time.Now().Truncate(period).Add(period)
}

func (m model) unschedule(topic string, names []string) (count int) {
	for _, name := range names {
		if i := m.timetables[topic].find(name); i >= 0 {
			m.timetables[topic] = m.timetables[topic].without(i)
			count++
		}
	}
	return count
}

// release moves what is due into the logs of those topics. A cron fires once for all the turns that it has missed.
func (m model) release(topics ...string) {
	for _, topic := range topics {
		for m.timetables[topic].hasDue() {
			due := m.timetables[topic][0]
			m.timetables[topic] = m.timetables[topic].without(0)
			m.publish(topic, []brock.Message{asReleased(due)})
			if due.Schedule.Cron == "" {
				continue
			}
			for !due.Next.After(time.Now()) {
				due.Next = due.Next.Add(cronPeriods[due.Schedule.Cron])
			}
			m.timetables[topic] = m.timetables[topic].with(due)
		}
	}
}

func asReleased(due brock.ScheduledMessage) brock.Message {
	msg := due.Message
	msg.Properties = maps.Clone(msg.Properties)
	msg.Properties[nameProperty] = due.Schedule.Name
	msg.Properties[dueProperty] = due.Next.UTC().Format(time.RFC3339)
	msg.Schedule = nil
	msg.DedupKey = "" // it was checked when the message was scheduled
	return msg
}

func (m model) hasSchedules() bool {
	return len(m.timetables[jobsTopic])+len(m.timetables[pagesTopic]) > 0
}

func (f *facts) addScheduled(topic string, count int64, listed []brock.ScheduledMessage) {
	f.add("%s: %d scheduled", topic, count)
	for i, m := range listed {
		where := fmt.Sprintf("scheduled on %s #%d for %v as %s %q", topic, i+1, m.Next.UTC(), comparableName(m.Schedule.Name), m.Schedule.Cron)
		f.addRecord(where, brock.Record{Message: m.Message}, 0)
	}
}
