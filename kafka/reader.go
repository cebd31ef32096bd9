package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/brock/brock/internal/fault"
)

// A reader passes a topic's messages to a function. It is in no group, and stores nothing.
type reader struct {
	client  *Client
	on      target
	kgo     *kgo.Client
	lookout *lookout
	warner  *warner
	// reading ends with the reason why the reader has stopped.
	reading context.Context
	stop    context.CancelCauseFunc
	ended   chan struct{} // closed when the function will not be called again

	mu    sync.Mutex
	next  map[int32]int64 // for each partition, the offset after the last record that has been passed on
	moved chan struct{}   // closed and replaced when next changes
}

// readOptions are those that every consumer needs, in a group or not.
func readOptions() []kgo.Opt {
	oldest := kgo.NewOffset().AtStart()
	return []kgo.Opt{
		kgo.ConsumeStartOffset(oldest), kgo.ConsumeResetOffset(oldest),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepRetryableFetchErrors(),
		kgo.KeepControlRecords(), // so that the offset can pass the marker that ends a transaction
	}
}

// startReader calls apply from one goroutine. The options say what to consume, from the oldest message unless they name another.
func (c *Client) startReader(on target, topicID [16]byte, apply func(*kgo.Record), what ...kgo.Opt) (*reader, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open.Err() != nil {
		return nil, errClosed
	}
	consumer, err := newKgo(c.opts.around(c.open, append(readOptions(), what...)...))
	if err != nil {
		return nil, err
	}
	warner := newWarner(c.opts.Logger.With("topic", on.full))
	r := &reader{
		client: c, on: on, kgo: consumer, warner: warner,
		lookout: &lookout{client: c, warner: warner, name: on.name, id: topicID},
		ended:   make(chan struct{}), next: map[int32]int64{}, moved: make(chan struct{}),
	}
	r.reading, r.stop = context.WithCancelCause(c.open)
	c.readers.Go(func() {
		if r.lookout.watch(r.reading, consumer) {
			r.fail(fault.New(fault.ErrNotFound, "topic %s has been deleted", on.full))
		}
	})
	c.readers.Go(func() {
		defer close(r.ended)
		defer consumer.Close()
		r.poll(apply)
	})
	return r, nil
}

func (r *reader) poll(apply func(*kgo.Record)) {
	defer func() {
		if cause := recover(); cause != nil {
			r.fail(fmt.Errorf("kafka: the function that follows topic %s panicked: %v", r.on.full, cause))
		}
	}()
	for r.reading.Err() == nil {
		fetches := r.kgo.PollFetches(r.reading)
		fetches.EachPartition(func(p kgo.FetchTopicPartition) { r.pass(p.Records, apply) })
		fetches.EachError(func(_ string, _ int32, err error) { r.trouble(err) })
	}
}

// pass takes one partition's records.
func (r *reader) pass(records []*kgo.Record, apply func(*kgo.Record)) {
	if len(records) == 0 {
		return
	}
	for _, record := range records {
		if r.reading.Err() != nil {
			return
		}
		if !record.Attrs.IsControl() {
			apply(record)
		}
	}
	last := records[len(records)-1]
	r.mu.Lock()
	defer r.mu.Unlock()
	r.next[last.Partition] = last.Offset + 1
	close(r.moved)
	r.moved = make(chan struct{})
}

// trouble sorts the errors of a poll. kgo keeps trying after most.
func (r *reader) trouble(err error) {
	_, stuck := errors.AsType[*kgo.ErrDecompressTooLarge](err)
	switch {
	case fault.IsAny(err, context.Canceled, kgo.ErrClientClosed):
	case isUnknownTopic(err):
		r.lookout.doubted.Store(true)
	case stuck:
		r.fail(fault.New(fault.ErrTooLarge, "cannot read on in topic %s: %w", r.on.full, err))
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		r.fail(r.client.failed(context.Background(), err, "reading topic", r.on.name))
	case !kerr.IsRetriable(err) || errors.Is(err, kerr.CorruptMessage):
		r.warner.warn("kafka: a reader cannot fetch, and will keep trying", err)
	}
}

func (r *reader) fail(err error) {
	r.warner.warn("kafka: a reader has stopped", err)
	r.stop(err)
}

// stopped returns why the reader has stopped, or nil.
func (r *reader) stopped() error {
	if r.client.open.Err() != nil {
		return errClosed
	}
	return context.Cause(r.reading)
}

// reach waits until the function has had every message before the given offset in each partition.
func (r *reader) reach(ctx context.Context, offsets map[int32]int64) error {
	goals := maps.Clone(offsets)
	check := time.NewTicker(fetchWait)
	defer check.Stop()
	for {
		r.mu.Lock()
		maps.DeleteFunc(goals, func(partition int32, goal int64) bool { return r.next[partition] >= goal })
		moved := r.moved
		r.mu.Unlock()
		if len(goals) == 0 {
			return nil
		}
		select {
		case <-moved:
			check.Reset(fetchWait)
		case <-check.C:
			r.forgoWhatIsGone(ctx, goals)
		case <-r.reading.Done():
			return r.stopped()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// forgoWhatIsGone lowers the goals that no fetch could reach, because Kafka has dropped or lost
// the messages before them. If the cluster does not answer, the next call will do it.
func (r *reader) forgoWhatIsGone(ctx context.Context, goals map[int32]int64) {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	starts, startErr := listOffsets(ctx, r.client.admin.ListStartOffsets, r.on.name)
	ends, endErr := listOffsets(ctx, r.client.admin.ListEndOffsets, r.on.name)
	if startErr != nil || endErr != nil {
		return
	}
	// The offsets of a topic that has taken this one's name say nothing about the goals.
	if _, err := r.lookout.look(ctx); err != nil {
		return
	}
	for partition, end := range ends {
		goals[partition] = min(goals[partition], end)
		if starts[partition] >= goals[partition] {
			delete(goals, partition)
		}
	}
}

// Close stops the reader, and waits for its function to return.
func (r *reader) Close() error {
	r.stop(fault.New(fault.ErrClosed, "this follower of topic %s has been closed", r.on.full))
	<-r.ended
	return nil
}

// An offsetLister is one of kadm's methods that give the same kind of offset for each partition.
type offsetLister func(ctx context.Context, topics ...string) (kadm.ListedOffsets, error)

func listOffsets(ctx context.Context, list offsetLister, topic string) (map[int32]int64, error) {
	listed, err := list(ctx, topic)
	if err = errors.Join(err, listed.Error()); err != nil {
		return nil, err
	}
	offsets := map[int32]int64{}
	listed.Each(func(o kadm.ListedOffset) { offsets[o.Partition] = o.Offset })
	return offsets, nil
}
