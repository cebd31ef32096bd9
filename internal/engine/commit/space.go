package commit

import (
	"cmp"
	"sync/atomic"
	"time"

	"github.com/brock/brock/internal/datadir"
)

const (
	// A look at the free space is trusted for this many bytes, and for this long.
	creditBytes = 1 << 20
	creditFor   = 100 * time.Millisecond

	// SpaceRetry is how often work that waits for space looks again. Nothing announces that a disk has been cleared.
	SpaceRetry = time.Second
)

// checkSpace refuses that many bytes of new messages if they would eat into the disk's reserve,
// or take the store too near a limit of the process.
func (db *DB) checkSpace(size int, sinceOpen time.Duration) error {
	if size == 0 {
		return nil
	}
	if err := db.credit.spend(db.Dir(), int64(size), sinceOpen); err != nil {
		return err
	}
	if total, due := db.credit.count(int64(size)); due {
		// After a crash, Open needs room for all that only the journal holds.
		// So the ballast grows now, ahead of the next checkpoint.
		tx := db.Lock()
		defer tx.Unlock()
		tx.withFiles(func(files *files) { files.dir.Space.Restock(total) })
	}
	return nil
}

// spaceCredit saves asking the system about the free space for each message. It needs no lock.
type spaceCredit struct {
	bytes atomic.Int64 // that may still be taken without asking
	until atomic.Int64 // when that ends, in nanoseconds after Open
	total atomic.Int64 // bytes taken since Open
}

func (c *spaceCredit) spend(dir *datadir.Dir, size int64, sinceOpen time.Duration) error {
	left := c.bytes.Add(-size)
	if left >= 0 && int64(sinceOpen) < c.until.Load() {
		return nil
	}
	// A message is written twice: to the journal, which may grow for it, and to the store.
	if err := cmp.Or(dir.Space.CheckAboveReserve(2*size), dir.Space.CheckLimits(2*size)); err != nil {
		c.bytes.Store(0)
		return err
	}
	c.bytes.Store(creditBytes)
	c.until.Store(int64(sinceOpen + creditFor))
	return nil
}

// count adds to the total, and reports whether that has passed another multiple of creditBytes.
func (c *spaceCredit) count(size int64) (total int64, passed bool) {
	total = c.total.Add(size)
	return total, total/creditBytes != (total-size)/creditBytes
}
