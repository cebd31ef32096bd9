package state

import (
	"slices"

	"github.com/brock/brock/internal/codec"
)

// Schemas returns the text of each version, oldest first. Unlike the rest of the
// state it may be read at any time, since records are decoded outside the lock.
func (t *Topic) Schemas() []string {
	if versions := t.schemas.Load(); versions != nil {
		return *versions
	}
	return nil
}

// AddSchema gives a topic its next version.
type AddSchema struct {
	Topic uint64
	Text  string
}

var kindAddSchema = declareEntry[AddSchema](23 | codec.MustUnderstand)

func (*AddSchema) kind() codec.Tag { return kindAddSchema }

// Fields codes e.
func (e *AddSchema) Fields(c *codec.Codec) {
	c.Uint(1, &e.Topic)
	c.Text(2, &e.Text)
}

func (e *AddSchema) apply(s *State) bool {
	t := s.topics[e.Topic]
	if t == nil {
		return false
	}
	// Readers may hold the old slice without the lock, so it is copied and not changed.
	t.setSchemas(append(slices.Clip(t.Schemas()), e.Text))
	s.resized.Added += len(e.Text)
	return true
}

func (t *Topic) setSchemas(versions []string) { t.schemas.Store(&versions) }

// AddForeignSchema gives a topic the next version of a schema that is not Avro.
type AddForeignSchema AddSchema

var kindAddForeignSchema = declareEntry[AddForeignSchema](86 | codec.MustUnderstand)

func (*AddForeignSchema) kind() codec.Tag { return kindAddForeignSchema }

// Fields codes e.
func (e *AddForeignSchema) Fields(c *codec.Codec) { (*AddSchema)(e).Fields(c) }

func (e *AddForeignSchema) apply(s *State) bool {
	t := s.topics[e.Topic]
	if t == nil {
		return false
	}
	t.ForeignSchemas = append(slices.Clip(t.ForeignSchemas), e.Text)
	s.resized.Added += len(e.Text)
	return true
}
