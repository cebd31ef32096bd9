package brock

import (
	"cmp"
	"context"

	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/ingest"
	"github.com/brock/brock/internal/fault"
)

// Publish stores all of the messages or none, and returns their IDs once they
// are durable. Nobody sees them before that. Calls that overlap share one sync.
// A duplicate, by its DedupKey, gets the ID of the first. On a topic with a
// schema, a payload that does not fit it exactly is [ErrSchema].
//
// One call takes up to 100,000 messages and 32 MiB; past a limit it returns
// [ErrTooLarge], and at the topic's cap [ErrBacklogFull]. While an exclusive
// [Producer] is open it returns [ErrBusy], and on a full disk [ErrDiskFull].
//
// If ctx ends or the disk fails, the messages may still have been stored. A ctx
// with no deadline may not be heeded until the sync under way has ended. Whatever
// Publish returns, the caller may then reuse its buffers.
func (t *Topic) Publish(ctx context.Context, msgs ...Message) ([]ID, error) {
	return t.publish(ctx, nil, msgs)
}

func (t *Topic) publish(ctx context.Context, p *ingest.Producer, msgs []Message) ([]ID, error) {
	ids := make([]ID, len(msgs))
	err := t.engine.Intake.Publish(ctx, t.state, p, len(msgs),
		func(i int) ingest.Message { return msgs[i].internal() },
		func(i int, placed ingest.Placement) { ids[i] = ID(placed.ID) })
	if err != nil {
		return nil, err
	}
	return ids, nil
}

// Publish is [Topic.Publish] for messages to any topics, of which it stores all or none.
// It creates the topics that are missing, unless [Options.NoAutoCreate] is set.
func (l *Log) Publish(ctx context.Context, msgs ...Emission) ([]ID, error) {
	ids := make([]ID, len(msgs))
	err := l.engine.Intake.PublishAcross(ctx, convert(msgs, Emission.internal),
		func(i int, placed ingest.Placement) { ids[i] = ID(placed.ID) })
	if err != nil {
		return nil, err
	}
	return ids, nil
}

// PublishAsync is [Topic.Publish] that returns once the messages have their place in the order, so
// calls from one goroutine keep theirs. It blocks only while writes come faster than the disk stores them.
// The caller may then reuse its buffers. ctx bounds this call only.
//
// Every error comes from [Pending.Wait]. A call that is refused does not keep later ones from being stored.
func (t *Topic) PublishAsync(ctx context.Context, msgs ...Message) *Pending {
	p := &Pending{result: PublishResult{IDs: make([]ID, len(msgs)), Duplicates: make([]bool, len(msgs))}}
	p.receipt, p.refusal = t.engine.Intake.PublishAsync(ctx, t.state, len(msgs),
		func(i int) ingest.Message { return msgs[i].internal() },
		func(i int, placed ingest.Placement) {
			p.result.IDs[i] = ID(placed.ID)
			p.result.Duplicates[i] = placed.Duplicate
		})
	return p
}

// Pending is a call of [Topic.PublishAsync] whose messages may not be durable yet. They are stored whether or not anyone waits.
type Pending struct {
	result  PublishResult
	receipt *commit.Receipt
	refusal error
}

// PublishResult has an element for each message, in the order in which they were given.
type PublishResult struct {
	IDs []ID
	// Duplicates is true where the DedupKey had been seen. The ID is then that of the first message with the key.
	Duplicates []bool
}

// Wait returns once the messages are durable, or with the error that [Topic.Publish] would have
// given. It may be called again, also after ctx has ended a wait.
func (p *Pending) Wait(ctx context.Context) (PublishResult, error) {
	if ctx == nil {
		return PublishResult{}, fault.New(fault.ErrInvalid, "the context is nil")
	}
	if err := cmp.Or(p.refusal, p.receipt.Wait(ctx)); err != nil {
		return PublishResult{}, err
	}
	return p.result, nil
}

// ProducerConfig configures a [Producer].
type ProducerConfig struct {
	// Name is required, follows the rules for a part of a topic's name, and must
	// be unique among the topic's open producers.
	Name string
	// Exclusive needs the topic to have no other producer open, and then keeps out
	// every other producer, Publish and Emit. Dead letters, and messages that were scheduled earlier, still get in.
	Exclusive bool
}

// Producer is a publisher whose name is stored on each of its records.
type Producer struct {
	topic *Topic
	claim *ingest.Producer
}

// Producer opens a producer, which holds its name until it or the Log is closed. A clash is [ErrBusy].
func (t *Topic) Producer(ctx context.Context, cfg ProducerConfig) (*Producer, error) {
	p, err := t.engine.Intake.OpenProducer(ctx, t.state, cfg.Name, cfg.Exclusive)
	if err != nil {
		return nil, err
	}
	return &Producer{t, p}, nil
}

// Publish is [Topic.Publish] under the producer's name.
func (p *Producer) Publish(ctx context.Context, msgs ...Message) ([]ID, error) {
	return p.topic.publish(ctx, p.claim, msgs)
}

// Close frees the name. It may be called again.
func (p *Producer) Close() error {
	p.topic.engine.Intake.CloseProducer(p.claim)
	return nil
}
