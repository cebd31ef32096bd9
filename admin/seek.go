package admin

import (
	"context"
	"slices"
	"strconv"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/api"
)

func seek(c *call, t *brock.Topic) error {
	isPreview := param(c, "preview", false, strconv.ParseBool)
	waitingFor := param(c, "waitingFor", brock.ID{}, parseID)
	if c.bad != nil {
		return c.bad
	}
	body, err := decode[api.Position](c)
	if err != nil {
		return err
	}
	to, name := brock.Position(body), c.query.Get("subscription")
	if c.query.Has("waitingFor") {
		if err := checkWaitingFor(c.ctx, t, name, waitingFor); err != nil {
			return err
		}
	}
	stats := t.Stats()
	sub, _ := findSubscription(stats, name) // Seek refuses one that is missing.
	places, err := placesOf(c.ctx, t, stats.Heads, brock.ReadOptions{From: to, Compacted: sub.Config.ReadCompacted})
	if err != nil || isPreview {
		return reply(c, api.Sought{Places: places}, err)
	}
	// A publish may move the end meanwhile. Naming the sequence keeps the answer exact, but one Seek takes only one.
	if len(places) == 1 && places[0].AtEnd {
		to = brock.Position{Seq: places[0].Seq, Partitions: to.Partitions}
	}
	err = t.Seek(c.ctx, name, to)
	return reply(c, api.Sought{Done: true, Places: places}, err)
}

// checkWaitingFor keeps a skip from taking a subscription back, if that has moved on since the operator looked.
func checkWaitingFor(ctx context.Context, t *brock.Topic, subscription string, id brock.ID) error {
	for h, err := range t.Holdups(ctx, subscription) {
		if err != nil || h.ID == id && !h.Redriven {
			return err
		}
	}
	return invalid("subscription %s no longer waits for message %d:%d, so it has not been moved", subscription, id.Partition, id.Seq)
}

// placesOf returns the first message that a read would give from each partition. That is
// elsewhere than the position says if its message has been trimmed or compacted away, or is yet to come.
func placesOf(ctx context.Context, t *brock.Topic, heads []uint64, opts brock.ReadOptions) ([]api.Place, error) {
	named := opts.From.Partitions
	for _, partition := range named {
		if partition < 0 || partition >= len(heads) {
			return nil, invalid("the position names partition %d, but topic %s has 0 to %d", partition, t.Name(), len(heads)-1)
		}
	}
	places := []api.Place{}
	for partition, head := range heads {
		if named != nil && !slices.Contains(named, partition) {
			continue
		}
		place := api.Place{ID: api.ID{Partition: partition, Seq: head + 1}, AtEnd: true}
		opts.From.Partitions = []int{partition}
		for first, err := range t.Read(ctx, opts) {
			if err != nil {
				return nil, err
			}
			place = api.Place{ID: api.ID(first.ID)}
			break
		}
		places = append(places, place)
	}
	return places, nil
}
