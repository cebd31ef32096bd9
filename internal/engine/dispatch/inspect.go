package dispatch

import (
	"cmp"
	"slices"
	"time"

	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/state"
)

// KeyHolders returns up to limit of the messages that have the most held back behind their keys. It may let go of the lock.
func (d *Dispatcher) KeyHolders(tx *commit.Tx, sub *state.Subscription, limit int) []cursor.Pos {
	h := d.hubOf(sub, state.AnyPartition)
	if h == nil {
		return nil
	}
	type holder struct {
		pos    cursor.Pos
		behind int64
	}
	mostFirst := func(a, b holder) int { return cmp.Or(cmp.Compare(b.behind, a.behind), a.pos.Compare(b.pos)) }
	var most []holder
	for pos, behind := range commit.Paced(tx, h.cursor.KeyHolders()) {
		place, _ := slices.BinarySearchFunc(most, holder{pos, behind}, mostFirst)
		if behind > 0 && place < limit {
			most = slices.Insert(most, place, holder{pos, behind})
			most = most[:min(len(most), limit)]
		}
	}
	positions := make([]cursor.Pos, len(most))
	for i, found := range most {
		positions[i] = found.pos
	}
	return positions
}

// Inspect returns since when a message has been in flight, or zero, and how many are held back behind its key.
// It dissolves the bundles first, as the cursor knows nothing of their messages.
func (d *Dispatcher) Inspect(tx *commit.Tx, sub *state.Subscription, pos cursor.Pos) (inFlightSince time.Time, heldBack int64) {
	h := d.hubOf(sub, pos.Lane)
	if h == nil {
		return time.Time{}, 0
	}
	h.dissolveAll(tx)
	return h.cursor.InFlightSince(pos), h.cursor.HeldBehind(pos)
}
