package commit

import (
	"context"

	"github.com/brock/brock/internal/state"
)

// A Receipt tells, without the lock, when some entries are durable. Nil stands for entries that already are.
// It is apart from its frame, so that a user who keeps it does not keep the frame's messages in memory.
type Receipt struct {
	done chan struct{}
	err  error // set before done is closed
}

// SubmitTopicBytes is UpdateTopicBytes that does not wait for the commit.
func (db *DB) SubmitTopicBytes(ctx context.Context, t *state.Topic, size int, f func(*Tx) error) (*Receipt, error) {
	tx := db.Lock()
	defer tx.Unlock()
	if err := tx.AdmitBytes(ctx, size); err != nil {
		return nil, err
	}
	if err := ifTopicExists(tx, t, f); err != nil {
		return nil, err
	}
	if err := tx.Err(); err != nil {
		return nil, err
	}
	tx.Hurry()
	return tx.pipeline.receipt(), nil
}

// receipt covers every entry written so far.
func (p *pipeline) receipt() *Receipt {
	last := p.open
	if last.empty() {
		last = p.writing
	}
	if last == nil {
		return nil
	}
	last.awaited = true
	if last.receipt == nil {
		last.receipt = &Receipt{done: make(chan struct{})}
	}
	return last.receipt
}

// IsReady reports whether Wait would return at once.
func (r *Receipt) IsReady() bool {
	if r == nil {
		return true
	}
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

// Wait returns the result of the commit. It heeds ctx only while there is none yet.
func (r *Receipt) Wait(ctx context.Context) error {
	if r == nil {
		return nil
	}
	select {
	case <-r.done:
	case <-ctx.Done():
	}
	if !r.IsReady() {
		return ctx.Err()
	}
	return r.err
}

func (r *Receipt) finish(err error) {
	r.err = err
	close(r.done)
}
