package gateway

import (
	"context"
	"maps"
	"slices"

	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/fanout"
	"github.com/brock/brock/internal/engine/proxy"
	"github.com/brock/brock/internal/state"
)

// A PartitionStatus is one partition, and its clients in other processes.
type PartitionStatus struct {
	// Messages and Bytes count all that it has ever had.
	Messages      uint64
	Bytes         int64
	RetainedBytes int64
	Producers     []proxy.Attachment
	Subscriptions map[string]*LaneStatus
}

// A LaneStatus is one subscription in one partition.
type LaneStatus struct {
	Config  state.SubscriptionConfig
	Backlog int64
	Members []fanout.Status
}

// Describe returns the partitions of a topic. It is for a client that has every right.
func (g *Gateway) Describe(ctx context.Context, topic string) ([]PartitionStatus, error) {
	t, err := g.catalog.Lookup(ctx, topic)
	if err != nil {
		return nil, err
	}
	partitions := make([]PartitionStatus, len(t.Partitions))
	err = g.db.ViewTopic(ctx, t, func(tx *commit.Tx) error {
		g.dispatcher.CatchUp(tx, t)
		for i, l := range t.Partitions {
			retained := l.Bytes - l.FloorBytes + l.Survivors.Bytes
			partitions[i] = PartitionStatus{Messages: l.Head, Bytes: l.Bytes, RetainedBytes: retained, Subscriptions: map[string]*LaneStatus{}}
		}
		for subscription, sub := range commit.Paced(tx, maps.All(t.Subscriptions)) {
			for i := range partitions {
				partitions[i].Subscriptions[subscription] = &LaneStatus{Config: sub.Config, Backlog: sub.BacklogIn(i)}
			}
			for _, member := range g.fans.Members(tx, sub) {
				lane := partitions[member.Partition].Subscriptions[subscription]
				lane.Members = append(lane.Members, member)
			}
		}
		return nil
	})

	g.mu.Lock()
	producers := slices.Collect(maps.Keys(g.producers[t]))
	g.mu.Unlock()
	slices.SortFunc(producers, func(a, b *Producer) int { return a.status.Since.Compare(b.status.Since) })
	for _, p := range producers {
		partition := &partitions[p.partition.Lane]
		partition.Producers = append(partition.Producers, p.status)
	}
	return partitions, err
}
