package cursor

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

const (
	simPartitions = 3
	simTimeout    = 10 * time.Second
	simAttempts   = 3
)

// A sim plays the engine: it keeps what would be stored, and checks each
// hand-out, and each refusal, against its own plain statement of the modes.
type sim struct {
	*testing.T
	random   *rand.Rand
	mode     Mode
	lockKeys bool
	now      time.Time

	messages []*simMessage // in log order
	failures Failures
	clock    Clock
	cursor   *Cursor
	offered  map[Pos]bool
	takers   []Taker
	held     []*simLease // that the application has not finished with
}

type simMessage struct {
	pos      Pos
	key      uint64
	attempts Attempts
	endings  int // acks and dead letters that took effect
}

type simLease struct {
	Lease
	message *simMessage
	by      Taker
	live    bool // by the sim's reckoning
}

func TestEveryModeKeepsItsPromises(t *testing.T) {
	for _, c := range []struct {
		name     string
		mode     Mode
		lockKeys bool
	}{{"Exclusive", Exclusive, false}, {"Shared", Shared, false}, {"Failover", Failover, false}, {"KeyShared", KeyShared, false}, {"SharedWithKeyLocks", Shared, true}} {
		for seed := range uint64(60) {
			t.Run(fmt.Sprintf("%s/seed=%d", c.name, seed), func(t *testing.T) {
				s := &sim{T: t, random: rand.New(rand.NewPCG(seed, 1)), mode: c.mode, lockKeys: c.lockKeys, now: time.Unix(1, 0)}
				s.run()
			})
		}
	}
}

func (s *sim) run() {
	var heads [simPartitions]uint64
	for range 60 {
		key := s.random.Uint64N(8)
		lane := int(key) % simPartitions
		heads[lane] += 1 + s.random.Uint64N(shelfSeqs/4) // so that a lane has several shelves
		s.messages = append(s.messages, &simMessage{pos: Pos{lane, heads[lane]}, key: key})
	}
	s.restart()
	for steps := 0; slices.ContainsFunc(s.messages, func(m *simMessage) bool { return m.endings == 0 }); steps++ {
		if steps > 20_000 {
			s.Fatal("the messages never all ended")
		}
		switch n := s.random.IntN(100); {
		case n < 45 && len(s.takers) > 0:
			s.take(s.takers[s.random.IntN(len(s.takers))])
		case n < 80 && len(s.held) > 0:
			s.finish(s.random.IntN(len(s.held)))
		case n < 90:
			s.tick()
		case n < 95 && (s.mode != Exclusive || len(s.takers) == 0):
			s.takers = append(s.takers, Taker{Consumer: s.cursor.Join(), Worker: s.random.IntN(2) == 0})
		case n < 99 && len(s.takers) > 0:
			s.leave(s.random.IntN(len(s.takers)))
		case n == 99:
			s.restart()
		}
	}
	for _, m := range s.messages {
		if m.endings != 1 {
			s.Errorf("%v ended %d times", m.pos, m.endings)
		}
	}
	for len(s.held) > 0 {
		s.finish(0)
	}
	// A message that was acked in a line leaves it only in its turn.
	if m := s.next(Taker{Consumer: s.cursor.Join()}); m != nil {
		s.Errorf("%v is still to be had", m.pos)
	}
	if c := s.cursor; c.items.len+len(c.keys)+len(c.ready.elems)+len(c.following.elems)+len(c.retries.elems)+len(c.sweep.elems)+len(c.shelves)+int(c.heldBack)+c.InFlight() > 0 {
		s.Errorf("the cursor still holds something: %+v", c)
	}
}

func (s *sim) restart() {
	s.clock = NewClock(s.now)
	s.cursor = New(Config{Mode: s.mode, LockKeys: s.lockKeys, Timeouts: Timeouts{Ack: simTimeout}, Failures: &s.failures, Clock: &s.clock})
	s.offered, s.takers, s.held = map[Pos]bool{}, nil, nil
}

// allowed says whether the mode lets a taker have a message now.
func (s *sim) allowed(m *simMessage, t Taker) bool {
	byPartition := s.mode == Exclusive || s.mode == Failover
	related := func(other *simMessage) bool {
		if byPartition {
			return other.pos.Lane == m.pos.Lane
		}
		return (s.mode == KeyShared || s.lockKeys) && m.key != 0 && other.key == m.key
	}
	if m.endings > 0 || m.attempts.RetryAt.After(s.now) || byPartition && t != s.takers[0] {
		return false
	}
	out := map[*simMessage]bool{}
	for _, l := range s.held {
		out[l.message] = out[l.message] || l.live
		holds := l.live || l.by.Worker
		if l.message == m && l.live || holds && related(l.message) && (t.Worker || !byPartition) {
			return false
		}
	}
	for _, earlier := range s.messages[:slices.Index(s.messages, m)] {
		if s.mode != Shared && related(earlier) && earlier.endings == 0 && !out[earlier] {
			return false
		}
	}
	return true
}

