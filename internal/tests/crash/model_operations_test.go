package crash_test

// The operations, each done to the Log and to the model, with random arguments.

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/testkit"
)

var modelKeys = slices.Sorted(maps.Keys(partitionOfKey))

// perform does the operations in turn, until the disk fails.
func (w *world) perform(operations ...func(*world)) {
	for _, operation := range operations {
		w.pause(time.Millisecond)
		if w.disk.failed() {
			return
		}
		operation(w)
		w.expectReleases()
	}
}

func (w *world) createTopics() {
	for _, name := range modelTopics {
		w.note("configure %s", name)
		_, err := w.ConfigureTopic(w.Ctx, name, brock.TopicConfig{
			Partitions:  modelPartitions,
			DedupWindow: brock.Unlimited,
			Retention:   brock.Retention{StalledAfter: brock.Unlimited},
			Compaction:  brock.Compaction{Enabled: name == pagesTopic, TombstoneTTL: brock.Unlimited},
		})
		if !w.commit(err, func(m model) { parts := m.topics[name]; m.topics[name] = parts }) {
			return
		}
	}
}

// addBallast makes the state large enough that checkpoints store changes, and not only snapshots.
func (w *world) addBallast() {
	w.note("add ballast")
	if topic, err := w.Topic(w.Ctx, "ballast"); w.ok(err) {
		w.ok(testkit.ErrorOf(topic.RegisterSchema(w.Ctx, `{"type":"fixed","size":1,"name":"b","doc":"`+strings.Repeat("x", 20_000)+`"}`)))
	}
}

// lookup is for a topic that the model has. It returns nil if the disk has failed.
func (w *world) lookup(name string) *brock.Topic {
	topic, err := w.LookupTopic(w.Ctx, name)
	w.ok(err)
	return topic
}

func (w *world) messages(most int) []brock.Message {
	msgs := make([]brock.Message, 1+w.random.IntN(most))
	for i := range msgs {
		w.serial++
		msgs[i] = brock.Message{Key: modelKeys[w.random.IntN(len(modelKeys))], EventTime: time.Unix(int64(w.serial/4+w.random.IntN(8)), 0)}
		if w.random.IntN(6) > 0 {
			msgs[i].Payload = []byte(strings.Repeat(fmt.Sprintf("%05d ", w.serial), w.random.IntN(150)))
		}
		if w.random.IntN(4) == 0 {
			msgs[i].DedupKey = fmt.Sprint(w.random.IntN(10))
		}
	}
	return msgs
}

func (w *world) publishJobs() { w.publishTo(jobsTopic) }

func (w *world) publishPages() { w.publishTo(pagesTopic) }

func (w *world) publishTo(name string) { w.publishMessages(name, w.messages(8)) }

func (w *world) publishMessages(name string, msgs []brock.Message) {
	w.note("publish %d to %s", len(msgs), name)
	got, err := w.lookup(name).Publish(w.Ctx, msgs...)
	var want []brock.ID
	if w.commit(err, func(m model) { want = m.publish(name, msgs) }) {
		testkit.WantEqual(w.TB, "IDs", got, want)
	}
}

// publishAcross publishes to both topics in one call.
func (w *world) publishAcross() {
	var emissions []brock.Emission
	for _, msg := range slices.Concat(w.messages(4), w.scheduledMessages(3, 0)) {
		emissions = append(emissions, brock.Emission{Topic: w.someTopic(), Message: msg})
	}
	w.note("publish %d across topics", len(emissions))
	got, err := w.Log.Publish(w.Ctx, emissions...)
	var want []brock.ID
	publish := func(m model) {
		for _, e := range emissions {
			want = append(want, m.publish(e.Topic, []brock.Message{e.Message})...)
		}
	}
	if w.commit(err, publish) {
		testkit.WantEqual(w.TB, "IDs", got, want)
	}
}

// publishAsync makes several calls before it waits for any. A crash may lose the last ones, but none from between.
func (w *world) publishAsync() {
	name := w.someTopic()
	topic := w.lookup(name)
	calls := [][]brock.Message{w.messages(3), w.scheduledMessages(3, 1), w.messages(3)}
	w.note("publish to %s in %d calls without waiting", name, len(calls))
	var pending []*brock.Pending
	for _, msgs := range calls {
		pending = append(pending, topic.PublishAsync(w.Ctx, msgs...))
	}
	for i, p := range pending {
		got, err := p.Wait(w.Ctx)
		var want []brock.ID
		if w.commit(err, func(m model) { want = m.publish(name, calls[i]) }) {
			testkit.WantEqual(w.TB, "IDs", got.IDs, want)
			continue
		}
		for last := i + 1; last < len(calls); last++ {
			w.commit(err, func(m model) { m.publish(name, slices.Concat(calls[i:last+1]...)) })
		}
		return
	}
}

// consume attaches to one of three subscriptions, and settles some of what it gets.
func (w *world) consume() {
	w.consumeAs(fmt.Sprint("s", w.random.IntN(3)), brock.Mode(w.random.IntN(4)), brock.Start(w.random.IntN(2)), func(int) int { return w.random.IntN(fates) })
}

