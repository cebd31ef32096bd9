package upkeep

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/dispatch"
	"github.com/brock/brock/internal/engine/ingest"
	"github.com/brock/brock/internal/engine/reader"
	"github.com/brock/brock/internal/retain"
	"github.com/brock/brock/internal/state"
)

// A trimPass is the reaper's visit to one topic. Its methods that take a context may
// let go of the lock to read messages, which they do only when something may be due.
type trimPass struct {
	topic      *state.Topic
	reader     *reader.Reader
	dispatcher *dispatch.Dispatcher
	result     *ReapResult
	notice     notice

	now      time.Time
	rules    retain.Rules
	unwarned map[*state.Subscription]bool // those that are safe in this pass, as no earlier one has warned of a loss
	aged     []uint64                     // by partition: the last sequence that is past the age limit
}

func (p *trimPass) run(ctx context.Context, tx *commit.Tx) error {
	if err := tx.Admit(ctx); err != nil || p.topic.Deleted {
		return err
	}
	defer tx.Linger() // the reaper commits at its end, but it may not get there
	p.now = time.Now()
	tx.MendClock(p.topic, p.now)
	ingest.ExpireDedupKeys(tx, p.topic, p.now)
	for _, sub := range p.topic.Subscriptions {
		trimRedriven(tx, sub)
		p.dispatcher.ExpireIfIdle(tx, sub, p.now)
	}
	for _, sub := range slices.Collect(maps.Values(p.topic.Subscriptions)) {
		p.dispatcher.Session(tx, sub).ExpireMarks(tx, p.reader, p.now)
	}
	ingest.ExpireSenders(tx, p.topic, p.now)
	p.rules = tx.State().Rules(p.topic)

	p.warnOfStalls(tx)
	if err := p.findAged(ctx, tx); err != nil {
		return err
	}
	floors, err := p.newFloors(ctx, tx)
	if err != nil {
		return err
	}
	var trims []state.Trim
	for i, l := range p.topic.Partitions {
		if floors[i] <= l.Floor {
			continue
		}
		trim, err := p.gauge(l).trimThrough(ctx, tx, floors[i])
		if err != nil {
			return err
		}
		trims = append(trims, trim)
	}
	return p.write(ctx, tx, trims)
}

func (p *trimPass) gauge(l *state.Ledger) gauge { return gauge{p.reader, l} }

// trimRedriven drops the redriven messages that a subscription has acked.
func trimRedriven(tx *commit.Tx, sub *state.Subscription) {
	l := &sub.Redriven
	floor := sub.Lanes[l.Lane].Acked.Floor()
	if floor <= l.Floor {
		return
	}
	// Unless all of them go, the size of those that stay is left too high, as it is not worth a read.
	trim := &state.Trim{Ledger: l.ID, Floor: floor, Bytes: l.FloorBytes}
	if floor == l.Head {
		trim.Bytes = l.Bytes
	}
	tx.Write(trim)
}

// findAged sets aged. It looks for MaxAge only if that has a stalled subscription to apply to.
func (p *trimPass) findAged(ctx context.Context, tx *commit.Tx) (err error) {
	p.aged = make([]uint64, len(p.topic.Partitions))
	age := p.rules.OrphanMaxAge
	if slices.ContainsFunc(p.subscriptions(tx), func(sub retain.Subscription) bool { return sub.Stalled }) {
		age = p.rules.MaxAge
	}
	if age <= 0 {
		return nil
	}
	for i, l := range p.topic.Partitions {
		p.aged[i], err = p.gauge(l).publishedBy(ctx, tx, p.now.Add(-age), p.limit(tx, l))
		if err != nil {
			return err
		}
	}
	return nil
}

// subscriptions returns those that hold messages back.
func (p *trimPass) subscriptions(tx *commit.Tx) (subs []retain.Subscription) {
	for _, sub := range p.topic.Subscriptions {
		// The reaper stops at the horizon, and below it a compacted reader needs only survivors.
		needsOnlySurvivors := sub.Config.ReadCompacted && p.rules.Kind == retain.Compacted
		if sub.Config.NonDurable || needsOnlySurvivors {
			continue
		}
		waitingSince := p.dispatcher.WaitingSince(tx, sub, p.now)
		s := retain.Subscription{Stalled: p.rules.Stalled(waitingSince, p.now) && !p.unwarned[sub]}
		for i := range p.topic.Partitions {
			s.Acked = append(s.Acked, &sub.Lanes[i].Acked)
		}
		subs = append(subs, s)
	}
	return subs
}

