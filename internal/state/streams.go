package state

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/keyset"
	"github.com/brock/brock/internal/record"
)

// A Stream is a run of chunks that the state refers to: a ledger's own, its survivors, or a layer of a key set.
type Stream struct {
	ID, From, To uint64
	Ledger       *Ledger  // nil for a layer
	KeySet       KeySetID // of a layer
}

// Streams returns the streams that hold anything, in order of ID.
func (s *State) Streams() (streams []Stream) {
	for id, l := range s.ledgers {
		if l.Head > l.Floor {
			streams = append(streams, Stream{ID: id, From: l.Floor + 1, To: l.Head, Ledger: l})
		}
		if l.Survivors.Stream != 0 {
			streams = append(streams, Stream{ID: l.Survivors.Stream, From: 1, To: l.Survivors.Horizon, Ledger: l})
		}
	}
	for id, set := range s.keys.byID {
		for _, layer := range set.Layers {
			streams = append(streams, Stream{ID: layer.Stream, From: 1, To: layer.Buckets, KeySet: id})
		}
	}
	slices.SortFunc(streams, func(a, b Stream) int { return cmp.Compare(a.ID, b.ID) })
	return streams
}

// Live returns the extent that each stream still needs.
func (s *State) Live() map[uint64]record.Extent {
	live := map[uint64]record.Extent{}
	for _, stream := range s.Streams() {
		live[stream.ID] = record.Extent{Stream: stream.ID, From: stream.From, To: stream.To}
	}
	return live
}

// Size returns about how many bytes all the streams take.
func (s *State) Size() (bytes int64) {
	for _, l := range s.ledgers {
		bytes += l.Size()
	}
	for _, set := range s.keys.byID {
		for _, layer := range set.Layers {
			bytes += layer.Keys * keyset.RowBytes
		}
	}
	return bytes
}

// Size returns about how many bytes the ledger's messages and survivors take.
func (l *Ledger) Size() int64 {
	bodies := l.Bytes - l.FloorBytes + l.Survivors.Bytes
	records := int64(l.Head-l.Floor) + l.Survivors.Records
	return bodies + record.Overhead*records
}

// StreamAddedBy returns the stream that an entry is about to add, if its chunks were stored apart from any frame.
func (s *State) StreamAddedBy(entry Entry) (added record.Extent, isAdded bool) {
	added.From = 1
	switch e := entry.(type) {
	case *Compact:
		if s.compacted[e.Survivors.Stream] == nil {
			added.Stream, added.To = e.Survivors.Stream, e.Survivors.Horizon
		}
	case *SpillKeys:
		added.Stream, added.To = e.Layer.Stream, e.Layer.Buckets
	case *MergeLayers:
		added.Stream, added.To = e.Layer.Stream, e.Layer.Buckets
	case *AddRun:
		added.Stream, added.To = e.Stream, e.Count
	}
	return added, added.Stream != 0 && added.To > 0
}

// Adopt gives a new topic to a stream whose own topic is lost, and reports whether it could.
// The topic keeps every message.
func (s *State) Adopt(topic string, x record.Extent) bool {
	if !s.canCreate(topic, 1) || x.Stream == 0 || s.inUse(x.Stream) {
		return false
	}
	partition := &Ledger{ID: x.Stream, Floor: x.From - 1, Head: x.To}
	t := &Topic{ID: max(s.LastID, x.Stream) + 1, Name: topic, HasOwn: true, Partitions: []*Ledger{partition}}
	t.Own.Retention.KeepAckedFor = fault.Unlimited
	s.addTopic(t)
	return true
}

// UndoCompaction drops the survivors of a partition from which nothing has been trimmed.
func (l *Ledger) UndoCompaction() {
	l.Survivors = Survivors{}
	for _, sub := range l.Topic.Subscriptions {
		sub.Lanes[l.Lane].HidesThrough = 0 // it may now see values whose tombstones were to be hidden
	}
}

// Describe names a stream for an error.
func (s *State) Describe(stream Stream) string {
	if stream.Ledger == nil {
		return s.DescribeKeySet(stream.KeySet)
	}
	return stream.Ledger.String()
}

// String names the ledger for an error. It reads only what never changes.
func (l *Ledger) String() string {
	if l.Scheduled {
		return fmt.Sprintf("topic %s, the scheduled messages", l.Topic.Name)
	}
	if l.Owner != nil {
		return fmt.Sprintf("topic %s, the redrives of subscription %s", l.Topic.Name, l.Owner.Name)
	}
	return fmt.Sprintf("topic %s, partition %d", l.Topic.Name, l.Lane)
}
