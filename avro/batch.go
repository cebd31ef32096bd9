package avro

import (
	"context"

	"github.com/brock/brock"
)

// BatchHandler is [Codec.Handler] for [brock.Subscription.RunBatch]. It calls
// handle with at least one delivery, and vs[i] is the value of ds[i].
//
// A payload that cannot be decoded fails alone, with a [brock.Permanent] error. handle gets only
// the messages before it, because an ordered mode could not ack those after it, and handle would
// see them twice. Those are snoozed for no time, so they come in a later batch and use up no attempt.
func (c *Codec[T]) BatchHandler(handle func(ctx context.Context, ds []*brock.Delivery, vs []*T) error) brock.BatchHandler {
	if handle == nil {
		return nil // RunBatch refuses a nil handler.
	}
	return func(ctx context.Context, ds []*brock.Delivery) error {
		vs := c.decodeUntilFailure(ds)
		if len(vs) == 0 {
			return nil
		}
		return handle(ctx, ds[:len(vs)], vs)
	}
}

// decodeUntilFailure returns the values before the first payload that cannot be decoded, and settles the deliveries from there on.
// It decodes those too, so that one pass finds all of a batch's bad payloads.
func (c *Codec[T]) decodeUntilFailure(ds []*brock.Delivery) []*T {
	vs := make([]*T, 0, len(ds))
	hasFailed := false
	for _, d := range ds {
		v, err := c.Decode(d.Message)
		switch {
		case err != nil:
			d.Fail(brock.Permanent(err))
			hasFailed = true
		case hasFailed:
			d.Fail(brock.Snooze(0))
		default:
			vs = append(vs, v)
		}
	}
	return vs
}
