package gateway

// These are the ways in for a client that chooses its partitions itself, as Pulsar's do. Each checks the right first.

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"

	"github.com/brock/brock/internal/access"
	"github.com/brock/brock/internal/engine/catalog"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/fanout"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/name"
	"github.com/brock/brock/internal/retain"
	"github.com/brock/brock/internal/state"
)

// An Address names a topic that has one partition, or one partition of a topic.
type Address struct {
	Topic string
	// Partition is state.AnyPartition if the client has named none.
	Partition int
}

// Lenient is the retention that such clients count on: no backstop trims what they have not acked, and no cap refuses what nobody reads yet.
var Lenient = retain.Policy{MaxAge: fault.Unlimited, MaxBacklog: fault.Unlimited, OrphanCap: fault.Unlimited}

// authorizeEither is for what both producers and consumers need to know of a topic.
func (c *Caller) authorizeEither(topic string) (string, error) {
	if full, err := name.Topic(topic, c.tenant, ""); err == nil && c.may(access.Publish, full) {
		return full, nil
	}
	return c.Authorize(access.Consume, topic)
}

// CountPartitions returns how many a topic has, or would get if it were used now.
func (c *Caller) CountPartitions(ctx context.Context, topic string) (count int, _ error) {
	full, err := c.authorizeEither(topic)
	if err != nil {
		return 0, err
	}
	err = c.gateway.db.View(ctx, func(tx *commit.Tx) error {
		count = countPartitions(tx, full)
		return nil
	})
	return count, err
}

func countPartitions(tx *commit.Tx, full string) int {
	return cmp.Or(len(catalog.OrDraft(tx, full).Partitions), tx.State().DefaultPartitions(full))
}

// Topics returns those of a namespace that the caller may consume, by name.
func (c *Caller) Topics(ctx context.Context, namespace string) (topics []*state.Topic, _ error) {
	full, err := name.Namespace(namespace, c.tenant)
	if err != nil {
		return nil, err
	}
	err = c.gateway.db.View(ctx, func(tx *commit.Tx) error {
		for _, t := range commit.Paced(tx, tx.State().TopicsIn(full)) {
			topics = append(topics, t)
		}
		return nil
	})
	topics = slices.DeleteFunc(topics, func(t *state.Topic) bool { return !c.may(access.Consume, t.Name) })
	slices.SortFunc(topics, func(a, b *state.Topic) int { return cmp.Compare(a.Name, b.Name) })
	return topics, err
}

// OpenPartition returns a partition on which the caller has a right. If mayCreate is set and the store's options allow, it creates the topic.
func (c *Caller) OpenPartition(ctx context.Context, right access.Right, at Address, mayCreate bool) (l *state.Ledger, _ error) {
	g := c.gateway
	full, err := c.Authorize(right, at.Topic)
	if err != nil {
		return nil, err
	}
	at.Topic = full
	find := func(tx *commit.Tx) error {
		if t := tx.State().Topics[full]; t != nil {
			l, err = at.in(t)
		}
		return err
	}
	// Looking first saves a topic that exists from waiting for a commit.
	if err := g.db.View(ctx, find); err != nil || l != nil {
		return l, err
	}
	if !mayCreate {
		return nil, fault.New(fault.ErrNotFound, "topic %s does not exist", full)
	}
	err = g.db.Update(ctx, func(tx *commit.Tx) error {
		if err := cmp.Or(g.catalog.CheckUsable(tx, full), at.check(countPartitions(tx, full))); err != nil {
			return err
		}
		ensureLeniently(tx, full, 0)
		return find(tx)
	})
	return l, err
}

// in returns the partition of a topic that the address names.
func (at Address) in(t *state.Topic) (*state.Ledger, error) {
	if err := at.check(len(t.Partitions)); err != nil {
		return nil, err
	}
	return t.Partitions[max(at.Partition, 0)], nil
}

func (at Address) check(partitions int) error {
	switch {
	case at.Partition >= partitions:
		return fault.New(fault.ErrNotFound, "topic %s has no partition %d", at.Topic, at.Partition)
	case at.Partition == state.AnyPartition && partitions > 1:
		return fault.New(fault.ErrInvalid, "topic %s has %d partitions, and the client has named none of them", at.Topic, partitions)
	}
	return nil
}

// ensureLeniently is catalog.Ensure. If the topic is the first of a namespace for which nobody has chosen a config, that becomes Lenient.
func ensureLeniently(tx *commit.Tx, full string, partitions int) {
	s, namespace := tx.State(), name.NamespaceOf(full)
	_, isConfigured := s.Namespaces[namespace]
	if !isConfigured && s.Default == (state.TopicConfig{}) && s.TopicCount(namespace) == 0 {
		tx.Write(&state.ConfigureNamespace{Name: namespace, Config: state.TopicConfig{Retention: Lenient}})
		tx.Note(slog.LevelInfo, "brock: a Pulsar client is the first to use a namespace, so that gets no backstops and no cap, as in Pulsar", "namespace", namespace)
	}
	catalog.Ensure(tx, full, partitions)
}

// Join attaches a consumer to a partition that OpenPartition has returned for the right to consume. It completes the request's Peer.
func (c *Caller) Join(ctx context.Context, l *state.Ledger, request fanout.Request) (*fanout.Member, error) {
	c.vouchFor(&request.Peer)
	member, err := c.gateway.fans.Join(ctx, l, request)
	if errors.Is(err, fanout.ErrInDoubt) {
		return nil, c.Refuse(Silent, err)
	}
	return member, err
}
