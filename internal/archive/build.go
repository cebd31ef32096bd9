package archive

import (
	"cmp"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/brock/brock/internal/crypt"
	"github.com/brock/brock/internal/datadir"
	"github.com/brock/brock/internal/diagnose"
	"github.com/brock/brock/internal/journal"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/store"
)

// putBytes is about how much goes to the new store in one sync.
const putBytes = 4 << 20

// A Sink takes the chunks of a store that is being copied.
type Sink func(stream uint64, chunk record.Chunk) error

// Build makes a store at path from the chunks that fill puts and the image that
// it returns. The store's frame numbers go on from the image's. After an error, path is as it was.
func Build(path string, keys *crypt.Keyring, fill func(Sink) (Image, error)) error {
	err := datadir.Build(path, keys, func(dir *datadir.Dir) (err error) {
		db, err := store.Open(dir, nil)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, db.Close()) }()
		batch := chunkBatch{db: db}
		image, err := fill(batch.put)
		err = cmp.Or(err, batch.storing.Wait())
		if err != nil {
			return err
		}
		// The features may come after the chunks here, because nothing can open the store until it is whole.
		if err := dir.UseFeatures(image.featuresOfContents()...); err != nil {
			return err
		}
		if image.Origin != (datadir.Origin{}) {
			if err := dir.SetOrigin(image.Origin); err != nil {
				return err
			}
		}
		return db.Commit(&store.Checkpoint{Chunks: batch.chunks, State: image.State.Snapshot(), Journal: journal.Closed(image.Position)})
	})
	return diagnose.MarkDiskFull(err)
}

// A chunkBatch gathers chunks until they are worth a sync, and stores them while the next ones are read.
type chunkBatch struct {
	db      *store.Store
	chunks  []store.StreamChunk
	size    int
	storing errgroup.Group
}

func (b *chunkBatch) put(stream uint64, chunk record.Chunk) error {
	b.chunks = append(b.chunks, store.StreamChunk{Stream: stream, Chunk: chunk})
	b.size += chunk.Size()
	if b.size < putBytes {
		return nil
	}
	if err := b.storing.Wait(); err != nil {
		return err
	}
	full := b.chunks
	b.chunks, b.size = nil, 0
	b.storing.Go(func() error { return b.db.Put(full) })
	return nil
}
