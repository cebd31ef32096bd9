package ingest

import (
	"time"

	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
)

// write gives each message of a batch its ID, and writes those that are not duplicates.
// A dedup key goes into the same frame as its message, so a crash keeps both or neither.
func (in *Intake) write(tx *commit.Tx, t *state.Topic, b *batch, now time.Time) {
	b.versions.write(tx, t)
	for len(b.routed) < len(t.Partitions) {
		b.routed = append(b.routed, nil)
	}
	var cutoff int64
	if len(b.dedup.keys) > 0 {
		ExpireDedupKeys(tx, t, now)
		cutoff = tx.State().DedupCutoff(t, now)
	}

	for i := range b.messages {
		m := &b.messages[i]
		if !m.hasDedupKey {
			b.route(t, m)
			continue
		}
		if first, seen := b.firstUse(tx, m.dedupKey, cutoff); seen {
			m.Placement = Placement{ID: first, Duplicate: true}
			continue
		}
		b.route(t, m)
		tx.Write(&state.UseKey{Topic: t.ID, Key: m.dedupKey, Time: now.UnixNano(), Seq: m.ID.Seq, Partition: m.ID.Partition})
	}

	for i, l := range t.Partitions {
		appendWith(tx, &b.entry, l, b.routed[i], now)
		clear(b.routed[i])
		b.routed[i] = b.routed[i][:0]
	}
	in.writeSchedules(tx, t, b, now)
	in.future.check(tx, t, b.latest, now)
}

// route chooses a message's partition, and gives it the ID that it will get there. A scheduled message gets neither yet.
func (b *batch) route(t *state.Topic, m *staged) {
	if m.isScheduled {
		return
	}
	body := b.bodies[m.start:m.end]
	l := t.Partitions[0]
	switch {
	case b.partition != state.AnyPartition:
		l = t.Partitions[b.partition]
	case len(t.Partitions) > 1: // otherwise the key need not be decoded
		l = t.Route(record.Record{Body: body}.Key())
	}
	b.routed[l.Lane] = append(b.routed[l.Lane], body)
	m.ID = record.ID{Partition: l.Lane, Seq: l.Head + uint64(len(b.routed[l.Lane]))}
}

// Append adds encoded messages to a ledger, and checks nothing.
func Append(tx *commit.Tx, l *state.Ledger, bodies [][]byte, now time.Time) {
	appendWith(tx, new(state.Append), l, bodies, now)
}

// appendWith is Append that saves allocating the entry.
func appendWith(tx *commit.Tx, add *state.Append, l *state.Ledger, bodies [][]byte, now time.Time) {
	if len(bodies) == 0 {
		return
	}
	if l.IsPartition() {
		tx.MendLedgerClock(l, now)
	}
	*add = state.Append{
		Ledger: l.ID,
		First:  l.Head + 1,
		Count:  uint64(len(bodies)),
		Time:   max(now.UnixNano(), l.LastTime), // searches by time need it not to follow a small step back
		Bodies: bodies,
	}
	for _, body := range bodies {
		add.Bytes += int64(len(body))
	}
	tx.Write(add)
}
