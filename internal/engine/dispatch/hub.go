package dispatch

import (
	"context"
	"slices"
	"time"

	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/feed"
	"github.com/brock/brock/internal/engine/session"
	"github.com/brock/brock/internal/state"
)

// A hub is where the consumers of a subscription meet. It knows who waits, and wakes them.
// It lasts from the first one's Subscribe to the last one's Close. A subscription has one hub, or else one for each Tap.
type hub struct {
	sub       *state.Subscription
	partition int // of its Tap, or else state.AnyPartition
	cursor    *cursor.Cursor
	feed      *feed.Feed
	leases    *leases
	search    *search
	brake     brake
	idle      *commit.Alarm // has the feed rest when nobody takes from it

	bundles bundles
	expiry  *commit.Alarm // of the bundles

	consumers []*Consumer
	behindTap int            // how many more consumers its Tap stands for, beyond the first
	lastWoken int            // an index in consumers, so that they take turns
	waiting   int            // how many takers wait, of all consumers
	fetching  bool           // one taker is reading from the store for all
	polled    bool           // a taker has looked for a message since idle last rang
	yielder   commit.Yielder // of takers that never have to wait
}

func newHub(tx *commit.Tx, d *Dispatcher, s *session.Session, partition int) *hub {
	sub := s.Subscription()
	c := cursor.New(cursorConfig(tx, s, partition))
	h := &hub{sub: sub, partition: partition, cursor: c, feed: feed.New(tx, s, c, d.reader, d.keySeed, partition)}
	h.leases = &leases{
		db:           d.db,
		session:      s,
		sub:          sub,
		cursor:       c,
		alarm:        d.db.NewAlarm(h.ring),
		ensureTarget: d.ensureDeadLetterTopic,
	}
	h.search = &search{sub: sub, cursor: c, feed: h.feed, leases: h.leases, tryBundle: h.tryBundle}
	h.expiry = d.db.NewAlarm(h.dissolveExpired)
	h.idle = d.db.NewAlarm(h.restIfIdle)
	return h
}

func cursorConfig(tx *commit.Tx, s *session.Session, partition int) cursor.Config {
	sub := s.Subscription()
	cfg := sub.Config.On(sub.Topic)
	if partition != state.AnyPartition {
		cfg = asTapSeesIt(cfg)
	}
	return cursor.Config{
		Mode: cfg.Mode, LockKeys: cfg.SkipOutdated, ThrottleKeys: cfg.KeyRate.Limits(),
		Timeouts: cfg.Timeouts(), Failures: &sub.Attempts, Clock: s.Clock(tx),
	}
}

// isAtRest reports whether no consumer holds a message, even one whose attempt has timed out under a handler.
func (h *hub) isAtRest(*commit.Tx) bool {
	return h.cursor.InFlight() == 0 && !slices.ContainsFunc(h.consumers, func(c *Consumer) bool { return c.working > 0 })
}

// restart follows a Seek of a hub that is at rest.
func (h *hub) restart(tx *commit.Tx) {
	h.cursor.Reset(cursorConfig(tx, h.leases.session, h.partition))
	h.feed.Rewind(tx)
}

// join attaches a consumer, and returns its name in the cursor and the leases that it shares.
func (h *hub) join(_ *commit.Tx, c *Consumer) (cursor.Consumer, *leases) {
	h.consumers = append(h.consumers, c)
	return h.cursor.Join(), h.leases
}

// leave detaches a consumer, and gives the messages that it holds to the others. It reports whether that was the last.
func (h *hub) leave(tx *commit.Tx, c *Consumer) (last bool) {
	h.cursor.Leave(c.id)
	h.consumers = slices.DeleteFunc(h.consumers, func(other *Consumer) bool { return other == c })
	if len(h.consumers) > 0 {
		h.wake(tx)
		return false
	}
	h.stop(tx)
	h.feed.Rest(tx) // or a closed consumer that the user keeps would hold the chunks in memory
	return true
}

func (h *hub) halt(tx *commit.Tx) {
	for _, c := range h.consumers {
		c.halt(tx)
	}
}

func (h *hub) stop(tx *commit.Tx) {
	h.leases.stopAlarm(tx)
	h.idle.Stop(tx)
	h.expiry.Stop(tx)
}

// idleAfter is how long nobody looks for a message before a hub gives back its memory.
const idleAfter = 5 * time.Second

