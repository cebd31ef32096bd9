package stats

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"time"

	"github.com/brock/brock/internal/codec"
	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/engine/catalog"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/reader"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
)

// holdupsOfAKind is how many suspects, how many failing messages and how many holders of keys are looked at.
const holdupsOfAKind = 20

// A Holdup is an unacked message, and what is known of why it is.
type Holdup struct {
	reader.Record
	Oldest        bool
	Redriven      bool
	Attempts      int
	Snoozed       bool
	RetryAt       time.Time
	InFlightSince time.Time
	Suspect       bool
	Behind        int64

	pos   cursor.Pos
	place reader.Place
}

// Holdups yields the messages that are most likely to be why a subscription is behind, the worst first. An error ends it.
func (c *Collector) Holdups(ctx context.Context, t *state.Topic, subscription string) iter.Seq2[Holdup, error] {
	return func(yield func(Holdup, error) bool) {
		var holdups []Holdup
		err := c.db.ViewTopic(ctx, t, func(tx *commit.Tx) error {
			sub, err := catalog.Subscription(tx, t, subscription)
			if err == nil {
				holdups, err = c.findHoldups(ctx, tx, sub)
			}
			return err
		})
		if err != nil {
			yield(Holdup{}, err)
			return
		}
		slices.SortFunc(holdups, worstFirst)
		for _, h := range holdups {
			exists, err := h.read(ctx, c.reader)
			if err != nil {
				yield(Holdup{}, err)
				return
			}
			if exists && !yield(h, nil) {
				return
			}
		}
	}
}

// worstFirst puts a message that has given trouble before one that is only waiting for its turn.
func worstFirst(a, b Holdup) int {
	trouble := func(h Holdup) int {
		switch {
		case h.Suspect:
			return 2
		case h.Attempts > 0 || !h.RetryAt.IsZero() || !h.InFlightSince.IsZero():
			return 1
		}
		return 0
	}
	return cmp.Or(cmp.Compare(trouble(b), trouble(a)), cmp.Compare(b.Behind, a.Behind), a.pos.Compare(b.pos))
}

// findHoldups leaves their records unread. It may let go of the lock.
func (c *Collector) findHoldups(ctx context.Context, tx *commit.Tx, sub *state.Subscription) ([]Holdup, error) {
	c.dispatcher.CatchUp(tx, sub.Topic)
	found := c.dispatcher.KeyHolders(tx, sub, holdupsOfAKind)
	behind := map[cursor.Pos]int64{} // for the oldest of each lane, how many wait for it because they share that
	for lane := range sub.Lanes {
		pos, exists, err := c.firstUnacked(ctx, tx, sub, lane)
		if err != nil {
			return nil, err
		}
		if !exists {
			continue
		}
		found = append(found, pos)
		behind[pos] = 0
		if sub.Config.Mode.Ordered() {
			behind[pos] = backlog(tx, c.reader, sub, lane) - 1
		}
	}
	suspects := slices.Collect(c.inquiry.Suspects(tx, sub))
	tx.Unlocked(func() { slices.SortFunc(suspects, cursor.Pos.Compare) })
	found = append(found, suspects[:min(len(suspects), holdupsOfAKind)]...)
	found = append(found, firstFailing(sub)...)
	slices.SortFunc(found, cursor.Pos.Compare)

	var holdups []Holdup
	for _, pos := range slices.Compact(found) {
		h := c.describeHoldup(tx, sub, pos)
		_, h.Suspect = slices.BinarySearchFunc(suspects, pos, cursor.Pos.Compare)
		inLane, isOldest := behind[pos]
		h.Behind = max(h.Behind, inLane)
		h.Oldest = isOldest && !h.Redriven
		if !sub.IsAcked(pos) {
			holdups = append(holdups, h)
		}
	}
	return holdups, nil
}

// firstUnacked passes over the holes of a compacted partition. It may let go of the lock.
func (c *Collector) firstUnacked(ctx context.Context, tx *commit.Tx, sub *state.Subscription, lane int) (pos cursor.Pos, exists bool, _ error) {
	pos = cursor.Pos{Lane: lane, Seq: sub.Lanes[lane].Acked.NextMissing(1)}
	place := placeOf(sub, pos)
	m, exists, err := c.reader.First(ctx, tx, place, tx.Visible(place.Ledger))
	pos.Seq = m.Seq
	return pos, exists, err
}

func firstFailing(sub *state.Subscription) (failing []cursor.Pos) {
	for pos := range sub.Attempts.All() {
		failing = append(failing, pos)
		if len(failing) == holdupsOfAKind {
			break
		}
	}
	return failing
}

func placeOf(sub *state.Subscription, pos cursor.Pos) reader.Place {
	return reader.Place{Ledger: sub.Ledger(pos.Lane), Seq: pos.Seq, Compacted: sub.Config.ReadCompacted}
}

func (c *Collector) describeHoldup(tx *commit.Tx, sub *state.Subscription, pos cursor.Pos) Holdup {
	inFlightSince, heldBack := c.dispatcher.Inspect(tx, sub, pos)
	attempts := sub.Attempts.Get(pos)
	h := Holdup{
		Redriven:      pos.Lane == sub.Redriven.Lane,
		Attempts:      attempts.Count,
		Snoozed:       attempts.Snoozed,
		InFlightSince: inFlightSince.UTC(),
		Behind:        heldBack,
		pos:           pos,
		place:         placeOf(sub, pos),
	}
	if inFlightSince.IsZero() {
		h.RetryAt = c.dispatcher.Session(tx, sub).Clock(tx).Live(attempts.RetryAt).UTC()
	}
	return h
}

// read fills in the record, unless it has been trimmed.
func (h *Holdup) read(ctx context.Context, r *reader.Reader) (exists bool, err error) {
	s := r.Scan(h.place, h.place.Seq)
	if found, err := s.Forward(ctx); !found {
		return false, err
	}
	l, stored := h.place.Ledger, s.Current()
	if h.Redriven {
		partition, published, err := record.Unwrap(stored.Body)
		if err != nil || partition >= len(l.Topic.Partitions) {
			return false, reader.Corrupt(l, stored.Seq, codec.ErrMalformed)
		}
		l, stored = l.Topic.Partitions[partition], published
	}
	h.Record, err = reader.Decode(l, stored)
	return true, err
}
