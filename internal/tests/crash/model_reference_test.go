package crash_test

// The reference model: what a store must hold after each call, worked out
// in plain slices and with none of the engine's code.

import (
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"time"

	"github.com/brock/brock"
)

const (
	modelPartitions  = 4
	modelMaxAttempts = 2

	jobsTopic  = "jobs"  // has the subscriptions
	pagesTopic = "pages" // is compacted, and gets their emits
)

var modelTopics = []string{jobsTopic, pagesTopic}

// partitionOfKey gives the partition, out of four, that each key must go to: its 32-bit Murmur3
// hash with the top bit cleared, modulo the partition count, as in Pulsar. The answers are written
// out so that the model does not share the code that it checks.
var partitionOfKey = map[string]int{"a": 2, "hello": 3, "A-1042": 1, "/content/index.html": 3, "日本語": 3}

type model struct {
	topics     map[string][modelPartitions]modelPartition
	dedup      map[[2]string]brock.ID // by topic and key
	subs       map[string]modelSub
	timetables map[string]modelTimetable
}

type modelPartition struct {
	all            []brock.Record // trimmed ones too
	floor, horizon uint64
}

type modelSub struct {
	unacked      []modelItem
	letters      []modelItem
	deadLettered uint64
	paused       bool
}

type modelItem struct {
	brock.Record
	failures int
	letter   uint64    // its place on the dead-letter topic, if it is there or was redriven from there
	wakes    time.Time // zero unless its last delivery ended in a snooze
}

func (it modelItem) isAsleep() bool { return it.wakes.After(time.Now()) }

func newModel() model {
	return model{map[string][modelPartitions]modelPartition{}, map[[2]string]brock.ID{}, map[string]modelSub{}, map[string]modelTimetable{}}
}

func (m model) clone() model {
	m = model{maps.Clone(m.topics), maps.Clone(m.dedup), maps.Clone(m.subs), maps.Clone(m.timetables)}
	for name, s := range m.subs {
		m.subs[name] = modelSub{slices.Clone(s.unacked), slices.Clone(s.letters), s.deadLettered, s.paused}
	}
	return m
}

func (m model) publish(topic string, msgs []brock.Message) (ids []brock.ID) {
	for _, msg := range msgs {
		if first, seen := m.dedup[[2]string{topic, msg.DedupKey}]; seen {
			ids = append(ids, first)
			continue
		}
		var id brock.ID
		if msg.Schedule == nil {
			id = m.appendToLog(topic, msg)
		} else {
			m.schedule(topic, msg)
		}
		ids = append(ids, id)
		if msg.DedupKey != "" {
			m.dedup[[2]string{topic, msg.DedupKey}] = id
		}
	}
	return ids
}

func (m model) appendToLog(topic string, msg brock.Message) brock.ID {
	parts, i := m.topics[topic], partitionOfKey[msg.Key]
	r := brock.Record{Message: msg, ID: brock.ID{Partition: i, Seq: parts[i].head() + 1}}
	parts[i].all = append(slices.Clip(parts[i].all), r)
	m.topics[topic] = parts
	for name, s := range m.subs {
		if topic == jobsTopic {
			s.unacked = append(s.unacked, modelItem{Record: r})
			m.subs[name] = s
		}
	}
	return r.ID
}

func (m model) heads(topic string) (heads []uint64) {
	for _, p := range m.topics[topic] {
		heads = append(heads, p.head())
	}
	return heads
}

func (m model) subscribe(name string, start brock.Start) {
	if _, exists := m.subs[name]; exists {
		return
	}
	m.subs[name] = modelSub{}
	for i := 0; i < modelPartitions && start == brock.Earliest; i++ {
		m.seek(name, brock.ID{Partition: i, Seq: 1})
	}
}

func (m model) seek(name string, to brock.ID) {
	s, p := m.subs[name], m.topics[jobsTopic][to.Partition]
	s.unacked = slices.DeleteFunc(s.unacked, func(it modelItem) bool { return it.letter == 0 && it.ID.Partition == to.Partition })
	for i := range s.unacked {
		if s.unacked[i].letter != 0 {
			s.unacked[i].failures = 0
			s.unacked[i].wakes = time.Time{}
		}
	}
	for _, r := range p.all[max(to.Seq-1, p.floor):] {
		s.unacked = append(s.unacked, modelItem{Record: r})
	}
	m.subs[name] = s
}

func (s modelSub) find(id brock.ID) int {
	return slices.IndexFunc(s.unacked, func(it modelItem) bool { return it.ID == id })
}

func (m model) ack(name string, id brock.ID) {
	s := m.subs[name]
	s.unacked = slices.Delete(s.unacked, s.find(id), s.find(id)+1)
	m.subs[name] = s
}

func (m model) nack(name string, id brock.ID, permanent bool) {
	s := m.subs[name]
	it := &s.unacked[s.find(id)]
	it.failures++
	it.wakes = time.Time{}
	if permanent || it.failures == modelMaxAttempts {
		s.deadLettered++
		s.letters = append(s.letters, modelItem{Record: it.Record, failures: it.failures, letter: s.deadLettered})
		m.subs[name] = s
		m.ack(name, id)
	}
}

func (m model) snooze(name string, id brock.ID, until time.Time) {
	s := m.subs[name]
	s.unacked[s.find(id)].wakes = until
}

func (m model) setPaused(name string, paused bool) {
	s := m.subs[name]
	s.paused = paused
	m.subs[name] = s
}

// ready returns the messages that a consumer in Shared mode would get if there were no pause.
func (s modelSub) ready() []modelItem {
	return slices.DeleteFunc(slices.Clone(s.unacked), modelItem.isAsleep)
}

