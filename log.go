package brock

import (
	"context"
	"log/slog"
	"time"

	"github.com/brock/brock/internal/engine"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/state"
)

// Publisher is all that service code needs in order to publish. [*Topic] and [*Producer] implement it.
// The interfaces promise at-least-once delivery; atomic batches and ack-plus-emit are [Log]'s own guarantees.
type Publisher interface {
	Publish(ctx context.Context, msgs ...Message) ([]ID, error)
}

// Subscriber is all that service code needs in order to consume, at least once. [*Subscription] implements it.
type Subscriber interface {
	Run(ctx context.Context, h Handler) error
	Close() error
}

// Unlimited turns off a limit whose field says that it may be. In every config,
// zero means the default, and other negative values are [ErrInvalid].
const Unlimited = fault.Unlimited

// Options configures a [Log]. They may differ from one Open to the next.
type Options struct {
	// Tenant completes the names that have none. The default is "public".
	Tenant string

	// NoSync makes a commit return once it is written, and syncs at least once a
	// second. A killed process still loses nothing. A power cut may lose the
	// newest commits, never ones in the middle.
	NoSync bool

	// NoAutoCreate makes an unknown topic [ErrNotFound]. [Log.ConfigureTopic]
	// still creates topics, and subscriptions still create their dead-letter topics.
	NoAutoCreate bool

	// MaxMessageBytes limits a message's key, properties and payload together.
	// The default is 5 MiB. With [Unlimited], the 32 MiB of one Publish remains.
	MaxMessageBytes int

	// MaintenanceInterval is how often the Log reaps, and compacts the topics that
	// are past their threshold. The default is one minute. [Unlimited] leaves both
	// to [Log.Reap] and [Topic.Compact].
	MaintenanceInterval time.Duration

	// DefaultTopic is the config of the topics that have none of their own or of their namespace.
	// Its Partitions applies to the topics created from now on. Dead-letter topics inherit nothing.
	//
	// The store remembers it, for the brock command and for a ReadOnly Log that gives none. If a later Open turns Compaction
	// off, or leaves out a default that had a Retention, the topics that hold messages keep the old config as their own, and a warning is logged.
	DefaultTopic TopicConfig

	// LockWait is how long Open waits for the store's holder to close it. It logs once
	// that it is waiting. The default is not to wait. It may be [Unlimited].
	LockWait time.Duration

	// MustExist makes a missing or empty directory [ErrNotFound], and not a new store.
	MustExist bool

	// ReadOnly changes no byte and creates no file, also in a store that crashed or has
	// an older format. The store must exist, and no writer may have it at that moment.
	// Every write is [ErrReadOnly]. So is Subscribe, also with NonDurable.
	//
	// The Log holds no lock, so a writer can open the store at any time. The Log goes on
	// showing the store as it was at Open. A read of messages that the writer has
	// removed is [ErrLocked], and [Stats].Err matches that once a writer has come.
	ReadOnly bool

	// Keys encrypts a new store, and opens one that is encrypted. Its backups are encrypted too. With
	// no key that fits, or with keys for a store that was made without, Open is [ErrKey] and changes nothing.
	// To encrypt such a store, give a backup of it to [Options.Restore].
	Keys *Keys

	// Logger gets warnings and errors that have no caller to go to. The default is [slog.Default].
	Logger *slog.Logger
}

// Log is an open store: a directory of topics and their subscriptions.
type Log struct {
	engine *engine.Engine
	keys   *Keys
}

// Open opens the store in dir, and creates it if dir is missing or empty. If the
// store was not closed, Open recovers every confirmed commit.
//
// It upgrades a store of an older format, and logs a warning. Older versions of
// brock then refuse the store, so back it up first if you may want to go back.
//
// It returns [ErrLocked] if a writer has the store open, and [ErrInvalid] if
// dir holds a later format or anything else, which it leaves untouched. It returns
// [ErrDiskFull] if there is no room to recover, and [ErrCorrupt] if the store is damaged.
//
// If root writes to another user's store, the files that it makes lock that user out,
// and Open warns of that. Open it read-only, or as that user.
func Open(dir string, opts Options) (*Log, error) { return open(dir, opts.Keys, opts.internal()) }

func open(dir string, keys *Keys, opts engine.Options) (_ *Log, err error) {
	opts.Keys, err = keys.internal()
	if err != nil {
		return nil, err
	}
	e, err := engine.Open(dir, opts)
	if err != nil {
		return nil, err
	}
	return &Log{e, keys}, nil
}

