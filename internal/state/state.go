// Package state is everything that a store knows apart from its messages:
// topics, configs and cursors. It is pure.
//
// A State changes only by applying an Entry, and an Entry records an outcome:
// it consults no clock and no option. So replaying the journal repeats exactly
// what happened the first time.
package state

import (
	"iter"
	"maps"
	"sync/atomic"
	"time"

	"github.com/brock/brock/internal/access"
	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/keyset"
	"github.com/brock/brock/internal/name"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/retain"
)

// State is the store after some entry. Callers read its fields, and change them only through Apply.
type State struct {
	// LastID is the highest number given to a topic, subscription or stream. None is reused.
	LastID     uint64
	Topics     map[string]*Topic // by full name
	Namespaces map[string]TopicConfig
	Default    TopicConfig              // for the namespaces that have none
	Tokens     map[string]*access.Token // by name
	Tenants    map[string]bool          // those that have been declared, which none needs to be

	// The same by ID, which is how entries name them.
	topics  map[uint64]*Topic
	subs    map[uint64]*Subscription
	ledgers map[uint64]*Ledger
	// inNamespace has the topics of each namespace that has any, by their IDs.
	inNamespace map[string]map[uint64]*Topic
	// compacted has the ledgers that have survivors, by the stream of those.
	compacted map[uint64]*Ledger

	keys         keySets
	tokensByHash map[access.Hash]*access.Token

	garbage []record.Extent // what entries have freed, and the store has yet to delete
	resized Resize
}

// New returns the state of an empty store.
func New() *State {
	return &State{
		Topics:       map[string]*Topic{},
		Namespaces:   map[string]TopicConfig{},
		Tokens:       map[string]*access.Token{},
		Tenants:      map[string]bool{},
		tokensByHash: map[access.Hash]*access.Token{},
		topics:       map[uint64]*Topic{},
		subs:         map[uint64]*Subscription{},
		ledgers:      map[uint64]*Ledger{},
		inNamespace:  map[string]map[uint64]*Topic{},
		compacted:    map[uint64]*Ledger{},
		keys:         keySets{byID: map[KeySetID]*keyset.Set{}},
	}
}

// Ledger returns the ledger with that ID, or nil.
func (s *State) Ledger(id uint64) *Ledger { return s.ledgers[id] }

// Ledgers yields every ledger with its ID.
func (s *State) Ledgers() iter.Seq2[uint64, *Ledger] { return maps.All(s.ledgers) }

// Topic returns the topic with that ID, or nil.
func (s *State) Topic(id uint64) *Topic { return s.topics[id] }

// TopicsIn yields the topics of a namespace with their IDs.
func (s *State) TopicsIn(namespace string) iter.Seq2[uint64, *Topic] {
	return maps.All(s.inNamespace[namespace])
}

// TopicCount returns how many topics a namespace has.
func (s *State) TopicCount(namespace string) int { return len(s.inNamespace[namespace]) }

// TopicCounts yields each namespace that has topics, with their number.
func (s *State) TopicCounts() iter.Seq2[string, int] {
	return func(yield func(string, int) bool) {
		for namespace, topics := range s.inNamespace {
			if !yield(namespace, len(topics)) {
				return
			}
		}
	}
}

// HasGarbage reports whether TakeGarbage would return any.
func (s *State) HasGarbage() bool { return len(s.garbage) > 0 }

// TakeGarbage returns the extents that entries have freed since the last call.
func (s *State) TakeGarbage() []record.Extent {
	garbage := s.garbage
	s.garbage = nil
	return garbage
}

// Topic is a named set of partitions and the subscriptions on them.
type Topic struct {
	ID   uint64
	Name string
	// Own is the topic's own config, if HasOwn.
	Own    TopicConfig
	HasOwn bool
	// HoldsDeadLetters is set for good once a subscription names the topic as its target.
	HoldsDeadLetters bool
	Trimmed          retain.Counts
	CompactedAt      time.Time

	Partitions    []*Ledger
	Timetable     *Timetable // nil until a message is scheduled
	Subscriptions map[string]*Subscription
	Durable       int // how many of the Subscriptions are durable
	Senders       map[string]*Sender
	// ForeignSchemas are the versions of a schema that is not Avro, as a protocol's server has encoded them. The slice is never changed in place.
	ForeignSchemas []string
	Deleted        bool

	schemas     atomic.Pointer[[]string]
	nextKeyless int // the partition for the next message with no key; not stored
}

