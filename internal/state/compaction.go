package state

import (
	"time"

	"github.com/brock/brock/internal/codec"
	"github.com/brock/brock/internal/record"
)

// Survivors is the result of a partition's last compaction. Its chunks cover 1
// to Horizon in a stream of their own, and include the winning tombstones.
type Survivors struct {
	Stream uint64 // 0 if nothing survived
	record.Totals
	Horizon      uint64
	HorizonBytes int64  // of the ledger's own bodies up to Horizon
	Forgotten    uint64 // no tombstone up to here is remembered
}

func (v *Survivors) fields(c *codec.Codec) {
	c.Uint(1, &v.Stream)
	c.Struct(2, v.Fields) // of the Totals
	c.Uint(3, &v.Horizon)
	codec.Int(c, 4, &v.HorizonBytes)
	c.Uint(5, &v.Forgotten)
}

// Compacted reports whether survivors stand in for all that has been trimmed.
func (l *Ledger) Compacted() bool { return l.Survivors.Horizon >= max(l.Floor, 1) }

// Boundary returns the last sequence for which a reader gets survivors, and not the ledger's own messages.
func (l *Ledger) Boundary(compactedReader bool) uint64 {
	switch {
	case !l.Compacted():
		return 0
	case compactedReader:
		return l.Survivors.Horizon
	}
	return l.Floor
}

// Uncompacted returns the bytes that no compaction has covered.
func (t *Topic) Uncompacted() (bytes int64) {
	for _, l := range t.Partitions {
		bytes += l.Bytes - max(l.Survivors.HorizonBytes, l.FloorBytes)
	}
	return bytes
}

// HoldsMessages reports whether the topic has any, a remembered tombstone included.
func (t *Topic) HoldsMessages() bool {
	for _, l := range t.Partitions {
		if l.Head > l.Floor || l.Survivors.Records > 0 {
			return true
		}
	}
	return false
}

// ReserveStream takes an ID for the survivors of a compaction, or for a layer. Their chunks are stored
// before the entry that names them, so the ID must never be given out again, even if no such entry follows.
type ReserveStream struct{ ID uint64 }

var kindReserveStream = declareEntry[ReserveStream](25 | codec.MustUnderstand)

func (*ReserveStream) kind() codec.Tag { return kindReserveStream }

// Fields codes e.
func (e *ReserveStream) Fields(c *codec.Codec) { c.Uint(1, &e.ID) }

func (e *ReserveStream) apply(s *State) bool {
	if !s.isUnused(e.ID) {
		return false
	}
	s.LastID = e.ID
	return true
}

// Abandon frees a reserved stream that will not be committed.
func (s *State) Abandon(stream uint64) { s.free(stream, 1, record.MaxSeq) }

// Compact replaces a partition's survivors.
type Compact struct {
	Ledger    uint64
	Survivors Survivors
	At        time.Time
}

var kindCompact = declareEntry[Compact](18 | codec.MustUnderstand)

func (*Compact) kind() codec.Tag { return kindCompact }

// Fields codes e.
func (e *Compact) Fields(c *codec.Codec) {
	c.Uint(1, &e.Ledger)
	c.Struct(2, e.Survivors.fields)
	c.Time(3, &e.At)
}

func (e *Compact) apply(s *State) bool {
	l, next := s.ledgers[e.Ledger], e.Survivors
	if l == nil || !l.IsPartition() || next.Horizon < l.Survivors.Horizon || next.Horizon > l.Head {
		return false
	}
	if l.Survivors.Stream != next.Stream {
		if next.Stream != 0 && s.inUse(next.Stream) {
			return false
		}
		s.freeSurvivors(l)
	}
	l.Survivors = next
	s.indexSurvivors(l)
	l.Topic.CompactedAt = e.At.UTC() // a stored time reads as UTC, so a reopen changes nothing
	s.LastID = max(s.LastID, next.Stream)
	return true
}

// inUse reports whether a topic, a ledger, a layer or a stream of survivors has that ID now.
func (s *State) inUse(id uint64) bool {
	if s.topics[id] != nil || s.ledgers[id] != nil {
		return true
	}
	// UndoCompaction drops survivors and leaves the index as it is.
	if l := s.compacted[id]; l != nil && l.Survivors.Stream == id {
		return true
	}
	for _, set := range s.keys.byID {
		if indexOfLayer(set.Layers, id) >= 0 {
			return true
		}
	}
	return false
}

func (s *State) indexSurvivors(l *Ledger) {
	if l.Survivors.Stream != 0 {
		s.compacted[l.Survivors.Stream] = l
	}
}

func (s *State) freeSurvivors(l *Ledger) {
	if l.Survivors.Stream != 0 {
		delete(s.compacted, l.Survivors.Stream)
		s.free(l.Survivors.Stream, 1, l.Survivors.Horizon)
	}
}
