package ingest

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/brock/brock/internal/engine/catalog"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/state"
)

// ErrTargetUnreadable marks an error from Stage that is the store's, and no fault of the message or its handler.
var ErrTargetUnreadable = errors.New("in looking up the keys of messages that were to be stored")

// An Emission is a message and the topic that it is for.
type Emission struct {
	Topic string
	Message
}

// Outputs is the emissions of one ack or one publish, ready to be written. The zero value has none.
type Outputs struct {
	intake  *Intake
	source  *state.Topic // nil for a publish
	batches []*batch     // one for each topic, in order of first use
}

// Stage checks and encodes what a handler of source has emitted, or with a nil source, what is published.
// Free the result, whatever the error. With fault.ErrDiskFull it is complete, but must not be written.
func (in *Intake) Stage(ctx context.Context, source *state.Topic, emissions []Emission) (Outputs, error) {
	outs := Outputs{intake: in, source: source}
	if len(emissions) == 0 {
		return outs, nil
	}
	if err := checkCount(len(emissions)); err != nil {
		return outs, err
	}
	beside := ""
	if source != nil {
		beside = source.Name
	}
	byTopic := map[string]*batch{}
	size := 0
	for i := range emissions {
		full, err := in.catalog.FullName(emissions[i].Topic, beside)
		if err != nil {
			return outs, outs.explain(err)
		}
		b := byTopic[full]
		if b == nil {
			b = in.batches.get(in.schemas.lookUp(full))
			byTopic[full] = b
			outs.batches = append(outs.batches, b)
		}

		before := b.size
		m := emissions[i].Message // a copy, as add sets its schema version
		err = b.add(i, &m)
		if err == nil {
			size += b.size - before
			err = checkSize(size)
		}
		if err != nil {
			return outs, outs.explain(fmt.Errorf("%w, for topic %s", err, full))
		}
	}
	for _, b := range outs.batches {
		in.awaitSorting(ctx, b)
	}
	if err := outs.searchKeys(); err != nil {
		return outs, fmt.Errorf("%w (%w)", err, ErrTargetUnreadable)
	}
	// A byte is added for each message, so that empty ones need space too.
	return outs, in.db.CheckIntake(size + len(emissions))
}

// explain says of a handler's error that it comes from an Emit, which a dead letter's cause would not otherwise show.
func (outs *Outputs) explain(err error) error {
	if outs.source == nil {
		return err
	}
	return fmt.Errorf("%w (in Emit)", err)
}

// Empty reports whether there is nothing to write.
func (outs *Outputs) Empty() bool { return len(outs.batches) == 0 }

// Free gives back the buffers, and leaves outs empty.
func (outs *Outputs) Free() {
	for _, b := range outs.batches {
		outs.intake.batches.put(b)
	}
	outs.batches = nil
}

// Targets yields the topics that outs goes to, or stand-ins for those that do not exist yet.
func (outs *Outputs) Targets(tx *commit.Tx) iter.Seq[*state.Topic] {
	return func(yield func(*state.Topic) bool) {
		for _, b := range outs.batches {
			if !yield(catalog.OrDraft(tx, b.versions.topic)) {
				return
			}
		}
	}
}

// Check says why outs cannot be written now, if so. A reason that waiting cannot
// cure comes before one that it can, so that nobody waits in vain.
func (outs *Outputs) Check(tx *commit.Tx, now time.Time) error {
	var curable error
	for _, b := range outs.batches {
		if err := outs.intake.catalog.CheckUsable(tx, b.versions.topic); err != nil {
			return outs.explain(err)
		}
		t := catalog.OrDraft(tx, b.versions.topic)
		if err := b.versions.checkCurrent(tx, t); err != nil {
			return err
		}
		if err := b.checkSearched(tx, t); err != nil {
			return err
		}
		if err := outs.intake.producers.check(tx, t, nil); err != nil {
			curable = err
		}
		// A handler that feeds its own topic must be able to ack, or the backlog could never shrink.
		if t == outs.source {
			continue
		}
		if err := outs.intake.checkRoom(tx, t, b, now); err != nil {
			if neverFits(tx, t, b.countNew(tx, t, now)) {
				return neverFitsError{err}
			}
			curable = err
		}
	}
	return curable
}

// searchKeys looks for the dedup keys and the names of outs among those that their topics have stored. It is called without the lock.
func (outs *Outputs) searchKeys() error {
	for _, b := range outs.batches {
		for b.countKeys() > 0 && !outs.isSearched(b) {
			if err := b.searchLayers(outs.intake.keeper); err != nil {
				return err
			}
		}
	}
	return nil
}

func (outs *Outputs) isSearched(b *batch) bool {
	tx := outs.intake.db.Lock()
	defer tx.Unlock()
	return b.checkSearched(tx, catalog.OrDraft(tx, b.versions.topic)) == nil
}

// Write follows a Check that passed in the same hold of the lock.
func (outs *Outputs) Write(tx *commit.Tx, now time.Time) {
	for _, b := range outs.batches {
		if t := catalog.Ensure(tx, b.versions.topic, 0); t != nil { // it is nil if the store has failed
			outs.intake.write(tx, t, b, now)
		}
	}
}

// A neverFitsError marks outputs that their topic would refuse even if it were empty.
type neverFitsError struct{ error }

func (e neverFitsError) Unwrap() error { return e.error }

// WorthWaiting reports whether an error from Stage or Check may go away with time.
func WorthWaiting(err error) bool {
	if errors.As(err, new(neverFitsError)) {
		return false
	}
	return errors.Is(err, fault.ErrBacklogFull) || errors.Is(err, fault.ErrBusy) || errors.Is(err, fault.ErrDiskFull)
}