// isBehindNoSnooze reports whether no mode could hold a message back for one that is asleep.
func (s modelSub) isBehindNoSnooze(it modelItem) bool {
	return !slices.ContainsFunc(s.unacked, func(other modelItem) bool {
		bothRedriven := it.letter != 0 && other.letter != 0
		return other.isAsleep() && (other.ID.Partition == it.ID.Partition || bothRedriven)
	})
}

func (s modelSub) snoozed() (count int64) {
	for _, it := range s.unacked {
		if !it.wakes.IsZero() {
			count++
		}
	}
	return count
}

// unlist discards or redrives the first n letters.
func (m model) unlist(name string, n int, redrive bool) {
	s := m.subs[name]
	for _, it := range s.letters[:n] {
		if redrive {
			s.unacked = append(s.unacked, modelItem{Record: it.Record, letter: it.letter})
		}
	}
	s.letters = s.letters[n:]
	m.subs[name] = s
}

func (m model) compact() {
	parts := m.topics[pagesTopic]
	for i := range parts {
		parts[i].horizon = parts[i].head()
	}
	m.topics[pagesTopic] = parts
}

func (m model) reap(topic string) {
	parts := m.topics[topic]
	for i := range parts {
		if topic == pagesTopic {
			parts[i].floor = parts[i].horizon
		} else if len(m.subs) > 0 {
			parts[i].floor = parts[i].head()
		}
	}
	for _, s := range m.subs {
		for _, it := range s.unacked {
			if p := &parts[it.ID.Partition]; topic == jobsTopic && it.letter == 0 {
				p.floor = min(p.floor, it.ID.Seq-1)
			}
		}
	}
	m.topics[topic] = parts
}

func (p modelPartition) head() uint64 { return uint64(len(p.all)) }

// read returns what a new reader gets.
func (p modelPartition) read(compacted bool) (records []brock.Record) {
	winners := map[string]brock.Record{}
	for _, r := range p.all[:p.horizon] {
		if !r.EventTime.Before(winners[r.Key].EventTime) {
			winners[r.Key] = r
		}
	}
	rawAfter := p.floor
	if compacted {
		rawAfter = p.horizon
	}
	for _, r := range p.all {
		w, contested := winners[r.Key]
		hidden := contested && w.Payload == nil && w.ID.Seq <= rawAfter
		survives := w.ID == r.ID && !hidden
		losesToHidden := hidden && r.EventTime.Before(w.EventTime)
		if survives || r.ID.Seq > rawAfter && !losesToHidden {
			records = append(records, r)
		}
	}
	return records
}

// facts is all that a user can find out about a store, one line each, so that two can be compared.
type facts []string

func (f *facts) add(format string, args ...any) { *f = append(*f, fmt.Sprintf(format, args...)) }

func (f *facts) addRecord(where string, r brock.Record, attempt int) {
	f.add("%s: %v %s=%.6q (nil %t, sum %08x) at %s, attempt %d, serial %q, released as %q for %q",
		where, r.ID, r.Key, r.Payload, r.Payload == nil, crc32.ChecksumIEEE(r.Payload), r.EventTime.UTC().Format(time.TimeOnly), attempt,
		r.Properties[serialProperty], comparableName(r.Properties[nameProperty]), r.Properties[dueProperty])
}

// addRead numbers the records within their partitions, to make their order a fact too.
func (f *facts) addRead(topic string, compacted bool, records []brock.Record) {
	var count [modelPartitions]int
	for _, r := range records {
		count[r.ID.Partition]++
		f.addRecord(fmt.Sprintf("read of %s (compacted %t) #%d", topic, compacted, count[r.ID.Partition]), r, 0)
	}
}

func (f *facts) addTopic(topic string, heads, horizons []uint64, trimmed int64) {
	f.add("%s: heads %v, horizons %v, trimmed %d", topic, heads, horizons, trimmed)
}

func (f *facts) addSub(name string, backlog, deadLettered, copies int64) {
	f.add("%s: backlog %d, dead-lettered %d, copies %d", name, backlog, deadLettered, copies)
}

func (f *facts) addFlow(name string, paused bool, snoozed int64) {
	f.add("%s: paused %t, snoozed %d", name, paused, snoozed)
}

func (f *facts) addLetter(name string, seq uint64, original brock.Record, attempts int) {
	f.addRecord(fmt.Sprintf("letter %d of %s", seq, name), original, attempts)
}

// without returns the lines that other lacks, or has fewer of.
func (f facts) without(other facts) (rest facts) {
	count := map[string]int{}
	for _, line := range other {
		count[line]++
	}
	for _, line := range f {
		count[line]--
		if count[line] < 0 {
			rest = append(rest, line)
		}
	}
	return rest
}

func (f facts) same(other facts) bool { return len(f) == len(other) && f.without(other) == nil }

func (m model) facts() (f facts) {
	for topic, parts := range m.topics {
		var heads, horizons []uint64
		var trimmed int64
		for _, p := range parts {
			heads, horizons, trimmed = append(heads, p.head()), append(horizons, p.horizon), trimmed+int64(p.floor)
			f.addRead(topic, false, p.read(false))
			if topic == pagesTopic {
				f.addRead(topic, true, p.read(true))
			}
		}
		f.addTopic(topic, heads, horizons, trimmed)
		f.addScheduled(topic, int64(len(m.timetables[topic])), m.timetables[topic])
	}
	for name, s := range m.subs {
		f.addSub(name, int64(len(s.unacked)), int64(s.deadLettered), int64(s.deadLettered))
		f.addFlow(name, s.paused, s.snoozed())
		for _, it := range s.ready() {
			f.addRecord("unacked by "+name, it.Record, it.failures+1)
		}
		for _, it := range s.letters {
			f.addLetter(name, it.letter, it.Record, it.failures)
		}
	}
	return f
}
