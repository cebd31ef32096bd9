package brock

import (
	"context"
	"iter"
	"time"

	"github.com/brock/brock/internal/engine/ingest"
	"github.com/brock/brock/internal/engine/stats"
	"github.com/brock/brock/internal/timing"
)

// Stats describes a [Log].
type Stats struct {
	// Topics is sorted by name, and includes dead-letter topics.
	Topics []TopicStats
	// DiskBytes is the space that the directory really takes, or 0 after Close.
	DiskBytes int64
	// FreeBytes is the free space of the directory's file system, or [math.MaxInt64] if that is not known.
	FreeBytes int64
	// DiskFull is the [ErrDiskFull] that a publish would get now, or nil.
	DiskFull error
	// Refusals has one for each reason, also if there has been none.
	Refusals []Refusal
	// LastReap is when a pass last finished, or zero if none has since Open.
	LastReap time.Time
	// UpkeepPostponed is why disk space cannot be given back just now, dedup keys and marks cannot leave memory,
	// or scheduled messages cannot be sorted. The cause is mostly a lack of space or of file descriptors. It is nil while nothing waits.
	UpkeepPostponed error
	// Commits is how long the journal took to write and sync each group of commits since Open.
	Commits Histogram
	// WaitingWrites is how many writes are held up now, because they come faster than the disk stores them.
	WaitingWrites int64
	// WriteWait is the sum of all such waits that have ended since Open.
	WriteWait time.Duration
	// UpkeepRest is how long compacting and freeing space have rested since Open, so as not to slow commits.
	UpkeepRest time.Duration
	// Replica is nil unless package replica is replicating the Log, or has stopped with an error.
	Replica *ReplicaStats
	// Err is set once the log has stopped accepting writes: after Close, after a
	// failed write or sync, or once its directory has been deleted, renamed or made read-only.
	// Reopening is the only way on. A read-only Log has [ErrReadOnly] from the start.
	Err error
}

// ReplicaStats describes the replication of a [Log].
type ReplicaStats struct {
	// Target says where the replica is.
	Target string
	// Lag is the age of the oldest commit that a restore would lack, or 0 if it would lack none.
	Lag time.Duration
	// LastUpload is zero until there has been one. An idle store has none.
	LastUpload time.Time
	// Err is why uploads are failing just now, or why replication has stopped.
	Err error
}

// Refusal counts the publishes that have been refused for one reason since Open.
type Refusal struct {
	// Reason is "disk_full", "backlog_full", "too_large", "schema", "busy", "invalid", "not_found" or "corrupt",
	// after the error. It is "stopped" for a Log that is closed, is read-only or has failed.
	Reason string
	// Count is of calls, whatever the number of their messages.
	Count int64
	// Last is the newest error, and LastAt its time. LastTopic is what that call was made on, and is empty for [Log.Publish].
	Last      error
	LastAt    time.Time
	LastTopic string
}

// Histogram summarizes durations.
type Histogram struct {
	Count int64
	Sum   time.Duration
	// Buckets is in rising order. Count less the last bucket's is how many were longer still.
	Buckets []Bucket
}

// Bucket counts all the durations of a [Histogram] up to a bound.
type Bucket struct {
	AtMost time.Duration
	Count  int64
}

func newHistogram(h *timing.Histogram) Histogram {
	return Histogram{h.Count, h.Sum, convert(h.Buckets(), func(b timing.Bucket) Bucket { return Bucket(b) })}
}

// Timings holds a [Histogram], which has a slice, so that the struct that it is a field of can still be compared.
type Timings struct{ histogram timing.Histogram }

// Histogram returns the durations by their size.
func (t Timings) Histogram() Histogram { return newHistogram(&t.histogram) }

// Err returns [Stats].Err at a cost that does not grow with the store, as for a health check.
func (l *Log) Err() error {
	l.engine.DB.CheckDir()
	return l.engine.Stats.Err()
}

