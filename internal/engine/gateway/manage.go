package gateway

// These are for a front that has found its client to have every right, and needs what the public API lacks. All names are full.

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/name"
	"github.com/brock/brock/internal/state"
)

// Namespaces returns those that have a config or a topic, and the one that clients use by default. Tenants has theirs, and those that have been declared.
func (g *Gateway) Namespaces(ctx context.Context) (tenants, namespaces []string, err error) {
	isTenant, isNamespace := map[string]bool{}, map[string]bool{name.DefaultTenant + "/" + name.DefaultNamespace: true}
	err = g.db.View(ctx, func(tx *commit.Tx) error {
		maps.Insert(isTenant, commit.Paced(tx, maps.All(tx.State().Tenants)))
		for namespace := range commit.Paced(tx, maps.All(tx.State().Namespaces)) {
			isNamespace[namespace] = true
		}
		for namespace := range commit.Paced(tx, tx.State().TopicCounts()) {
			isNamespace[namespace] = true
		}
		return nil
	})
	for namespace := range isNamespace {
		tenant, _, _ := strings.Cut(namespace, "/")
		isTenant[tenant] = true
	}
	return slices.Sorted(maps.Keys(isTenant)), slices.Sorted(maps.Keys(isNamespace)), err
}

// TopicCounts has every namespace that has a topic.
func (g *Gateway) TopicCounts() map[string]int {
	tx := g.db.Lock()
	defer tx.Unlock()
	return maps.Collect(commit.Paced(tx, tx.State().TopicCounts()))
}

// DeclareTenant has Namespaces list a tenant while it holds nothing, or no longer.
func (g *Gateway) DeclareTenant(ctx context.Context, tenant string, isListed bool) error {
	if err := name.Check("the tenant", tenant); err != nil {
		return err
	}
	return g.db.Update(ctx, func(tx *commit.Tx) error {
		tx.Write(&state.DeclareTenant{Name: tenant, Withdrawn: !isListed})
		return nil
	})
}

// ForgetNamespace drops the config of one that has no topics.
func (g *Gateway) ForgetNamespace(ctx context.Context, namespace string) error {
	return g.db.Update(ctx, func(tx *commit.Tx) error {
		if tx.State().TopicCount(namespace) > 0 {
			return fault.New(fault.ErrBusy, "namespace %s still has topics", namespace)
		}
		tx.Write(&state.ForgetNamespace{Name: namespace})
		return nil
	})
}

// CreateTopic makes one that has that many partitions, and inherits the rest of its config.
func (g *Gateway) CreateTopic(ctx context.Context, topic string, partitions int) error {
	full, err := g.catalog.FullName(topic, "")
	if err := cmp.Or(err, state.TopicConfig{Partitions: partitions}.Check()); err != nil {
		return err
	}
	return g.db.Update(ctx, func(tx *commit.Tx) error {
		if tx.State().Topics[full] != nil {
			return fault.New(fault.ErrBusy, "topic %s exists already", full)
		}
		ensureLeniently(tx, full, partitions)
		return nil
	})
}

// CreateSubscription makes one with no consumer, in a topic that exists.
func (g *Gateway) CreateSubscription(ctx context.Context, topic, subscription string, start state.Start) error {
	t, err := g.catalog.Lookup(ctx, topic)
	if err != nil {
		return err
	}
	isNew, err := g.dispatcher.CreateSubscription(ctx, t, subscription, start)
	if err == nil && !isNew {
		return fault.New(fault.ErrBusy, "topic %s has a subscription %s already", t.Name, subscription)
	}
	return err
}

// Evict sends away the consumers of single partitions that a subscription has. If that is "", it is all of the topic's, and its producers too.
func (g *Gateway) Evict(ctx context.Context, topic, subscription string) error {
	t, err := g.catalog.Lookup(ctx, topic)
	if err != nil {
		return err
	}
	return g.db.ViewTopic(ctx, t, func(tx *commit.Tx) error {
		if subscription != "" {
			g.fans.Evict(tx, t.Subscriptions[subscription])
			return nil
		}
		g.intake.OustProducers(tx, t)
		for _, sub := range commit.Paced(tx, maps.All(t.Subscriptions)) {
			g.fans.Evict(tx, sub)
		}
		return nil
	})
}
