package rest

// These have the fields of Pulsar's statistics that brock measures. Rates are not among them.

import (
	"context"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/engine/gateway"
	"github.com/brock/brock/internal/engine/proxy"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/pulsar/mapping"
	"github.com/brock/brock/internal/state"
)

type topicStats struct {
	Messages      uint64                        `json:"msgInCounter"`
	Bytes         int64                         `json:"bytesInCounter"`
	StorageSize   int64                         `json:"storageSize"`
	Publishers    []publisherStats              `json:"publishers"`
	Subscriptions map[string]*subscriptionStats `json:"subscriptions"`
}

type clientStats struct {
	Address        string            `json:"address"`
	ConnectedSince time.Time         `json:"connectedSince"`
	ClientVersion  string            `json:"clientVersion"`
	Metadata       map[string]string `json:"metadata"`
}

type publisherStats struct {
	clientStats
	Name string `json:"producerName"`
}

type consumerStats struct {
	clientStats
	Name    string `json:"consumerName"`
	Permits int64  `json:"availablePermits"`
	Unacked int64  `json:"unackedMessages"`
}

type subscriptionStats struct {
	Type           string          `json:"type"`
	IsDurable      bool            `json:"isDurable"`
	Backlog        int64           `json:"msgBacklog"`
	Unacked        int64           `json:"unackedMessages"`
	ActiveConsumer string          `json:"activeConsumerName,omitempty"`
	Consumers      []consumerStats `json:"consumers"`
}

var typeNames = map[cursor.Mode]string{cursor.Exclusive: "Exclusive", cursor.Shared: "Shared", cursor.Failover: "Failover", cursor.KeyShared: "Key_Shared"}

func clientOf(a *proxy.Attachment) clientStats {
	stats := clientStats{Address: a.Address, ConnectedSince: a.Since, ClientVersion: a.Software, Metadata: a.Metadata}
	if stats.Metadata == nil {
		stats.Metadata = map[string]string{}
	}
	return stats
}

// sum returns the statistics of some partitions together.
func sum(partitions ...gateway.PartitionStatus) topicStats {
	total := topicStats{Publishers: []publisherStats{}, Subscriptions: map[string]*subscriptionStats{}}
	for _, p := range partitions {
		total.Messages += p.Messages
		total.Bytes += p.Bytes
		total.StorageSize += p.RetainedBytes
		for _, producer := range p.Producers {
			total.Publishers = append(total.Publishers, publisherStats{clientOf(&producer), producer.Name})
		}
		for subscription, lane := range p.Subscriptions {
			if total.Subscriptions[subscription] == nil {
				total.Subscriptions[subscription] = &subscriptionStats{Type: typeNames[lane.Config.Mode], IsDurable: !lane.Config.NonDurable, Consumers: []consumerStats{}}
			}
			total.Subscriptions[subscription].add(lane)
		}
	}
	return total
}

func (s *subscriptionStats) add(lane *gateway.LaneStatus) {
	s.Backlog += lane.Backlog
	for _, m := range lane.Members {
		s.Unacked += m.Unacked
		s.Consumers = append(s.Consumers, consumerStats{clientOf(&m.Attachment), m.Name, m.Permits, m.Unacked})
		if m.IsActive && lane.Config.Mode.Ordered() {
			s.ActiveConsumer = m.Name
		}
	}
}

func (h *handler) stats(ctx context.Context, c *call) (any, error) {
	at, err := c.address()
	if err != nil {
		return nil, err
	}
	switch partitions, err := h.Gateway.Describe(ctx, at.Topic); {
	case err != nil:
		return nil, err
	case at.Partition == state.AnyPartition:
		return sum(partitions...), nil
	case at.Partition < len(partitions):
		return sum(partitions[at.Partition]), nil
	}
	return nil, fault.New(fault.ErrNotFound, "topic %s has no partition %d", at.Topic, at.Partition)
}

type partitionedStats struct {
	topicStats
	Metadata   partitionedMetadata   `json:"metadata"`
	Partitions map[string]topicStats `json:"partitions"`
}

func (h *handler) partitionedStats(ctx context.Context, _ *call, t *brock.Topic) (any, error) {
	partitions, err := h.Gateway.Describe(ctx, t.Name())
	stats := partitionedStats{topicStats: sum(partitions...), Metadata: partitionedMetadata{len(partitions)}, Partitions: map[string]topicStats{}}
	for i, p := range partitions {
		stats.Partitions[mapping.PartitionName(t.Name(), i)] = sum(p)
	}
	return stats, err
}
