// Package stats describes a store, its topics and its subscriptions. It writes nothing.
// The root package documents the fields of its types.
package stats

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/brock/brock/internal/engine/blame"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/dispatch"
	"github.com/brock/brock/internal/engine/ingest"
	"github.com/brock/brock/internal/engine/keys"
	"github.com/brock/brock/internal/engine/letters"
	"github.com/brock/brock/internal/engine/proxy"
	"github.com/brock/brock/internal/engine/reader"
	"github.com/brock/brock/internal/engine/schedule"
	"github.com/brock/brock/internal/engine/session"
	"github.com/brock/brock/internal/engine/upkeep"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/retain"
	"github.com/brock/brock/internal/state"
	"github.com/brock/brock/internal/timing"
)

// Store describes a whole store.
type Store struct {
	commit.Space
	Refusals        []ingest.Refusal
	UpkeepRest      time.Duration
	Replica         *commit.ReplicaStatus
	UpkeepPostponed error

	Topics   []Topic
	Err      error
	LastReap time.Time
	Commits  timing.Histogram
	Waits    commit.Waits
}

// Topic describes one topic.
type Topic struct {
	Name             string
	Heads            []uint64
	Retained         int64
	RetainedBytes    int64
	Trimmed          retain.Counts
	Horizons         []uint64
	UncompactedBytes int64
	LastCompaction   time.Time
	Room             int64
	Scheduled        int64
	SchedulesWaiting string
	SchemaVersions   int
	HoldsDeadLetters bool
	Subscriptions    []Subscription
}

// Subscription describes one subscription.
type Subscription struct {
	dispatch.Load
	session.Counters
	Topic, Name                string
	Config                     state.SubscriptionConfig
	Backlog                    int64
	OldestUnacked              time.Time
	Failing                    int64
	Suspects                   int64
	Stalled, Paused, Throttled bool
	Snoozed                    int64
	Gap                        int64
	DeadLettered               int64
	DeadLetters                int64
	LastFailure                state.Failure
}

// A Collector gathers the figures from the packages that own them.
type Collector struct {
	db         *commit.DB
	reader     *reader.Reader
	keeper     *keys.Keeper
	inquiry    *blame.Inquiry
	intake     *ingest.Intake
	scheduler  *schedule.Scheduler
	dispatcher *dispatch.Dispatcher
	proxies    *proxy.Registry
	reaper     *upkeep.Reaper
}

// New returns a Collector.
func New(db *commit.DB, r *reader.Reader, keeper *keys.Keeper, inquiry *blame.Inquiry, intake *ingest.Intake,
	scheduler *schedule.Scheduler, dispatcher *dispatch.Dispatcher, proxies *proxy.Registry, reaper *upkeep.Reaper,
) *Collector {
	return &Collector{db, r, keeper, inquiry, intake, scheduler, dispatcher, proxies, reaper}
}

// Err returns why the store takes no writes, or nil.
func (c *Collector) Err() error {
	tx := c.db.Lock()
	defer tx.Unlock()
	return stopCause(tx)
}

func stopCause(tx *commit.Tx) error {
	if tx.Err() == nil && tx.Closed() {
		return commit.ErrClosed
	}
	return tx.Err()
}

// Store describes the store, with its topics sorted by name.
func (c *Collector) Store() Store {
	tx := c.db.Lock()
	stats := Store{Err: stopCause(tx), LastReap: c.reaper.LastReap(tx), Commits: tx.Latency(), Waits: tx.Waits(), UpkeepRest: tx.UpkeepRest()}
	topics := slices.Collect(tx.Topics())
	stats.UpkeepPostponed = errors.Join(tx.PostponedUpkeep(), c.keeper.Postponed(tx), c.scheduler.Postponed(tx))
	stats.Space = tx.Space()
	follower := tx.Follower()
	tx.Unlock()
	if follower != nil {
		stats.Replica = new(follower.Status())
	}
	stats.Refusals = c.intake.Refusals()
	stats.Topics = slices.Grow(stats.Topics, len(topics))

	// The lock is taken for one topic at a time, so that a store with thousands does not hold up its publishers.
	slices.SortFunc(topics, func(a, b *state.Topic) int { return cmp.Compare(a.Name, b.Name) })
	for _, t := range topics {
		if topic, exists := c.Topic(t); exists {
			stats.Topics = append(stats.Topics, topic)
		}
	}
	return stats
}

