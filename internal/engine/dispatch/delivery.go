package dispatch

import (
	"time"

	"github.com/brock/brock/internal/attempt"
	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/reader"
	"github.com/brock/brock/internal/record"
)

// A Delivery is one attempt at one message.
//
// Its methods that take a Tx are the steps of a worker of Run. Unlike Consumer.Ack and Consumer.Nack,
// they leave the lock to the caller, who does many in one hold, and they wait for no sync.
type Delivery struct {
	grantor *leases
	lease   cursor.Lease
	seeks   int           // Session.Seeks, when it was handed out
	stored  record.Record // until Decode
	emitted bool          // Consumer.Ack has stored emissions with its ack
}

// Attempt counts from 1.
func (d *Delivery) Attempt() int { return d.lease.Attempt }

// ID returns the message's ID in its topic.
func (d *Delivery) ID() record.ID {
	return record.ID{Partition: d.lease.Partition, Seq: d.stored.Seq}
}

// Redriven reports whether the message was a dead letter, and has been given back.
func (d *Delivery) Redriven() bool { return d.lease.Pos.Lane == len(d.grantor.sub.Topic.Partitions) }

// Chain is the same, and not 0, for the deliveries of a batch that must stay in order. It needs no lock.
func (d *Delivery) Chain() int { return d.lease.Chain }

// decode fills in a zero Record. It works once, so that a delivery which the user keeps does not keep its chunk in memory.
func (d *Delivery) decode(r *reader.Record, blocks *record.Blocks) error {
	err := r.Fill(d.grantor.sub.Topic.Partitions[d.lease.Partition], &d.stored, blocks)
	d.stored.Body = nil
	return err
}

// Encoded returns the message as it is stored. Like decode, it works once.
func (d *Delivery) Encoded() record.Record {
	stored := d.stored
	d.stored.Body = nil
	return stored
}

// Lease returns the lease, for package blame and for its deadline. Change it only through the Delivery.
func (d *Delivery) Lease(*commit.Tx) *cursor.Lease { return &d.lease }

// AwaitsAck reports whether acking the delivery would change anything. It would not
// if another attempt has acked the message, or the subscription has been moved since.
func (d *Delivery) AwaitsAck(tx *commit.Tx) bool {
	return d.seeks == d.grantor.session.Seeks(tx) && !d.grantor.sub.IsAcked(d.lease.Pos)
}

// HasEmitted reports whether Consumer.Ack has stored emissions of this attempt.
func (d *Delivery) HasEmitted(*commit.Tx) bool { return d.emitted }

// Ack marks the message as done, even if its attempt has timed out.
func (d *Delivery) Ack(tx *commit.Tx, now time.Time) { d.grantor.ack(tx, &d.lease, now) }

// timeIfReceived counts the time since Receive as a handler's. A worker of Run times its handler itself.
func (d *Delivery) timeIfReceived(tx *commit.Tx, now time.Time) {
	if !d.lease.ByWorker() && !d.lease.Began.IsZero() {
		d.grantor.session.HandlerTime(tx).Add(now.Sub(d.lease.Began))
	}
}

// FailureBytes returns about how much Fail would write, which the caller must first have admitted.
func (d *Delivery) FailureBytes(tx *commit.Tx, f attempt.Failure) int {
	return d.grantor.failureBytes(tx, &d.lease, f.Advice)
}

// Fail ends the attempt with a retry or a dead letter, unless it has ended already.
func (d *Delivery) Fail(tx *commit.Tx, f attempt.Failure) {
	if d.lease.Live() {
		d.grantor.fail(tx, &d.lease, f, time.Now())
	}
}

// SingleOut takes a message out of its batch's fate, so that a failure counts against it.
func (d *Delivery) SingleOut(*commit.Tx) { d.lease.BatchSize = 0 }

// FailUntried is Fail for a message whose handler has not been called, so that this attempt is not counted.
func (d *Delivery) FailUntried(tx *commit.Tx, f attempt.Failure) {
	d.lease.Attempt--
	d.Fail(tx, f)
}

// Release lets the next message of the group go out. If the attempt is still live, it ends and does not count.
func (d *Delivery) Release(*commit.Tx) { d.grantor.cursor.Release(&d.lease) }

// StopTimeout keeps the attempt from timing out.
func (d *Delivery) StopTimeout(*commit.Tx) { d.grantor.cursor.StopTimeout(&d.lease) }

// RestartTimeout has a live attempt begin now.
func (d *Delivery) RestartTimeout(tx *commit.Tx, now time.Time) {
	d.grantor.cursor.RestartTimeout(&d.lease, now)
	d.grantor.setAlarm(tx)
}

// Extend starts the ack timeout again, unless it has been stopped. Any goroutine may call it.
func (d *Delivery) Extend() error {
	tx := d.grantor.db.Lock()
	defer tx.Unlock()
	return d.ExtendLocked(tx)
}

// ExtendLocked is Extend for a caller that holds the lock.
func (d *Delivery) ExtendLocked(tx *commit.Tx) error {
	now := time.Now()
	switch {
	case d.grantor.sub.Config.MaxAttemptTime == 0:
		return attempt.ErrNotExtendable
	case tx.Closed() || !d.lease.Live():
		return attempt.ErrEnded
	case d.lease.Deadline.IsZero():
		return nil
	case !now.Before(d.lease.Deadline):
		return attempt.ErrEnded
	}
	d.grantor.cursor.Extend(&d.lease, now)
	return nil
}

// Revive takes the message back for an attempt that has timed out, unless it is done or with another attempt.
func (d *Delivery) Revive(*commit.Tx) { d.grantor.cursor.Revive(&d.lease) }
