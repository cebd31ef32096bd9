package rebuild

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/brock/brock/internal/archive"
	"github.com/brock/brock/internal/codec"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/format"
	"github.com/brock/brock/internal/replication/objects"
	"github.com/brock/brock/internal/state"
)

// A plan is the state that a restore ends with, and where its chunks are.
type plan struct {
	from     objects.Replica
	snapshot objects.SnapshotID
	manifest objects.Manifest
	limit    int64 // no later commit is taken

	end            objects.End // of the snapshot's generation
	nextGeneration uint64      // 0 if there is none

	image        archive.Image
	time         int64 // of the last commit, or of the snapshot if that is later
	reachedLimit bool
	behind       bool
	halfApplied  bool // the state has a part of a frame, and is of no use

	withMessages []objects.Name // the segments that have any
	streams      []addedStream
}

// An addedStream is one that a frame has added, and that is a blob of its own.
type addedStream struct {
	id     objects.StreamID
	before int64 // the time of the commit before that frame
}

func makePlan(ctx context.Context, from objects.Replica, survey objects.Survey, id objects.SnapshotID, limit int64) (*plan, error) {
	p := &plan{from: from, snapshot: id, limit: limit, time: id.Time}
	if err := p.readState(ctx); err != nil {
		return nil, inSnapshot(id, err)
	}
	p.image.Origin = originOf(survey)
	var err error
	p.end, p.nextGeneration, err = from.EndOf(ctx, p.manifest.Generation, survey.Last)
	if err == nil {
		err = p.replay(ctx)
	}
	if err == nil && !p.reachedLimit && p.end.Unreadable != nil {
		err = p.end.Unreadable
	}
	_, isDamage := errors.AsType[*objects.DamageError](err)
	isPastLimit := isDamage && p.time >= limit && !p.halfApplied
	switch {
	case isPastLimit || err == nil && p.reachedLimit:
		return p, nil
	case err != nil:
		return nil, asObstacle(err, p.time)
	}
	p.behind, err = p.isBehind(ctx, survey)
	return p, err
}

func (p *plan) readState(ctx context.Context) error {
	manifest, err := p.from.Object(ctx, p.snapshot.Name())
	if err != nil {
		return err
	}
	p.manifest = manifest.Manifest
	p.from.OnlySealed = manifest.Key != nil
	in := p.openSnapshot(ctx)
	defer in.stop()
	p.image, err = archive.ReadImage(ctx, in, nil)
	return err
}

func (p *plan) segments() iter.Seq[objects.Name] {
	return func(yield func(objects.Name) bool) {
		for number := p.snapshot.Segment + 1; number <= p.end.Number; number++ {
			if !yield(objects.SegmentName(number)) {
				return
			}
		}
	}
}

// replay applies the frames after the snapshot, as far as the limit and the generation allow.
func (p *plan) replay(ctx context.Context) error {
	for segment := range p.from.Objects(ctx, p.segments()) {
		if segment.Err != nil {
			return segment.Err
		}
		if segment.Segment.Replica != p.end.Replica || segment.Segment.Generation != p.manifest.Generation {
			return &objects.DamageError{Name: segment.Name, Problem: "belongs to another replica"}
		}
		if done, err := p.replaySegment(segment); done || err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (p *plan) replaySegment(segment objects.Fetched) (done bool, err error) {
	for frame, err := range objects.FramesOf(segment.Name, segment.Body) {
		switch {
		case err != nil:
			return false, err
		case frame.Position <= p.manifest.Position:
			continue
		case frame.Position != p.image.Position+1:
			return false, &objects.DamageError{Name: segment.Name, Problem: fmt.Sprintf("has commit %d in the place of %d", frame.Position, p.image.Position+1)}
		case frame.Time > p.limit || frame.Position > p.end.Restorable:
			p.reachedLimit = frame.Time > p.limit
			return true, nil
		}
		p.image.Features = format.Label{Features: p.image.Features}.With(segment.Features...).Features
		if err := p.apply(segment.Name, frame); err != nil {
			return false, err
		}
	}
	return false, nil
}

func (p *plan) apply(segment objects.Name, frame objects.Frame) error {
	s := p.image.State
	hasMessages := false
	err := state.Decode(format.Current, frame.Entries, func(entry state.Entry) error {
		if added, isAdded := s.StreamAddedBy(entry); isAdded {
			id := objects.StreamID{Generation: p.manifest.Generation, Position: frame.Position, Stream: added.Stream}
			p.streams = append(p.streams, addedStream{id, min(p.time, frame.Time-1)})
		}
		_, isAppend := entry.(*state.Append)
		hasMessages = hasMessages || isAppend
		return s.Apply(entry)
	})
	if errors.Is(err, codec.ErrTooNew) {
		return fault.New(fault.ErrInvalid, "the object %s of %s %w", segment, p.from, err)
	}
	if err != nil {
		p.halfApplied = true
		return &objects.DamageError{Name: segment, Problem: fmt.Sprintf("has a commit that cannot be applied (%v)", err)}
	}
	s.TakeGarbage() // nothing has been stored that would have to be deleted
	if count := len(p.withMessages); hasMessages && (count == 0 || p.withMessages[count-1] != segment) {
		p.withMessages = append(p.withMessages, segment)
	}
	p.image.Position, p.time = frame.Position, max(p.time, frame.Time)
	return nil
}

// isBehind reports whether the store is known to have made commits that the plan lacks, and that may be within the limit.
func (p *plan) isBehind(ctx context.Context, survey objects.Survey) (bool, error) {
	if p.limit == latest || p.nextGeneration == 0 {
		return survey.Last.Position > p.image.Position, nil
	}
	next, err := p.from.Header(ctx, objects.SegmentName(p.nextGeneration))
	if errors.Is(err, fault.ErrCorrupt) {
		return true, nil
	}
	return next.Segment.Position != p.image.Position || next.Segment.Time < p.limit, err
}

// endsBefore reports whether the plan stops short of what a later snapshot would have given.
func (p *plan) endsBefore(later objects.SnapshotID) bool {
	if p.nextGeneration != 0 && p.nextGeneration <= later.Segment {
		return true
	}
	return !p.reachedLimit && p.image.Position < p.end.Restorable
}
