package reader

import (
	"context"
	"sync"

	"github.com/brock/brock/internal/compact"
	"github.com/brock/brock/internal/record"
)

// An EndFinder finds the last message that one reader of a partition will be shown. Any goroutine may use it.
type EndFinder struct {
	reader *Reader
	start  Place

	mu       sync.Mutex // guards the rest
	hider    hider
	prepared bool // the hider has been given the tombstones
}

// NewEndFinder is for a reader from which the tombstones up to hidesThrough are hidden.
func (r *Reader) NewEndFinder(partition Place, hidesThrough uint64) *EndFinder {
	return &EndFinder{reader: r, start: partition.at(1), hider: hider{through: hidesThrough}}
}

// Last returns the sequence of that message, or 0 if there is none.
func (f *EndFinder) Last(ctx context.Context) (uint64, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	tx := f.reader.db.Lock()
	head, tombstones := tx.Visible(f.start.Ledger), f.start.Ledger.Survivors.Tombstones
	tx.Unlock()

	scanner := f.reader.Scan(f.start.at(head), 0)
	for {
		if found, err := scanner.backward(ctx); !found {
			return 0, err
		}
		mayBeLate := scanner.current.Seq > f.hider.through && tombstones > 0
		if mayBeLate && !f.prepared {
			if err := f.prepare(ctx); err != nil {
				return 0, err
			}
		}
		if f.shows(scanner.current) {
			return scanner.current.Seq, nil
		}
	}
}

// prepare reads the hidden tombstones, since a later message may lose to any of them.
func (f *EndFinder) prepare(ctx context.Context) error {
	f.hider = hider{through: f.hider.through}
	err := f.reader.Scan(f.start, f.hider.through).Each(ctx, func(r record.Record, _ record.Head) error {
		f.hider.shows(r)
		return nil
	})
	f.prepared = err == nil
	return err
}

// shows is the hider's, but takes messages in any order.
func (f *EndFinder) shows(r record.Record) bool {
	if r.Seq > f.hider.through {
		return f.hider.shows(r)
	}
	head, err := r.Head()
	return err != nil || !compact.Hides(r, head, f.hider.through)
}
