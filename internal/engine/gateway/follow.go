package gateway

import (
	"context"

	"github.com/brock/brock/internal/access"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/reader"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
)

// A Follower reads a topic for a caller as it grows, and stores nothing. It is for one goroutine.
// Of a compacted topic it reads the survivors, with their tombstones, and then all past the horizon.
type Follower struct {
	gateway   *Gateway
	topic     *state.Topic
	scanners  []*reader.Scanner // by partition
	forgotten []uint64
}

// A Bookmark is how far a follower had come before it was cut off. The zero value is the start.
type Bookmark struct {
	// Store is the identity, which tells the store from one that has been restored in its place.
	Store uint64
	// Topic is the ID, which tells the topic from a later one of the same name.
	Topic uint64
	// Passed is the last sequence of each partition.
	Passed []uint64
	// Forgotten is what [Follower.Forgotten] gave.
	Forgotten []uint64
}

// Follow returns a Follower that nudges wakeup whenever the topic changes. A topic that it creates keeps every message.
func (c *Caller) Follow(ctx context.Context, topic string, from Bookmark, wakeup chan<- struct{}) (*Follower, error) {
	g := c.gateway
	full, err := c.Authorize(access.Consume, topic)
	if err == nil && from.Topic == 0 {
		err = g.catalog.CreateKeeping(ctx, full)
	}
	if err != nil {
		return nil, err
	}
	t, err := g.catalog.Lookup(ctx, full)
	if err != nil {
		return nil, err
	}
	f := &Follower{gateway: g, topic: t}
	err = g.db.ViewTopic(ctx, t, func(tx *commit.Tx) error {
		if err := f.checkFollowable(tx, from); err != nil {
			return err
		}
		for i, l := range t.Partitions {
			next := uint64(1)
			if i < len(from.Passed) {
				next = from.Passed[i] + 1
			}
			f.forgotten = append(f.forgotten, l.Survivors.Forgotten)
			f.scanners = append(f.scanners, g.reader.Follow(tx, reader.Place{Ledger: l, Seq: next, Compacted: true}, wakeup))
		}
		return nil
	})
	return f, err
}

func (f *Follower) checkFollowable(tx *commit.Tx, from Bookmark) error {
	t := f.topic
	switch cfg := tx.State().Config(t); {
	case from.Store != 0 && from.Store != f.Store():
		return fault.New(fault.ErrNotFound, "the store has been restored or replaced, so topic %s may lack messages that this follower has had; follow it anew", t.Name)
	case from.Topic != 0 && from.Topic != t.ID:
		return commit.TopicDeleted(t)
	case !cfg.Compaction.Enabled && !cfg.Retention.KeepsAll():
		return fault.New(fault.ErrInvalid, "Follow cannot be used with topic %s, which may drop the latest message of a key; "+
			"turn its compaction on, or call KeepNamespace before such a topic is created", t.Name)
	}
	for i, l := range t.Partitions[:min(len(t.Partitions), len(from.Passed), len(from.Forgotten))] {
		switch passed := from.Passed[i]; {
		case passed > tx.Visible(l):
			return fault.New(fault.ErrNotFound, "topic %s lacks messages that this follower has had, as in an old copy of the store; follow it anew", t.Name)
		case passed > 0 && l.Survivors.Forgotten > max(passed, from.Forgotten[i]):
			return fault.New(fault.ErrNotFound, "topic %s has forgotten a deletion while this follower was away; follow it anew", t.Name)
		}
	}
	return nil
}

// Store returns the identity of the store that it reads.
func (f *Follower) Store() uint64 { return f.gateway.db.Dir().Witness.Store }

// Topic returns what it follows.
func (f *Follower) Topic() *state.Topic { return f.topic }

// Forgotten returns the last tombstone that each partition had dropped when it began. It needs none of those.
func (f *Follower) Forgotten() []uint64 { return f.forgotten }

// CatchUp calls each with the messages up to the present heads, one partition after another.
func (f *Follower) CatchUp(ctx context.Context, each func(partition int, r record.Record) error) error {
	db := f.gateway.db
	err := db.ViewTopic(ctx, f.topic, func(tx *commit.Tx) error {
		for _, s := range f.scanners {
			s.SetEnd(tx.Visible(s.Ledger()))
		}
		return nil
	})
	if err != nil {
		return err
	}
	for partition, s := range f.scanners {
		if err := s.Each(ctx, func(r record.Record, _ record.Head) error { return each(partition, r) }); err != nil {
			return err
		}
	}
	return db.ViewTopic(ctx, f.topic, func(tx *commit.Tx) error {
		for _, s := range f.scanners {
			s.NoteCaughtUp(tx)
		}
		return nil
	})
}

// Close lets upkeep go on past it.
func (f *Follower) Close() { f.gateway.reader.CloseScanners(f.scanners) }
