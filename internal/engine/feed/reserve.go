package feed

import (
	"cmp"

	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/reader"
	"github.com/brock/brock/internal/record"
)

const (
	// largestReserved is the largest mean size of messages that are reserved. Beyond it, copying them takes as long as offering them.
	largestReserved = 2 << 10
	// passedPerReserved bounds the work of Reserve where most messages have to wait.
	passedPerReserved = 4
)

// A Reservation is messages of one partition that the feed has gone past without offering them, since nothing holds them up.
// Until it ends, the feed reads no further in that partition if later messages could overtake them.
type Reservation struct {
	Lane    int
	Records []Reserved

	next    uint64 // where it left its lane
	offered bool   // the cursor was given messages from among these, so the lane cannot go back
}

// Reserved is where a reserved message lies. It is not read until it is needed, which is without the lock.
type Reserved struct {
	Seq  uint64
	span *reader.Span
}

// Load reads the record.
func (r Reserved) Load(into *record.Record) { r.span.Load(r.Seq, into) }

// Unread returns how many sequences of a partition the feed has yet to come to. It returns 0 for the redriven lane.
func (f *Feed) Unread(_ *commit.Tx, lane int) uint64 {
	l := &f.lanes[lane]
	if lane == f.sub.Redriven.Lane || l.next > l.visible {
		return 0
	}
	return l.visible - l.next + 1
}

// Reserve fills an empty Reservation with up to count messages of a partition that the cursor wants. It stops short at
// a message that has to be offered, or at a chunk that is missing, which it returns. Follow it with EndReservation.
func (f *Feed) Reserve(tx *commit.Tx, r *Reservation, lane, count int) (missing Missing) {
	l := &f.lanes[lane]
	r.Lane = lane
	l.held = f.cursor.KeepsOrder()

	var freshThrough uint64
	var span *reader.Span
	for steps := 0; len(r.Records) < count && steps < count*passedPerReserved; steps++ {
		if l.next > freshThrough {
			r.offered = f.passWaiting(lane) || r.offered
			freshThrough, missing = f.freshThrough(tx, lane)
			if l.next > freshThrough {
				break
			}
			if span == nil || !span.Covers(l.next) {
				span = new(l.span)
			}
		}
		next := Reserved{l.next, span}
		if f.cursor.HasBusyKeys() && f.holdBackIfBusy(lane, next) {
			r.offered = true
		} else {
			r.Records = append(r.Records, next)
		}
		l.next++
	}

	r.next = l.next
	if l.next > l.visible {
		l.span = reader.Span{}
	}
	return missing
}

// EndTurn has the next partition be read next. It is only for a reservation that is handed
// out, since a partition whose messages can never be reserved would otherwise lose every turn.
func (f *Feed) EndTurn(_ *commit.Tx, r *Reservation) { f.lastLane = r.Lane }

// passWaiting moves a lane past acked messages and retries that wait, and reports whether the cursor took in any of those.
func (f *Feed) passWaiting(lane int) (shelved bool) {
	l := &f.lanes[lane]
	acked := &f.sub.Lanes[lane].Acked
	unacked := acked.NextMissing(l.next)
	l.next = f.cursor.ShelveWaiting(cursor.Pos{Lane: lane, Seq: unacked}, acked)
	return l.next > unacked
}

// freshThrough returns how far from its next message a lane has, in its span, only small messages that
// are to be seen, and have been neither acked nor failed. If there are none, that is less than the next.
func (f *Feed) freshThrough(tx *commit.Tx, lane int) (uint64, Missing) {
	l := &f.lanes[lane]
	if l.next > l.visible || !f.session.ShowsAllFrom(tx, f.position(lane)) {
		return 0, nil
	}
	if !l.span.Covers(l.next) && !f.findSpan(tx, lane) {
		return 0, f.missing(lane, l.next)
	}
	if !l.span.IsDense() || l.span.MeanSize() > largestReserved {
		return 0, nil
	}
	acked := cmp.Or(f.sub.Lanes[lane].Acked.Next(l.next), record.MaxSeq)
	failed := cmp.Or(f.sub.Attempts.Next(f.position(lane)), record.MaxSeq)
	return min(l.span.End(), acked-1, failed-1), nil
}

// holdBackIfBusy offers a lane's next message if it has to wait for its key, and reports whether it did.
func (f *Feed) holdBackIfBusy(lane int, next Reserved) bool {
	m := next.message(lane)
	route := f.Route(&m)
	if !f.cursor.KeyIsBusy(route.Key) {
		return false
	}
	f.cursor.Offer(m.Pos, route)
	return true
}

func (r Reserved) message(lane int) Message {
	m := Message{Pos: cursor.Pos{Lane: lane, Seq: r.Seq}, Partition: lane}
	r.Load(&m.Record)
	return m
}

// Message returns the reserved message with that index.
func (r *Reservation) Message(i int) Message { return r.Records[i].message(r.Lane) }

// EndReservation takes back all but the first messages of a reservation, which the caller has acked or had the cursor adopt.
func (f *Feed) EndReservation(_ *commit.Tx, r *Reservation, used int) {
	l := &f.lanes[r.Lane]
	l.held = false
	if used < len(r.Records) && l.next == r.next && !r.offered {
		l.next = r.Records[used].Seq
		return
	}
	for i := used; i < len(r.Records); i++ {
		m := r.Message(i)
		f.cursor.Offer(m.Pos, f.Route(&m))
	}
}
