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
	Sender   string
	Messages []Message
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
			return in.writeNumbered(tx, p, b, sent.Sender, numbers)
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
func (in *Intake) knownAmong(t *state.Topic, sent *Numbered) cursor.Ranges {
	lowest := uint64(record.MaxSeq)
	for _, number := range sent.Numbers {
		lowest = min(lowest, number)
	}
	tx := in.db.Lock()
	defer tx.Unlock()
	if sender := t.Senders[sent.Sender]; sender != nil && lowest <= sender.Numbers.Last() {
		return sender.Numbers.Clone()
	}
	return cursor.Ranges{}
}

func (in *Intake) writeNumbered(tx *commit.Tx, p *Producer, b *batch, sender string, numbers cursor.Ranges) error {
	t := p.topic
	if err := checkRoomForSender(tx, t, sender); err != nil {
		return err
	}
	if err := in.writeBatch(tx, t, p, b); err != nil {
		return err
	}
	now := time.Now().UnixNano()
	tx.Write(&state.RememberNumbers{Topic: t.ID, Sender: sender, Time: now, Numbers: numbers})
	if tx.Err() != nil {
		return nil // the commit reports it
	}
	if through := gapsToClose(&t.Senders[sender].Numbers); through > 0 {
		tx.Write(&state.RememberNumbers{Topic: t.ID, Sender: sender, Time: now, Numbers: cursor.Through(through)})
	}
	return nil
}

// gapsToClose returns the number up to which all are to count as stored, so that the set stays small, or else 0.
func gapsToClose(numbers *cursor.Ranges) (through uint64) {
	floor := numbers.Floor()
	if numbers.Len()-floor <= limit.NumberGaps {
		return 0
	}
	gaps := 0
	for _, last := range numbers.Within(floor+1, record.MaxSeq) {
		gaps++
		if gaps == limit.NumberGaps/2 {
			through = last
		}
	}
	if gaps <= limit.NumberGaps {
		return 0
	}
	return through
}

// TakeName is for a producer that is opened under a name which others may have had. It returns the incarnation that the producer
// is to show when it comes back. One that shows an earlier one is outdated: another has used the numbers that it will go on with.
func TakeName(tx *commit.Tx, t *state.Topic, sender string, shown uint64) (incarnation uint64, isOutdated bool) {
	var current uint64
	if known := t.Senders[sender]; known != nil {
		current = known.Incarnation
	}
	if shown != 0 && current != 0 {
		return shown, shown != current
	}
	// The time is one that no producer has had, even if the topic has forgotten the name since.
	now := time.Now().UnixNano()
	incarnation = cmp.Or(shown, max(uint64(now), current+1))
	if checkRoomForSender(tx, t, sender) == nil { // otherwise its sends are refused
		tx.Write(&state.RememberNumbers{Topic: t.ID, Sender: sender, Time: now, Incarnation: incarnation})
	}
	return incarnation, false
}

// HighestNumber returns the highest that a topic remembers of a sender, or 0.
func HighestNumber(_ *commit.Tx, t *state.Topic, sender string) uint64 {
	if known := t.Senders[sender]; known != nil {
		return known.Numbers.Last()
	}
	return 0
}
