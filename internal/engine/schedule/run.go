package schedule

import (
	"context"

	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/reader"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
)

// A runReader walks one run.
type runReader struct {
	ledger  *state.Ledger
	scanner *reader.Scanner
	head    record.Scheduled // the next message; it is due at record.Never when there is none

	// These say how far it has gone, as a Trim does.
	passed      uint64
	passedBytes int64
}

// openRun returns a reader whose head is the run's first message that comes after q.after.
func (q *queue) openRun(ctx context.Context, run *state.Ledger) (r *runReader, err error) {
	err = q.db.View(ctx, func(tx *commit.Tx) error {
		from := reader.Place{Ledger: run, Seq: run.Floor + 1}
		r = &runReader{ledger: run, passedBytes: run.FloorBytes}
		if q.after != (record.Turn{}) {
			from.Seq, err = q.reader.Search(ctx, tx, from, run.Head, func(stored record.Record) bool {
				s, err := record.ParseScheduled(stored.Body)
				return err != nil || s.Compare(q.after) > 0 // reading it will report an error
			})
		}
		r.scanner = q.reader.Scan(from, run.Head)
		return err
	})
	if err != nil {
		return nil, err
	}
	return r, r.advance(ctx)
}

func (r *runReader) advance(ctx context.Context) error {
	r.passedBytes += int64(len(r.head.Encoded))
	head, found, err := readNext(ctx, r.scanner)
	if found {
		r.head = head
		r.passed = r.scanner.Current().Seq - 1
	} else {
		r.head = record.Scheduled{Turn: record.Turn{Due: record.Never}}
		r.passed = r.scanner.Position() - 1
	}
	return err
}

// trimPassed is for a reader all of whose messages so far have ended. It waits until there is a chunk's worth, or the whole run.
func (r *runReader) trimPassed(tx *commit.Tx) {
	run := r.ledger
	isWorthIt := r.passed == run.Head || r.passedBytes-run.FloorBytes >= record.ChunkSize
	if isWorthIt && r.passed > run.Floor && tx.State().Ledger(run.ID) == run {
		tx.Write(&state.Trim{Ledger: run.ID, Floor: r.passed, Bytes: r.passedBytes})
	}
}
