package kafka

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/broker"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/system"
)

const (
	// leaveTimeout bounds a Close while the cluster is down.
	leaveTimeout = 4 * time.Second
	// joinWait is how long a Close waits for a join that is under way.
	joinWait = time.Second
)

// A subscriber is one member of a consumer group, from Subscriber until Close. Its poll goroutine
// (fetch.go) fills a lane for each partition that it owns (lane.go, member.go), the workers of a
// Run empty them (worker.go), and another goroutine commits how far they have come (commit.go).
type subscriber struct {
	client   *Client
	consumer *broker.Consumer
	warner   *warner
	on       target
	group    string
	lookout  *lookout
	stored   map[int32]bool // the partitions that had an offset at the start

	kgo        *kgo.Client
	abort      context.CancelFunc // makes kgo give up whatever it waits for
	background sync.WaitGroup
	// healthy ends with the reason why this consumer can do no more.
	healthy context.Context
	fail    context.CancelCauseFunc
	joined  chan struct{} // closed with the first assignment
	eased   chan struct{} // tells poll that a lane is no longer full
	// committing is held from reading the lanes until Kafka has answered. It comes before mu.
	committing *semaphore.Weighted

	mu      sync.Mutex
	work    sync.Cond // signalled when a lane is ready
	member  membership
	lanes   map[int32]*lane
	ready   laneQueue
	endPoll func() // returns once the poll under way has filled the lanes
}

// Subscriber attaches a consumer. Before it returns, the topic and the dead-letter topic exist, the
// positions of a new subscription and of DeadLetter.InitialSubscription are stored, and the consumer
// has joined its group. That takes a heartbeat of the other members or, with none, the cluster's
// group.initial.rebalance.delay.ms; both are 3 s by default. ctx bounds this call only.
// A dead-letter topic that it creates keeps its letters for ever. A letter that is too large for
// that topic is compressed. If that is not enough, the letter only points to the original.
//
// A consumer holds its share of the partitions until it is closed, also while no Run is running.
// When one is taken away, its running handlers get DrainTimeout, or half of kgo.RebalanceTimeout
// if that is less, and are then cancelled; the next owner starts once they have returned.
//
// A second Exclusive consumer gets [brock.ErrBusy], and one with another Mode or SkipOutdated than those
// attached [brock.ErrInvalid]. The rest of the config is each consumer's own, and is not compared.
//
// Kafka counts a consumer that has crashed as attached for kgo.SessionTimeout, 45 s by default.
// Until then its partitions wait, an Exclusive successor gets ErrBusy, and in other modes
// Subscriber blocks. A consumer that is cut off for that long loses its partitions, and may
// go on with what it has fetched until it notices, while their next owner is already at work.
//
// ReadCompacted needs a topic that keeps every message, and creates a missing one so. SkipOutdated needs
// one that keeps each for at least 7 days. Any other is [brock.ErrInvalid], and so is one that Kafka compacts.
// With SkipOutdated a consumer holds a mark in memory for each key of the last 7 to 14 days. When it is given
// a partition, it first rebuilds the marks by reading that much of what the subscription has been through.
//
// Run commits every second and before it returns, also while the group waits for a consumer that has crashed.
// It outlasts an outage. It returns an error if that last commit fails, [brock.ErrNotFound] if the topic or the
// subscription has been deleted, and ErrBusy if another Exclusive consumer has taken over.
// If Kafka has dropped messages before they were read, it logs a warning and goes on with the oldest.
// Partitions added later start at their beginning.
//
// For each partition it keeps 1 MiB and about two fetches in memory. A fetch is kgo.FetchMaxPartitionBytes,
// 1 MiB by default, before it is decompressed. Messages that wait for a retry, for the end of a snooze or behind a key add up to 64 MiB.
func (c *Client) Subscriber(ctx context.Context, cfg brock.SubscriptionConfig) (brock.Subscriber, error) {
	if err := c.begin(ctx); err != nil {
		return nil, err
	}
	resolved, err := resolveConfig(cfg, c.opts.Tenant)
	if err != nil {
		return nil, err
	}
	s := &subscriber{
		client: c, on: targetOf(resolved.Topic), group: groupOf(resolved.Topic, resolved.Name),
		warner: newWarner(c.opts.Logger.With("topic", resolved.Topic, "subscription", resolved.Name)),
		joined: make(chan struct{}), eased: make(chan struct{}, 1), committing: semaphore.NewWeighted(1),
		lanes: map[int32]*lane{}, endPoll: func() {},
	}
	s.work.L = &s.mu
	s.consumer = &broker.Consumer{Config: resolved, Tenant: c.opts.Tenant, Logger: c.opts.Logger, Supported: supportedMessage, Detach: s.detach}
	if err := s.prepare(ctx); err != nil {
		return nil, err
	}
	s.warnOfIdleWorkers(ctx)
	if err := s.start(); err != nil {
		return nil, err
	}
	defer s.warner.warnIfSlow("kafka: a consumer is waiting to join its group, perhaps for the session of one that has crashed to time out")()
	select {
	case <-s.joined:
	case <-s.healthy.Done():
	case <-ctx.Done():
		go func() { _ = s.Close() }() // leaving waits for the answer to the join
		return nil, c.failed(ctx, ctx.Err(), "joining group", s.group)
	}
	if err := context.Cause(s.healthy); err != nil {
		_ = s.Close()
		return nil, err
	}
	return s, nil
}

func resolveConfig(cfg brock.SubscriptionConfig, tenant string) (broker.Config, error) {
	if cfg.NonDurable {
		return broker.Config{}, broker.Unsupported("Kafka", "NonDurable", "a consumer group outlives its members; use Follow, or DeleteSubscription")
	}
	return broker.Resolve("Kafka", cfg, tenant)
}

