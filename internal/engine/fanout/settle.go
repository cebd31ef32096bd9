package fanout

// A client names messages by their sequence in its partition. None of these waits for a sync unless it says so.

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/reader"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/limit"
)

// Ack marks messages as done, even those that the member has not been sent. It stops at one that does not exist.
// It sorts seqs, since clients send them in any order, and neighbours are stored together.
func (m *Member) Ack(seqs []uint64) error {
	slices.Sort(seqs)
	return m.settleInSteps(seqs, func(tx *commit.Tx, some []uint64, now time.Time) error {
		for _, seq := range some {
			if err := m.checkExists(tx, seq); err != nil {
				return err
			}
			if holder := m.holderOf(seq); holder != nil {
				holder.ack(tx, holder.lent[seq], now)
			} else {
				m.fan.tap.AckRange(tx, seq, seq, now)
			}
		}
		return nil
	})
}

// settleInSteps lets go of the lock now and then, since a client may name a great many.
func (m *Member) settleInSteps(seqs []uint64, settle func(*commit.Tx, []uint64, time.Time) error) error {
	for some := range slices.Chunk(seqs, limit.Credit) {
		err := m.whileAttached(func(tx *commit.Tx) error {
			return cmp.Or(settle(tx, some, time.Now()), tx.Err())
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (m *Member) checkExists(tx *commit.Tx, seq uint64) error {
	if seq == 0 || seq > tx.Visible(m.fan.partition) {
		return fault.New(fault.ErrInvalid, "%s has no message with that ID", m.fan.partition)
	}
	return nil
}

// holderOf returns the member that a message has been sent to, or nil.
func (m *Member) holderOf(seq uint64) *Member {
	if m.lent[seq] != nil {
		return m
	}
	for _, other := range m.fan.members {
		if other.lent[seq] != nil {
			return other
		}
	}
	return nil
}

func (m *Member) ack(tx *commit.Tx, l *loan, now time.Time) {
	delete(m.lent, l.record.Seq)
	l.Ack(tx, now)
	l.leaveSlot(tx)
}

// AckThrough marks a message as done, and all before it. A redriven message comes out of its
// order, so its ID says nothing of what the client has seen. It is acked only by name, and alone.
func (m *Member) AckThrough(last uint64) error {
	f := m.fan
	return m.whileAttached(func(tx *commit.Tx) error {
		if !f.mode.Ordered() {
			return fault.New(fault.ErrInvalid, "a cumulative ack needs an Exclusive or Failover subscription")
		}
		if err := m.checkExists(tx, last); err != nil {
			return err
		}
		now := time.Now()
		if named := f.active.lent[last]; named != nil && named.Redriven() {
			f.active.ack(tx, named, now)
			return tx.Err()
		}
		first := f.sub.Lanes[f.partition.Lane].Acked.NextMissing(1)
		for _, l := range f.active.lentWithin(min(first, last), last) {
			if !l.Redriven() {
				f.active.ack(tx, l, now)
			}
		}
		f.tap.AckRange(tx, 1, last, now)
		return tx.Err()
	})
}

// lentWithin walks the range or the loans, whichever is shorter.
func (m *Member) lentWithin(first, last uint64) (found []*loan) {
	if last-first > uint64(len(m.lent)) {
		for seq, l := range m.lent {
			if seq <= last {
				found = append(found, l)
			}
		}
		return found
	}
	for seq := first; seq <= last; seq++ {
		if l := m.lent[seq]; l != nil {
			found = append(found, l)
		}
	}
	return found
}

// Repeat has some of the member's messages delivered again, and counts that against each.
func (m *Member) Repeat(seqs []uint64) error {
	return m.settleInSteps(seqs, func(tx *commit.Tx, some []uint64, now time.Time) error {
		m.fan.recallUnsentOf(tx, m, some)
		for _, seq := range some {
			if l := m.lent[seq]; l != nil {
				delete(m.lent, seq)
				m.fan.tap.Repeat(tx, &l.Delivery, now)
				m.fan.repeats++
				l.leaveSlot(tx)
			}
		}
		return nil
	})
}

// RepeatAll is for a client that has thrown away all that it had fetched. The messages come again with that epoch.
//
// In the ordered modes this is how most clients ask for a single message, so it is not counted against any.
func (m *Member) RepeatAll(epoch uint64) error {
	var counted []uint64
	err := m.whileAttached(func(tx *commit.Tx) error {
		m.epoch = max(m.epoch, epoch)
		if m.fan.mode.Ordered() {
			m.fan.recall(tx, m)
		}
		counted = slices.Collect(maps.Keys(m.lent))
		m.isRepeating = true
		return nil
	})
	slices.Sort(counted)
	return cmp.Or(err, m.Repeat(counted), m.whileAttached(func(*commit.Tx) error {
		m.isRepeating = false
		commit.Nudge(m.wakeup)
		return nil
	}))
}

// Receipt returns one that tells when all that has been settled is durable.
func (m *Member) Receipt(ctx context.Context) (*commit.Receipt, error) {
	return m.fan.registry.db.SubmitTopicBytes(ctx, m.fan.sub.Topic, 0, func(*commit.Tx) error { return nil })
}

// Seek durably makes a position the partition's next. It evicts all the members, so that their clients drop what they have fetched.
func (m *Member) Seek(ctx context.Context, to reader.Position) error {
	f := m.fan
	seq, err := f.registry.resolve(ctx, f.partition, to, m.request.ReadCompacted)
	if err != nil {
		return err
	}
	return f.registry.db.Update(ctx, func(tx *commit.Tx) error {
		if m.ended != nil {
			return m.ended
		}
		f.tap.EndAt(tx, seq)
		f.close(tx, &EvictedError{Next: seq})
		return nil
	})
}

// Ends returns the last message that the subscription can be given, and the one up to which it has acked all. Either may be 0.
func (m *Member) Ends(ctx context.Context) (last, ackedThrough uint64, err error) {
	f := m.fan
	if last, err = f.end.Last(ctx); err != nil {
		return 0, 0, err
	}
	err = f.registry.db.View(ctx, func(*commit.Tx) error {
		ackedThrough = f.sub.Lanes[f.partition.Lane].Acked.Floor()
		return nil
	})
	return last, ackedThrough, err
}
