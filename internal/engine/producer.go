package engine

import (
	"context"

	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/name"
	"github.com/brock/brock/internal/state"
)

// Producer is a claim on a name, or on a whole topic. It lasts until Close and is not stored.
type Producer struct {
	topic Topic
	name  string
}

// producers is a topic's open ones.
type producers struct {
	byName    map[string]*Producer
	exclusive *Producer
}

// Producer opens a named producer.
func (t Topic) Producer(ctx context.Context, producer string, exclusive bool) (*Producer, error) {
	if err := name.Check("producer Name", producer); err != nil {
		return nil, err
	}
	p := &Producer{t, producer}
	err := t.view(ctx, func() error {
		if err := t.e.checkProducer(t.state, nil); err != nil {
			return err
		}
		open := t.e.producers[t.state]
		switch {
		case open.byName == nil:
			open.byName = map[string]*Producer{}
		case open.byName[producer] != nil:
			return fault.New(fault.ErrBusy, "topic %s already has an open producer named %s", t.Name(), producer)
		case exclusive:
			return fault.New(fault.ErrBusy, "producer %s cannot be Exclusive, as topic %s has other producers open", producer, t.Name())
		}
		if open.byName[producer] = p; exclusive {
			open.exclusive = p
		}
		t.e.producers[t.state] = open
		return nil
	})
	if err != nil {
		return nil, err
	}
	return p, nil
}

// checkProducer says why p, or with nil a publisher that has no name, may not publish to a topic.
func (e *Engine) checkProducer(t *state.Topic, p *Producer) error {
	switch open := e.producers[t]; {
	case p != nil && open.byName[p.name] != p:
		return fault.New(fault.ErrClosed, "producer %s of topic %s has been closed", p.name, t.Name)
	case open.exclusive != nil && open.exclusive != p:
		return fault.New(fault.ErrBusy, "topic %s is held by the exclusive producer %s", t.Name, open.exclusive.name)
	}
	return nil
}

// Close gives up the claim.
func (p *Producer) Close() {
	e, t := p.topic.e, p.topic.state
	e.mu.Lock()
	defer e.unlock()
	if open := e.producers[t].byName; open[p.name] == p {
		if delete(open, p.name); len(open) == 0 {
			delete(e.producers, t)
			e.room.broadcast()
		}
	}
}
