package brock

import (
	"context"
	"slices"
	"time"

	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/engine"
	"github.com/brock/brock/internal/engine/dispatch"
	"github.com/brock/brock/internal/engine/reader"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/state"
)

// Mode says how consumers share a subscription, and what order they see.
type Mode int

const (
	// Exclusive allows one consumer; a second gets [ErrBusy]. Each partition is
	// delivered in order, and nothing new is handed out while an earlier message
	// waits for its retry. Run handles one message of a partition at a time.
	Exclusive Mode = iota
	// Shared spreads messages over any number of consumers, in no order. A
	// message that waits for its retry blocks nothing.
	Shared
	// Failover is Exclusive with standbys: the earliest attached consumer gets
	// everything, and when it closes the next gets all that was unacked.
	Failover
	// KeyShared spreads messages over any number of consumers, but hands out one
	// message of a key at a time, in order, retries included. Other keys keep
	// flowing, and messages with no key go as in Shared.
	KeyShared
)

// Start says where a new subscription begins.
type Start int

const (
	// Latest delivers only what is published after the subscription is created.
	Latest Start = iota
	// Earliest delivers all that the topic holds.
	Earliest
)

// SubscriptionConfig configures a subscription and one consumer of it.
//
// Consumers that are attached together must agree on all but Start, Workers and
// DrainTimeout. With none attached, the next Subscribe's config replaces the
// stored one, and the cursor stays where it is.
type SubscriptionConfig struct {
	// Topic and Name are required. Each name on a topic has its own cursor.
	Topic, Name string
	Mode        Mode
	// Start applies only when the subscription is created.
	Start Start

	// NonDurable makes a subscription that stores nothing, holds no data back, and
	// ends with its last consumer. It cannot take the name of a durable one.
	NonDurable bool

	// ReadCompacted delivers the survivors of the last compaction, and then every
	// message past its horizon. It needs Mode Exclusive or Failover.
	ReadCompacted bool

	// SkipOutdated acks a message unseen if the subscription has already handed
	// out a later version of its key, by the rule that [Compaction] gives, and never
	// has one key with two handlers, or two consumers, at once. It stores a mark per
	// key, which lasts for the topic's TombstoneTTL, and which subscribing without it
	// erases. Redriven messages are always delivered.
	SkipOutdated bool

	// Workers is how many handlers Run calls at once. The default is 1. Exclusive and
	// Failover use at most one for each partition, and log a warning if there are more.
	Workers int

	// AckTimeout is how long an attempt may take, from when the application gets
	// the message. Then the handler's context is cancelled and the attempt has
	// failed, though a late ack still counts. The default is 60 s; it may be [Unlimited].
	AckTimeout time.Duration

	// MaxAttemptTime allows [Delivery.Extend], and is the longest that an attempt can then
	// take. It may be [Unlimited]. By default an attempt cannot be extended.
	MaxAttemptTime time.Duration
	// DrainTimeout is how long a stopping Run lets its handlers finish before it
	// cancels them. The default is 30 s; it may be [Unlimited].
	DrainTimeout time.Duration

	// Rate limits the deliveries to all consumers together, retries included. Waiting for it uses no ack timeout.
	Rate Rate
	// KeyRate limits the deliveries of each key. Other keys pass one that has to wait in Shared and
	// KeyShared, and wait behind it in the other modes. Messages with no key are not limited.
	// A key is remembered at least until 200,000 others have been delivered.
	KeyRate Rate

	Retry      Retry
	DeadLetter DeadLetter
}

// Rate allows N deliveries in each Per, evenly spread. What goes unused adds up to a burst of at most N,
// which each Open also starts with. With an N of 0 it limits nothing.
type Rate struct {
	N   int
	Per time.Duration
}

func (cfg SubscriptionConfig) internal() state.SubscriptionConfig {
	return state.SubscriptionConfig{
		Mode:           cursor.Mode(cfg.Mode),
		Start:          state.Start(cfg.Start),
		NonDurable:     cfg.NonDurable,
		ReadCompacted:  cfg.ReadCompacted,
		SkipOutdated:   cfg.SkipOutdated,
		Workers:        cfg.Workers,
		AckTimeout:     cfg.AckTimeout,
		DrainTimeout:   cfg.DrainTimeout,
		MaxAttemptTime: cfg.MaxAttemptTime,
		Rate:           cursor.Rate(cfg.Rate),
		KeyRate:        cursor.Rate(cfg.KeyRate),
		Retry:          cursor.Retry(cfg.Retry),
		DeadLetter:     state.DeadLetter(cfg.DeadLetter),
	}
}

func newSubscriptionConfig(topic, name string, cfg state.SubscriptionConfig) SubscriptionConfig {
	return SubscriptionConfig{
		Topic:          topic,
		Name:           name,
		Mode:           Mode(cfg.Mode),
		Start:          Start(cfg.Start),
		NonDurable:     cfg.NonDurable,
		ReadCompacted:  cfg.ReadCompacted,
		SkipOutdated:   cfg.SkipOutdated,
		Workers:        cfg.Workers,
		AckTimeout:     cfg.AckTimeout,
		DrainTimeout:   cfg.DrainTimeout,
		MaxAttemptTime: cfg.MaxAttemptTime,
		Rate:           Rate(cfg.Rate),
		KeyRate:        Rate(cfg.KeyRate),
		Retry:          Retry(cfg.Retry),
		DeadLetter:     DeadLetter(cfg.DeadLetter),
	}
}

