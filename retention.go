package brock

import (
	"context"
	"time"

	"github.com/brock/brock/internal/retain"
)

// Retention says when a topic's messages go. With the zero value, a message goes
// once every durable subscription has acked it, or when a backstop trims it from
// under a stalled one. Every limit may be [Unlimited]. Ages go by publish time.
type Retention struct {
	// KeepAckedFor and KeepAckedBytes keep messages that nobody needs any more.
	// With both set, the first limit reached applies. By default none are kept.
	// What they keep is safe from the backstops too.
	KeepAckedFor   time.Duration
	KeepAckedBytes int64

	// MaxAge and MaxBacklog are the backstops: a stalled subscription loses its
	// messages that are older, and the oldest of those beyond the count. The
	// defaults are 7 days and 100,000 messages per topic.
	MaxAge     time.Duration
	MaxBacklog int64
	// StalledAfter is how long a subscription may have messages ready and settle
	// none before it is stalled, counted from Open at the earliest. Waiting for a
	// retry, a snooze, a rate, a pause, a full emit target or a handler within its timeout does not count.
	// The default is 10 minutes; Unlimited turns both backstops off.
	//
	// A stall is logged, and again when a backstop is near. Unless [Log.Reap] is called,
	// nothing is trimmed until one MaintenanceInterval after that second warning.
	StalledAfter time.Duration

	// RejectWhenFull replaces the backstops: no unacked message is ever trimmed,
	// and a publish that would take a subscription past MaxBacklog gets [ErrBacklogFull].
	RejectWhenFull bool

	// An orphan is a topic with no durable subscription that is not compacted and
	// keeps no acked messages. It is not trimmed, and a publish that would take it
	// past OrphanCap gets [ErrBacklogFull]. The default is 10,000 messages.
	OrphanCap int64
	// OrphanMaxAge trims an orphan's older messages. By default it never does.
	OrphanMaxAge time.Duration

	// SubscriptionExpiry deletes a subscription that has had no consumer for this
	// long, not counting the time that the Log was closed, or that it was paused or snoozing. By default it never does.
	SubscriptionExpiry time.Duration
}

// Trimmed counts the messages that a topic has let go, by reason.
type Trimmed struct {
	// Acked were needed by no durable subscription.
	Acked int64
	// Compacted were at or below the horizon. The survivors among them stay.
	Compacted int64
	// MaxAge, MaxBacklog and OrphanMaxAge went by the [Retention] field of that name.
	MaxAge, MaxBacklog, OrphanMaxAge int64
}

func newTrimmed(n retain.Counts) Trimmed {
	return Trimmed{
		Acked:        n[retain.Acked],
		Compacted:    n[retain.Superseded],
		MaxAge:       n[retain.MaxAge],
		MaxBacklog:   n[retain.MaxBacklog],
		OrphanMaxAge: n[retain.OrphanAge],
	}
}

// ReapResult counts the messages that a pass trimmed, and what it added to the gaps of durable subscriptions.
type ReapResult struct{ Trimmed, Gap int64 }

// Reap applies each topic's [Retention] once, and gives disk space back if at
// least 16 MiB has been freed, by it, by compaction or by deleting. Publishers
// keep going meanwhile. The Log calls it every MaintenanceInterval.
func (l *Log) Reap(ctx context.Context) (ReapResult, error) {
	result, err := l.engine.Reaper.Reap(ctx)
	return ReapResult(result), err
}

// Scrub reaps, and returns when nothing that had been trimmed, compacted away, unscheduled or deleted
// is left in any file of the store. The Log goes on working meanwhile. It waits for a backup that is under way.
//
// It reads the whole store, and may rewrite most of it. It cannot reach backups, replicas, or the copies that the
// file system and the device keep. After an error, some of the data may remain; call it again.
func (l *Log) Scrub(ctx context.Context) error { return l.engine.Scrubber.Scrub(ctx) }
