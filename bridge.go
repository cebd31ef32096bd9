package brock

import (
	"github.com/brock/brock/internal/attempt"
	"github.com/brock/brock/internal/bridge"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/gateway"
	"github.com/brock/brock/internal/inject"
)

// These give the module's own packages what users have no need of.
func init() {
	inject.Open = func(dir string, opts Options, hooks inject.Hooks) (*Log, error) {
		withHooks := opts.internal()
		withHooks.Hooks = hooks
		return open(dir, opts.Keys, withHooks)
	}
	bridge.OpenAsGuest = func(dir string, opts Options, stay bridge.Stay) (*Log, error) {
		asGuest := opts.internal()
		asGuest.KeepDefaultTopic = true
		asGuest.HoldSchedules = stay == bridge.Brief
		return open(dir, opts.Keys, asGuest)
	}
	bridge.DBOf = func(l *Log) *commit.DB { return l.engine.DB }
	bridge.KeyringOf = (*Keys).internal
	bridge.GatewayOf = func(l *Log) *gateway.Gateway { return l.engine.Gateway }
	bridge.Incoming = (*Message).internal
	bridge.StoredConfig = SubscriptionConfig.internal
	bridge.PublicConfig = newSubscriptionConfig
	bridge.PublicRecord = newRecord
	bridge.AllowExtend = func(d *Delivery, e attempt.Extender) { d.extender = e }
}
