package ingest

// A Pulsar producer numbers its messages, and sends again those that have no receipt. The topic remembers the numbers in
// the frame of their messages. The highest alone would not do, since a client that batches by key sends them out of order.

import (
	"cmp"
	"context"
	"time"

	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/limit"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
)

// Numbered is messages of one producer, whose calls come one after another.
type Numbered struct {
	// Sender is the name under which the numbers are remembered. If it is empty they are not, and no message is a repeat.
	Sender string
	// Incarnation is from TakeName, or 0.
	Incarnation uint64
	Messages    []Message
	// Numbers has one for each message. A message whose number is 0, or above record.MaxSeq, is never a repeat.
	Numbers []uint64
}

// Stored says what has become of Numbered messages.
type Stored struct {
	// First is the sequence of the first of them, which the others follow. It is 0 if some are repeats, or are scheduled.
	First uint64
	// Repeats counts those that had been stored before.
	Repeats int
	// Receipt tells when all of them are durable.
	Receipt *commit.Receipt
}

// PublishNumbered is PublishAsync for a producer of one partition. It leaves out the messages whose numbers have been stored.
func (in *Intake) PublishNumbered(ctx context.Context, p *Producer, sent *Numbered) (stored Stored, err error) {
	t := p.topic
	fresh, numbers := in.sift(t, sent)
	stored.Repeats = len(sent.Messages) - len(fresh)
	if len(fresh) == 0 {
		// The first copies may not be durable yet.
		stored.Receipt, err = in.db.SubmitTopicBytes(ctx, t, 0, func(*commit.Tx) error { return nil })
		return stored, err
	}
	write := func(b *batch) (err error) {
		stored.Receipt, err = in.db.SubmitTopicBytes(ctx, t, b.writtenBytes(), func(tx *commit.Tx) error {
			if numbers.Len() == 0 {
				return in.writeBatch(tx, t, p, b)
			}
			return in.writeNumbered(tx, p, b, sent, numbers)
		})
		return err
	}
	err = in.publish(ctx, t, p, len(fresh), func(i int) Message { return sent.Messages[fresh[i]] }, func(i int, placed Placement) {
		if i == 0 && stored.Repeats == 0 {
			stored.First = placed.ID.Seq
		}
	}, write)
	return stored, err
}

// sift returns the indices of the messages that are not repeats, and the numbers to remember of them.
func (in *Intake) sift(t *state.Topic, sent *Numbered) (fresh []int, numbers cursor.Ranges) {
	known := in.knownAmong(t, sent)
	fresh = make([]int, 0, len(sent.Messages))
	for i, number := range sent.Numbers {
		isRemembered := sent.Sender != "" && 0 < number && number <= record.MaxSeq
		if isRemembered && known.Has(number) {
			continue
		}
		fresh = append(fresh, i)
		if isRemembered {
			numbers.Add(number, number)
		}
	}
	return fresh, numbers
}

// knownAmong returns a set that has those of the numbers which have been stored. It is mostly empty.
func (in *Intake) knownAmong(t *state.Topic, sent *Numbered) (known cursor.Ranges) {
	lowest, highest := uint64(record.MaxSeq), uint64(0)
	for _, number := range sent.Numbers {
		lowest, highest = min(lowest, number), max(highest, number)
	}
	tx := in.db.Lock()
	defer tx.Unlock()
	if sender := t.Senders[sent.Sender]; sender != nil {
		for first, last := range sender.Numbers.Within(lowest, highest) {
			known.Add(first, last)
		}
	}
	return known
}

func (in *Intake) writeNumbered(tx *commit.Tx, p *Producer, b *batch, sent *Numbered, numbers cursor.Ranges) error {
	t := p.topic
	if err := checkRoomForSender(tx, t, sent.Sender); err != nil {
		return err
	}
	if err := in.writeBatch(tx, t, p, b); err != nil {
		return err
	}
	entry := &state.RememberNumbers{Topic: t.ID, Sender: sent.Sender, Time: time.Now().UnixNano(), Numbers: numbers}
	if t.Senders[sent.Sender] == nil { // the producer may have been silent for so long that its name was forgotten
		entry.Incarnation = sent.Incarnation
	}
	tx.Write(entry)
	if tx.Err() != nil {
		return nil // the commit reports it
	}
	if through := gapsToClose(&t.Senders[sent.Sender].Numbers); through > 0 {
		tx.Write(&state.RememberNumbers{Topic: t.ID, Sender: sent.Sender, Time: entry.Time, Numbers: cursor.Through(through)})
	}
	return nil
}

// gapsToClose returns the number up to which all are to count as stored, so that the set stays small, or else 0.
func gapsToClose(numbers *cursor.Ranges) uint64 {
	gaps := numbers.Runs()
	if numbers.Has(1) {
		gaps-- // the first run has none before it
	}
	if gaps <= limit.NumberGaps {
		return 0
	}
	closed := 0
	for _, last := range numbers.Within(numbers.Floor()+1, record.MaxSeq) {
		closed++
		if closed == limit.NumberGaps/2 {
			return last
		}
	}
	return 0
}

// TakeName is for a producer that is opened under a name which others may have had. It stores and
// returns the incarnation that the producer is to show when it comes back. If that is 0, it makes a new one.
func TakeName(tx *commit.Tx, t *state.Topic, sender string, incarnation uint64) uint64 {
	incarnation = cmp.Or(incarnation, newIncarnation(tx, t, sender))
	known := t.Senders[sender]
	isNews := known == nil || known.Incarnation != incarnation
	if isNews && checkRoomForSender(tx, t, sender) == nil { // without room, its sends are refused
		tx.Write(&state.RememberNumbers{Topic: t.ID, Sender: sender, Time: time.Now().UnixNano(), Incarnation: incarnation})
	}
	return incarnation
}

// newIncarnation goes by the time, which no producer has had even if the name has been forgotten, the topic deleted or the store restored since.
func newIncarnation(_ *commit.Tx, t *state.Topic, sender string) uint64 {
	now := uint64(time.Now().UnixNano())
	if known := t.Senders[sender]; known != nil {
		return max(now, known.Incarnation+1)
	}
	return now
}

// NameHasPassedOn reports whether the numbers that a topic remembers under a name may be another producer's
// than the one that comes back with this incarnation. It has 0 if it was opened while nothing was deduplicated.
func NameHasPassedOn(_ *commit.Tx, t *state.Topic, sender string, shown uint64) bool {
	known := t.Senders[sender]
	return known != nil && (shown == 0 || shown != known.Incarnation)
}

// HighestNumber returns the highest that a topic remembers of a sender, or 0.
func HighestNumber(_ *commit.Tx, t *state.Topic, sender string) uint64 {
	if known := t.Senders[sender]; known != nil {
		return known.Numbers.Last()
	}
	return 0
}
