package archive

import (
	"context"
	"errors"
	"io"

	"github.com/brock/brock/internal/codec"
	"github.com/brock/brock/internal/crypt"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/format"
	"github.com/brock/brock/internal/progress"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
)

// Restore makes a store of the current format at path, from a backup of either format. With keys, the store is encrypted.
func Restore(ctx context.Context, in io.Reader, path string, keys *crypt.Keyring) error {
	if ctx == nil || in == nil {
		return fault.New(fault.ErrInvalid, "the context or the reader is nil")
	}
	// The backup is opened first, so that a wrong key makes no file.
	r, label, err := openBackup(in, keys)
	if err != nil {
		return err
	}
	return Build(path, keys, func(put Sink) (Image, error) { return readContents(ctx, r, label, put) })
}

// ReadBackup checks a backup, passes its chunks to put, and returns the rest.
func ReadBackup(ctx context.Context, in io.Reader, keys *crypt.Keyring, put Sink) (Image, error) {
	r, label, err := openBackup(in, keys)
	if err != nil {
		return Image{}, err
	}
	return readContents(ctx, r, label, put)
}

// ReadImage is ReadBackup that stops before the chunks.
func ReadImage(ctx context.Context, in io.Reader, keys *crypt.Keyring) (Image, error) {
	r, label, err := openBackup(in, keys)
	if err != nil {
		return Image{}, err
	}
	return readImage(ctx, r, label)
}

// openBackup reads the label, and the key if there is one.
func openBackup(in io.Reader, keys *crypt.Keyring) (*blockReader, format.Label, error) {
	r := newBlockReader(in)
	label, err := r.readLabel()
	if err != nil || !label.Has(format.Encryption) {
		return r, label, err
	}
	if err := r.next(); err != nil {
		return nil, label, err
	}
	if r.kind != blockKey || !crypt.IsRecord(r.body) {
		return nil, label, r.corrupt("it is encrypted, and does not start with its key")
	}
	r.cipher, _ = keys.Unwrap(r.body)
	if r.cipher == nil {
		return nil, label, keys.Refusal("the backup")
	}
	return r, label, nil
}

func readImage(ctx context.Context, r *blockReader, label format.Label) (Image, error) {
	if err := r.next(); err != nil {
		return Image{}, err
	}
	image := Image{State: state.New(), Features: label.Features}
	if label.Version != format.V1 {
		if err := readOrigin(r, &image); err != nil {
			return Image{}, err
		}
	}
	return image, readState(ctx, r, label.Version, image.State)
}

func readContents(ctx context.Context, r *blockReader, label format.Label, put Sink) (Image, error) {
	image, err := readImage(ctx, r, label)
	if err != nil {
		return Image{}, err
	}
	meter := progress.Start(ctx, image.State.Size())
	if err := readChunks(ctx, r, image.State, meter, put); err != nil {
		return Image{}, err
	}
	if err := r.finish(); err != nil {
		return Image{}, err
	}
	meter.Finish()
	return image, nil
}

func readOrigin(r *blockReader, image *Image) error {
	if r.kind != blockOrigin {
		return r.corrupt("it does not say where it was taken")
	}
	if err := codec.Decode(r.body, image.originFields); err != nil {
		return r.undecodable("where it was taken", err)
	}
	return r.next()
}

func readState(ctx context.Context, r *blockReader, version format.Version, s *state.State) error {
	const part = "its topics and cursors"
	snapshot := state.Piece{Format: version, Snapshot: true}
	for r.kind == blockState {
		if err := ctx.Err(); err != nil {
			return err
		}
		page, err := format.Contents(version, r.body)
		if err != nil {
			return r.undecodable(part, err)
		}
		snapshot.Data = append(snapshot.Data, page...)
		if err := r.next(); err != nil {
			return err
		}
	}
	if err := s.Load(snapshot); err != nil {
		return r.undecodable(part, err)
	}
	return nil
}

// readChunks walks the state as Backup did, so each chunk that it asks for must be the next block.
func readChunks(ctx context.Context, r *blockReader, s *state.State, meter *progress.Meter, put Sink) error {
	blockInHand := func(_, seq uint64) (record.Chunk, error) {
		chunk, err := record.ParseChunk(r.body)
		switch {
		case r.kind == blockChunk && errors.Is(err, codec.ErrTooNew):
			return chunk, codec.ErrTooNew
		case r.kind != blockChunk || err != nil || seq < chunk.From || seq > chunk.Last:
			return chunk, errors.New("is not in the backup")
		}
		return chunk, nil
	}
	return Walk(ctx, s, blockInHand, meter, func(stretch Stretch) error {
		if stretch.Lost != nil {
			return stretch.Lost
		}
		if stretch.Chunk.Last != stretch.To {
			return r.corrupt("a chunk of %s goes past its end", s.Describe(stretch.Stream))
		}
		if err := put(stretch.ID, stretch.Chunk); err != nil {
			return err
		}
		return r.next()
	})
}