// Ledger is a sequence of messages: a partition, a subscription's redriven messages, or a part of a Timetable.
// Its ID is also the stream that holds its chunks.
type Ledger struct {
	ID         uint64
	Head       uint64        // the last sequence given out
	Floor      uint64        // the last sequence trimmed
	Bytes      int64         // of all bodies up to Head
	FloorBytes int64         // and of those up to Floor
	LastTime   int64         // the publish time of Head
	OldestTime int64         // no message after Floor was published before this
	Clock      *record.Clock // nil unless publish times have gone back
	Survivors  Survivors
	// Epoch counts the exclusive producers in other processes that have held the partition, so that an earlier one cannot come back.
	Epoch uint64

	// Letters lists the dead letters here that nobody has dealt with, by where they failed.
	// A dead-letter topic's other messages are listed under the zero Origin.
	Letters map[Origin]*cursor.Ranges

	Topic *Topic
	// Owner is the subscription whose redriven messages these are, or nil.
	Owner *Subscription
	// Scheduled says that it is the inbox or a run of the topic's Timetable.
	Scheduled bool
	// Lane is the partition's number. For redriven messages it is one past the last partition.
	Lane int
}

// Origin is the subscription that failed a dead letter. It goes by name, so
// that letters outlive a subscription that is deleted and made again.
type Origin struct {
	Topic        uint64
	Subscription string
}

// Subscription is a cursor's stored part.
type Subscription struct {
	ID     uint64
	Name   string
	Config SubscriptionConfig
	Paused bool

	Lanes         []Lane // one per partition, then one for Redriven
	Redriven      Ledger
	Attempts      cursor.Failures
	DeadLettered  int64
	Gap           int64         // messages that were trimmed before it had acked them
	UnreportedGap int64         // those of them that no consumer has been told of
	Idle          time.Duration // how long it had been without a consumer when that was last stored
	LastFailure   Failure

	Topic *Topic
}

// Lane is a subscription's progress through one Ledger.
type Lane struct {
	Acked cursor.Ranges
	// Skipped is how far Acked reached when the cursor was placed. It never saw those messages.
	Skipped uint64
	// HidesThrough is the last sequence whose tombstones are hidden from the subscription.
	// compact.Judge says why.
	HidesThrough uint64
}

// Ledger returns what a lane reads.
func (sub *Subscription) Ledger(lane int) *Ledger {
	if lane < len(sub.Topic.Partitions) {
		return sub.Topic.Partitions[lane]
	}
	return &sub.Redriven
}

// IsAcked reports whether the subscription is done with a message.
func (sub *Subscription) IsAcked(pos cursor.Pos) bool { return sub.Lanes[pos.Lane].Acked.Has(pos.Seq) }

// Origin returns the origin of the subscription's dead letters.
func (sub *Subscription) Origin() Origin { return Origin{sub.Topic.ID, sub.Name} }

func (s *State) addTopic(t *Topic) {
	s.Topics[t.Name] = t
	s.topics[t.ID] = t
	namespace := name.NamespaceOf(t.Name)
	if s.inNamespace[namespace] == nil {
		s.inNamespace[namespace] = map[uint64]*Topic{}
	}
	s.inNamespace[namespace][t.ID] = t
	s.LastID = max(s.LastID, t.ID)
	for i, l := range t.Partitions {
		l.Topic, l.Lane = t, i
		s.addLedger(l)
	}
}

func (s *State) addSubscription(t *Topic, sub *Subscription) {
	if t.Subscriptions == nil {
		t.Subscriptions = map[string]*Subscription{}
	}
	t.Subscriptions[sub.Name] = sub
	s.subs[sub.ID] = sub
	sub.Topic = t
	if !sub.Config.NonDurable {
		t.Durable++
	}
	redriven := &sub.Redriven
	redriven.ID = sub.ID
	redriven.Topic = t
	redriven.Owner = sub
	redriven.Lane = len(t.Partitions)
	s.addLedger(redriven)
}

func (s *State) addLedger(l *Ledger) {
	s.ledgers[l.ID] = l
	s.indexSurvivors(l)
	s.LastID = max(s.LastID, l.ID)
}

func (s *State) dropSubscription(sub *Subscription) {
	s.clearLanes(sub, Marks)
	s.clearLanes(sub, HiddenTombstones)
	s.resized.Removed += sub.storedBytes()
	delete(sub.Topic.Subscriptions, sub.Name)
	delete(s.subs, sub.ID)
	if !sub.Config.NonDurable {
		sub.Topic.Durable--
	}
	s.dropLedger(&sub.Redriven)
}

func (s *State) dropLedger(l *Ledger) {
	delete(s.ledgers, l.ID)
	s.free(l.ID, l.Floor+1, l.Head)
	s.freeSurvivors(l)
}

func (s *State) free(stream, from, to uint64) {
	if from <= to {
		s.garbage = append(s.garbage, record.Extent{Stream: stream, From: from, To: to})
	}
}

func (s *State) unlistTopic(t *Topic) {
	delete(s.Topics, t.Name)
	delete(s.topics, t.ID)
	namespace := name.NamespaceOf(t.Name)
	delete(s.inNamespace[namespace], t.ID)
	if len(s.inNamespace[namespace]) == 0 {
		delete(s.inNamespace, namespace)
	}
}
