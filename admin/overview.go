package admin

import (
	"sync"
	"time"

	"github.com/brock/brock/internal/api"
)

const (
	// restFactor is how many times as long as it took to describe something the server waits before it does so again.
	// That leaves room, within 2% of a core, for the garbage collector and the rest of a poll.
	restFactor = 200
	// longestRest bounds how old a figure can be, even if one pause of the process has passed for work.
	longestRest = 15 * time.Second
	// shortestPoll is how often a page asks about a small store.
	shortestPoll = time.Second
)

func restAfter(began time.Time) time.Duration { return min(restFactor*time.Since(began), longestRest) }

// A digestCache has all open pages share the cost of describing every topic.
type digestCache struct {
	mu      sync.Mutex
	digest  *digest
	expires time.Time
}

// get does not wait for a digest to expire if the Log has stopped since.
func (cache *digestCache) get(hasStopped bool, build func() *digest) *digest {
	cache.mu.Lock()
	defer cache.mu.Unlock()
	if began := time.Now(); !began.Before(cache.expires) || cache.digest.hasStopped != hasStopped {
		cache.digest = build()
		cache.expires = time.Now().Add(restAfter(began))
	}
	return cache.digest
}

// forget follows an operator's change, which the next overview should show.
func (cache *digestCache) forget() {
	cache.mu.Lock()
	defer cache.mu.Unlock()
	cache.digest, cache.expires = nil, time.Time{}
}

func (s *server) overview(c *call) error {
	d := s.digests.get(stopCause(s.log.Err()) != nil, func() *digest {
		stats := s.log.Stats()
		triggers := triggerStatuses(s.opts.Triggers, s.log.Options().Tenant, stats.Topics)
		return newDigest(&stats, s.letterLists(), triggers, time.Now())
	})
	out := api.Overview{
		AsOf: d.asOf, Tenant: s.log.Options().Tenant, ReadOnly: s.opts.ReadOnly || s.log.Options().ReadOnly, Totals: d.totals,
		Problems: d.problems, ProblemCount: d.problemCount,
		Triggers: d.triggers, TriggerCount: d.triggerCount,
	}
	began := time.Now()
	// A topic that is missing or cannot be read must not hide the problems, which may say why.
	if open, err := s.log.LookupTopic(c.ctx, c.query.Get("topic")); err == nil {
		out.Open = new(s.describeTopic(open, d.lists))
	}
	out.PollAfter = max(restAfter(began), shortestPoll).Milliseconds()
	out.Topics, out.MatchCount = d.matching(c.query.Get("filter"), c.query.Get("topic"))
	out.Time = time.Now()
	return reply(c, out, nil)
}
