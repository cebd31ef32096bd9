package ingest

import (
	"context"
	"errors"
	"slices"

	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/name"
	"github.com/brock/brock/internal/state"
)

// A Claim is on a name, or on all publishing, in a topic or in one of its partitions.
type Claim struct {
	Name string
	// Partition gets all of the producer's messages, unless it is state.AnyPartition. Only a producer in another process has one.
	Partition int
	Exclusive bool
	// Fencing has an exclusive claim end those of other processes that are in its way.
	Fencing bool
	// Epoch is the one that an exclusive producer was given before it lost its connection, or 0.
	Epoch uint64
	// Ousted is called under the lock if something other than CloseProducer ends the claim. If it is nil, nothing does.
	Ousted func()
}

func (c *Claim) overlaps(other *Claim) bool {
	return c.Partition == other.Partition || c.Partition == state.AnyPartition || other.Partition == state.AnyPartition
}

// A Producer holds a Claim. It lasts until it is closed, and is not stored.
type Producer struct {
	Claim
	topic *state.Topic
}

// ErrSuperseded is the kind of error for an exclusive producer that comes back after another has had its partition.
var ErrSuperseded = errors.New("fenced")

// OpenProducer claims a name, or a whole topic, for this process.
func (in *Intake) OpenProducer(ctx context.Context, t *state.Topic, producer string, exclusive bool) (*Producer, error) {
	if err := name.Check("producer Name", producer); err != nil {
		return nil, err
	}
	p := &Producer{Claim{Name: producer, Partition: state.AnyPartition, Exclusive: exclusive}, t}
	err := in.db.ViewTopic(ctx, t, func(tx *commit.Tx) error { return in.producers.add(tx, p) })
	if err != nil {
		return nil, err
	}
	return p, nil
}

// ClaimPartition is OpenProducer for one partition. The result has the epoch of an exclusive claim, which the caller must commit.
// The sender is as in Numbered, and a new epoch can serve as its next incarnation.
func (in *Intake) ClaimPartition(tx *commit.Tx, t *state.Topic, claim Claim, sender string) (*Producer, error) {
	p := &Producer{claim, t}
	l := t.Partitions[claim.Partition]
	if claim.Exclusive && claim.Epoch != 0 && claim.Epoch < l.Epoch {
		return nil, fault.New(ErrSuperseded, "another exclusive producer has had topic %s since producer %.80q", t.Name, claim.Name)
	}
	if claim.Fencing || claim.Exclusive && claim.Epoch != 0 {
		// A producer that comes back may find its own claim, held by a connection whose death has not been noticed.
		stays := func(rival *Producer) bool {
			isItsOldSelf := rival.Epoch == claim.Epoch && rival.Name == claim.Name
			return isOwn(rival) || !claim.Fencing && !isItsOldSelf
		}
		if rivals := in.producers[t].overlapping(&claim); !slices.ContainsFunc(rivals, stays) {
			in.oust(tx, rivals)
		}
	}
	if err := in.producers.add(tx, p); err != nil {
		return nil, err
	}
	if claim.Exclusive && (claim.Epoch == 0 || claim.Epoch > l.Epoch) {
		p.Epoch = max(l.Epoch+1, newIncarnation(tx, t, sender))
		tx.Write(&state.RaiseEpoch{Ledger: l.ID, Epoch: p.Epoch})
	}
	return p, nil
}

func isOwn(p *Producer) bool { return p.Ousted == nil }

// AwaitVacancy lets go of the lock until a producer has gone, or until ctx ends.
func (in *Intake) AwaitVacancy(ctx context.Context, tx *commit.Tx) { tx.Await(ctx, &in.producerLeft) }

// OustProducers ends the claims that other processes have on a topic.
func (in *Intake) OustProducers(tx *commit.Tx, t *state.Topic) {
	in.oust(tx, slices.DeleteFunc(in.producers[t].overlapping(&Claim{Partition: state.AnyPartition}), isOwn))
	in.producerLeft.Broadcast(tx) // those that wait may find the topic gone
}

func (in *Intake) oust(tx *commit.Tx, producers []*Producer) {
	for _, p := range producers {
		in.release(tx, p)
		p.Ousted()
	}
}

// CloseProducer gives up the claim. It may be called again.
func (in *Intake) CloseProducer(p *Producer) {
	tx := in.db.Lock()
	defer tx.Unlock()
	in.release(tx, p)
}

func (in *Intake) release(tx *commit.Tx, p *Producer) {
	in.producers.remove(tx, p)
	in.producerLeft.Broadcast(tx)
	in.RoomMayHaveChanged(tx) // emits may have been waiting for an exclusive producer to go
}

// producers holds the open ones of each topic that has any.
type producers map[*state.Topic]topicProducers

type topicProducers struct {
	byName    map[string][]*Producer // those of one name have different partitions
	exclusive []*Producer
}

func (open topicProducers) overlapping(claim *Claim) (found []*Producer) {
	for _, namesakes := range open.byName {
		for _, p := range namesakes {
			if p.overlaps(claim) {
				found = append(found, p)
			}
		}
	}
	return found
}

func (ps producers) add(_ *commit.Tx, p *Producer) error {
	open := ps[p.topic]
	isRival := func(other *Producer) bool { return other.overlaps(&p.Claim) }
	switch holder := slices.IndexFunc(open.exclusive, isRival); {
	case holder >= 0:
		return errHeld(open.exclusive[holder])
	case slices.ContainsFunc(open.byName[p.Name], isRival):
		return fault.New(fault.ErrBusy, "topic %s already has an open producer named %s", p.topic.Name, p.Name)
	case p.Exclusive && len(open.overlapping(&p.Claim)) > 0:
		return fault.New(fault.ErrBusy, "producer %s cannot be Exclusive, as topic %s has other producers open", p.Name, p.topic.Name)
	}
	if open.byName == nil {
		open.byName = map[string][]*Producer{}
	}
	open.byName[p.Name] = append(open.byName[p.Name], p)
	if p.Exclusive {
		open.exclusive = append(open.exclusive, p)
	}
	ps[p.topic] = open
	return nil
}

func errHeld(by *Producer) error {
	return fault.New(fault.ErrBusy, "topic %s is held by the exclusive producer %s", by.topic.Name, by.Name)
}

func (ps producers) remove(_ *commit.Tx, p *Producer) {
	open := ps[p.topic]
	if !slices.Contains(open.byName[p.Name], p) {
		return
	}
	isIt := func(other *Producer) bool { return other == p }
	open.exclusive = slices.DeleteFunc(open.exclusive, isIt)
	open.byName[p.Name] = slices.DeleteFunc(open.byName[p.Name], isIt)
	if len(open.byName[p.Name]) == 0 {
		delete(open.byName, p.Name)
	}
	ps[p.topic] = open
	if len(open.byName) == 0 {
		delete(ps, p.topic)
	}
}

// check says why p may not publish to a topic, if so. A nil p stands for a publisher that has no name.
func (ps producers) check(_ *commit.Tx, t *state.Topic, p *Producer) error {
	open := ps[t]
	switch {
	case p != nil && !slices.Contains(open.byName[p.Name], p):
		return fault.New(fault.ErrClosed, "producer %s of topic %s has been closed", p.Name, t.Name)
	case p == nil && len(open.exclusive) > 0:
		return errHeld(open.exclusive[0])
	}
	return nil
}