// Subscription is one consumer attached to a named cursor. Consume with [Subscription.Run],
// or take messages with Receive and settle each with Ack or Nack.
type Subscription struct {
	engine   *engine.Engine
	consumer *dispatch.Consumer
}

// Subscribe attaches a consumer. It creates the subscription, its topic and its
// dead-letter topic if need be, and they are stored before it returns. For a
// NonDurable subscription, or one on a dead-letter topic, the last waits for the
// first dead letter. ctx bounds this call only.
func (l *Log) Subscribe(ctx context.Context, cfg SubscriptionConfig) (*Subscription, error) {
	c, err := l.engine.Dispatcher.Subscribe(ctx, cfg.Topic, cfg.Name, cfg.internal())
	if err != nil {
		return nil, err
	}
	return &Subscription{l.engine, c}, nil
}

// Run calls h for each message, on as many goroutines as the config has Workers.
// It does not wait for one ack's sync before the next message, so a crash may
// repeat a short tail. A clean stop repeats nothing.
//
// When ctx ends, or the Subscription or the Log is closed, Run takes no more,
// lets running handlers finish for DrainTimeout, cancels the rest, waits for
// them, and returns nil. Stopping is never a failed attempt. It returns an error
// if the store fails, or if [Log.Close] abandons one of its handlers.
//
// Run may be called again after it returns. While it runs, a second call is [ErrBusy].
func (s *Subscription) Run(ctx context.Context, h Handler) error {
	if h == nil {
		return fault.New(fault.ErrInvalid, "the Handler is nil")
	}
	return s.engine.Workers.Run(ctx, s.consumer, h.internal)
}

// Receive waits for a message. Its ack timeout starts now.
func (s *Subscription) Receive(ctx context.Context) (*Delivery, error) {
	ds, err := s.ReceiveBatch(ctx, 1)
	if err != nil {
		return nil, err
	}
	return ds[0], nil
}

// ReceiveBatch waits for one message and adds those that are ready, up to limit
// of them or about 32 MiB. With 100,000 messages in flight, it waits for one to be settled.
func (s *Subscription) ReceiveBatch(ctx context.Context, limit int) ([]*Delivery, error) {
	taken, err := s.consumer.Receive(ctx, limit)
	if err != nil {
		return nil, err
	}
	var maker deliveryMaker // it is told of one at a time, since these may be kept and settled far apart
	ds := make([]*Delivery, len(taken))
	for i, d := range taken {
		if ds[i], err = maker.make(d.Handle(), d, 1); err != nil {
			return nil, err
		}
	}
	return ds, nil
}

// Ack marks messages as done, in any order, stores what they emitted, and is
// durable on return. Acking twice is harmless, and an ack after the timeout
// counts. If a delivery is from another subscription or has been given to
// [Delivery.Fail], or an emit is refused, nothing is committed.
func (s *Subscription) Ack(ctx context.Context, ds ...*Delivery) error {
	if slices.ContainsFunc(ds, func(d *Delivery) bool { return d != nil && d.failure != nil }) {
		return fault.New(fault.ErrInvalid, "a delivery has been given to Fail, so it cannot be acked; use Nack")
	}
	return s.consumer.Ack(ctx, convert(ds, (*Delivery).internal))
}

// Nack fails an attempt as a handler's error would, and is durable on return.
// It does nothing if the attempt has already been acked, nacked or timed out.
func (s *Subscription) Nack(ctx context.Context, d *Delivery, cause error) error {
	return s.consumer.Nack(ctx, d.internal().Handle, cause)
}

// Close detaches the consumer and leaves the cursor. Messages that it received
// and did not settle go to the next consumer, with no attempt counted.
//
// If Run is running, Close starts its drain and does not wait, so a handler may
// call it; the consumer detaches when its last handler returns.
func (s *Subscription) Close() error {
	s.consumer.Close()
	return nil
}

// Seek moves a subscription so that to is its next message, and forgets its acks,
// attempts and SkipOutdated marks in those partitions. Redriven messages that are still unacked
// stay. A position before the oldest retained message means that one, and a position past the head the next to be published.
//
// It returns [ErrBusy] while a consumer is attached, unless the subscription is paused and has nothing in flight.
func (t *Topic) Seek(ctx context.Context, subscription string, to Position) error {
	return t.engine.Dispatcher.Seek(ctx, t.state, subscription, reader.Position(to))
}

// Pause stops the deliveries of a subscription until [Topic.Resume], also across restarts. Running handlers
// finish, and Pause does not wait for them. A paused subscription is never stalled or expired, so a durable one loses nothing.
func (t *Topic) Pause(ctx context.Context, subscription string) error {
	return t.engine.Dispatcher.SetPaused(ctx, t.state, subscription, true)
}

// Resume ends a pause. It does nothing to a subscription that is not paused.
func (t *Topic) Resume(ctx context.Context, subscription string) error {
	return t.engine.Dispatcher.SetPaused(ctx, t.state, subscription, false)
}

// DeleteSubscription deletes a cursor. Its dead letters stay. It returns
// [ErrBusy] while a consumer is attached.
func (t *Topic) DeleteSubscription(ctx context.Context, name string) error {
	return t.engine.Dispatcher.DeleteSubscription(ctx, t.state, name)
}
