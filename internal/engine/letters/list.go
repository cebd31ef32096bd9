package letters

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"

	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/engine/catalog"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
)

// A Source names the letters of one subscription. Origin and Holder are not both nil.
type Source struct {
	// Origin is the topic on which they failed. Nil stands for all that have been deleted.
	Origin       *state.Topic
	Subscription string
	// Holder is the dead-letter topic. Nil stands for all that the subscription has ever had.
	Holder *state.Topic
}

// OriginName is empty for a topic that has been deleted.
func (from Source) OriginName() string {
	if from.Origin == nil {
		return ""
	}
	return from.Origin.Name
}

// anchor returns the topic that must exist for the Source to mean anything.
func (from Source) anchor() *state.Topic { return cmp.Or(from.Holder, from.Origin) }

// origins returns those under which a ledger may list the Source's letters. It may let go of the lock.
func (from Source) origins(tx *commit.Tx, l *state.Ledger) (origins []state.Origin) {
	if from.Origin != nil {
		return []state.Origin{{Topic: from.Origin.ID, Subscription: from.Subscription}}
	}
	for origin := range commit.Paced(tx, maps.All(l.Letters)) {
		if origin.Subscription == from.Subscription && tx.State().Topic(origin.Topic) == nil {
			origins = append(origins, origin)
		}
	}
	return origins
}

// A list is a copy of some of a Source's letters, so it needs no lock. It is sorted by ledger.
// It has several parts if the dead-letter topic has partitions or has been changed, or if several origins have been deleted.
type list []listPart

// A listPart is the letters of one origin that lie in one partition.
type listPart struct {
	ledger *state.Ledger
	origin state.Origin
	seqs   cursor.Ranges
}

// listOf returns a Source's visible letters. They outlive their subscription, so it need exist only if there are none.
func (o *Office) listOf(ctx context.Context, from Source) (all list, err error) {
	err = o.db.ViewTopic(ctx, from.anchor(), func(tx *commit.Tx) error {
		if from.Holder != nil {
			all = partsOn(tx, from.Holder, from)
			return nil
		}
		for holder := range tx.Topics() {
			all = append(all, partsOn(tx, holder, from)...)
		}
		if len(all) > 0 {
			return nil
		}
		_, err := catalog.Subscription(tx, from.Origin, from.Subscription)
		return err
	})
	slices.SortFunc(all, func(a, b listPart) int { return cmp.Compare(a.ledger.ID, b.ledger.ID) })
	return all, err
}

// partsOn may let go of the lock.
func partsOn(tx *commit.Tx, holder *state.Topic, from Source) (parts list) {
	if !holder.HoldsDeadLetters {
		return nil
	}
	for _, l := range holder.Partitions {
		for _, origin := range from.origins(tx, l) {
			if listed := l.Letters[origin]; listed != nil {
				seqs := listed.Clone()
				seqs.Remove(tx.Visible(l)+1, l.Head)
				parts = append(parts, listPart{l, origin, seqs})
			}
		}
	}
	return parts
}

// isListed reports whether a letter of a list is still on the real one.
func isListed(tx *commit.Tx, letter state.Letter) bool {
	l := tx.State().Ledger(letter.Ledger)
	return l != nil && l.Lists(letter.Origin, letter.Seq)
}

// only returns the letters that have one of the IDs. It refuses an ID that could mean two letters.
func (all list) only(ids []record.ID) (list, error) {
	chosen := make(list, len(all))
	for i, part := range all {
		chosen[i] = listPart{ledger: part.ledger, origin: part.origin}
	}
	for _, id := range ids {
		var found *state.Ledger
		for i, part := range all {
			if part.ledger.Lane != id.Partition || !part.seqs.Has(id.Seq) {
				continue
			}
			if found != nil {
				return nil, fault.New(fault.ErrInvalid, "ID %d:%d is a dead letter in both %s and %s; say which of those it is kept on, or take all",
					id.Partition, id.Seq, found.Topic.Name, part.ledger.Topic.Name)
			}
			found = part.ledger
			chosen[i].seqs.Add(id.Seq, id.Seq)
		}
	}
	return chosen, nil
}

// letters yields each letter with its ledger, in order. It leaves out those with an ID up to after.
func (all list) letters(after record.ID) iter.Seq2[*state.Ledger, state.Letter] {
	return func(yield func(*state.Ledger, state.Letter) bool) {
		for rest := all; len(rest) > 0; {
			var parts list
			parts, rest = rest.cutFirstLedger()
			l, start := parts[0].ledger, uint64(1)
			if l.Lane < after.Partition {
				continue
			}
			if l.Lane == after.Partition {
				start = min(after.Seq, record.MaxSeq) + 1
			}
			for letter := parts.next(start); letter.Seq != 0; letter = parts.next(letter.Seq + 1) {
				if !yield(l, letter) {
					return
				}
			}
		}
	}
}

// cutFirstLedger splits a list that is not empty after the parts of its first ledger.
func (all list) cutFirstLedger() (first, rest list) {
	end := 1
	for end < len(all) && all[end].ledger == all[0].ledger {
		end++
	}
	return all[:end], all[end:]
}

// next returns the first letter from seq on, of parts that share a ledger. It is zero if there is none.
func (all list) next(seq uint64) (first state.Letter) {
	for i := range all {
		part := &all[i]
		found := part.seqs.Next(seq)
		if found != 0 && (first.Seq == 0 || found < first.Seq) {
			first = state.Letter{Ledger: part.ledger.ID, Seq: found, Origin: part.origin}
		}
	}
	return first
}
