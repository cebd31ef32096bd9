// Package retain decides how far a topic may be trimmed, who loses what, and
// when a topic is full. It is pure.
package retain

import (
	"cmp"
	"time"

	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/record"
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
func (p *Policy) Fields(c *record.Codec) {
	record.Int(c, &p.KeepAckedFor)
	record.Int(c, &p.KeepAckedBytes)
	record.Int(c, &p.MaxAge)
	record.Int(c, &p.MaxBacklog)
	record.Int(c, &p.StalledAfter)
	c.Bool(&p.RejectWhenFull)
	record.Int(c, &p.OrphanCap)
	record.Int(c, &p.OrphanMaxAge)
	record.Int(c, &p.SubscriptionExpiry)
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

	Expiry time.Duration
}

// For returns the rules for a topic of a kind, with or without a durable subscription.
func (p Policy) For(kind Kind, subscribed bool) Rules {
	r := Rules{Kind: kind, Keeps: p.KeepAckedFor != 0 || p.KeepAckedBytes != 0, KeepFor: p.KeepAckedFor, KeepBytes: p.KeepAckedBytes}
	if kind == DeadLetters {
		return r
	}
	r.Expiry = p.SubscriptionExpiry
	maxBacklog := cmp.Or(p.MaxBacklog, 100_000)
	if p.RejectWhenFull {
		r.Cap, r.CapField = maxBacklog, "MaxBacklog"
	} else {
		r.MaxAge, r.MaxBacklog = cmp.Or(p.MaxAge, 7*24*time.Hour), maxBacklog
		r.StalledAfter = cmp.Or(p.StalledAfter, 10*time.Minute)
	}
	if r.Orphan = !subscribed && kind == Plain && !r.Keeps; r.Orphan {
		r.OrphanMaxAge = p.OrphanMaxAge
		if limit := cmp.Or(p.OrphanCap, 10_000); limit > 0 && (r.Cap <= 0 || limit <= r.Cap) {
			r.Cap, r.CapField = limit, "OrphanCap"
		}
	} else if !subscribed {
		r.Cap = 0
	}
	return r
}

// Stalled reports whether a subscription that has had messages ready, and done nothing, since then is stalled.
func (r Rules) Stalled(since, now time.Time) bool {
	return r.StalledAfter > 0 && now.Sub(since) >= r.StalledAfter
}
