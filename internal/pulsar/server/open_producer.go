package server

import (
	"cmp"
	"context"
	"crypto/rand"
	"time"

	"github.com/brock/brock/internal/access"
	"github.com/brock/brock/internal/engine/gateway"
	"github.com/brock/brock/internal/engine/ingest"
	"github.com/brock/brock/internal/engine/proxy"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/pulsar/mapping"
	"github.com/brock/brock/internal/pulsar/protocol"
)

const (
	// longestName bounds that of a producer or a consumer, which may hold any characters. A producer's is stored with each message.
	longestName = 1024
	// mostMetadataBytes bounds what one says of itself besides.
	mostMetadataBytes = 4096
	// awayAtMost is how long the sequence IDs of a producer with a generated name are kept after it has lost its connection.
	awayAtMost = 15 * time.Minute
)

// peerOf checks what a producer or a consumer says of itself.
func (c *conn) peerOf(name string, metadata map[string]string) (proxy.Peer, error) {
	bytes := 0
	for key, value := range metadata {
		bytes += len(key) + len(value)
	}
	if len(name) > longestName || bytes > mostMetadataBytes {
		return proxy.Peer{}, fault.New(fault.ErrTooLarge, "a producer or a consumer may have a name of %d bytes, and %d bytes of properties", longestName, mostMetadataBytes)
	}
	return proxy.Peer{Name: name, Software: c.software, Metadata: metadata}, nil
}

func (c *conn) openProducer(ctx context.Context, r *protocol.OpenProducer) {
	if earlier := c.producers[r.Producer]; earlier != nil && earlier.answerReturn(r) {
		return
	}
	c.dropProducer(r.Producer, awayAtMost)
	p, request, err := c.prepareProducer(ctx, r)
	if err != nil {
		c.replies.add(protocol.Done(r.Request, c.failure(err, protocol.ProducerBusy)))
		return
	}
	c.producers[p.id] = p
	ctx, p.stopWaiting = context.WithCancel(ctx)
	if r.Access != protocol.AccessWaitForExclusive {
		c.makeWayFor(p)
		if !p.open(ctx, r, request) {
			c.dropProducer(p.id, awayAtMost)
		}
		return
	}
	request.Waiting = func() {
		c.replies.add((&protocol.ProducerOpened{Request: r.Request, Name: p.name, LastSequenceID: -1, Waits: true}).Frame())
	}
	c.workers.Go(func() { p.open(ctx, r, request) })
}

// makeWayFor closes the connection's producers that have been refused and have not come back, if the new one looks like their successor.
// An application that closes one at that moment and creates another would be in its own way, since the C++ client does not report the close.
func (c *conn) makeWayFor(p *producer) {
	if c.isGoOrJava() {
		return
	}
	for id := range c.refusedProducers {
		earlier := c.producers[id]
		if earlier.partition == p.partition && (earlier.name == p.name || earlier.isExclusive && p.isExclusive) {
			earlier.closeIfRefused()
			delete(c.refusedProducers, id)
		}
	}
}

// prepareProducer does all but the claim, so that a producer that is to be refused fences no other.
func (c *conn) prepareProducer(ctx context.Context, r *protocol.OpenProducer) (p *producer, request gateway.ProducerRequest, err error) {
	switch {
	case r.Encrypted:
		return nil, request, mapping.LeftOut("end-to-end encryption")
	case r.Access > protocol.AccessFencing:
		return nil, request, mapping.LeftOut("that access mode")
	}
	p = &producer{conn: c, id: r.Producer, name: cmp.Or(r.Name, "brock-"+rand.Text()[:16]), nameIsGenerated: r.Name == "" || r.NameIsGenerated}
	p.isExclusive = r.Access != protocol.AccessShared
	if request.Peer, err = c.peerOf(p.name, r.Metadata); err != nil {
		return nil, request, err
	}
	if p.partition, err = c.openPartition(ctx, access.Publish, r.Topic, true); err != nil {
		return nil, request, err
	}
	if p.schemaVersion, err = mapping.RegisterSchema(ctx, c.caller, p.partition.Topic, &r.Schema); err != nil {
		return nil, request, err
	}
	if r.InitialSubscription != "" {
		if err := c.caller.CreateInitialSubscription(ctx, p.partition.Topic, r.InitialSubscription); err != nil {
			return nil, request, err
		}
	}
	request.Deduplicate, request.WasOpen, request.NameIsUnique = c.server.Deduplicate, r.WasOpen, p.nameIsGenerated
	request.Claim = ingest.Claim{
		Exclusive: p.isExclusive,
		Fencing:   r.Access == protocol.AccessFencing,
		Epoch:     r.TopicEpoch,
		Ousted:    func() { c.workers.Go(p.evict) },
	}
	return p, request, c.caller.AddHandle()
}

// lastSequenceID returns the one after which a client that is opening a producer is to go on.
//
// Until its first receipt, the C++ client takes this up again each time it comes back, even while messages wait that it has numbered
// already. It would then use their IDs a second time, and those messages would pass for repeats. So it is sent on far beyond them.
// Its older versions cannot be told from other clients, so only those that are known to keep their own count are spared that.
func (c *conn) lastSequenceID(r *protocol.OpenProducer, claim *gateway.Producer) int64 {
	const beyondAnyPending = 1 << 32
	last := int64(claim.HighestNumber()) - 1
	if r.WasOpen && c.server.Deduplicate && !c.isGoOrJava() {
		return last + beyondAnyPending
	}
	return last
}

// dropProducer closes and forgets one, if it exists. If its name is a generated one, its sequence IDs are kept for only that long.
func (c *conn) dropProducer(id uint64, remembered time.Duration) {
	p := c.producers[id]
	if p == nil {
		return
	}
	delete(c.producers, id)
	delete(c.refusedProducers, id)
	c.caller.DropHandle()
	if claim := p.close(); claim != nil && p.nameIsGenerated {
		claim.Retire(remembered)
	}
}

func (c *conn) closeProducer(r *protocol.CloseProducer) {
	c.dropProducer(r.Producer, ingest.Retirement)
	c.replies.add(protocol.Done(r.Request, nil))
}
