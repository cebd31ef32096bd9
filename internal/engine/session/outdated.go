package session

// A subscription passes over a message that loses to a tombstone which it has hidden, or
// under SkipOutdated to a version which it has had. Both are kept by key, in key sets.

import (
	"maps"
	"time"

	"github.com/brock/brock/internal/compact"
	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/keys"
	"github.com/brock/brock/internal/engine/reader"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
)

// Shows reports whether the subscription is to see a message, by the rule of compact.Judge. It stores
// a tombstone that it hides. If it cannot tell without a read, it returns the bucket to fetch first.
func (s *Session) Shows(tx *commit.Tx, lane int, r record.Record) (shows bool, missing *keys.Bucket) {
	if s.ShowsAllFrom(tx, cursor.Pos{Lane: lane, Seq: r.Seq}) {
		return true, nil
	}
	head, err := r.Head()
	if err != nil || len(head.Key) == 0 {
		return true, nil // decoding it will report an error, and nothing outdates a message with no key
	}
	version := compact.VersionOf(r, head)
	if compact.Hides(r, head, s.sub.Lanes[lane].HidesThrough) {
		s.Write(tx, &state.Hide{Sub: s.sub.ID, Key: string(head.Key), Version: version, Partition: lane + 1})
		s.keeper.Tend(tx)
		return false, nil
	}
	tombstone, missing := s.keeper.Find(tx, s.sub.Keys(state.HiddenTombstones, lane), head.Key)
	return missing == nil && !tombstone.Version.Beats(version), missing
}

// ShowsAllFrom reports whether Shows is true of every message of a lane from a position on, whatever it holds.
func (s *Session) ShowsAllFrom(tx *commit.Tx, pos cursor.Pos) bool {
	if pos.Lane == s.sub.Redriven.Lane {
		return true
	}
	return pos.Seq > s.sub.Lanes[pos.Lane].HidesThrough && tx.State().KeySet(s.sub.Keys(state.HiddenTombstones, pos.Lane)) == nil
}

// MayDeliver reports false for a message that SkipOutdated passes over. It is asked just before the lease
// is taken, and gives the lease the mark for its ack. If it cannot tell without a read, it returns the bucket to fetch first.
func (s *Session) MayDeliver(tx *commit.Tx, lane int, l *cursor.Lease) (may bool, missing *keys.Bucket) {
	if !s.sub.Config.SkipOutdated || lane == s.sub.Redriven.Lane {
		return true, nil
	}
	head, err := l.Record.Head()
	if err != nil || len(head.Key) == 0 {
		return true, nil
	}
	mark, missing := s.keeper.Find(tx, s.sub.Keys(state.Marks, lane), head.Key)
	if missing != nil {
		return false, missing
	}
	version := compact.VersionOf(l.Record, head)
	if mark.Version.Beats(version) || s.handedOut[laneKey{lane, string(head.Key)}].newest.Beats(version) {
		return false, nil
	}
	l.Key = string(head.Key)
	l.Version = version
	s.handedOut[laneKey{lane, l.Key}] = keyOut{newest: version, mark: mark.Version}
	return true, nil
}

// SettleKey comes before an attempt's ack or retry. Under SkipOutdated it stores the lease's version as its key's mark, so
// that the key need not be kept in memory. That holds for a failure too, since the version has been handed out all the same.
func (s *Session) SettleKey(tx *commit.Tx, l *cursor.Lease) {
	if l.Key == "" {
		return
	}
	key := laneKey{l.Pos.Lane, l.Key}
	out, isOut := s.handedOut[key]
	if !isOut {
		return // a newer version has been settled before this late one
	}
	// A retry finds its own version stored already.
	if l.Version.Beats(out.mark) && !s.sub.IsAcked(l.Pos) {
		s.Write(tx, &state.Mark{Sub: s.sub.ID, Key: l.Key, Version: l.Version, Partition: l.Pos.Lane + 1})
		s.keeper.Tend(tx)
		out.mark = l.Version
	}
	if out.newest == l.Version && out.mark == l.Version {
		delete(s.handedOut, key)
	} else {
		s.handedOut[key] = out
	}
}

// ExpireMarks forgets the marks and hidden tombstones that are older than the topic's TombstoneTTL. It may let go of the lock.
//
// As with tombstones, the time counts only as far as the subscription has come.
// Otherwise one that is behind would forget a mark before it met the late write that the mark is for.
func (s *Session) ExpireMarks(tx *commit.Tx, r *reader.Reader, now time.Time) {
	for lane := range s.sub.Topic.Partitions {
		s.expire(tx, r, s.sub.Keys(state.Marks, lane), now)
		s.expire(tx, r, s.sub.Keys(state.HiddenTombstones, lane), now)
	}
}

func (s *Session) expire(tx *commit.Tx, r *reader.Reader, id state.KeySetID, now time.Time) {
	keys.MendAges(tx, id, now)
	ttl := tx.State().Config(s.sub.Topic).Compaction.TTL()
	set := tx.State().KeySet(id)
	if set == nil || ttl <= 0 || !set.Expires(now.Add(-ttl).UnixNano()) {
		return
	}
	reached := now
	if s.sub.Lanes[id.Lane].Acked.Floor() < tx.Visible(s.sub.Ledger(id.Lane)) {
		seeks := s.seeks
		oldest := s.OldestUnacked(tx, r, id.Lane)
		if oldest.IsZero() || s.seeks != seeks {
			return
		}
		if oldest.Before(now) {
			reached = oldest
		}
	}
	keys.Expire(tx, id, set.SafeCutoff(reached.Add(-ttl).UnixNano(), now.UnixNano()))
}

// handedOut holds, under SkipOutdated, the keys whose newest version has been handed out and is not yet acked.
type handedOut map[laneKey]keyOut

// A laneKey has the partition too, since producers that choose it themselves may put one key in several.
type laneKey struct {
	lane int
	key  string
}

type keyOut struct {
	newest compact.Version // that has been handed out
	mark   compact.Version // the highest that has been stored, so that settling needs no read to know it
}

// forget drops the keys of one partition.
func (h handedOut) forget(lane int) {
	maps.DeleteFunc(h, func(key laneKey, _ keyOut) bool { return key.lane == lane })
}
