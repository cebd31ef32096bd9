package ingest

import (
	"cmp"
	"fmt"

	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/keys"
	"github.com/brock/brock/internal/keyset"
	"github.com/brock/brock/internal/state"
)

// errUnsearched is the kind of ErrStale that says that a topic has stored keys which a batch has not been held against.
var errUnsearched = fmt.Errorf("%w: the stored keys have to be searched first", ErrStale)

// A lookup is some keys, and what the layers of one key set say about them.
type lookup struct {
	keys   []keyset.Key
	set    state.KeySetID
	search keys.Search
	stored map[keyset.Key]keyset.Memo // the latest that any layer has
}

// emptied returns a lookup with no keys, which reuses their memory.
func (l *lookup) emptied() lookup { return lookup{keys: l.keys[:0]} }

// checkSearched returns errUnsearched unless find can answer for every key without a read.
func (l *lookup) checkSearched(tx *commit.Tx, set state.KeySetID) error {
	if len(l.keys) == 0 {
		return nil
	}
	if l.set != set { // the target of an emit may have been deleted and made again
		*l = lookup{keys: l.keys, set: set}
	}
	if !l.search.IsComplete(tx, set) {
		return errUnsearched
	}
	return nil
}

// searchLayers follows errUnsearched. It is called without the lock.
func (l *lookup) searchLayers(keeper *keys.Keeper) error {
	return l.search.Continue(keeper, l.keys, func(i int, memo keyset.Memo) {
		if l.stored == nil {
			l.stored = map[keyset.Key]keyset.Memo{}
		}
		if known, found := l.stored[l.keys[i]]; !found || l.isLater(memo, known) {
			l.stored[l.keys[i]] = memo
		}
	})
}

func (l *lookup) isLater(memo, than keyset.Memo) bool {
	if l.set.Kind == state.ScheduleNames {
		return state.BookingOf(memo).Number > state.BookingOf(than).Number
	}
	return memo.Recorded >= than.Recorded
}

// find returns a key's memo, unless it has none or that has expired. It follows a checkSearched that passed.
func (l *lookup) find(tx *commit.Tx, key keyset.Key) (keyset.Memo, bool) {
	set := tx.State().KeySet(l.set)
	if set == nil {
		return keyset.Memo{}, false
	}
	memo, found := set.FindResident(key)
	if !found {
		memo, found = l.stored[key]
	}
	return memo, found && memo.Recorded > set.Expired
}

// checkSearched is lookup.checkSearched for the dedup keys and the names of schedules.
func (b *batch) checkSearched(tx *commit.Tx, t *state.Topic) error {
	return cmp.Or(b.dedup.checkSearched(tx, t.DedupKeys()), b.names.checkSearched(tx, t.ScheduleNames()))
}

func (b *batch) searchLayers(keeper *keys.Keeper) error {
	return cmp.Or(b.dedup.searchLayers(keeper), b.names.searchLayers(keeper))
}

func (b *batch) countKeys() int { return len(b.dedup.keys) + len(b.names.keys) }
