package kafka

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/broker"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/name"
)

func groupOf(topic, subscription string) string { return broker.Name(".", topic, subscription) }

// establish stores a new subscription's position, and returns the partitions that have one.
func (c *Client) establish(ctx context.Context, on target, subscription string, start brock.Start) (map[int32]bool, error) {
	group := groupOf(on.full, subscription)
	stored, err := c.storedPartitions(ctx, group, on.name)
	if err == nil && len(stored) == 0 {
		if err = c.storeStart(ctx, on, subscription, start); err == nil {
			stored, err = c.storedPartitions(ctx, group, on.name)
		}
	}
	if err != nil {
		return nil, c.failed(ctx, err, "storing the position of group", group)
	}
	return stored, nil
}

// startOf returns the offsets at which a subscription that has none begins.
func (c *Client) startOf(ctx context.Context, on target, subscription string, start brock.Start) (offsets map[int32]int64, err error) {
	list := c.admin.ListStartOffsets
	if start == brock.Latest {
		list = c.admin.ListCommittedOffsets
	}
	err = c.insist(ctx, on.name, func() (err error) {
		offsets, err = listOffsets(ctx, list, on.name)
		return err
	})
	if err != nil || start != brock.Latest {
		return offsets, err
	}
	isInitial, err := c.lettersName(ctx, on, subscription, offsets)
	if isInitial {
		return c.startOf(ctx, on, subscription, brock.Earliest)
	}
	return offsets, err
}

func (c *Client) storeStart(ctx context.Context, on target, subscription string, start brock.Start) error {
	group := groupOf(on.full, subscription)
	starts, err := c.startOf(ctx, on, subscription, start)
	if err != nil {
		return err
	}
	offsets := kadm.Offsets{}
	for partition, offset := range starts {
		offsets.AddOffset(on.name, partition, offset, -1)
	}
	return c.insist(ctx, group, func() error {
		// Kafka has no commit that applies only to a group without offsets, so look first. Another consumer
		// may still commit after this look. That is safe: these offsets were listed earlier, so they skip nothing that it is owed.
		if stored, err := c.storedPartitions(ctx, group, on.name); err != nil || len(stored) > 0 {
			return err
		}
		answers, err := c.admin.CommitOffsets(ctx, group, offsets)
		err = errors.Join(err, answers.Error())
		if fault.IsAny(err, kerr.UnknownMemberID, kerr.IllegalGeneration, kerr.RebalanceInProgress) {
			return nil // a rival has joined the group, so it exists
		}
		return err
	})
}

func (c *Client) storedPartitions(ctx context.Context, group, topic string) (map[int32]bool, error) {
	stored := map[int32]bool{}
	return stored, c.insist(ctx, group, func() error {
		offsets, err := c.admin.FetchOffsets(ctx, group)
		if errors.Is(err, kerr.GroupIDNotFound) {
			return nil
		}
		for partition, offset := range offsets[topic] {
			if offset.Err == nil && offset.At >= 0 {
				stored[partition] = true
			}
		}
		return errors.Join(err, offsets.Error())
	})
}

func (c *Client) hasMembers(ctx context.Context, group string) (bool, error) {
	var groups kadm.DescribedGroups
	err := c.insist(ctx, group, func() (err error) {
		groups, err = c.admin.DescribeGroups(ctx, group)
		return errors.Join(err, groups[group].Err)
	})
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return false, c.failed(ctx, err, "describing group", group)
	}
	return len(groups[group].Members) > 0, nil
}

// removeMember takes a member out of its group, whatever that member's own client is waiting for.
func (c *Client) removeMember(ctx context.Context, group, member string) error {
	req := kmsg.NewPtrLeaveGroupRequest()
	req.Group, req.MemberID = group, member
	req.Members = []kmsg.LeaveGroupRequestMember{{MemberID: member}}
	return c.insist(ctx, group, func() error {
		resp, err := req.RequestWith(ctx, c.shared)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(resp.ErrorCode)
	})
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
	err = c.insist(ctx, group, func() error {
		_, err := c.admin.DeleteGroup(ctx, group)
		return err
	})
	switch {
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
