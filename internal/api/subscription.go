package api

import (
	"fmt"
	"time"

	"github.com/brock/brock"
)

// SubscriptionConfig is the part of [brock.SubscriptionConfig] that [Subscription] does not show by itself.
// It is only ever shown. A subscription's consumers set its config.
type SubscriptionConfig struct {
	ReadCompacted  bool     `json:"readCompacted,omitempty"`
	SkipOutdated   bool     `json:"skipOutdated,omitempty"`
	Workers        int      `json:"workers"`
	AckTimeout     Duration `json:"ackTimeout"`
	MaxAttemptTime Duration `json:"maxAttemptTime,omitempty"`
	DrainTimeout   Duration `json:"drainTimeout"`
	Rate           Rate     `json:"rate,omitzero"`
	KeyRate        Rate     `json:"keyRate,omitzero"`
	Retry          Retry    `json:"retry"`
}

// Rate is [brock.Rate].
type Rate struct {
	N   int      `json:"n"`
	Per Duration `json:"per"`
}

func (r Rate) String() string { return fmt.Sprintf("%d per %v", r.N, r.Per) }

// Retry is [brock.Retry].
type Retry struct {
	MaxAttempts int      `json:"maxAttempts"`
	Backoff     Duration `json:"backoff"`
	MaxBackoff  Duration `json:"maxBackoff"`
	Jitter      float64  `json:"jitter,omitempty"`
	MaxElapsed  Duration `json:"maxElapsed,omitempty"`
}

// SubscriptionConfigOf returns the wire form.
func SubscriptionConfigOf(cfg brock.SubscriptionConfig) SubscriptionConfig {
	return SubscriptionConfig{
		ReadCompacted:  cfg.ReadCompacted,
		SkipOutdated:   cfg.SkipOutdated,
		Workers:        cfg.Workers,
		AckTimeout:     Duration(cfg.AckTimeout),
		MaxAttemptTime: Duration(cfg.MaxAttemptTime),
		DrainTimeout:   Duration(cfg.DrainTimeout),
		Rate:           Rate{cfg.Rate.N, Duration(cfg.Rate.Per)},
		KeyRate:        Rate{cfg.KeyRate.N, Duration(cfg.KeyRate.Per)},
		Retry: Retry{
			MaxAttempts: cfg.Retry.MaxAttempts,
			Backoff:     Duration(cfg.Retry.Backoff),
			MaxBackoff:  Duration(cfg.Retry.MaxBackoff),
			Jitter:      cfg.Retry.Jitter,
			MaxElapsed:  Duration(cfg.Retry.MaxElapsed),
		},
	}
}

// The values of [NewSubscription.Start].
const (
	StartEarliest = "earliest"
	StartLatest   = "latest"
)

// NewSubscription is the body of CreateSubscription.
type NewSubscription struct {
	// Start is StartEarliest if it is empty, so that leaving it out never discards a backlog.
	Start string `json:"start,omitempty"`
}

// CreatedSubscription answers CreateSubscription.
type CreatedSubscription struct {
	Topic        string `json:"topic"`
	Subscription string `json:"subscription"`
	// Created is false if the subscription was there already. Nothing has changed then.
	Created bool  `json:"created"`
	Backlog int64 `json:"backlog"`
}

// Position is [brock.Position], and the body of Seek.
type Position struct {
	Seq        uint64    `json:"seq,omitempty"`
	Time       time.Time `json:"time,omitzero"`
	Partitions []int     `json:"partitions,omitempty"`
}

// Sought answers Seek.
type Sought struct {
	// Done is false for a preview.
	Done bool `json:"done"`
	// Places has one for each partition that the position names.
	Places []Place `json:"places"`
}

// A Place is the next message that a subscription gets from a partition.
type Place struct {
	ID
	// AtEnd says that the message is yet to be published.
	AtEnd bool `json:"atEnd"`
}
