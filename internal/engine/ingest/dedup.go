package ingest

import (
	"time"

	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/keys"
	"github.com/brock/brock/internal/keyset"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
)

// ExpireDedupKeys forgets a topic's keys that have left its window.
func ExpireDedupKeys(tx *commit.Tx, t *state.Topic, now time.Time) {
	keys.MendAges(tx, t.DedupKeys(), now)
	keys.Expire(tx, t.DedupKeys(), tx.State().DedupCutoff(t, now))
}

// firstUse returns the message that a dedup key came with, if that was after the cutoff.
func (b *batch) firstUse(tx *commit.Tx, key keyset.Key, cutoff int64) (record.ID, bool) {
	use, found := b.dedup.find(tx, key)
	return record.ID{Partition: use.Partition, Seq: use.Version.Seq}, found && use.Recorded > cutoff
}

// countNew returns how many of a batch's messages would enter the log: those that
// are neither scheduled nor duplicates, of a stored one or of each other.
func (b *batch) countNew(tx *commit.Tx, t *state.Topic, now time.Time) (count int) {
	if len(b.dedup.keys) == 0 {
		return len(b.messages) - len(b.plans)
	}
	cutoff := tx.State().DedupCutoff(t, now)
	newKeys := map[keyset.Key]bool{}
	for i := range b.messages {
		m := &b.messages[i]
		if m.hasDedupKey {
			if _, seen := b.firstUse(tx, m.dedupKey, cutoff); seen || newKeys[m.dedupKey] {
				continue
			}
			newKeys[m.dedupKey] = true
		}
		if !m.isScheduled {
			count++
		}
	}
	return count
}
