// Package dispatch hands messages to consumers, and records what becomes of them.
//
// Which message goes to whom is decided by package cursor, which is pure. This package
// brings that cursor the messages and the time, and writes its outcomes as entries.
//
// A subscription has no goroutine. Whoever wants a message, a worker of Run or a caller
// of Receive, reads the ledgers on the cursor's behalf until the cursor has one for it.
//
// While a subscription has consumers it has a hub, which holds the cursor and the feed that reads for it.
package dispatch

import (
	"hash/maphash"
	"maps"
	"time"

	"github.com/brock/brock/internal/engine/catalog"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/ingest"
	"github.com/brock/brock/internal/engine/keys"
	"github.com/brock/brock/internal/engine/reader"
	"github.com/brock/brock/internal/engine/session"
	"github.com/brock/brock/internal/state"
)

// A Dispatcher holds the hubs of one store's subscriptions.
type Dispatcher struct {
	db      *commit.DB
	catalog *catalog.Catalog
	reader  *reader.Reader
	intake  *ingest.Intake
	keySeed maphash.Seed

	sessions *session.Set
	hubs     map[*state.Subscription][]*hub
	closing  bool // the store takes no more consumers
}

// New returns a Dispatcher with no consumers.
func New(db *commit.DB, topics *catalog.Catalog, r *reader.Reader, intake *ingest.Intake, keeper *keys.Keeper) *Dispatcher {
	return &Dispatcher{
		db:       db,
		catalog:  topics,
		reader:   r,
		intake:   intake,
		keySeed:  maphash.MakeSeed(),
		sessions: session.NewSet(intake, keeper, db.Opened()),
		hubs:     map[*state.Subscription][]*hub{},
	}
}

// Session returns a subscription's session.
func (d *Dispatcher) Session(tx *commit.Tx, sub *state.Subscription) *session.Session {
	return d.sessions.Of(tx, sub)
}

// Load is what a subscription's consumers hold now. The root package documents the fields.
type Load struct {
	Consumers         int
	InFlight, Blocked int64
	HeldBack, Overdue int64
}

// CatchUp writes the acks that the bundles of a topic's consumers have kept, for a caller who is about to count them.
func (d *Dispatcher) CatchUp(tx *commit.Tx, t *state.Topic) {
	for _, sub := range t.Subscriptions {
		for _, h := range d.hubs[sub] {
			h.dissolveAll(tx)
		}
	}
}

// Load returns zeros for a subscription that has no consumer. It brings the subscription's acks and counters up to date.
func (d *Dispatcher) Load(tx *commit.Tx, sub *state.Subscription) (load Load) {
	for _, h := range d.hubs[sub] {
		h.addLoad(tx, &load)
	}
	return load
}

// WaitingSince is [session.Session.WaitingSince], given what the consumers hold.
func (d *Dispatcher) WaitingSince(tx *commit.Tx, sub *state.Subscription, now time.Time) time.Time {
	load := d.Load(tx, sub)
	return d.Session(tx, sub).WaitingSince(tx, load.InFlight+load.Blocked > 0, now)
}

// BeingConsumed reports whether a topic has messages in flight, whose acks may make room in it.
func (d *Dispatcher) BeingConsumed(tx *commit.Tx, t *state.Topic) bool {
	for _, sub := range t.Subscriptions {
		if load := d.Load(tx, sub); load.InFlight > load.Blocked {
			return true
		}
	}
	return false
}

// Revealing wakes the consumers of a ledger whose messages up to seq are about to become visible.
func (d *Dispatcher) Revealing(tx *commit.Tx, l *state.Ledger, seq uint64) {
	for _, sub := range l.Topic.Subscriptions {
		d.Session(tx, sub).NoteArrival(tx)
		if sub.Ledger(l.Lane) != l {
			continue
		}
		for _, h := range d.hubs[sub] {
			h.reveal(tx, l.Lane, seq)
		}
	}
}

// DropTrimmed makes a subscription's consumers forget the messages that have been trimmed from under them.
func (d *Dispatcher) DropTrimmed(tx *commit.Tx, sub *state.Subscription) {
	for _, h := range d.hubs[sub] {
		h.dropTrimmed(tx)
	}
}

// Halt has every consumer stop taking messages. They can still settle those that they hold.
func (d *Dispatcher) Halt(tx *commit.Tx) {
	for h := range d.allHubs {
		h.halt(tx)
	}
}

// BeginClose is Halt for a store that is closing. It also refuses new consumers. It may let go of the lock.
func (d *Dispatcher) BeginClose(tx *commit.Tx) {
	d.closing = true
	for _, hubs := range commit.Paced(tx, maps.All(d.hubs)) {
		for _, h := range hubs {
			h.halt(tx)
		}
	}
}

// FinishClose comes just before the last commit. It stores the idle times and the last failures, and stops the timers.
// It may let go of the lock, but not once it has stopped one.
func (d *Dispatcher) FinishClose(tx *commit.Tx) {
	for t := range tx.Topics() {
		for _, sub := range t.Subscriptions {
			if d.hubs[sub] == nil && tx.State().Rules(t).Expiry > 0 {
				d.Session(tx, sub).StoreIdleTime(tx, time.Now())
			}
		}
	}
	for h := range d.allHubs {
		h.leases.session.StoreFailure(tx)
		h.stop(tx)
	}
}

// isClosing reports whether BeginClose has been called.
func (d *Dispatcher) isClosing(*commit.Tx) bool { return d.closing }

func (d *Dispatcher) allHubs(yield func(*hub) bool) {
	for _, hubs := range d.hubs {
		for _, h := range hubs {
			if !yield(h) {
				return
			}
		}
	}
}

// hubOf returns the hub that has a subscription's messages of a partition, or nil.
func (d *Dispatcher) hubOf(sub *state.Subscription, partition int) *hub {
	for _, h := range d.hubs[sub] {
		if h.serves(partition) {
			return h
		}
	}
	return nil
}
