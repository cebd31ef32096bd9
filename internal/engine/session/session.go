// Package session holds what is known of each subscription from Open to Close, whether or
// not it has consumers. Of that, only the last failure is stored. It also writes the entries that move a subscription.
package session

import (
	"time"

	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/ingest"
	"github.com/brock/brock/internal/engine/keys"
	"github.com/brock/brock/internal/state"
)

// A Session belongs to one subscription.
type Session struct {
	sub    *state.Subscription
	intake *ingest.Intake
	keeper *keys.Keeper

	activity   activity
	failure    lastFailure
	retryTimes retryTimes
	handedOut  handedOut
	rates      rates
	warned     warnings
	seeks      int
	renounced  cursor.Ranges // the partitions, counted from 1, whose consumers have asked for the subscription to be deleted
	ackEntry   state.Ack     // reused, so that an ack allocates nothing
}

// Subscription returns the stored side.
func (s *Session) Subscription() *state.Subscription { return s.sub }

// Write writes an entry about the subscription. If that is not durable, the entry is only applied.
func (s *Session) Write(tx *commit.Tx, entry state.Entry) { writeFor(tx, &s.sub.Config, entry) }

func writeFor(tx *commit.Tx, cfg *state.SubscriptionConfig, entry state.Entry) {
	if cfg.NonDurable {
		tx.WriteVolatile(entry)
	} else {
		tx.Write(entry)
	}
}

// Ack marks a message as done, unless it is already.
func (s *Session) Ack(tx *commit.Tx, pos cursor.Pos, now time.Time) {
	if !s.sub.IsAcked(pos) {
		s.AckRange(tx, pos.Lane, pos.Seq, pos.Seq, now)
	}
}

// AckRange marks the messages of a lane from first to last as done.
func (s *Session) AckRange(tx *commit.Tx, lane int, first, last uint64, now time.Time) {
	s.PassOver(tx, lane, first, last)
	s.activity.activeAt = now
}

// PassOver acks the sequences of a lane from first to last, and does not count that as activity.
// Nobody waits for the sync, since an ack that a crash loses only repeats its message.
func (s *Session) PassOver(tx *commit.Tx, lane int, first, last uint64) {
	s.ackEntry = state.Ack{Sub: s.sub.ID, Pos: cursor.Pos{Lane: lane, Seq: last}, Before: last - first}
	s.Write(tx, &s.ackEntry)
	switch {
	case s.intake.RoomAwaited(tx):
		tx.Hurry() // those who wait for room look again only after a commit
	case !s.sub.Config.NonDurable:
		tx.Linger()
	}
}

// Configure replaces the config of a subscription that has no consumer.
func (s *Session) Configure(tx *commit.Tx, cfg state.SubscriptionConfig) {
	tx.Write(&state.ConfigureSubscription{Sub: s.sub.ID, Config: cfg})
	if !cfg.SkipOutdated {
		clear(s.handedOut)
	}
}

// Seek moves one lane to just past a position. None of the subscription's messages may be in flight.
func (s *Session) Seek(tx *commit.Tx, past cursor.Pos, now time.Time) {
	s.seek(tx, &state.Seek{Sub: s.sub.ID, Past: past}, now)
}

// Place is Seek for a lane that gets a new reader, who has seen nothing of it.
func (s *Session) Place(tx *commit.Tx, past cursor.Pos, now time.Time) {
	s.seek(tx, &state.Seek{Sub: s.sub.ID, Past: past, Afresh: true}, now)
}

func (s *Session) seek(tx *commit.Tx, entry *state.Seek, now time.Time) {
	s.Write(tx, entry)
	s.handedOut.forget(entry.Past.Lane)
	s.seeks++
	s.activity.activeAt = now
}

// Seeks counts the calls of Seek, so that a delivery from before one can be told apart.
func (s *Session) Seeks(*commit.Tx) int { return s.seeks }

// Renounce says that a partition's consumers want the subscription no more. It reports whether that now holds for all of them.
func (s *Session) Renounce(_ *commit.Tx, partition int) (byAll bool) {
	s.renounced.Add(uint64(partition+1), uint64(partition+1))
	return s.renounced.Len() == uint64(len(s.sub.Topic.Partitions))
}

// Reclaim undoes Renounce. The partition may be state.AnyPartition.
func (s *Session) Reclaim(_ *commit.Tx, partition int) {
	if partition == state.AnyPartition {
		s.renounced = cursor.Ranges{}
		return
	}
	s.renounced.Remove(uint64(partition+1), uint64(partition+1))
}
