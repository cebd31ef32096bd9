package replica

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/bridge"
	"github.com/brock/brock/internal/crypt"
	"github.com/brock/brock/internal/replication/objects"
	"github.com/brock/brock/internal/replication/rebuild"
)

// RestoreOptions configures [Restore]. The zero value restores the latest commit of a store that is not encrypted.
type RestoreOptions struct {
	// At leaves out the commits that were made after it, by the writer's clock. Zero leaves out none.
	At time.Time
	// Keys open an encrypted replica. The new store is encrypted with the current one, even if the replica is not.
	Keys *brock.Keys
	// IfMissing suits every start of a service. It is then no error that the directory has a store, or that the
	// target has nothing to restore yet. It also clears away what a restore that was killed has left.
	IfMissing bool
}

// RestoreReport says what [Restore] has done.
type RestoreReport struct {
	// Restored is false only under IfMissing. Existed then says that the directory had a store, and not that the target had none.
	Restored, Existed bool
	// Time is when the store was as it has been restored.
	Time time.Time
	// Behind says that the store is known to have made later commits, which may be from before At, and which the replica
	// did not get in full. No Sync has confirmed those, unless At falls in an outage or between two runs of the service.
	Behind bool
	// Damaged names objects that could not be read, and that the restore has got round.
	Damaged []string
}

// A DamageError names an object that is missing or damaged. It matches [brock.ErrCorrupt].
type DamageError struct {
	Object string
	// Until is the latest time before the damage, to be given as [RestoreOptions].At. It is zero if none is known.
	Until time.Time

	cause error
}

func (e *DamageError) Error() string {
	text := fmt.Sprintf("%v: in the replica, %v", brock.ErrCorrupt, e.cause)
	if e.Until.IsZero() {
		return text
	}
	return text + "; a restore can go as far as " + e.Until.Format(time.RFC3339Nano)
}

// Unwrap gives [brock.ErrCorrupt].
func (*DamageError) Unwrap() error { return brock.ErrCorrupt }

// public converts any damage.
func public(err error) error {
	if obstacle, ok := errors.AsType[*rebuild.ObstacleError](err); ok {
		return &DamageError{Object: obstacle.Name.String(), Until: obstacle.Until, cause: obstacle.DamageError}
	}
	if damage, ok := errors.AsType[*objects.DamageError](err); ok {
		return &DamageError{Object: damage.Name.String(), cause: damage}
	}
	return err
}

func open(ctx context.Context, target Target, keys *brock.Keys) (objects.Replica, error) {
	if err := checkArguments(ctx, target); err != nil {
		return objects.Replica{}, err
	}
	ring, err := bridge.KeyringOf.(func(*brock.Keys) (*crypt.Keyring, error))(keys)
	return objects.Replica{Target: target, Keys: ring}, err
}

// Restore makes a store in dir, which must be missing or empty. The store is exactly as the original was
// after one commit. Restore only reads the target, and after an error it leaves nothing in dir.
//
// It returns a [*DamageError] if it cannot go as far as it is asked to, and [brock.ErrNotFound] if the target
// has no snapshot, or none from before At. It reports its progress to a context from [brock.WithProgress].
func Restore(ctx context.Context, from Target, dir string, opts RestoreOptions) (RestoreReport, error) {
	source, err := open(ctx, from, opts.Keys)
	if err != nil {
		return RestoreReport{}, err
	}
	restore := rebuild.Restore
	if opts.IfMissing {
		restore = rebuild.RestoreIfMissing
	}
	report, err := restore(ctx, source, dir, opts.At)
	return RestoreReport(report), public(err)
}

// A Span is a time in which a replica got every commit. A new one starts with each Replicator, and after a long outage.
type Span struct {
	// From is the time of its oldest snapshot, and To that of its last upload.
	From, To  time.Time
	Snapshots int
	// SnapshotBytes is the size of the newest.
	SnapshotBytes int64
}

// List returns the spans that can be restored to, with the oldest first. It reads few objects, and needs no key.
func List(ctx context.Context, from Target) ([]Span, error) {
	source, err := open(ctx, from, nil)
	if err != nil {
		return nil, err
	}
	found, err := rebuild.Spans(ctx, source)
	var spans []Span
	for _, span := range found {
		spans = append(spans, Span(span))
	}
	return spans, public(err)
}

// Verify reads all that a restore to any time could need, and writes nothing. keys is nil for a replica that is not encrypted.
// It returns a [*DamageError] for the first damage after each snapshot, joined with [errors.Join].
func Verify(ctx context.Context, from Target, keys *brock.Keys) error {
	source, err := open(ctx, from, keys)
	if err != nil {
		return err
	}
	damage, err := rebuild.Verify(ctx, source)
	var found []error
	for _, finding := range damage {
		named := public(finding.Err)
		if finding.IsPast {
			named = fmt.Errorf("%w; a restore from a later snapshot does not need that object", named)
		}
		found = append(found, named)
	}
	return errors.Join(append(found, public(err))...)
}
