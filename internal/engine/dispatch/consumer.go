package dispatch

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/session"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/state"
)

// A Consumer is one attachment to a subscription.
type Consumer struct {
	dispatcher *Dispatcher
	hub        *hub
	leases     *leases // the hub's
	id         cursor.Consumer
	config     state.SubscriptionConfig

	// The two kinds of taker wait apart, since a message may be ready for one and not for the other.
	workers, receivers waitingRoom

	halted  bool          // it may take no more
	haltNow chan struct{} // closed when halted is set
	onHalt  func()

	working  int  // how many of Run's workers hold messages
	closing  bool // Close was called, so it detaches once no worker holds a message
	detached bool

	lastWarned time.Time // that emits are held up
}

type waitingRoom struct {
	wakeup  chan struct{} // holds a token when a taker should look again
	waiting int
}

// newConsumer returns a consumer that has joined h.
func newConsumer(tx *commit.Tx, d *Dispatcher, h *hub, cfg state.SubscriptionConfig) *Consumer {
	c := &Consumer{
		dispatcher: d,
		hub:        h,
		config:     cfg,
		workers:    waitingRoom{wakeup: make(chan struct{}, 1)},
		receivers:  waitingRoom{wakeup: make(chan struct{}, 1)},
		haltNow:    make(chan struct{}),
	}
	c.id, c.leases = h.join(tx, c)
	return c
}

// Session returns the subscription's session, even if the subscription has since been deleted.
func (c *Consumer) Session() *session.Session { return c.leases.session }

// Config returns the consumer's config with its defaults. Workers and DrainTimeout may differ from the subscription's.
func (c *Consumer) Config() state.SubscriptionConfig { return c.config }

// Close stops the consumer taking messages. It detaches now, or when its last running handler returns.
func (c *Consumer) Close() {
	tx := c.dispatcher.db.Lock()
	defer tx.Unlock()
	c.close(tx)
}

func (c *Consumer) close(tx *commit.Tx) {
	c.closing = true
	c.halt(tx)
	c.detachIfIdle(tx)
}

// StopTaking is the first half of Close: the consumer stays attached, and can settle what it holds.
func (c *Consumer) StopTaking(tx *commit.Tx) { c.halt(tx) }

// Halted reports whether the consumer or the store has been closed, or the store has failed.
func (c *Consumer) Halted(*commit.Tx) bool { return c.halted }

// OnHalt has f called under the lock when Halted becomes true. It replaces the last f, and may be nil.
func (c *Consumer) OnHalt(_ *commit.Tx, f func()) { c.onHalt = f }

// CheckTaking says why the consumer may take no more messages, if so.
func (c *Consumer) CheckTaking(ctx context.Context, tx *commit.Tx) error {
	switch {
	case !c.halted:
		return tx.CheckReadable(ctx)
	case c.dispatcher.isClosing(tx):
		return commit.ErrClosed
	case c.closing:
		return c.errClosed()
	}
	return cmp.Or(tx.Err(), errStopping)
}

var errStopping = fault.New(fault.ErrClosed, "the server is stopping")

// checkAttached says why the consumer may settle no more messages, if so.
func (c *Consumer) checkAttached(*commit.Tx) error {
	if c.detached {
		return c.errClosed()
	}
	return nil
}

func (c *Consumer) errClosed() error {
	return fault.New(fault.ErrClosed, "this consumer of %s has been closed", c.Session().Subscription())
}

// Take is for a worker of Run. It lets go of the lock until it has answered the request,
// or the consumer has to stop. The message's group is held until Release, even if the attempt ends sooner,
// and the consumer stays attached until EndWork, so that no other gets the message meanwhile.
// A caller that has just read the clock saves another look by passing now; others pass the zero time.
func (c *Consumer) Take(ctx context.Context, tx *commit.Tx, r *Request, now time.Time) error {
	r.taker = cursor.Taker{Consumer: c.id, Worker: true}
	err := c.hub.next(ctx, tx, c, r, now)
	if err == nil {
		c.working++
	}
	return err
}

// WakeOthers is for a worker that stops, or may have to wait, before another Take. What it has released may be ready for someone who waits.
func (c *Consumer) WakeOthers(tx *commit.Tx) { c.hub.wake(tx) }

// CountBlocked adds to the number of messages whose emits wait to be stored. Their subscription is not stalled.
func (c *Consumer) CountBlocked(_ *commit.Tx, messages int) { c.leases.emitting += int64(messages) }

// warnEvery is how often a consumer says that its emits are held up.
const warnEvery = time.Minute

// WarnBlocked logs why emits wait, unless it has of late.
func (c *Consumer) WarnBlocked(tx *commit.Tx, reason error, now time.Time) {
	if now.Sub(c.lastWarned) >= warnEvery {
		c.lastWarned = now
		tx.Note(slog.LevelWarn, "brock: a subscription is waiting to store what it emitted",
			"topic", c.hub.sub.Topic.Name, "subscription", c.hub.sub.Name, "reason", reason)
	}
}

// Paused reports whether no handler is to start.
func (c *Consumer) Paused(*commit.Tx) bool { return c.hub.sub.Paused }

// EndWork follows the release of all that a Take or a Gather has returned.
func (c *Consumer) EndWork(tx *commit.Tx) {
	c.working--
	c.hub.search.wakeGatherer() // what this worker has released is for that one, since only one batch is open at a time
	c.detachIfIdle(tx)
}

func (c *Consumer) detachIfIdle(tx *commit.Tx) {
	if c.closing && !c.detached && c.working == 0 {
		c.detached = true
		if last := c.hub.leave(tx, c); last {
			c.dispatcher.dropHub(tx, c.hub)
		}
	}
}

func (c *Consumer) halt(*commit.Tx) {
	if c.halted {
		return
	}
	c.halted = true
	close(c.haltNow)
	if c.onHalt != nil {
		c.onHalt()
	}
}

// sleep lets go of the lock until the taker should look again.
func (c *Consumer) sleep(ctx context.Context, tx *commit.Tx, t cursor.Taker) {
	room := &c.receivers
	if t.Worker {
		room = &c.workers
	}
	room.waiting++
	tx.Unlocked(func() {
		select {
		case <-room.wakeup:
		case <-c.haltNow:
		case <-ctx.Done():
		}
	})
	room.waiting--
}

func (c *Consumer) isWaiting(*commit.Tx) bool {
	return !c.halted && c.workers.waiting+c.receivers.waiting > 0
}

func (c *Consumer) wake() {
	commit.Nudge(c.workers.wakeup)
	commit.Nudge(c.receivers.wakeup)
}
