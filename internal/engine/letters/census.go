package letters

import (
	"cmp"
	"maps"
	"slices"

	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/state"
)

// A Tally counts the letters that one subscription has on one dead-letter topic.
type Tally struct {
	Source
	Count      int64
	Redrivable bool
}

// Census returns a Tally for all the letters of the store, sorted by origin, subscription and holder.
func (o *Office) Census() []Tally {
	tallies := map[Source]Tally{}
	tx := o.db.Lock()
	for holder := range tx.Topics() {
		for _, l := range holder.Partitions {
			countLedger(tx, l, tallies)
		}
	}
	tx.Unlock()

	return slices.SortedFunc(maps.Values(tallies), func(a, b Tally) int {
		return cmp.Or(
			cmp.Compare(a.OriginName(), b.OriginName()),
			cmp.Compare(a.Subscription, b.Subscription),
			cmp.Compare(a.Holder.Name, b.Holder.Name),
		)
	})
}

// countLedger may let go of the lock.
func countLedger(tx *commit.Tx, l *state.Ledger, tallies map[Source]Tally) {
	if len(l.Letters) == 0 {
		return
	}
	for origin, listed := range commit.Paced(tx, maps.All(l.Letters)) {
		count := int64(listed.Count(1, tx.Visible(l)))
		if origin == (state.Origin{}) || count == 0 {
			continue
		}
		from := Source{Origin: tx.State().Topic(origin.Topic), Subscription: origin.Subscription, Holder: l.Topic}
		_, err := recipient(tx, from)
		tallies[from] = Tally{Source: from, Count: tallies[from].Count + count, Redrivable: err == nil}
	}
}

// Count returns how many letters a subscription has on its present dead-letter topic.
func Count(tx *commit.Tx, sub *state.Subscription) (count int64) {
	target := tx.State().Topics[sub.Config.DeadLetter.Topic]
	if target == nil {
		return 0
	}
	for _, l := range target.Partitions {
		if listed := l.Letters[sub.Origin()]; listed != nil {
			count += int64(listed.Count(1, tx.Visible(l)))
		}
	}
	return count
}
