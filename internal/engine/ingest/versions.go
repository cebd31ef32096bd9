package ingest

import (
	"slices"

	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/schema"
	"github.com/brock/brock/internal/state"
)

// versions is a topic's schemas as one commit sees them: those that the topic had, and
// then those that the commit will add. It is built without the lock, and checked again under it.
type versions struct {
	registry *registry
	topic    string
	texts    []string
	stored   int // how many of texts the topic had

	checkedUnder state.Compatibility // the strategy that the added ones passed
	chosen       choice              // for the last message, and so most likely for the next
}

// A choice is the version that a schema's text stands for.
type choice struct {
	text    string
	version int
	schema  *schema.Schema
}

// check gives a message its version, and validates its payload. A message that names no schema gets the newest.
// A payload in single-object encoding names its own version, and loses its header.
func (v *versions) check(index int, m *Message) error {
	text := m.Schema
	if text == "" {
		if len(v.texts) == 0 {
			return nil
		}
		text = v.texts[len(v.texts)-1]
	}
	if v.chosen.schema == nil || text != v.chosen.text {
		if err := v.choose(text); err != nil {
			return err
		}
	}
	m.SchemaVersion = v.chosen.version

	isTombstone := m.Payload == nil && m.Key != ""
	if isTombstone {
		return nil
	}
	plain, err := v.chosen.schema.Unframe(m.Payload)
	if err != nil {
		if writer := v.namedBy(m.Payload); writer.schema != nil {
			m.SchemaVersion = writer.version
			plain, err = writer.schema.Unframe(m.Payload)
		}
	}
	if err != nil && m.MayMisfit {
		m.SchemaVersion = 0
		return nil
	}
	if err != nil {
		return fault.New(fault.ErrSchema, "message %d does not fit version %d of topic %s: %w", index, m.SchemaVersion, v.topic, err)
	}
	m.Payload = plain
	return nil
}

// namedBy returns the newest version whose fingerprint is in a payload's header of single-object encoding, or the zero choice.
func (v *versions) namedBy(payload []byte) choice {
	if !schema.IsSingleObject(payload) {
		return choice{}
	}
	for i, text := range slices.Backward(v.texts) {
		s, err := v.registry.parse(text)
		if err == nil && s.IsNamedBy(payload) {
			return choice{text, i + 1, s}
		}
	}
	return choice{}
}

// choose finds a schema's version, or adds one for it.
func (v *versions) choose(text string) error {
	s, err := v.registry.parse(text)
	version := slices.Index(v.texts, text) + 1
	if err == nil && version == 0 {
		version, err = v.findOrAdd(s)
	}
	if err != nil {
		return fault.New(fault.ErrSchema, "topic %s refuses the schema: %w", v.topic, err)
	}
	v.chosen = choice{text, version, s}
	return nil
}

// findOrAdd is for a schema whose text is new. It may still be an earlier version, written another way.
func (v *versions) findOrAdd(s *schema.Schema) (version int, err error) {
	earlier := make([]*schema.Schema, len(v.texts))
	for i, text := range slices.Backward(v.texts) {
		earlier[i], err = v.registry.parse(text)
		if err != nil {
			return 0, err
		}
		if earlier[i].Same(s) {
			return i + 1, nil
		}
	}
	if !v.addsAny() {
		v.checkedUnder = v.registry.compatibility(v.topic)
	}
	if err := schema.Strategy(v.checkedUnder).Check(earlier, s); err != nil {
		return 0, err
	}
	v.texts = append(v.texts, s.Text)
	return len(v.texts), nil
}

func (v *versions) addsAny() bool { return len(v.texts) > v.stored }

// checkCurrent returns ErrStale if the topic's schemas, or the strategy that mattered, have changed.
func (v *versions) checkCurrent(tx *commit.Tx, t *state.Topic) error {
	if !slices.Equal(t.Schemas(), v.texts[:v.stored]) {
		return ErrStale
	}
	if v.addsAny() && tx.State().Config(t).Compatibility != v.checkedUnder {
		return ErrStale
	}
	return nil
}

// write adds the new versions to the topic.
func (v *versions) write(tx *commit.Tx, t *state.Topic) {
	for _, text := range v.texts[v.stored:] {
		tx.Write(&state.AddSchema{Topic: t.ID, Text: text})
	}
}
