package ship

import (
	"context"
	"fmt"

	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/replication/objects"
)

// shipStreams uploads survivors, layers of keys and sorted runs. It reads them from the store, since they can be far larger than the queue.
func (g *generation) shipStreams(ctx context.Context) error {
	for {
		stream, err := g.queue.nextStream(ctx)
		if err != nil {
			return err
		}
		if err := g.uploadStream(ctx, stream); err != nil {
			return err
		}
		g.queue.finishStream()
		g.db.ReleaseStreams(stream.Extent)
	}
}

func (g *generation) uploadStream(ctx context.Context, stream waitingStream) error {
	id := objects.StreamID{Generation: g.number, Position: stream.position, Stream: stream.Stream}
	blob := &blobWriter{ctx: ctx, uploader: g.uploader, kind: taskStreams, name: id.Name()}
	var encoded []byte
	for seq := stream.From; seq <= stream.To; {
		chunk, err := g.readChunk(stream.Stream, seq)
		if err != nil {
			return fmt.Errorf("reading stream %d of the store: a chunk %w", stream.Stream, err)
		}
		encoded = objects.AppendChunk(encoded[:0], &chunk)
		if _, err := blob.Write(encoded); err != nil {
			return err
		}
		seq = chunk.Last + 1
	}
	err := blob.finish()
	g.cost.add(blob.manifest.Bytes)
	return err
}

func (g *generation) readChunk(stream, seq uint64) (record.Chunk, error) {
	tx := g.db.Lock()
	defer tx.Unlock()
	return tx.ReadChunk(stream, seq)
}
