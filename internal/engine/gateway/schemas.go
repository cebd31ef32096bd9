package gateway

import (
	"context"
	"slices"

	"github.com/brock/brock/internal/engine/commit"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/limit"
	"github.com/brock/brock/internal/state"
)

// Schemas are the versions that a topic has, oldest first. Do not change them.
type Schemas struct {
	Avro []string
	// Foreign are of any other kind, as a protocol's server has encoded them. The store checks nothing against them.
	Foreign []string
}

// Schemas returns those of a topic on which the caller has either right.
func (c *Caller) Schemas(ctx context.Context, topic string) (s Schemas, _ error) {
	full, err := c.authorizeEither(topic)
	if err != nil {
		return s, err
	}
	t, err := c.gateway.catalog.Lookup(ctx, full)
	if err != nil {
		return s, err
	}
	err = c.gateway.db.ViewTopic(ctx, t, func(*commit.Tx) error {
		s = Schemas{Avro: t.Schemas(), Foreign: t.ForeignSchemas}
		return nil
	})
	return s, err
}

// RegisterSchema returns an Avro schema's version, from 1, in a topic that has been opened for the right to publish.
func (c *Caller) RegisterSchema(ctx context.Context, t *state.Topic, text string) (int, error) {
	return c.gateway.intake.RegisterSchema(ctx, t, text)
}

// RegisterForeignSchema is RegisterSchema for any other kind.
func (c *Caller) RegisterForeignSchema(ctx context.Context, t *state.Topic, encoded string) (version int, _ error) {
	err := c.gateway.db.UpdateTopic(ctx, t, func(tx *commit.Tx) error {
		if version = slices.Index(t.ForeignSchemas, encoded) + 1; version > 0 {
			return nil
		}
		bytes := len(encoded)
		for _, earlier := range t.ForeignSchemas {
			bytes += len(earlier)
		}
		if bytes > limit.ForeignSchemaBytes {
			return fault.New(fault.ErrSchema, "the versions of topic %s would take more than the limit of %d KiB", t.Name, limit.ForeignSchemaBytes>>10)
		}
		tx.Write(&state.AddForeignSchema{Topic: t.ID, Text: encoded})
		version = len(t.ForeignSchemas)
		return nil
	})
	return version, err
}

// CheckReader says why a consumer with that Avro schema could not read a topic that has been opened for it, if so.
func (c *Caller) CheckReader(t *state.Topic, text string) error {
	return c.gateway.intake.CheckReader(t, text)
}
