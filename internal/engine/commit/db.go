package commit

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/brock/brock/internal/crypt"
	"github.com/brock/brock/internal/datadir"
	"github.com/brock/brock/internal/inject"
	"github.com/brock/brock/internal/state"
)

// Options configures a DB. The root package documents all but Hooks.
type Options struct {
	NoSync    bool
	LockWait  time.Duration
	MustExist bool
	ReadOnly  bool
	Keys      *crypt.Keyring
	Logger    *slog.Logger
	Hooks     inject.Hooks
}

// An Observer is told of the events that packages above this one act on.
// Its methods must not let go of the lock.
type Observer interface {
	// Revealing says that a ledger's messages up to seq are durable. They become visible when it returns.
	Revealing(tx *Tx, l *state.Ledger, seq uint64)
	// Committed says that a frame is durable.
	Committed(tx *Tx)
	// Quiet says that nothing has been written for some seconds.
	Quiet(tx *Tx)
	// Failed says that nothing more can be written.
	Failed(tx *Tx)
}

// A DB is an open store, as the rest of the engine sees it while it does not hold the lock.
type DB struct {
	files  files
	logger *slog.Logger
	opened time.Time
	credit spaceCredit
	writer storeWriter

	closing chan struct{}  // Close closes it to end the goroutines
	users   sync.WaitGroup // goroutines and calls that must end before the files close

	mu      sync.Mutex
	guarded Tx
}

func newDB(opts Options) *DB {
	return &DB{logger: opts.Logger, writer: newStoreWriter(), closing: make(chan struct{})}
}

// load opens the files and recovers the state. It may fail half way, so close the files after an error too.
func (db *DB) load(path string, opts Options) error {
	if err := db.files.open(path, opts); err != nil {
		return err
	}
	db.guarded = Tx{
		db:          db,
		state:       state.New(),
		tails:       newTails(),
		pipeline:    newPipeline(db, opts),
		checkpoints: newCheckpointer(db, opts.Hooks),
	}

	tx := db.Lock()
	if owner := db.Dir().FormerOwner; owner != 0 {
		tx.Note(slog.LevelWarn, "brock: root is writing to another user's store, who cannot open it again until it is given back with chown -R",
			"dir", db.Dir().Path, "user", owner)
	}
	switch db.Dir().KeyChange {
	case datadir.KeyRotated:
		tx.Note(slog.LevelInfo, "brock: the store now has the current key; older ones are needed only for older backups and a replica's past", "dir", db.Dir().Path)
	case datadir.KeyMended:
		tx.Note(slog.LevelWarn, "brock: one of the store's two key files was missing or damaged, and has been written again", "dir", db.Dir().Path)
	}
	err := recoverState(tx, &db.files)
	tx.Unlock()
	db.opened = time.Now()
	return err
}

// Start begins to take writes. It is apart from Open because the observer is built on the DB.
func (db *DB) Start(observer Observer) {
	tx := db.Lock()
	defer tx.Unlock()
	tx.observer = observer
	kick := tx.pipeline.kick
	tx.Go(func() { flushLoop(db, kick) })
	tx.Go(func() { db.writer.loop(db) })
}

// Dir returns the store's directory.
func (db *DB) Dir() *datadir.Dir { return db.files.dir }

// Opened returns when Open finished.
func (db *DB) Opened() time.Time { return db.opened }

// Closing returns a channel that is closed when the goroutines of [Tx.Go] are to end.
func (db *DB) Closing() <-chan struct{} { return db.closing }

// Lock takes the lock. The result is valid until its Unlock or Commit.
func (db *DB) Lock() *Tx {
	db.mu.Lock()
	return &db.guarded
}

// View runs f under the lock, unless the DB is closed or ctx has ended.
func (db *DB) View(ctx context.Context, f func(*Tx) error) error {
	tx := db.Lock()
	defer tx.Unlock()
	if err := tx.CheckReadable(ctx); err != nil {
		return err
	}
	return f(tx)
}

// Update runs f under the lock, and waits until all that it wrote and all that it saw is
// durable. There is no rollback, so f must do its checks first: if it returns an error,
// it must have written nothing.
func (db *DB) Update(ctx context.Context, f func(*Tx) error) error { return db.UpdateBytes(ctx, 0, f) }

// UpdateBytes is Update for an f that writes messages of about that many bytes.
func (db *DB) UpdateBytes(ctx context.Context, size int, f func(*Tx) error) error {
	tx := db.Lock()
	err := tx.AdmitBytes(ctx, size)
	if err == nil {
		err = f(tx)
	}
	if err != nil {
		tx.Unlock()
		return err
	}
	return tx.Commit(ctx)
}

// ViewTopic is View for a topic that must still exist.
func (db *DB) ViewTopic(ctx context.Context, t *state.Topic, f func(*Tx) error) error {
	return db.View(ctx, func(tx *Tx) error { return ifTopicExists(tx, t, f) })
}

// UpdateTopic is Update for a topic that must still exist.
func (db *DB) UpdateTopic(ctx context.Context, t *state.Topic, f func(*Tx) error) error {
	return db.UpdateTopicBytes(ctx, t, 0, f)
}

// UpdateTopicBytes is UpdateBytes for a topic that must still exist.
func (db *DB) UpdateTopicBytes(ctx context.Context, t *state.Topic, size int, f func(*Tx) error) error {
	return db.UpdateBytes(ctx, size, func(tx *Tx) error { return ifTopicExists(tx, t, f) })
}

func ifTopicExists(tx *Tx, t *state.Topic, f func(*Tx) error) error {
	if t.Deleted {
		return TopicDeleted(t)
	}
	return f(tx)
}
