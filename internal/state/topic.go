package state

import (
	"slices"
	"strings"

	"github.com/brock/brock/internal/codec"
	"github.com/brock/brock/internal/limit"
	"github.com/brock/brock/internal/record"
)

// CreateTopic makes a topic. Its partitions take the IDs that follow its own.
type CreateTopic struct {
	ID         uint64
	Name       string
	Partitions int
}

var kindCreateTopic = declareEntry[CreateTopic](1 | codec.MustUnderstand)

func (*CreateTopic) kind() codec.Tag { return kindCreateTopic }

// Fields codes e.
func (e *CreateTopic) Fields(c *codec.Codec) {
	c.Uint(1, &e.ID)
	c.Text(2, &e.Name)
	codec.Int(c, 3, &e.Partitions)
}

func (e *CreateTopic) apply(s *State) bool {
	if !s.isUnused(e.ID) || !s.canCreate(e.Name, e.Partitions) {
		return false
	}
	t := &Topic{ID: e.ID, Name: e.Name}
	for i := range uint64(e.Partitions) {
		t.Partitions = append(t.Partitions, &Ledger{ID: e.ID + 1 + i})
	}
	s.addTopic(t)
	s.resized.Added += t.storedBytes()
	return true
}

// isUnused reports whether an ID has never been given out.
func (s *State) isUnused(id uint64) bool { return s.LastID < id && id < record.MaxSeq }

// maxStoredPartitions keeps a damaged entry from taking all memory. It belongs to the
// format and not to limit.Partitions, so that a lower limit would refuse no old store.
const maxStoredPartitions = 4096

// This stops compiling if users may ask for more partitions than the format takes.
const _ = uint(maxStoredPartitions - limit.Partitions)

// canCreate reports whether a topic has a full name that is free, and a possible number of partitions.
func (s *State) canCreate(topic string, partitions int) bool {
	isFullName := strings.Count(topic, "/") == 2
	return isFullName && s.Topics[topic] == nil && 0 < partitions && partitions <= maxStoredPartitions
}

// ConfigureTopic gives a topic a config of its own.
type ConfigureTopic struct {
	Topic  uint64
	Config TopicConfig
}

var kindConfigureTopic = declareEntry[ConfigureTopic](2 | codec.MustUnderstand)

func (*ConfigureTopic) kind() codec.Tag { return kindConfigureTopic }

// Fields codes e.
func (e *ConfigureTopic) Fields(c *codec.Codec) {
	c.Uint(1, &e.Topic)
	c.Struct(2, e.Config.fields)
}

func (e *ConfigureTopic) apply(s *State) bool {
	t := s.topics[e.Topic]
	if t == nil {
		return false
	}
	t.Own, t.HasOwn = e.Config, true
	return true
}

// ConfigureNamespace sets the config that a namespace's topics inherit.
type ConfigureNamespace struct {
	Name   string
	Config TopicConfig
}

var kindConfigureNamespace = declareEntry[ConfigureNamespace](15 | codec.MustUnderstand)

func (*ConfigureNamespace) kind() codec.Tag { return kindConfigureNamespace }

// Fields codes e.
func (e *ConfigureNamespace) Fields(c *codec.Codec) {
	c.Text(1, &e.Name)
	c.Struct(2, e.Config.fields)
}

func (e *ConfigureNamespace) apply(s *State) bool {
	s.Namespaces[e.Name] = e.Config
	return true
}

// ForgetNamespace drops a namespace's config.
type ForgetNamespace struct{ Name string }

var kindForgetNamespace = declareEntry[ForgetNamespace](87 | codec.MustUnderstand)

func (*ForgetNamespace) kind() codec.Tag { return kindForgetNamespace }

// Fields codes e.
func (e *ForgetNamespace) Fields(c *codec.Codec) { c.Text(1, &e.Name) }

func (e *ForgetNamespace) apply(s *State) bool {
	delete(s.Namespaces, e.Name)
	return true
}

// ConfigureDefault sets the config that topics inherit where their namespace has none.
type ConfigureDefault struct{ Config TopicConfig }

var kindConfigureDefault = declareEntry[ConfigureDefault](26 | codec.MustUnderstand)

func (*ConfigureDefault) kind() codec.Tag { return kindConfigureDefault }

// Fields codes e.
func (e *ConfigureDefault) Fields(c *codec.Codec) { c.Struct(1, e.Config.fields) }

func (e *ConfigureDefault) apply(s *State) bool {
	s.Default = e.Config
	return true
}

// DeleteTopic deletes a topic with its messages and subscriptions.
type DeleteTopic struct{ Topic uint64 }

var kindDeleteTopic = declareEntry[DeleteTopic](4 | codec.MustUnderstand)

func (*DeleteTopic) kind() codec.Tag { return kindDeleteTopic }

// Fields codes e.
func (e *DeleteTopic) Fields(c *codec.Codec) { c.Uint(1, &e.Topic) }

func (e *DeleteTopic) apply(s *State) bool {
	t := s.topics[e.Topic]
	if t == nil {
		return false
	}
	for _, sub := range t.Subscriptions {
		s.dropSubscription(sub)
	}
	for _, l := range slices.Concat(t.Partitions, t.Timetable.ledgers()) {
		s.dropLedger(l)
	}
	s.clearKeys(t.ScheduleNames())
	s.clearKeys(t.DedupKeys())
	s.resized.Removed += t.storedBytes()
	s.unlistTopic(t)
	t.Deleted = true
	return true
}

// Append adds messages to a ledger. A checkpoint keeps the entry without its
// Bodies, which are in its chunks.
type Append struct {
	Ledger uint64
	First  uint64 // the sequence of the first message
	Count  uint64
	Bytes  int64 // of all the bodies
	Time   int64 // of publishing, in nanoseconds since 1970
	Bodies [][]byte
}

var kindAppend = declareEntry[Append](5 | codec.MustUnderstand)

func (*Append) kind() codec.Tag { return kindAppend }

// Fields codes e.
func (e *Append) Fields(c *codec.Codec) {
	c.Uint(1, &e.Ledger)
	c.Uint(2, &e.First)
	c.Uint(3, &e.Count)
	codec.Int(c, 4, &e.Bytes)
	codec.Int(c, 5, &e.Time)
	codec.Strings(c, 6, &e.Bodies)
}

func (e *Append) apply(s *State) bool {
	l := s.ledgers[e.Ledger]
	if l == nil || l.isRun() || e.First != l.Head+1 || e.Count == 0 || e.Count > record.MaxSeq-l.Head {
		return false
	}
	if l.Head == l.Floor {
		l.OldestTime = e.Time
	}
	l.Head += e.Count
	l.Bytes += e.Bytes
	l.LastTime = e.Time
	if l.Topic.HoldsDeadLetters && l.IsPartition() {
		l.list(Origin{}, e.First, l.Head)
	}
	return true
}
