package ingest

// A publisher in another process cannot tell a lost call from a lost answer, so it sends the call again. It numbers
// its calls, and the topic remembers each in the frame of its messages, until the publisher has confirmed the answer.
// That takes no dedup key, so it costs little and does not depend on the topic's DedupWindow.

import (
	"context"
	"maps"
	"math"
	"time"

	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/limit"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
)

// A Call is one publish of a sender.
type Call struct {
	// Sender is empty for a call that is never sent again.
	Sender string
	// Number counts from 1, and rises with each of the sender's calls.
	Number uint64
	// Confirmed is the number up to which the sender wants no more answers.
	Confirmed uint64
	Messages  []Message
}

// An Answer says what has become of a Call.
type Answer struct {
	// IDs are from record.AppendIDs. They are missing for a repeat of a call that has been confirmed.
	IDs []byte
	// Repeat says that the call had been made before, so nothing was written.
	Repeat bool
	// Receipt tells when the messages are durable.
	Receipt *commit.Receipt
}

// PublishOnce is PublishAsync for a call that may have been made before.
func (in *Intake) PublishOnce(ctx context.Context, t *state.Topic, call *Call) (answer Answer, err error) {
	write := func(b *batch) (err error) {
		answer.Receipt, err = in.db.SubmitTopicBytes(ctx, t, b.writtenBytes(), func(tx *commit.Tx) error {
			if answer.recall(tx, t, call) {
				return nil
			}
			return in.writeCall(tx, t, call, b, &answer)
		})
		return err
	}
	refusal := in.publish(ctx, t, nil, len(call.Messages), func(i int) Message { return call.Messages[i] }, func(int, Placement) {}, write)
	if refusal == nil || call.Sender == "" {
		return answer, refusal
	}

	// A call that was stored the first time must not seem refused because the disk has filled since, or the schema has changed.
	answer = Answer{}
	answer.Receipt, err = in.db.SubmitTopicBytes(ctx, t, 0, func(tx *commit.Tx) error {
		if answer.recall(tx, t, call) {
			return nil
		}
		return refusal
	})
	return answer, err
}

// recall fills in the answer to a call that has been made before, and reports whether it has.
func (a *Answer) recall(_ *commit.Tx, t *state.Topic, call *Call) bool {
	sender := t.Senders[call.Sender]
	if sender == nil {
		return false
	}
	i, found := sender.Find(call.Number)
	if found {
		a.IDs = sender.Calls[i].IDs
	}
	a.Repeat = found || call.Number <= sender.Confirmed
	return a.Repeat
}

func (in *Intake) writeCall(tx *commit.Tx, t *state.Topic, call *Call, b *batch, answer *Answer) error {
	if err := checkSender(tx, t, call); err != nil {
		return err
	}
	if err := in.writeBatch(tx, t, nil, b); err != nil {
		return err
	}
	ids := make([]record.ID, len(b.messages))
	for i := range ids {
		ids[i] = b.messages[i].ID
	}
	answer.IDs = record.AppendIDs(nil, ids)
	if call.Sender != "" {
		tx.Write(&state.RememberCall{
			Topic: t.ID, Sender: call.Sender, Time: time.Now().UnixNano(), Confirmed: call.Confirmed,
			Call: state.Call{Number: call.Number, IDs: answer.IDs},
		})
	}
	return nil
}

// checkSender refuses a call that would make a topic remember too much.
func checkSender(tx *commit.Tx, t *state.Topic, call *Call) error {
	switch {
	case call.Sender == "":
		return nil
	case call.Number > call.Confirmed && call.Number-call.Confirmed > limit.UnconfirmedCalls:
		return fault.New(fault.ErrTooLarge, "a client may have %d calls unanswered", limit.UnconfirmedCalls)
	}
	return checkRoomForSender(tx, t, call.Sender)
}

func checkRoomForSender(_ *commit.Tx, t *state.Topic, sender string) error {
	if t.Senders[sender] == nil && len(t.Senders) >= limit.Senders {
		return fault.New(fault.ErrBusy, "topic %s remembers %d remote publishers, which is the limit; one that is not closed is forgotten after %v",
			t.Name, limit.Senders, limit.SenderLife)
	}
	return nil
}

// Retirement is how long a sender that has left for good is remembered. A call on a connection that it had lost may still arrive.
const Retirement = time.Minute

// RetireSender has a sender be forgotten after that time, and not after limit.SenderLife. It waits for no sync.
func (in *Intake) RetireSender(t *state.Topic, sender string, after time.Duration) {
	tx := in.db.Lock()
	defer tx.Unlock()
	if !tx.Closed() && !t.Deleted && t.Senders[sender] != nil {
		almostExpired := time.Now().Add(after - limit.SenderLife)
		tx.Write(&state.RememberCall{Topic: t.ID, Sender: sender, Time: almostExpired.UnixNano(), Confirmed: math.MaxUint64})
		tx.Linger()
	}
}

// ExpireSenders forgets a topic's senders that have made no call for limit.SenderLife. It may let go of the lock.
func ExpireSenders(tx *commit.Tx, t *state.Topic, now time.Time) {
	cutoff := now.Add(-limit.SenderLife).UnixNano()
	for name, sender := range commit.Paced(tx, maps.All(t.Senders)) {
		if sender.Time < cutoff && !t.Deleted && !tx.Closed() {
			tx.Write(&state.ForgetSender{Topic: t.ID, Sender: name})
		}
	}
}