// What becomes of a delivery.
const (
	fateAck = iota
	fateEmit
	fateNack
	fateReject
	fateHole // it is left unacked
	fateSnooze
	fateSchedule // it emits scheduled messages
	fates
)

func (w *world) consumeAs(name string, mode brock.Mode, start brock.Start, fate func(int) int) {
	w.note("subscribe %s, %s, start %d", name, testkit.ModeNames[mode], start)
	sub, err := w.Subscribe(w.Ctx, modelSubscription(name, mode, start))
	if !w.commit(err, func(m model) { m.subscribe(name, start) }) {
		return
	}
	defer func() { testkit.Check(w.TB, sub.Close()) }()
	w.consumeWith(sub, name, mode, fate)
}

func (w *world) consumeWith(sub *brock.Subscription, name string, mode brock.Mode, fate func(int) int) {
	const limit = 8
	ds, err := w.receive(sub, limit)
	if !w.ok(err) {
		return
	}
	w.checkDeliveries(w.model().subs[name], mode, ds, limit)

	var acks []*brock.Delivery
	var emitted []brock.Message
	for i, d := range ds {
		switch f := fate(i); f {
		case fateEmit, fateSchedule:
			msgs := w.messages(2)
			if f == fateSchedule {
				msgs = w.scheduledMessages(2, 0)
			}
			d.Emit(pagesTopic, msgs...)
			acks, emitted = append(acks, d), append(emitted, msgs...)
		case fateAck:
			acks = append(acks, d)
		case fateSnooze:
			w.note("  snooze %v", d.ID)
			until := hourFromNow(1)
			if !w.commit(sub.Nack(w.Ctx, d, brock.Snooze(time.Until(until))), func(m model) { m.snooze(name, d.ID, until) }) {
				return
			}
		case fateNack, fateReject:
			w.note("  nack %v, permanent %t", d.ID, f == fateReject)
			cause := testkit.ErrDeclined
			if f == fateReject {
				cause = brock.Permanent(cause)
			}
			if !w.commit(sub.Nack(w.Ctx, d, cause), func(m model) { m.nack(name, d.ID, f == fateReject) }) {
				return
			}
		}
	}
	w.note("  ack %d and emit %d", len(acks), len(emitted))
	w.commit(sub.Ack(w.Ctx, acks...), func(m model) {
		for _, d := range acks {
			m.ack(name, d.ID)
		}
		m.publish(pagesTopic, emitted)
	})
}

// checkDeliveries checks that a batch is of unacked messages, in the order that the mode promises.
func (w *world) checkDeliveries(s modelSub, mode brock.Mode, ds []*brock.Delivery, limit int) {
	ready := s.ready()
	if s.paused {
		ready = nil
	}
	isWithheld := len(ds) == 0 && slices.ContainsFunc(ready, s.isBehindNoSnooze)
	if isWithheld || len(ds) > len(ready) || mode == brock.Shared && len(ds) != min(limit, len(ready)) {
		w.TB.Fatalf("got %d of %d ready messages", len(ds), len(ready))
	}
	s.unacked = slices.Clone(s.unacked)
	keys := map[string]bool{}
	for _, d := range ds {
		i := s.find(d.ID)
		if i < 0 || s.unacked[i].isAsleep() || d.Attempt != s.unacked[i].failures+1 || string(d.Payload) != string(s.unacked[i].Payload) {
			w.TB.Fatalf("attempt %d at %v was not due", d.Attempt, d.ID)
		}
		overtakes := s.unacked[i].letter == 0 && mode != brock.Shared && slices.ContainsFunc(s.unacked, func(it modelItem) bool {
			return it.letter == 0 && it.ID.Partition == d.ID.Partition && it.ID.Seq < d.ID.Seq && (mode != brock.KeyShared || it.Key == d.Key)
		})
		if overtakes || mode == brock.KeyShared && keys[d.Key] {
			w.TB.Fatalf("%v is out of turn", d.ID)
		}
		s.unacked, keys[d.Key] = slices.Delete(s.unacked, i, i+1), true
	}
}

func (w *world) someSubscription() (name string, s modelSub) {
	if names := slices.Sorted(maps.Keys(w.model().subs)); len(names) > 0 {
		name = names[w.random.IntN(len(names))]
	}
	return name, w.model().subs[name]
}

func (w *world) redrive() { w.unlist((*brock.Topic).Redrive, true) }

func (w *world) discard() { w.unlist((*brock.Topic).Discard, false) }

func (w *world) unlist(call unlistCall, redrive bool) {
	name, s := w.someSubscription()
	if len(s.letters) == 0 {
		return
	}
	var ids []brock.ID
	for _, it := range s.letters[:1+w.random.IntN(len(s.letters))] {
		ids = append(ids, brock.ID{Seq: it.letter})
	}
	w.note("unlist %v of %s, redrive %t", ids, name, redrive)
	n, err := call(w.lookup(jobsTopic), w.Ctx, name, ids...)
	if w.commit(err, func(m model) { m.unlist(name, len(ids), redrive) }) {
		testkit.WantEqual(w.TB, "letters unlisted", n, len(ids))
	}
}

