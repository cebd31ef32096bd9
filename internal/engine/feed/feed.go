// Package feed reads a subscription's ledgers, and offers their messages to its cursor.
package feed

import (
	"hash/maphash"

	"github.com/brock/brock/internal/codec"
	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/reader"
	"github.com/brock/brock/internal/engine/session"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
)

// readAheadLanes is the most lanes for which the chunks that are read ahead would still be in the cache when wanted.
const readAheadLanes = 12

// A Feed serves one cursor. It never lets go of the lock: for a message that is not in memory, it returns what is missing.
type Feed struct {
	session   *session.Session
	sub       *state.Subscription
	cursor    *cursor.Cursor
	reader    *reader.Reader
	keySeed   maphash.Seed
	partition int // the only one that it reads, or state.AnyPartition

	lanes     []lane
	lastLane  int // the one that offered last, so that they take turns
	again     reread
	usedCache bool // it has had chunks read into the reader's cache since Rest
}

// A reread is the span in which a message was last read again. The cursor asks for those in the order of the log.
type reread struct {
	lane int
	span reader.Span
}

// A lane is how far the cursor has been offered one ledger.
type lane struct {
	next    uint64
	visible uint64 // a copy of Tx.Visible, which saves a look-up for each message
	span    reader.Span
	held    bool // by a Reservation
}

// A Message is what a position holds: the record as it was published, and its partition.
type Message struct {
	Pos       cursor.Pos
	Partition int
	record.Record
}

// Missing is something that has to be read before a lane can go on.
type Missing interface {
	// Fetch lets go of the lock to read it. Anything may change meanwhile, so the caller starts again.
	Fetch(*commit.Tx) error
}

type missingChunk struct {
	reader *reader.Reader
	place  reader.Place
}

func (m missingChunk) Fetch(tx *commit.Tx) error { return m.reader.Fetch(tx, m.place) }

// New returns a Feed that starts at the first unacked message of each lane. The partition may be state.AnyPartition.
func New(tx *commit.Tx, s *session.Session, c *cursor.Cursor, r *reader.Reader, keySeed maphash.Seed, partition int) *Feed {
	sub := s.Subscription()
	f := &Feed{session: s, sub: sub, cursor: c, reader: r, keySeed: keySeed, partition: partition, lanes: make([]lane, len(sub.Lanes))}
	f.Rewind(tx)
	return f
}

// Rewind goes back to the first unacked message of each lane, for a cursor that has no messages.
func (f *Feed) Rewind(tx *commit.Tx) {
	for i := range f.lanes {
		f.lanes[i] = lane{next: f.sub.Lanes[i].Acked.NextMissing(1), visible: tx.Visible(f.sub.Ledger(i))}
	}
}

// Reveal makes a lane's messages up to seq available.
func (f *Feed) Reveal(_ *commit.Tx, lane int, seq uint64) { f.lanes[lane].visible = seq }

// position returns the first place in a lane that has not been offered.
func (f *Feed) position(lane int) cursor.Pos {
	return cursor.Pos{Lane: lane, Seq: f.lanes[lane].next}
}

// Next returns the first sequence of a lane that has not been offered.
func (f *Feed) Next(_ *commit.Tx, lane int) uint64 { return f.lanes[lane].next }

// Rest lets go of the chunks, for a feed that nobody is taking from. It finds them again if it has to.
func (f *Feed) Rest(tx *commit.Tx) {
	for i := range f.lanes {
		f.lanes[i].span = reader.Span{}
	}
	f.again = reread{}
	// A store that writes drops the cache when it goes quiet, but a feed can read a great deal and write nothing.
	if f.usedCache {
		f.reader.DropCache(tx)
	}
	f.usedCache = false
}

// WantedLane returns a lane that has a message which the cursor wants. Redriven
// messages are older than the rest, so they come first. The partitions take turns.
func (f *Feed) WantedLane(_ *commit.Tx, t cursor.Taker) (int, bool) {
	partitions := len(f.lanes) - 1
	if redriven := partitions; f.wanted(redriven, t) {
		return redriven, true
	}
	if f.partition != state.AnyPartition {
		return f.partition, f.wanted(f.partition, t)
	}
	// A batch keeps to one partition while it can, which leaves the others to other workers.
	if t.Role == cursor.Gatherer && f.wanted(f.lastLane, t) {
		return f.lastLane, true
	}
	i := f.lastLane
	for range partitions {
		i++
		if i >= partitions {
			i = 0
		}
		if f.wanted(i, t) {
			return i, true
		}
	}
	return 0, false
}

func (f *Feed) wanted(lane int, t cursor.Taker) bool {
	l := &f.lanes[lane]
	return l.next <= l.visible && !l.held && f.cursor.Wants(lane, t)
}

