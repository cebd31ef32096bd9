package fanout

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"time"

	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/limit"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
)

// A Member is one consumer of a partition.
type Member struct {
	fan     *fan
	request Request
	since   time.Time
	wakeup  chan struct{} // holds a token when Take should look again

	// The lock guards the rest.
	permits     int64
	queue       []*loan // that wait for Take
	queuedBytes int
	takenBytes  int              // of the last Take, which count until the next
	share       int              // of its Window
	lent        map[uint64]*loan // by sequence
	slots       int              // how many it owns
	epoch       uint64
	isRepeating bool // RepeatAll is under way, and nothing must overtake what it brings back
	toldRole    Role
	ended       error
}

// An EvictedError ends the members that have been sent away, and may come back.
type EvictedError struct {
	// Next is where a seek has put the partition, or 0. A subscription that is not durable is gone, so whoever comes back asks for it.
	Next uint64
}

func (*EvictedError) Error() string { return "the consumer has been sent away, and may attach again" }

// ErrLeft ends a member that has itself asked for that.
var ErrLeft = errors.New("the consumer has been closed")

// A Role says whether a member of Failover gets the messages.
type Role int

// The roles.
const (
	Unchanged Role = iota
	Active
	Standby
)

// A Message is on its way to a client.
type Message struct {
	// Record's body is shared, and must not be changed.
	record.Record
	// Repeats is how often clients have asked for it again.
	Repeats int
}

// A Portion is what one Take brings.
type Portion struct {
	Messages []Message
	Role     Role
	// Epoch is the last that the client had given when the messages were taken.
	Epoch uint64
	// ForeignSchemas is how many versions the topic has of a schema that is not Avro.
	ForeignSchemas int
}

// Partition returns what the member consumes.
func (m *Member) Partition() *state.Ledger { return m.fan.partition }

func (m *Member) isHungry() bool {
	return int64(len(m.queue)) < m.permits && m.queuedBytes < limit.CreditBytes && m.request.Window.hasRoom(m.fan)
}

func (m *Member) isActive() bool { return m.fan.active == nil || m.fan.active == m }

func (m *Member) enqueue(tx *commit.Tx, l *loan) {
	m.queue = append(m.queue, l)
	m.queuedBytes += len(l.record.Body)
	m.recharge(tx)
	commit.Nudge(m.wakeup)
}

func (m *Member) end(tx *commit.Tx, why error) {
	m.ended = why
	m.queue, m.lent = nil, nil
	m.queuedBytes, m.takenBytes = 0, 0
	m.recharge(tx)
	commit.Nudge(m.wakeup)
}

// whileAttached runs f under the lock, unless the member has ended. It then has the fan look for work.
func (m *Member) whileAttached(f func(*commit.Tx) error) error {
	return m.fan.registry.db.View(context.Background(), func(tx *commit.Tx) error {
		if m.ended != nil {
			return m.ended
		}
		defer m.fan.stir(tx)
		return f(tx)
	})
}

// Allow adds to the member's permits. Each message that it is sent uses one.
func (m *Member) Allow(permits uint32) {
	_ = m.whileAttached(func(*commit.Tx) error { // Take reports why a member has ended
		m.permits = min(m.permits+int64(permits), math.MaxUint32)
		commit.Nudge(m.wakeup)
		return nil
	})
}

// Take waits until there is something to send, or the member has ended. It is for one goroutine.
func (m *Member) Take() (p Portion, err error) {
	tx := m.fan.registry.db.Lock()
	defer tx.Unlock()
	m.takenBytes = 0
	for m.ended == nil {
		p = Portion{Role: m.newRole(), Messages: m.lend(tx), Epoch: m.epoch, ForeignSchemas: len(m.fan.sub.Topic.ForeignSchemas)}
		m.recharge(tx)
		if p.Role != Unchanged || len(p.Messages) > 0 {
			return p, nil
		}
		tx.Unlocked(func() { <-m.wakeup })
	}
	return Portion{}, m.ended
}

func (m *Member) newRole() Role {
	role := Standby
	if m.isActive() {
		role = Active
	}
	if m.fan.mode != cursor.Failover || role == m.toldRole {
		return Unchanged
	}
	m.toldRole = role
	return role
}

// lend empties the queue as far as the permits go.
func (m *Member) lend(tx *commit.Tx) []Message {
	count := min(len(m.queue), int(min(m.permits, limit.Credit)))
	if count == 0 || m.isRepeating {
		return nil
	}
	defer m.fan.stir(tx)
	m.forgetEnded(tx)
	messages := make([]Message, 0, count)
	for len(m.queue) > 0 && len(messages) < count && m.takenBytes < limit.CreditBytes {
		l := m.queue[0]
		m.queue[0] = nil
		m.queue = m.queue[1:]
		stored := l.record
		m.queuedBytes -= len(stored.Body)
		m.fan.noteSent(l)
		if !l.Lease(tx).Live() { // it has been acked or trimmed while it waited
			l.leaveSlot(tx)
			continue
		}
		// A redriven message has the ID of its original, which a seek may have brought back. One delivery does for both.
		if twin := m.lent[stored.Seq]; twin != nil {
			m.ack(tx, twin, time.Now())
		}
		m.lent[stored.Seq] = l
		messages = append(messages, Message{stored, l.Attempt() - 1})
		m.takenBytes += len(stored.Body)
	}
	m.permits -= int64(len(messages))
	return messages
}

// forgetEnded bounds the loans of a client that never acks, while its messages are trimmed.
func (m *Member) forgetEnded(tx *commit.Tx) {
	if len(m.lent) < 2*limit.Unacked {
		return
	}
	maps.DeleteFunc(m.lent, func(_ uint64, l *loan) bool {
		if l.Lease(tx).Live() {
			return false
		}
		l.leaveSlot(tx)
		return true
	})
}

// Leave detaches the member, and gives what it holds to the others, at no cost in attempts. It may be called again.
func (m *Member) Leave() {
	tx := m.fan.registry.db.Lock()
	defer tx.Unlock()
	if m.ended == nil {
		m.fan.dismiss(tx, m, ErrLeft)
	}
}

// Unsubscribe is Leave that also gives up the subscription. If the partition has other members, it needs force, and evicts them.
func (m *Member) Unsubscribe(ctx context.Context, force bool) error {
	f := m.fan
	return f.registry.db.Update(ctx, func(tx *commit.Tx) error {
		if m.ended != nil || len(f.members) > 1 && !force {
			return cmp.Or(m.ended, fault.New(fault.ErrBusy, "%s has other consumers", f.sub))
		}
		f.tap.Renounce(tx)
		f.close(tx, &EvictedError{})
		m.ended = ErrLeft
		return nil
	})
}
