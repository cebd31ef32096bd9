package schedule

import (
	"container/heap"
	"context"
	"errors"
	"slices"

	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/reader"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
)

// A take ends at either of these, so that releasing it holds the lock for well under a millisecond.
const (
	takeCount = 1024
	takeBytes = 512 << 10
)

// errMoved says that a message has been sorted into a run since the queue was refreshed.
var errMoved = errors.New("the message has been moved")

// A queue walks a timetable, soonest first, by merging its runs with an index of its inbox.
// It is for one goroutine, and takes the lock only for moments. It may yield messages that have ended.
type queue struct {
	db     *commit.DB
	reader *reader.Reader
	topic  *state.Topic
	after  record.Turn // it leaves out the turns up to this one

	runs     []*runReader
	unsorted index
	indexed  uint64 // the last number that the index has been offered
	floor    uint64 // of the inbox, when it was last looked at
}

func newQueue(s *Scheduler, t *state.Topic) *queue {
	return &queue{db: s.db, reader: s.reader, topic: t}
}

// takeDue returns the next messages that are due by a time, or none if no more are.
//
// A sort or a merge can move messages from under the queue. It then starts again, from the front or from q.after.
func (q *queue) takeDue(ctx context.Context, by int64) ([]record.Scheduled, error) {
	for {
		var taken []record.Scheduled
		through, err := q.newest(ctx)
		if err != nil {
			return nil, err
		}
		if err = q.refresh(ctx, through); err == nil {
			taken, err = q.take(ctx, by)
		}
		if !wasMoved(err) {
			return taken, err
		}
		q.runs, q.unsorted, q.indexed = nil, nil, 0
	}
}

// wasMoved reports whether a read has failed only because its ledger has been trimmed or dropped.
func wasMoved(err error) bool { return errors.Is(err, errMoved) || errors.Is(err, fault.ErrNotFound) }

// newest waits until all that has been scheduled is durable, and returns the last number.
func (q *queue) newest(ctx context.Context) (number uint64, err error) {
	err = q.db.ViewTopic(ctx, q.topic, func(tx *commit.Tx) error {
		inbox := &q.topic.Timetable.Inbox
		if tx.Visible(inbox) < inbox.Head {
			tx.Sync()
		}
		number = tx.Visible(inbox)
		return nil
	})
	return number, err
}

// refresh brings the queue up to date. It looks at the runs last, so that whatever left the inbox while that was read is in one of them.
func (q *queue) refresh(ctx context.Context, through uint64) error {
	err := q.scanInbox(ctx, q.indexed+1, through, func(s record.Scheduled) bool {
		// A cron that has fired meanwhile may be due again before q.after.
		if s.Compare(q.after) > 0 || len(s.Cron) > 0 {
			heap.Push(&q.unsorted, reference{s.Turn, len(s.Encoded)})
		}
		return true
	})
	if err != nil {
		return err
	}
	q.indexed = through

	tx := q.db.Lock()
	runs, floor := q.topic.Timetable.Runs, q.topic.Timetable.Inbox.Floor
	tx.Unlock()
	if floor != q.floor {
		q.floor = floor
		q.unsorted = slices.DeleteFunc(q.unsorted, func(r reference) bool { return r.Number <= floor })
		heap.Init(&q.unsorted)
	}
	return q.follow(ctx, runs)
}

// follow makes the queue read exactly those runs.
func (q *queue) follow(ctx context.Context, runs []*state.Ledger) error {
	if slices.EqualFunc(q.runs, runs, func(r *runReader, run *state.Ledger) bool { return r.ledger == run }) {
		return nil
	}
	q.runs = slices.DeleteFunc(q.runs, func(r *runReader) bool { return !slices.Contains(runs, r.ledger) })
	for _, run := range runs {
		if slices.ContainsFunc(q.runs, func(r *runReader) bool { return r.ledger == run }) {
			continue
		}
		r, err := q.openRun(ctx, run)
		if err != nil {
			return err
		}
		q.runs = append(q.runs, r)
	}
	return nil
}

// soonest returns the next turn, and the run that has it or nil for the inbox.
func (q *queue) soonest() (record.Turn, *runReader) {
	turn := record.Turn{Due: record.Never}
	if len(q.unsorted) > 0 {
		turn = q.unsorted[0].Turn
	}
	var from *runReader
	for _, run := range q.runs {
		if run.head.Compare(turn) < 0 {
			turn, from = run.head.Turn, run
		}
	}
	return turn, from
}

// nextDue returns when the next message is due, or record.Never.
func (q *queue) nextDue() int64 {
	turn, _ := q.soonest()
	return turn.Due
}

// take is takeDue for a queue that is up to date.
func (q *queue) take(ctx context.Context, by int64) (taken []record.Scheduled, err error) {
	var unread []int // those of taken that are in the inbox
	for bytes := 0; len(taken) < takeCount && bytes < takeBytes; {
		turn, run := q.soonest()
		if turn.Due > by || turn.Due == record.Never {
			break
		}
		if run == nil {
			unread = append(unread, len(taken))
			taken = append(taken, record.Scheduled{Turn: turn})
			bytes += heap.Pop(&q.unsorted).(reference).bytes
			continue
		}
		taken = append(taken, run.head)
		bytes += len(run.head.Encoded)
		if err := run.advance(ctx); err != nil {
			return nil, err
		}
	}
	return taken, q.readFromInbox(ctx, taken, unread)
}

// withoutEnded drops the messages that have been released or cancelled.
func (q *queue) withoutEnded(taken []record.Scheduled) []record.Scheduled {
	tx := q.db.Lock()
	defer tx.Unlock()
	return slices.DeleteFunc(taken, func(s record.Scheduled) bool { return !q.topic.Timetable.IsPending(s.Number) })
}