// Advance moves a lane one step. It offers the cursor a message, which it also
// leaves in m, or it passes some retries that wait, or it acks some sequences that are not to be delivered.
func (f *Feed) Advance(tx *commit.Tx, i int, m *Message) (missing Missing, err error) {
	l := &f.lanes[i]
	acked := &f.sub.Lanes[i].Acked
	l.next = acked.NextMissing(l.next)
	if l.next > l.visible {
		l.span = reader.Span{}
		return nil, nil
	}
	if !f.sharesLane(i) {
		if past := f.cursor.ShelveWaiting(f.position(i), acked); past > l.next {
			l.next = past
			f.lastLane = i
			return nil, nil
		}
	}
	if !l.span.Covers(l.next) && !f.findSpan(tx, i) {
		return f.missing(i, l.next), nil
	}

	r, found := l.span.First(l.next)
	switch {
	case !found:
		f.session.PassOver(tx, i, l.next, l.span.End()) // the span has no more messages
	case r.Seq > l.next:
		f.session.PassOver(tx, i, l.next, r.Seq-1) // compaction has removed these
	default:
		return f.offer(tx, i, r, m)
	}
	return nil, nil
}

// sharesLane reports whether other feeds read a lane too. Each then takes only the messages of its own partition from it.
func (f *Feed) sharesLane(lane int) bool {
	return f.partition != state.AnyPartition && lane != f.partition
}

// offer gives the cursor a lane's next message, unless the subscription is not to see it.
func (f *Feed) offer(tx *commit.Tx, i int, r record.Record, m *Message) (Missing, error) {
	shows, bucket := f.session.Shows(tx, i, r)
	if bucket != nil {
		return bucket, nil
	}
	if !shows {
		f.session.PassOver(tx, i, r.Seq, r.Seq)
		return nil, nil
	}
	if err := f.fill(m, f.position(i), r); err != nil {
		return nil, err
	}
	if !f.sharesLane(i) || m.Partition == f.partition {
		f.cursor.Offer(m.Pos, f.Route(m))
	}
	l := &f.lanes[i]
	l.next++
	if l.next > l.visible {
		l.span = reader.Span{} // a span ends where the visible messages did, so a lane that has caught up has no more use for it
	}
	f.lastLane = i
	return nil, nil
}

// findSpan moves a lane to the span of its next message, and reports false if that is not in memory.
func (f *Feed) findSpan(tx *commit.Tx, i int) (found bool) {
	l := &f.lanes[i]
	l.span, found = f.reader.Find(tx, f.place(i, l.next))
	if found && l.span.End() < l.visible && len(f.lanes) <= readAheadLanes {
		f.reader.ReadAhead(tx, f.place(i, l.span.End()+1))
	}
	return found
}

// Reload finds a message that was offered earlier. It leaves m alone if the ledger no longer has it.
func (f *Feed) Reload(tx *commit.Tx, pos cursor.Pos, m *Message) (missing Missing, err error) {
	span := &f.lanes[pos.Lane].span
	if !span.Covers(pos.Seq) {
		span = &f.again.span
		if f.again.lane != pos.Lane || !span.Covers(pos.Seq) {
			found, inMemory := f.reader.Find(tx, f.place(pos.Lane, pos.Seq))
			if !inMemory {
				return f.missing(pos.Lane, pos.Seq), nil
			}
			f.again = reread{pos.Lane, found}
		}
	}
	if r, found := span.First(pos.Seq); found && r.Seq == pos.Seq {
		return nil, f.fill(m, pos, r)
	}
	return nil, nil
}

func (f *Feed) missing(lane int, seq uint64) Missing {
	f.usedCache = true
	return missingChunk{f.reader, f.place(lane, seq)}
}

func (f *Feed) place(lane int, seq uint64) reader.Place {
	return reader.Place{Ledger: f.sub.Ledger(lane), Seq: seq, Compacted: f.sub.Config.ReadCompacted}
}

// fill sets m from the record at pos. A redriven record wraps the one that was published.
func (f *Feed) fill(m *Message, pos cursor.Pos, r record.Record) error {
	if pos.Lane != f.sub.Redriven.Lane {
		*m = Message{pos, pos.Lane, r}
		return nil
	}
	partition, published, err := record.Unwrap(r.Body)
	if err != nil || partition >= len(f.sub.Topic.Partitions) {
		return reader.Corrupt(&f.sub.Redriven, pos.Seq, codec.ErrMalformed)
	}
	*m = Message{pos, partition, published}
	return nil
}

// Route returns what the cursor orders a message by.
func (f *Feed) Route(m *Message) cursor.Route {
	route := cursor.Route{Partition: m.Partition}
	if f.cursor.ByKey() {
		route.Key = f.KeyHash(m)
	}
	return route
}

// KeyHash returns a hash of a message's key, which is 0 only for no key.
func (f *Feed) KeyHash(m *Message) uint64 {
	if key := m.Key(); len(key) > 0 {
		return maphash.Bytes(f.keySeed, key) | 1
	}
	return 0
}
