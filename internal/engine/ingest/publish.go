// Package ingest takes messages in: from publishers, and from handlers that emit.
//
// All that grows with a message happens before the lock is taken: it is held against
// the limits, checked against its schema and encoded into a batch. Under the lock, the
// batch is admitted, deduplicated, routed to partitions and written.
package ingest

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/brock/brock/internal/engine/catalog"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/keys"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
)

// ErrStale says that something was prepared without the lock, against a state that has
// changed since. Whoever gets it prepares again, so it never reaches a user.
var ErrStale = errors.New("prepared against a state that has changed")

// Message is a message on its way in.
type Message struct {
	record.Message
	Schema   string
	DedupKey string
	Schedule *Schedule
	// MayMisfit has a payload that does not fit its schema be stored with no version, and not be refused.
	MayMisfit bool
}

// An Intake takes messages into one store.
type Intake struct {
	db           *commit.DB
	catalog      *catalog.Catalog
	keeper       *keys.Keeper
	batches      batchPool
	schemas      registry
	timekeeper   Timekeeper
	producers    producers
	producerLeft commit.Signal
	room         commit.Signal
	future       futureWarnings
	refusals     refusals
}

// New returns an Intake. The root package documents maxMessageBytes.
func New(db *commit.DB, topics *catalog.Catalog, keeper *keys.Keeper, maxMessageBytes int) *Intake {
	return &Intake{
		db:        db,
		catalog:   topics,
		keeper:    keeper,
		batches:   batchPool{maxMessageBytes: maxMessageBytes},
		schemas:   registry{db: db},
		producers: producers{},
	}
}

// A Placement is what has become of one message.
type Placement struct {
	ID        record.ID
	Duplicate bool
}

// Publish stores count messages in one commit, for a producer that may be nil.
// It asks for each message by its index, perhaps more than once, and then gives each its placement.
func (in *Intake) Publish(ctx context.Context, t *state.Topic, p *Producer, count int, message func(int) Message, placed func(int, Placement)) error {
	return in.publish(ctx, t, p, count, message, placed, func(b *batch) error {
		return in.db.UpdateTopicBytes(ctx, t, b.writtenBytes(), func(tx *commit.Tx) error { return in.writeBatch(tx, t, p, b) })
	})
}

// PublishAsync is Publish that returns as soon as the messages are written. The receipt tells when they are durable.
func (in *Intake) PublishAsync(ctx context.Context, t *state.Topic, count int, message func(int) Message, placed func(int, Placement)) (*commit.Receipt, error) {
	var receipt *commit.Receipt
	err := in.publish(ctx, t, nil, count, message, placed, func(b *batch) (err error) {
		receipt, err = in.db.SubmitTopicBytes(ctx, t, b.writtenBytes(), func(tx *commit.Tx) error { return in.writeBatch(tx, t, nil, b) })
		return err
	})
	return receipt, err
}

// publish stages a batch for write, again if it proves stale.
func (in *Intake) publish(ctx context.Context, t *state.Topic, p *Producer, count int, message func(int) Message, placed func(int, Placement), write func(*batch) error) error {
	if err := checkCount(count); err != nil {
		return in.refusals.note(t.Name, err)
	}
	for {
		b := in.batches.get(in.schemas.versionsOf(t.Name, t))
		err := b.fill(count, message, p)
		if err == nil {
			in.awaitSorting(ctx, b)
			err = in.searchAndWrite(b, write)
		}
		if err == nil {
			for i := range b.messages {
				placed(i, b.messages[i].Placement)
			}
		}
		in.batches.put(b)
		if !errors.Is(err, ErrStale) {
			return in.refusals.note(t.Name, err)
		}
	}
}

func (in *Intake) searchAndWrite(b *batch, write func(*batch) error) error {
	if err := in.db.CheckIntake(len(b.bodies)); err != nil {
		return err
	}
	for {
		if err := write(b); !errors.Is(err, errUnsearched) {
			return err
		}
		if err := b.searchLayers(in.keeper); err != nil {
			return err
		}
	}
}

// PublishAcross stores messages for any topics in one commit, and gives each its placement.
func (in *Intake) PublishAcross(ctx context.Context, emissions []Emission, placed func(int, Placement)) error {
	for {
		outs, err := in.Stage(ctx, nil, emissions)
		if err == nil {
			err = in.db.UpdateBytes(ctx, outs.Bytes(), func(tx *commit.Tx) error {
				now := time.Now()
				if err := outs.Check(tx, now); err != nil {
					return err
				}
				outs.Write(tx, now)
				return nil
			})
		}
		if err == nil {
			for _, b := range outs.batches {
				for _, m := range b.messages {
					placed(m.index, m.Placement)
				}
			}
		}
		outs.Free()
		if !errors.Is(err, ErrStale) {
			return in.refusals.note("", err)
		}
	}
}

func (in *Intake) writeBatch(tx *commit.Tx, t *state.Topic, p *Producer, b *batch) error {
	if err := cmp.Or(in.producers.check(tx, t, p), b.versions.checkCurrent(tx, t), b.checkSearched(tx, t)); err != nil {
		return err
	}
	now := time.Now()
	if err := in.checkRoom(tx, t, b, now); err != nil {
		return err
	}
	in.write(tx, t, b, now)
	return nil
}
