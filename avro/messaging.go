package avro

import (
	"context"
	"fmt"

	"github.com/brock/brock"
)

// Publisher publishes values of T. It is safe for concurrent use if what it wraps is.
type Publisher[T any] struct {
	codec *Codec[T]
	to    brock.Publisher
}

// Publisher wraps a topic, a producer or another back end's publisher. On a Log,
// the first value published registers the codec's schema with the topic.
func (c *Codec[T]) Publisher(p brock.Publisher) *Publisher[T] {
	return &Publisher[T]{codec: c, to: p}
}

// Publish encodes messages and publishes them in one call, which blocks and
// fails as the wrapped publisher's does. If any cannot be encoded, it publishes
// none and returns [brock.ErrSchema].
func (p *Publisher[T]) Publish(ctx context.Context, msgs ...Message[T]) ([]brock.ID, error) {
	encoded, err := p.codec.encodeAll(msgs)
	if err != nil {
		return nil, err
	}
	return p.to.Publish(ctx, encoded...)
}

// Handler returns a handler that decodes each delivery and calls handle, with a
// nil v for a tombstone. A payload that cannot be decoded never reaches handle: it
// fails with a [brock.Permanent] error, and is dead-lettered at once with the reason.
func (c *Codec[T]) Handler(handle func(ctx context.Context, d *brock.Delivery, v *T) error) brock.Handler {
	return func(ctx context.Context, d *brock.Delivery) error {
		v, err := c.Decode(d.Message)
		if err != nil {
			return brock.Permanent(err)
		}
		return handle(ctx, d, v)
	}
}

// Emit encodes messages and passes them to [brock.Delivery.Emit]. If any cannot be
// encoded, it emits none and returns [brock.ErrSchema].
func (c *Codec[T]) Emit(d *brock.Delivery, topic string, msgs ...Message[T]) error {
	encoded, err := c.encodeAll(msgs)
	if err == nil {
		d.Emit(topic, encoded...)
	}
	return err
}

// Get returns a key's latest value in a table, which belongs to the caller. It
// returns false if there is none, or with [brock.ErrSchema] if it cannot be decoded.
func (c *Codec[T]) Get(table *brock.Table, key string) (T, bool, error) {
	var none T
	record, ok := table.Get(key)
	if !ok {
		return none, false, nil
	}
	v, err := c.Decode(record.Message)
	if v == nil {
		return none, false, err
	}
	return *v, true, nil
}

func (c *Codec[T]) encodeAll(msgs []Message[T]) ([]brock.Message, error) {
	encoded := make([]brock.Message, len(msgs))
	for i, m := range msgs {
		var err error
		if encoded[i], err = c.Encode(m); err != nil {
			return nil, fmt.Errorf("%w (message %d of %d)", err, i+1, len(msgs))
		}
	}
	return encoded, nil
}
