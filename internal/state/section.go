package state

import (
	"slices"

	"github.com/brock/brock/internal/codec"
	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/record"
)

// A section is one part of a snapshot. It is coded and applied as an entry is, but its kinds have numbers of their own.
type section = Entry

var sectionKinds = kinds{}

// declareSection is declareEntry for a section.
func declareSection[T any, P entryPointer[T]](kind codec.Tag) codec.Tag {
	sectionKinds[kind.Number()] = func() section { return P(new(T)) }
	return kind
}

// An endSection closes a snapshot, so that one which is cut between two sections shows.
type endSection struct{ LastID uint64 }

var kindEndSection = declareSection[endSection](1 | codec.MustUnderstand)

func (*endSection) kind() codec.Tag { return kindEndSection }

func (sec *endSection) Fields(c *codec.Codec) { c.Uint(1, &sec.LastID) }

func (sec *endSection) apply(s *State) bool {
	s.LastID = max(s.LastID, sec.LastID)
	return true
}

// A namespaceSection holds the config of one namespace.
type namespaceSection ConfigureNamespace

var kindNamespaceSection = declareSection[namespaceSection](2 | codec.MustUnderstand)

func (*namespaceSection) kind() codec.Tag { return kindNamespaceSection }

func (sec *namespaceSection) Fields(c *codec.Codec) { (*ConfigureNamespace)(sec).Fields(c) }

func (sec *namespaceSection) apply(s *State) bool { return (*ConfigureNamespace)(sec).apply(s) }

// A defaultSection holds the default config, unless that is zero.
type defaultSection ConfigureDefault

var kindDefaultSection = declareSection[defaultSection](6 | codec.MustUnderstand)

func (*defaultSection) kind() codec.Tag { return kindDefaultSection }

func (sec *defaultSection) Fields(c *codec.Codec) { (*ConfigureDefault)(sec).Fields(c) }

func (sec *defaultSection) apply(s *State) bool { return (*ConfigureDefault)(sec).apply(s) }

// A topicSection holds a topic and its partitions. Its subscriptions follow it.
type topicSection Topic

var kindTopicSection = declareSection[topicSection](3 | codec.MustUnderstand)

func (*topicSection) kind() codec.Tag { return kindTopicSection }

func (sec *topicSection) Fields(c *codec.Codec) {
	t := (*Topic)(sec)
	schemas := t.Schemas()
	c.Uint(1, &t.ID)
	c.Text(2, &t.Name)
	c.Struct(3, t.Own.fields)
	c.Bool(4, &t.HasOwn)
	c.Bool(5, &t.HoldsDeadLetters)
	c.Struct(6, t.Trimmed.Fields)
	c.Time(7, &t.CompactedAt)
	codec.Strings(c, 8, &schemas)
	codec.List(c, 9, &t.Partitions, func(l **Ledger, c *codec.Codec) { allocated(l).fields(c) })
	codec.Strings(c, 10, &t.ForeignSchemas)
	if c.Reading() {
		t.setSchemas(schemas)
	}
}

func (sec *topicSection) apply(s *State) bool { return s.restoreTopic((*Topic)(sec)) }

// restoreTopic adds a topic from a snapshot, unless it is impossible.
func (s *State) restoreTopic(t *Topic) bool {
	if !s.canCreate(t.Name, len(t.Partitions)) {
		return false
	}
	for _, l := range t.Partitions {
		if !l.isPossible() {
			return false
		}
	}
	s.addTopic(t)
	return true
}

func (l *Ledger) isPossible() bool {
	return max(l.Floor, l.Survivors.Horizon) <= l.Head && l.Head <= record.MaxSeq
}

