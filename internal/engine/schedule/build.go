package schedule

import (
	"cmp"
	"context"
	"slices"

	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/reader"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
)

// Like a compaction, a sort or a merge writes to a stream that no checkpoint refers to, and then
// switches to it in one hold of the lock. A crash before that leaves only chunks for Open to sweep.

// runChunkBytes is small because a queue holds a chunk of every run.
const runChunkBytes = 32 << 10

// A draft is a run that is being written.
type draft struct {
	stream  uint64
	output  *commit.StreamWriter
	count   uint64
	yielder commit.Yielder
}

// newDraft lets go of the lock until its stream is reserved, as the next Open could otherwise give that out again.
func newDraft(tx *commit.Tx) *draft {
	stream := tx.State().LastID + 1
	tx.Write(&state.ReserveStream{ID: stream})
	tx.Sync()
	d := &draft{stream: stream, output: tx.NewStreamWriter(stream)}
	d.output.ChunkBytes = runChunkBytes
	return d
}

func (d *draft) add(ctx context.Context, encoded []byte) error {
	d.yielder.Step()
	d.count++
	return d.output.Add(ctx, record.Record{Seq: d.count, Body: encoded}, record.Head{})
}

// build lets go of the lock while fill writes the run. It then puts the run in the place of what the trims remove.
func (d *draft) build(ctx context.Context, tx *commit.Tx, t *state.Topic, fill func() ([]state.Trim, error)) (err error) {
	var trims []state.Trim
	tx.Unlocked(func() {
		trims, err = fill()
		if err == nil && d.count > 0 {
			err = d.output.Finish(ctx, d.count)
		}
	})
	// These few entries need no admission, which a sort must not wait for.
	err = cmp.Or(err, tx.CheckReadable(ctx), tx.Err())
	// What has gone meanwhile had only messages that have ended.
	trims = slices.DeleteFunc(trims, func(trim state.Trim) bool {
		l := tx.State().Ledger(trim.Ledger)
		return l == nil || l.Floor >= trim.Floor
	})
	if err != nil || len(trims) == 0 {
		tx.AbandonStream(d.stream)
		return err
	}
	if d.count > 0 {
		tx.Write(&state.AddRun{Topic: t.ID, Stream: d.stream, Count: d.count, Bytes: d.output.Totals().Bytes})
	}
	for _, trim := range trims {
		tx.Write(&trim)
	}
	tx.Linger()
	return nil
}

// sortInbox makes a run of the oldest part of a topic's inbox. It lets go of the lock.
func (s *sorter) sortInbox(tx *commit.Tx, t *state.Topic) error {
	ctx, q, inbox := s.scheduler.ctx, newQueue(s.scheduler, t), &t.Timetable.Inbox
	if inbox.Floor == inbox.Head {
		return nil
	}
	tx.BeginSort()
	defer tx.EndSort()
	d := newDraft(tx)
	d.output.Urgent = true
	from, through := inbox.Floor+1, min(tx.Visible(inbox), inbox.Floor+s.sortAt)
	return d.build(ctx, tx, t, func() ([]state.Trim, error) {
		// The turns are sorted apart from the messages, since they are quicker to move.
		encoded := make([][]byte, max(through+1, from)-from)
		turns := make([]record.Turn, 0, len(encoded))
		bytes := 0
		err := q.scanInbox(ctx, from, through, func(message record.Scheduled) bool {
			turns = append(turns, message.Turn)
			encoded[message.Number-from] = message.Encoded
			bytes += len(message.Encoded)
			if bytes >= sortAtBytes {
				through = message.Number
			}
			return bytes < sortAtBytes
		})
		if err != nil {
			return nil, err
		}
		trim, err := q.trimOfInbox(ctx, through)
		if err != nil {
			return nil, err
		}
		slices.SortFunc(turns, record.Turn.Compare)
		for _, turn := range turns {
			if err := d.add(ctx, encoded[turn.Number-from]); err != nil {
				return nil, err
			}
		}
		return []state.Trim{trim}, nil
	})
}

// trimOfInbox returns the entry that removes the inbox's messages up to a number.
func (q *queue) trimOfInbox(ctx context.Context, through uint64) (trim state.Trim, err error) {
	inbox := &q.topic.Timetable.Inbox
	err = q.db.View(ctx, func(tx *commit.Tx) error {
		totals, err := q.reader.TotalsThrough(ctx, tx, reader.Place{Ledger: inbox, Seq: through})
		trim = state.Trim{Ledger: inbox.ID, Floor: through, Bytes: totals.Bytes}
		return err
	})
	return trim, err
}

// mergeRuns makes one run of those that are due for it. It lets go of the lock.
func (s *sorter) mergeRuns(tx *commit.Tx, t *state.Topic) error {
	ctx, q := s.scheduler.ctx, newQueue(s.scheduler, t)
	inputs := s.dueForMerge(t.Timetable)
	if len(inputs) == 0 {
		return nil
	}
	var trims []state.Trim
	for _, run := range inputs {
		trims = append(trims, state.Trim{Ledger: run.ID, Floor: run.Head, Bytes: run.Bytes})
	}
	d := newDraft(tx)
	return d.build(ctx, tx, t, func() ([]state.Trim, error) {
		if err := q.follow(ctx, inputs); err != nil {
			return nil, err
		}
		return trims, s.drain(ctx, q, d)
	})
}

// drain copies all that is pending in a queue to a run. It is called without the lock.
func (s *sorter) drain(ctx context.Context, q *queue, d *draft) error {
	for q.nextDue() != record.Never {
		s.giveWayToSorts(ctx, q.topic)
		taken, err := q.take(ctx, record.Never)
		if err != nil {
			return err
		}
		for _, message := range q.withoutEnded(taken) {
			if err := d.add(ctx, message.Encoded); err != nil {
				return err
			}
		}
	}
	return nil
}
