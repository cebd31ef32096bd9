package broker

import (
	"sync"

	"github.com/brock/brock"
)

// IdleWorkers warns of consumers that have more workers than their mode can keep busy,
// once for each of a client's subscriptions. The zero value is ready, and may be used concurrently.
type IdleWorkers struct {
	warned sync.Map
}

// MayIdleWorkers reports whether it takes several partitions to keep all the workers busy.
func (c *Config) MayIdleWorkers() bool {
	ordered := c.Mode == brock.Exclusive || c.Mode == brock.Failover
	return ordered && c.Workers > 1
}

// Warn logs a warning if a topic has too few partitions for a consumer's workers. The advice names the modes that the broker has.
func (w *IdleWorkers) Warn(c *Consumer, partitions int, advice string) {
	if !c.MayIdleWorkers() || c.Workers <= partitions {
		return
	}
	if _, again := w.warned.LoadOrStore(c.String(), true); again {
		return
	}
	c.Logger.Warn("brock: some workers will never run, as this mode handles one message of a partition at a time; "+advice,
		"topic", c.Topic, "subscription", c.Name, "workers", c.Workers, "partitions", partitions)
}
