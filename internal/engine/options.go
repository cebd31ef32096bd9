package engine

import (
	"cmp"
	"log/slog"
	"time"

	"github.com/brock/brock/internal/crypt"
	"github.com/brock/brock/internal/engine/catalog"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/inject"
	"github.com/brock/brock/internal/limit"
	"github.com/brock/brock/internal/name"
	"github.com/brock/brock/internal/state"
)

// Options configures an Engine. The root package documents the fields.
type Options struct {
	Tenant              string
	NoSync              bool
	NoAutoCreate        bool
	MaxMessageBytes     int
	MaintenanceInterval time.Duration
	LockWait            time.Duration
	MustExist           bool
	ReadOnly            bool
	Keys                *crypt.Keyring
	Logger              *slog.Logger
	DefaultTopic        state.TopicConfig
	Hooks               inject.Hooks

	// KeepDefaultTopic has the stored DefaultTopic stay in force.
	KeepDefaultTopic bool
	// HoldSchedules keeps scheduled messages out of the log, even when they are due.
	HoldSchedules bool
}

func (o Options) withDefaults() Options {
	o.Tenant = cmp.Or(o.Tenant, name.DefaultTenant)
	o.MaxMessageBytes = cmp.Or(o.MaxMessageBytes, limit.DefaultMessageBytes)
	o.MaintenanceInterval = cmp.Or(o.MaintenanceInterval, time.Minute)
	return o
}

func (o Options) check() error {
	return cmp.Or(
		name.Check("Tenant", o.Tenant),
		fault.CheckLimit("MaxMessageBytes", o.MaxMessageBytes),
		fault.CheckLimit("MaintenanceInterval", o.MaintenanceInterval),
		fault.CheckLimit("LockWait", o.LockWait),
		catalog.CheckDefault(o.DefaultTopic),
	)
}
