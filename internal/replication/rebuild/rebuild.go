// Package rebuild makes a store from a replica, and checks and describes replicas.
//
// A restore reads twice. It first replays the frames onto the state of a snapshot, which shows what is
// still needed at the end. It then copies only that, so it takes no more space than the store had.
package rebuild

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/brock/brock/internal/archive"
	"github.com/brock/brock/internal/datadir"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/replication/objects"
	"github.com/brock/brock/internal/state"
)

// latest is the time of a restore that leaves nothing out.
const latest = math.MaxInt64

// Report is replica.RestoreReport.
type Report struct {
	Restored, Existed bool
	Time              time.Time
	Behind            bool
	Damaged           []string
}

// An ObstacleError is damage that keeps a restore from going as far as it was asked to.
type ObstacleError struct {
	*objects.DamageError
	// Until is a time that a restore can reach, or zero if there is none.
	Until time.Time
}

// Unwrap gives the damage.
func (o *ObstacleError) Unwrap() error { return o.DamageError }

// Restore makes a store at path as it was at a time, or at its latest if that is zero.
func Restore(ctx context.Context, from objects.Replica, path string, at time.Time) (Report, error) {
	survey, err := from.Survey(ctx)
	if err != nil {
		return Report{}, err
	}
	return restoreBesideExpiry(ctx, from, survey, path, at)
}

// restoreBesideExpiry starts again if the survey proves to be out of date.
func restoreBesideExpiry(ctx context.Context, from objects.Replica, survey objects.Survey, path string, at time.Time) (Report, error) {
	report, err := restore(ctx, from, survey, path, at)
	if len(survey.Snapshots) > 0 && isDueToExpiry(ctx, from, survey.Snapshots[0], err) {
		return Restore(ctx, from, path, at)
	}
	return report, err
}

// isDueToExpiry reports whether damage may only be the work of a running writer, which has deleted a snapshot since it was listed.
func isDueToExpiry(ctx context.Context, r objects.Replica, id objects.SnapshotID, cause error) bool {
	if !errors.Is(cause, fault.ErrCorrupt) {
		return false
	}
	left, err := r.Snapshots(ctx)
	return err == nil && len(left) > 0 && left[0].Name().Base > id.Name().Base
}

// RestoreIfMissing is Restore that leaves a store which is there alone, and takes a replica with nothing to restore for a first start.
func RestoreIfMissing(ctx context.Context, from objects.Replica, path string, at time.Time) (Report, error) {
	if exists, err := datadir.HoldsStore(path); exists || err != nil {
		return Report{Existed: exists}, err
	}
	survey, err := from.Survey(ctx)
	switch {
	case err != nil || survey.Head == 0:
		return Report{}, err
	case len(survey.Snapshots) > 0:
		return restoreBesideExpiry(ctx, from, survey, path, at)
	}
	// The first writer was lost before its first snapshot. Only a store that comes from the replica may follow it.
	empty := archive.Image{State: state.New(), Origin: originOf(survey)}
	err = archive.Build(path, from.Keys, func(archive.Sink) (archive.Image, error) { return empty, nil })
	return Report{Behind: survey.Last.Position > 0}, err
}

func originOf(survey objects.Survey) datadir.Origin {
	return datadir.Origin{Replica: survey.Last.Replica, Segment: survey.Head}
}

func restore(ctx context.Context, from objects.Replica, survey objects.Survey, path string, at time.Time) (Report, error) {
	limit := limitOf(at)
	candidates := slices.DeleteFunc(slices.Clone(survey.Snapshots), func(id objects.SnapshotID) bool { return id.Time > limit })
	switch {
	case len(survey.Snapshots) == 0:
		return Report{}, errNoSnapshot(from)
	case len(candidates) == 0:
		oldest := objects.TimeOf(survey.Snapshots[0].Time)
		return Report{}, fault.New(fault.ErrNotFound, "%s goes back only to %s", from, oldest.Format(time.RFC3339Nano))
	}

	// A damaged snapshot costs nothing if the frames after an older one lead to the same commit.
	var damaged []string
	var first *snapshotError
	for _, id := range slices.Backward(candidates) {
		p, err := makePlan(ctx, from, survey, id, limit)
		if err == nil && first != nil && p.endsBefore(first.id) {
			// If a later writer's clock was behind, the plan's own time would choose the damaged snapshot again.
			return Report{}, &ObstacleError{first.DamageError, objects.TimeOf(min(p.time, first.id.Time-1))}
		}
		if err == nil {
			err = archive.Build(path, from.Keys, func(put archive.Sink) (archive.Image, error) { return p.image, p.copyChunks(ctx, put) })
		}
		damage, isInSnapshot := errors.AsType[*snapshotError](err)
		switch {
		case err == nil:
			return Report{Restored: true, Time: objects.TimeOf(p.time), Behind: p.behind, Damaged: damaged}, nil
		case !isInSnapshot:
			return Report{}, err
		case first == nil:
			first = damage
		}
		damaged = append(damaged, damage.Name.String())
	}
	return Report{}, &ObstacleError{DamageError: first.DamageError}
}

func limitOf(at time.Time) int64 {
	switch {
	case at.IsZero() || at.After(time.Unix(0, latest)):
		return latest
	case at.Before(time.Unix(0, 0)):
		return 0
	}
	return at.UnixNano()
}

func errNoSnapshot(r objects.Replica) error {
	return fault.New(fault.ErrNotFound, "%s has no snapshot of a store", r)
}

// snapshotError is damage that another snapshot may get round.
type snapshotError struct {
	*objects.DamageError
	id objects.SnapshotID
}

func (d *snapshotError) Unwrap() error { return d.DamageError }

// inSnapshot marks any damage that reading a snapshot has met.
func inSnapshot(id objects.SnapshotID, err error) error {
	if damage, isDamage := errors.AsType[*objects.DamageError](err); isDamage {
		return &snapshotError{damage, id}
	}
	if errors.Is(err, fault.ErrCorrupt) {
		return &snapshotError{&objects.DamageError{Name: id.Name(), Problem: fmt.Sprintf("is no whole snapshot (%v)", err)}, id}
	}
	return err
}

// asObstacle adds to any damage the time before it.
func asObstacle(err error, until int64) error {
	if damage, isDamage := errors.AsType[*objects.DamageError](err); isDamage {
		return &ObstacleError{damage, objects.TimeOf(until)}
	}
	return err
}
