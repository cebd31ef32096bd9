// Package engine puts a store together from the packages beneath it, and takes it apart again.
// It has only what involves several of them. docs/design.md says what each one is for.
package engine

import (
	"context"
	"time"

	"github.com/brock/brock/internal/engine/blame"
	"github.com/brock/brock/internal/engine/catalog"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/dispatch"
	"github.com/brock/brock/internal/engine/gateway"
	"github.com/brock/brock/internal/engine/ingest"
	"github.com/brock/brock/internal/engine/keys"
	"github.com/brock/brock/internal/engine/letters"
	"github.com/brock/brock/internal/engine/proxy"
	"github.com/brock/brock/internal/engine/reader"
	"github.com/brock/brock/internal/engine/schedule"
	"github.com/brock/brock/internal/engine/stats"
	"github.com/brock/brock/internal/engine/upkeep"
	"github.com/brock/brock/internal/engine/work"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
)

// An Engine is the parts of an open store, from the bottom up. The root package
// calls them directly. No part knows the Engine, or a part that comes after it.
type Engine struct {
	Options Options // with the defaults filled in

	DB         *commit.DB
	Reader     *reader.Reader
	Keys       *keys.Keeper
	Inquiry    *blame.Inquiry
	Catalog    *catalog.Catalog
	Intake     *ingest.Intake
	Scheduler  *schedule.Scheduler
	Letters    *letters.Office
	Dispatcher *dispatch.Dispatcher
	Workers    *work.Pool
	Proxies    *proxy.Registry
	Gateway    *gateway.Gateway
	Reaper     *upkeep.Reaper
	Compactor  *upkeep.Compactor
	Scrubber   *upkeep.Scrubber
	Stats      *stats.Collector

	closer closer
}

// Open opens or creates the store in path, and recovers it if it was not closed.
func Open(path string, opts Options) (*Engine, error) {
	opts = opts.withDefaults()
	if err := opts.check(); err != nil {
		return nil, err
	}
	db, err := commit.Open(path, commit.Options{
		NoSync:    opts.NoSync,
		LockWait:  opts.LockWait,
		MustExist: opts.MustExist,
		ReadOnly:  opts.ReadOnly,
		Keys:      opts.Keys,
		Logger:    opts.Logger,
		Hooks:     opts.Hooks,
	})
	if err != nil {
		return nil, err
	}

	e := &Engine{Options: opts, DB: db, closer: closer{done: make(chan struct{})}}
	e.Reader = reader.New(db)
	e.Keys = keys.New(db, opts.Hooks.SpillKeysAt)
	e.Inquiry = blame.New(db)
	e.Catalog = catalog.New(db, opts.Tenant, !opts.NoAutoCreate)
	e.Intake = ingest.New(db, e.Catalog, e.Keys, opts.MaxMessageBytes)
	e.Scheduler = schedule.New(db, e.Reader, e.Intake, schedule.Options{Hold: opts.HoldSchedules, SortAt: opts.Hooks.SortSchedulesAt})
	e.Letters = letters.New(db, e.Reader)
	e.Dispatcher = dispatch.New(db, e.Catalog, e.Reader, e.Intake, e.Keys)
	e.Workers = work.New(db, e.Intake, e.Dispatcher, e.Inquiry)
	e.Proxies = proxy.New(db, e.Intake, e.Dispatcher)
	e.Gateway = gateway.New(db, e.Reader, e.Catalog, e.Intake, e.Dispatcher, e.Proxies)
	e.Reaper = upkeep.NewReaper(db, e.Reader, e.Dispatcher, e.Scheduler)
	e.Compactor = upkeep.NewCompactor(db, e.Reader)
	e.Scrubber = upkeep.NewScrubber(db, e.Reaper, e.Compactor)
	e.Stats = stats.New(db, e.Reader, e.Keys, e.Inquiry, e.Intake, e.Scheduler, e.Dispatcher, e.Proxies, e.Reaper)

	if !opts.ReadOnly {
		e.Inquiry.Resume()
	}
	db.Start(observer{e.Reader, e.Keys, e.Intake, e.Dispatcher})
	tx := db.Lock()
	keepsDefault := opts.KeepDefaultTopic || opts.ReadOnly && opts.DefaultTopic == state.TopicConfig{}
	if keepsDefault {
		e.Options.DefaultTopic = tx.State().Default
	}
	e.Catalog.AdoptDefault(tx, e.Options.DefaultTopic)
	e.Keys.Resume(tx)
	e.Scheduler.Resume(tx)
	now := time.Now()
	for _, t := range tx.State().Topics {
		tx.MendClock(t, now)
	}
	tx.Unlock()
	if opts.MaintenanceInterval != fault.Unlimited && !opts.ReadOnly {
		upkeep.Schedule(db, opts.MaintenanceInterval, e.Reaper, e.Compactor)
	}
	return e, nil
}

// DeleteTopic deletes a topic that has no consumer attached.
func (e *Engine) DeleteTopic(ctx context.Context, topic string) error {
	t, err := e.Catalog.Lookup(ctx, topic)
	if err != nil {
		return err
	}
	return e.DB.UpdateTopic(ctx, t, func(tx *commit.Tx) error {
		if err := e.Dispatcher.ReleaseTopic(tx, t); err != nil {
			return err
		}
		tx.Write(&state.DeleteTopic{Topic: t.ID})
		e.Intake.OustProducers(tx, t)
		e.Scheduler.Changed(tx, t, record.Never)
		for _, l := range t.Partitions {
			e.Reader.WakeFollowers(tx, l)
		}
		return nil
	})
}
