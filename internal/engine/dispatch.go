package engine

import (
	"bytes"
	"context"
	"hash/maphash"
	"time"

	"github.com/brock/brock/internal/compact"
	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
)

// readAheadLanes is the most lanes for which chunks read ahead would still be in the cache when wanted.
const readAheadLanes = 16

// subscription is the live side of a subscription that has consumers. It has no
// goroutine: whoever wants a message reads the log on the cursor's behalf.
type subscription struct {
	*state.Subscription
	e         *Engine
	cursor    *cursor.Cursor
	consumers []*Consumer
	alarm     *alarm // for ack timeouts and retries

	lanes        []lane
	laneTurn     int
	consumerTurn int
	waiting      int  // takers, of all consumers
	fetching     bool // one taker is reading from the store for all

	emitting int       // workers that are trying to store their outputs
	ackEntry state.Ack // reused, so that an ack allocates nothing
}

// A lane is how far the cursor has been offered one log.
type lane struct {
	next, visible uint64
	span          span
	reach         reach
}

func (e *Engine) newSubscription(sub *state.Subscription) *subscription {
	cfg := sub.Config.On(sub.Topic)
	s := &subscription{Subscription: sub, e: e, cursor: cursor.New(cfg.Mode, cfg.SkipOutdated, cfg.AckTimeout), lanes: make([]lane, len(sub.Lanes))}
	s.alarm = e.newAlarm(s.expire)
	for i := range s.lanes {
		s.lanes[i] = lane{next: sub.Lanes[i].Acked.NextMissing(1), visible: e.visible(sub.Log(i))}
	}
	return s
}

// wake has one blocked taker look again. If that one finds work and there may be more, it wakes the next.
func (s *subscription) wake() {
	for range s.consumers {
		s.consumerTurn = (s.consumerTurn + 1) % len(s.consumers)
		if c := s.consumers[s.consumerTurn]; c.workers.waiting+c.receivers.waiting > 0 && !c.halted && s.cursor.Serves(c.id) {
			nudge(c.workers.wakeup)
			nudge(c.receivers.wakeup)
			return
		}
	}
}

// Delivery is one attempt at one message.
type Delivery struct {
	lease cursor.Lease
	raw   record.Record // until Record decodes it
	sub   *state.Subscription
	live  *subscription // whose cursor made the lease
	seeks int

	// The rest is for Run.
	ctx     attemptContext
	suspect bool
	round   int // of the gate
}

// Attempt counts from 1.
func (d *Delivery) Attempt() int { return d.lease.Attempt }

// Record decodes the message, once, so that a delivery which the user keeps does
// not keep its chunk in memory. It needs no lock.
func (d *Delivery) Record() (Record, error) {
	raw := d.raw
	d.raw.Body = nil
	return decode(d.sub.Topic.Partitions[d.lease.Partition], raw)
}

// next lets go of the lock until it has a message for the consumer, or it has
// to stop. now saves a look at the clock, if the caller has had one since it last blocked; or it is zero.
func (c *Consumer) next(ctx context.Context, solo bool, now time.Time) (*Delivery, error) {
	s, room := c.s, &c.receivers
	if solo {
		room = &c.workers
	}
	for ; ; now = (time.Time{}) {
		d, err := c.poll(ctx, solo, now)
		if d != nil || err != nil {
			// This taker may have used up a wake-up that others need.
			if s.waiting > 0 && (err != nil || s.hasWork(cursor.Taker{Consumer: c.id, Solo: solo})) {
				s.wake()
			}
			return d, err
		}
		room.waiting++
		s.waiting++
		s.e.unlock()
		select {
		case <-room.wakeup:
		case <-c.halt:
		case <-ctx.Done():
		}
		s.e.mu.Lock()
		room.waiting--
		s.waiting--
	}
}

// poll returns a message if one is ready. It lets go of the lock only to read from the store.
func (c *Consumer) poll(ctx context.Context, solo bool, now time.Time) (*Delivery, error) {
	s := c.s
	for ; ; now = (time.Time{}) {
		if err := c.stopped(ctx); err != nil || !s.cursor.Serves(c.id) {
			return nil, err
		}
		if now.IsZero() {
			now = time.Now()
		}
		d, missing, err := s.take(cursor.Taker{Consumer: c.id, Solo: solo}, now)
		s.alarm.by(s.cursor.Alarm())
		if missing.log == nil || s.fetching {
			return d, err
		}
		s.fetching = true
		err = s.e.fetch(missing)
		if s.fetching = false; err != nil {
			return nil, err
		}
	}
}

// stopped says why the consumer may take no more, if so.
func (c *Consumer) stopped(ctx context.Context) error {
	switch e := c.s.e; {
	case !c.halted:
		return e.readable(ctx)
	case e.phase != serving:
		return errClosed
	case c.closing:
		return c.errClosed()
	default:
		return e.err
	}
}

