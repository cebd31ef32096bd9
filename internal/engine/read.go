package engine

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
)

// Record is a decoded message that shares no memory with the engine.
type Record struct {
	record.Message
	Topic       string
	ID          ID
	PublishTime time.Time
}

// decode needs no lock.
func decode(l *state.Log, r record.Record) (Record, error) {
	m, err := r.Message()
	if err != nil {
		return Record{}, place{log: l, seq: r.Seq}.corrupt(err)
	}
	return Record{m, l.Topic.Name, ID{l.Lane, r.Seq}, r.PublishTime()}, nil
}

// Position is a place in each partition. The root package documents the fields.
type Position struct {
	Seq        uint64
	Time       time.Time
	Partitions []int
}

// resolve returns the first place at or after pos in each partition that it
// names, or the one after the visible head. It may let go of the lock.
func (t Topic) resolve(ctx context.Context, pos Position) ([]place, error) {
	if pos.Seq != 0 && !pos.Time.IsZero() {
		return nil, fault.New(fault.ErrInvalid, "the Position has both Seq and Time")
	}
	for _, p := range pos.Partitions {
		if p < 0 || p >= len(t.state.Partitions) {
			return nil, fault.New(fault.ErrInvalid, "Position.Partitions names %d, but topic %s has 0 to %d", p, t.Name(), len(t.state.Partitions)-1)
		}
	}
	var places []place
	for i, l := range t.state.Partitions {
		if pos.Partitions != nil && !slices.Contains(pos.Partitions, i) {
			continue
		}
		p := place{log: l, seq: min(max(pos.Seq, 1), t.e.visible(l)+1)}
		if !pos.Time.IsZero() {
			var err error
			if p.seq, err = t.e.search(ctx, p, func(r record.Record) bool { return !r.PublishTime().Before(pos.Time) }); err != nil {
				return nil, err
			}
		}
		places = append(places, p)
	}
	return places, nil
}

// search returns the first sequence from p on whose messages all satisfy a test
// that, once true, stays true. It may let go of the lock.
func (e *Engine) search(ctx context.Context, p place, test func(record.Record) bool) (uint64, error) {
	low, high := p.seq, e.visible(p.log)+1
	for low < high {
		p.seq = low + (high-low)/2
		r, ok, err := e.firstFrom(ctx, p, high-1)
		switch {
		case err != nil:
			return 0, err
		case !ok || test(r):
			high = p.seq
		default:
			low = r.Seq + 1
		}
	}
	return low, nil
}

// firstFrom returns the first message from p to end. It may let go of the lock.
func (e *Engine) firstFrom(ctx context.Context, p place, end uint64) (record.Record, bool, error) {
	for p.seq <= end {
		sp, err := e.load(ctx, p)
		if err != nil {
			return record.Record{}, false, err
		}
		if r, ok := sp.first(p.seq); ok {
			return r, r.Seq <= end, nil
		}
		p.seq = sp.to + 1
	}
	return record.Record{}, false, nil
}

// Read yields the messages from a position up to the heads at this call. An error ends it.
func (t Topic) Read(ctx context.Context, from Position) iter.Seq2[Record, error] {
	from.Partitions = slices.Clone(from.Partitions)
	t.e.mu.Lock()
	heads := t.e.heads(t.state)
	t.e.unlock()

	return func(yield func(Record, error) bool) {
		var scanners []*scanner
		err := t.view(ctx, func() error {
			places, err := t.resolve(ctx, from)
			for _, p := range places {
				scanners = append(scanners, &scanner{e: t.e, place: p, end: heads[p.log.Lane]})
			}
			return err
		})
		if err != nil {
			yield(Record{}, err)
			return
		}
		for s, err := range merge(ctx, scanners, false) {
			var r Record
			if err == nil {
				r, err = decode(s.log, s.current)
			}
			if !yield(r, err) || err != nil {
				return
			}
		}
	}
}

// Peek returns the last n messages, oldest first.
func (t Topic) Peek(ctx context.Context, n int) ([]Record, error) {
	if n < 0 {
		return nil, fault.New(fault.ErrInvalid, "Peek needs a count of 0 or more, not %d", n)
	}
	var scanners []*scanner
	err := t.view(ctx, func() error {
		for _, l := range t.state.Partitions {
			scanners = append(scanners, &scanner{e: t.e, place: place{log: l, seq: t.e.visible(l)}})
		}
		return nil
	})
	if err != nil || n == 0 {
		return nil, err
	}
	var records []Record
	for s, err := range merge(ctx, scanners, true) {
		if err != nil {
			return nil, err
		}
		r, err := decode(s.log, s.current)
		if err != nil {
			return nil, err
		}
		if records = append(records, r); len(records) == n {
			break
		}
	}
	slices.Reverse(records)
	return records, nil
}

func (e *Engine) heads(t *state.Topic) []uint64 {
	heads := make([]uint64, len(t.Partitions))
	for i, l := range t.Partitions {
		heads[i] = e.visible(l)
	}
	return heads
}
