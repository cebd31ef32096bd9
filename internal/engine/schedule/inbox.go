package schedule

import (
	"cmp"
	"context"
	"slices"

	"github.com/brock/brock/internal/codec"
	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/engine/reader"
	"github.com/brock/brock/internal/record"
)

// numbersPerLook bounds the part of Timetable.Ended that is copied in one hold of the lock.
const numbersPerLook = 16 << 10

// scanInbox calls visit for each pending message of the inbox from one number through another, until that returns false.
// It does not read the chunks in which all have ended, and it passes over those that are sorted meanwhile.
func (q *queue) scanInbox(ctx context.Context, from, through uint64, visit func(record.Scheduled) (more bool)) error {
	tt := q.topic.Timetable
	scanner := q.reader.Scan(reader.Place{Ledger: &tt.Inbox, Seq: from}, through)
	for from <= through {
		var pending cursor.Ranges
		pending, from = q.pendingFrom(from, through)
		for first, last := range pending.Within(1, through) {
			scanner.Seek(first)
			scanner.SetEnd(last)
			for {
				s, found, err := readNext(ctx, scanner)
				if err != nil {
					return err
				}
				if !found {
					break
				}
				if !visit(s) {
					return nil
				}
			}
		}
	}
	return nil
}

// pendingFrom returns the first pending numbers of the inbox in a range, and the number at which to go on.
func (q *queue) pendingFrom(from, through uint64) (pending cursor.Ranges, next uint64) {
	tx := q.db.Lock()
	defer tx.Unlock()
	tt := q.topic.Timetable
	from = tt.Ended.NextMissing(max(from, tt.Inbox.Floor+1))
	to := min(through, from+numbersPerLook)
	next = from
	for first, last := range tt.Ended.Within(from, to) {
		pending.Add(next, first-1)
		next = last + 1
	}
	pending.Add(next, to)
	return pending, to + 1
}

// readFromInbox fills in the messages at some indexes, which have only their turns. It reads them in the order of the inbox, so each chunk once.
func (q *queue) readFromInbox(ctx context.Context, taken []record.Scheduled, unread []int) error {
	slices.SortFunc(unread, func(a, b int) int { return cmp.Compare(taken[a].Number, taken[b].Number) })
	scanner := q.reader.Scan(reader.Place{Ledger: &q.topic.Timetable.Inbox}, 0)
	for _, i := range unread {
		scanner.Seek(taken[i].Number)
		scanner.SetEnd(taken[i].Number)
		s, found, err := readNext(ctx, scanner)
		if err != nil {
			return err
		}
		if !found {
			return errMoved
		}
		taken[i] = s
	}
	return nil
}

func readNext(ctx context.Context, scanner *reader.Scanner) (s record.Scheduled, found bool, err error) {
	if found, err := scanner.Forward(ctx); !found {
		return record.Scheduled{}, false, err
	}
	s, err = record.ParseScheduled(scanner.Current().Body)
	isInbox := scanner.Ledger() == &scanner.Ledger().Topic.Timetable.Inbox
	if err == nil && isInbox && s.Number != scanner.Current().Seq {
		err = codec.ErrMalformed
	}
	if err != nil {
		return record.Scheduled{}, false, reader.Corrupt(scanner.Ledger(), scanner.Current().Seq, err)
	}
	return s, true, nil
}
