package commit

import (
	"cmp"
	"math"
	"sync/atomic"
	"time"

	"github.com/brock/brock/internal/datadir"
	"github.com/brock/brock/internal/disk"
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

// Space describes the disk under a store. The root package documents the fields.
type Space struct {
	DiskBytes int64
	FreeBytes int64
	DiskFull  error
}

// Space lets go of the lock to look at the disk.
func (tx *Tx) Space() Space {
	space := Space{FreeBytes: math.MaxInt64}
	db, starved := tx.db, tx.checkpoints.starvation()
	tx.withFiles(func(files *files) {
		space.DiskBytes = disk.Usage(files.dir.Path)
		if files.dir.HasMoved() {
			return // the path may lead to another disk, and the store has stopped anyway
		}
		if free, err := files.dir.Space.Probe(files.dir.Path); err == nil {
			space.FreeBytes = free
		}
		// A store that fills its own disk stops just above the reserve, where only a publish of no size would fit.
		space.DiskFull = cmp.Or(checkRoomOnDisk(files.dir, db.credit.refused.Load()), starved)
	})
	return space
}

// spaceCredit saves asking the system about the free space for each message. It needs no lock.
type spaceCredit struct {
	bytes atomic.Int64 // that may still be taken without asking
	until atomic.Int64 // when that ends, in nanoseconds after Open
	total atomic.Int64 // bytes taken since Open
	// refused is the size that the last look at the system refused, or 0 if it refused nothing.
	refused atomic.Int64
}

func (c *spaceCredit) spend(dir *datadir.Dir, size int64, sinceOpen time.Duration) error {
	left := c.bytes.Add(-size)
	if left >= 0 && int64(sinceOpen) < c.until.Load() {
		return nil
	}
	if err := checkRoomOnDisk(dir, size); err != nil {
		c.bytes.Store(0)
		c.refused.Store(size)
		return err
	}
	c.refused.Store(0)
	c.bytes.Store(creditBytes)
	c.until.Store(int64(sinceOpen + creditFor))
	return nil
}

func checkRoomOnDisk(dir *datadir.Dir, size int64) error {
	// A message is written twice: to the journal, which may grow for it, and to the store.
	return cmp.Or(dir.Space.CheckAboveReserve(2*size), dir.Space.CheckLimits(2*size))
}

// count adds to the total, and reports whether that has passed another multiple of creditBytes.
func (c *spaceCredit) count(size int64) (total int64, passed bool) {
	total = c.total.Add(size)
	return total, total/creditBytes != (total-size)/creditBytes
}
