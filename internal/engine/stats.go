package engine

import (
	"cmp"
	"maps"
	"slices"

	"github.com/brock/brock/internal/state"
)

// Stats is a snapshot of the store. The root package documents these types.
type Stats struct {
	Topics []TopicStats
	Err    error
}

// TopicStats is a snapshot of one topic.
type TopicStats struct {
	Name          string
	Heads         []uint64
	Retained      int64
	Subscriptions []SubscriptionStats
}

// SubscriptionStats is a snapshot of one subscription.
type SubscriptionStats struct {
	Topic, Name                     string
	Config                          state.SubscriptionConfig
	Consumers                       int
	Backlog, InFlight, DeadLettered int64
}

// Stats returns every topic, sorted by name.
func (e *Engine) Stats() Stats {
	e.mu.Lock()
	stats := Stats{Err: e.err}
	if e.phase == closed {
		stats.Err = cmp.Or(e.err, errClosed)
	}
	topics := slices.Collect(maps.Values(e.state.Topics))
	e.unlock()

	// One topic at a time, so that a store with thousands does not hold up its publishers.
	slices.SortFunc(topics, func(a, b *state.Topic) int { return cmp.Compare(a.Name, b.Name) })
	for _, t := range topics {
		if topic := (Topic{e, t}).Stats(); topic.Heads != nil {
			stats.Topics = append(stats.Topics, topic)
		}
	}
	return stats
}

// Stats returns only the name if the topic has been deleted.
func (t Topic) Stats() TopicStats {
	e := t.e
	e.mu.Lock()
	defer e.unlock()
	stats := TopicStats{Name: t.Name()}
	if t.state.Deleted {
		return stats
	}
	stats.Heads = e.heads(t.state)
	for i, l := range t.state.Partitions {
		stats.Retained += int64(stats.Heads[i] - l.Floor)
	}
	for _, name := range slices.Sorted(maps.Keys(t.state.Subscriptions)) {
		stats.Subscriptions = append(stats.Subscriptions, e.subscriptionStats(t.state.Subscriptions[name]))
	}
	return stats
}

// Stats describes the consumer's subscription.
func (c *Consumer) Stats() SubscriptionStats {
	c.s.e.mu.Lock()
	defer c.s.e.unlock()
	return c.s.e.subscriptionStats(c.s.Subscription)
}

func (e *Engine) subscriptionStats(sub *state.Subscription) SubscriptionStats {
	stats := SubscriptionStats{Topic: sub.Topic.Name, Name: sub.Name, Config: sub.Config.On(sub.Topic), DeadLettered: sub.DeadLettered}
	for i := range sub.Lanes {
		acked := &sub.Lanes[i].Acked
		stats.Backlog += int64(max(e.visible(sub.Log(i)), acked.Last()) - acked.Len())
	}
	if s := e.live[sub]; s != nil {
		stats.Consumers, stats.InFlight = len(s.consumers), int64(s.cursor.InFlight())
	}
	return stats
}
