package server

// These answer what a client asks about topics, without a producer or a consumer.

import (
	"context"

	"github.com/brock/brock/internal/access"
	"github.com/brock/brock/internal/pulsar/mapping"
	"github.com/brock/brock/internal/pulsar/protocol"
	"github.com/brock/brock/internal/state"
)

func (c *conn) countPartitions(ctx context.Context, r *protocol.CountPartitions) {
	at, err := mapping.AddressOf(r.Topic)
	if err != nil {
		// Clients show only the code of this answer. So a name that cannot be used is refused by the request that follows, which can say why.
		c.replies.add(protocol.PartitionCount(r.Request, 0, nil))
		return
	}
	if at.Topic == coordinators {
		c.replies.add(protocol.PartitionCount(r.Request, 1, nil))
		return
	}
	partitions, err := c.caller.CountPartitions(ctx, at.Topic)
	c.replies.add(protocol.PartitionCount(r.Request, mapping.PartitionCount(at, partitions), c.failure(err, protocol.NotAllowed)))
}

// coordinators is the topic whose partitions a client counts to find those of transactions. Told of one, it asks that, and learns that they are left out.
const coordinators = "pulsar/system/transaction_coordinator_assign"

func (c *conn) listTopics(ctx context.Context, r *protocol.ListTopics) {
	topics, err := c.caller.Topics(ctx, r.Namespace)
	switch {
	case err != nil:
		c.replies.add(protocol.Done(r.Request, c.failure(err, protocol.NotAllowed)))
	case r.NonPersistentOnly:
		c.replies.add(protocol.TopicList(r.Request, nil))
	default:
		c.replies.add(protocol.TopicList(r.Request, mapping.TopicList(topics)))
	}
}

func (c *conn) getSchema(ctx context.Context, r *protocol.GetSchema) {
	var schema protocol.Schema
	var version int
	at, err := mapping.AddressOf(r.Topic)
	if err == nil {
		schema, version, err = mapping.FindSchema(ctx, c.caller, at.Topic, r.Version)
	}
	c.replies.add(protocol.SchemaFound(r.Request, &schema, version, c.failure(err, protocol.NotAllowed)))
}

func (c *conn) addSchema(ctx context.Context, r *protocol.AddSchema) {
	var l *state.Ledger
	var version int
	at, err := mapping.AddressOf(r.Topic)
	if err == nil {
		at.Partition = 0 // the partitions share their schemas, and a client may name the whole topic
		l, err = c.caller.OpenPartition(ctx, access.Publish, at, false)
	}
	if err == nil {
		version, err = mapping.RegisterSchema(ctx, c.caller, l.Topic, &r.Schema)
	}
	c.replies.add(protocol.SchemaAdded(r.Request, version, c.failure(err, protocol.NotAllowed)))
}

// openPartition finds what a producer or a consumer has named.
func (c *conn) openPartition(ctx context.Context, right access.Right, topic string, mayCreate bool) (*state.Ledger, error) {
	at, err := mapping.AddressOf(topic)
	if err != nil {
		return nil, err
	}
	return c.caller.OpenPartition(ctx, right, at, mayCreate)
}
