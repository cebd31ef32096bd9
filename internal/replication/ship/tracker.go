package ship

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/fault"
)

const (
	// Commits within lagStep of each other share a mark. Past maxMarks all later ones do, so the lag may be overstated.
	lagStep  = 10 * time.Millisecond
	maxMarks = 4096
	// lagWarning is how much more than the interval the lag may be before that is logged.
	lagWarning = 30 * time.Second
)

// A task is a kind of work that can fail while the others go on.
type task int

const (
	taskSegments task = iota
	taskSnapshots
	taskStreams
	taskGeneration
	taskCount
)

var errStopped = fault.New(fault.ErrClosed, "replication has stopped")

// A mark stands for commits that cannot be restored yet.
type mark struct {
	since time.Time // of the first
	last  uint64
}

// A tracker knows how far the replica has come, tells the log of trouble, and wakes those who wait. It is safe for concurrent use.
type tracker struct {
	logger    func() *slog.Logger
	warnAfter time.Duration
	awaited   chan struct{} // nudged when someone starts to wait

	mu         sync.Mutex
	marks      []mark
	committed  uint64
	wanted     uint64 // the highest position that anyone has waited for
	uploaded   uint64 // the highest position that the replica knows of
	next       uint64 // all positions before this one can be restored
	lastUpload time.Time
	failures   [taskCount]error
	expiry     error         // kept apart from the failures, so that it hides none of them in the log
	ended      error         // why the Shipper has
	advanced   chan struct{} // closed and replaced when next or ended changes
	lagTimer   *time.Timer
	warned     bool // of trouble that has not passed
}

func newTracker(logger func() *slog.Logger, interval time.Duration) *tracker {
	return &tracker{logger: logger, warnAfter: interval + lagWarning, awaited: make(chan struct{}, 1), advanced: make(chan struct{})}
}

func (t *tracker) noteCommit(position uint64, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.committed = max(t.committed, position)
	if position < t.next || t.ended != nil {
		return
	}
	count := len(t.marks)
	if count == 0 || count < maxMarks && now.Sub(t.marks[count-1].since) >= lagStep {
		t.marks = append(t.marks, mark{since: now})
	}
	t.marks[len(t.marks)-1].last = t.committed
	if t.lagTimer == nil {
		t.lagTimer = time.AfterFunc(t.warnAfter, t.checkLag)
	}
}

func (t *tracker) lastCommit() uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.committed
}

func (t *tracker) lastUploaded() uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.uploaded
}

// noteRestorable takes what a segment has said of a replica that can be restored.
func (t *tracker) noteRestorable(said standing) {
	t.mu.Lock()
	t.uploaded = max(t.uploaded, said.position)
	t.next = max(t.next, said.restorable+1)
	for len(t.marks) > 0 && t.marks[0].last < t.next {
		t.marks = t.marks[1:]
	}
	t.failures[taskGeneration] = nil
	t.wakeWaiters()
	t.mu.Unlock()
	t.logAnyRecovery()
}

func (t *tracker) wakeWaiters() {
	close(t.advanced)
	t.advanced = make(chan struct{})
}

func (t *tracker) noteUpload(kind task) {
	t.mu.Lock()
	t.lastUpload = time.Now().UTC()
	t.mu.Unlock()
	t.noteResult(kind, nil)
}

// noteResult takes the error of a task that will be tried again, or nil once it has succeeded.
func (t *tracker) noteResult(kind task, err error) {
	t.mu.Lock()
	t.failures[kind] = err
	isNews := err != nil && !t.warned
	t.warned = t.warned || isNews
	t.mu.Unlock()
	if isNews {
		t.logger().Warn("brock: replication is failing, and will be tried again", "error", err)
	}
	t.logAnyRecovery()
}

func (t *tracker) noteExpiry(err error) {
	t.mu.Lock()
	isNews := err != nil && t.expiry == nil
	t.expiry = err
	t.mu.Unlock()
	if isNews {
		t.logger().Warn("brock: the replica's old objects cannot be deleted just now", "error", err)
	}
}

// noteRestart follows a generation that cannot go on.
func (t *tracker) noteRestart(cause error) {
	t.mu.Lock()
	isNews := t.failures[taskGeneration] == nil
	t.failures[taskGeneration] = fmt.Errorf("the replica needs a new snapshot: %w", cause)
	t.failures[taskStreams] = nil
	t.warned = true
	t.mu.Unlock()
	if isNews {
		t.logger().Warn("brock: replication has dropped its queue, and will start again from a snapshot", "error", cause)
	}
}

func (t *tracker) logAnyRecovery() {
	t.mu.Lock()
	recovered := t.warned && t.failures == [taskCount]error{} && t.lag() < t.warnAfter
	t.warned = t.warned && !recovered
	t.mu.Unlock()
	if recovered {
		t.logger().Info("brock: replication is working again")
	}
}

// checkLag runs only while something cannot be restored yet, so an idle store has no timer.
func (t *tracker) checkLag() {
	t.mu.Lock()
	lag := t.lag()
	isNews := lag >= t.warnAfter && !t.warned && t.ended == nil
	t.warned = t.warned || isNews
	switch {
	case len(t.marks) == 0 || t.ended != nil:
		t.lagTimer = nil
	case lag < t.warnAfter:
		t.lagTimer.Reset(t.warnAfter - lag)
	default:
		t.lagTimer.Reset(t.warnAfter)
	}
	t.mu.Unlock()
	if isNews {
		t.logger().Warn("brock: the replica is behind, and a restore would lack the newest commits", "lag", lag.Round(time.Second))
	}
}

func (t *tracker) lag() time.Duration {
	if len(t.marks) == 0 {
		return 0
	}
	return time.Since(t.marks[0].since)
}

// finish takes the result of Run.
func (t *tracker) finish(err error) {
	t.mu.Lock()
	t.ended = cmp.Or(err, errStopped)
	if t.lagTimer != nil {
		t.lagTimer.Stop()
	}
	t.wakeWaiters()
	t.mu.Unlock()
	if err != nil {
		t.logger().Error("brock: replication has stopped", "error", err)
	}
}

func (t *tracker) status() commit.ReplicaStatus {
	t.mu.Lock()
	defer t.mu.Unlock()
	return commit.ReplicaStatus{Lag: t.lag(), LastUpload: t.lastUpload, Err: cmp.Or(t.ended, cmp.Or(t.failures[:]...), t.expiry)}
}

func (t *tracker) highestAwaited() uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.wanted
}

// await returns once a position can be restored.
func (t *tracker) await(ctx context.Context, position uint64) error {
	for {
		t.mu.Lock()
		t.wanted = max(t.wanted, position)
		reached, ended, advanced := position < t.next, t.ended, t.advanced
		t.mu.Unlock()
		// A fenced writer is told so, even of commits that had got through.
		if reached && !errors.Is(ended, ErrFenced) {
			return nil
		}
		if ended != nil {
			return ended
		}
		commit.Nudge(t.awaited)
		select {
		case <-advanced:
		case <-ctx.Done():
			return withCause(ctx.Err(), t.status().Err)
		}
	}
}
