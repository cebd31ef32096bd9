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

// fail applies the retry policy to an attempt that has failed or snoozed, and stores the dead letter if it was the last.
func (c *Consumer) fail(job Job, m brock.Record, failure attempt.Failure) Settlement {
	retry := cursor.Retry(c.Retry)
	if c.patient && record.IsLetter(m.Properties) {
		retry.MaxAttempts = brock.Unlimited
	}
	if delay, again := attempt.Next(retry, job.Attempt, time.Since(job.FirstDelivery), failure.Advice); again {
		return job.retryAfter(delay, failure.Advice)
	}
	if c.DeadLetter.Drop {
		return Settlement{Verdict: Done}
	}

	letter := record.Letter{
		Topic: m.Topic, Partition: m.ID.Partition, Seq: m.ID.Seq, PublishTime: m.PublishTime,
		Subscription: c.Name, Attempts: job.Attempt, Cause: failure.Cause,
	}
	// The letter is confirmed before the ack, so a crash between the two repeats the message and does not lose it.
	switch err := c.storeLetter(job.Handling, m.Message, letter); {
	case err == nil:
		return Settlement{Verdict: Done}
	case refusal(err):
		c.Logger.Error("brock: cannot dead-letter a message, so it will be retried", "topic", c.Topic, "subscription", c.Name, "error", err)
		return job.retryAfter(max(retry.MaxBackoff, retry.Backoff), failure.Advice)
	}
	return Settlement{Verdict: Unfinished}
}

// retryAfter returns the settlement that brings a job's message back.
func (job Job) retryAfter(delay time.Duration, advice cursor.Advice) Settlement {
	s := Settlement{Verdict: Retry, Delay: delay, Failures: job.Attempt, FirstDelivery: job.FirstDelivery}
	if advice.Snooze {
		s.Failures--
	}
	return s
}

// emit checks every name, and that the broker has every field, before it publishes any message. It keeps each topic's messages in order.
func (c *Consumer) emit(ctx context.Context, emissions []brock.Emission) error {
	if len(emissions) == 0 {
		return nil
	}
	var topics []string
	byTopic := map[string][]brock.Message{}
	for i := range emissions {
		e := &emissions[i]
		topic, err := name.Topic(e.Topic, c.Tenant, c.Topic)
		if err != nil {
			return err
		}
		if err := c.Supported(&e.Message); err != nil {
			return err
		}
		if byTopic[topic] == nil {
			topics = append(topics, topic)
		}
		byTopic[topic] = append(byTopic[topic], e.Message)
	}
	for _, topic := range topics {
		if err := c.store(ctx, topic, byTopic[topic], false); err != nil {
			return err
		}
	}
	return nil
}

// refusal reports whether publishing the same messages again could not help.
func refusal(err error) bool {
	return fault.IsAny(err, fault.ErrInvalid, fault.ErrTooLarge, fault.ErrSchema, fault.ErrNotFound)
}

// store waits out an outage, so that the handler need not be called again. It gives up at a refusal, or when ctx ends.
func (c *Consumer) store(ctx context.Context, topic string, msgs []brock.Message, deadLetter bool) error {
	backoff := cursor.Retry{MaxAttempts: brock.Unlimited, Backoff: 100 * time.Millisecond, MaxBackoff: 5 * time.Second}
	for try := 1; ; try++ {
		err := c.Publish(ctx, topic, msgs, deadLetter)
		if err == nil || refusal(err) || errors.Is(err, fault.ErrClosed) || ctx.Err() != nil {
			return err
		}
		if try == 1 {
			c.Logger.Warn("brock: a subscription is waiting to store an emit or a dead letter", "topic", c.Topic, "subscription", c.Name, "reason", err)
		}
		delay, _ := backoff.Next(try, cursor.Advice{})
		select {
		case <-time.After(delay):
		case <-ctx.Done():
		}
	}
}
