package upkeep

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/reader"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/progress"
	"github.com/brock/brock/internal/state"
)

var errNewReader = errors.New("a reader arrived that needs a forgotten tombstone")

// A Compactor compacts the topics of one store.
//
// It writes each partition's survivors to a new stream, which no checkpoint refers to, and
// then switches to them with one entry. A crash before that leaves only chunks for Open to sweep.
type Compactor struct {
	db     *commit.DB
	reader *reader.Reader
	turn   turn
}

// NewCompactor returns a Compactor that does nothing until it is called.
func NewCompactor(db *commit.DB, r *reader.Reader) *Compactor { return &Compactor{db, r, newTurn()} }

// CompactionResult counts what a run read and what survived it.
type CompactionResult struct{ Scanned, Kept int64 }

// A tombstoneRule says whether a run may forget old tombstones.
type tombstoneRule bool

const (
	forgetTombstones tombstoneRule = true
	keepTombstones   tombstoneRule = false
)

// Compact replaces a topic's survivors, in one commit for all its partitions.
func (c *Compactor) Compact(ctx context.Context, t *state.Topic) (CompactionResult, error) {
	if err := c.turn.take(ctx, c.db); err != nil {
		return CompactionResult{}, err
	}
	defer c.turn.release()
	result, err := c.compact(ctx, t, forgetTombstones)
	if errors.Is(err, errNewReader) {
		return c.compact(ctx, t, keepTombstones)
	}
	return result, err
}

// compactDue compacts each topic that is past its threshold.
func (c *Compactor) compactDue(ctx context.Context) error {
	var due []*state.Topic
	failures := c.db.View(ctx, func(tx *commit.Tx) error {
		for t := range tx.Topics() {
			if tx.State().Config(t).Compaction.Due(t.Uncompacted()) {
				due = append(due, t)
			}
		}
		return nil
	})
	for _, t := range due {
		if _, err := c.Compact(ctx, t); !errors.Is(err, fault.ErrNotFound) {
			failures = errors.Join(failures, err)
		}
	}
	return failures
}

func (c *Compactor) compact(ctx context.Context, t *state.Topic, rule tombstoneRule) (CompactionResult, error) {
	var uncommitted []*sieve
	defer func() { c.abandon(uncommitted) }()

	// As an update, this also waits until the messages up to each horizon are durable.
	err := c.db.UpdateTopic(ctx, t, func(tx *commit.Tx) error {
		if err := checkCompacts(tx, t); err != nil {
			return err
		}
		tx.MendClock(t, time.Now()) // tombstones age by publish time
		for _, l := range t.Partitions {
			uncommitted = append(uncommitted, c.plan(tx, l, rule))
		}
		return nil
	})
	if err != nil {
		return CompactionResult{}, err
	}

	result, meter, err := runAll(ctx, uncommitted)
	if err != nil {
		return CompactionResult{}, err
	}

	// Once it is written the run has succeeded, so a cancel must not end the wait and say otherwise.
	err = c.db.UpdateTopic(context.WithoutCancel(ctx), t, func(tx *commit.Tx) error {
		if err := cmp.Or(ctx.Err(), checkCompacts(tx, t), c.checkReaders(tx, uncommitted)); err != nil {
			return err
		}
		for _, s := range uncommitted {
			tx.Write(&state.Compact{Ledger: s.ledger.ID, Survivors: s.next, At: time.Now()})
		}
		uncommitted = nil
		return nil
	})
	if err != nil {
		return CompactionResult{}, err
	}
	meter.Finish()
	return result, nil
}

func checkCompacts(tx *commit.Tx, t *state.Topic) error {
	if !tx.State().Config(t).Compaction.Enabled {
		return fault.New(fault.ErrInvalid, "topic %s does not have Compaction.Enabled", t.Name)
	}
	return nil
}

// plan returns the sieve for a partition, and reserves a stream for it if it has anything to do.
func (c *Compactor) plan(tx *commit.Tx, l *state.Ledger, rule tombstoneRule) *sieve {
	s := &sieve{reader: c.reader, ledger: l, policy: tx.State().Config(l.Topic).Compaction, old: l.Survivors, next: l.Survivors}
	if l.Head > s.old.Horizon || s.old.Tombstones > 0 {
		s.next = state.Survivors{Stream: tx.State().LastID + 1, Horizon: l.Head, HorizonBytes: l.Bytes, Forgotten: s.old.Forgotten}
		tx.Write(&state.ReserveStream{ID: s.next.Stream})
		s.inputBytes = s.old.Bytes + l.Bytes - max(s.old.HorizonBytes, l.FloorBytes)
		s.output = tx.NewStreamWriter(s.next.Stream)
	}
	if rule == forgetTombstones {
		s.passed = c.passed(tx, l)
	}
	return s
}

func runAll(ctx context.Context, sieves []*sieve) (result CompactionResult, meter *progress.Meter, err error) {
	var inputBytes int64
	for _, s := range sieves {
		inputBytes += s.inputBytes
	}
	meter = progress.Start(ctx, 2*inputBytes) // a sieve reads its input twice
	for _, s := range sieves {
		scanned, err := s.run(ctx, meter)
		if err != nil {
			return CompactionResult{}, nil, err
		}
		result.Scanned += scanned
		result.Kept += s.next.Records - s.next.Tombstones
	}
	return result, meter, nil
}

// passed returns how far every subscription and every open reader of a partition has come.
func (c *Compactor) passed(tx *commit.Tx, l *state.Ledger) uint64 {
	passed := min(l.Head, c.reader.PassedByAll(tx, l))
	for _, sub := range l.Topic.Subscriptions {
		passed = min(passed, sub.Lanes[l.Lane].Acked.Floor())
	}
	return passed
}

// checkReaders returns errNewReader if someone who began to read during the run would miss a deletion.
func (c *Compactor) checkReaders(tx *commit.Tx, sieves []*sieve) error {
	for _, s := range sieves {
		if s.next.Forgotten > max(s.old.Forgotten, c.passed(tx, s.ledger)) {
			return errNewReader
		}
	}
	return nil
}

// abandon frees the streams of a run that will not be committed.
func (c *Compactor) abandon(sieves []*sieve) {
	tx := c.db.Lock()
	defer tx.Unlock()
	for _, s := range sieves {
		if s.next.Stream != s.old.Stream && s.next.Stream != 0 {
			tx.AbandonStream(s.next.Stream)
		}
	}
}
