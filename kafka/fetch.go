package kafka

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/brock/brock/internal/fault"
)

// fetchWait is how long a broker holds a fetch that has found nothing, and so how long a partition can take to resume.
const fetchWait = 250 * time.Millisecond

// poll fills the lanes. It runs also between Runs, as that is how kgo reports errors.
func (s *subscriber) poll() {
	for s.healthy.Err() == nil {
		s.makeRoom()
		ctx, cancel := context.WithCancel(s.healthy)
		done := make(chan struct{})
		s.mu.Lock()
		s.endPoll = func() {
			cancel()
			<-done
		}
		s.mu.Unlock()
		fetches := s.kgo.PollFetches(ctx)
		fetches.EachPartition(s.accept)
		cancel()
		close(done)
		fetches.EachError(func(_ string, _ int32, err error) { s.trouble(err) })
	}
}

// makeRoom returns when every full lane is paused. Pausing throws away what kgo has prefetched,
// and resuming is slow, so a lane first gets the chance to drain while the others wait.
func (s *subscriber) makeRoom() {
	if !s.pauseFull(false) {
		return
	}
	for timeout := time.After(fetchWait); ; {
		select {
		case <-s.eased:
			if !s.pauseFull(false) {
				return
			}
		case <-timeout:
			s.pauseFull(true)
			return
		case <-s.healthy.Done():
			return
		}
	}
}

// pauseFull pauses the full lanes, or only those that have been slow before, and reports whether any is left.
func (s *subscriber) pauseFull(all bool) (left bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.lanes {
		switch {
		case !l.full() || l.paused:
		case all || l.slow:
			l.paused, l.slow = true, true
			s.kgo.PauseFetchPartitions(map[string][]int32{s.on.name: {l.partition}})
		default:
			left = true
		}
	}
	return left
}

// resume has kgo fetch a paused lane again. The caller holds the subscriber's lock.
func (s *subscriber) resume(client *kgo.Client, l *lane) {
	if l.paused {
		l.paused = false
		client.ResumeFetchPartitions(map[string][]int32{s.on.name: {l.partition}})
	}
}

func (s *subscriber) accept(p kgo.FetchTopicPartition) {
	if len(p.Records) == 0 {
		return
	}
	size := 0
	for _, r := range p.Records {
		size += sizeOf(r)
	}
	first, expected := p.Records[0].Offset, int64(-1)
	s.mu.Lock()
	if l := s.lanes[p.Partition]; l != nil {
		expected = l.end.Offset
		l.add(p.Records, size)
		s.offer(l)
		s.work.Signal()
	}
	s.mu.Unlock()
	// A gap alone means nothing: compaction and aborted transactions leave those.
	if expected >= 0 && (first < expected || first > expected && p.LogStartOffset > expected) {
		s.warner.logger.Warn("kafka: a subscription's offset is out of range, so it resumes at the oldest that it may have missed",
			"partition", p.Partition, "offset", expected, "resumed", first)
	}
}

// trouble sorts the errors of a poll. kgo keeps trying after all but one.
func (s *subscriber) trouble(err error) {
	_, ofGroup := errors.AsType[*kgo.ErrGroupSession](err)
	_, stuck := errors.AsType[*kgo.ErrDecompressTooLarge](err)
	_, dataLoss := errors.AsType[*kgo.ErrDataLoss](err)
	switch passing := kerr.IsRetriable(err) || fault.IsAny(err, kerr.UnknownMemberID, kerr.IllegalGeneration); {
	case fault.IsAny(err, context.Canceled):
	case errors.Is(err, kgo.ErrClientClosed):
		s.fail(errClosed)
	case isUnknownTopic(err):
		s.lookout.doubted.Store(true)
	case stuck:
		s.fail(fault.New(fault.ErrTooLarge, "%s cannot read on: %w", &s.consumer.Config, err))
	case dataLoss:
		s.warner.warn("kafka: the cluster has lost records, and a subscription goes back to what is left", err)
	case errors.Is(err, kerr.InconsistentGroupProtocol):
		s.fail(fault.New(fault.ErrInvalid, "%s has consumers with another Mode or SkipOutdated", &s.consumer.Config))
	case ofGroup && !passing && s.membership().id == "":
		s.fail(s.client.failed(context.Background(), err, "joining group", s.group))
	case ofGroup:
		s.warner.warn("kafka: a consumer has dropped out of its group, and will join again", err)
	case !passing || errors.Is(err, kerr.CorruptMessage):
		s.warner.warn("kafka: a consumer cannot fetch, and will keep trying", err)
	}
}
