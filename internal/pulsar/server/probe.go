package server

// A client that has lost its connection may be back before the server has noticed. Its consumer then meets its own old
// self, and the Go client gives up for good if it is told that the place is taken. So it is told that only if the holder answers a ping.

import (
	"context"
	"sync"
	"time"

	"github.com/brock/brock/internal/pulsar/protocol"
)

// probeTime is how long the answer to a ping is waited for. It is short, since the connection of the one who asks stands still meanwhile.
const probeTime = time.Second

// A ping is one that has been sent to find out whether a client is alive.
type ping struct {
	sent     time.Time
	answered chan struct{}
}

// probes lets all who doubt a connection share one ping.
type probes struct {
	mu   sync.Mutex
	open *ping
}

// begin returns the ping that has no answer yet, and reports whether the caller is to send it.
func (p *probes) begin() (_ *ping, isNew bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	isNew = p.open == nil
	if isNew {
		p.open = &ping{time.Now(), make(chan struct{})}
	}
	return p.open, isNew
}

func (p *probes) notePong() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.open != nil {
		close(p.open.answered)
		p.open = nil
	}
}

// probe reports whether the client answers in time. It cuts nobody off, as the ping may be queued behind messages on a slow link.
// Any goroutine may call it.
func (c *conn) probe(ctx context.Context) (hasAnswered bool) {
	asked, isNew := c.probes.begin()
	if isNew {
		c.replies.add(protocol.AskForPong())
	}
	select {
	case <-asked.answered:
		return true
	case <-time.After(probeTime - time.Since(asked.sent)):
	case <-c.emptied:
	case <-ctx.Done():
	}
	return false
}