// limit returns the last sequence that all but the subscriptions would let go: compaction, tables and lists of dead letters.
func (p *trimPass) limit(tx *commit.Tx, l *state.Ledger) uint64 {
	if p.rules.Kind == retain.Compacted {
		return min(tx.Visible(l), l.Survivors.Horizon)
	}
	return min(tx.Visible(l), p.reader.PassedByFollowers(tx, l), l.FirstListed()-1)
}

// release asks the rules how far each partition is no longer needed.
func (p *trimPass) release(tx *commit.Tx) []retain.Release {
	partitions := make([]retain.Partition, len(p.topic.Partitions))
	for i, l := range p.topic.Partitions {
		partitions[i] = retain.Partition{Floor: l.Floor, Head: tx.Visible(l), Limit: p.limit(tx, l), Aged: p.aged[i]}
	}
	return p.rules.Release(partitions, p.subscriptions(tx))
}

// newFloors returns how far to trim each partition: what is released, less what is kept although it is acked.
func (p *trimPass) newFloors(ctx context.Context, tx *commit.Tx) ([]uint64, error) {
	released := make([]uint64, len(p.topic.Partitions))
	for i, release := range p.release(tx) {
		released[i] = max(release.Through(), p.topic.Partitions[i].Floor)
	}
	if !p.rules.Keeps {
		return released, nil
	}
	floors, err := p.floorsForKeepBytes(ctx, tx, released)
	if err != nil || p.rules.KeepFor <= 0 {
		return floors, err
	}
	for i, l := range p.topic.Partitions {
		tooOld, err := p.gauge(l).publishedBy(ctx, tx, p.now.Add(-p.rules.KeepFor), released[i])
		if err != nil {
			return nil, err
		}
		floors[i] = max(floors[i], tooOld)
	}
	return floors, nil
}

// floorsForKeepBytes returns the floors at which the released messages that stay are within KeepAckedBytes.
func (p *trimPass) floorsForKeepBytes(ctx context.Context, tx *commit.Tx, released []uint64) (floors []uint64, err error) {
	floors = make([]uint64, len(released))
	var retained int64
	for _, l := range p.topic.Partitions {
		retained += l.Bytes - l.FloorBytes
	}
	if p.rules.KeepBytes <= 0 || retained <= p.rules.KeepBytes {
		return floors, nil
	}

	sizes := make([]int64, len(released))
	for i, l := range p.topic.Partitions {
		through, err := p.gauge(l).bytesThrough(ctx, tx, released[i])
		if err != nil {
			return nil, err
		}
		sizes[i] = through - l.FloorBytes
	}
	for i, keep := range retain.Share(p.rules.KeepBytes, sizes) {
		l := p.topic.Partitions[i]
		floors[i], err = p.gauge(l).seqReaching(ctx, tx, l.FloorBytes+sizes[i]-keep, released[i])
		if err != nil {
			return nil, err
		}
	}
	return floors, nil
}

// write writes the trims that still hold. The lock was let go for reading, and meanwhile a
// subscription may have been made, moved or woken, or the config changed. So the rules are asked again.
func (p *trimPass) write(ctx context.Context, tx *commit.Tx, trims []state.Trim) error {
	if len(trims) == 0 {
		return nil
	}
	if err := tx.Admit(ctx); err != nil {
		return err
	}
	if p.topic.Deleted || tx.State().Rules(p.topic) != p.rules {
		return nil
	}
	p.dispatcher.CatchUp(tx, p.topic) // or what a subscription that is not durable has just handled would count as its gap
	releases := p.release(tx)

	gapsBefore := map[*state.Subscription]int64{}
	for _, sub := range p.topic.Subscriptions {
		gapsBefore[sub] = sub.Gap
	}
	for _, trim := range trims {
		l := tx.State().Ledger(trim.Ledger)
		if releases[l.Lane].Through() < trim.Floor {
			continue
		}
		trim.Reasons = releases[l.Lane].Count(l.Floor, trim.Floor)
		p.result.Trimmed += int64(trim.Floor - l.Floor)
		tx.Write(&trim)
	}
	for sub, before := range gapsBefore {
		if lost := sub.Gap - before; lost > 0 {
			p.reportLoss(tx, sub, lost)
		}
	}
	return nil
}

func (p *trimPass) reportLoss(tx *commit.Tx, sub *state.Subscription, lost int64) {
	p.dispatcher.DropTrimmed(tx, sub)
	if sub.Config.NonDurable {
		return // it was promised nothing
	}
	p.result.Gap += lost
	tx.Note(slog.LevelWarn, "brock: a retention backstop dropped unacked messages of a stalled subscription, leaving a gap",
		"topic", p.topic.Name, "subscription", sub.Name, "gap", lost)
}
