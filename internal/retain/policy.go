// Package retain decides how far a topic may be trimmed, who loses what, and
// when a topic is full. It is pure.
package retain

import (
	"cmp"
	"time"

	"github.com/brock/brock/internal/codec"
	"github.com/brock/brock/internal/fault"
)

const (
	defaultMaxAge       = 7 * 24 * time.Hour
	defaultMaxBacklog   = 100_000
	defaultStalledAfter = 10 * time.Minute
	defaultOrphanCap    = 10_000
)

// Policy is a topic's retention config. The root package documents the fields.
type Policy struct {
	KeepAckedFor       time.Duration
	KeepAckedBytes     int64
	MaxAge             time.Duration
	MaxBacklog         int64
	StalledAfter       time.Duration
	RejectWhenFull     bool
	OrphanCap          int64
	OrphanMaxAge       time.Duration
	SubscriptionExpiry time.Duration
}

// Check refuses a policy that makes no sense.
func (p Policy) Check() error {
	return cmp.Or(
		fault.CheckLimit("Retention.KeepAckedFor", p.KeepAckedFor),
		fault.CheckLimit("Retention.KeepAckedBytes", p.KeepAckedBytes),
		fault.CheckLimit("Retention.MaxAge", p.MaxAge),
		fault.CheckLimit("Retention.MaxBacklog", p.MaxBacklog),
		fault.CheckLimit("Retention.StalledAfter", p.StalledAfter),
		fault.CheckLimit("Retention.OrphanCap", p.OrphanCap),
		fault.CheckLimit("Retention.OrphanMaxAge", p.OrphanMaxAge),
		fault.CheckLimit("Retention.SubscriptionExpiry", p.SubscriptionExpiry),
	)
}

// Fields codes p.
func (p *Policy) Fields(c *codec.Codec) {
	codec.Int(c, 1, &p.KeepAckedFor)
	codec.Int(c, 2, &p.KeepAckedBytes)
	codec.Int(c, 3, &p.MaxAge)
	codec.Int(c, 4, &p.MaxBacklog)
	codec.Int(c, 5, &p.StalledAfter)
	c.Bool(6, &p.RejectWhenFull)
	codec.Int(c, 7, &p.OrphanCap)
	codec.Int(c, 8, &p.OrphanMaxAge)
	codec.Int(c, 9, &p.SubscriptionExpiry)
}

// KeepsAll reports whether the policy lets no message go.
func (p Policy) KeepsAll() bool {
	keepsAcked := p.KeepAckedFor != 0 || p.KeepAckedBytes != 0
	return keepsAcked && p.KeepAckedFor <= 0 && p.KeepAckedBytes <= 0
}

// Kind is what a topic is for.
type Kind int

// The kinds.
const (
	Plain Kind = iota
	Compacted
	DeadLetters
)

// Rules is a Policy as it applies to one topic. A limit that is not positive is off.
type Rules struct {
	Kind Kind

	// Keeps says that acked messages stay, until KeepFor or KeepBytes lets them go.
	Keeps     bool
	KeepFor   time.Duration
	KeepBytes int64

	// The backstops, for subscriptions that have been stalled for StalledAfter.
	MaxAge       time.Duration
	MaxBacklog   int64
	StalledAfter time.Duration

	// Orphan says that nothing would ever consume the topic or bound it.
	Orphan       bool
	OrphanMaxAge time.Duration

	// Cap is the backlog past which publishes are refused, and CapField the field that set it.
	Cap      int64
	CapField string

	// Expiry is how long a subscription may have no consumer before it is deleted.
	Expiry time.Duration
}

// For returns the rules for a topic of a kind, with or without a durable subscription.
func (p Policy) For(kind Kind, subscribed bool) Rules {
	r := Rules{
		Kind:      kind,
		Keeps:     p.KeepAckedFor != 0 || p.KeepAckedBytes != 0,
		KeepFor:   p.KeepAckedFor,
		KeepBytes: p.KeepAckedBytes,
	}
	if kind == DeadLetters {
		return r // no backstop, cap or expiry may cost a dead letter
	}
	r.Expiry = p.SubscriptionExpiry

	maxBacklog := cmp.Or(p.MaxBacklog, defaultMaxBacklog)
	if p.RejectWhenFull {
		r.Cap, r.CapField = maxBacklog, "MaxBacklog"
	} else {
		r.MaxAge = cmp.Or(p.MaxAge, defaultMaxAge)
		r.MaxBacklog = maxBacklog
		r.StalledAfter = cmp.Or(p.StalledAfter, defaultStalledAfter)
	}

	r.Orphan = !subscribed && kind == Plain && !r.Keeps
	switch {
	case r.Orphan:
		r.OrphanMaxAge = p.OrphanMaxAge
		orphanCap := cmp.Or(p.OrphanCap, defaultOrphanCap)
		if orphanCap > 0 && (r.Cap <= 0 || orphanCap <= r.Cap) {
			r.Cap, r.CapField = orphanCap, "OrphanCap"
		}
	case !subscribed:
		r.Cap = 0 // the topic keeps its messages on purpose, so they are no backlog
	}
	return r
}

// Stalled reports whether a subscription counts as stalled, given the time since which it has left ready messages alone.
func (r Rules) Stalled(since, now time.Time) bool {
	return r.StalledAfter > 0 && now.Sub(since) >= r.StalledAfter
}

// Nears names a backstop that a stalled subscription has come within a tenth of, or returns "".
func (r Rules) Nears(backlog int64, oldest time.Duration) string {
	switch {
	case r.MaxBacklog > 0 && backlog > r.MaxBacklog-r.MaxBacklog/10:
		return "MaxBacklog"
	case r.MaxAge > 0 && oldest >= r.MaxAge-r.MaxAge/10:
		return "MaxAge"
	}
	return ""
}
