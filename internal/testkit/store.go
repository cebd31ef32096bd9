package testkit

import (
	"context"
	"log/slog"
	"path/filepath"
	"testing"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/inject"
)

// OpenWithHooks is [brock.Open] with faults injected beneath the public API.
func OpenWithHooks(dir string, opts brock.Options, hooks inject.Hooks) (*brock.Log, error) {
	open := inject.Open.(func(string, brock.Options, inject.Hooks) (*brock.Log, error))
	return open(dir, opts, hooks)
}

// A Store is a Log that a test can close and reopen. It closes with the test.
type Store struct {
	*brock.Log
	TB    testing.TB
	Ctx   context.Context
	Path  string
	Opts  brock.Options
	Hooks inject.Hooks
}

// ManualUpkeep is for a store that reaps and compacts only when told to.
var ManualUpkeep = brock.Options{MaintenanceInterval: brock.Unlimited}

// OpenStore opens a new store in a temporary directory. It logs nothing unless opts has a Logger.
func OpenStore(tb testing.TB, opts brock.Options) *Store {
	tb.Helper()
	if opts.Logger == nil {
		opts.Logger = slog.New(slog.DiscardHandler)
	}
	s := &Store{TB: tb, Ctx: tb.Context(), Path: filepath.Join(tb.TempDir(), "data"), Opts: opts}
	s.Open()
	tb.Cleanup(func() { _ = s.Close() }) // tests of Close check its result themselves
	return s
}

// OpenAt opens a directory that the test has made.
func OpenAt(tb testing.TB, dir string) (*Store, error) {
	tb.Helper()
	return OpenWithKeys(tb, dir, nil)
}

// OpenWithKeys is OpenAt for a store that may be encrypted.
func OpenWithKeys(tb testing.TB, dir string, keys *brock.Keys) (*Store, error) {
	tb.Helper()
	s := &Store{TB: tb, Ctx: tb.Context(), Path: dir, Opts: ManualUpkeep}
	s.Opts.Keys = keys
	s.Opts.Logger = slog.New(slog.DiscardHandler)
	var err error
	if s.Log, err = brock.Open(dir, s.Opts); err == nil {
		tb.Cleanup(func() { Check(tb, s.Close()) })
	}
	return s, err
}

// Open opens the store's directory with its current options and hooks.
func (s *Store) Open() {
	s.TB.Helper()
	log, err := OpenWithHooks(s.Path, s.Opts, s.Hooks)
	Check(s.TB, err)
	s.Log = log
}

// Reopen closes the store cleanly and opens it again.
func (s *Store) Reopen() {
	s.TB.Helper()
	Check(s.TB, s.Close())
	s.Open()
}

// MustTopic is Topic, failing the test on an error.
func (s *Store) MustTopic(name string) *brock.Topic {
	s.TB.Helper()
	topic, err := s.Topic(s.Ctx, name)
	Check(s.TB, err)
	return topic
}

// MustConfigure is ConfigureTopic, failing the test on an error.
func (s *Store) MustConfigure(topic string, cfg brock.TopicConfig) *brock.Topic {
	s.TB.Helper()
	handle, err := s.ConfigureTopic(s.Ctx, topic, cfg)
	Check(s.TB, err)
	return handle
}

// Partitioned makes a topic with that many partitions.
func (s *Store) Partitioned(topic string, partitions int) *brock.Topic {
	return Must(s.ConfigureTopic(s.Ctx, topic, brock.TopicConfig{Partitions: partitions}))
}

// TopicNames returns the full name of every topic.
func (s *Store) TopicNames() (names []string) {
	for _, topic := range s.Stats().Topics {
		names = append(names, topic.Name)
	}
	return names
}

// MustSubscribe is Subscribe, failing the test on an error.
func (s *Store) MustSubscribe(cfg brock.SubscriptionConfig) *brock.Subscription {
	s.TB.Helper()
	sub, err := s.Subscribe(s.Ctx, cfg)
	Check(s.TB, err)
	return sub
}

// Publish stores one message per payload, in one call.
func (s *Store) Publish(topic string, payloads ...string) []brock.ID {
	s.TB.Helper()
	msgs := make([]brock.Message, len(payloads))
	for i, payload := range payloads {
		msgs[i].Payload = []byte(payload)
	}
	ids, err := s.MustTopic(topic).Publish(s.Ctx, msgs...)
	Check(s.TB, err)
	return ids
}

// OpenProducer opens a named producer on a topic.
func (s *Store) OpenProducer(topic, name string, exclusive bool) (*brock.Producer, error) {
	return s.MustTopic(topic).Producer(s.Ctx, brock.ProducerConfig{Name: name, Exclusive: exclusive})
}

// RecordsOf reads all that a topic retains.
func (s *Store) RecordsOf(topic string) []brock.Record {
	s.TB.Helper()
	return Collect(s.TB, s.MustTopic(topic).Read(s.Ctx, brock.ReadOptions{}))
}

// PayloadsOf returns each record's payload as text.
func PayloadsOf(records []brock.Record) (payloads []string) {
	for _, r := range records {
		payloads = append(payloads, string(r.Payload))
	}
	return payloads
}

// ByID indexes records, so that they can be compared whatever their order.
func ByID(records []brock.Record) map[brock.ID]brock.Record {
	m := map[brock.ID]brock.Record{}
	for _, r := range records {
		m[r.ID] = r
	}
	return m
}

// OwnStats is Stats without what can change while the store does not: the disk's free space, and the count of refusals.
func (s *Store) OwnStats() brock.Stats {
	stats := s.Stats()
	stats.FreeBytes = 0
	stats.Refusals = nil
	return stats
}
