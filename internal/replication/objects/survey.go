package objects

import (
	"context"
	"fmt"
	"iter"
	"slices"
)

// A Survey is what a replica holds at one moment.
type Survey struct {
	// Snapshots has the oldest first. It includes one that the chain vouches for, even if that has gone missing.
	Snapshots []SnapshotID
	// Head is the number of the last segment, or 0 if the target is empty.
	Head uint64
	// Last is the newest segment that can be read.
	Last End
}

// Survey lists the snapshots, and only the segments after the newest of them.
func (r Replica) Survey(ctx context.Context) (s Survey, err error) {
	s.Snapshots, err = r.Snapshots(ctx)
	if err != nil {
		return Survey{}, err
	}
	if len(s.Snapshots) > 0 {
		s.Head = s.Snapshots[len(s.Snapshots)-1].Segment
	}
	first := max(s.Head, 1)
	for number, err := range r.SegmentsAfter(ctx, s.Head) {
		if err != nil {
			return Survey{}, err
		}
		s.Head = number
	}
	if s.Head == 0 {
		return s, nil
	}
	s.Last, err = r.lastReadable(ctx, s.Head)
	if err != nil {
		return Survey{}, err
	}
	// It may also have become whole since the listing.
	if vouched := s.Last.Snapshot; vouched.Segment >= first && !slices.Contains(s.Snapshots, vouched) {
		s.Snapshots = append(s.Snapshots, vouched)
	}
	return s, nil
}

// Snapshots lists the whole ones, with the oldest first.
func (r Replica) Snapshots(ctx context.Context) (ids []SnapshotID, err error) {
	for id, err := range listed(ctx, r, Name{Folder: Snapshots}, parseSnapshot) {
		if err != nil {
			return nil, err
		}
		ids = append(ids, id)
	}
	return ids, nil
}

// SegmentsAfter lists the numbers of the later segments.
func (r Replica) SegmentsAfter(ctx context.Context, number uint64) iter.Seq2[uint64, error] {
	return listed(ctx, r, SegmentName(number), parseSegment)
}

// listed yields what follows a name in its folder. It passes over names that are not brock's, such as a file manager leaves.
func listed[T any](ctx context.Context, r Replica, after Name, parse func(string) (T, bool)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for base, err := range r.List(ctx, after.Folder, after.Base) {
			id, ok := parse(base)
			if err != nil {
				yield(id, fmt.Errorf("listing %s in %s: %w", after.Folder, r, err))
				return
			}
			if ok && !yield(id, nil) {
				return
			}
		}
	}
}

// readAhead is how many objects are fetched at once. It hides the delay of each request, and bounds the memory.
const readAhead = 4

// A Fetched is an object, or why it could not be had.
type Fetched struct {
	Object
	Name Name
	Err  error
}

// Objects yields the objects with the names, in order, and fetches the next few meanwhile.
func (r Replica) Objects(ctx context.Context, names iter.Seq[Name]) iter.Seq[Fetched] {
	return func(yield func(Fetched) bool) {
		ctx, cancel := context.WithCancel(ctx)
		var coming []chan Fetched
		defer func() {
			cancel()
			for _, result := range coming {
				<-result
			}
		}()
		yieldFirst := func() bool {
			first := coming[0]
			coming = coming[1:]
			return yield(<-first)
		}
		for name := range names {
			result := make(chan Fetched, 1)
			coming = append(coming, result)
			go func() {
				o, err := r.Object(ctx, name)
				result <- Fetched{o, name, err}
			}()
			if len(coming) == readAhead && !yieldFirst() {
				return
			}
		}
		for len(coming) > 0 {
			if !yieldFirst() {
				return
			}
		}
	}
}

// Parts yields the parts of a blob.
func (r Replica) Parts(ctx context.Context, blob Name, manifest Manifest) iter.Seq[Fetched] {
	return r.Objects(ctx, func(yield func(Name) bool) {
		for number := range manifest.Parts {
			if !yield(blob.Part(number)) {
				return
			}
		}
	})
}
