package kafka

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/brock/brock"
)

const (
	// readAhead is how many unread bytes make a lane full.
	readAhead = 1 << 20
	// maxHeld is the most bytes that waiting tasks may hold. It is shared out among the lanes, so that none can take another's room.
	maxHeld = 64 << 20
	// taskBytes is roughly what a waiting task takes beside its message.
	taskBytes = 400
)

// A task is a message that has been started, or parked behind its key, and is not finished.
type task struct {
	lane     *lane
	record   *kgo.Record
	place    int         // in lane.open
	held     int         // its part of lane.held
	follower *task       // the next of its key
	timer    *time.Timer // of its retry

	// Kafka stores neither of these, so they start again with the partition's next owner.
	failures      int
	firstDelivery time.Time
}

// A lane is one partition, for as long as this consumer owns it. It decides which
// message is next, and how far the offset may move. The subscriber's lock guards it.
type lane struct {
	partition int32
	mode      brock.Mode

	unread      [][]*kgo.Record // as fetched; none is empty
	unreadBytes int
	end         kgo.EpochOffset // after the last record fetched; negative until known
	committed   position
	paused      bool // kgo does not fetch it
	slow        bool // it has been paused since it last ran dry

	open    []*task
	due     []*task          // the open tasks that may start
	keys    map[string]*task // the last task in each key's line; nil if keys need no line
	held    int              // the bytes of open tasks that have had to wait
	running int
	spare   *task
	dueLast bool // the last task taken was a due one

	marks       *marks // nil without SkipOutdated
	awaitsMarks bool   // they are being rebuilt, and nothing may start

	queued bool
	next   *lane // in the laneQueue

	// handling is the Run's Handling, but also ends when the partition moves. It is nil until a task is taken.
	handling       context.Context
	cancelHandlers context.CancelCauseFunc
	stopped, lost  bool
	idle           chan struct{} // closed when it has stopped and no handler is running
}

func newLane(partition int32, mode brock.Mode, skipOutdated bool) *lane {
	unknown := kgo.EpochOffset{Offset: -1}
	l := &lane{partition: partition, mode: mode, end: unknown, committed: position{EpochOffset: unknown}, idle: make(chan struct{})}
	if skipOutdated {
		l.marks = new(marks)
	}
	// SkipOutdated never has one key with two handlers. The ordered modes see to that anyway.
	if mode == brock.KeyShared || mode == brock.Shared && skipOutdated {
		l.keys = map[string]*task{}
	}
	return l
}

func (l *lane) add(records []*kgo.Record, size int) {
	last := records[len(records)-1]
	l.unread, l.unreadBytes = append(l.unread, records), l.unreadBytes+size
	l.end = kgo.EpochOffset{Epoch: last.LeaderEpoch, Offset: last.Offset + 1}
}

func (l *lane) full() bool { return l.unreadBytes >= readAhead }

// mayRead reports whether the next unread record may be started. It may not once the waiting tasks hold room bytes.
func (l *lane) mayRead(room int) bool {
	ordered := l.mode == brock.Exclusive || l.mode == brock.Failover
	return len(l.unread) > 0 && l.held < room && (!ordered || len(l.open) == 0)
}

func (l *lane) hasWork(room int) bool {
	return !l.stopped && !l.awaitsMarks && (len(l.due) > 0 || l.mayRead(room))
}

// take returns a task to run, or nil. Due and unread messages take turns, so that neither starves.
func (l *lane) take(room int) (t *task) {
	for t == nil && l.hasWork(room) {
		takeDue := len(l.due) > 0 && (!l.dueLast || !l.mayRead(room))
		l.dueLast = takeDue
		if takeDue {
			t = l.due[0]
			l.due[0] = nil
			l.due = l.due[1:]
		} else {
			t = l.read()
		}
		if t != nil && l.marks != nil && !l.marks.admit(t.record) {
			l.finish(t)
			t = nil
		}
	}
	if t != nil {
		l.running++
	}
	return t
}

