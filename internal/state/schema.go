package state

import (
	"slices"

	"github.com/brock/brock/internal/record"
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

func (*AddSchema) kind() kind { return kindAddSchema }

func (e *AddSchema) fields(c *record.Codec) {
	c.Uint(&e.Topic)
	c.Text(&e.Text)
}

func (e *AddSchema) apply(s *State) bool {
	t := s.topics[e.Topic]
	if t != nil {
		t.schemas.Store(new(append(slices.Clip(t.Schemas()), e.Text)))
	}
	return t != nil
}

func (t *Topic) schemaFields(c *record.Codec) {
	versions := t.Schemas()
	if record.Slice(c, &versions, func(text *string, c *record.Codec) { c.Text(text) }); c.Reading() {
		t.schemas.Store(&versions)
	}
}
