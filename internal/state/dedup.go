package state

import (
	"cmp"
	"math"
	"time"

	"github.com/brock/brock/internal/dedup"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/record"
)

// DedupCutoff returns the time up to which a topic's dedup keys have expired.
func (s *State) DedupCutoff(t *Topic, now time.Time) int64 {
	window := cmp.Or(s.Config(t).DedupWindow, 10*time.Minute)
	if window == fault.Unlimited {
		return math.MinInt64
	}
	return now.UnixNano() - int64(window)
}

// UseKey records a dedup key.
type UseKey struct {
	Topic uint64
	dedup.Use
}

func (*UseKey) kind() kind { return kindUseKey }

func (e *UseKey) fields(c *record.Codec) {
	c.Uint(&e.Topic)
	e.Fields(c)
}

func (e *UseKey) apply(s *State) bool {
	t := s.topics[e.Topic]
	if t != nil {
		t.Dedup.Add(e.Use)
	}
	return t != nil
}

// ExpireKeys forgets the dedup keys used up to a time.
type ExpireKeys struct {
	Topic  uint64
	Cutoff int64
}

func (*ExpireKeys) kind() kind { return kindExpireKeys }

func (e *ExpireKeys) fields(c *record.Codec) {
	c.Uint(&e.Topic)
	record.Int(c, &e.Cutoff)
}

func (e *ExpireKeys) apply(s *State) bool {
	t := s.topics[e.Topic]
	if t != nil {
		t.Dedup.Expire(e.Cutoff)
	}
	return t != nil
}
