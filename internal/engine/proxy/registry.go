// Package proxy has the consumers that stand in for those in other processes.
//
// A proxy takes messages as its client gives it credit, and lends each out under a ticket. The client settles
// by ticket. What it has not settled comes back when the attempt times out, or when the proxy is closed.
// The package knows nothing of any wire, so each protocol is a thin front on it.
package proxy

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/dispatch"
	"github.com/brock/brock/internal/engine/ingest"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/limit"
	"github.com/brock/brock/internal/state"
)

// longestDrain bounds how long a closing store waits for a client, which may ask for any DrainTimeout.
const longestDrain = 30 * time.Second

// A Registry holds the proxies of one store.
type Registry struct {
	db         *commit.DB
	intake     *ingest.Intake
	dispatcher *dispatch.Dispatcher

	// The lock guards the rest.
	attached map[*state.Subscription]map[*Consumer]bool
	suspects suspects
	draining bool
}

// New returns a Registry with no proxies.
func New(db *commit.DB, intake *ingest.Intake, dispatcher *dispatch.Dispatcher) *Registry {
	return &Registry{
		db:         db,
		intake:     intake,
		dispatcher: dispatcher,
		attached:   map[*state.Subscription]map[*Consumer]bool{},
		suspects:   newSuspects(),
	}
}

// A Peer says who is at the other end.
type Peer struct {
	Protocol, Address string
	// Token is its name, or empty for a client that has every right.
	Token string
	// Process is the same for the connections that die together. It may be empty.
	Process string
	// Name, Software and Metadata are what a producer or a consumer says of itself. Any may be empty.
	Name, Software string
	Metadata       map[string]string
}

// A Style says how a client handles its messages.
type Style int

const (
	// Attended is for workers on a connection, who report each handler's return and keep its time themselves.
	Attended Style = iota
	// Polled is for a client with no connection, which may never be heard from again.
	Polled
)

// A Client is what a proxy stands in for.
type Client struct {
	Peer
	Style Style
	// Vet refuses emissions that the client may not make, and completes the names of the others.
	Vet func([]ingest.Emission) error
	// VetSubscription refuses a subscription that the client may not have, in the commit that would set it up.
	VetSubscription func(*commit.Tx) error
}

// Attach subscribes for a client. The topic's name is full.
func (r *Registry) Attach(ctx context.Context, topic, subscription string, cfg state.SubscriptionConfig, client Client) (*Consumer, error) {
	if cfg.Workers > limit.RemoteWorkers {
		return nil, fault.New(fault.ErrInvalid, "Workers is %d; the limit for a consumer in another process is %d", cfg.Workers, limit.RemoteWorkers)
	}
	inner, err := r.dispatcher.SubscribeIf(ctx, topic, subscription, cfg, client.VetSubscription)
	if err != nil {
		return nil, err
	}
	c := &Consumer{
		registry: r,
		inner:    inner,
		sub:      inner.Session().Subscription(),
		client:   client,
		since:    time.Now().UTC(),
		lent:     map[Ticket]*dispatch.Delivery{},
	}
	if err := r.db.View(ctx, func(tx *commit.Tx) error { return r.add(tx, c) }); err != nil {
		inner.Close()
		return nil, err
	}
	return c, nil
}

func (r *Registry) add(_ *commit.Tx, c *Consumer) error {
	if r.draining {
		return commit.ErrClosed
	}
	if r.attached[c.sub] == nil {
		r.attached[c.sub] = map[*Consumer]bool{}
	}
	r.attached[c.sub][c] = true
	return nil
}

func (r *Registry) remove(_ *commit.Tx, c *Consumer) {
	delete(r.attached[c.sub], c)
	if len(r.attached[c.sub]) == 0 {
		delete(r.attached, c.sub)
	}
}

// An Attachment describes one proxy.
type Attachment struct {
	Peer
	Since time.Time
}

// Attachments returns those of a subscription, oldest first.
func (r *Registry) Attachments(_ *commit.Tx, sub *state.Subscription) (all []Attachment) {
	for c := range r.attached[sub] {
		all = append(all, Attachment{c.client.Peer, c.since})
	}
	slices.SortFunc(all, func(a, b Attachment) int { return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Address, b.Address)) })
	return all
}

// BeginDrain refuses new proxies, and has the others take no more. The result waits until
// the clients that have one of the styles have settled what they hold.
func (r *Registry) BeginDrain(styles ...Style) (wait func()) {
	var all []*Consumer
	tx := r.db.Lock()
	r.draining = true
	for _, consumers := range r.attached {
		all = slices.AppendSeq(all, maps.Keys(consumers))
	}
	for _, c := range all {
		c.inner.StopTaking(tx)
	}
	tx.Unlock()

	began := time.Now()
	return func() {
		for _, c := range all {
			if slices.Contains(styles, c.client.Style) {
				c.Drain(c.DrainTime() - time.Since(began))
			}
		}
	}
}