func (l *Ledger) fields(c *codec.Codec) {
	c.Uint(1, &l.ID)
	c.Uint(2, &l.Head)
	c.Uint(3, &l.Floor)
	codec.Int(c, 4, &l.Bytes)
	codec.Int(c, 5, &l.FloorBytes)
	codec.Int(c, 6, &l.LastTime)
	codec.Int(c, 7, &l.OldestTime)
	c.Struct(8, l.Survivors.fields)
	codec.Map(c, 9, &l.Letters, func(origin *Origin, listed **cursor.Ranges, c *codec.Codec) {
		c.Struct(1, origin.fields)
		c.Struct(2, allocated(listed).Fields)
	})
	l.clockFields(c, 10|codec.MustUnderstand)
	c.Uint(11, &l.Epoch)
}

// A timetableSection holds a topic's timetable.
type timetableSection struct {
	Topic     uint64
	Timetable *Timetable
}

var kindTimetableSection = declareSection[timetableSection](7 | codec.MustUnderstand)

func (*timetableSection) kind() codec.Tag { return kindTimetableSection }

func (sec *timetableSection) Fields(c *codec.Codec) {
	tt := allocated(&sec.Timetable)
	c.Uint(1, &sec.Topic)
	c.Struct(2, tt.Inbox.fields)
	codec.List(c, 3, &tt.Runs, func(l **Ledger, c *codec.Codec) { allocated(l).fields(c) })
	c.Struct(4, tt.Ended.Fields)
}

func (sec *timetableSection) apply(s *State) bool {
	t, tt := s.topics[sec.Topic], sec.Timetable
	isImpossible := func(l *Ledger) bool { return !l.isPossible() || l.Survivors != Survivors{} }
	if t == nil || t.Timetable != nil || tt.Ended.Last() > tt.Inbox.Head || slices.ContainsFunc(tt.ledgers(), isImpossible) {
		return false
	}
	s.addTimetable(t, tt)
	return true
}

// A subscriptionSection holds a durable subscription.
type subscriptionSection struct {
	Topic uint64
	Sub   *Subscription
}

var kindSubscriptionSection = declareSection[subscriptionSection](4 | codec.MustUnderstand)

func (*subscriptionSection) kind() codec.Tag { return kindSubscriptionSection }

func (sec *subscriptionSection) Fields(c *codec.Codec) {
	sub := allocated(&sec.Sub)
	c.Uint(1, &sec.Topic)
	c.Uint(2, &sub.ID)
	c.Text(3, &sub.Name)
	c.Struct(4, sub.Config.Fields)
	codec.List(c, 5, &sub.Lanes, (*Lane).fields)
	c.Struct(6, sub.Redriven.fields)
	sub.Attempts.Field(c, 7)
	codec.Int(c, 8, &sub.DeadLettered)
	codec.Int(c, 9, &sub.Gap)
	codec.Int(c, 10, &sub.UnreportedGap)
	codec.Int(c, 11, &sub.Idle)
	c.Bool(12|codec.MustUnderstand, &sub.Paused)
	c.Struct(13, sub.LastFailure.fields)
}

func (sec *subscriptionSection) apply(s *State) bool {
	t := s.topics[sec.Topic]
	return t != nil && s.restoreSubscription(t, sec.Sub)
}

// restoreSubscription adds a subscription from a snapshot, unless it is impossible.
func (s *State) restoreSubscription(t *Topic, sub *Subscription) bool {
	taken := s.ledgers[sub.ID] != nil || t.Subscriptions[sub.Name] != nil
	if taken || len(sub.Lanes) != len(t.Partitions)+1 || !sub.Redriven.isPossible() {
		return false
	}
	sub.Topic = t
	for i := range sub.Lanes {
		if sub.Lanes[i].Acked.Last() > sub.Ledger(i).Head {
			return false
		}
	}
	for pos := range sub.Attempts.All() {
		if !sub.hasLane(pos.Lane) {
			return false
		}
	}
	s.addSubscription(t, sub)
	return true
}

func (lane *Lane) fields(c *codec.Codec) {
	c.Struct(1, lane.Acked.Fields)
	c.Uint(2, &lane.Skipped)
	c.Uint(3, &lane.HidesThrough)
}

// allocated returns *p, after making it point to a zero value if it is nil, as it is when it is about to be read.
func allocated[T any](p **T) *T {
	if *p == nil {
		*p = new(T)
	}
	return *p
}
