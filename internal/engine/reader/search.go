package reader

// The store's key order is the only index, so these functions find things by
// reading chunks. Each may let go of the lock.

import (
	"context"

	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/record"
)

// Search bisects the messages from a place up to end, with a test that stays true once it is true.
// It returns the first sequence from which all of them pass, which is end+1 if the last one fails.
func (r *Reader) Search(ctx context.Context, tx *commit.Tx, from Place, end uint64, test func(record.Record) bool) (uint64, error) {
	low, high := from.Seq, end+1
	for low < high {
		middle := low + (high-low)/2
		m, found, err := r.First(ctx, tx, from.at(middle), high-1)
		switch {
		case err != nil:
			return 0, err
		case !found || test(m):
			high = middle
		default:
			low = m.Seq + 1
		}
	}
	return low, nil
}

// First returns the first message from a place up to end.
func (r *Reader) First(ctx context.Context, tx *commit.Tx, from Place, end uint64) (record.Record, bool, error) {
	for from.Seq <= end {
		span, err := r.load(ctx, tx, from)
		if err != nil {
			return record.Record{}, false, err
		}
		if m, ok := span.First(from.Seq); ok {
			return m, m.Seq <= end, nil
		}
		from.Seq = span.to + 1
	}
	return record.Record{}, false, nil
}

// TotalsThrough measures the stream that holds a place, from its start up to that place.
func (r *Reader) TotalsThrough(ctx context.Context, tx *commit.Tx, p Place) (record.Totals, error) {
	span, err := r.load(ctx, tx, p)
	if err != nil {
		return record.Totals{}, err
	}
	totals := span.chunk.Before
	for i := range span.chunk.Search(p.Seq + 1) {
		m := span.chunk.At(i)
		head, err := m.Head()
		if err != nil && p.Ledger.IsPartition() { // other ledgers wrap their messages, and have only bytes to count
			return record.Totals{}, Corrupt(p.Ledger, p.Seq, err)
		}
		totals.Add(m, head)
	}
	return totals, nil
}
