package letters

import (
	"context"
	"slices"
	"time"

	"github.com/brock/brock/internal/engine/catalog"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/ingest"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
)

// redriveBytes is about how much one commit of a redrive moves.
const redriveBytes = 1 << 20

// Redrive gives the letters with those IDs back to the subscription that failed them. It returns how many it moved.
func (o *Office) Redrive(ctx context.Context, from Source, ids []record.ID) (int, error) {
	all, err := o.redrivable(ctx, from)
	if err != nil {
		return 0, err
	}
	chosen, err := all.only(ids)
	if err != nil {
		return 0, err
	}
	return o.redrive(ctx, from, chosen)
}

// RedriveAll is Redrive for all the letters that are listed now.
func (o *Office) RedriveAll(ctx context.Context, from Source) (int, error) {
	all, err := o.redrivable(ctx, from)
	if err != nil {
		return 0, err
	}
	return o.redrive(ctx, from, all)
}

// redrivable returns a Source's list, if its subscription can take letters back.
func (o *Office) redrivable(ctx context.Context, from Source) (list, error) {
	err := o.db.ViewTopic(ctx, from.anchor(), func(tx *commit.Tx) error {
		if err := tx.Err(); err != nil {
			return err
		}
		_, err := recipient(tx, from)
		return err
	})
	if err != nil {
		return nil, err
	}
	return o.listOf(ctx, from)
}

func recipient(tx *commit.Tx, from Source) (*state.Subscription, error) {
	if from.Origin == nil || from.Origin.Deleted {
		return nil, fault.New(fault.ErrNotFound, "the topic of subscription %s has been deleted, so its dead letters can only be discarded", from.Subscription)
	}
	sub, err := catalog.Subscription(tx, from.Origin, from.Subscription)
	if err == nil && sub.Config.NonDurable {
		return nil, fault.New(fault.ErrInvalid, "%s is NonDurable, so it could lose what is redriven", sub)
	}
	return sub, err
}

// A parcel is the letters that one commit moves.
type parcel struct {
	listings []state.Letter
	bodies   [][]byte
	size     int
}

// add encodes a letter as the message was before it failed, with its first ID and publish time.
func (p *parcel) add(origin *state.Topic, letter Record) {
	m := letter.Message
	m.Properties = letter.originalProperties
	m.SchemaVersion = slices.Index(origin.Schemas(), letter.Schema) + 1
	original := record.Record{Seq: letter.Letter.Seq, Time: letter.Letter.PublishTime.UnixNano(), Body: record.AppendBody(nil, &m)}
	body := record.Wrap(letter.Letter.Partition, original)

	p.listings = append(p.listings, letter.listing)
	p.bodies = append(p.bodies, body)
	p.size += len(body)
}

func (o *Office) redrive(ctx context.Context, from Source, chosen list) (moved int, err error) {
	var p parcel
	send := func() error {
		count, err := o.moveBack(ctx, from, p)
		moved += count
		p = parcel{}
		return err
	}
	for letter, err := range o.read(ctx, chosen, record.ID{}) {
		if err != nil {
			return moved, err
		}
		p.add(from.Origin, letter)
		if p.size < redriveBytes {
			continue
		}
		if err := send(); err != nil {
			return moved, err
		}
	}
	err = send()
	return moved, err
}

// moveBack moves the letters of a parcel that are still listed. Each leaves the list in
// the commit that gives it to the subscription, so no crash or second redrive can lose or repeat it.
func (o *Office) moveBack(ctx context.Context, from Source, p parcel) (int, error) {
	if err := o.db.CheckIntake(p.size); err != nil {
		return 0, err
	}
	var bodies [][]byte
	err := o.db.UpdateTopicBytes(ctx, from.Origin, p.size, func(tx *commit.Tx) error {
		sub, err := recipient(tx, from)
		if err != nil {
			return err
		}
		for i, listing := range p.listings {
			if isListed(tx, listing) {
				tx.Write(&state.UnlistLetter{Letter: listing})
				bodies = append(bodies, p.bodies[i])
			}
		}
		ingest.Append(tx, &sub.Redriven, bodies, time.Now())
		return nil
	})
	if err != nil {
		return 0, err
	}
	return len(bodies), nil
}
