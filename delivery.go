package brock

import (
	"bytes"
	"context"
	"maps"
	"slices"

	"github.com/brock/brock/internal/attempt"
	"github.com/brock/brock/internal/engine/dispatch"
	"github.com/brock/brock/internal/engine/ingest"
	"github.com/brock/brock/internal/engine/reader"
	"github.com/brock/brock/internal/engine/work"
	"github.com/brock/brock/internal/record"
)

// Handler processes one message. It acks by returning nil, and fails the attempt
// by returning an error or panicking.
//
// Each attempt has a fresh ctx, with the values of the one given to Run. It ends
// at the ack timeout, at the end of a drain, or when the handler returns.
// Its deadline is the ack timeout, or MaxAttemptTime if that is set.
type Handler func(ctx context.Context, d *Delivery) error

// Delivery is one attempt at one message. To test a [Handler], build one by hand and call it.
// It is for one goroutine at a time, apart from [Delivery.Extend].
//
// It is the handler's to keep or change. In Run and RunBatch, up to 16 deliveries share one allocation, and
// their payloads another of up to 4 KiB. So to keep a few out of very many for long, copy what you need of them.
type Delivery struct {
	Record
	// Attempt counts from 1.
	Attempt int
	// Redriven says that the message was a dead letter, and has been given back.
	Redriven bool

	handle   dispatch.Handle
	extender attempt.Extender
	emitted  []Emission
	failure  error
}

// Emission is a message with its topic: one that a handler has emitted, or one for [Log.Publish].
type Emission struct {
	// Topic is the name as it was given.
	Topic string
	Message
}

func (e Emission) internal() ingest.Emission {
	return ingest.Emission{Topic: e.Topic, Message: e.Message.internal()}
}

// Emit copies messages, to be published in the same commit as this delivery's
// ack. They are stored once: only if this attempt acks, even late, and no other
// has acked first. A bare topic name is in the namespace of the delivery's topic.
//
// One ack may emit what one Publish may, to any topics. While a target is full,
// or held by an exclusive [Producer], Run waits and then commits without calling
// the handler again; [Subscription.Ack] returns the error. In Run, an emit that
// can never be stored dead-letters the delivery. The delivery's own topic is never full to it.
func (d *Delivery) Emit(topic string, msgs ...Message) {
	for _, m := range msgs {
		m.Payload, m.Properties = bytes.Clone(m.Payload), maps.Clone(m.Properties)
		if m.Schedule != nil {
			m.Schedule = new(*m.Schedule)
		}
		d.emitted = append(d.emitted, Emission{topic, m})
	}
}

// Emitted returns what has been emitted so far, in order, for back ends and for handler tests.
func (d *Delivery) Emitted() []Emission { return slices.Clone(d.emitted) }

// Extend starts the ack timeout again, up to the subscription's MaxAttemptTime. In a batch it extends the whole batch.
// It returns [ErrInvalid] if there is no MaxAttemptTime, and [ErrClosed] if the attempt has ended. Any goroutine may call it.
func (d *Delivery) Extend() error {
	if d.extender == nil {
		return attempt.ErrNotExtendable
	}
	return d.extender.Extend()
}

// Fail says that this message of a batch has failed, as if a [Handler] had returned err for it.
// What it has emitted is dropped. A nil err does nothing. In Run, it fails the attempt even if the handler returns nil.
func (d *Delivery) Fail(err error) {
	if err != nil {
		d.failure = err
	}
}

// Failure returns the last error given to [Delivery.Fail], for back ends and for handler tests.
func (d *Delivery) Failure() error { return d.failure }

// A deliveryMaker makes the deliveries of one goroutine. Those that are taken together share small allocations.
type deliveryMaker struct {
	unused []Delivery
	blocks record.Blocks
}

// make is told how many deliveries are about to be made, with this one.
func (m *deliveryMaker) make(handle dispatch.Handle, extender attempt.Extender, coming int) (*Delivery, error) {
	if len(m.unused) == 0 {
		m.unused = make([]Delivery, min(coming, record.MessagesPerBlock))
	}
	d := &m.unused[0]
	m.unused = m.unused[1:]
	m.blocks.Coming = coming

	var r reader.Record
	err := handle.Decode(&r, &m.blocks)
	d.fill(&r)
	d.Attempt, d.Redriven = handle.Attempt(), handle.Redriven()
	d.handle, d.extender = handle, extender
	if coming == 1 {
		*m = deliveryMaker{} // or an idle worker would keep its last messages in memory
	}
	return d, err
}

// internal returns the handler of one worker.
func (h Handler) internal() work.Handler {
	var maker deliveryMaker
	return func(ctx context.Context, handle dispatch.Handle, extender attempt.Extender) ([]ingest.Emission, error) {
		d, err := maker.make(handle, extender, handle.Remaining())
		if err == nil {
			err = h(ctx, d)
		}
		if err == nil {
			err = d.failure
		}
		if err != nil {
			return nil, err
		}
		return convert(d.emitted, Emission.internal), nil
	}
}

func (d *Delivery) internal() dispatch.Claim {
	if d == nil {
		return dispatch.Claim{}
	}
	return dispatch.Claim{Handle: d.handle, Emissions: convert(d.emitted, Emission.internal)}
}
