package engine

import (
	"cmp"
	"context"

	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/name"
	"github.com/brock/brock/internal/state"
)

// Topic is a handle on one topic. It does not follow the name to a later topic.
type Topic struct {
	e     *Engine
	state *state.Topic
}

// Name returns the full name.
func (t Topic) Name() string { return t.state.Name }

func errDeleted(t *state.Topic) error {
	return fault.New(fault.ErrNotFound, "topic %s has been deleted", t.Name)
}

func errNoTopic(full string) error {
	return fault.New(fault.ErrNotFound, "topic %s does not exist", full)
}

// view is Engine.view for a topic that must still exist.
func (t Topic) view(ctx context.Context, f func() error) error {
	return t.e.view(ctx, func() error { return t.ifExists(f) })
}

// update is Engine.update for a topic that must still exist.
func (t Topic) update(ctx context.Context, f func() error) error {
	return t.e.update(ctx, func() error { return t.ifExists(f) })
}

func (t Topic) ifExists(f func() error) error {
	if t.state.Deleted {
		return errDeleted(t.state)
	}
	return f()
}

// LookupTopic returns a topic that exists.
func (e *Engine) LookupTopic(ctx context.Context, topic string) (Topic, error) {
	return e.openTopic(ctx, topic, false)
}

// Topic returns a topic, and creates it if the options allow.
func (e *Engine) Topic(ctx context.Context, topic string) (Topic, error) {
	return e.openTopic(ctx, topic, !e.opts.NoAutoCreate)
}

func (e *Engine) openTopic(ctx context.Context, topic string, create bool) (Topic, error) {
	full, err := name.Topic(topic, e.opts.Tenant, "")
	if err != nil {
		return Topic{}, err
	}
	t := Topic{e: e}
	err = e.view(ctx, func() error {
		if t.state = e.state.Topics[full]; t.state == nil && !create {
			return errNoTopic(full)
		}
		return nil
	})
	if err == nil && t.state == nil {
		err = e.update(ctx, func() error {
			t.state = e.ensureTopic(full, 0)
			return nil
		})
	}
	return t, err
}

// topicOrDraft returns a topic, or an empty one that stands for it as it would be created.
func (e *Engine) topicOrDraft(full string) *state.Topic {
	if t := e.state.Topics[full]; t != nil {
		return t
	}
	return &state.Topic{Name: full}
}

// ensureTopic returns a topic, creating it with that many partitions, or the default for 0.
func (e *Engine) ensureTopic(full string, partitions int) *state.Topic {
	if e.state.Topics[full] == nil {
		partitions = cmp.Or(partitions, e.state.Namespaces[name.NamespaceOf(full)].Partitions, 1)
		e.write(&state.CreateTopic{ID: e.state.LastID + 1, Name: full, Partitions: partitions})
	}
	return e.state.Topics[full]
}

// DeleteTopic deletes a topic that has no consumer attached.
func (e *Engine) DeleteTopic(ctx context.Context, topic string) error {
	t, err := e.LookupTopic(ctx, topic)
	if err != nil {
		return err
	}
	return t.update(ctx, func() error {
		for _, sub := range t.state.Subscriptions {
			if err := e.checkDetached(sub); err != nil {
				return err
			}
		}
		e.write(&state.DeleteTopic{Topic: t.state.ID})
		for _, l := range t.state.Partitions {
			e.wakeScanners(l)
		}
		return nil
	})
}
