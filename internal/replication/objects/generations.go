package objects

import (
	"context"
	"errors"
)

// mostDamagedInARow bounds the search for a segment that can be read.
const mostDamagedInARow = 100

// An End is the last segment of a generation that can be read.
type End struct {
	Segment
	Number uint64
	// Unreadable is the segment after it, if that may belong to the generation too.
	Unreadable *DamageError
}

// EndOf walks back from a later end, one generation at a time, and returns that of a generation.
// It also returns the number of the segment that starts the next generation, or 0 if it has passed none.
func (r Replica) EndOf(ctx context.Context, generation uint64, later End) (end End, next uint64, err error) {
	for end = later; end.Generation > generation && err == nil; {
		next = end.Generation
		end, err = r.lastReadable(ctx, next-1)
	}
	return end, next, err
}

// lastReadable looks back from a segment.
func (r Replica) lastReadable(ctx context.Context, last uint64) (end End, err error) {
	for end.Number = last; end.Number > 0 && last-end.Number < mostDamagedInARow; end.Number-- {
		header, err := r.Header(ctx, SegmentName(end.Number))
		damage, isDamage := errors.AsType[*DamageError](err)
		if !isDamage {
			end.Segment = header.Segment
			return end, err
		}
		end.Unreadable = damage
	}
	if end.Unreadable == nil {
		return End{}, &DamageError{SegmentName(last), "is missing"}
	}
	return End{}, end.Unreadable
}
