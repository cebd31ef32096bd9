package server

import (
	"cmp"
	"context"
	"crypto/rand"
	"sync"

	"github.com/brock/brock/internal/access"
	"github.com/brock/brock/internal/engine/gateway"
	"github.com/brock/brock/internal/engine/ingest"
	"github.com/brock/brock/internal/engine/proxy"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/pulsar/mapping"
	"github.com/brock/brock/internal/pulsar/protocol"
	"github.com/brock/brock/internal/state"
)

const (
	// longestName bounds that of a producer or a consumer, which may hold any characters. A producer's is stored with each message.
	longestName = 1024
	// mostMetadataBytes bounds what one says of itself besides.
	mostMetadataBytes = 4096
)

// A producer is one of a connection's. If the server closes it, it stays in the map until the client has noticed.
type producer struct {
	conn            *conn
	id              uint64
	partition       *state.Ledger
	schemaVersion   int
	nameIsGenerated bool
	stopWaiting     context.CancelFunc

	mu     sync.Mutex        // guards the rest, and is held during a send
	open   *gateway.Producer // nil while it waits for its turn, and once it is closed
	closed bool
	// refusal is why a send has been refused. The client is told when it opens the producer again.
	refusal *protocol.Failure
}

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
	if earlier := c.dropProducer(r.Producer); earlier != nil && earlier.refusal != nil {
		c.replies.add(protocol.Done(r.Request, earlier.refusal))
		return
	}
	p, request, err := c.prepareProducer(ctx, r)
	if err != nil {
		c.replies.add(protocol.Done(r.Request, c.failure(err, protocol.ProducerBusy)))
		return
	}
	c.producers[p.id] = p
	ctx, p.stopWaiting = context.WithCancel(ctx)
	if r.Access != protocol.AccessWaitForExclusive {
		if !p.claim(ctx, r, request) {
			c.dropProducer(p.id)
		}
		return
	}
	request.Waiting = func() {
		c.replies.add((&protocol.ProducerOpened{Request: r.Request, Name: request.Peer.Name, LastSequenceID: -1, Waits: true}).Frame())
	}
	c.workers.Go(func() { p.claim(ctx, r, request) })
}

// prepareProducer does all but the claim, so that a producer that is to be refused fences no other.
func (c *conn) prepareProducer(ctx context.Context, r *protocol.OpenProducer) (p *producer, request gateway.ProducerRequest, err error) {
	switch {
	case r.Encrypted:
		return nil, request, mapping.LeftOut("end-to-end encryption")
	case r.Access > protocol.AccessFencing:
		return nil, request, mapping.LeftOut("that access mode")
	}
	p = &producer{conn: c, id: r.Producer, nameIsGenerated: r.Name == "" || r.NameIsGenerated}
	if request.Peer, err = c.peerOf(cmp.Or(r.Name, "brock-"+rand.Text()[:16]), r.Metadata); err != nil {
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
	request.Deduplicate = c.server.Deduplicate
	request.Claim = ingest.Claim{
		Exclusive: r.Access != protocol.AccessShared,
		Fencing:   r.Access == protocol.AccessFencing,
		Epoch:     r.TopicEpoch,
		Ousted:    func() { c.workers.Go(p.evict) },
	}
	return p, request, c.caller.AddHandle()
}

// claim answers the request, and reports whether the producer is open.
func (p *producer) claim(ctx context.Context, r *protocol.OpenProducer, request gateway.ProducerRequest) bool {
	c := p.conn
	open, err := c.caller.Produce(ctx, p.partition, request)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		if err == nil {
			open.Close()
		}
		err = fault.New(ingest.ErrSuperseded, "the producer has been closed before it was ready")
	}
	if err != nil {
		ifBusy := protocol.ProducerBusy
		if request.Exclusive {
			ifBusy = protocol.ProducerFenced
		}
		c.replies.add(protocol.Done(r.Request, c.failure(err, ifBusy)))
		return false
	}
	p.open = open
	opened := protocol.ProducerOpened{Request: r.Request, Name: request.Peer.Name, LastSequenceID: int64(open.HighestNumber()) - 1, SchemaVersion: p.schemaVersion}
	if request.Exclusive {
		opened.TopicEpoch = open.Epoch()
	}
	c.replies.add(opened.Frame())
	return true
}

// evict closes the producer, and has the client open it again.
func (p *producer) evict() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.evictLocked()
}

func (p *producer) evictLocked() {
	if p.open != nil {
		p.conn.replies.add(protocol.ProducerClosed(p.id))
	}
	p.closeLocked()
}

func (p *producer) closeLocked() {
	if p.open != nil {
		p.open.Close()
	}
	p.open, p.closed = nil, true
	p.stopWaiting()
}

// dropProducer closes and forgets one, and returns it, or nil if there is none.
func (c *conn) dropProducer(id uint64) *producer {
	p := c.producers[id]
	if p == nil {
		return nil
	}
	delete(c.producers, id)
	c.caller.DropHandle()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closeLocked()
	return p
}

func (c *conn) closeProducer(r *protocol.CloseProducer) {
	if p := c.producers[r.Producer]; p != nil && p.nameIsGenerated {
		p.retire()
	}
	c.dropProducer(r.Producer)
	c.replies.add(protocol.Done(r.Request, nil))
}

func (p *producer) retire() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.open != nil {
		p.open.Retire()
	}
}
