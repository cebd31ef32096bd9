package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sort"

	"github.com/brock/brock/internal/archive"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/progress"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
)

// maxReported is how many damaged ranges Verify names.
const maxReported = 50

// withImage calls f, without the lock, on the store as of one commit. No chunk is deleted meanwhile.
func (e *Engine) withImage(ctx context.Context, f func(context.Context, []byte, archive.Source) error) error {
	var snapshot []byte
	tails := map[uint64][]record.Chunk{}
	err := e.update(ctx, func() error {
		snapshot = e.state.Snapshot()
		for id, t := range e.tails {
			tails[id] = slices.Clone(t.chunks)
		}
		e.pins++
		return nil
	})
	defer func() {
		e.mu.Lock()
		defer e.unlock()
		if snapshot != nil {
			e.pins--
		}
	}()
	if err != nil {
		return err
	}

	// A source's errors mean damage, so any other reason to stop travels in the context.
	walking, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	err = f(walking, snapshot, func(stream, seq uint64) (record.Chunk, error) {
		if tail := tails[stream]; len(tail) > 0 && seq >= tail[0].From {
			return tail[sort.Search(len(tail)-1, func(i int) bool { return tail[i].Last >= seq })], nil
		}
		e.mu.Lock()
		defer e.unlock()
		chunk, err := e.readChunk(stream, seq)
		if errors.Is(err, errUnreadable) {
			stop(err)
		}
		return chunk, err
	})
	if cause := context.Cause(walking); errors.Is(cause, errUnreadable) {
		return cause
	}
	return err
}

// Backup writes the store as of one commit.
func (e *Engine) Backup(ctx context.Context, w io.Writer) error {
	if w == nil {
		return fault.New(fault.ErrInvalid, "the writer is nil")
	}
	return e.withImage(ctx, func(ctx context.Context, snapshot []byte, source archive.Source) error {
		return archive.Backup(ctx, w, snapshot, source)
	})
}

// Verify reads from disk all that a reopen and a full read would.
func (e *Engine) Verify(ctx context.Context) error {
	// After a checkpoint, nothing that matters is only in the journal or in memory.
	if err := e.view(ctx, func() error { return e.checkpointNow(ctx) }); err != nil {
		return err
	}
	var damage []error
	err := e.inStore(ctx, func() error {
		stored := state.New()
		damage = append(damage, e.dir.Verify(), e.store.Verify(stored.Restore, stored.ApplyAll))
		return nil
	})
	if err != nil {
		return err
	}
	lost := 0
	err = e.withImage(ctx, func(ctx context.Context, snapshot []byte, source archive.Source) error {
		s := state.New()
		if err := s.Restore(snapshot); err != nil {
			return err
		}
		meter := progress.Start(ctx, s.Size())
		err := archive.Walk(ctx, s, source, meter, func(p archive.Piece) error {
			if p.Lost != nil {
				if lost++; lost <= maxReported {
					damage = append(damage, p.Lost)
				}
			}
			return nil
		})
		if err == nil {
			meter.Finish()
		}
		return err
	})
	if err != nil {
		return err
	}
	if lost > maxReported {
		damage = append(damage, fmt.Errorf("and %d more ranges", lost-maxReported))
	}
	return errors.Join(damage...)
}
