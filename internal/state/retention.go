package state

import (
	"time"

	"github.com/brock/brock/internal/codec"
	"github.com/brock/brock/internal/retain"
)

// Rules returns the retention rules in force for a topic.
func (s *State) Rules(t *Topic) retain.Rules {
	cfg := s.Config(t)
	kind := retain.Plain
	if t.HoldsDeadLetters {
		kind = retain.DeadLetters
	} else if cfg.Compaction.Enabled {
		kind = retain.Compacted
	}
	return cfg.Retention.For(kind, t.Durable > 0)
}

// Backlog returns what counts against a topic's cap: the most that any durable
// subscription has yet to ack, or with none, all that the topic holds.
func (t *Topic) Backlog() (most int64) {
	if t.Durable == 0 {
		for _, l := range t.Partitions {
			most += int64(l.Head - l.Floor)
		}
		return most
	}
	for _, sub := range t.Subscriptions {
		if !sub.Config.NonDurable {
			most = max(most, sub.Backlog())
		}
	}
	return most
}

// Backlog returns how many of the topic's messages the subscription has yet to ack, at most.
func (sub *Subscription) Backlog() (unacked int64) {
	for i := range sub.Topic.Partitions {
		unacked += sub.BacklogIn(i)
	}
	return unacked
}

// BacklogIn is Backlog for one partition.
func (sub *Subscription) BacklogIn(partition int) int64 {
	l, acked := sub.Topic.Partitions[partition], &sub.Lanes[partition].Acked
	unacked := int64(l.Head - acked.Len())
	// Up to the boundary it reads only survivors, so no more than all of those can be left there.
	if boundary := l.Boundary(sub.Config.ReadCompacted); acked.Last() < boundary {
		unacked -= max(int64(boundary-acked.Last())-l.Survivors.Records, 0)
	}
	return unacked
}

// Trim moves a ledger's floor. Unless survivors stand in for the messages, each
// subscription that had not acked them counts them in its gap.
type Trim struct {
	Ledger  uint64
	Floor   uint64
	Bytes   int64 // of all bodies up to Floor
	Oldest  int64 // the publish time of the message after Floor, if there is one
	Reasons retain.Counts
}

var kindTrim = declareEntry[Trim](16 | codec.MustUnderstand)

func (*Trim) kind() codec.Tag { return kindTrim }

// Fields codes e.
func (e *Trim) Fields(c *codec.Codec) {
	c.Uint(1, &e.Ledger)
	c.Uint(2, &e.Floor)
	codec.Int(c, 3, &e.Bytes)
	codec.Int(c, 4, &e.Oldest)
	c.Struct(5, e.Reasons.Fields)
}

func (e *Trim) apply(s *State) bool {
	l := s.ledgers[e.Ledger]
	if l == nil || e.Floor <= l.Floor || e.Floor > l.Head {
		return false
	}
	first := l.Floor + 1
	s.free(l.ID, first, e.Floor)
	l.Floor, l.FloorBytes, l.OldestTime = e.Floor, e.Bytes, e.Oldest
	for reason, n := range e.Reasons {
		l.Topic.Trimmed[reason] += n
	}
	for origin := range l.Letters {
		l.unlist(origin, 1, l.Floor)
	}
	if l.Scheduled {
		s.dropSpentRun(l)
	}
	if !l.IsPartition() || l.Compacted() {
		return true
	}
	for _, sub := range l.Topic.Subscriptions {
		lost := int64(sub.ack(l.Lane, first, l.Floor))
		sub.ack(l.Lane, 1, l.Floor) // holes below the old floor remain from a time when the topic was compacted
		sub.Gap += lost
		sub.UnreportedGap += lost
	}
	return true
}

// Idle records how long a subscription has had no consumer, not counting the time that the store was closed.
type Idle struct {
	Sub uint64
	For time.Duration
}

var kindIdle = declareEntry[Idle](17 | codec.MustUnderstand)

func (*Idle) kind() codec.Tag { return kindIdle }

// Fields codes e.
func (e *Idle) Fields(c *codec.Codec) {
	c.Uint(1, &e.Sub)
	codec.Int(c, 2, &e.For)
}

func (e *Idle) apply(s *State) bool {
	sub := s.subs[e.Sub]
	if sub == nil {
		return false
	}
	sub.Idle = e.For
	return true
}
