package runner

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/brock/brock/internal/attempt"
	"github.com/brock/brock/internal/fault"
)

var errGoexit = errors.New("the handler called runtime.Goexit")

// A Source gives one worker its messages. Its methods are called one at a time.
type Source interface {
	// Next settles the current message, if there is one, and waits for another to become the
	// current one. It returns that attempt's context, or nil to end the worker. These are one
	// call so that a back end can do both in one trip through its lock.
	Next(last Result) *attempt.Context
	// Handle calls the user's handler with the current message.
	Handle(ctx context.Context) error
}

// An Outcome says how an attempt ended.
type Outcome int

const (
	// Succeeded says that the handler returned nil, however late.
	Succeeded Outcome = iota
	// Failed says that the attempt counts against the message.
	Failed
	// Interrupted says that the handler gave up because the Run is stopping, which is no failed attempt.
	Interrupted
)

// A Result is what became of one call of a handler.
type Result struct {
	Outcome Outcome
	// Failure is set if the Outcome is Failed.
	Failure attempt.Failure
	// Late says that the Failure is a timeout, whatever the handler returned.
	Late bool
	// Panic has the value and the stack if the handler panicked, for the Source to log.
	Panic string
}

// Go starts a worker.
func (r *Run) Go(source Source) {
	r.unfinished.Add(1)
	go r.work(source, Result{})
}

// work is a worker's goroutine.
func (r *Run) work(source Source, last Result) {
	var running *attempt.Context
	defer func() {
		if running == nil {
			r.finishOne()
			return
		}
		// Nothing can keep runtime.Goexit from ending this goroutine, so another takes its place.
		go r.work(source, r.Judge(running, errGoexit))
	}()
	for {
		ctx := source.Next(last)
		if ctx == nil {
			return
		}
		running = ctx
		last = r.call(ctx, source)
		running = nil
	}
}

func (r *Run) call(ctx *attempt.Context, source Source) (result Result) {
	defer func() {
		ctx.End()
		if value := recover(); value != nil {
			err := fmt.Errorf("panic: %v\n\n%s", value, debug.Stack())
			result = r.Judge(ctx, err)
			result.Panic = attempt.FailureOf(err).Cause
		}
	}()
	if err := source.Handle(ctx); err != nil {
		return r.Judge(ctx, err)
	}
	return Result{Outcome: Succeeded}
}

// Judge decides what a handler's error means.
func (r *Run) Judge(ctx *attempt.Context, err error) Result {
	switch {
	case ctx.CalledOff() || r.Stopping() && r.echoesStop(err):
		return Result{Outcome: Interrupted}
	case ctx.Late():
		// The attempt was over at its deadline, so what the handler says afterwards does not count.
		return Result{Outcome: Failed, Failure: attempt.TimedOut(r.config.Timeouts), Late: true}
	}
	return Result{Outcome: Failed, Failure: attempt.FailureOf(err)}
}

// echoesStop reports whether an error is what a handler would get from something that stops along with the Run.
func (r *Run) echoesStop(err error) bool {
	defer func() { _ = recover() }() // a nil pointer's Unwrap may panic, and is then no echo
	for _, echo := range []error{context.Canceled, fault.ErrClosed, r.caller.Err(), context.Cause(r.caller)} {
		if errors.Is(err, echo) {
			return true
		}
	}
	return false
}
