package kafka

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/broker"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/name"
)

func groupOf(topic, subscription string) string { return broker.Name(".", topic, subscription) }

// establish stores a new subscription's position, and returns the partitions that have one.
func (c *Client) establish(ctx context.Context, on target, subscription string, start brock.Start) (stored map[int32]bool, err error) {
	group, list := groupOf(on.full, subscription), c.admin.ListStartOffsets
	if start == brock.Latest {
		list = c.admin.ListCommittedOffsets
	}
	var offsets kadm.Offsets
	err = insist(ctx, func() (err error) {
		if stored, err = c.storedPartitions(ctx, group, on.name); err != nil || len(stored) > 0 && offsets == nil {
			return err
		}
		// Kafka cannot commit only if nothing is there. Offsets that were listed before the
		// last look are older than a rival's commit, so at worst they move the group back.
		if offsets == nil {
			listed, err := list(ctx, on.name)
			if err = errors.Join(err, listed.Error()); err != nil {
				return err
			}
			offsets = listed.Offsets()
			if stored, err = c.storedPartitions(ctx, group, on.name); err != nil || len(stored) > 0 {
				offsets = nil
				return err
			}
		}
		missing := kadm.Offsets{}
		for partition, offset := range offsets[on.name] {
			if !stored[partition] {
				missing.AddOffset(on.name, partition, offset.At, -1)
			}
		}
		answers, err := c.admin.CommitOffsets(ctx, group, missing)
		if err = errors.Join(err, answers.Error()); isAny(err, kerr.UnknownMemberID, kerr.IllegalGeneration, kerr.RebalanceInProgress) {
			return nil // a rival has joined the group, so it exists
		} else if err != nil {
			return err
		}
		for partition := range missing[on.name] {
			stored[partition] = true
		}
		return nil
	})
	if err != nil {
		return nil, c.failed(ctx, err, "storing the position of group", group)
	}
	return stored, nil
}

func (c *Client) storedPartitions(ctx context.Context, group, topic string) (map[int32]bool, error) {
	stored := map[int32]bool{}
	offsets, err := c.admin.FetchOffsets(ctx, group)
	if errors.Is(err, kerr.GroupIDNotFound) {
		return stored, nil
	}
	for partition, offset := range offsets[topic] {
		if offset.At >= 0 {
			stored[partition] = true
		}
	}
	return stored, errors.Join(err, offsets.Error())
}

func (c *Client) hasMembers(ctx context.Context, group string) (bool, error) {
	groups, err := c.admin.DescribeGroups(ctx, group)
	if err = errors.Join(err, groups[group].Err); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return false, c.failed(ctx, err, "describing group", group)
	}
	return len(groups[group].Members) > 0, nil
}

// DeleteSubscription deletes a subscription's consumer group. Its dead letters stay. It returns
// [brock.ErrNotFound] if there is none, and [brock.ErrBusy] while a consumer is attached,
// which one that has crashed is until its session times out.
func (c *Client) DeleteSubscription(ctx context.Context, topic, subscription string) error {
	if err := c.begin(ctx); err != nil {
		return err
	}
	full, err := name.Topic(topic, c.opts.Tenant, "")
	if err == nil {
		err = name.Check("subscription Name", subscription)
	}
	if err != nil {
		return err
	}
	group := groupOf(full, subscription)
	switch _, err := c.admin.DeleteGroup(ctx, group); {
	case err == nil:
		return nil
	case errors.Is(err, kerr.GroupIDNotFound):
		return fault.New(fault.ErrNotFound, "topic %s has no subscription %s", full, subscription)
	case errors.Is(err, kerr.NonEmptyGroup):
		return fault.New(fault.ErrBusy, "subscription %s on topic %s has a consumer attached", subscription, full)
	default:
		return c.failed(ctx, err, "deleting group", group)
	}
}
