package admin

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/api"
)

// parseID reads partition:sequence.
func parseID(text string) (brock.ID, error) {
	before, after, _ := strings.Cut(text, ":")
	partition, partitionErr := parseCount(before)
	seq, seqErr := parseSeq(after)
	return brock.ID{Partition: partition, Seq: seq}, cmp.Or(partitionErr, seqErr)
}

func parseSeq(text string) (uint64, error) { return strconv.ParseUint(text, 10, 64) }

func parseTime(text string) (time.Time, error) { return time.Parse(time.RFC3339, text) }

// readOptionsOf leaves some mistakes in c.bad.
func readOptionsOf(c *call) (brock.ReadOptions, error) {
	opts := brock.ReadOptions{Compacted: param(c, "compacted", false, strconv.ParseBool)}
	opts.From.Seq = param(c, "seq", 0, parseSeq)
	opts.From.Time = param(c, "time", time.Time{}, parseTime)
	for _, text := range c.query["partition"] {
		partition, err := parseCount(text)
		if err != nil {
			return opts, invalid("the parameter partition cannot be %.40q", text)
		}
		opts.From.Partitions = append(opts.From.Partitions, partition)
	}
	if c.query.Has("after") && opts.From.Time.IsZero() {
		return opts, invalid("the parameter after needs the publish time of its message as time")
	}
	return opts, nil
}

func read(c *call, t *brock.Topic) error {
	v, progress, search := viewOf(c), newMeter(c), newMatcher(searchOf(c))
	limit := param(c, "limit", -1, parseCount)
	after := param(c, "after", brock.ID{}, parseID)
	opts, err := readOptionsOf(c)
	if err := cmp.Or(c.bad, err); err != nil || limit == 0 {
		return err
	}
	if progress.wanted {
		progress.progress.Total = t.Stats().Retained
	}

	// Partitions are merged by time, then by number. So a time and an ID name a place in all of them at once.
	wasShown := func(r *brock.Record) bool {
		order := cmp.Or(r.PublishTime.Compare(opts.From.Time), cmp.Compare(r.ID.Partition, after.Partition), cmp.Compare(r.ID.Seq, after.Seq))
		return after != brock.ID{} && order <= 0
	}
	for r, err := range t.Read(c.ctx, opts) {
		progress.step()
		if err == nil && !wasShown(&r) && search.matches(&r.Message) {
			err = v.send(c, r)
			limit--
		}
		if err != nil || limit == 0 {
			return err
		}
	}
	return nil
}

func holdups(c *call, t *brock.Topic) error {
	v, limit := viewOf(c), param(c, "limit", -1, parseCount)
	if c.bad != nil {
		return c.bad
	}
	sub, _ := findSubscription(t.Stats(), c.query.Get("subscription")) // Holdups refuses one that is missing.
	for h, err := range t.Holdups(c.ctx, c.query.Get("subscription")) {
		if err != nil || limit == 0 {
			return err
		}
		limit--
		item := api.Holdup{
			Record: v.show(h.Record), Oldest: h.Oldest, Redriven: h.Redriven, Attempts: h.Attempts, Snoozed: h.Snoozed,
			RetryAt: h.RetryAt, InFlightSince: h.InFlightSince, Suspect: h.Suspect, Behind: h.Behind,
			Skippable: isSkippable(&sub, &h),
		}
		if err := sendItem(c, item); err != nil {
			return err
		}
	}
	return nil
}
