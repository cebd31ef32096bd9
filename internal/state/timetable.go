package state

import (
	"slices"
	"strconv"
	"strings"

	"github.com/brock/brock/internal/codec"
	"github.com/brock/brock/internal/compact"
	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/keyset"
	"github.com/brock/brock/internal/record"
)

// A Timetable holds a topic's scheduled messages, which are not in its log.
//
// A message is appended to the inbox, where its sequence is its number. From time to time the inbox is
// sorted into a run, and runs are merged. So the soonest message is at the front of a run or in a short inbox.
// Releasing or cancelling one only adds its number to Ended, and the message is left out of the next sort.
type Timetable struct {
	Inbox Ledger
	Runs  []*Ledger // oldest first; replaced on every change, so a copy stays valid
	Ended cursor.Ranges
}

// IsPartition reports whether the ledger is part of its topic's log.
func (l *Ledger) IsPartition() bool { return l.Owner == nil && !l.Scheduled }

// isRun reports whether the ledger is sorted, so that nothing may be appended to it.
func (l *Ledger) isRun() bool { return l.Scheduled && l != &l.Topic.Timetable.Inbox }

// Pending counts the messages that are still to be released. A nil Timetable has none.
func (tt *Timetable) Pending() int64 {
	if tt == nil {
		return 0
	}
	return int64(tt.Inbox.Head - tt.Ended.Len())
}

// IsPending reports whether the message with that number is still to be released.
func (tt *Timetable) IsPending(number uint64) bool {
	return tt != nil && 0 < number && number <= tt.Inbox.Head && !tt.Ended.Has(number)
}

// NameOf returns a scheduled message's name. One that was given none has its number in the
// name, so that it needs no key. The inbox's ID keeps that from fitting any other topic. It needs no lock.
func (tt *Timetable) NameOf(s *record.Scheduled) string {
	if len(s.Name) > 0 {
		return string(s.Name)
	}
	return tt.namePrefix() + strconv.FormatUint(s.Number, 10)
}

// NumberIn returns the number in a name that NameOf has made up, or 0.
func (tt *Timetable) NumberIn(name string) uint64 {
	if !strings.HasPrefix(name, madeUpPrefix) {
		return 0
	}
	digits, isMadeUp := strings.CutPrefix(name, tt.namePrefix())
	number, err := strconv.ParseUint(digits, 10, 64)
	if !isMadeUp || err != nil {
		return 0
	}
	return number
}

const madeUpPrefix = "brock-"

func (tt *Timetable) namePrefix() string {
	return madeUpPrefix + strconv.FormatUint(tt.Inbox.ID, 10) + "-"
}

// ScheduleNames names the key set that has the names which users have given.
func (t *Topic) ScheduleNames() KeySetID { return KeySetID{Kind: ScheduleNames, Owner: t.ID} }

// ledgers returns the inbox and the runs. A nil Timetable has none.
func (tt *Timetable) ledgers() []*Ledger {
	if tt == nil {
		return nil
	}
	return append([]*Ledger{&tt.Inbox}, tt.Runs...)
}

func (s *State) addTimetable(t *Topic, tt *Timetable) {
	t.Timetable = tt
	for _, l := range tt.ledgers() {
		s.addScheduledLedger(t, l)
	}
}

func (s *State) addScheduledLedger(t *Topic, l *Ledger) {
	l.Topic = t
	l.Scheduled = true
	s.addLedger(l)
}

// dropSpentRun drops a ledger if it is a run with nothing left.
func (s *State) dropSpentRun(l *Ledger) {
	tt := l.Topic.Timetable
	if !l.isRun() || l.Floor < l.Head {
		return
	}
	tt.Runs = slices.DeleteFunc(slices.Clone(tt.Runs), func(run *Ledger) bool { return run == l })
	s.dropLedger(l)
}

// OpenTimetable gives a topic its timetable, when a message is first scheduled.
type OpenTimetable struct{ Topic, Inbox uint64 }

var kindOpenTimetable = declareEntry[OpenTimetable](70 | codec.MustUnderstand)

func (*OpenTimetable) kind() codec.Tag { return kindOpenTimetable }

// Fields codes e.
func (e *OpenTimetable) Fields(c *codec.Codec) {
	c.Uint(1, &e.Topic)
	c.Uint(2, &e.Inbox)
}

func (e *OpenTimetable) apply(s *State) bool {
	t := s.topics[e.Topic]
	if t == nil || t.Timetable != nil || !s.isUnused(e.Inbox) {
		return false
	}
	s.addTimetable(t, &Timetable{Inbox: Ledger{ID: e.Inbox}})
	return true
}

