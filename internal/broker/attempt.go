package broker

import (
	"context"
	"errors"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/attempt"
	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/name"
	"github.com/brock/brock/internal/record"
)

// A Verdict tells a back end how to settle a message.
type Verdict int

const (
	// Done says to ack it: its emits, or its dead letter, have been confirmed.
	Done Verdict = iota
	// Retry says to deliver it again after a delay, as the next attempt.
	Retry
	// Unfinished says to leave it for the next consumer. The Run is stopping, which is no failed attempt.
	Unfinished
)

// Attempt calls the handler once, and sees to what must be stored before an ack. It may be called concurrently.
//
// The handler may change the delivery, so a dead letter is made from what stored returns: the
// message as the broker has it. A handler that calls runtime.Goexit ends the caller's
// goroutine, which should then start another and report that with [Run.Fail].
func (r *Run) Attempt(d *brock.Delivery, stored func() brock.Record) (v Verdict, delay time.Duration) {
	number, ctx := d.Attempt, new(attempt.Context)
	var deadline time.Time
	if r.AckTimeout > 0 {
		deadline = time.Now().Add(r.AckTimeout)
	}
	ctx.Begin(r.Handling, deadline)
	err := r.call(ctx, d)
	switch {
	case err == nil:
		if err = r.emit(d.Emitted()); err == nil {
			return Done, 0
		} else if !refusal(err) {
			return Unfinished, 0
		}
		err = brock.Permanent(err)
	case r.interrupted(err):
		return Unfinished, 0
	case !deadline.IsZero() && !time.Now().Before(deadline):
		err = errors.New(attempt.TimedOut(r.AckTimeout))
	}
	return r.Fail(stored(), number, err)
}

func (r *Run) call(ctx *attempt.Context, d *brock.Delivery) (err error) {
	defer func() {
		ctx.End()
		if p := recover(); p != nil {
			err = attempt.Panicked(p)
			r.Logger.Error("brock: a handler panicked", "topic", r.Topic, "subscription", r.Name, "cause", attempt.Cause(err))
		}
	}()
	return r.handler(ctx, d)
}

// interrupted reports whether a handler's error is only the echo of a stop.
func (r *Run) interrupted(err error) (echo bool) {
	defer func() { _ = recover() }() // a nil pointer's Unwrap may panic
	if r.Handling.Err() != nil {
		return true
	}
	if r.Taking.Err() != nil {
		for _, cause := range []error{context.Canceled, fault.ErrClosed, r.caller.Err(), context.Cause(r.caller)} {
			echo = echo || errors.Is(err, cause)
		}
	}
	return echo
}

// Fail applies the retry policy to a failed attempt, and stores the dead letter if it was the last.
func (r *Run) Fail(m brock.Record, number int, err error) (v Verdict, delay time.Duration) {
	retry := cursor.Retry(r.Retry)
	if r.patient && record.IsLetter(m.Properties) {
		retry.MaxAttempts = brock.Unlimited
	}
	if delay, again := retry.Next(number, cursor.AdviceOf(err)); again {
		return Retry, delay
	}
	if r.DeadLetter.Drop {
		return Done, 0
	}
	m.Properties = record.Letter{
		Topic: m.Topic, Partition: m.ID.Partition, Seq: m.ID.Seq, PublishTime: m.PublishTime,
		Subscription: r.Name, Attempts: number, Cause: attempt.Cause(err),
	}.Stamp(m.Properties)
	switch err := r.store(r.DeadLetter.Topic, []brock.Message{m.Message}, true); {
	case err == nil:
		return Done, 0
	case !refusal(err):
		return Unfinished, 0
	default:
		r.Logger.Error("brock: cannot dead-letter a message, so it will be retried", "topic", r.Topic, "subscription", r.Name, "error", err)
		return Retry, max(retry.MaxBackoff, retry.Backoff)
	}
}

// emit checks every name before it publishes any, and keeps each topic's messages in order.
func (r *Run) emit(emissions []brock.Emission) error {
	if len(emissions) == 0 {
		return nil
	}
	var topics []string
	byTopic := map[string][]brock.Message{}
	for _, e := range emissions {
		topic, err := name.Topic(e.Topic, r.Tenant, r.Topic)
		if err != nil {
			return err
		}
		if byTopic[topic] == nil {
			topics = append(topics, topic)
		}
		byTopic[topic] = append(byTopic[topic], e.Message)
	}
	for _, topic := range topics {
		if err := r.store(topic, byTopic[topic], false); err != nil {
			return err
		}
	}
	return nil
}

// refusal reports whether publishing the same messages again could not help.
func refusal(err error) bool {
	for _, kind := range []error{fault.ErrInvalid, fault.ErrTooLarge, fault.ErrSchema, fault.ErrNotFound} {
		if errors.Is(err, kind) {
			return true
		}
	}
	return false
}

// store waits out an outage, so that the handler need not be called again. It gives up at a refusal, or when the drain ends.
func (r *Run) store(topic string, msgs []brock.Message, deadLetter bool) error {
	backoff := cursor.Retry{MaxAttempts: brock.Unlimited, Backoff: 100 * time.Millisecond, MaxBackoff: 5 * time.Second}
	for try := 1; ; try++ {
		err := r.Publish(r.Handling, topic, msgs, deadLetter)
		if err == nil || refusal(err) || errors.Is(err, fault.ErrClosed) || r.Handling.Err() != nil {
			return err
		}
		if try == 1 {
			r.Logger.Warn("brock: a subscription is waiting to store an emit or a dead letter", "topic", r.Topic, "subscription", r.Name, "reason", err)
		}
		delay, _ := backoff.Next(try, cursor.Advice{})
		select {
		case <-time.After(delay):
		case <-r.Handling.Done():
		}
	}
}
