package api

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/brock/brock"
)

// Duration is text such as "90s" or "168h", or "unlimited".
type Duration time.Duration

func (d Duration) String() string {
	if d == brock.Unlimited {
		return "unlimited"
	}
	return time.Duration(d).String()
}

// MarshalText is String.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText undoes String.
func (d *Duration) UnmarshalText(text []byte) error {
	if strings.EqualFold(string(text), "unlimited") {
		*d = brock.Unlimited
		return nil
	}
	parsed, err := time.ParseDuration(string(text))
	if err != nil || parsed < 0 {
		return fmt.Errorf(`%.40q is no duration; use one such as "90s" or "168h", or "unlimited"`, text)
	}
	*d = Duration(parsed)
	return nil
}

// Compatibility is [brock.Compatibility], by name.
type Compatibility brock.Compatibility

// CompatibilityNames lists the strategies in the order of their constants.
func CompatibilityNames() []string {
	return []string{"full-transitive", "full", "backward", "forward", "backward-transitive", "forward-transitive", "always-compatible"}
}

func (c Compatibility) String() string { return CompatibilityNames()[c] }

// MarshalText is String.
func (c Compatibility) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText also takes Pulsar's spelling, such as FULL_TRANSITIVE.
func (c *Compatibility) UnmarshalText(text []byte) error {
	i := slices.Index(CompatibilityNames(), strings.ReplaceAll(strings.ToLower(string(text)), "_", "-"))
	if i < 0 {
		return fmt.Errorf("%.40q is no compatibility strategy; use one of %s", text, strings.Join(CompatibilityNames(), ", "))
	}
	*c = Compatibility(i)
	return nil
}

// TopicConfig is [brock.TopicConfig]. What is left out takes its default, and a number of -1 is unlimited.
type TopicConfig struct {
	Partitions    int           `json:"partitions,omitempty"`
	Compatibility Compatibility `json:"compatibility"`
	DedupWindow   Duration      `json:"dedupWindow,omitempty"`

	Compaction          bool     `json:"compaction,omitempty"`
	CompactionThreshold int64    `json:"compactionThreshold,omitempty"`
	TombstoneTTL        Duration `json:"tombstoneTTL,omitempty"`

	KeepAckedFor       Duration `json:"keepAckedFor,omitempty"`
	KeepAckedBytes     int64    `json:"keepAckedBytes,omitempty"`
	MaxAge             Duration `json:"maxAge,omitempty"`
	MaxBacklog         int64    `json:"maxBacklog,omitempty"`
	StalledAfter       Duration `json:"stalledAfter,omitempty"`
	RejectWhenFull     bool     `json:"rejectWhenFull,omitempty"`
	OrphanCap          int64    `json:"orphanCap,omitempty"`
	OrphanMaxAge       Duration `json:"orphanMaxAge,omitempty"`
	SubscriptionExpiry Duration `json:"subscriptionExpiry,omitempty"`
}

// TopicConfigOf returns the wire form.
func TopicConfigOf(cfg brock.TopicConfig) TopicConfig {
	c, r := cfg.Compaction, cfg.Retention
	return TopicConfig{
		Partitions: cfg.Partitions, Compatibility: Compatibility(cfg.Compatibility), DedupWindow: Duration(cfg.DedupWindow),
		Compaction: c.Enabled, CompactionThreshold: c.Threshold, TombstoneTTL: Duration(c.TombstoneTTL),
		KeepAckedFor: Duration(r.KeepAckedFor), KeepAckedBytes: r.KeepAckedBytes,
		MaxAge: Duration(r.MaxAge), MaxBacklog: r.MaxBacklog, StalledAfter: Duration(r.StalledAfter), RejectWhenFull: r.RejectWhenFull,
		OrphanCap: r.OrphanCap, OrphanMaxAge: Duration(r.OrphanMaxAge), SubscriptionExpiry: Duration(r.SubscriptionExpiry),
	}
}

// Brock undoes TopicConfigOf.
func (c TopicConfig) Brock() brock.TopicConfig {
	return brock.TopicConfig{
		Partitions: c.Partitions, Compatibility: brock.Compatibility(c.Compatibility), DedupWindow: time.Duration(c.DedupWindow),
		Compaction: brock.Compaction{Enabled: c.Compaction, Threshold: c.CompactionThreshold, TombstoneTTL: time.Duration(c.TombstoneTTL)},
		Retention: brock.Retention{
			KeepAckedFor: time.Duration(c.KeepAckedFor), KeepAckedBytes: c.KeepAckedBytes,
			MaxAge: time.Duration(c.MaxAge), MaxBacklog: c.MaxBacklog, StalledAfter: time.Duration(c.StalledAfter), RejectWhenFull: c.RejectWhenFull,
			OrphanCap: c.OrphanCap, OrphanMaxAge: time.Duration(c.OrphanMaxAge), SubscriptionExpiry: time.Duration(c.SubscriptionExpiry),
		},
	}
}

// Namespace is the config that the topics of a namespace follow until they have their own.
type Namespace struct {
	Name   string `json:"name"`
	Topics int    `json:"topics"`
	// Configured is false if Config is the service's default.
	Configured bool        `json:"configured"`
	Config     TopicConfig `json:"config"`
}