func (opts Options) internal() engine.Options {
	return engine.Options{
		DefaultTopic:        opts.DefaultTopic.internal(),
		Tenant:              opts.Tenant,
		NoSync:              opts.NoSync,
		NoAutoCreate:        opts.NoAutoCreate,
		MaxMessageBytes:     opts.MaxMessageBytes,
		MaintenanceInterval: opts.MaintenanceInterval,
		LockWait:            opts.LockWait,
		MustExist:           opts.MustExist,
		ReadOnly:            opts.ReadOnly,
		Logger:              opts.Logger,
	}
}

// Dir returns the absolute path of the store's directory.
func (l *Log) Dir() string { return l.engine.DB.Dir().Path }

// Options returns those given to [Open], with the defaults filled in. Logger is nil if it was.
func (l *Log) Options() Options {
	o := l.engine.Options
	return Options{
		Tenant:              o.Tenant,
		NoSync:              o.NoSync,
		NoAutoCreate:        o.NoAutoCreate,
		MaxMessageBytes:     o.MaxMessageBytes,
		MaintenanceInterval: o.MaintenanceInterval,
		DefaultTopic:        newTopicConfig(o.DefaultTopic),
		LockWait:            o.LockWait,
		MustExist:           o.MustExist,
		ReadOnly:            o.ReadOnly,
		Keys:                l.keys,
		Logger:              o.Logger,
	}
}

// Topic returns the named topic, and creates it unless [Options.NoAutoCreate] is set.
// The handle needs no closing.
func (l *Log) Topic(ctx context.Context, name string) (*Topic, error) {
	return l.handleOf(l.engine.Catalog.Open(ctx, name))
}

// LookupTopic returns the named topic, or [ErrNotFound]. It never creates one.
func (l *Log) LookupTopic(ctx context.Context, name string) (*Topic, error) {
	return l.handleOf(l.engine.Catalog.Lookup(ctx, name))
}

// ConfigureTopic stores a topic's config, and creates the topic if need be. It
// replaces all of the last config, or of the inherited one. [Log.UpdateTopic] changes a part.
func (l *Log) ConfigureTopic(ctx context.Context, name string, cfg TopicConfig) (*Topic, error) {
	return l.handleOf(l.engine.Catalog.ConfigureTopic(ctx, name, cfg.internal()))
}

// UpdateTopic changes some of a topic's settings and keeps the rest, atomically. change gets the config in
// force, and the result becomes the topic's own. If someone else changes the config meanwhile, change is
// called again on theirs. A missing topic is created, unless [Options.NoAutoCreate] is set.
func (l *Log) UpdateTopic(ctx context.Context, name string, change func(*TopicConfig)) (*Topic, error) {
	if change == nil {
		return nil, fault.New(fault.ErrInvalid, "the function that is to change the config is nil")
	}
	return l.handleOf(l.engine.Catalog.UpdateTopic(ctx, name, func(current state.TopicConfig) state.TopicConfig {
		cfg := newTopicConfig(current)
		change(&cfg)
		return cfg.internal()
	}))
}

// ConfigureNamespace stores the config that a namespace's topics follow until
// they have their own. The name is "namespace" or "tenant/namespace". Partitions
// applies to the topics created from now on. Dead-letter topics inherit nothing.
func (l *Log) ConfigureNamespace(ctx context.Context, name string, cfg TopicConfig) error {
	return l.engine.Catalog.ConfigureNamespace(ctx, name, cfg.internal())
}

// Namespaces returns the config of each namespace that has one, by tenant/namespace.
func (l *Log) Namespaces() map[string]TopicConfig {
	configs := map[string]TopicConfig{}
	for name, cfg := range l.engine.Catalog.Namespaces() {
		configs[name] = newTopicConfig(cfg)
	}
	return configs
}

// DeleteTopic deletes a topic with its messages and subscriptions, but not their
// dead-letter topics. It returns [ErrBusy] while a consumer is attached.
//
// The topic's handles return [ErrNotFound] from then on. A new topic of the same
// name starts empty, at sequence 1.
func (l *Log) DeleteTopic(ctx context.Context, name string) error {
	return l.engine.DeleteTopic(ctx, name)
}

// Close drains every [Subscription.Run], and for up to 30 s the workers in other processes. It accepts writes meanwhile,
// and then stores everything and releases the directory. Blocked callers get [ErrClosed].
//
// Handlers that outlast their DrainTimeout are cancelled and abandoned: their
// messages stay unacked, and the error names them. A handler that calls Close
// therefore waits out its own DrainTimeout. Further calls return the same result.
func (l *Log) Close() error { return l.engine.Close() }

func convert[From, To any](from []From, f func(From) To) []To {
	if from == nil {
		return nil
	}
	to := make([]To, len(from))
	for i, v := range from {
		to[i] = f(v)
	}
	return to
}
