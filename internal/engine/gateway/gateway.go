// Package gateway is the one way into a store for clients in other processes, whatever their protocol.
//
// It keeps the tokens, and admits each client as a [Caller] within the limits. A Caller's methods
// check every topic that a request can reach. A front that goes to a topic in another way asks Authorize first.
package gateway

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/brock/brock/internal/access"
	"github.com/brock/brock/internal/engine/catalog"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/dispatch"
	"github.com/brock/brock/internal/engine/fanout"
	"github.com/brock/brock/internal/engine/ingest"
	"github.com/brock/brock/internal/engine/proxy"
	"github.com/brock/brock/internal/engine/reader"
	"github.com/brock/brock/internal/state"
)

// A Gateway belongs to one store, and all of its servers share it.
type Gateway struct {
	db         *commit.DB
	reader     *reader.Reader
	catalog    *catalog.Catalog
	intake     *ingest.Intake
	dispatcher *dispatch.Dispatcher
	proxies    *proxy.Registry
	fans       *fanout.Registry

	mu          sync.Mutex                 // guards the rest, and may be taken under the store's lock
	accounts    map[*access.Token]*account // of the tokens in use; nil stands for clients that have every right
	producers   map[*state.Topic]map[*Producer]bool
	connections int
	refusals    [len(reasonNames)]refusals
}

// New returns a Gateway with no callers.
func New(db *commit.DB, r *reader.Reader, topics *catalog.Catalog, intake *ingest.Intake, dispatcher *dispatch.Dispatcher, proxies *proxy.Registry) *Gateway {
	return &Gateway{
		db: db, reader: r, catalog: topics, intake: intake, dispatcher: dispatcher, proxies: proxies, fans: fanout.New(db, r, dispatcher),
		accounts: map[*access.Token]*account{}, producers: map[*state.Topic]map[*Producer]bool{},
	}
}

// Drain has the consumers in other processes take no more, and waits for their handlers, also those
// of scripts. It is for a program whose servers are still up, and cannot be undone.
func (g *Gateway) Drain() { g.proxies.BeginDrain(proxy.Attended, proxy.Polled)() }

// Closing returns a channel that is closed when the store is.
func (g *Gateway) Closing() <-chan struct{} { return g.db.Closing() }

// Shut ends every caller, as the store has closed.
func (g *Gateway) Shut() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, a := range g.accounts {
		a.end(commit.ErrClosed)
	}
}

// Attachments returns the consumers that a subscription has in other processes. The topic's name is full.
func (g *Gateway) Attachments(topic, subscription string) []proxy.Attachment {
	tx := g.db.Lock()
	defer tx.Unlock()
	sub := catalog.OrDraft(tx, topic).Subscriptions[subscription]
	all := g.proxies.Attachments(tx, sub)
	for _, member := range g.fans.Members(tx, sub) {
		all = append(all, member.Attachment)
	}
	return all
}

// A Reason is why a client has been refused or cut off.
type Reason int

// The reasons.
const (
	Unauthorized Reason = iota // it has no valid token
	Forbidden                  // its token does not allow what it asked for
	OverLimit                  // it has too many connections, or sends too much
	Silent                     // it has stopped sending, or reading
	Malformed                  // it does not keep to its protocol
	Unsupported                // it asks for something of its protocol that is left out
	Repeated                   // it has sent a message whose number has been stored before
	Unreadable                 // a message that it is to get cannot be decoded, or is too large for it
)

var reasonNames = [...]string{"unauthorized", "forbidden", "limit", "silent", "malformed", "unsupported", "repeated", "unreadable"}

// warnEvery is how often one reason is logged. A client that is refused mostly tries again at once.
const warnEvery = time.Minute

type refusals struct {
	count      int64
	lastLogged time.Time
}

// Refuse counts a refusal and logs it, unless one for the same reason has been of late. It returns err.
func (g *Gateway) Refuse(why Reason, peer proxy.Peer, err error) error {
	g.mu.Lock()
	r := &g.refusals[why]
	r.count++
	isNews := time.Since(r.lastLogged) >= warnEvery
	if isNews {
		r.lastLogged = time.Now()
	}
	g.mu.Unlock()
	if isNews {
		_ = g.db.View(context.Background(), func(tx *commit.Tx) error { // a closed store has no more to say
			tx.Note(slog.LevelWarn, "brock: refused or cut off a client in another process", "reason", reasonNames[why],
				"protocol", peer.Protocol, "address", peer.Address, "token", peer.Token, "error", err)
			return nil
		})
	}
	return err
}

// Stats describes the clients in other processes.
type Stats struct {
	Connections int
	// Refusals counts those since Open, by the name of their Reason.
	Refusals map[string]int64
}

// Stats returns the figures as they are now.
func (g *Gateway) Stats() Stats {
	g.mu.Lock()
	defer g.mu.Unlock()
	stats := Stats{Connections: g.connections, Refusals: map[string]int64{}}
	for why, r := range g.refusals {
		stats.Refusals[reasonNames[why]] = r.count
	}
	return stats
}
