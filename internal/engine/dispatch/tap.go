package dispatch

import (
	"cmp"
	"context"
	"time"

	"github.com/brock/brock/internal/attempt"
	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/name"
	"github.com/brock/brock/internal/state"
)

// A Tap is the only consumer of one partition of a subscription. It is for clients that fetch
// ahead and keep their own policy for failures, so its attempts never time out, and never end in a dead letter.
type Tap struct {
	*Consumer
	request *Request // reused, so that a message costs no allocation
}

// Terms are what the consumers of a Tap decide of its subscription's config. The rest stays as it is stored.
type Terms struct {
	Mode                      cursor.Mode
	NonDurable, ReadCompacted bool
	// Start is for a subscription that is new.
	Start state.Start
}

// asTapSeesIt returns the config of a Tap's cursor. Its owner divides the keys, and so needs the messages in order.
func asTapSeesIt(cfg state.SubscriptionConfig) state.SubscriptionConfig {
	cfg.AckTimeout, cfg.MaxAttemptTime = fault.Unlimited, 0
	if cfg.Mode == cursor.KeyShared {
		cfg.Mode = cursor.Exclusive
	}
	return cfg
}

// CheckTerms says why a consumer with those terms may not be served by a Tap of that subscription, if so.
func (d *Dispatcher) CheckTerms(_ *commit.Tx, t *state.Topic, subscription string, terms Terms) error {
	wanted := state.SubscriptionConfig{Mode: terms.Mode, ReadCompacted: terms.ReadCompacted, Start: terms.Start}
	if err := cmp.Or(name.Check("the subscription's name", subscription), wanted.Check()); err != nil {
		return err
	}
	switch sub := t.Subscriptions[subscription]; {
	case d.closing:
		return commit.ErrClosed
	case sub == nil:
		return nil
	case terms.NonDurable != sub.Config.NonDurable:
		return fault.New(fault.ErrInvalid, "%s exists, and one of the two is durable while the other is not", sub)
	case d.hubs[sub] == nil:
		return nil
	case d.hubOf(sub, state.AnyPartition) != nil:
		return fault.New(fault.ErrBusy, "%s has consumers that are not Pulsar clients, and the two kinds cannot share it", sub)
	case terms.Mode != sub.Config.Mode || terms.ReadCompacted != sub.Config.ReadCompacted:
		return fault.New(fault.ErrBusy, "%s has consumers of type %s, with readCompacted %t", sub, sub.Config.Mode, sub.Config.ReadCompacted)
	}
	return nil
}

// OpenTap is for a partition that has none, and for terms that CheckTerms has allowed.
// It creates the subscription if need be. If that is not durable, the partition is read from the sequence given.
func (d *Dispatcher) OpenTap(tx *commit.Tx, l *state.Ledger, subscription string, terms Terms, from uint64) (Tap, error) {
	cfg := plainConfig(l.Topic, subscription, terms.Start)
	if sub := l.Topic.Subscriptions[subscription]; sub != nil {
		cfg = sub.Config
	}
	cfg.Mode, cfg.NonDurable, cfg.ReadCompacted = terms.Mode, terms.NonDurable, terms.ReadCompacted
	s := d.ensureSubscription(tx, l.Topic, subscription, cfg)
	if err := tx.Err(); err != nil {
		return Tap{}, err
	}
	if cfg.NonDurable {
		s.Place(tx, cursor.Pos{Lane: l.Lane, Seq: from - 1}, time.Now())
	}
	return Tap{d.attach(tx, s, cfg, l.Lane), new(Request)}, nil
}

// StandFor says how many consumers the statistics are to show for the Tap.
func (t Tap) StandFor(_ *commit.Tx, consumers int) { t.hub.behindTap = consumers - 1 }

// Next lets go of the lock until it has filled in a zero Delivery, or the Tap has to stop. It is for one goroutine.
func (t Tap) Next(ctx context.Context, tx *commit.Tx, d *Delivery) error {
	*t.request = Request{Delivery: d, taker: cursor.Taker{Consumer: t.id}}
	err := t.hub.next(ctx, tx, t.Consumer, t.request, time.Time{})
	d.lease.Record.Body = nil // only a dead letter would need it
	return err
}

// Repeat ends a live attempt. It counts, and the message comes again at once.
func (t Tap) Repeat(tx *commit.Tx, d *Delivery, now time.Time) {
	s, l := t.Session(), &d.lease
	if !l.Live() {
		return
	}
	s.NoteFailure(tx, d.ID(), attempt.Failure{Cause: "the client has asked for it again, after a negative acknowledgement or a timeout"}, now)
	t.leases.retry(tx, l, cursor.Attempts{Count: l.Attempt}, now)
	tx.Hurry()
}

// AckRange marks visible messages of the partition as done, whether or not they have been handed out.
func (t Tap) AckRange(tx *commit.Tx, first, last uint64, now time.Time) {
	h := t.hub
	acked := &h.sub.Lanes[h.partition].Acked
	first = acked.NextMissing(first)
	if first > last {
		return
	}
	// The cursor has only those that have been offered, which its limits keep few.
	offered := min(last, h.feed.Next(tx, h.partition)-1)
	for seq := first; seq <= offered; seq = acked.NextMissing(seq + 1) {
		h.cursor.Ack(cursor.Pos{Lane: h.partition, Seq: seq})
	}
	t.Session().AckRange(tx, h.partition, first, last, now)
}

// End closes the Tap. What it has handed out comes again, at no cost in attempts. It may be called again.
func (t Tap) End(tx *commit.Tx) { t.close(tx) }

// EndAt is End, and makes a sequence the next of the partition.
func (t Tap) EndAt(tx *commit.Tx, seq uint64) {
	t.Session().Seek(tx, cursor.Pos{Lane: t.hub.partition, Seq: seq - 1}, time.Now())
	t.End(tx)
}

// Renounce is End for consumers who want the subscription deleted. That is done when those of every partition have said so.
func (t Tap) Renounce(tx *commit.Tx) {
	sub := t.hub.sub
	t.End(tx)
	if !sub.Config.NonDurable && t.Session().Renounce(tx, t.hub.partition) {
		t.dispatcher.sessions.Delete(tx, sub)
	}
}
