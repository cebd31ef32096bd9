package ship

import (
	"context"
	"time"
)

// shipSegments uploads the frames. A segment also tells how far the blobs have come, and only that lets a Sync
// return. So nothing that a fenced writer uploads beside the chain is ever relied on.
func (g *generation) shipSegments(ctx context.Context) error {
	var said standing
	for {
		if err := g.awaitSegment(ctx, said); err != nil {
			return err
		}
		var b *batch
		b, said = g.queue.take()
		header := &g.chain.header
		header.Position, header.Restorable = max(header.Position, said.position), said.restorable
		if said.snapshot.Segment != 0 {
			header.Snapshot = said.snapshot
		}
		if err := g.chain.append(ctx, g.db, b.body); err != nil {
			return err
		}
		if said.isRestorable {
			g.wasRestorable = true
			g.tracker.noteRestorable(said)
		}
		g.cost.addSegment(len(b.body))
		if cap(b.body) > 2*objectSize {
			g.chain.encoded = nil // a huge commit leaves no huge buffer
		} else if cap(b.body) > 0 {
			batches.Put(b)
		}
	}
}

func (g *generation) awaitSegment(ctx context.Context, said standing) error {
	for {
		var timeout <-chan time.Time
		if at, isDue := g.queue.due(said, g.config.Interval, g.tracker.highestAwaited()); isDue {
			if !time.Now().Before(at) {
				return ctx.Err()
			}
			timeout = time.After(time.Until(at))
		}
		select {
		case <-timeout:
		case <-g.queue.forChain:
		case <-g.tracker.awaited:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
