package archive

import (
	"context"
	"io"
	"slices"

	"github.com/brock/brock/internal/codec"
	"github.com/brock/brock/internal/crypt"
	"github.com/brock/brock/internal/datadir"
	"github.com/brock/brock/internal/format"
	"github.com/brock/brock/internal/progress"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
)

// An Image is a whole store as of one commit, apart from its chunks. Nothing else may be using its State.
type Image struct {
	State *state.State
	// Position is the number of the last frame that the image holds. It is 0 in a backup of format 1.
	Position uint64
	Features []format.Feature
	// Origin is set only for a store that is built from a replica.
	Origin datadir.Origin
}

// featuresOfContents leaves out encryption, which each copy has or lacks by itself.
func (image *Image) featuresOfContents() []format.Feature {
	return slices.DeleteFunc(slices.Clone(image.Features), func(f format.Feature) bool { return f == format.Encryption })
}

// originFields codes the origin block, which says where in the store's history the backup was taken.
func (image *Image) originFields(c *codec.Codec) {
	c.Uint(1, &image.Position)
	c.Require(image.Position < record.MaxSeq)
}

// Backup writes an image and every chunk that it refers to, in the current format.
// With keys it has a data key of its own, so that it gives away nothing of the store's.
func Backup(ctx context.Context, out io.Writer, image Image, source Source, keys *crypt.Keyring) error {
	label := format.Label{}.With(image.featuresOfContents()...)
	if keys != nil {
		label = label.With(format.Encryption)
	}
	if _, err := io.WriteString(out, label.Text(format.BackupTitle)); err != nil {
		return err
	}
	w := blockWriter{out: out}
	if cipher := keys.NewCipher(); cipher != nil {
		if err := w.write(blockKey, func(buf []byte) []byte { return append(buf, keys.Wrap(cipher)...) }); err != nil {
			return err
		}
		w.cipher = cipher
	}
	meter := progress.Start(ctx, image.State.Size())
	if err := w.write(blockOrigin, func(buf []byte) []byte { return codec.Append(buf, image.originFields) }); err != nil {
		return err
	}
	for page := range slices.Chunk(image.State.Snapshot().Data, record.ChunkSize) {
		err := w.write(blockState, func(buf []byte) []byte { return append(format.AppendEnvelope(buf), page...) })
		if err != nil {
			return err
		}
	}
	err := Walk(ctx, image.State, source, meter, func(stretch Stretch) error {
		if stretch.Lost != nil {
			return stretch.Lost
		}
		return w.write(blockChunk, stretch.Chunk.AppendTo)
	})
	if err != nil {
		return err
	}
	if err := w.write(blockEnd, func(buf []byte) []byte { return buf }); err != nil {
		return err
	}
	meter.Finish()
	return nil
}
