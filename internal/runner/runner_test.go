package runner_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/brock/brock/internal/attempt"
	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/runner"
)

const (
	ackTimeout   = time.Minute
	drainTimeout = time.Second
)

type handler func(ctx context.Context, r *runner.Run) error

// A script is a Source that calls each of its handlers once, and keeps their results.
type script struct {
	run      *runner.Run
	handlers []handler
	started  int
	results  []runner.Result
}

func (s *script) Next(last runner.Result) *attempt.Context {
	if s.started > 0 {
		s.results = append(s.results, last)
	}
	if s.started == len(s.handlers) {
		return nil
	}
	s.started++
	ctx := new(attempt.Context)
	ctx.Begin(new(s.run.Terms(time.Now())), 0)
	return ctx
}

func (s *script) Handle(ctx context.Context) error { return s.handlers[s.started-1](ctx, s.run) }

func play(ctx context.Context, overdue func(), handlers ...handler) []runner.Result {
	run := runner.Start(ctx, runner.Config{Timeouts: cursor.Timeouts{Ack: ackTimeout}, DrainTimeout: drainTimeout, Overdue: overdue})
	defer run.End()
	s := &script{run: run, handlers: handlers}
	run.Go(s)
	run.Wait(nil)
	return s.results
}

func returns(err error) handler { return func(context.Context, *runner.Run) error { return err } }

func stopsAndReturns(err error) handler {
	return func(_ context.Context, r *runner.Run) error {
		r.Stop()
		return err
	}
}

func outlastsAndReturns(err error) handler {
	return func(ctx context.Context, _ *runner.Run) error {
		<-ctx.Done()
		return err
	}
}

func TestEachWayToEndAnAttemptIsJudged(t *testing.T) {
	t.Parallel()
	boom := errors.New("boom")
	permanent := cursor.Advice{Permanent: true}
	failed := func(f attempt.Failure) runner.Result { return runner.Result{Outcome: runner.Failed, Failure: f} }
	for name, c := range map[string]struct {
		handler handler
		want    runner.Result
	}{
		"nil":                  {returns(nil), runner.Result{}},
		"late nil":             {outlastsAndReturns(nil), runner.Result{}},
		"error":                {returns(boom), failed(attempt.Failure{Cause: "boom"})},
		"advice":               {returns(cursor.Advise(boom, permanent)), failed(attempt.Failure{Cause: "boom", Advice: permanent})},
		"late advice":          {outlastsAndReturns(cursor.Advise(boom, permanent)), runner.Result{Outcome: runner.Failed, Failure: attempt.TimedOut(cursor.Timeouts{Ack: ackTimeout}), Late: true}},
		"cancel with no stop":  {returns(context.Canceled), failed(attempt.Failure{Cause: "context canceled"})},
		"cancel during a stop": {stopsAndReturns(fmt.Errorf("query: %w", context.Canceled)), runner.Result{Outcome: runner.Interrupted}},
		"closed during a stop": {stopsAndReturns(fault.ErrClosed), runner.Result{Outcome: runner.Interrupted}},
		"error during a stop":  {stopsAndReturns(boom), failed(attempt.Failure{Cause: "boom"})},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				if got := play(t.Context(), nil, c.handler); len(got) != 1 || got[0] != c.want {
					t.Errorf("got %+v, want %+v", got, c.want)
				}
			})
		})
	}
}

func TestTheCallersCauseIsAnEchoOfTheStop(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancelCause(t.Context())
	signalled := errors.New("signalled")
	got := play(ctx, nil, func(context.Context, *runner.Run) error {
		cancel(signalled)
		return signalled
	})
	if got[0].Outcome != runner.Interrupted {
		t.Errorf("got %+v", got)
	}
}

func TestAWorkerOutlivesAPanicAndAGoexit(t *testing.T) {
	t.Parallel()
	got := play(t.Context(), nil,
		func(context.Context, *runner.Run) error { panic("boom") },
		func(context.Context, *runner.Run) error {
			runtime.Goexit()
			return nil
		},
		returns(nil),
	)
	if len(got) != 3 {
		t.Fatalf("got %+v", got)
	}
	if got[0].Outcome != runner.Failed || got[0].Panic != got[0].Failure.Cause || !strings.HasPrefix(got[0].Panic, "panic: boom") {
		t.Errorf("the panic gave %+v", got[0])
	}
	if got[1].Outcome != runner.Failed || !strings.Contains(got[1].Failure.Cause, "Goexit") {
		t.Errorf("Goexit gave %+v", got[1])
	}
	if got[2].Outcome != runner.Succeeded {
		t.Errorf("the next attempt gave %+v", got[2])
	}
}

func TestTheDrainCancelsAHandlerAfterReportingIt(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		overdue := false
		got := play(t.Context(), func() { overdue = true }, func(ctx context.Context, r *runner.Run) error {
			r.Stop()
			<-ctx.Done()
			if !overdue || time.Since(start) != drainTimeout {
				t.Errorf("cancelled after %v, with overdue %v", time.Since(start), overdue)
			}
			return errors.New("any error at all")
		})
		if got[0].Outcome != runner.Interrupted {
			t.Errorf("got %+v", got)
		}
	})
}

func TestWaitCanAbandonAHandler(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		run := runner.Start(t.Context(), runner.Config{DrainTimeout: fault.Unlimited})
		abandon, release := make(chan struct{}), make(chan struct{})
		s := &script{run: run, handlers: []handler{func(context.Context, *runner.Run) error {
			close(abandon)
			<-release
			return nil
		}}}
		run.Go(s)
		run.Wait(abandon)
		run.End()
		if len(s.results) != 0 || run.Handling.Err() == nil {
			t.Errorf("results %+v, and Handling says %v", s.results, run.Handling.Err())
		}
		close(release)
	})
}
