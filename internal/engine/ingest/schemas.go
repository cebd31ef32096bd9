package ingest

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/brock/brock/internal/engine/catalog"
	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/schema"
	"github.com/brock/brock/internal/state"
)

// RegisterSchema returns a schema's version in a topic, and adds it if it is new and compatible.
func (in *Intake) RegisterSchema(ctx context.Context, t *state.Topic, text string) (int, error) {
	for {
		v := in.schemas.versionsOf(t.Name, t)
		if err := v.choose(text); err != nil {
			return 0, err
		}
		err := in.db.UpdateTopic(ctx, t, func(tx *commit.Tx) error {
			if err := v.checkCurrent(tx, t); err != nil {
				return err
			}
			v.write(tx, t)
			return nil
		})
		if err == nil {
			return v.chosen.version, nil
		}
		if !errors.Is(err, ErrStale) {
			return 0, err
		}
	}
}

// Schemas returns each of a topic's versions as it was first given, oldest first.
func (in *Intake) Schemas(ctx context.Context, t *state.Topic) (texts []string, err error) {
	err = in.db.ViewTopic(ctx, t, func(*commit.Tx) error {
		texts = slices.Clone(t.Schemas())
		return nil
	})
	return texts, err
}

// CheckReader says why a consumer with that schema could not read what a topic's latest version writes, if so.
func (in *Intake) CheckReader(t *state.Topic, text string) error {
	versions := t.Schemas()
	if len(versions) == 0 || schema.Strategy(in.schemas.compatibility(t.Name)) == schema.AlwaysCompatible {
		return nil
	}
	if slices.Contains(versions, text) {
		return nil // it may lag behind the producers, as far as the topic's strategy has let them go
	}
	reader, readerErr := in.schemas.parse(text)
	latest, latestErr := in.schemas.parse(versions[len(versions)-1])
	err := cmp.Or(readerErr, latestErr)
	if err == nil {
		err = schema.Backward.Check([]*schema.Schema{latest}, reader)
	}
	if err != nil {
		return fault.New(fault.ErrSchema, "the consumer's schema cannot read topic %s: %w", t.Name, err)
	}
	return nil
}

// maxParsedBytes bounds the text of the schemas that are kept parsed.
const maxParsedBytes = 8 << 20

// The registry answers what a batch needs to know about schemas. Its methods are called without the engine's lock.
type registry struct {
	db *commit.DB

	mu          sync.Mutex // guards the parsed schemas
	parsed      map[string]*schema.Schema
	parsedBytes int
}

// versionsOf returns a topic's versions as they are now. t is nil for a topic that does not exist yet.
func (r *registry) versionsOf(topic string, t *state.Topic) versions {
	v := versions{registry: r, topic: topic}
	if t != nil {
		v.texts = slices.Clip(t.Schemas())
		v.stored = len(v.texts)
	}
	return v
}

// lookUp is versionsOf for a caller that has only the topic's full name.
func (r *registry) lookUp(topic string) versions {
	tx := r.db.Lock()
	defer tx.Unlock()
	return r.versionsOf(topic, tx.State().Topics[topic])
}

// compatibility returns the strategy in force for a topic, which need not exist yet.
func (r *registry) compatibility(topic string) state.Compatibility {
	tx := r.db.Lock()
	defer tx.Unlock()
	return tx.State().Config(catalog.OrDraft(tx, topic)).Compatibility
}

// parse remembers its results, so that a schema is not parsed for each message.
func (r *registry) parse(text string) (*schema.Schema, error) {
	r.mu.Lock()
	s := r.parsed[text]
	r.mu.Unlock()
	if s != nil {
		return s, nil
	}
	s, err := schema.Parse(text)
	if err != nil {
		return nil, err
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if r.parsed == nil || r.parsedBytes+len(text) > maxParsedBytes {
		r.parsed = map[string]*schema.Schema{}
		r.parsedBytes = 0
	}
	r.parsed[text] = s
	r.parsedBytes += len(text)
	return s, nil
}
