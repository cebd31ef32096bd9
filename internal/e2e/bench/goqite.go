package main

import (
	"context"
	"database/sql"
	"errors"
	"path/filepath"

	_ "github.com/mattn/go-sqlite3" // the driver that goqite's README uses
	"maragu.dev/goqite"
)

// goqiteTable has the columns and the index that goqite's queries need.
const goqiteTable = `
CREATE TABLE goqite (
	id       TEXT PRIMARY KEY DEFAULT (hex(randomblob(16))),
	queue    TEXT NOT NULL,
	body     BLOB NOT NULL,
	priority INTEGER NOT NULL DEFAULT 0,
	received INTEGER NOT NULL DEFAULT 0,
	timeout  TEXT NOT NULL,
	created  TEXT NOT NULL DEFAULT (datetime('now', 'subsec'))
);
CREATE INDEX next_message ON goqite (queue, priority DESC, created);`

type goqiteSystem struct {
	db    *sql.DB
	queue *goqite.Queue
}

// openGoqite syncs each transaction, over one connection.
func openGoqite(ctx context.Context, dir string) (system, error) {
	db, err := sql.Open("sqlite3", filepath.Join(dir, "queue.db")+"?_journal=WAL&_sync=FULL")
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	_, err = db.ExecContext(ctx, goqiteTable)
	return &goqiteSystem{db, goqite.New(goqite.NewOpts{DB: db, Name: "t"})}, err
}

func (g *goqiteSystem) publish(ctx context.Context, payloads [][]byte) error {
	tx, err := g.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	for _, payload := range payloads {
		if err := g.queue.SendTx(ctx, tx, goqite.Message{Body: payload}); err != nil {
			return errors.Join(err, tx.Rollback())
		}
	}
	return tx.Commit()
}

func (*goqiteSystem) subscribe(context.Context, string, consumption) (consumer, error) {
	return nil, errors.ErrUnsupported // it is a queue, with no subscriptions
}

func (g *goqiteSystem) close() error { return g.db.Close() }
