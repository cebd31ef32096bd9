package replica

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/bridge"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/replication/ship"
)

const (
	defaultInterval   = time.Second
	defaultKeep       = 72 * time.Hour
	defaultQueueBytes = 64 << 20
)

// ErrFenced means that another writer has the replica. The store's later commits are in no replica, so stop using it.
var ErrFenced = ship.ErrFenced

// Config configures a [Replicator]. Only To is needed.
type Config struct {
	To Target
	// Interval is the longest that a commit waits before its upload starts. It defaults to 1 s.
	Interval time.Duration
	// Keep is how far back a restore can go. It defaults to 72 h, and must be at least a minute.
	Keep time.Duration
	// QueueBytes bounds the commits that wait in memory for the target. Past that they are dropped, and
	// the replica starts again from a snapshot, so that no publisher has to wait. It defaults to 64 MiB.
	QueueBytes int64
}

func (cfg Config) internal() (ship.Config, error) {
	cfg.Interval = cmp.Or(cfg.Interval, defaultInterval)
	cfg.Keep = cmp.Or(cfg.Keep, defaultKeep)
	cfg.QueueBytes = cmp.Or(cfg.QueueBytes, defaultQueueBytes)
	err := errors.Join(fault.CheckFinite("Config.Interval", cfg.Interval), fault.CheckFinite("Config.QueueBytes", cfg.QueueBytes))
	if cfg.Keep < ship.MinKeep {
		err = fault.New(fault.ErrInvalid, "Config.Keep is %v, and must be at least %v", cfg.Keep, ship.MinKeep)
	}
	return ship.Config{To: cfg.To, Interval: cfg.Interval, Keep: cfg.Keep, QueueBytes: cfg.QueueBytes}, err
}

// A Replicator keeps one replica of a Log. It is safe for concurrent use.
type Replicator struct{ shipper *ship.Shipper }

// Stats describes a [Replicator]. The Log's own Stats have it too.
type Stats = brock.ReplicaStats

// New claims the target for the Log, which fences any earlier writer. Nothing is shipped until [Replicator.Run].
//
// The target must be empty, or this store's, or just as it was when this store was restored from it.
// If another writer has had it since, New returns [ErrFenced]. It returns [brock.ErrInvalid] for a target that holds
// another store, or that ignores create-if-absent. While another Replicator of the Log runs, it returns [brock.ErrBusy].
func New(ctx context.Context, log *brock.Log, cfg Config) (*Replicator, error) {
	if err := checkArguments(ctx, cfg.To); err != nil {
		return nil, err
	}
	if log == nil {
		return nil, fault.New(fault.ErrInvalid, "the Log is nil")
	}
	if d, isDir := cfg.To.(*detached); isDir && d.isWithin(log.Dir()) {
		return nil, fault.New(fault.ErrInvalid, "the replica %s is within the store's own directory, and would be lost with it", d)
	}
	config, err := cfg.internal()
	if err != nil {
		return nil, err
	}
	shipper, err := ship.New(ctx, bridge.DBOf.(func(*brock.Log) *commit.DB)(log), config)
	if err != nil {
		return nil, public(err)
	}
	return &Replicator{shipper}, nil
}

func checkArguments(ctx context.Context, target Target) error {
	if ctx == nil || target == nil {
		return fault.New(fault.ErrInvalid, "the context or the target is nil")
	}
	return nil
}

// Run uploads a snapshot, and every commit from then on. It outlasts any failure of the target, which shows in
// [Replicator.Stats] and in the log. It returns [ErrFenced] once another writer has taken over.
//
// When ctx ends or the Log is closed, Run uploads what is left, for up to 10 s. It returns nil if that
// was all. It can be called only once.
func (r *Replicator) Run(ctx context.Context) error { return r.shipper.Run(ctx) }

// Sync returns once all that was committed before the call is in the target, so that no restore can give less.
// It starts the upload at once, and concurrent calls share it. In an outage it waits until ctx ends.
// If Run has stopped short, it returns Run's error, or [brock.ErrClosed].
func (r *Replicator) Sync(ctx context.Context) error { return r.shipper.Sync(ctx) }

// Stats does no I/O.
func (r *Replicator) Stats() Stats { return Stats(r.shipper.Status()) }
