package dispatch

import (
	"sync/atomic"
	"time"

	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/feed"
	"github.com/brock/brock/internal/record"
)

const (
	// dissolved takes the place of the number of started messages, so that no more can be started.
	dissolved = -1
	// neverCurrent is a count of seeks that no session has, so nothing that is done with such a Delivery has an effect.
	neverCurrent = -1
)

// A Bundle is messages of one partition that a worker has taken in one trip through the lock. It bets that all
// will succeed soon, so the cursor is told of none, and the worker goes from one to the next without the lock.
//
// Whoever needs more than that dissolves it, from any goroutine. All is then as if the messages had been taken
// one by one: those that are done are acked, those with the handler are leased, and the rest can be taken again.
//
// The end of a bundle wakes nobody by itself. Its worker goes on to take the rest, or calls WakeOthers. Anyone else uses hub.dissolve.
type Bundle struct {
	hub      *hub
	taker    cursor.Taker
	reserved feed.Reservation
	seeks    int           // Session.Seeks, when it was taken
	taken    time.Time     // when its first message was started
	expires  time.Time     // when it is to be dissolved, or zero for never
	quick    bool          // its worker is so quick that others gain nothing by sharing its work
	batch    *BatchAttempt // nil unless the messages are handled together

	started   atomic.Int64 // how many of the messages have been given to the handler, or dissolved
	lastStart atomic.Int64 // when the last of those was, in nanoseconds after taken

	// These are set when it is dissolved.
	done    int // how many of the messages had succeeded
	running []*Delivery
}

// Len returns the number of messages. It is for the bundle's worker, and needs no lock.
func (b *Bundle) Len() int { return len(b.reserved.Records) }

// Pos returns the position of a message. It is for the bundle's worker, and needs no lock.
func (b *Bundle) Pos(i int) cursor.Pos {
	return cursor.Pos{Lane: b.reserved.Lane, Seq: b.reserved.Records[i].Seq}
}

// Handle returns the handle of a message.
func (b *Bundle) Handle(i int) Handle { return Handle{bundle: b, index: i} }

// Taken returns when the attempt of the first message began, or in a batch, of all.
func (b *Bundle) Taken() time.Time { return b.taken }

// Batch returns the attempt of a bundle that Gather has returned.
func (b *Bundle) Batch() *BatchAttempt { return b.batch }

// Start says that the message before i has succeeded, and begins the attempt of message i. It needs no lock.
// It returns the time since Taken, or false if there is no such message or the bundle has been dissolved.
func (b *Bundle) Start(i int) (delay time.Duration, ok bool) {
	if i == b.Len() {
		return 0, false
	}
	delay = time.Since(b.taken) // this reads one clock, where time.Now reads two
	b.lastStart.Store(int64(delay))
	return delay, b.started.CompareAndSwap(int64(i), int64(i+1))
}

// AckAll ends the bundle of a batch that has succeeded whole. It does nothing to one that has been dissolved.
func (b *Bundle) AckAll(tx *commit.Tx) {
	if b.started.Swap(dissolved) != dissolved {
		b.end(tx, b.Len(), b.Len())
	}
}

// Dissolve returns the deliveries of the messages that were started last. It may be called again.
func (b *Bundle) Dissolve(tx *commit.Tx) []*Delivery {
	started := int(b.started.Swap(dissolved))
	switch {
	case started == dissolved:
	case b.batch != nil:
		b.end(tx, 0, started)
	default:
		b.end(tx, started-1, started)
	}
	return b.running
}

// end acks the messages before done, leases those from there to started, and gives back the rest.
func (b *Bundle) end(tx *commit.Tx, done, started int) {
	h := b.hub
	began := b.taken.Add(time.Duration(b.lastStart.Load()))
	b.done = done
	b.ack(tx, b.reserved.Records[:done])
	for i := done; i < started; i++ {
		b.running = append(b.running, b.adopt(i, began))
	}
	h.feed.EndReservation(tx, &b.reserved, started)
	h.leases.session.NoteDeliveries(tx, started)
	h.leases.setAlarm(tx)
	h.bundles.remove(b)
}

// ack writes one entry for each stretch of consecutive messages.
func (b *Bundle) ack(tx *commit.Tx, records []feed.Reserved) {
	if tx.Closed() {
		return
	}
	now := time.Now()
	for first, i := 0, 0; i < len(records); i++ {
		if i == len(records)-1 || records[i+1].Seq != records[i].Seq+1 {
			b.hub.leases.session.AckRange(tx, b.reserved.Lane, records[first].Seq, records[i].Seq, now)
			first = i + 1
		}
	}
}

func (b *Bundle) adopt(i int, began time.Time) *Delivery {
	m := b.reserved.Message(i)
	d := &Delivery{grantor: b.hub.leases, seeks: b.seeks, stored: record.Record{Seq: m.Seq}}
	d.lease.Partition = m.Partition
	d.lease.Record = m.Record
	if b.batch != nil {
		b.batch.enrol(d, b.Len())
	}
	b.hub.cursor.Adopt(&d.lease, m.Pos, b.hub.feed.Route(&m), b.taker, began)
	return d
}

// deliveryAt returns the delivery of a message that has been started.
func (b *Bundle) deliveryAt(tx *commit.Tx, i int) *Delivery {
	b.hub.dissolve(tx, b)
	if i >= b.done {
		return b.running[i-b.done]
	}
	return &Delivery{grantor: b.hub.leases, seeks: neverCurrent} // the message has been acked
}

// Free is the worker's last call, after the bundle has ended. A user may keep a Handle, which must not keep chunks in memory.
// It returns the emptied list of records, for the next Request.
func (b *Bundle) Free(*commit.Tx) SpareList {
	records := b.reserved.Records
	b.reserved.Records = nil
	clear(records)
	return records[:0]
}
