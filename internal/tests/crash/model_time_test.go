package crash_test

// The operations that schedule messages and let their time come.
//
// Messages are due, and snoozes end, on the hour. Other operations are too short to add up
// to an hour, so the model knows during which operation each message is released.

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/testkit"
)

var modelCrons = slices.Sorted(maps.Keys(cronPeriods))

// hourFromNow returns the start of the present hour for 0, that of the next for 1, and so on.
func hourFromNow(n int) time.Time {
	return time.Now().Truncate(time.Hour).Add(time.Duration(n) * time.Hour)
}

func (w *world) someTopic() string { return modelTopics[w.random.IntN(len(modelTopics))] }

func (w *world) someName() string { return fmt.Sprint(givenName, w.random.IntN(12)) }

// scheduledMessages is messages, most of which have a schedule. None is due before hourFromNow(soonest).
func (w *world) scheduledMessages(most, soonest int) []brock.Message {
	msgs := w.messages(most)
	for i := range msgs {
		w.serial++
		msgs[i].Properties = map[string]string{serialProperty: fmt.Sprint(w.serial)}
		msgs[i].Schedule = w.someSchedule(soonest)
	}
	return msgs
}

func (w *world) someSchedule(soonest int) *brock.Schedule {
	s := &brock.Schedule{At: hourFromNow(soonest + w.random.IntN(6))}
	switch w.random.IntN(8) {
	case 0:
		return nil
	case 1:
		s = &brock.Schedule{Name: w.someName(), Cron: modelCrons[w.random.IntN(len(modelCrons))]}
		if s.Cron == everyTwoHours {
			s.At = hourFromNow(1 + w.random.IntN(2)) // otherwise its turns would not be on the hour
		}
	case 2, 3, 4:
		s.Name = w.someName()
	}
	return s
}

func (w *world) schedule() { w.publishMessages(w.someTopic(), w.scheduledMessages(10, -1)) }

// scheduleAgain replaces a message under the name that the Log lists. A cron keeps its spec, as at the start of a service.
func (w *world) scheduleAgain() {
	topic := w.someTopic()
	listed := w.listOf(topic)
	if len(listed) == 0 {
		return
	}
	i := w.random.IntN(len(listed))
	msg := w.scheduledMessages(1, 0)[0]
	msg.Schedule = &brock.Schedule{Name: listed[i].Schedule.Name, Cron: listed[i].Schedule.Cron}
	if msg.Schedule.Cron == "" {
		msg.Schedule.At = hourFromNow(w.random.IntN(4))
	}
	w.note("schedule %+v again on %s", *msg.Schedule, topic)
	_, err := w.lookup(topic).Publish(w.Ctx, msg)
	w.commit(err, func(m model) {
		msg.Schedule.Name = m.timetables[topic][i].Schedule.Name
		m.publish(topic, []brock.Message{msg})
	})
}

// unschedule cancels some names that are listed, and one that may be unknown or among them.
func (w *world) unschedule() {
	// Were a schedule and its cancellation both lost, only a dedup key would show it, and those are no facts.
	if !w.awaitSync() {
		return
	}
	topic := w.someTopic()
	names := []string{w.someName()}
	modelNames := slices.Clone(names)
	oneIn := 1 + w.random.IntN(6)
	for i, m := range w.listOf(topic) {
		if w.random.IntN(oneIn) == 0 {
			names = append(names, m.Schedule.Name)
			modelNames = append(modelNames, w.model().timetables[topic][i].Schedule.Name)
		}
	}
	w.note("unschedule %q on %s", names, topic)
	got, err := w.lookup(topic).Unschedule(w.Ctx, names...)
	var want int
	if w.commit(err, func(m model) { want = m.unschedule(topic, modelNames) }) {
		testkit.WantEqual(w.TB, "messages cancelled", got, want)
	}
}

// listOf returns what a topic has scheduled, once it has checked that against the model. It returns nil if the disk has failed.
func (w *world) listOf(name string) (listed []brock.ScheduledMessage) {
	w.note("list %s", name)
	topic := w.lookup(name)
	for m, err := range topic.Scheduled(w.Ctx) {
		if !w.ok(err) {
			return nil
		}
		listed = append(listed, m)
	}
	var got, want facts
	got.addScheduled(name, topic.Stats().Scheduled, listed)
	want.addScheduled(name, int64(len(w.model().timetables[name])), w.model().timetables[name])
	if !got.same(want) {
		w.TB.Fatalf("the list lacks %q and has %q", want.without(got), got.without(want))
	}
	return listed
}

// passTheHour waits for the next hour, and for the snoozes that were rounded up to just after it.
func (w *world) passTheHour() {
	w.note("wait until %v", hourFromNow(1).UTC())
	w.pause(time.Until(hourFromNow(1)))
	w.expectReleases()
	w.pause(2 * time.Millisecond)
}

// expectReleases releases what is due in the model, and checks that the Log has done so by itself.
// No call confirms a release, so it counts as confirmed once it can be seen.
func (w *world) expectReleases() {
	isDue := func(topic string) bool { return w.model().timetables[topic].hasDue() }
	if w.Log == nil || !slices.ContainsFunc(modelTopics, isDue) {
		return
	}
	w.pause(releaseTime)
	released := w.model().clone()
	released.release(modelTopics...)
	var seen []string
	for _, name := range modelTopics {
		if topic := w.lookup(name); topic != nil && slices.Equal(topic.Stats().Heads, released.heads(name)) {
			seen = append(seen, name)
		}
	}
	w.note("  released on %q", seen)
	releaseOn := func(topics ...string) func(model) { return func(m model) { m.release(topics...) } }
	w.commit(nil, releaseOn(jobsTopic), releaseOn(pagesTopic), releaseOn(seen...))
	if w.disk.failed() {
		w.commit(errSimulated, releaseOn(jobsTopic), releaseOn(pagesTopic), releaseOn(modelTopics...))
	} else if len(seen) < len(modelTopics) {
		w.TB.Fatalf("only %q have all that is due", seen)
	}
}

// releaseTime is how late a release may be, since a commit can have to wait for the steps of a checkpoint.
const releaseTime = 20 * time.Millisecond
