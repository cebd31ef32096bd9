package state

import (
	"time"

	"github.com/brock/brock/internal/codec"
	"github.com/brock/brock/internal/cursor"
)

// Subscribe makes a subscription, at the head or the oldest message as its config says.
type Subscribe struct {
	ID     uint64
	Topic  uint64
	Name   string
	Config SubscriptionConfig
}

var kindSubscribe = declareEntry[Subscribe](6 | codec.MustUnderstand)

func (*Subscribe) kind() codec.Tag { return kindSubscribe }

// Fields codes e.
func (e *Subscribe) Fields(c *codec.Codec) {
	c.Uint(1, &e.ID)
	c.Uint(2, &e.Topic)
	c.Text(3, &e.Name)
	c.Struct(4, e.Config.Fields)
}

func (e *Subscribe) apply(s *State) bool {
	t := s.topics[e.Topic]
	if t == nil || !s.isUnused(e.ID) || t.Subscriptions[e.Name] != nil {
		return false
	}
	sub := &Subscription{ID: e.ID, Name: e.Name, Config: e.Config, Lanes: make([]Lane, len(t.Partitions)+1)}
	s.addSubscription(t, sub)
	s.resized.Added += sub.storedBytes()
	for i, l := range t.Partitions {
		if e.Config.Start == Latest {
			sub.Lanes[i].place(l, l.Head)
		} else {
			sub.Lanes[i].place(l, 0)
			sub.Lanes[i].HidesThrough = l.Boundary(e.Config.ReadCompacted)
		}
	}
	return true
}

// place puts the lane just past seq, or at the ledger's oldest message if that is later.
func (lane *Lane) place(l *Ledger, seq uint64) {
	if !l.Compacted() { // otherwise there are survivors to read below the floor
		seq = max(seq, l.Floor)
	}
	lane.Skipped = seq
	lane.Acked = cursor.Through(seq)
}

// ConfigureSubscription replaces a subscription's config and leaves its cursor.
type ConfigureSubscription struct {
	Sub    uint64
	Config SubscriptionConfig
}

var kindConfigureSubscription = declareEntry[ConfigureSubscription](7 | codec.MustUnderstand)

func (*ConfigureSubscription) kind() codec.Tag { return kindConfigureSubscription }

// Fields codes e.
func (e *ConfigureSubscription) Fields(c *codec.Codec) {
	c.Uint(1, &e.Sub)
	c.Struct(2, e.Config.Fields)
}

func (e *ConfigureSubscription) apply(s *State) bool {
	sub := s.subs[e.Sub]
	if sub == nil {
		return false
	}
	sub.Config = e.Config
	if !e.Config.SkipOutdated {
		s.clearLanes(sub, Marks)
	}
	for i, l := range sub.Topic.Partitions {
		// If it no longer reads survivors, it may see values whose tombstones were to be hidden.
		sub.Lanes[i].HidesThrough = min(sub.Lanes[i].HidesThrough, l.Boundary(e.Config.ReadCompacted))
	}
	return true
}

// Pause pauses or resumes a subscription.
type Pause struct {
	Sub    uint64
	Paused bool
}

var kindPause = declareEntry[Pause](27 | codec.MustUnderstand)

func (*Pause) kind() codec.Tag { return kindPause }

// Fields codes e.
func (e *Pause) Fields(c *codec.Codec) {
	c.Uint(1, &e.Sub)
	c.Bool(2, &e.Paused)
}

func (e *Pause) apply(s *State) bool {
	sub := s.subs[e.Sub]
	if sub == nil {
		return false
	}
	sub.Paused = e.Paused
	return true
}

// Unsubscribe deletes a subscription.
type Unsubscribe struct{ Sub uint64 }

var kindUnsubscribe = declareEntry[Unsubscribe](8 | codec.MustUnderstand)

func (*Unsubscribe) kind() codec.Tag { return kindUnsubscribe }

// Fields codes e.
func (e *Unsubscribe) Fields(c *codec.Codec) { c.Uint(1, &e.Sub) }

func (e *Unsubscribe) apply(s *State) bool {
	sub := s.subs[e.Sub]
	if sub == nil {
		return false
	}
	s.dropSubscription(sub)
	if !sub.Config.NonDurable {
		for _, l := range sub.Topic.Partitions {
			l.unlistHandled(1, l.Head)
		}
	}
	return true
}

// Seek moves a subscription to just past a position, and clears that lane's holes,
// attempts and marks. Redriven messages stay, with their attempts cleared too.
type Seek struct {
	Sub  uint64
	Past cursor.Pos
	// Afresh is for a new reader of the lane. It is kept from old tombstones if it starts at the beginning, and only then.
	Afresh bool
}

var kindSeek = declareEntry[Seek](9 | codec.MustUnderstand)

func (*Seek) kind() codec.Tag { return kindSeek }

// Fields codes e.
func (e *Seek) Fields(c *codec.Codec) {
	c.Uint(1, &e.Sub)
	c.Struct(2, e.Past.Fields)
	c.Bool(3, &e.Afresh)
}

