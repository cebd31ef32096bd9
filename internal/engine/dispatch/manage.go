package dispatch

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/engine/catalog"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/reader"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/state"
)

// Seek makes a position the next that a subscription gets.
func (d *Dispatcher) Seek(ctx context.Context, t *state.Topic, subscription string, to reader.Position) error {
	var places []reader.Place
	err := d.db.ViewTopic(ctx, t, func(tx *commit.Tx) (err error) {
		places, err = d.reader.Resolve(ctx, tx, t, to, false)
		return err
	})
	if err != nil {
		return err
	}
	return d.update(ctx, t, subscription, func(tx *commit.Tx, sub *state.Subscription) error {
		if err := cmp.Or(d.checkNoRewindUnderTap(sub, places), d.checkMovable(tx, sub)); err != nil {
			return err
		}
		for _, p := range places {
			d.Session(tx, sub).Seek(tx, cursor.Pos{Lane: p.Ledger.Lane, Seq: p.Seq - 1}, time.Now())
		}
		for _, h := range d.hubs[sub] {
			h.restart(tx)
		}
		return nil
	})
}

// checkNoRewindUnderTap is for the modes with cumulative acks. A Pulsar client remembers its last,
// so it would throw the same messages away as duplicates, and its next ack would cover them.
func (d *Dispatcher) checkNoRewindUnderTap(sub *state.Subscription, places []reader.Place) error {
	if !sub.Config.Mode.Ordered() {
		return nil
	}
	for _, p := range places {
		h := d.hubOf(sub, p.Ledger.Lane)
		if h != nil && h.partition != state.AnyPartition && sub.Lanes[p.Ledger.Lane].Acked.Last() >= p.Seq {
			return fault.New(fault.ErrBusy, "%s has Pulsar consumers, which may drop what they have acked before; close them first, or let one of them seek", sub)
		}
	}
	return nil
}

// checkMovable refuses a Seek that a cursor would have to follow with messages in hand.
func (d *Dispatcher) checkMovable(tx *commit.Tx, sub *state.Subscription) error {
	for _, h := range d.hubs[sub] {
		switch {
		case !sub.Paused:
			return fault.New(fault.ErrBusy, "%s has a consumer attached; pause it first", sub)
		case !h.isAtRest(tx):
			return fault.New(fault.ErrBusy, "%s still has messages in flight, or a handler that has not returned", sub)
		}
	}
	return nil
}

// SetPaused pauses or resumes a subscription.
func (d *Dispatcher) SetPaused(ctx context.Context, t *state.Topic, subscription string, paused bool) error {
	return d.update(ctx, t, subscription, func(tx *commit.Tx, sub *state.Subscription) error {
		d.Session(tx, sub).SetPaused(tx, paused)
		for _, h := range d.hubs[sub] {
			h.dissolveAll(tx)
			h.wake(tx)
		}
		return nil
	})
}

// DeleteSubscription deletes a subscription that has no consumer.
func (d *Dispatcher) DeleteSubscription(ctx context.Context, t *state.Topic, subscription string) error {
	return d.update(ctx, t, subscription, func(tx *commit.Tx, sub *state.Subscription) error {
		if err := d.checkDetached(tx, sub); err != nil {
			return err
		}
		d.sessions.Delete(tx, sub)
		return nil
	})
}

func (d *Dispatcher) update(ctx context.Context, t *state.Topic, subscription string, f func(*commit.Tx, *state.Subscription) error) error {
	return d.db.UpdateTopic(ctx, t, func(tx *commit.Tx) error {
		sub, err := catalog.Subscription(tx, t, subscription)
		if err != nil {
			return err
		}
		return f(tx, sub)
	})
}

func (d *Dispatcher) checkDetached(_ *commit.Tx, sub *state.Subscription) error {
	if d.hubs[sub] != nil {
		return fault.New(fault.ErrBusy, "%s has a consumer attached", sub)
	}
	return nil
}

// ReleaseTopic forgets the sessions of a topic that its caller is about to delete.
func (d *Dispatcher) ReleaseTopic(tx *commit.Tx, t *state.Topic) error {
	for _, sub := range t.Subscriptions {
		if err := d.checkDetached(tx, sub); err != nil {
			return err
		}
	}
	d.sessions.ForgetTopic(tx, t)
	return nil
}

// idleSteps is how often a subscription's idle time is stored on the way to its expiry.
const idleSteps = 64

// ExpireIfIdle deletes a subscription that has had no consumer for its topic's SubscriptionExpiry.
// Until then it stores the idle time now and then, so that a crash forgets little of it.
func (d *Dispatcher) ExpireIfIdle(tx *commit.Tx, sub *state.Subscription, now time.Time) {
	s := d.Session(tx, sub)
	expiry := tx.State().Rules(sub.Topic).Expiry
	if expiry <= 0 || d.hubs[sub] != nil {
		return
	}
	switch idle := s.IdleFor(tx, now); {
	case idle >= expiry:
		tx.Note(slog.LevelWarn, "brock: deleted a subscription that had no consumer for SubscriptionExpiry",
			"topic", sub.Topic.Name, "subscription", sub.Name, "idle", idle)
		d.sessions.Delete(tx, sub)
	case (idle - sub.Idle).Abs() >= expiry/idleSteps:
		s.StoreIdleTime(tx, now)
	}
}