func (s *sim) take(t Taker) {
	m := s.next(t)
	if m == nil {
		if i := slices.IndexFunc(s.messages, func(m *simMessage) bool { return s.allowed(m, t) }); i >= 0 {
			s.Fatalf("stalled: %+v is free, and could have %+v", t, s.messages[i])
		}
		return
	}
	if !s.allowed(m, t) {
		s.Fatalf("%+v was given %+v out of turn", t, m)
	}
	l := &simLease{message: m, by: t, live: true}
	s.cursor.Take(&l.Lease, m.pos, t, s.now)
	if l.Attempt != m.attempts.Count+1 {
		s.Fatalf("attempt %d at %+v", l.Attempt, m)
	}
	s.held = append(s.held, l)
}

// next returns the message that the cursor has for a taker, or nil.
func (s *sim) next(t Taker) *simMessage {
	s.cursor.Advance(s.now)
	for {
		next, ready := s.cursor.Next(t)
		if !ready {
			if s.cursor.Serves(t.Consumer) && s.offerOne(t) {
				continue
			}
			return nil
		}
		m := s.messages[slices.IndexFunc(s.messages, func(m *simMessage) bool { return m.pos == next.Pos })]
		if next.Again && m.endings > 0 {
			s.cursor.Ack(m.pos)
		} else if !next.Again || s.cursor.Claim(m.pos, Route{m.pos.Lane, m.key}) {
			return m
		}
	}
}

func (s *sim) offerOne(t Taker) bool {
	for _, m := range s.messages {
		if m.endings == 0 && !s.offered[m.pos] && s.cursor.Wants(m.pos.Lane, t) {
			s.offered[m.pos] = true
			s.cursor.Offer(m.pos, Route{m.pos.Lane, m.key})
			return true
		}
	}
	return false
}

// finish acks or nacks a delivery, perhaps late.
func (s *sim) finish(i int) {
	l := s.held[i]
	if l.Live() != l.live {
		s.Fatalf("Live is %v for %+v", l.Live(), l.message)
	}
	if s.random.IntN(3) > 0 {
		if l.message.endings == 0 {
			s.end(l.message)
		}
	} else if l.Live() {
		s.fail(l)
	}
	s.cursor.Release(&l.Lease)
	s.held = slices.Delete(s.held, i, i+1)
}

func (s *sim) end(m *simMessage) {
	m.endings++
	s.failures.Set(m.pos, Attempts{})
	s.cursor.Ack(m.pos)
	for _, l := range s.held {
		l.live = l.live && l.message != m
	}
}

func (s *sim) fail(l *simLease) {
	l.live = false
	if l.Attempt == simAttempts {
		s.end(l.message)
		return
	}
	l.message.attempts = Attempts{Count: l.Attempt, RetryAt: s.now.Add(time.Duration(s.random.IntN(8)) * time.Second)}
	s.failures.Set(l.Pos, l.message.attempts)
	s.cursor.Fail(&l.Lease, l.Attempt, l.message.attempts.RetryAt, s.now)
}

// tick does what the alarm would, and only if it would ring.
func (s *sim) tick() {
	s.now = s.now.Add(time.Duration(s.random.IntN(7)) * time.Second)
	if at := s.cursor.Alarm(); !at.IsZero() && !at.After(s.now) {
		for due := s.cursor.Expired(s.now); due != nil; due = s.cursor.Expired(s.now) {
			s.fail(s.held[slices.IndexFunc(s.held, func(l *simLease) bool { return &l.Lease == due })])
		}
		s.cursor.Advance(s.now)
	}
	for _, l := range s.held {
		if l.live && !l.Deadline.After(s.now) {
			s.Fatalf("%+v did not time out", l.message)
		}
	}
}

func (s *sim) leave(i int) {
	t := s.takers[i]
	s.held = slices.DeleteFunc(s.held, func(l *simLease) bool {
		if l.by == t && t.Worker { // a Run's workers have returned before it detaches
			s.cursor.Release(&l.Lease)
		}
		return l.by == t
	})
	s.cursor.Leave(t.Consumer)
	s.takers = slices.Delete(s.takers, i, i+1)
}
