package admin

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/api"
)

const (
	// drainPatience is how long a seek that has paused its subscription waits for the running handlers.
	drainPatience = 10 * time.Second
	// drainPoll is how often it tries. Nothing announces that the last one has returned.
	drainPoll = 20 * time.Millisecond
)

// A move is one request to seek.
type move struct {
	topic        *brock.Topic
	subscription string
	to           brock.Position
	waitingFor   brock.ID // zero unless it is a skip
	isPreview    bool
}

func seek(c *call, t *brock.Topic) error {
	m := move{
		topic:        t,
		subscription: c.query.Get("subscription"),
		waitingFor:   param(c, "waitingFor", brock.ID{}, parseID),
		isPreview:    param(c, "preview", false, strconv.ParseBool),
	}
	mayPause := param(c, "pause", false, strconv.ParseBool)
	if c.bad != nil {
		return c.bad
	}
	body, err := decode[api.Position](c)
	if err != nil {
		return err
	}
	m.to = brock.Position(body)
	sought, err := m.try(c.ctx)
	if mayPause && errors.Is(err, brock.ErrBusy) {
		sought, err = m.whilePaused(c.ctx)
	}
	return reply(c, sought, err)
}

func (m move) try(ctx context.Context) (api.Sought, error) {
	if err := m.checkWaitingFor(ctx); err != nil {
		return api.Sought{}, err
	}
	stats := m.topic.Stats()
	sub, _ := findSubscription(stats, m.subscription) // Seek refuses one that is missing.
	places, err := placesOf(ctx, m.topic, stats.Heads, brock.ReadOptions{From: m.to, Compacted: sub.Config.ReadCompacted})
	if err != nil || m.isPreview {
		return api.Sought{Places: places}, err
	}
	// A publish may move the end meanwhile. Naming the sequence keeps the answer exact, but one Seek takes only one.
	if len(places) == 1 && places[0].AtEnd {
		m.to = brock.Position{Seq: places[0].Seq, Partitions: m.to.Partitions}
	}
	return api.Sought{Done: true, Places: places}, m.topic.Seek(ctx, m.subscription, m.to)
}

// whilePaused ends only a pause of its own, and does so even if the client has gone.
func (m move) whilePaused(ctx context.Context) (sought api.Sought, err error) {
	if sub, _ := findSubscription(m.topic.Stats(), m.subscription); !sub.Paused {
		defer func() { err = errors.Join(err, m.topic.Resume(context.WithoutCancel(ctx), m.subscription)) }()
		if err := m.topic.Pause(ctx, m.subscription); err != nil {
			return sought, err
		}
	}
	for deadline := time.Now().Add(drainPatience); ; time.Sleep(drainPoll) {
		sought, err = m.try(ctx)
		if !errors.Is(err, brock.ErrBusy) || time.Now().After(deadline) {
			return sought, err
		}
	}
}

// isSkippable is false beside a handler that hangs, as no seek can succeed until that returns.
func isSkippable(sub *brock.SubscriptionStats, h *brock.Holdup) bool {
	hasGivenTrouble := h.Attempts > 0 || !h.RetryAt.IsZero() || h.Suspect
	return isOrdered(sub.Config.Mode) && sub.Overdue == 0 && h.Oldest && hasGivenTrouble
}

// checkWaitingFor keeps a skip from passing over other messages too, or from taking back a subscription that has moved on.
func (m move) checkWaitingFor(ctx context.Context) error {
	if m.waitingFor == (brock.ID{}) {
		return nil
	}
	if sub, exists := findSubscription(m.topic.Stats(), m.subscription); exists && !isOrdered(sub.Config.Mode) {
		return invalid("subscription %s acks out of order, so skipping a message would also bring back later ones that are done", m.subscription)
	}
	for h, err := range m.topic.Holdups(ctx, m.subscription) {
		if err != nil || h.ID == m.waitingFor && h.Oldest {
			return err
		}
	}
	return invalid("message %d:%d is not the oldest that subscription %s waits for, so that has not been moved", m.waitingFor.Partition, m.waitingFor.Seq, m.subscription)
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