func (e *Seek) apply(s *State) bool {
	sub := s.subAt(e.Sub, e.Past)
	if sub == nil {
		return false
	}
	l := sub.Ledger(e.Past.Lane)
	sub.Lanes[l.Lane].place(l, e.Past.Seq)
	sub.Attempts.ForgetLane(l.Lane)
	sub.Attempts.ForgetLane(sub.Redriven.Lane)
	s.clearKeys(sub.Keys(Marks, l.Lane))
	if e.Past.Seq == 0 || e.Afresh {
		// From the start, it will meet again those tombstones that the topic still remembers.
		s.clearKeys(sub.Keys(HiddenTombstones, l.Lane))
	}
	switch {
	case e.Afresh && e.Past.Seq == 0:
		sub.Lanes[l.Lane].HidesThrough = l.Boundary(sub.Config.ReadCompacted)
	case e.Afresh:
		sub.Lanes[l.Lane].HidesThrough = 0
	}
	l.unlistHandled(1, l.Head)
	return true
}

// Ack marks a message as done, and the Before sequences that precede it.
type Ack struct {
	Sub    uint64
	Pos    cursor.Pos
	Before uint64
}

var kindAck = declareEntry[Ack](10 | codec.MustUnderstand)

func (*Ack) kind() codec.Tag { return kindAck }

// Fields codes e.
func (e *Ack) Fields(c *codec.Codec) {
	c.Uint(1, &e.Sub)
	c.Struct(2, e.Pos.Fields)
	c.Uint(3, &e.Before)
}

func (e *Ack) apply(s *State) bool {
	sub := s.subAt(e.Sub, e.Pos)
	if sub == nil || e.Before >= e.Pos.Seq {
		return false
	}
	first := e.Pos.Seq - e.Before
	sub.ack(e.Pos.Lane, first, e.Pos.Seq)
	if !sub.Config.NonDurable {
		sub.Ledger(e.Pos.Lane).unlistHandled(first, e.Pos.Seq)
	}
	return true
}

// ack marks a range as done, and returns how many of its sequences were not acked before.
func (sub *Subscription) ack(lane int, from, to uint64) uint64 {
	sub.Attempts.Forget(lane, from, to)
	return sub.Lanes[lane].Acked.Add(from, to)
}

// Fail sets the record of a message's failed attempts.
type Fail struct {
	Sub      uint64
	Pos      cursor.Pos
	Attempts cursor.Attempts
}

var kindFail = declareEntry[Fail](11 | codec.MustUnderstand)

func (*Fail) kind() codec.Tag { return kindFail }

// Fields codes e.
func (e *Fail) Fields(c *codec.Codec) {
	c.Uint(1, &e.Sub)
	c.Struct(2, e.Pos.Fields)
	c.Struct(3, e.Attempts.Fields)
}

func (e *Fail) apply(s *State) bool {
	sub := s.subAt(e.Sub, e.Pos)
	if sub == nil {
		return false
	}
	sub.setAttempts(e.Pos, e.Attempts)
	return true
}

func (sub *Subscription) setAttempts(pos cursor.Pos, attempts cursor.Attempts) {
	// Format 1 has no delays, so the wait counts from the lane's newest message. A retry
	// then keeps its time, unless that message shows that the clock was ahead.
	if attempts.Delay == 0 && !attempts.RetryAt.IsZero() {
		attempts.Delay = max(attempts.RetryAt.Sub(time.Unix(0, sub.Ledger(pos.Lane).LastTime)), time.Millisecond)
	}
	sub.Attempts.Set(pos, attempts)
}

// Retime corrects the times of all of a subscription's retries, for a wall clock that was wrong.
type Retime struct {
	Sub uint64
	// FailedBy, unless it is zero, is when the wait starts for each retry that is stored as having failed later.
	FailedBy time.Time
	// Shift is then added to every time.
	Shift time.Duration
}

var kindRetime = declareEntry[Retime](45 | codec.MustUnderstand)

func (*Retime) kind() codec.Tag { return kindRetime }

// Fields codes e.
func (e *Retime) Fields(c *codec.Codec) {
	c.Uint(1, &e.Sub)
	c.Time(2, &e.FailedBy)
	codec.Int(c, 3, &e.Shift)
}

func (e *Retime) apply(s *State) bool {
	sub := s.subs[e.Sub]
	if sub == nil {
		return false
	}
	if !e.FailedBy.IsZero() {
		sub.Attempts.Backdate(e.FailedBy)
	}
	sub.Attempts.Shift(e.Shift)
	return true
}

// Count adds to a subscription's counters.
type Count struct {
	Sub          uint64
	DeadLettered int64
	ReportedGap  int64
}

var kindCount = declareEntry[Count](12 | codec.MustUnderstand)

func (*Count) kind() codec.Tag { return kindCount }

// Fields codes e.
func (e *Count) Fields(c *codec.Codec) {
	c.Uint(1, &e.Sub)
	codec.Int(c, 2, &e.DeadLettered)
	codec.Int(c, 3, &e.ReportedGap)
}

func (e *Count) apply(s *State) bool {
	sub := s.subs[e.Sub]
	if sub == nil {
		return false
	}
	sub.DeadLettered += e.DeadLettered
	sub.UnreportedGap -= e.ReportedGap
	return true
}

// subAt returns the subscription if it exists and pos is in one of its lanes, no later than the head.
func (s *State) subAt(id uint64, pos cursor.Pos) *Subscription {
	sub := s.subs[id]
	if sub == nil || !sub.hasLane(pos.Lane) || pos.Seq > sub.Ledger(pos.Lane).Head {
		return nil
	}
	return sub
}

func (sub *Subscription) hasLane(lane int) bool { return 0 <= lane && lane < len(sub.Lanes) }
