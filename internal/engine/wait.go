package engine

import (
	"context"
	"time"
)

// A signal wakes everyone who waits for some condition under the lock.
type signal struct{ ch chan struct{} }

func (s *signal) awaited() bool { return s.ch != nil }

func (s *signal) broadcast() {
	if s.ch != nil {
		close(s.ch)
		s.ch = nil
	}
}

// next returns a channel that the next broadcast closes.
func (s *signal) next() <-chan struct{} {
	if s.ch == nil {
		s.ch = make(chan struct{})
	}
	return s.ch
}

// await lets go of the lock until the next broadcast or the end of ctx.
func (e *Engine) await(ctx context.Context, s *signal) {
	ch := s.next()
	e.unlock()
	select {
	case <-ch:
	case <-ctx.Done():
	}
	e.mu.Lock()
}

// An alarm runs a function under the lock, unless the engine has closed. It may ring early or in vain.
type alarm struct {
	ring  func()
	timer *time.Timer
	at    time.Time // zero when it is not set
}

func (e *Engine) newAlarm(f func()) *alarm {
	a := new(alarm)
	a.ring = func() {
		e.mu.Lock()
		defer e.unlock()
		if a.at = (time.Time{}); e.phase != closed {
			f()
		}
	}
	return a
}

// by makes the alarm ring no later than at.
func (a *alarm) by(at time.Time) {
	if at.IsZero() || !a.at.IsZero() && !at.Before(a.at) {
		return
	}
	if a.at = at; a.timer == nil {
		a.timer = time.AfterFunc(time.Until(at), a.ring)
	} else {
		a.timer.Reset(time.Until(at))
	}
}

// after sets the alarm unless it is set already.
func (a *alarm) after(d time.Duration) {
	if a.at.IsZero() {
		a.by(time.Now().Add(d))
	}
}

func (a *alarm) stop() {
	if a.timer != nil {
		a.timer.Stop()
	}
}

// nudge leaves a token in a channel with room for one.
func nudge(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
