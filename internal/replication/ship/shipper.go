// Package ship keeps a replica of an open store up to date.
//
// Its work is divided into generations, within which the replica gets every frame. Each starts with a segment and a
// snapshot. Three goroutines then upload side by side, so that nothing large holds up the frames: one the
// segments, one the snapshots, and one the streams that go through no frame. If they fall too far behind, the next generation starts.
package ship

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/replication/objects"
)

// stopGrace is how long a Shipper that is told to stop goes on uploading what is left.
const stopGrace = 10 * time.Second

// ErrFenced is replica.ErrFenced.
var ErrFenced = errors.New("brock: fenced")

// Config is replica.Config, with the defaults filled in.
type Config struct {
	To             objects.Target
	Interval, Keep time.Duration
	QueueBytes     int64
}

// A Shipper runs once.
type Shipper struct {
	db       *commit.DB
	config   Config
	uploader *uploader
	chain    *chain
	tracker  *tracker
	clock    clock

	started atomic.Bool
	queue   atomic.Pointer[queue] // that of the generation, or nil between two
}

// New claims the target for a store, which fences any other writer.
func New(ctx context.Context, db *commit.DB, config Config) (*Shipper, error) {
	if err := db.View(ctx, (*commit.Tx).CheckFollowable); err != nil {
		return nil, err
	}
	s := &Shipper{db: db, config: config}
	logger := func() *slog.Logger { return db.Logger().With("dir", db.Dir().Path, "replica", config.To.String()) }
	s.tracker = newTracker(logger, config.Interval)
	s.uploader = newUploader(objects.Replica{Target: config.To, Keys: db.Dir().Keys}, s.tracker)
	var err error
	s.chain, err = claim(ctx, db, s.uploader)
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Follow is part of commit.Follower.
func (s *Shipper) Follow(position uint64, entries []byte, streams []record.Extent) {
	now := time.Now()
	s.tracker.noteCommit(position, now)
	frame := objects.Frame{Position: position, Time: s.clock.stamp(now), Entries: entries}
	if q := s.queue.Load(); q == nil || !q.add(frame, streams) {
		s.db.ReleaseStreams(streams...)
	}
}

// Status is part of commit.Follower.
func (s *Shipper) Status() commit.ReplicaStatus {
	status := s.tracker.status()
	status.Target = s.config.To.String()
	return status
}

// Sync returns when all that has been committed can be restored.
func (s *Shipper) Sync(ctx context.Context) error {
	position, err := s.db.Position(ctx)
	if err != nil {
		return err
	}
	return s.tracker.await(ctx, position)
}

// Run ships until ctx ends, the store closes, or another writer takes over.
func (s *Shipper) Run(ctx context.Context) (err error) {
	if ctx == nil {
		return fault.New(fault.ErrInvalid, "the context is nil")
	}
	if s.started.Swap(true) {
		return fault.New(fault.ErrBusy, "a Replicator runs only once")
	}
	defer func() { s.tracker.finish(err) }()
	if err := s.db.View(context.WithoutCancel(ctx), func(tx *commit.Tx) error { return tx.Follow(s) }); err != nil {
		return err
	}
	defer func() {
		tx := s.db.Lock()
		defer tx.Unlock()
		tx.Unfollow(err != nil)
	}()
	s.tracker.noteCommit(s.chain.claimedAt, time.Now())

	working, stop := context.WithCancel(context.WithoutCancel(ctx))
	var unfinished error
	var stopping sync.WaitGroup
	stopping.Go(func() {
		defer stop()
		select {
		case <-working.Done():
			return
		case <-ctx.Done():
		case <-s.db.Closing():
		}
		unfinished = s.finishUploading(working)
	})
	err = s.shipGenerations(working)
	if errors.Is(err, fault.ErrClosed) {
		err = fmt.Errorf("brock: %s lacks the newest commits, since the Log was closed before they were uploaded: %w", s.config.To, err)
	}
	stop()
	stopping.Wait()
	return cmp.Or(err, unfinished)
}

func (s *Shipper) finishUploading(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, stopGrace)
	defer cancel()
	// A store that has closed or failed gives no position, and has had its last frame.
	position, _ := s.db.Position(ctx)
	for wanted := max(position, s.tracker.lastCommit()); ; {
		if err := s.tracker.await(ctx, wanted); err != nil {
			return fmt.Errorf("brock: replication has stopped with %s behind by %v: %w", s.config.To, s.tracker.status().Lag.Round(time.Millisecond), err)
		}
		// The last segment may have carried a later compaction or sort. Without its result, a restore would report that it is behind.
		uploaded := s.tracker.lastUploaded()
		if uploaded <= wanted {
			return nil
		}
		wanted = uploaded
	}
}

// isFinal reports whether an error leaves no point in trying again.
func isFinal(err error) bool { return errors.Is(err, ErrFenced) || errors.Is(err, fault.ErrClosed) }

// shipGenerations returns an error that is final, or nil once ctx has ended.
func (s *Shipper) shipGenerations(ctx context.Context) error {
	for retry := newBackoff(); ; {
		err := s.shipGeneration(ctx, &retry)
		if isFinal(err) {
			return err
		}
		if ctx.Err() != nil {
			return nil
		}
		s.tracker.noteRestart(err)
		for err != nil && retry.wait(ctx) {
			err = s.chain.startGeneration(ctx, s.db)
			if isFinal(err) {
				return err
			}
			if ctx.Err() == nil {
				s.tracker.noteResult(taskSegments, err)
			}
		}
	}
}

// shipGeneration returns why the generation that the chain has started cannot go on.
func (s *Shipper) shipGeneration(ctx context.Context, retry *backoff) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	g := &generation{Shipper: s, number: s.chain.last.Load(), queue: newQueue(s.config.QueueBytes), cost: newSnapshotCost()}
	s.queue.Store(g.queue)
	defer func() {
		s.queue.Store(nil)
		s.db.ReleaseStreams(g.queue.close()...)
		if g.wasRestorable {
			*retry = newBackoff()
		}
	}()
	group, ctx := errgroup.WithContext(ctx)
	for _, work := range []func(context.Context) error{g.shipSegments, g.shipSnapshots, g.shipStreams, g.queue.awaitOverflow} {
		group.Go(func() error { return work(ctx) })
	}
	return group.Wait()
}

// A generation is a stretch of the replica in which no frame is missing.
type generation struct {
	*Shipper
	number uint64 // of its first segment
	queue  *queue
	cost   *snapshotCost

	wasRestorable bool // only shipSegments sets it
}

// A clock gives times that always rise, so that a time names one commit.
type clock struct{ last atomic.Int64 }

func (c *clock) stamp(now time.Time) int64 {
	for {
		last := c.last.Load()
		if next := max(now.UnixNano(), last+1); c.last.CompareAndSwap(last, next) {
			return next
		}
	}
}
