package trigger

// An egress queue is the topic brock-egress-<mqtype>/<namespace>/<topic> of the Log. Its name
// says where it goes, so nothing else has to be stored for a relay to resume after a restart.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/name"
	"github.com/brock/brock/relay"
)

const egressTenant = name.EgressTenantPrefix

// A route is where an egress queue goes. The topic is "namespace/topic".
type route struct{ mqType, topic string }

func (r route) queue() string { return egressTenant + r.mqType + "/" + r.topic }

// An egress is a queue's relay, and the publisher that it sends to.
type egress struct {
	route
	backend Backend      // nil if it is absent from this process
	relay   *relay.Relay // nil until it first runs; guarded by Manager.mu
}

// Publish connects as late as it can, so that a broker which is down is an outage like any other.
func (e *egress) Publish(ctx context.Context, msgs ...brock.Message) ([]brock.ID, error) {
	p, err := e.backend.Publisher(ctx, e.topic)
	if err != nil {
		return nil, err
	}
	return p.Publish(ctx, msgs...)
}

// Queue returns the egress queue for a broker's topic, "topic" or "namespace/topic", and creates it if need be.
//
// [Manager.Run] forwards what is published there, as a [relay.Relay] does, so publishing goes on while the
// broker is down or its back end is absent. Only the disk bounds the queue, and nothing unsent is ever trimmed.
func (m *Manager) Queue(ctx context.Context, mqType, topic string) (*brock.Topic, error) {
	namespace, bare, qualified := strings.Cut(topic, "/")
	if !qualified {
		namespace, bare = name.DefaultNamespace, topic
	}
	r := route{mqType, qualify(namespace, bare)}
	if err := cmp.Or(checkName("the namespace", namespace), checkName("the topic", bare), checkName("MQType", mqType), m.checkType(r.mqType)); err != nil {
		return nil, err
	}
	if r.mqType == statestore {
		return nil, invalid("statestore is the Log itself, and needs no egress queue")
	}
	queue, err := m.log.LookupTopic(ctx, r.queue())
	if errors.Is(err, brock.ErrNotFound) {
		keepAll := brock.Retention{RejectWhenFull: true, MaxBacklog: brock.Unlimited, OrphanCap: brock.Unlimited}
		queue, err = m.log.ConfigureTopic(ctx, r.queue(), brock.TopicConfig{Retention: keepAll})
	}
	if err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.egress[r] == nil {
		m.egress[r] = &egress{route: r, backend: m.backends[r.mqType]}
		m.startEgress(m.egress[r])
	}
	return queue, nil
}

// loadEgress finds the egress queues in the Log. It takes no lock, because the Manager is not shared yet.
func (m *Manager) loadEgress() {
	for _, t := range m.log.Stats().Topics {
		if rest, ok := strings.CutPrefix(t.Name, egressTenant); ok && !t.HoldsDeadLetters {
			mqType, topic, _ := strings.Cut(rest, "/")
			r := route{mqType, topic}
			m.egress[r] = &egress{route: r, backend: m.backends[mqType]}
		}
	}
}

// startEgress starts a queue's relay. The caller holds m.mu.
func (m *Manager) startEgress(e *egress) {
	if e.backend == nil {
		if m.session != nil {
			m.logger.Warn("trigger: an egress queue waits for a back end that this process lacks", "queue", e.queue())
		}
		return
	}
	m.start(func(ctx context.Context) error { return m.runEgress(ctx, e) }, func(err error) {
		m.logger.Warn("trigger: an egress relay failed, and will restart", "queue", e.queue(), "error", err)
	})
}

func (m *Manager) runEgress(ctx context.Context, e *egress) (err error) {
	m.mu.Lock()
	r := e.relay
	m.mu.Unlock()
	if r == nil {
		if r, err = relay.New(ctx, m.log, relay.Config{Topic: e.queue(), To: e}); err != nil {
			return err
		}
		m.mu.Lock()
		e.relay = r
		m.mu.Unlock()
	}
	return r.Run(ctx)
}

// EgressStatus describes an egress queue. The counters run from [Open].
type EgressStatus struct {
	// Topic is the broker's, as "namespace/topic". Queue is the Log's, whose subscription "relay" has the backlog.
	MQType, Topic, Queue string
	relay.Stats
}

// Egress describes every egress queue, sorted by name.
func (m *Manager) Egress() []EgressStatus {
	m.mu.Lock()
	defer m.mu.Unlock()
	var list []EgressStatus
	for _, e := range m.egress {
		s := EgressStatus{MQType: e.mqType, Topic: e.topic, Queue: e.queue()}
		if e.backend == nil {
			s.Err = fmt.Errorf("%w: this process has no back end for %s", brock.ErrNotFound, e.mqType)
		} else if e.relay != nil {
			s.Stats = e.relay.Stats()
		}
		list = append(list, s)
	}
	slices.SortFunc(list, func(a, b EgressStatus) int { return cmp.Compare(a.Queue, b.Queue) })
	return list
}
