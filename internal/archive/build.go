package archive

import (
	"context"
	"errors"
	"io"

	"github.com/brock/brock/internal/datadir"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
	"github.com/brock/brock/internal/store"
)

// putBytes is about how much goes to the new store in one sync.
const putBytes = 4 << 20

type putFunc = func(stream uint64, chunk record.Chunk) error

// build makes a store at path from the chunks that fill puts and the state that
// it returns. After an error, path is as it was.
func build(path string, fill func(putFunc) (*state.State, error)) error {
	return datadir.Build(path, func(dir *datadir.Dir) (err error) {
		db, err := store.Open(dir, nil)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, db.Close()) }()
		var chunks []store.StreamChunk
		size := 0
		s, err := fill(func(stream uint64, chunk record.Chunk) error {
			chunks = append(chunks, store.StreamChunk{Stream: stream, Chunk: chunk})
			if size += chunk.Size(); size < putBytes {
				return nil
			}
			err := db.Put(chunks)
			chunks, size = nil, 0
			return err
		})
		if err != nil {
			return err
		}
		return db.Commit(&store.Checkpoint{Chunks: chunks, State: s.Snapshot(), Snapshot: true})
	})
}

// Restore makes a store at path from a backup.
func Restore(ctx context.Context, in io.Reader, path string) error {
	if ctx == nil || in == nil {
		return fault.New(fault.ErrInvalid, "the context or the reader is nil")
	}
	return build(path, func(put putFunc) (*state.State, error) { return ReadBackup(ctx, in, put) })
}
