// Package broker is what the Kafka and JetStream back ends share: names, configs,
// limits, and all that happens between taking a message and settling it. A back end
// adds the wire format, and decides which message goes to a handler when.
package broker

import (
	"cmp"
	"fmt"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/name"
	"github.com/brock/brock/internal/state"
)

// Config is a subscription's config as the Log would take it: checked, with full names and with defaults.
type Config struct {
	brock.SubscriptionConfig
	// patient says that MaxAttempts was left out, so a message that is already a dead letter is retried without limit.
	patient bool
}

// Resolve refuses what the Log would refuse, and then what no broker can honour. The broker's name is for the error.
func Resolve(broker string, cfg brock.SubscriptionConfig, tenant string) (Config, error) {
	checked := state.SubscriptionConfig{
		Mode: cursor.Mode(cfg.Mode), Start: state.Start(cfg.Start), ReadCompacted: cfg.ReadCompacted,
		Workers: cfg.Workers, AckTimeout: cfg.AckTimeout, DrainTimeout: cfg.DrainTimeout,
		Retry: cursor.Retry(cfg.Retry), DeadLetter: state.DeadLetter(cfg.DeadLetter),
		MaxAttemptTime: cfg.MaxAttemptTime, Rate: cursor.Rate(cfg.Rate), KeyRate: cursor.Rate(cfg.KeyRate),
	}
	topic, err := name.Topic(cfg.Topic, tenant, "")
	if err = cmp.Or(err, name.Check("subscription Name", cfg.Name), checked.Check(), refuseRates(broker, cfg)); err != nil {
		return Config{}, err
	}
	if cfg.DeadLetter.Topic, err = checked.DeadLetter.Resolve(tenant, topic, cfg.Name); err != nil {
		return Config{}, err
	}
	patient := cfg.Retry.MaxAttempts == 0
	checked = checked.On(new(state.Topic))
	cfg.Topic, cfg.Workers, cfg.AckTimeout, cfg.DrainTimeout = topic, checked.Workers, checked.AckTimeout, checked.DrainTimeout
	cfg.Retry = brock.Retry(checked.Retry)
	return Config{cfg, patient}, nil
}

func (c *Config) timeouts() cursor.Timeouts {
	return cursor.Timeouts{Ack: c.AckTimeout, MaxAttempt: c.MaxAttemptTime}
}

// String names the subscription for an error.
func (c *Config) String() string { return fmt.Sprintf("subscription %s on topic %s", c.Name, c.Topic) }