type unlistCall func(*brock.Topic, context.Context, string, ...brock.ID) (int, error)

func (w *world) seek() {
	if name, _ := w.someSubscription(); name != "" {
		w.seekAtRandom(name)
	}
}

func (w *world) seekAtRandom(name string) bool {
	s := w.model().subs[name]
	to := brock.ID{Partition: w.random.IntN(modelPartitions)}
	to.Seq = 1 + w.random.Uint64N(w.model().topics[jobsTopic][to.Partition].head()+1)
	// A consumer cannot tell a redriven message from its original, so the two are never both due.
	for _, it := range slices.Concat(s.letters, s.unacked) {
		if it.letter != 0 && it.ID.Partition == to.Partition {
			to.Seq = max(to.Seq, it.ID.Seq+1)
		}
	}
	w.note("seek %s to %v", name, to)
	err := w.lookup(jobsTopic).Seek(w.Ctx, name, brock.Position{Seq: to.Seq, Partitions: []int{to.Partition}})
	return w.commit(err, func(m model) { m.seek(name, to) })
}

// pauseOrResume resumes more often than it pauses, so that most consumers get something.
func (w *world) pauseOrResume() {
	if name, _ := w.someSubscription(); name != "" {
		w.setPaused(name, w.random.IntN(3) == 0)
	}
}

func (w *world) setPaused(name string, paused bool) bool {
	w.note("set %s to paused %t", name, paused)
	call := (*brock.Topic).Resume
	if paused {
		call = (*brock.Topic).Pause
	}
	return w.commit(call(w.lookup(jobsTopic), w.Ctx, name), func(m model) { m.setPaused(name, paused) })
}

// seekWhilePaused moves a subscription under a consumer that has read ahead, and stays attached.
func (w *world) seekWhilePaused() {
	name, _ := w.someSubscription()
	if name == "" {
		return
	}
	mode := brock.Mode(w.random.IntN(4))
	w.note("attach to %s, %s", name, testkit.ModeNames[mode])
	sub, err := w.Subscribe(w.Ctx, modelSubscription(name, mode, brock.Latest))
	if !w.ok(err) {
		return
	}
	defer func() { testkit.Check(w.TB, sub.Close()) }()
	settlingFates := []int{fateAck, fateNack, fateSnooze} // a Seek needs nothing to be in flight
	w.consumeWith(sub, name, mode, func(int) int { return settlingFates[w.random.IntN(len(settlingFates))] })
	if !w.disk.failed() && w.setPaused(name, true) && w.seekAtRandom(name) && w.setPaused(name, false) {
		w.consumeWith(sub, name, mode, func(int) int { return w.random.IntN(fates) })
	}
}

// backUp restores a backup beside the store, and compares that with the model.
func (w *world) backUp() {
	w.note("back up")
	var backup bytes.Buffer
	if !w.ok(w.Backup(w.Ctx, &backup)) {
		return
	}
	restored := &world{
		Store:    &testkit.Store{TB: w.TB, Ctx: w.Ctx, Path: w.TB.TempDir(), Opts: w.Opts},
		disk:     new(simDisk),
		possible: []model{w.model()},
	}
	testkit.Check(w.TB, w.Opts.Restore(w.Ctx, &backup, restored.Path))
	restored.Open()
	defer func() { testkit.Check(w.TB, restored.Close()) }()
	restored.compare()
	for topic, timetable := range w.model().timetables {
		var names []string
		for _, m := range restored.listOf(topic) {
			names = append(names, m.Schedule.Name)
		}
		testkit.WantEqual(w.TB, "names that the backup knows", testkit.Must(restored.lookup(topic).Unschedule(w.Ctx, names...)), len(timetable))
	}
}

func (w *world) compact() {
	w.note("compact")
	w.commit(testkit.ErrorOf(w.lookup(pagesTopic).Compact(w.Ctx)), model.compact)
}

func (w *world) reap() {
	name, reap := "reap", func() error { return testkit.ErrorOf(w.Reap(w.Ctx)) }
	// A scrub must change no more than a reap does. It is rare, since each writes 36 MiB.
	if w.random.IntN(*reapsPerScrub) == 0 {
		name, reap = "scrub", func() error { return w.Scrub(w.Ctx) }
	}
	w.note("%s", name)
	jobs, pages := func(m model) { m.reap(jobsTopic) }, func(m model) { m.reap(pagesTopic) }
	w.commit(reap(), jobs, pages, func(m model) { jobs(m); pages(m) })
}

// idle waits for the second within which NoSync syncs, and sometimes for the idle checkpoint.
func (w *world) idle() {
	d := []time.Duration{time.Second, 11 * time.Second}[w.random.IntN(2)]
	w.note("idle for %v", d)
	w.pause(d)
	if !w.disk.failed() {
		w.settle()
	}
}
