package engine

import (
	"log/slog"

	"github.com/brock/brock/internal/datadir"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
)

// recover loads the last checkpoint, replays the journal after it, and stores
// the result under a new epoch. Nothing else is running yet.
func (e *Engine) recover() error {
	e.mu.Lock()
	defer e.unlock()

	mark, err := e.store.Load(e.state.Restore, e.state.ApplyAll)
	if err != nil {
		return err
	}
	dropped, err := e.journal.Replay(mark, func(frame []byte) error { return state.Decode(frame, e.apply) })
	if err != nil {
		return err
	}
	if dropped > 0 {
		e.note(slog.LevelWarn, "brock: dropped commits that a crash caught before their sync", "dir", e.dir.Path, "commits", dropped)
	}
	e.open.tails = nil
	e.state.Restart(mark.Epoch != 0)

	// An interrupted checkpoint may have stored these messages already, in chunks that end elsewhere.
	var stale []record.Extent
	for id, t := range e.tails {
		stale = append(stale, record.Extent{Stream: id, From: t.chunks[0].From, To: record.MaxSeq})
	}
	if err := e.store.Delete(stale); err != nil {
		return err
	}

	cp := e.cut()
	if cp.Journal, err = e.journal.Start(datadir.RandomID()); err != nil {
		return err
	}
	if err := e.store.Commit(&cp.Checkpoint); err != nil {
		return err
	}
	e.saved()
	return e.store.Sweep(e.state.Live())
}
