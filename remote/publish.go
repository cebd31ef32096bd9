package remote

import (
	"context"
	"fmt"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/bridge"
	"github.com/brock/brock/internal/engine/ingest"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/wire"
)

var incoming = bridge.Incoming.(func(*brock.Message) ingest.Message)

// Publisher returns a publisher that needs no closing, and creates the topic if the server's options allow.
// It waits for the server until ctx ends, which bounds this call only.
//
// Its Publish is [brock.Topic.Publish], with the same limits and errors. While the server cannot be reached, it waits until its ctx
// ends, and the messages may then have been stored. Otherwise they are stored once, also if the server is killed in between.
// If the answer has been lost for three hours, it gives up with an error, as the server may have forgotten the call.
func (c *Client) Publisher(ctx context.Context, topic string) (brock.Publisher, error) {
	kept := c.keptNamespaces()
	reply, err := c.calls.do(ctx, &wire.Call{Operation: wire.OpenTopic, Topic: topic, Kept: kept})
	if err != nil {
		return nil, err
	}
	return &publisher{calls: c.calls, topic: reply.Topic, kept: kept}, nil
}

type publisher struct {
	calls *callQueue
	topic string
	kept  []string // for a topic that has been deleted, and is made again
}

// Name returns the topic's full name, for package tracing.
func (p *publisher) Name() string { return p.topic }

func (p *publisher) Publish(ctx context.Context, msgs ...brock.Message) ([]brock.ID, error) {
	call := &wire.Call{Operation: wire.Publish, Topic: p.topic, Kept: p.kept, Messages: make([]ingest.Message, len(msgs))}
	for i := range msgs {
		call.Messages[i] = incoming(&msgs[i])
	}
	reply, err := p.calls.do(ctx, call)
	if err != nil {
		return nil, err
	}
	placed, err := record.DecodeIDs(reply.IDs, len(msgs))
	if err != nil {
		return nil, fmt.Errorf("brock: the server has stored the messages, but its answer cannot be read: %w", err)
	}
	ids := make([]brock.ID, len(placed))
	for i, id := range placed {
		ids[i] = brock.ID(id)
	}
	return ids, nil
}
