package dispatch

// These methods decide when messages go out as a Bundle, and when a bundle is dissolved for the sake of others.

import (
	"slices"
	"time"

	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/feed"
	"github.com/brock/brock/internal/limit"
)

const (
	// bundleLife is the longest that a bundle keeps acks unwritten, or messages from other workers.
	bundleLife = time.Millisecond
	// fetchesPerBatch bounds the chunks that are read for one bundle. They must all stay in the cache until it is whole.
	fetchesPerBatch = 16
)

// A Request is what a taker asks of a hub, and what it gets.
type Request struct {
	// Delivery is the zero Delivery that a lone message is leased into.
	Delivery *Delivery
	// Most is how many messages the taker would have in a bundle. Below 2, it gets none.
	Most int
	// Quick says that the handler takes less time than it would to share the messages among workers.
	Quick bool
	// Spare is for a bundle to fill. It may be nil.
	Spare SpareList
	// Bundle is the answer, unless that is in Delivery.
	Bundle *Bundle

	// These are the hub's, while it looks for the answer.
	taker   cursor.Taker
	fetches int // of chunks for a bundle
}

// A SpareList is the emptied list of an earlier bundle. A worker keeps it, so that its next bundle need not allocate one.
type SpareList []feed.Reserved

// bundles are those of a hub that have not ended. There is at most one for each worker.
type bundles []*Bundle

func (bs *bundles) remove(b *Bundle) {
	i := slices.Index(*bs, b)
	*bs = slices.Delete(*bs, i, i+1)
}

// bundleSize returns how many messages of a lane may go into a bundle. Below 2, there is to be none.
func (h *hub) bundleSize(tx *commit.Tx, r *Request, lane int) int {
	cfg := &h.sub.Config
	if r.Most < 2 || cfg.SkipOutdated || cfg.Rate.Limits() || cfg.KeyRate.Limits() {
		return 0
	}
	takers := 0
	for _, c := range h.consumers {
		takers += c.config.Workers + c.receivers.waiting
	}
	// A bundle keeps all of its partition from the other workers, since it does not tell the cursor which keys it has.
	if cfg.Mode == cursor.KeyShared && takers > 1 && !r.Quick {
		return 0
	}
	unread := int(min(h.feed.Unread(tx, lane), limit.Unacked))
	switch {
	case r.taker.Role == cursor.Single && cfg.Mode == cursor.Shared:
		return min(r.Most, unread/takers)
	case r.taker.Role == cursor.Single:
		return min(r.Most, unread)
	case unread < r.Most || h.cursor.InFlight()+takers*r.Most > limit.Unacked:
		return 0 // a batch that is not full is gathered, and may wait for more
	}
	return r.Most
}

// tryBundle answers a request with a bundle from a lane that the cursor wants, if it can. It may return what has to be fetched first.
func (h *hub) tryBundle(tx *commit.Tx, r *Request, lane int, now time.Time) feed.Missing {
	size := h.bundleSize(tx, r, lane)
	if size < 2 {
		return nil
	}
	reserved := feed.Reservation{Records: r.Spare}
	missing := h.feed.Reserve(tx, &reserved, lane, size)
	count := len(reserved.Records)
	isBatch := r.taker.Role != cursor.Single
	if count == 0 || isBatch && count < size {
		h.feed.EndReservation(tx, &reserved, 0)
		clear(reserved.Records)
		r.fetches++
		if missing == nil || r.fetches > fetchesPerBatch {
			r.Most = 0
		}
		return missing
	}

	h.feed.EndTurn(tx, &reserved)
	b := &Bundle{hub: h, taker: r.taker, reserved: reserved, seeks: h.leases.session.Seeks(tx), taken: now, quick: r.Quick}
	b.started.Store(1)
	b.expires = now.Add(bundleLife)
	if isBatch {
		b.batch = h.newBatchAttempt(count, now)
		b.started.Store(int64(count))
		// A batch has no acks to delay and nothing unstarted, so only its timeout needs it dissolved, or its hold on other keys.
		if h.sub.Config.Mode != cursor.KeyShared || !r.Quick {
			b.expires = h.cursor.Timeouts().Deadline(now, now)
		}
	}
	h.bundles = append(h.bundles, b)
	h.expiry.By(tx, b.expires)
	r.Bundle = b
	return nil
}

// dissolve is Bundle.Dissolve for all but the bundle's worker, who looks for messages next in any case.
func (h *hub) dissolve(tx *commit.Tx, b *Bundle) {
	if slices.Contains(h.bundles, b) {
		b.Dissolve(tx)
		h.wake(tx)
	}
}

// dissolveIf reports whether it has dissolved any bundle.
func (h *hub) dissolveIf(tx *commit.Tx, due func(*Bundle) bool) bool {
	before := len(h.bundles)
	for i := before - 1; i >= 0; i-- {
		if b := h.bundles[i]; due(b) {
			h.dissolve(tx, b)
		}
	}
	return len(h.bundles) < before
}

// dissolveAll makes the cursor and the state tell the whole truth.
func (h *hub) dissolveAll(tx *commit.Tx) {
	h.dissolveIf(tx, func(*Bundle) bool { return true })
}

func (h *hub) dissolveExpired(tx *commit.Tx) {
	now := time.Now()
	h.dissolveIf(tx, func(b *Bundle) bool {
		if b.expires.After(now) {
			h.expiry.By(tx, b.expires)
			return false
		}
		return !b.expires.IsZero()
	})
}

// dissolveForIdleTaker dissolves the bundles that may have work for a taker who has found none, and reports whether there were any.
func (h *hub) dissolveForIdleTaker(tx *commit.Tx) bool {
	return h.dissolveIf(tx, func(b *Bundle) bool {
		if h.sub.Config.Mode == cursor.KeyShared {
			return !b.quick
		}
		return h.sub.Config.Mode == cursor.Shared && b.started.Load() < int64(b.Len())
	})
}
