package engine

import (
	"sync/atomic"
	"time"

	"github.com/brock/brock/internal/datadir"
)

const (
	// A look at the free space is trusted for this many bytes, and for this long.
	creditBytes = 1 << 20
	creditFor   = 100 * time.Millisecond
	// spaceRetry is how often work that waits for space looks again. Nothing announces that a disk has been cleared.
	spaceRetry = time.Second
)

// credit saves asking the system about the free space for each message.
type credit struct {
	bytes atomic.Int64
	until atomic.Int64 // nanoseconds after Open
}

// checkSpace refuses new data that would eat into the reserve. It runs without the lock.
func (e *Engine) checkSpace(size int) error {
	now := int64(time.Since(e.opened))
	if size == 0 || e.credit.bytes.Add(-int64(size)) >= 0 && now < e.credit.until.Load() {
		return nil
	}
	// It is written twice: to the journal, which may grow for it, and to the store.
	if err := e.dir.Space.Check(datadir.Reserve + 2*int64(size)); err != nil {
		e.credit.bytes.Store(0)
		return err
	}
	e.credit.bytes.Store(creditBytes)
	e.credit.until.Store(now + int64(creditFor))
	return nil
}
