package store

import (
	"github.com/brock/brock/internal/codec"
	"github.com/brock/brock/internal/diagnose"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/format"
	"github.com/brock/brock/internal/journal"
)

// A root is the one record that makes a checkpoint visible.
type root struct {
	store   uint64 // the identity that the witness also has
	chain   chain
	journal journal.Mark
}

func (r *root) fields(c *codec.Codec) {
	c.Uint(1, &r.store)
	c.Uint(2, &r.chain.last)
	c.Uint(3, &r.chain.first)
	c.Struct(4, r.journal.Fields)
}

func (r *root) appendTo(buf []byte) []byte {
	return codec.Append(format.AppendEnvelope(buf), r.fields)
}

// parseRoot decodes a root of either format. The format of the root is also that of the state
// and the frames that it refers to. The FORMAT file cannot say, as an upgrade changes it first.
func parseRoot(stored []byte) (root, error) {
	version, parse := format.Current, parseCurrentRoot
	if !format.HasEnvelope(stored) {
		version, parse = format.V1, parseFormat1Root
	}
	r, err := parse(stored)
	if err != nil {
		return root{}, err
	}
	if r.chain.first == 0 || r.chain.first > r.chain.last || !r.journal.IsPossible() {
		return root{}, codec.ErrMalformed
	}
	r.chain.format, r.journal.Format = version, version
	return r, nil
}

func parseCurrentRoot(stored []byte) (r root, err error) {
	contents, err := format.OpenEnvelope(stored)
	if err != nil {
		return root{}, err
	}
	err = codec.Decode(contents, r.fields)
	return r, err
}

func (s *Store) readRootCopy(copyNumber uint64) (root, error) {
	value, err := s.getCopy(key{kind: kindRoot}, copyNumber)
	if err != nil {
		return root{}, err
	}
	return parseRoot(value)
}

// readRoot finds the last checkpoint, and checks it against the witness.
func (s *Store) readRoot() (root, error) {
	witness := s.dir.Witness
	if witness.Checkpoint == 0 {
		return root{store: witness.Store, chain: chain{format: format.Current}, journal: journal.Closed(0)}, nil
	}
	r, err := s.readRootCopy(0)
	if err != nil {
		r, err = s.readRootCopy(1)
	}
	switch {
	case err != nil:
		return root{}, fault.New(diagnose.Blame(err), "the root record in %s %w", s.path, err)
	case r.store != witness.Store:
		return root{}, fault.New(fault.ErrCorrupt, "%s belongs to another store", s.path)
	case r.chain.last < witness.Checkpoint:
		return root{}, fault.New(fault.ErrCorrupt, "%s ends at checkpoint %d, but %d was stored", s.path, r.chain.last, witness.Checkpoint)
	}
	return r, nil
}
