package ship

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/brock/brock/internal/replication/objects"
)

const (
	// deletesAtOnce lets expiry keep up with a writer that makes segments as fast as it can.
	deletesAtOnce = 8
	// expiryRetry keeps a passing failure from staying in the stats for hours.
	expiryRetry = time.Minute
)

// expire deletes what no restore to within Keep needs. It returns how long to wait before the next time.
func (g *generation) expire(ctx context.Context) time.Duration {
	usual := g.config.Keep / expiriesPerKeep
	limited, cancel := context.WithTimeout(ctx, max(usual, minPatience))
	defer cancel()
	err := g.deleteExpired(limited)
	if err == nil || ctx.Err() != nil {
		g.tracker.noteExpiry(nil)
		return usual
	}
	g.tracker.noteExpiry(fmt.Errorf("deleting old objects from %s: %w", g.config.To, err))
	return min(usual, expiryRetry)
}

func (g *generation) deleteExpired(ctx context.Context) error {
	if err := g.uploader.checkPresent(ctx); err != nil {
		return err
	}
	all, err := g.uploader.Snapshots(ctx)
	if err != nil {
		return err
	}
	// Later snapshots are another writer's, which may keep its objects for longer than this one would.
	last := g.chain.last.Load()
	if len(all) == 0 || all[len(all)-1].Segment > last {
		return nil
	}
	oldest, horizon := 0, time.Now().Add(-g.config.Keep).UnixNano()
	for oldest+1 < len(all) && all[oldest+1].Time <= horizon {
		oldest++
	}
	kept := all[oldest:]
	header, err := g.uploader.Header(ctx, kept[0].Name())
	if err != nil {
		return err
	}
	firstStream := objects.StreamID{Generation: header.Manifest.Generation, Position: header.Manifest.Position + 1}.Name()

	// The manifests go first, so that no snapshot is offered once a part of what it needs has gone.
	for _, bound := range []objects.Name{kept[0].Name(), firstStream, firstStream.Part(0), objects.SegmentName(kept[0].Segment)} {
		if err := g.deleteBefore(ctx, bound, func(string) bool { return false }); err != nil {
			return err
		}
	}
	// This also deletes the parts of the snapshots that were given up.
	return g.deleteBefore(ctx, kept[len(kept)-1].Name().Part(0), func(part string) bool {
		return slices.ContainsFunc(kept, func(id objects.SnapshotID) bool { return strings.HasPrefix(part, id.Name().Base) })
	})
}

// deleteOrphans deletes the parts of the snapshots that have been given up since the newest whole one.
// It spares the last of them unless it is known to have failed, since its manifest may still be on its way.
func (g *generation) deleteOrphans(ctx context.Context, lastHasFailed bool) error {
	ctx, cancel := context.WithTimeout(ctx, lastSnapshotRetry)
	defer cancel()
	var newest objects.SnapshotID
	whole, err := g.uploader.Snapshots(ctx)
	if err != nil {
		return err
	}
	if len(whole) > 0 {
		newest = whole[len(whole)-1]
	}
	// A later segment is another writer's.
	bound := objects.SnapshotID{Segment: g.chain.last.Load() + 1}.Name().Part(0)
	if !lastHasFailed {
		bound, err = g.lastSnapshotBefore(ctx, bound, newest)
	}
	if err != nil {
		return err
	}
	afterNewest := objects.SnapshotID{Segment: newest.Segment, Time: newest.Time + 1}.Name().Base
	return g.deleteBefore(ctx, bound, func(part string) bool { return part < afterNewest })
}

// lastSnapshotBefore names the first part of the last snapshot that has been begun since another, and before a bound.
func (g *generation) lastSnapshotBefore(ctx context.Context, bound objects.Name, since objects.SnapshotID) (objects.Name, error) {
	last := since.Name()
	for base, err := range g.uploader.List(ctx, bound.Folder, last.Base) {
		if err != nil {
			return objects.Name{}, err
		}
		if base < bound.Base && bound.IsLike(base) {
			last.Base = base[:len(last.Base)]
		}
	}
	return last.Part(0), nil
}

// deleteBefore deletes the objects that come before a name in its folder, unless they are spared or are not brock's.
func (g *generation) deleteBefore(ctx context.Context, bound objects.Name, isSpared func(base string) bool) error {
	deletes, ctx := errgroup.WithContext(ctx)
	deletes.SetLimit(deletesAtOnce)
	for base, err := range g.uploader.List(ctx, bound.Folder, "") {
		if err != nil {
			deletes.Go(func() error { return err })
		}
		if err != nil || base >= bound.Base || ctx.Err() != nil {
			break
		}
		if bound.IsLike(base) && !isSpared(base) {
			deletes.Go(func() error { return g.uploader.Delete(ctx, objects.Name{Folder: bound.Folder, Base: base}.String()) })
		}
	}
	return deletes.Wait()
}