// Stats describes each topic as it is at some moment during the call.
func (l *Log) Stats() Stats {
	l.engine.DB.CheckDir()
	stats := l.engine.Stats.Store()
	return Stats{
		Topics:          convert(stats.Topics, newTopicStats),
		DiskBytes:       stats.DiskBytes,
		FreeBytes:       stats.FreeBytes,
		DiskFull:        stats.DiskFull,
		Refusals:        convert(stats.Refusals, func(r ingest.Refusal) Refusal { return Refusal(r) }),
		LastReap:        stats.LastReap,
		UpkeepPostponed: stats.UpkeepPostponed,
		Commits:         newHistogram(&stats.Commits),
		WaitingWrites:   stats.Waits.Waiting,
		WriteWait:       stats.Waits.Total,
		UpkeepRest:      stats.UpkeepRest,
		Replica:         (*ReplicaStats)(stats.Replica),
		Err:             stats.Err,
	}
}

// TopicStats describes a [Topic].
type TopicStats struct {
	Name string
	// Heads is the last sequence given out in each partition.
	Heads []uint64
	// Retained counts the messages that a Read from the oldest would return. Until
	// the next compaction it also counts late writes that lose to a hidden tombstone.
	Retained int64
	// RetainedBytes is the size of the messages held, survivors included.
	RetainedBytes int64
	Trimmed       Trimmed
	// Scheduled counts the messages that wait for their time. A recurring one counts once.
	Scheduled int64
	// SchedulesWaiting says why messages that are due cannot enter the log, such as that it is full. It is empty while none waits.
	SchedulesWaiting string
	// Room is how many more messages fit before [ErrBacklogFull], or [Unlimited].
	Room           int64
	SchemaVersions int
	// HoldsDeadLetters says that some subscription has named this as its dead-letter topic.
	HoldsDeadLetters bool

	// Horizons is how far the last compaction went in each partition.
	Horizons []uint64
	// UncompactedBytes is what counts towards [Compaction.Threshold].
	UncompactedBytes int64
	// LastCompaction is when a run last finished, or zero.
	LastCompaction time.Time

	// Subscriptions is sorted by name.
	Subscriptions []SubscriptionStats
}

// Stats describes the topic. For a deleted topic it gives only the name.
func (t *Topic) Stats() TopicStats {
	described, _ := t.engine.Stats.Topic(t.state)
	return newTopicStats(described)
}

func newTopicStats(s stats.Topic) TopicStats {
	return TopicStats{
		Name:             s.Name,
		Heads:            s.Heads,
		Retained:         s.Retained,
		RetainedBytes:    s.RetainedBytes,
		Trimmed:          newTrimmed(s.Trimmed),
		Scheduled:        s.Scheduled,
		SchedulesWaiting: s.SchedulesWaiting,
		Room:             s.Room,
		SchemaVersions:   s.SchemaVersions,
		HoldsDeadLetters: s.HoldsDeadLetters,
		Horizons:         s.Horizons,
		UncompactedBytes: s.UncompactedBytes,
		LastCompaction:   s.LastCompaction,
		Subscriptions:    convert(s.Subscriptions, newSubscriptionStats),
	}
}

// SubscriptionStats describes a subscription, across all of its consumers.
type SubscriptionStats struct {
	Name string
	// Config is the stored one, with full names and with defaults filled in.
	Config    SubscriptionConfig
	Consumers int
	// Backlog counts unacked messages, with those in flight or waiting for a retry.
	Backlog int64
	// InFlight counts the messages that consumers hold now.
	InFlight int64
	// DeadLettered counts the messages ever dead-lettered or dropped.
	DeadLettered int64
	// Gap counts the messages that were trimmed before it had acked them.
	Gap int64

	// OldestUnacked is the publish time of the backlog's oldest message, or zero if there
	// is none. A redriven message counts from when it was redriven.
	OldestUnacked time.Time
	// Failing counts the messages of the backlog that have failed an attempt, apart from those that are Snoozed.
	Failing int64
	// Snoozed counts the messages of the backlog whose last delivery ended in a [Snooze].
	Snoozed int64
	// HeldBack counts the messages that wait behind an earlier one with their key, as far as its consumers have read.
	HeldBack int64
	// Overdue counts the attempts that have timed out under a handler which has not returned. They are no
	// longer InFlight, but each keeps its worker, and its partition or key, until that handler returns.
	Overdue int64
	// Blocked counts the messages whose emits are waiting for room in their target.
	Blocked int64
	// Suspects counts the messages of the backlog that were being handled when the process, or a worker in another,
	// died, and have had no handler return since. One that keeps killing it is dead-lettered.
	Suspects int64
	// Stalled says that the backstops of [Retention] now apply to it.
	Stalled bool
	// Paused says that it is between [Topic.Pause] and [Topic.Resume].
	Paused bool
	// Throttled says that a message is waiting for Rate or KeyRate, or because batches keep failing.
	Throttled bool
	// DeadLetters counts those on its dead-letter topic that [Topic.DeadLetters] would list.
	DeadLetters int64

	// Delivered counts the attempts handed out since Open, and Retries those that failed and got another.
	Delivered, Retries int64
	// HandlerTime is how long the calls of its handlers have taken since Open. A batch is one call.
	// For a message from Receive, it is the time until Ack or Nack.
	HandlerTime Timings

	// LastFailure is the cause of the last failed attempt, LastFailureAt its time, and LastFailureID its message.
	// They outlast a restart. After a crash they may be those of a failure up to a second before the last.
	LastFailure   string
	LastFailureAt time.Time
	LastFailureID ID
}