// A Booking is the message that has a name now.
type Booking struct {
	record.Turn
	// Spec is a checksum of its cron spec, or 0 if it has none.
	Spec int32
}

// SpecOf returns Booking.Spec for a cron spec, which may be empty.
func SpecOf(cron []byte) int32 {
	if len(cron) == 0 {
		return 0
	}
	return int32(codec.Checksum(0, cron) | 1)
}

// BookingOf reads a memo of ScheduleNames.
func BookingOf(memo keyset.Memo) Booking {
	return Booking{record.Turn{Due: memo.Version.Sec, Number: memo.Version.Seq}, memo.Version.Nsec}
}

// memo ages from the due time, so a name can expire once every message up to that time has been released.
func (b Booking) memo() keyset.Memo {
	return keyset.Memo{Recorded: b.Due, Version: compact.Version{Sec: b.Due, Nsec: b.Spec, Seq: b.Number}}
}

// NameSchedule gives a name to a scheduled message.
type NameSchedule struct {
	Topic uint64
	Name  keyset.Key
	Booking
}

var kindNameSchedule = declareEntry[NameSchedule](71 | codec.MustUnderstand)

func (*NameSchedule) kind() codec.Tag { return kindNameSchedule }

// Fields codes e.
func (e *NameSchedule) Fields(c *codec.Codec) {
	c.Uint(1, &e.Topic)
	c.Fixed(2, e.Name[:])
	codec.Int(c, 3, &e.Due)
	c.Uint(4, &e.Number)
	codec.Int(c, 5, &e.Spec)
}

func (e *NameSchedule) apply(s *State) bool {
	t := s.topics[e.Topic]
	if t == nil || !t.Timetable.IsPending(e.Number) {
		return false
	}
	s.changeKeys(t.ScheduleNames(), func(set *keyset.Set) { set.Put(e.Name, e.memo()) })
	return true
}

// EndSchedules marks scheduled messages as released or cancelled. With the last one, all that the timetable stores is freed.
type EndSchedules struct {
	Topic   uint64
	Numbers cursor.Ranges
}

var kindEndSchedules = declareEntry[EndSchedules](72 | codec.MustUnderstand)

func (*EndSchedules) kind() codec.Tag { return kindEndSchedules }

// Fields codes e.
func (e *EndSchedules) Fields(c *codec.Codec) {
	c.Uint(1, &e.Topic)
	c.Struct(2, e.Numbers.Fields)
}

func (e *EndSchedules) apply(s *State) bool {
	t := s.topics[e.Topic]
	if t == nil || t.Timetable == nil || e.Numbers.Last() > t.Timetable.Inbox.Head {
		return false
	}
	tt := t.Timetable
	for first, last := range e.Numbers.Within(1, record.MaxSeq) {
		tt.Ended.Add(first, last)
	}
	if tt.Pending() > 0 {
		return true
	}
	for _, run := range tt.Runs {
		s.dropLedger(run)
	}
	tt.Runs = nil
	s.free(tt.Inbox.ID, tt.Inbox.Floor+1, tt.Inbox.Head)
	tt.Inbox.Floor, tt.Inbox.FloorBytes = tt.Inbox.Head, tt.Inbox.Bytes
	s.clearKeys(t.ScheduleNames())
	return true
}

// AddRun adds a run, whose chunks have been stored in a reserved stream. A Trim of what it was made from goes with it.
type AddRun struct {
	Topic, Stream, Count uint64
	Bytes                int64
}

var kindAddRun = declareEntry[AddRun](73 | codec.MustUnderstand)

func (*AddRun) kind() codec.Tag { return kindAddRun }

// Fields codes e.
func (e *AddRun) Fields(c *codec.Codec) {
	c.Uint(1, &e.Topic)
	c.Uint(2, &e.Stream)
	c.Uint(3, &e.Count)
	codec.Int(c, 4, &e.Bytes)
}

func (e *AddRun) apply(s *State) bool {
	t := s.topics[e.Topic]
	isReserved := 0 < e.Stream && e.Stream <= s.LastID && !s.inUse(e.Stream)
	if t == nil || t.Timetable == nil || !isReserved || e.Count == 0 || e.Count > record.MaxSeq {
		return false
	}
	run := &Ledger{ID: e.Stream, Head: e.Count, Bytes: e.Bytes}
	t.Timetable.Runs = append(slices.Clip(t.Timetable.Runs), run)
	s.addScheduledLedger(t, run)
	return true
}
