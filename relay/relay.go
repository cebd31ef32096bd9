// Package relay forwards a topic of a [brock.Log] to any [brock.Publisher], durably.
// It is an outbox for a service that must keep accepting while its broker is
// down, and the way to move a backlog to one.
package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/brock/brock"
)

const (
	// sendTimeout turns a client that would wait for ever into a failure that can be reported.
	sendTimeout = 30 * time.Second
	// drainTimeout lets a stop wait for a healthy broker, and not for one that is down.
	drainTimeout = 5 * time.Second
)

// Config configures a [Relay].
type Config struct {
	// Topic is the Log's topic to forward. It is required.
	Topic string
	// Name is that of the relay's subscription, which starts at the oldest message. The default is "relay".
	Name string
	// To is where messages go. It is required.
	To brock.Publisher
	// BatchSize is the most messages in one Publish. The default is 1,000.
	BatchSize int
	// Dedup gives each message a DedupKey, so that a destination which supports them stores a repeat only once.
	Dedup bool
}

// Relay sends each message at least once, and each partition in order. It acks a
// message only when the destination has confirmed it, and retries without limit.
//
// Only a message that the destination refuses on its own merits, with [brock.ErrTooLarge],
// [brock.ErrInvalid] or [brock.ErrSchema], becomes a dead letter on the Log, to be redriven.
//
// A scheduled message is sent when it is due, and has no Schedule then, so a broker takes it.
type Relay struct {
	log    *brock.Log
	cfg    Config
	logger *slog.Logger

	mu    sync.Mutex
	stats Stats
}

// Stats counts from [New]. The subscription's own statistics give the backlog.
type Stats struct {
	// Sent counts the messages that were confirmed, and Failures the calls to Publish that failed.
	Sent, Failures int64
	// Err is why the relay is waiting to try again, or nil.
	Err error
}

// New creates the relay's subscription, so the topic keeps its messages from now on.
//
// A running relay never counts as stalled. To keep the backstops from one that is
// not running, give the topic [brock.Retention.RejectWhenFull].
func New(ctx context.Context, log *brock.Log, cfg Config) (*Relay, error) {
	switch {
	case log == nil || cfg.To == nil:
		return nil, fmt.Errorf("%w: a relay needs a Log and a To", brock.ErrInvalid)
	case cfg.BatchSize < 0:
		return nil, fmt.Errorf("%w: BatchSize is %d; use a positive value, or 0 for the default", brock.ErrInvalid, cfg.BatchSize)
	}
	cfg.Name, cfg.BatchSize = cmp.Or(cfg.Name, "relay"), cmp.Or(cfg.BatchSize, 1000)
	r := &Relay{log: log, cfg: cfg, logger: cmp.Or(log.Options().Logger, slog.Default()).With("topic", cfg.Topic, "relay", cfg.Name)}
	sub, err := r.subscribe(ctx)
	if err != nil {
		return nil, err
	}
	return r, sub.Close()
}

func (r *Relay) subscribe(ctx context.Context) (*brock.Subscription, error) {
	return r.log.Subscribe(ctx, brock.SubscriptionConfig{Topic: r.cfg.Topic, Name: r.cfg.Name, Start: brock.Earliest, AckTimeout: brock.Unlimited})
}

// Stats describes the relay.
func (r *Relay) Stats() Stats {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.stats
}

// Run forwards messages until ctx ends or the Log is closed, and then returns nil. When
// ctx ends, a batch under way has five seconds to be confirmed; otherwise the next Run sends it again.
//
// It returns an error if the Log fails or the destination is closed, and [brock.ErrBusy] if the relay is running already.
func (r *Relay) Run(ctx context.Context) error {
	if ctx == nil {
		return fmt.Errorf("%w: the context is nil", brock.ErrInvalid)
	}
	sub, err := r.subscribe(ctx)
	if err == nil {
		defer func() { _ = sub.Close() }()
	}
	for err == nil {
		var batch []*brock.Delivery
		if batch, err = sub.ReceiveBatch(ctx, r.cfg.BatchSize); err == nil {
			err = r.forward(ctx, sub, batch)
		}
	}
	if _, theirs := errors.AsType[destinationError](err); !theirs && (errors.Is(err, brock.ErrClosed) || errors.Is(err, ctx.Err())) {
		return nil
	}
	return err
}

type destinationError struct{ error }

func (e destinationError) Unwrap() error { return e.error }

// forward settles every message of a batch, in order, unless it returns an error.
func (r *Relay) forward(ctx context.Context, sub *brock.Subscription, batch []*brock.Delivery) error {
	backoff := brock.Retry{MaxAttempts: brock.Unlimited, Backoff: 100 * time.Millisecond, MaxBackoff: 10 * time.Second}
	for attempt := 1; ctx.Err() == nil; attempt++ {
		err := r.send(ctx, batch)
		refused := errors.Is(err, brock.ErrTooLarge) || errors.Is(err, brock.ErrInvalid) || errors.Is(err, brock.ErrSchema)
		r.note(len(batch), err, refused)
		switch half := len(batch) / 2; {
		case err == nil:
			return sub.Ack(context.WithoutCancel(ctx), batch...)
		case errors.Is(err, brock.ErrClosed):
			return destinationError{fmt.Errorf("relaying %s: %w", r.cfg.Topic, err)}
		case refused && half == 0:
			r.logger.Warn("relay: the destination refuses a message, so it becomes a dead letter", "error", err)
			return sub.Nack(context.WithoutCancel(ctx), batch[0], brock.Permanent(err))
		case refused:
			if err := r.forward(ctx, sub, batch[:half]); err != nil {
				return err
			}
			return r.forward(ctx, sub, batch[half:])
		}
		delay, _ := backoff.Next(attempt, errRetry)
		select {
		case <-time.After(delay):
		case <-ctx.Done():
		}
		// An Ack of no messages changes nothing, but it fails if the Log has closed meanwhile.
		if err := sub.Ack(ctx); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// errRetry stands in for the destination's error, whose own advice on retrying is meant for handlers.
var errRetry = errors.New("retry")

func (r *Relay) send(ctx context.Context, batch []*brock.Delivery) error {
	msgs := make([]brock.Message, len(batch))
	for i, d := range batch {
		msgs[i] = d.Message
		if r.cfg.Dedup {
			// The publish time keeps the key unique when a topic of the same name is in another Log, or is made again.
			msgs[i].DedupKey = fmt.Sprintf("%s/%d/%d/%d", d.Topic, d.ID.Partition, d.ID.Seq, d.PublishTime.UnixNano())
		}
	}
	sending, cancel := context.WithTimeout(context.WithoutCancel(ctx), sendTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() {
		select {
		case <-time.After(drainTimeout):
			cancel()
		case <-sending.Done():
		}
	})()
	_, err := r.cfg.To.Publish(sending, msgs...)
	return err
}

// note records the outcome of a send in the stats. It logs only the first failure of an outage.
func (r *Relay) note(count int, err error, refused bool) {
	r.mu.Lock()
	began := err != nil && !refused && r.stats.Err == nil
	r.stats.Err = nil
	if err == nil {
		r.stats.Sent += int64(count)
	} else {
		r.stats.Failures++
		if !refused {
			r.stats.Err = err
		}
	}
	r.mu.Unlock()
	if began {
		r.logger.Warn("relay: cannot publish, and will keep trying", "error", err)
	}
}