// read opens the next record, and returns nil if it is no message or has to wait for its key.
func (l *lane) read() *task {
	r := l.unread[0][0]
	l.unread[0] = l.unread[0][1:]
	if len(l.unread[0]) == 0 {
		l.unread[0], l.unread = nil, l.unread[1:]
		l.slow = l.slow && len(l.unread) > 0
	}
	l.unreadBytes -= sizeOf(r)
	if r.Attrs.IsControl() {
		return nil
	}
	t := l.spare
	l.spare = nil
	if t == nil {
		t = new(task)
	}
	t.lane, t.record, t.place = l, r, len(l.open)
	l.open = append(l.open, t)
	if !l.claimKey(t) {
		return nil
	}
	return t
}

// claimKey puts a task at the end of its key's line, and reports whether it is also the first and so may start.
func (l *lane) claimKey(t *task) bool {
	key := t.record.Key
	if l.keys == nil || len(key) == 0 {
		return true
	}
	ahead := l.keys[string(key)]
	l.keys[string(key)] = t
	if ahead == nil {
		return true
	}
	ahead.follower = t
	l.hold(t)
	return false
}

// releaseKey takes the first task out of its key's line, and lets the next start.
func (l *lane) releaseKey(t *task) {
	if t.follower != nil {
		l.due = append(l.due, t.follower)
		t.follower = nil
	} else if l.keys != nil {
		delete(l.keys, string(t.record.Key))
	}
}

// shelve sets a task that has failed or snoozed aside until its retry. In Shared that holds up nothing, not even its own key.
func (l *lane) shelve(t *task) {
	l.hold(t)
	if l.mode == brock.Shared {
		l.releaseKey(t)
	}
}

// unshelve lets a shelved task start again.
func (l *lane) unshelve(t *task) {
	if l.mode != brock.Shared || l.claimKey(t) {
		l.due = append(l.due, t)
	}
}

// hold accounts for a task that has to wait.
func (l *lane) hold(t *task) {
	if t.held == 0 {
		t.record, t.held = detached(t.record), sizeOf(t.record)+taskBytes
		l.held += t.held
	}
}

// finish forgets a task, and lets the next of its key start.
func (l *lane) finish(t *task) {
	last := len(l.open) - 1
	l.open[last].place, l.open[t.place] = t.place, l.open[last]
	l.open[last], l.open = nil, l.open[:last]
	l.held -= t.held
	l.releaseKey(t)
	*t, l.spare = task{}, t
}

// returned notes that one of the lane's handlers has returned.
func (l *lane) returned() {
	l.running--
	if l.stopped && l.running == 0 {
		close(l.idle)
	}
}

// stop starts no more handlers.
func (l *lane) stop(lost bool) {
	l.stopped, l.lost = true, lost
	if l.running == 0 {
		close(l.idle)
	}
}

// discard frees a lane that has stopped.
func (l *lane) discard() {
	for _, t := range l.open {
		if t.timer != nil {
			t.timer.Stop()
		}
	}
	if l.handling != nil {
		l.cancelHandlers(errPartitionMoved)
	}
	l.unread, l.unreadBytes = nil, 0
}

// position returns what a commit is to store.
func (l *lane) position() position {
	if l.marks == nil {
		return position{EpochOffset: l.floor()}
	}
	return position{l.floor(), l.marks.source()}
}

// floor returns the offset of the first unfinished message. It assumes nothing
// of their sequence, which has gaps, and goes back if Kafka loses data.
func (l *lane) floor() kgo.EpochOffset {
	floor := l.end
	lower := func(r *kgo.Record) {
		if r.Offset < floor.Offset {
			floor = kgo.EpochOffset{Epoch: r.LeaderEpoch, Offset: r.Offset}
		}
	}
	for _, t := range l.open {
		lower(t.record)
	}
	for _, records := range l.unread {
		lower(records[0])
	}
	return floor
}

// A laneQueue holds the lanes that have work, so that they take turns.
type laneQueue struct{ first, last *lane }

func (q *laneQueue) push(l *lane) {
	l.queued = true
	if q.first == nil {
		q.first = l
	} else {
		q.last.next = l
	}
	q.last = l
}

func (q *laneQueue) pop() *lane {
	l := q.first
	q.first, l.next, l.queued = l.next, nil, false
	return l
}
