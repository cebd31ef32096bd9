package kafka

import (
	"context"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/broker"
)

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
	for range r.Workers {
		r.Go(&worker{subscriber: s, run: r})
	}
	r.Wait(nil)

	s.mu.Lock()
	for _, l := range s.lanes {
		l.handling = nil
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

// A worker is the broker.Queue of one of a Run's goroutines.
type worker struct {
	subscriber *subscriber
	run        *broker.Run
	task       *task // the current one
}

func (w *worker) Record() (m brock.Record) {
	decode(&m, w.run.Topic, w.task.record)
	return m
}

func (w *worker) Exchange(last broker.Settlement) (broker.Job, bool) {
	s := w.subscriber
	s.mu.Lock()
	defer s.mu.Unlock()
	if w.task != nil {
		s.settle(w.task, last)
	}
	w.task = s.awaitTask(w.run)
	if w.task == nil {
		return broker.Job{}, false
	}
	l := w.task.lane
	if l.handling == nil {
		l.handling, l.cancelHandlers = context.WithCancelCause(w.run.Handling)
	}
	return broker.Job{Attempt: w.task.failures + 1, FirstDelivery: w.task.firstDelivery, Handling: l.handling}, true
}

// awaitTask needs the lock, and lets go of it while no lane is ready. It returns nil when the Run is stopping.
func (s *subscriber) awaitTask(r *broker.Run) *task {
	for !r.Stopping() {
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
		s.offer(l)
		if s.ready.first != nil {
			s.work.Signal()
		}
		return t
	}
	return nil
}

// settle needs the lock.
func (s *subscriber) settle(t *task, o broker.Settlement) {
	l := t.lane
	switch o.Verdict {
	case broker.Done:
		l.finish(t)
	case broker.Unfinished:
		l.due = append(l.due, t)
	case broker.Retry:
		t.failures = o.Failures
		t.firstDelivery = o.FirstDelivery
		l.shelve(t)
		if !l.stopped {
			t.timer = time.AfterFunc(o.Delay, func() { s.retry(t) })
		}
	}
	l.returned()
	s.offer(l)
}

func (s *subscriber) retry(t *task) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t.lane.unshelve(t)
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