func (h *hub) restIfIdle(tx *commit.Tx) {
	if h.polled {
		h.polled = false
		h.idle.After(tx, idleAfter)
		return
	}
	h.feed.Rest(tx)
	h.cursor.Shrink()
}

func (h *hub) addLoad(tx *commit.Tx, to *Load) {
	h.dissolveAll(tx)
	to.Consumers += len(h.consumers) + h.behindTap
	to.InFlight += int64(h.cursor.InFlight())
	to.HeldBack += h.cursor.HeldBack()
	to.Overdue += h.cursor.Overdue()
	to.Blocked += h.leases.blocked(tx)
}

func (h *hub) reveal(tx *commit.Tx, lane int, seq uint64) {
	switch {
	case lane == h.sub.Redriven.Lane:
		h.dissolveAll(tx) // a redriven message must find its partition or its key busy
	case !h.serves(lane):
		return
	}
	h.feed.Reveal(tx, lane, seq)
	h.wake(tx)
}

func (h *hub) serves(partition int) bool {
	return h.partition == state.AnyPartition || h.partition == partition
}

func (h *hub) dropTrimmed(tx *commit.Tx) {
	h.dissolveAll(tx)
	floors := make([]uint64, len(h.sub.Topic.Partitions))
	for i, l := range h.sub.Topic.Partitions {
		if !l.Compacted() {
			floors[i] = l.Floor
		}
	}
	h.cursor.AckThrough(floors)
	h.wake(tx)
}

// ring fails the attempts that have timed out, and readies the retries that are due. It also rings for a token or a brake. It may let go of the lock.
func (h *hub) ring(tx *commit.Tx) {
	if h.leases.failExpired(tx) && len(h.consumers) > 0 {
		h.cursor.Advance(time.Now())
		h.leases.setAlarm(tx)
		h.wake(tx)
	}
}

// wake has one waiting consumer look again. If that one finds work and there may be more, it wakes the next.
func (h *hub) wake(tx *commit.Tx) {
	h.search.wakeGatherer()
	for range h.consumers {
		h.lastWoken = (h.lastWoken + 1) % len(h.consumers)
		if c := h.consumers[h.lastWoken]; c.isWaiting(tx) && h.cursor.Serves(c.id) {
			c.wake()
			return
		}
	}
}

// next lets go of the lock until it has answered the request, or the consumer has to stop.
// A caller that has just read the clock saves another look by passing now; others pass the zero time.
func (h *hub) next(ctx context.Context, tx *commit.Tx, c *Consumer, r *Request, now time.Time) error {
	for {
		took, err := h.poll(ctx, tx, c, r, now)
		if took || err != nil {
			// This taker may have used up a wake-up that others need.
			if h.waiting > 0 && (err != nil || h.search.mayFind(tx, r.taker)) {
				h.wake(tx)
			}
			return err
		}
		h.waiting++
		c.sleep(ctx, tx, r.taker)
		h.waiting--
		h.yielder.Rest()
		now = time.Time{}
	}
}

// poll is next, but reports false if no message is ready. It may let go of the lock, but waits for no message.
func (h *hub) poll(ctx context.Context, tx *commit.Tx, c *Consumer, r *Request, now time.Time) (bool, error) {
	for {
		if tx.YieldIfDue(&h.yielder, max(r.Most, 1)) {
			now = time.Time{}
		}
		if err := c.CheckTaking(ctx, tx); err != nil {
			return false, err
		}
		if h.sub.Paused || !h.cursor.Serves(c.id) || r.taker.Role == cursor.Opener && !h.mayOpenBatch(tx) {
			return false, nil
		}
		if now.IsZero() {
			now = time.Now()
		}
		h.polled = true
		h.idle.After(tx, idleAfter)
		took, missing, err := h.search.take(tx, r, now)
		h.leases.setAlarm(tx)
		if !took && missing == nil && err == nil && h.dissolveForIdleTaker(tx) {
			continue
		}
		// If another taker is fetching, it wakes this one when it has taken its own message.
		if missing == nil || h.fetching {
			return took, err
		}
		h.fetching = true
		err = missing.Fetch(tx)
		h.fetching = false
		h.search.wakeGatherer()
		if err != nil {
			return false, err
		}
		now = time.Time{}
	}
}