// prepare makes all that has to be stored.
func (s *subscriber) prepare(ctx context.Context) error {
	c, cfg := s.client, &s.consumer.Config
	if cfg.Mode == brock.Exclusive {
		if taken, err := c.hasMembers(ctx, s.group); err != nil {
			return err
		} else if taken {
			return s.busy()
		}
	}
	s.on.keepAll = cfg.ReadCompacted
	source, err := c.refresh(ctx, s.on)
	if err != nil {
		return err
	}
	s.lookout = &lookout{client: c, warner: s.warner, name: s.on.name, id: source.id}
	switch {
	case cfg.ReadCompacted:
		err = c.checkRetention(ctx, s.on, "ReadCompacted", forEver)
	case cfg.SkipOutdated:
		err = c.checkRetention(ctx, s.on, "SkipOutdated", markLife) // The marks are rebuilt from the messages.
	}
	if err != nil {
		return err
	}

	letters := targetOf(cfg.DeadLetter.Topic)
	letters.letterLimit = max(source.limit, defaultLimit) + letterRoom // another producer may fill the source's limit
	s.consumer.Publish = func(ctx context.Context, topic string, msgs []brock.Message, deadLetter bool) error {
		p := publisher{client: c, to: letters, warner: s.warner, letters: deadLetter}
		if deadLetter {
			return p.publishLetters(ctx, msgs, cfg.DeadLetter.InitialSubscription)
		}
		if topic != letters.full {
			p.to = targetOf(topic)
		}
		_, err := p.Publish(ctx, msgs...)
		return err
	}
	if !cfg.DeadLetter.Drop {
		if t, err := c.refresh(ctx, letters); err != nil {
			return err
		} else if t.compacted {
			return fault.New(fault.ErrInvalid, "DeadLetter.Topic is %s, which is compacted and would lose letters", letters.name)
		}
	}
	if initial := cfg.DeadLetter.InitialSubscription; initial != "" {
		if _, err := c.establish(ctx, letters, initial, brock.Earliest); err != nil {
			return err
		}
	}
	s.stored, err = c.establish(ctx, s.on, cfg.Name, cfg.Start)
	return err
}

// warnOfIdleWorkers says nothing if it cannot count the partitions, as the consumer works all the same.
func (s *subscriber) warnOfIdleWorkers(ctx context.Context) {
	if !s.consumer.MayIdleWorkers() {
		return
	}
	if found, err := s.client.locate(ctx, s.on.name); err == nil {
		s.client.idle.Warn(s.consumer, len(found.Partitions), "use Mode KeyShared to keep the order of each key, or Shared for no order")
	}
}

func (s *subscriber) busy() error {
	return fault.New(fault.ErrBusy, "%s is Exclusive and has another consumer, or one that crashed and whose session has not timed out", &s.consumer.Config)
}

// start begins to join the group.
func (s *subscriber) start() (err error) {
	c := s.client
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closing {
		return errClosed
	}
	var alive context.Context
	alive, s.abort = context.WithCancel(c.open)
	s.healthy, s.fail = context.WithCancelCause(context.Background())
	options := append(readOptions(), kgo.ConsumeTopics(s.on.name),
		kgo.ConsumerGroup(s.group), kgo.GroupProtocol("consumer"), kgo.DisableAutoCommit(),
		kgo.Balancers(balancerFor(s.consumer.Mode, s.consumer.SkipOutdated, s.membership)),
		kgo.OnPartitionsAssigned(s.assigned), kgo.OnOffsetsFetched(s.positioned),
		kgo.OnPartitionsRevoked(s.revoked), kgo.OnPartitionsLost(s.lost),
	)
	if s.lookout.id == [16]byte{} {
		options = append(options, commitByName(c.shared))
	}
	s.kgo, err = newKgo(c.opts.around(alive, options...))
	if err != nil {
		s.abort()
		return err
	}
	c.subscribers[s] = true
	s.background.Go(s.poll)
	s.background.Go(s.keepCommitting)
	s.background.Go(func() {
		if s.lookout.watch(s.healthy, s.kgo) {
			s.fail(fault.New(fault.ErrNotFound, "the topic of %s has been deleted", &s.consumer.Config))
		}
	})
	return nil
}

func (s *subscriber) Run(ctx context.Context, h brock.Handler) error {
	return s.consumer.Serve(system.With(ctx, system.Kafka), h, s.run)
}

func (s *subscriber) Close() error { return s.consumer.Close() }

func (s *subscriber) detach() error {
	s.fail(fault.New(fault.ErrClosed, "this consumer of %s has been closed", &s.consumer.Config))
	defer s.abort()
	ctx, cancel := context.WithTimeout(context.Background(), leaveTimeout)
	defer cancel()
	context.AfterFunc(ctx, s.abort)
	err := s.leave(ctx)
	s.kgo.Close()
	s.background.Wait()

	s.client.mu.Lock()
	delete(s.client.subscribers, s)
	s.client.mu.Unlock()
	if err == nil || errors.Is(err, kerr.UnknownMemberID) {
		return nil
	}
	return s.client.failed(context.Background(), err, "leaving group", s.group)
}

// leave takes this consumer out of its group. kgo first waits for a join that is under way, and a
// join lasts until the session of a crashed member has run out. Leaving without a word would begin another such wait.
func (s *subscriber) leave(ctx context.Context) error {
	politely, cancel := context.WithTimeout(ctx, joinWait)
	defer cancel()
	err := s.kgo.LeaveGroupContext(politely)
	if politely.Err() == nil && !kerr.IsRetriable(err) {
		return err
	}
	defer s.abort()
	member, _ := s.kgo.GroupMetadata()
	return s.client.removeMember(ctx, s.group, member)
}

func nudge(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
