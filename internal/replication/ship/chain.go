package ship

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync/atomic"
	"time"

	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/replication/objects"
)

// MinKeep is the least time for which a segment stays in a replica.
const MinKeep = time.Minute

// A chain appends segments. One goroutine uses it at a time, apart from last.
type chain struct {
	uploader  *uploader
	header    objects.Segment // of the next segment
	claimedAt uint64          // the store's position when it claimed the replica
	last      atomic.Uint64   // the newest segment, which this writer has created

	heldAt  time.Time // no other writer had taken over by then
	encoded []byte
}

// errAbandoned says that a number is taken by a segment of this writer's, whose upload it had given up.
var errAbandoned = errors.New("an upload that was given up has arrived")

// startGeneration appends a segment which says that frames may be missing before it.
func (c *chain) startGeneration(ctx context.Context, db *commit.DB) error {
	for {
		if err := c.prepareStart(ctx, db); err != nil {
			return err
		}
		err := c.append(ctx, db, nil)
		if !errors.Is(err, errAbandoned) {
			return err
		}
		c.last.Add(1)
	}
}

func (c *chain) prepareStart(ctx context.Context, db *commit.DB) error {
	position, err := db.Position(ctx)
	if err != nil {
		return err
	}
	c.header.Generation, c.header.Position, c.header.Restorable = c.last.Load()+1, position, 0
	return nil
}

// append keeps trying to create the next segment, with frames in its body.
func (c *chain) append(ctx context.Context, db *commit.DB, body []byte) error {
	if err := c.encode(ctx, db, body); err != nil {
		return err
	}
	return c.uploader.keepTrying(ctx, taskSegments, func() error { return c.createNext(ctx) })
}

func (c *chain) encode(ctx context.Context, db *commit.DB, body []byte) error {
	// The replica must never have a position that a power cut could take from the store, which would then use it again.
	if err := db.SyncJournal(ctx); err != nil {
		return err
	}
	c.header.Time = time.Now().UnixNano()
	header := objects.Header{Features: db.Dir().Label().Features, Segment: c.header}
	c.encoded = c.uploader.encoder.Append(c.encoded[:0], objects.SegmentName(c.last.Load()+1), header, body)
	return nil
}

// createNext tries once to create the segment that has been encoded.
func (c *chain) createNext(ctx context.Context) error {
	number, began := c.last.Load()+1, time.Now()
	name := objects.SegmentName(number)
	err := c.uploader.createOnce(ctx, name, c.encoded)
	if errors.Is(err, fs.ErrExist) {
		err = c.judgeOccupant(ctx, name)
	}
	// After a long pause the number may have been free only because another writer's segment has expired.
	// Both clocks are asked, since the monotonic one stands still while a machine sleeps.
	if err == nil && max(time.Since(c.heldAt), time.Since(c.heldAt.Round(0))) > MinKeep/2 {
		err = c.checkNothingAfter(ctx, number)
	}
	if err != nil {
		return err
	}
	c.last.Store(number)
	c.heldAt = began
	return nil
}

// judgeOccupant returns nil if the segment that has a name is the one that was to be created.
func (c *chain) judgeOccupant(ctx context.Context, name objects.Name) error {
	ctx, cancel := context.WithTimeout(ctx, patienceFor(len(c.encoded)))
	defer cancel()
	stored, err := c.uploader.Read(ctx, name.String())
	if err != nil {
		return fmt.Errorf("reading %s from %s: %w", name, c.uploader.Target, err)
	}
	if bytes.Equal(stored, c.encoded) {
		return nil // an earlier try got through
	}
	if occupant, err := c.uploader.HeaderIn(name, stored); err == nil && occupant.Segment.Writer == c.header.Writer {
		return errAbandoned
	}
	return c.fenced()
}

// checkNothingAfter returns ErrFenced if there is a later segment.
func (c *chain) checkNothingAfter(ctx context.Context, number uint64) error {
	ctx, cancel := context.WithTimeout(ctx, minPatience)
	defer cancel()
	for _, err := range c.uploader.SegmentsAfter(ctx, number) {
		if err != nil {
			return err
		}
		return c.fenced()
	}
	return nil
}

func (c *chain) fenced() error {
	return fault.New(ErrFenced, "another writer has taken over %s; what this store commits from now on is in no replica", c.uploader.Target)
}
