package rebuild

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/replication/objects"
)

// Span is replica.Span.
type Span struct {
	From, To      time.Time
	Snapshots     int
	SnapshotBytes int64
}

// Spans returns one for each generation that has a snapshot, with the oldest first.
func Spans(ctx context.Context, r objects.Replica) (spans []Span, err error) {
	survey, err := r.Survey(ctx)
	if err != nil {
		return nil, err
	}
	end := survey.Last
	for _, id := range slices.Backward(survey.Snapshots) {
		header, err := r.Header(ctx, id.Name())
		if isDueToExpiry(ctx, r, id, err) {
			break
		}
		if err != nil {
			return nil, err
		}
		if len(spans) == 0 || header.Manifest.Generation < end.Generation {
			end, _, err = r.EndOf(ctx, header.Manifest.Generation, end)
			if err != nil {
				return nil, err
			}
			spans = append(spans, Span{To: objects.TimeOf(max(end.Time, id.Time)), SnapshotBytes: header.Manifest.Bytes})
		}
		span := &spans[len(spans)-1]
		span.From = objects.TimeOf(id.Time)
		span.Snapshots++
	}
	slices.Reverse(spans)
	return spans, nil
}

// A Finding is damage that Verify has met.
type Finding struct {
	Err error
	// IsPast says that a later snapshot does without the object.
	IsPast bool
}

// Verify does all the reading of a restore from each snapshot up to the next, and returns the first damage that each meets.
func Verify(ctx context.Context, r objects.Replica) (damage []Finding, err error) {
	survey, err := r.Survey(ctx)
	if err != nil {
		return nil, err
	}
	if len(survey.Snapshots) == 0 {
		return nil, errNoSnapshot(r)
	}
	for i, id := range survey.Snapshots {
		limit := int64(latest)
		if i+1 < len(survey.Snapshots) {
			limit = max(survey.Snapshots[i+1].Time, id.Time+1)
		}
		err := verifyFrom(ctx, r, survey, id, limit)
		if isDueToExpiry(ctx, r, id, err) {
			continue
		}
		if _, isDamage := errors.AsType[*objects.DamageError](err); isDamage {
			damage = append(damage, Finding{err, limit != latest})
		} else if err != nil {
			return damage, err
		}
	}
	return damage, nil
}

func verifyFrom(ctx context.Context, r objects.Replica, survey objects.Survey, id objects.SnapshotID, limit int64) error {
	p, err := makePlan(ctx, r, survey, id, limit)
	if err != nil {
		return err
	}
	discard := func(uint64, record.Chunk) error { return nil }
	if err := p.copyChunks(ctx, discard); err != nil {
		return err
	}
	// A restore to an earlier time would need these.
	live := p.image.State.Live()
	for _, added := range p.streams {
		if _, wasRead := live[added.id.Stream]; wasRead {
			continue
		}
		if err := p.copyStream(ctx, added.id, discard); err != nil {
			return asObstacle(err, added.before)
		}
	}
	return nil
}
