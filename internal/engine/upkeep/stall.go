package upkeep

import (
	"maps"
	"slices"
	"time"

	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/retain"
	"github.com/brock/brock/internal/state"
)

// A notice says how soon after its warning a backstop may trim a subscription.
type notice int

const (
	// afterOnePass is for the passes that nobody has asked for. It gives whoever reads the log time to act.
	afterOnePass notice = iota
	atOnce
)

// warnOfStalls warns of each subscription that has stalled, and of each that is near a backstop. It may let go of the lock.
func (p *trimPass) warnOfStalls(tx *commit.Tx) {
	p.unwarned = map[*state.Subscription]bool{}
	// A compacted topic keeps every key, so its subscriptions have nothing to lose.
	if p.rules.Kind != retain.Plain {
		return
	}
	for _, sub := range slices.Collect(maps.Values(p.topic.Subscriptions)) {
		since := p.dispatcher.WaitingSince(tx, sub, p.now)
		if sub.Config.NonDurable || !p.rules.Stalled(since, p.now) {
			continue
		}
		s := p.dispatcher.Session(tx, sub)
		s.WarnOfStall(tx, since, p.rules)
		if s.WarnedOfLoss(tx, since) {
			continue
		}
		p.unwarned[sub] = p.notice == afterOnePass
		if backstop := p.rules.Nears(sub.Backlog(), p.longestWait(tx, sub)); backstop != "" {
			s.WarnOfLoss(tx, since, backstop)
		}
	}
}

// longestWait returns the age of a subscription's oldest unacked message. It may let go of the lock.
func (p *trimPass) longestWait(tx *commit.Tx, sub *state.Subscription) (longest time.Duration) {
	for i, l := range p.topic.Partitions {
		if sub.Lanes[i].Acked.Floor() >= tx.Visible(l) {
			continue
		}
		if published := p.dispatcher.Session(tx, sub).OldestUnacked(tx, p.reader, i); !published.IsZero() {
			longest = max(longest, p.now.Sub(published))
		}
	}
	return longest
}
