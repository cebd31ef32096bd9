package brock

import (
	"context"
	"iter"

	"github.com/brock/brock/internal/engine/letters"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/record"
)

// DeadLetter says what happens to a message whose attempts are used up.
//
// The copy to the dead-letter topic and the ack are one commit, so there is
// exactly one copy, and no limit can refuse it. The copy keeps the message and
// adds properties that start with "brock.dlq.".
type DeadLetter struct {
	// Topic is an ordinary topic, which several subscriptions may share. A bare
	// name is in the source topic's namespace. The default is
	// "<topic>-<subscription>-DLQ", shortened with a hash if that is too long.
	Topic string
	// InitialSubscription names a durable subscription on Topic, made by Subscribe if it is missing.
	InitialSubscription string
	// Drop counts and discards such messages instead. It excludes the other fields.
	Drop bool
}

// DeadRecord is a dead letter.
type DeadRecord struct {
	// Record is the copy as stored on the dead-letter topic.
	Record
	OriginTopic  string
	OriginID     ID
	Subscription string
	Attempts     int
	// Cause is the text of the last attempt's error, cut at 4 KiB.
	Cause string
}

// DeadLetters yields the dead letters of one of this topic's subscriptions that
// nobody has dealt with, oldest first in each partition. An error is the last thing yielded.
//
// A letter leaves the list when it is redriven or discarded, or when the
// dead-letter topic has durable subscriptions and all have acked it.
func (t *Topic) DeadLetters(ctx context.Context, subscription string) iter.Seq2[DeadRecord, error] {
	return convertSeq(t.engine.Letters.List(ctx, t.lettersOf(subscription), record.ID{}), newDeadRecord)
}

func (t *Topic) lettersOf(subscription string) letters.Source {
	return letters.Source{Origin: t.state, Subscription: subscription}
}

func newDeadRecord(d letters.Record) DeadRecord {
	return DeadRecord{
		Record:       newRecord(d.Record),
		OriginTopic:  d.Letter.Topic,
		OriginID:     ID{d.Letter.Partition, d.Letter.Seq},
		Subscription: d.Letter.Subscription,
		Attempts:     d.Letter.Attempts,
		Cause:        d.Letter.Cause,
	}
}

// Redrive gives dead letters back to the subscription that failed them, and to
// no other. Each arrives as it first did, with its first ID and attempts from 1.
//
// The IDs are those of [DeadRecord]; ones that are not listed are passed over.
// It returns how many it moved. Each letter moves and leaves the list in one
// commit, so after an error it is safe to call again. A NonDurable subscription
// is [ErrInvalid], as it could lose them.
func (t *Topic) Redrive(ctx context.Context, subscription string, ids ...ID) (int, error) {
	return t.engine.Letters.Redrive(ctx, t.lettersOf(subscription), convert(ids, ID.internal))
}

// RedriveAll is [Topic.Redrive] for every letter that is listed at the time of the call.
func (t *Topic) RedriveAll(ctx context.Context, subscription string) (int, error) {
	return t.engine.Letters.RedriveAll(ctx, t.lettersOf(subscription))
}

// Discard takes dead letters off the list without delivering them, and returns
// how many were on it. Subscriptions on the dead-letter topic still get them.
func (t *Topic) Discard(ctx context.Context, subscription string, ids ...ID) (int, error) {
	return t.engine.Letters.Discard(ctx, t.lettersOf(subscription), convert(ids, ID.internal))
}

// DeadLetterList is the dead letters that one subscription has on one dead-letter topic.
// It reaches those that [Topic.DeadLetters] cannot, such as the ones of a deleted topic.
//
// Its fields describe it as [Log.DeadLetterLists] found it. The methods of one from elsewhere return [ErrInvalid].
type DeadLetterList struct {
	// OriginTopic is where they failed. It is empty if that topic has been deleted.
	OriginTopic  string
	Subscription string
	// Topic is the dead-letter topic. No two letters on it have the same ID.
	Topic string
	Count int64
	// Redrivable says that the subscription exists, and is durable.
	Redrivable bool

	office *letters.Office
	source letters.Source
}

var errNoList = fault.New(fault.ErrInvalid, "the DeadLetterList did not come from Log.DeadLetterLists")

// DeadLetterLists returns every list that has a letter, sorted by OriginTopic, Subscription and Topic. It reads no message.
func (l *Log) DeadLetterLists() []*DeadLetterList {
	return convert(l.engine.Letters.Census(), func(t letters.Tally) *DeadLetterList {
		return &DeadLetterList{
			OriginTopic:  t.OriginName(),
			Subscription: t.Subscription,
			Topic:        t.Holder.Name,
			Count:        t.Count,
			Redrivable:   t.Redrivable,
			office:       l.engine.Letters,
			source:       t.Source,
		}
	})
}

// Read yields the letters that are on the list when the loop starts, by partition and then by
// sequence. It starts behind the ID after, so the zero ID gives all. An error is the last thing yielded.
func (list *DeadLetterList) Read(ctx context.Context, after ID) iter.Seq2[DeadRecord, error] {
	if list.office == nil {
		return func(yield func(DeadRecord, error) bool) { yield(DeadRecord{}, errNoList) }
	}
	return convertSeq(list.office.List(ctx, list.source, after.internal()), newDeadRecord)
}

// Redrive is [Topic.Redrive] for letters of this list.
func (list *DeadLetterList) Redrive(ctx context.Context, ids ...ID) (int, error) {
	if list.office == nil {
		return 0, errNoList
	}
	return list.office.Redrive(ctx, list.source, convert(ids, ID.internal))
}

// Discard is [Topic.Discard] for letters of this list.
func (list *DeadLetterList) Discard(ctx context.Context, ids ...ID) (int, error) {
	if list.office == nil {
		return 0, errNoList
	}
	return list.office.Discard(ctx, list.source, convert(ids, ID.internal))
}

func (id ID) internal() record.ID { return record.ID(id) }
