package commit

// A commit's sync waits for whatever the disk is writing. So upkeep that can wait goes in steps, and gives way
// between them: after a step has slowed a commit, it rests until many more have gone through unhindered.

import (
	"context"
	"log/slog"
	"time"

	"github.com/brock/brock/internal/datadir"
)

const (
	// A commit counts as slowed if it takes slowFactor times as long as usual, and at least noticeable more.
	slowFactor = 2
	noticeable = 200 * time.Microsecond
	// commitsPerSlowed is how many commits go through before another may be slowed. It keeps those out of the 99th percentile.
	commitsPerSlowed = 200

	// Upkeep must get done however many commits there are. So a rest ends after longestRest, after
	// restBytes have been committed, or when there has been no commit for pauseInCommits.
	longestRest    = time.Second
	restBytes      = 256 << 10
	pauseInCommits = 20 * time.Millisecond
)

// courtesy decides when upkeep rests.
type courtesy struct {
	usual   time.Duration // what a commit takes while no step runs
	running int           // steps
	ended   bool          // a step has ended since the last commit did

	owed      int // commits that are to go through before the next step
	committed int // bytes, since a commit was last slowed
	paid      Signal

	rested time.Duration // the sum of the rests that have ended
	logged bool
}

// UpkeepRest returns how long upkeep has rested since Open, for the sake of commits.
func (tx *Tx) UpkeepRest() time.Duration { return tx.courtesy.rested }

// noteCommit follows a frame that someone has waited for.
func (c *courtesy) noteCommit(tx *Tx, took time.Duration, size int) {
	const memory = 16 // about how many commits make up what is usual
	besideStep := c.running > 0 || c.ended
	c.ended = false
	switch {
	case !besideStep && c.usual == 0:
		c.usual = took
	case !besideStep:
		c.usual += (min(took, slowFactor*c.usual) - c.usual) / memory
	case c.usual > 0 && took > max(slowFactor*c.usual, c.usual+noticeable):
		c.owed += commitsPerSlowed
		c.committed = 0
	}
	c.committed += size
	c.owed = max(c.owed-1, 0)
	if c.committed >= restBytes {
		c.owed = 0
	}
	if c.owed == 0 {
		c.paid.Broadcast(tx)
	}
}

// rest lets go of the lock until upkeep may take its next step.
func (c *courtesy) rest(ctx context.Context, tx *Tx) {
	began := time.Now()
	if !c.logged {
		c.logged = true
		tx.Note(slog.LevelInfo, "brock: upkeep has slowed a commit, so it rests between its steps while others write", "dir", tx.db.Dir().Path)
	}
	for c.owed > 0 && time.Since(began) < longestRest && !tx.Closed() {
		before := c.owed
		soon, cancel := context.WithTimeout(ctx, pauseInCommits)
		tx.Await(soon, &c.paid)
		cancel()
		if c.owed == before {
			break
		}
	}
	c.owed = 0
	c.rested += time.Since(began)
}

// politely runs one step of upkeep, after a rest if one is owed. There is no rest while space is short, since upkeep is what frees it.
func (db *DB) politely(ctx context.Context, step func() error) error {
	tx := db.Lock()
	c := &tx.courtesy
	if c.owed > 0 {
		var short error
		tx.Unlocked(func() { short = db.Dir().Space.CheckAboveReserve(datadir.Reserve) })
		if short == nil {
			c.rest(ctx, tx)
		}
	}
	c.running++
	tx.Unlock()

	err := step()

	tx = db.Lock()
	defer tx.Unlock()
	c.running--
	c.ended = true
	return err
}