// Topic describes a topic. Of one that has been deleted it gives only the name.
func (c *Collector) Topic(t *state.Topic) (stats Topic, exists bool) {
	tx := c.db.Lock()
	defer tx.Unlock()
	if t.Deleted {
		return Topic{Name: t.Name}, false
	}
	c.dispatcher.CatchUp(tx, t)
	stats = Topic{
		Name:             t.Name,
		Heads:            tx.VisibleHeads(t),
		Trimmed:          t.Trimmed,
		LastCompaction:   t.CompactedAt,
		Room:             fault.Unlimited,
		SchemaVersions:   len(t.Schemas()),
		HoldsDeadLetters: t.HoldsDeadLetters,
		Scheduled:        t.Timetable.Pending(),
	}
	if err := c.scheduler.Waiting(tx, t); err != nil {
		stats.SchedulesWaiting = err.Error()
	}
	if limit := tx.State().Rules(t).Cap; limit > 0 {
		stats.Room = max(limit-t.Backlog(), 0)
	}
	if tx.State().Config(t).Compaction.Enabled {
		stats.UncompactedBytes = t.Uncompacted()
	}
	for _, l := range t.Partitions {
		stats.Horizons = append(stats.Horizons, l.Survivors.Horizon)
		stats.RetainedBytes += l.Bytes - l.FloorBytes + l.Survivors.Bytes
		stats.Retained += retained(tx, c.reader, l)
	}
	byName := func(a, b *state.Subscription) int { return cmp.Compare(a.Name, b.Name) }
	for _, sub := range slices.SortedFunc(maps.Values(t.Subscriptions), byName) {
		stats.Subscriptions = append(stats.Subscriptions, c.subscription(tx, c.dispatcher.Session(tx, sub)))
	}
	return stats, true
}

// Subscription describes a consumer's subscription.
func (c *Collector) Subscription(consumer *dispatch.Consumer) Subscription {
	tx := c.db.Lock()
	defer tx.Unlock()
	return c.subscription(tx, consumer.Session())
}

// subscription may let go of the lock.
func (c *Collector) subscription(tx *commit.Tx, s *session.Session) Subscription {
	sub := s.Subscription()
	snoozed, _ := s.Snoozes(tx, time.Now())
	stats := Subscription{
		Load:         c.dispatcher.Load(tx, sub),
		Counters:     s.Counters(tx),
		Topic:        sub.Topic.Name,
		Name:         sub.Name,
		Config:       sub.Config.On(sub.Topic),
		Failing:      int64(sub.Attempts.Len() - snoozed),
		Snoozed:      int64(snoozed),
		Paused:       sub.Paused,
		Throttled:    s.Throttled(tx, time.Now()),
		Suspects:     c.inquiry.Count(tx, sub),
		Gap:          sub.Gap,
		DeadLettered: sub.DeadLettered,
		LastFailure:  s.LastFailure(tx),
		DeadLetters:  letters.Count(tx, sub),
	}
	stats.Suspects += c.proxies.Suspects(tx, sub)
	for lane := range sub.Lanes {
		unacked := backlog(tx, c.reader, sub, lane)
		if unacked > 0 {
			stats.Backlog += unacked
			stats.OldestUnacked = earlier(stats.OldestUnacked, s.OldestUnacked(tx, c.reader, lane))
		}
	}
	if stats.Backlog > 0 && !sub.Config.NonDurable {
		now := time.Now()
		stats.Stalled = tx.State().Rules(sub.Topic).Stalled(c.dispatcher.WaitingSince(tx, sub, now), now)
	}
	return stats
}

// earlier returns the earlier of two times, where the zero time stands for none.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
