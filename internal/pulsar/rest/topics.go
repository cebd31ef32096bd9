package rest

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/engine/gateway"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/name"
	"github.com/brock/brock/internal/pulsar/mapping"
	"github.com/brock/brock/internal/state"
)

func (h *handler) addTopics() {
	h.add("GET "+topicsPath+"/partitioned", owners, listPartitioned)
	// The admin tools ask for both kinds when they list a namespace's topics.
	h.add("GET /admin/v2/non-persistent/{tenant}/{namespace}", owners, listNone)
	h.add("GET /admin/v2/non-persistent/{tenant}/{namespace}/partitioned", owners, listNone)
	h.add("PUT "+topicPath, owners, func(ctx context.Context, c *call) (any, error) { return nil, h.createTopic(ctx, c, 1) })
	h.add("PUT "+topicPath+"/partitions", owners, h.createPartitioned)
	h.add("POST "+topicPath+"/partitions", owners, func(context.Context, *call) (any, error) {
		return nil, mapping.LeftOut("adding partitions to a topic, since a key must stay in its partition")
	})
	h.add("DELETE "+topicPath, owners, h.onTopic(h.deleteTopic))
	h.add("DELETE "+topicPath+"/partitions", owners, h.onTopic(h.deleteTopic))
	h.add("PUT "+topicPath+"/unload", owners, h.onTopic(h.unload))
	h.addConcurrent("PUT "+topicPath+"/compaction", owners, h.onTopic(compact))
	h.add("GET "+topicPath+"/compaction", owners, h.onTopic(compactionStatus))
	h.add("GET "+topicPath+"/subscriptions", owners, h.onTopic(listSubscriptions))
	h.add("PUT "+topicPath+"/subscription/{subscription}", owners, h.onTopic(h.createSubscription))
	h.add("DELETE "+topicPath+"/subscription/{subscription}", owners, h.onTopic(h.deleteSubscription))
	h.add("GET "+topicPath+"/stats", owners, h.stats)
	h.add("GET "+topicPath+"/partitioned-stats", owners, h.onTopic(h.partitionedStats))
}

type topicRoute func(context.Context, *call, *brock.Topic) (any, error)

// wholeTopic refuses the name of a partition, since what is asked for it would be done to all of them.
func (c *call) wholeTopic() (string, error) {
	at, err := c.address()
	if err == nil && at.Partition != state.AnyPartition {
		err = fault.New(mapping.ErrLeftOut, "managing one partition apart from the rest of topic %s", at.Topic)
	}
	return at.Topic, err
}

func (h *handler) onTopic(handle topicRoute) route {
	return func(ctx context.Context, c *call) (any, error) {
		full, err := c.wholeTopic()
		if err != nil {
			return nil, err
		}
		t, err := h.Log.LookupTopic(ctx, full)
		if err != nil {
			return nil, err
		}
		return handle(ctx, c, t)
	}
}

func listNone(context.Context, *call) (any, error) { return []string{}, nil }

func listPartitioned(ctx context.Context, c *call) (any, error) {
	topics, err := c.caller.Topics(ctx, c.namespace())
	names := []string{}
	for _, t := range topics {
		if len(t.Partitions) > 1 {
			names = append(names, name.Scheme+t.Name)
		}
	}
	return names, err
}

func (h *handler) createPartitioned(ctx context.Context, c *call) (any, error) {
	var partitions int
	if err := c.decode(&partitions); err != nil {
		// Tools that can give a topic properties send an object.
		var metadata partitionedMetadata
		if c.decode(&metadata) != nil {
			return nil, err
		}
		partitions = metadata.Partitions
	}
	if partitions < 1 {
		return nil, fault.New(fault.ErrInvalid, "the body must be the number of partitions, which is 1 or more")
	}
	return nil, h.createTopic(ctx, c, partitions)
}

func (h *handler) createTopic(ctx context.Context, c *call, partitions int) error {
	full, err := c.wholeTopic()
	if err != nil {
		return err
	}
	return h.Gateway.CreateTopic(ctx, full, partitions)
}

func (c *call) isForced() bool { return c.URL.Query().Get("force") == "true" }

func (h *handler) deleteTopic(ctx context.Context, c *call, t *brock.Topic) (any, error) {
	partitions, err := h.Gateway.Describe(ctx, t.Name())
	switch {
	case err != nil:
		return nil, err
	case !c.isForced() && slices.ContainsFunc(partitions, func(p gateway.PartitionStatus) bool { return len(p.Producers) > 0 }):
		return nil, fault.New(fault.ErrInvalid, "topic %s has producers; close them, or use force", t.Name())
	case c.isForced():
		if err := h.Gateway.Evict(ctx, t.Name(), ""); err != nil {
			return nil, err
		}
	}
	return nil, inUse(h.Log.DeleteTopic(ctx, t.Name()))
}

// inUse gives the refusal to delete what has consumers the status that it has in Pulsar.
func inUse(err error) error {
	if errors.Is(err, brock.ErrBusy) {
		return fault.New(fault.ErrInvalid, "%v; force sends away Pulsar's clients, and no others", err)
	}
	return err
}

func (h *handler) unload(ctx context.Context, _ *call, t *brock.Topic) (any, error) {
	return nil, h.Gateway.Evict(ctx, t.Name(), "")
}

// compact answers when the run is over.
func compact(ctx context.Context, _ *call, t *brock.Topic) (any, error) {
	if !t.Config().Compaction.Enabled {
		return nil, fault.New(fault.ErrInvalid, "topic %s is not compacted; give it or its namespace a compactionThreshold first", t.Name())
	}
	_, err := t.Compact(ctx)
	return nil, err
}

func compactionStatus(_ context.Context, _ *call, t *brock.Topic) (any, error) {
	if t.Stats().LastCompaction.IsZero() {
		return map[string]string{"status": "NOT_RUN"}, nil
	}
	return map[string]string{"status": "SUCCESS"}, nil
}

func listSubscriptions(_ context.Context, _ *call, t *brock.Topic) (any, error) {
	names := []string{}
	for _, sub := range t.Stats().Subscriptions {
		names = append(names, sub.Name)
	}
	return names, nil
}

func (h *handler) createSubscription(ctx context.Context, c *call, t *brock.Topic) (any, error) {
	position := struct {
		Ledger int64 `json:"ledgerId"`
	}{math.MaxInt64}
	if err := c.decode(&position); err != nil {
		return nil, err
	}
	start, isKnown := map[int64]state.Start{-1: state.Earliest, math.MaxInt64: state.Latest}[position.Ledger]
	if !isKnown {
		return nil, mapping.LeftOut("creating a subscription anywhere but at the earliest or the latest message; have a consumer seek")
	}
	return nil, h.Gateway.CreateSubscription(ctx, t.Name(), c.PathValue("subscription"), start)
}

func (h *handler) deleteSubscription(ctx context.Context, c *call, t *brock.Topic) (any, error) {
	subscription := c.PathValue("subscription")
	if c.isForced() {
		if err := h.Gateway.Evict(ctx, t.Name(), subscription); err != nil {
			return nil, err
		}
	}
	return nil, inUse(t.DeleteSubscription(ctx, subscription))
}
