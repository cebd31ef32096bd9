package ingest

import (
	"sync"

	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/keyset"
	"github.com/brock/brock/internal/limit"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
)

// A batch is messages for one topic, checked and encoded before the lock is taken.
type batch struct {
	maxMessageBytes int
	versions        versions
	partition       int // that its producer is bound to, or state.AnyPartition

	bodies   []byte // of all the messages, end to end
	messages []staged
	size     int // as the limits count it
	dedup    lookup
	latest   keyedEvent // of the messages that have a key

	planner planner
	plans   []plan // of the messages that are scheduled
	names   lookup // of those that have one

	// These are scratch space for write.
	routed [][][]byte // the bodies that go to each partition
	entry  state.Append
}

// staged is one message of a batch.
type staged struct {
	index       int // among all the messages of its call
	start, end  int // in batch.bodies
	isScheduled bool
	hasDedupKey bool
	dedupKey    keyset.Key
	Placement   // set by write
}

// maxReusedBytes is the size of the largest buffer that a batchPool keeps.
const maxReusedBytes = 4 << 20

// A batchPool keeps batches for their buffers. It needs no lock.
type batchPool struct {
	maxMessageBytes int
	free            sync.Pool
}

// get returns an empty batch. Give it to put when done.
func (p *batchPool) get(v versions) *batch {
	b, ok := p.free.Get().(*batch)
	if !ok {
		b = new(batch)
	}
	b.maxMessageBytes = p.maxMessageBytes
	b.versions = v
	b.partition = state.AnyPartition
	return b
}

func (p *batchPool) put(b *batch) {
	if cap(b.bodies) <= maxReusedBytes {
		*b = batch{bodies: b.bodies[:0], messages: b.messages[:0], dedup: b.dedup.emptied(), plans: b.plans[:0], names: b.names.emptied(), routed: b.routed}
		p.free.Put(b)
	}
}

// fill adds the messages of one publish. The producer may be nil.
func (b *batch) fill(count int, message func(int) Message, p *Producer) error {
	if p != nil {
		b.partition = p.Partition
	}
	for i := range count {
		m := message(i)
		if p != nil {
			m.Producer = p.Name
		}
		if err := b.add(i, &m); err != nil {
			return err
		}
	}
	return nil
}

// add checks a message and copies it in.
func (b *batch) add(index int, m *Message) error {
	size, err := measure(index, m, b.maxMessageBytes)
	if err != nil {
		return err
	}
	b.size += size
	if err := checkSize(b.size); err != nil {
		return err
	}
	if err := b.versions.check(index, m); err != nil {
		return err
	}

	s := staged{index: index, start: len(b.bodies)}
	if m.Schedule != nil {
		s.isScheduled = true
		if err := b.addSchedule(index, m.Schedule); err != nil {
			return err
		}
	}
	b.bodies = record.AppendBody(b.bodies, &m.Message)
	s.end = len(b.bodies)
	if s.end-s.start > limit.BodyBytes {
		return fault.New(fault.ErrTooLarge, "message %d has too many properties: %d", index, len(m.Properties))
	}
	if m.DedupKey != "" {
		s.hasDedupKey = true
		s.dedupKey = keyset.KeyOf([]byte(m.DedupKey))
		b.dedup.keys = append(b.dedup.keys, s.dedupKey)
	}
	if m.Key != "" && !s.isScheduled && m.EventTime.After(b.latest.at) {
		b.latest = keyedEvent{m.Key, m.EventTime}
	}
	b.messages = append(b.messages, s)
	return nil
}

// addSchedule comes before the body of a message that is scheduled.
func (b *batch) addSchedule(index int, s *Schedule) error {
	p, err := b.planner.plan(index, s)
	if err != nil {
		return err
	}
	p.message = len(b.messages)
	b.plans = append(b.plans, p)
	if s.Name != "" {
		b.names.keys = append(b.names.keys, p.key)
	}
	if b.partition == state.AnyPartition {
		b.bodies = record.AppendSchedule(b.bodies, s.Name, s.Cron, p.notBefore)
	} else {
		b.bodies = record.AppendPinnedSchedule(b.bodies, b.partition)
	}
	b.size += len(s.Name) + len(s.Cron)
	return checkSize(b.size)
}
