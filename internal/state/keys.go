package state

// These entries add keys to a key set, and let them expire.

import (
	"cmp"
	"math"
	"time"

	"github.com/brock/brock/internal/codec"
	"github.com/brock/brock/internal/compact"
	"github.com/brock/brock/internal/keyset"
	"github.com/brock/brock/internal/limit"
)

// DedupCutoff returns the time up to which a topic's dedup keys have expired.
func (s *State) DedupCutoff(t *Topic, now time.Time) int64 {
	window := cmp.Or(s.Config(t).DedupWindow, limit.DefaultDedupWindow)
	if window < 0 { // unlimited
		return math.MinInt64
	}
	cutoff := now.UnixNano() - int64(window)
	if set := s.KeySet(t.DedupKeys()); set != nil {
		return set.SafeCutoff(cutoff, now.UnixNano())
	}
	return cutoff
}

// UseKey records a dedup key, and the first message that had it.
type UseKey struct {
	Topic     uint64
	Key       keyset.Key
	Time      int64 // in nanoseconds since 1970
	Seq       uint64
	Partition int
}

var kindUseKey = declareEntry[UseKey](21 | codec.MustUnderstand)

func (*UseKey) kind() codec.Tag { return kindUseKey }

// Fields codes e.
func (e *UseKey) Fields(c *codec.Codec) {
	c.Uint(1, &e.Topic)
	c.Fixed(2, e.Key[:])
	codec.Int(c, 3, &e.Time)
	c.Uint(4, &e.Seq)
	codec.Int(c, 5, &e.Partition)
}

func (e *UseKey) apply(s *State) bool {
	t := s.topics[e.Topic]
	if t == nil || e.Partition < 0 || e.Partition > math.MaxUint16 {
		return false
	}
	memo := keyset.Memo{Recorded: e.Time, Version: compact.Version{Seq: e.Seq}, Partition: e.Partition}
	s.changeKeys(t.DedupKeys(), func(set *keyset.Set) { set.Put(e.Key, memo) })
	return true
}

// Mark records the version of a key that a subscription acked or failed under SkipOutdated.
// It must not be lower than the key's mark, because it takes the place of one that is in a layer.
type Mark struct {
	Sub     uint64
	Key     string
	Version compact.Version
	// Partition counts from 1. If it is 0, the message lay where its key leads.
	Partition int
}

var kindMark = declareEntry[Mark](20 | codec.MustUnderstand)

func (*Mark) kind() codec.Tag { return kindMark }

// Fields codes e.
func (e *Mark) Fields(c *codec.Codec) {
	c.Uint(1, &e.Sub)
	c.Text(2, &e.Key)
	c.Struct(3, e.Version.Fields)
	codec.Int(c, 4, &e.Partition)
}

func (e *Mark) apply(s *State) bool { return s.raise(Marks, e) }

// Hide records a tombstone that a subscription passed over without delivering it.
type Hide Mark

var kindHide = declareEntry[Hide](19 | codec.MustUnderstand)

func (*Hide) kind() codec.Tag { return kindHide }

// Fields codes e.
func (e *Hide) Fields(c *codec.Codec) { (*Mark)(e).Fields(c) }

func (e *Hide) apply(s *State) bool { return s.raise(HiddenTombstones, (*Mark)(e)) }

func (s *State) raise(kind KeyKind, mark *Mark) bool {
	sub := s.subs[mark.Sub]
	if sub == nil || mark.Key == "" || mark.Partition < 0 || mark.Partition > len(sub.Topic.Partitions) {
		return false
	}
	text := []byte(mark.Key)
	key := keyset.KeyOf(text)
	var partition *Ledger
	if mark.Partition > 0 {
		partition = sub.Topic.Partitions[mark.Partition-1]
	} else {
		partition = sub.Topic.Route(text)
	}
	s.changeKeys(sub.Keys(kind, partition.Lane), func(set *keyset.Set) {
		// A journal of format 1 can have a lower version after a higher one.
		if known, found := set.FindResident(key); found && known.Recorded > set.Expired && known.Version.Beats(mark.Version) {
			return
		}
		// It ages from the partition's newest message, so it outlasts every message that it could outdate now.
		set.Put(key, keyset.Memo{Recorded: partition.LastTime, Version: mark.Version})
	})
	return true
}

// ExpireKeys forgets the keys of a set that were recorded up to a time.
type ExpireKeys struct {
	Set    KeySetID
	Cutoff int64
}

var kindExpireKeys = declareEntry[ExpireKeys](22 | codec.MustUnderstand)

func (*ExpireKeys) kind() codec.Tag { return kindExpireKeys }

// Fields codes e.
func (e *ExpireKeys) Fields(c *codec.Codec) {
	c.Struct(1, e.Set.fields)
	codec.Int(c, 2, &e.Cutoff)
}

func (e *ExpireKeys) apply(s *State) bool {
	if !s.canHave(e.Set) {
		return false
	}
	s.changeKeys(e.Set, func(set *keyset.Set) { set.Expire(e.Cutoff) })
	return true
}

// ClampKeys makes the keys of a set that were recorded after a time count as recorded then.
type ClampKeys struct {
	Set KeySetID
	Now int64
}

var kindClampKeys = declareEntry[ClampKeys](43 | codec.MustUnderstand)

func (*ClampKeys) kind() codec.Tag { return kindClampKeys }

// Fields codes e.
func (e *ClampKeys) Fields(c *codec.Codec) {
	c.Struct(1, e.Set.fields)
	codec.Int(c, 2, &e.Now)
}

func (e *ClampKeys) apply(s *State) bool {
	if !s.canHave(e.Set) {
		return false
	}
	s.changeKeys(e.Set, func(set *keyset.Set) { set.Clamp(e.Now) })
	return true
}
