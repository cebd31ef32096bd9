package state

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"github.com/brock/brock/internal/codec"
	"github.com/brock/brock/internal/compact"
	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/limit"
	"github.com/brock/brock/internal/name"
	"github.com/brock/brock/internal/retain"
)

// Compatibility is the number of a schema.Strategy. The state only keeps it, so that it need not know Avro.
type Compatibility int

// TopicConfig is stored as given, with zeros for defaults. The root package documents the fields.
//
// Check guards what callers pass in, and is not run on what is read back. Code that uses
// a stored config must therefore cope with any value, such as one that an earlier version allowed.
type TopicConfig struct {
	Partitions    int
	Retention     retain.Policy
	Compaction    compact.Policy
	Compatibility Compatibility
	DedupWindow   time.Duration
}

// Check refuses a config that makes no sense. It leaves Compatibility to the caller, who knows the strategies.
func (cfg TopicConfig) Check() error {
	if cfg.Partitions < 0 || cfg.Partitions > limit.Partitions {
		return fault.New(fault.ErrInvalid, "Partitions is %d; use 1 to %d, or 0 for the default", cfg.Partitions, limit.Partitions)
	}
	return cmp.Or(cfg.Retention.Check(), cfg.Compaction.Check(), fault.CheckLimit("DedupWindow", cfg.DedupWindow))
}

func (cfg *TopicConfig) fields(c *codec.Codec) {
	codec.Int(c, 1, &cfg.Partitions)
	c.Struct(2, cfg.Retention.Fields)
	c.Struct(3, cfg.Compaction.Fields)
	codec.Int(c, 4, &cfg.Compatibility)
	codec.Int(c, 5, &cfg.DedupWindow)
}

// Inherits reports whether the topic follows its namespace's config, or the default one.
func (t *Topic) Inherits() bool { return !t.HasOwn && !t.HoldsDeadLetters }

// Inherited returns the config of a namespace's topics that have none of their own.
func (s *State) Inherited(namespace string) TopicConfig {
	if cfg, configured := s.Namespaces[namespace]; configured {
		return cfg
	}
	return s.Default
}

// Config returns the config in force for a topic.
func (s *State) Config(t *Topic) TopicConfig {
	cfg := t.Own
	if t.Inherits() {
		cfg = s.Inherited(name.NamespaceOf(t.Name))
	}
	cfg.Partitions = len(t.Partitions)
	return cfg
}

// DefaultPartitions returns how many partitions a new topic gets if its own config does not say.
func (s *State) DefaultPartitions(topic string) int {
	inherited := s.Inherited(name.NamespaceOf(topic)).Partitions
	return min(max(inherited, 1), limit.Partitions)
}

// Start is where a new subscription begins.
type Start int

// The root package documents these.
const (
	Latest Start = iota
	Earliest
)

// DeadLetter says where a subscription's failures go. The root package documents the fields.
type DeadLetter struct {
	Topic               string
	InitialSubscription string
	Drop                bool
}

func (dl *DeadLetter) fields(c *codec.Codec) {
	c.Text(1, &dl.Topic)
	c.Text(2, &dl.InitialSubscription)
	c.Bool(3, &dl.Drop)
}

// Resolve returns the full name of a subscription's dead-letter topic, or "" if it drops.
func (dl DeadLetter) Resolve(tenant, topic, subscription string) (string, error) {
	switch {
	case dl.Drop:
		return "", nil
	case dl.Topic == "":
		return name.DeadLetters(topic, subscription), nil
	}
	full, err := name.Topic(dl.Topic, tenant, topic)
	if err != nil {
		return "", fmt.Errorf("%w (in DeadLetter.Topic)", err)
	}
	if full == topic {
		return "", fault.New(fault.ErrInvalid, "DeadLetter.Topic is %s, the subscription's own topic", full)
	}
	return full, nil
}

// SubscriptionConfig is stored as given, except that the dead-letter topic gets its full name.
// Like a TopicConfig, it is not checked when it is read back. The root package documents the fields.
type SubscriptionConfig struct {
	Mode           cursor.Mode
	Start          Start
	NonDurable     bool
	ReadCompacted  bool
	SkipOutdated   bool
	Workers        int
	AckTimeout     time.Duration
	DrainTimeout   time.Duration
	Retry          cursor.Retry
	DeadLetter     DeadLetter
	MaxAttemptTime time.Duration
	Rate, KeyRate  cursor.Rate
}

// Timeouts returns those of a config that has its defaults.
func (cfg SubscriptionConfig) Timeouts() cursor.Timeouts {
	return cursor.Timeouts{Ack: cfg.AckTimeout, MaxAttempt: cfg.MaxAttemptTime}
}

