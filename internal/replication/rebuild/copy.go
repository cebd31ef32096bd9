package rebuild

import (
	"context"
	"io"
	"iter"
	"maps"
	"slices"

	"github.com/brock/brock/internal/archive"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/format"
	"github.com/brock/brock/internal/progress"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/replication/objects"
	"github.com/brock/brock/internal/state"
)

// maxUnfilled bounds the memory of the chunks that are still being filled, in a store with very many topics.
const maxUnfilled = 16 << 20

// A copier passes on the chunks that a state needs, and checks that none is missing.
type copier struct {
	state *state.State
	sink  archive.Sink
	meter *progress.Meter
	// needed has what each stream still lacks.
	needed map[uint64]record.Extent

	filling  map[uint64]*record.Chunk // from the messages in frames
	unfilled int
	before   map[uint64]int64 // the bytes of each ledger, up to the messages that it has been given
}

// copyChunks gives the sink every chunk that the plan's state refers to.
func (p *plan) copyChunks(ctx context.Context, sink archive.Sink) error {
	s := p.image.State
	c := &copier{state: s, sink: sink, meter: progress.Start(ctx, s.Size()), needed: s.Live(), filling: map[uint64]*record.Chunk{}, before: map[uint64]int64{}}
	if err := p.copySnapshot(ctx, c); err != nil {
		return inSnapshot(p.snapshot, err)
	}
	for _, added := range p.streams {
		if _, isNeeded := c.needed[added.id.Stream]; !isNeeded {
			continue
		}
		if err := p.copyStream(ctx, added.id, c.put); err != nil {
			return asObstacle(err, added.before)
		}
	}
	if err := p.copyMessages(ctx, c); err != nil {
		return asObstacle(err, p.snapshot.Time)
	}
	for _, lacking := range c.needed {
		return fault.New(fault.ErrCorrupt, "%s lacks the sequences %d to %d of stream %d", p.from, lacking.From, lacking.To, lacking.Stream)
	}
	c.meter.Finish()
	return nil
}

// put passes on what is needed of a chunk.
func (c *copier) put(stream uint64, chunk record.Chunk) error {
	needed, isNeeded := c.needed[stream]
	if !isNeeded || chunk.Last < needed.From || chunk.From > needed.From {
		return nil
	}
	if chunk.From < needed.From {
		chunk = chunk.After(needed.From - 1)
	}
	needed.From = chunk.Last + 1
	c.needed[stream] = needed
	if needed.From > needed.To {
		delete(c.needed, stream)
	}
	c.meter.Add(int64(chunk.Size()))
	return c.sink(stream, chunk)
}

func (p *plan) copySnapshot(ctx context.Context, c *copier) error {
	in := p.openSnapshot(ctx)
	defer in.stop()
	image, err := archive.ReadBackup(progress.Muted(ctx), in, nil, c.put)
	if err != nil {
		return err
	}
	for id, l := range c.state.Ledgers() {
		c.before[id] = l.FloorBytes
		if earlier := image.State.Ledger(id); earlier != nil {
			c.before[id] = max(l.FloorBytes, earlier.Bytes)
		}
	}
	return nil
}

func (p *plan) copyStream(ctx context.Context, id objects.StreamID, put archive.Sink) error {
	header, err := p.from.Object(ctx, id.Name())
	if err != nil {
		return err
	}
	for part := range p.from.Parts(ctx, id.Name(), header.Manifest) {
		if part.Err != nil {
			return part.Err
		}
		for chunk, err := range objects.ChunksOf(part.Name, part.Body) {
			if err == nil {
				err = put(id.Stream, chunk)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// copyMessages reads the segments again, for the messages that have not been trimmed by the end.
func (p *plan) copyMessages(ctx context.Context, c *copier) error {
	if len(c.needed) == 0 {
		return nil
	}
	for segment := range p.from.Objects(ctx, slices.Values(p.withMessages)) {
		if segment.Err != nil {
			return segment.Err
		}
		for frame, err := range objects.FramesOf(segment.Name, segment.Body) {
			if err == nil && p.manifest.Position < frame.Position && frame.Position <= p.image.Position {
				err = state.Decode(format.Current, frame.Entries, c.addMessages)
			}
			if err != nil {
				return err
			}
		}
	}
	return c.flush()
}

func (c *copier) addMessages(entry state.Entry) error {
	add, isAppend := entry.(*state.Append)
	if !isAppend {
		return nil
	}
	l := c.state.Ledger(add.Ledger)
	for i, body := range add.Bodies {
		if seq := add.First + uint64(i); l != nil && seq > l.Floor {
			if err := c.addMessage(l.ID, record.Record{Seq: seq, Time: add.Time, Body: body}); err != nil {
				return err
			}
		}
	}
	if c.unfilled > maxUnfilled {
		return c.flush()
	}
	return nil
}

func (c *copier) addMessage(ledger uint64, r record.Record) error {
	before := record.Totals{Bytes: c.before[ledger]}
	chunk := c.filling[ledger]
	switch {
	case chunk == nil:
		chunk = &record.Chunk{From: r.Seq, Before: before}
		c.filling[ledger] = chunk
	case !chunk.Fits(len(r.Body)):
		c.unfilled -= chunk.Size()
		if err := c.put(ledger, *chunk); err != nil {
			return err
		}
		*chunk = c.next(chunk, before, len(r.Body))
	}
	size := chunk.Size()
	chunk.Add(r)
	c.unfilled += chunk.Size() - size
	c.before[ledger] += int64(len(r.Body))
	return nil
}

// next gives a chunk all its room at once, which spares it from growing. With many, that room would not be bounded.
func (c *copier) next(full *record.Chunk, before record.Totals, size int) record.Chunk {
	if len(c.filling)*record.ChunkSize > maxUnfilled {
		return full.NextWithRoom(before, 0)
	}
	return full.NextFor(before, size)
}

func (c *copier) flush() error {
	for _, ledger := range slices.Sorted(maps.Keys(c.filling)) {
		if err := c.put(ledger, *c.filling[ledger]); err != nil {
			return err
		}
	}
	clear(c.filling)
	c.unfilled = 0
	return nil
}

// A snapshotReader joins the parts of a snapshot, which are a backup.
type snapshotReader struct {
	next func() (objects.Fetched, bool)
	stop func()
	rest []byte
}

func (p *plan) openSnapshot(ctx context.Context) *snapshotReader {
	next, stop := iter.Pull(p.from.Parts(ctx, p.snapshot.Name(), p.manifest))
	return &snapshotReader{next: next, stop: stop}
}

func (r *snapshotReader) Read(buf []byte) (int, error) {
	for len(r.rest) == 0 {
		part, ok := r.next()
		if !ok {
			return 0, io.EOF
		}
		if part.Err != nil {
			return 0, part.Err
		}
		r.rest = part.Body
	}
	count := copy(buf, r.rest)
	r.rest = r.rest[count:]
	return count, nil
}
