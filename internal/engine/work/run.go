package work

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/dispatch"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/runner"
	"github.com/brock/brock/internal/state"
)

// A run is one call of Pool.Run or Pool.RunBatch.
type run struct {
	*runner.Run
	pool     *Pool
	consumer *dispatch.Consumer
	sub      *state.Subscription
	seats    []*seat // one for each worker
	returned chan struct{}

	// The lock guards the rest.
	err     error  // why a worker could take no more
	overdue string // names the handlers that outlasted the drain
}

// newRun is called without the lock, since deriving a context calls the methods of the user's, and slots are in a file.
func newRun(ctx context.Context, p *Pool, c *dispatch.Consumer) *run {
	r := &run{pool: p, consumer: c, sub: c.Session().Subscription(), returned: make(chan struct{})}
	cfg := c.Config()
	for range cfg.Workers {
		r.seats = append(r.seats, &seat{run: r, pass: p.inquiry.NewPass(r.sub, cfg)})
	}
	r.Run = runner.Start(ctx, runner.Config{Timeouts: cfg.Timeouts(), DrainTimeout: cfg.DrainTimeout, Overdue: r.noteOverdue})
	return r
}

// abort stops the run for an error from taking a message, unless that only says that it is stopping.
func (r *run) abort(_ *commit.Tx, err error) {
	if !r.Stopping() {
		r.err = err
		r.Stop()
	}
}

// noteOverdue is called when the drain times out. Stopping is never a failed attempt, however
// long it takes, so the handlers that are still running can no longer time out or be blamed for a crash.
func (r *run) noteOverdue() {
	tx := r.pool.db.Lock()
	var ids []string
	for _, s := range r.seats {
		running := s.running(tx)
		if len(running) > 0 {
			ids = append(ids, describe(running))
		}
		for _, d := range running {
			d.StopTimeout(tx)
		}
	}
	if len(ids) > 0 {
		r.overdue = fmt.Sprintf("%s, message %s", r.sub, strings.Join(ids, ", "))
	}
	tx.Unlock()
	for _, s := range r.seats {
		s.pass.Absolve()
	}
}

// describe names the messages of one call of a handler.
func describe(deliveries []*dispatch.Delivery) string {
	id := deliveries[0].ID()
	if others := len(deliveries) - 1; others > 0 {
		return fmt.Sprintf("%d:%d and %d more of its batch", id.Partition, id.Seq, others)
	}
	return fmt.Sprintf("%d:%d", id.Partition, id.Seq)
}

// end gives back what the run holds. A worker outlives it only if the store is closing, when no other run can start.
func (r *run) end() {
	r.End()
	for _, s := range r.seats {
		s.pass.Free()
	}
}

// conclude releases the lock, and returns the run's result once its acks are durable, so that a clean stop repeats nothing.
func (r *run) conclude(tx *commit.Tx) error {
	r.consumer.OnHalt(tx, nil)
	abandoned := r.overdue != "" && slices.ContainsFunc(r.seats, func(s *seat) bool { return len(s.running(tx)) > 0 })
	if abandoned {
		tx.Unlock()
		return fault.New(fault.ErrClosed, "the log closed with handlers of %s still running", r.sub)
	}
	failure := r.err
	if err := tx.Commit(context.Background()); err != nil {
		return err
	}
	return failure
}

// admit reports whether that many bytes can be written. It is Tx.AdmitBytes, but waits out
// a full disk until the run stops. It may let go of the lock.
func (r *run) admit(tx *commit.Tx, size int) bool {
	for {
		err := tx.AdmitBytes(context.Background(), size)
		diskFull := errors.Is(err, fault.ErrDiskFull) && tx.Err() == nil
		if !diskFull || r.Stopping() {
			return err == nil
		}
		tx.AwaitCheckpoint(r.Taking)
	}
}
