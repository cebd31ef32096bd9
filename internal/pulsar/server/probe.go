package server

// A client that has lost its connection may be back before the server has noticed. Its consumer then
// meets its own old self, and the Go client gives up for good on that refusal. So the rival is asked for a sign of life first.

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/brock/brock/internal/pulsar/protocol"
)

// probeTime is how long a client has to answer a ping while another wants its place.
const probeTime = 5 * time.Second

var errUnanswered = fmt.Errorf("%w, and another wants its consumer's place", errSilent)

// pongs lets any goroutine wait for a connection's next pong.
type pongs struct {
	mu      sync.Mutex
	arrived chan struct{} // nil unless someone has asked for one
}

// expect returns a channel that the next pong closes, and reports whether nobody has asked for that one yet.
func (p *pongs) expect() (arrived <-chan struct{}, isFirst bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if isFirst = p.arrived == nil; isFirst {
		p.arrived = make(chan struct{})
	}
	return p.arrived, isFirst
}

func (p *pongs) note() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.arrived != nil {
		close(p.arrived)
		p.arrived = nil
	}
}

// probe reports whether the connection's consumers have gone. It ends a connection that does not answer. Any goroutine may call it.
func (c *conn) probe(ctx context.Context) (hasGone bool) {
	arrived, isFirst := c.pongs.expect()
	if isFirst {
		c.replies.add(protocol.AskForPong())
	}
	for timeout := time.After(probeTime); ; {
		select {
		case <-c.emptied:
			return true
		case <-arrived:
			return false
		case <-ctx.Done():
			return false
		case <-timeout:
		}
		// The pong may be among requests that the server has yet to read, and that is not the client's fault.
		if c.link.silence() < probeTime/2 {
			return false
		}
		c.end(errUnanswered)
	}
}
