package commit

// The directory can be deleted, renamed or made read-only while it is open. No timer looks for that,
// so that an idle store costs nothing. Whoever is about to rely on the directory looks.

import (
	"cmp"
	"sync/atomic"
	"time"

	"github.com/brock/brock/internal/datadir"
	"github.com/brock/brock/internal/store"
)

// placeTrustedFor is how long a look at the directory serves for commits.
const placeTrustedFor = 200 * time.Millisecond

// A placeWatch looks whether a writer's directory is still as it was opened. It needs no lock.
type placeWatch struct {
	dir     *datadir.Dir
	started time.Time
	lastOK  atomic.Int64 // when the last good look began, in nanoseconds after started
}

// now reads only the monotonic clock, unlike time.Now.
func (w *placeWatch) now() time.Duration { return time.Since(w.started) }

func (w *placeWatch) check() error {
	now := w.now()
	if err := w.dir.CheckPlace(); err != nil {
		return err
	}
	w.lastOK.Store(int64(now))
	return nil
}

// checkIfDue is check that makes no system call while the last look is recent.
func (w *placeWatch) checkIfDue(now time.Duration) error {
	if now-time.Duration(w.lastOK.Load()) < placeTrustedFor {
		return nil
	}
	return w.check()
}

// guardSteps makes each step of the store look first, since the steps use paths. hook may be nil.
func (w *placeWatch) guardSteps(hook func(store.Step) error) func(store.Step) error {
	return func(step store.Step) error {
		if hook != nil {
			if err := hook(step); err != nil {
				return err
			}
		}
		return w.check()
	}
}

// guardSpace keeps the ballast out of another directory that has taken the path. The space that it reports
// then is below the reserve, so that no ballast is made, and is enough for any step, so that none is removed.
func (w *placeWatch) guardSpace(probe func(string) (int64, error)) func(string) (int64, error) {
	return func(path string) (int64, error) {
		if w.dir.HasMoved() {
			return datadir.Reserve / 2, nil
		}
		return probe(path)
	}
}

// CheckDir looks at the directory now. If that is no longer as it was opened, [Tx.Err] says so from then on.
func (db *DB) CheckDir() {
	if db.ReadOnly() {
		db.checkSuperseded()
		return
	}
	if err := db.files.place.check(); err != nil {
		_ = db.lose(err) // the caller reads it from the Tx
	}
}

// CheckIntake refuses that many bytes of new messages if the directory cannot take them.
func (db *DB) CheckIntake(size int) error {
	if db.ReadOnly() {
		return errReadOnly(db.Dir())
	}
	now := db.files.place.now()
	if err := db.files.place.checkIfDue(now); err != nil {
		return db.lose(err)
	}
	full := db.checkSpace(size, now)
	if full != nil && db.Dir().HasMoved() {
		return db.lose(cmp.Or(db.files.place.check(), full))
	}
	return full
}

// lose stops all writing because of what has happened to the directory, and returns the lasting error.
func (db *DB) lose(cause error) error {
	tx := db.Lock()
	defer tx.Unlock()
	if tx.Closed() {
		return ErrClosed // the directory is no longer this DB's concern
	}
	tx.fail(cause)
	return tx.Err()
}

// checkBefore comes before a frame is written.
func (w *placeWatch) checkBefore(now time.Duration, usesPaths bool) error {
	if usesPaths {
		return w.check()
	}
	return w.checkIfDue(now)
}

// checkAfter is given the result of writing a frame. It keeps anything from being confirmed that went to a file which nobody will find.
func (w *placeWatch) checkAfter(now time.Duration, result error) error {
	if result != nil {
		return cmp.Or(w.check(), result)
	}
	return w.checkIfDue(now) // a sync can take any time
}
