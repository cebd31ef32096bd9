package kafka

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/brock/brock/internal/fault"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

const (
	commitInterval = time.Second
	// commitTimeout bounds a stop or a rebalance while the cluster is down.
	commitTimeout = 4 * time.Second
)

// A position is what a commit stores for one partition.
type position struct {
	kgo.EpochOffset
	marks markSource
}

func (s *subscriber) keepCommitting() {
	for sleep(s.healthy, commitInterval) {
		ctx, cancel := context.WithTimeout(s.healthy, commitTimeout)
		err := s.commit(ctx, s.kgo)
		cancel()
		if err != nil && s.healthy.Err() == nil && !isRebalance(err) && !isUnknownTopic(err) {
			s.warner.warn("kafka: a consumer cannot commit, and will keep trying", err)
		}
	}
}

// isRebalance reports whether a commit failed because the group was between two generations.
func isRebalance(err error) bool {
	return fault.IsAny(err, kerr.RebalanceInProgress, kerr.IllegalGeneration)
}

// commitFinally commits, and retries a passing error, because no later commit would make up for it.
func (s *subscriber) commitFinally(ctx context.Context, client *kgo.Client) error {
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	for {
		err := s.commit(ctx, client)
		passing := isRebalance(err) || kerr.IsRetriable(err) && !isUnknownTopic(err)
		if !passing || !sleep(ctx, 50*time.Millisecond) {
			return err
		}
	}
}

// commit stores the position of each lane that has moved.
//
// It makes the request itself, because kgo holds commits back during a join. A join lasts until the
// session of a crashed member has run out, and all that time Kafka takes commits of the old generation.
func (s *subscriber) commit(ctx context.Context, client *kgo.Client) error {
	if err := s.committing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.committing.Release(1)
	member, positions := s.uncommitted()
	if len(positions) == 0 {
		return nil
	}
	// This consumer can return from a join as a new member, which owns none of these partitions.
	current, generation := client.GroupMetadata()
	if current != member {
		return kerr.RebalanceInProgress
	}
	// Before version 10 a commit names its topic, and so would count for a new topic of that name.
	if s.lookout.doubted.Load() {
		if _, err := s.lookout.look(ctx); err != nil {
			return err
		}
	}

	topic := kmsg.OffsetCommitRequestTopic{Topic: s.on.name, TopicID: s.lookout.id}
	for partition, at := range positions {
		topic.Partitions = append(topic.Partitions, kmsg.OffsetCommitRequestTopicPartition{
			Partition: partition, Offset: at.Offset, LeaderEpoch: at.Epoch, Metadata: new(at.marks.metadata()),
		})
	}
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Group, req.MemberID, req.Generation = s.group, member, generation
	req.Topics = append(req.Topics, topic)
	answer, err := req.RequestWith(ctx, client)
	if err != nil {
		return err
	}
	return s.noteCommitted(positions, answer)
}

// uncommitted returns this consumer's ID in its group, and the positions that Kafka does not have yet.
func (s *subscriber) uncommitted() (member string, positions map[int32]position) {
	s.mu.Lock()
	defer s.mu.Unlock()
	positions = map[int32]position{}
	for partition, l := range s.lanes {
		at := l.position()
		moved := at.Offset != l.committed.Offset || at.marks != l.committed.marks
		if moved && at.Offset >= 0 && !l.lost && !l.awaitsMarks {
			positions[partition] = at
		}
	}
	return s.member.id, positions
}

func (s *subscriber) noteCommitted(positions map[int32]position, answer *kmsg.OffsetCommitResponse) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, topic := range answer.Topics {
		for _, p := range topic.Partitions {
			if p.ErrorCode != 0 {
				err = kerr.ErrorForCode(p.ErrorCode)
			} else if l := s.lanes[p.Partition]; l != nil {
				l.committed = positions[p.Partition]
			}
		}
	}
	if isUnknownTopic(err) {
		s.lookout.doubted.Store(true)
	}
	return err
}

// commitByName keeps a client to the versions of a commit that need no topic ID, for a cluster that gives none.
func commitByName(like *kgo.Client) kgo.Opt {
	const lastByName = 9
	versions := kversion.Stable()
	if chosen, _ := like.OptValue(kgo.MaxVersions).(*kversion.Versions); chosen != nil {
		versions = new(kversion.Versions)
		chosen.EachMaxKeyVersion(versions.SetMaxKeyVersion)
	}
	highest, _ := versions.LookupMaxKeyVersion(kmsg.OffsetCommit.Int16())
	versions.SetMaxKeyVersion(kmsg.OffsetCommit.Int16(), min(highest, lastByName))
	return kgo.MaxVersions(versions)
}
