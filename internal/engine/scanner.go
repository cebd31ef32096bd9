package engine

import (
	"context"
	"iter"
	"slices"

	"github.com/brock/brock/internal/record"
)

// A scanner walks one log forwards or backwards, a span at a time. Its methods
// are called without the lock, and hold nothing between calls but the span.
type scanner struct {
	e *Engine
	place
	end     uint64
	span    span
	current record.Record
}

func (s *scanner) loadSpan(ctx context.Context) (err error) {
	if !s.span.covers(s.seq) {
		s.e.mu.Lock()
		s.span, err = s.e.load(ctx, s.place)
		s.e.unlock()
	}
	return err
}

// forward moves current to the next message, if there is one up to end.
func (s *scanner) forward(ctx context.Context) (bool, error) {
	for s.seq <= s.end {
		if err := s.loadSpan(ctx); err != nil {
			return false, err
		}
		if r, ok := s.span.first(s.seq); ok {
			s.current, s.seq = r, r.Seq+1
			return r.Seq <= s.end, nil
		}
		s.seq = s.span.to + 1
	}
	return false, nil
}

// backward moves current to the previous message, if there is one.
func (s *scanner) backward(ctx context.Context) (bool, error) {
	for s.seq > 0 {
		if err := s.loadSpan(ctx); err != nil {
			return false, err
		}
		if i := s.span.Search(s.seq + 1); i > 0 && s.span.At(i-1).Seq >= s.span.from {
			s.current = s.span.At(i - 1)
			s.seq = s.current.Seq - 1
			return true, nil
		}
		s.seq = s.span.from - 1
	}
	return false, nil
}

// merge yields the scanner whose message is next by publish time, then by partition.
func merge(ctx context.Context, scanners []*scanner, backward bool) iter.Seq2[*scanner, error] {
	step := (*scanner).forward
	if backward {
		step = (*scanner).backward
	}
	return func(yield func(*scanner, error) bool) {
		var active []*scanner
		for _, s := range scanners {
			if ok, err := step(s, ctx); err != nil {
				yield(nil, err)
				return
			} else if ok {
				active = append(active, s)
			}
		}
		for len(active) > 0 {
			best := 0
			for i := 1; i < len(active); i++ {
				if (active[i].current.Time < active[best].current.Time) != backward {
					best = i
				}
			}
			if !yield(active[best], nil) {
				return
			}
			ok, err := step(active[best], ctx)
			if err == nil && ok {
				err = ctx.Err()
			}
			if err != nil {
				yield(nil, err)
				return
			}
			if !ok {
				active = slices.Delete(active, best, best+1)
			}
		}
	}
}