// Check refuses a config that makes no sense.
func (cfg SubscriptionConfig) Check() error {
	dl := cfg.DeadLetter
	switch {
	case cfg.Mode < cursor.Exclusive || cfg.Mode > cursor.KeyShared:
		return fault.New(fault.ErrInvalid, "Mode is %d, which is no mode", cfg.Mode)
	case cfg.ReadCompacted && !cfg.Mode.Ordered():
		return fault.New(fault.ErrInvalid, "ReadCompacted needs Mode Exclusive or Failover")
	case cfg.Start != Latest && cfg.Start != Earliest:
		return fault.New(fault.ErrInvalid, "Start is %d; use Latest or Earliest", cfg.Start)
	case cfg.Workers > limit.Unacked:
		return fault.New(fault.ErrInvalid, "Workers is %d; the limit is %d", cfg.Workers, limit.Unacked)
	case dl.Drop && (dl.Topic != "" || dl.InitialSubscription != ""):
		return fault.New(fault.ErrInvalid, "DeadLetter.Drop cannot go with DeadLetter.Topic or DeadLetter.InitialSubscription")
	case dl.InitialSubscription != "":
		if err := name.Check("DeadLetter.InitialSubscription", dl.InitialSubscription); err != nil {
			return err
		}
	}
	return cmp.Or(
		fault.CheckFinite("Workers", cfg.Workers),
		fault.CheckLimit("AckTimeout", cfg.AckTimeout),
		fault.CheckLimit("DrainTimeout", cfg.DrainTimeout),
		fault.CheckLimit("MaxAttemptTime", cfg.MaxAttemptTime),
		cfg.Retry.Check(),
		cfg.Rate.Check("Rate"),
		cfg.KeyRate.Check("KeyRate"),
	)
}

// On fills in the defaults for a subscription on t.
func (cfg SubscriptionConfig) On(t *Topic) SubscriptionConfig {
	cfg.Workers = cmp.Or(cfg.Workers, 1)
	cfg.AckTimeout = cmp.Or(cfg.AckTimeout, time.Minute)
	cfg.DrainTimeout = cmp.Or(cfg.DrainTimeout, 30*time.Second)
	if t.HoldsDeadLetters {
		cfg.Retry.MaxAttempts = cmp.Or(cfg.Retry.MaxAttempts, fault.Unlimited)
	}
	cfg.Retry = cfg.Retry.WithDefaults()
	return cfg
}

// Disagreement names a field that consumers must share and these two do not, or returns "". It also gives cfg's value,
// unless that is the name of a topic, which whoever asks may have no right to know.
func (cfg SubscriptionConfig) Disagreement(other SubscriptionConfig) (field, value string) {
	for _, d := range []difference{
		differ("Mode", cfg.Mode, other.Mode),
		differ("NonDurable", cfg.NonDurable, other.NonDurable),
		differ("ReadCompacted", cfg.ReadCompacted, other.ReadCompacted),
		differ("SkipOutdated", cfg.SkipOutdated, other.SkipOutdated),
		differ("AckTimeout", cfg.AckTimeout, other.AckTimeout),
		differ("Retry.MaxAttempts", cfg.Retry.MaxAttempts, other.Retry.MaxAttempts),
		differ("Retry.Backoff", cfg.Retry.Backoff, other.Retry.Backoff),
		differ("Retry.MaxBackoff", cfg.Retry.MaxBackoff, other.Retry.MaxBackoff),
		differ("Retry.Jitter", cfg.Retry.Jitter, other.Retry.Jitter),
		differ("Retry.MaxElapsed", cfg.Retry.MaxElapsed, other.Retry.MaxElapsed),
		differ("MaxAttemptTime", cfg.MaxAttemptTime, other.MaxAttemptTime),
		differ("Rate", cfg.Rate, other.Rate),
		differ("KeyRate", cfg.KeyRate, other.KeyRate),
		differ("DeadLetter.Drop", cfg.DeadLetter.Drop, other.DeadLetter.Drop),
		{"DeadLetter.Topic", "another", cfg.DeadLetter.Topic != other.DeadLetter.Topic},
		differ("DeadLetter.InitialSubscription", strconv.Quote(cfg.DeadLetter.InitialSubscription), strconv.Quote(other.DeadLetter.InitialSubscription)),
	} {
		if d.exists {
			return d.field, d.value
		}
	}
	return "", ""
}

type difference struct {
	field, value string
	exists       bool
}

func differ[T comparable](field string, value, other T) difference {
	if value == other {
		return difference{}
	}
	shown := fmt.Sprintf("%+v", value)
	if shown == "-1" || shown == "-1ns" {
		shown = "Unlimited"
	}
	return difference{field, shown, true}
}

// Fields codes cfg. It leaves out NonDurable, because such a subscription is never stored.
func (cfg *SubscriptionConfig) Fields(c *codec.Codec) {
	codec.Int(c, 1, &cfg.Mode)
	codec.Int(c, 2, &cfg.Start)
	c.Bool(3, &cfg.ReadCompacted)
	c.Bool(4, &cfg.SkipOutdated)
	codec.Int(c, 5, &cfg.Workers)
	codec.Int(c, 6, &cfg.AckTimeout)
	codec.Int(c, 7, &cfg.DrainTimeout)
	c.Struct(8, cfg.Retry.Fields)
	c.Struct(9, cfg.DeadLetter.fields)
	codec.Int(c, 10, &cfg.MaxAttemptTime)
	c.Struct(11, cfg.Rate.Fields)
	c.Struct(12, cfg.KeyRate.Fields)
}