// Stats describes the subscription.
func (s *Subscription) Stats() SubscriptionStats {
	return newSubscriptionStats(s.engine.Stats.Subscription(s.consumer))
}

func newSubscriptionStats(s stats.Subscription) SubscriptionStats {
	return SubscriptionStats{
		Name:         s.Name,
		Config:       newSubscriptionConfig(s.Topic, s.Name, s.Config),
		Consumers:    s.Consumers,
		Backlog:      s.Backlog,
		InFlight:     s.InFlight,
		DeadLettered: s.DeadLettered,
		Gap:          s.Gap,

		OldestUnacked: s.OldestUnacked,
		Failing:       s.Failing,
		HeldBack:      s.HeldBack,
		Overdue:       s.Overdue,
		Blocked:       s.Blocked,
		Suspects:      s.Suspects,
		Stalled:       s.Stalled,
		Paused:        s.Paused,
		Throttled:     s.Throttled,
		Snoozed:       s.Snoozed,
		DeadLetters:   s.DeadLetters,
		Delivered:     s.Delivered,
		Retries:       s.Retries,
		HandlerTime:   Timings{s.HandlerTime},
		LastFailure:   s.LastFailure.Cause,
		LastFailureAt: s.LastFailure.At,
		LastFailureID: ID(s.LastFailure.Message),
	}
}

// Holdup is an unacked message that may be why a subscription is behind.
type Holdup struct {
	Record
	// Oldest says that its subscription has acked all that comes before it in its partition.
	Oldest bool
	// Redriven says that it has been a dead letter, and was given back.
	Redriven bool
	// Attempts counts those that have failed, and Snoozed says that the last ended in a [Snooze].
	Attempts int
	Snoozed  bool
	// RetryAt is when its wait for the next attempt ends, or zero.
	RetryAt time.Time
	// InFlightSince is when a consumer took it, or zero if none has it.
	InFlightSince time.Time
	// Suspect says that it was being handled when the process died.
	Suspect bool
	// Behind counts the messages that wait for it: those of its partition in an
	// ordered mode, and otherwise those of its key, as far as the consumers have read.
	Behind int64
}

// Holdups yields the oldest unacked message of each partition. It adds up to 20 each of the suspects, the failing
// messages, and those with the most held back behind their keys. An error is the last thing yielded.
//
// Suspects come first, and then those that have failed or are in flight. Among these, the one with the most behind it comes first.
func (t *Topic) Holdups(ctx context.Context, subscription string) iter.Seq2[Holdup, error] {
	return convertSeq(t.engine.Stats.Holdups(ctx, t.state, subscription), func(h stats.Holdup) Holdup {
		return Holdup{
			Record:        newRecord(h.Record),
			Oldest:        h.Oldest,
			Redriven:      h.Redriven,
			Attempts:      h.Attempts,
			Snoozed:       h.Snoozed,
			RetryAt:       h.RetryAt,
			InFlightSince: h.InFlightSince,
			Suspect:       h.Suspect,
			Behind:        h.Behind,
		}
	})
}
