package server

import (
	"context"
	"sync"
	"time"

	"github.com/brock/brock/internal/engine/gateway"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/pulsar/protocol"
	"github.com/brock/brock/internal/state"
)

// returnTime is how long a producer that has been refused keeps its claim. Clients come back within a second.
const returnTime = 5 * time.Second

// A phase is where a producer is in its life.
type phase int

const (
	claiming phase = iota // it has yet to get its name, or its turn
	sending
	refused // its client has been told that it is closed, but it keeps its claim for that client's return
	closed
)

// A producer is one of a connection's. If the server closes it, it stays in the map until the client has noticed.
type producer struct {
	conn            *conn
	id              uint64
	name            string
	nameIsGenerated bool
	isExclusive     bool
	partition       *state.Ledger
	schemaVersion   int
	stopWaiting     context.CancelFunc

	mu    sync.Mutex // guards the rest, and is held during a send
	phase phase
	claim *gateway.Producer // nil until it has been granted
	// refusal is why a send has been refused, until the client has been told.
	refusal *protocol.Failure
	giveUp  *time.Timer // closes a producer that has been refused, if its client does not return
}

// open answers the request, and reports whether that is a success.
func (p *producer) open(ctx context.Context, r *protocol.OpenProducer, request gateway.ProducerRequest) bool {
	c := p.conn
	claim, err := c.caller.Produce(ctx, p.partition, request)
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil && p.phase == closed {
		claim.Close()
		err = fault.New(fault.ErrClosed, "the producer has been closed before it was ready")
	}
	if err != nil {
		ifBusy := protocol.ProducerBusy
		if request.Exclusive {
			ifBusy = protocol.ProducerFenced
		}
		c.replies.add(protocol.Done(r.Request, c.failure(err, ifBusy)))
		return false
	}
	p.claim = claim
	p.begin(r)
	return true
}

// begin answers a request to open it with success.
func (p *producer) begin(r *protocol.OpenProducer) {
	p.phase = sending
	opened := protocol.ProducerOpened{
		Request: r.Request, Name: p.name, LastSequenceID: p.conn.lastSequenceID(r, p.claim), SchemaVersion: p.schemaVersion, TopicEpoch: p.claim.Epoch(),
	}
	p.conn.replies.add(opened.Frame())
}

// refuse has the client fail its pending sends. The claim is kept meanwhile, or one bad message would hand an exclusive producer's topic to another.
func (p *producer) refuse(why *protocol.Failure) {
	p.phase, p.refusal = refused, why
	p.conn.replies.add(protocol.ProducerClosed(p.id))
	p.giveUp = time.AfterFunc(returnTime, p.closeIfRefused)
}

func (p *producer) closeIfRefused() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.phase == refused {
		p.closeLocked()
	}
}

// answerReturn answers the two requests to open it that follow a refusal, and reports false for any other.
func (p *producer) answerReturn(r *protocol.OpenProducer) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.refusal != nil:
		p.conn.replies.add(protocol.Done(r.Request, p.refusal))
		p.refusal = nil
	case p.phase == refused:
		p.giveUp.Stop()
		p.begin(r)
	default:
		return false
	}
	return true
}

// evict closes the producer, and has the client open it again.
func (p *producer) evict() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.evictLocked()
}

func (p *producer) evictLocked() {
	if p.phase == sending {
		p.conn.replies.add(protocol.ProducerClosed(p.id))
	}
	p.closeLocked()
}

// close returns the claim that it has had, or nil.
func (p *producer) close() *gateway.Producer {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closeLocked()
	return p.claim
}

func (p *producer) closeLocked() {
	if p.claim != nil {
		p.claim.Close()
	}
	if p.giveUp != nil {
		p.giveUp.Stop()
	}
	p.phase = closed
	p.stopWaiting()
}
