package rest

import (
	"cmp"
	"encoding/json"
	"math"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/pulsar/mapping"
)

// A policy is one of Pulsar's settings, as a part of a TopicConfig.
type policy struct {
	// path ends its route, and field is its name among all the policies of a namespace.
	path, field string
	ofTopics    bool // a single topic can have it too
	get         func(*brock.TopicConfig) any
	// set takes JSON. Given null, it removes the setting.
	set func(*brock.TopicConfig, []byte) error
}

func newPolicy[T any](path, field string, ofTopics bool, get func(*brock.TopicConfig) T, set func(*brock.TopicConfig, T) error) policy {
	return policy{
		path: path, field: field, ofTopics: ofTopics,
		get: func(cfg *brock.TopicConfig) any { return get(cfg) },
		set: func(cfg *brock.TopicConfig, encoded []byte) error {
			var value T
			if err := json.Unmarshal(encoded, &value); err != nil {
				return fault.New(fault.ErrInvalid, "%s: %w", path, err)
			}
			return set(cfg, value)
		},
	}
}

func (h *handler) policies() []policy {
	return []policy{
		newPolicy("retention", "retention_policies", true, getRetention, setRetention),
		newPolicy("compactionThreshold", "compaction_threshold", true, getThreshold, setThreshold),
		newPolicy("subscriptionExpirationTime", "subscription_expiration_time_minutes", false, getExpiry, setExpiry),
		newPolicy("autoTopicCreation", "autoTopicCreationOverride", false, h.getCreation, h.setCreation),
		newPolicy("schemaCompatibilityStrategy", "schema_compatibility_strategy", true, getStrategy, setStrategy),
		newPolicy("deduplication", "deduplicationEnabled", false, h.getDeduplication, h.setDeduplication),
	}
}

// scale multiplies a limit by its unit. A negative one, or one that is too large to matter, is unlimited.
func scale(limit, unit int64) int64 {
	if limit < 0 || limit > math.MaxInt64/unit {
		return brock.Unlimited
	}
	return limit * unit
}

// unscale rounds up, so that a limit never reads as none.
func unscale(limit, unit int64) int64 {
	if limit <= 0 {
		return limit
	}
	return (limit-1)/unit + 1
}

const (
	minute   = int64(time.Minute)
	megabyte = 1 << 20
)

// retention's fields are pointers since a body that lacks them, or has misspelt them, must not read as keeping nothing.
type retention struct {
	Minutes   *int64 `json:"retentionTimeInMinutes"`
	Megabytes *int64 `json:"retentionSizeInMB"`
}

func getRetention(cfg *brock.TopicConfig) *retention {
	minutes, megabytes := unscale(int64(cfg.Retention.KeepAckedFor), minute), unscale(cfg.Retention.KeepAckedBytes, megabyte)
	if minutes != 0 || megabytes != 0 { // brock leaves a limit that is off at 0 if the other is set
		minutes, megabytes = cmp.Or(minutes, brock.Unlimited), cmp.Or(megabytes, brock.Unlimited)
	}
	return &retention{&minutes, &megabytes}
}

func setRetention(cfg *brock.TopicConfig, r *retention) error {
	switch {
	case r == nil:
		cfg.Retention.KeepAckedFor, cfg.Retention.KeepAckedBytes = 0, 0
	case r.Minutes == nil || r.Megabytes == nil:
		return fault.New(fault.ErrInvalid, "retention needs both retentionTimeInMinutes and retentionSizeInMB")
	case (*r.Minutes == 0) != (*r.Megabytes == 0):
		return fault.New(fault.ErrInvalid, "retention has one limit of 0; use -1 for no limit, or 0 for both to keep nothing")
	default:
		cfg.Retention.KeepAckedFor, cfg.Retention.KeepAckedBytes = time.Duration(scale(*r.Minutes, minute)), scale(*r.Megabytes, megabyte)
	}
	return nil
}

func getThreshold(cfg *brock.TopicConfig) int64 {
	const byDefault = 1 << 30
	if cfg.Compaction.Enabled && cfg.Compaction.Threshold == 0 {
		return byDefault
	}
	return max(cfg.Compaction.Threshold, 0)
}

func setThreshold(cfg *brock.TopicConfig, bytes int64) error {
	if bytes < 0 {
		return fault.New(fault.ErrInvalid, "the compaction threshold is negative; use 0 to turn compaction off")
	}
	cfg.Compaction.Enabled, cfg.Compaction.Threshold = bytes > 0, bytes
	return nil
}

func getExpiry(cfg *brock.TopicConfig) int64 {
	return max(unscale(int64(cfg.Retention.SubscriptionExpiry), minute), 0)
}

func setExpiry(cfg *brock.TopicConfig, minutes int64) error {
	if minutes < 0 {
		return fault.New(fault.ErrInvalid, "the expiration time is negative; use 0 for never")
	}
	cfg.Retention.SubscriptionExpiry = time.Duration(scale(minutes, minute))
	return nil
}

type creation struct {
	Allowed    bool   `json:"allowAutoTopicCreation"`
	Type       string `json:"topicType"`
	Partitions int    `json:"defaultNumPartitions,omitempty"`
}

func (h *handler) getCreation(cfg *brock.TopicConfig) *creation {
	allowed := !h.Log.Options().NoAutoCreate
	if cfg.Partitions > 1 {
		return &creation{allowed, "partitioned", cfg.Partitions}
	}
	return &creation{Allowed: allowed, Type: "non-partitioned"}
}

func (h *handler) setCreation(cfg *brock.TopicConfig, c *creation) error {
	cfg.Partitions = 0
	switch {
	case c == nil:
	case c.Allowed == h.Log.Options().NoAutoCreate:
		return mapping.LeftOut("choosing for one namespace whether topics are created; the store's NoAutoCreate decides for all")
	case c.Type == "partitioned" && c.Partitions < 1:
		return fault.New(fault.ErrInvalid, "defaultNumPartitions is %d; use 1 or more", c.Partitions)
	case c.Type == "partitioned":
		cfg.Partitions = c.Partitions
	case c.Allowed && c.Type != "non-partitioned":
		return fault.New(fault.ErrInvalid, "topicType is %.40q; use partitioned or non-partitioned", c.Type)
	}
	return nil
}

var strategyNames = map[brock.Compatibility]string{
	brock.FullTransitive: "FULL_TRANSITIVE", brock.Full: "FULL", brock.AlwaysCompatible: "ALWAYS_COMPATIBLE",
	brock.Backward: "BACKWARD", brock.BackwardTransitive: "BACKWARD_TRANSITIVE", brock.Forward: "FORWARD", brock.ForwardTransitive: "FORWARD_TRANSITIVE",
}

func getStrategy(cfg *brock.TopicConfig) string { return strategyNames[cfg.Compatibility] }

func setStrategy(cfg *brock.TopicConfig, wanted string) error {
	if wanted == "" || wanted == "UNDEFINED" {
		wanted = strategyNames[brock.FullTransitive]
	}
	for strategy, name := range strategyNames {
		if name == wanted {
			cfg.Compatibility = strategy
			return nil
		}
	}
	return fault.New(mapping.ErrLeftOut, "the strategy %.40q", wanted)
}

func (h *handler) getDeduplication(*brock.TopicConfig) *bool { return new(h.Deduplicate) }

func (h *handler) setDeduplication(_ *brock.TopicConfig, wanted *bool) error {
	if wanted != nil && *wanted != h.Deduplicate {
		return mapping.LeftOut("choosing for one namespace whether sequence IDs are deduplicated; the server's NoDedup decides for all")
	}
	return nil
}
