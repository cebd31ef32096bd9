package broker

import (
	"github.com/brock/brock"
	"github.com/brock/brock/internal/fault"
)

// Unsupported returns the error for a field that a broker cannot honour.
func Unsupported(broker, field, why string) error {
	return fault.New(fault.ErrInvalid, "%s cannot be used with %s: %s", field, broker, why)
}

// RefuseSchedule returns an error if a message has a Schedule, as a broker would deliver it at once.
func RefuseSchedule(broker string, m *brock.Message) error {
	if m.Schedule == nil {
		return nil
	}
	return Unsupported(broker, "Schedule", "only the Log keeps schedules; publish the message there, and forward its topic with a relay")
}

// refuseRates returns an error if a config limits a rate. Each consumer could
// count only its own deliveries, so every one that was added would raise the limit.
func refuseRates(broker string, cfg brock.SubscriptionConfig) error {
	const why = "it is a limit for all consumers together, and they share no count; limit each one in its handler"
	switch {
	case cfg.Rate.N > 0:
		return Unsupported(broker, "Rate", why)
	case cfg.KeyRate.N > 0:
		return Unsupported(broker, "KeyRate", why)
	}
	return nil
}
