package brock

import (
	"context"
	"slices"
	"time"

	"github.com/brock/brock/internal/attempt"
	"github.com/brock/brock/internal/engine/dispatch"
	"github.com/brock/brock/internal/engine/work"
	"github.com/brock/brock/internal/fault"
)

// Batch says how [Subscription.RunBatch] groups messages.
type Batch struct {
	// Size is the most messages in a batch. The default is 100. A batch also ends at 10,000 messages,
	// at about 32 MiB, at the N of the subscription's Rate, and under SkipOutdated before it would have a key twice.
	Size int
	// Wait is how long the first message waits for more. By default a batch is what is ready at once.
	Wait time.Duration
}

// BatchHandler processes several messages, which are in order wherever the mode promises one.
//
// By returning nil it acks, in one commit with what they emitted, all that it has not given to [Delivery.Fail]. In an
// ordered mode, what follows a failed message in its key or partition comes again after it, at no cost in attempts.
//
// An error, a panic or a timeout fails the whole batch. After the backoff its messages come in batches of
// half the size, and so on. Only a failure in a batch of one, or from Fail, uses up an attempt.
// While new batches keep failing, the subscription waits ever longer between them, up to MaxBackoff or a minute.
type BatchHandler func(ctx context.Context, ds []*Delivery) error

// RunBatch is [Subscription.Run] for a handler of batches. The ack timeout is for the whole
// batch, and starts when the handler is called. A batch that is still being gathered at a stop is left for the next consumer.
func (s *Subscription) RunBatch(ctx context.Context, b Batch, h BatchHandler) error {
	if h == nil {
		return fault.New(fault.ErrInvalid, "the BatchHandler is nil")
	}
	return s.engine.Workers.RunBatch(ctx, s.consumer, b.Size, b.Wait, h.internal)
}

func (h BatchHandler) internal(ctx context.Context, handles []dispatch.Handle, extender attempt.Extender) ([]work.Report, error) {
	var maker deliveryMaker
	ds := make([]*Delivery, len(handles))
	for i, handle := range handles {
		var err error
		if ds[i], err = maker.make(handle, extender, len(handles)-i); err != nil {
			return nil, err
		}
	}
	err := h(ctx, slices.Clone(ds)) // a copy, which the handler may sort or cut
	if !slices.ContainsFunc(ds, func(d *Delivery) bool { return d.failure != nil || len(d.emitted) > 0 }) {
		return nil, err
	}
	return convert(ds, func(d *Delivery) work.Report {
		return work.Report{Failure: d.failure, Emissions: d.internal().Emissions}
	}), err
}
