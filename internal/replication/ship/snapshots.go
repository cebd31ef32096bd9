package ship

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/brock/brock/internal/archive"
	"github.com/brock/brock/internal/engine/backup"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/replication/objects"
)

const (
	// leastCost is how much a restore may have to read beyond a snapshot, however small the store is.
	leastCost = 256 << 20
	// segmentCost is what the request for a segment counts as, in bytes.
	segmentCost = 256 << 10
	// costPerLook is how much is uploaded between two looks at the size of the store.
	costPerLook = leastCost / 4

	// A store that changes gets snapshotsPerKeep in each Keep, so that old objects can expire. That is tried expiriesPerKeep times.
	snapshotsPerKeep = 3
	expiriesPerKeep  = 12

	lastSnapshotRetry = 10 * time.Minute
)

// A snapshotCost measures what a restore would have to read after the newest snapshot.
type snapshotCost struct {
	bytes atomic.Int64
	grown chan struct{}
}

func newSnapshotCost() *snapshotCost { return &snapshotCost{grown: make(chan struct{}, 1)} }

func (c *snapshotCost) addSegment(size int) { c.add(int64(max(size, segmentCost))) }

func (c *snapshotCost) add(bytes int64) {
	if total := c.bytes.Add(bytes); total/costPerLook != (total-bytes)/costPerLook {
		commit.Nudge(c.grown)
	}
}

// A lastSnapshot is what decides when the next is due.
type lastSnapshot struct {
	at       time.Time
	position uint64
	bytes    int64
}

// shipSnapshots takes the generation's first snapshot, and later ones as they become due. In between it expires old objects.
func (g *generation) shipSnapshots(ctx context.Context) error {
	for isFirst := true; ; isFirst = false {
		last, err := g.keepTryingSnapshot(ctx)
		if errors.Is(err, fault.ErrClosed) && !isFirst {
			return nil // the last frames can do without it
		}
		if err != nil {
			return err
		}
		nextExpiry := time.After(g.expire(ctx))
		for isDue := false; !isDue; isDue = g.snapshotIsDue(last) {
			select {
			case <-g.cost.grown:
			case <-nextExpiry:
				nextExpiry = time.After(g.expire(ctx))
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
}

func (g *generation) keepTryingSnapshot(ctx context.Context) (lastSnapshot, error) {
	// Damage in the store does not pass as an outage does, and each try may upload most of the store before it meets that.
	afterOutage, afterDamage := newBackoff(), backoff{time.Second, lastSnapshotRetry}
	for hasFailed := false; ; hasFailed = true {
		// A target that is full takes no snapshot until these have made room. Without them, orphans would pile up.
		err := g.deleteOrphans(ctx, hasFailed)
		if hasFailed {
			g.expire(ctx)
		}
		var last lastSnapshot
		if err == nil || !hasFailed {
			last, err = g.uploadSnapshot(ctx)
		}
		if err == nil || isFinal(err) {
			return last, err
		}
		if ctx.Err() == nil {
			g.tracker.noteResult(taskSnapshots, err)
		}
		retry := &afterOutage
		if errors.Is(err, fault.ErrCorrupt) {
			retry = &afterDamage
		}
		if !retry.wait(ctx) {
			return lastSnapshot{}, ctx.Err()
		}
	}
}

func (g *generation) uploadSnapshot(ctx context.Context) (last lastSnapshot, err error) {
	id := objects.SnapshotID{Segment: g.chain.last.Load()}
	costBefore := g.cost.bytes.Load()
	blob := &blobWriter{ctx: ctx, uploader: g.uploader, kind: taskSnapshots}
	err = backup.WithImage(ctx, g.db, func(ctx context.Context, image archive.Image, chunks archive.Source) error {
		last.at, last.position = time.Now(), image.Position
		id.Time = g.clock.stamp(last.at)
		blob.name = id.Name()
		blob.manifest.Generation, blob.manifest.Position = g.number, image.Position
		return archive.Backup(ctx, blob, image, chunks, nil) // the parts are encrypted as all objects are
	})
	if err == nil {
		err = g.db.SyncJournal(ctx)
	}
	if err == nil {
		err = blob.finish()
	}
	if err != nil {
		return lastSnapshot{}, err
	}
	g.queue.finishSnapshot(wholeSnapshot{id, last.position})
	g.cost.bytes.Add(-costBefore)
	last.bytes = blob.manifest.Bytes
	return last, nil
}

// snapshotIsDue is false while a backlog only grows, since a snapshot would then be as large as the segments that it replaces.
func (g *generation) snapshotIsDue(last lastSnapshot) bool {
	if g.tracker.lastCommit() <= last.position {
		return false
	}
	if time.Since(last.at) >= g.config.Keep/snapshotsPerKeep {
		return true
	}
	cost := g.cost.bytes.Load()
	return cost >= max(leastCost, last.bytes) && cost >= 2*g.storeSize()
}

func (g *generation) storeSize() (bytes int64) {
	tx := g.db.Lock()
	defer tx.Unlock()
	for _, l := range commit.Paced(tx, tx.State().Ledgers()) {
		bytes += l.Size()
	}
	return bytes
}
