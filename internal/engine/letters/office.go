package letters

import (
	"cmp"
	"context"
	"iter"

	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/engine/reader"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
)

// unlistBytes is about what the entry that discards one letter takes.
const unlistBytes = 32

// An Office does what users ask for with the dead letters of one store.
type Office struct {
	db     *commit.DB
	reader *reader.Reader
}

// New returns an Office.
func New(db *commit.DB, r *reader.Reader) *Office { return &Office{db, r} }

// Record is a dead letter as it is stored, and what its properties say.
type Record struct {
	reader.Record
	Letter record.Letter

	listing            state.Letter
	originalProperties map[string]string
}

// List yields the letters that are on a list when the iteration starts, less those with an ID up to after. An error ends it.
func (o *Office) List(ctx context.Context, from Source, after record.ID) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		all, err := o.listOf(ctx, from)
		if err != nil {
			yield(Record{}, err)
			return
		}
		o.read(ctx, all, after)(yield)
	}
}

// Discard takes letters off a list, and returns how many were on it.
func (o *Office) Discard(ctx context.Context, from Source, ids []record.ID) (int, error) {
	all, err := o.listOf(ctx, from)
	if err != nil {
		return 0, err
	}
	chosen, err := all.only(ids)
	if err != nil {
		return 0, err
	}

	count := 0
	err = o.db.UpdateTopicBytes(ctx, from.anchor(), unlistBytes*len(ids), func(tx *commit.Tx) error {
		for _, letter := range chosen.letters(record.ID{}) {
			if isListed(tx, letter) {
				tx.Write(&state.UnlistLetter{Letter: letter})
				count++
			}
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	return count, nil
}

// read yields the letters of a list, less those that have been trimmed since it was made. An error ends it.
func (o *Office) read(ctx context.Context, chosen list, after record.ID) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		var s *reader.Scanner
		for l, listing := range chosen.letters(after) {
			if s == nil || s.Ledger() != l {
				s = o.reader.Scan(reader.Place{Ledger: l}, 0)
			}
			s.Seek(listing.Seq)
			s.SetEnd(listing.Seq)
			found, err := s.Forward(ctx)
			if err == nil && !found {
				continue
			}
			if err := cmp.Or(err, ctx.Err()); err != nil {
				yield(Record{}, err)
				return
			}
			letter, err := decode(l, listing, s.Current())
			if !yield(letter, err) || err != nil {
				return
			}
		}
	}
}

func decode(l *state.Ledger, listing state.Letter, stored record.Record) (Record, error) {
	decoded, err := reader.Decode(l, stored)
	if err != nil {
		return Record{}, err
	}
	letter, original, err := record.Unstamp(decoded.Properties)
	if err != nil {
		return Record{}, reader.Corrupt(l, stored.Seq, err)
	}
	return Record{decoded, letter, listing, original}, nil
}
