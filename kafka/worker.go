package kafka

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/broker"
)

var errGoexit = errors.New("the handler called runtime.Goexit")

// An outcome is what became of a worker's last task, if it had one.
type outcome struct {
	task    *task
	verdict broker.Verdict
	delay   time.Duration
}

func (s *subscriber) run(r *broker.Run) error {
	if err := context.Cause(s.healthy); err != nil {
		return err
	}
	defer context.AfterFunc(s.healthy, r.Stop)()
	defer context.AfterFunc(r.Taking, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.work.Broadcast()
	})()
	var workers sync.WaitGroup
	for range r.Workers {
		workers.Go(func() { s.worker(r, &workers, outcome{}) })
	}
	workers.Wait()

	s.mu.Lock()
	for _, l := range s.lanes {
		l.run = nil
	}
	s.mu.Unlock()
	if err := context.Cause(s.healthy); err != nil {
		return err
	}
	if err := s.commitFinally(s.healthy, s.kgo); err != nil {
		return s.client.failed(context.Background(), err, "some messages will be repeated, after a failure to commit for group", s.group)
	}
	return nil
}

func (s *subscriber) worker(r *broker.Run, workers *sync.WaitGroup, last outcome) {
	var t *task
	var scope *broker.Run
	stored := func() (m brock.Record) {
		decode(&m, r.Topic, t.record)
		return m
	}
	defer func() {
		if t != nil { // the handler is ending this goroutine
			workers.Go(func() {
				verdict, delay := scope.Fail(stored(), t.failures+1, errGoexit)
				s.worker(r, workers, outcome{t, verdict, delay})
			})
		}
	}()
	for {
		if t, scope = s.exchange(r, last); t == nil {
			return
		}
		d := &brock.Delivery{Attempt: t.failures + 1}
		decode(&d.Record, r.Topic, t.record)
		last.task = t
		last.verdict, last.delay = scope.Attempt(d, stored)
	}
}

// exchange settles a worker's last task and waits for its next. It returns nil when the Run is stopping.
func (s *subscriber) exchange(r *broker.Run, last outcome) (*task, *broker.Run) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if last.task != nil {
		s.settle(last)
	}
	for r.Taking.Err() == nil {
		if s.ready.first == nil {
			s.work.Wait()
			continue
		}
		l := s.ready.pop()
		wasFull := l.full()
		t := l.take(s.room())
		if wasFull && !l.full() {
			s.resume(s.kgo, l)
			nudge(s.eased)
		}
		if t == nil {
			continue
		}
		if s.offer(l); s.ready.first != nil {
			s.work.Signal()
		}
		if l.run == nil {
			l.run = new(*r)
			l.run.Handling, l.cancelHandlers = context.WithCancelCause(r.Handling)
		}
		return t, l.run
	}
	return nil, nil
}

func (s *subscriber) settle(o outcome) {
	t, l := o.task, o.task.lane
	switch o.verdict {
	case broker.Done:
		l.finish(t)
	case broker.Unfinished:
		l.due = append(l.due, t)
	case broker.Retry:
		t.failures++
		if l.hold(t); !l.stopped {
			t.timer = time.AfterFunc(o.delay, func() { s.retry(t) })
		}
	}
	l.returned()
	s.offer(l)
}

func (s *subscriber) retry(t *task) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t.lane.due = append(t.lane.due, t)
	s.offer(t.lane)
	s.work.Signal()
}

// offer queues a lane if it has work. It needs the lock, and a caller that is no worker must then wake one.
func (s *subscriber) offer(l *lane) {
	if !l.queued && l.hasWork(s.room()) {
		s.ready.push(l)
	}
}

// room is each lane's share of maxHeld.
func (s *subscriber) room() int { return maxHeld / max(len(s.lanes), 1) }
