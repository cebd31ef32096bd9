package admin

// To settle a dead letter is to redrive it or to discard it.

import (
	"context"
	"fmt"
	"slices"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/api"
)

// lettersPerCall bounds the IDs that are held in memory, and the time for which a discard holds up other writes.
const lettersPerCall = 10_000

type verdict string

const (
	redrive verdict = "redriving"
	discard verdict = "discarding"
)

// A settlement carries out one request, and counts the letters that it has touched.
type settlement struct {
	*server
	call    *call
	verdict verdict
	count   int
}

// settleFunc settles the letters with those IDs, and returns how many were listed.
type settleFunc func(context.Context, ...brock.ID) (int, error)

func (s *server) settle(v verdict) func(*call) error {
	return func(c *call) error {
		which, err := decode[api.Letters](c)
		if err != nil {
			return err
		}
		if err := checkChoice(c, which); err != nil {
			return err
		}
		work := &settlement{server: s, call: c, verdict: v}
		switch {
		case which.Matching != nil:
			err = work.matching(which)
		case len(which.Letters) > 0:
			err = work.named(which.Letters)
		default:
			err = work.ofSubscription(which)
		}
		if err != nil && work.count > 0 {
			return fmt.Errorf("after %s %d: %w", v, work.count, err)
		}
		return reply(c, api.Count{Count: work.count}, err)
	}
}

// checkChoice makes a request say in so many words that it wants all, so that an empty list never means everything.
func checkChoice(c *call, which api.Letters) error {
	given := 0
	for _, isGiven := range []bool{len(which.IDs) > 0, which.All, len(which.Letters) > 0, which.Matching != nil} {
		if isGiven {
			given++
		}
	}
	isOfSubscription := len(which.IDs) > 0 || which.All
	switch {
	case given != 1:
		return invalid(`give either "ids" or "all", or else "letters" or "matching"`)
	case !isOfSubscription && len(c.query) > 0:
		return invalid(`"letters" and "matching" take no query`)
	case which.Matching == nil && len(which.Through)+len(which.Except) > 0:
		return invalid(`"through" and "except" go only with "matching"`)
	case which.Matching != nil && len(which.Through) == 0:
		return invalid(`"matching" needs the "through" that the route dead-letter-causes gives`)
	}
	return nil
}

func (s *settlement) ofSubscription(which api.Letters) error {
	t, err := s.log.LookupTopic(s.call.ctx, s.call.query.Get("topic"))
	if err != nil {
		return err
	}
	subscription := s.call.query.Get("subscription")
	ids := mapped(which.IDs, func(id api.ID) brock.ID { return brock.ID(id) })
	switch {
	case s.verdict == redrive && which.All:
		s.count, err = t.RedriveAll(s.call.ctx, subscription)
	case s.verdict == redrive:
		s.count, err = t.Redrive(s.call.ctx, subscription, ids...)
	case which.All:
		err = s.discardAll(t, subscription)
	default:
		err = s.inBatches(ids, func(ctx context.Context, ids ...brock.ID) (int, error) { return t.Discard(ctx, subscription, ids...) })
	}
	return err
}

func (s *settlement) discardAll(t *brock.Topic, subscription string) error {
	if subscription == "" { // A filter would take that to mean every subscription.
		return invalid("the parameter subscription is missing")
	}
	return s.found(api.LetterFilter{Topic: t.Name(), Subscription: subscription}, func(*brock.DeadRecord) bool { return true })
}

func (s *settlement) named(letters []api.LetterID) error {
	byTopic := map[string][]brock.ID{}
	for _, letter := range letters {
		byTopic[letter.KeptOn] = append(byTopic[letter.KeptOn], brock.ID(letter.ID))
	}
	byFullName := map[string][]brock.ID{}
	for topic, ids := range byTopic {
		t, err := s.log.LookupTopic(s.call.ctx, topic)
		if err != nil {
			return err
		}
		byFullName[t.Name()] = append(byFullName[t.Name()], ids...)
	}
	for _, list := range s.log.DeadLetterLists() {
		settle := s.settleFor(list)
		if settle == nil {
			continue
		}
		if err := s.inBatches(byFullName[list.Topic], settle); err != nil {
			return err
		}
	}
	return nil
}

func (s *settlement) matching(which api.Letters) error {
	last := map[partition]uint64{}
	for _, letter := range which.Through {
		last[partition{letter.KeptOn, letter.Partition}] = letter.Seq
	}
	spared := map[api.LetterID]bool{}
	for _, letter := range which.Except {
		// A name that is spelt otherwise would spare nothing.
		if _, isKnown := last[partition{letter.KeptOn, letter.Partition}]; !isKnown {
			return invalid(`"except" names partition %d of %.80q, which "through" does not`, letter.Partition, letter.KeptOn)
		}
		spared[letter] = true
	}
	return s.found(*which.Matching, func(d *brock.DeadRecord) bool {
		return d.ID.Seq <= last[partition{d.Topic, d.ID.Partition}] && !spared[api.LetterID{KeptOn: d.Topic, ID: api.ID(d.ID)}]
	})
}

// found settles the letters that match a filter and are chosen.
func (s *settlement) found(filter api.LetterFilter, isChosen func(*brock.DeadRecord) bool) error {
	search, err := s.searchLetters(s.call, filter)
	if err != nil {
		return err
	}
	for _, list := range search.lists {
		settle := s.settleFor(list)
		if settle == nil {
			continue
		}
		var ids []brock.ID
		for d, err := range search.in(s.call.ctx, list, brock.ID{}) {
			if err == nil && isChosen(&d) {
				ids = append(ids, d.ID)
			}
			if err == nil && len(ids) == lettersPerCall {
				err = s.inBatches(ids, settle)
				ids = ids[:0]
			}
			if err != nil {
				return err
			}
		}
		if err := s.inBatches(ids, settle); err != nil {
			return err
		}
	}
	return nil
}

// settleFor returns nil for a redrive of a list that has no subscription to go back to. Such a list must hold up no others.
func (s *settlement) settleFor(list *brock.DeadLetterList) settleFunc {
	switch {
	case s.verdict == discard:
		return list.Discard
	case list.Redrivable:
		return list.Redrive
	}
	return nil
}

func (s *settlement) inBatches(ids []brock.ID, settle settleFunc) error {
	for some := range slices.Chunk(ids, lettersPerCall) {
		count, err := settle(s.call.ctx, some...)
		s.count += count
		if err != nil {
			return err
		}
	}
	return nil
}
