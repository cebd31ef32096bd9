package dispatch

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/feed"
	"github.com/brock/brock/internal/state"
)

// errDoesNotFit says that the next message must not join the batch that is being gathered.
var errDoesNotFit = errors.New("the next message does not fit the batch")

// BatchRules say which messages make up a batch.
type BatchRules struct {
	Size int
	Wait time.Duration
	// Bytes is the size at which a batch takes no more.
	Bytes int
	// Unattended is that of cursor.Taker.
	Unattended bool
	// MustRunAlone is called under the lock.
	MustRunAlone func(cursor.Pos) bool
}

// A gathering is a batch while it takes in messages. A hub has one at a
// time, since workers that gathered side by side would each get a part of a batch.
type gathering struct {
	rules   BatchRules
	members []*Delivery
	bytes   int
	limit   int             // the largest batch that all the members may be in
	keys    map[string]bool // of the members, under SkipOutdated
	wakeup  chan struct{}
}

// limitOf returns the largest batch that a message may be in.
func (g *gathering) limitOf(sub *state.Subscription, pos cursor.Pos) int {
	if g.rules.MustRunAlone(pos) {
		return 1
	}
	return cmp.Or(sub.Attempts.Get(pos).BatchLimit, g.rules.Size)
}

func (g *gathering) admits(sub *state.Subscription, pos cursor.Pos) bool {
	return len(g.members) < g.limitOf(sub, pos)
}

func (g *gathering) add(sub *state.Subscription, d *Delivery) {
	g.members = append(g.members, d)
	g.bytes += len(d.stored.Body)
	g.limit = min(g.limit, g.limitOf(sub, d.lease.Pos))
	if key := d.lease.Key; key != "" {
		g.keys[key] = true
	}
}

// hasVersionOf reports whether a message is to stay out of the batch under SkipOutdated.
// Handing it out would outdate the earlier version, which would then be lost if the batch failed.
func (g *gathering) hasVersionOf(m *feed.Message) bool {
	return len(g.keys) > 0 && g.keys[string(m.Key())]
}

func (g *gathering) isFull() bool { return len(g.members) >= g.limit || g.bytes >= g.rules.Bytes }

func (s *search) wakeGatherer() {
	if s.batch != nil {
		commit.Nudge(s.batch.wakeup)
	}
}

// Gather is Take for a batch. It returns nil if it has answered the request with a bundle, whose attempt has begun.
//
// Otherwise it lets go of the lock until it has one message, and then for up to rules.Wait
// while it takes more. A stop or a pause ends that wait. No timeout runs until BeginBatch.
func (c *Consumer) Gather(ctx context.Context, tx *commit.Tx, r *Request, rules BatchRules) ([]*Delivery, error) {
	h := c.hub
	r.taker = cursor.Taker{Consumer: c.id, Worker: true, Unattended: rules.Unattended, Role: cursor.Opener}
	if err := h.next(ctx, tx, c, r, time.Time{}); err != nil {
		return nil, err
	}
	c.working++
	if r.Bundle != nil {
		return nil, nil
	}
	g := &gathering{rules: rules, limit: rules.Size, keys: map[string]bool{}, wakeup: make(chan struct{}, 1)}
	g.add(h.sub, r.Delivery)

	h.search.batch = g
	c.fill(ctx, tx, g)
	h.search.batch = nil
	h.cursor.CloseHand()
	h.wake(tx)
	return g.members, nil
}

// fill may let go of the lock.
func (c *Consumer) fill(ctx context.Context, tx *commit.Tx, g *gathering) {
	h := c.hub
	r := Request{Delivery: new(Delivery), taker: cursor.Taker{Consumer: c.id, Worker: true, Unattended: g.rules.Unattended, Role: cursor.Gatherer}}
	deadline := time.Now().Add(g.rules.Wait)
	for !g.isFull() {
		took, err := h.poll(ctx, tx, c, &r, time.Time{})
		switch {
		case took:
			g.add(h.sub, r.Delivery)
			r.Delivery = new(Delivery)
		case err != nil || h.sub.Paused || !time.Now().Before(deadline):
			return // an error is left for the next batch to meet, since these messages are leased already
		default:
			h.waiting++
			tx.Unlocked(func() { g.sleep(ctx, deadline) })
			h.waiting--
		}
	}
}

func (g *gathering) sleep(ctx context.Context, deadline time.Time) {
	timer := time.NewTimer(time.Until(deadline))
	defer timer.Stop()
	select {
	case <-g.wakeup:
	case <-timer.C:
	case <-ctx.Done():
	}
}
