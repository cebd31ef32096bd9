// Package work is the Log's side of Run. Package runner calls the handlers; this
// package takes their messages from dispatch, and settles them with what they emitted.
package work

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/brock/brock/internal/engine/blame"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/dispatch"
	"github.com/brock/brock/internal/engine/ingest"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/limit"
	"github.com/brock/brock/internal/runner"
)

// A Pool holds the Runs of one store.
type Pool struct {
	db         *commit.DB
	intake     *ingest.Intake
	dispatcher *dispatch.Dispatcher
	inquiry    *blame.Inquiry
	abandon    chan struct{} // closed when Close stops waiting for handlers

	runs map[*dispatch.Consumer]*run
}

// New returns a Pool with no Runs.
func New(db *commit.DB, intake *ingest.Intake, dispatcher *dispatch.Dispatcher, inquiry *blame.Inquiry) *Pool {
	return &Pool{
		db:         db,
		intake:     intake,
		dispatcher: dispatcher,
		inquiry:    inquiry,
		abandon:    make(chan struct{}),
		runs:       map[*dispatch.Consumer]*run{},
	}
}

// Run calls a handler for each of a consumer's messages, until ctx ends or the consumer is halted. Each worker has a handler of its own.
func (p *Pool) Run(ctx context.Context, c *dispatch.Consumer, newHandler func() Handler) error {
	return p.run(ctx, c, func(s *seat) runner.Source { return &singleWorker{seat: s, handler: newHandler()} })
}

// RunBatch is Run for a handler of batches. The root package documents size and wait.
func (p *Pool) RunBatch(ctx context.Context, c *dispatch.Consumer, size int, wait time.Duration, h BatchHandler) error {
	if err := cmp.Or(fault.CheckFinite("Batch.Size", size), fault.CheckFinite("Batch.Wait", wait)); err != nil {
		return err
	}
	size = min(cmp.Or(size, defaultBatchSize), limit.BatchMessages)
	if rate := c.Config().Rate; rate.Limits() {
		size = min(size, rate.N) // a batch reaches the handler as one burst
	}
	return p.run(ctx, c, func(s *seat) runner.Source {
		rules := dispatch.BatchRules{Size: size, Bytes: limit.CommitBytes, Wait: wait, MustRunAlone: s.pass.MustRunAlone}
		return &batchWorker{seat: s, handler: h, rules: rules}
	})
}

func (p *Pool) run(ctx context.Context, c *dispatch.Consumer, newWorker func(*seat) runner.Source) error {
	if ctx == nil {
		return fault.New(fault.ErrInvalid, "the context is nil")
	}
	r := newRun(ctx, p, c)
	if err := p.register(ctx, r); err != nil {
		r.end()
		return err
	}
	defer close(r.returned)
	for _, s := range r.seats {
		r.Go(newWorker(s))
	}
	r.Wait(p.abandon)
	r.end()

	tx := p.db.Lock()
	delete(p.runs, c)
	return r.conclude(tx)
}

func (p *Pool) register(ctx context.Context, r *run) error {
	tx := p.db.Lock()
	defer tx.Unlock()
	// A context that has already ended is no error: the Run stops at once.
	if r.consumer.Halted(tx) {
		return r.consumer.CheckTaking(ctx, tx)
	}
	if p.runs[r.consumer] != nil {
		return runner.AlreadyRunning(r.sub.String())
	}
	p.runs[r.consumer] = r
	r.consumer.OnHalt(tx, r.Stop)
	return nil
}

// Remaining is the Runs that a closing store has to wait for.
type Remaining struct {
	pool *Pool
	runs []*run
}

// Remaining returns the Runs that have not ended. Call it once, after halting all consumers.
func (p *Pool) Remaining(*commit.Tx) Remaining {
	return Remaining{p, slices.Collect(maps.Values(p.runs))}
}

// AwaitDrains returns when each Run's handlers have returned or been cancelled. The error names the cancelled ones.
func (left Remaining) AwaitDrains() error {
	var stuck []string
	for _, r := range left.runs {
		<-r.Handling.Done()
		tx := left.pool.db.Lock()
		if r.overdue != "" {
			stuck = append(stuck, r.overdue)
		}
		tx.Unlock()
	}
	if len(stuck) == 0 {
		return nil
	}
	slices.Sort(stuck)
	return fmt.Errorf("brock: handlers outlasted DrainTimeout and were cancelled: %s", strings.Join(stuck, "; "))
}

// Abandon has every Run return without the handlers that are still running, and waits for that.
func (left Remaining) Abandon() {
	close(left.pool.abandon)
	for _, r := range left.runs {
		<-r.returned
	}
}
