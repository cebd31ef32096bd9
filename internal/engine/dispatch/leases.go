package dispatch

import (
	"bytes"
	"context"
	"log/slog"
	"time"

	"github.com/brock/brock/internal/attempt"
	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/feed"
	"github.com/brock/brock/internal/engine/keys"
	"github.com/brock/brock/internal/engine/letters"
	"github.com/brock/brock/internal/engine/reader"
	"github.com/brock/brock/internal/engine/session"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
)

// leases looks after the attempts of one hub, from the handing out of a message to its ack, its retry or its dead letter.
type leases struct {
	db      *commit.DB
	session *session.Session
	sub     *state.Subscription
	cursor  *cursor.Cursor
	alarm   *commit.Alarm // for ack timeouts and retries
	// ensureTarget returns a dead-letter topic, and creates it and its initial subscription if need be.
	ensureTarget func(*commit.Tx, state.DeadLetter) *state.Topic

	emitting int64 // how many messages wait for their emits to be stored
}

func (ls *leases) blocked(*commit.Tx) int64 { return ls.emitting }

func (ls *leases) setAlarm(tx *commit.Tx)  { ls.alarm.By(tx, ls.cursor.Alarm()) }
func (ls *leases) stopAlarm(tx *commit.Tx) { ls.alarm.Stop(tx) }

// grant hands a message out as d. It reports false instead if SkipOutdated passes over it, or has a bucket to fetch first.
func (ls *leases) grant(tx *commit.Tx, m *feed.Message, t cursor.Taker, d *Delivery, copyBody bool, now time.Time) (granted bool, missing *keys.Bucket) {
	d.lease.Partition = m.Partition
	d.lease.Record = m.Record
	if may, missing := ls.session.MayDeliver(tx, m.Pos.Lane, &d.lease); !may {
		return false, missing
	}
	if copyBody && len(m.Body) < record.ChunkSize/4 {
		d.lease.Record.Body = bytes.Clone(m.Body)
	}
	d.grantor = ls
	d.seeks = ls.session.Seeks(tx)
	d.stored = d.lease.Record
	ls.cursor.Take(&d.lease, m.Pos, t, now)
	ls.session.NoteDeliveries(tx, 1)
	return true, nil
}

// ack marks a message that was handed out as done, unless it is already.
func (ls *leases) ack(tx *commit.Tx, l *cursor.Lease, now time.Time) {
	ls.session.SettleKey(tx, l)
	ls.ackPosition(tx, l.Pos, now)
}

func (ls *leases) ackPosition(tx *commit.Tx, pos cursor.Pos, now time.Time) {
	ls.session.Ack(tx, pos, now)
	ls.cursor.Ack(pos)
}

// fail ends a live attempt with a retry or a dead letter.
func (ls *leases) fail(tx *commit.Tx, l *cursor.Lease, f attempt.Failure, now time.Time) {
	defer tx.Hurry()
	ls.session.NoteFailure(tx, record.ID{Partition: l.Partition, Seq: l.Record.Seq}, f, now)
	next, again := ls.nextAttempt(tx, l, f.Advice, now)
	if !again {
		err := ls.deadLetter(tx, l, f.Cause, now)
		if err == nil {
			return
		}
		tx.Note(slog.LevelError, "brock: cannot dead-letter a message, so it will be retried",
			"topic", ls.sub.Topic.Name, "subscription", ls.sub.Name, "error", err)
		policy := ls.sub.Config.On(ls.sub.Topic).Retry
		next.Delay = max(policy.MaxBackoff, policy.Backoff)
	}
	ls.retry(tx, l, next, now)
}

// retry ends a live attempt, and has the next one follow after its delay.
func (ls *leases) retry(tx *commit.Tx, l *cursor.Lease, next cursor.Attempts, now time.Time) {
	ls.session.SettleKey(tx, l)
	ls.session.StoreRetry(tx, l.Pos, next, now)
	ls.cursor.Fail(l, next.Count, now.Add(next.Delay), now)
	ls.setAlarm(tx)
}

// nextAttempt returns a message's record after this attempt, and whether it gets another.
func (ls *leases) nextAttempt(tx *commit.Tx, l *cursor.Lease, advice cursor.Advice, now time.Time) (next cursor.Attempts, again bool) {
	policy := ls.sub.Config.On(ls.sub.Topic).Retry
	next = cursor.Attempts{Count: l.Attempt, Age: ls.session.Elapsed(tx, l, now), BatchLimit: ls.sub.Attempts.Get(l.Pos).BatchLimit}
	switch {
	case advice.Snooze:
		next.Count--
		next.Snoozed = true
	case l.BatchSize > 1:
		// Any of the batch may be to blame, so the failure counts against none. Halving it finds the one.
		next.Count--
		next.BatchLimit = (l.BatchSize + 1) / 2
		policy.MaxAttempts, policy.MaxElapsed = fault.Unlimited, 0
		next.Delay, _ = attempt.Next(policy, l.Attempt, next.Age, advice)
		return next, true
	case l.BatchSize == 1:
		next.BatchLimit = 1
	}
	next.Delay, again = attempt.Next(policy, l.Attempt, next.Age, advice)
	return next, again
}

// failureBytes returns about how much fail would write, which is the whole message if it becomes a dead letter.
func (ls *leases) failureBytes(tx *commit.Tx, l *cursor.Lease, advice cursor.Advice) int {
	if _, again := ls.nextAttempt(tx, l, advice, time.Now()); again || ls.sub.Config.DeadLetter.Drop {
		return 0
	}
	return len(l.Record.Body)
}

// deadLetter copies a message to the dead-letter topic and acks it. Both are written in
// one hold of the lock, so no crash can leave the message in neither place, or in both.
func (ls *leases) deadLetter(tx *commit.Tx, l *cursor.Lease, cause string, now time.Time) error {
	if dl := ls.sub.Config.DeadLetter; !dl.Drop {
		failed, err := reader.Decode(ls.sub.Topic.Partitions[l.Partition], l.Record)
		if err != nil {
			return err
		}
		// The topic may have been deleted, or made again, since Subscribe.
		if err := letters.CheckTarget(tx, dl); err != nil {
			return err
		}
		letters.Store(tx, ls.ensureTarget(tx, dl), ls.sub, failed, l.Attempt, cause, now)
	}
	ls.session.Write(tx, &state.Count{Sub: ls.sub.ID, DeadLettered: 1})
	ls.ack(tx, l, now)
	return nil
}

// failExpired fails the attempts that have timed out, and reports false if it cannot write. It may let go of the lock.
func (ls *leases) failExpired(tx *commit.Tx) bool {
	for l := ls.cursor.Expired(time.Now()); l != nil; l = ls.cursor.Expired(time.Now()) {
		// Each may become a dead letter, and together they could overrun the journal.
		if err := tx.AdmitBytes(context.Background(), ls.failureBytes(tx, l, cursor.Advice{})); err != nil {
			if tx.Err() == nil && !tx.Closed() {
				ls.alarm.After(tx, commit.SpaceRetry)
			}
			return false
		}
		now := time.Now()
		if ls.cursor.Expired(now) == l {
			ls.cursor.NoteTimeout(l)
			ls.fail(tx, l, attempt.TimedOut(ls.sub.Config.On(ls.sub.Topic).Timeouts()), now)
		}
	}
	return true
}
