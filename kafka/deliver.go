package kafka

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/brock/brock/internal/fault"
)

// deliver sends until it has an outcome that is this call's own. Calls share batches, and
// kgo fails all that a partition has buffered together, whichever call was the reason.
func (p *publisher) deliver(ctx context.Context, t *topic, records []*kgo.Record) error {
	c, turns, atOnce := p.client, int64(1), len(records)
	var wasUnknown, renewed bool
	for len(records) > 0 {
		atOnce = min(atOnce, len(records))
		confirmed, err := t.send(ctx, turns, records[:atOnce])
		records = records[confirmed:] // sending all the rest again keeps them in order
		if err == nil {
			continue
		} else if c.begin(ctx) != nil {
			return c.failed(ctx, err, "publishing to", p.to.name)
		}

		refusal := refusalOf(err)
		if refusal != nil || isUnknownTopic(err) {
			if _, err := c.refresh(ctx, p.to); err != nil {
				return err
			}
		} else if errors.Is(err, kerr.ClusterAuthorizationFailed) && !renewed {
			// A kgo client that has been denied a producer ID never asks again.
			renewed = true
			if err := c.renew(p.to.name, t); err != nil {
				return err
			}
		}
		switch now := c.known(p.to.name); {
		case now != t:
			t, turns = now, 1
			if err := p.check(t, records); err != nil {
				return err
			}
		case refusal != nil && turns < allTurns:
			turns = allTurns
		case errors.Is(refusal, fault.ErrTooLarge) && atOnce > 1:
			atOnce /= 2 // Kafka measures a batch, whose messages may each fit
		case refusal != nil:
			return fault.New(refusal, "topic %s refuses a message: %w", p.to.name, err)
		case isUnknownTopic(err) && !wasUnknown:
			wasUnknown = true
		case interrupted(err) && sleep(ctx, 100*time.Millisecond):
		default:
			return c.failed(ctx, err, "publishing to", p.to.name)
		}
	}
	return nil
}

// interrupted reports whether records failed with another call's context, or because a broker
// hung up. kgo takes that for wrong settings, but these have served to look up the topic.
func interrupted(err error) bool {
	_, hungUp := errors.AsType[*kgo.ErrFirstReadEOF](err)
	return hungUp || fault.IsAny(err, context.Canceled, context.DeadlineExceeded)
}

// refusalOf returns the sentinel for an error that the same records would get again, or nil.
func refusalOf(err error) error {
	switch {
	case fault.IsAny(err, kerr.MessageTooLarge, kerr.RecordListTooLarge):
		return fault.ErrTooLarge
	case errors.Is(err, kerr.InvalidRecord):
		return fault.ErrInvalid
	}
	return nil
}

// send returns how many records were confirmed before the first that was not. If ctx ends, kgo may still be using them.
func (t *topic) send(ctx context.Context, turns int64, records []*kgo.Record) (confirmed int, err error) {
	if err := t.turns.Acquire(ctx, turns); err != nil {
		return 0, err
	}
	// kgo does not heed the context for a batch whose fate it does not know.
	done := make(chan error, 1)
	go func() {
		defer t.turns.Release(turns)
		sending, halt := context.WithCancel(ctx)
		defer halt()
		sending = context.WithValue(sending, halter{}, halt)
		for _, r := range records {
			r.Context = sending // kgo would keep that of the last try
		}
		done <- t.producer.ProduceSync(sending, records...).FirstErr()
	}()
	select {
	case <-ctx.Done():
		return 0, ctx.Err()
	case err = <-done:
	}
	if err == nil {
		return len(records), nil
	}
	return max(slices.IndexFunc(records, func(r *kgo.Record) bool { return r.Offset < 0 }), 0), err
}

// halter ends a send at its first failure. kgo would go on to buffer the rest, and they would overtake those that failed.
type halter struct{}

func (halter) OnProduceRecordUnbuffered(r *kgo.Record, err error) {
	if err == nil {
		return
	}
	if halt, ok := r.Context.Value(halter{}).(context.CancelFunc); ok {
		halt()
	}
}

func (c *Client) newProducer(batchLimit func(topic string) int32, more ...kgo.Opt) (*kgo.Client, error) {
	required := []kgo.Opt{kgo.RecordPartitioner(partitioner{}), kgo.WithHooks(halter{}), kgo.ProducerBatchMaxBytesFn(batchLimit)}
	return newKgo(c.opts.around(c.open, append(required, more...)...))
}

// partitioner hashes keys as kgo's default does, but would not send a run of keyless messages to one consumer.
type partitioner struct{ keyed, keyless kgo.TopicPartitioner }

func (partitioner) ForTopic(name string) kgo.TopicPartitioner {
	return partitioner{kgo.StickyKeyPartitioner(nil).ForTopic(name), kgo.RoundRobinPartitioner().ForTopic(name)}
}

func (partitioner) RequiresConsistency(r *kgo.Record) bool { return r.Key != nil }

func (p partitioner) Partition(r *kgo.Record, n int) int {
	switch {
	case r.Context.Err() != nil:
		return -1 // This fails the record. kgo heeds only the context of a batch's first record.
	case r.Key != nil:
		return p.keyed.Partition(r, n)
	}
	return p.keyless.Partition(r, n)
}