// take leases a message, or names a place that has to be fetched first, or does neither.
func (s *subscription) take(t cursor.Taker, now time.Time) (d *Delivery, missing place, err error) {
	s.cursor.Advance(now)
	for offered := false; ; {
		pos, failures, ready := s.cursor.Next(t)
		// Reading on before each retry keeps a busy retry loop from starving new messages.
		if !ready || failures > 0 && !offered {
			if i, ok := s.nextLane(t); ok {
				if offered, missing, err = s.offer(i, now); missing.log != nil || err != nil {
					return nil, missing, err
				}
				continue
			}
		}
		if !ready {
			return nil, place{}, nil
		}

		p, sp := s.place(pos.Lane, pos.Seq), &s.lanes[pos.Lane].span
		if !sp.covers(pos.Seq) {
			found, ok := s.e.find(p)
			if !ok {
				return nil, p, nil
			}
			sp = &found
		}
		r, ok := sp.first(pos.Seq)
		if !ok || r.Seq != pos.Seq {
			s.ack(pos, now) // it has left the log since it was offered
			continue
		}
		d = &Delivery{sub: s.Subscription, live: s, seeks: s.Seeks}
		if d.lease.Partition, d.raw, err = unwrap(p, r); err != nil {
			return nil, place{}, err
		}
		if d.lease.Record = d.raw; s.Config.SkipOutdated && p.log.Owner == nil && s.outdated(&d.lease) {
			s.ack(pos, now)
			continue
		}
		if !t.Solo && len(d.raw.Body) < record.ChunkSize/4 {
			d.lease.Record.Body = bytes.Clone(d.raw.Body) // Receive's leases can be many and long
		}
		s.cursor.Take(&d.lease, pos, t, now)
		s.reportGap()
		return d, place{}, nil
	}
}

func (s *subscription) place(lane int, seq uint64) place {
	return place{s.Log(lane), seq, s.Config.ReadCompacted}
}

// unwrap returns a message as it was published, and its partition.
func unwrap(p place, r record.Record) (int, record.Record, error) {
	if p.log.Owner == nil {
		return p.log.Lane, r, nil
	}
	partition, r, err := record.Unwrap(r.Body)
	if err != nil || partition >= len(p.log.Topic.Partitions) {
		return 0, r, p.corrupt(record.ErrMalformed)
	}
	return partition, r, nil
}

func (s *subscription) hasWork(t cursor.Taker) bool {
	if _, _, ready := s.cursor.Next(t); ready {
		return true
	}
	_, ok := s.nextLane(t)
	return ok
}

// nextLane returns a lane that has a message which the cursor wants. Redriven
// messages are older than the rest, so they come first; the partitions take turns.
func (s *subscription) nextLane(t cursor.Taker) (int, bool) {
	wanted := func(i int) bool { return s.lanes[i].next <= s.lanes[i].visible && s.cursor.Wants(i, t) }
	redriven, i := len(s.lanes)-1, s.laneTurn
	if wanted(redriven) {
		return redriven, true
	}
	for range redriven {
		if i++; i >= redriven {
			i = 0
		}
		if wanted(i) {
			return i, true
		}
	}
	return 0, false
}

// offer moves a lane one step: it gives the cursor a message, or passes over some that are not to be delivered.
func (s *subscription) offer(i int, now time.Time) (offered bool, missing place, err error) {
	l := &s.lanes[i]
	if l.next = s.Lanes[i].Acked.NextMissing(l.next); l.next > l.visible {
		return false, place{}, nil
	}
	p := s.place(i, l.next)
	if !l.span.covers(l.next) {
		var ok bool
		if l.span, ok = s.e.find(p); !ok {
			return false, p, nil
		}
		if l.span.to < l.visible && len(s.lanes) <= readAheadLanes {
			s.e.readAhead(s.place(i, l.span.to+1))
		}
	}
	r, ok := l.span.first(l.next)
	if !ok {
		r.Seq = l.span.to + 1
	}
	if r.Seq > l.next {
		s.writeAck(cursor.Pos{Lane: i, Seq: r.Seq - 1}, r.Seq-1-l.next)
		return false, place{}, nil
	}
	partition, r, err := unwrap(p, r)
	if err != nil {
		return false, place{}, err
	}
	pos := cursor.Pos{Lane: i, Seq: l.next}
	if p.log.Owner == nil && !judge(r, s.Lanes[i].Fresh, s.Hidden, s.hide) {
		s.writeAck(pos, 0)
		return false, place{}, nil
	}
	route := cursor.Route{Partition: partition}
	if key := r.Key(); len(key) > 0 {
		route.Key = maphash.Bytes(s.e.keySeed, key) | 1
	}
	s.cursor.Offer(pos, route, s.Attempts[pos], now)
	l.next++
	s.laneTurn = i
	return true, place{}, nil
}

func (s *subscription) hide(key string, v compact.Version) {
	s.e.writeFor(&s.Config, &state.Hide{Sub: s.ID, Key: key, Version: v})
}
