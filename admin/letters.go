package admin

import (
	"fmt"
	"iter"
	"slices"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/api"
)

func deadLetters(c *call, t *brock.Topic) error {
	v, limit := viewOf(c), param(c, "limit", -1, parseCount)
	if c.bad != nil {
		return c.bad
	}
	for d, err := range t.DeadLetters(c.ctx, c.query.Get("subscription")) {
		if err != nil || limit == 0 {
			return err
		}
		limit--
		letter := api.DeadRecord{
			Record: v.show(d.Record), Topic: d.Topic,
			OriginTopic: d.OriginTopic, OriginID: api.ID(d.OriginID), Attempts: d.Attempts, Cause: api.Text(d.Cause),
		}
		if err := send(c, api.Frame[api.DeadRecord]{Item: &letter}); err != nil {
			return err
		}
	}
	return nil
}

// chosenLetters returns the dead letters that a request selects. To get them all, the request
// must say "all", so that an empty list never means everything.
func chosenLetters(c *call) (ids []brock.ID, all bool, err error) {
	which, err := decode[api.Letters](c)
	if err == nil && which.All == (len(which.IDs) > 0) {
		err = invalid(`give either "ids" or "all"`)
	}
	return mapped(which.IDs, func(id api.ID) brock.ID { return brock.ID(id) }), which.All, err
}

func redrive(c *call, t *brock.Topic) error {
	var moved int
	ids, all, err := chosenLetters(c)
	switch subscription := c.query.Get("subscription"); {
	case err != nil:
	case all:
		moved, err = t.RedriveAll(c.ctx, subscription)
	default:
		moved, err = t.Redrive(c.ctx, subscription, ids...)
	}
	return reply(c, api.Count{Count: moved}, err)
}

// discardsPerCommit bounds the IDs that a discard holds in memory, and the time for which it holds up other writes.
const discardsPerCommit = 10_000

func discard(c *call, t *brock.Topic) error {
	ids, all, err := chosenLetters(c)
	if err != nil {
		return err
	}
	subscription := c.query.Get("subscription")
	total := 0
	discardSome := func(some []brock.ID) error {
		n, err := t.Discard(c.ctx, subscription, some...)
		total += n
		return err
	}
	if all {
		err = inBatches(t.DeadLetters(c.ctx, subscription), discardSome)
	}
	for some := range slices.Chunk(ids, discardsPerCommit) {
		if err == nil {
			err = discardSome(some)
		}
	}
	if err != nil {
		return fmt.Errorf("after discarding %d: %w", total, err)
	}
	return reply(c, api.Count{Count: total}, nil)
}

// inBatches calls f with the IDs of the letters, up to discardsPerCommit at a time.
func inBatches(letters iter.Seq2[brock.DeadRecord, error], f func([]brock.ID) error) error {
	var ids []brock.ID
	for d, err := range letters {
		if err != nil {
			return err
		}
		ids = append(ids, d.ID)
		if len(ids) < discardsPerCommit {
			continue
		}
		if err := f(ids); err != nil {
			return err
		}
		ids = ids[:0]
	}
	if len(ids) == 0 {
		return nil
	}
	return f(ids)
}
