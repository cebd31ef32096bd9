package engine

import (
	"errors"
	"fmt"
	"time"

	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/name"
	"github.com/brock/brock/internal/state"
)

// Emission is a message to be stored with an ack.
type Emission struct {
	Topic string
	Message
}

// outputs is the emissions of one ack, as a batch for each topic.
type outputs []output

type output struct {
	topic string // full name
	batch *batch
}

// stage checks and encodes emissions. It takes the lock briefly. Free the result, whatever the error.
func (e *Engine) stage(source *state.Topic, emissions []Emission) (outs outputs, err error) {
	if len(emissions) == 0 {
		return nil, nil
	}
	if err := checkCount(len(emissions)); err != nil {
		return nil, err
	}
	batches, size := map[string]*batch{}, 0
	for i := range emissions {
		full, err := name.Topic(emissions[i].Topic, e.opts.Tenant, source.Name)
		if err != nil {
			return outs, fmt.Errorf("%w (in Emit)", err)
		}
		b := batches[full]
		if b == nil {
			e.mu.Lock()
			b = e.newBatch(full, e.state.Topics[full])
			e.unlock()
			batches[full], outs = b, append(outs, output{full, b})
		}
		size -= b.size
		m := emissions[i].Message
		if err = b.add(&m); err == nil {
			size += b.size
			err = checkSize(size)
		}
		if err != nil {
			return outs, fmt.Errorf("%w (emitted to %s)", err, full)
		}
	}
	return outs, e.checkSpace(size + len(emissions))
}

func (outs outputs) free() {
	for _, out := range outs {
		out.batch.free()
	}
}

// checkOutputs says why the outputs cannot be stored now, if so.
func (e *Engine) checkOutputs(source *state.Topic, outs outputs, now time.Time) error {
	var blocked error
	for _, out := range outs {
		t := e.topicOrDraft(out.topic)
		if t.ID == 0 && e.opts.NoAutoCreate {
			return fmt.Errorf("%w (in Emit)", errNoTopic(out.topic))
		}
		if err := out.batch.versions.checkCurrent(t); err != nil {
			return err
		}
		if err := e.checkProducer(t, nil); err != nil {
			blocked = err
		}
		// A stage that feeds itself must be able to ack, or its backlog could never shrink.
		if t == source {
			continue
		}
		count := e.countNew(t, out.batch, now)
		if err := e.checkRoom(t, count); err != nil {
			if rules := e.state.Rules(t); !rules.Orphan && int64(count) > rules.Cap {
				return oversized{err}
			}
			blocked = err
		}
	}
	return blocked
}

// oversized marks outputs that would not fit in their topic even if it were empty.
type oversized struct{ error }

func (e oversized) Unwrap() error { return e.error }

// passing reports whether an error from checkOutputs may go away by waiting.
func passing(err error) bool {
	return (errors.Is(err, fault.ErrBacklogFull) || errors.Is(err, fault.ErrBusy) || errors.Is(err, fault.ErrDiskFull)) && !errors.As(err, new(oversized))
}

func (e *Engine) writeOutputs(outs outputs, now time.Time) {
	for _, out := range outs {
		e.writeBatch(e.ensureTopic(out.topic, 0), out.batch, now)
	}
}

// beingConsumed reports whether a target has messages in flight, whose acks may make room.
func (e *Engine) beingConsumed(outs outputs) bool {
	for _, out := range outs {
		for _, sub := range e.topicOrDraft(out.topic).Subscriptions {
			if s := e.live[sub]; s != nil && s.cursor.InFlight() > s.emitting {
				return true
			}
		}
	}
	return false
}
